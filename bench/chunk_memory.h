/* The kind of memory that --buffers names, and the steps of a chunk's life that depend on it. */
#ifndef BENCH_CHUNK_MEMORY_H
#define BENCH_CHUNK_MEMORY_H

#include "gpu/gpu.h"
#include "library.h"
#include "payload.h"

typedef struct memory {
    const char *name;
    sa2a_memory_kind_t kind;
    const gpu_t *gpu; /* once open, for device memory only: the CPU writes and reads the others */
} memory_t;

/* Takes the value of --buffers, or refuses it. */
memory_t memory_parse(const char *text);

/* Collective. Starts the GPU if the memory is on one. */
void memory_open(memory_t *memory);

/* The user's own memory, as opposed to the pool's: from cudaMalloc(), or else the C library. */
void *memory_alloc_own(const memory_t *memory, size_t len);
void memory_free_own(const memory_t *memory, void *data);

sa2a_buffer_t *memory_take_buffer(const memory_t *memory, sa2a_comm_t *comm, size_t len);

/* payload_fill(), by a kernel where that is needed. */
static inline void memory_fill(const memory_t *memory, void *data, size_t len, uint64_t seed)
{
    if (memory->gpu != NULL)
        memory->gpu->fill(data, len, seed);
    else
        payload_fill(data, len, seed);
}

sa2a_status_t memory_insert_buffer(const memory_t *memory, sa2a_exchange_t *ex, int dst,
                                   uint64_t meta, sa2a_buffer_t *buffer, size_t len);

/* memory_insert_copy() for pinned and device memory. */
void memory_insert_cuda_copy(const memory_t *memory, sa2a_comm_t *comm, sa2a_exchange_t *ex,
                             int dst, uint64_t meta, const void *data, size_t len);

/* Inserts the user's own memory, as a chunk of this kind, into an exchange that holds. */
static inline void memory_insert_copy(const memory_t *memory, sa2a_comm_t *comm,
                                      sa2a_exchange_t *ex, int dst, uint64_t meta, const void *data,
                                      size_t len)
{
    if (memory->kind == SA2A_MEMORY_HOST)
        library_require(sa2a_insert(ex, dst, &meta, sizeof(meta), data, len));
    else
        memory_insert_cuda_copy(memory, comm, ex, dst, meta, data, len);
}

/* Keeps the batch's chunks until the kernels that check them have run. */
static inline void memory_acquire(const memory_t *memory, sa2a_batch_t *batch)
{
    if (memory->gpu != NULL)
        library_require(sa2a_cuda_batch_acquire(batch, memory->gpu->stream));
}

/* Waits for the kernels, if there are any. Returns false if one has found a wrong byte. */
static inline bool memory_await_checks(const memory_t *memory)
{
    return memory->gpu == NULL || memory->gpu->wait();
}

#endif
