/* The open frame that plain inserts share. Its lock is held for one small copy at most. */
#include "coll/outbox.h"

sa2a_frame_t sa2a_postbox_take(sa2a_outbox_t *outbox)
{
    sa2a_frame_t frame = {.base = NULL};
    if (sa2a_list_empty(&outbox->postbox_node))
        return frame;
    sa2a_list_remove(&outbox->postbox_node);
    sa2a_lock(&outbox->postbox_lock);
    frame = outbox->postbox;
    outbox->postbox = (sa2a_frame_t){.base = NULL};
    sa2a_unlock(&outbox->postbox_lock);
    return frame;
}

void sa2a_postbox_flush(sa2a_outbox_t *outbox)
{
    sa2a_frame_t frame = sa2a_postbox_take(outbox);
    if (frame.base != NULL)
        sa2a_outbox_publish(outbox, &frame, NULL);
}

void sa2a_postbox_put(sa2a_outbox_t *outbox, sa2a_frame_t *frame)
{
    sa2a_coll_t *coll = outbox->ex->coll;
    sa2a_postbox_flush(outbox);
    if (outbox->flow == NULL) {
        sa2a_outbox_drop_frame(outbox, frame);
        return;
    }
    sa2a_lock(&outbox->postbox_lock);
    outbox->postbox = *frame;
    sa2a_unlock(&outbox->postbox_lock);
    *frame = (sa2a_frame_t){.base = NULL};
    sa2a_list_append(&coll->open_postboxes, &outbox->postbox_node);
    sa2a_engine_schedule_idle(coll->net->engine, &coll->flush);
}

void sa2a_postboxes_flush(sa2a_exchange_t *ex)
{
    SA2A_LIST_FOREACH (sa2a_outbox_t, outbox, &ex->outboxes, node)
        sa2a_postbox_flush(outbox);
}

void sa2a_postboxes_flush_all(sa2a_coll_t *coll)
{
    /* Flushing one can fail its exchange, which takes others off the list. */
    while (!sa2a_list_empty(&coll->open_postboxes))
        sa2a_postbox_flush(SA2A_LIST_FIRST(&coll->open_postboxes, sa2a_outbox_t, postbox_node));
}
