/* The pool divides slabs into blocks, in constant time (two-level segregated fit). Its records
 * are kept outside the slabs, which peers can read. Freed blocks merge with their neighbours and
 * are reused from the front, so a repeating workload stays on the same warm pages.
 *
 * Free host memory is either warm, and may be resident, or cold, and is not. Cold memory is used
 * only when no warm range fits. Warm memory is cooled when there is too much of it, when it has
 * been idle, and on a trim. Its pages are punched out afterwards, without the lock. docs/memory.md
 * has the bounds. */
#ifndef SA2A_MEMORY_POOL_H
#define SA2A_MEMORY_POOL_H

#include "memory/slab.h"
#include "util/cache.h"
#include "util/lock.h"

enum { SA2A_POOL_GRANULE = SA2A_MAX_ALIGNMENT, SA2A_POOL_BINS = 192 };

/* A few freed host blocks of up to this size are kept whole, as spares for the next of their size.
 * They merge with their neighbours before the pool grows or gives memory back. */
enum { SA2A_POOL_SPARE_MAX = 64 * SA2A_POOL_GRANULE, SA2A_POOL_SPARES = 64 };

typedef struct sa2a_pool_hooks {
    void (*added)(void *arg, sa2a_slab_t *slab);      /* called before the slab's first use */
    void (*dropping)(void *arg, sa2a_slab_t *slab);   /* called after its last use */
    void (*deregister)(void *arg, sa2a_slab_t *slab); /* undoes and clears its `registration` */
    void (*defer)(void *arg, sa2a_slow_work_t *work); /* takes the work on pages */
    void *arg;
} sa2a_pool_hooks_t;

/* A heap holds the free blocks of one kind of memory. */
typedef struct sa2a_heap {
    uint64_t filled_bins[SA2A_POOL_BINS / 64];
    struct sa2a_extent *bins[SA2A_POOL_BINS];
} sa2a_heap_t;

typedef struct sa2a_pool {
    sa2a_heap_t heaps[SA2A_MEMORY_DEVICE + 1];
    struct sa2a_extent *spares[SA2A_POOL_SPARE_MAX / SA2A_POOL_GRANULE + 1]; /* by granules */
    size_t n_spares;
    sa2a_cache_t extents;
    sa2a_gauge_t used;    /* on the host; its peak is that since the last fade */
    uint64_t check_below; /* if `used` falls under this, too much memory may be warm */
    uint64_t touched;     /* the plain host memory that is in use or warm */
    uint64_t last_period_peak, earlier_peak; /* of `used`: between the last two fades, and ever */
    sa2a_list_t slabs;
    sa2a_gauge_t mapped; /* on the host, pinned or not */
    uint64_t limit;      /* 0 for none; it bounds the warm memory, and no allocation fails for it */
    uint32_t n_slabs_made;
    bool shareable;
    sa2a_pool_hooks_t hooks;

    struct sa2a_device *device; /* NULL if there is only plain host memory */
    sa2a_gauge_t device_mapped;
    sa2a_gauge_t device_used;
    uint64_t device_limit; /* 0 for none; an allocation that would pass it fails */

    sa2a_heap_t cold;
} sa2a_pool_t;

void sa2a_pool_init(sa2a_pool_t *pool, uint64_t limit, bool shareable, sa2a_pool_hooks_t hooks);

/* Adds pinned and device memory. `device` must outlive the pool. */
void sa2a_pool_use_device(sa2a_pool_t *pool, struct sa2a_device *device, uint64_t limit);

/* Gives a block of `size` bytes, or a smaller one of at least `least` if that fills a hole. It is
 * aligned to the granule, and has one reference. */
sa2a_status_t sa2a_pool_alloc_between(sa2a_pool_t *pool, sa2a_memory_kind_t memory, size_t least,
                                      size_t size, sa2a_block_t **block_p);

static inline sa2a_status_t sa2a_pool_alloc_in(sa2a_pool_t *pool, sa2a_memory_kind_t memory,
                                               size_t size, sa2a_block_t **block_p)
{
    return sa2a_pool_alloc_between(pool, memory, size, size, block_p);
}

static inline sa2a_status_t sa2a_pool_alloc(sa2a_pool_t *pool, size_t size, sa2a_block_t **block_p)
{
    return sa2a_pool_alloc_in(pool, SA2A_MEMORY_HOST, size, block_p);
}

/* Returns all but the first `size` bytes of the block to the pool. */
void sa2a_pool_shrink(sa2a_block_t *block, size_t size);

/* Says whether the block is one that a pool gave, which the next two functions need. */
bool sa2a_pool_owns(const sa2a_block_t *block);

/* Returns to the pool the whole granules of the block that lie in a range of its slab, and takes
 * them off its size. The block can then only be cut again, withheld or released. */
void sa2a_pool_cut(sa2a_block_t *block, const uint8_t *data, size_t len);

/* Keeps the block's bytes as they are, even after its release, for as long as `reader` maps its
 * slab. The second function frees those whose readers have gone. */
void sa2a_pool_withhold(sa2a_block_t *block, uint64_t reader);
void sa2a_pool_reap(sa2a_pool_t *pool);

/* Gives back the plain host memory that has been free since the previous call. Returns whether any
 * such slab remains, for a later call to look at. */
bool sa2a_pool_fade(sa2a_pool_t *pool);

/* Gives back all that is free. If no block is in use, that frees everything. */
void sa2a_pool_trim(sa2a_pool_t *pool);

/* Trims the pool, which from then on keeps next to nothing warm. */
void sa2a_pool_close(sa2a_pool_t *pool);

/* Returns the host memory in use, with its highest value ever. */
static inline sa2a_gauge_t sa2a_pool_used(const sa2a_pool_t *pool)
{
    return (sa2a_gauge_t){pool->used.now, sa2a_max(pool->used.peak, pool->earlier_peak)};
}

/* Asks the kernel how much of the host slabs is in memory. */
uint64_t sa2a_pool_resident(sa2a_pool_t *pool);

sa2a_slab_t *sa2a_pool_find(sa2a_pool_t *pool, uint32_t id);

#endif
