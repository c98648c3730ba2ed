/* The engine's own thread, which is either the progress thread or the keepalive thread. */
#include "progress/drive.h"
#include "progress/placement.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/timerfd.h>

/* The progress thread takes over when users have been away for this long. On their CPU, each check
 * costs them two context switches, so it checks less often. */
#define BACK_OFF_NS (500 * SA2A_NS_PER_US)
#define BACK_OFF_ON_ONE_CPU_NS (2 * SA2A_NS_PER_MS)

/* If it has a CPU of its own, it keeps polling for this long after work, in case more follows. */
#define LINGER_NS (20 * SA2A_NS_PER_US)

/* A thread that sleeps armed has to be woken by the peers and by its own user, which costs the next
 * round tens of microseconds. So while no operation is live it only dozes, on a timer that a user
 * can bring forward without waking it. Each doze triples the time since the users left, up to this
 * one, which is well inside the shortest peer deadline. */
#define DOZING_NS (32 * SA2A_NS_PER_MS)

/* It does not doze for this long after traffic that needed it. So dozes hold such traffic up for
 * under 1% of the time. */
#define ALERT_NS (4 * SA2A_NS_PER_S)

enum { KEEPALIVE_PASSES = 64 };

typedef struct sa2a_thread {
    pthread_t handle;
    sa2a_engine_t *engine;
    uint64_t keepalive_ns; /* 0 for a progress thread */
    bool shares_cpu;       /* it has one CPU, which must be the users' too */
    unsigned seen_passes;
    uint64_t seen_ns; /* when it last found that users had been here */
    uint64_t alert_until_ns;
    int timer_fd;      /* on which a progress thread dozes */
    bool parked;       /* it sleeps until a waiter stops driving; guarded by the engine's lock */
    atomic_uint woken; /* a futex, so that sleeping does not touch the engine's lock */
    atomic_bool stopping;
} thread_t;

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

void sa2a_thread_unpark(thread_t *thread)
{
    if (thread->parked) {
        thread->parked = false;
        wake_thread(thread);
    }
}

static uint64_t back_off_ns(const thread_t *thread)
{
    return thread->shares_cpu ? BACK_OFF_ON_ONE_CPU_NS : BACK_OFF_NS;
}

static void set_timer(const thread_t *thread, uint64_t delay_ns)
{
    struct itimerspec setting = {.it_value = sa2a_timespec(sa2a_max(delay_ns, 1))};
    timerfd_settime(thread->timer_fd, 0, &setting, NULL);
}

/* Returns false if the thread has to sleep armed instead. */
static bool begin_doze(thread_t *thread, uint64_t now_ns)
{
    sa2a_engine_t *engine = thread->engine;
    uint64_t away_ns = now_ns - thread->seen_ns;
    if (engine->is_needed)
        thread->alert_until_ns = now_ns + ALERT_NS;
    engine->is_needed = false;
    if (engine->n_operations > 0 || engine->polled_by_user || away_ns >= DOZING_NS ||
        now_ns < thread->alert_until_ns)
        return false;
    SA2A_LIST_FOREACH (sa2a_poller_t, poller, &engine->pollers, node) {
        if (poller->mute != NULL)
            poller->mute(poller);
    }
    set_timer(thread, sa2a_min(sa2a_min(2 * away_ns, DOZING_NS - away_ns),
                               sa2a_excess(sa2a_engine_next_due_ns(engine), now_ns)));
    engine->thread_dozes = true;
    return true;
}

/* A ready descriptor, as for a first contact, ends dozing until the users have been back. */
static void doze(thread_t *thread)
{
    struct pollfd fds[] = {{thread->engine->epoll_fd, POLLIN, 0}, {thread->timer_fd, POLLIN, 0}};
    ppoll(fds, SA2A_COUNT_OF(fds), NULL, NULL);
    if (fds[0].revents != 0)
        thread->seen_ns = 0;
}

void sa2a_thread_end_doze(thread_t *thread)
{
    thread->engine->thread_dozes = false;
    set_timer(thread, back_off_ns(thread));
}

/* Returns whether a user has made a pass since the last check. */
static bool users_were_here(thread_t *thread)
{
    unsigned before = thread->seen_passes;
    thread->seen_passes = atomic_load_explicit(&thread->engine->user_passes, memory_order_relaxed);
    if (thread->seen_passes == before)
        return false;
    thread->seen_ns = sa2a_now_ns();
    return true;
}

/* This also returns once it has begun to doze. */
static void drive_until_relieved(thread_t *thread)
{
    sa2a_engine_t *engine = thread->engine;
    uint64_t linger_ns = thread->shares_cpu ? 0 : sa2a_min(LINGER_NS, engine->spin_ns);
    uint64_t worked_ns = 0;
    engine->thread_dozes = false;
    engine->thread_on_user_cpu = thread->shares_cpu;
    while (!thread->stopping && !engine->waiter_drives && !users_were_here(thread)) {
        uint64_t now_ns = sa2a_now_ns();
        bool lingering = now_ns - worked_ns < linger_ns;
        bool worked = sa2a_engine_pass(engine, SA2A_PASS_FULL);
        if (now_ns >= engine->slow_poll_due_ns || !lingering)
            worked |= sa2a_engine_slow_poll(engine, now_ns);

        if (worked) {
            worked_ns = now_ns;
        } else if (!lingering) {
            if (begin_doze(thread, now_ns))
                break;
            sa2a_engine_sleep(engine, SA2A_THREAD, SA2A_NEVER);
        }
        sa2a_engine_settle(engine);
        sa2a_engine_yield_lock(engine);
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
        bool dozes = engine->thread_dozes;
        sa2a_engine_leave(engine);
        if (dozes) {
            doze(thread);
            return;
        }
        if (parked) {
            sleep_until(thread, SA2A_NEVER);
            thread->seen_ns = sa2a_now_ns();
        }
    }
    if (!thread->stopping)
        sleep_until(thread, sa2a_now_ns() + back_off_ns(thread));
}

static void keep_alive(thread_t *thread)
{
    sa2a_engine_t *engine = thread->engine;
    sa2a_engine_enter(engine);

    /* A slow poll stops at the first descriptor that is closed, and the next is a long way off. */
    for (int i = 0; i < KEEPALIVE_PASSES; i++) {
        bool worked = sa2a_engine_slow_poll(engine, sa2a_now_ns());
        if (!sa2a_engine_pass(engine, SA2A_PASS_FULL) && !worked)
            break;
    }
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

    /* The creator's first calls are likely to follow, and would have to wake an armed thread. */
    if (thread->keepalive_ns == 0)
        sleep_until(thread, sa2a_now_ns() + back_off_ns(thread));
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
    *thread = (thread_t){.engine = engine, .keepalive_ns = interval_ns, .timer_fd = -1};

    sa2a_status_t status = SA2A_OK;
    if (interval_ns == 0 && (thread->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0)
        status = SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "timerfd_create");
    if (status == SA2A_OK)
        status = sa2a_spawn("progress", thread_main, thread, &thread->handle);
    if (status != SA2A_OK) {
        sa2a_close(&thread->timer_fd);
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
    engine->thread_dozes = false;
    thread->stopping = true;
    sa2a_engine_wake(engine);
    wake_thread(thread);
    if (thread->timer_fd >= 0)
        set_timer(thread, 0);

    sa2a_unlock(&engine->lock);
    pthread_join(thread->handle, NULL);
    sa2a_engine_enter(engine);
    sa2a_close(&thread->timer_fd);
    free(thread);
}
