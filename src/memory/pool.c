#include "memory/pool.h"

#include "memory/cuda/device.h"
#include "util/error.h"
#include "util/text.h"

#define SMALLEST_SLAB (256 * SA2A_KIB)
#define LARGEST_STEP (256 * SA2A_MIB)
#define SLAB_ROUNDING (64 * SA2A_KIB)

/* With no limit, the warm memory may be twice the most that was lately in use, and this much. */
#define WARM_ALLOWANCE (16 * SA2A_MIB)

/* An extent is a range of a slab. The count of its block says what it is, unless it is in use. */
#define WARM 0                  /* free, and in a bin of its kind of memory */
#define COLD SIZE_MAX           /* free whole pages that the system has, in a bin of `cold` */
#define WITHHELD (SIZE_MAX - 1) /* released, but a lost peer may still read it */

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

static sa2a_gauge_t *mapped_in(sa2a_pool_t *pool, sa2a_memory_kind_t memory)
{
    return memory == SA2A_MEMORY_DEVICE ? &pool->device_mapped : &pool->mapped;
}

static sa2a_gauge_t *used_in(sa2a_pool_t *pool, sa2a_memory_kind_t memory)
{
    return memory == SA2A_MEMORY_DEVICE ? &pool->device_used : &pool->used;
}

/* ---- Extents and bins ---- */

/* Each power of two has four bins. A bin holds the sizes from its own to the next bin's. */
static unsigned bin_of(size_t size)
{
    size_t granules = size / SA2A_POOL_GRANULE;
    if (granules < 4)
        return (unsigned)granules;
    unsigned order = sa2a_log2(granules);
    return 4 * (order - 2) + (unsigned)(granules >> (order - 2));
}

static void bin_add(sa2a_heap_t *heap, extent_t *extent)
{
    unsigned bin = bin_of(extent->block.size);
    extent->bin_next = heap->bins[bin];
    extent->bin_place = &heap->bins[bin];
    if (extent->bin_next != NULL)
        extent->bin_next->bin_place = &extent->bin_next;
    heap->bins[bin] = extent;
    heap->filled_bins[bin / 64] |= UINT64_C(1) << (bin % 64);
}

static void bin_remove(sa2a_heap_t *heap, extent_t *extent)
{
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

/* Returns the extent at `node` if it is WARM or COLD, as `state` says. */
static extent_t *free_at(sa2a_slab_t *slab, sa2a_list_t *node, size_t state)
{
    extent_t *extent = sa2a_list_item(&slab->extents, node, offsetof(extent_t, node));
    return extent != NULL && extent->block.refs == state ? extent : NULL;
}

static void absorb(sa2a_pool_t *pool, extent_t *extent, extent_t *following)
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

static extent_t *set_warm(sa2a_pool_t *pool, extent_t *extent)
{
    return set_free(pool, extent, WARM);
}

static void release_block(sa2a_block_t *block);

/* Divides an extent that is in no bin after `size` bytes, and returns the second part. Returns NULL
 * and changes nothing if there is no such part, or no memory to describe it. */
static SA2A_ALWAYS_INLINE extent_t *divide(sa2a_pool_t *pool, extent_t *extent, size_t size)
{
    sa2a_block_t *block = &extent->block;
    extent_t *tail = size < block->size ? sa2a_cache_get(&pool->extents, sizeof(*tail)) : NULL;
    if (tail == NULL)
        return NULL;
    tail->block = (sa2a_block_t){block->data + size, block->size - size, block->slab,  WARM,
                                 release_block,      block->memory,      block->device};
    tail->idle = extent->idle;
    block->size = size;
    sa2a_list_insert_after(&extent->node, &tail->node);
    return tail;
}

/* ---- Giving memory back ---- */

static void drop_slab(sa2a_pool_t *pool, sa2a_slab_t *slab)
{
    assert(slab->n_used == 0);
    pool->hooks.dropping(pool->hooks.arg, slab);

    /* The slab lasts while a peer maps it, so its pages are given back one range at a time. */
    bool on_host = slab->memory == SA2A_MEMORY_HOST;
    SA2A_LIST_FOREACH (extent_t, extent, &slab->extents, node) {
        const sa2a_block_t *block = &extent->block;
        if (block->refs == WARM && on_host) {
            pool->touched -= block->size;
            if (slab->fd >= 0 || slab->withheld != NULL)
                sa2a_slab_punch(slab, block->data, block->size);
        }
        if (block->refs != WITHHELD)
            bin_remove(block->refs == WARM ? &pool->heaps[slab->memory] : &pool->cold, extent);
        sa2a_cache_put(&pool->extents, extent);
    }
    sa2a_list_remove(&slab->node);
    sa2a_gauge_sub(mapped_in(pool, slab->memory), slab->size);
    sa2a_slab_unref(slab);
}

/* Drops empty slabs that count in `mapped` until that is at most `keep`. */
static void drop_empty_slabs(sa2a_pool_t *pool, const sa2a_gauge_t *mapped, uint64_t keep)
{
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        if (slab->n_used == 0 && mapped_in(pool, slab->memory) == mapped && mapped->now > keep)
            drop_slab(pool, slab);
    }
}

/* Gives back the whole pages among the last `len` bytes of a warm extent. A network card keeps the
 * pages that were registered with it, so such a slab can only be dropped whole. */
static void cool(sa2a_pool_t *pool, extent_t *extent, size_t len)
{
    sa2a_block_t *block = &extent->block;
    uintptr_t start = (uintptr_t)block->data, end = start + block->size;
    uintptr_t from = sa2a_page_up(end - sa2a_min(len, block->size)), to = sa2a_page_down(end);
    if (from >= to || block->slab->registration != NULL)
        return;

    sa2a_heap_t *heap = &pool->heaps[SA2A_MEMORY_HOST];
    bin_remove(heap, extent);
    extent->idle = 0;
    extent_t *tail = divide(pool, extent, to - start);
    extent_t *pages = from > start ? divide(pool, extent, from - start) : extent;
    if (pages == NULL || (tail == NULL && to < end)) {
        if (pages != NULL && pages != extent)
            absorb(pool, extent, pages);
        if (tail != NULL)
            absorb(pool, extent, tail);
        bin_add(heap, extent);
        return;
    }
    if (pages != extent)
        bin_add(heap, extent);
    if (tail != NULL)
        bin_add(heap, tail);

    /* A huge page may have reached into the cold neighbours, so they are included. */
    pool->touched -= to - from;
    pages = set_free(pool, pages, COLD);
    sa2a_slab_punch(pages->block.slab, pages->block.data, pages->block.size);
}

/* Cools the largest warm extents until no more than `keep` bytes are touched. */
static void cool_down_to(sa2a_pool_t *pool, uint64_t keep)
{
    const sa2a_heap_t *heap = &pool->heaps[SA2A_MEMORY_HOST];
    for (unsigned bin = SA2A_POOL_BINS; bin-- > bin_of(2 * sa2a_page_up(1));) {
        for (extent_t *extent = heap->bins[bin], *next; extent != NULL && pool->touched > keep;
             extent = next) {
            next = extent->bin_next;
            cool(pool, extent, sa2a_page_up(pool->touched - keep) + sa2a_page_up(1));
        }
    }
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        const extent_t *first = free_at(slab, slab->extents.next, COLD);
        if (slab->n_used == 0 && slab->memory == SA2A_MEMORY_HOST &&
            (pool->touched > keep || (first != NULL && first->block.size == slab->size)))
            drop_slab(pool, slab);
    }
}

/* Keeps the warm memory within its bound. Only touching more memory, or releasing blocks under a
 * limit, can pass that bound, and this sets the point at which the second would. */
static SA2A_COLD void bound_warm_memory(sa2a_pool_t *pool)
{
    uint64_t used = pool->used.now, spare = pool->limit / 4 + SA2A_MIB;
    uint64_t most = 2 * sa2a_max(pool->used.peak, pool->last_period_peak) + WARM_ALLOWANCE;
    if (pool->limit != 0)
        most = sa2a_min(most, sa2a_max(pool->limit, used + spare));

    /* Going under the bound leaves room, so that the next block does not pass it again. */
    if (pool->touched > most)
        cool_down_to(pool, most - sa2a_min(spare, most - used) / 2);
    pool->check_below = 0;
    if (pool->limit != 0 && pool->touched > pool->limit)
        pool->check_below =
            sa2a_min(sa2a_excess(pool->touched, spare), sa2a_excess(used, spare / 8));
}

void sa2a_pool_reap(sa2a_pool_t *pool)
{
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        uint64_t reader = 0;
        bool reads = false;
        for (extent_t **place = &slab->withheld, *extent; (extent = *place) != NULL;) {
            if (extent->reader != reader)
                reads = sa2a_slab_is_mapped_by(slab, reader = extent->reader);
            if (reads) {
                place = &extent->next;
                continue;
            }
            *place = extent->next;
            pool->touched += slab->memory == SA2A_MEMORY_HOST ? extent->block.size : 0;
            set_warm(pool, extent);
        }
        if (slab->withheld != NULL && slab->n_used == 0)
            drop_slab(pool, slab);
    }
    bound_warm_memory(pool);
}

/* Gives back the idle end of each warm extent, or with `all` the whole of it. */
static void cool_each(sa2a_pool_t *pool, bool all)
{
    const sa2a_heap_t *heap = &pool->heaps[SA2A_MEMORY_HOST];
    for (unsigned bin = bin_of(sa2a_page_up(1)); bin < SA2A_POOL_BINS; bin++) {
        for (extent_t *extent = heap->bins[bin], *next; extent != NULL; extent = next) {
            next = extent->bin_next;
            cool(pool, extent, all ? SIZE_MAX : extent->idle);
        }
    }
}

bool sa2a_pool_fade(sa2a_pool_t *pool)
{
    sa2a_pool_reap(pool);
    cool_each(pool, false);
    bool slabs_remain = false;
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        if (slab->memory != SA2A_MEMORY_HOST)
            continue;
        bool unused = slab->n_used == 0;
        SA2A_LIST_FOREACH (extent_t, extent, &slab->extents, node) {
            if (extent->block.refs == WARM) {
                unused &= extent->idle >= extent->block.size;
                extent->idle = extent->block.size;
            }
        }

        /* The system refused this one a descriptor, and may give its successor one. */
        unused |= slab->n_used == 0 && pool->shareable && slab->fd < 0;
        if (unused)
            drop_slab(pool, slab);
        slabs_remain |= !unused;
    }

    pool->earlier_peak = sa2a_pool_used(pool).peak;
    pool->last_period_peak = pool->used.peak;
    pool->used.peak = pool->used.now;
    return slabs_remain;
}

void sa2a_pool_trim(sa2a_pool_t *pool)
{
    sa2a_pool_reap(pool);
    drop_empty_slabs(pool, &pool->mapped, 0);
    drop_empty_slabs(pool, &pool->device_mapped, 0);
    cool_each(pool, true);

    /* A huge page may have reached past the last block of a slab. */
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        const extent_t *last = free_at(slab, slab->extents.prev, COLD);
        if (last != NULL && slab->registration == NULL)
            sa2a_slab_punch(slab, last->block.data, last->block.size);
    }
    sa2a_cache_trim(&pool->extents);
}

void sa2a_pool_close(sa2a_pool_t *pool)
{
    pool->limit = 1;
    sa2a_pool_trim(pool);
}

/* ---- Releasing blocks, whole or in part ---- */

static void release_block(sa2a_block_t *block)
{
    sa2a_pool_t *pool = block->slab->pool;
    sa2a_gauge_sub(used_in(pool, block->memory), block->size);
    block->slab->n_used--;
    block->unwritten = 0;
    set_warm(pool, SA2A_CONTAINER_OF(block, extent_t, block));
    if (SA2A_UNLIKELY(pool->used.now < pool->check_below))
        bound_warm_memory(pool);
}

static void release_extent(sa2a_pool_t *pool, extent_t *extent, uint64_t reader)
{
    sa2a_block_t *block = &extent->block;
    sa2a_gauge_sub(used_in(pool, block->memory), block->size);
    block->release = release_block;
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
        bound_warm_memory(pool);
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
        bound_warm_memory(pool);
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

    /* No empty slab can hold this block, so they are dropped to stay within the limit. */
    if (limit != 0)
        drop_empty_slabs(pool, mapped, sa2a_excess(limit, size));
    if (map_slab(pool, memory, size, slab_p) == SA2A_OK)
        return SA2A_OK;
    drop_empty_slabs(pool, mapped, 0);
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
    *extent = (extent_t){{slab->base, slab->size, slab, 0, release_block, memory, slab->device}};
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
    if (rest != NULL) {
        rest->block.refs = COLD;
        bin_add(&pool->cold, rest);
    }
    pool->touched += cold->block.size;
    cold->idle = 0;
    return set_warm(pool, cold);
}

/* ---- Allocating ---- */

static size_t whole_granules(size_t size)
{
    return sa2a_align_up(sa2a_max(size, 1), SA2A_POOL_GRANULE);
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
    extent->idle = 0;
    extent->block.refs = 1;
    extent->block.slab->n_used++;
    sa2a_gauge_add(used_in(pool, memory), extent->block.size);
    return &extent->block;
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
    bound_warm_memory(pool);
    return SA2A_OK;
}

SA2A_NOINLINE sa2a_status_t sa2a_pool_alloc_between(sa2a_pool_t *pool, sa2a_memory_kind_t memory,
                                                    size_t least, size_t size,
                                                    sa2a_block_t **block_p)
{
    assert(least <= size && size < UINT64_C(1) << (SA2A_MAX_CHUNK_BITS + 2));
    size = whole_granules(size);
    extent_t *extent = find_free(&pool->heaps[memory], least);
    if (SA2A_UNLIKELY(extent == NULL))
        return alloc_slowly(pool, memory, size, block_p);
    *block_p = take(pool, memory, extent, size);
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
        bound_warm_memory(pool);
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
