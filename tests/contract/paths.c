/* The counters tell which way the bytes went, and what memory they took. */
#include "support/counters.h"
#include "support/round.h"

#include <stdatomic.h>
#include <string.h>

WORLD_TEST(paths, the_transport_is_named, .n_ranks = 1)
{
    CHECK((strcmp(sa2a_comm_transport(self->comm), "loopback") != 0) == self->is_process);
}

WORLD_TEST(paths, both_ends_count_the_same_and_the_paths_add_up, .n_ranks = 3)
{
    load_t load = {.n_chunks = 50, .len = MIB, .meta_len = 64, .ragged = true, .way = WAY_MIXED};
    round_run(self->comm, round_all_to_all(self->comm, load));
    uint64_t(*bytes_sent)[3] = self->shared;
    uint64_t total = 0;
    for (int peer = 0; peer < self->n_ranks; peer++) {
        sa2a_peer_counters_t edge = counters_with(self->comm, peer);
        CHECK_EQ(edge.chunks_sent, load.n_chunks);
        CHECK_EQ(edge.chunks_received, load.n_chunks);
        CHECK_EQ(edge.bytes_inline + edge.bytes_shared + edge.bytes_transport, edge.bytes_sent);
        bytes_sent[self->rank][peer] = edge.bytes_sent;
        total += edge.bytes_sent;
    }
    CHECK_EQ(counters_with(self->comm, SA2A_ANY_PEER).bytes_sent, total);
    rank_barrier(self);
    for (int peer = 0; peer < self->n_ranks; peer++)
        CHECK_EQ(counters_with(self->comm, peer).bytes_received, bytes_sent[peer][self->rank]);
}

/* The progress thread takes over when no user has made a pass for this long. */
enum { TAKEOVER_US = 500 };

/* Runs a round in which the ranks insert and finish in turn, since on loopback one rank's pass
 * flushes the other's chunks. Returns whether this rank's progress thread could have flushed. */
static bool run_in_turns(rank_t *self, round_spec_t spec)
{
    round_t *round = round_open(self->comm, spec);
    int64_t away_us = 0;
    rank_barrier_idle(self);
    for (int turn = 0; turn < self->n_ranks; turn++) {
        if (turn == self->rank) {
            int64_t start_us = timing_now_us();
            CHECK_OK(sa2a_comm_progress(self->comm));
            round_send(round);
            away_us = timing_now_us() - start_us;
        }
        rank_barrier_idle(self);
    }
    round_complete(round);
    rank_barrier(self);
    return self->has_thread && away_us >= TAKEOVER_US;
}

/* Repeats a round in which rank 0 sends rank 1 one chunk, and checks what that takes of rank 0.
 * Every round takes `expected` messages, with one exception: if the scheduler holds rank 0 up
 * before it finishes, a progress thread sends the chunk, and the end mark is one message more. */
static void check_messages(rank_t *self, round_spec_t spec, uint64_t expected)
{
    /* The rounds are few enough that no transport asks to have their bytes acknowledged. */
    enum { N_ROUNDS = 60 };
    int n_split = 0;
    run_in_turns(self, spec); /* the first contact has messages of its own */
    for (int i = 0; i < N_ROUNDS; i++) {
        sa2a_peer_counters_t before = counters_with(self->comm, 1);
        bool held_up = run_in_turns(self, spec);
        sa2a_peer_counters_t after = counters_with(self->comm, 1);
        if (self->rank != 0)
            continue;
        uint64_t n_messages = after.messages_sent - before.messages_sent;
        bool split = held_up && n_messages == expected + 1;
        CHECK_EQ(n_messages, expected + split);
        CHECK_EQ(after.bytes_sent - before.bytes_sent, spec.load.len + 8);
        n_split += split;
    }
    /* The exception must not become the rule, even on a busy machine. */
    CHECK_LE(n_split, N_ROUNDS / 4);
}

WORLD_TEST(paths, a_tiny_exchange_is_one_message_an_edge, .n_ranks = 2)
{
    check_messages(self, round_fan_in(self->comm, 1, (load_t){.n_chunks = 1, .len = 16}), 1);
    sa2a_peer_counters_t edge = counters_with(self->comm, 1);
    CHECK_EQ(edge.bytes_inline, edge.bytes_sent);
}

WORLD_TEST(paths, a_tiny_streaming_exchange_gets_no_credit, .n_ranks = 2)
{
    enum { N_ROUNDS = 10 }; /* too few to use half of the eager credits */
    round_spec_t spec = round_fan_in(self->comm, 1, (load_t){.n_chunks = 1, .len = 16});
    spec.params.flags = SA2A_STREAMING;
    run_in_turns(self, spec);
    uint64_t before = counters_with(self->comm, 0).messages_sent;
    for (int i = 0; i < N_ROUNDS; i++)
        run_in_turns(self, spec);
    /* A round that the progress thread splits has a grant. */
    if (self->rank == 1)
        CHECK_LE(counters_with(self->comm, 0).messages_sent - before, N_ROUNDS / 2);
}

WORLD_TEST(paths, a_frame_of_a_few_kib_goes_through_the_ring, .n_ranks = 2, .needs_processes = true)
{
    load_t load = {.n_chunks = 1, .len = 4 * KIB - 8, .way = WAY_WRITER};
    run_in_turns(self, round_fan_in(self->comm, 1, load));
    uint64_t before = counters_with(self->comm, 1).bytes_inline;
    for (; load.round < 40; load.round++)
        run_in_turns(self, round_fan_in(self->comm, 1, load));
    if (self->rank == 0)
        CHECK_EQ(counters_with(self->comm, 1).bytes_inline - before,
                 self->shares ? load.round * 4 * KIB : 0);
}

WORLD_TEST(paths, the_end_rides_on_a_writers_last_frame, .n_ranks = 2)
{
    load_t load = {.n_chunks = 1, .len = 8 * KIB, .way = WAY_WRITER};
    check_messages(self, round_fan_in(self->comm, 1, load), 1);
}

/* Rank 0 sends its edge and its step. It would otherwise acknowledge rank 1's edge too. */
WORLD_TEST(paths, a_step_of_discovery_stands_in_for_an_acknowledgement, .n_ranks = 2)
{
    round_spec_t spec = round_ring(self->comm, (load_t){.n_chunks = 1, .len = 16});
    spec.params.flags = SA2A_DISCOVER;
    check_messages(self, spec, 2);
}

WORLD_TEST(paths, small_chunks_are_packed_into_few_messages, .n_ranks = 2)
{
    load_t load = {.n_chunks = 20000, .len = 24, .way = WAY_WRITER};
    round_run(self->comm, round_ring(self->comm, load));
    CHECK_LE(counters_with(self->comm, 1 - self->rank).messages_sent, load.n_chunks / 200);
}

WORLD_TEST(paths, a_chunk_written_in_place_is_copied_only_with_sharing_off, .n_ranks = 2)
{
    load_t load = {.n_chunks = 2, .len = 2 * MIB, .way = WAY_WRITER};
    round_run(self->comm, round_fan_in(self->comm, 1, load));
    load.way = WAY_BUFFER;
    round_run(self->comm, round_fan_in(self->comm, 1, load));

    if (self->rank == 0) {
        sa2a_peer_counters_t edge = counters_with(self->comm, 1);
        CHECK_LE(4 * load.len, self->shares ? edge.bytes_shared : edge.bytes_transport);
        CHECK_EQ(self->shares ? edge.bytes_transport : edge.bytes_shared, 0);
        CHECK_EQ(edge.mappings_refused, 0);
    } else if (self->shares) {
        /* A copy would need room in the receiver's pool. */
        CHECK_LE(counters_of(self->comm).used_bytes_peak, load.len / 2);
    }
}

/* Where both ends have one address space, the pointer itself is the proof. */
WORLD_TEST(paths, a_chunk_used_in_place_arrives_at_its_own_address, .n_ranks = 2)
{
    int peer = self->shares && !self->is_process ? 1 - self->rank : self->rank;
    _Atomic(void *) *sent = self->shared;
    round_t *round =
        round_open(self->comm, (round_spec_t){.dsts = PEERS(peer), .srcs = PEERS(peer)});
    sa2a_buffer_t *buffer = NULL;
    CHECK_OK(sa2a_buffer_alloc(self->comm, MIB, &buffer));
    sent[self->rank] = sa2a_buffer_data(buffer);
    CHECK_OK(sa2a_insert_buffer(round->ex, peer, NULL, 0, buffer, MIB));
    round_send(round);

    sa2a_batch_t *batch = NULL;
    sa2a_chunk_t chunk;
    size_t n = 0;
    CHECK_OK(sa2a_extract(round->ex, peer, PATIENCE, &batch));
    CHECK_OK(sa2a_batch_read(batch, &chunk, 1, sizeof(chunk), &n));
    CHECK(chunk.data == sent[peer]);
    sa2a_batch_release(batch);
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    CHECK_LE(MIB, counters_with(self->comm, peer).bytes_shared);
    round_destroy(round);
}

static void share_at_rank_0_only(int rank, sa2a_comm_params_t *params)
{
    params->share = rank == 0 ? SA2A_ON : SA2A_OFF;
}

WORLD_TEST(paths, sharing_needs_both_ends, .n_ranks = 2, .configure = share_at_rank_0_only)
{
    round_run(self->comm, round_ring(self->comm, (load_t){.n_chunks = 2, .len = MIB}));
    sa2a_peer_counters_t edge = counters_with(self->comm, 1 - self->rank);
    CHECK_EQ(edge.bytes_shared, 0);
    CHECK_LE(2 * MIB, edge.bytes_transport);
}

WORLD_TEST(paths, memory_is_held_until_extracted_and_lent_until_released, .n_ranks = 2)
{
    load_t load = {.n_chunks = 1, .len = MIB};
    round_t *round = round_open(self->comm, round_ring(self->comm, load));
    round_send(round);
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    CHECK_LE(load.len, counters_of(self->comm).held_bytes);

    sa2a_batch_t *batch = NULL;
    CHECK_OK(round_take(round, SA2A_ANY_SOURCE, 0, &batch));
    round_complete(round);
    rank_barrier(self);
    sa2a_comm_counters_t kept = counters_of(self->comm);
    CHECK_EQ(kept.held_bytes, 0);
    CHECK_LE(load.len, kept.held_bytes_peak);
    CHECK((kept.lent_bytes >= load.len) == self->shares);
    CHECK(kept.lent_bytes <= kept.used_bytes && kept.used_bytes <= kept.pool_bytes);

    rank_barrier(self);
    sa2a_batch_release(batch);
    AWAIT(counters_after_progress(self->comm).used_bytes == 0);
    CHECK_EQ(counters_of(self->comm).lent_bytes, 0);
    CHECK_LE(kept.lent_bytes, counters_of(self->comm).lent_bytes_peak);
}

WORLD_TEST(paths, the_pool_stays_warm_until_trimmed, .n_ranks = 2)
{
    load_t load = {.n_chunks = 2, .len = 3 * MIB, .way = WAY_WRITER};
    for (; load.round < 2; load.round++) {
        round_run(self->comm, round_ring(self->comm, load));
        AWAIT(counters_after_progress(self->comm).used_bytes == 0);
        CHECK_LE(load.len, counters_of(self->comm).pool_bytes);

        CHECK_OK(sa2a_comm_trim(self->comm));
        CHECK_EQ(counters_of(self->comm).pool_bytes, 0);
        CHECK_LE(load.len, counters_of(self->comm).pool_bytes_peak);
        rank_barrier(self);
    }
}
