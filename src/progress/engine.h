/* The engine decides who makes progress, and holds the one lock that guards every layer above it.
 * A communicator has its own; the ranks of a loopback group share one.
 *
 * The waiter drives: the first thread to wait spins, then sleeps on the descriptors. Later ones
 * wait for its news. The progress thread takes over only when users have been away for a while.
 *
 * Except where noted, every function here is called between enter and leave. */
#ifndef SA2A_PROGRESS_ENGINE_H
#define SA2A_PROGRESS_ENGINE_H

#include "util/list.h"
#include "util/lock.h"
#include "util/system.h"

/* Work that runs once each time it is queued. */
typedef struct sa2a_task {
    sa2a_list_t node;
    void (*run)(struct sa2a_task *task);
} sa2a_task_t;

/* A source of work that can only be found by looking, on every pass. */
typedef struct sa2a_poller {
    sa2a_list_t node;
    bool (*poll)(struct sa2a_poller *poller);   /* true if there was work */
    bool (*arm)(struct sa2a_poller *poller);    /* true if new work will now wake a descriptor */
    void (*disarm)(struct sa2a_poller *poller); /* may be NULL */
} sa2a_poller_t;

/* A descriptor. `ready` may remove any watch; NULL only ends a sleep. */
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
    sa2a_list_t pollers;
    sa2a_list_t timers;
    uint64_t chores_due_ns;
    uint64_t idle_tasks_due_ns;
    uint64_t spin_ns;
    const uint64_t *virtual_now_ns; /* a simulator's clock, or NULL */

    int epoll_fd;
    unsigned n_unwatched; /* counts removals, each of which may make a pending event stale */
    int wake_fd;
    int alarm_fd;        /* tells an event loop that a timer is due; -1 unless one needs that */
    uint64_t alarm_ns;   /* what it is set for */
    bool armed;          /* the pollers expect someone to sleep */
    bool wake_raised;    /* wake_fd is readable */
    bool polled_by_user; /* an event loop sleeps on the descriptors too */
    sa2a_role_t sleeper;

    bool thread_has_spare_cpu;
    bool thread_intrudes; /* the progress thread is driving, on the users' own CPU */
    atomic_bool waiter_drives;
    atomic_uint user_passes;
    bool has_news;
    unsigned n_waits;
    unsigned calls_since_pass;
    unsigned n_followers;
    unsigned n_callbacks; /* that are running now, on any thread */
    sa2a_cond_t news;

    struct sa2a_thread *thread;
} sa2a_engine_t;

/* Makes an engine with one reference and no thread. Called with no lock. */
sa2a_status_t sa2a_engine_create(uint32_t spin_us, sa2a_engine_t **engine_p);

/* How many forks lie between this process and the first that made an engine. */
extern unsigned sa2a_fork_depth;

/* Whether this is a forked child's copy. Its rings, sockets and descriptors are still the parent's,
 * and its lock may be held for good, so it must be left alone. Needs no lock. */
static inline bool sa2a_engine_is_inherited(const sa2a_engine_t *engine)
{
    return SA2A_UNLIKELY(engine->fork_depth != sa2a_fork_depth);
}

/* Takes the lock. */
static inline void sa2a_engine_enter(sa2a_engine_t *engine)
{
    sa2a_lock(&engine->lock);
}

void sa2a_engine_leave_slowly(sa2a_engine_t *engine);

/* Runs what was queued, wakes whom that concerns, and drops the lock. Frees the engine if its
 * last reference has gone. */
static inline void sa2a_engine_leave(sa2a_engine_t *engine)
{
    if (SA2A_LIKELY(sa2a_list_empty(&engine->tasks) && sa2a_list_empty(&engine->callbacks) &&
                    !engine->has_news && !engine->polled_by_user && engine->refs > 0))
        sa2a_unlock(&engine->lock);
    else
        sa2a_engine_leave_slowly(engine);
}

/* Drops the lock in the middle of a call, running no callback. The call enters again later. */
void sa2a_engine_pause(sa2a_engine_t *engine);

/* Like leaving and entering again. */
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

/* Runs `task` when a user next waits, and with a thread within milliseconds. */
void sa2a_engine_schedule_idle(sa2a_engine_t *engine, sa2a_task_t *task);

/* Runs `task` where user code may run. It brackets that code with the next two calls. */
static inline void sa2a_engine_schedule_callback(sa2a_engine_t *engine, sa2a_task_t *task)
{
    sa2a_list_enlist(&engine->callbacks, &task->node);
}

/* Drops the lock, and returns what the matching end call needs. */
const sa2a_engine_t *sa2a_engine_begin_callback(sa2a_engine_t *engine);
void sa2a_engine_end_callback(sa2a_engine_t *engine, const sa2a_engine_t *outer);

/* Whether this thread is between those two, for any engine. Needs no lock. */
bool sa2a_in_callback(void);

void sa2a_engine_start_timer(sa2a_engine_t *engine, sa2a_timer_t *timer, uint64_t delay_ns);

void sa2a_engine_add_poller(sa2a_engine_t *engine, sa2a_poller_t *poller);
sa2a_status_t sa2a_engine_watch(sa2a_engine_t *engine, sa2a_watch_t *watch);
void sa2a_engine_unwatch(sa2a_engine_t *engine, sa2a_watch_t *watch);

/* Says that something a waiter may be waiting for has happened. */
static inline void sa2a_engine_notify(sa2a_engine_t *engine)
{
    /* Any other waiter looks for itself when it next has the lock. */
    engine->has_news |= engine->n_followers > 0 || engine->sleeper != SA2A_NOBODY;
}

/* Ends any sleep, because there is work that the pollers were not armed for. */
void sa2a_engine_rouse(sa2a_engine_t *engine);

/* Asks each poller once, and runs nothing that is queued. True if any had work. */
bool sa2a_engine_poll(sa2a_engine_t *engine);

/* One pass on a user's behalf. It keeps the lock throughout, and so runs no callback. */
void sa2a_engine_assist(sa2a_engine_t *engine);

/* The same, once in a long run of calls that need none. Otherwise the progress thread would take a
 * busy user for an absent one, and compete for the lock and often for the CPU. */
static inline void sa2a_engine_count_call(sa2a_engine_t *engine)
{
    enum { CALLS_PER_PASS = 64 };
    if (SA2A_UNLIKELY(++engine->calls_since_pass == CALLS_PER_PASS))
        sa2a_engine_assist(engine);
}

/* A pass that looks at the descriptors too, and runs no idle task. */
void sa2a_engine_catch_up(sa2a_engine_t *engine);

/* The same, but only if they are due a look. */
void sa2a_engine_keep_up(sa2a_engine_t *engine);

/* Like sa2a_engine_wait(), but makes a pass before it first asks `done`. */
bool sa2a_engine_await(sa2a_engine_t *engine, int timeout_ms, bool (*done)(void *arg), void *arg);

/* Makes progress until `done`, which it returns, or the timeout. Inside a callback every timeout
 * is 0. The lock is dropped and retaken on the way. */
static inline bool sa2a_engine_wait(sa2a_engine_t *engine, int timeout_ms, bool (*done)(void *arg),
                                    void *arg)
{
    /* If that thread always gets there first, no user makes a pass, and it never stands back. */
    if (SA2A_UNLIKELY(engine->thread_intrudes) && !sa2a_in_callback())
        sa2a_engine_assist(engine);
    return done(arg) || sa2a_engine_await(engine, timeout_ms, done, arg);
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

#endif
