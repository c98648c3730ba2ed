#include "util/lock.h"

#include "util/system.h"

#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONGEST_SLEEP_NS SA2A_NS_PER_MS
#define NAP_NS (20 * SA2A_NS_PER_US)

/* No store stays out of other threads' sight for nearly this long. */
#define STORES_SETTLE_NS (10 * SA2A_NS_PER_MS)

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

static void sleep_for(uint64_t ns)
{
    atomic_uint never_woken = 0;
    for (uint64_t deadline_ns = sa2a_now_ns() + ns; sa2a_now_ns() < deadline_ns;)
        sa2a_futex_wait(&never_woken, 0, deadline_ns);
}

bool sa2a_fence_all_prepare(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

bool sa2a_fence_all(void)
{
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0)
        return true;

    /* The process has entered a sandbox since it prepared, or the kernel has no memory. */
    sa2a_fence();
    sleep_for(STORES_SETTLE_NS);
    return false;
}

void sa2a_await_clear(const bool *flag)
{
    /* Acquire: this thread sees what the other did while the flag was set. */
    for (unsigned tries = 0; __atomic_load_n(flag, __ATOMIC_ACQUIRE); tries++) {
        if (tries < SPINS)
            sa2a_cpu_relax();
        else
            sleep_for(NAP_NS);
    }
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
