/* The partners and the records of a dissemination barrier: in step s a rank tells rank + 2^s and
 * hears from rank - 2^s. */
#ifndef SA2A_COLL_BARRIER_H
#define SA2A_COLL_BARRIER_H

#include "coll/coll.h"

static inline unsigned sa2a_barrier_steps(const sa2a_net_t *net)
{
    return net->n_ranks > 1 ? sa2a_log2((uint64_t)net->n_ranks - 1) + 1 : 0;
}

static inline int sa2a_rank_ahead(const sa2a_net_t *net, unsigned step)
{
    return (net->rank + (1 << step)) % net->n_ranks;
}

static inline int sa2a_rank_behind(const sa2a_net_t *net, unsigned step)
{
    return (net->rank + net->n_ranks - (1 << step)) % net->n_ranks;
}

static inline sa2a_record_t sa2a_step_record(uint64_t op_id, uint64_t epoch, unsigned step)
{
    return (sa2a_record_t){.type = SA2A_RECORD_STEP, .count = step, .op_id = op_id, .round = epoch};
}

static inline void sa2a_step_post_failure(sa2a_coll_t *coll, int peer, sa2a_record_t record,
                                          const sa2a_error_t *cause)
{
    sa2a_link_t *link;
    record.flags = SA2A_FLAG_FAILED;
    if (sa2a_net_link(coll->net, peer, &link) == SA2A_OK)
        sa2a_cause_post(link, &record, cause);
}

#endif
