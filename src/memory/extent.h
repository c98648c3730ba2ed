/* The ranges into which a pool divides its slabs, and the bins that hold the free ones. Only pool.c
 * and cooling.c include this. */
#ifndef SA2A_MEMORY_EXTENT_H
#define SA2A_MEMORY_EXTENT_H

#include "memory/pool.h"

/* An extent is a range of a slab. The count of its block says what it is, unless it is in use. */
#define WARM 0                  /* free, and in a bin of its kind of memory */
#define COLD SIZE_MAX           /* free whole pages that the system has, in a bin of `cold` */
#define WITHHELD (SIZE_MAX - 1) /* released, but a lost peer may still read it */
#define COOLING (SIZE_MAX - 2)  /* free, in no bin, and about to be punched out */
#define STALE (SIZE_MAX - 3)    /* punched out, perhaps after a network card took its pages */
#define SPARE (SIZE_MAX - 4)    /* free and warm, but kept whole in the pool's `spares` */

typedef struct sa2a_extent {
    sa2a_block_t block;
    sa2a_list_t node;
    size_t idle; /* a warm extent's last bytes, which nothing has used since the last fade */
    union {
        struct { /* while it is free */
            struct sa2a_extent *bin_next;
            struct sa2a_extent **bin_place; /* the pointer to this extent in its bin */
        };
        struct {                      /* once it is in pieces, or is one, or is withheld */
            struct sa2a_extent *next; /* piece of the block, or withheld extent of the slab */
            uint64_t reader;          /* the lost peer, or 0 */
        };
    };
} extent_t;

static inline sa2a_gauge_t *mapped_in(sa2a_pool_t *pool, sa2a_memory_kind_t memory)
{
    return memory == SA2A_MEMORY_DEVICE ? &pool->device_mapped : &pool->mapped;
}

/* Each power of two has four bins. A bin holds the sizes from its own to the next bin's. */
static inline unsigned bin_of(size_t size)
{
    size_t granules = size / SA2A_POOL_GRANULE;
    if (granules < 4)
        return (unsigned)granules;
    unsigned order = sa2a_log2(granules);
    return 4 * (order - 2) + (unsigned)(granules >> (order - 2));
}

static inline void bin_add(sa2a_heap_t *heap, extent_t *extent)
{
    unsigned bin = bin_of(extent->block.size);
    extent->bin_next = heap->bins[bin];
    extent->bin_place = &heap->bins[bin];
    if (extent->bin_next != NULL)
        extent->bin_next->bin_place = &extent->bin_next;
    heap->bins[bin] = extent;
    heap->filled_bins[bin / 64] |= UINT64_C(1) << (bin % 64);
}

static inline void bin_remove(sa2a_heap_t *heap, extent_t *extent)
{
    unsigned bin = bin_of(extent->block.size);
    *extent->bin_place = extent->bin_next;
    if (extent->bin_next != NULL)
        extent->bin_next->bin_place = extent->bin_place;
    if (heap->bins[bin] == NULL)
        heap->filled_bins[bin / 64] &= ~(UINT64_C(1) << (bin % 64));
}

static inline extent_t *find_free(const sa2a_heap_t *heap, size_t size)
{
    /* Not every extent in the size's own bin is large enough, but an exact fit would be there. */
    unsigned bin = bin_of(size);
    extent_t *extent = heap->bins[bin];
    for (int tries = 0; extent != NULL && tries < 8; tries++, extent = extent->bin_next) {
        if (extent->block.size >= size)
            return extent;
    }
    for (bin++; bin < SA2A_POOL_BINS; bin = (bin | 63) + 1) {
        uint64_t filled = heap->filled_bins[bin / 64] >> (bin % 64);
        if (filled != 0)
            return heap->bins[bin + (unsigned)__builtin_ctzll(filled)];
    }
    return NULL;
}

/* Returns the extent at `node` if it is WARM or COLD, as `state` says. */
static inline extent_t *free_at(sa2a_slab_t *slab, sa2a_list_t *node, size_t state)
{
    extent_t *extent = sa2a_list_item(&slab->extents, node, offsetof(extent_t, node));
    return extent != NULL && extent->block.refs == state ? extent : NULL;
}

static inline void absorb(sa2a_pool_t *pool, extent_t *extent, extent_t *following)
{
    extent->idle = sa2a_min(following->idle, following->block.size);
    extent->block.size += following->block.size;
    sa2a_list_remove(&following->node);
    sa2a_cache_put(&pool->extents, following);
}

/* Frees an extent that is in no bin, and returns it, merged with its neighbours of that state. */
static SA2A_ALWAYS_INLINE extent_t *set_free(sa2a_pool_t *pool, extent_t *extent, size_t state)
{
    sa2a_slab_t *slab = extent->block.slab;
    sa2a_heap_t *heap = state == WARM ? &pool->heaps[extent->block.memory] : &pool->cold;
    extent->block.refs = state;
    extent_t *after = free_at(slab, extent->node.next, state);
    if (after != NULL) {
        bin_remove(heap, after);
        absorb(pool, extent, after);
    }
    extent_t *before = free_at(slab, extent->node.prev, state);
    if (before != NULL) {
        bin_remove(heap, before);
        absorb(pool, before, extent);
        extent = before;
    }
    bin_add(heap, extent);
    return extent;
}

static inline extent_t *set_warm(sa2a_pool_t *pool, extent_t *extent)
{
    return set_free(pool, extent, WARM);
}

/* Divides an extent that is in no bin after `size` bytes, and returns the second part. Returns NULL
 * and changes nothing if there is no such part, or no memory to describe it. */
static SA2A_ALWAYS_INLINE extent_t *divide(sa2a_pool_t *pool, extent_t *extent, size_t size)
{
    sa2a_block_t *block = &extent->block;
    extent_t *tail = size < block->size ? sa2a_cache_get(&pool->extents, sizeof(*tail)) : NULL;
    if (tail == NULL)
        return NULL;
    tail->block = (sa2a_block_t){block->data + size, block->size - size, block->slab, WARM, NULL,
                                 block->memory,      block->device};
    tail->idle = extent->idle;
    block->size = size;
    sa2a_list_insert_after(&extent->node, &tail->node);
    return tail;
}

/* Turns a cold extent warm, and returns it merged. It is in no bin, and nor is `rest`, which is
 * NULL or what was divided from it to stay cold. */
static inline extent_t *warm_part(sa2a_pool_t *pool, extent_t *cold, extent_t *rest)
{
    if (rest != NULL) {
        rest->block.refs = COLD;
        bin_add(&pool->cold, rest);
    }
    pool->touched += cold->block.size;
    cold->idle = 0;
    return set_warm(pool, cold);
}

/* ---- cooling.c ---- */

/* Makes the spares ordinary warm extents. */
SA2A_COLD void sa2a_pool_merge_spares(sa2a_pool_t *pool);

/* Rounds new memory up to huge pages, and keeps the warm memory within its bound. Only touching
 * more memory, or releasing blocks under a limit, can pass that bound, and this sets the point at
 * which the second would. */
SA2A_COLD void sa2a_pool_bound_warm_memory(sa2a_pool_t *pool);

/* Drops empty slabs that count in `mapped` until that is at most `keep`. With `at_once`, they are
 * unmapped inside the call. */
void sa2a_pool_drop_empty_slabs(sa2a_pool_t *pool, const sa2a_gauge_t *mapped, uint64_t keep,
                                bool at_once);

#endif
