/* Sequence numbers, ring positions, ordinals, rounds, epochs and credit totals are 64-bit. */
#include "support/round.h"
#include "util/base.h"

static void run_every_mode(rank_t *self)
{
    const uint32_t modes[] = {0, SA2A_STREAMING, SA2A_DISCOVER, SA2A_STREAMING | SA2A_DISCOVER};
    for (uint64_t i = 0; i < 48; i++) {
        load_t load = {.round = i,
                       .n_chunks = 12,
                       .len = 40000,
                       .meta_len = 24,
                       .ragged = true,
                       .way = WAY_MIXED};
        round_spec_t spec = round_all_to_all(self->comm, load);
        spec.params.flags = modes[i % COUNT_OF(modes)];
        round_run(self->comm, spec);
    }
}

static void cross(unsigned bits)
{
    /* Close enough that the slowest counter, a discovery's epoch, crosses too. */
    sa2a_counter_origin = (UINT64_C(1) << bits) - 5;
    world_run(
        &(world_t){.n_ranks = 3, .body = run_every_mode, .params.memory_limit = 8 * SA2A_MIB});
}

Test(counters, cross_2_to_the_16)
{
    cross(16);
}

Test(counters, cross_2_to_the_24)
{
    cross(24);
}

Test(counters, cross_2_to_the_32)
{
    cross(32);
}

/* A ring's stamp keeps fewer than this many bits of its position. */
Test(counters, cross_2_to_the_48)
{
    cross(48);
}
