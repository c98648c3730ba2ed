#include "coll/receivers.h"

typedef sa2a_receiver_listing_t listing_t;

void sa2a_receivers_init(sa2a_receivers_t *receivers, sa2a_rank_t *rank, sa2a_match_t *match)
{
    *receivers = (sa2a_receivers_t){rank, match};
    sa2a_list_init(&receivers->all);
    sa2a_list_init(&receivers->batches.copying);
}

sa2a_receiver_t *sa2a_receivers_find(sa2a_receivers_t *receivers, const sa2a_endpoint_t *ep,
                                     const sa2a_record_t *record)
{
    sa2a_match_node_t *node =
        sa2a_match_find_arriving(receivers->match, record->op_id, sa2a_endpoint_peer(ep));
    return node != NULL ? sa2a_receiver_of_listing(SA2A_CONTAINER_OF(node, listing_t, match))
                        : NULL;
}

void sa2a_receivers_lose_endpoint(sa2a_receivers_t *receivers, const sa2a_endpoint_t *ep)
{
    SA2A_LIST_FOREACH (listing_t, listing, &receivers->all, node) {
        sa2a_receiver_t *receiver = sa2a_receiver_of_listing(listing);
        if (sa2a_receiver_edge(receiver)->ep == ep)
            sa2a_receiver_lose_endpoint(receiver);
    }
}

void sa2a_receivers_forget_endpoint(sa2a_receivers_t *receivers, const sa2a_endpoint_t *ep)
{
    /* A replacement counts its rounds from the start, so its predecessor's edges must go. */
    SA2A_LIST_FOREACH (listing_t, listing, &receivers->all, node) {
        sa2a_receiver_t *receiver = sa2a_receiver_of_listing(listing);
        if (sa2a_receiver_edge(receiver)->ep == ep && sa2a_match_is_queued(&listing->match))
            sa2a_receiver_disown(receiver, sa2a_endpoint_error(ep));
    }
}

sa2a_status_t sa2a_receivers_discard(sa2a_receivers_t *receivers, uint64_t first, uint64_t last)
{
    sa2a_list_t *node = receivers->all.prev;
    while (node != &receivers->all && !SA2A_CONTAINER_OF(node, listing_t, node)->seen)
        node = node->prev;

    /* The discard is applied once all have been seen, because that changes the list. */
    sa2a_op_index_t overdue = {NULL};
    sa2a_status_t status = SA2A_OK;
    while (status == SA2A_OK && (node = node->next) != &receivers->all) {
        listing_t *listing = SA2A_CONTAINER_OF(node, listing_t, node);
        bool discarded = sa2a_match_is_discarded(receivers->match, listing->op_id);
        if (sa2a_match_is_queued(&listing->match))
            status = sa2a_op_index_add(discarded ? &overdue : &receivers->index, &listing->op_id);
        listing->seen = status == SA2A_OK;
    }
    for (uint64_t *op_id; (op_id = sa2a_op_index_take(&overdue, 0, UINT64_MAX)) != NULL ||
                          (op_id = sa2a_op_index_take(&receivers->index, first, last)) != NULL;)
        sa2a_receiver_discard(sa2a_receiver_of_listing(SA2A_CONTAINER_OF(op_id, listing_t, op_id)));
    return status;
}

void sa2a_receivers_close(sa2a_receivers_t *receivers)
{
    SA2A_LIST_FOREACH (listing_t, listing, &receivers->all, node)
        sa2a_receiver_close(sa2a_receiver_of_listing(listing));
}

sa2a_receiver_t *sa2a_receivers_next(sa2a_receivers_t *receivers, sa2a_receiver_t *previous)
{
    const sa2a_list_t *node =
        previous != NULL ? &sa2a_receiver_listing(previous)->node : &receivers->all;
    listing_t *next = sa2a_list_item(&receivers->all, node->next, offsetof(listing_t, node));
    return next != NULL ? sa2a_receiver_of_listing(next) : NULL;
}

void sa2a_receivers_name_strays(sa2a_receivers_t *receivers, const sa2a_topology_t *topology,
                                sa2a_error_t *error)
{
    enum { MOST_SEARCHED = 256 };
    sa2a_clause_t clause = {error, "unclaimed data from"};
    sa2a_receiver_t *stray = NULL;
    for (int i = 0; i < MOST_SEARCHED && (stray = sa2a_receivers_next(receivers, stray)); i++) {
        const char *remark = sa2a_receiver_remark_on_stray(stray, topology, false);
        if (remark != NULL)
            sa2a_clause_add(&clause, sa2a_receiver_edge(stray)->peer, remark);
    }
    sa2a_clause_end(&clause);
}

void sa2a_receivers_list_strays(sa2a_receivers_t *receivers, const sa2a_topology_t *topology,
                                sa2a_text_t *text)
{
    SA2A_LIST_FOREACH (listing_t, listing, &receivers->all, node) {
        sa2a_receiver_t *stray = sa2a_receiver_of_listing(listing);
        const char *remark = sa2a_receiver_remark_on_stray(stray, topology, true);
        if (remark != NULL)
            sa2a_text_add(text, "rank %d has sent unclaimed data for op id %" PRIu64 " (%s)\n",
                          sa2a_receiver_edge(stray)->peer, listing->op_id, remark);
    }
}
