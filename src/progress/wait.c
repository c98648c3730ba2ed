/* Progress made by users' threads. */
#include "progress/drive.h"
#include "progress/thread.h"

#include <sched.h>

/* A spinner makes no system call for this long. After it, it offers its CPU on every turn, so
 * that ranks that share one do not wait out each other's time slices. */
#define QUIET_SPIN_NS (20 * SA2A_NS_PER_US)

enum { PASSES_PER_CLOCK_READING = 16, WAITS_PER_CLOCK_READING = 8 };

typedef struct goal {
    bool (*done)(void *arg);
    void *arg;
    uint64_t deadline_ns;
} goal_t;

static void user_pass(sa2a_engine_t *engine)
{
    /* The progress thread runs callbacks, and must not stand back for itself. */
    if (engine->n_callbacks == 0 || !sa2a_in_callback()) {
        unsigned passes = atomic_load_explicit(&engine->user_passes, memory_order_relaxed);
        atomic_store_explicit(&engine->user_passes, passes + 1, memory_order_relaxed);
    }
    engine->calls_since_pass = 0;
    sa2a_drive_pass(engine);
}

/* Returns the time. */
static uint64_t do_due_chores(sa2a_engine_t *engine)
{
    uint64_t now_ns = sa2a_engine_now(engine);
    if (now_ns >= engine->chores_due_ns)
        sa2a_drive_chores(engine, now_ns);
    return now_ns;
}

SA2A_NOINLINE void sa2a_engine_assist(sa2a_engine_t *engine)
{
    user_pass(engine);
    do_due_chores(engine);
}

static void follow(sa2a_engine_t *engine, uint64_t deadline_ns)
{
    engine->n_followers++;
    sa2a_cond_wait(&engine->news, &engine->lock, deadline_ns);
    engine->n_followers--;
}

/* Makes a few passes, and stops early only at the goal. */
static bool spin(sa2a_engine_t *engine, const goal_t *goal, bool *worked_p)
{
    for (int i = 0; i < PASSES_PER_CLOCK_READING; i++) {
        *worked_p |= sa2a_drive_pass(engine);
        sa2a_drive_make_way(engine);
        sa2a_engine_settle(engine);
        if (goal->done(goal->arg))
            return true;
    }
    sa2a_cpu_relax(); /* once for them all: it takes longer than a pass does */
    return false;
}

static void rest(sa2a_engine_t *engine, uint64_t idle_ns, uint64_t deadline_ns)
{
    if (idle_ns < engine->spin_ns) {
        sa2a_unlock(&engine->lock);
        sched_yield();
        sa2a_engine_enter(engine);
    } else if (engine->sleeper == SA2A_NOBODY) {
        sa2a_drive_sleep(engine, SA2A_WAITER, deadline_ns);
    } else {
        follow(engine, deadline_ns); /* the progress thread is still waking up */
    }
}

static bool drive(sa2a_engine_t *engine, const goal_t *goal, uint64_t now_ns)
{
    uint64_t worked_ns = now_ns;
    for (;;) {
        bool worked = false;
        if (spin(engine, goal, &worked))
            return true;

        now_ns = sa2a_engine_now(engine);
        bool quiet = now_ns - worked_ns < sa2a_min(QUIET_SPIN_NS, engine->spin_ns);
        if (now_ns >= engine->chores_due_ns || (!worked && !quiet))
            worked |= sa2a_drive_chores(engine, now_ns);
        if (now_ns >= goal->deadline_ns)
            return false;

        if (worked)
            worked_ns = now_ns;
        else if (!quiet)
            rest(engine, now_ns - worked_ns, goal->deadline_ns);
    }
}

static bool lead(sa2a_engine_t *engine, const goal_t *goal, uint64_t now_ns)
{
    atomic_store_explicit(&engine->waiter_drives, true, memory_order_relaxed);
    sa2a_engine_rouse(engine);
    bool reached = drive(engine, goal, now_ns);
    atomic_store_explicit(&engine->waiter_drives, false, memory_order_relaxed);

    /* Someone else must drive now: a follower, or in a while the progress thread. */
    if (engine->n_followers > 0)
        sa2a_cond_broadcast(&engine->news);
    sa2a_thread_resume(engine);
    return reached;
}

SA2A_NOINLINE bool sa2a_engine_await(sa2a_engine_t *engine, int timeout_ms, bool (*done)(void *arg),
                                     void *arg)
{
    sa2a_drive_idle_tasks(engine);
    user_pass(engine);

    /* A wait that one pass ends seldom reads the clock, but must now and then, for the chores. */
    if (++engine->n_waits % WAITS_PER_CLOCK_READING != 0 && done(arg))
        return true;
    uint64_t now_ns = do_due_chores(engine);
    if (sa2a_in_callback())
        timeout_ms = 0;

    goal_t goal = {done, arg, SA2A_NEVER};
    if (timeout_ms >= 0)
        goal.deadline_ns = now_ns + (uint64_t)timeout_ms * SA2A_NS_PER_MS;
    for (;;) {
        sa2a_engine_settle(engine);
        if (done(arg))
            return true;
        if (now_ns >= goal.deadline_ns)
            return false;

        if (atomic_load_explicit(&engine->waiter_drives, memory_order_relaxed))
            follow(engine, goal.deadline_ns);
        else if (lead(engine, &goal, now_ns))
            return true;
        now_ns = sa2a_engine_now(engine);
    }
}
