/* When the progress thread dozes, and when it arms the pollers. */
#include "api/handles.h"
#include "comm/shm/ring.h"
#include "support/round.h"

#include <sys/timerfd.h>

#define DOZING_NS (32 * SA2A_NS_PER_MS)
#define SHORTEST_BACK_OFF_NS (500 * SA2A_NS_PER_US)
#define LONGEST_BACK_OFF_NS (2 * SA2A_NS_PER_MS)

static uint64_t armed_ns; /* the first time since the user's last pass, or 0 */

static bool find_nothing(sa2a_poller_t *poller)
{
    (void)poller;
    return false;
}

static bool note_arming(sa2a_poller_t *poller)
{
    (void)poller;
    armed_ns = armed_ns != 0 ? armed_ns : sa2a_now_ns();
    return true;
}

static sa2a_poller_t spy = {.poll = find_nothing, .arm = note_arming};

static void let_the_thread_run(sa2a_engine_t *engine)
{
    sa2a_engine_leave(engine);
    timing_sleep_ms(1);
    sa2a_engine_enter(engine);
}

/* Makes a user's pass, and holds the lock again once the thread dozes or has armed. Returns the
 * time of that pass. */
static uint64_t go_away(sa2a_engine_t *engine)
{
    uint64_t left_ns = sa2a_now_ns();
    sa2a_engine_assist(engine);
    sa2a_engine_wake(engine);
    for (armed_ns = 0; armed_ns == 0 && !engine->thread_dozes;)
        let_the_thread_run(engine);
    return left_ns;
}

static sa2a_engine_t *enter(rank_t *self)
{
    sa2a_engine_enter(self->comm->engine);
    sa2a_engine_add_poller(self->comm->engine, &spy);
    return self->comm->engine;
}

static void leave(sa2a_engine_t *engine)
{
    sa2a_list_remove(&spy.node);
    sa2a_engine_leave(engine);
}

/* The thread's timer is the only one in the process. */
static uint64_t doze_left_ns(void)
{
    struct itimerspec left;
    for (int fd = 0; timerfd_gettime(fd, &left) != 0; fd++)
        CHECK(fd < 256);
    return (uint64_t)left.it_value.tv_sec * SA2A_NS_PER_S + (uint64_t)left.it_value.tv_nsec;
}

/* Returns in a long doze. A slow machine can miss one, so this tries until it has seen it. */
static void await_doze(sa2a_engine_t *engine)
{
    for (go_away(engine); !engine->thread_dozes || doze_left_ns() < 3 * LONGEST_BACK_OFF_NS;) {
        let_the_thread_run(engine);
        if (armed_ns != 0)
            go_away(engine);
    }
}

static void await_arming(sa2a_engine_t *engine)
{
    while (armed_ns == 0)
        let_the_thread_run(engine);
}

Test(dozing, a_new_thread_leaves_the_first_calls_to_its_creator)
{
    sa2a_engine_t *engine;
    CHECK_OK(sa2a_engine_create(0, &engine));
    sa2a_engine_enter(engine);
    sa2a_engine_add_poller(engine, &spy);
    CHECK_OK(sa2a_thread_start(engine, &(sa2a_log_t){0}));
    uint64_t started_ns = sa2a_now_ns(); /* The thread is waiting for the lock. */
    await_arming(engine);
    CHECK(armed_ns - started_ns >= SHORTEST_BACK_OFF_NS);
    sa2a_thread_stop(engine);
    engine->refs--;
    leave(engine);
}

#define WITH_THREAD .n_ranks = 1, .params.progress = SA2A_PROGRESS_THREAD

WORLD_TEST(dozing, an_idle_thread_arms_late_but_in_the_end, WITH_THREAD)
{
    sa2a_engine_t *engine = enter(self);
    uint64_t left_ns = go_away(engine);
    await_arming(engine);
    CHECK(armed_ns - left_ns >= DOZING_NS);
    CHECK(!engine->thread_dozes);
    leave(engine);
}

WORLD_TEST(dozing, an_exchange_ends_a_doze_and_allows_none_until_it_is_over, WITH_THREAD)
{
    sa2a_engine_t *engine = enter(self);
    await_doze(engine);
    sa2a_exchange_t *ex;
    sa2a_exchange_params_t params = {.struct_size = sizeof(params)};
    CHECK_OK(sa2a_exchange_prepare(&self->comm->coll, &params, &ex));
    sa2a_exchange_start(ex, NULL);
    CHECK(doze_left_ns() <= LONGEST_BACK_OFF_NS);
    go_away(engine);
    CHECK(!engine->thread_dozes);

    sa2a_exchange_withdraw(ex);
    sa2a_exchange_free(ex);
    await_doze(engine);
    leave(engine);
}

static void do_nothing(sa2a_task_t *task)
{
    (void)task;
}

WORLD_TEST(dozing, a_doze_ends_by_the_next_timer, WITH_THREAD)
{
    sa2a_engine_t *engine = enter(self);
    sa2a_timer_t timer;
    sa2a_task_init(&timer.task, do_nothing);
    await_doze(engine);
    sa2a_engine_start_timer(engine, &timer, 2 * LONGEST_BACK_OFF_NS);
    for (; !sa2a_list_empty(&timer.task.node); let_the_thread_run(engine))
        CHECK(doze_left_ns() <= 2 * LONGEST_BACK_OFF_NS);
    leave(engine);
}

WORLD_TEST(dozing, there_is_none_after_traffic_that_needed_the_thread, WITH_THREAD)
{
    sa2a_engine_t *engine = enter(self);
    await_doze(engine);
    sa2a_engine_note_needed(engine);
    go_away(engine);
    CHECK(!engine->thread_dozes);
    leave(engine);
}

WORLD_TEST(dozing, a_plan_counts_only_while_it_is_set_up_or_in_a_round, WITH_THREAD)
{
    sa2a_plan_t *plan;
    sa2a_plan_params_t params = {.struct_size = sizeof(params)};
    CHECK_OK(sa2a_plan_create(self->comm, &params, &plan));
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE));

    sa2a_engine_t *engine = enter(self);
    await_doze(engine);
    CHECK_OK(sa2a_plan_launch(plan));
    CHECK(doze_left_ns() <= LONGEST_BACK_OFF_NS);
    CHECK_EQ(engine->n_operations, 1);
    await_doze(engine); /* The pass ends the round. */
    sa2a_plan_abort(plan, "cancelled", "");
    CHECK_EQ(engine->n_operations, 0);
    leave(engine);
    sa2a_plan_destroy(plan);
}

WORLD_TEST(dozing, an_armed_thread_backs_off_for_the_creator_of_a_plan, WITH_THREAD)
{
    sa2a_engine_t *engine = enter(self);
    go_away(engine);
    await_arming(engine);
    armed_ns = 0;
    sa2a_engine_leave(engine);

    sa2a_plan_t *plan;
    sa2a_plan_params_t params = {.struct_size = sizeof(params)};
    uint64_t created_ns = sa2a_now_ns();
    CHECK_OK(sa2a_plan_create(self->comm, &params, &plan));
    sa2a_engine_enter(engine);
    await_arming(engine);
    CHECK(armed_ns - created_ns >= SHORTEST_BACK_OFF_NS);
    CHECK(plan->connected); /* although nobody has waited for it */
    leave(engine);
    sa2a_plan_destroy(plan);
}

/* With no thread, nobody clears the note. */
WORLD_TEST(needed, by_both_ends_of_a_bulk_body_but_not_of_a_small_one, .n_ranks = 2,
           .needs_processes = true, .params.progress = SA2A_PROGRESS_CALLER)
{
    round_spec_t spec = {.load = {.n_chunks = 1, .len = KIB}};
    *(self->rank == 0 ? &spec.dsts : &spec.srcs) = PEERS(1 - self->rank);
    round_run(self->comm, spec);
    CHECK(!self->comm->engine->is_needed);
    rank_barrier(self);

    spec.load.len = 100 * KIB;
    round_run(self->comm, spec);
    CHECK(self->comm->engine->is_needed);
}

/* A sender asks a receiver that has a memory limit for an acknowledgement. */
WORLD_TEST(needed, by_a_receiver_that_acknowledges_an_edge_before_opening_it, .n_ranks = 2,
           .needs_processes = true,
           .params = {.progress = SA2A_PROGRESS_CALLER, .memory_limit = 16 * MIB})
{
    round_spec_t spec = {.load = {.n_chunks = 1, .len = KIB}};
    *(self->rank == 0 ? &spec.dsts : &spec.srcs) = PEERS(1 - self->rank);
    round_t *round = round_open(self->comm, spec);
    rank_barrier(self);
    round_complete(round);
    CHECK(!self->comm->engine->is_needed);
    rank_barrier(self);

    if (self->rank == 0)
        round_run(self->comm, spec);
    rank_barrier(self);
    CHECK_EQ(self->comm->engine->is_needed, self->rank == 1);
    if (self->rank == 1)
        round_run(self->comm, spec);
}

/* Rank 0 runs so many rounds ahead while rank 1 makes no progress, and then rank 1 catches up. */
static void run_ahead(rank_t *self, int n_rounds)
{
    round_spec_t spec = {.load = {.n_chunks = 1, .len = 8}};
    *(self->rank == 0 ? &spec.dsts : &spec.srcs) = PEERS(1 - self->rank);
    for (int turn = 0; turn < 2; turn++) {
        rank_barrier_idle(self);
        for (int i = 0; i < n_rounds && self->rank == turn; i++)
            round_run(self->comm, spec);
    }
}

WORLD_TEST(needed_for_a_ring, that_is_mostly_full_but_not_for_a_few_records, .n_ranks = 2,
           .needs_processes = true, .params.progress = SA2A_PROGRESS_CALLER)
{
    round_run(self->comm, round_ring(self->comm, (load_t){.n_chunks = 1, .len = 8}));
    rank_barrier(self);
    self->comm->engine->is_needed = false;
    run_ahead(self, SA2A_RING_SLOTS / 3);
    CHECK(!self->comm->engine->is_needed);
    run_ahead(self, SA2A_RING_SLOTS * 2 / 3);
    CHECK_EQ(self->comm->engine->is_needed, self->rank == 1);
}
