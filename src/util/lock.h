/* A lock for short critical sections, which a small exchange enters a dozen times. Locking and
 * unlocking cost one atomic instruction in all, where a mutex costs two and two calls. */
#ifndef SA2A_UTIL_LOCK_H
#define SA2A_UTIL_LOCK_H

#include "util/container.h"

#include <stdatomic.h>

/* A zeroed lock is free. */
typedef struct sa2a_lock {
    atomic_uint held;
    atomic_uint contenders;  /* threads that want it */
    atomic_bool has_sleeper; /* one of them may be asleep */
    atomic_uint yielders;    /* threads that wait for a contender to have its turn */
} sa2a_lock_t;

void sa2a_lock_contend(sa2a_lock_t *lock);
void sa2a_unlock_and_wake(sa2a_lock_t *lock);

static inline void sa2a_lock(sa2a_lock_t *lock)
{
    if (SA2A_UNLIKELY(atomic_exchange_explicit(&lock->held, 1, memory_order_acquire) != 0))
        sa2a_lock_contend(lock);
}

static inline void sa2a_unlock(sa2a_lock_t *lock)
{
    /* The next owner may free the lock, so the flag is read before the release. A thread that falls
     * asleep between the two is not woken, which is why each sleep has a short timeout. */
    assert(atomic_load_explicit(&lock->held, memory_order_relaxed));
    if (SA2A_UNLIKELY(atomic_load_explicit(&lock->has_sleeper, memory_order_relaxed)))
        sa2a_unlock_and_wake(lock);
    else
        atomic_store_explicit(&lock->held, 0, memory_order_release);
}

static inline bool sa2a_lock_is_wanted(sa2a_lock_t *lock)
{
    return atomic_load_explicit(&lock->contenders, memory_order_relaxed) != 0;
}

/* Drops the lock, lets a thread that is waiting for it have a turn, and takes it again. */
void sa2a_lock_yield(sa2a_lock_t *lock);

/* Work that is too slow to do under a lock. `run` is called without it, and then `finish` with it.
 */
typedef struct sa2a_slow_work {
    sa2a_list_t node;
    void (*run)(struct sa2a_slow_work *work);
    void (*finish)(struct sa2a_slow_work *work);
} sa2a_slow_work_t;

/* Orders earlier stores before later loads. */
static inline void sa2a_fence(void)
{
#ifdef __SANITIZE_THREAD__
    static atomic_int line; /* GCC's ThreadSanitizer refuses fences; on x86 this is one */
    atomic_fetch_add(&line, 1);
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* Returns a number that no other live thread has, or 0 if this processor has no cheap way. */
static inline uintptr_t sa2a_thread_id(void)
{
    uintptr_t id;
    SA2A_GET_THREAD(id);
    return id;
}

/* Acts as if every thread of the process called sa2a_fence(), so that those need only keep the
 * compiler from reordering. It is a system call, and returns false if it had to take a far slower
 * way. The first function says whether to rely on it, and takes milliseconds once in a process. */
bool sa2a_fence_all_prepare(void);
bool sa2a_fence_all(void);

/* Waits until another thread, which is not blocked, has cleared `flag`. */
void sa2a_await_clear(const bool *flag);

/* Sleeps while `*word` is `expected`, at most until the deadline. It may also return early. */
void sa2a_futex_wait(atomic_uint *word, unsigned expected, uint64_t deadline_ns);
void sa2a_futex_wake(atomic_uint *word, int count);

#endif
