#include "progress/thread.h"

#include "progress/drive.h"
#include "progress/placement.h"
#include "util/error.h"

#include <sched.h>
#include <stdlib.h>

/* How long users must be away before the thread takes over. On their core each look costs them two
 * context switches, so it looks less often. */
#define STAND_BACK_NS (500 * SA2A_NS_PER_US)
#define STAND_BACK_ON_ONE_CPU_NS (2 * SA2A_NS_PER_MS)

/* How long it keeps polling after work, in case more follows, where it has a CPU to do so. */
#define LINGER_NS (20 * SA2A_NS_PER_US)

enum { SENTINEL_PASSES = 64 };

typedef struct sa2a_thread {
    pthread_t handle;
    sa2a_engine_t *engine;
    uint64_t sentinel_ns; /* 0 for a progress thread */
    bool shares_cpu;      /* it has one CPU, which must be the users' too */
    unsigned seen_passes;
    bool parked; /* guarded by the engine's lock */

    /* It naps on a lock of its own, so as not to disturb the user who holds the engine's. */
    sa2a_lock_t nap_lock;
    sa2a_cond_t nap_over;
    bool nudged;
    atomic_bool stopping;
} thread_t;

static void nap(thread_t *thread, uint64_t deadline_ns)
{
    sa2a_lock(&thread->nap_lock);
    while (!thread->nudged && sa2a_now_ns() < deadline_ns)
        sa2a_cond_wait(&thread->nap_over, &thread->nap_lock, deadline_ns);
    thread->nudged = false;
    sa2a_unlock(&thread->nap_lock);
}

static void stand_back(thread_t *thread)
{
    nap(thread, sa2a_now_ns() + (thread->shares_cpu ? STAND_BACK_ON_ONE_CPU_NS : STAND_BACK_NS));
}

static void nudge(thread_t *thread)
{
    sa2a_lock(&thread->nap_lock);
    thread->nudged = true;
    sa2a_cond_broadcast(&thread->nap_over);
    sa2a_unlock(&thread->nap_lock);
}

/* Whether a user has made a pass since the last look. */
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
    engine->thread_intrudes = thread->shares_cpu;
    while (!thread->stopping && !engine->waiter_drives && !users_were_here(thread)) {
        uint64_t now_ns = sa2a_now_ns();
        bool lingering = now_ns - worked_ns < linger_ns;
        bool worked = sa2a_drive_pass(engine);
        if (now_ns >= engine->chores_due_ns || !lingering)
            worked |= sa2a_drive_chores(engine, now_ns);

        if (worked)
            worked_ns = now_ns;
        else if (!lingering)
            sa2a_drive_sleep(engine, SA2A_THREAD, SA2A_NEVER);
        sa2a_engine_settle(engine);
        sa2a_drive_make_way(engine);
    }
    engine->thread_intrudes = false;
}

static void serve(thread_t *thread)
{
    sa2a_engine_t *engine = thread->engine;
    if (users_were_here(thread)) {
        stand_back(thread);
        return;
    }

    sa2a_engine_enter(engine);
    /* One wait has lasted a whole nap, and may last hours. It will say when it ends. */
    bool parked = engine->waiter_drives;
    thread->parked = parked;
    drive_until_relieved(thread);
    sa2a_engine_leave(engine);
    if (parked)
        nap(thread, SA2A_NEVER);
    if (!thread->stopping)
        stand_back(thread);
}

static void keep_watch(thread_t *thread)
{
    sa2a_engine_t *engine = thread->engine;
    sa2a_engine_enter(engine);
    sa2a_drive_chores(engine, sa2a_now_ns());
    for (int i = 0; i < SENTINEL_PASSES && sa2a_drive_pass(engine); i++)
        continue;
    sa2a_engine_pause(engine);
    nap(thread, sa2a_now_ns() + thread->sentinel_ns);
}

static void *thread_main(void *arg)
{
    thread_t *thread = arg;
    pthread_setname_np(pthread_self(), "sa2a-progress");

    /* Its creator holds the lock until it has placed this thread. */
    cpu_set_t cpus;
    sa2a_lock(&thread->engine->lock);
    thread->shares_cpu = sched_getaffinity(0, sizeof(cpus), &cpus) != 0 || CPU_COUNT(&cpus) == 1;
    thread->engine->thread_has_spare_cpu = !thread->shares_cpu && thread->sentinel_ns == 0;
    sa2a_unlock(&thread->engine->lock);

    while (!thread->stopping) {
        if (thread->sentinel_ns != 0)
            keep_watch(thread);
        else
            serve(thread);
    }
    return NULL;
}

sa2a_status_t sa2a_thread_start_sentinel(sa2a_engine_t *engine, uint64_t interval_ns,
                                         const sa2a_log_t *log)
{
    if (engine->thread != NULL || engine->virtual_now_ns != NULL)
        return SA2A_OK;
    thread_t *thread = malloc(sizeof(*thread));
    if (thread == NULL)
        return SA2A_FAIL_NO_MEMORY("the progress thread");
    *thread = (thread_t){.engine = engine, .sentinel_ns = interval_ns};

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
    return sa2a_thread_start_sentinel(engine, 0, log);
}

const pthread_t *sa2a_thread_handle(const sa2a_engine_t *engine)
{
    return engine->thread != NULL ? &engine->thread->handle : NULL;
}

void sa2a_thread_resume(sa2a_engine_t *engine)
{
    thread_t *thread = engine->thread;
    if (thread != NULL && thread->parked) {
        thread->parked = false;
        nudge(thread);
    }
}

void sa2a_thread_stop(sa2a_engine_t *engine)
{
    thread_t *thread = engine->thread;
    if (thread == NULL)
        return;
    engine->thread = NULL;
    thread->stopping = true;
    sa2a_engine_rouse(engine);
    nudge(thread);

    sa2a_unlock(&engine->lock);
    pthread_join(thread->handle, NULL);
    sa2a_engine_enter(engine);
    free(thread);
}
