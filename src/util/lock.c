#include "util/lock.h"

#include "util/system.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONGEST_SLEEP_NS SA2A_NS_PER_MS

enum { SPINS = 128, YIELDS = 64 };

static void futex_wait(atomic_uint *word, unsigned expected, uint64_t deadline_ns)
{
    struct timespec deadline = sa2a_timespec(deadline_ns);
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected,
            deadline_ns == SA2A_NEVER ? NULL : &deadline, NULL, FUTEX_BITSET_MATCH_ANY);
}

static void futex_wake(atomic_uint *word, int count)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count);
}

static bool try_lock(sa2a_lock_t *lock)
{
    return atomic_load_explicit(&lock->held, memory_order_relaxed) == 0 &&
           atomic_exchange_explicit(&lock->held, 1, memory_order_acquire) == 0;
}

void sa2a_lock_contend(sa2a_lock_t *lock)
{
    atomic_fetch_add_explicit(&lock->contenders, 1, memory_order_relaxed);
    for (unsigned tries = 0; !try_lock(lock); tries++) {
        if (tries < SPINS) {
            sa2a_cpu_relax();
        } else {
            atomic_fetch_add(&lock->sleepers, 1);
            futex_wait(&lock->held, 1, sa2a_now_ns() + LONGEST_SLEEP_NS);
            atomic_fetch_sub(&lock->sleepers, 1);
        }
    }
    atomic_fetch_sub_explicit(&lock->contenders, 1, memory_order_relaxed);
}

void sa2a_lock_wake(sa2a_lock_t *lock)
{
    futex_wake(&lock->held, 1);
}

void sa2a_lock_yield(sa2a_lock_t *lock)
{
    /* Taking it straight back would starve a thread that has to wake up first. */
    sa2a_unlock(lock);
    for (int tries = 0; tries < SPINS + YIELDS && sa2a_lock_is_wanted(lock); tries++) {
        if (tries < SPINS)
            sa2a_cpu_relax();
        else
            sched_yield();
    }
    sa2a_lock(lock);
}

void sa2a_cond_wait(sa2a_cond_t *cond, sa2a_lock_t *lock, uint64_t deadline_ns)
{
    unsigned generation = atomic_load_explicit(&cond->generation, memory_order_relaxed);
    sa2a_unlock(lock);
    futex_wait(&cond->generation, generation, deadline_ns);
    sa2a_lock(lock);
}

void sa2a_cond_broadcast(sa2a_cond_t *cond)
{
    atomic_fetch_add(&cond->generation, 1);
    futex_wake(&cond->generation, INT_MAX);
}
