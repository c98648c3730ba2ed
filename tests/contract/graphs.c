/* Who takes part, and with whom. */
#include "support/counters.h"
#include "support/round.h"

static const load_t SOME = {.n_chunks = 5, .len = 3000, .meta_len = 12};

WORLD_TEST(graphs, creation_waits_for_nobody, .n_ranks = 2)
{
    if (self->rank == 1)
        rank_barrier_idle(self);
    round_t *round = round_open(self->comm, round_ring(self->comm, SOME));
    if (self->rank == 0)
        rank_barrier_idle(self);
    round_complete(round);
}

WORLD_TEST(graphs, a_rank_with_no_edges_takes_no_part, .n_ranks = 3)
{
    if (self->rank != 1) {
        peers_t other = PEERS(2 - self->rank);
        round_run(self->comm, (round_spec_t){.dsts = other, .srcs = other, .load = SOME});
    }
    rank_barrier_idle(self);
    sa2a_peer_counters_t bystander = counters_with(self->comm, self->rank == 1 ? SA2A_ANY_PEER : 1);
    CHECK_EQ(bystander.messages_sent + bystander.messages_received, 0);
}

WORLD_TEST(graphs, lists_are_independent_unsorted_and_may_be_empty, .n_ranks = 4)
{
    const peers_t dsts[] = {PEERS(3, 1, 2), PEERS(3), {0}, PEERS(2, 1)};
    const peers_t srcs[] = {{0}, PEERS(3, 0), PEERS(3, 0), PEERS(1, 0)};
    round_run(self->comm,
              (round_spec_t){.dsts = dsts[self->rank], .srcs = srcs[self->rank], .load = SOME});
}

WORLD_TEST(graphs, an_exchange_with_no_edges_completes_on_finishing, .n_ranks = 1)
{
    round_t *round = round_open(self->comm, (round_spec_t){0});
    CHECK_STATUS(sa2a_wait(round->ex, 0), SA2A_TIMEOUT);
    round_send(round);
    CHECK_OK(sa2a_wait(round->ex, 0));
    round_complete(round);
}

WORLD_TEST(graphs, a_rank_out_of_range_or_listed_twice_is_refused, .n_ranks = 2)
{
    const peers_t lists[] = {PEERS(2), PEERS(-1), PEERS(0, 1 << 30), PEERS(1, 1), PEERS(0, 1, 0)};
    for (size_t i = 0; i < 2 * COUNT_OF(lists); i++) {
        round_spec_t spec = round_ring(self->comm, SOME);
        *(i % 2 == 0 ? &spec.dsts : &spec.srcs) = lists[i / 2];
        sa2a_exchange_params_t params = round_params(&spec);
        sa2a_exchange_t *ex = NULL;
        CHECK_INVALID(sa2a_exchange_create(self->comm, &params, &ex));
        CHECK(ex == NULL);
    }
    /* A refusal that had begun a round on some edge would put the two ranks out of step. */
    round_run(self->comm, round_ring(self->comm, SOME));
}

WORLD_TEST(graphs, a_rank_may_list_itself, .n_ranks = 2)
{
    load_t load = {.n_chunks = 60, .len = 300 * KIB, .ragged = true, .way = WAY_MIXED};
    round_run(self->comm, round_all_to_all(self->comm, load));
}

/* No barrier between rounds, and few op ids, so that ranks drift apart and sit rounds out. */
WORLD_TEST(graphs, random_graphs_deliver_exactly_their_chunks, .n_ranks = 5,
           .params.memory_limit = 256 * MIB)
{
    for (uint64_t seed = 0; seed < 60; seed++) {
        load_t load = {.round = seed,
                       .n_chunks = pattern_mix(seed, 0) % 16,
                       .len = 256 * KIB,
                       .meta_len = 200,
                       .ragged = true,
                       .way = (way_t)(pattern_mix(seed, 1) % (WAY_MIXED + 1))};
        round_spec_t spec = round_random(self->comm, load);
        spec.params.op_id = pattern_mix(seed, 2) % 3;
        spec.params.flags = pattern_mix(seed, 3) % 2 == 0 ? SA2A_STREAMING : 0;
        spec.params.alignment = 8U << pattern_mix(seed, 4) % 6;
        if (spec.dsts.n + spec.srcs.n > 0)
            round_run(self->comm, spec);
    }
}
