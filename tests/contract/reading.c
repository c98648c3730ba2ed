/* The ways to read: views with a stride, alignment, retaining, and the receiver's own allocator. */
#include "support/round.h"

#include <stdlib.h>

/* Returns a complete round from the other of two ranks, with nothing extracted. */
static round_t *receive(rank_t *self, load_t load, sa2a_exchange_params_t params)
{
    round_spec_t spec = round_ring(self->comm, load);
    spec.params = params;
    round_t *round = round_open(self->comm, spec);
    round_send(round);
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    return round;
}

WORLD_TEST(reading, views_land_in_the_callers_rows_and_touch_nothing_else, .n_ranks = 2)
{
    enum { MAX = 3, MARK = 0x5a5a };
    load_t load = {.n_chunks = 100, .len = 50, .meta_len = 9, .ragged = true, .way = WAY_WRITER};
    round_t *round = receive(self, load, (sa2a_exchange_params_t){0});
    sa2a_batch_t *batch = NULL;
    while (sa2a_extract(round->ex, SA2A_ANY_SOURCE, 0, &batch) == SA2A_OK) {
        struct {
            sa2a_chunk_t chunk;
            int mark;
        } rows[MAX + 1] = {{.mark = MARK}, {.mark = MARK}, {.mark = MARK}};
        for (size_t left = sa2a_batch_count(batch), n = 0; left > 0; left -= n) {
            CHECK_OK(sa2a_batch_read(batch, &rows[0].chunk, MAX, sizeof(rows[0]), &n));
            CHECK_EQ(n, left < MAX ? left : MAX);
            for (size_t i = 0; i < n; i++) {
                flow_check_chunk(&round->in[0], &rows[i].chunk);
                CHECK_EQ(rows[i].mark, MARK);
            }
            CHECK(rows[MAX].chunk.meta == NULL);
        }
        sa2a_batch_release(batch);
    }
    CHECK_EQ(round->in[0].n_done, load.n_chunks);
    round_destroy(round);
}

WORLD_TEST(reading, payloads_are_aligned_as_asked, .n_ranks = 2)
{
    for (uint32_t alignment = 1; alignment <= SA2A_MAX_ALIGNMENT; alignment *= 2) {
        for (way_t way = WAY_COPY; way <= WAY_MIXED; way++) {
            load_t load = {.round = alignment, .n_chunks = 20, .meta_len = 70, .way = way};
            load.len = way == WAY_MIXED ? 300 : 200 * KIB;
            load.ragged = true;
            round_spec_t spec = round_all_to_all(self->comm, load);
            spec.params.alignment = alignment;
            round_run(self->comm, spec);
        }
    }
}

WORLD_TEST(reading, a_source_may_align_more_than_its_receiver_asks, .n_ranks = 2)
{
    load_t load = {.n_chunks = 50, .len = 100 * KIB, .meta_len = 30, .ragged = true};
    round_spec_t spec = round_fan_in(self->comm, 1, load);
    spec.params.alignment = self->rank == 0 ? 256 : 16;
    round_run(self->comm, spec);
}

/* Keeps the first chunk, and lets go of everything else. */
static sa2a_buffer_t *retain_first_chunk(round_t *round)
{
    sa2a_batch_t *batch = NULL;
    sa2a_buffer_t *kept = NULL;
    sa2a_chunk_t chunk;
    size_t n = 0;
    CHECK_OK(sa2a_extract(round->ex, SA2A_ANY_SOURCE, 0, &batch));
    CHECK_OK(sa2a_batch_read(batch, &chunk, 1, sizeof(chunk), &n));
    CHECK_OK(sa2a_batch_retain(batch, &chunk, &kept));
    CHECK(sa2a_buffer_data(kept) == chunk.data);
    sa2a_batch_release(batch);
    round_destroy(round);
    return kept;
}

static void check_first_chunk(const rank_t *self, const sa2a_buffer_t *kept, size_t len)
{
    uint64_t seed = pattern_mix(pattern_seed(1 - self->rank, self->rank, 0), 0);
    CHECK_EQ(sa2a_buffer_len(kept), len);
    CHECK_EQ(pattern_match(sa2a_buffer_data(kept), len, seed), len);
}

WORLD_TEST(reading, a_retained_chunk_outlives_its_batch, .n_ranks = 2)
{
    for (size_t len = 16; len <= MIB; len *= 16) {
        load_t load = {.n_chunks = 2, .len = len};
        sa2a_buffer_t *kept = retain_first_chunk(receive(self, load, (sa2a_exchange_params_t){0}));
        while (++load.round < 4) /* these would be written over it, were it free */
            round_run(self->comm, round_ring(self->comm, load));
        check_first_chunk(self, kept, len);
        sa2a_buffer_release(kept);
    }
}

/* An allocator that knows its live blocks. Only the rank's own thread extracts and releases. */
typedef struct arena {
    bool exhausted;
    size_t n_live;
    struct {
        char *data;
        size_t len;
    } live[8];
} arena_t;

static void *arena_alloc(void *arg, size_t len, size_t alignment)
{
    arena_t *arena = arg;
    void *data = NULL;
    if (arena->exhausted)
        return NULL;
    CHECK(arena->n_live < COUNT_OF(arena->live));
    CHECK_EQ(posix_memalign(&data, alignment, len), 0);
    arena->live[arena->n_live].data = data;
    arena->live[arena->n_live++].len = len;
    return data;
}

static size_t arena_find(const arena_t *arena, const void *data, size_t len)
{
    for (size_t i = 0; i < arena->n_live; i++) {
        uintptr_t offset = (uintptr_t)data - (uintptr_t)arena->live[i].data;
        if (offset <= arena->live[i].len && len <= arena->live[i].len - offset)
            return i;
    }
    FAIL("these %zu bytes are not in a live block of the allocator", len);
}

static void arena_free(void *arg, void *data, size_t len)
{
    arena_t *arena = arg;
    size_t i = arena_find(arena, data, len);
    CHECK(arena->live[i].data == data && arena->live[i].len == len);
    arena->live[i] = arena->live[--arena->n_live];
    free(data);
}

static sa2a_exchange_params_t params_for(arena_t *arena)
{
    return (sa2a_exchange_params_t){
        .alignment = 64, .alloc = arena_alloc, .free = arena_free, .alloc_arg = arena};
}

WORLD_TEST(reading, the_receivers_allocator_holds_a_chunk_until_it_is_released, .n_ranks = 2)
{
    for (size_t len = 16; len <= MIB; len *= 16) {
        arena_t arena = {0};
        load_t load = {.n_chunks = 2, .len = len, .way = WAY_BUFFER};
        sa2a_buffer_t *kept = retain_first_chunk(receive(self, load, params_for(&arena)));
        CHECK_EQ(arena.n_live, 1);
        CHECK_EQ(arena_find(&arena, sa2a_buffer_data(kept), len), 0);
        check_first_chunk(self, kept, len);
        sa2a_buffer_release(kept);
        CHECK_EQ(arena.n_live, 0);
    }
}

WORLD_TEST(reading, a_failed_allocation_loses_nothing, .n_ranks = 2)
{
    arena_t arena = {.exhausted = true};
    load_t load = {.n_chunks = 60, .len = MIB, .meta_len = 40, .ragged = true, .way = WAY_MIXED};
    round_t *round = receive(self, load, params_for(&arena));
    CHECK_STATUS(round_take(round, SA2A_ANY_SOURCE, 0, NULL), SA2A_ERR_NO_MEMORY);
    arena.exhausted = false;
    round_complete(round);
    CHECK_EQ(arena.n_live, 0);
}
