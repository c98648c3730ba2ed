/* The engine decides who makes progress, and holds the one lock that guards every layer above it.
 * A communicator has its own; the ranks of a loopback group share one.
 *
 * The first thread to wait is the leader: it spins, and then sleeps on the descriptors. Later ones
 * are followers, each of which sleeps until its own goal is reached or it has to lead. The progress
 * thread takes over when no user has called for a while.
 *
 * A pass calls each poller and then runs the queued tasks. The slow poll serves descriptors, timers
 * and idle tasks, which cost too much for every pass. Calls need the lock, except where noted. */
#ifndef SA2A_PROGRESS_ENGINE_H
#define SA2A_PROGRESS_ENGINE_H

#include "util/container.h"
#include "util/error.h"
#include "util/lock.h"
#include "util/system.h"

/* A task runs once each time it is queued. */
typedef struct sa2a_task {
    sa2a_list_t node;
    void (*run)(struct sa2a_task *task);
} sa2a_task_t;

/* Whom a pass is for. In any but a full one, a poller may leave bulk data for later. */
typedef enum sa2a_pass {
    SA2A_PASS_FULL,
    SA2A_PASS_WAITER, /* the first of a wait; full ones follow unless this one ends it */
    SA2A_PASS_WRITER  /* made on the way, in a call that does not rely on it to bring data */
} sa2a_pass_t;

/* A poller is a source of work that has to be checked on every pass. */
typedef struct sa2a_poller {
    sa2a_list_t node;
    bool (*poll)(struct sa2a_poller *poller);   /* true if there was work */
    bool (*arm)(struct sa2a_poller *poller);    /* true if new work will now wake a descriptor */
    void (*disarm)(struct sa2a_poller *poller); /* may be NULL */
    void (*mute)(struct sa2a_poller *poller);   /* or NULL; new work need wake no descriptor */

    /* If it is not NULL, `poll` may miss work, as in a source that has long been quiet. This
     * returns once all that has arrived is where the next poll will find it. */
    void (*catch_up)(struct sa2a_poller *poller);
} sa2a_poller_t;

/* `ready` may remove any watch. If it is NULL, the descriptor only ends a sleep. */
typedef struct sa2a_watch {
    int fd;
    void (*ready)(struct sa2a_watch *watch);
} sa2a_watch_t;

typedef struct sa2a_timer {
    sa2a_task_t task;
    uint64_t due_ns;
} sa2a_timer_t;

typedef enum sa2a_role { SA2A_NOBODY, SA2A_WAITER, SA2A_THREAD } sa2a_role_t;

typedef struct sa2a_engine {
    sa2a_lock_t lock;
    size_t refs;
    size_t n_open; /* communicators; the thread stops with the last */
    unsigned fork_depth;

    sa2a_list_t tasks;
    sa2a_list_t idle_tasks;
    sa2a_list_t callbacks;
    sa2a_list_t slow_work;
    sa2a_task_t slow_worker; /* is among the callbacks while there is some */
    sa2a_list_t notices;     /* tasks that wake the waiters of an object */
    sa2a_list_t pollers;
    sa2a_pass_t pass;   /* in which they are being called */
    sa2a_list_t timers; /* soonest first */
    uint64_t slow_poll_due_ns;
    uint64_t idle_tasks_due_ns;
    uint64_t spin_ns;
    bool spin_adapts;            /* the user has not chosen `spin_ns` */
    uint64_t stall_forgotten_ns; /* wait.c explains these two */
    uint64_t short_spins_until_ns;
    sa2a_idle_fn user_idle; /* may be NULL */
    void *user_idle_arg;
    const uint64_t *virtual_now_ns; /* a simulator's clock, or NULL */

    int epoll_fd;
    unsigned n_unwatched; /* counts removals, each of which may make a pending event stale */
    int wake_fd;
    int alarm_fd;        /* tells an event loop that a timer is due; -1 unless one needs that */
    uint64_t alarm_ns;   /* when it expires */
    bool armed;          /* the pollers are ready for a thread to sleep */
    bool wake_raised;    /* wake_fd is readable */
    bool polled_by_user; /* an event loop sleeps on the descriptors too */
    sa2a_role_t sleeper;

    bool thread_has_spare_cpu;
    bool thread_on_user_cpu; /* the progress thread is driving, on the users' own CPU */
    bool thread_dozes;       /* it sleeps for longer than it should once there is work */
    bool is_needed;          /* see sa2a_engine_note_needed() */
    size_t n_operations;     /* live exchanges, and plans that are in set-up or in a round */
    atomic_bool waiter_drives;
    atomic_uint user_passes;
    unsigned n_waits;
    unsigned calls_since_pass;
    unsigned n_callbacks; /* that are running now, on any thread */

    struct sa2a_waiter *leader; /* NULL unless it is asleep */
    sa2a_list_t followers;
    sa2a_table_t awaited; /* the subscriptions of the waiters that sleep, by topic and object */

    struct sa2a_thread *thread;
} sa2a_engine_t;

/* Makes an engine with one reference and no thread. It needs no lock. */
sa2a_status_t sa2a_engine_create(uint32_t spin_us, sa2a_engine_t **engine_p);

/* Returns whether this is a forked child's copy, which must be left alone: its rings and sockets
 * are still the parent's, and its lock may never be released. It needs no lock. */
static inline bool sa2a_engine_is_inherited(const sa2a_engine_t *engine)
{
    return SA2A_UNLIKELY(engine->fork_depth != sa2a_fork_depth);
}

static inline void sa2a_engine_enter(sa2a_engine_t *engine)
{
    sa2a_lock(&engine->lock);
}

void sa2a_engine_leave_slowly(sa2a_engine_t *engine);

/* Runs the queued tasks and callbacks, wakes the waiters, and drops the lock. Frees the engine if
 * its last reference has gone. */
static inline void sa2a_engine_leave(sa2a_engine_t *engine)
{
    if (SA2A_LIKELY(sa2a_list_empty(&engine->tasks) && sa2a_list_empty(&engine->callbacks) &&
                    sa2a_list_empty(&engine->notices) && !engine->polled_by_user &&
                    engine->refs > 0))
        sa2a_unlock(&engine->lock);
    else
        sa2a_engine_leave_slowly(engine);
}

/* Also keeps the thread's last error, which the tasks and callbacks could replace. */
SA2A_COLD void sa2a_engine_leave_with_error(sa2a_engine_t *engine);

/* Drops the lock in the middle of a call, running no callback. The call enters again later. */
void sa2a_engine_pause(sa2a_engine_t *engine);

/* Does all that sa2a_engine_leave() would do, but returns with the lock held. */
void sa2a_engine_settle(sa2a_engine_t *engine);

static inline void sa2a_task_init(sa2a_task_t *task, void (*run)(sa2a_task_t *task))
{
    sa2a_list_init(&task->node);
    task->run = run;
}

static inline void sa2a_task_cancel(sa2a_task_t *task)
{
    sa2a_list_remove(&task->node);
}

/* Runs `task` before the lock is next left, outside the calls now on the stack. */
static inline void sa2a_engine_schedule(sa2a_engine_t *engine, sa2a_task_t *task)
{
    sa2a_list_enlist(&engine->tasks, &task->node);
}

/* Runs `task` when a user next waits, or within milliseconds if there is a progress thread. */
void sa2a_engine_schedule_idle(sa2a_engine_t *engine, sa2a_task_t *task);

/* Runs `task` at a point where it may call the user's code, between the next two calls. */
static inline void sa2a_engine_schedule_callback(sa2a_engine_t *engine, sa2a_task_t *task)
{
    sa2a_list_enlist(&engine->callbacks, &task->node);
}

/* Has `work` done by the thread that next leaves or pauses the engine. */
void sa2a_engine_defer(sa2a_engine_t *engine, sa2a_slow_work_t *work);

/* Drops the lock, and returns what the matching end call needs. */
const sa2a_engine_t *sa2a_engine_begin_callback(sa2a_engine_t *engine);
void sa2a_engine_end_callback(sa2a_engine_t *engine, const sa2a_engine_t *outer);

/* Returns whether this thread is in a callback of any engine. It needs no lock. */
bool sa2a_in_callback(void);

void sa2a_engine_start_timer(sa2a_engine_t *engine, sa2a_timer_t *timer, uint64_t delay_ns);

void sa2a_engine_add_poller(sa2a_engine_t *engine, sa2a_poller_t *poller);
sa2a_status_t sa2a_engine_watch(sa2a_engine_t *engine, sa2a_watch_t *watch);
void sa2a_engine_unwatch(sa2a_engine_t *engine, sa2a_watch_t *watch);

/* Stops watching a descriptor and closes it, unless it is -1. A socket is shut down first, so that
 * its peer sees the end even where a forked child still holds the descriptor. */
void sa2a_engine_hang_up(sa2a_engine_t *engine, sa2a_watch_t *watch);

void sa2a_engine_notify_slowly(sa2a_engine_t *engine, const void *object, uint64_t topic);

/* A waiter that is not asleep needs no notice: it checks its goal when it next has the lock. */
static inline bool sa2a_engine_has_sleepers(const sa2a_engine_t *engine)
{
    return SA2A_UNLIKELY(engine->awaited.count != 0);
}

/* A topic is a number for one thing that can become true of an object, such as that a source has a
 * batch. It must be true for all of its subscribers or for none, so only the first is asked. */
#define SA2A_ALL_TOPICS 0

static inline void sa2a_engine_notify_topic(sa2a_engine_t *engine, const void *object,
                                            uint64_t topic)
{
    if (sa2a_engine_has_sleepers(engine))
        sa2a_engine_notify_slowly(engine, object, topic);
}

/* Says that `object` has changed, so the goal of any thread that waits on it may be reached. */
static inline void sa2a_engine_notify(sa2a_engine_t *engine, const void *object)
{
    sa2a_engine_notify_topic(engine, object, SA2A_ALL_TOPICS);
}

/* Calls sa2a_waiter_subscribe() for what can end a wait, as the waiter is about to sleep. */
typedef void (*sa2a_subscribe_fn)(void *arg, struct sa2a_waiter *waiter);
void sa2a_waiter_subscribe(struct sa2a_waiter *waiter, const void *object, uint64_t topic);

/* Ends any sleep, because there is work that the pollers were not armed for. */
void sa2a_engine_wake(sa2a_engine_t *engine);

/* Has a dozing thread look again soon, without waking it now. */
SA2A_COLD void sa2a_thread_end_doze(struct sa2a_thread *thread);

/* These two count an operation, during which the progress thread answers peers at once. */
static inline void sa2a_engine_begin_operation(sa2a_engine_t *engine)
{
    engine->n_operations++;
    if (SA2A_UNLIKELY(engine->thread_dozes))
        sa2a_thread_end_doze(engine->thread);
}

static inline void sa2a_engine_end_operation(sa2a_engine_t *engine)
{
    assert(engine->n_operations > 0);
    engine->n_operations--;
}

/* Notes traffic that a dozing thread would hold up, such as bulk data, since more may follow. */
static inline void sa2a_engine_note_needed(sa2a_engine_t *engine)
{
    engine->is_needed = true;
}

/* Polls every source once, even the quiet ones, and returns whether any had work. It runs no
 * task. */
bool sa2a_engine_poll(sa2a_engine_t *engine);

/* Makes a writer's pass. It keeps the lock throughout, and so runs no callback. */
void sa2a_engine_assist(sa2a_engine_t *engine);

/* Makes such a pass once in many calls that need none. Otherwise the progress thread would think
 * that a busy user was away, and compete with it for the lock and often for the CPU. */
static inline void sa2a_engine_count_call(sa2a_engine_t *engine)
{
    enum { CALLS_PER_PASS = 64 };
    if (SA2A_UNLIKELY(++engine->calls_since_pass == CALLS_PER_PASS))
        sa2a_engine_assist(engine);
}

/* Serves the descriptors and timers and makes a pass, but runs no idle task. */
void sa2a_engine_catch_up(sa2a_engine_t *engine);

/* Calls sa2a_engine_catch_up() if a slow poll is due. */
void sa2a_engine_keep_up(sa2a_engine_t *engine);

/* Waits as sa2a_engine_wait_for() does, but makes a pass before it first calls `done`. */
bool sa2a_engine_await(sa2a_engine_t *engine, const void *object, sa2a_subscribe_fn subscribe,
                       int timeout_ms, bool (*done)(void *arg), void *arg);

/* Makes progress until `done`, which it returns, or the timeout. Inside a callback every timeout
 * is 0. The lock is dropped and retaken on the way.
 *
 * `object` is any address. Whatever can make `done` true must notify that, or what `subscribe` adds
 * if it is not NULL. While this thread sleeps, the notifying thread calls `done` for it. So `done`
 * must not take what it finds, drop the lock or run the user's code. The last call is always this
 * thread's own. */
static inline bool sa2a_engine_wait_for(sa2a_engine_t *engine, const void *object,
                                        sa2a_subscribe_fn subscribe, int timeout_ms,
                                        bool (*done)(void *arg), void *arg)
{
    /* If the progress thread always finished first, no user would make the pass that stops it. */
    if (SA2A_UNLIKELY(engine->thread_on_user_cpu) && !sa2a_in_callback())
        sa2a_engine_assist(engine);
    return done(arg) || sa2a_engine_await(engine, object, subscribe, timeout_ms, done, arg);
}

static inline bool sa2a_engine_wait(sa2a_engine_t *engine, const void *object, int timeout_ms,
                                    bool (*done)(void *arg), void *arg)
{
    return sa2a_engine_wait_for(engine, object, NULL, timeout_ms, done, arg);
}

/* Makes an epoll descriptor that is readable when `fd` is, or when the engine needs a pass.
 * `with_timers` says that no progress thread will run those. */
sa2a_status_t sa2a_engine_export(sa2a_engine_t *engine, int fd, bool with_timers, int *epoll_fd_p);

/* Prepares for the user to sleep on such a descriptor. */
void sa2a_engine_park(sa2a_engine_t *engine);

static inline uint64_t sa2a_engine_now(const sa2a_engine_t *engine)
{
    return engine->virtual_now_ns != NULL ? *engine->virtual_now_ns : sa2a_now_ns();
}

/* Starts the progress thread, which drives whenever no user does. */
sa2a_status_t sa2a_thread_start(sa2a_engine_t *engine, const sa2a_log_t *log);

/* Unless there is a thread already, starts one that makes progress every `interval_ns` and runs no
 * callback. That is enough to answer heartbeats while the caller computes. */
sa2a_status_t sa2a_thread_start_keepalive(sa2a_engine_t *engine, uint64_t interval_ns,
                                          const sa2a_log_t *log);

/* Returns the thread, of either kind, or NULL if there is none. */
const pthread_t *sa2a_thread_handle(const sa2a_engine_t *engine);

/* Ends the thread, if there is one. The lock is dropped while it ends. */
void sa2a_thread_stop(sa2a_engine_t *engine);

#endif
