/* Refuses each of the library's allocations and mappings in turn, from creating to closing. */
#include "fault/rig/descriptors.h"
#include "fault/rig/heap.h"
#include "fault/rig/job.h"
#include "fault/rig/trial.h"

#include <inttypes.h>
#include <sa2a/items.h>
#include <sa2a/team.h>
#include <stdlib.h>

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

/* One thread plays both ranks, so it makes each call with a timeout of 0 until both have
 * succeeded. */
static sa2a_status_t gather_on_both(sa2a_team_t *const *teams)
{
    sa2a_segment_t *chunks[2] = {NULL, NULL};
    sa2a_status_t status = SA2A_OK;
    for (int rank = 0; status >= 0 && (chunks[0] == NULL || chunks[1] == NULL); rank = 1 - rank) {
        if (chunks[rank] == NULL)
            status = sa2a_allgather(teams[rank], "x", 1, 0, &chunks[rank]);
    }
    free(chunks[0]);
    free(chunks[1]);
    return status;
}

static sa2a_status_t use_team_and_pusher(sa2a_comm_t *const *comms)
{
    sa2a_group_t *group = NULL;
    sa2a_team_t *teams[2] = {NULL, NULL};
    sa2a_exchange_t *ex = NULL;
    sa2a_pusher_t *pusher;
    sa2a_exchange_params_t params = {sizeof(params), .op_id = 1, .flags = SA2A_DISCOVER};
    sa2a_status_t status;
    if ((status = sa2a_group_create((int[]){0, 1}, 2, &group)) == SA2A_OK &&
        (status = sa2a_team_create(comms[0], group, 0, &teams[0])) == SA2A_OK &&
        (status = sa2a_team_create(comms[1], group, 0, &teams[1])) == SA2A_OK &&
        (status = gather_on_both(teams)) == SA2A_OK &&
        (status = sa2a_exchange_create(comms[0], &params, &ex)) == SA2A_OK &&
        (status = sa2a_pusher_open(ex, 1, &pusher)) == SA2A_OK &&
        (status = sa2a_push(pusher, 0, "x", 1)) == SA2A_OK)
        status = sa2a_push(pusher, 4, "x", 1);
    sa2a_exchange_destroy(ex);
    sa2a_team_destroy(teams[0]);
    sa2a_team_destroy(teams[1]);
    sa2a_group_destroy(group);
    return status;
}

static void refuse_each_to_team_and_pusher(const void *arg)
{
    sa2a_comm_params_t params = {sizeof(params), .progress = SA2A_PROGRESS_CALLER};
    bool refused = true;
    (void)arg;
    for (int64_t n_granted = 0; refused; n_granted++) {
        sa2a_comm_t *comms[5];
        int64_t n_blocks = heap_now().n_blocks;
        CHECK_OK(sa2a_comm_create_loopback(&params, COUNT_OF(comms), comms));
        int64_t n_requests = heap_now().n_requests;
        heap_refuse(n_granted, 1);
        sa2a_status_t status = use_team_and_pusher(comms);
        heap_refuse(0, 0);
        refused = heap_now().n_requests - n_requests > n_granted;
        CHECK(status == SA2A_OK ||
              (refused && (status == SA2A_ERR_NO_MEMORY || status == SA2A_ERR_PEER ||
                           status == SA2A_ERR_CANCELLED)));
        CHECK(refused || n_granted > 15);
        for (size_t rank = 0; rank < COUNT_OF(comms); rank++)
            CHECK_OK(sa2a_comm_close(comms[rank], PATIENCE));
        CHECK_EQ(heap_now().n_blocks, n_blocks);
    }
}

Test(allocations, one_refused_to_a_team_or_a_pusher)
{
    job_run_alone(refuse_each_to_team_and_pusher, NULL);
}
