/* When the progress thread dozes, and when it arms the pollers. */
#include "api/handles.h"
#include "support/world.h"

#define DOZING_NS (32 * SA2A_NS_PER_MS)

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

/* Makes a user's pass, and holds the lock again once the thread dozes or has armed. Returns the
 * time of that pass. */
static uint64_t go_away(sa2a_engine_t *engine)
{
    uint64_t left_ns = sa2a_now_ns();
    sa2a_engine_assist(engine);
    sa2a_engine_wake(engine);
    for (armed_ns = 0; armed_ns == 0 && !engine->thread_dozes; sa2a_engine_enter(engine)) {
        sa2a_engine_leave(engine);
        timing_sleep_ms(1);
    }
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

/* A slow machine can miss a doze, so this tries until it has seen one. */
static void await_doze(sa2a_engine_t *engine)
{
    do
        go_away(engine);
    while (!engine->thread_dozes);
}

#define WITH_THREAD .n_ranks = 1, .params.progress = SA2A_PROGRESS_THREAD

WORLD_TEST(dozing, an_idle_thread_arms_late_but_in_the_end, WITH_THREAD)
{
    sa2a_engine_t *engine = enter(self);
    uint64_t left_ns = go_away(engine);
    for (; armed_ns == 0; sa2a_engine_enter(engine)) {
        sa2a_engine_leave(engine);
        timing_sleep_ms(1);
    }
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
    CHECK(!engine->thread_dozes);
    go_away(engine);
    CHECK(!engine->thread_dozes);

    sa2a_exchange_withdraw(ex);
    sa2a_exchange_free(ex);
    await_doze(engine);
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
    CHECK(!engine->thread_dozes);
    CHECK_EQ(engine->n_operations, 1);
    await_doze(engine); /* The pass ends the round. */
    sa2a_plan_abort(plan, "cancelled", "");
    CHECK_EQ(engine->n_operations, 0);
    leave(engine);
    sa2a_plan_destroy(plan);
}
