/* A shuffle of device chunks, which spill to the host and on to a file. */
#include "cuda/cases.h"

#include <sa2a/shuffle.h>

#define CHUNK (96 * KIB + 8)

enum { N_PARTITIONS = 4, N_ROUNDS = 6 };

static uint64_t seed_of(int source, uint32_t partition, uint64_t round)
{
    return pattern_seed(source, (int)partition, round);
}

/* Even rounds are written in place, and odd ones are copied from the user's memory. */
static void insert_rounds(const rank_t *self, sa2a_shuffle_t *shuffle, sa2a_stream_t stream)
{
    void *own = gpu_alloc(GPU_MALLOC, CHUNK, stream);
    for (uint64_t round = 0; round < N_ROUNDS; round += 2) {
        sa2a_shuffle_chunk_t chunks[N_PARTITIONS];
        sa2a_reservation_t *reservation;
        for (uint32_t i = 0; i < N_PARTITIONS; i++)
            chunks[i] = (sa2a_shuffle_chunk_t){i, CHUNK, &round, sizeof(round)};
        CHECK_OK(
            sa2a_shuffle_reserve(shuffle, SA2A_MEMORY_DEVICE, chunks, N_PARTITIONS, &reservation));
        for (uint32_t i = 0; i < N_PARTITIONS; i++)
            gpu_fill(stream, chunks[i].data, CHUNK, seed_of(self->rank, i, round));
        CHECK_OK(sa2a_reservation_cuda_commit(reservation, stream, PATIENCE));

        for (uint32_t i = 0; i < N_PARTITIONS; i++) {
            gpu_fill(stream, own, CHUNK, seed_of(self->rank, i, round + 1));
            CHECK_OK(sa2a_shuffle_cuda_insert(shuffle, i, &(uint64_t){round + 1}, sizeof(round),
                                              own, CHUNK, stream, PATIENCE));
        }
    }
    CHECK_OK(sa2a_shuffle_insert_finished(shuffle));
    CHECK_OK(sa2a_shuffle_wait(shuffle, PATIENCE));
    gpu_stream_wait(stream);
    gpu_free(GPU_MALLOC, own, CHUNK, stream);
}

/* Adds up the bytes in each kind of memory. */
static void check_partition(sa2a_shuffle_t *shuffle, uint32_t partition, sa2a_stream_t stream,
                            size_t bytes[SA2A_MEMORY_DEVICE + 1])
{
    sa2a_partition_t *reader;
    sa2a_piece_t piece;
    CHECK_OK(sa2a_partition_open(shuffle, partition, &reader));
    for (int i = 0; i < 2 * N_ROUNDS; i++) {
        CHECK_OK(sa2a_partition_next(reader, &piece));
        CHECK_EQ(piece.source, i / N_ROUNDS);
        CHECK_EQ(*(const uint64_t *)piece.chunk.meta, i % N_ROUNDS);
        CHECK_EQ(piece.chunk.len, CHUNK);
        uint64_t seed = seed_of(piece.source, partition, (uint64_t)(i % N_ROUNDS));
        if (piece.chunk.memory != SA2A_MEMORY_HOST)
            gpu_verify(stream, piece.chunk.data, CHUNK, seed);
        if (piece.chunk.memory != SA2A_MEMORY_DEVICE)
            CHECK_EQ(pattern_match(piece.chunk.data, CHUNK, seed), CHUNK);
        bytes[piece.chunk.memory] += CHUNK;
        CHECK_OK(sa2a_piece_cuda_release(&piece, stream));
    }
    CHECK_STATUS(sa2a_partition_next(reader, &piece), SA2A_END);
    sa2a_partition_close(reader);
}

static sa2a_shuffle_t *create(const rank_t *self, sa2a_shuffle_params_t params)
{
    sa2a_shuffle_t *shuffle;
    params.struct_size = sizeof(params);
    params.n_partitions = N_PARTITIONS;
    CHECK_OK(sa2a_shuffle_create(self->comm, &params, &shuffle));
    return shuffle;
}

GPU_CASE(shuffle, chunks_spill_through_the_host_to_a_file_and_keep_their_order, .n_ranks = 2)
{
    sa2a_stream_t stream = gpu_stream_create(gpu_params.device);
    sa2a_shuffle_t *shuffle =
        create(self, (sa2a_shuffle_params_t){
                         .cuda_budget = 512 * KIB, .host_budget = 512 * KIB, .spill_dir = "/tmp"});
    insert_rounds(self, shuffle, stream);
    size_t bytes[SA2A_MEMORY_DEVICE + 1] = {0};
    for (uint32_t i = (uint32_t)self->rank; i < N_PARTITIONS; i += 2)
        check_partition(shuffle, i, stream, bytes);
    size_t on_device = bytes[SA2A_MEMORY_DEVICE];
    CHECK_EQ(bytes[SA2A_MEMORY_PINNED], 0);

    sa2a_shuffle_counters_t counters = {.struct_size = sizeof(counters)};
    CHECK_OK(sa2a_shuffle_counters(shuffle, &counters));
    CHECK(on_device > 0 && counters.device_bytes_peak <= 512 * KIB);
    CHECK_EQ(on_device + counters.bytes_to_host, counters.bytes_received);
    CHECK_LE(counters.bytes_to_host, counters.bytes_to_file + 512 * KIB);
    sa2a_shuffle_destroy(shuffle);
    gpu_stream_destroy(stream);
}

GPU_CASE(held, the_pieces_of_a_shuffle_wait_for_the_stream_that_reads_them, .n_ranks = 2)
{
    sa2a_stream_t stream = gpu_stream_create(gpu_params.device);
    sa2a_shuffle_t *shuffle = create(self, (sa2a_shuffle_params_t){0});
    insert_rounds(self, shuffle, stream);
    rank_barrier(self);
    gpu_gate_t *gate = gpu_hold(stream);
    size_t bytes[SA2A_MEMORY_DEVICE + 1] = {0};
    check_partition(shuffle, (uint32_t)self->rank, stream, bytes);
    CHECK_EQ(bytes[SA2A_MEMORY_DEVICE], CHUNK * 2 * N_ROUNDS);
    sa2a_shuffle_destroy(shuffle);
    rank_barrier(self);
    CHECK_LE(CHUNK * 2 * N_ROUNDS, counters_after_progress(self->comm).device_used_bytes);
    rank_barrier(self);
    gpu_open(gate);
    AWAIT(counters_after_progress(self->comm).device_used_bytes == 0);
    gpu_stream_destroy(stream);
}

GPU_CASE(held, chunks_spill_to_pinned_memory_within_its_budget_and_wait_there_for_a_stream,
         .n_ranks = 2)
{
    sa2a_stream_t stream = gpu_stream_create(gpu_params.device);
    sa2a_shuffle_t *shuffle =
        create(self, (sa2a_shuffle_params_t){.cuda_budget = 1, .pinned_budget = MIB});
    insert_rounds(self, shuffle, stream);
    rank_barrier(self);
    gpu_gate_t *gate = gpu_hold(stream);
    size_t bytes[SA2A_MEMORY_DEVICE + 1] = {0};
    for (uint32_t i = (uint32_t)self->rank; i < N_PARTITIONS; i += 2)
        check_partition(shuffle, i, stream, bytes);
    CHECK_EQ(bytes[SA2A_MEMORY_DEVICE], 0);
    CHECK(bytes[SA2A_MEMORY_PINNED] > MIB / 2 && bytes[SA2A_MEMORY_PINNED] <= MIB);
    sa2a_shuffle_destroy(shuffle);
    CHECK_LE(bytes[SA2A_MEMORY_PINNED], counters_after_progress(self->comm).used_bytes);
    rank_barrier(self);
    gpu_open(gate);
    AWAIT(counters_after_progress(self->comm).used_bytes < CHUNK);
    gpu_stream_destroy(stream);
}
