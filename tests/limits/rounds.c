/* Long runs of small exchanges neither mix their chunks nor leave anything behind. */
#include "limits/bound.h"

/* Rank 1 is slow in every 50th round: before it opens, before it sends or before it reads. */
static void dawdle(const rank_t *self, uint64_t round, uint64_t step)
{
    if (self->rank == 1 && round % 150 == step * 50)
        timing_sleep_ms(1);
}

WORLD_TEST(rounds, ten_thousand_discoveries_on_one_op_id_stay_apart, .n_ranks = 4,
           .deadline_s = 180)
{
    bound_t bound = bound_start(self, 0);
    for (uint64_t i = 0; i < 10000; i++) {
        load_t load = {.round = i, .n_chunks = 1 + i % 3, .len = 1000, .ragged = true};
        round_spec_t spec = round_random(self->comm, load);
        spec.params.flags = SA2A_DISCOVER | (i / 7 % 2 == 0 ? 0 : SA2A_STREAMING);
        dawdle(self, i, 0);
        round_t *round = round_open(self->comm, spec);
        dawdle(self, i, 1);
        round_send(round);
        dawdle(self, i, 2);
        round_complete(round);
    }
    bound_check_resident(&bound, 0);
}
