/* The sending end of an edge. It admits frames against the budget, gives chunks their ordinals as
 * frames are published, holds frames back until there is credit, and ends the edge exactly once.
 *
 * Its postbox is the open frame that plain inserts share. */
#ifndef SA2A_COLL_OUTBOX_H
#define SA2A_COLL_OUTBOX_H

#include "coll/budget.h"
#include "coll/exchange.h"

typedef enum sa2a_flow_control { SA2A_FLOWING, SA2A_BLOCKED, SA2A_UNBLOCKED } sa2a_flow_control_t;

/* The engine's lock guards a postbox, except that while it is `shared`, inserts add to its frame
 * with only the postbox's own. That one is taken alone, or inside the engine's. */
typedef struct sa2a_postbox {
    sa2a_lock_t lock;
    atomic_bool shared;
    sa2a_frame_t frame;
    sa2a_list_t node; /* listed while there is a frame */
} sa2a_postbox_t;

/* What a streaming edge has sent and may send. Each total only grows. */
typedef struct sa2a_credit {
    sa2a_list_t backlog;
    bool announced;
    bool granted;
    uint64_t published, passed, extracted, limit;
    uint64_t drawn_early;
    uint64_t refused_charge;
} sa2a_credit_t;

struct sa2a_outbox {
    int peer;
    bool finished;
    bool retired; /* the edge is done or aborted, and its flow closed */
    bool acked;
    bool bulky; /* its last frame was too large to ride inside a record */
    sa2a_exchange_t *ex;
    sa2a_link_t *link;
    sa2a_list_t node;
    uint64_t next_ordinal;
    uint64_t unsent; /* holding: its part of the collective's `holding` */
    uint32_t n_writers;
    sa2a_flow_control_t control;
    sa2a_flow_t flow;
    sa2a_postbox_t postbox;
    sa2a_credit_t credit; /* last, since a holding edge neither sets nor reads it */
};

static inline void sa2a_outbox_visit(const sa2a_outbox_t *outbox)
{
    const sa2a_coll_t *coll = outbox->ex->coll;
    sa2a_cache_visit(&coll->outbox_cache, outbox);
    sa2a_cache_visit(&coll->exchange_cache, outbox->ex);
}

/* outbox.c */

sa2a_status_t sa2a_outbox_add(sa2a_exchange_t *ex, int peer);
void sa2a_outbox_free(sa2a_outbox_t *outbox);

/* Returns SA2A_OK if chunks may still be inserted. */
sa2a_status_t sa2a_outbox_check(const sa2a_outbox_t *outbox);

/* A tiny frame is written straight into its message, and takes nothing from the pool. */
static inline bool sa2a_frame_is_tiny(const sa2a_frame_t *frame)
{
    return frame->message != NULL && frame->message->block == NULL;
}

/* Whether the next frame starts tiny, given the room that its first chunk needs. */
static inline bool sa2a_outbox_starts_tiny(const sa2a_outbox_t *outbox, size_t room)
{
    return room <= SA2A_INLINE_MAX && !outbox->bulky &&
           outbox->ex->alignment <= _Alignof(max_align_t);
}

/* Makes `room` more bytes in `frame`, which is none or a tiny one that moves to the pool; with
 * `packed`, enough for many such chunks. It will have an attachment of `attachment_len`. Can return
 * SA2A_AGAIN, or fail the exchange. */
sa2a_status_t sa2a_outbox_open_frame(sa2a_outbox_t *outbox, size_t room, bool packed,
                                     size_t attachment_len, sa2a_frame_t *frame);

/* Opens a tiny frame ahead of need, if the next is likely to be one and there is no budget to ask.
 * Otherwise leaves none. */
void sa2a_outbox_open_tiny(sa2a_outbox_t *outbox, sa2a_frame_t *frame);

/* Sends a frame, if there is one and it has chunks, and leaves none. Takes `attachment`. */
void sa2a_outbox_publish(sa2a_outbox_t *outbox, sa2a_frame_t *frame, sa2a_message_t *attachment);

/* Frees a frame, if there is one, and leaves none. */
void sa2a_outbox_drop_frame(sa2a_outbox_t *outbox, sa2a_frame_t *frame);

/* It is unfinished, and has no writer. */
void sa2a_outbox_finish(sa2a_outbox_t *outbox);

void sa2a_outbox_abort(sa2a_outbox_t *outbox, const sa2a_error_t *cause);

/* Ends an edge whose link is down: as done if no more was owed, or by failing its exchange. */
void sa2a_outbox_lose_link(sa2a_outbox_t *outbox);

/* Handles a reply from an edge's receiver. Returns NULL, or what is wrong with it. */
const char *sa2a_outbox_receive(sa2a_coll_t *coll, sa2a_link_t *link, const sa2a_record_t *record,
                                const sa2a_body_t *body);

/* credit.c */

/* Makes the edge one of those that share the budget. */
void sa2a_credit_enrol(sa2a_outbox_t *outbox);

/* Takes a message, which will go when there is credit. */
void sa2a_credit_enqueue(sa2a_outbox_t *outbox, sa2a_message_t *message);

/* Whether a streaming edge may take `charge` more. If not, it is blocked until it may. */
bool sa2a_credit_admit(sa2a_outbox_t *outbox, uint64_t charge);

/* Sends as much of the backlog as there is credit for. False if there was no memory. */
bool sa2a_credit_pump(sa2a_outbox_t *outbox);

/* Takes the receiver's totals. False if they are impossible. */
bool sa2a_credit_accept(sa2a_outbox_t *outbox, uint64_t extracted, uint64_t limit);

/* Drops the backlog, and gives the edge's part of the budget back. */
void sa2a_credit_withdraw(sa2a_outbox_t *outbox);

/* postbox.c */

/* Takes the open frame, if any. */
sa2a_frame_t sa2a_postbox_take(sa2a_outbox_t *outbox);

void sa2a_postbox_flush(sa2a_outbox_t *outbox);

/* Makes `frame` the open one, after sending any other, and leaves the caller none. Sharing it
 * speeds up the inserts that follow, and costs a lock to whoever takes it. */
void sa2a_postbox_put(sa2a_outbox_t *outbox, sa2a_frame_t *frame, bool shared);

/* Comes before sending them all. Taking a lock waits for the stores before it, so between two sends
 * it would wait for a trip to the first receiver's core. */
void sa2a_postboxes_unshare(sa2a_exchange_t *ex);

/* Flushes those of one exchange, or of every one. */
void sa2a_postboxes_flush(sa2a_exchange_t *ex);
void sa2a_postboxes_flush_all(sa2a_coll_t *coll);

/* Appends a chunk to the postbox if it fits there. Needs no lock. */
static inline bool sa2a_postbox_try_append(sa2a_outbox_t *outbox, const void *meta, size_t meta_len,
                                           const sa2a_segment_t *segments, size_t n_segments,
                                           size_t len)
{
    sa2a_postbox_t *postbox = &outbox->postbox;
    if (!atomic_load_explicit(&postbox->shared, memory_order_relaxed))
        return false;

    /* Acquire: a frame is put in with no lock, and shared after that. */
    size_t alignment = outbox->ex->alignment;
    sa2a_lock(&postbox->lock);
    bool fits = atomic_load_explicit(&postbox->shared, memory_order_acquire) &&
                sa2a_frame_fits(&postbox->frame, meta_len, len, alignment);
    if (fits)
        sa2a_frame_append(&postbox->frame, meta, meta_len, segments, n_segments, len, alignment);
    sa2a_unlock(&postbox->lock);
    return fits;
}

#endif
