/* Any volume passes through a fixed budget, however the receiver behaves. */
#include "limits/bound.h"
#include "support/counters.h"
#include "support/crew.h"

#include <stdlib.h>

#define BUDGET (2 * MIB)
#define CHUNK (16 * KIB)

enum { N_RANKS = 4, CHUNKS_PER_BUDGET = BUDGET / CHUNK };

static void check_bounds(const bound_t *bound, size_t extra)
{
    bound_check_counters(bound, extra);
    bound_check_resident(bound, extra);
}

static void shuffle_64_budgets(rank_t *self, void (*tailor)(load_t *, int, int))
{
    bound_t bound = bound_start(self, BUDGET);
    load_t load = {.n_chunks = 64 * CHUNKS_PER_BUDGET / N_RANKS, .len = CHUNK};
    round_spec_t spec = round_all_to_all(self->comm, load);
    spec.params.flags = SA2A_STREAMING;
    spec.tailor = tailor;
    round_run(self->comm, spec);

    CHECK_LE(64 * BUDGET, counters_with(self->comm, SA2A_ANY_PEER).bytes_sent);
    CHECK(counters_of(self->comm).stalls > 0);
    check_bounds(&bound, 2 * N_RANKS * BOUND_FRAME);
}

WORLD_TEST(streaming, one_loop_moves_64_times_the_budget, .n_ranks = N_RANKS,
           .params.memory_limit = BUDGET)
{
    shuffle_64_budgets(self, NULL);
}

static void nine_tenths_to_rank_0(load_t *load, int src, int dst)
{
    (void)src;
    size_t total = load->n_chunks * N_RANKS;
    load->n_chunks = 1 + (dst == 0 ? total * 9 / 10 : total / 10 / (N_RANKS - 1));
}

WORLD_TEST(streaming, one_loop_moves_64_times_the_budget_mostly_to_one_rank, .n_ranks = N_RANKS,
           .params.memory_limit = BUDGET)
{
    shuffle_64_budgets(self, nine_tenths_to_rank_0);
}

/* The receiver makes progress while it is late, so nothing but credit holds the senders back. It
 * opens once all have been refused and, in the default mode of progress, 5 s after that. */
WORLD_TEST(streaming, three_million_chunks_wait_for_a_receiver_5_s_late, .n_ranks = N_RANKS,
           .params.memory_limit = 16 * MIB)
{
    bound_t bound = bound_start(self, 16 * MIB);
    round_spec_t spec = round_fan_in(self->comm, 0, (load_t){.n_chunks = 1000000, .len = 8});
    spec.params.flags = SA2A_STREAMING;
    if (self->rank == 0) {
        rank_barrier(self);
        if (self->has_thread)
            timing_sleep_ms(5000);
        round_run(self->comm, spec);
    } else {
        round_t *round = round_open(self->comm, spec);
        CHECK(!round_offer(round));
        rank_barrier(self);
        round_complete(round);
    }

    if (self->rank == 0)
        CHECK_EQ(counters_with(self->comm, SA2A_ANY_PEER).chunks_received, 3000000);
    else
        CHECK(counters_of(self->comm).stall_ns > 0);
    check_bounds(&bound, N_RANKS * BOUND_FRAME);
}

enum { LATE_SOURCE = 3 };

static void run_alongside(void *comm, int thread)
{
    (void)thread;
    load_t load = {.round = 1, .n_chunks = 4 * CHUNKS_PER_BUDGET, .len = CHUNK};
    round_spec_t spec = round_ring(comm, load);
    spec.params = (sa2a_exchange_params_t){.op_id = 1, .flags = SA2A_STREAMING};
    round_run(comm, spec);
}

/* Ranks 1 and 2 flood rank 0, which reads nothing of theirs until it has all of the late source. */
static void drain_the_late_source_first(rank_t *self, int source_of_giant)
{
    bound_t bound = bound_start(self, BUDGET);
    size_t lens[8 * CHUNKS_PER_BUDGET];
    for (size_t i = 0; i < COUNT_OF(lens); i++)
        lens[i] = i == 0 ? 4 * BUDGET : CHUNK;
    load_t load = {.n_chunks = COUNT_OF(lens), .len = CHUNK, .way = WAY_WRITER};
    round_spec_t spec = round_fan_in(self->comm, 0, load);
    spec.params.flags = SA2A_STREAMING;
    round_t *round = round_open(self->comm, spec);
    if (self->rank == 0)
        round_from(round, source_of_giant)->load.lens = lens;
    else if (self->rank == source_of_giant)
        round_to(round, 0)->load.lens = lens;

    if (self->rank != 0 && self->rank != LATE_SOURCE)
        CHECK(!round_offer(round));
    rank_barrier(self);
    crew_t *alongside = crew_start(self, 1, run_alongside, self->comm);
    if (self->rank == 0)
        round_drain(round, LATE_SOURCE);
    round_complete(round);
    crew_join(alongside);

    check_bounds(&bound, 4 * BUDGET + (N_RANKS + 2) * BOUND_FRAME);
}

WORLD_TEST(streaming, floods_do_not_starve_a_late_source_with_a_giant_chunk, .n_ranks = N_RANKS,
           .params.memory_limit = BUDGET)
{
    drain_the_late_source_first(self, LATE_SOURCE);
}

WORLD_TEST(streaming, a_flood_with_a_giant_chunk_does_not_starve_a_late_source, .n_ranks = N_RANKS,
           .params.memory_limit = BUDGET)
{
    drain_the_late_source_first(self, 1);
}

/* Reads the batches only when all are in, which shows that none was written over meanwhile. */
static void keep_every_batch(round_t *round)
{
    flow_t *flow = &round->in[0];
    size_t most = flow->load.n_chunks + 1;
    sa2a_batch_t **kept = check_calloc(most, sizeof(sa2a_batch_t *));
    size_t n = 0;
    do {
        CHECK(n < most);
        CHECK_OK(sa2a_extract(round->ex, flow->src, PATIENCE, &kept[n]));
    } while (!sa2a_batch_is_last(kept[n++]));
    for (size_t i = 0; i < n; i++) {
        flow_check_batch(flow, kept[i], 8);
        sa2a_batch_release(kept[i]);
    }
    free(kept);
}

WORLD_TEST(streaming, a_receiver_keeps_every_batch_and_its_sender_goes_on, .n_ranks = 2,
           .params.memory_limit = BUDGET)
{
    bound_t bound = bound_start(self, BUDGET);
    load_t load = {.n_chunks = 32 * CHUNKS_PER_BUDGET, .len = CHUNK, .way = WAY_WRITER};
    round_spec_t spec = round_fan_in(self->comm, 1, load);
    spec.params.flags = SA2A_STREAMING;
    round_t *round = round_open(self->comm, spec);
    if (self->rank == 1)
        keep_every_batch(round);
    round_complete(round);

    if (self->rank == 0) {
        bound_check_counters(&bound, 2 * BOUND_FRAME);
        CHECK_LE(31 * BUDGET, counters_with(self->comm, 1).bytes_transport);
        if (self->is_process)
            bound_check_resident(&bound, 2 * BOUND_FRAME);
    }
}

WORLD_TEST(streaming, with_no_limit_the_budget_is_64_mib, .n_ranks = 2)
{
    bound_t bound = bound_start(self, 64 * MIB);
    load_t load = {.n_chunks = 1024, .len = 256 * KIB, .way = WAY_WRITER};
    round_spec_t spec = round_fan_in(self->comm, 1, load);
    spec.params.flags = SA2A_STREAMING;
    round_t *round = round_open(self->comm, spec);
    CHECK(round_offer(round) == (self->rank == 1));
    rank_barrier(self);
    round_complete(round);
    check_bounds(&bound, 2 * load.len);
}
