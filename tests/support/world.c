/* What runs in the test itself: starting the ranks, watching them, and telling Criterion. */
#include "support/board.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEFAULT_DEADLINE_S = 60 };

/* Runs before any test, so that a suite started by hand also stays off the network. */
__attribute__((constructor)) static void keep_traffic_on_loopback(void)
{
    const char *transport = getenv("SA2A_TRANSPORT");
    setenv("SA2A_TCP_INTERFACES", "lo", 0);
    if (transport != NULL && strcmp(transport, "ucx") == 0)
        setenv("UCX_NET_DEVICES", "lo", 0);
}

static bool ranks_are_processes(void)
{
    const char *name = getenv("TEST_WORLD");
    if (name == NULL || strcmp(name, "loopback") == 0)
        return false;
    cr_assert(strcmp(name, "processes") == 0, "TEST_WORLD is \"%s\", not loopback or processes",
              name);
    return true;
}

static void *run_thread(void *comm)
{
    int rank = sa2a_comm_rank(comm);
    board_name_thread(rank);
    rank_live(rank, comm);
    board->seats[rank].gone = true;
    return NULL;
}

static void start_threads(pthread_t *threads)
{
    const world_t *world = board->world;
    sa2a_comm_params_t params = world->params;
    params.struct_size = sizeof(params);
    sa2a_comm_t *comms[WORLD_MAX_RANKS];
    sa2a_status_t status = sa2a_comm_create_loopback(&params, world->n_ranks, comms);
    cr_assert(status == SA2A_OK, "%s", sa2a_last_error()->text);
    for (int i = 0; i < world->n_ranks; i++)
        cr_assert(pthread_create(&threads[i], NULL, run_thread, comms[i]) == 0);
}

static _Noreturn void run_process(int rank, pid_t parent)
{
    /* The second look covers a parent that died before the request took effect. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    board->seats[rank].pid = getpid();
    board_name_process(rank);
    rank_live(rank, NULL);
    exit(EXIT_SUCCESS); /* not _exit(): sanitizers and coverage report from exit handlers */
}

/* Criterion keeps an idle thread in each test. ThreadSanitizer stops checking the child of a fork()
 * that it sees among threads, even with die_after_fork=0. It does not see _Fork(). */
static pid_t fork_rank(void)
{
#ifdef TEST_THREAD_SANITIZED
    return _Fork();
#else
    return fork();
#endif
}

static void start_processes(void)
{
    pid_t parent = getpid();
    fflush(NULL);
    for (int i = 0; i < board->world->n_ranks; i++) {
        pid_t pid = fork_rank();
        if (pid == 0)
            run_process(i, parent);
        if (pid < 0) {
            board_post(BOARD_FAILED, "cannot fork a rank");
            return;
        }
        board->seats[i].pid = pid;
    }
}

/* Takes note of a process that has stopped or ended. */
static void reap(int rank, int options)
{
    board_seat_t *seat = &board->seats[rank];
    int status = 0;
    if (seat->pid == 0 || seat->gone || waitpid(seat->pid, &status, options) != seat->pid)
        return;
    if (WIFSTOPPED(status)) {
        seat->stopped = true;
        return;
    }
    if (status != 0 && !(seat->doomed && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)) {
        char text[64];
        bool exited = WIFEXITED(status);
        snprintf(text, sizeof(text), "rank %d %s %d", rank,
                 exited ? "exited with status" : "died of signal",
                 exited ? WEXITSTATUS(status) : WTERMSIG(status));
        board_post(BOARD_FAILED, text);
    }
    seat->gone = true;
}

static void post_missed_deadline(void)
{
    char text[BOARD_TEXT_BYTES] = "the deadline passed; barriers entered by the ranks still there:";
    for (int i = 0; i < board->world->n_ranks; i++) {
        size_t len = strlen(text);
        unsigned entered = board->seats[i].barriers;
        if (!board->seats[i].gone)
            snprintf(text + len, sizeof(text) - len, " %u (rank %d)", entered, i);
    }
    board_post(BOARD_FAILED, text);
}

/* Returns when every rank is gone or there is a verdict. */
static void watch(int64_t deadline_ms)
{
    for (;;) {
        bool all_gone = true;
        for (int i = 0; i < board->world->n_ranks; i++) {
            reap(i, WNOHANG | WUNTRACED);
            all_gone = all_gone && board->seats[i].gone;
        }
        if (all_gone || board->verdict != BOARD_NONE)
            return;
        if (timing_now_ms() > deadline_ms) {
            post_missed_deadline();
            return;
        }
        timing_sleep_ms(1);
    }
}

static void end_processes(void)
{
    for (int i = 0; i < board->world->n_ranks; i++) {
        if (board->seats[i].pid != 0 && !board->seats[i].gone)
            kill(board->seats[i].pid, SIGKILL);
        reap(i, 0);
    }
}

void world_run(const world_t *world)
{
    cr_assert(world->n_ranks >= 1 && world->n_ranks <= WORLD_MAX_RANKS);
    bool processes = ranks_are_processes();
    if (!processes && (world->needs_processes || world->manual || world->configure != NULL))
        skip_test(SKIP_INAPPLICABLE, "needs TEST_WORLD=processes");
    int deadline_s = world->deadline_s != 0 ? world->deadline_s : DEFAULT_DEADLINE_S;
    int64_t deadline_ms = timing_now_ms() + timing_scale(1000 * deadline_s);

    pthread_t threads[WORLD_MAX_RANKS] = {0};
    board_open(world);
    if (processes)
        start_processes();
    else
        start_threads(threads);
    watch(deadline_ms);
    end_processes();

    /* Either of these ends the test's process, and with it any thread that is stuck. */
    if (board->verdict == BOARD_SKIPPED)
        cr_skip_test("%s", board->text);
    cr_assert(!board->claimed, "%s", board->text);

    for (int i = 0; i < world->n_ranks && !processes; i++)
        pthread_join(threads[i], NULL);
    board_close();
}
