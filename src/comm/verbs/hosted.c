/* The card as libibverbs presents it, with the link core stepped by whoever makes progress. */
#include "comm/verbs/nic.h"

static sa2a_nic_t *nic_of(sa2a_card_t *card)
{
    return SA2A_CONTAINER_OF(card, sa2a_nic_t, card);
}

static sa2a_status_t add_pair(sa2a_card_t *card, uint32_t conn, sa2a_ticket_t *own)
{
    return sa2a_nic_add_pair(nic_of(card), conn, &own->number);
}

static sa2a_status_t join_pair(sa2a_card_t *card, uint32_t conn, const sa2a_route_t *route,
                               const sa2a_ticket_t *peer, uint64_t seed)
{
    return sa2a_nic_join_pair(nic_of(card), conn, route, peer->number, seed);
}

static void stop_pair(sa2a_card_t *card, uint32_t conn)
{
    sa2a_nic_stop_pair(nic_of(card), conn);
}

static void remove_pair(sa2a_card_t *card, uint32_t conn)
{
    sa2a_nic_remove_pair(nic_of(card), conn);
}

static sa2a_status_t enrol(sa2a_region_t *region, const void *bytes, size_t len,
                           sa2a_access_t access)
{
    unsigned flags = (access >= SA2A_ACCESS_RECEIVE ? IBV_ACCESS_LOCAL_WRITE : 0) |
                     (access >= SA2A_ACCESS_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0);
    struct ibv_mr *mr;
    sa2a_status_t status = sa2a_hca_register(nic_of(region->card)->hca, bytes, len, flags, &mr);
    if (status == SA2A_OK)
        *region = (sa2a_region_t){region->card, mr, mr->lkey, mr->rkey};
    return status;
}

static void release(sa2a_region_t *region)
{
    ibv_dereg_mr(region->handle);
}

static bool run(sa2a_card_t *card)
{
    return sa2a_core_step(&nic_of(card)->core, SA2A_CORE_RING_ENTRIES);
}

static bool arm(sa2a_card_t *card)
{
    return ibv_req_notify_cq(nic_of(card)->completions, 0) == 0;
}

static const char *explain(uint32_t code)
{
    return ibv_wc_status_str((enum ibv_wc_status)code);
}

static void destroy(sa2a_card_t *card)
{
    sa2a_nic_destroy(nic_of(card));
}

sa2a_status_t sa2a_hosted_create(sa2a_hca_t *hca, uint32_t max_conns, sa2a_card_t **card_p)
{
    static const sa2a_card_ops_t ops = {.place = "",
                                        .add_pair = add_pair,
                                        .join_pair = join_pair,
                                        .stop_pair = stop_pair,
                                        .remove_pair = remove_pair,
                                        .enrol = enrol,
                                        .release = release,
                                        .run = run,
                                        .arm = arm,
                                        .explain = explain,
                                        .destroy = destroy};
    sa2a_nic_t *nic;
    sa2a_status_t status = sa2a_nic_create(hca, max_conns, &nic);
    if (status != SA2A_OK)
        return status;
    nic->card = (sa2a_card_t){&ops, &nic->rings, nic->max_conns, -1};
    *card_p = &nic->card;
    return SA2A_OK;
}
