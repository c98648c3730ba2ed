/* Opening and publishing frames for a user, who makes progress on the way. */
#include "api/handles.h"

/* Next to writing this much, a progress pass costs nothing. */
#define LARGE_FRAME (256 * SA2A_KIB)

/* Whether a pass could send earlier frames, or bring the releases and credit that make room. */
static bool worth_a_pass(const sa2a_outbox_t *outbox, const sa2a_frame_t *frame, size_t room)
{
    /* On a holding edge that lends nothing, none of that can concern the first frame. */
    if (!outbox->link->lends && outbox->link->answered && !sa2a_exchange_streams(outbox->ex) &&
        outbox->next_ordinal == sa2a_counter_origin && frame->used == 0)
        return false;
    return frame->message != NULL || !sa2a_outbox_starts_tiny(outbox, room) ||
           outbox->control != SA2A_FLOWING || outbox->flow.pending > 0;
}

/* An attachment that only joins a queue needs no memory, and a pass would do the transport's work
 * on the user's time. */
static bool thread_will_send(const sa2a_outbox_t *outbox, size_t attachment_len)
{
    const sa2a_net_t *net = outbox->link->net;
    return attachment_len > 0 && outbox->flow.pending > 0 && net->engine->thread_has_spare_cpu &&
           !outbox->link->lends && !sa2a_exchange_streams(outbox->ex) &&
           net->config.params.memory_limit == 0;
}

static sa2a_status_t open_frame(sa2a_outbox_t *outbox, size_t room, bool packed,
                                size_t attachment_len, sa2a_frame_t *frame)
{
    sa2a_exchange_t *ex = outbox->ex;
    if (worth_a_pass(outbox, frame, room + attachment_len) &&
        !thread_will_send(outbox, attachment_len))
        sa2a_engine_assist(sa2a_engine_of(ex));
    sa2a_status_t status = sa2a_outbox_open_frame(outbox, room, packed, attachment_len, frame);
    if (status == SA2A_AGAIN)
        sa2a_postboxes_flush(ex);
    return status;
}

sa2a_status_t sa2a_open_frame(sa2a_outbox_t *outbox, size_t room, size_t attachment_len,
                              sa2a_frame_t *frame)
{
    sa2a_postbox_flush(outbox);
    *frame = (sa2a_frame_t){.base = NULL};
    return open_frame(outbox, room, false, attachment_len, frame);
}

sa2a_status_t sa2a_replace_frame(sa2a_outbox_t *outbox, size_t room, sa2a_frame_t *frame)
{
    if (!sa2a_frame_is_tiny(frame) || room > SA2A_POSTBOX_CHUNK_MAX)
        sa2a_publish_frame(outbox, frame);
    sa2a_status_t status = open_frame(outbox, room, true, 0, frame);
    if (status != SA2A_OK)
        sa2a_publish_frame(outbox, frame);
    return status;
}

void sa2a_publish_frame(sa2a_outbox_t *outbox, sa2a_frame_t *frame)
{
    /* Loans may have ended while it was written. Unheard of, they would force it to be copied. */
    if (frame->used > LARGE_FRAME)
        sa2a_engine_assist(sa2a_engine_of(outbox->ex));
    if (frame->count > 0)
        sa2a_postbox_flush(outbox);
    if (frame->message != NULL)
        sa2a_outbox_publish(outbox, frame, NULL);
}
