#include "memory/pool.h"

#include "util/error.h"

#define SMALLEST_SLAB (256 * SA2A_KIB)
#define LARGEST_STEP (256 * SA2A_MIB)
#define SLAB_ROUNDING (64 * SA2A_KIB)

/* A stretch of a slab. It is free while its block has no reference, and then in a bin, unless the
 * slab is retired. */
typedef struct sa2a_extent {
    sa2a_block_t block;
    sa2a_list_t node;
    struct sa2a_extent *bin_next;
    struct sa2a_extent **bin_place; /* what points to it */
} extent_t;

/* Four bins to each doubling. A bin holds sizes from its own up to the next one's. */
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
    unsigned bin = bin_of(extent->block.size);
    extent->bin_next = pool->bins[bin];
    extent->bin_place = &pool->bins[bin];
    if (extent->bin_next != NULL)
        extent->bin_next->bin_place = &extent->bin_next;
    pool->bins[bin] = extent;
    pool->filled_bins[bin / 64] |= UINT64_C(1) << (bin % 64);
}

static void bin_remove(sa2a_pool_t *pool, extent_t *extent)
{
    unsigned bin = bin_of(extent->block.size);
    *extent->bin_place = extent->bin_next;
    if (extent->bin_next != NULL)
        extent->bin_next->bin_place = extent->bin_place;
    if (pool->bins[bin] == NULL)
        pool->filled_bins[bin / 64] &= ~(UINT64_C(1) << (bin % 64));
}

static extent_t *find_free(const sa2a_pool_t *pool, size_t size)
{
    /* Only some of the size's own bin are large enough, but the exact fits are there. */
    unsigned bin = bin_of(size);
    extent_t *extent = pool->bins[bin];
    for (int tries = 0; extent != NULL && tries < 8; tries++, extent = extent->bin_next) {
        if (extent->block.size >= size)
            return extent;
    }
    for (bin++; bin < SA2A_POOL_BINS; bin = (bin | 63) + 1) {
        uint64_t filled = pool->filled_bins[bin / 64] >> (bin % 64);
        if (filled != 0)
            return pool->bins[bin + (unsigned)__builtin_ctzll(filled)];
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
    sa2a_gauge_sub(&pool->mapped, slab->size);
    pool->hooks.dropping(pool->hooks.arg, slab);
    sa2a_slab_unref(slab);
}

static void release_block(sa2a_block_t *block)
{
    sa2a_slab_t *slab = block->slab;
    sa2a_pool_t *pool = slab->pool;
    sa2a_gauge_sub(&pool->used, block->size);
    merge_and_bin(pool, SA2A_CONTAINER_OF(block, extent_t, block));
    if (--slab->n_used == 0 && slab->retired)
        drop_slab(pool, slab);
}

/* Drops empty slabs until at most `keep` bytes are mapped. */
static void drop_empty_slabs(sa2a_pool_t *pool, uint64_t keep)
{
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        if (slab->n_used == 0 && pool->mapped.now > keep)
            drop_slab(pool, slab);
    }
}

static sa2a_status_t create_slab(sa2a_pool_t *pool, size_t needed, sa2a_slab_t **slab_p)
{
    /* Doubling keeps slabs, and so descriptors and offers, few. Untouched pages cost nothing. */
    uint64_t step = sa2a_min(pool->mapped.now, LARGEST_STEP);
    if (pool->limit != 0 && pool->mapped.now < pool->limit)
        step = sa2a_min(step, pool->limit / 8);
    else if (pool->limit != 0)
        step /= 8;
    size_t least = sa2a_align_up(needed, SLAB_ROUNDING);
    size_t size = sa2a_max(least, sa2a_align_up(sa2a_max(step, SMALLEST_SLAB), SLAB_ROUNDING));

    /* Empty slabs are all too small for this block, so they go before the limit does. */
    if (pool->limit != 0)
        drop_empty_slabs(pool, sa2a_excess(pool->limit, size));
    if (sa2a_slab_create(size, pool->shareable, slab_p) == SA2A_OK)
        return SA2A_OK;
    drop_empty_slabs(pool, 0);
    return sa2a_slab_create(least, pool->shareable, slab_p);
}

/* Adds a slab, and gives its one extent, which is in no bin. */
static SA2A_NOINLINE sa2a_status_t grow(sa2a_pool_t *pool, size_t needed, extent_t **extent_p)
{
    extent_t *extent = sa2a_cache_get(&pool->extents, sizeof(*extent));
    if (extent == NULL)
        return SA2A_FAIL_NO_MEMORY("a block");
    sa2a_slab_t *slab;
    sa2a_status_t status = create_slab(pool, needed, &slab);
    if (status != SA2A_OK) {
        sa2a_cache_put(&pool->extents, extent);
        return status;
    }

    slab->id = ++pool->last_id;
    slab->pool = pool;
    sa2a_list_append(&pool->slabs, &slab->node);
    sa2a_gauge_add(&pool->mapped, slab->size);
    extent->block = (sa2a_block_t){slab->base, slab->size, slab, .release = release_block};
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
    tail->block = (sa2a_block_t){block->data + size, block->size - size, block->slab,
                                 .release = release_block};
    block->size = size;
    sa2a_list_insert_after(&extent->node, &tail->node);
    merge_and_bin(pool, tail);
}

sa2a_status_t sa2a_pool_alloc(sa2a_pool_t *pool, size_t size, sa2a_block_t **block_p)
{
    assert(size < UINT64_C(1) << (SA2A_MAX_CHUNK_BITS + 2));
    size = whole_granules(size);
    extent_t *extent = find_free(pool, size);
    if (extent != NULL) {
        bin_remove(pool, extent);
    } else {
        sa2a_status_t status = grow(pool, size, &extent);
        if (status != SA2A_OK)
            return status;
    }

    extent->block.refs = 1;
    extent->block.slab->n_used++;
    split(pool, extent, size);
    sa2a_gauge_add(&pool->used, extent->block.size);
    *block_p = &extent->block;
    return SA2A_OK;
}

void sa2a_pool_shrink(sa2a_block_t *block, size_t size)
{
    sa2a_pool_t *pool = block->slab->pool;
    size_t before = block->size;
    split(pool, SA2A_CONTAINER_OF(block, extent_t, block), whole_granules(size));
    sa2a_gauge_sub(&pool->used, before - block->size);
}

void sa2a_pool_init(sa2a_pool_t *pool, uint64_t limit, bool shareable, sa2a_pool_hooks_t hooks)
{
    *pool = (sa2a_pool_t){.limit = limit, .shareable = shareable, .hooks = hooks};
    sa2a_list_init(&pool->slabs);
}

void sa2a_pool_trim(sa2a_pool_t *pool)
{
    drop_empty_slabs(pool, 0);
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
