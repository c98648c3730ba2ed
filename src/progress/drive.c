/* Looking for work: pollers on every pass, and descriptors, timers and idle tasks as chores. */
#include "progress/drive.h"

#include "util/error.h"

#include <sys/epoll.h>

#define CHORES_INTERVAL_NS SA2A_NS_PER_MS

/* Whoever drives for a thread that is still inserting would otherwise send each chunk alone. */
#define IDLE_TASKS_INTERVAL_NS (200 * SA2A_NS_PER_US)

void sa2a_engine_start_timer(sa2a_engine_t *engine, sa2a_timer_t *timer, uint64_t delay_ns)
{
    timer->due_ns = sa2a_engine_now(engine) + delay_ns;
    sa2a_list_enlist(&engine->timers, &timer->task.node);
    sa2a_engine_rouse(engine);
}

void sa2a_engine_add_poller(sa2a_engine_t *engine, sa2a_poller_t *poller)
{
    sa2a_list_append(&engine->pollers, &poller->node);
    sa2a_engine_rouse(engine);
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

bool sa2a_engine_poll(sa2a_engine_t *engine)
{
    bool worked = false;
    SA2A_LIST_FOREACH (sa2a_poller_t, poller, &engine->pollers, node)
        worked |= poller->poll(poller);

    /* This may have consumed the event that a sleeper was armed for. */
    if (worked)
        sa2a_engine_rouse(engine);
    return worked;
}

bool sa2a_drive_pass(sa2a_engine_t *engine)
{
    bool worked = sa2a_engine_poll(engine);
    return sa2a_drive_tasks(engine) || worked;
}

void sa2a_drive_idle_tasks(sa2a_engine_t *engine)
{
    sa2a_drive_generation(&engine->idle_tasks);
}

static bool serve_descriptors(sa2a_engine_t *engine)
{
    struct epoll_event events[32];
    int n_events = epoll_wait(engine->epoll_fd, events, SA2A_COUNT_OF(events), 0);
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
        sa2a_engine_rouse(engine);
    return worked;
}

/* The chores, without the idle tasks. */
static bool look_around(sa2a_engine_t *engine, uint64_t now_ns)
{
    engine->chores_due_ns = now_ns + CHORES_INTERVAL_NS;
    bool worked = engine->virtual_now_ns == NULL && serve_descriptors(engine);
    SA2A_LIST_FOREACH (sa2a_timer_t, timer, &engine->timers, task.node) {
        if (timer->due_ns <= now_ns) {
            sa2a_task_cancel(&timer->task);
            sa2a_engine_schedule(engine, &timer->task);
        }
    }
    return worked;
}

bool sa2a_drive_chores(sa2a_engine_t *engine, uint64_t now_ns)
{
    bool worked = look_around(engine, now_ns);
    if (now_ns >= engine->idle_tasks_due_ns && sa2a_drive_generation(&engine->idle_tasks))
        engine->idle_tasks_due_ns = now_ns + IDLE_TASKS_INTERVAL_NS;
    return sa2a_drive_tasks(engine) || worked;
}

void sa2a_engine_catch_up(sa2a_engine_t *engine)
{
    look_around(engine, sa2a_engine_now(engine));
    sa2a_drive_pass(engine);
}

SA2A_NOINLINE void sa2a_engine_keep_up(sa2a_engine_t *engine)
{
    if (sa2a_engine_now(engine) >= engine->chores_due_ns)
        sa2a_engine_catch_up(engine);
}
