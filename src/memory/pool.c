#include "memory/cuda/device.h"
#include "memory/extent.h"
#include "util/error.h"
#include "util/text.h"

#define SMALLEST_SLAB (256 * SA2A_KIB)
#define LARGEST_STEP (256 * SA2A_MIB)
#define SLAB_ROUNDING (64 * SA2A_KIB)

static sa2a_gauge_t *used_in(sa2a_pool_t *pool, sa2a_memory_kind_t memory)
{
    return memory == SA2A_MEMORY_DEVICE ? &pool->device_used : &pool->used;
}

/* ---- Releasing blocks, whole or in part ---- */

static bool may_be_spare(sa2a_memory_kind_t memory, size_t size)
{
    return memory == SA2A_MEMORY_HOST && size <= SA2A_POOL_SPARE_MAX;
}

static void add_spare(sa2a_pool_t *pool, extent_t *extent)
{
    extent_t **spares = &pool->spares[extent->block.size / SA2A_POOL_GRANULE];
    extent->block.refs = SPARE;
    extent->bin_next = *spares;
    *spares = extent;
    if (SA2A_UNLIKELY(++pool->n_spares > SA2A_POOL_SPARES))
        sa2a_pool_merge_spares(pool);
}

static SA2A_NOINLINE void merge(sa2a_pool_t *pool, extent_t *extent)
{
    set_warm(pool, extent);
}

static void release_block(sa2a_block_t *block)
{
    sa2a_pool_t *pool = block->slab->pool;
    extent_t *extent = SA2A_CONTAINER_OF(block, extent_t, block);
    sa2a_gauge_sub(used_in(pool, block->memory), block->size);
    block->slab->n_used--;
    block->unwritten = 0;
    if (may_be_spare(block->memory, block->size))
        add_spare(pool, extent);
    else
        merge(pool, extent);
    if (SA2A_UNLIKELY(pool->used.now < pool->check_below))
        sa2a_pool_bound_warm_memory(pool);
}

static void release_extent(sa2a_pool_t *pool, extent_t *extent, uint64_t reader)
{
    sa2a_block_t *block = &extent->block;
    sa2a_gauge_sub(used_in(pool, block->memory), block->size);
    block->unwritten = 0;
    if (reader == 0) {
        set_warm(pool, extent);
        return;
    }
    pool->touched -= block->memory == SA2A_MEMORY_HOST ? block->size : 0;
    block->refs = WITHHELD;
    extent->reader = reader;
    extent->next = block->slab->withheld;
    block->slab->withheld = extent;
}

/* Releases a block that has been cut or withheld. One that has been cut is in no slab's list: it
 * only leads the pieces that are left. */
static void release_specially(sa2a_block_t *block)
{
    sa2a_pool_t *pool = block->slab->pool;
    extent_t *extent = SA2A_CONTAINER_OF(block, extent_t, block);
    block->slab->n_used--;
    if (sa2a_list_empty(&extent->node)) {
        for (extent_t *piece = extent->next, *next; piece != NULL; piece = next) {
            next = piece->next;
            release_extent(pool, piece, extent->reader);
        }
        sa2a_cache_put(&pool->extents, extent);
    } else {
        release_extent(pool, extent, extent->reader);
    }
    if (pool->used.now < pool->check_below)
        sa2a_pool_bound_warm_memory(pool);
}

static extent_t *make_special(sa2a_block_t *block)
{
    assert(sa2a_pool_owns(block));
    extent_t *extent = SA2A_CONTAINER_OF(block, extent_t, block);
    if (block->release == release_block) {
        block->release = release_specially;
        extent->next = NULL;
        extent->reader = 0;
    }
    return extent;
}

bool sa2a_pool_owns(const sa2a_block_t *block)
{
    return block->release == release_block || block->release == release_specially;
}

void sa2a_pool_withhold(sa2a_block_t *block, uint64_t reader)
{
    extent_t *extent = make_special(block);
    bool alone = extent->reader == 0 || extent->reader == reader ||
                 !sa2a_slab_is_mapped_by(block->slab, extent->reader);
    extent->reader = alone ? reader : SA2A_READER_UNKNOWN;
}

/* Divides a piece at `offset` in its slab, if that is inside it. */
static void divide_piece(sa2a_pool_t *pool, extent_t *piece, size_t offset)
{
    size_t size = sa2a_excess(offset, (size_t)(piece->block.data - piece->block.slab->base));
    extent_t *tail = size > 0 ? divide(pool, piece, size) : NULL;
    if (tail != NULL) {
        tail->block.refs = 1;
        tail->next = piece->next;
        piece->next = tail;
    }
}

void sa2a_pool_cut(sa2a_block_t *block, const uint8_t *data, size_t len)
{
    sa2a_slab_t *slab = block->slab;
    sa2a_pool_t *pool = slab->pool;
    extent_t *lead = make_special(block);
    if (lead->reader != 0)
        return;
    if (!sa2a_list_empty(&lead->node)) {
        extent_t *piece = sa2a_cache_get(&pool->extents, sizeof(*piece));
        if (piece == NULL)
            return;
        *piece = *lead;
        sa2a_list_insert_after(&lead->node, &piece->node);
        sa2a_list_remove(&lead->node);
        lead->next = piece;
    }

    size_t from = sa2a_align_up((size_t)(data - slab->base), SA2A_POOL_GRANULE);
    size_t to = ((size_t)(data - slab->base) + len) / SA2A_POOL_GRANULE * SA2A_POOL_GRANULE;
    for (extent_t **place = &lead->next, *piece;
         from < to && (piece = *place) != NULL && piece->block.data < slab->base + to;) {
        size_t start = (size_t)(piece->block.data - slab->base);
        divide_piece(pool, piece, start < from ? from : to);
        if (start < from || start + piece->block.size > to) {
            place = &piece->next;
            continue;
        }
        *place = piece->next;
        block->size -= piece->block.size;
        release_extent(pool, piece, 0);
    }
    if (pool->used.now < pool->check_below)
        sa2a_pool_bound_warm_memory(pool);
}

/* ---- Growing ---- */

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

    /* Pages that are never touched cost nothing, and let a slightly larger block reuse the rest. */
    if (limit == 0 && memory == SA2A_MEMORY_HOST)
        step = sa2a_max(step, least + least / 8);
    size_t size = sa2a_max(least, sa2a_align_up(sa2a_max(step, SMALLEST_SLAB), rounding));

    /* No empty slab can hold this block, so they are dropped to stay within the limit. A new slab
     * of plain memory has no pages yet, so for that they can go afterwards. */
    uint64_t keep = limit != 0 ? sa2a_excess(limit, size) : UINT64_MAX;
    if (memory != SA2A_MEMORY_HOST)
        sa2a_pool_drop_empty_slabs(pool, mapped, keep, true);
    if (map_slab(pool, memory, size, slab_p) == SA2A_OK) {
        sa2a_pool_drop_empty_slabs(pool, mapped, keep, false);
        return SA2A_OK;
    }
    sa2a_pool_drop_empty_slabs(pool, mapped, 0, true);
    return map_slab(pool, memory, least, slab_p);
}

/* Adds a slab, and returns its single extent. Pinned and device memory are never cold. */
static sa2a_status_t grow(sa2a_pool_t *pool, sa2a_memory_kind_t memory, size_t needed,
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
    *extent = (extent_t){{slab->base, slab->size, slab, 0, NULL, memory, slab->device}};
    sa2a_list_init(&slab->extents);
    sa2a_list_append(&slab->extents, &extent->node);
    pool->hooks.added(pool->hooks.arg, slab);
    *extent_p = memory == SA2A_MEMORY_HOST ? set_free(pool, extent, COLD) : set_warm(pool, extent);
    return SA2A_OK;
}

/* Returns the bytes that a block which starts in the warm extent before `cold` can have of that. */
static size_t warm_before(const extent_t *cold)
{
    const extent_t *before = free_at(cold->block.slab, cold->node.prev, WARM);
    return before != NULL ? before->block.size : 0;
}

/* Finds a cold extent for a block. The end of a slab is best, if the block can start warm there. */
static extent_t *find_cold(sa2a_pool_t *pool, size_t size)
{
    extent_t *best = NULL;
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        extent_t *last = free_at(slab, slab->extents.prev, COLD);
        if (last != NULL && warm_before(last) + last->block.size >= size &&
            warm_before(last) > (best != NULL ? warm_before(best) : sa2a_page_up(1)))
            best = last;
    }
    return best != NULL ? best : find_free(&pool->cold, size);
}

/* Turns enough of a cold extent warm for a block, and returns the warm extent that results. */
static extent_t *warm_up(sa2a_pool_t *pool, extent_t *cold, size_t size)
{
    bin_remove(&pool->cold, cold);
    extent_t *rest =
        divide(pool, cold, sa2a_page_up(sa2a_max(sa2a_excess(size, warm_before(cold)), 1)));
    return warm_part(pool, cold, rest);
}

/* ---- Allocating ---- */

static size_t whole_granules(size_t size)
{
    return sa2a_align_up(sa2a_max(size, 1), SA2A_POOL_GRANULE);
}

/* Makes a block of an extent that is in no bin. */
static sa2a_block_t *use(sa2a_pool_t *pool, sa2a_memory_kind_t memory, extent_t *extent)
{
    extent->idle = 0;
    extent->block.refs = 1;
    extent->block.release = release_block;
    extent->block.slab->n_used++;
    sa2a_gauge_add(used_in(pool, memory), extent->block.size);
    return &extent->block;
}

/* Makes a block of a warm extent's first `size` bytes. If there is no memory to describe the rest,
 * the block has that too. */
static SA2A_ALWAYS_INLINE sa2a_block_t *take(sa2a_pool_t *pool, sa2a_memory_kind_t memory,
                                             extent_t *extent, size_t size)
{
    bin_remove(&pool->heaps[memory], extent);
    extent_t *rest = divide(pool, extent, size);
    if (rest != NULL)
        bin_add(&pool->heaps[memory], rest);
    return use(pool, memory, extent);
}

static SA2A_COLD sa2a_status_t alloc_slowly(sa2a_pool_t *pool, sa2a_memory_kind_t memory,
                                            size_t size, sa2a_block_t **block_p)
{
    extent_t *extent = memory == SA2A_MEMORY_HOST ? find_cold(pool, size) : NULL;
    if (extent == NULL) {
        sa2a_pool_reap(pool);
        extent = find_free(&pool->heaps[memory], size);
    }
    sa2a_status_t status = extent == NULL ? grow(pool, memory, size, &extent) : SA2A_OK;
    if (status != SA2A_OK)
        return status;
    if (extent->block.refs == COLD)
        extent = warm_up(pool, extent, size);
    *block_p = take(pool, memory, extent, size);
    sa2a_pool_bound_warm_memory(pool);
    return SA2A_OK;
}

static SA2A_NOINLINE sa2a_status_t alloc_from_heap(sa2a_pool_t *pool, sa2a_memory_kind_t memory,
                                                   size_t least, size_t size,
                                                   sa2a_block_t **block_p)
{
    extent_t *extent = find_free(&pool->heaps[memory], least);
    if (SA2A_UNLIKELY(extent == NULL && pool->n_spares > 0)) {
        sa2a_pool_merge_spares(pool);
        extent = find_free(&pool->heaps[memory], least);
    }
    if (SA2A_UNLIKELY(extent == NULL))
        return alloc_slowly(pool, memory, size, block_p);
    *block_p = take(pool, memory, extent, size);
    return SA2A_OK;
}

sa2a_status_t sa2a_pool_alloc_between(sa2a_pool_t *pool, sa2a_memory_kind_t memory, size_t least,
                                      size_t size, sa2a_block_t **block_p)
{
    assert(least <= size && size < UINT64_C(1) << (SA2A_MAX_CHUNK_BITS + 2));
    size = whole_granules(size);
    extent_t *spare = may_be_spare(memory, size) ? pool->spares[size / SA2A_POOL_GRANULE] : NULL;
    if (spare == NULL)
        return alloc_from_heap(pool, memory, least, size, block_p);
    pool->spares[size / SA2A_POOL_GRANULE] = spare->bin_next;
    pool->n_spares--;
    *block_p = use(pool, memory, spare);
    return SA2A_OK;
}

SA2A_NOINLINE void sa2a_pool_shrink(sa2a_block_t *block, size_t size)
{
    assert(block->release == release_block);
    sa2a_pool_t *pool = block->slab->pool;
    extent_t *tail = divide(pool, SA2A_CONTAINER_OF(block, extent_t, block), whole_granules(size));
    if (tail == NULL)
        return;
    sa2a_gauge_sub(used_in(pool, block->memory), tail->block.size);
    set_warm(pool, tail);
    if (SA2A_UNLIKELY(pool->used.now < pool->check_below))
        sa2a_pool_bound_warm_memory(pool);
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

uint64_t sa2a_pool_resident(sa2a_pool_t *pool)
{
    uint64_t bytes = 0;
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node)
        bytes += sa2a_slab_resident(slab);
    return bytes;
}

sa2a_slab_t *sa2a_pool_find(sa2a_pool_t *pool, uint32_t id)
{
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        if (slab->id == id)
            return slab;
    }
    return NULL;
}
