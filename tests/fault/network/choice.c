/* Which transport `auto` takes, and TCP as a guest in its host's process. */
#include "fault/network/site.h"
#include "fault/rig/trial.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void need_no_rdma(void)
{
    if (access("/dev/infiniband", F_OK) == 0)
        skip_test(SKIP_INAPPLICABLE, "needs a machine without RDMA");
}

static void need_ucx(void)
{
    need_no_rdma();
    site_need_ucx();
}

static bool ucx_is_loaded(void)
{
    char line[512];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps != NULL);
    while (!found && fgets(line, sizeof(line), maps) != NULL)
        found = strstr(line, "/libucp.") != NULL;
    fclose(maps);
    return found;
}

/* The site expects a transport, and then a reason. */
static void check_choice(rank_t *self)
{
    const site_t *site = self->arg;
    site_exchange(self);
    CHECK_HAS(sa2a_comm_transport(self->comm), site->expected[0]);
    CHECK_HAS(sa2a_comm_path(self->comm, 1 - self->rank), site->expected[0]);
    CHECK_HAS(sa2a_comm_transport_reason(self->comm), site->expected[1]);
    CHECK_EQ(ucx_is_loaded(), job_uses_ucx(self));
}

static void run_choice(const char *variable, const char *transport, const char *reason)
{
    site_run((site_t){.hosts = IPV4,
                      .variables = {variable, variable},
                      .body = check_choice,
                      .expected = {transport, reason}});
}

Test(choice, is_tcp_and_ucx_is_not_loaded, .init = need_no_rdma)
{
    run_choice(NULL, "tcp", "no active RDMA port");
    run_choice("UCX_TLS=", "tcp", "no UCX variable");
}

Test(choice, is_ucx_where_that_is_configured, .init = need_ucx)
{
    run_choice("UCX_TLS=tcp", "ucx", "UCX_TLS is set");
    run_choice("UCX_NET_DEVICES=wire", "ucx", "UCX_NET_DEVICES is set");
    run_choice("UCX_TCP_PORT_RANGE=21000-21009", "ucx", "UCX_TCP_PORT_RANGE is set");
}

/* The site expects the path between ranks 0 and 1, and then that of rank 2. */
static void check_paths(rank_t *self)
{
    const site_t *site = self->arg;
    for (int peer = 0; peer < self->n_ranks && site->manual; peer++)
        rank_meet(self, peer);
    site_exchange(self);
    for (int peer = 0; peer < self->n_ranks; peer++) {
        if (peer != self->rank)
            CHECK_HAS(sa2a_comm_path(self->comm, peer),
                      site->expected[peer == 2 || self->rank == 2]);
    }
}

Test(choice, ranks_that_differ_use_tcp_between_them, .init = need_ucx)
{
    site_t site = {.n_hosts = 3,
                   .hosts = IPV4,
                   .variables = {"UCX_TLS=tcp", "UCX_TLS=tcp"},
                   .body = check_paths,
                   .expected = {"ucx", "tcp"}};
    site_run(site);
    site.manual = true;
    site_run(site);
    site.variables[2] = "SA2A_TRANSPORT=tcp";
    site_run(site);
}

Test(choice, follows_a_rank_that_has_only_ucx, .init = need_ucx)
{
    site_run((site_t){.n_hosts = 3,
                      .hosts = IPV4,
                      .variables[2] = "SA2A_TRANSPORT=ucx",
                      .body = check_paths,
                      .expected = {"ucx", "ucx"}});
}

/* Before there was a TCP transport, both of these ranks took UCX. */
Test(choice, a_manual_rank_on_ucx_reaches_one_with_no_setting, .init = need_ucx)
{
    site_run((site_t){.n_hosts = 3,
                      .hosts = IPV4,
                      .variables = {"SA2A_TRANSPORT=ucx", "SA2A_TRANSPORT=ucx"},
                      .manual = true,
                      .body = check_paths,
                      .expected = {"ucx", "tcp"}});
}

static void refuse_the_address(rank_t *self)
{
    size_t len = 0;
    const void *address = rank_address(1 - self->rank, &len);
    CHECK_STATUS(sa2a_comm_set_peer(self->comm, 1 - self->rank, address, len), SA2A_ERR_MISMATCH);
    CHECK_HAS(sa2a_last_error()->text, "SA2A_TRANSPORT");
}

Test(choice, cannot_follow_once_its_address_is_given_out, .init = need_ucx)
{
    site_run((site_t){.hosts = IPV4,
                      .variables[1] = "UCX_TLS=sm,self",
                      .manual = true,
                      .body = refuse_the_address});
}

static bool is_listening(const char *ip)
{
    int fd = site_connect(ip, SITE_PORT);
    return fd >= 0 && close(fd) == 0;
}

/* Rank 0 is confined to the wire, and rank 1 is not. */
static void check_listeners(rank_t *self)
{
    check_paths(self);
    CHECK_EQ(is_listening(self->rank == 0 ? "192.0.2.1" : "192.0.2.2"), true);
    CHECK_EQ(is_listening("198.51.100.1"), self->rank == 1);
    CHECK_EQ(is_listening("127.0.0.1"), self->rank == 1);
    rank_barrier(self);
}

Test(choice, tcp_keeps_to_the_devices_of_ucx, .init = need_ucx)
{
    site_t site = {.hosts = IPV4 DEAD_END "ip address add 198.51.100.1/24 dev dead;",
                   .variables[0] = "UCX_NET_DEVICES=wire",
                   .body = check_listeners,
                   .expected = {"tcp"}};
    site_run(site);
    site.manual = true;
    site_run(site);
}

static void fork_while_on_ucx(rank_t *self)
{
    pid_t pid = fork();
    CHECK(pid >= 0);
    int status = 0;
    if (pid > 0) {
        CHECK(waitpid(pid, &status, 0) == pid && status == 0);
        return;
    }
    sa2a_comm_params_t params = {sizeof(params), SA2A_BOOTSTRAP_MANUAL, .n_ranks = 2,
                                 .log_level = SA2A_LOG_ERROR};
    CHECK_EQ(prctl(PR_SET_PDEATHSIG, SIGKILL), 0); /* A failed check waits to be killed. */
    CHECK(unsetenv("SA2A_TCP_PORTS") == 0 && setenv("UCX_TCP_PORT_RANGE", "21000", 1) == 0);
    CHECK_OK(sa2a_comm_create(&params, &self->comm));
    CHECK_HAS(sa2a_comm_transport_reason(self->comm), "UCX cannot be used");
    CHECK(site_connect("192.0.2.1", 21000) >= 0 && site_connect("127.0.0.1", 21000) < 0);
    CHECK_OK(sa2a_comm_close(self->comm, 0));

    CHECK(setenv("UCX_NET_DEVICES", "mlx5_0:1", 1) == 0 &&
          setenv("UCX_TCP_PORT_RANGE", "0-0", 1) == 0);
    CHECK_OK(sa2a_comm_create(&params, &self->comm));
    hosts_script("ip link set wire down");
    CHECK_EQ(setenv("UCX_NET_DEVICES", "mlx5_0:1,wire", 1), 0);
    CHECK_INVALID(sa2a_comm_create(&params, &self->comm));
    CHECK_HAS(sa2a_last_error()->text, "TCP takes its devices");
    _exit(EXIT_SUCCESS);
}

Test(choice, a_child_that_cannot_use_ucx_keeps_to_its_devices_and_ports, .init = need_ucx)
{
#ifdef TEST_SANITIZED
    skip_test(SKIP_INAPPLICABLE, "a sanitizer's own locks may be held at the fork");
#endif
    site_run((site_t){.n_hosts = 1,
                      .hosts = IPV4,
                      .variables[0] = "UCX_NET_DEVICES=wire",
                      .body = fork_while_on_ucx});
}

/* Every listener of rank 0's host is UCX's, at the one port that it was given. */
static void check_port(rank_t *self)
{
    check_paths(self);
    if (self->rank == 0)
        hosts_script("test $(ss -Hltn | awk '{ sub(/.*:/, \"\", $4); print $4 }' | sort -u | "
                     "tr -d '\\n') = 21000");
    rank_barrier(self);
}

Test(choice, no_port_is_opened_beside_the_range_of_ucx, .init = need_ucx)
{
    site_run((site_t){.hosts = IPV4,
                      .variables[0] = "UCX_TCP_PORT_RANGE=21000",
                      .any_port = true,
                      .body = check_port,
                      .expected = {"ucx"}});
}

static void fail_to_join(rank_t *self)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params),
                                 .bootstrap = SA2A_BOOTSTRAP_ALLGATHER,
                                 .rank = self->rank,
                                 .n_ranks = self->n_ranks,
                                 .allgather = rank_allgather,
                                 .allgather_arg = self};
    rank_close(self);
    CHECK_STATUS(sa2a_comm_create(&params, &self->comm), SA2A_ERR_MISMATCH);
    CHECK_HAS(sa2a_last_error()->text, "SA2A_TRANSPORT");
}

/* Rank 2 can reach both of the others. */
Test(choice, two_ranks_with_nothing_in_common_fail_all, .init = need_ucx)
{
    site_run((site_t){.n_hosts = 3,
                      .hosts = IPV4,
                      .variables = {"SA2A_TRANSPORT=ucx", "SA2A_TRANSPORT=tcp"},
                      .manual = true,
                      .body = fail_to_join});
}

/* ---- A guest ---- */

static void open_on_tcp(pair_t *pair)
{
    CHECK(setenv("SA2A_TRANSPORT", "tcp", 1) == 0 && setenv("SA2A_SHARE", "0", 1) == 0);
    CHECK_OK(pair_open(pair));
    CHECK_OK(trial_exchange(pair).status);
}

static void exit_while_open(const void *arg)
{
    static pair_t pair;
    (void)arg;
    open_on_tcp(&pair);
    exit(EXIT_SUCCESS);
}

Test(guest, exits_cleanly_without_closing)
{
    job_run_alone(exit_while_open, NULL);
}

static void fork_while_open(const void *arg)
{
    (void)arg;
    pair_t pair;
    open_on_tcp(&pair);
    pid_t pid = fork();
    CHECK(pid >= 0);
    int status = 0;
    if (pid == 0)
        open_on_tcp(&pair);
    else
        CHECK(waitpid(pid, &status, 0) == pid && status == 0);
    CHECK_OK(trial_run(&pair, SA2A_OK).status);
}

Test(guest, a_forked_child_makes_a_communicator_of_its_own)
{
#ifdef TEST_SANITIZED
    skip_test(SKIP_INAPPLICABLE, "a sanitizer's own locks may be held at the fork");
#endif
    job_run_alone(fork_while_open, NULL);
}
