/* A user's thread that waits: how it drives the engine, when it sleeps, and who wakes it. */
#include "progress/drive.h"

#include <sched.h>
#include <stdlib.h>

/* A waiter spins without a system call for this long. After that it yields its CPU on every turn,
 * so that ranks that share one do not wait out each other's time slices. */
#define QUIET_SPIN_NS (20 * SA2A_NS_PER_US)

/* A yield that takes STALL_NS shows that the CPU is not this thread's own: most likely the process
 * has used up a quota, and spinning has taken the time that its work needed. One such stall can be
 * chance. After another within STALL_MEMORY_NS, waiters sleep at the end of the quiet spin for
 * SHORT_SPINS_NS, which is long enough that trying again costs little. */
#define STALL_NS (10 * SA2A_NS_PER_MS)
#define STALL_MEMORY_NS SA2A_NS_PER_S
#define SHORT_SPINS_NS (4 * SA2A_NS_PER_S)

/* A waiter sleeps no longer than this if the user has given an idle function. */
#define USER_IDLE_INTERVAL_NS SA2A_NS_PER_MS

/* A waiter that had no memory to subscribe to something looks at its goal this often. */
#define BLIND_SLEEP_NS SA2A_NS_PER_MS

enum { PASSES_PER_CLOCK_READING = 16, WAITS_PER_CLOCK_READING = 8 };

typedef struct goal {
    const void *object;
    sa2a_subscribe_fn subscribe;
    bool (*done)(void *arg);
    void *arg;
    uint64_t deadline_ns;
    uint64_t wake_ns; /* the latest end of a sleep */
    bool stays_awake; /* the user's idle function has work outstanding */
} goal_t;

/* ---- Waiters that sleep ----
 *
 * The subscriptions to one topic of an object form a circular list, whose first is in the engine's
 * table. A notice wakes only the first waiter whose goal is reached. That one gives notice again,
 * and so the next is woken only if something is left for it. */

typedef struct subscription {
    struct sa2a_waiter *waiter;
    struct subscription *earlier; /* of the same waiter */
    const void *object;
    uint64_t topic;
    sa2a_list_t queue;
    sa2a_entry_t entry;
    sa2a_task_t notice;
    bool has_taken_notice;
} subscription_t;

typedef struct sa2a_waiter {
    sa2a_engine_t *engine;
    const goal_t *goal;
    uint64_t wake_ns;
    sa2a_list_t follower_node;
    atomic_uint woken; /* a futex */
    subscription_t *latest;
    size_t n_subscriptions;
    subscription_t built_in[8]; /* any more are allocated */
} waiter_t;

static subscription_t *first_subscription(const sa2a_engine_t *engine, const void *object,
                                          uint64_t topic)
{
    return SA2A_TABLE_FIND(&engine->awaited, topic, (uintptr_t)object, subscription_t, entry);
}

static subscription_t *next_subscription(const subscription_t *subscription)
{
    return SA2A_CONTAINER_OF(subscription->queue.next, subscription_t, queue);
}

void sa2a_waiter_wake(waiter_t *waiter)
{
    if (atomic_exchange(&waiter->woken, 1) != 0)
        return;
    if (waiter == waiter->engine->leader && waiter->engine->sleeper == SA2A_WAITER)
        sa2a_engine_wake(waiter->engine);
    else
        sa2a_futex_wake(&waiter->woken, 1);
}

static void serve_notice(sa2a_task_t *task)
{
    subscription_t *first = SA2A_CONTAINER_OF(task, subscription_t, notice), *asked = first;
    while (!asked->waiter->woken && !asked->waiter->goal->done(asked->waiter->goal->arg)) {
        if (first->topic != SA2A_ALL_TOPICS || (asked = next_subscription(asked)) == first)
            return;
    }
    asked->has_taken_notice = true;
    sa2a_waiter_wake(asked->waiter);
}

SA2A_NOINLINE void sa2a_engine_notify_slowly(sa2a_engine_t *engine, const void *object,
                                             uint64_t topic)
{
    subscription_t *first = first_subscription(engine, object, topic);
    if (first != NULL)
        sa2a_list_enlist(&engine->notices, &first->notice.node);
}

void sa2a_waiter_subscribe(waiter_t *waiter, const void *object, uint64_t topic)
{
    sa2a_engine_t *engine = waiter->engine;
    subscription_t *added = waiter->n_subscriptions < SA2A_COUNT_OF(waiter->built_in)
                                ? &waiter->built_in[waiter->n_subscriptions]
                                : malloc(sizeof(*added));
    if (added == NULL) {
        waiter->wake_ns = sa2a_min(waiter->wake_ns, sa2a_engine_now(engine) + BLIND_SLEEP_NS);
        return;
    }
    *added = (subscription_t){waiter, waiter->latest, object, topic};
    waiter->latest = added;
    waiter->n_subscriptions++;
    sa2a_list_init(&added->queue);
    sa2a_task_init(&added->notice, serve_notice);
    subscription_t *first = first_subscription(engine, object, topic);
    if (first != NULL)
        sa2a_list_append(&first->queue, &added->queue);
    else
        sa2a_table_insert(&engine->awaited, &added->entry, topic, (uintptr_t)object);
}

static void unsubscribe(sa2a_engine_t *engine, subscription_t *leaving)
{
    subscription_t *next = next_subscription(leaving);
    bool owes_notice = leaving->has_taken_notice || !sa2a_list_empty(&leaving->notice.node);
    sa2a_task_cancel(&leaving->notice);
    sa2a_list_remove(&leaving->queue);
    if (sa2a_entry_is_listed(&leaving->entry)) {
        sa2a_table_remove(&engine->awaited, &leaving->entry);
        if (next != leaving)
            sa2a_table_insert(&engine->awaited, &next->entry, next->topic, (uintptr_t)next->object);
    }
    if (owes_notice)
        sa2a_engine_notify_topic(engine, leaving->object, leaving->topic);
}

static void begin_sleep(waiter_t *waiter, sa2a_engine_t *engine, const goal_t *goal)
{
    *waiter = (waiter_t){engine, goal, goal->wake_ns};
    sa2a_waiter_subscribe(waiter, goal->object, SA2A_ALL_TOPICS);
    if (goal->subscribe != NULL)
        goal->subscribe(goal->arg, waiter);
}

static void end_sleep(waiter_t *waiter)
{
    for (subscription_t *leaving; (leaving = waiter->latest) != NULL;) {
        waiter->latest = leaving->earlier;
        unsubscribe(waiter->engine, leaving);
        if (--waiter->n_subscriptions >= SA2A_COUNT_OF(waiter->built_in))
            free(leaving);
    }
}

static void sleep_until_woken(waiter_t *waiter)
{
    sa2a_unlock(&waiter->engine->lock);
    sa2a_futex_wait(&waiter->woken, 0, waiter->wake_ns);
    sa2a_engine_enter(waiter->engine);
}

/* ---- Driving ---- */

static void user_pass(sa2a_engine_t *engine, sa2a_pass_t pass)
{
    /* A pass in a callback may be the progress thread's own, so it is not counted as a user's. */
    if (engine->n_callbacks == 0 || !sa2a_in_callback()) {
        unsigned passes = atomic_load_explicit(&engine->user_passes, memory_order_relaxed);
        atomic_store_explicit(&engine->user_passes, passes + 1, memory_order_relaxed);
    }
    engine->calls_since_pass = 0;
    sa2a_engine_pass(engine, pass);
}

/* Returns the time that it read. */
static uint64_t slow_poll_if_due(sa2a_engine_t *engine)
{
    uint64_t now_ns = sa2a_engine_now(engine);
    if (now_ns >= engine->slow_poll_due_ns)
        sa2a_engine_slow_poll(engine, now_ns);
    return now_ns;
}

SA2A_NOINLINE void sa2a_engine_assist(sa2a_engine_t *engine)
{
    user_pass(engine, SA2A_PASS_WRITER);
    slow_poll_if_due(engine);
}

static _Thread_local bool skips_user_idle;

void sa2a_skip_idle(void)
{
    skips_user_idle = true;
}

/* The lock is dropped meanwhile, so the caller checks its goal again before it sleeps. */
static SA2A_NOINLINE void call_user_idle(sa2a_engine_t *engine, goal_t *goal, uint64_t now_ns)
{
    if (skips_user_idle)
        return;
    const sa2a_engine_t *outer = sa2a_engine_begin_callback(engine);
    goal->stays_awake = engine->user_idle(engine->user_idle_arg);
    sa2a_engine_end_callback(engine, outer);
    goal->wake_ns = sa2a_min(goal->deadline_ns, now_ns + USER_IDLE_INTERVAL_NS);
}

/* Makes a few passes, and returns true as soon as the goal is reached. */
static bool spin(sa2a_engine_t *engine, const goal_t *goal, bool *worked_p)
{
    for (int i = 0; i < PASSES_PER_CLOCK_READING; i++) {
        *worked_p |= sa2a_engine_pass(engine, SA2A_PASS_FULL);
        sa2a_engine_yield_lock(engine);
        sa2a_engine_settle(engine);
        if (goal->done(goal->arg))
            return true;
    }
    sa2a_cpu_relax(); /* A pause takes longer than a pass, so the passes share one. */
    return false;
}

static SA2A_NOINLINE void sleep_as_leader(sa2a_engine_t *engine, const goal_t *goal)
{
    if (goal->done(goal->arg))
        return;
    waiter_t waiter;
    begin_sleep(&waiter, engine, goal);
    engine->leader = &waiter;
    if (engine->sleeper == SA2A_NOBODY)
        sa2a_engine_sleep(engine, SA2A_WAITER, waiter.wake_ns);
    else
        sleep_until_woken(&waiter); /* The progress thread is still waking up. */
    engine->leader = NULL;
    end_sleep(&waiter);
}

static SA2A_NOINLINE void follow(sa2a_engine_t *engine, const goal_t *goal)
{
    if (goal->stays_awake) {
        sa2a_unlock(&engine->lock);
        sched_yield();
        sa2a_engine_enter(engine);
        return;
    }
    waiter_t waiter;
    begin_sleep(&waiter, engine, goal);
    sa2a_list_append(&engine->followers, &waiter.follower_node);
    sleep_until_woken(&waiter);
    sa2a_list_remove(&waiter.follower_node);
    end_sleep(&waiter);
}

/* Yields the CPU or sleeps. The last work was at `worked_ns`. */
static SA2A_NOINLINE void rest(sa2a_engine_t *engine, const goal_t *goal, uint64_t worked_ns,
                               uint64_t now_ns)
{
    if (!goal->stays_awake &&
        (now_ns - worked_ns >= engine->spin_ns || now_ns < engine->short_spins_until_ns)) {
        sleep_as_leader(engine, goal);
        return;
    }
    sa2a_unlock(&engine->lock);
    sched_yield();
    uint64_t resumed_ns = sa2a_engine_now(engine);
    sa2a_engine_enter(engine);
    if (engine->spin_adapts && resumed_ns - now_ns >= STALL_NS) {
        if (resumed_ns < engine->stall_forgotten_ns)
            engine->short_spins_until_ns = resumed_ns + SHORT_SPINS_NS;
        engine->stall_forgotten_ns =
            sa2a_max(resumed_ns, engine->short_spins_until_ns) + STALL_MEMORY_NS;
    }
}

/* Drives the engine until the goal is reached, which it returns, or until the deadline. */
static bool lead(sa2a_engine_t *engine, goal_t *goal, uint64_t now_ns)
{
    atomic_store_explicit(&engine->waiter_drives, true, memory_order_relaxed);
    sa2a_engine_wake(engine);
    uint64_t worked_ns = now_ns;
    bool reached;
    for (bool worked = false; !(reached = spin(engine, goal, &worked)); worked = false) {
        now_ns = sa2a_engine_now(engine);
        bool quiet = now_ns - worked_ns < sa2a_min(QUIET_SPIN_NS, engine->spin_ns);
        if (now_ns >= engine->slow_poll_due_ns || (!worked && !quiet))
            worked |= sa2a_engine_slow_poll(engine, now_ns);
        if (now_ns >= goal->deadline_ns)
            break;
        if (SA2A_UNLIKELY(engine->user_idle != NULL))
            call_user_idle(engine, goal, now_ns);
        if (worked)
            worked_ns = now_ns;
        else if (!quiet)
            rest(engine, goal, worked_ns, now_ns);
    }
    atomic_store_explicit(&engine->waiter_drives, false, memory_order_relaxed);

    if (engine->thread != NULL)
        sa2a_thread_unpark(engine->thread);
    return reached;
}

/* Leads or follows until the goal is reached, which it returns, or until the deadline. */
static bool pursue(sa2a_engine_t *engine, goal_t *goal, uint64_t now_ns)
{
    for (;;) {
        if (SA2A_UNLIKELY(engine->user_idle != NULL) && now_ns < goal->deadline_ns)
            call_user_idle(engine, goal, now_ns);
        sa2a_engine_settle(engine);
        if (goal->done(goal->arg))
            return true;
        if (now_ns >= goal->deadline_ns)
            return false;

        if (atomic_load_explicit(&engine->waiter_drives, memory_order_relaxed)) {
            /* Settling first would wake the next waiter for what this one is about to take. */
            follow(engine, goal);
            if (goal->done(goal->arg))
                return true;
        } else if (lead(engine, goal, now_ns)) {
            return true;
        }
        now_ns = sa2a_engine_now(engine);
    }
}

SA2A_NOINLINE bool sa2a_engine_await(sa2a_engine_t *engine, const void *object,
                                     sa2a_subscribe_fn subscribe, int timeout_ms,
                                     bool (*done)(void *arg), void *arg)
{
    sa2a_engine_run_idle_tasks(engine);
    user_pass(engine, timeout_ms == 0 ? SA2A_PASS_FULL : SA2A_PASS_WAITER);

    /* A wait that ends after one pass reads the clock only now and then, for the slow poll. */
    if (++engine->n_waits % WAITS_PER_CLOCK_READING != 0 && done(arg))
        return true;
    uint64_t now_ns = slow_poll_if_due(engine);
    if (sa2a_in_callback())
        timeout_ms = 0;

    goal_t goal = {object, subscribe, done, arg, SA2A_NEVER};
    if (timeout_ms >= 0)
        goal.deadline_ns = now_ns + (uint64_t)timeout_ms * SA2A_NS_PER_MS;
    goal.wake_ns = goal.deadline_ns;
    bool reached = pursue(engine, &goal, now_ns);

    /* A follower takes over now, or else the progress thread does after a while. */
    if (SA2A_UNLIKELY(!sa2a_list_empty(&engine->followers)) && !engine->waiter_drives)
        sa2a_waiter_wake(SA2A_LIST_FIRST(&engine->followers, waiter_t, follower_node));
    return reached;
}
