/* Extracting batches and reading their chunks. */
#include "api/handles.h"
#include "comm/gpu/gpu.h"

typedef struct request {
    sa2a_exchange_t *ex;
    int src;
    sa2a_batch_t *batch; /* the next one, if there is one */
} request_t;

/* False while the batch waits to reach the kind of memory that it should be in. */
static bool is_in_place(sa2a_batch_t *batch)
{
    if (batch->misplaced && sa2a_batch_place(batch) != SA2A_OK)
        return true;
    return !sa2a_batch_is_copying(batch);
}

/* Says why a batch that is_settled() gave cannot be handed out, if it cannot. */
static sa2a_status_t check_batch(sa2a_exchange_t *ex, const sa2a_batch_t *batch)
{
    if (batch->misplaced)
        return sa2a_last_error()->status;
    if (batch->attachment_block == NULL || batch->attachment_block->unwritten == 0)
        return SA2A_OK;
    return sa2a_error_repeat(ex->status < 0 ? ex->error : &ex->coll->net->gpu->error);
}

sa2a_batch_t *sa2a_next_batch(sa2a_exchange_t *ex, int src)
{
    if (src == SA2A_ANY_SOURCE)
        return SA2A_LIST_FIRST(&ex->batches, sa2a_batch_t, exchange_node);
    sa2a_source_t *source = sa2a_exchange_source(ex, src);
    return source != NULL ? SA2A_LIST_FIRST(&source->batches, sa2a_batch_t, source_node) : NULL;
}

static bool is_whole(sa2a_exchange_t *ex, int src)
{
    const sa2a_source_t *source = src != SA2A_ANY_SOURCE ? sa2a_exchange_source(ex, src) : NULL;
    if (source != NULL)
        return sa2a_source_is_whole(source);
    /* Only the end of a discovery shows that no other source is coming. */
    return sa2a_exchange_discovers(ex) ? ex->status == SA2A_OK : ex->n_arriving == 0;
}

static bool is_settled(void *arg)
{
    request_t *request = arg;
    sa2a_exchange_t *ex = request->ex;
    request->batch = sa2a_next_batch(ex, request->src);
    if (request->batch != NULL)
        return is_in_place(request->batch);
    return is_whole(ex, request->src) || !sa2a_exchange_is_live(ex);
}

/* Waits until the request has a batch, and returns SA2A_OK; or returns why it will have none. */
static sa2a_status_t await(request_t *request, int timeout_ms)
{
    sa2a_exchange_t *ex = request->ex;
    if (!sa2a_engine_wait(sa2a_engine_of(ex), timeout_ms, is_settled, request))
        return sa2a_time_out(ex, request->src, timeout_ms);
    if (request->batch != NULL)
        return check_batch(ex, request->batch);
    return is_whole(ex, request->src) ? SA2A_END : sa2a_exchange_check(ex);
}

static size_t attachment_offset(const sa2a_batch_t *batch)
{
    return sa2a_align_up(batch->reader.len, batch->reader.alignment);
}

static size_t copy_size(const sa2a_batch_t *batch)
{
    return batch->attachment_block != NULL ? attachment_offset(batch) + batch->reader.attachment_len
                                           : batch->reader.len;
}

/* Gets a block from the user's allocator. The engine is left meanwhile. */
static SA2A_NOINLINE sa2a_status_t allocate(sa2a_exchange_t *ex, size_t size,
                                            sa2a_block_t **block_p)
{
    const sa2a_exchange_handle_t *handle = &ex->handle;
    sa2a_comm_t *comm = sa2a_comm_of(ex->coll);
    sa2a_block_t *block;
    sa2a_status_t status = sa2a_foreign_create(comm, NULL, size, &block);
    if (status != SA2A_OK)
        return status;

    sa2a_engine_pause(comm->engine);
    block->data = handle->alloc(handle->alloc_arg, size, ex->alignment);
    sa2a_engine_enter(comm->engine);
    if (block->data == NULL)
        status = SA2A_FAIL(SA2A_ERR_NO_MEMORY, "the exchange's allocator refused %zu bytes", size);
    else
        sa2a_foreign_own(block, handle->free, handle->alloc_arg, false);
    if ((uintptr_t)block->data % ex->alignment != 0)
        status = SA2A_FAIL(SA2A_ERR_INVALID, "the exchange's allocator did not align to %u",
                           ex->alignment);

    if (status == SA2A_OK)
        *block_p = block;
    else
        sa2a_block_unref(block);
    return status;
}

/* Moves an extracted batch into `block`. The engine is left meanwhile. */
static SA2A_NOINLINE void relocate(sa2a_batch_t *batch, sa2a_block_t *block)
{
    sa2a_engine_t *engine = sa2a_comm_of(batch->coll)->engine;
    sa2a_frame_reader_t *frame = &batch->reader;
    sa2a_engine_pause(engine);
    frame->base = memcpy(block->data, frame->base, frame->len);
    if (batch->attachment_block != NULL)
        frame->attachment = memcpy(block->data + attachment_offset(batch), frame->attachment,
                                   frame->attachment_len);
    sa2a_engine_enter(engine);

    sa2a_block_unref(batch->frame_block);
    batch->frame_block = sa2a_block_ref(block);
    if (batch->attachment_block != NULL) {
        sa2a_block_unref(batch->attachment_block);
        batch->attachment_block = sa2a_block_ref(block);
    }
}

static sa2a_status_t extract(request_t *request, int timeout_ms)
{
    /* The batch stays queued while the allocator runs, so a refusal loses nothing. Another thread
     * may take it meanwhile, and the next may be larger. */
    sa2a_exchange_t *ex = request->ex;
    sa2a_block_t *block = NULL;
    sa2a_status_t status;
    while ((status = await(request, timeout_ms)) == SA2A_OK && ex->handle.alloc != NULL) {
        size_t size = copy_size(request->batch);
        if (size <= (block != NULL ? block->size : 0))
            break;
        sa2a_block_unref(block);
        if ((status = allocate(ex, size, &block)) != SA2A_OK)
            return status;
    }

    if (status == SA2A_OK) {
        sa2a_comm_of(ex->coll)->refs++;
        sa2a_batch_extract(request->batch);
        if (block != NULL && request->batch->count > 0)
            relocate(request->batch, block);
    }
    sa2a_block_unref(block);
    return status;
}

SA2A_FLAT sa2a_status_t sa2a_extract(sa2a_exchange_t *ex, int src, int timeout_ms,
                                     sa2a_batch_t **batch_p)
{
    if (ex == NULL || batch_p == NULL)
        return SA2A_FAIL_NULL("the exchange and the output");
    sa2a_status_t status = sa2a_check_source(ex, src);
    if (status != SA2A_OK)
        return status;

    request_t request = {ex, src};
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    status = extract(&request, timeout_ms);
    if (status == SA2A_OK)
        *batch_p = request.batch;
    return sa2a_leave(engine, status);
}

int sa2a_batch_source(const sa2a_batch_t *batch)
{
    return batch != NULL ? batch->link->peer : -1;
}

size_t sa2a_batch_count(const sa2a_batch_t *batch)
{
    return batch != NULL ? batch->count : 0;
}

bool sa2a_batch_is_last(const sa2a_batch_t *batch)
{
    return batch != NULL && batch->last;
}

static SA2A_NOINLINE sa2a_status_t reject(const sa2a_batch_t *batch)
{
    sa2a_comm_t *comm = sa2a_comm_of(batch->coll);
    int peer = batch->link->peer;
    sa2a_engine_enter(comm->engine);
    if (!comm->net.closing)
        sa2a_link_reject(batch->link, "a malformed frame");
    sa2a_engine_leave(comm->engine);
    return SA2A_FAIL_PEER(SA2A_ERR_PROTOCOL, peer, "rank %d sent a malformed frame", peer);
}

sa2a_status_t sa2a_batch_read(sa2a_batch_t *batch, sa2a_chunk_t *chunks, size_t max, size_t stride,
                              size_t *n_p)
{
    if (batch == NULL || chunks == NULL || n_p == NULL)
        return SA2A_FAIL_NULL("the batch and the outputs");
    if (max == 0 || stride < sizeof(*chunks) || stride % _Alignof(sa2a_chunk_t) != 0)
        return SA2A_FAIL(SA2A_ERR_INVALID, "cannot fit views into %zu places %zu bytes apart", max,
                         stride);
    if (batch->reader.left == 0)
        return SA2A_END;
    return sa2a_frame_read(&batch->reader, chunks, max, stride, n_p) ? SA2A_OK : reject(batch);
}

sa2a_status_t sa2a_batch_next(sa2a_batch_t *batch, sa2a_chunk_t *chunk)
{
    size_t n;
    return sa2a_batch_read(batch, chunk, 1, sizeof(*chunk), &n);
}

SA2A_FLAT void sa2a_batch_release(sa2a_batch_t *batch)
{
    if (batch == NULL || sa2a_engine_is_inherited(sa2a_comm_of(batch->coll)->engine))
        return;
    sa2a_comm_t *comm = sa2a_comm_of(batch->coll);
    sa2a_engine_t *engine = comm->engine;
    sa2a_engine_enter(engine);
    if (batch->reading.acquired)
        sa2a_hold_for_stream(comm, batch->reading.stream, sa2a_batch_payloads(batch));
    sa2a_batch_free(batch);
    sa2a_comm_unref(comm);
    sa2a_engine_leave(engine);
}
