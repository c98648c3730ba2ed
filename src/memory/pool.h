/* The pool divides slabs into blocks, in constant time (two-level segregated fit). Its records
 * are kept outside the slabs, which peers can read. Freed blocks merge with their neighbours and
 * are reused from the front, so a repeating workload stays on the same warm pages. */
#ifndef SA2A_MEMORY_POOL_H
#define SA2A_MEMORY_POOL_H

#include "memory/block.h"
#include "util/cache.h"

enum { SA2A_POOL_GRANULE = SA2A_MAX_ALIGNMENT, SA2A_POOL_BINS = 192 };

typedef struct sa2a_pool_hooks {
    void (*added)(void *arg, sa2a_slab_t *slab);    /* before its first use */
    void (*dropping)(void *arg, sa2a_slab_t *slab); /* after its last */
    void *arg;
} sa2a_pool_hooks_t;

typedef struct sa2a_pool {
    uint64_t filled_bins[SA2A_POOL_BINS / 64];
    struct sa2a_extent *bins[SA2A_POOL_BINS];
    sa2a_cache_t extents;
    sa2a_list_t slabs;
    sa2a_gauge_t mapped;
    sa2a_gauge_t used;
    uint64_t limit; /* 0 for none; it shapes growth, and refuses nothing */
    uint32_t last_id;
    bool shareable;
    sa2a_pool_hooks_t hooks;
} sa2a_pool_t;

void sa2a_pool_init(sa2a_pool_t *pool, uint64_t limit, bool shareable, sa2a_pool_hooks_t hooks);

/* The block has at least `size` bytes, is aligned to the granule, and has one reference. */
sa2a_status_t sa2a_pool_alloc(sa2a_pool_t *pool, size_t size, sa2a_block_t **block_p);

/* Gives back what follows the first `size` bytes of a block from sa2a_pool_alloc(). */
void sa2a_pool_shrink(sa2a_block_t *block, size_t size);

/* Drops every slab that holds no block. With no blocks out, nothing is left to free. */
void sa2a_pool_trim(sa2a_pool_t *pool);

/* Stops all reuse of `slab`, which is dropped with its last block. It holds one now. */
void sa2a_pool_retire(sa2a_slab_t *slab);

sa2a_slab_t *sa2a_pool_find(sa2a_pool_t *pool, uint32_t id);

#endif
