/* Exchanges whose sources are unknown. Each test runs in both receive modes. */
#include "support/round.h"

static const uint32_t MODES[] = {SA2A_DISCOVER, SA2A_DISCOVER | SA2A_STREAMING};
static const load_t SOME = {.n_chunks = 3, .len = 2000, .meta_len = 8};

static round_spec_t in_mode(size_t mode, round_spec_t spec)
{
    spec.params.flags = MODES[mode];
    return spec;
}

static void run_random_graphs(rank_t *self)
{
    for (uint64_t seed = 0; seed < 24; seed++) {
        load_t load = {.round = seed, .n_chunks = 1 + seed % 7, .len = 150 * KIB, .meta_len = 20};
        load.ragged = true;
        load.way = (way_t)(seed / 2 % (WAY_MIXED + 1));
        round_run(self->comm, in_mode(seed % 2, round_random(self->comm, load)));
    }
}

WORLD_TEST(discovery, a_lone_rank_finds_itself, .n_ranks = 1)
{
    run_random_graphs(self);
}

WORLD_TEST(discovery, four_ranks_learn_their_sources_round_after_round, .n_ranks = 4)
{
    run_random_graphs(self);
}

WORLD_TEST(discovery, five_ranks_learn_their_sources_round_after_round, .n_ranks = 5)
{
    run_random_graphs(self);
}

WORLD_TEST(discovery, ends_only_when_every_rank_has_finished, .n_ranks = 3)
{
    for (size_t mode = 0; mode < COUNT_OF(MODES); mode++) {
        round_t *round = round_open(self->comm, in_mode(mode, (round_spec_t){0}));
        if (self->rank != 2) {
            round_send(round);
            CHECK_STATUS(round_take(round, SA2A_ANY_SOURCE, 10, NULL), SA2A_TIMEOUT);
            CHECK_STATUS(sa2a_wait(round->ex, 0), SA2A_TIMEOUT);
        }
        rank_barrier(self);
        round_complete(round);
    }
}

WORLD_TEST(discovery, a_source_is_known_and_readable_before_the_end, .n_ranks = 3)
{
    for (size_t mode = 0; mode < COUNT_OF(MODES); mode++) {
        round_t *round = round_open(self->comm, in_mode(mode, round_ring(self->comm, SOME)));
        round_send_unfinished(round);
        round_take_chunks(round, round->in[0].src);
        int src = -1;
        CHECK_EQ(sa2a_exchange_sources(round->ex, NULL, 0), 1);
        CHECK_EQ(sa2a_exchange_sources(round->ex, &src, 1), 1);
        CHECK_EQ(src, round->in[0].src);
        round_complete(round);
    }
}

WORLD_TEST(discovery, a_rank_that_sends_nothing_is_no_source, .n_ranks = 2)
{
    for (size_t mode = 0; mode < COUNT_OF(MODES); mode++) {
        round_t *round = round_open(self->comm, in_mode(mode, round_fan_in(self->comm, 0, SOME)));
        round_send(round);
        if (self->rank == 1)
            CHECK_STATUS(round_take(round, 0, PATIENCE, NULL), SA2A_END);
        round_complete(round);
    }
}

WORLD_TEST(discovery, declared_and_undeclared_destinations_mix, .n_ranks = 3)
{
    for (size_t mode = 0; mode < COUNT_OF(MODES); mode++) {
        round_spec_t spec = in_mode(mode, round_all_to_all(self->comm, SOME));
        spec.params.dsts = &(int){(self->rank + 1) % self->n_ranks};
        spec.params.n_dsts = 1;
        round_run(self->comm, spec);
    }
}

WORLD_TEST(discovery, streaming_passes_more_than_the_budget, .n_ranks = 3,
           .params.memory_limit = MIB)
{
    load_t load = {.n_chunks = 200, .len = 10 * KIB};
    round_run(self->comm, in_mode(1, round_all_to_all(self->comm, load)));
}

/* No edge leads to or from the rank that gives up, so only the termination can tell the others. */
WORLD_TEST(discovery, one_ranks_destroy_fails_all_and_spares_the_next_round, .n_ranks = 4)
{
    for (int quitter = 0; quitter < self->n_ranks; quitter++) {
        size_t mode = (size_t)quitter % 2;
        round_t *round = round_open(self->comm, in_mode(mode, (round_spec_t){0}));
        if (self->rank != quitter)
            round_send(round);
        rank_barrier(self);
        if (self->rank != quitter)
            round_expect_failure(round, SA2A_ERR_CANCELLED, quitter);
        round_destroy(round);
        round_run(self->comm, in_mode(mode, round_ring(self->comm, SOME)));
    }
}
