/* How small chunks are packed: in runs that share a header, and in frames that start short. */
#include "support/counters.h"
#include "support/round.h"

/* With a progress thread, a frame can leave at any time. */
#define UNDISTURBED .params.progress = SA2A_PROGRESS_CALLER

static const way_t ways[] = {WAY_COPY, WAY_GATHER, WAY_WRITER};

WORLD_TEST(packing, equal_chunks_of_any_small_size_arrive, .n_ranks = 2)
{
    const size_t meta_lens[] = {0, 3, 8, 17}, lens[] = {0, 1, 8, 13, 16, 64, 256, 257, 500};
    load_t load = {0};
    for (size_t i = 0; i < COUNT_OF(ways) * COUNT_OF(meta_lens) * COUNT_OF(lens); i++) {
        load.round = i;
        load.n_chunks = 1 + pattern_mix(1, i) % 300;
        load.way = ways[i % COUNT_OF(ways)];
        load.meta_len = meta_lens[i / COUNT_OF(ways) % COUNT_OF(meta_lens)];
        load.len = lens[i / COUNT_OF(ways) / COUNT_OF(meta_lens)];
        round_run(self->comm, round_ring(self->comm, load));
    }
}

WORLD_TEST(packing, another_size_can_come_anywhere_among_equal_chunks, .n_ranks = 2)
{
    size_t lens[40];
    for (size_t i = 0; i < COUNT_OF(ways) * COUNT_OF(lens); i++) {
        for (size_t chunk = 0; chunk < COUNT_OF(lens); chunk++)
            lens[chunk] = chunk != i / COUNT_OF(ways) ? 8 : pattern_mix(2, i) % 20;
        load_t load = {i, COUNT_OF(lens), .meta_len = 8, .lens = lens,
                       .way = ways[i % COUNT_OF(ways)]};
        round_run(self->comm, round_ring(self->comm, load));
    }
}

WORLD_TEST(packing, equal_chunks_share_a_header, .n_ranks = 1, UNDISTURBED)
{
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        for (size_t n_chunks = 20; n_chunks <= 20000; n_chunks *= 10) {
            load_t load = {.n_chunks = n_chunks, .len = 8, .meta_len = 8, .way = ways[i]};
            round_run(self->comm, round_all_to_all(self->comm, load));
            uint64_t before = counters_with(self->comm, 0).bytes_sent;
            round_run(self->comm, round_all_to_all(self->comm, load));
            uint64_t n_headers =
                (counters_with(self->comm, 0).bytes_sent - before) / 8 - 2 * n_chunks;
            CHECK_LE(n_headers, 1 + n_chunks / 100);
        }
    }
}

static void write_chunk(sa2a_writer_t *writer, const flow_t *flow, size_t max_len, size_t len)
{
    void *data = NULL;
    CHECK_OK(sa2a_writer_reserve(writer, NULL, 0, max_len, &data));
    pattern_fill(data, len, pattern_mix(flow->seed, flow->n_done));
    CHECK_INVALID(sa2a_writer_commit(writer, max_len + 1));
    CHECK_INVALID(sa2a_writer_commit(writer, SIZE_MAX));
    CHECK_OK(sa2a_writer_commit(writer, len));
    CHECK_STATUS(sa2a_writer_commit(writer, max_len), SA2A_ERR_STATE);
}

WORLD_TEST(packing, a_reservation_among_equal_chunks_may_be_cut_short_or_dropped, .n_ranks = 1)
{
    enum { LEN = 24 };
    size_t lens[30];
    for (size_t i = 0; i < 3 * COUNT_OF(lens); i++) {
        size_t odd = i / 3;
        for (size_t chunk = 0; chunk < COUNT_OF(lens); chunk++)
            lens[chunk] = chunk == odd && i % 3 == 0 ? odd % LEN : LEN;
        load_t load = {i, COUNT_OF(lens), .lens = lens};
        round_t *round = round_open(self->comm, round_all_to_all(self->comm, load));
        sa2a_writer_t *writer = NULL;
        CHECK_OK(sa2a_writer_open(round->ex, 0, &writer));
        for (flow_t *flow = &round->out[0]; flow->n_done < COUNT_OF(lens); flow->n_done++) {
            if (flow->n_done == odd && i % 3 > 0)
                CHECK_OK(sa2a_writer_reserve(writer, NULL, 0, LEN, &(void *){NULL}));
            if (flow->n_done == odd && i % 3 == 2)
                CHECK_OK(sa2a_writer_flush(writer));
            write_chunk(writer, flow, LEN, lens[flow->n_done]);
        }
        CHECK_OK(sa2a_writer_reserve(writer, NULL, 0, LEN, &(void *){NULL}));
        CHECK_OK(sa2a_writer_close(writer));
        round_complete(round);
    }
}

WORLD_TEST(packing, a_reservation_of_over_2_gib_has_its_exact_length, .n_ranks = 1)
{
    round_t *round = round_open(self->comm, round_all_to_all(self->comm, (load_t){0}));
    const size_t len = (size_t)INT32_MAX + 9;
    sa2a_writer_t *writer = NULL;
    CHECK_OK(sa2a_writer_open(round->ex, 0, &writer));
    CHECK_OK(sa2a_writer_reserve(writer, NULL, 0, len, &(void *){NULL}));
    CHECK_INVALID(sa2a_writer_commit(writer, len + 1));
    CHECK_HAS(sa2a_last_error()->text, "2147483656 bytes were reserved");
    CHECK_OK(sa2a_writer_close(writer));
    round_complete(round);
}

WORLD_TEST(packing, a_frame_of_equal_chunks_leaves_as_it_fills, .n_ranks = 1, UNDISTURBED,
           .params.memory_limit = 256 * KIB)
{
    round_t *round = round_open(
        self->comm,
        round_all_to_all(self->comm, (load_t){.n_chunks = 1500, .len = 64, .way = WAY_WRITER}));
    flow_t *flow = &round->out[0];
    for (uint64_t sent = 0; flow->n_done < flow->load.n_chunks;) {
        CHECK_OK(flow_send_one(flow, round->ex));
        if (counters_with(self->comm, 0).chunks_sent > sent)
            CHECK_EQ(counters_with(self->comm, 0).chunks_sent, sent = flow->n_done);
    }
    CHECK(counters_with(self->comm, 0).chunks_sent > 0);
    round_complete(round);
}

WORLD_TEST(packing, a_frame_that_starts_short_grows, .n_ranks = 1, UNDISTURBED)
{
    for (size_t i = 0; i < 2 * COUNT_OF(ways); i++) {
        load_t load = {.n_chunks = i % 2 ? 10 : 100, .len = 100, .way = ways[i / 2]};
        round_run(self->comm, round_all_to_all(self->comm, load));
        load.n_chunks = 500;
        round_t *round = round_open(self->comm, round_all_to_all(self->comm, load));
        round_send(round);
        sa2a_batch_t *batch = NULL;
        CHECK_OK(round_take(round, 0, PATIENCE, &batch));
        CHECK_EQ(sa2a_batch_count(batch), load.n_chunks);
        sa2a_batch_release(batch);
        round_complete(round);
    }
}

/* The receiver makes no call, so the frames fill its ring, and then are lent or wait for room or
 * for credit. */
WORLD_TEST(packing, a_short_frame_that_waits_keeps_only_its_own_size, .n_ranks = 2, UNDISTURBED)
{
    load_t load = {.n_chunks = 300, .len = KIB - 8};
    round_run(self->comm, round_ring(self->comm, (load_t){.n_chunks = 1, .len = 8 * KIB}));
    for (uint32_t flags = 0; flags <= SA2A_STREAMING; flags++) {
        round_spec_t spec = round_fan_in(self->comm, 1, load);
        spec.params.flags = flags;
        AWAIT(counters_after_progress(self->comm).used_bytes == 0);
        rank_barrier(self);
        rank_barrier_idle(self);
        round_t *round = self->rank == 0 ? round_open(self->comm, spec) : NULL;
        for (size_t i = 0; round != NULL && i < load.n_chunks; i++) {
            CHECK_OK(flow_send_one(&round->out[0], round->ex));
            CHECK_OK(sa2a_flush(round->ex));
        }
        if (round != NULL)
            CHECK_LE(counters_of(self->comm).used_bytes, (load.n_chunks + 16) * KIB);
        rank_barrier_idle(self);
        round_complete(round != NULL ? round : round_open(self->comm, spec));
    }
}
