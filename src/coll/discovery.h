/* Discovery ends an exchange whose sources are unknown, with a dissemination barrier over a
 * group: in step s, the member at index i tells the one at i + 2^s and hears from i - 2^s.
 *
 * An edge to a partner in the barrier arrives before the step, on the same endpoint. Any other edge
 * is acknowledged before its sender enters. So past the barrier, every edge to a rank has arrived.
 * A rank that fails sends all of its steps at once, with the cause, so that none waits for it.
 *
 * Every rank counts the discovery rounds on an op id, and records carry that epoch, so rounds never
 * merge. An op id is spent on a rank that has discarded it, or that had used it before a peer was
 * replaced. That rank knows no group, so it only answers each record of a round with the failure.
 * To take the failure to all the others, a rank that fails also tells the rank before it, and a
 * rank that loses the next one asks for the steps that it lacks.
 *
 * A rank uses an op id with one group only, or the members' epochs could differ. Steps carry a hash
 * of the group, so ranks that disagree on it fail. */
#ifndef SA2A_COLL_DISCOVERY_H
#define SA2A_COLL_DISCOVERY_H

#include "coll/receiver.h"

/* A discovery round lasts from its first record or its exchange until its end. */
typedef struct sa2a_discovery sa2a_discovery_t;

/* What the discoveries of a rank share. */
typedef struct sa2a_discoveries {
    sa2a_rank_t *rank;
    const sa2a_match_t *match;
    sa2a_list_t rounds, histories; /* the rounds that a discard has seen come first */
    sa2a_op_index_t index;
    sa2a_table_t rounds_by_epoch, histories_by_op;
    sa2a_cache_t cache;
} sa2a_discoveries_t;

void sa2a_discoveries_init(sa2a_discoveries_t *all, sa2a_rank_t *rank, const sa2a_match_t *match);

/* Frees what is left once no round is live and the receivers are closed. */
void sa2a_discoveries_close(sa2a_discoveries_t *all);

/* Says whether `peer` hears a step from this rank, which then follows this rank's edge to it. */
bool sa2a_discovery_steps_to(const sa2a_rank_t *rank, const sa2a_group_t *group, int peer);

/* Makes the cause for a `peer` that gave another group. */
SA2A_COLD const sa2a_error_t *sa2a_discovery_mismatch(sa2a_rank_t *rank, uint64_t op_id, int peer);

/* Joins the op id's next discovery round, whose epoch becomes the number of `round`, and connects
 * to the barrier's partners. */
sa2a_status_t sa2a_discovery_open(sa2a_discoveries_t *all, sa2a_round_t *round,
                                  sa2a_discovery_t **discovery_p);

/* The first takes out a receiver that began before the exchange, or returns NULL. The second acts
 * on whatever else happened before it. */
sa2a_receiver_t *sa2a_discovery_take_early(sa2a_discovery_t *discovery);
sa2a_verdict_t sa2a_discovery_review(sa2a_discovery_t *discovery);

/* Takes what steps it can, once this rank's senders have retired. True means past the barrier. */
bool sa2a_discovery_advance(sa2a_discovery_t *discovery);

/* Frees the discovery round. With a `failure`, it first tells the barrier's partners. */
void sa2a_discovery_end(sa2a_discovery_t *discovery, const sa2a_error_t *failure);

SA2A_COLD sa2a_verdict_t sa2a_discovery_lose_endpoint(sa2a_discovery_t *discovery,
                                                      const sa2a_endpoint_t *ep);

/* Returns the endpoint on which the barrier is waiting, or NULL. */
const sa2a_endpoint_t *sa2a_discovery_awaited(const sa2a_discovery_t *discovery);

/* Returns the live round that should adopt a receiver which `record` has begun. Otherwise it keeps
 * the receiver for a future exchange, or disowns it, and returns NULL. */
sa2a_round_t *sa2a_discoveries_place(sa2a_discoveries_t *all, sa2a_receiver_t *receiver,
                                     const sa2a_record_t *record);

/* Handles a STEP record, and returns NULL or a protocol error. If the step is for a live round, it
 * sets the outputs. */
const char *sa2a_discoveries_handle(sa2a_discoveries_t *all, sa2a_endpoint_t *ep,
                                    const sa2a_record_t *record, const sa2a_body_t *body,
                                    sa2a_round_t **round_p, sa2a_verdict_t *verdict_p);

/* Dooms the rounds in which a replaced rank had a part, and spends the op ids that were used with
 * it. The live exchanges that have it as a member must have failed already. */
void sa2a_discoveries_forget_endpoint(sa2a_discoveries_t *all, const sa2a_endpoint_t *ep);

/* Fails the rounds that peers have begun on op ids that have just been discarded. */
sa2a_status_t sa2a_discoveries_discard(sa2a_discoveries_t *all, uint64_t first, uint64_t last);

#endif
