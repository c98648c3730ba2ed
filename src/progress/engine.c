#include "progress/drive.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#define SLOW_POLL_INTERVAL_NS SA2A_NS_PER_MS

/* Idle tasks send partial frames. A pause lets a thread that is still inserting fill them. */
#define IDLE_TASKS_INTERVAL_NS (200 * SA2A_NS_PER_US)

/* Tasks queue more tasks. This many generations carry a loopback handshake and its data in one
 * pass, and still bound the time that a call takes. */
enum { GENERATIONS = 16 };

/* This is the engine whose callback the thread is running, or NULL. Each access is a call, since
 * the faster initial-exec model can make dlopen() fail. So the fast path avoids it. */
static _Thread_local const sa2a_engine_t *calling_back;

static void destroy(sa2a_engine_t *engine)
{
    sa2a_close(&engine->epoll_fd);
    sa2a_close(&engine->wake_fd);
    sa2a_close(&engine->alarm_fd);
    sa2a_table_cleanup(&engine->awaited);
    free(engine);
}

static void do_slow_work(sa2a_task_t *task)
{
    sa2a_engine_t *engine = SA2A_CONTAINER_OF(task, sa2a_engine_t, slow_worker);
    sa2a_task_cancel(task);
    engine->refs++;
    for (sa2a_slow_work_t *work;
         (work = SA2A_LIST_POP(&engine->slow_work, sa2a_slow_work_t, node)) != NULL;) {
        sa2a_unlock(&engine->lock);
        work->run(work);
        sa2a_engine_enter(engine);
        work->finish(work);
    }
    engine->refs--;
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
    sa2a_list_init(&engine->slow_work);
    sa2a_task_init(&engine->slow_worker, do_slow_work);
    sa2a_list_init(&engine->pollers);
    sa2a_list_init(&engine->timers);
    sa2a_list_init(&engine->notices);
    sa2a_list_init(&engine->followers);
    sa2a_table_init(&engine->awaited);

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

static void run_tasks_and_notify(sa2a_engine_t *engine)
{
    run_tasks(engine);
    if (SA2A_LIKELY(!run_generation(&engine->notices)))
        return;

    /* Checking a goal can make more work, and can give notice again. */
    run_tasks(engine);
    if (!sa2a_list_empty(&engine->notices))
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
    while (SA2A_UNLIKELY(!sa2a_list_empty(&engine->slow_work))) {
        do_slow_work(&engine->slow_worker);
        run_tasks_and_notify(engine);
    }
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

void sa2a_engine_defer(sa2a_engine_t *engine, sa2a_slow_work_t *work)
{
    sa2a_list_append(&engine->slow_work, &work->node);
    sa2a_engine_schedule_callback(engine, &engine->slow_worker);
}

void sa2a_engine_leave_with_error(sa2a_engine_t *engine)
{
    sa2a_error_t error = *sa2a_last_error();
    sa2a_engine_leave(engine);
    sa2a_error_repeat(&error);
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

void sa2a_engine_run_idle_tasks(sa2a_engine_t *engine)
{
    run_generation(&engine->idle_tasks);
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

static bool call_pollers(sa2a_engine_t *engine, sa2a_pass_t pass)
{
    engine->pass = pass;
    bool worked = false;
    SA2A_LIST_FOREACH (sa2a_poller_t, poller, &engine->pollers, node)
        worked |= poller->poll(poller);

    /* Polling may have consumed the event that a sleeping thread is waiting for. */
    if (worked)
        sa2a_engine_wake(engine);
    return worked;
}

bool sa2a_engine_poll(sa2a_engine_t *engine)
{
    SA2A_LIST_FOREACH (sa2a_poller_t, poller, &engine->pollers, node) {
        if (poller->catch_up != NULL)
            poller->catch_up(poller);
    }
    return call_pollers(engine, SA2A_PASS_FULL);
}

bool sa2a_engine_pass(sa2a_engine_t *engine, sa2a_pass_t pass)
{
    bool worked = call_pollers(engine, pass);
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

bool sa2a_engine_slow_poll(sa2a_engine_t *engine, uint64_t now_ns)
{
    bool worked = poll_descriptors_and_timers(engine, now_ns);
    if (now_ns >= engine->idle_tasks_due_ns && run_generation(&engine->idle_tasks))
        engine->idle_tasks_due_ns = now_ns + IDLE_TASKS_INTERVAL_NS;
    return run_tasks(engine) || worked;
}

void sa2a_engine_catch_up(sa2a_engine_t *engine)
{
    poll_descriptors_and_timers(engine, sa2a_engine_now(engine));
    sa2a_engine_pass(engine, SA2A_PASS_FULL);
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
    return !sa2a_list_empty(&engine->notices) || !sa2a_list_empty(&engine->tasks) ||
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
    if (SA2A_UNLIKELY(engine->thread_dozes))
        sa2a_thread_end_doze(engine->thread);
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

uint64_t sa2a_engine_next_due_ns(const sa2a_engine_t *engine)
{
    return sa2a_min(next_timer_ns(engine),
                    sa2a_list_empty(&engine->idle_tasks) ? SA2A_NEVER : engine->idle_tasks_due_ns);
}

void sa2a_engine_sleep(sa2a_engine_t *engine, sa2a_role_t role, uint64_t deadline_ns)
{
    assert(engine->sleeper == SA2A_NOBODY);
    if (!arm(engine))
        return;
    deadline_ns = sa2a_min(deadline_ns, sa2a_engine_next_due_ns(engine));

    struct pollfd fds[] = {{engine->epoll_fd, POLLIN, 0}, {engine->wake_fd, POLLIN, 0}};
    struct timespec timeout = sa2a_timespec(sa2a_excess(deadline_ns, sa2a_now_ns()));
    engine->sleeper = role;
    sa2a_unlock(&engine->lock);
    ppoll(fds, SA2A_COUNT_OF(fds), deadline_ns == SA2A_NEVER ? NULL : &timeout, NULL);
    sa2a_engine_enter(engine);
    engine->sleeper = SA2A_NOBODY;
    disarm(engine);
    engine->slow_poll_due_ns = 0;

    /* The leader may be waiting for its turn to sleep. */
    if (role == SA2A_THREAD && engine->leader != NULL)
        sa2a_waiter_wake(engine->leader);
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
    sa2a_engine_run_idle_tasks(engine);

    /* If the engine is not armed here, leaving it raises the flag, so the loop calls again. */
    if (sa2a_engine_slow_poll(engine, sa2a_engine_now(engine)))
        sa2a_engine_wake(engine);
    else if (engine->sleeper == SA2A_NOBODY)
        arm(engine);
    set_alarm(engine);

    /* An edge-triggered loop needs a new edge, even if the flag is already raised. */
    if (engine->wake_raised)
        sa2a_flag_raise(engine->wake_fd);
}
