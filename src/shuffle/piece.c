#include "shuffle/piece.h"

/* aligned_alloc() would do, but in glibc before 2.38 it does not reuse what it has freed. */
static bool allocate(sa2a_piece_memory_t *memory, size_t len)
{
    uint8_t *allocation = malloc(len + SA2A_MAX_ALIGNMENT);
    if (allocation == NULL)
        return false;
    memory->allocation = allocation;
    memory->bytes = allocation + -(uintptr_t)allocation % SA2A_MAX_ALIGNMENT;
    return true;
}

sa2a_piece_memory_t *sa2a_piece_memory_create(size_t len)
{
    sa2a_piece_memory_t *memory = malloc(sizeof(*memory));
    if (memory == NULL)
        return NULL;
    *memory = (sa2a_piece_memory_t){.refs = 1, .device = -1};
    if (len > 0 && !allocate(memory, len)) {
        free(memory);
        return NULL;
    }
    return memory;
}

/* A release can run the user's callbacks, whose errors must not replace the one that caused it. */
static void release_to_pool(sa2a_piece_memory_t *memory)
{
    sa2a_error_t error = *sa2a_last_error();
    if (memory->evict)
        sa2a_batch_evict(memory->batch);
    sa2a_batch_release(memory->batch);
    sa2a_buffer_release(memory->pinned);
    sa2a_set_last_error(error.status, error.peer, "%s", error.text);
}

void sa2a_piece_memory_unref(sa2a_piece_memory_t *memory)
{
    /* The thread that frees it must see that all others have finished reading. */
    if (memory == NULL || atomic_fetch_sub_explicit(&memory->refs, 1, memory_order_acq_rel) > 1)
        return;
    if (memory->batch != NULL || memory->pinned != NULL)
        release_to_pool(memory);
    free(memory->allocation);
    free(memory->chunks);
    free(memory);
}

sa2a_status_t sa2a_piece_memory_to_host(sa2a_piece_memory_t *memory, sa2a_comm_t *comm,
                                        bool may_pin)
{
    assert(memory->kind == SA2A_MEMORY_DEVICE && memory->n_chunks > 0);

    /* The payloads of a batch lie in order in one range, so one copy takes them all. */
    const uint8_t *start = NULL;
    size_t span = 0, meta_len = 0;
    for (size_t i = 0; i < memory->n_chunks; i++) {
        const sa2a_held_chunk_t *chunk = &memory->chunks[i];
        meta_len += align_up(chunk->meta_len, 8);
        if (chunk->len > 0) {
            start = start != NULL ? start : chunk->data;
            span = (size_t)(chunk->data - start) + chunk->len;
        }
    }
    size_t len = align_up(span, 8) + meta_len;
    if (may_pin &&
        sa2a_cuda_buffer_alloc(comm, SA2A_MEMORY_PINNED, len, &memory->pinned) == SA2A_OK)
        memory->bytes = sa2a_buffer_data(memory->pinned);
    else if (!allocate(memory, len))
        return FAIL_NO_MEMORY("chunks that leave the device");
    uint8_t *bytes = memory->bytes;
    sa2a_status_t status = sa2a_cuda_copy_to_host(comm, bytes, start, span);
    if (status != SA2A_OK)
        return status;

    uint8_t *meta = bytes + align_up(span, 8);
    for (size_t i = 0; i < memory->n_chunks; i++) {
        sa2a_held_chunk_t *chunk = &memory->chunks[i];
        chunk->data = chunk->len > 0 ? bytes + (chunk->data - start) : bytes;
        chunk->meta = memcpy(meta, chunk->meta, chunk->meta_len);
        meta += align_up(chunk->meta_len, 8);
    }
    sa2a_batch_release(memory->batch);
    memory->batch = NULL;
    memory->kind = memory->pinned != NULL ? SA2A_MEMORY_PINNED : SA2A_MEMORY_HOST;
    memory->device = -1;
    return SA2A_OK;
}

void sa2a_piece_release(sa2a_piece_t *piece)
{
    if (piece == NULL)
        return;
    sa2a_piece_memory_unref(piece->handle);
    *piece = (sa2a_piece_t){.handle = NULL};
}

sa2a_status_t sa2a_piece_cuda_release(sa2a_piece_t *piece, sa2a_stream_t stream)
{
    /* The pieces of one batch may be read on different streams, so each is retained for its own. */
    if (piece != NULL && piece->handle != NULL && piece->handle->batch != NULL &&
        piece->chunk.len > 0) {
        sa2a_buffer_t *buffer;
        sa2a_status_t status = sa2a_batch_retain(piece->handle->batch, &piece->chunk, &buffer);
        if (status != SA2A_OK)
            return status;
        sa2a_cuda_buffer_release(buffer, stream);
    } else if (piece != NULL && piece->handle != NULL) {
        sa2a_cuda_buffer_hold(piece->handle->pinned, stream);
    }
    sa2a_piece_release(piece);
    return SA2A_OK;
}
