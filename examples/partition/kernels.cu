#include "kernels.h"

namespace
{

constexpr unsigned THREADS = 256;

__device__ uint64_t hash(uint64_t x)
{
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    return x ^ x >> 32;
}

__device__ uint64_t value_of(uint64_t key)
{
    return hash(~key);
}

__device__ int part_of(const row_t &row, int n_parts)
{
    return static_cast<int>(hash(row.key) % n_parts);
}

__device__ void add(tally_t *tally, const row_t &row)
{
    atomicAdd(&tally->n_rows, 1);
    atomicAdd(&tally->sum, row.value);
}

template <class Body> __global__ void kernel(size_t n_rows, Body body)
{
    size_t i = static_cast<size_t>(blockIdx.x) * THREADS + threadIdx.x;
    if (i < n_rows)
        body(i);
}

template <class Body> void for_each_row(size_t n_rows, cudaStream_t stream, Body body)
{
    kernel<<<n_rows / THREADS + 1, THREADS, 0, stream>>>(n_rows, body);
}

} // namespace

void rows_generate(row_t *rows, size_t n_rows, uint64_t first_key, sa2a_stream_t stream)
{
    for_each_row(n_rows, stream, [=] __device__(size_t i) {
        rows[i] = {first_key + i, value_of(first_key + i)};
    });
}

void rows_count(const row_t *rows, size_t n_rows, part_t *parts, int n_parts, sa2a_stream_t stream)
{
    for_each_row(n_rows, stream, [=] __device__(size_t i) {
        add(&parts[part_of(rows[i], n_parts)].tally, rows[i]);
    });
}

void rows_scatter(const row_t *rows, size_t n_rows, part_t *parts, int n_parts,
                  sa2a_stream_t stream)
{
    for_each_row(n_rows, stream, [=] __device__(size_t i) {
        part_t *part = &parts[part_of(rows[i], n_parts)];
        part->rows[atomicAdd(&part->n_written, 1)] = rows[i];
    });
}

void rows_check(const row_t *rows, size_t n_rows, int part, int n_parts, tally_t *tally,
                sa2a_stream_t stream)
{
    for_each_row(n_rows, stream, [=] __device__(size_t i) {
        if (part_of(rows[i], n_parts) == part && rows[i].value == value_of(rows[i].key))
            add(tally, rows[i]);
    });
}
