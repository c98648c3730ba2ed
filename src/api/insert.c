/* Inserting by copy and by reference, and finishing. */
#include "api/handles.h"

/* Below this, packing a copy beats sending memory that cannot be lent in a message of its own. */
#define SEPARATE_MESSAGE_MIN (16 * SA2A_KIB)

static sa2a_status_t fail_finished(const sa2a_exchange_t *ex)
{
    return SA2A_FAIL(SA2A_ERR_STATE, "exchange %" PRIu64 " has finished inserting", ex->op_id);
}

sa2a_status_t sa2a_find_outbox(sa2a_exchange_t *ex, int dst, sa2a_outbox_t **outbox_p)
{
    *outbox_p = sa2a_exchange_outbox(ex, dst);
    if (*outbox_p != NULL)
        return sa2a_outbox_check(*outbox_p);

    sa2a_status_t status = sa2a_check_destination(ex, dst);
    if (status != SA2A_OK || (status = sa2a_exchange_check(ex)) != SA2A_OK)
        return status;
    if (ex->finished)
        return fail_finished(ex);
    if ((status = sa2a_outbox_add(ex, dst)) != SA2A_OK)
        return status;
    *outbox_p = sa2a_exchange_outbox(ex, dst);
    if ((*outbox_p)->link->state == SA2A_LINK_DOWN)
        sa2a_exchange_fail(ex, &(*outbox_p)->link->error);
    return sa2a_exchange_check(ex);
}

typedef struct chunk {
    const void *meta;
    size_t meta_len;
    const sa2a_segment_t *segments;
    size_t n_segments;
    size_t len;
} chunk_t;

/* The engine is entered, and is left while the chunk is copied. */
static SA2A_NOINLINE sa2a_status_t insert_in_own_frame(sa2a_outbox_t *outbox, const chunk_t *chunk,
                                                       size_t room)
{
    sa2a_engine_t *engine = sa2a_engine_of(outbox->ex);
    sa2a_frame_t frame;
    sa2a_status_t status = sa2a_open_frame(outbox, room, 0, &frame);
    if (status != SA2A_OK)
        return status;

    sa2a_engine_pause(engine);
    sa2a_frame_append(&frame, chunk->meta, chunk->meta_len, chunk->segments, chunk->n_segments,
                      chunk->len, outbox->ex->alignment);
    sa2a_engine_enter(engine);
    status = sa2a_outbox_check(outbox);
    if (status == SA2A_OK)
        sa2a_publish_frame(outbox, &frame);
    else
        sa2a_outbox_drop_frame(outbox, &frame);
    return status;
}

static sa2a_status_t insert_in_postbox(sa2a_outbox_t *outbox, const chunk_t *chunk, size_t room)
{
    /* Another thread may have made room meanwhile. */
    size_t alignment = outbox->ex->alignment;
    sa2a_frame_t frame = sa2a_postbox_take(outbox);
    if (!sa2a_frame_fits(&frame, chunk->meta_len, chunk->len, alignment)) {
        sa2a_status_t status = sa2a_replace_frame(outbox, room, &frame);
        if (status != SA2A_OK)
            return status;
    }
    sa2a_frame_append(&frame, chunk->meta, chunk->meta_len, chunk->segments, chunk->n_segments,
                      chunk->len, alignment);
    sa2a_postbox_put(outbox, &frame, true);
    return SA2A_OK;
}

static SA2A_FLAT SA2A_NOINLINE sa2a_status_t insert_slowly(sa2a_exchange_t *ex, int dst,
                                                           const chunk_t *chunk)
{
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_outbox_t *outbox;
    sa2a_engine_enter(engine);
    sa2a_status_t status = sa2a_find_outbox(ex, dst, &outbox);
    size_t room = sa2a_frame_room_for(chunk->meta_len, chunk->len, ex->alignment);
    if (status == SA2A_OK)
        status = room <= SA2A_POSTBOX_CHUNK_MAX ? insert_in_postbox(outbox, chunk, room)
                                                : insert_in_own_frame(outbox, chunk, room);
    return sa2a_leave(engine, status);
}

/* Inlined twice, so that the call with one segment has no loops. */
static SA2A_ALWAYS_INLINE sa2a_status_t insert(sa2a_exchange_t *ex, int dst, const void *meta,
                                               size_t meta_len, const sa2a_segment_t *segments,
                                               size_t n_segments)
{
    if (ex == NULL || (segments == NULL && n_segments > 0))
        return SA2A_FAIL(SA2A_ERR_INVALID, "the exchange and the segments must not be NULL");
    size_t len = 0;
    for (size_t i = 0; i < n_segments; i++) {
        if (segments[i].data == NULL && segments[i].len > 0)
            return SA2A_FAIL(SA2A_ERR_INVALID, "the payload is NULL, but has %zu bytes",
                             segments[i].len);
        if (__builtin_add_overflow(len, segments[i].len, &len))
            len = SIZE_MAX;
    }
    sa2a_status_t status = sa2a_check_chunk(meta, meta_len, len);
    if (status != SA2A_OK)
        return status;

    sa2a_outbox_t *outbox = sa2a_exchange_outbox(ex, dst);
    if (outbox != NULL && len <= SA2A_POSTBOX_CHUNK_MAX &&
        sa2a_postbox_try_append(outbox, meta, meta_len, segments, n_segments, len))
        return SA2A_OK;
    return insert_slowly(ex, dst, &(chunk_t){meta, meta_len, segments, n_segments, len});
}

sa2a_status_t sa2a_insert(sa2a_exchange_t *ex, int dst, const void *meta, size_t meta_len,
                          const void *data, size_t len)
{
    return insert(ex, dst, meta, meta_len, &(sa2a_segment_t){data, len}, 1);
}

sa2a_status_t sa2a_insert_gather(sa2a_exchange_t *ex, int dst, const void *meta, size_t meta_len,
                                 const sa2a_segment_t *segments, size_t n_segments)
{
    return insert(ex, dst, meta, meta_len, segments, n_segments);
}

/* Whether a payload travels better by reference. `lendable` says that it is in this rank's pool. */
static bool worth_attaching(const sa2a_outbox_t *outbox, const void *data, size_t len,
                            bool lendable)
{
    if (!sa2a_link_prefers_pool(outbox->link))
        return len >= SEPARATE_MESSAGE_MIN &&
               (!lendable || (uintptr_t)data % outbox->ex->alignment == 0);
    return lendable && len > SA2A_INLINE_MAX && (uintptr_t)data % outbox->ex->alignment == 0;
}

/* Sends a frame with the metadata alone, and the payload as its attachment. */
static sa2a_status_t attach(sa2a_outbox_t *outbox, const void *meta, size_t meta_len,
                            sa2a_block_t *block, const uint8_t *data, size_t len)
{
    size_t alignment = outbox->ex->alignment;
    sa2a_frame_t frame;
    sa2a_status_t status =
        sa2a_open_frame(outbox, sa2a_frame_room_for(meta_len, 0, alignment), len, &frame);
    if (status != SA2A_OK)
        return status;
    sa2a_message_t *attachment = sa2a_message_create(outbox->link->net, block, data, len);
    if (attachment == NULL) {
        sa2a_outbox_drop_frame(outbox, &frame);
        return SA2A_FAIL_NO_MEMORY("a chunk");
    }
    sa2a_frame_begin(&frame, meta, meta_len, alignment);
    sa2a_frame_commit(&frame, meta_len, len, alignment, SA2A_CHUNK_ATTACHED);
    sa2a_outbox_publish(outbox, &frame, attachment);
    return SA2A_OK;
}

sa2a_status_t sa2a_insert_wrapped(sa2a_exchange_t *ex, int dst, const void *meta, size_t meta_len,
                                  void *data, size_t len, sa2a_free_fn release, void *arg)
{
    if (ex == NULL || release == NULL || (data == NULL && len > 0))
        return SA2A_FAIL_NULL("the exchange, the payload and the release callback");
    sa2a_status_t status = sa2a_check_chunk(meta, meta_len, len);
    if (status != SA2A_OK)
        return status;

    sa2a_comm_t *comm = sa2a_comm_of(ex->coll);
    sa2a_outbox_t *outbox;
    sa2a_block_t *block;
    sa2a_engine_enter(comm->engine);
    if ((status = sa2a_find_outbox(ex, dst, &outbox)) != SA2A_OK ||
        (status = sa2a_foreign_create(comm, data, len, &block)) != SA2A_OK)
        return sa2a_leave(comm->engine, status);

    /* Memory that is copied has a block too, so that its release is queued like any other. */
    if (worth_attaching(outbox, data, len, false)) {
        status = attach(outbox, meta, meta_len, block, data, len);
    } else {
        sa2a_engine_pause(comm->engine);
        status = sa2a_insert(ex, dst, meta, meta_len, data, len);
        sa2a_engine_enter(comm->engine);
    }
    if (status == SA2A_OK)
        sa2a_foreign_own(block, release, arg, true);
    sa2a_block_unref(block);
    return sa2a_leave(comm->engine, status);
}

static void release_buffer(void *arg, void *data, size_t len)
{
    (void)data;
    (void)len;
    sa2a_buffer_release(arg);
}

sa2a_status_t sa2a_insert_buffer(sa2a_exchange_t *ex, int dst, const void *meta, size_t meta_len,
                                 sa2a_buffer_t *buffer, size_t len)
{
    if (ex == NULL || buffer == NULL)
        return SA2A_FAIL_NULL("the exchange and the buffer");
    if (buffer->block->memory == SA2A_MEMORY_DEVICE)
        return SA2A_FAIL(SA2A_ERR_INVALID, "a device buffer needs sa2a_cuda_insert_buffer()");
    sa2a_status_t status = sa2a_check_buffer(buffer, len);
    if (status != SA2A_OK || (status = sa2a_check_chunk(meta, meta_len, len)) != SA2A_OK)
        return status;

    /* Whatever cannot be lent from this rank's pool is like any other memory. */
    sa2a_comm_t *comm = sa2a_comm_of(ex->coll);
    if (buffer->comm == comm && buffer->block->slab != NULL) {
        sa2a_outbox_t *outbox;
        sa2a_engine_enter(comm->engine);
        if ((status = sa2a_find_outbox(ex, dst, &outbox)) != SA2A_OK)
            return sa2a_leave(comm->engine, status);
        if (worth_attaching(outbox, buffer->data, len, true)) {
            status = attach(outbox, meta, meta_len, buffer->block, buffer->data, len);
            if (status == SA2A_OK && buffer->fresh)
                sa2a_pool_shrink(buffer->block, len);
            if (status == SA2A_OK)
                sa2a_buffer_free(buffer);
            return sa2a_leave(comm->engine, status);
        }
        sa2a_engine_pause(comm->engine);
        status = sa2a_insert(ex, dst, meta, meta_len, buffer->data, len);
        if (status == SA2A_OK)
            sa2a_buffer_release(buffer);
        return status;
    }
    return sa2a_insert_wrapped(ex, dst, meta, meta_len, buffer->data, len, release_buffer, buffer);
}

sa2a_status_t sa2a_flush(sa2a_exchange_t *ex)
{
    if (ex == NULL)
        return SA2A_FAIL_NULL("the exchange");
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_enter_to_send(ex);
    sa2a_postboxes_flush(ex);
    return sa2a_leave(engine, sa2a_exchange_check(ex));
}

static sa2a_status_t fail_open_writer(const sa2a_exchange_t *ex)
{
    return SA2A_FAIL(SA2A_ERR_STATE, "exchange %" PRIu64 " cannot finish with an open writer",
                     ex->op_id);
}

sa2a_status_t sa2a_insert_finished_for(sa2a_exchange_t *ex, int dst)
{
    if (ex == NULL)
        return SA2A_FAIL_NULL("the exchange");
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_outbox_t *outbox;
    sa2a_enter_to_send(ex);
    sa2a_status_t status = sa2a_find_outbox(ex, dst, &outbox);
    if (status == SA2A_OK && outbox->n_writers > 0)
        status = fail_open_writer(ex);
    if (status == SA2A_OK)
        sa2a_outbox_finish(outbox);
    return sa2a_leave(engine, status);
}

SA2A_FLAT sa2a_status_t sa2a_insert_finished(sa2a_exchange_t *ex)
{
    if (ex == NULL)
        return SA2A_FAIL_NULL("the exchange");
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_enter_to_send(ex);
    sa2a_status_t status = sa2a_exchange_check(ex);
    if (status == SA2A_OK && ex->finished)
        status = fail_finished(ex);
    if (status == SA2A_OK && !sa2a_list_empty(&ex->handle.writers))
        status = fail_open_writer(ex);
    if (status != SA2A_OK)
        return sa2a_leave(engine, status);

    ex->finished = true;
    sa2a_postboxes_unshare(ex);
    SA2A_LIST_FOREACH (sa2a_outbox_t, outbox, &ex->outboxes, node) {
        if (!outbox->finished)
            sa2a_outbox_finish(outbox);
    }
    sa2a_exchange_advance(ex);
    return sa2a_leave(engine, SA2A_OK);
}
