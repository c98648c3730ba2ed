/* Inserting by copy, by reference and through writers, and finishing. */

/* The exported copies of the calls in sa2a/inline.h are made here. */
#define SA2A_INLINE SA2A_API
#include "api/handles.h"

static SA2A_NOINLINE sa2a_status_t insert_under_lock(sa2a_exchange_t *ex, int dst,
                                                     const sa2a_gather_t *chunk)
{
    sa2a_status_t status = sa2a_check_destination(ex, dst);
    if (status != SA2A_OK)
        return status;
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    return sa2a_leave(engine, sa2a_pack_copy(ex, dst, chunk));
}

/* This is inlined twice, so that the call with one segment has no loops. */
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

    if (sa2a_pack_try_copy(ex, dst, &(sa2a_gather_t){meta, meta_len, segments, n_segments, len}))
        return SA2A_OK;
    return insert_under_lock(ex, dst, &(sa2a_gather_t){meta, meta_len, segments, n_segments, len});
}

static SA2A_NOINLINE sa2a_status_t insert_any(sa2a_exchange_t *ex, int dst, const void *meta,
                                              size_t meta_len, const void *data, size_t len)
{
    return insert(ex, dst, meta, meta_len, &(sa2a_segment_t){data, len}, 1);
}

static SA2A_ALWAYS_INLINE sa2a_status_t insert_short(sa2a_exchange_t *ex, int dst, const void *meta,
                                                     size_t meta_len, const void *data, size_t len)
{
    sa2a_sender_t *sender = sa2a_edges_find(&sa2a_exchange_topology(ex)->senders, dst);
    sa2a_gather_t chunk = {meta, meta_len, &(sa2a_segment_t){data, len}, 1, len};
    if (SA2A_LIKELY(sender != NULL &&
                    sa2a_postbox_try_as_owner(sa2a_sender_postbox(sender), &chunk, false)))
        return SA2A_OK;
    return insert_any(ex, dst, meta, meta_len, data, len);
}

SA2A_NOINLINE sa2a_status_t sa2a_insert_slowly(sa2a_exchange_t *ex, int dst, const void *meta,
                                               size_t meta_len, const void *data, size_t len)
{
    /* With one word of metadata or none, a short chunk is copied with no further call. */
    if (SA2A_UNLIKELY(ex == NULL || data == NULL) || !sa2a_is_short(len))
        return insert_any(ex, dst, meta, meta_len, data, len);
    if (SA2A_LIKELY(meta_len == sizeof(uint64_t) && meta != NULL))
        return insert_short(ex, dst, meta, sizeof(uint64_t), data, len);
    if (meta_len == 0)
        return insert_short(ex, dst, NULL, 0, data, len);
    return insert_any(ex, dst, meta, meta_len, data, len);
}

sa2a_status_t sa2a_insert_gather(sa2a_exchange_t *ex, int dst, const void *meta, size_t meta_len,
                                 const sa2a_segment_t *segments, size_t n_segments)
{
    return insert(ex, dst, meta, meta_len, segments, n_segments);
}

sa2a_status_t sa2a_insert_wrapped(sa2a_exchange_t *ex, int dst, const void *meta, size_t meta_len,
                                  void *data, size_t len, sa2a_free_fn release, void *arg)
{
    if (ex == NULL || release == NULL || (data == NULL && len > 0))
        return SA2A_FAIL_NULL("the exchange, the payload and the release callback");
    sa2a_status_t status = sa2a_check_chunk(meta, meta_len, len);
    if (status != SA2A_OK || (status = sa2a_check_destination(ex, dst)) != SA2A_OK)
        return status;

    /* Memory that ends up copied has a block too, so that its release is queued like any other. */
    sa2a_comm_t *comm = sa2a_comm_of(ex);
    sa2a_gather_t chunk = {meta, meta_len, &(sa2a_segment_t){data, len}, 1, len};
    sa2a_block_t *block;
    sa2a_engine_enter(comm->engine);
    if ((status = sa2a_foreign_create(comm, data, len, &block)) != SA2A_OK)
        return sa2a_leave(comm->engine, status);
    if ((status = sa2a_pack_block(ex, dst, &chunk, block, false)) == SA2A_OK)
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
    if (status != SA2A_OK || (status = sa2a_check_chunk(meta, meta_len, len)) != SA2A_OK ||
        (status = sa2a_check_destination(ex, dst)) != SA2A_OK)
        return status;

    /* A buffer that is not in this rank's pool is like any other memory of the user's. */
    sa2a_comm_t *comm = sa2a_comm_of(ex);
    if (buffer->comm != comm || buffer->block->slab == NULL)
        return sa2a_insert_wrapped(ex, dst, meta, meta_len, buffer->data, len, release_buffer,
                                   buffer);
    sa2a_gather_t chunk = {meta, meta_len, &(sa2a_segment_t){buffer->data, len}, 1, len};
    sa2a_engine_enter(comm->engine);
    if ((status = sa2a_pack_block(ex, dst, &chunk, buffer->block, buffer->fresh)) == SA2A_OK)
        sa2a_buffer_free(buffer);
    return sa2a_leave(comm->engine, status);
}

/* Takes the lock to flush or finish. Small frames leave with no progress pass, so without this a
 * rank that only sends, and has no progress thread, would never hear of a death or a refusal. */
static sa2a_engine_t *enter_to_send(const sa2a_exchange_t *ex)
{
    sa2a_comm_t *comm = sa2a_comm_of(ex);
    sa2a_engine_enter(comm->engine);
    sa2a_engine_count_call(comm->engine);
    if (SA2A_UNLIKELY(!sa2a_context_has_thread(comm->ctx)))
        sa2a_engine_keep_up(comm->engine);
    return comm->engine;
}

sa2a_status_t sa2a_flush(sa2a_exchange_t *ex)
{
    if (ex == NULL)
        return SA2A_FAIL_NULL("the exchange");
    sa2a_engine_t *engine = enter_to_send(ex);
    sa2a_pack_flush(ex);
    return sa2a_leave(engine, sa2a_exchange_check(ex));
}

sa2a_status_t sa2a_insert_finished_for(sa2a_exchange_t *ex, int dst)
{
    if (ex == NULL)
        return SA2A_FAIL_NULL("the exchange");
    sa2a_status_t status = sa2a_check_destination(ex, dst);
    if (status != SA2A_OK)
        return status;
    sa2a_engine_t *engine = enter_to_send(ex);
    return sa2a_leave(engine, sa2a_pack_finish_for(ex, dst));
}

sa2a_status_t sa2a_insert_finished(sa2a_exchange_t *ex)
{
    if (ex == NULL)
        return SA2A_FAIL_NULL("the exchange");
    sa2a_engine_t *engine = enter_to_send(ex);
    return sa2a_leave(engine, sa2a_pack_finish(ex));
}

/* ---- Writers ---- */

static sa2a_exchange_t *exchange_of(const sa2a_writer_t *writer)
{
    return sa2a_exchange_of(sa2a_sender_edge(writer->sender));
}

sa2a_status_t sa2a_writer_open(sa2a_exchange_t *ex, int dst, sa2a_writer_t **writer_p)
{
    if (ex == NULL || writer_p == NULL)
        return SA2A_FAIL_NULL("the exchange and the output");
    sa2a_status_t status = sa2a_check_destination(ex, dst);
    if (status != SA2A_OK)
        return status;
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    return sa2a_leave(engine, sa2a_pack_open_writer(ex, dst, writer_p));
}

static SA2A_NOINLINE sa2a_status_t make_room(sa2a_writer_t *writer, size_t meta_len, size_t len)
{
    sa2a_engine_t *engine = sa2a_engine_of(exchange_of(writer));
    sa2a_engine_enter(engine);
    return sa2a_leave(engine, sa2a_pack_make_room(writer, meta_len, len));
}

SA2A_NOINLINE sa2a_status_t sa2a_writer_reserve_slowly(sa2a_writer_t *writer, const void *meta,
                                                       size_t meta_len, size_t max_len,
                                                       void **data_p)
{
    if (writer == NULL || data_p == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the writer and the output must not be NULL");
    sa2a_status_t status = sa2a_check_chunk(meta, meta_len, max_len);
    if (status != SA2A_OK)
        return status;
    while (!sa2a_writer_prepare(writer, meta_len, max_len)) {
        if ((status = make_room(writer, meta_len, max_len)) != SA2A_OK)
            return status;
    }

    /* The inline call leaves the longest chunks to this one. */
    status = sa2a_writer_reserve(writer, meta, meta_len, sa2a_min(max_len, INT32_MAX), data_p);
    if (max_len > INT32_MAX)
        writer->cursor.bound = max_len + 1;
    return status;
}

SA2A_NOINLINE sa2a_status_t sa2a_writer_commit_slowly(sa2a_writer_t *writer, size_t len)
{
    if (writer == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the writer must not be NULL");
    size_t reserved;
    if (!sa2a_writer_reservation(writer, &reserved))
        return SA2A_FAIL(SA2A_ERR_STATE, "the writer has no reservation to commit");
    if (len > reserved)
        return SA2A_FAIL(SA2A_ERR_INVALID, "%zu bytes were reserved, not %zu", reserved, len);
    return sa2a_writer_end(writer, len) ? sa2a_writer_flush(writer) : SA2A_OK;
}

SA2A_NOINLINE sa2a_status_t sa2a_writer_flush(sa2a_writer_t *writer)
{
    if (writer == NULL)
        return SA2A_FAIL_NULL("the writer");
    sa2a_exchange_t *ex = exchange_of(writer);
    sa2a_engine_t *engine = enter_to_send(ex);
    sa2a_pack_flush_writer(writer);
    return sa2a_leave(engine, sa2a_exchange_check(ex));
}

sa2a_status_t sa2a_writer_close(sa2a_writer_t *writer)
{
    if (writer == NULL || sa2a_engine_is_inherited(sa2a_engine_of(exchange_of(writer))))
        return SA2A_OK;
    sa2a_exchange_t *ex = exchange_of(writer);
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    sa2a_pack_close_writer(writer);
    return sa2a_leave(engine, sa2a_exchange_check(ex));
}
