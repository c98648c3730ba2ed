/* A lock for short sections that are taken a dozen times in a small exchange, and its condition
 * variable. Where a mutex has two atomic instructions and two calls, it has one and none. */
#ifndef SA2A_UTIL_LOCK_H
#define SA2A_UTIL_LOCK_H

#include "util/base.h"

#include <stdatomic.h>

/* Free when zeroed. */
typedef struct sa2a_lock {
    atomic_uint held;
    atomic_uint contenders; /* threads that want it */
    atomic_bool wake_owed;  /* one of them may be asleep */
    atomic_uint yielders;   /* threads that wait for a contender to have its turn */
} sa2a_lock_t;

/* Ready when zeroed. */
typedef struct sa2a_cond {
    atomic_uint generation;
} sa2a_cond_t;

void sa2a_lock_contend(sa2a_lock_t *lock);
void sa2a_unlock_and_wake(sa2a_lock_t *lock);

static inline void sa2a_lock(sa2a_lock_t *lock)
{
    if (SA2A_UNLIKELY(atomic_exchange_explicit(&lock->held, 1, memory_order_acquire) != 0))
        sa2a_lock_contend(lock);
}

static inline void sa2a_unlock(sa2a_lock_t *lock)
{
    /* The next owner may free the lock, so this looks first. A thread that falls asleep between
     * the two steps is missed, which is why sleeps are short. */
    if (SA2A_UNLIKELY(atomic_load_explicit(&lock->wake_owed, memory_order_relaxed)))
        sa2a_unlock_and_wake(lock);
    else
        atomic_store_explicit(&lock->held, 0, memory_order_release);
}

static inline bool sa2a_lock_is_wanted(sa2a_lock_t *lock)
{
    return atomic_load_explicit(&lock->contenders, memory_order_relaxed) != 0;
}

/* Lets those that want a held lock have it first. */
void sa2a_lock_yield(sa2a_lock_t *lock);

/* Drops `lock` until a broadcast or the deadline, or for no reason. Both calls hold it. */
void sa2a_cond_wait(sa2a_cond_t *cond, sa2a_lock_t *lock, uint64_t deadline_ns);
void sa2a_cond_broadcast(sa2a_cond_t *cond);

#endif
