/* The open frame that plain inserts share. Its lock is held for one small copy at most. */
#include "coll/outbox.h"

#include <sched.h>

enum { SPINS_BEFORE_YIELDING = 64 };

static void lock(sa2a_outbox_t *outbox)
{
    while (atomic_exchange_explicit(&outbox->postbox_locked, true, memory_order_acquire)) {
        for (int spins = 0; atomic_load_explicit(&outbox->postbox_locked, memory_order_relaxed);) {
            if (spins++ < SPINS_BEFORE_YIELDING)
                sa2a_cpu_relax();
            else
                sched_yield();
        }
    }
}

static void unlock(sa2a_outbox_t *outbox)
{
    atomic_store_explicit(&outbox->postbox_locked, false, memory_order_release);
}

bool sa2a_postbox_try_append(sa2a_outbox_t *outbox, const void *meta, size_t meta_len,
                             const sa2a_segment_t *segments, size_t n_segments, size_t len)
{
    size_t alignment = outbox->ex->alignment;
    lock(outbox);
    bool fits = sa2a_frame_fits(&outbox->postbox, meta_len, len, alignment);
    if (fits)
        sa2a_frame_append(&outbox->postbox, meta, meta_len, segments, n_segments, alignment);
    unlock(outbox);
    return fits;
}

sa2a_frame_t sa2a_postbox_take(sa2a_outbox_t *outbox)
{
    sa2a_frame_t frame = {.base = NULL};
    if (sa2a_list_empty(&outbox->postbox_node))
        return frame;
    sa2a_list_remove(&outbox->postbox_node);
    lock(outbox);
    frame = outbox->postbox;
    outbox->postbox = (sa2a_frame_t){.base = NULL};
    unlock(outbox);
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
    lock(outbox);
    outbox->postbox = *frame;
    unlock(outbox);
    *frame = (sa2a_frame_t){.base = NULL};
    sa2a_list_append(&coll->open_postboxes, &outbox->postbox_node);
    sa2a_engine_schedule_idle(coll->net->engine, &coll->flush);
}

void sa2a_postboxes_flush(sa2a_coll_t *coll, const sa2a_exchange_t *ex)
{
    /* Flushing one can fail its exchange, which takes others off whichever list they are in. */
    sa2a_list_t open;
    sa2a_list_move(&coll->open_postboxes, &open);
    while (!sa2a_list_empty(&open)) {
        sa2a_outbox_t *outbox = SA2A_LIST_POP(&open, sa2a_outbox_t, postbox_node);
        sa2a_list_append(&coll->open_postboxes, &outbox->postbox_node);
        if (ex == NULL || outbox->ex == ex)
            sa2a_postbox_flush(outbox);
    }
}
