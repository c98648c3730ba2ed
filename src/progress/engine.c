#include "progress/engine.h"

#include "progress/placement.h"

#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#define SLOW_POLL_INTERVAL_NS SA2A_NS_PER_MS

/* Idle tasks send partial frames. A pause lets a thread that is still inserting fill them. */
#define IDLE_TASKS_INTERVAL_NS (200 * SA2A_NS_PER_US)

/* A waiter spins without a system call for this long. After that it yields its CPU on every turn,
 * so that ranks that share one do not wait out each other's time slices. */
#define QUIET_SPIN_NS (20 * SA2A_NS_PER_US)

/* The progress thread takes over when users have been away for this long. On their CPU, each check
 * costs them two context switches, so it checks less often. */
#define BACK_OFF_NS (500 * SA2A_NS_PER_US)
#define BACK_OFF_ON_ONE_CPU_NS (2 * SA2A_NS_PER_MS)

/* If it has a CPU of its own, it keeps polling for this long after work, in case more follows. */
#define LINGER_NS (20 * SA2A_NS_PER_US)

/* Tasks queue more tasks. This many generations carry a loopback handshake and its data in one
 * pass, and still bound the time that a call takes. */
enum { GENERATIONS = 16 };

enum { PASSES_PER_CLOCK_READING = 16, WAITS_PER_CLOCK_READING = 8, KEEPALIVE_PASSES = 64 };

typedef struct sa2a_thread {
    pthread_t handle;
    sa2a_engine_t *engine;
    uint64_t keepalive_ns; /* 0 for a progress thread */
    bool shares_cpu;       /* it has one CPU, which must be the users' too */
    unsigned seen_passes;
    bool parked;       /* it sleeps until a waiter stops driving; guarded by the engine's lock */
    atomic_uint woken; /* a futex, so that sleeping does not touch the engine's lock */
    atomic_bool stopping;
} thread_t;

/* This is the engine whose callback the thread is running, or NULL. Each access is a call, since
 * the faster initial-exec model can make dlopen() fail. So the fast path avoids it. */
static _Thread_local const sa2a_engine_t *calling_back;

/* Lets another thread that wants the lock have a turn. */
static void yield_lock(sa2a_engine_t *engine)
{
    if (SA2A_UNLIKELY(sa2a_lock_is_wanted(&engine->lock)))
        sa2a_lock_yield(&engine->lock);
}

static void destroy(sa2a_engine_t *engine)
{
    sa2a_close(&engine->epoll_fd);
    sa2a_close(&engine->wake_fd);
    sa2a_close(&engine->alarm_fd);
    free(engine);
}

sa2a_status_t sa2a_engine_create(uint32_t spin_us, sa2a_engine_t **engine_p)
{
    sa2a_watch_forks();
    sa2a_engine_t *engine = malloc(sizeof(*engine));
    if (engine == NULL)
        return SA2A_FAIL_NO_MEMORY("a progress engine");
    *engine = (sa2a_engine_t){.refs = 1,
                              .fork_depth = sa2a_fork_depth,
                              .spin_ns = spin_us * SA2A_NS_PER_US,
                              .wake_fd = -1,
                              .alarm_fd = -1,
                              .alarm_ns = SA2A_NEVER};
    sa2a_list_init(&engine->tasks);
    sa2a_list_init(&engine->idle_tasks);
    sa2a_list_init(&engine->callbacks);
    sa2a_list_init(&engine->pollers);
    sa2a_list_init(&engine->timers);

    engine->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    sa2a_status_t status = engine->epoll_fd < 0 ? SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "epoll_create1")
                                                : sa2a_flag_create(&engine->wake_fd);
    if (status != SA2A_OK) {
        destroy(engine);
        return status;
    }
    *engine_p = engine;
    return SA2A_OK;
}

/* ---- Tasks and callbacks ---- */

/* Runs the tasks that are in `queue` now, and returns whether there were any. */
static bool run_generation(sa2a_list_t *queue)
{
    if (sa2a_list_empty(queue))
        return false;
    sa2a_list_t generation; /* This replaces `queue` as the head of its tasks. */
    sa2a_list_insert_after(queue, &generation);
    sa2a_list_remove(queue);
    for (sa2a_task_t *task; (task = SA2A_LIST_POP(&generation, sa2a_task_t, node)) != NULL;)
        task->run(task);
    return true;
}

static SA2A_NOINLINE void run_generations(sa2a_engine_t *engine)
{
    int generations = 0;
    while (generations < GENERATIONS && run_generation(&engine->tasks))
        generations++;
    if (generations == GENERATIONS)
        sa2a_engine_wake(engine);
}

static bool run_tasks(sa2a_engine_t *engine)
{
    if (sa2a_list_empty(&engine->tasks))
        return false;
    run_generations(engine);
    return true;
}

static void wake_followers(sa2a_engine_t *engine)
{
    if (engine->n_followers > 0) {
        atomic_fetch_add(&engine->follower_futex, 1);
        sa2a_futex_wake(&engine->follower_futex, INT_MAX);
    }
}

static void run_tasks_and_notify(sa2a_engine_t *engine)
{
    run_tasks(engine);
    if (!engine->notify_pending)
        return;
    engine->notify_pending = false;
    wake_followers(engine);
    if (engine->sleeper == SA2A_WAITER)
        sa2a_engine_wake(engine);
}

void sa2a_engine_settle(sa2a_engine_t *engine)
{
    run_tasks_and_notify(engine);

    /* Callbacks do not nest: the loop further up this thread's stack runs the next one. */
    while (!sa2a_list_empty(&engine->callbacks) && calling_back != engine) {
        sa2a_task_t *task = SA2A_LIST_POP(&engine->callbacks, sa2a_task_t, node);
        task->run(task);
        run_tasks_and_notify(engine);
    }
}

SA2A_NOINLINE void sa2a_engine_pause(sa2a_engine_t *engine)
{
    run_tasks_and_notify(engine);
    if (!sa2a_list_empty(&engine->callbacks))
        sa2a_engine_wake(engine);
    sa2a_unlock(&engine->lock);
}

SA2A_NOINLINE void sa2a_engine_leave_slowly(sa2a_engine_t *engine)
{
    sa2a_engine_settle(engine);
    if (engine->polled_by_user && !engine->armed &&
        !atomic_load_explicit(&engine->waiter_drives, memory_order_relaxed))
        sa2a_engine_wake(engine);

    bool unused = engine->refs == 0;
    sa2a_unlock(&engine->lock);
    if (unused)
        destroy(engine);
}

const sa2a_engine_t *sa2a_engine_begin_callback(sa2a_engine_t *engine)
{
    const sa2a_engine_t *outer = calling_back;
    calling_back = engine;
    engine->refs++;
    engine->n_callbacks++;
    sa2a_unlock(&engine->lock);
    return outer;
}

void sa2a_engine_end_callback(sa2a_engine_t *engine, const sa2a_engine_t *outer)
{
    sa2a_engine_enter(engine);
    engine->refs--;
    engine->n_callbacks--;
    calling_back = outer;
}

bool sa2a_in_callback(void)
{
    return calling_back != NULL;
}

void sa2a_engine_schedule_idle(sa2a_engine_t *engine, sa2a_task_t *task)
{
    if (!sa2a_list_empty(&task->node))
        return;
    sa2a_list_append(&engine->idle_tasks, &task->node);
    sa2a_engine_wake(engine);
}

/* ---- Pollers, descriptors and timers ---- */

void sa2a_engine_start_timer(sa2a_engine_t *engine, sa2a_timer_t *timer, uint64_t delay_ns)
{
    timer->due_ns = sa2a_engine_now(engine) + delay_ns;
    sa2a_task_cancel(&timer->task);
    sa2a_list_t *place = engine->timers.prev;
    while (place != &engine->timers &&
           SA2A_CONTAINER_OF(place, sa2a_timer_t, task.node)->due_ns > timer->due_ns)
        place = place->prev;
    sa2a_list_insert_after(place, &timer->task.node);
    sa2a_engine_wake(engine);
}

void sa2a_engine_add_poller(sa2a_engine_t *engine, sa2a_poller_t *poller)
{
    sa2a_list_append(&engine->pollers, &poller->node);
    sa2a_engine_wake(engine);
}

sa2a_status_t sa2a_engine_watch(sa2a_engine_t *engine, sa2a_watch_t *watch)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = watch};
    if (epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) != 0)
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "epoll_ctl");
    return SA2A_OK;
}

void sa2a_engine_unwatch(sa2a_engine_t *engine, sa2a_watch_t *watch)
{
    epoll_ctl(engine->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    engine->n_unwatched++;
}

void sa2a_engine_hang_up(sa2a_engine_t *engine, sa2a_watch_t *watch)
{
    if (watch->fd < 0)
        return;
    sa2a_engine_unwatch(engine, watch);
    shutdown(watch->fd, SHUT_RDWR);
    sa2a_close(&watch->fd);
}

bool sa2a_engine_poll(sa2a_engine_t *engine)
{
    bool worked = false;
    SA2A_LIST_FOREACH (sa2a_poller_t, poller, &engine->pollers, node)
        worked |= poller->poll(poller);

    /* Polling may have consumed the event that a sleeping thread is waiting for. */
    if (worked)
        sa2a_engine_wake(engine);
    return worked;
}

static bool make_pass(sa2a_engine_t *engine)
{
    bool worked = sa2a_engine_poll(engine);
    return run_tasks(engine) || worked;
}

static bool poll_descriptors_and_timers(sa2a_engine_t *engine, uint64_t now_ns)
{
    engine->slow_poll_due_ns = now_ns + SLOW_POLL_INTERVAL_NS;
    struct epoll_event events[32];
    bool simulated = engine->virtual_now_ns != NULL;
    int n_events = simulated ? 0 : epoll_wait(engine->epoll_fd, events, SA2A_COUNT_OF(events), 0);
    bool worked = false;
    unsigned n_unwatched = engine->n_unwatched;
    for (int i = 0; i < n_events && engine->n_unwatched == n_unwatched; i++) {
        sa2a_watch_t *watch = events[i].data.ptr;
        if (watch->ready != NULL) {
            watch->ready(watch);
            worked = true;
        }
    }
    if (worked)
        sa2a_engine_wake(engine);
    SA2A_LIST_FOREACH (sa2a_timer_t, timer, &engine->timers, task.node) {
        if (timer->due_ns > now_ns)
            break;
        sa2a_task_cancel(&timer->task);
        sa2a_engine_schedule(engine, &timer->task);
    }
    return worked;
}

static bool slow_poll(sa2a_engine_t *engine, uint64_t now_ns)
{
    bool worked = poll_descriptors_and_timers(engine, now_ns);
    if (now_ns >= engine->idle_tasks_due_ns && run_generation(&engine->idle_tasks))
        engine->idle_tasks_due_ns = now_ns + IDLE_TASKS_INTERVAL_NS;
    return run_tasks(engine) || worked;
}

void sa2a_engine_catch_up(sa2a_engine_t *engine)
{
    poll_descriptors_and_timers(engine, sa2a_engine_now(engine));
    make_pass(engine);
}

SA2A_NOINLINE void sa2a_engine_keep_up(sa2a_engine_t *engine)
{
    if (sa2a_engine_now(engine) >= engine->slow_poll_due_ns)
        sa2a_engine_catch_up(engine);
}

/* ---- Sleeping ----
 *
 * No wake-up is lost, because only a thread that is about to sleep lowers the wake flag, and only
 * while no other is asleep. A thread that adds work after that finds the engine armed. */

static void disarm(sa2a_engine_t *engine)
{
    if (!engine->armed)
        return;
    engine->armed = false;
    SA2A_LIST_FOREACH (sa2a_poller_t, poller, &engine->pollers, node) {
        if (poller->disarm != NULL)
            poller->disarm(poller);
    }
}

static bool has_work(const sa2a_engine_t *engine)
{
    return engine->notify_pending || !sa2a_list_empty(&engine->tasks) ||
           !sa2a_list_empty(&engine->callbacks);
}

/* Prepares for a sleep, or returns false if there is work. Arming a poller can itself find some. */
static bool arm(sa2a_engine_t *engine)
{
    bool quiet = !has_work(engine);
    engine->armed = true;
    SA2A_LIST_FOREACH (sa2a_poller_t, poller, &engine->pollers, node)
        quiet = quiet && poller->arm(poller);
    if (!quiet || !engine->armed || has_work(engine)) {
        engine->armed = true;
        disarm(engine);
        return false;
    }
    if (engine->wake_raised)
        sa2a_flag_lower(engine->wake_fd);
    engine->wake_raised = false;
    return true;
}

void sa2a_engine_wake(sa2a_engine_t *engine)
{
    disarm(engine);
    if (!engine->wake_raised && (engine->sleeper != SA2A_NOBODY || engine->polled_by_user)) {
        engine->wake_raised = true;
        sa2a_flag_raise(engine->wake_fd);
    }
}

static uint64_t next_timer_ns(const sa2a_engine_t *engine)
{
    const sa2a_timer_t *first =
        sa2a_list_item(&engine->timers, engine->timers.next, offsetof(sa2a_timer_t, task.node));
    return first != NULL ? first->due_ns : SA2A_NEVER;
}

/* Drops the lock and sleeps until there may be work, or until the deadline. */
static void sleep_for_work(sa2a_engine_t *engine, sa2a_role_t role, uint64_t deadline_ns)
{
    assert(engine->sleeper == SA2A_NOBODY);
    if (!arm(engine))
        return;
    deadline_ns = sa2a_min(deadline_ns, next_timer_ns(engine));
    if (!sa2a_list_empty(&engine->idle_tasks))
        deadline_ns = sa2a_min(deadline_ns, engine->idle_tasks_due_ns);

    struct pollfd fds[] = {{engine->epoll_fd, POLLIN, 0}, {engine->wake_fd, POLLIN, 0}};
    struct timespec timeout = sa2a_timespec(sa2a_excess(deadline_ns, sa2a_now_ns()));
    engine->sleeper = role;
    sa2a_unlock(&engine->lock);
    ppoll(fds, SA2A_COUNT_OF(fds), deadline_ns == SA2A_NEVER ? NULL : &timeout, NULL);
    sa2a_engine_enter(engine);
    engine->sleeper = SA2A_NOBODY;
    disarm(engine);
    engine->slow_poll_due_ns = 0;

    /* A waiter may be waiting for its turn to sleep. */
    if (role == SA2A_THREAD)
        sa2a_engine_notify(engine);
}

sa2a_status_t sa2a_engine_export(sa2a_engine_t *engine, int fd, bool with_timers, int *epoll_fd_p)
{
    if (with_timers && engine->alarm_fd < 0 &&
        (engine->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0)
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "timerfd_create");

    const int members[] = {fd, engine->epoll_fd, engine->wake_fd, engine->alarm_fd};
    int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    for (size_t i = 0; i < SA2A_COUNT_OF(members) && members[i] >= 0; i++) {
        struct epoll_event event = {.events = EPOLLIN};
        if (epoll_fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, members[i], &event) != 0) {
            sa2a_status_t status = SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "making an epoll descriptor");
            sa2a_close(&epoll_fd);
            return status;
        }
    }
    engine->polled_by_user = true;
    *epoll_fd_p = epoll_fd;
    return SA2A_OK;
}

/* Setting the timerfd clears it. An expired one is always set again, since its timer has run. */
static void set_alarm(sa2a_engine_t *engine)
{
    uint64_t due_ns = next_timer_ns(engine);
    if (engine->alarm_fd < 0 || due_ns == engine->alarm_ns)
        return;
    engine->alarm_ns = due_ns;
    struct itimerspec setting = {.it_value = sa2a_timespec(due_ns == SA2A_NEVER ? 0 : due_ns)};
    timerfd_settime(engine->alarm_fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

void sa2a_engine_park(sa2a_engine_t *engine)
{
    run_generation(&engine->idle_tasks);

    /* If the engine is not armed here, leaving it raises the flag, so the loop calls again. */
    if (slow_poll(engine, sa2a_engine_now(engine)))
        sa2a_engine_wake(engine);
    else if (engine->sleeper == SA2A_NOBODY)
        arm(engine);
    set_alarm(engine);

    /* An edge-triggered loop needs a new edge, even if the flag is already raised. */
    if (engine->wake_raised)
        sa2a_flag_raise(engine->wake_fd);
}

/* ---- The progress thread, or the keepalive thread ---- */

static void sleep_until(thread_t *thread, uint64_t deadline_ns)
{
    while (!atomic_exchange(&thread->woken, 0) && sa2a_now_ns() < deadline_ns)
        sa2a_futex_wait(&thread->woken, 0, deadline_ns);
}

static void wake_thread(thread_t *thread)
{
    atomic_store(&thread->woken, 1);
    sa2a_futex_wake(&thread->woken, 1);
}

/* Returns whether a user has made a pass since the last check. */
static bool users_were_here(thread_t *thread)
{
    unsigned before = thread->seen_passes;
    thread->seen_passes = atomic_load_explicit(&thread->engine->user_passes, memory_order_relaxed);
    return thread->seen_passes != before;
}

static void drive_until_relieved(thread_t *thread)
{
    sa2a_engine_t *engine = thread->engine;
    uint64_t linger_ns = thread->shares_cpu ? 0 : sa2a_min(LINGER_NS, engine->spin_ns);
    uint64_t worked_ns = 0;
    engine->thread_on_user_cpu = thread->shares_cpu;
    while (!thread->stopping && !engine->waiter_drives && !users_were_here(thread)) {
        uint64_t now_ns = sa2a_now_ns();
        bool lingering = now_ns - worked_ns < linger_ns;
        bool worked = make_pass(engine);
        if (now_ns >= engine->slow_poll_due_ns || !lingering)
            worked |= slow_poll(engine, now_ns);

        if (worked)
            worked_ns = now_ns;
        else if (!lingering)
            sleep_for_work(engine, SA2A_THREAD, SA2A_NEVER);
        sa2a_engine_settle(engine);
        yield_lock(engine);
    }
    engine->thread_on_user_cpu = false;
}

static void serve(thread_t *thread)
{
    sa2a_engine_t *engine = thread->engine;
    if (!users_were_here(thread)) {
        /* A wait that has outlasted the back-off may last hours, so the waiter reports its end. */
        sa2a_engine_enter(engine);
        bool parked = thread->parked = engine->waiter_drives;
        drive_until_relieved(thread);
        sa2a_engine_leave(engine);
        if (parked)
            sleep_until(thread, SA2A_NEVER);
    }
    uint64_t back_off_ns = thread->shares_cpu ? BACK_OFF_ON_ONE_CPU_NS : BACK_OFF_NS;
    if (!thread->stopping)
        sleep_until(thread, sa2a_now_ns() + back_off_ns);
}

static void keep_alive(thread_t *thread)
{
    sa2a_engine_t *engine = thread->engine;
    sa2a_engine_enter(engine);
    slow_poll(engine, sa2a_now_ns());
    for (int i = 0; i < KEEPALIVE_PASSES && make_pass(engine); i++)
        continue;
    sa2a_engine_pause(engine);
    sleep_until(thread, sa2a_now_ns() + thread->keepalive_ns);
}

static void *thread_main(void *arg)
{
    thread_t *thread = arg;
    pthread_setname_np(pthread_self(), "sa2a-progress");

    /* Its creator holds the lock until it has placed this thread. */
    cpu_set_t cpus;
    sa2a_lock(&thread->engine->lock);
    thread->shares_cpu = sched_getaffinity(0, sizeof(cpus), &cpus) != 0 || CPU_COUNT(&cpus) == 1;
    thread->engine->thread_has_spare_cpu = !thread->shares_cpu && thread->keepalive_ns == 0;
    sa2a_unlock(&thread->engine->lock);

    while (!thread->stopping) {
        if (thread->keepalive_ns != 0)
            keep_alive(thread);
        else
            serve(thread);
    }
    return NULL;
}

sa2a_status_t sa2a_thread_start_keepalive(sa2a_engine_t *engine, uint64_t interval_ns,
                                          const sa2a_log_t *log)
{
    if (engine->thread != NULL || engine->virtual_now_ns != NULL)
        return SA2A_OK;
    thread_t *thread = malloc(sizeof(*thread));
    if (thread == NULL)
        return SA2A_FAIL_NO_MEMORY("the progress thread");
    *thread = (thread_t){.engine = engine, .keepalive_ns = interval_ns};

    sa2a_status_t status = sa2a_spawn("progress", thread_main, thread, &thread->handle);
    if (status != SA2A_OK) {
        free(thread);
        return status;
    }
    sa2a_place_thread(thread->handle, log);
    engine->thread = thread;
    return SA2A_OK;
}

sa2a_status_t sa2a_thread_start(sa2a_engine_t *engine, const sa2a_log_t *log)
{
    return sa2a_thread_start_keepalive(engine, 0, log);
}

const pthread_t *sa2a_thread_handle(const sa2a_engine_t *engine)
{
    return engine->thread != NULL ? &engine->thread->handle : NULL;
}

void sa2a_thread_stop(sa2a_engine_t *engine)
{
    thread_t *thread = engine->thread;
    if (thread == NULL)
        return;
    engine->thread = NULL;
    thread->stopping = true;
    sa2a_engine_wake(engine);
    wake_thread(thread);

    sa2a_unlock(&engine->lock);
    pthread_join(thread->handle, NULL);
    sa2a_engine_enter(engine);
    free(thread);
}

/* ---- Waiting ---- */

typedef struct goal {
    bool (*done)(void *arg);
    void *arg;
    uint64_t deadline_ns;
} goal_t;

static void user_pass(sa2a_engine_t *engine)
{
    /* A pass in a callback may be the progress thread's own, so it is not counted as a user's. */
    if (engine->n_callbacks == 0 || !sa2a_in_callback()) {
        unsigned passes = atomic_load_explicit(&engine->user_passes, memory_order_relaxed);
        atomic_store_explicit(&engine->user_passes, passes + 1, memory_order_relaxed);
    }
    engine->calls_since_pass = 0;
    make_pass(engine);
}

/* Returns the time that it read. */
static uint64_t slow_poll_if_due(sa2a_engine_t *engine)
{
    uint64_t now_ns = sa2a_engine_now(engine);
    if (now_ns >= engine->slow_poll_due_ns)
        slow_poll(engine, now_ns);
    return now_ns;
}

SA2A_NOINLINE void sa2a_engine_assist(sa2a_engine_t *engine)
{
    user_pass(engine);
    slow_poll_if_due(engine);
}

/* Sleeps until the thread that is driving has something to report, or stops driving. */
static void follow(sa2a_engine_t *engine, uint64_t deadline_ns)
{
    unsigned generation = atomic_load_explicit(&engine->follower_futex, memory_order_relaxed);
    engine->n_followers++;
    sa2a_unlock(&engine->lock);
    sa2a_futex_wait(&engine->follower_futex, generation, deadline_ns);
    sa2a_engine_enter(engine);
    engine->n_followers--;
}

/* Makes a few passes, and returns true as soon as the goal is reached. */
static bool spin(sa2a_engine_t *engine, const goal_t *goal, bool *worked_p)
{
    for (int i = 0; i < PASSES_PER_CLOCK_READING; i++) {
        *worked_p |= make_pass(engine);
        yield_lock(engine);
        sa2a_engine_settle(engine);
        if (goal->done(goal->arg))
            return true;
    }
    sa2a_cpu_relax(); /* A pause takes longer than a pass, so the passes share one. */
    return false;
}

static void rest(sa2a_engine_t *engine, uint64_t idle_ns, uint64_t deadline_ns)
{
    if (idle_ns < engine->spin_ns) {
        sa2a_unlock(&engine->lock);
        sched_yield();
        sa2a_engine_enter(engine);
    } else if (engine->sleeper == SA2A_NOBODY) {
        sleep_for_work(engine, SA2A_WAITER, deadline_ns);
    } else {
        follow(engine, deadline_ns); /* The progress thread is still waking up. */
    }
}

/* Drives the engine until the goal is reached, which it returns, or until the deadline. */
static bool lead(sa2a_engine_t *engine, const goal_t *goal, uint64_t now_ns)
{
    atomic_store_explicit(&engine->waiter_drives, true, memory_order_relaxed);
    sa2a_engine_wake(engine);
    uint64_t worked_ns = now_ns;
    bool reached;
    for (bool worked = false; !(reached = spin(engine, goal, &worked)); worked = false) {
        now_ns = sa2a_engine_now(engine);
        bool quiet = now_ns - worked_ns < sa2a_min(QUIET_SPIN_NS, engine->spin_ns);
        if (now_ns >= engine->slow_poll_due_ns || (!worked && !quiet))
            worked |= slow_poll(engine, now_ns);
        if (now_ns >= goal->deadline_ns)
            break;
        if (worked)
            worked_ns = now_ns;
        else if (!quiet)
            rest(engine, now_ns - worked_ns, goal->deadline_ns);
    }
    atomic_store_explicit(&engine->waiter_drives, false, memory_order_relaxed);

    /* A follower takes over now, or else the progress thread does after a while. */
    wake_followers(engine);
    if (engine->thread != NULL && engine->thread->parked) {
        engine->thread->parked = false;
        wake_thread(engine->thread);
    }
    return reached;
}

SA2A_NOINLINE bool sa2a_engine_await(sa2a_engine_t *engine, int timeout_ms, bool (*done)(void *arg),
                                     void *arg)
{
    run_generation(&engine->idle_tasks);
    user_pass(engine);

    /* A wait that ends after one pass reads the clock only now and then, for the slow poll. */
    if (++engine->n_waits % WAITS_PER_CLOCK_READING != 0 && done(arg))
        return true;
    uint64_t now_ns = slow_poll_if_due(engine);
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
