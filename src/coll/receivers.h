/* All the receivers of a rank, with or without an exchange. */
#ifndef SA2A_COLL_RECEIVERS_H
#define SA2A_COLL_RECEIVERS_H

#include "coll/receiver.h"

void sa2a_receivers_init(sa2a_receivers_t *receivers, sa2a_rank_t *rank, sa2a_match_t *match);

/* Returns the receiver that `record` is for, or NULL if the record begins an edge. */
sa2a_receiver_t *sa2a_receivers_find(sa2a_receivers_t *receivers, const sa2a_endpoint_t *ep,
                                     const sa2a_record_t *record);

/* Ends the edges on an endpoint that is down. Their exchanges must have failed already. */
void sa2a_receivers_lose_endpoint(sa2a_receivers_t *receivers, const sa2a_endpoint_t *ep);

/* These drop the queued edges of a rank that was replaced, and of op ids that were discarded. */
void sa2a_receivers_forget_endpoint(sa2a_receivers_t *receivers, const sa2a_endpoint_t *ep);
sa2a_status_t sa2a_receivers_discard(sa2a_receivers_t *receivers, uint64_t first, uint64_t last);

/* Ends every edge, and drops those that no exchange has claimed. */
void sa2a_receivers_close(sa2a_receivers_t *receivers);

/* Iterates from NULL to NULL. */
sa2a_receiver_t *sa2a_receivers_next(sa2a_receivers_t *receivers, sa2a_receiver_t *previous);

/* These describe the unclaimed edges that may have been meant for an exchange. */
void sa2a_receivers_name_strays(sa2a_receivers_t *receivers, const sa2a_topology_t *topology,
                                sa2a_error_t *error);
void sa2a_receivers_list_strays(sa2a_receivers_t *receivers, const sa2a_topology_t *topology,
                                sa2a_text_t *text);

#endif
