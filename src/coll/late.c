#include "coll/late.h"

void sa2a_late_open(sa2a_late_t *late, sa2a_receivers_t *receivers, sa2a_topology_t *topology,
                    sa2a_round_t *round)
{
    *late = (sa2a_late_t){true, topology->receivers.count, receivers, topology, round};
    round->n_arriving++;
}

/* Lists `src` unless it is listed, and adds to the verdict. */
static void add_source(sa2a_late_t *late, int src, sa2a_verdict_t *verdict)
{
    sa2a_topology_t *topology = late->topology;
    sa2a_rank_t *rank = late->receivers->rank;
    sa2a_receiver_t *receiver;
    if (sa2a_edges_find(&topology->receivers, src) != NULL)
        return;
    if (!sa2a_edges_reserve(&topology->receivers, rank, src, 1) ||
        sa2a_receiver_reserve(late->receivers, topology->op_id, src, &receiver) != SA2A_OK) {
        verdict->failure = sa2a_cause_no_memory(rank, topology->op_id);
        return;
    }
    sa2a_edges_add(&topology->receivers, sa2a_receiver_edge(receiver));
    sa2a_receiver_bind(receiver, late->round);
    if (verdict->failure != NULL)
        sa2a_receiver_refuse(receiver, verdict->failure);
    else
        verdict->failure = sa2a_receiver_review(receiver).failure;
    verdict->events |= SA2A_READABLE;
}

SA2A_NOINLINE sa2a_verdict_t sa2a_late_admit(sa2a_late_t *late, const sa2a_endpoint_t *ep,
                                             const sa2a_record_t *first)
{
    sa2a_verdict_t verdict = SA2A_NO_VERDICT;
    int src = sa2a_endpoint_peer(ep);
    if (late->is_open && (first->flags & SA2A_FLAG_DISCOVER) == 0 &&
        sa2a_match_first_queued(late->receivers->match, first->op_id, src) == NULL)
        add_source(late, src, &verdict);
    return verdict;
}

SA2A_NOINLINE sa2a_verdict_t sa2a_late_admit_early(sa2a_late_t *late, const sa2a_error_t *failure)
{
    sa2a_verdict_t verdict = {failure};
    for (sa2a_receiver_t *receiver = NULL;
         (receiver = sa2a_receivers_next(late->receivers, receiver)) != NULL;) {
        if (sa2a_receiver_is_unexpected(receiver, late->topology->op_id))
            add_source(late, sa2a_receiver_edge(receiver)->peer, &verdict);
    }
    return verdict;
}

/* Returns the cause of a failure if some rank has sent and is not named, or else NULL. */
static const sa2a_error_t *find_unnamed(const sa2a_late_t *late, const int *srcs, size_t n_srcs)
{
    size_t place = 0;
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &late->topology->receivers.list, node) {
        bool named = place++ < late->n_declared;
        for (size_t i = 0; i < n_srcs && !named; i++)
            named = srcs[i] == edge->peer;
        if (!named)
            return sa2a_cause(edge->rank, SA2A_ERR_MISMATCH, edge->peer,
                              "rank %d has sent to exchange %" PRIu64
                              ", but rank %d does not name it as a source",
                              edge->peer, late->topology->op_id, edge->rank->id);
    }
    return NULL;
}

sa2a_verdict_t sa2a_late_close(sa2a_late_t *late, const int *srcs, size_t n_srcs,
                               const sa2a_error_t *failure)
{
    assert(late->is_open);
    late->is_open = false;
    sa2a_verdict_t verdict = {failure != NULL ? failure : find_unnamed(late, srcs, n_srcs),
                              SA2A_READABLE | SA2A_PROGRESSED};

    /* A failed round must not take edges from a later one with its op id, or outlast a close. */
    const sa2a_round_t *live = sa2a_match_find_round(late->receivers->match, late->topology->op_id);
    if (live == late->round ||
        (live == NULL && !sa2a_context_is_closing(late->receivers->rank->ctx))) {
        for (size_t i = 0; i < n_srcs; i++)
            add_source(late, srcs[i], &verdict);
    }

    /* A round that fails keeps the count, so that its sources never seem whole. */
    late->round->n_arriving -= verdict.failure == NULL;
    return verdict;
}
