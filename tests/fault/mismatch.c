/* Ranks that disagree about an exchange. */
#include "fault/rig/job.h"

#include <string.h>

static bool times_out_saying(round_t *round, const char *words)
{
    CHECK_STATUS(sa2a_wait(round->ex, 5), SA2A_TIMEOUT);
    return strstr(sa2a_last_error()->text, words) != NULL;
}

/* Rank 0 expects rank 1, but it is rank 2 that sends. */
JOB_TEST(mismatch, lists_that_disagree_time_out_naming_both_ranks, .n_ranks = 3)
{
    round_t *round = NULL;
    if (self->rank != 1) {
        round = job_open_edge(self, 0, self->rank == 0 ? 1 : 2, 0, SOME_CHUNKS);
        round_send(round);
    }
    if (self->rank == 0) {
        AWAIT(times_out_saying(round, "rank 1 (nothing yet: does it list this rank?)"));
        AWAIT(times_out_saying(round, "rank 2 (not listed as a source)"));
        job_check_blame(sa2a_last_error(), 1);
    }
    rank_barrier(self);
    if (round != NULL)
        round_destroy(round);
}

JOB_TEST(mismatch, a_stream_that_its_receiver_does_not_list_times_out, .n_ranks = 2)
{
    round_spec_t spec = {.params.flags = SA2A_STREAMING, .load = {.n_chunks = 2, .len = MIB}};
    if (self->rank == 0)
        spec.dsts = PEERS(1);
    round_t *round = round_open(self->comm, spec);
    round_send(round);
    if (self->rank == 0) {
        AWAIT(times_out_saying(round, "rank 1 (it has not opened this edge)"));
        job_check_blame(sa2a_last_error(), 1);
    }
    round_destroy(round);
}

JOB_TEST(mismatch, modes_that_disagree_fail_both_ends, .n_ranks = 2)
{
    round_spec_t spec = round_ring(self->comm, (load_t){.n_chunks = 1, .len = 8});
    spec.params.flags = self->rank == 0 ? SA2A_STREAMING : 0;
    round_t *round = round_open(self->comm, spec);
    if (self->rank == 0)
        round_send_unfinished(round);
    sa2a_error_t error = round_expect_failure(round, SA2A_ERR_MISMATCH, 1 - self->rank);
    CHECK_HAS(error.text, "rank 0 is streaming");
    CHECK_HAS(error.text, "rank 1 is holding");
    round_destroy(round);

    spec.params.flags = 0;
    round_run(self->comm, spec);
}

JOB_TEST(mismatch, a_discovery_that_meets_a_declared_exchange_times_out, .n_ranks = 2)
{
    round_spec_t spec = round_ring(self->comm, SOME_CHUNKS);
    spec.params.flags = self->rank == 0 ? SA2A_DISCOVER : 0;
    round_t *round = round_open(self->comm, spec);
    round_send(round);
    AWAIT(times_out_saying(round, "it differs in SA2A_DISCOVER"));
    job_check_blame(sa2a_last_error(), 1 - self->rank);
    rank_barrier(self);
    round_destroy(round);
}
