/* Sleeping: a rank does it when idle, gives way when crowded, and always wakes for a message. */
#include "fault/rig/clock.h"
#include "fault/rig/job.h"
#include "fault/rig/tripwire.h"

#include <poll.h>
#include <sched.h>

enum { SENDER, SLEEPER, SPIN_US = 200 };

static const load_t ONE_TINY = {.n_chunks = 1, .len = 8};

/* Each of these waits for a round in its own way. */
typedef void (*sleep_fn)(rank_t *self, round_t *round);

static void sleep_in_wait(rank_t *self, round_t *round)
{
    (void)self;
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
}

static void sleep_in_event_loop(rank_t *self, round_t *round)
{
    struct pollfd watched = {.events = POLLIN};
    CHECK_OK(sa2a_comm_fd(self->comm, &watched.fd));
    while (sa2a_exchange_status(round->ex, NULL) == SA2A_AGAIN) {
        CHECK_EQ(poll(&watched, 1, PATIENCE), 1);
        sa2a_exchange_t *ready = NULL;
        while (sa2a_comm_next_ready(self->comm, 0, &ready, &(uint32_t){0}) == SA2A_OK)
            continue;
    }
}

/* Asking for the status makes no progress, which leaves that to the thread. */
static void sleep_elsewhere(rank_t *self, round_t *round)
{
    (void)self;
    AWAIT(sa2a_exchange_status(round->ex, NULL) != SA2A_AGAIN);
}

/* The sender answers `gap_us` after the sleeper has spoken, and then sends nothing that could make
 * up for a lost wake-up. */
static void answer_after(rank_t *self, int64_t gap_us, sleep_fn sleep)
{
    int64_t start_ms = timing_now_ms();
    round_t *round = job_open_with(self, 0, 1 - self->rank, ONE_TINY);
    if (self->rank == SENDER) {
        round_drain(round, SLEEPER);
        timing_sleep_ms((int)(gap_us / 1000));
        clock_spin_us(gap_us % 1000);
        round_send(round);
    } else {
        round_send(round);
        sleep(self, round);
    }
    round_complete(round);

    /* A wait that ran out would still find the message on its last pass. */
    CHECK_THAT(timing_now_ms() - start_ms < PATIENCE / 2, "a message after %d us woke nobody",
               (int)gap_us);
}

static void sweep_gaps(rank_t *self, sleep_fn sleep)
{
    for (int64_t gap_us = 0; gap_us < 2 * SPIN_US; gap_us += 4)
        answer_after(self, gap_us, sleep);

    /* Somewhere in these the progress thread takes over from the caller. */
    for (int64_t gap_us = 1000; gap_us < 6000; gap_us += 250)
        answer_after(self, gap_us, sleep);
}

JOB_TEST(wakeups, none_is_lost_by_a_wait, .n_ranks = 2, .params.spin_us = SPIN_US)
{
    sweep_gaps(self, sleep_in_wait);
}

JOB_TEST(wakeups, none_is_lost_by_an_event_loop, .n_ranks = 2, .params.spin_us = SPIN_US)
{
    sweep_gaps(self, sleep_in_event_loop);
}

JOB_TEST(wakeups, none_is_lost_by_the_progress_thread, .n_ranks = 2, .params.spin_us = SPIN_US)
{
    if (!self->has_thread)
        skip_test(SKIP_INAPPLICABLE, "needs the progress thread");
    sweep_gaps(self, sleep_elsewhere);
}

/* One rank is away from the library and the other waits in it. Heartbeats, if any, go on. */
JOB_TEST(wakeups, an_idle_second_costs_under_a_hundredth_and_loses_none, .n_ranks = 2)
{
    enum { IDLE_MS = 1500 };
    round_run(self->comm, round_ring(self->comm, SOME_CHUNKS));
    int64_t before_ms = timing_processor_ms();
    answer_after(self, 1000L * IDLE_MS, sleep_in_wait);
    CHECK_LE(timing_processor_ms() - before_ms, timing_scale(IDLE_MS / 100));
}

static void stall_in_mid_copy(void)
{
    rank_resume(SLEEPER);
    timing_sleep_ms(100);
}

/* The receiver has sent nothing, and falls asleep while its sender is writing a message. */
JOB_TEST(wakeups, none_is_lost_for_a_message_that_was_half_written, .n_ranks = 2, TRIPWIRE_PARAMS,
         .params.spin_us = SPIN_US)
{
    if (job_uses_tcp())
        skip_test(SKIP_INAPPLICABLE, "needs UCX's shared memory");
    round_complete(job_open_edge(self, 0, SENDER, SLEEPER, ONE_TINY));
    round_t *round = job_open_edge(self, 1, SENDER, SLEEPER, ONE_TINY);
    rank_barrier_idle(self);
    int64_t start_ms = timing_now_ms();
    if (self->rank == SENDER) {
        rank_stop(SLEEPER);
        tripwire_insert(round->ex, SLEEPER, stall_in_mid_copy);
    }
    CHECK_OK(sa2a_insert_finished(round->ex));
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    CHECK_THAT(timing_now_ms() - start_ms < PATIENCE / 2, "the end of the copy woke nobody");
    round_destroy(round);
}

/* On one host the ranks have met, and the transport has yet to connect. */
JOB_TEST(wakeups, a_rank_sleeps_while_it_waits_for_a_stopped_receiver, .n_ranks = 2)
{
    enum { STALL_MS = 600 };
    round_t *round = job_open_edge(self, 0, SENDER, SLEEPER, (load_t){.n_chunks = 8, .len = MIB});
    for (int i = 0; i < 4; i++) {
        CHECK_STATUS(sa2a_wait(round->ex, 2), SA2A_TIMEOUT);
        rank_barrier(self);
    }
    if (self->rank == SENDER) {
        rank_stop(SLEEPER);
        round_send_unfinished(round);
        int64_t before_ms = timing_processor_ms();
        CHECK_STATUS(sa2a_wait(round->ex, STALL_MS), SA2A_TIMEOUT);
        CHECK_LE(timing_processor_ms() - before_ms, timing_scale(STALL_MS / 5));
        rank_resume(SLEEPER);
    }
    round_complete(round);
}

static void share_one_cpu(int rank, sa2a_comm_params_t *params)
{
    (void)rank, (void)params;
    cpu_set_t cpus;
    CHECK_EQ(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
    for (size_t cpu = 0; CPU_COUNT(&cpus) > 1; cpu++)
        CPU_CLR(cpu, &cpus);
    CHECK_EQ(sched_setaffinity(0, sizeof(cpus), &cpus), 0);
}

/* Returns the CPU time of some rounds. A barrier in each leaves nothing to wait for. */
static int64_t cost_us(rank_t *self, int n_rounds, bool with_barrier)
{
    round_spec_t spec = round_all_to_all(self->comm, ONE_TINY);
    int64_t before_us = timing_processor_us();
    for (int i = 0; i < n_rounds; i++) {
        round_t *round = round_open(self->comm, spec);
        round_send(round);
        if (with_barrier)
            rank_barrier_idle(self);
        round_complete(round);
    }
    return timing_processor_us() - before_us;
}

/* A rank that spun out its slice would show it in its CPU time, which, unlike the time on the
 * wall, does not depend on who else wants that CPU. The spin is longer than any slice. Under a
 * sanitizer a round's own work nears a slice, so that is subtracted. */
JOB_TEST(wakeups, four_ranks_on_one_cpu_do_not_pay_a_slice_a_message, .n_ranks = 4,
         .params.spin_us = 100 * 1000, .configure = share_one_cpu)
{
    enum { TURNS = 10, ROUNDS = 10, SHORTEST_SLICE_US = 700 };
    cost_us(self, 3, false);
    int64_t waiting_us = 0;
    for (int i = 0; i < TURNS; i++) {
        waiting_us += cost_us(self, ROUNDS, false);
        waiting_us -= cost_us(self, ROUNDS, true);
    }
    CHECK_LE(waiting_us / TURNS / ROUNDS, timing_scale(SHORTEST_SLICE_US / 2));
}
