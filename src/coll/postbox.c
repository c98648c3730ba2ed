/* The open frame that plain inserts share. Its lock is held for one small copy at most. */
#include "coll/outbox.h"

static bool is_open(const sa2a_postbox_t *postbox)
{
    return !sa2a_list_empty(&postbox->node);
}

static void stop_sharing(sa2a_postbox_t *postbox)
{
    if (!atomic_load_explicit(&postbox->shared, memory_order_relaxed))
        return;
    sa2a_lock(&postbox->lock);
    atomic_store_explicit(&postbox->shared, false, memory_order_relaxed);
    sa2a_unlock(&postbox->lock);
}

sa2a_frame_t sa2a_postbox_take(sa2a_outbox_t *outbox)
{
    sa2a_postbox_t *postbox = &outbox->postbox;
    if (!is_open(postbox))
        return (sa2a_frame_t){.base = NULL};
    sa2a_list_remove(&postbox->node);
    stop_sharing(postbox);
    return postbox->frame;
}

void sa2a_postbox_flush(sa2a_outbox_t *outbox)
{
    if (!is_open(&outbox->postbox))
        return;
    sa2a_outbox_visit(outbox);
    sa2a_frame_t frame = sa2a_postbox_take(outbox);
    sa2a_outbox_publish(outbox, &frame, NULL);
}

void sa2a_postbox_put(sa2a_outbox_t *outbox, sa2a_frame_t *frame, bool shared)
{
    sa2a_coll_t *coll = outbox->ex->coll;
    sa2a_postbox_t *postbox = &outbox->postbox;
    sa2a_postbox_flush(outbox);
    if (outbox->retired) {
        sa2a_outbox_drop_frame(outbox, frame);
        return;
    }
    postbox->frame = *frame;
    *frame = (sa2a_frame_t){.base = NULL};
    atomic_store_explicit(&postbox->shared, shared, memory_order_release);
    sa2a_list_append(&coll->open_postboxes, &postbox->node);
    sa2a_engine_schedule_idle(coll->net->engine, &coll->flush);
}

void sa2a_postboxes_unshare(sa2a_exchange_t *ex)
{
    SA2A_LIST_FOREACH (sa2a_outbox_t, outbox, &ex->outboxes, node)
        stop_sharing(&outbox->postbox);
}

SA2A_NOINLINE void sa2a_postboxes_flush(sa2a_exchange_t *ex)
{
    sa2a_postboxes_unshare(ex);
    SA2A_LIST_FOREACH (sa2a_outbox_t, outbox, &ex->outboxes, node)
        sa2a_postbox_flush(outbox);
}

void sa2a_postboxes_flush_all(sa2a_coll_t *coll)
{
    /* Flushing one can fail its exchange, which takes others off the list. */
    while (!sa2a_list_empty(&coll->open_postboxes))
        sa2a_postbox_flush(SA2A_LIST_FIRST(&coll->open_postboxes, sa2a_outbox_t, postbox.node));
}
