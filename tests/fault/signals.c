/* The host's signals stay the host's. */
#include "fault/rig/job.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

typedef struct manners {
    struct sigaction actions[NSIG];
    sigset_t blocked;
    stack_t stack;
    size_t n_variables;
} manners_t;

static manners_t before, after;
static atomic_int n_caught;

static void record(manners_t *manners)
{
    *manners = (manners_t){0};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &manners->actions[number]);
    pthread_sigmask(SIG_BLOCK, NULL, &manners->blocked);
    sigaltstack(NULL, &manners->stack);
    while (environ != NULL && environ[manners->n_variables] != NULL)
        manners->n_variables++;
}

static void check_same_handlers(void)
{
    enum { RESTORER = 0x04000000 }; /* a flag that libc adds to every action that it sets */
    for (int number = 1; number < NSIG; number++) {
        const struct sigaction *old = &before.actions[number], *new = &after.actions[number];
        CHECK_THAT(old->sa_handler == new->sa_handler &&
                       ((old->sa_flags ^ new->sa_flags) & ~RESTORER) == 0,
                   "the handler of \"%s\" has changed", strsignal(number));
        CHECK_EQ(sigismember(&before.blocked, number), sigismember(&after.blocked, number));
    }
    CHECK(before.stack.ss_sp == after.stack.ss_sp);
}

/* The first of these runs before the constructors of all shared libraries, and the second after. */
static void record_before_loading(void)
{
    record(&before);
}
__attribute__((used, section(".preinit_array"))) static void (*const first_of_all)(void) =
    record_before_loading;

__attribute__((constructor)) static void record_after_loading(void)
{
    record(&after);
}

Test(signals, loading_the_library_changes_no_handler)
{
    check_same_handlers();
}

static void count_signal(int number)
{
    (void)number;
    n_caught++;
}

/* Without SA_RESTART, so that system calls are interrupted. */
static void catch_signal(int number)
{
    CHECK_EQ(sigaction(number, &(struct sigaction){.sa_handler = count_signal}, NULL), 0);
}

static void act_as_a_jvm(int rank, sa2a_comm_params_t *params)
{
    static const int taken[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGHUP, SIGQUIT, SIGPIPE, SIGXFSZ};
    (void)params;
    for (size_t i = 0; i < COUNT_OF(taken) && rank == 0; i++)
        catch_signal(taken[i]);
    record(&before);
}

/* Rank 0 has handlers of its own, and rank 1 has the defaults. */
JOB_TEST(signals, using_the_library_changes_no_handler, .n_ranks = 2, .configure = act_as_a_jvm)
{
    round_run(self->comm, round_ring(self->comm, SOME_CHUNKS));
    record(&after);
    check_same_handlers();
    rank_close(self);
    record(&after);
    check_same_handlers();
    CHECK_EQ(after.n_variables, before.n_variables);
    CHECK_EQ(n_caught, 0);
}

/* A program that takes its signals with sigwait() relies on this. */
JOB_TEST(signals, no_thread_of_the_library_takes_a_signal, .n_ranks = 2)
{
    round_run(self->comm, round_ring(self->comm, SOME_CHUNKS));
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &term, NULL);
    CHECK_EQ(kill(getpid(), SIGTERM), 0);
    round_run(self->comm, round_ring(self->comm, SOME_CHUNKS));
    CHECK_EQ(sigtimedwait(&term, NULL, &(struct timespec){0}), SIGTERM);
}

static void start_interrupting(int rank, sa2a_comm_params_t *params)
{
    (void)rank, (void)params;
    struct timeval period = {.tv_usec = 500};
    catch_signal(SIGALRM);
    CHECK_EQ(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL), 0);
}

JOB_TEST(signals, interruptions_do_no_harm, .n_ranks = 3, .params.spin_us = 1,
         .configure = start_interrupting)
{
    enum { WAIT_MS = 50 };
    for (int i = 0; i < 3; i++)
        round_run(self->comm, round_all_to_all(self->comm, SOME_CHUNKS));

    round_t *round = round_open(self->comm, round_ring(self->comm, SOME_CHUNKS));
    int n_before = n_caught;
    int64_t start_ms = timing_now_ms();
    CHECK_STATUS(sa2a_wait(round->ex, WAIT_MS), SA2A_TIMEOUT);
    CHECK_LE(WAIT_MS, timing_now_ms() - start_ms);
    CHECK(n_caught > n_before);
    round_complete(round);
    rank_close(self);
    CHECK_EQ(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL), 0);
}

/* Without a progress thread, the first that rank 0 knows of the death is a write that fails. */
JOB_TEST(signals, writing_to_a_dead_peer_raises_no_sigpipe, .n_ranks = 2)
{
    catch_signal(SIGPIPE);
    round_run(self->comm, round_ring(self->comm, SOME_CHUNKS));
    round_t *round = job_open_with(self, 0, 1 - self->rank, (load_t){.n_chunks = 64, .len = 8});
    rank_barrier(self);
    if (self->rank == 1)
        sa2a_wait(round->ex, SA2A_FOREVER);

    /* By now rank 1 is asleep, so on shared memory too a message means a write to a socket. */
    timing_sleep_ms(20);
    job_kill(self, 1);
    for (int i = 0; i < 8 && flow_send_one(round_to(round, 1), round->ex) == SA2A_OK; i++)
        sa2a_flush(round->ex);
    job_expect_loss(self, round, 1, NOTICE_MS);
    CHECK_EQ(n_caught, 0);
}
