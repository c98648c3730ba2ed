#include "gpu/kernels.h"

#include "payload.h"

enum { BLOCK_THREADS = 256, MAX_BLOCKS = 4096, WORD = sizeof(uint64_t) };

static __device__ size_t first_index()
{
    return (size_t)blockIdx.x * BLOCK_THREADS + threadIdx.x;
}

static __device__ size_t stride()
{
    return (size_t)gridDim.x * BLOCK_THREADS;
}

static __device__ uint8_t byte_at(size_t offset, uint64_t seed)
{
    return (uint8_t)((seed + offset / WORD * PAYLOAD_STEP) >> (offset % WORD * 8));
}

static __global__ void fill(void *data, size_t len, uint64_t seed)
{
    for (size_t i = first_index(); i < len / WORD; i += stride())
        ((uint64_t *)data)[i] = seed + i * PAYLOAD_STEP;

    size_t tail = len / WORD * WORD + first_index();
    if (tail < len)
        ((uint8_t *)data)[tail] = byte_at(tail, seed);
}

static __global__ void check(const void *data, size_t len, uint64_t seed, int *mismatch)
{
    uint64_t difference = 0;

    for (size_t i = first_index(); i < len / WORD; i += stride())
        difference |= ((const uint64_t *)data)[i] ^ (seed + i * PAYLOAD_STEP);

    size_t tail = len / WORD * WORD + first_index();
    if (tail < len)
        difference |= ((const uint8_t *)data)[tail] ^ byte_at(tail, seed);
    if (difference != 0)
        *mismatch = 1;
}

static unsigned count_blocks(size_t len)
{
    size_t n_blocks = len / WORD / BLOCK_THREADS + 1;

    return n_blocks < MAX_BLOCKS ? (unsigned)n_blocks : MAX_BLOCKS;
}

void kernels_fill(void *data, size_t len, uint64_t seed, sa2a_stream_t stream)
{
    fill<<<count_blocks(len), BLOCK_THREADS, 0, stream>>>(data, len, seed);
}

void kernels_check(const void *data, size_t len, uint64_t seed, int *mismatch, sa2a_stream_t stream)
{
    check<<<count_blocks(len), BLOCK_THREADS, 0, stream>>>(data, len, seed, mismatch);
}
