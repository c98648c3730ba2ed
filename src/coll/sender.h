/* The sending end of an edge. It admits frames against the budget, gives chunks their ordinals as
 * frames are published, holds frames back until there is credit, and ends the edge exactly once. */
#ifndef SA2A_COLL_SENDER_H
#define SA2A_COLL_SENDER_H

#include "coll/framer.h"
#include "coll/postbox.h"
#include "coll/writer.h"

typedef struct sa2a_sender sa2a_sender_t;

/* What the senders of a rank share. It starts zeroed, except for its first two fields. */
typedef struct sa2a_senders {
    sa2a_list_t buffered; /* the senders whose postboxes hold a frame */
    sa2a_postboxes_t postboxes;
    sa2a_cache_t cache, writer_cache;
    size_t n_blocked;
    uint64_t stalls, stall_ns, stall_ns_counted_at;
} sa2a_senders_t;

/* Returns the total time that senders have spent blocked. */
static inline uint64_t sa2a_senders_stall_ns(sa2a_senders_t *senders, const sa2a_rank_t *rank)
{
    uint64_t now_ns = sa2a_engine_now(sa2a_context_engine(rank->ctx));
    senders->stall_ns += senders->n_blocked * (now_ns - senders->stall_ns_counted_at);
    senders->stall_ns_counted_at = now_ns;
    return senders->stall_ns;
}

/* Returns a sender whose postbox holds a frame, or NULL. */
sa2a_sender_t *sa2a_senders_first_buffered(sa2a_senders_t *senders);

/* Returns the new sender's edge, or NULL if there is no memory. The endpoint calls `sent` for each
 * message that it has finished with, and the caller passes that on to sa2a_sender_sent(). */
sa2a_edge_t *sa2a_sender_create(sa2a_senders_t *senders, sa2a_rank_t *rank, sa2a_round_t *round,
                                sa2a_endpoint_t *ep, void (*sent)(sa2a_flow_t *, uint64_t));
void sa2a_sender_free(sa2a_sender_t *sender);

static inline sa2a_sender_t *sa2a_sender_of(sa2a_edge_t *edge)
{
    return (sa2a_sender_t *)edge;
}

static inline const sa2a_edge_t *sa2a_sender_edge(const sa2a_sender_t *sender)
{
    return (const sa2a_edge_t *)sender;
}

sa2a_sender_t *sa2a_sender_of_flow(sa2a_flow_t *flow);

/* A sender is open until it is finished or aborted, and blocked while it lacks credit. */
bool sa2a_sender_is_open(const sa2a_sender_t *sender);
bool sa2a_sender_is_blocked(const sa2a_sender_t *sender);
bool sa2a_sender_has_writers(const sa2a_sender_t *sender);

/* ---- Frames. A frame with no message is none, and is what these functions leave behind. ---- */

/* Says whether a progress pass is worth making before sa2a_sender_open_frame(). */
bool sa2a_sender_wants_progress(const sa2a_sender_t *sender, size_t room, size_t attachment_len,
                                const sa2a_frame_t *frame);

/* Makes `room` more bytes in `frame`, which is none or one that may grow. With
 * `packed` it makes room for many such chunks. Returns SA2A_AGAIN if the sender is blocked. */
sa2a_status_t sa2a_sender_open_frame(sa2a_sender_t *sender, size_t room, bool packed,
                                     size_t attachment_len, sa2a_frame_t *frame,
                                     sa2a_verdict_t *verdict_p);

/* Sends `frame` if it has chunks, followed by `attachment` unless that is NULL. */
sa2a_verdict_t sa2a_sender_publish(sa2a_sender_t *sender, sa2a_frame_t *frame,
                                   sa2a_message_t *attachment);
void sa2a_sender_drop_frame(sa2a_sender_t *sender, sa2a_frame_t *frame);

/* ---- The postbox, which holds the open frame that plain inserts share ---- */

sa2a_postbox_t *sa2a_sender_postbox(sa2a_sender_t *sender);

/* Moves `frame` into the empty postbox. Unless `chunk` is NULL, it adds that, which must fit, and
 * opens the postbox. The second function closes it, and leaves the frame there. */
sa2a_verdict_t sa2a_sender_put(sa2a_sender_t *sender, sa2a_frame_t *frame,
                               const sa2a_gather_t *chunk);
void sa2a_sender_close_postbox(sa2a_sender_t *sender);

/* These empty the postbox. The first returns its frame, and the second publishes it. */
sa2a_frame_t sa2a_sender_take(sa2a_sender_t *sender);
sa2a_verdict_t sa2a_sender_flush(sa2a_sender_t *sender);

/* ---- Writers ---- */

/* Returns NULL if there is no memory. */
sa2a_writer_t *sa2a_sender_add_writer(sa2a_sender_t *sender);
void sa2a_sender_remove_writer(sa2a_writer_t *writer);

/* Gives a writer that has just flushed an inline frame, if its next chunk is likely to fit one. */
void sa2a_sender_refill_writer(sa2a_writer_t *writer);

/* ---- The end of the edge, and news from the endpoint ---- */

/* Sends the end mark. With `confirm`, the sender does not retire until the peer acknowledges it. */
sa2a_verdict_t sa2a_sender_finish(sa2a_sender_t *sender, bool confirm);

/* Retires the sender at once. If the edge has not ended, it tells the peer why. */
SA2A_COLD void sa2a_sender_abort(sa2a_sender_t *sender, const sa2a_error_t *cause);

sa2a_verdict_t sa2a_sender_sent(sa2a_sender_t *sender, uint64_t charge);
SA2A_COLD sa2a_verdict_t sa2a_sender_lose_endpoint(sa2a_sender_t *sender);

/* Handles an ACK, REFUSE or CREDIT record. Returns NULL, or a protocol error. */
const char *sa2a_sender_handle(sa2a_sender_t *sender, const sa2a_record_t *record,
                               const sa2a_body_t *body, sa2a_verdict_t *verdict_p);

/* These describe the sender's pending work, if it has any: briefly, and in full. */
void sa2a_sender_name_pending(const sa2a_sender_t *sender, sa2a_clause_t *clause);
void sa2a_sender_list_pending(const sa2a_sender_t *sender, sa2a_text_t *text);

#endif
