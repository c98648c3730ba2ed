/* How much of a pool is warm. It takes new memory in huge pages, and gives memory back past its
 * bound, after an idle time, and on a trim. */
#include "memory/extent.h"

#include <stdlib.h>

/* With no limit, the warm memory may be twice the most that was lately in use, and this much. */
#define WARM_ALLOWANCE (16 * SA2A_MIB)

/* The thread that supplies pages may be the one that answers peers, so it must not take long. And a
 * very large block is often a generous bound, most of which is never written. */
#define LARGEST_SUPPLY (64 * SA2A_MIB)

/* Each supply interrupts other processors, and comes too late for the first bytes that a transport
 * receives. So a growing pool supplies a quarter more than it has, up to this much. A shuffle's
 * bound on its resident memory has no room for more. */
#define LARGEST_LEAD SA2A_HUGE_PAGE

void sa2a_pool_merge_spares(sa2a_pool_t *pool)
{
    for (size_t i = 0; pool->n_spares > 0; i++) {
        for (extent_t *spare; (spare = pool->spares[i]) != NULL; pool->n_spares--) {
            pool->spares[i] = spare->bin_next;
            set_warm(pool, spare);
        }
    }
}

/* ---- Punching holes. That takes milliseconds, so it is done without the lock. ---- */

typedef struct punch {
    sa2a_slow_work_t work;
    sa2a_slab_t *slab;
    extent_t *extent; /* is gone once the slab has been dropped */
    uint8_t *data;
    size_t len;
} punch_t;

static void drop_slab(sa2a_pool_t *pool, sa2a_slab_t *slab, bool at_once);

static void run_punch(sa2a_slow_work_t *work)
{
    const punch_t *punch = SA2A_CONTAINER_OF(work, punch_t, work);
    sa2a_slab_punch(punch->slab, punch->data, punch->len);
}

static void finish_punch(sa2a_slow_work_t *work)
{
    punch_t *punch = SA2A_CONTAINER_OF(work, punch_t, work);
    sa2a_slab_t *slab = punch->slab;
    sa2a_pool_t *pool = slab->pool;
    if (pool != NULL && slab->registration != NULL)
        punch->extent->block.refs = STALE;
    else if (pool != NULL && set_free(pool, punch->extent, COLD)->block.size == slab->size &&
             slab->n_used == 0) /* a block that has been cut to nothing still names its slab */
        drop_slab(pool, slab, true);
    sa2a_slab_unref(slab);
    free(punch);
}

/* Returns false if there is no memory to describe the work. */
static bool punch_later(sa2a_slab_t *slab, extent_t *extent, uint8_t *data, size_t len)
{
    punch_t *punch = malloc(sizeof(*punch));
    if (punch == NULL)
        return false;
    *punch = (punch_t){{.run = run_punch, .finish = finish_punch}, slab, extent, data, len};
    slab->refs++;
    slab->pool->hooks.defer(slab->pool->hooks.arg, &punch->work);
    return true;
}

/* Makes an extent cold that is in no bin. */
static void punch_out(sa2a_pool_t *pool, extent_t *extent)
{
    sa2a_block_t *block = &extent->block;
    block->refs = COOLING;
    if (!punch_later(block->slab, extent, block->data, block->size)) {
        sa2a_slab_punch(block->slab, block->data, block->size);
        set_free(pool, extent, COLD);
    }
}

/* Until a slab is first punched it may have huge pages, and one may reach into its cold end. */
static void end_huge_pages(sa2a_pool_t *pool, sa2a_slab_t *slab)
{
    extent_t *last = free_at(slab, slab->extents.prev, COLD);
    if (!slab->punched && last != NULL) {
        bin_remove(&pool->cold, last);
        punch_out(pool, last);
    }
    slab->punched = true;
}

/* ---- Supplying huge pages, which is also done without the lock ---- */

typedef struct supply {
    sa2a_slow_work_t work;
    sa2a_slab_t *slab;
    size_t from, to;
} supply_t;

static void run_supply(sa2a_slow_work_t *work)
{
    const supply_t *supply = SA2A_CONTAINER_OF(work, supply_t, work);
    sa2a_slab_supply(supply->slab, supply->slab->base + supply->from, supply->to - supply->from);
}

static void finish_supply(sa2a_slow_work_t *work)
{
    supply_t *supply = SA2A_CONTAINER_OF(work, supply_t, work);
    sa2a_slab_unref(supply->slab);
    free(supply);
}

/* Turns the first `len` bytes of a cold extent warm. Returns false if that cannot be described. */
static bool warm_front(sa2a_pool_t *pool, extent_t *cold, size_t len)
{
    bin_remove(&pool->cold, cold);
    extent_t *rest = divide(pool, cold, len);
    if (cold->block.size > len) {
        bin_add(&pool->cold, cold);
        return false;
    }
    warm_part(pool, cold, rest);
    return true;
}

/* Until a slab is first punched, only its end is cold. This supplies what has left that end since
 * the last call. More becomes warm, up to the end of a huge page, if that keeps within `most`. */
static void supply_new_memory(sa2a_pool_t *pool, sa2a_slab_t *slab, uint64_t most)
{
    extent_t *cold = free_at(slab, slab->extents.prev, COLD);
    size_t n_cold = cold != NULL ? cold->block.size : 0;
    if (slab->unsupplied <= n_cold || slab->punched || slab->registration != NULL)
        return;
    size_t from = sa2a_align_up(slab->size - slab->unsupplied, SA2A_HUGE_PAGE);
    size_t edge = slab->size - n_cold;
    size_t more = sa2a_min(pool->touched / 4, LARGEST_LEAD) + SA2A_HUGE_PAGE - 1;
    size_t to = edge + sa2a_min(more, sa2a_min(n_cold, sa2a_excess(most, pool->touched)));
    to -= to % SA2A_HUGE_PAGE;
    if (to > edge && !warm_front(pool, cold, to - edge))
        to = edge - edge % SA2A_HUGE_PAGE;
    slab->unsupplied = slab->size - sa2a_max(to, edge);

    to = sa2a_min(to, from + LARGEST_SUPPLY);
    supply_t *supply = from < to ? malloc(sizeof(*supply)) : NULL;
    if (supply == NULL)
        return;
    *supply = (supply_t){{.run = run_supply, .finish = finish_supply}, slab, from, to};
    slab->refs++;
    pool->hooks.defer(pool->hooks.arg, &supply->work);
}

/* ---- Whole slabs ---- */

static void punch_dropped(sa2a_slab_t *slab, uint8_t *data, size_t len, bool at_once)
{
    if (slab->memory == SA2A_MEMORY_HOST && (at_once || !punch_later(slab, NULL, data, len)))
        sa2a_slab_punch(slab, data, len);
}

static void drop_slab(sa2a_pool_t *pool, sa2a_slab_t *slab, bool at_once)
{
    assert(slab->n_used == 0);
    pool->hooks.dropping(pool->hooks.arg, slab);
    if (slab->registration != NULL)
        pool->hooks.deregister(pool->hooks.arg, slab);
    sa2a_pool_merge_spares(pool);

    /* The slab lasts while a peer maps it, so its pages are punched out first. */
    if (slab->withheld == NULL)
        punch_dropped(slab, slab->base, slab->size, at_once);
    SA2A_LIST_FOREACH (extent_t, extent, &slab->extents, node) {
        const sa2a_block_t *block = &extent->block;
        if (block->refs == WARM && slab->memory == SA2A_MEMORY_HOST)
            pool->touched -= block->size;
        if (block->refs == WARM && slab->withheld != NULL)
            punch_dropped(slab, block->data, block->size, at_once);
        if (block->refs == WARM || block->refs == COLD)
            bin_remove(block->refs == WARM ? &pool->heaps[slab->memory] : &pool->cold, extent);
        sa2a_cache_put(&pool->extents, extent);
    }
    sa2a_list_remove(&slab->node);
    sa2a_gauge_sub(mapped_in(pool, slab->memory), slab->size);
    slab->pool = NULL;
    sa2a_slab_unref(slab);
}

void sa2a_pool_drop_empty_slabs(sa2a_pool_t *pool, const sa2a_gauge_t *mapped, uint64_t keep,
                                bool at_once)
{
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        if (slab->n_used == 0 && mapped_in(pool, slab->memory) == mapped && mapped->now > keep)
            drop_slab(pool, slab, at_once);
    }
}

/* Undoes a slab's registration unless a transfer needs it. The next transfer registers it again. */
static void deregister(sa2a_pool_t *pool, sa2a_slab_t *slab)
{
    if (slab->registration == NULL || slab->memory != SA2A_MEMORY_HOST ||
        slab->n_transfers_begun != slab->n_transfers_ended)
        return;
    pool->hooks.deregister(pool->hooks.arg, slab);

    /* Registering may have brought every page into memory. */
    slab->unsupplied = 0;
    for (sa2a_list_t *node = slab->extents.next; node != &slab->extents; node = node->next) {
        extent_t *extent = SA2A_CONTAINER_OF(node, extent_t, node);
        if (extent->block.refs == COLD)
            bin_remove(&pool->cold, extent);
        else if (extent->block.refs != STALE)
            continue;
        pool->touched += extent->block.size;
        extent->idle = extent->block.size;
        node = &set_warm(pool, extent)->node;
    }
}

/* ---- Warm ranges ---- */

/* Gives back the whole pages among the last `len` bytes of a warm extent. A network card keeps the
 * pages that were registered with it, so a registered slab gives none back. */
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

    sa2a_slab_t *slab = pages->block.slab;
    pool->touched -= to - from;
    punch_out(pool, pages);
    end_huge_pages(pool, slab);
}

/* Cools the largest warm extents until no more than `keep` bytes are touched. */
static void cool_down_to(sa2a_pool_t *pool, uint64_t keep)
{
    sa2a_pool_merge_spares(pool);
    const sa2a_heap_t *heap = &pool->heaps[SA2A_MEMORY_HOST];
    for (unsigned bin = SA2A_POOL_BINS; bin-- > bin_of(2 * sa2a_page_up(1));) {
        for (extent_t *extent = heap->bins[bin], *next; extent != NULL && pool->touched > keep;
             extent = next) {
            next = extent->bin_next;
            cool(pool, extent, sa2a_page_up(pool->touched - keep) + sa2a_page_up(1));
        }
    }
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        if (slab->n_used == 0 && slab->memory == SA2A_MEMORY_HOST && pool->touched > keep)
            drop_slab(pool, slab, false);
    }
}

void sa2a_pool_bound_warm_memory(sa2a_pool_t *pool)
{
    uint64_t used = pool->used.now, spare = pool->limit / 4 + SA2A_MIB;
    uint64_t most = 2 * sa2a_max(pool->used.peak, pool->last_period_peak) + WARM_ALLOWANCE;
    if (pool->limit != 0)
        most = sa2a_min(most, sa2a_max(pool->limit, used + spare));
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node)
        supply_new_memory(pool, slab, most);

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
    sa2a_pool_merge_spares(pool);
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
            drop_slab(pool, slab, false);
    }
    sa2a_pool_bound_warm_memory(pool);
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
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        if (slab->n_transfers_begun == slab->n_transfers_at_fade)
            deregister(pool, slab);
        slab->n_transfers_at_fade = slab->n_transfers_begun;
    }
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
            drop_slab(pool, slab, false);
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
    sa2a_pool_drop_empty_slabs(pool, &pool->mapped, 0, false);
    sa2a_pool_drop_empty_slabs(pool, &pool->device_mapped, 0, true);
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &pool->slabs, node) {
        deregister(pool, slab);
        if (slab->registration == NULL)
            end_huge_pages(pool, slab);
    }
    cool_each(pool, true);
    sa2a_cache_trim(&pool->extents);
}

void sa2a_pool_close(sa2a_pool_t *pool)
{
    pool->limit = 1;
    sa2a_pool_trim(pool);
}
