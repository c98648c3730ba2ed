/* Extracting batches and reading their chunks. */
#include "api/handles.h"

typedef struct request {
    sa2a_exchange_t *ex;
    int src;
    sa2a_status_t status;
    sa2a_batch_t *batch;
} request_t;

static bool is_settled(void *arg)
{
    request_t *request = arg;
    request->status = sa2a_exchange_peek(request->ex, request->src, &request->batch);
    return request->status != SA2A_AGAIN;
}

static void subscribe(void *arg, struct sa2a_waiter *waiter)
{
    const request_t *request = arg;
    sa2a_waiter_subscribe(waiter, request->ex, sa2a_topic(SA2A_TOPIC_EXTRACT, request->src));
}

/* Waits until the request has a batch, and returns SA2A_OK; or returns why it will have none. */
static sa2a_status_t await(request_t *request, int timeout_ms)
{
    if (sa2a_engine_wait_for(sa2a_engine_of(request->ex), request->ex, subscribe, timeout_ms,
                             is_settled, request))
        return request->status;
    return sa2a_time_out(request->ex, request->src, timeout_ms);
}

/* Gets a block from the user's allocator, which runs without the lock. */
static sa2a_status_t allocate(sa2a_exchange_t *ex, size_t size, sa2a_block_t **block_p)
{
    const sa2a_handle_t *handle = sa2a_exchange_handle(ex);
    unsigned alignment = sa2a_exchange_topology(ex)->alignment;
    sa2a_comm_t *comm = sa2a_comm_of(ex);
    sa2a_block_t *block;
    sa2a_status_t status = sa2a_foreign_create(comm, NULL, size, &block);
    if (status != SA2A_OK)
        return status;

    sa2a_engine_pause(comm->engine);
    block->data = handle->alloc(handle->alloc_arg, size, alignment);
    sa2a_engine_enter(comm->engine);
    if (block->data == NULL)
        status = SA2A_FAIL(SA2A_ERR_NO_MEMORY, "the exchange's allocator refused %zu bytes", size);
    else
        sa2a_foreign_own(block, handle->free, handle->alloc_arg, false);
    if ((uintptr_t)block->data % alignment != 0)
        status =
            SA2A_FAIL(SA2A_ERR_INVALID, "the exchange's allocator did not align to %u", alignment);

    if (status == SA2A_OK)
        *block_p = block;
    else
        sa2a_block_unref(block);
    return status;
}

static void take(const request_t *request)
{
    sa2a_comm_of(request->ex)->refs++;
    sa2a_receiver_extract(request->batch);
}

/* The batch stays queued while the allocator runs, so a refusal loses nothing. Another thread may
 * take it meanwhile, and the next batch may be larger. */
static SA2A_NOINLINE sa2a_status_t take_with_allocator(request_t *request, int timeout_ms)
{
    sa2a_block_t *block = NULL;
    sa2a_status_t status;
    while ((status = await(request, timeout_ms)) == SA2A_OK) {
        size_t size = sa2a_batch_size(request->batch);
        if (size <= (block != NULL ? block->size : 0))
            break;
        sa2a_block_unref(block);
        if ((status = allocate(request->ex, size, &block)) != SA2A_OK)
            return status;
    }

    if (status == SA2A_OK)
        take(request);
    if (status == SA2A_OK && sa2a_batch_count(request->batch) > 0)
        sa2a_batch_move(request->batch, block, sa2a_engine_of(request->ex));
    sa2a_block_unref(block);
    return status;
}

sa2a_status_t sa2a_extract(sa2a_exchange_t *ex, int src, int timeout_ms, sa2a_batch_t **batch_p)
{
    if (ex == NULL || batch_p == NULL)
        return SA2A_FAIL_NULL("the exchange and the output");
    sa2a_status_t status = sa2a_check_source(ex, src);
    if (status != SA2A_OK)
        return status;

    request_t request = {ex, src};
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    if (((const sa2a_handle_t *)sa2a_exchange_handle(ex))->alloc != NULL)
        status = take_with_allocator(&request, timeout_ms);
    else if ((status = await(&request, timeout_ms)) == SA2A_OK)
        take(&request);
    if (status == SA2A_OK)
        *batch_p = request.batch;
    return sa2a_leave(engine, status);
}

int sa2a_batch_source(const sa2a_batch_t *batch)
{
    return batch != NULL ? sa2a_endpoint_peer(sa2a_batch_info(batch)->ep) : -1;
}

size_t sa2a_batch_count(const sa2a_batch_t *batch)
{
    return batch != NULL ? sa2a_batch_info(batch)->count : 0;
}

bool sa2a_batch_is_last(const sa2a_batch_t *batch)
{
    return batch != NULL && sa2a_batch_info(batch)->last;
}

static SA2A_NOINLINE sa2a_status_t reject(const sa2a_batch_t *batch)
{
    sa2a_comm_t *comm = sa2a_comm_of_batch(batch);
    int peer = sa2a_batch_source(batch);
    sa2a_engine_enter(comm->engine);
    if (!sa2a_context_is_closing(comm->ctx))
        sa2a_endpoint_reject(sa2a_batch_info(batch)->ep, "a malformed frame");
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
    sa2a_status_t status = sa2a_batch_decode(batch, chunks, max, stride, n_p);
    return status == SA2A_ERR_PROTOCOL ? reject(batch) : status;
}

sa2a_status_t sa2a_batch_next(sa2a_batch_t *batch, sa2a_chunk_t *chunk)
{
    size_t n;
    return sa2a_batch_read(batch, chunk, 1, sizeof(*chunk), &n);
}

void sa2a_batch_evict(sa2a_batch_t *batch)
{
    if (batch == NULL || sa2a_engine_is_inherited(sa2a_comm_of_batch(batch)->engine))
        return;
    sa2a_engine_t *engine = sa2a_comm_of_batch(batch)->engine;
    const sa2a_batch_info_t *info = sa2a_batch_info(batch);
    sa2a_engine_enter(engine);
    sa2a_block_evict(info->frame);
    if (info->payloads != info->frame)
        sa2a_block_evict(info->payloads);
    sa2a_engine_leave(engine);
}

void sa2a_batch_release(sa2a_batch_t *batch)
{
    if (batch == NULL || sa2a_engine_is_inherited(sa2a_comm_of_batch(batch)->engine))
        return;
    sa2a_comm_t *comm = sa2a_comm_of_batch(batch);
    sa2a_engine_t *engine = comm->engine;
    sa2a_engine_enter(engine);
    if (sa2a_batch_reading(batch)->acquired)
        sa2a_hold_for_stream(comm, sa2a_gpu_stream_after(sa2a_batch_reading(batch)),
                             sa2a_batch_info(batch)->payloads);
    sa2a_batch_free(batch);
    sa2a_comm_unref(comm);
    sa2a_engine_leave(engine);
}
