/* Writing chunks in place. The open frame is the writer's alone, so the fast paths take no lock. */
#include "api/handles.h"

#define NO_RESERVATION SIZE_MAX

struct sa2a_writer {
    sa2a_frame_t frame;
    size_t alignment;
    size_t reserved_meta_len;
    size_t reserved_len; /* or NO_RESERVATION */
    sa2a_outbox_t *outbox;
    sa2a_list_t node;

    /* Keeps the writers of different threads off each other's cache lines. */
    char padding[2 * SA2A_CACHE_LINE];
};

SA2A_FLAT sa2a_status_t sa2a_writer_open(sa2a_exchange_t *ex, int dst, sa2a_writer_t **writer_p)
{
    if (ex == NULL || writer_p == NULL)
        return SA2A_FAIL_NULL("the exchange and the output");
    sa2a_comm_t *comm = sa2a_comm_of(ex->coll);
    sa2a_outbox_t *outbox;
    sa2a_engine_enter(comm->engine);
    sa2a_status_t status = sa2a_find_outbox(ex, dst, &outbox);
    if (status != SA2A_OK)
        return sa2a_leave(comm->engine, status);
    sa2a_writer_t *writer = sa2a_cache_get(&comm->writer_cache, sizeof(*writer));
    if (writer == NULL)
        return sa2a_leave(comm->engine, SA2A_FAIL_NO_MEMORY("a writer"));

    writer->frame = (sa2a_frame_t){.base = NULL};
    writer->alignment = ex->alignment;
    writer->reserved_len = NO_RESERVATION;
    writer->outbox = outbox;
    sa2a_list_append(&ex->handle.writers, &writer->node);
    outbox->n_writers++;
    sa2a_outbox_open_tiny(outbox, &writer->frame);
    *writer_p = writer;
    return sa2a_leave(comm->engine, SA2A_OK);
}

static void publish(sa2a_writer_t *writer)
{
    writer->reserved_len = NO_RESERVATION;
    sa2a_publish_frame(writer->outbox, &writer->frame);
}

static inline void *reserve(sa2a_writer_t *writer, const void *meta, size_t meta_len,
                            size_t max_len)
{
    writer->reserved_meta_len = meta_len;
    writer->reserved_len = max_len;
    return sa2a_frame_begin(&writer->frame, meta, meta_len, writer->alignment);
}

static SA2A_NOINLINE sa2a_status_t reserve_slowly(sa2a_writer_t *writer, const void *meta,
                                                  size_t meta_len, size_t max_len, void **data_p)
{
    if (writer == NULL || data_p == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the writer and the output must not be NULL");
    sa2a_status_t status = sa2a_check_chunk(meta, meta_len, max_len);
    if (status != SA2A_OK)
        return status;

    if (!sa2a_frame_fits(&writer->frame, meta_len, max_len, writer->alignment)) {
        sa2a_engine_t *engine = sa2a_engine_of(writer->outbox->ex);
        size_t room = sa2a_frame_room_for(meta_len, max_len, writer->alignment);
        sa2a_engine_enter(engine);
        writer->reserved_len = NO_RESERVATION;
        status = sa2a_leave(engine, sa2a_replace_frame(writer->outbox, room, &writer->frame));
    }
    if (status == SA2A_OK)
        *data_p = reserve(writer, meta, meta_len, max_len);
    return status;
}

static SA2A_ALWAYS_INLINE bool fits(const sa2a_writer_t *writer, size_t meta_len, size_t max_len)
{
    return max_len <= SA2A_CHUNK_LEN_MAX &&
           sa2a_frame_fits(&writer->frame, meta_len, max_len, writer->alignment);
}

sa2a_status_t sa2a_writer_reserve(sa2a_writer_t *writer, const void *meta, size_t meta_len,
                                  size_t max_len, void **data_p)
{
    /* With a word of metadata or none, this path makes no call, and so needs no stack frame. */
    if (SA2A_UNLIKELY(writer == NULL || data_p == NULL))
        return reserve_slowly(writer, meta, meta_len, max_len, data_p);
    if (meta_len == sizeof(uint64_t) && meta != NULL && fits(writer, sizeof(uint64_t), max_len))
        *data_p = reserve(writer, meta, sizeof(uint64_t), max_len);
    else if (meta_len == 0 && fits(writer, 0, max_len))
        *data_p = reserve(writer, NULL, 0, max_len);
    else
        return reserve_slowly(writer, meta, meta_len, max_len, data_p);
    return SA2A_OK;
}

static SA2A_NOINLINE sa2a_status_t refuse_commit(const sa2a_writer_t *writer, size_t len)
{
    if (writer == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the writer must not be NULL");
    if (writer->reserved_len == NO_RESERVATION)
        return SA2A_FAIL(SA2A_ERR_STATE, "the writer has no reservation to commit");
    return SA2A_FAIL(SA2A_ERR_INVALID, "%zu bytes were reserved, not %zu", writer->reserved_len,
                     len);
}

sa2a_status_t sa2a_writer_commit(sa2a_writer_t *writer, size_t len)
{
    if (SA2A_UNLIKELY(writer == NULL || writer->reserved_len == NO_RESERVATION ||
                      len > writer->reserved_len))
        return refuse_commit(writer, len);

    sa2a_frame_t *frame = &writer->frame;
    size_t before = frame->used;
    writer->reserved_len = NO_RESERVATION;
    sa2a_frame_commit(frame, writer->reserved_meta_len, len, writer->alignment, 0);

    /* A frame with no room for another such chunk is full, unless it can still grow. */
    if (SA2A_UNLIKELY(frame->room - frame->used < frame->used - before) &&
        !sa2a_frame_is_tiny(frame))
        return sa2a_writer_flush(writer);
    return SA2A_OK;
}

SA2A_NOINLINE sa2a_status_t sa2a_writer_flush(sa2a_writer_t *writer)
{
    if (writer == NULL)
        return SA2A_FAIL_NULL("the writer");
    sa2a_exchange_t *ex = writer->outbox->ex;
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_enter_to_send(ex);
    publish(writer);

    /* A writer that flushes small chunks is in a dialogue, and its next reply need not wait for a
     * frame. One that is getting ahead of its link goes the long way, which makes a pass. */
    if (writer->outbox->flow.pending <= 1)
        sa2a_outbox_open_tiny(writer->outbox, &writer->frame);
    return sa2a_leave(engine, sa2a_exchange_check(ex));
}

static void writer_free(sa2a_writer_t *writer)
{
    sa2a_outbox_t *outbox = writer->outbox;
    sa2a_outbox_drop_frame(outbox, &writer->frame);
    sa2a_list_remove(&writer->node);
    outbox->n_writers--;
    sa2a_cache_put(&sa2a_comm_of(outbox->ex->coll)->writer_cache, writer);
}

SA2A_FLAT sa2a_status_t sa2a_writer_close(sa2a_writer_t *writer)
{
    if (writer == NULL || sa2a_engine_is_inherited(sa2a_engine_of(writer->outbox->ex)))
        return SA2A_OK;
    sa2a_exchange_t *ex = writer->outbox->ex;
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);

    /* The last frame waits in the postbox, where the end mark can join it. */
    if (writer->frame.count > 0)
        sa2a_postbox_put(writer->outbox, &writer->frame, false);
    writer_free(writer);
    return sa2a_leave(engine, sa2a_exchange_check(ex));
}

void sa2a_writers_free(sa2a_exchange_t *ex)
{
    SA2A_LIST_FOREACH (sa2a_writer_t, writer, &ex->handle.writers, node)
        writer_free(writer);
}
