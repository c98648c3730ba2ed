/* Packs the user's chunks into frames. This file decides whether a chunk joins the postbox, gets a
 * frame of its own or travels by reference, and when a progress pass is worth making on the way. */
#include "coll/exchange.h"

/* Next to writing a frame of this size, a progress pass costs nothing. */
#define LARGE_FRAME (256 * SA2A_KIB)

/* Below this, packing a copy beats sending memory that cannot be lent in a message of its own. */
#define SEPARATE_MESSAGE_MIN (16 * SA2A_KIB)

static sa2a_exchange_t *exchange_of(const sa2a_sender_t *sender)
{
    return sa2a_exchange_of(sa2a_sender_edge(sender));
}

static sa2a_engine_t *engine_of(const sa2a_sender_t *sender)
{
    return sa2a_exchange_coll(exchange_of(sender))->engine;
}

static size_t alignment_of(const sa2a_sender_t *sender)
{
    return sa2a_exchange_topology(exchange_of(sender))->alignment;
}

/* A sender can close during a progress pass, or while the lock is dropped. */
static sa2a_status_t recheck(sa2a_sender_t *sender)
{
    if (SA2A_LIKELY(sa2a_sender_is_open(sender)))
        return SA2A_OK;
    return sa2a_exchange_sender(exchange_of(sender), sa2a_sender_edge(sender)->peer, &sender);
}

/* ---- Frames ---- */

static void flush_postbox(sa2a_sender_t *sender)
{
    sa2a_exchange_apply(exchange_of(sender), sa2a_sender_flush(sender));
}

/* Sends `frame`, if there is one, after whatever is in the postbox. */
static void publish(sa2a_sender_t *sender, sa2a_frame_t *frame)
{
    /* Loans may have ended while it was written. If that went unheard, it would be copied. */
    if (frame->used > LARGE_FRAME)
        sa2a_engine_assist(engine_of(sender));
    if (frame->count > 0)
        flush_postbox(sender);
    if (frame->message != NULL)
        sa2a_exchange_apply(exchange_of(sender), sa2a_sender_publish(sender, frame, NULL));
}

static sa2a_status_t open_frame(sa2a_sender_t *sender, size_t room, bool packed,
                                size_t attachment_len, sa2a_frame_t *frame)
{
    if (sa2a_sender_wants_progress(sender, room, attachment_len, frame))
        sa2a_engine_assist(engine_of(sender));
    sa2a_status_t status = recheck(sender);
    if (status != SA2A_OK)
        return status;

    /* A refused user will wait for credit, which comes only for what has been sent. */
    sa2a_exchange_t *ex = exchange_of(sender);
    sa2a_verdict_t verdict = SA2A_NO_VERDICT;
    status = sa2a_sender_open_frame(sender, room, packed, attachment_len, frame, &verdict);
    sa2a_exchange_apply(ex, verdict);
    if (status == SA2A_AGAIN)
        sa2a_pack_flush(ex);
    return verdict.failure != NULL ? sa2a_exchange_check(ex) : status;
}

/* Opens a frame that only the caller's chunks will use, and that follows the postbox's. */
static sa2a_status_t open_own_frame(sa2a_sender_t *sender, size_t room, size_t attachment_len,
                                    sa2a_frame_t *frame)
{
    flush_postbox(sender);
    *frame = SA2A_NO_FRAME;
    return open_frame(sender, room, false, attachment_len, frame);
}

/* Makes room for a chunk that does not fit in `frame`, by growing the frame or by publishing it and
 * opening another. Unless this returns SA2A_OK, the frame is published and there is none. */
static sa2a_status_t replace_frame(sa2a_sender_t *sender, size_t room, sa2a_frame_t *frame)
{
    if (frame->message != NULL && (!frame->may_grow || room > SA2A_POSTBOX_CHUNK_MAX))
        publish(sender, frame);
    sa2a_status_t status = open_frame(sender, room, true, 0, frame);
    if (status != SA2A_OK)
        publish(sender, frame);
    return status;
}

/* ---- Copies ---- */

static SA2A_NOINLINE sa2a_status_t copy_to_own_frame(sa2a_sender_t *sender,
                                                     const sa2a_gather_t *chunk, size_t room)
{
    sa2a_frame_t frame;
    sa2a_status_t status = open_own_frame(sender, room, 0, &frame);
    if (status != SA2A_OK)
        return status;

    sa2a_engine_pause(engine_of(sender));
    sa2a_frame_append(&frame, chunk, alignment_of(sender));
    sa2a_engine_enter(engine_of(sender));
    if ((status = recheck(sender)) == SA2A_OK)
        publish(sender, &frame);
    else
        sa2a_sender_drop_frame(sender, &frame);
    return status;
}

sa2a_status_t sa2a_pack_copy(sa2a_exchange_t *ex, int dst, const sa2a_gather_t *chunk)
{
    sa2a_sender_t *sender;
    sa2a_status_t status = sa2a_exchange_sender(ex, dst, &sender);
    if (status != SA2A_OK)
        return status;
    size_t alignment = sa2a_exchange_topology(ex)->alignment;
    size_t room = sa2a_frame_room_for(chunk->meta_len, chunk->len, alignment);
    if (room > SA2A_POSTBOX_CHUNK_MAX)
        return copy_to_own_frame(sender, chunk, room);

    /* Another thread may have made room since the caller tried without the lock. */
    sa2a_frame_t frame = sa2a_sender_take(sender);
    if (!sa2a_frame_fits(&frame, chunk->meta_len, chunk->len, alignment) &&
        (status = replace_frame(sender, room, &frame)) != SA2A_OK)
        return status;
    if (frame.n_unclaimed > 0)
        sa2a_frame_claim(&frame);
    sa2a_exchange_apply(ex, sa2a_sender_put(sender, &frame, chunk));
    sa2a_postbox_t *postbox = sa2a_sender_postbox(sender);
    if (sa2a_postbox_mode(postbox) == SA2A_POSTBOX_BIASED)
        sa2a_exchange_show_cursor(ex, &postbox->cursor);
    return SA2A_OK;
}

/* ---- Attachments: the frame has only the metadata, and the payloads follow by reference ---- */

bool sa2a_pack_can_lend(const sa2a_exchange_t *ex, const sa2a_block_t *block, const void *data)
{
    return block->slab != NULL && (uintptr_t)data % sa2a_exchange_topology(ex)->alignment == 0;
}

static bool is_worth_attaching(const sa2a_sender_t *sender, const sa2a_block_t *block,
                               const sa2a_segment_t *payload)
{
    bool can_lend = sa2a_pack_can_lend(exchange_of(sender), block, payload->data);
    if (sa2a_endpoint_prefers_pool(sa2a_sender_edge(sender)->ep))
        return can_lend && payload->len > SA2A_INLINE_MAX;
    return payload->len >= SEPARATE_MESSAGE_MIN && (can_lend || block->slab == NULL);
}

static sa2a_status_t attach(sa2a_sender_t *sender, const sa2a_gather_t *chunk, sa2a_block_t *block)
{
    size_t alignment = alignment_of(sender);
    size_t room = sa2a_frame_room_for(chunk->meta_len, 0, alignment);
    sa2a_frame_t frame;
    sa2a_status_t status = open_own_frame(sender, room, chunk->len, &frame);
    if (status != SA2A_OK)
        return status;
    sa2a_message_t *attachment = sa2a_message_create(sa2a_sender_edge(sender)->rank->ctx, block,
                                                     chunk->segments->data, chunk->len);
    if (attachment == NULL) {
        sa2a_sender_drop_frame(sender, &frame);
        return SA2A_FAIL_NO_MEMORY("a chunk");
    }
    sa2a_frame_add(&frame, chunk->meta, chunk->meta_len, chunk->len, alignment,
                   SA2A_CHUNK_ATTACHED);
    sa2a_exchange_apply(exchange_of(sender), sa2a_sender_publish(sender, &frame, attachment));
    return SA2A_OK;
}

sa2a_status_t sa2a_pack_block(sa2a_exchange_t *ex, int dst, const sa2a_gather_t *chunk,
                              sa2a_block_t *block, bool fresh)
{
    assert(chunk->n_segments == 1);
    sa2a_sender_t *sender;
    sa2a_status_t status = sa2a_exchange_sender(ex, dst, &sender);
    if (status != SA2A_OK)
        return status;
    if (is_worth_attaching(sender, block, chunk->segments)) {
        if ((status = attach(sender, chunk, block)) == SA2A_OK && fresh)
            sa2a_pool_shrink(block, chunk->len);
        return status;
    }

    sa2a_engine_pause(engine_of(sender));
    bool copied = sa2a_pack_try_copy(ex, dst, chunk);
    sa2a_engine_enter(engine_of(sender));
    return copied ? SA2A_OK : sa2a_pack_copy(ex, dst, chunk);
}

/* Makes an attachment of `len` bytes, in which the stream will pack copies of the payloads. */
static sa2a_status_t pack_on_device(sa2a_sender_t *sender, const sa2a_cuda_chunk_t *chunks,
                                    size_t n_chunks, size_t len, sa2a_stream_t stream,
                                    sa2a_message_t **attachment_p)
{
    const sa2a_edge_t *edge = sa2a_sender_edge(sender);
    sa2a_context_t *ctx = edge->rank->ctx;
    sa2a_block_t *copy;
    sa2a_status_t status = sa2a_context_alloc(ctx, SA2A_MEMORY_DEVICE, len, &copy);
    if (status != SA2A_OK)
        return status;
    if ((status = recheck(sender)) != SA2A_OK) {
        sa2a_block_unref(copy);
        return status;
    }
    sa2a_message_t *attachment = sa2a_message_create(ctx, copy, copy->data, len);
    sa2a_block_unref(copy);
    if (attachment == NULL)
        return SA2A_FAIL_NO_MEMORY("a chunk");

    sa2a_gpu_t *gpu = sa2a_context_gpu(ctx);
    status = sa2a_gpu_pack(gpu, chunks, n_chunks, alignment_of(sender), copy->data, stream);
    if (status != SA2A_OK) {
        /* Some copies may be queued although a later one was refused. */
        sa2a_error_t error = *sa2a_last_error();
        sa2a_gpu_fence(gpu, stream, true, (sa2a_fence_work_t){.held = copy});
        sa2a_message_discard(ctx, attachment);
        return sa2a_error_repeat(&error);
    }
    sa2a_endpoint_counters(edge->ep)->bytes_copied += len;
    *attachment_p = attachment;
    return SA2A_OK;
}

sa2a_status_t sa2a_pack_on_stream(sa2a_exchange_t *ex, int dst, const sa2a_cuda_chunk_t *chunks,
                                  size_t n_chunks, sa2a_block_t *block, bool fresh,
                                  sa2a_stream_t stream)
{
    assert(block == NULL || (n_chunks == 1 && sa2a_pack_can_lend(ex, block, chunks->data)));
    size_t alignment = sa2a_exchange_topology(ex)->alignment, room = 0, len = 0;
    for (size_t i = 0; i < n_chunks; i++) {
        room += sa2a_frame_room_for(chunks[i].meta_len, 0, alignment);
        len = sa2a_align_up(len, alignment) + chunks[i].len;
        if (len > SA2A_CHUNK_LEN_MAX || room > UINT32_MAX)
            return SA2A_FAIL(SA2A_ERR_INVALID, "the chunks are too large to insert in one call");
    }
    sa2a_sender_t *sender;
    sa2a_frame_t frame;
    sa2a_status_t status = sa2a_exchange_sender(ex, dst, &sender);
    if (status != SA2A_OK || n_chunks == 0 ||
        (status = open_own_frame(sender, room, len, &frame)) != SA2A_OK)
        return status;

    const sa2a_edge_t *edge = sa2a_sender_edge(sender);
    sa2a_message_t *attachment = NULL;
    if (len > 0 && block == NULL)
        status = pack_on_device(sender, chunks, n_chunks, len, stream, &attachment);
    else if (len > 0 &&
             (attachment = sa2a_message_create(edge->rank->ctx, block, chunks->data, len)) == NULL)
        status = SA2A_FAIL_NO_MEMORY("a chunk");
    if (status != SA2A_OK) {
        sa2a_sender_drop_frame(sender, &frame);
        return status;
    }

    /* The attachment waits for the stream, unless it is a retained chunk, which is complete. */
    if (attachment != NULL && (block == NULL || fresh)) {
        sa2a_block_t *target = attachment->block;
        sa2a_pool_shrink(target, len);
        target->unwritten = target->size;
        sa2a_gpu_fence(sa2a_context_gpu(edge->rank->ctx), stream, block == NULL,
                       (sa2a_fence_work_t){target, target->size, .ep = edge->ep});
    }
    for (size_t i = 0; i < n_chunks; i++) {
        sa2a_frame_add(&frame, chunks[i].meta, chunks[i].meta_len, chunks[i].len, alignment,
                       attachment != NULL ? SA2A_CHUNK_ATTACHED : 0);
    }
    sa2a_exchange_apply(ex, sa2a_sender_publish(sender, &frame, attachment));
    return SA2A_OK;
}

/* ---- Flushing and finishing ---- */

/* Taking a lock waits for earlier stores, so between two sends it would wait for a trip to the
 * first peer's core. The postboxes are therefore all closed before any frame is sent. */
static void close_postboxes(const sa2a_exchange_t *ex)
{
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &sa2a_exchange_topology(ex)->senders.list, node)
        sa2a_sender_close_postbox(sa2a_sender_of(edge));
}

SA2A_NOINLINE void sa2a_pack_flush(sa2a_exchange_t *ex)
{
    close_postboxes(ex);
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &sa2a_exchange_topology(ex)->senders.list, node)
        flush_postbox(sa2a_sender_of(edge));
}

static void finish_edge(sa2a_exchange_t *ex, sa2a_sender_t *sender)
{
    const sa2a_edge_t *edge = sa2a_sender_edge(sender);
    sa2a_endpoint_prepare(edge->ep, 0);
    bool confirm =
        sa2a_topology_discovers(sa2a_exchange_topology(ex)) &&
        !sa2a_discovery_steps_to(edge->rank, sa2a_exchange_topology(ex)->group, edge->peer);
    sa2a_exchange_apply(ex, sa2a_sender_finish(sender, confirm));
}

sa2a_status_t sa2a_pack_finish_for(sa2a_exchange_t *ex, int dst)
{
    sa2a_sender_t *sender;
    sa2a_status_t status = sa2a_exchange_sender(ex, dst, &sender);
    if (status == SA2A_OK && (status = sa2a_exchange_check_writers(ex, sender)) == SA2A_OK)
        finish_edge(ex, sender);
    return status;
}

sa2a_status_t sa2a_pack_finish(sa2a_exchange_t *ex)
{
    sa2a_status_t status = sa2a_exchange_finish(ex);
    if (status != SA2A_OK)
        return status;
    close_postboxes(ex);
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &sa2a_exchange_topology(ex)->senders.list, node) {
        if (sa2a_sender_is_open(sa2a_sender_of(edge)))
            finish_edge(ex, sa2a_sender_of(edge));
    }
    return SA2A_OK;
}

/* ---- Writers ---- */

sa2a_status_t sa2a_pack_open_writer(sa2a_exchange_t *ex, int dst, sa2a_writer_t **writer_p)
{
    sa2a_sender_t *sender;
    sa2a_status_t status = sa2a_exchange_sender(ex, dst, &sender);
    if (status != SA2A_OK)
        return status;
    sa2a_writer_t *writer = sa2a_sender_add_writer(sender);
    if (writer == NULL)
        return SA2A_FAIL_NO_MEMORY("a writer");
    *writer_p = writer;
    return SA2A_OK;
}

sa2a_status_t sa2a_pack_make_room(sa2a_writer_t *writer, size_t meta_len, size_t len)
{
    size_t room = sa2a_frame_room_for(meta_len, len, alignment_of(writer->sender));
    sa2a_status_t status = replace_frame(writer->sender, room, sa2a_writer_frame(writer));
    sa2a_writer_resume(writer);
    sa2a_writer_expect_run(writer);
    return status;
}

void sa2a_pack_flush_writer(sa2a_writer_t *writer)
{
    publish(writer->sender, sa2a_writer_frame(writer));
    sa2a_sender_refill_writer(writer);
    sa2a_writer_resume(writer);
}

void sa2a_pack_close_writer(sa2a_writer_t *writer)
{
    /* The last frame waits in the postbox, where the end mark can join it. */
    sa2a_sender_t *sender = writer->sender;
    if (sa2a_writer_frame(writer)->count > 0) {
        flush_postbox(sender);
        sa2a_exchange_apply(exchange_of(sender), sa2a_sender_put(sender, &writer->frame, NULL));
    }
    sa2a_sender_remove_writer(writer);
}
