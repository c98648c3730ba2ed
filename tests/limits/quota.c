/* How long a waiter spins. The real engine runs on a simulated clock, and under a simulated
 * scheduler that stops it for the rest of each period once it has used its quota. */
#include "api/handles.h"
#include "support/world.h"

#include <poll.h>

#define PERIOD_NS (100 * SA2A_NS_PER_MS)
#define GAP_NS (800 * SA2A_NS_PER_US) /* between events; less than the default spin */
#define PASS_NS SA2A_NS_PER_US

enum { N_EVENTS = 5000 };

static struct {
    uint64_t now_ns;
    uint64_t quota_ns, used_ns, period;
    uint64_t event_ns;
    int n_sleeps;
} cpu;

static sa2a_comm_t *comm;
static sa2a_poller_t poller;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(ppoll) __wrap_ppoll, __real_ppoll;
int __wrap_sched_yield(void), __real_sched_yield(void);

int __wrap_sched_yield(void)
{
    if (cpu.quota_ns == 0)
        return __real_sched_yield();
    if (cpu.quota_ns < PERIOD_NS && cpu.used_ns >= cpu.quota_ns)
        cpu.now_ns = (cpu.period + 1) * PERIOD_NS;
    return 0;
}

int __wrap_ppoll(struct pollfd *fds, nfds_t n, const struct timespec *timeout, const sigset_t *mask)
{
    if (cpu.quota_ns == 0)
        return __real_ppoll(fds, n, timeout, mask);
    cpu.n_sleeps++;
    cpu.now_ns = sa2a_max(cpu.now_ns, cpu.event_ns);
    return 1;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool use_cpu(sa2a_poller_t *unused)
{
    (void)unused;
    cpu.now_ns += PASS_NS;
    cpu.used_ns = cpu.now_ns / PERIOD_NS == cpu.period ? cpu.used_ns + PASS_NS : 0;
    cpu.period = cpu.now_ns / PERIOD_NS;
    return false;
}

static bool arm(sa2a_poller_t *unused)
{
    (void)unused;
    return true;
}

static bool event_has_come(void *unused)
{
    (void)unused;
    return cpu.now_ns >= cpu.event_ns;
}

static void start(uint32_t spin_us)
{
    unsetenv("SA2A_SPIN_US");
    sa2a_comm_params_t params = {sizeof(params), .progress = SA2A_PROGRESS_CALLER,
                                 .spin_us = spin_us};
    CHECK_OK(sa2a_comm_create_loopback(&params, 1, &comm));
    poller = (sa2a_poller_t){.poll = use_cpu, .arm = arm};
    sa2a_engine_enter(comm->engine);
    comm->engine->virtual_now_ns = &cpu.now_ns;
    sa2a_engine_add_poller(comm->engine, &poller);
}

static void stop(void)
{
    sa2a_list_remove(&poller.node);
    sa2a_engine_leave(comm->engine);
    CHECK_OK(sa2a_comm_close(comm, 0));
}

/* Waits for one event after another. Returns the time taken, in percent of the least possible. */
static uint64_t wait_with_quota(uint64_t quota_percent, uint64_t n_events)
{
    uint64_t start_ns = cpu.now_ns;
    cpu.quota_ns = PERIOD_NS * quota_percent / 100;
    cpu.n_sleeps = 0;
    for (uint64_t i = 0; i < n_events; i++) {
        cpu.event_ns = cpu.now_ns + GAP_NS;
        CHECK(sa2a_engine_wait(comm->engine, &cpu, SA2A_FOREVER, event_has_come, NULL));
    }
    return (cpu.now_ns - start_ns) * 100 / (n_events * GAP_NS);
}

Test(quota, is_not_eaten_by_default_and_spinning_returns_once_it_is_lifted, .fini = stop)
{
    start(0);
    CHECK_LE(wait_with_quota(20, UINT64_C(4) * N_EVENTS), 105);
    wait_with_quota(100, N_EVENTS);
    wait_with_quota(100, 100);
    CHECK_EQ(cpu.n_sleeps, 0);
}

Test(quota, a_dedicated_core_keeps_spinning_even_after_a_stall, .fini = stop)
{
    start(0);
    CHECK_LE(200, wait_with_quota(20, 40));
    CHECK_EQ(cpu.n_sleeps, 0);
    CHECK_LE(wait_with_quota(100, 500), 100);
    CHECK_EQ(cpu.n_sleeps, 0);
}

Test(quota, does_not_shorten_a_spin_that_the_user_chose, .fini = stop)
{
    start(1000);
    CHECK_LE(400, wait_with_quota(20, 500));
    CHECK_EQ(cpu.n_sleeps, 0);
}
