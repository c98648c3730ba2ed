/* What is particular to each way of inserting. sizes.c runs them all at every size. */
#include "support/counters.h"
#include "support/round.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A round in which the test itself sends the planned chunks, to the other of two ranks. */
static round_t *open_by_hand(rank_t *self, load_t load)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, load));
    round->out[0].n_done = load.n_chunks;
    return round;
}

static void fill_chunk(const rank_t *self, void *data, size_t len, size_t index)
{
    pattern_fill(data, len, pattern_mix(pattern_seed(self->rank, 1 - self->rank, 0), index));
}

WORLD_TEST(inserting, gather_joins_any_number_of_segments, .n_ranks = 2)
{
    enum { N_SEGMENTS = 2000, SEGMENT_LEN = 37 };
    const size_t lens[] = {N_SEGMENTS * SEGMENT_LEN, 0};
    round_t *round = open_by_hand(self, (load_t){.n_chunks = 2, .lens = lens});
    char whole[N_SEGMENTS][SEGMENT_LEN];
    char reversed[N_SEGMENTS][SEGMENT_LEN];
    sa2a_segment_t segments[N_SEGMENTS];
    fill_chunk(self, whole, sizeof(whole), 0);
    for (size_t i = 0; i < N_SEGMENTS; i++) {
        void *place = memcpy(reversed[N_SEGMENTS - 1 - i], whole[i], SEGMENT_LEN);
        segments[i] = (sa2a_segment_t){place, SEGMENT_LEN};
    }
    CHECK_OK(sa2a_insert_gather(round->ex, 1 - self->rank, NULL, 0, segments, N_SEGMENTS));
    CHECK_OK(sa2a_insert_gather(round->ex, 1 - self->rank, NULL, 0, NULL, 0));
    round_complete(round);
}

WORLD_TEST(inserting, a_pool_buffer_is_aligned_and_may_be_sent_in_part, .n_ranks = 2)
{
    const size_t lens[] = {0, 1, 100 * KIB + 1};
    round_t *round = open_by_hand(self, (load_t){.n_chunks = COUNT_OF(lens), .lens = lens});
    for (size_t i = 0; i < COUNT_OF(lens); i++) {
        size_t room = 3 * lens[i] + 1;
        sa2a_buffer_t *buffer = NULL;
        CHECK_OK(sa2a_buffer_alloc(self->comm, room, &buffer));
        CHECK_EQ(sa2a_buffer_len(buffer), room);
        CHECK_EQ((uintptr_t)sa2a_buffer_data(buffer) % SA2A_MAX_ALIGNMENT, 0);
        fill_chunk(self, sa2a_buffer_data(buffer), room, i);
        CHECK_INVALID(sa2a_insert_buffer(round->ex, 1 - self->rank, NULL, 0, buffer, room + 1));
        CHECK_OK(sa2a_insert_buffer(round->ex, 1 - self->rank, NULL, 0, buffer, lens[i]));
    }
    round_complete(round);
}

WORLD_TEST(inserting, a_buffer_may_come_from_another_communicator, .n_ranks = 2)
{
    const size_t len = 100 * KIB;
    round_t *round = open_by_hand(self, (load_t){.n_chunks = 1, .len = len});
    sa2a_comm_t *other = NULL;
    sa2a_buffer_t *buffer = NULL;
    sa2a_comm_params_t params = {.struct_size = sizeof(params), .progress = SA2A_PROGRESS_THREAD};
    CHECK_OK(sa2a_comm_create_loopback(&params, 1, &other));
    CHECK_OK(sa2a_buffer_alloc(other, len, &buffer));
    CHECK_OK(sa2a_comm_close(other, PATIENCE));
    fill_chunk(self, sa2a_buffer_data(buffer), len, 0);
    CHECK_OK(sa2a_insert_buffer(round->ex, 1 - self->rank, NULL, 0, buffer, len));
    round_complete(round);
}

typedef struct loan {
    char *data;
    size_t len;
    atomic_int n_releases;
} loan_t;

static void take_back(void *arg, void *data, size_t len)
{
    loan_t *loan = arg;
    CHECK(data == loan->data && len == loan->len);
    loan->n_releases++;
}

WORLD_TEST(inserting, wrapped_memory_may_be_unaligned_and_comes_back_once, .n_ranks = 2)
{
    const size_t lens[] = {5, 20 * KIB, 3 * MIB};
    loan_t loans[COUNT_OF(lens)];
    round_t *round = open_by_hand(self, (load_t){.n_chunks = COUNT_OF(lens), .lens = lens});
    for (size_t i = 0; i < COUNT_OF(lens); i++) {
        loans[i] = (loan_t){.data = (char *)check_calloc(lens[i] + 1, 1) + 1, .len = lens[i]};
        fill_chunk(self, loans[i].data, lens[i], i);
        CHECK_OK(sa2a_insert_wrapped(round->ex, 1 - self->rank, NULL, 0, loans[i].data, lens[i],
                                     take_back, &loans[i]));
    }
    round_complete(round);
    rank_close(self);
    for (size_t i = 0; i < COUNT_OF(lens); i++) {
        CHECK_EQ(loans[i].n_releases, 1);
        free(loans[i].data - 1);
    }
}

WORLD_TEST(inserting, a_writer_commits_less_than_it_reserved_or_nothing, .n_ranks = 2)
{
    const size_t lens[] = {10, 0, 100 * KIB, 3, 500};
    const size_t rooms[] = {4 * KIB, 8, MIB, MIB, 500};
    round_t *round = open_by_hand(self, (load_t){.n_chunks = COUNT_OF(lens), .lens = lens});
    sa2a_writer_t *writer = NULL;
    void *data = NULL;
    CHECK_OK(sa2a_writer_open(round->ex, 1 - self->rank, &writer));
    for (size_t i = 0; i < COUNT_OF(lens); i++) {
        CHECK_OK(sa2a_writer_reserve(writer, "dropped", 7, rooms[COUNT_OF(lens) - 1 - i], &data));
        CHECK_OK(sa2a_writer_reserve(writer, NULL, 0, rooms[i], &data));
        fill_chunk(self, data, rooms[i], i);
        CHECK_OK(sa2a_writer_commit(writer, lens[i]));
        CHECK_STATUS(sa2a_writer_commit(writer, 0), SA2A_ERR_STATE);
    }
    CHECK_OK(sa2a_writer_reserve(writer, NULL, 0, 64, &data));
    CHECK_OK(sa2a_writer_close(writer));
    round_complete(round);
}

WORLD_TEST(inserting, two_writers_are_ordered_by_their_flushes, .n_ranks = 2)
{
    const size_t len = 24;
    round_t *round = open_by_hand(self, (load_t){.n_chunks = 2, .len = len});
    sa2a_writer_t *writers[2];
    for (size_t i = 2; i-- > 0;) {
        void *data = NULL;
        CHECK_OK(sa2a_writer_open(round->ex, 1 - self->rank, &writers[i]));
        CHECK_OK(sa2a_writer_reserve(writers[i], NULL, 0, len, &data));
        fill_chunk(self, data, len, i);
        CHECK_OK(sa2a_writer_commit(writers[i], len));
    }
    CHECK_OK(sa2a_flush(round->ex)); /* must leave writers alone */
    for (size_t i = 0; i < 2; i++)
        CHECK_OK(sa2a_writer_flush(writers[i]));
    round_take_chunks(round, 1 - self->rank);
    for (size_t i = 0; i < 2; i++)
        CHECK_OK(sa2a_writer_close(writers[i]));
    round_complete(round);
}

/* The small chunk ends half way to an alignment, so the large one needs more padding than alone. */
WORLD_TEST(inserting, a_frame_that_grew_leaves_once_it_is_full, .n_ranks = 1,
           .params.memory_limit = 64 * KIB)
{
    const size_t lens[] = {8, 4 * KIB};
    load_t load = {.n_chunks = COUNT_OF(lens), .lens = lens, .meta_len = 8, .way = WAY_WRITER};
    round_spec_t spec = round_all_to_all(self->comm, load);
    spec.params.alignment = 16;
    round_t *round = round_open(self->comm, spec);
    CHECK_OK(flow_send(&round->out[0], round->ex));
    CHECK_EQ(counters_with(self->comm, 0).chunks_sent, COUNT_OF(lens));
    round_complete(round);
}

/* The thread has a turn after every insert, and may flush five times a millisecond. */
WORLD_TEST(inserting, the_thread_lets_a_run_of_small_chunks_share_frames, .n_ranks = 1,
           .params.progress = SA2A_PROGRESS_THREAD)
{
    enum { N_CHUNKS = 300, FLUSHES_A_MS = 5 };
    round_spec_t spec = round_all_to_all(self->comm, (load_t){.n_chunks = N_CHUNKS, .len = 8});
    round_t *round = round_open(self->comm, spec);
    int64_t start_ms = timing_now_ms();
    for (size_t i = 0; i < N_CHUNKS; i++) {
        uint64_t word;
        pattern_fill(&word, sizeof(word), pattern_mix(pattern_seed(0, 0, 0), i));
        CHECK_OK(sa2a_insert(round->ex, 0, NULL, 0, &word, sizeof(word)));
        usleep(1);
    }
    round->out[0].n_done = N_CHUNKS;
    AWAIT(counters_with(self->comm, 0).chunks_sent == N_CHUNKS);
    uint64_t n_frames = counters_with(self->comm, 0).messages_sent;
    uint64_t most = FLUSHES_A_MS * (uint64_t)(timing_now_ms() - start_ms + 2);
    CHECK_THAT(n_frames <= most, "%zu frames, where %zu would do", (size_t)n_frames, (size_t)most);
    round_complete(round);
}

/* Retains each chunk, releases its batch, and only then inserts it for `dst`. */
static void forward_all(sa2a_exchange_t *in, sa2a_exchange_t *out, int dst)
{
    sa2a_batch_t *batch = NULL;
    sa2a_status_t extracted;
    while ((extracted = sa2a_extract(in, SA2A_ANY_SOURCE, PATIENCE, &batch)) == SA2A_OK) {
        sa2a_buffer_t *kept[16];
        sa2a_chunk_t chunks[COUNT_OF(kept)];
        size_t n = sa2a_batch_count(batch);
        CHECK_LE(n, COUNT_OF(kept));
        if (n > 0)
            CHECK_OK(sa2a_batch_read(batch, chunks, n, sizeof(chunks[0]), &n));
        for (size_t i = 0; i < n; i++)
            CHECK_OK(sa2a_batch_retain(batch, &chunks[i], &kept[i]));
        sa2a_batch_release(batch);
        for (size_t i = 0; i < n; i++)
            CHECK_OK(sa2a_insert_buffer(out, dst, NULL, 0, kept[i], sa2a_buffer_len(kept[i])));
    }
    CHECK_STATUS(extracted, SA2A_END);
}

/* Rank 0 sends to rank 1, which forwards to `last`. The second leg is the more strictly aligned. */
static void relay(rank_t *self, int last, uint32_t alignment)
{
    const size_t lens[] = {3, 1000, 0, 30 * KIB + 8, 200 * KIB, 17, 2 * MIB + 1};
    load_t load = {.n_chunks = COUNT_OF(lens), .lens = lens, .way = WAY_MIXED};
    round_spec_t first = {.load = load};
    round_spec_t second = {.params = {.op_id = 1, .alignment = alignment}, .load = load};
    if (self->rank == 0)
        first.dsts = PEERS(1);
    if (self->rank == 1) {
        first.srcs = PEERS(0);
        second.dsts = PEERS(last);
    }
    if (self->rank == last)
        second.srcs = PEERS(1);

    round_t *in = round_open(self->comm, first);
    round_t *out = round_open(self->comm, second);
    round_send(in);
    forward_all(in->ex, out->ex, last);
    CHECK_OK(sa2a_wait(in->ex, PATIENCE));
    round_destroy(in);

    out->out[0].n_done = load.n_chunks;
    out->in[0].seed = pattern_seed(0, 1, load.round); /* the chunks are those of the first leg */
    round_complete(out);
}

WORLD_TEST(inserting, a_retained_chunk_is_forwarded_to_any_rank, .n_ranks = 3)
{
    for (int last = 0; last < self->n_ranks; last++) {
        relay(self, last, 8);
        relay(self, last, 64);
    }
}
