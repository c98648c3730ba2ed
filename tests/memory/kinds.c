/* One test for each way in which memory could follow a rank's history and not its live data. */
#include "support/counters.h"
#include "support/pattern.h"
#include "support/resident.h"
#include "support/round.h"

#include <unistd.h>

#define SMALL ((size_t)1000)

/* The most that a retained chunk costs beyond its size. */
#define EXTRA (4 * KIB + 2 * (size_t)getpagesize())

static sa2a_exchange_t *open_edge(const rank_t *self, uint64_t op_id, int src, int dst)
{
    sa2a_exchange_params_t params = {sizeof(params),    op_id, &dst,
                                     self->rank == src, &src,  self->rank == dst};
    sa2a_exchange_t *ex = NULL;
    CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
    return ex;
}

static void finish(sa2a_exchange_t *ex)
{
    CHECK_OK(sa2a_insert_finished(ex));
    CHECK_OK(sa2a_wait(ex, PATIENCE));
}

typedef struct kept {
    sa2a_buffer_t *buffer;
    sa2a_chunk_t chunk;
} kept_t;

/* Rank 0 sends `n` chunks to rank 1, which keeps each `every`th in `kept`, unless that is NULL. */
static void pass(const rank_t *self, uint64_t n, size_t len, uint64_t every, kept_t *kept)
{
    sa2a_exchange_t *ex = open_edge(self, 0, 0, 1);
    sa2a_writer_t *writer = NULL;
    if (self->rank == 0)
        CHECK_OK(sa2a_writer_open(ex, 1, &writer));
    for (uint64_t i = 0; self->rank == 0 && i < n; i++) {
        void *data = NULL;
        CHECK_OK(sa2a_writer_reserve(writer, &i, sizeof(i), len, &data));
        pattern_fill(data, len, i);
        CHECK_OK(sa2a_writer_commit(writer, len));
    }
    CHECK_OK(sa2a_writer_close(writer));
    finish(ex);

    sa2a_batch_t *batch = NULL;
    for (uint64_t i = 0; sa2a_extract(ex, SA2A_ANY_SOURCE, 0, &batch) == SA2A_OK;) {
        for (sa2a_chunk_t chunk; sa2a_batch_next(batch, &chunk) == SA2A_OK; i++) {
            CHECK_EQ(pattern_match(chunk.data, chunk.len, i), len);
            if (kept != NULL && i % every == every / 2) {
                kept[i / every].chunk = chunk;
                CHECK_OK(sa2a_batch_retain(batch, &chunk, &kept[i / every].buffer));
            }
        }
        sa2a_batch_release(batch);
    }
    sa2a_exchange_destroy(ex);
}

static void check_and_release(kept_t *kept)
{
    if (kept->buffer == NULL)
        return;
    uint64_t index = *(const uint64_t *)kept->chunk.meta;
    CHECK(sa2a_buffer_data(kept->buffer) == kept->chunk.data);
    CHECK_EQ(pattern_match(kept->chunk.data, kept->chunk.len, index), kept->chunk.len);
    sa2a_buffer_release(kept->buffer);
    kept->buffer = NULL;
}

/* Checks that this rank's pool comes down to what `n` small chunks cost, in use and in memory. */
static void expect_cost_of(rank_t *self, size_t n)
{
    rank_barrier(self);
    AWAIT(counters_after_progress(self->comm).used_bytes <= n * (SMALL + 5 * KIB));
    CHECK_OK(sa2a_comm_trim(self->comm));
    CHECK_LE(counters_of(self->comm).resident_bytes, n * (SMALL + EXTRA));
    rank_barrier(self);
}

WORLD_TEST(kinds, a_small_frame_does_not_strand_the_room_that_it_was_opened_with, .n_ranks = 2)
{
    kept_t kept[200] = {0};
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        pass(self, 1, SMALL, 1, &kept[i]);
        pass(self, 1, 300 * KIB, 1, NULL);
        rank_barrier(self);
    }
    CHECK_LE(counters_of(self->comm).pool_bytes_peak, 4 * MIB);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        check_and_release(&kept[i]);
}

WORLD_TEST(kinds, chunks_that_wait_in_many_exchanges_cost_about_their_size, .n_ranks = 1)
{
    static const char bytes[SMALL];
    sa2a_exchange_t *exs[1000];
    sa2a_writer_t *writer = NULL;
    void *data = NULL;
    for (size_t i = 0; i < COUNT_OF(exs); i++) {
        exs[i] = open_edge(self, i, 0, 0);
        CHECK_OK(sa2a_insert(exs[i], 0, NULL, 0, bytes, SMALL));
        CHECK_OK(sa2a_writer_open(exs[i], 0, &writer));
        CHECK_OK(sa2a_writer_reserve(writer, NULL, 0, SMALL, &data));
    }
    CHECK_LE(counters_of(self->comm).used_bytes_peak, 16 * MIB + 2 * COUNT_OF(exs) * 4 * SMALL);
    for (size_t i = 0; i < COUNT_OF(exs); i++)
        sa2a_exchange_destroy(exs[i]);
}

WORLD_TEST(kinds, a_retained_chunk_does_not_keep_its_frame, .n_ranks = 2)
{
    kept_t kept[40] = {0};
    pass(self, 100 * COUNT_OF(kept), SMALL, 100, kept);
    expect_cost_of(self, COUNT_OF(kept));
    pass(self, 4000, SMALL + 8, 1, NULL); /* these are written in the gaps */
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        check_and_release(&kept[i]);
    expect_cost_of(self, 0);
}

WORLD_TEST(kinds, a_frame_shrinks_as_its_retained_chunks_are_released, .n_ranks = 2)
{
    enum { N = 1000, EVERY = 100 };
    kept_t *kept = check_calloc(N, sizeof(*kept));
    pass(self, N, SMALL, 1, kept);
    for (size_t i = 0; i < N; i++) {
        if (i * 37 % N % EVERY != 0)
            check_and_release(&kept[i * 37 % N]);
    }
    expect_cost_of(self, 2 * N / EVERY); /* each may have an uncut page on both sides */
    for (size_t i = 0; i < N; i++)
        check_and_release(&kept[i]);
    free(kept);
}

WORLD_TEST(kinds, forwarding_charges_the_chunk_and_not_its_frame, .n_ranks = 2)
{
    kept_t kept[20] = {0};
    pass(self, 200 * COUNT_OF(kept), SMALL, 200, kept);
    sa2a_exchange_t *ex = open_edge(self, 1, 1, 1);
    for (size_t i = 0; self->rank == 1 && i < COUNT_OF(kept); i++)
        CHECK_OK(sa2a_insert_buffer(ex, 1, NULL, 0, kept[i].buffer, SMALL));
    finish(ex);
    if (self->rank == 1)
        CHECK_LE(counters_of(self->comm).lent_bytes_peak, COUNT_OF(kept) * 2 * SMALL);
    expect_cost_of(self, COUNT_OF(kept));
    sa2a_exchange_destroy(ex);
}

static const sa2a_setting_t SOON_IDLE = {"SA2A_IDLE_TRIM_MS", "20"};

WORLD_TEST(kinds, one_huge_round_fades_from_a_slab_that_is_still_in_use, .n_ranks = 2,
           .params.settings = &SOON_IDLE, .params.n_settings = 1)
{
    kept_t kept = {0};
    pass(self, 1024, 16 * KIB, 1024, &kept);
    rank_barrier(self);
    AWAIT(counters_after_progress(self->comm).resident_bytes <= 16 * KIB + EXTRA);
    AWAIT(counters_after_progress(self->comm).peer_resident_bytes <= 16 * KIB + EXTRA);
    check_and_release(&kept);
    rank_barrier(self);
    AWAIT(counters_after_progress(self->comm).pool_bytes == 0);
    AWAIT(counters_after_progress(self->comm).peer_pool_bytes == 0);
}

WORLD_TEST(kinds, a_receivers_trim_lowers_its_own_resident_size, .n_ranks = 2,
           .needs_processes = true)
{
    if (!RESIDENT_IS_MEANINGFUL)
        skip_test(SKIP_INAPPLICABLE, "a sanitizer's memory drowns the library's");
    kept_t kept = {0};
    pass(self, 16, MIB, 16, &kept);
    if (self->rank == 1) {
        sa2a_comm_counters_t counters = counters_of(self->comm);
        CHECK_LE(16 * MIB, self->shares ? counters.peer_resident_bytes : counters.resident_bytes);
        size_t before = resident_bytes();
        CHECK_OK(sa2a_comm_trim(self->comm));
        CHECK_LE(resident_bytes() + 14 * MIB, before);
    }
    check_and_release(&kept);
}

/* Chunks this small travel inside their records, so the burst takes nothing from the pool. */
WORLD_TEST(kinds, the_bookkeeping_of_a_burst_fades, .n_ranks = 2, .params.settings = &SOON_IDLE,
           .params.n_settings = 1)
{
    enum { N = 20000 };
    if (!RESIDENT_IS_MEANINGFUL)
        skip_test(SKIP_INAPPLICABLE, "a sanitizer's memory drowns the library's");
    static sa2a_exchange_t *exs[2][N];
    pass(self, 1, 8, 1, NULL);
    rank_barrier(self);
    size_t before = resident_anonymous_bytes();
    rank_barrier(self);

    for (size_t i = 0; i < N; i++) {
        sa2a_exchange_t *ex = exs[self->rank][i] = open_edge(self, 1 + i, 0, 1);
        if (self->rank == 0)
            CHECK_OK(sa2a_insert(ex, 1, NULL, 0, &i, sizeof(i)));
        finish(ex);
    }
    CHECK_LE(before + 12 * MIB, resident_anonymous_bytes());
    rank_barrier(self);
    for (size_t i = 0; i < N; i++)
        sa2a_exchange_destroy(exs[self->rank][i]);
    AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK &&
          resident_anonymous_bytes() <= before + 6 * MIB);
    rank_barrier(self);
}

WORLD_TEST(kinds, the_handles_of_released_buffers_fade, .n_ranks = 1, .params.settings = &SOON_IDLE,
           .params.n_settings = 1)
{
    enum { N = 300000 };
    if (!RESIDENT_IS_MEANINGFUL)
        skip_test(SKIP_INAPPLICABLE, "a sanitizer's memory drowns the library's");
    static sa2a_buffer_t *buffers[N];
    size_t before = resident_anonymous_bytes() + sizeof(buffers);
    for (size_t i = 0; i < N; i++)
        CHECK_OK(sa2a_buffer_alloc(self->comm, 1, &buffers[i]));
    for (size_t i = 0; i < N; i++)
        sa2a_buffer_release(buffers[i]);
    AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK &&
          resident_anonymous_bytes() <= before + 4 * MIB);
}
