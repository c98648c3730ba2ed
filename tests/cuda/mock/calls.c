/* What every call to the mock driver goes through: the lock, the rules and the planned fault. */
#include "state.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

mock_settings_t mock_settings = {.capacity = 256 * SA2A_MIB};
mock_counts_t mock_tally;
bool mock_crashed;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool waits_allowed;

static struct {
    mock_fault_t fault;
    unsigned calls_left;
    const char *victim;
} plan;

int mock_lock(void)
{
    return pthread_mutex_lock(&lock);
}

void mock_unlock(const int *locked)
{
    (void)locked;
    pthread_mutex_unlock(&lock);
}

void mock_pause(unsigned us)
{
    pthread_mutex_unlock(&lock);
    nanosleep(&(struct timespec){.tv_nsec = 1000L * us}, NULL);
    pthread_mutex_lock(&lock);
}

void mock_abort(const char *call, const char *offence)
{
    fprintf(stderr, "mock CUDA driver: %s: %s (fault injected in: %s)\n", call, offence,
            plan.victim != NULL ? plan.victim : "nothing");
    abort();
}

void *mock_new(size_t size)
{
    void *memory = calloc(1, size);
    MOCK_REQUIRE(memory != NULL, "out of memory");
    return memory;
}

int mock_admit(const char *call, unsigned rules)
{
    if ((rules & MOCK_IN_CONTEXT) && mock_current_gpu() < 0 && !mock_context_was_refused())
        mock_abort(call, "no primary context is current");

    /* Only refusable calls are counted, since the number of queries varies from run to run. */
    if ((rules & MOCK_REFUSABLE) && plan.calls_left > 0 && --plan.calls_left == 0) {
        plan.victim = call;
        if (plan.fault == MOCK_REFUSAL)
            return SA2A_CU_OUT_OF_MEMORY;
        mock_crashed = true;
        mock_lose_queued_work();
    }
    return mock_crashed && (rules & MOCK_CRASHABLE) ? MOCK_ILLEGAL_ADDRESS : SA2A_CU_SUCCESS;
}

void mock_plan_fault(mock_fault_t fault, unsigned nth)
{
    MOCK_LOCKED;
    plan.fault = fault;
    plan.calls_left = nth;
}

const char *mock_end_fault(void)
{
    MOCK_LOCKED;
    const char *victim = plan.victim;
    plan.victim = NULL;
    plan.calls_left = 0;
    mock_crashed = false;
    return victim;
}

void mock_allow_waits(void)
{
    waits_allowed = true;
}

bool mock_may_wait(void)
{
    return waits_allowed || plan.victim != NULL;
}

mock_counts_t mock_counts(void)
{
    MOCK_LOCKED;
    return mock_tally;
}

const char *mock_leak(void)
{
    MOCK_LOCKED;
    const char *leak = mock_memory_leak();
    if (leak == NULL)
        leak = mock_stream_leak();
    return leak != NULL ? leak : mock_context_leak();
}

int cuGetErrorString(int result, const char **text_p)
{
    *text_p = result == SA2A_CU_OUT_OF_MEMORY  ? "out of memory"
              : result == MOCK_ILLEGAL_ADDRESS ? "an illegal memory access was encountered"
                                               : "refused";
    return SA2A_CU_SUCCESS;
}
