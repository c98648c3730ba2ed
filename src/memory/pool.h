/* The pool divides slabs into blocks, in constant time (two-level segregated fit). Its records
 * are kept outside the slabs, which peers can read. Freed blocks merge with their neighbours and
 * are reused from the front, so a repeating workload stays on the same warm pages. */
#ifndef SA2A_MEMORY_POOL_H
#define SA2A_MEMORY_POOL_H

#include "memory/slab.h"
#include "util/cache.h"

enum { SA2A_POOL_GRANULE = SA2A_MAX_ALIGNMENT, SA2A_POOL_BINS = 192 };

typedef struct sa2a_pool_hooks {
    void (*added)(void *arg, sa2a_slab_t *slab);    /* called before the slab's first use */
    void (*dropping)(void *arg, sa2a_slab_t *slab); /* called after its last use */
    void *arg;
} sa2a_pool_hooks_t;

/* A heap holds the free blocks of one kind of memory. */
typedef struct sa2a_heap {
    uint64_t filled_bins[SA2A_POOL_BINS / 64];
    struct sa2a_extent *bins[SA2A_POOL_BINS];
} sa2a_heap_t;

typedef struct sa2a_pool {
    sa2a_heap_t heaps[SA2A_MEMORY_DEVICE + 1];
    sa2a_cache_t extents;
    sa2a_list_t slabs;
    sa2a_gauge_t mapped; /* on the host, pinned or not */
    sa2a_gauge_t used;
    uint64_t limit; /* 0 for none; it only slows growth, and no allocation fails for it */
    uint32_t n_slabs_made;
    bool shareable;
    sa2a_pool_hooks_t hooks;

    struct sa2a_device *device; /* NULL if there is only plain host memory */
    sa2a_gauge_t device_mapped;
    sa2a_gauge_t device_used;
    uint64_t device_limit; /* 0 for none; an allocation that would pass it fails */
} sa2a_pool_t;

void sa2a_pool_init(sa2a_pool_t *pool, uint64_t limit, bool shareable, sa2a_pool_hooks_t hooks);

/* Adds pinned and device memory. `device` must outlive the pool. */
void sa2a_pool_use_device(sa2a_pool_t *pool, struct sa2a_device *device, uint64_t limit);

/* The block has at least `size` bytes, is aligned to the granule, and has one reference. */
sa2a_status_t sa2a_pool_alloc_in(sa2a_pool_t *pool, sa2a_memory_kind_t memory, size_t size,
                                 sa2a_block_t **block_p);

static inline sa2a_status_t sa2a_pool_alloc(sa2a_pool_t *pool, size_t size, sa2a_block_t **block_p)
{
    return sa2a_pool_alloc_in(pool, SA2A_MEMORY_HOST, size, block_p);
}

/* Returns all but the first `size` bytes of the block to the pool. */
void sa2a_pool_shrink(sa2a_block_t *block, size_t size);

/* Drops every slab that holds no block. If no block is in use, that frees everything. */
void sa2a_pool_trim(sa2a_pool_t *pool);

/* Stops all reuse of `slab`, which is dropped when its last block is released. */
void sa2a_pool_retire(sa2a_slab_t *slab);

sa2a_slab_t *sa2a_pool_find(sa2a_pool_t *pool, uint32_t id);

#endif
