/* The calls of sa2a/cuda.h. */
#include "api/handles.h"

static sa2a_status_t check_gpu(const sa2a_comm_t *comm)
{
    if (sa2a_context_gpu(comm->ctx) == NULL)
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
    return sa2a_gpu_access(sa2a_context_gpu(buffer->comm->ctx), buffer->block->data, device,
                           readable_p, writable_p);
}

void sa2a_cuda_buffer_hold(sa2a_buffer_t *buffer, sa2a_stream_t stream)
{
    if (buffer == NULL || sa2a_engine_is_inherited(buffer->comm->engine))
        return;
    sa2a_engine_t *engine = buffer->comm->engine;
    sa2a_engine_enter(engine);
    sa2a_hold_for_stream(buffer->comm, stream, buffer->block);
    sa2a_engine_leave(engine);
}

void sa2a_cuda_buffer_release(sa2a_buffer_t *buffer, sa2a_stream_t stream)
{
    sa2a_cuda_buffer_hold(buffer, stream);
    sa2a_buffer_release(buffer);
}

sa2a_status_t sa2a_cuda_batch_acquire(sa2a_batch_t *batch, sa2a_stream_t stream)
{
    if (batch == NULL)
        return SA2A_FAIL_NULL("the batch");
    sa2a_status_t status = check_gpu(sa2a_comm_of_batch(batch));
    if (status != SA2A_OK)
        return status;
    sa2a_reading_t *reading = sa2a_batch_reading(batch), wanted = sa2a_gpu_begin_reading(stream);
    if (reading->acquired && (reading->stream != stream || reading->thread != wanted.thread))
        return SA2A_FAIL(SA2A_ERR_STATE, "the batch is acquired on another stream");
    *reading = wanted;
    return SA2A_OK;
}

static sa2a_status_t check_chunks(const sa2a_exchange_t *ex, int dst,
                                  const sa2a_cuda_chunk_t *chunks, size_t n_chunks)
{
    for (size_t i = 0; i < n_chunks; i++) {
        const sa2a_cuda_chunk_t *chunk = &chunks[i];
        sa2a_status_t status = sa2a_check_chunk(chunk->meta, chunk->meta_len, chunk->len);
        if (status != SA2A_OK)
            return status;
        if (chunk->data == NULL && chunk->len > 0)
            return SA2A_FAIL(SA2A_ERR_INVALID, "a payload is NULL, but has %zu bytes", chunk->len);
    }
    return sa2a_check_destination(ex, dst);
}

sa2a_status_t sa2a_cuda_insert(sa2a_exchange_t *ex, int dst, const sa2a_cuda_chunk_t *chunks,
                               size_t n_chunks, sa2a_stream_t stream)
{
    if (ex == NULL || (chunks == NULL && n_chunks > 0))
        return SA2A_FAIL_NULL("the exchange and the chunks");
    sa2a_comm_t *comm = sa2a_comm_of(ex);
    sa2a_status_t status = check_gpu(comm);
    if (status != SA2A_OK || (status = check_chunks(ex, dst, chunks, n_chunks)) != SA2A_OK)
        return status;
    sa2a_engine_enter(comm->engine);
    status = sa2a_pack_on_stream(ex, dst, chunks, n_chunks, NULL, false, stream);
    return sa2a_leave(comm->engine, status);
}

sa2a_status_t sa2a_cuda_insert_buffer(sa2a_exchange_t *ex, int dst, const void *meta,
                                      size_t meta_len, sa2a_buffer_t *buffer, size_t len,
                                      sa2a_stream_t stream)
{
    if (ex == NULL || buffer == NULL)
        return SA2A_FAIL_NULL("the exchange and the buffer");
    sa2a_comm_t *comm = sa2a_comm_of(ex);
    sa2a_cuda_chunk_t chunk = {meta, meta_len, buffer->data, len};
    sa2a_status_t status = sa2a_check_buffer(buffer, len);
    if (status != SA2A_OK || (status = check_gpu(comm)) != SA2A_OK ||
        (status = check_chunks(ex, dst, &chunk, 1)) != SA2A_OK)
        return status;

    /* No stream writes a retained chunk, so one on the host needs no stream to copy it. */
    bool lent = buffer->comm == comm && sa2a_pack_can_lend(ex, buffer->block, buffer->data);
    if (!lent && !buffer->fresh && buffer->block->memory != SA2A_MEMORY_DEVICE)
        return sa2a_insert_buffer(ex, dst, meta, meta_len, buffer, len);

    /* The buffer must outlive the stream's work. If it is sent as it is, its message sees to
     * that. */
    bool fenced = lent && buffer->fresh && len > 0;
    sa2a_engine_enter(comm->engine);
    status =
        sa2a_pack_on_stream(ex, dst, &chunk, 1, lent ? buffer->block : NULL, buffer->fresh, stream);
    if (status == SA2A_OK && fenced)
        sa2a_buffer_free(buffer);
    status = sa2a_leave(comm->engine, status);
    if (status == SA2A_OK && !fenced)
        sa2a_cuda_buffer_release(buffer, stream);
    return status;
}

static sa2a_status_t change_run(sa2a_comm_t *comm, sa2a_stream_t stream,
                                sa2a_status_t (*change)(sa2a_gpu_t *gpu, sa2a_stream_t stream))
{
    if (comm == NULL)
        return SA2A_FAIL_NULL("the communicator");
    sa2a_status_t status = check_gpu(comm);
    if (status != SA2A_OK)
        return status;
    sa2a_engine_enter(comm->engine);
    if ((status = sa2a_check_open(comm)) == SA2A_OK)
        status = change(sa2a_context_gpu(comm->ctx), stream);
    return sa2a_leave(comm->engine, status);
}

sa2a_status_t sa2a_cuda_begin_run(sa2a_comm_t *comm, sa2a_stream_t stream)
{
    return change_run(comm, stream, sa2a_gpu_begin_run);
}

sa2a_status_t sa2a_cuda_end_run(sa2a_comm_t *comm, sa2a_stream_t stream)
{
    return change_run(comm, stream, sa2a_gpu_end_run);
}

sa2a_status_t sa2a_cuda_copy_to_host(sa2a_comm_t *comm, void *to, const void *from, size_t len)
{
    if (comm == NULL || (len > 0 && (to == NULL || from == NULL)))
        return SA2A_FAIL_NULL("the communicator and both pointers");
    sa2a_status_t status = check_gpu(comm);
    if (status != SA2A_OK || len == 0)
        return status;
    return sa2a_gpu_read(sa2a_context_gpu(comm->ctx), to, from, len);
}
