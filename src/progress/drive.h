/* The steps of the engine that its two drivers take: a waiting user (wait.c) and the progress
 * thread (thread.c). Only progress/ includes this. */
#ifndef SA2A_PROGRESS_DRIVE_H
#define SA2A_PROGRESS_DRIVE_H

#include "progress/engine.h"

/* These two return whether there was work. */
bool sa2a_engine_pass(sa2a_engine_t *engine, sa2a_pass_t pass);
bool sa2a_engine_slow_poll(sa2a_engine_t *engine, uint64_t now_ns);

void sa2a_engine_run_idle_tasks(sa2a_engine_t *engine);

/* Returns when the next timer or idle task is due, or SA2A_NEVER. */
uint64_t sa2a_engine_next_due_ns(const sa2a_engine_t *engine);

/* Drops the lock and sleeps until there may be work, or until the deadline. */
void sa2a_engine_sleep(sa2a_engine_t *engine, sa2a_role_t role, uint64_t deadline_ns);

/* Lets another thread that wants the lock have a turn. */
static inline void sa2a_engine_yield_lock(sa2a_engine_t *engine)
{
    if (SA2A_UNLIKELY(sa2a_lock_is_wanted(&engine->lock)))
        sa2a_lock_yield(&engine->lock);
}

void sa2a_waiter_wake(struct sa2a_waiter *waiter);

/* Wakes the thread if it went to sleep because a waiter was driving. */
void sa2a_thread_unpark(struct sa2a_thread *thread);

#endif
