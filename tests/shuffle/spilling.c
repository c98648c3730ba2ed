/* What has been to the file comes back as it would have from memory. */
#include "shuffle/deal.h"
#include "support/crew.h"

#include <stdlib.h>

static sa2a_shuffle_t *spill(const rank_t *self, const scratch_t *scratch, uint32_t n_partitions,
                             deal_t deal)
{
    sa2a_shuffle_t *shuffle =
        deal_create(self, (sa2a_shuffle_params_t){.n_partitions = n_partitions,
                                                  .host_budget = 512 * KIB,
                                                  .spill_dir = scratch->path});
    deal_complete(self, shuffle, deal);
    sa2a_shuffle_counters_t counters = deal_counters(shuffle);
    CHECK_LE(counters.host_bytes, 512 * KIB);
    CHECK_LE(counters.bytes_received, counters.bytes_to_file + counters.host_bytes);
    CHECK_LE(512 * KIB, counters.bytes_to_file);
    return shuffle;
}

WORLD_TEST(spilling, chunks_of_every_size_keep_their_order, .n_ranks = 3)
{
    scratch_t scratch = scratch_create();
    deal_t deal = {.n_chunks = 100, .len = 700 * KIB, .varied = true};
    for (; deal.per_round < 10; deal.per_round += 7) {
        sa2a_shuffle_t *shuffle = spill(self, &scratch, 11, deal);
        deal_check(self, shuffle, deal);
        sa2a_shuffle_destroy(shuffle);
    }
    scratch_remove(&scratch);
}

static const deal_t small = {.n_chunks = 8000, .len = 600, .varied = true, .per_round = 500};

static void read_one(const rank_t *self, sa2a_shuffle_t *shuffle, uint32_t partition,
                     uint32_t n_partitions, deal_t deal)
{
    sa2a_partition_t *reader;
    CHECK_OK(sa2a_partition_open(shuffle, partition, &reader));
    deal_read(self, reader, partition, n_partitions, deal);
}

typedef struct reading {
    const rank_t *self;
    sa2a_shuffle_t *shuffle;
} reading_t;

static void read_in_some_order(void *arg, int thread)
{
    const reading_t *reading = arg;
    static const uint32_t steps[] = {1, 100, 37};
    for (uint32_t i = 0; i < 101; i++)
        read_one(reading->self, reading->shuffle, i * steps[thread] % 101, 101, small);
}

WORLD_TEST(spilling, threads_read_the_same_partitions_in_different_orders, .n_ranks = 1)
{
    scratch_t scratch = scratch_create();
    reading_t reading = {self, spill(self, &scratch, 101, small)};
    crew_join(crew_start(self, 3, read_in_some_order, &reading));
    sa2a_shuffle_destroy(reading.shuffle);
    scratch_remove(&scratch);
}

/* A reader remembers which partitions a run lacks, and the next must still find all the others. */
WORLD_TEST(spilling, most_runs_lack_most_partitions, .n_ranks = 1)
{
    enum { N_PARTITIONS = 1024 };
    const deal_t deals[] = {{.n_chunks = 3000, .len = 600, .per_round = 50},
                            {.n_chunks = 700, .len = 64 * KIB, .varied = true, .per_round = 3}};
    static const uint32_t steps[] = {1, N_PARTITIONS - 1, 3, 389, 1};
    scratch_t scratch = scratch_create();
    for (const deal_t *deal = deals; deal < deals + COUNT_OF(deals); deal++) {
        sa2a_shuffle_t *shuffle = spill(self, &scratch, N_PARTITIONS, *deal);
        for (size_t k = 0; k < COUNT_OF(steps); k++) {
            for (uint32_t i = 0; i < 2 * N_PARTITIONS; i++)
                read_one(self, shuffle, i / 2 * steps[k] % N_PARTITIONS, N_PARTITIONS, *deal);
        }
        sa2a_shuffle_destroy(shuffle);
    }
    scratch_remove(&scratch);
}

WORLD_TEST(spilling, readers_and_pieces_outlive_the_shuffle_and_the_communicator, .n_ranks = 2)
{
    scratch_t scratch = scratch_create();
    sa2a_shuffle_t *shuffle = spill(self, &scratch, 2, small);
    sa2a_partition_t *reader, *half_read;
    sa2a_piece_t piece;
    CHECK_OK(sa2a_partition_open(shuffle, (uint32_t)self->rank, &reader));
    CHECK_OK(sa2a_partition_open(shuffle, (uint32_t)self->rank, &half_read));
    CHECK_OK(sa2a_partition_next(half_read, &piece));
    sa2a_partition_close(half_read);
    sa2a_shuffle_destroy(shuffle);
    rank_barrier(self);
    rank_close(self);

    CHECK(scratch_find_file(&scratch) >= 0);
    deal_read(self, reader, (uint32_t)self->rank, 2, small);
    scratch_remove(&scratch);
    CHECK_EQ(*(const uint64_t *)piece.chunk.meta, self->rank);
    sa2a_piece_release(&piece);
    sa2a_piece_release(&piece);
}

WORLD_TEST(spilling, the_longest_metadata_and_the_widest_alignment, .n_ranks = 1)
{
    scratch_t scratch = scratch_create();
    sa2a_shuffle_t *shuffle = deal_create(self, (sa2a_shuffle_params_t){.n_partitions = 1,
                                                                        .alignment = 256,
                                                                        .host_budget = 1,
                                                                        .spill_dir = scratch.path});
    const size_t longest = SA2A_SHUFFLE_MAX_META_LEN;
    void *bytes = check_calloc(longest, 1);
    pattern_fill(bytes, longest, 1);
    for (size_t i = 0; i < 2; i++)
        CHECK_OK(
            sa2a_shuffle_insert(shuffle, 0, bytes, longest - i, bytes, 16 * KIB - i, PATIENCE));
    deal_complete(self, shuffle, (deal_t){.n_chunks = 0});
    CHECK_EQ(deal_counters(shuffle).host_bytes, 0);

    sa2a_partition_t *reader;
    sa2a_piece_t piece;
    CHECK_OK(sa2a_partition_open(shuffle, 0, &reader));
    for (size_t i = 0; i < 2; i++) {
        CHECK_OK(sa2a_partition_next(reader, &piece));
        CHECK_EQ(pattern_match(piece.chunk.meta, piece.chunk.meta_len, 1), longest - i);
        CHECK_EQ(pattern_match(piece.chunk.data, piece.chunk.len, 1), 16 * KIB - i);
        CHECK_EQ((uintptr_t)piece.chunk.data % 256, 0);
        sa2a_piece_release(&piece);
    }
    sa2a_partition_close(reader);
    sa2a_shuffle_destroy(shuffle);
    scratch_remove(&scratch);
    free(bytes);
}
