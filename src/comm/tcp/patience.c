#include "comm/tcp/patience.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

/* From Linux 6.15, this bounds the kernel's wait before it repeats a packet. */
#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44
#endif

/* The kernel's own figures. */
enum { LOWEST_BOUND_MS = 1000, HIGHEST_BOUND_MS = 120000 };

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

/* Unlike a close, this works while a forked child holds the descriptor. */
void sa2a_tcp_give_up(int fd)
{
    (void)connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
}
