/* The calls of sa2a/cuda.h. */
#include "api/handles.h"
#include "comm/gpu/gpu.h"

static sa2a_status_t check_gpu(const sa2a_comm_t *comm)
{
    if (comm->net.gpu == NULL)
        return SA2A_FAIL(SA2A_ERR_STATE, "the communicator was created without `cuda` params");
    return SA2A_OK;
}

sa2a_status_t sa2a_cuda_buffer_alloc(sa2a_comm_t *comm, sa2a_memory_kind_t memory, size_t len,
                                     sa2a_buffer_t **buffer_p)
{
    if (comm == NULL || buffer_p == NULL)
        return SA2A_FAIL_NULL("the communicator and the output");
    if ((unsigned)memory > SA2A_MEMORY_DEVICE)
        return SA2A_FAIL(SA2A_ERR_INVALID, "%d is no kind of memory", (int)memory);
    sa2a_status_t status = check_gpu(comm);
    return status == SA2A_OK ? sa2a_buffer_alloc_in(comm, memory, len, buffer_p) : status;
}

sa2a_status_t sa2a_cuda_buffer_access(const sa2a_buffer_t *buffer, int device, bool *readable_p,
                                      bool *writable_p)
{
    if (buffer == NULL)
        return SA2A_FAIL_NULL("the buffer");
    if (buffer->block->memory != SA2A_MEMORY_DEVICE)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the buffer is not in device memory");

    uint64_t flags = 0;
    sa2a_cu_location_t location = {SA2A_CU_LOCATION_DEVICE, device};
    sa2a_status_t status = sa2a_device_enter(buffer->comm->net.gpu->device);
    if (status != SA2A_OK)
        return status;
    status = SA2A_CU(cuMemGetAccess, &flags, &location, buffer->block->data);
    sa2a_device_leave();
    if (status == SA2A_OK && readable_p != NULL)
        *readable_p = flags & SA2A_CU_ACCESS_READ;
    if (status == SA2A_OK && writable_p != NULL)
        *writable_p = flags == SA2A_CU_ACCESS_READ_WRITE;
    return status;
}

SA2A_NOINLINE void sa2a_hold_for_stream(sa2a_comm_t *comm, sa2a_stream_t stream,
                                        sa2a_block_t *block)
{
    if (comm->net.gpu != NULL && block != NULL)
        sa2a_gpu_fence(comm->net.gpu, stream, false, (sa2a_fence_work_t){.held = block});
}

void sa2a_cuda_buffer_release(sa2a_buffer_t *buffer, sa2a_stream_t stream)
{
    if (buffer == NULL || sa2a_engine_is_inherited(buffer->comm->engine))
        return;
    sa2a_engine_t *engine = buffer->comm->engine;
    sa2a_engine_enter(engine);
    sa2a_hold_for_stream(buffer->comm, stream, buffer->block);
    sa2a_buffer_free(buffer);
    sa2a_engine_leave(engine);
}

sa2a_status_t sa2a_cuda_batch_acquire(sa2a_batch_t *batch, sa2a_stream_t stream)
{
    if (batch == NULL)
        return SA2A_FAIL_NULL("the batch");
    sa2a_status_t status = check_gpu(sa2a_comm_of(batch->coll));
    if (status != SA2A_OK)
        return status;
    if (batch->reading.acquired && batch->reading.stream != stream)
        return SA2A_FAIL(SA2A_ERR_STATE, "the batch is acquired on another stream");
    batch->reading = (sa2a_reading_t){true, stream};
    return SA2A_OK;
}

/* The sizes of the frame and the attachment that chunks make. */
typedef struct layout {
    size_t room;
    size_t len;
} layout_t;

static sa2a_status_t measure(const sa2a_exchange_t *ex, const sa2a_cuda_chunk_t *chunks,
                             size_t n_chunks, layout_t *layout)
{
    *layout = (layout_t){0};
    for (size_t i = 0; i < n_chunks; i++) {
        const sa2a_cuda_chunk_t *chunk = &chunks[i];
        sa2a_status_t status = sa2a_check_chunk(chunk->meta, chunk->meta_len, chunk->len);
        if (status != SA2A_OK)
            return status;
        if (chunk->data == NULL && chunk->len > 0)
            return SA2A_FAIL(SA2A_ERR_INVALID, "a payload is NULL, but has %zu bytes", chunk->len);
        layout->room += sa2a_frame_room_for(chunk->meta_len, 0, ex->alignment);
        layout->len = sa2a_align_up(layout->len, ex->alignment) + chunk->len;
        if (layout->len > SA2A_CHUNK_LEN_MAX || layout->room > UINT32_MAX)
            return SA2A_FAIL(SA2A_ERR_INVALID, "the chunks are too large to insert in one call");
    }
    return SA2A_OK;
}

/* Makes the attachment of a frame. Unless `block` holds the one payload, they are all copied. */
static sa2a_status_t prepare(sa2a_outbox_t *outbox, const sa2a_cuda_chunk_t *chunks,
                             size_t n_chunks, size_t len, sa2a_block_t *block, sa2a_stream_t stream,
                             sa2a_message_t **attachment_p)
{
    sa2a_net_t *net = outbox->link->net;
    sa2a_block_t *copy = NULL;
    sa2a_status_t status = SA2A_OK;
    if (block == NULL &&
        (status = sa2a_pool_alloc_in(&net->pool, SA2A_MEMORY_DEVICE, len, &copy)) != SA2A_OK)
        return status;
    sa2a_message_t *attachment = copy != NULL ? sa2a_message_create(net, copy, copy->data, len)
                                              : sa2a_message_create(net, block, chunks->data, len);
    if (attachment == NULL) {
        status = SA2A_FAIL_NO_MEMORY("a chunk");
    } else if (copy != NULL) {
        status =
            sa2a_gpu_pack(net->gpu, chunks, n_chunks, outbox->ex->alignment, copy->data, stream);
        outbox->link->counters.bytes_copied += status == SA2A_OK ? len : 0;
    }

    /* Some copies may be queued although a later one was refused. */
    if (status != SA2A_OK && attachment != NULL) {
        sa2a_error_t error = *sa2a_last_error();
        sa2a_gpu_fence(net->gpu, stream, true, (sa2a_fence_work_t){.held = copy});
        sa2a_message_discard(net, attachment);
        sa2a_error_repeat(&error);
    }
    sa2a_block_unref(copy);
    *attachment_p = status == SA2A_OK ? attachment : NULL;
    return status;
}

/* Inserts chunks whose payloads `stream` may still be writing. `buffer` is NULL, or holds the one
 * payload and can be sent as it is. The engine is entered. */
static sa2a_status_t insert(sa2a_exchange_t *ex, int dst, const sa2a_cuda_chunk_t *chunks,
                            size_t n_chunks, const sa2a_buffer_t *buffer, sa2a_stream_t stream)
{
    sa2a_outbox_t *outbox;
    sa2a_frame_t frame;
    layout_t layout;
    sa2a_status_t status = measure(ex, chunks, n_chunks, &layout);
    if (status != SA2A_OK || (status = sa2a_find_outbox(ex, dst, &outbox)) != SA2A_OK ||
        n_chunks == 0)
        return status;
    if ((status = sa2a_open_frame(outbox, layout.room, layout.len, &frame)) != SA2A_OK)
        return status;

    sa2a_message_t *attachment = NULL;
    if (layout.len > 0 &&
        (status = prepare(outbox, chunks, n_chunks, layout.len,
                          buffer != NULL ? buffer->block : NULL, stream, &attachment)) != SA2A_OK) {
        sa2a_outbox_drop_frame(outbox, &frame);
        return status;
    }

    /* A retained chunk is whole already, and others may be reading it. */
    if (attachment != NULL && (buffer == NULL || buffer->fresh)) {
        sa2a_block_t *block = attachment->block;
        sa2a_pool_shrink(block, layout.len);
        block->unwritten = block->size;
        sa2a_gpu_fence(ex->coll->net->gpu, stream, buffer == NULL,
                       (sa2a_fence_work_t){block, block->size, .link = outbox->link});
    }
    for (size_t i = 0; i < n_chunks; i++) {
        sa2a_frame_begin(&frame, chunks[i].meta, chunks[i].meta_len, ex->alignment);
        sa2a_frame_commit(&frame, chunks[i].meta_len, chunks[i].len, ex->alignment,
                          attachment != NULL ? SA2A_CHUNK_ATTACHED : 0);
    }
    sa2a_outbox_publish(outbox, &frame, attachment);
    return SA2A_OK;
}

sa2a_status_t sa2a_cuda_insert(sa2a_exchange_t *ex, int dst, const sa2a_cuda_chunk_t *chunks,
                               size_t n_chunks, sa2a_stream_t stream)
{
    if (ex == NULL || (chunks == NULL && n_chunks > 0))
        return SA2A_FAIL_NULL("the exchange and the chunks");
    sa2a_comm_t *comm = sa2a_comm_of(ex->coll);
    sa2a_status_t status = check_gpu(comm);
    if (status != SA2A_OK)
        return status;
    sa2a_engine_enter(comm->engine);
    return sa2a_leave(comm->engine, insert(ex, dst, chunks, n_chunks, NULL, stream));
}

sa2a_status_t sa2a_cuda_insert_buffer(sa2a_exchange_t *ex, int dst, const void *meta,
                                      size_t meta_len, sa2a_buffer_t *buffer, size_t len,
                                      sa2a_stream_t stream)
{
    if (ex == NULL || buffer == NULL)
        return SA2A_FAIL_NULL("the exchange and the buffer");
    sa2a_comm_t *comm = sa2a_comm_of(ex->coll);
    sa2a_status_t status = sa2a_check_buffer(buffer, len);
    if (status != SA2A_OK || (status = check_gpu(comm)) != SA2A_OK)
        return status;

    /* Only a retained chunk can be on the host and not ours to lend, and no stream writes that. */
    bool ours = buffer->comm == comm && buffer->block->slab != NULL &&
                (uintptr_t)buffer->data % ex->alignment == 0;
    if (!ours && !buffer->fresh && buffer->block->memory != SA2A_MEMORY_DEVICE)
        return sa2a_insert_buffer(ex, dst, meta, meta_len, buffer, len);

    sa2a_cuda_chunk_t chunk = {meta, meta_len, buffer->data, len};
    bool gated = ours && buffer->fresh && len > 0;
    sa2a_engine_enter(comm->engine);
    status = insert(ex, dst, &chunk, 1, ours ? buffer : NULL, stream);
    if (status == SA2A_OK && gated)
        sa2a_buffer_free(buffer);
    status = sa2a_leave(comm->engine, status);
    if (status == SA2A_OK && !gated)
        sa2a_cuda_buffer_release(buffer, stream);
    return status;
}
