/* Refuses each of the library's allocations and mappings in turn, from creating to closing. */
#include "fault/rig/descriptors.h"
#include "fault/rig/heap.h"
#include "fault/rig/job.h"
#include "fault/rig/trial.h"

#include <inttypes.h>

typedef struct plan {
    sa2a_status_t (*open)(pair_t *pair);
    int64_t n_refused; /* in a row */
} plan_t;

enum { ALL_THAT_FOLLOW = INT32_MAX };

static sa2a_status_t open_loopback(pair_t *pair)
{
    *pair = (pair_t){0};
    return sa2a_comm_create_loopback(NULL, 2, pair->comms);
}

/* Returns whether there was a request to refuse. */
static bool try_refusing(const plan_t *plan, int64_t n_granted)
{
    int n_open = descriptors_count().n_open;
    heap_t before = heap_now();
    heap_refuse(n_granted, plan->n_refused);
    pair_t pair;
    sa2a_error_t error = trial_run(&pair, plan->open(&pair));
    heap_refuse(0, 0);

    heap_t after = heap_now();
    int n_leaked = descriptors_count().n_open - n_open;
    CHECK_THAT(after.n_blocks == before.n_blocks && after.mapped_bytes == before.mapped_bytes &&
                   n_leaked == 0,
               "refusing request %" PRId64 " leaked %" PRId64 " blocks, %" PRId64
               " mapped bytes and %d descriptors",
               n_granted, after.n_blocks - before.n_blocks,
               after.mapped_bytes - before.mapped_bytes, n_leaked);

    /* With no memory even for a record, a rank drops the endpoint, and its peer sees a death. */
    bool refused = after.n_requests - before.n_requests > n_granted;
    CHECK_THAT(error.status == SA2A_OK || (refused && (error.status == SA2A_ERR_NO_MEMORY ||
                                                       error.status == SA2A_ERR_PEER)),
               "refusing request %" PRId64 " gave \"%s\": %s", n_granted,
               sa2a_status_string(error.status), error.text);
    return refused;
}

static void refuse_each(const void *arg)
{
    /* What is set up once for the process is not a leak. */
    const plan_t *plan = arg;
    pair_t pair;
    CHECK_OK(trial_run(&pair, plan->open(&pair)).status);

    int64_t n_granted = 0;
    while (try_refusing(plan, n_granted))
        n_granted++;
    CHECK_LE(20, n_granted);
}

Test(allocations, one_refused_on_loopback)
{
    job_run_alone(refuse_each, &(plan_t){open_loopback, 1});
}

Test(allocations, all_refused_from_some_point_on_loopback)
{
    job_run_alone(refuse_each, &(plan_t){open_loopback, ALL_THAT_FOLLOW});
}

Test(allocations, one_refused_over_a_transport)
{
    job_run_alone(refuse_each, &(plan_t){pair_open, 1});
}

Test(allocations, all_refused_from_some_point_over_a_transport)
{
    job_run_alone(refuse_each, &(plan_t){pair_open, ALL_THAT_FOLLOW});
}
