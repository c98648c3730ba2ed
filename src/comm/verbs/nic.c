#include "comm/verbs/nic.h"

#include "util/error.h"

#include <sys/mman.h>

enum {
    /* Each try waits 4.096 us * 2^16, so a dead peer is reported in under 2 s. A count of 7 would
     * mean "for ever" on Soft-RoCE. */
    ACK_TIMEOUT = 16,
    ACK_RETRIES = 6,

    /* Credits keep a receive posted for every message. Should a faulty peer take another's slot,
     * that other waits (0.64 ms a time, for ever) instead of failing too. */
    NO_RECEIVE_DELAY = 12,
    NO_RECEIVE_RETRIES = 7,

    PACKET_NUMBER_MASK = 0xffffff,

    /* In a failed queue pair, unsignalled requests complete too. */
    COMPLETIONS_PER_CONN = SA2A_CORE_WINDOW + SA2A_CORE_SEND_DEPTH
};

static sa2a_status_t create_queues(sa2a_nic_t *nic)
{
    sa2a_hca_t *hca = nic->hca;
    nic->completions = ibv_create_cq(hca->context, (int)nic->max_conns * COMPLETIONS_PER_CONN, NULL,
                                     hca->wakeups, 0);
    if (nic->completions == NULL)
        return sa2a_hca_fail(hca, "ibv_create_cq", errno);
    struct ibv_srq_init_attr init = {
        .attr = {.max_wr = nic->max_conns * SA2A_CORE_WINDOW, .max_sge = 1}};
    nic->receives = ibv_create_srq(hca->pd, &init);
    return nic->receives != NULL ? SA2A_OK : sa2a_hca_fail(hca, "ibv_create_srq", errno);
}

sa2a_status_t sa2a_nic_create(sa2a_hca_t *hca, uint32_t max_conns, sa2a_nic_t **nic_p)
{
    /* Mapped, so that it starts zeroed and only the connections in use cost memory. */
    sa2a_nic_t *nic =
        mmap(NULL, sizeof(*nic), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (nic == MAP_FAILED)
        return SA2A_FAIL_NO_MEMORY("the verbs link core");

    uint64_t allowed = sa2a_min((uint64_t)hca->limits.max_srq_wr / SA2A_CORE_WINDOW,
                                (uint64_t)hca->limits.max_cqe / COMPLETIONS_PER_CONN);
    nic->max_conns = (uint32_t)sa2a_min(sa2a_min(max_conns, SA2A_CORE_MAX_CONNS), allowed);
    nic->hca = hca;
    nic->core.max_message = hca->max_message;
    sa2a_table_init(&nic->pairs_by_number);
    sa2a_status_t status = create_queues(nic);
    if (status != SA2A_OK) {
        sa2a_nic_destroy(nic);
        return status;
    }
    *nic_p = nic;
    return SA2A_OK;
}

void sa2a_nic_destroy(sa2a_nic_t *nic)
{
    if (nic == NULL)
        return;
    if (nic->receives != NULL)
        ibv_destroy_srq(nic->receives);
    if (nic->completions != NULL)
        ibv_destroy_cq(nic->completions);
    sa2a_table_cleanup(&nic->pairs_by_number);
    munmap(nic, sizeof(*nic));
}

sa2a_status_t sa2a_nic_add_pair(sa2a_nic_t *nic, uint32_t conn, uint32_t *number_p)
{
    /* A device tells how much it can take inline only by refusing more. */
    sa2a_pair_t *pair = &nic->pairs[conn];
    for (uint32_t max_inline = SA2A_CORE_SLOT_BYTES; pair->qp == NULL; max_inline /= 2) {
        struct ibv_qp_init_attr init = {.send_cq = nic->completions,
                                        .recv_cq = nic->completions,
                                        .srq = nic->receives,
                                        .cap = {.max_send_wr = SA2A_CORE_SEND_DEPTH,
                                                .max_send_sge = 1,
                                                .max_inline_data = max_inline},
                                        .qp_type = IBV_QPT_RC};
        pair->qp = ibv_create_qp(nic->hca->pd, &init);
        pair->max_inline = max_inline;
        if (pair->qp == NULL && max_inline == 0)
            return sa2a_hca_fail(nic->hca, "ibv_create_qp", errno);
    }
    sa2a_table_insert(&nic->pairs_by_number, &pair->entry, pair->qp->qp_num, 0);
    *number_p = pair->qp->qp_num;
    return SA2A_OK;
}

sa2a_status_t sa2a_nic_join_pair(sa2a_nic_t *nic, uint32_t conn, const sa2a_route_t *route,
                                 uint32_t peer_number, uint64_t seed)
{
    static const sa2a_qp_masks_t masks = {
        .init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        .receive = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        .send = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                IBV_QP_MAX_QP_RD_ATOMIC};
    const sa2a_hca_t *hca = nic->hca;

    /* The pair allows all that the core can ask. Each region allows only what it is for. */
    unsigned atomics = hca->limits.atomic_cap != IBV_ATOMIC_NONE ? IBV_ACCESS_REMOTE_ATOMIC : 0;
    struct ibv_qp_attr attr = {.port_num = hca->port,
                               .qp_access_flags =
                                   IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | atomics,
                               .ah_attr = sa2a_hca_path(hca, route),
                               .path_mtu = (enum ibv_mtu)sa2a_min(hca->route.mtu, route->mtu),
                               .dest_qp_num = peer_number,
                               .rq_psn = (uint32_t)(seed & PACKET_NUMBER_MASK),
                               .sq_psn = (uint32_t)(seed & PACKET_NUMBER_MASK),
                               .max_rd_atomic = 1,
                               .max_dest_rd_atomic = 1,
                               .min_rnr_timer = NO_RECEIVE_DELAY,
                               .rnr_retry = NO_RECEIVE_RETRIES,
                               .timeout = ACK_TIMEOUT,
                               .retry_cnt = ACK_RETRIES};
    return sa2a_hca_start_qp(hca, nic->pairs[conn].qp, &attr, &masks);
}

void sa2a_nic_stop_pair(sa2a_nic_t *nic, uint32_t conn)
{
    ibv_modify_qp(nic->pairs[conn].qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
                  IBV_QP_STATE);
}

void sa2a_nic_remove_pair(sa2a_nic_t *nic, uint32_t conn)
{
    sa2a_pair_t *pair = &nic->pairs[conn];
    sa2a_table_remove(&nic->pairs_by_number, &pair->entry);
    ibv_destroy_qp(pair->qp);
    pair->qp = NULL;
}
