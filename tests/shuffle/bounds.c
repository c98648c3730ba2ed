/* Sixteen times the budget passes within the budget plus 32 MiB, and is not copied on the way. */
#include "shuffle/deal.h"
#include "support/counters.h"
#include "support/resident.h"

#define BUDGET (6 * MIB)

static void pass(const rank_t *self, uint32_t n_partitions, deal_t deal)
{
    size_t before = resident_bytes();
    scratch_t scratch = scratch_create();
    sa2a_shuffle_t *shuffle = deal_create(
        self, (sa2a_shuffle_params_t){
                  .n_partitions = n_partitions, .host_budget = BUDGET, .spill_dir = scratch.path});
    deal.n_chunks = 16 * BUDGET / deal.len;
    deal.per_round = sa2a_shuffle_reserve_hint(shuffle) / deal.len;
    deal_complete(self, shuffle, deal);
    deal_check(self, shuffle, deal);

    sa2a_shuffle_counters_t counters = deal_counters(shuffle);
    sa2a_peer_counters_t sent = counters_with(self->comm, SA2A_ANY_PEER);
    CHECK_LE(counters.bytes_received, counters.bytes_to_file + BUDGET);
    if (deal.senders == 0)
        CHECK_LE(counters.writes_to_file * 256 * KIB, counters.bytes_to_file);
    if (deal.senders == 0 || self->rank == 0)
        CHECK_LE(sent.bytes_sent * 95, sent.bytes_shared * 100);
    if (RESIDENT_IS_MEANINGFUL)
        CHECK_LE(resident_bytes_peak() - before, BUDGET + 32 * MIB);
    sa2a_shuffle_destroy(shuffle);
    scratch_remove(&scratch);
}

/* Rank 0 reads from three pools, whose pages would add up if it kept them mapped. */
WORLD_TEST(bounds, nine_tenths_in_one_partition, .n_ranks = 4, .needs_processes = true)
{
    pass(self, 8, (deal_t){.len = 64 * KIB, .skewed = true});
}

WORLD_TEST(bounds, a_hundred_thousand_partitions, .n_ranks = 2, .needs_processes = true)
{
    pass(self, 100000, (deal_t){.len = 500});
}

/* All that the owners keep lies in the sender's pool. */
WORLD_TEST(bounds, one_sender_for_many_owners, .n_ranks = 16, .needs_processes = true)
{
    pass(self, 16, (deal_t){.len = 64 * KIB, .senders = 1 << 0});
}

/* Rank 0 first fills its own pool, which then stays warm, and afterwards reads from rank 1's. */
WORLD_TEST(bounds, senders_that_take_turns, .n_ranks = 2, .needs_processes = true)
{
    const size_t budget = 160 * MIB, before = resident_bytes();
    scratch_t scratch = scratch_create();
    sa2a_shuffle_params_t params = {
        .n_partitions = 1, .host_budget = budget, .spill_dir = scratch.path};
    for (; params.op_id < 2; params.op_id++) {
        sa2a_shuffle_t *shuffle = deal_create(self, params);
        deal_t deal = {budget / (64 * KIB), 64 * KIB, .per_round = 16,
                       .senders = 1U << params.op_id};
        deal_complete(self, shuffle, deal);
        deal_check(self, shuffle, deal);
        sa2a_shuffle_destroy(shuffle);
    }
    if (RESIDENT_IS_MEANINGFUL)
        CHECK_LE(resident_bytes_peak() - before, budget + 32 * MIB);
    scratch_remove(&scratch);
}
