/* Brings payloads into the kind of memory that the receiver wants. A batch that waits for its copy,
 * or for room to make one, is "copying": it keeps its place, and cannot be extracted yet. */
#include "coll/source.h"
#include "comm/gpu/gpu.h"

static sa2a_memory_kind_t wanted_for(const sa2a_batch_t *batch)
{
    uint32_t into = batch->source->ex->into;
    if (into == 0)
        return batch->sent_in;
    return into == SA2A_INTO_HOST     ? SA2A_MEMORY_HOST
           : into == SA2A_INTO_PINNED ? SA2A_MEMORY_PINNED
                                      : SA2A_MEMORY_DEVICE;
}

static bool suits(const sa2a_net_t *net, const sa2a_block_t *block, sa2a_memory_kind_t wanted)
{
    if (wanted != SA2A_MEMORY_DEVICE)
        return block->memory == wanted || block->memory == SA2A_MEMORY_PINNED;
    bool borrowed = block->slab == NULL;
    return block->memory == wanted && block->device == net->gpu->device->ordinal &&
           !(borrowed && net->config.params.cuda_copy == SA2A_ON);
}

/* Swaps the payloads' bytes for a copy. Metadata stays in the frame, on the host. */
static sa2a_status_t copy(sa2a_batch_t *batch, sa2a_block_t *block, sa2a_memory_kind_t wanted)
{
    sa2a_coll_t *coll = batch->coll;
    sa2a_frame_reader_t *reader = &batch->reader;
    bool attached = reader->attachment_len > 0;
    size_t len = attached ? reader->attachment_len : reader->len;
    sa2a_block_t *target;
    sa2a_status_t status =
        sa2a_gpu_copy(coll->net->gpu, block, attached ? reader->attachment : reader->base, len,
                      wanted == SA2A_MEMORY_DEVICE ? wanted : SA2A_MEMORY_PINNED, NULL, &target);
    if (status != SA2A_OK)
        return status;

    sa2a_block_unref(batch->attachment_block);
    batch->attachment_block = target;
    reader->attachment = target->data;
    batch->link->counters.bytes_copied += len;
    return SA2A_OK;
}

static sa2a_status_t start_placing(sa2a_batch_t *batch)
{
    const sa2a_net_t *net = batch->coll->net;
    sa2a_block_t *block = sa2a_batch_payloads(batch);
    sa2a_memory_kind_t wanted = wanted_for(batch);
    if (block != NULL && !suits(net, block, wanted)) {
        sa2a_status_t status = copy(batch, block, wanted);
        if (status != SA2A_OK)
            return status;
    }
    batch->reader.memory = wanted;
    batch->reader.device = net->gpu->device->ordinal;
    batch->misplaced = false;
    return SA2A_OK;
}

static size_t unwritten_bytes(const sa2a_batch_t *batch)
{
    return batch->attachment_block != NULL ? batch->attachment_block->unwritten : 0;
}

SA2A_NOINLINE void sa2a_batch_stop_copying(sa2a_batch_t *batch)
{
    batch->source->ex->n_copying--;
    sa2a_list_remove(&batch->copying_node);
}

/* Tells the exchange when a batch begins or ceases to wait. */
static void set_copying(sa2a_batch_t *batch, bool copying)
{
    sa2a_coll_t *coll = batch->coll;
    sa2a_exchange_t *ex = batch->source->ex;
    if (copying == sa2a_batch_is_copying(batch))
        return;
    if (copying) {
        sa2a_list_append(&coll->copying, &batch->copying_node);
        ex->n_copying++;
        return;
    }

    sa2a_batch_stop_copying(batch);
    coll->hooks.event(ex, SA2A_READABLE);
    if (unwritten_bytes(batch) == SA2A_SPOILED)
        sa2a_exchange_fail(ex, &coll->net->gpu->error);
    else
        sa2a_exchange_advance(ex);
}

SA2A_NOINLINE sa2a_status_t sa2a_batch_place(sa2a_batch_t *batch)
{
    /* A full device can have room again when the streams that read earlier batches are done. Those
     * are the user's and may never be, so an exchange that has failed does not wait for them. */
    sa2a_status_t status = start_placing(batch);
    bool may_get_room = status == SA2A_ERR_NO_MEMORY && batch->source->ex->status >= 0 &&
                        sa2a_gpu_has_fences(batch->coll->net->gpu);
    set_copying(batch, may_get_room || unwritten_bytes(batch) != 0);
    return may_get_room ? SA2A_OK : status;
}

SA2A_NOINLINE void sa2a_batch_try_placing(sa2a_batch_t *batch)
{
    /* On a full device, later batches must not take the room that an earlier one needs. */
    sa2a_list_t *batches = &batch->source->batches;
    const sa2a_batch_t *earlier =
        sa2a_list_item(batches, batch->source_node.prev, offsetof(sa2a_batch_t, source_node));
    if (batch->misplaced && (earlier == NULL || !earlier->misplaced) &&
        start_placing(batch) == SA2A_OK)
        set_copying(batch, unwritten_bytes(batch) != 0);
}

void sa2a_batches_finish_copies(sa2a_coll_t *coll)
{
    SA2A_LIST_FOREACH (sa2a_batch_t, batch, &coll->copying, copying_node) {
        size_t unwritten = unwritten_bytes(batch);
        if (batch->misplaced)
            sa2a_batch_place(batch);
        else if (unwritten == 0 || unwritten == SA2A_SPOILED)
            set_copying(batch, false);
    }
}
