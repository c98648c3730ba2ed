/* Op ids keep exchanges apart, in time and side by side, and can be discarded. */
#include "support/counters.h"
#include "support/round.h"

static round_spec_t named(uint64_t op_id, round_spec_t spec)
{
    spec.params.op_id = op_id;
    return spec;
}

static load_t some(uint64_t round)
{
    return (load_t){.round = round, .n_chunks = round % 5 + 1, .len = 100 * KIB, .ragged = true};
}

WORLD_TEST(op_ids, a_sender_runs_rounds_ahead_of_its_receiver, .n_ranks = 2)
{
    if (self->rank == 1)
        rank_barrier(self);
    for (uint64_t i = 0; i < 50; i++)
        round_run(self->comm, round_fan_in(self->comm, 1, some(i)));
    if (self->rank == 0)
        rank_barrier(self);
}

/* Rank 0's second round is rank 2's first, and its third is rank 1's second. */
WORLD_TEST(op_ids, reuse_with_other_peers_counts_rounds_by_edge, .n_ranks = 3)
{
    for (uint64_t i = 0; i < 30; i++) {
        int partner = 1 + (int)(i % 2);
        if (self->rank != 0 && self->rank != partner)
            continue;
        peers_t other = PEERS(partner - self->rank);
        round_run(self->comm, (round_spec_t){.dsts = other, .srcs = other, .load = some(i)});
    }
}

WORLD_TEST(op_ids, a_complete_exchange_frees_its_id_and_keeps_its_chunks, .n_ranks = 2)
{
    round_t *first = round_open(self->comm, round_ring(self->comm, some(1)));
    round_send(first);
    CHECK_OK(sa2a_wait(first->ex, PATIENCE));
    round_t *second = round_open(self->comm, round_ring(self->comm, some(2)));
    round_complete(first);
    round_complete(second);
}

WORLD_TEST(op_ids, a_second_live_exchange_with_one_id_is_refused, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, named(4711, round_ring(self->comm, some(1))));
    sa2a_exchange_params_t twin = round_params(&round->spec);
    sa2a_exchange_t *ex = NULL;
    CHECK_STATUS(sa2a_exchange_create(self->comm, &twin, &ex), SA2A_ERR_STATE);
    CHECK_HAS(sa2a_last_error()->text, "4711");
    round_complete(round);
}

/* The ids differ in one bit each, so one that was cut short anywhere would meet another. */
WORLD_TEST(op_ids, exchanges_run_side_by_side_under_64_bit_ids, .n_ranks = 2)
{
    round_t *rounds[65];
    const size_t n = COUNT_OF(rounds);
    for (size_t i = 0; i < n; i++) {
        size_t bit = self->rank == 0 ? i : n - 1 - i;
        uint64_t op_id = bit < 64 ? ~(UINT64_C(1) << bit) : UINT64_MAX;
        rounds[bit] = round_open(self->comm, named(op_id, round_ring(self->comm, some(bit))));
        CHECK_OK(flow_send_one(&rounds[bit]->out[0], rounds[bit]->ex));
    }
    for (size_t i = 0; i < n; i++)
        round_send(rounds[n - 1 - i]);
    for (size_t i = 0; i < n; i++)
        round_complete(rounds[i]);
}

/* Leaves rank 0 with an unfinished round, and rank 1, which gets NULL, with the first data. */
static round_t *send_to_unopened(rank_t *self, round_spec_t spec)
{
    round_t *round = NULL;
    if (self->rank == 0) {
        round = round_open(self->comm, spec);
        round_send_unfinished(round);
    } else {
        AWAIT(counters_after_progress(self->comm).held_bytes >= spec.load.len);
    }
    rank_barrier(self);
    return round;
}

WORLD_TEST(op_ids, data_for_an_unopened_exchange_is_kept_and_stalls_no_other, .n_ranks = 2)
{
    round_spec_t early = named(1, round_fan_in(self->comm, 1, (load_t){.n_chunks = 4, .len = MIB}));
    round_t *round = send_to_unopened(self, early);
    round_run(self->comm, named(2, round_ring(self->comm, some(4))));
    round_complete(round != NULL ? round : round_open(self->comm, early));
}

WORLD_TEST(op_ids, discarding_drops_what_arrived_and_tells_the_sender, .n_ranks = 2)
{
    load_t load = {.n_chunks = 1, .len = 200 * KIB};
    round_t *round = send_to_unopened(self, named(10, round_fan_in(self->comm, 1, load)));
    if (round != NULL) {
        round_expect_failure(round, SA2A_ERR_CANCELLED, 1);
        round_destroy(round);
        AWAIT(counters_after_progress(self->comm).lent_bytes == 0);
    } else {
        CHECK_OK(sa2a_comm_discard(self->comm, 10, 10));
        AWAIT(counters_after_progress(self->comm).held_bytes == 0);
    }
}

WORLD_TEST(op_ids, discarding_covers_its_range_for_good_and_spares_live_exchanges, .n_ranks = 2)
{
    round_t *live = round_open(self->comm, named(11, round_ring(self->comm, some(11))));
    if (self->rank == 1)
        CHECK_OK(sa2a_comm_discard(self->comm, 10, 12));
    rank_barrier(self);

    for (uint64_t op_id = 10; op_id <= 12; op_id += 2) {
        round_spec_t spec = named(op_id, round_fan_in(self->comm, 1, some(op_id)));
        if (self->rank == 0) {
            round_t *round = round_open(self->comm, spec);
            CHECK_OK(flow_send_one(&round->out[0], round->ex));
            round_expect_failure(round, SA2A_ERR_CANCELLED, 1);
            round_destroy(round);
        } else {
            sa2a_exchange_params_t params = round_params(&spec);
            sa2a_exchange_t *ex = NULL;
            CHECK_STATUS(sa2a_exchange_create(self->comm, &params, &ex), SA2A_ERR_STATE);
        }
    }
    round_complete(live);
    round_run(self->comm, named(9, round_ring(self->comm, some(9))));
    round_run(self->comm, named(13, round_ring(self->comm, some(13))));
}
