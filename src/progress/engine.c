/* The lock, and the queues that are run before it is left. */
#include "progress/drive.h"
#include "util/error.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>

/* Tasks queue more tasks. This many generations carry a loopback handshake and its data in one
 * pass, and still bound the time that a call takes. */
enum { GENERATIONS = 16 };

/* The engine whose callback this thread is in. */
static SA2A_THREAD_LOCAL const sa2a_engine_t *calling_back;

unsigned sa2a_fork_depth;

static void count_fork(void)
{
    sa2a_fork_depth++;
}

static void count_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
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
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_forks);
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

bool sa2a_drive_generation(sa2a_list_t *queue)
{
    if (sa2a_list_empty(queue))
        return false;
    sa2a_list_t generation;
    sa2a_list_move(queue, &generation);
    for (sa2a_task_t *task; (task = SA2A_LIST_POP(&generation, sa2a_task_t, node)) != NULL;)
        task->run(task);
    return true;
}

static SA2A_NOINLINE void run_generations(sa2a_engine_t *engine)
{
    int generations = 0;
    while (generations < GENERATIONS && sa2a_drive_generation(&engine->tasks))
        generations++;
    if (generations == GENERATIONS)
        sa2a_engine_rouse(engine);
}

bool sa2a_drive_tasks(sa2a_engine_t *engine)
{
    if (sa2a_list_empty(&engine->tasks))
        return false;
    run_generations(engine);
    return true;
}

static void announce(sa2a_engine_t *engine)
{
    if (!engine->has_news)
        return;
    engine->has_news = false;
    if (engine->n_followers > 0)
        sa2a_cond_broadcast(&engine->news);
    if (engine->sleeper == SA2A_WAITER)
        sa2a_engine_rouse(engine);
}

void sa2a_engine_settle(sa2a_engine_t *engine)
{
    sa2a_drive_tasks(engine);
    announce(engine);

    /* Callbacks do not nest: the loop further up this thread's stack runs the next one. */
    while (!sa2a_list_empty(&engine->callbacks) && calling_back != engine) {
        sa2a_task_t *task = SA2A_LIST_POP(&engine->callbacks, sa2a_task_t, node);
        task->run(task);
        sa2a_drive_tasks(engine);
        announce(engine);
    }
}

SA2A_NOINLINE void sa2a_engine_pause(sa2a_engine_t *engine)
{
    sa2a_drive_tasks(engine);
    announce(engine);
    if (!sa2a_list_empty(&engine->callbacks))
        sa2a_engine_rouse(engine);
    sa2a_unlock(&engine->lock);
}

SA2A_NOINLINE void sa2a_engine_leave_slowly(sa2a_engine_t *engine)
{
    sa2a_engine_settle(engine);
    if (engine->polled_by_user && !engine->armed &&
        !atomic_load_explicit(&engine->waiter_drives, memory_order_relaxed))
        sa2a_engine_rouse(engine);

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
    sa2a_engine_rouse(engine);
}
