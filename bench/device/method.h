/* One round of work on device chunks, and the methods that do it.
 *
 * In an exchange each rank sends `n_chunks` to every other. In a shuffle it sends that many to each
 * partition, one for every partition at a time. A cudaMemsetAsync writes each chunk. Its metadata
 * is its slot in the receiver's sink, to which a cudaMemcpyAsync copies it. A round ends when the
 * device has done those copies. */
#ifndef BENCH_DEVICE_METHOD_H
#define BENCH_DEVICE_METHOD_H

#include "gpu/gpu.h"

typedef struct device_work {
    const gpu_t *gpu;
    int n_ranks;
    size_t n_chunks, len;
    uint32_t n_partitions;  /* 0 in an exchange; otherwise a multiple of the ranks */
    uint64_t device_budget; /* for a rank's part of a shuffle; 0 if it all fits */
    uint64_t round;
    uint8_t *sink;
} device_work_t;

/* Returns the number of chunks that a rank sends in a round, which is also how many it gets. */
static inline size_t device_n_slots(const device_work_t *work)
{
    return work->n_chunks *
           (work->n_partitions > 0 ? work->n_partitions : (uint32_t)work->n_ranks - 1);
}

static inline uint64_t device_exchange_slot(const device_work_t *work, int src, int dst, size_t i)
{
    return (uint64_t)(src < dst ? src : src - 1) * work->n_chunks + i;
}

/* The partition's owner is `partition % n_ranks`. */
static inline uint64_t device_shuffle_slot(const device_work_t *work, int src, uint32_t partition,
                                           size_t i)
{
    return (partition - partition % (uint32_t)work->n_ranks + (uint32_t)src) * work->n_chunks + i;
}

/* Returns the byte that fills the chunk for that slot of `dst` in this round. It is never 0. */
static inline int device_byte(const device_work_t *work, int dst, uint64_t slot)
{
    return (int)(1 + (slot + 7 * (uint64_t)dst + work->round) % 251);
}

/* Returns where a chunk goes in the sink, or fails the job if there is no such chunk. */
uint8_t *device_place(const device_work_t *work, const void *meta, size_t meta_len, size_t len);

/* Each call is collective. The rounds between `begin` and `end` differ only in their number. */
typedef struct device_method {
    const char *name;
    int (*open)(void); /* returns this process's rank, as the method numbers them */
    void (*begin)(const device_work_t *work);
    void (*exchange)(const device_work_t *work);
    void (*shuffle)(const device_work_t *work);
    void (*end)(const device_work_t *work);
    void (*close)(void);
} device_method_t;

extern const device_method_t device_floor, device_sa2a, device_sa2a_runs, device_sa2a_sync,
    device_sa2a_copy, device_rapidsmpf;

#endif
