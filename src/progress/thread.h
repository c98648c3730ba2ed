/* The engine's own thread. Called with the engine entered. */
#ifndef SA2A_PROGRESS_THREAD_H
#define SA2A_PROGRESS_THREAD_H

#include "progress/engine.h"
#include "util/log.h"

#include <pthread.h>

/* Starts the progress thread, which drives whenever no user does. */
sa2a_status_t sa2a_thread_start(sa2a_engine_t *engine, const sa2a_log_t *log);

/* Unless there is a thread already, starts one that only makes a pass every `interval_ns` and runs
 * no callback: enough to answer heartbeats while the caller computes. */
sa2a_status_t sa2a_thread_start_sentinel(sa2a_engine_t *engine, uint64_t interval_ns,
                                         const sa2a_log_t *log);

/* The thread, of either kind, or NULL if there is none. */
const pthread_t *sa2a_thread_handle(const sa2a_engine_t *engine);

/* Tells the thread, if it was waiting for that, that a waiter has stopped driving. */
void sa2a_thread_resume(sa2a_engine_t *engine);

/* Ends the thread, if there is one. Drops the lock meanwhile. */
void sa2a_thread_stop(sa2a_engine_t *engine);

#endif
