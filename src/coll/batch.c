#include "coll/batch.h"

#include "coll/frame.h"

struct sa2a_batch {
    sa2a_frame_reader_t reader;
    sa2a_batch_info_t info;
    sa2a_reading_t reading;
    sa2a_memory_kind_t sent_in;
    sa2a_parts_t *retained; /* the chunks that will outlive the frame, or NULL */
    sa2a_list_t queue_node, round_node;
    sa2a_list_t copying_node; /* listed while it waits for the GPU */
};

/* A cell holds an inline body, more cheaply than the pool can. */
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

static sa2a_block_t *allocate_for_inline(const sa2a_batch_t *batch, size_t len)
{
    if (batch->reader.alignment > _Alignof(max_align_t)) {
        sa2a_block_t *block = NULL;
        sa2a_pool_alloc(sa2a_context_pool(batch->info.edge->rank->ctx), len, &block);
        return block;
    }

    bool small = len <= SMALL_CELL_BYTES;
    sa2a_batches_t *batches = batch->info.batches;
    sa2a_cache_t *cache = small ? &batches->small_cells : &batches->large_cells;
    cell_t *cell =
        sa2a_cache_get(cache, sizeof(*cell) + (small ? SMALL_CELL_BYTES : SA2A_INLINE_MAX));
    if (cell == NULL)
        return NULL;
    /* Every field is given, because GCC would otherwise clear the block a byte at a time. */
    cell->block = (sa2a_block_t){cell->bytes, len, NULL, 1, release_cell, SA2A_MEMORY_HOST, 0, 0};
    cell->cache = cache;
    return &cell->block;
}

/* Returns a reference to a block that holds the body, or NULL if there is no memory. */
static sa2a_block_t *keep(const sa2a_batch_t *batch, const sa2a_body_t *body,
                          const uint8_t **data_p)
{
    if (body->block != NULL) {
        *data_p = body->data;
        return sa2a_block_ref(body->block);
    }
    sa2a_block_t *block = allocate_for_inline(batch, body->len);
    if (block != NULL)
        *data_p = memcpy(block->data, body->data, body->len);
    return block;
}

/* The batch holds one reference to its frame, and one to its payloads if they are elsewhere. */
static void set_payloads(sa2a_batch_t *batch, sa2a_block_t *block)
{
    if (batch->info.payloads != batch->info.frame)
        sa2a_block_unref(batch->info.payloads);
    batch->info.payloads = block;
}

sa2a_batch_t *sa2a_batch_create(sa2a_batches_t *batches, sa2a_edge_t *edge,
                                const sa2a_record_t *record, const sa2a_body_t *body)
{
    sa2a_batch_t *batch = sa2a_cache_get(&batches->cache, sizeof(*batch));
    if (batch == NULL)
        return NULL;

    /* Every field is given here too. */
    bool has_gpu = sa2a_context_gpu(edge->rank->ctx) != NULL;
    batch->reader = (sa2a_frame_reader_t){.base = NULL,
                                          .len = body->len,
                                          .offset = 0,
                                          .alignment = sa2a_flags_alignment(record->flags),
                                          .left = record->count,
                                          .run = 0,
                                          .attachment = NULL,
                                          .attachment_len = 0,
                                          .attachment_offset = 0,
                                          .memory = SA2A_MEMORY_HOST,
                                          .device = -1};
    batch->info = (sa2a_batch_info_t){.batches = batches,
                                      .ep = edge->ep,
                                      .edge = edge,
                                      .frame = NULL,
                                      .payloads = NULL,
                                      .count = record->count,
                                      .charge = sa2a_charge(body->len),
                                      .last = record->flags & SA2A_FLAG_END,
                                      .eager = record->flags & SA2A_FLAG_EAGER,
                                      .placement = has_gpu ? SA2A_UNPLACED : SA2A_PLACED};
    batch->reading = (sa2a_reading_t){.acquired = false};
    batch->sent_in = SA2A_MEMORY_HOST;
    batch->retained = NULL;
    sa2a_endpoint_hold(edge->ep);
    sa2a_list_init(&batch->round_node);
    if (body->len > 0 && (batch->info.frame = keep(batch, body, &batch->reader.base)) == NULL) {
        sa2a_batch_free(batch);
        return NULL;
    }
    batch->info.payloads = batch->info.frame;
    return batch;
}

bool sa2a_batch_attach(sa2a_batch_t *batch, const sa2a_record_t *record, const sa2a_body_t *body)
{
    sa2a_block_t *block = keep(batch, body, &batch->reader.attachment);
    if (block == NULL)
        return false;
    set_payloads(batch, block);
    batch->reader.attachment_len = body->len;
    if (record->flags & (SA2A_FLAG_FROM_DEVICE | SA2A_FLAG_FROM_PINNED))
        batch->sent_in =
            record->flags & SA2A_FLAG_FROM_DEVICE ? SA2A_MEMORY_DEVICE : SA2A_MEMORY_PINNED;
    batch->info.charge += sa2a_charge(body->len);
    return true;
}

void sa2a_batch_free(sa2a_batch_t *batch)
{
    assert(sa2a_list_empty(&batch->round_node));
    set_payloads(batch, NULL);
    sa2a_block_unref(batch->info.frame);
    if (SA2A_UNLIKELY(batch->retained != NULL))
        sa2a_parts_close(batch->retained);
    sa2a_endpoint_release(batch->info.ep);
    sa2a_cache_put(&batch->info.batches->cache, batch);
}

/* ---- Placement ---- */

static bool is_unplaced(const sa2a_batch_t *batch)
{
    return batch->info.placement == SA2A_UNPLACED || batch->info.placement == SA2A_AWAITING_ROOM;
}

bool sa2a_batch_is_waiting(const sa2a_batch_t *batch)
{
    return batch->info.placement == SA2A_AWAITING_ROOM ||
           batch->info.placement == SA2A_AWAITING_COPY;
}

/* A waiting batch keeps its place in the queues, and keeps its round from completing. */
static void set_placement(sa2a_batch_t *batch, sa2a_placement_t placement)
{
    bool was_waiting = sa2a_batch_is_waiting(batch);
    batch->info.placement = placement;
    if (sa2a_batch_is_waiting(batch) && !was_waiting) {
        sa2a_list_append(&batch->info.batches->copying, &batch->copying_node);
        batch->info.edge->round->n_copying++;
    } else if (was_waiting && !sa2a_batch_is_waiting(batch)) {
        sa2a_list_remove(&batch->copying_node);
        batch->info.edge->round->n_copying--;
    }
}

static sa2a_placement_t state_of_copy(const sa2a_batch_t *batch)
{
    size_t unwritten = batch->reader.attachment != NULL ? batch->info.payloads->unwritten : 0;
    if (unwritten == SA2A_SPOILED)
        return SA2A_COPY_FAILED;
    return unwritten > 0 ? SA2A_AWAITING_COPY : SA2A_PLACED;
}

static sa2a_memory_kind_t wanted_memory(const sa2a_batch_t *batch)
{
    uint32_t into = batch->info.edge->round->topology->into;
    if (into == 0)
        return batch->sent_in;
    return into == SA2A_INTO_HOST     ? SA2A_MEMORY_HOST
           : into == SA2A_INTO_PINNED ? SA2A_MEMORY_PINNED
                                      : SA2A_MEMORY_DEVICE;
}

static bool suits(const sa2a_context_t *ctx, const sa2a_block_t *block, sa2a_memory_kind_t wanted)
{
    if (wanted != SA2A_MEMORY_DEVICE)
        return block->memory == wanted || block->memory == SA2A_MEMORY_PINNED;
    bool borrowed = block->slab == NULL;
    return block->memory == wanted && block->device == sa2a_gpu_device(sa2a_context_gpu(ctx)) &&
           !(borrowed && sa2a_context_config(ctx)->params.cuda_copy == SA2A_ON);
}

/* Returns the bytes that hold the payloads, which are those of the frame if it has no
 * attachment. */
static const uint8_t *payload_bytes(const sa2a_frame_reader_t *reader, size_t *len_p)
{
    *len_p = reader->attachment_len > 0 ? reader->attachment_len : reader->len;
    return reader->attachment != NULL ? reader->attachment : reader->base;
}

/* Replaces the payloads with a copy if they need one. The metadata stays in the frame. */
static sa2a_status_t start_copy(sa2a_batch_t *batch)
{
    const sa2a_context_t *ctx = batch->info.edge->rank->ctx;
    sa2a_memory_kind_t wanted = wanted_memory(batch);
    sa2a_block_t *block = batch->info.payloads;
    if (block != NULL && !suits(ctx, block, wanted)) {
        size_t len;
        const uint8_t *bytes = payload_bytes(&batch->reader, &len);
        sa2a_memory_kind_t memory = wanted == SA2A_MEMORY_DEVICE ? wanted : SA2A_MEMORY_PINNED;
        sa2a_status_t status =
            sa2a_gpu_copy(sa2a_context_gpu(ctx), block, bytes, len, memory, NULL, &block);
        if (status != SA2A_OK)
            return status;
        set_payloads(batch, block);
        batch->reader.attachment = block->data;
        sa2a_endpoint_counters(batch->info.ep)->bytes_copied += len;
    }
    batch->reader.memory = wanted;
    batch->reader.device =
        wanted == SA2A_MEMORY_DEVICE ? sa2a_gpu_device(sa2a_context_gpu(ctx)) : -1;
    return SA2A_OK;
}

/* Starts a copy ahead of extraction, which is left to report a failure. On a full device a later
 * batch must not take the room that an earlier one needs, so a queue is placed in order. */
static SA2A_NOINLINE void place_in_turn(sa2a_batch_t *batch, const sa2a_list_t *queue)
{
    const sa2a_batch_t *earlier =
        sa2a_list_item(queue, batch->queue_node.prev, offsetof(sa2a_batch_t, queue_node));
    if ((earlier == NULL || !is_unplaced(earlier)) && start_copy(batch) == SA2A_OK)
        set_placement(batch,
                      state_of_copy(batch) == SA2A_PLACED ? SA2A_PLACED : SA2A_AWAITING_COPY);
}

SA2A_NOINLINE sa2a_verdict_t sa2a_batch_place(sa2a_batch_t *batch, bool may_wait)
{
    const sa2a_gpu_t *gpu = sa2a_context_gpu(batch->info.edge->rank->ctx);
    bool was_waiting = sa2a_batch_is_waiting(batch);
    sa2a_status_t status = is_unplaced(batch) ? start_copy(batch) : SA2A_OK;
    if (status == SA2A_OK)
        set_placement(batch, state_of_copy(batch));
    else if (status == SA2A_ERR_NO_MEMORY && may_wait && sa2a_gpu_has_fences(gpu))
        set_placement(batch, SA2A_AWAITING_ROOM);
    else
        set_placement(batch, SA2A_UNPLACED);

    const sa2a_error_t *failure =
        batch->info.placement == SA2A_COPY_FAILED ? sa2a_gpu_error(gpu) : NULL;
    bool released = was_waiting && !sa2a_batch_is_waiting(batch);
    return (sa2a_verdict_t){failure, released ? SA2A_READABLE | SA2A_PROGRESSED : 0};
}

void sa2a_batches_start_copies(sa2a_list_t *queue)
{
    SA2A_LIST_FOREACH (sa2a_batch_t, batch, queue, queue_node) {
        if (batch->info.placement == SA2A_UNPLACED)
            place_in_turn(batch, queue);
    }
}

sa2a_batch_t *sa2a_batches_next_copying(sa2a_batches_t *batches, sa2a_batch_t *previous)
{
    const sa2a_list_t *node = previous != NULL ? &previous->copying_node : &batches->copying;
    return sa2a_list_item(&batches->copying, node->next, offsetof(sa2a_batch_t, copying_node));
}

/* ---- Queues ---- */

void sa2a_batch_enqueue(sa2a_batch_t *batch, sa2a_list_t *queue)
{
    sa2a_list_append(queue, &batch->queue_node);
    if (batch->info.edge->round == NULL)
        return;
    sa2a_list_append(&batch->info.edge->round->batches, &batch->round_node);
    if (batch->info.placement == SA2A_UNPLACED)
        place_in_turn(batch, queue);
}

void sa2a_batch_dequeue(sa2a_batch_t *batch)
{
    sa2a_cache_visit(&batch->info.batches->cache, batch);
    sa2a_list_remove(&batch->queue_node);
    sa2a_list_remove(&batch->round_node);
    if (SA2A_UNLIKELY(sa2a_batch_is_waiting(batch)))
        set_placement(batch, SA2A_UNPLACED);
    batch->info.edge = NULL;
}

void sa2a_batches_join_round(sa2a_list_t *queue, sa2a_round_t *round)
{
    SA2A_LIST_FOREACH (sa2a_batch_t, batch, queue, queue_node)
        sa2a_list_append(&round->batches, &batch->round_node);
}

sa2a_batch_t *sa2a_batches_first(sa2a_list_t *queue)
{
    return SA2A_LIST_FIRST(queue, sa2a_batch_t, queue_node);
}

sa2a_batch_t *sa2a_batches_first_of_round(sa2a_round_t *round)
{
    return SA2A_LIST_FIRST(&round->batches, sa2a_batch_t, round_node);
}

bool sa2a_batches_mark_last(sa2a_list_t *queue)
{
    sa2a_batch_t *newest = SA2A_LIST_LAST(queue, sa2a_batch_t, queue_node);
    if (newest != NULL)
        newest->info.last = true;
    return newest != NULL;
}

size_t sa2a_batches_count_chunks(const sa2a_list_t *queue)
{
    size_t n_chunks = 0;
    SA2A_LIST_FOREACH (sa2a_batch_t, batch, queue, queue_node)
        n_chunks += batch->info.count;
    return n_chunks;
}

/* ---- Reading ---- */

const sa2a_batch_info_t *sa2a_batch_info(const sa2a_batch_t *batch)
{
    return &batch->info;
}

sa2a_reading_t *sa2a_batch_reading(sa2a_batch_t *batch)
{
    return &batch->reading;
}

sa2a_status_t sa2a_batch_decode(sa2a_batch_t *batch, sa2a_chunk_t *chunks, size_t max,
                                size_t stride, size_t *n_p)
{
    if (batch->reader.left == 0)
        return SA2A_END;
    return sa2a_frame_read(&batch->reader, chunks, max, stride, n_p) ? SA2A_OK : SA2A_ERR_PROTOCOL;
}

uint8_t *sa2a_batch_locate(const sa2a_batch_t *batch, const sa2a_chunk_t *chunk)
{
    size_t len;
    const uint8_t *bytes = payload_bytes(&batch->reader, &len);
    sa2a_block_t *block = batch->info.payloads;
    uintptr_t offset = (uintptr_t)chunk->data - (uintptr_t)bytes;
    if (block == NULL || offset > len || chunk->len > len - offset)
        return NULL;
    return block->data + (bytes - block->data) + offset;
}

sa2a_block_t *sa2a_batch_part(sa2a_batch_t *batch, sa2a_context_t *ctx, const sa2a_chunk_t *chunk)
{
    sa2a_block_t *frame = batch->info.frame;
    uintptr_t from = (uintptr_t)chunk->meta - (uintptr_t)frame->data;
    uintptr_t data = (uintptr_t)chunk->data - (uintptr_t)frame->data,
              len = data + chunk->len - from;
    if (batch->info.payloads != frame || from > data || frame->size < len + SA2A_SMALLEST_CUT ||
        (batch->retained == NULL && (batch->retained = sa2a_context_parts_of(ctx, frame)) == NULL))
        return NULL;
    return sa2a_parts_add(batch->retained, frame->data + from, len);
}

size_t sa2a_batch_size(const sa2a_batch_t *batch)
{
    const sa2a_frame_reader_t *reader = &batch->reader;
    if (reader->attachment == NULL)
        return reader->len;
    return sa2a_align_up(reader->len, reader->alignment) + reader->attachment_len;
}

void sa2a_batch_move(sa2a_batch_t *batch, sa2a_block_t *block, sa2a_engine_t *engine)
{
    assert(batch->info.edge == NULL && block->size >= sa2a_batch_size(batch));
    sa2a_frame_reader_t *reader = &batch->reader;
    sa2a_engine_pause(engine);
    reader->base = memcpy(block->data, reader->base, reader->len);
    if (reader->attachment != NULL)
        reader->attachment = memcpy(block->data + sa2a_align_up(reader->len, reader->alignment),
                                    reader->attachment, reader->attachment_len);
    sa2a_engine_enter(engine);

    set_payloads(batch, block);
    sa2a_block_unref(batch->info.frame);
    batch->info.frame = sa2a_block_ref(block);
}
