/* The sources of an exchange that are named late. Until then, any rank that sends with its op id
 * becomes a source, and those yet to be named count as one more edge that is arriving. */
#ifndef SA2A_COLL_LATE_H
#define SA2A_COLL_LATE_H

#include "coll/receivers.h"

/* Zeroed, it is closed. */
typedef struct sa2a_late {
    bool is_open;
    size_t n_declared; /* the receivers that the params listed, which are the first */
    sa2a_receivers_t *receivers;
    sa2a_topology_t *topology;
    sa2a_round_t *round;
} sa2a_late_t;

/* The topology has its declared receivers, and the round has not started. */
void sa2a_late_open(sa2a_late_t *late, sa2a_receivers_t *receivers, sa2a_topology_t *topology,
                    sa2a_round_t *round);

/* Lists the sender of an edge whose `first` record has come, if the list is open and that edge
 * would otherwise be unexpected. The round is live. */
sa2a_verdict_t sa2a_late_admit(sa2a_late_t *late, const sa2a_endpoint_t *ep,
                               const sa2a_record_t *first);

/* The first lists the ranks that sent before the round started. The second lists the named ones,
 * and closes the list. If the round has a `failure`, they refuse the new edges with it, so that
 * their senders hear why. */
sa2a_verdict_t sa2a_late_admit_early(sa2a_late_t *late, const sa2a_error_t *failure);
sa2a_verdict_t sa2a_late_close(sa2a_late_t *late, const int *srcs, size_t n_srcs,
                               const sa2a_error_t *failure);

#endif
