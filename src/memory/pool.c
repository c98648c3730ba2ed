#include "memory/pool.h"

#include "memory/cuda/device.h"
#include "util/error.h"
#include "util/text.h"

#define SMALLEST_SLAB (256 * SA2A_KIB)
#define LARGEST_STEP (256 * SA2A_MIB)
#define SLAB_ROUNDING (64 * SA2A_KIB)

/* An extent is a range of a slab. It is free while its block has no reference. A free extent is in
 * a bin, unless its slab is retired. */
typedef struct sa2a_extent {
    sa2a_block_t block;
    sa2a_list_t node;
    struct sa2a_extent *bin_next;
    struct sa2a_extent **bin_place; /* the pointer to this extent in its bin */
} extent_t;

static sa2a_gauge_t *mapped_in(sa2a_pool_t *pool, sa2a_memory_kind_t memory)
{
    return memory == SA2A_MEMORY_DEVICE ? &pool->device_mapped : &pool->mapped;
}

static sa2a_gauge_t *used_in(sa2a_pool_t *pool, sa2a_memory_kind_t memory)
{
    return memory == SA2A_MEMORY_DEVICE ? &pool->device_used : &pool->used;
}

/* Each power of two has four bins. A bin holds the sizes from its own to the next bin's. */
static unsigned bin_of(size_t size)
{
    size_t granules = size / SA2A_POOL_GRANULE;
    if (granules < 4)
        return (unsigned)granules;
    unsigned order = sa2a_log2(granules);
    return 4 * (order - 2) + (unsigned)(granules >> (order - 2));
}

static void bin_add(sa2a_pool_t *pool, extent_t *extent)
{
    sa2a_heap_t *heap = &pool->heaps[extent->block.memory];
    unsigned bin = bin_of(extent->block.size);
    extent->bin_next = heap->bins[bin];
    extent->bin_place = &heap->bins[bin];
    if (extent->bin_next != NULL)
        extent->bin_next->bin_place = &extent->bin_next;
    heap->bins[bin] = extent;
    heap->filled_bins[bin / 64] |= UINT64_C(1) << (bin % 64);
}

static void bin_remove(sa2a_pool_t *pool, extent_t *extent)
{
    sa2a_heap_t *heap = &pool->heaps[extent->block.memory];
    unsigned bin = bin_of(extent->block.size);
    *extent->bin_place = extent->bin_next;
    if (extent->bin_next != NULL)
        extent->bin_next->bin_place = extent->bin_place;
    if (heap->bins[bin] == NULL)
        heap->filled_bins[bin / 64] &= ~(UINT64_C(1) << (bin % 64));
}

static extent_t *find_free(const sa2a_heap_t *heap, size_t size)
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

/* Returns the extent at `node` if it is a free one. */
static extent_t *free_at(sa2a_slab_t *slab, sa2a_list_t *node)
{
    extent_t *extent = sa2a_list_item(&slab->extents, node, offsetof(extent_t, node));
    return extent != NULL && extent->block.refs == 0 ? extent : NULL;
}

static void absorb(sa2a_pool_t *pool, extent_t *extent, extent_t *following)
{
    extent->block.size += following->block.size;
    sa2a_list_remove(&following->node);
    sa2a_cache_put(&pool->extents, following);
}

static void merge_and_bin(sa2a_pool_t *pool, extent_t *extent)
{
    sa2a_slab_t *slab = extent->block.slab;
    if (slab->retired)
        return;

    extent_t *after = free_at(slab, extent->node.next);
    if (after != NULL) {
        bin_remove(pool, after);
        absorb(pool, extent, after);
    }
    extent_t *before = free_at(slab, extent->node.prev);
    if (before != NULL) {
        bin_remove(pool, before);
        absorb(pool, before, extent);
        extent = before;
    }
    bin_add(pool, extent);
}

void sa2a_pool_retire(sa2a_slab_t *slab)
{
    if (slab->retired)
        return;
    slab->retired = true;
    SA2A_LIST_FOREACH (extent_t, extent, &slab->extents, node) {
        if (extent->block.refs == 0)
            bin_remove(slab->pool, extent);
    }
}

static void drop_slab(sa2a_pool_t *pool, sa2a_slab_t *slab)
{
    sa2a_pool_retire(slab);
    SA2A_LIST_FOREACH (extent_t, extent, &slab->extents, node)
        sa2a_cache_put(&pool->extents, extent);
    sa2a_list_remove(&slab->node);
    sa2a_gauge_sub(mapped_in(pool, slab->memory), slab->size);
    pool->hooks.dropping(pool->hooks.arg, slab);
    sa2a_slab_unref(slab);
}

static void release_block(sa2a_block_t *block)
{
    sa2a_slab_t *slab = block->slab;
    sa2a_pool_t *pool = slab->pool;
    sa2a_gauge_sub(used_in(pool, block->memory), block->size);
    block->unwritten = 0;
    merge_and_bin(pool, SA2A_CONTAINER_OF(block, extent_t, block));
    if (--slab->n_used == 0 && slab->retired)
        drop_slab(pool, slab);
}

/* Drops empty slabs that count in `mapped` until that is at most `keep`. */
static void drop_empty_slabs(sa2a_pool_t *pool, const sa2a_gauge_t *mapped, uint64_t keep)
{
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        if (slab->n_used == 0 && mapped_in(pool, slab->memory) == mapped && mapped->now > keep)
            drop_slab(pool, slab);
    }
}

static sa2a_status_t map_slab(sa2a_pool_t *pool, sa2a_memory_kind_t memory, size_t size,
                              sa2a_slab_t **slab_p)
{
    if (memory == SA2A_MEMORY_HOST)
        return sa2a_slab_create(size, pool->shareable, slab_p);
    if (memory == SA2A_MEMORY_DEVICE && pool->device_limit != 0 &&
        pool->device_mapped.now + size > pool->device_limit)
        return SA2A_FAIL(SA2A_ERR_NO_MEMORY,
                         "%zu more bytes would pass SA2A_CUDA_MEMORY_LIMIT of %s", size,
                         sa2a_size_text(pool->device_limit).text);
    return sa2a_device_create_slab(pool->device, memory, size, pool->shareable, slab_p);
}

static sa2a_status_t create_slab(sa2a_pool_t *pool, sa2a_memory_kind_t memory, size_t needed,
                                 sa2a_slab_t **slab_p)
{
    bool on_device = memory == SA2A_MEMORY_DEVICE;
    const sa2a_gauge_t *mapped = mapped_in(pool, memory);
    uint64_t limit = on_device ? pool->device_limit : pool->limit;
    size_t rounding = on_device ? pool->device->granularity : SLAB_ROUNDING;

    /* The pool doubles, which keeps the number of slabs and their descriptors small. */
    uint64_t step = sa2a_min(mapped->now, LARGEST_STEP);
    if (limit != 0)
        step = mapped->now < limit ? sa2a_min(step, limit / 8) : step / 8;
    size_t least = sa2a_align_up(needed, rounding);
    size_t size = sa2a_max(least, sa2a_align_up(sa2a_max(step, SMALLEST_SLAB), rounding));

    /* No empty slab can hold this block, so they are dropped to stay within the limit. */
    if (limit != 0)
        drop_empty_slabs(pool, mapped, sa2a_excess(limit, size));
    if (map_slab(pool, memory, size, slab_p) == SA2A_OK)
        return SA2A_OK;
    drop_empty_slabs(pool, mapped, 0);
    return map_slab(pool, memory, least, slab_p);
}

/* Adds a slab, and returns its single extent, which is in no bin. */
static SA2A_NOINLINE sa2a_status_t grow(sa2a_pool_t *pool, sa2a_memory_kind_t memory, size_t needed,
                                        extent_t **extent_p)
{
    extent_t *extent = sa2a_cache_get(&pool->extents, sizeof(*extent));
    if (extent == NULL)
        return SA2A_FAIL_NO_MEMORY("a block");
    sa2a_slab_t *slab;
    sa2a_status_t status = create_slab(pool, memory, needed, &slab);
    if (status != SA2A_OK) {
        sa2a_cache_put(&pool->extents, extent);
        return status;
    }

    slab->id = ++pool->n_slabs_made * SA2A_SLAB_ID_STRIDE + memory;
    slab->pool = pool;
    sa2a_list_append(&pool->slabs, &slab->node);
    sa2a_gauge_add(mapped_in(pool, memory), slab->size);
    extent->block =
        (sa2a_block_t){slab->base, slab->size, slab, 0, release_block, memory, slab->device};
    sa2a_list_init(&slab->extents);
    sa2a_list_append(&slab->extents, &extent->node);
    pool->hooks.added(pool->hooks.arg, slab);
    *extent_p = extent;
    return SA2A_OK;
}

static size_t whole_granules(size_t size)
{
    return sa2a_align_up(sa2a_max(size, 1), SA2A_POOL_GRANULE);
}

/* Frees the tail of an extent in use. Without memory to describe it, the tail stays attached. */
static void split(sa2a_pool_t *pool, extent_t *extent, size_t size)
{
    sa2a_block_t *block = &extent->block;
    extent_t *tail = size < block->size ? sa2a_cache_get(&pool->extents, sizeof(*tail)) : NULL;
    if (tail == NULL)
        return;
    tail->block = (sa2a_block_t){block->data + size, block->size - size, block->slab,  0,
                                 release_block,      block->memory,      block->device};
    block->size = size;
    sa2a_list_insert_after(&extent->node, &tail->node);
    merge_and_bin(pool, tail);
}

SA2A_NOINLINE sa2a_status_t sa2a_pool_alloc_in(sa2a_pool_t *pool, sa2a_memory_kind_t memory,
                                               size_t size, sa2a_block_t **block_p)
{
    assert(size < UINT64_C(1) << (SA2A_MAX_CHUNK_BITS + 2));
    size = whole_granules(size);
    extent_t *extent = find_free(&pool->heaps[memory], size);
    if (extent != NULL) {
        bin_remove(pool, extent);
    } else {
        sa2a_status_t status = grow(pool, memory, size, &extent);
        if (status != SA2A_OK)
            return status;
    }

    extent->block.refs = 1;
    extent->block.slab->n_used++;
    split(pool, extent, size);
    sa2a_gauge_add(used_in(pool, memory), extent->block.size);
    *block_p = &extent->block;
    return SA2A_OK;
}

SA2A_NOINLINE void sa2a_pool_shrink(sa2a_block_t *block, size_t size)
{
    assert(block->release == release_block);
    sa2a_pool_t *pool = block->slab->pool;
    size_t before = block->size;
    split(pool, SA2A_CONTAINER_OF(block, extent_t, block), whole_granules(size));
    sa2a_gauge_sub(used_in(pool, block->memory), before - block->size);
}

void sa2a_pool_init(sa2a_pool_t *pool, uint64_t limit, bool shareable, sa2a_pool_hooks_t hooks)
{
    *pool = (sa2a_pool_t){.limit = limit, .shareable = shareable, .hooks = hooks};
    sa2a_list_init(&pool->slabs);
}

void sa2a_pool_use_device(sa2a_pool_t *pool, sa2a_device_t *device, uint64_t limit)
{
    pool->device = device;
    pool->device_limit = limit;
}

void sa2a_pool_trim(sa2a_pool_t *pool)
{
    drop_empty_slabs(pool, &pool->mapped, 0);
    drop_empty_slabs(pool, &pool->device_mapped, 0);
    sa2a_cache_trim(&pool->extents);
}

sa2a_slab_t *sa2a_pool_find(sa2a_pool_t *pool, uint32_t id)
{
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        if (slab->id == id)
            return slab;
    }
    return NULL;
}
