/* Chunks of every size keep their bytes, their bounds and their place. */
#include "support/round.h"

typedef struct lens {
    size_t n;
    size_t at[400];
} lens_t;

static void add_range(lens_t *lens, size_t first, size_t last, size_t step)
{
    for (size_t len = first; len <= last; len += step) {
        CHECK(lens->n < COUNT_OF(lens->at));
        lens->at[lens->n++] = len;
    }
}

/* Dense where the library changes its method. The transport's own thresholds move between versions,
 * so every power of two is straddled as well. */
static lens_t lens_around_thresholds(void)
{
    lens_t lens = {0};
    add_range(&lens, 0, 17, 1);
    add_range(&lens, 400, 520, 3);                      /* a frame fits in its record */
    add_range(&lens, 8 * KIB - 256, 8 * KIB + 128, 32); /* a message fits in a UCX segment */
    add_range(&lens, 64 * KIB - 96, 64 * KIB + 16, 8);  /* a chunk fits in a frame */
    add_range(&lens, MIB - 24, MIB - 8, 8);             /* a frame travels in one piece */
    for (size_t power = 32; power <= MIB; power *= 2)
        add_range(&lens, power - 1, power + 1, 1);
    add_range(&lens, 2 * MIB + 1, 2 * MIB + 1, 1);
    return lens;
}

/* Each size goes alone, sharing a record with the end mark, and then all go in one exchange. */
static void sweep(rank_t *self, way_t way)
{
    lens_t lens = lens_around_thresholds();
    for (size_t i = 0; i < lens.n; i++) {
        load_t one = {.round = i, .n_chunks = 1, .len = lens.at[i], .way = way};
        round_run(self->comm, round_ring(self->comm, one));
    }
    load_t all = {.round = lens.n, .n_chunks = lens.n, .lens = lens.at, .meta_len = 5, .way = way};
    round_run(self->comm, round_fan_in(self->comm, 1, all));
}

WORLD_TEST(sizes, every_size_by_copy, .n_ranks = 2)
{
    sweep(self, WAY_COPY);
}

WORLD_TEST(sizes, every_size_by_gather, .n_ranks = 2)
{
    sweep(self, WAY_GATHER);
}

WORLD_TEST(sizes, every_size_by_pool_buffer, .n_ranks = 2)
{
    sweep(self, WAY_BUFFER);
}

WORLD_TEST(sizes, every_size_by_wrapped_memory, .n_ranks = 2)
{
    sweep(self, WAY_WRAPPED);
}

WORLD_TEST(sizes, every_size_by_writer, .n_ranks = 2)
{
    sweep(self, WAY_WRITER);
}

/* The small chunk is through the transport long before the large one ahead of it. */
WORLD_TEST(sizes, a_small_chunk_does_not_overtake_20_mib, .n_ranks = 2)
{
    const size_t lens[] = {8, 20 * MIB + 3, 8};
    for (way_t way = WAY_COPY; way < WAY_MIXED; way++) {
        load_t load = {.round = way, .n_chunks = COUNT_OF(lens), .lens = lens, .way = way};
        round_run(self->comm, round_fan_in(self->comm, 1, load));
        rank_barrier(self);
    }
}

WORLD_TEST(sizes, empty_chunks_arrive_in_their_place, .n_ranks = 2)
{
    const size_t lens[] = {0, 0, 7, 0, 100 * KIB, 0, 0, 1, 0};
    for (way_t way = WAY_COPY; way <= WAY_MIXED; way++) {
        load_t load = {.round = way, .n_chunks = COUNT_OF(lens), .lens = lens, .way = way};
        round_run(self->comm, round_ring(self->comm, load));
        load.meta_len = 3;
        round_run(self->comm, round_ring(self->comm, load));
    }
    round_run(self->comm, round_ring(self->comm, (load_t){.n_chunks = 20000}));
}

WORLD_TEST(sizes, metadata_of_any_size_goes_with_any_payload, .n_ranks = 2)
{
    const size_t meta_lens[] = {1, 7, 8, 9, 440, 470, 8 * KIB, 64 * KIB - 8, 64 * KIB + 1};
    const size_t lens[] = {0, 9, 70 * KIB};
    for (size_t i = 0; i < COUNT_OF(meta_lens) * WAY_MIXED; i++) {
        load_t load = {.round = i,
                       .n_chunks = COUNT_OF(lens),
                       .lens = lens,
                       .meta_len = meta_lens[i / WAY_MIXED],
                       .way = (way_t)(i % WAY_MIXED)};
        round_run(self->comm, round_ring(self->comm, load));
    }
    load_t longest = {.n_chunks = 1, .len = 9, .meta_len = SA2A_MAX_META_LEN};
    round_run(self->comm, round_fan_in(self->comm, 1, longest));
}
