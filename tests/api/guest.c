/* The library in another program's process: exits, forks, signals and libraries that are
 * missing. */
#include "api/environment.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void print_and_exit(const char *text)
{
    fprintf(stderr, "%s\n", text);
    _Exit(EXIT_FAILURE);
}

/* Returns the wait status. A child has none of Criterion's threads, which would take signals. */
static int run_in_child(void (*body)(void))
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        check_set_handler(print_and_exit);
        body();
        _exit(EXIT_SUCCESS);
    }
    int status = -1;
    for (int64_t end_ms = timing_now_ms() + PATIENCE; waitpid(child, &status, WNOHANG) == 0;) {
        if (timing_now_ms() > end_ms)
            kill(child, SIGKILL);
        timing_sleep_ms(2);
    }
    return status;
}

static sa2a_comm_t *create_and_use(void)
{
    sa2a_comm_t *comm;
    CHECK_OK(sa2a_comm_create_loopback(NULL, 1, &comm));
    round_run(comm, round_ring(comm, (load_t){.n_chunks = 3, .len = 100 * KIB}));
    return comm;
}

TestSuite(guest, .init = environment_clear);

static void exit_in_mid_exchange(void)
{
    static round_t *round;
    sa2a_comm_t *comm = create_and_use();
    round = round_open(comm, round_ring(comm, (load_t){.n_chunks = 50, .len = 100 * KIB}));
    round_send_unfinished(round);
    exit(EXIT_SUCCESS);
}

Test(guest, exiting_without_closing_is_clean)
{
#ifdef TEST_SANITIZED
    skip_test(SKIP_INAPPLICABLE, "a sanitizer reports what is left open");
#endif
    for (int i = 0; i < 10; i++)
        CHECK_EQ(run_in_child(exit_in_mid_exchange), 0);
}

static void use_own_communicator(void)
{
    CHECK_OK(sa2a_comm_close(create_and_use(), PATIENCE));
}

static void count_room_for_descriptors(void)
{
    enum { N_PEERS = 80 };
    sa2a_comm_params_t params = {sizeof(params), SA2A_BOOTSTRAP_MANUAL, 0, N_PEERS + 1,
                                 SA2A_TRANSPORT_TCP};
    sa2a_comm_t *comm;
    CHECK_OK(sa2a_comm_create(&params, &comm));
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status != NULL);
    long room = 0;
    for (char line[256]; fgets(line, sizeof(line), status) != NULL;) {
        if (strncmp(line, "FDSize:", strlen("FDSize:")) == 0)
            room = strtol(line + strlen("FDSize:"), NULL, 10);
    }
    fclose(status);
    CHECK_LE(4 * N_PEERS, room);
    CHECK_OK(sa2a_comm_close(comm, 0));
}

Test(guest, the_descriptor_table_grows_before_the_first_round)
{
    CHECK_EQ(run_in_child(count_room_for_descriptors), 0);
}

Test(guest, a_forked_child_makes_a_communicator_of_its_own)
{
#ifdef TEST_SANITIZED
    skip_test(SKIP_INAPPLICABLE, "a sanitizer's own locks may be held at the fork");
#endif
    sa2a_comm_t *comm = create_and_use();
    CHECK_EQ(run_in_child(use_own_communicator), 0);
    round_run(comm, round_ring(comm, (load_t){.n_chunks = 3, .len = 100 * KIB}));
    CHECK_OK(sa2a_comm_close(comm, PATIENCE));
}

/* ---- With the PMIx of stuck_pmix.c ---- */

static void pretend_to_be_launched(void)
{
    environment_clear();
    environment_set("PMIX_NAMESPACE", "test");
}

TestSuite(stuck, .init = pretend_to_be_launched);

static void *join_job(void *arg)
{
    (void)arg;
    sa2a_comm_t *comm;
    sa2a_comm_create(NULL, &comm);
    FAIL("creation has returned: %s", sa2a_last_error()->text);
}

static void terminate(int number)
{
    (void)number;
    kill(getpid(), SIGTERM);
}

static void get_terminated_while_joining(void)
{
    CHECK_EQ(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = terminate}, NULL), 0);
    join_job(NULL);
}

Test(stuck, sigterm_ends_a_process_that_waits_for_its_launcher)
{
    int status = run_in_child(get_terminated_while_joining);
    CHECK(WIFSIGNALED(status));
    CHECK_EQ(WTERMSIG(status), SIGTERM);
}

static void be_refused_the_launcher(void)
{
    sa2a_comm_t *comm;
    CHECK_STATUS(sa2a_comm_create(NULL, &comm), SA2A_ERR_UNSUPPORTED);
    CHECK_HAS(sa2a_last_error()->text, "a forked child");
    CHECK_HAS(sa2a_last_error()->text, "SA2A_BOOTSTRAP_MANUAL");
}

static void fork_while_joining(void)
{
    sigset_t begun;
    sigemptyset(&begun);
    sigaddset(&begun, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &begun, NULL);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, join_job, NULL), 0);
    CHECK_EQ(sigwaitinfo(&begun, NULL), SIGUSR1);
    CHECK_EQ(run_in_child(be_refused_the_launcher), 0);
}

Test(stuck, a_forked_child_is_refused_the_launcher_while_its_parent_holds_the_lock)
{
    CHECK_EQ(run_in_child(fork_while_joining), 0);
}

static void time_out_in_the_fence(void)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params), .launch_timeout_ms = 20};
    sa2a_comm_t *comm;
    environment_set("PMIX_NAMESPACE", "fence");
    CHECK_STATUS(sa2a_comm_create(&params, &comm), SA2A_ERR_SYSTEM);
    CHECK_HAS(sa2a_last_error()->text, "within 20 ms (SA2A_LAUNCH_TIMEOUT_MS)");
    CHECK_STATUS(sa2a_comm_create(&params, &comm), SA2A_ERR_SYSTEM);
    CHECK_HAS(sa2a_last_error()->text, "an earlier communicator");
}

Test(stuck, the_launch_timeout_holds_where_the_launcher_ignores_it)
{
    CHECK_EQ(run_in_child(time_out_in_the_fence), 0);
}

/* ---- With libraries that cannot be loaded ---- */

TestSuite(missing, .init = environment_clear);

static void expect_missing(const sa2a_comm_params_t *params, const char *soname)
{
    sa2a_comm_t *comm = NULL;
    CHECK_STATUS(sa2a_comm_create(params, &comm), SA2A_ERR_UNSUPPORTED);
    CHECK_HAS(sa2a_last_error()->text, soname);
    CHECK(comm == NULL);
}

Test(missing, pmix_is_named)
{
    pretend_to_be_launched();
    expect_missing(NULL, "libpmix.so.2");
}

Test(missing, verbs_is_named)
{
    expect_missing(&(sa2a_comm_params_t){.struct_size = sizeof(sa2a_comm_params_t),
                                         .bootstrap = SA2A_BOOTSTRAP_MANUAL,
                                         .n_ranks = 2,
                                         .transport = SA2A_TRANSPORT_VERBS},
                   "libibverbs.so.1");
}

Test(missing, hwloc_leaves_things_unplaced_and_is_no_error)
{
    sa2a_comm_t *comm = create_and_use();
    CHECK_OK(sa2a_last_error()->status);
    char *text;
    CHECK_OK(sa2a_comm_placement(comm, &text));
    CHECK_HAS(text, "not placed: cannot load the hwloc library");
    free(text);
    CHECK_OK(sa2a_comm_close(comm, PATIENCE));
}
