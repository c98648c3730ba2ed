/* The end of an exchange whose sources are unknown: a barrier over all ranks.
 *
 * An edge to a partner in the barrier arrives before the step, on the same link. Any other is
 * acknowledged before its sender enters. So past the barrier, every edge to a rank has arrived.
 * A rank that fails sends all of its steps at once, with the cause, so none waits on it.
 *
 * A rank on which the op id is spent fails each round that it hears of, and so must hear of every
 * round in which some rank waits for it. Where the next rank fails, it tells this one too. Where
 * the next rank is lost, this one asks for the steps that it lacks. */
#ifndef SA2A_COLL_DISCOVERY_H
#define SA2A_COLL_DISCOVERY_H

#include "coll/exchange.h"

/* Sets the round, allocates what starting needs, and connects to the barrier's partners. */
sa2a_status_t sa2a_discovery_prepare(sa2a_exchange_t *ex);

/* Adopts what came early. */
void sa2a_discovery_start(sa2a_exchange_t *ex);

/* Whether the peer hears a step from this rank, which then follows this rank's edge to it. */
bool sa2a_discovery_steps_to(const sa2a_link_t *link);

/* Takes the steps that it can; the rank's own edges are done. True once past the barrier. */
bool sa2a_discovery_advance(sa2a_exchange_t *ex);

/* The exchange has just completed or failed. */
void sa2a_discovery_end(sa2a_exchange_t *ex);

/* Returns NULL, or what is wrong with the step. */
const char *sa2a_discovery_receive(sa2a_coll_t *coll, sa2a_link_t *link,
                                   const sa2a_record_t *record, const sa2a_body_t *body);

/* Fails `ex`, of any kind, if it has yet to hear a step on `link`, which is down. */
void sa2a_discovery_lose_link(sa2a_exchange_t *ex, const sa2a_link_t *link);

/* The link on which `ex`, of any kind, is stuck in the barrier, or NULL. */
const sa2a_link_t *sa2a_discovery_partner(const sa2a_exchange_t *ex);

#endif
