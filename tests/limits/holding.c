/* A holding exchange that passes the memory limit fails on both ends, and says what to do. */
#include "limits/bound.h"
#include "support/counters.h"

#include <string.h>

#define LIMIT (4 * MIB)
#define LIMIT_TEXT "4MiB"
#define CHUNK (100 * KIB)

static const load_t FLOOD = {.n_chunks = 16 * LIMIT / CHUNK, .len = CHUNK};
static const load_t FITS = {.n_chunks = LIMIT / 4 / CHUNK, .len = CHUNK};

/* Gives the receiver its turn after each chunk, so the bytes do not just pile up unsent. */
static void flood(rank_t *self, round_t *round)
{
    flow_t *flow = &round->out[0];
    sa2a_status_t inserted = SA2A_OK;
    while (inserted == SA2A_OK && flow->n_done < flow->load.n_chunks) {
        inserted = flow_send_one(flow, round->ex);
        CHECK_OK(sa2a_comm_progress(self->comm));
        timing_pause();
    }
    CHECK(inserted == SA2A_OK || inserted == SA2A_ERR_LIMIT);
}

/* Returns the rank that the error blames. */
static int expect_limit(round_t *round)
{
    sa2a_error_t error = round_expect_failure(round, SA2A_ERR_LIMIT, ROUND_BLAME_ANYONE);
    CHECK_HAS(error.text, LIMIT_TEXT);
    CHECK_THAT(strcasestr(error.text, "stream") != NULL, "no advice to stream: %s", error.text);
    round_destroy(round);
    return error.peer;
}

static void expect_recovery(rank_t *self)
{
    AWAIT(counters_after_progress(self->comm).used_bytes == 0);
    rank_barrier(self);
    round_run(self->comm, round_ring(self->comm, FITS));
}

static void overflow(rank_t *self, bool receiver_is_late)
{
    bound_t bound = bound_start(self, LIMIT);
    if (self->rank == 1 && receiver_is_late)
        rank_barrier(self);
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 1, FLOOD));
    if (self->rank == 0)
        flood(self, round);
    expect_limit(round);
    if (self->rank == 0 && receiver_is_late)
        rank_barrier(self);

    sa2a_comm_counters_t peaks = counters_of(self->comm);
    CHECK_LE(peaks.held_bytes_peak, LIMIT);
    CHECK_LE(peaks.lent_bytes_peak, LIMIT);
    CHECK_LE(peaks.used_bytes_peak, LIMIT + 2 * CHUNK);
    bound_check_resident(&bound, 2 * CHUNK);
    expect_recovery(self);
}

WORLD_TEST(holding, passing_the_limit_fails_both_ends, .n_ranks = 2, .params.memory_limit = LIMIT)
{
    overflow(self, false);
}

WORLD_TEST(holding, the_limit_covers_an_exchange_that_is_not_open_yet, .n_ranks = 2,
           .params.memory_limit = LIMIT)
{
    overflow(self, true);
}

static void limit_rank_1_only(int rank, sa2a_comm_params_t *params)
{
    params->memory_limit = rank == 1 ? LIMIT : 0;
}

WORLD_TEST(holding, a_sender_with_no_limit_learns_its_receivers, .n_ranks = 2,
           .configure = limit_rank_1_only)
{
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 1, FLOOD));
    if (self->rank == 0)
        flood(self, round);
    int blamed = expect_limit(round);
    if (self->rank == 0)
        CHECK_EQ(blamed, 1);
    CHECK_LE(counters_of(self->comm).held_bytes_peak, LIMIT + 2 * CHUNK);
    expect_recovery(self);
}

WORLD_TEST(holding, the_limit_is_on_what_is_held_and_not_on_what_has_passed, .n_ranks = 2,
           .params.memory_limit = LIMIT)
{
    bound_t bound = bound_start(self, LIMIT);
    for (load_t load = FITS; load.round < 64; load.round++) {
        round_run(self->comm, round_ring(self->comm, load));
        rank_barrier(self);
    }
    CHECK_LE(15 * LIMIT, counters_with(self->comm, SA2A_ANY_PEER).bytes_received);
    bound_check_resident(&bound, 0);
}

WORLD_TEST(holding, what_a_rank_sends_to_itself_counts_once, .n_ranks = 1,
           .params.memory_limit = LIMIT)
{
    load_t most = {.n_chunks = LIMIT * 3 / 4 / CHUNK, .len = CHUNK};
    round_t *round = round_open(self->comm, round_ring(self->comm, most));
    flood(self, round);
    CHECK_OK(sa2a_insert_finished(round->ex));
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    round_destroy(round);

    round = round_open(self->comm, round_ring(self->comm, FLOOD));
    flood(self, round);
    expect_limit(round);
    CHECK_LE(counters_of(self->comm).held_bytes_peak, LIMIT);
}

/* Runs an empty round to rank 1, which never opens it, and returns how the wait for it ended. */
static sa2a_status_t run_ahead(rank_t *self, uint32_t flags, int timeout_ms)
{
    round_t *round =
        round_open(self->comm, (round_spec_t){.params.flags = flags, .dsts = PEERS(1)});
    round_send(round);
    sa2a_status_t status = sa2a_wait(round->ex, timeout_ms);
    round_destroy(round);
    return status;
}

WORLD_TEST(holding, empty_rounds_count_against_the_limit, .n_ranks = 2,
           .params.memory_limit = LIMIT)
{
    if (self->rank == 1)
        return;
    for (size_t i = 0; i < LIMIT / KIB; i++)
        CHECK_OK(run_ahead(self, 0, PATIENCE));
    CHECK_EQ(run_ahead(self, 0, PATIENCE), SA2A_ERR_LIMIT);
}

WORLD_TEST(holding, streaming_instead_keeps_empty_rounds_from_piling_up, .n_ranks = 2,
           .params.memory_limit = LIMIT)
{
    if (self->rank == 1)
        return;
    for (size_t i = 0; i < 32; i++)
        CHECK_OK(run_ahead(self, SA2A_STREAMING, PATIENCE));
    CHECK_STATUS(run_ahead(self, SA2A_STREAMING, 200), SA2A_TIMEOUT);
}
