/* The UCX transport as a guest in its host's process: which of UCX's transports it uses, what it
 * prints, ports, signals, fork and exit. */
#include "fault/rig/descriptors.h"
#include "fault/rig/hosts.h"
#include "fault/rig/job.h"
#include "fault/rig/trial.h"
#include "support/counters.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define UCX_PAIR .n_ranks = 2, .params.transport = SA2A_TRANSPORT_UCX, .params.share = SA2A_OFF

static const load_t LARGE = {.n_chunks = 3, .len = MIB};

static sa2a_status_t create_lone_rank(sa2a_comm_t **comm_p)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params),
                                 .bootstrap = SA2A_BOOTSTRAP_MANUAL,
                                 .transport = SA2A_TRANSPORT_UCX,
                                 .n_ranks = 2};
    return sa2a_comm_create(&params, comm_p);
}

/* ---- Settings ---- */

typedef struct choice {
    const char *variable, *value;
    bool by_socket;
} choice_t;

static const choice_t *choice;
static int output = -1;

static void choose(int rank, sa2a_comm_params_t *params)
{
    (void)rank, (void)params;
    output = memfd_create("output", MFD_CLOEXEC);
    CHECK_EQ(dup2(output, STDOUT_FILENO), STDOUT_FILENO);
    CHECK(unsetenv("UCX_TLS") == 0 && setenv(choice->variable, choice->value, 1) == 0);
}

static bool has_tcp_connection(void)
{
    for (int fd = 0; fd < 256; fd++) {
        struct sockaddr_storage peer = {0};
        if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}) == 0 &&
            (peer.ss_family == AF_INET || peer.ss_family == AF_INET6))
            return true;
    }
    return false;
}

static void check_choice(rank_t *self)
{
    round_run(self->comm, round_ring(self->comm, LARGE));
    CHECK(counters_with(self->comm, 1 - self->rank).bytes_transport >= 3 * MIB);
    CHECK_EQ(has_tcp_connection(), choice->by_socket);
    rank_barrier(self);
    rank_close(self);

    /* sa2a cannot see that a file has ruled out TCP, so UCX may warn of its settings for that. */
    char text[1024] = "";
    CHECK(fflush(NULL) == 0 && pread(output, text, sizeof(text) - 1, 0) >= 0);
    CHECK_THAT(text[0] == '\0' || strcmp(choice->variable, "UCX_CONFIG_DIR") == 0, "%s", text);
}

static void run_choice(choice_t wanted)
{
    choice = &wanted;
    job_run((world_t){UCX_PAIR, .body = check_choice, .configure = choose});
}

Test(ucx, uses_the_network_by_default_and_prints_nothing)
{
    run_choice((choice_t){"UCX_NET_DEVICES", "lo", true});
}

Test(ucx, follows_a_list_of_transports_and_prints_nothing)
{
    run_choice((choice_t){"UCX_TLS", "self,tcp", true});
    run_choice((choice_t){"UCX_TLS", "^sm", true});
    run_choice((choice_t){"UCX_TLS", "sm,self", false});
    run_choice((choice_t){"UCX_TLS", "^tcp", false});
}

Test(ucx, follows_its_configuration_file)
{
    run_choice((choice_t){"UCX_CONFIG_DIR", TEST_UCX_CONFIG_DIR, false});
}

/* UCX chooses between its RC and DC transports by this number. */
static void log_number_of_endpoints(const void *arg)
{
    (void)arg;
    sa2a_comm_t *comm;
    choice = &(choice_t){"UCX_LOG_LEVEL", "debug"};
    choose(0, NULL);
    CHECK_OK(create_lone_rank(&comm));
    CHECK_OK(sa2a_comm_close(comm, 0));

    static char text[MIB];
    CHECK(fflush(NULL) == 0 && pread(output, text, sizeof(text) - 1, 0) > 0);
    CHECK(strstr(text, "number of endpoints is 2\n") != NULL);
}

Test(ucx, is_told_the_size_of_the_job)
{
    job_run_alone(log_number_of_endpoints, NULL);
}

/* ---- Ports and devices ---- */

static void fill_port_range(const void *arg)
{
    (void)arg;
    sa2a_comm_t *comms[3];
    CHECK_EQ(setenv("UCX_TCP_PORT_RANGE", "20000-20001", 1), 0);
    CHECK_OK(create_lone_rank(&comms[0]));
    CHECK_OK(create_lone_rank(&comms[1]));
    int n_open = descriptors_count().n_open;
    CHECK_STATUS(create_lone_rank(&comms[2]), SA2A_ERR_SYSTEM);
    CHECK_HAS(sa2a_last_error()->text, "no port of UCX_TCP_PORT_RANGE=20000-20001");
    CHECK_EQ(descriptors_count().n_open, n_open);

    CHECK_OK(sa2a_comm_close(comms[0], 0));
    CHECK_OK(create_lone_rank(&comms[2]));
    CHECK_EQ(setenv("UCX_TCP_PORT_RANGE", "20001-20000", 1), 0);
    CHECK_STATUS(create_lone_rank(&comms[0]), SA2A_ERR_INVALID);
}

/* Runs `body` on a host of its own, where `command` may add devices. */
static void run_on_own_host(void (*body)(const void *arg), const char *command)
{
    hosts_make(1);
    hosts_move_in(0);
    cr_assert(system(command) == 0); /* NOLINT(cert-env33-c): the command is a constant */
    job_run_alone(body, NULL);
}

Test(ucx, a_full_port_range_is_an_error)
{
    run_on_own_host(fill_port_range, "true");
}

static void listen_twice_on_one_address(const void *arg)
{
    (void)arg;
    sa2a_comm_t *comm;
    CHECK(unsetenv("UCX_NET_DEVICES") == 0 && setenv("UCX_TCP_PORT_RANGE", "20000-20001", 1) == 0);
    CHECK_STATUS(create_lone_rank(&comm), SA2A_ERR_SYSTEM);
    CHECK_HAS(sa2a_last_error()->text, "no port of");
}

Test(ucx, a_port_range_with_too_few_ports_for_the_devices_is_an_error)
{
    run_on_own_host(
        listen_twice_on_one_address,
        "set -e; ip=" TEST_IP_PROGRAM "; for d in a b c; do"
        "  $ip link add name eth$d up type veth peer name peer$d;"
        "  $ip link set dev peer$d up; $ip address add 198.51.100.1/32 dev eth$d;"
        "  timeout 20 sh -c \"until $ip link show eth$d | grep -q 'state UP'; do :; done\";"
        "done");
}

static void listen_on_no_device(const void *arg)
{
    (void)arg;
    sa2a_comm_t *comm;
    CHECK(setenv("UCX_TLS", "tcp", 1) == 0 && setenv("UCX_NET_DEVICES", "nonesuch", 1) == 0);
    CHECK_STATUS(create_lone_rank(&comm), SA2A_ERR_SYSTEM);
    CHECK_HAS(sa2a_last_error()->text, "ucp_init");
    CHECK_EQ(setenv("UCX_NET_DEVICES", "lo", 1), 0);
    CHECK_OK(create_lone_rank(&comm));
}

Test(ucx, a_configuration_that_it_refuses_is_an_error_and_can_be_mended)
{
    job_run_alone(listen_on_no_device, NULL);
}

/* ---- Signals ---- */

static void leave_at_once(int number)
{
    (void)number;
    _exit(EXIT_SUCCESS);
}

/* UCX reads its configuration file as it starts, and this one is a pipe that never ends. */
static void start_for_ever(const void *arg)
{
    const char *folder = arg;
    char path[64];
    snprintf(path, sizeof(path), "%s/ucx.conf", folder);
    CHECK(mkfifo(path, 0600) == 0 && setenv("UCX_CONFIG_DIR", folder, 1) == 0);
    CHECK(signal(SIGTERM, leave_at_once) != SIG_ERR);
    if (fork() == 0) {
        FILE *writer = fopen(path, "we"); /* returns once UCX has opened the other end */
        pid_t parent = getppid();
        CHECK(writer != NULL && unlink(path) == 0 && rmdir(folder) == 0);
        kill(parent, SIGTERM);
        AWAIT(getppid() != parent);
        _exit(EXIT_SUCCESS);
    }
    sa2a_comm_t *comm;
    CHECK_THAT(false, "creating returned %d", create_lone_rank(&comm));
}

Test(ucx, the_caller_takes_signals_while_it_starts)
{
    char folder[] = "/tmp/sa2a-test-XXXXXX";
    cr_assert(mkdtemp(folder) != NULL);
    job_run_alone(start_for_ever, folder);
}

/* ---- Fork ---- */

static void check_child_gets(sa2a_status_t expected)
{
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        sa2a_comm_t *comm;
        CHECK_STATUS(create_lone_rank(&comm), expected);
        if (expected != SA2A_OK) {
            CHECK_HAS(sa2a_last_error()->text, "fork");
        } else {
            pair_t pair;
            CHECK_OK(trial_run(&pair, pair_open(&pair)).status);
        }
        _exit(EXIT_SUCCESS);
    }
    int status = -1;
    CHECK(waitpid(pid, &status, 0) == pid && status == 0);
}

static void fork_while_open_and_after(const void *arg)
{
    (void)arg;
    sa2a_comm_t *comm;
    CHECK(setenv("SA2A_TRANSPORT", "ucx", 1) == 0 && setenv("SA2A_SHARE", "0", 1) == 0);
    CHECK_OK(create_lone_rank(&comm));
    check_child_gets(SA2A_ERR_UNSUPPORTED);
    CHECK_OK(sa2a_comm_close(comm, 0));
    check_child_gets(SA2A_OK);
}

Test(ucx, a_forked_child_is_refused_until_its_parent_has_closed)
{
    job_run_alone(fork_while_open_and_after, NULL);
}

/* ---- Exit ---- */

static pair_t left_open;

/* exit() flushes streams last of all, after the destructors of every library. */
static ssize_t check_after_destructors(void *cookie, const char *bytes, size_t len)
{
    (void)cookie, (void)bytes;
    CHECK_THAT(!has_tcp_connection(), "UCX was still running when its destructors ran");
    return (ssize_t)len;
}

static void exchange_and_close(void)
{
    CHECK_OK(trial_run(&left_open, SA2A_OK).status);
}

typedef enum ending { NEVER_CLOSES, HOST_LOADED_UCX, CLOSES_IN_EXIT_HANDLER } ending_t;

static void exit_while_open(const void *arg)
{
    ending_t ending = *(const ending_t *)arg;
    CHECK(setenv("SA2A_TRANSPORT", "ucx", 1) == 0 && setenv("SA2A_SHARE", "0", 1) == 0);
    CHECK(ending != HOST_LOADED_UCX || dlopen("libucp.so.0", RTLD_NOW) != NULL);
    CHECK(ending != CLOSES_IN_EXIT_HANDLER || atexit(exchange_and_close) == 0);
    CHECK_OK(pair_open(&left_open));
    CHECK_OK(trial_exchange(&left_open).status);
    CHECK(has_tcp_connection());
    FILE *last = fopencookie(NULL, "w", (cookie_io_functions_t){.write = check_after_destructors});
    CHECK(last != NULL && fputc('.', last) != EOF);
    exit(EXIT_SUCCESS);
}

Test(ucx, is_stopped_when_the_process_exits_without_closing)
{
#ifdef TEST_SANITIZED
    skip_test(SKIP_INAPPLICABLE,
              "the leak check runs while UCX is open, and cannot see all of its pointers");
#endif
    job_run_alone(exit_while_open, &(ending_t){NEVER_CLOSES});
    job_run_alone(exit_while_open, &(ending_t){HOST_LOADED_UCX});
}

Test(ucx, still_works_in_an_exit_handler)
{
    job_run_alone(exit_while_open, &(ending_t){CLOSES_IN_EXIT_HANDLER});
}
