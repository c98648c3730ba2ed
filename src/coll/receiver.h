/* The receiving end of an edge. It checks the sender's records, queues their batches, and grants
 * credit as the batches are extracted.
 *
 * A receiver is made by whichever comes first, its exchange or its edge. It lives until the edge
 * has ended and the exchange has gone, so the edge of a cancelled exchange is never taken for the
 * next round's. */
#ifndef SA2A_COLL_RECEIVER_H
#define SA2A_COLL_RECEIVER_H

#include "coll/batch.h"
#include "coll/match.h"

typedef struct sa2a_receiver sa2a_receiver_t;

/* What the receivers of a rank share. receivers.h has the functions that go through them all. */
typedef struct sa2a_receivers {
    sa2a_rank_t *rank;
    sa2a_match_t *match;
    sa2a_list_t all; /* those that a discard has seen come first */
    sa2a_op_index_t index;
    sa2a_cache_t cache;
    sa2a_batches_t batches;
} sa2a_receivers_t;

/* A receiver's place among them. */
typedef struct sa2a_receiver_listing {
    uint64_t op_id;
    bool seen; /* by a discard, which has indexed it if it was queued */
    sa2a_match_node_t match;
    sa2a_list_t node;
} sa2a_receiver_listing_t;

sa2a_receiver_listing_t *sa2a_receiver_listing(sa2a_receiver_t *receiver);
sa2a_receiver_t *sa2a_receiver_of_listing(sa2a_receiver_listing_t *listing);

static inline sa2a_receiver_t *sa2a_receiver_of(sa2a_edge_t *edge)
{
    return (sa2a_receiver_t *)edge;
}

static inline sa2a_edge_t *sa2a_receiver_edge(sa2a_receiver_t *receiver)
{
    return (sa2a_edge_t *)receiver;
}

/* ---- Joining and leaving an exchange ---- */

/* Gives the receiver for the next edge from `peer`. This can be undone until it is bound. */
sa2a_status_t sa2a_receiver_reserve(sa2a_receivers_t *receivers, uint64_t op_id, int peer,
                                    sa2a_receiver_t **receiver_p);
SA2A_COLD void sa2a_receiver_unreserve(sa2a_receiver_t *receiver);
void sa2a_receiver_bind(sa2a_receiver_t *receiver, sa2a_round_t *round);

/* Acts on what reached a newly bound receiver before its exchange was created. */
sa2a_verdict_t sa2a_receiver_review(sa2a_receiver_t *receiver);

/* Drops the rest of the edge, and tells the sender why. It does nothing once the edge has ended. */
SA2A_COLD void sa2a_receiver_refuse(sa2a_receiver_t *receiver, const sa2a_error_t *cause);

/* Drops the batches of a receiver whose exchange is going, and frees it if its edge has ended. */
void sa2a_receiver_abandon(sa2a_receiver_t *receiver);

/* Refuses and abandons a receiver that will never have an exchange. */
SA2A_COLD void sa2a_receiver_disown(sa2a_receiver_t *receiver, const sa2a_error_t *cause);

/* ---- FRAME, ATTACHMENT and ABORT records ---- */

/* Gives the receiver for a `record` that begins an edge, or NULL if there is no memory. It is
 * matched with its exchange, unless it belongs to a discovery. */
sa2a_receiver_t *sa2a_receiver_begin(sa2a_receivers_t *receivers, sa2a_endpoint_t *ep,
                                     const sa2a_record_t *record);

/* Returns NULL, or a protocol error. It may free a receiver that has no exchange. */
const char *sa2a_receiver_handle(sa2a_receiver_t *receiver, const sa2a_record_t *record,
                                 const sa2a_body_t *body, bool first, sa2a_verdict_t *verdict_p);

/* An edge is whole if it has ended and nothing of it was refused. */
bool sa2a_receiver_has_ended(const sa2a_receiver_t *receiver);
bool sa2a_receiver_is_whole(const sa2a_receiver_t *receiver);

/* Says whether the edge has begun, and waits for an exchange with `op_id` to list its source. */
bool sa2a_receiver_is_unexpected(const sa2a_receiver_t *receiver, uint64_t op_id);

/* The first returns the oldest batch, or NULL. The second takes that batch off the queues. */
sa2a_batch_t *sa2a_receiver_peek(sa2a_receiver_t *receiver);
void sa2a_receiver_extract(sa2a_batch_t *batch);

/* ---- What befalls many receivers at once. Each of these may free the receiver. ---- */

void sa2a_receiver_lose_endpoint(sa2a_receiver_t *receiver);
void sa2a_receiver_discard(sa2a_receiver_t *receiver);
void sa2a_receiver_close(sa2a_receiver_t *receiver);

/* ---- Reports ---- */

/* Returns what the receiver's batches count for, and says whether its sender streams. */
uint64_t sa2a_receiver_held(const sa2a_receiver_t *receiver, bool *streams_p);

/* These describe the receiver's pending work, if it has any: briefly, and in full. */
void sa2a_receiver_name_pending(const sa2a_receiver_t *receiver, sa2a_clause_t *clause);
void sa2a_receiver_list_pending(const sa2a_receiver_t *receiver, sa2a_text_t *text);

/* An unclaimed edge is a later round's, or else a mistake, which this names. A silent source that
 * has sent to another op id is a weaker sign, and is named only with `guess`. */
const char *sa2a_receiver_remark_on_stray(const sa2a_receiver_t *stray,
                                          const sa2a_topology_t *topology, bool guess);

#endif
