/* Frames that have arrived and wait to be extracted. */
#include "coll/source.h"

/* Holds a body that came inside its record, more cheaply than the pool can. */
typedef struct cell {
    sa2a_block_t block;
    sa2a_cache_t *cache;
    _Alignas(max_align_t) uint8_t bytes[];
} cell_t;

enum { SMALL_CELL_BYTES = 96 };

static void release_cell(sa2a_block_t *block)
{
    cell_t *cell = SA2A_CONTAINER_OF(block, cell_t, block);
    sa2a_cache_put(cell->cache, cell);
}

static sa2a_block_t *allocate_small(const sa2a_batch_t *batch, size_t len)
{
    sa2a_coll_t *coll = batch->coll;
    if (batch->reader.alignment > _Alignof(max_align_t)) {
        sa2a_block_t *block = NULL;
        sa2a_pool_alloc(&coll->net->pool, len, &block);
        return block;
    }

    bool small = len <= SMALL_CELL_BYTES;
    sa2a_cache_t *cache = small ? &coll->small_cells : &coll->large_cells;
    cell_t *cell =
        sa2a_cache_get(cache, sizeof(*cell) + (small ? SMALL_CELL_BYTES : SA2A_INLINE_MAX));
    if (cell == NULL)
        return NULL;
    /* Left with fields to zero, GCC clears the block a byte at a time. */
    cell->block = (sa2a_block_t){.data = cell->bytes,
                                 .size = len,
                                 .slab = NULL,
                                 .refs = 1,
                                 .release = release_cell,
                                 .memory = SA2A_MEMORY_HOST,
                                 .device = 0,
                                 .unwritten = 0};
    cell->cache = cache;
    return &cell->block;
}

/* Takes a reference to a body, or copies an inline one. False if there is no memory. */
static bool keep(const sa2a_batch_t *batch, const sa2a_body_t *body, sa2a_block_t **block_p,
                 const uint8_t **data_p)
{
    *block_p = body->block != NULL ? sa2a_block_ref(body->block) : allocate_small(batch, body->len);
    if (*block_p != NULL)
        *data_p =
            body->block != NULL ? body->data : memcpy((*block_p)->data, body->data, body->len);
    return *block_p != NULL;
}

sa2a_batch_t *sa2a_batch_create(sa2a_source_t *source, const sa2a_record_t *record,
                                const sa2a_body_t *body)
{
    sa2a_coll_t *coll = source->coll;
    sa2a_batch_t *batch = sa2a_cache_get(&coll->batch_cache, sizeof(*batch));
    if (batch == NULL)
        return NULL;
    *batch = (sa2a_batch_t){.reader = {.len = body->len,
                                       .alignment = sa2a_flags_alignment(record->flags),
                                       .left = record->count},
                            .coll = coll,
                            .link = source->link,
                            .count = record->count,
                            .last = record->flags & SA2A_FLAG_END,
                            .source = source,
                            .charge = sa2a_charge(body->len),
                            .early = record->flags & SA2A_FLAG_EARLY,
                            .misplaced = coll->net->gpu != NULL};
    sa2a_list_init(&batch->copying_node);
    sa2a_list_init(&batch->exchange_node);
    if (body->len > 0 && !keep(batch, body, &batch->frame_block, &batch->reader.base)) {
        sa2a_batch_free(batch);
        return NULL;
    }
    return batch;
}

bool sa2a_batch_attach(sa2a_batch_t *batch, const sa2a_record_t *record, const sa2a_body_t *body)
{
    if (!keep(batch, body, &batch->attachment_block, &batch->reader.attachment))
        return false;
    batch->reader.attachment_len = body->len;
    if (record->flags & (SA2A_FLAG_FROM_DEVICE | SA2A_FLAG_FROM_PINNED))
        batch->sent_in =
            record->flags & SA2A_FLAG_FROM_DEVICE ? SA2A_MEMORY_DEVICE : SA2A_MEMORY_PINNED;
    batch->charge += sa2a_charge(body->len);
    return true;
}

void sa2a_batch_free(sa2a_batch_t *batch)
{
    sa2a_block_unref(batch->frame_block);
    sa2a_block_unref(batch->attachment_block);
    sa2a_cache_put(&batch->coll->batch_cache, batch);
}

void sa2a_batch_queue(sa2a_batch_t *batch)
{
    sa2a_source_t *source = batch->source;
    sa2a_coll_t *coll = source->coll;
    sa2a_cache_visit(&coll->source_cache, source);
    sa2a_list_append(&source->batches, &batch->source_node);
    source->held += batch->charge;
    sa2a_gauge_add(&coll->held, batch->charge);
    coll->holding += sa2a_source_is_holding(source) ? batch->charge : 0;
    if (source->ex != NULL) {
        sa2a_cache_visit(&coll->exchange_cache, source->ex);
        sa2a_list_append(&source->ex->batches, &batch->exchange_node);
        if (batch->misplaced)
            sa2a_batch_try_placing(batch);
        coll->hooks.event(source->ex, SA2A_READABLE);
    }
}

static void dequeue(sa2a_batch_t *batch)
{
    sa2a_source_t *source = batch->source;
    sa2a_list_remove(&batch->source_node);
    sa2a_list_remove(&batch->exchange_node);
    if (sa2a_batch_is_copying(batch))
        sa2a_batch_stop_copying(batch);
    source->held -= batch->charge;
    source->extracted += batch->charge;
    sa2a_gauge_sub(&source->coll->held, batch->charge);
    source->coll->holding -= sa2a_source_is_holding(source) ? batch->charge : 0;
    if (batch->early)
        sa2a_budget_refund(source->link, batch->charge);
    batch->source = NULL;
}

void sa2a_batch_extract(sa2a_batch_t *batch)
{
    sa2a_source_t *source = batch->source;
    sa2a_cache_visit(&batch->coll->batch_cache, batch);
    sa2a_cache_visit(&batch->coll->source_cache, source);
    dequeue(batch);
    if (!sa2a_source_is_holding(source))
        sa2a_source_grant(source, false);
}

void sa2a_source_drop_unattached(sa2a_source_t *source)
{
    sa2a_batch_t *batch = source->unattached;
    if (batch == NULL)
        return;
    source->unattached = NULL;
    if (batch->early)
        sa2a_budget_refund(source->link, batch->charge);
    sa2a_batch_free(batch);
}

void sa2a_source_drop_batches(sa2a_source_t *source)
{
    sa2a_source_drop_unattached(source);
    SA2A_LIST_FOREACH (sa2a_batch_t, batch, &source->batches, source_node) {
        dequeue(batch);
        sa2a_batch_free(batch);
    }
}
