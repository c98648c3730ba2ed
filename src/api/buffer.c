/* Pool buffers, retained chunks, and blocks of the user's own memory. */
#include "api/handles.h"

typedef struct foreign {
    sa2a_block_t block;
    sa2a_task_t callback;
    sa2a_comm_t *comm;
    sa2a_free_fn release;
    void *arg;
    bool inserted;
} foreign_t;

static void foreign_free(foreign_t *foreign)
{
    sa2a_comm_t *comm = foreign->comm;
    sa2a_cache_put(&comm->foreign_cache, foreign);
    sa2a_comm_unref(comm);
}

static void run_release(sa2a_task_t *task)
{
    foreign_t *foreign = SA2A_CONTAINER_OF(task, foreign_t, callback);
    sa2a_comm_t *comm = foreign->comm;
    const sa2a_engine_t *outer = sa2a_engine_begin_callback(comm->engine);
    foreign->release(foreign->arg, foreign->block.data, foreign->block.size);
    sa2a_engine_end_callback(comm->engine, outer);

    comm->n_wrapped -= foreign->inserted;
    if (sa2a_context_is_closing(comm->ctx))
        sa2a_engine_notify(comm->engine, comm);
    foreign_free(foreign);
}

static void release_foreign(sa2a_block_t *block)
{
    foreign_t *foreign = SA2A_CONTAINER_OF(block, foreign_t, block);
    if (foreign->release != NULL)
        sa2a_engine_schedule_callback(foreign->comm->engine, &foreign->callback);
    else
        foreign_free(foreign);
}

sa2a_status_t sa2a_foreign_create(sa2a_comm_t *comm, void *data, size_t len, sa2a_block_t **block_p)
{
    foreign_t *foreign = sa2a_cache_get(&comm->foreign_cache, sizeof(*foreign));
    if (foreign == NULL)
        return SA2A_FAIL_NO_MEMORY("a buffer");
    *foreign =
        (foreign_t){.block = {data, len, .refs = 1, .release = release_foreign}, .comm = comm};
    sa2a_task_init(&foreign->callback, run_release);
    comm->refs++;
    *block_p = &foreign->block;
    return SA2A_OK;
}

void sa2a_foreign_own(sa2a_block_t *block, sa2a_free_fn release, void *arg, bool inserted)
{
    foreign_t *foreign = SA2A_CONTAINER_OF(block, foreign_t, block);
    foreign->release = release;
    foreign->arg = arg;
    foreign->inserted = inserted;
    foreign->comm->n_wrapped += inserted;
}

/* Makes a buffer like `model`, with its own references to the blocks. */
static sa2a_status_t buffer_create(const sa2a_buffer_t *model, sa2a_buffer_t **buffer_p)
{
    sa2a_buffer_t *buffer = sa2a_cache_get(&model->comm->buffer_cache, sizeof(*buffer));
    if (buffer == NULL)
        return SA2A_FAIL_NO_MEMORY("a buffer");
    *buffer = *model;
    sa2a_block_ref(buffer->block);
    sa2a_block_ref(buffer->meta_block);
    buffer->comm->refs++;
    *buffer_p = buffer;
    return SA2A_OK;
}

sa2a_status_t sa2a_buffer_alloc_in(sa2a_comm_t *comm, sa2a_memory_kind_t memory, size_t len,
                                   sa2a_buffer_t **buffer_p)
{
    sa2a_status_t status = sa2a_check_chunk(NULL, 0, len);
    if (status != SA2A_OK)
        return status;

    sa2a_block_t *block;
    sa2a_engine_enter(comm->engine);
    if (sa2a_context_lent(comm->ctx).now > 0 || sa2a_context_gpu(comm->ctx) != NULL)
        sa2a_engine_assist(comm->engine); /* what peers have released is the warmest memory */
    if ((status = sa2a_check_open(comm)) == SA2A_OK &&
        (status = sa2a_context_alloc(comm->ctx, memory, len, &block)) == SA2A_OK) {
        status =
            buffer_create(&(sa2a_buffer_t){comm, block, NULL, block->data, len, true}, buffer_p);
        sa2a_block_unref(block);
    }
    return sa2a_leave(comm->engine, status);
}

sa2a_status_t sa2a_buffer_alloc(sa2a_comm_t *comm, size_t len, sa2a_buffer_t **buffer_p)
{
    if (comm == NULL || buffer_p == NULL)
        return SA2A_FAIL_NULL("the communicator and the output");
    return sa2a_buffer_alloc_in(comm, SA2A_MEMORY_HOST, len, buffer_p);
}

sa2a_status_t sa2a_check_buffer(const sa2a_buffer_t *buffer, size_t len)
{
    if (len > buffer->len)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the buffer has %zu bytes, not %zu", buffer->len, len);
    return SA2A_OK;
}

sa2a_status_t sa2a_batch_retain(sa2a_batch_t *batch, const sa2a_chunk_t *chunk,
                                sa2a_buffer_t **buffer_p)
{
    if (batch == NULL || chunk == NULL || buffer_p == NULL)
        return SA2A_FAIL_NULL("the batch, the chunk and the output");
    const sa2a_batch_info_t *info = sa2a_batch_info(batch);
    sa2a_buffer_t model = {
        sa2a_comm_of_batch(batch),       info->payloads, info->frame,
        sa2a_batch_locate(batch, chunk), chunk->len,     .reading = *sa2a_batch_reading(batch)};
    if (model.data == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the chunk is not one of this batch");

    sa2a_engine_enter(model.comm->engine);
    sa2a_block_t *part = sa2a_batch_part(batch, model.comm->ctx, chunk);
    if (part != NULL) {
        model.block = part;
        model.meta_block = NULL;
    }
    sa2a_status_t status = buffer_create(&model, buffer_p);
    sa2a_block_unref(part);
    return sa2a_leave(model.comm->engine, status);
}

void *sa2a_buffer_data(const sa2a_buffer_t *buffer)
{
    return buffer != NULL ? buffer->data : NULL;
}

size_t sa2a_buffer_len(const sa2a_buffer_t *buffer)
{
    return buffer != NULL ? buffer->len : 0;
}

SA2A_NOINLINE void sa2a_hold_for_stream(sa2a_comm_t *comm, sa2a_stream_t stream,
                                        sa2a_block_t *block)
{
    sa2a_gpu_t *gpu = sa2a_context_gpu(comm->ctx);
    if (gpu == NULL || block == NULL)
        return;
    sa2a_gpu_fence(gpu, stream, false, (sa2a_fence_work_t){.held = block});

    /* Otherwise the progress thread would take over the polling from a user who is only reading,
     * and compete with it for the driver's lock. */
    if (sa2a_gpu_has_fences(gpu))
        sa2a_engine_assist(comm->engine);
}

void sa2a_buffer_free(sa2a_buffer_t *buffer)
{
    sa2a_comm_t *comm = buffer->comm;
    if (buffer->reading.acquired)
        sa2a_hold_for_stream(comm, sa2a_gpu_stream_after(&buffer->reading), buffer->block);
    sa2a_block_unref(buffer->block);
    sa2a_block_unref(buffer->meta_block);
    sa2a_cache_put(&comm->buffer_cache, buffer);
    sa2a_comm_unref(comm);
}

void sa2a_buffer_release(sa2a_buffer_t *buffer)
{
    if (buffer == NULL || sa2a_engine_is_inherited(buffer->comm->engine))
        return;
    sa2a_engine_t *engine = buffer->comm->engine;
    sa2a_engine_enter(engine);
    sa2a_buffer_free(buffer);
    sa2a_engine_leave(engine);
}
