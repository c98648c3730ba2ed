/* Going to sleep on the descriptors, and being woken.
 *
 * No wake-up is lost because only a thread that is about to sleep lowers the wake flag, and only
 * while nobody else is asleep. Whoever changes anything after that finds the engine armed. */
#include "progress/drive.h"
#include "util/error.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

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
    return engine->has_news || !sa2a_list_empty(&engine->tasks) ||
           !sa2a_list_empty(&engine->callbacks);
}

/* False if there is work instead. Arming a poller can itself turn some up. */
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

void sa2a_engine_rouse(sa2a_engine_t *engine)
{
    disarm(engine);
    if (!engine->wake_raised && (engine->sleeper != SA2A_NOBODY || engine->polled_by_user)) {
        engine->wake_raised = true;
        sa2a_flag_raise(engine->wake_fd);
    }
}

static uint64_t next_timer_ns(const sa2a_engine_t *engine)
{
    uint64_t due_ns = SA2A_NEVER;
    SA2A_LIST_FOREACH (sa2a_timer_t, timer, &engine->timers, task.node)
        due_ns = sa2a_min(due_ns, timer->due_ns);
    return due_ns;
}

void sa2a_drive_sleep(sa2a_engine_t *engine, sa2a_role_t role, uint64_t deadline_ns)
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
    engine->chores_due_ns = 0;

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

/* Setting the alarm also lowers it. One that has rung is always set anew: its timer has run. */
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
    sa2a_drive_idle_tasks(engine);

    /* Where this does not arm, leaving the engine raises the flag, and the user comes back. */
    if (sa2a_drive_chores(engine, sa2a_engine_now(engine)))
        sa2a_engine_rouse(engine);
    else if (engine->sleeper == SA2A_NOBODY)
        arm(engine);
    set_alarm(engine);

    /* An edge-triggered loop does not come back for a flag that has merely stayed up. */
    if (engine->wake_raised)
        sa2a_flag_raise(engine->wake_fd);
}
