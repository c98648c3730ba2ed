/* The steps that a driver takes, shared by waiters and the progress thread. */
#ifndef SA2A_PROGRESS_DRIVE_H
#define SA2A_PROGRESS_DRIVE_H

#include "progress/engine.h"

/* Runs the tasks that are in `queue` now. True if there were any. */
bool sa2a_drive_generation(sa2a_list_t *queue);

/* The same for the engine's tasks, and for those that they queue in turn. */
bool sa2a_drive_tasks(sa2a_engine_t *engine);

/* Polls, then runs the tasks. True if there was work. */
bool sa2a_drive_pass(sa2a_engine_t *engine);

void sa2a_drive_idle_tasks(sa2a_engine_t *engine);

/* What is too slow for every pass: descriptors, timers and idle tasks. True if there was work. */
bool sa2a_drive_chores(sa2a_engine_t *engine, uint64_t now_ns);

/* Lets other threads that want the lock have it. */
static inline void sa2a_drive_make_way(sa2a_engine_t *engine)
{
    if (SA2A_UNLIKELY(sa2a_lock_is_wanted(&engine->lock)))
        sa2a_lock_yield(&engine->lock);
}

/* Sleeps with no lock until there may be work, or until the deadline. Nobody else is asleep. */
void sa2a_drive_sleep(sa2a_engine_t *engine, sa2a_role_t role, uint64_t deadline_ns);

#endif
