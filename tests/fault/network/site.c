#include "fault/network/site.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The ranks are forked, and so find this as the test left it. */
static site_t current;

/* No interface gets an IPv6 link-local address by itself, so a host has only what its test
 * gives. */
static const char BLANK_HOST[] =
    "if [ -d /proc/sys/net/ipv6 ]; then echo 1 >/proc/sys/net/ipv6/conf/default/addr_gen_mode;"
    "ip link set wire addrgenmode none; fi; ip address flush dev wire; ip link set lo up";

static void lay_out(int rank, sa2a_comm_params_t *params)
{
    (void)params;
    hosts_script(BLANK_HOST);
    if (current.hosts != NULL)
        hosts_script(current.hosts);
    if (current.host[rank] != NULL)
        hosts_script(current.host[rank]);
    if (rank == 0 && current.at_switch != NULL)
        hosts_script_at_switch(current.at_switch);

    char port[8];
    snprintf(port, sizeof(port), "%d", SITE_PORT);
    setenv("SA2A_TCP_PORTS", current.any_port ? "" : port, 1);
    unsetenv("UCX_TLS");
    unsetenv("UCX_NET_DEVICES");
    unsetenv("UCX_TCP_PORT_RANGE");
    if (current.variables[rank] != NULL) {
        static char variable[80];
        snprintf(variable, sizeof(variable), "%s", current.variables[rank]);
        CHECK_EQ(putenv(variable), 0);
    }
}

void site_run(site_t site)
{
    current = site;
    setenv("TEST_HOSTS", "1", 1);
    job_run((world_t){.n_ranks = site.n_hosts != 0 ? site.n_hosts : 2,
                      .body = site.body != NULL ? site.body : site_exchange,
                      .arg = &current,
                      .configure = lay_out,
                      .manual = site.manual,
                      .params.peer_timeout_ms = (uint32_t)site.deadline_ms});
}

void site_need_ucx(void)
{
#ifdef TEST_THREAD_SANITIZED
    skip_test(SKIP_INAPPLICABLE, "a rank that loads UCX crashes under ThreadSanitizer");
#endif
    if (!TEST_HAVE_UCX)
        skip_test(SKIP_NO_SOFTWARE, "needs UCX");
}

void site_exchange(rank_t *self)
{
    round_run(self->comm, round_all_to_all(self->comm, SOME_CHUNKS));
}

int site_connect(const char *ip, int port)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    CHECK_EQ(inet_pton(AF_INET, ip, &name.sin_addr), 1);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0);
    if (connect(fd, (struct sockaddr *)&name, sizeof(name)) == 0)
        return fd;
    int failure = errno;
    close(fd);
    errno = failure;
    return -1;
}

int site_listen(int port)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0 && bind(fd, (struct sockaddr *)&name, sizeof(name)) == 0);
    CHECK_EQ(listen(fd, SOMAXCONN), 0);
    return fd;
}
