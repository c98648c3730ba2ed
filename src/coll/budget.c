#include "coll/budget.h"

#define DEFAULT_STREAMING_BUDGET (64 * SA2A_MIB)

/* A frame costs a pass, a turn at the lock, and a record or system calls. At this size it is still
 * in cache when it leaves, and with its last chunk within four TCP segments. */
#define LARGEST_FRAME (240 * SA2A_KIB)
#define SMALLEST_FRAME (2 * SA2A_KIB)

uint64_t sa2a_budget_pot(const sa2a_coll_t *coll)
{
    uint64_t limit = coll->net->config.params.memory_limit;
    return (limit != 0 ? limit : DEFAULT_STREAMING_BUDGET) / 4;
}

uint64_t sa2a_budget_share(const sa2a_coll_t *coll, size_t n_edges)
{
    return sa2a_budget_pot(coll) / sa2a_max(n_edges, 1);
}

size_t sa2a_budget_frame_bytes(const sa2a_coll_t *coll, const sa2a_link_t *link, bool streaming,
                               size_t n_edges)
{
    /* A window of several frames lets one be written while another is read. With many edges, this
     * also bounds the frames that are open at once. */
    uint64_t bytes = sa2a_budget_share(coll, streaming ? coll->n_streaming_out : n_edges) / 4;
    if (link->peer_memory_limit != 0)
        bytes = sa2a_min(bytes, link->peer_memory_limit / 16);
    return sa2a_max(sa2a_min(bytes, LARGEST_FRAME), SMALLEST_FRAME);
}

bool sa2a_budget_can_hold(const sa2a_coll_t *coll, uint64_t charge)
{
    uint64_t limit = coll->net->config.params.memory_limit;
    const sa2a_net_t *net = coll->net;
    if (limit == 0)
        return true;

    /* A loan to oneself counts where it arrives. */
    uint64_t lent = net->lent.now - net->lent_to_self;
    return coll->holding + net->assembling + lent + charge <= limit;
}

bool sa2a_budget_lend(sa2a_link_t *link, uint64_t charge)
{
    if (charge > SA2A_ALLOWANCE - link->allowance_lent)
        return false;
    link->allowance_lent += charge;
    return true;
}

SA2A_NOINLINE void sa2a_budget_refund(sa2a_link_t *link, uint64_t charge)
{
    link->allowance_owed += charge;
    if (link->allowance_owed < SA2A_ALLOWANCE / 2)
        return;
    sa2a_record_t record = {.type = SA2A_RECORD_REFUND, .ordinal = link->allowance_owed};
    link->allowance_lent -= link->allowance_owed;
    link->allowance_owed = 0;
    sa2a_link_post(link, &record, NULL, 0, NULL);
}
