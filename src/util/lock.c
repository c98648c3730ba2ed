#include "util/lock.h"

#include "util/system.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONGEST_SLEEP_NS SA2A_NS_PER_MS

enum { SPINS = 128 };

void sa2a_futex_wait(atomic_uint *word, unsigned expected, uint64_t deadline_ns)
{
    struct timespec deadline = sa2a_timespec(deadline_ns);
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected,
            deadline_ns == SA2A_NEVER ? NULL : &deadline, NULL, FUTEX_BITSET_MATCH_ANY);
}

void sa2a_futex_wake(atomic_uint *word, int count)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count);
}

static bool try_lock(sa2a_lock_t *lock)
{
    return atomic_load_explicit(&lock->held, memory_order_relaxed) == 0 &&
           atomic_exchange_explicit(&lock->held, 1, memory_order_acquire) == 0;
}

SA2A_NOINLINE void sa2a_lock_contend(sa2a_lock_t *lock)
{
    atomic_fetch_add(&lock->contenders, 1);
    unsigned tries = 0;
    for (; !try_lock(lock); tries++) {
        if (tries < SPINS) {
            sa2a_cpu_relax();
        } else {
            atomic_store(&lock->has_sleeper, true);
            sa2a_futex_wait(&lock->held, 1, sa2a_now_ns() + LONGEST_SLEEP_NS);
        }
    }

    /* Waking this thread cleared the flag, so it sets the flag again for the other sleepers. */
    if (atomic_fetch_sub(&lock->contenders, 1) > 1 && tries > SPINS)
        atomic_store(&lock->has_sleeper, true);
    if (atomic_load(&lock->yielders) != 0)
        sa2a_futex_wake(&lock->contenders, INT_MAX);
}

SA2A_NOINLINE void sa2a_unlock_and_wake(sa2a_lock_t *lock)
{
    atomic_store(&lock->has_sleeper, false);
    atomic_store(&lock->held, 0);
    sa2a_futex_wake(&lock->held, 1);
}

void sa2a_lock_yield(sa2a_lock_t *lock)
{
    unsigned contenders = atomic_load(&lock->contenders);
    sa2a_unlock(lock);
    for (int tries = 0; tries < SPINS && sa2a_lock_is_wanted(lock); tries++)
        sa2a_cpu_relax();

    /* The contender may need this CPU, and sched_yield() does not promise to give it up. */
    if (contenders != 0 && sa2a_lock_is_wanted(lock)) {
        atomic_fetch_add(&lock->yielders, 1);
        sa2a_futex_wait(&lock->contenders, contenders, sa2a_now_ns() + LONGEST_SLEEP_NS);
        atomic_fetch_sub(&lock->yielders, 1);
    }
    sa2a_lock(lock);
}
