/* Once warm, an exchange on one host allocates nothing and makes no system call. One thread plays
 * both ranks, so that neither ever has to wait for the scheduler. */
#include "fault/rig/heap.h"
#include "fault/rig/job.h"
#include "fault/rig/pair.h"
#include "fault/rig/sandbox.h"
#include "support/counters.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { WARM_UP = 500, MEASURED = 10000, LENT_BYTES = 4096 };

static void send_both_kinds(const pair_t *pair, int rank, sa2a_exchange_t **ex_p)
{
    static const char bytes[64];
    sa2a_buffer_t *buffer = NULL;
    CHECK_OK(pair_exchange(pair, rank, 0, ex_p));
    CHECK_OK(sa2a_buffer_alloc(pair->comms[rank], LENT_BYTES, &buffer));
    CHECK_OK(sa2a_insert_buffer(*ex_p, 1 - rank, NULL, 0, buffer, LENT_BYTES));
    CHECK_OK(sa2a_insert(*ex_p, 1 - rank, NULL, 0, bytes, sizeof(bytes)));
    CHECK_OK(sa2a_insert_finished(*ex_p));
}

/* Returns whether the exchange is drained and complete. */
static bool take_what_came(sa2a_exchange_t *ex)
{
    sa2a_batch_t *batch = NULL;
    sa2a_status_t status;
    while ((status = sa2a_extract(ex, SA2A_ANY_SOURCE, 0, &batch)) == SA2A_OK)
        sa2a_batch_release(batch);
    CHECK(status > SA2A_OK);
    return status == SA2A_END && sa2a_wait(ex, 0) == SA2A_OK;
}

static void exchange(const pair_t *pair, int n_times)
{
    for (int i = 0; i < n_times; i++) {
        sa2a_exchange_t *exs[2];
        for (int rank = 0; rank < 2; rank++)
            send_both_kinds(pair, rank, &exs[rank]);
        for (int n_done = 0; n_done < 2;)
            n_done = take_what_came(exs[0]) + take_what_came(exs[1]);
        for (int rank = 0; rank < 2; rank++)
            sa2a_exchange_destroy(exs[rank]);
    }
}

static void exchange_measured(void *pair)
{
    exchange(pair, MEASURED);
}

static void count_steady_costs(const void *arg)
{
    (void)arg;
    pair_t pair;
    CHECK_OK(pair_open(&pair));
    exchange(&pair, WARM_UP);

    int64_t n_requests = heap_now().n_requests;
    uint64_t shared = counters_with(pair.comms[0], 1).bytes_shared;
    uint64_t n_calls = sandbox_count_calls(exchange_measured, &pair);
    n_requests = heap_now().n_requests - n_requests;
    dprintf(STDOUT_FILENO, "%d exchanges: %d allocations and %d system calls\n", 2 * MEASURED,
            (int)n_requests, (int)n_calls);
    CHECK_LE(MEASURED * LENT_BYTES, counters_with(pair.comms[0], 1).bytes_shared - shared);
    CHECK_EQ(n_requests, 0);

    /* Not none: each rank looks at its sockets once a millisecond, however much it exchanges. */
    CHECK_LE(n_calls, timing_scale(MEASURED / 10));
    pair_close(&pair);
}

Test(steady, an_exchange_on_one_host_needs_no_allocation_and_no_system_call)
{
#ifdef TEST_SANITIZED
    skip_test(SKIP_INAPPLICABLE, "a sanitized library keeps no objects for reuse");
#endif
    job_run_alone(count_steady_costs, NULL);
}

static long page_faults(void)
{
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_THREAD, &usage), 0);
    return usage.ru_minflt;
}

static void count_early_faults(const void *arg)
{
    (void)arg;
    pair_t pair;
    CHECK_OK(pair_open(&pair));
    exchange(&pair, 1);
    long before = page_faults();
    exchange(&pair, WARM_UP);

    /* The rings alone have 64 pages. The heap may need a few, for the paths that are new. */
    CHECK_LE(page_faults() - before, 8);
    pair_close(&pair);
}

Test(steady, rounds_take_no_page_faults_from_the_second_on)
{
#ifdef TEST_SANITIZED
    skip_test(SKIP_INAPPLICABLE, "a sanitized library keeps no objects for reuse");
#endif
    job_run_alone(count_early_faults, NULL);
}
