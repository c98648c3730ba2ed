/* A rank that is away for a while has not failed. */
#include "fault/rig/job.h"

enum { WAITER, ABSENT };

/* Enough to fill every buffer on the way to a rank that takes nothing. */
static const load_t PLENTY = {.n_chunks = 8, .len = MIB};

JOB_TEST(pauses, a_rank_stopped_for_two_seconds_has_not_failed, .n_ranks = 2)
{
    round_run(self->comm, round_ring(self->comm, SOME_CHUNKS));
    round_t *round = round_open(self->comm, round_ring(self->comm, PLENTY));
    if (self->rank == ABSENT) {
        rank_stop(ABSENT);
    } else {
        round_send(round);
        CHECK_STATUS(sa2a_wait(round->ex, 2000), SA2A_TIMEOUT);
        rank_resume(ABSENT);
    }
    round_complete(round);
    CHECK_OK(sa2a_comm_peer_status(self->comm, 1 - self->rank, NULL));
}

/* One rank makes no call, which is all that the library sees of a computation. One of the
 * ranks that wait for it is connected already, and the other is not. */
static void compute(rank_t *self)
{
    enum { STRANGER = 2 };
    int away_ms = *(const int *)self->arg;
    if (self->rank != STRANGER)
        round_complete(job_open_with(self, 0, 1 - self->rank, SOME_CHUNKS));
    rank_barrier(self);
    if (self->rank == ABSENT)
        timing_sleep_ms(away_ms);

    round_t *round = round_open(self->comm, round_all_to_all(self->comm, PLENTY));
    round_send(round);
    CHECK_OK(sa2a_wait(round->ex, away_ms + PATIENCE));
    round_complete(round);
}

Test(pauses, a_rank_that_computes_for_twice_the_deadline_has_not_failed)
{
    int deadline_ms = timing_scale(1200);
    job_run((world_t){.n_ranks = 3,
                      .body = compute,
                      .arg = &(int){2 * deadline_ms},
                      .params.peer_timeout_ms = (uint32_t)deadline_ms});
}

Test(slow, a_rank_that_computes_for_a_minute_has_not_failed)
{
    job_run((world_t){.n_ranks = 3, .body = compute, .arg = &(int){60000}, .deadline_s = 120});
}
