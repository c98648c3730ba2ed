#include "comm/tcp/patience.h"

#include "util/system.h"
#include "util/text.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

/* From Linux 6.15, this bounds the kernel's wait before it repeats a packet. */
#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44
#endif

/* The kernel's own figures. */
enum { FIRST_WAIT_MS = 200, LOWEST_BOUND_MS = 1000, HIGHEST_BOUND_MS = 120000, USUAL_PROBES = 15 };

/* This is 18 days. On a route with microsecond timestamps, some kernels keep only 32 bits of that
 * many microseconds. That leaves 2000 s, where INT_MAX would leave nothing. */
void sa2a_tcp_keep_trying(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){(3 << 29) + 2000000}, sizeof(int));
}

/* If the peer has withdrawn its window, the kernel gives up after twice the bound. So it is a whole
 * deadline while the peer is silent. */
static uint64_t bound_ms(uint32_t timeout_ms, bool peer_is_silent)
{
    return sa2a_min(sa2a_max(timeout_ms / (peer_is_silent ? 1 : 4), LOWEST_BOUND_MS),
                    HIGHEST_BOUND_MS);
}

void sa2a_tcp_bound_wait(int fd, uint32_t timeout_ms, bool peer_is_silent)
{
    int wait_ms = (int)bound_ms(timeout_ms, peer_is_silent);
    setsockopt(fd, IPPROTO_TCP, TCP_RTO_MAX_MS, &wait_ms, sizeof(wait_ms));
}

/* While the kernel has bytes that it cannot send, as behind a full socket, it gives up after
 * tcp_retries2 unanswered probes, whatever it has been told. Behind a withdrawn window, older
 * kernels give up after the highest bound. */
bool sa2a_tcp_kernel_may_give_up(uint32_t timeout_ms)
{
    char text[16];
    uint64_t n_probes = USUAL_PROBES, waited_ms = 0;
    if (sa2a_read_kernel_file("/proc/sys/net/ipv4/tcp_retries2", text, sizeof(text)))
        sa2a_parse_digits(text, &n_probes);
    for (uint64_t wait_ms = FIRST_WAIT_MS; n_probes > 0 && waited_ms < timeout_ms; n_probes--) {
        waited_ms += wait_ms;
        wait_ms = sa2a_min(2 * wait_ms, bound_ms(timeout_ms, false));
    }
    return timeout_ms > sa2a_min(waited_ms, HIGHEST_BOUND_MS);
}
