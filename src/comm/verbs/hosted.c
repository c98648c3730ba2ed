/* The card as libibverbs presents it, with the link core stepped by whoever makes progress. */
#include "comm/verbs/hosted.h"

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

    /* With one, an atomic cannot overtake a READ. A fence would see to that too, but on Soft-RoCE a
     * fenced atomic that is sent again waits for itself, for ever. */
    READS_AND_ATOMICS_IN_FLIGHT = 1,

    PACKET_NUMBER_MASK = 0xffffff
};

static sa2a_hosted_t *hosted_of(sa2a_card_t *card)
{
    return SA2A_CONTAINER_OF(card, sa2a_hosted_t, card);
}

static sa2a_status_t add_pair(sa2a_card_t *card, uint32_t conn, sa2a_ticket_t *own)
{
    sa2a_hosted_t *hosted = hosted_of(card);
    sa2a_pair_t *pair = &hosted->pairs[conn];

    /* A device tells how much it can take inline only by refusing more. */
    for (uint32_t max_inline = SA2A_CORE_SLOT_BYTES; pair->qp == NULL; max_inline /= 2) {
        struct ibv_qp_init_attr init = {.send_cq = hosted->completions.queue,
                                        .recv_cq = hosted->completions.queue,
                                        .srq = hosted->receives,
                                        .cap = {.max_send_wr = SA2A_CORE_SEND_DEPTH,
                                                .max_send_sge = 1,
                                                .max_inline_data = max_inline},
                                        .qp_type = IBV_QPT_RC};
        pair->qp = sa2a_ibv.ibv_create_qp(hosted->hca->pd, &init);
        pair->max_inline = max_inline;
        if (pair->qp == NULL && max_inline == 0)
            return sa2a_hca_fail(hosted->hca, "ibv_create_qp", errno);
    }
    sa2a_table_insert(&hosted->pairs_by_number, &pair->entry, pair->qp->qp_num, 0);
    own->number = pair->qp->qp_num;
    return SA2A_OK;
}

/* Soft-RoCE pauses a queue pair whose window is full, and in Linux 6.1 can miss the
 * acknowledgement that ends the pause. So a whole send queue has to fit in that window. */
static void fit_soft_roce_window(sa2a_hosted_t *hosted, enum ibv_mtu mtu)
{
    uint32_t packet_bytes = UINT32_C(256) << (mtu - IBV_MTU_256);
    uint32_t longest = SA2A_SOFT_ROCE_WINDOW / SA2A_CORE_SEND_DEPTH * packet_bytes;
    if (hosted->hca->limits.vendor_id == SA2A_SOFT_ROCE_VENDOR)
        hosted->core.max_message = (uint32_t)sa2a_min(hosted->core.max_message, longest);
}

static sa2a_status_t join_pair(sa2a_card_t *card, uint32_t conn, const sa2a_route_t *route,
                               const sa2a_ticket_t *peer, uint64_t seed)
{
    static const sa2a_qp_masks_t masks = {
        .init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        .receive = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        .send = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                IBV_QP_MAX_QP_RD_ATOMIC};
    sa2a_hosted_t *hosted = hosted_of(card);
    const sa2a_hca_t *hca = hosted->hca;

    /* The pair allows all that the core can ask. Each region allows only what it is for. */
    unsigned atomics = hca->limits.atomic_cap != IBV_ATOMIC_NONE ? IBV_ACCESS_REMOTE_ATOMIC : 0;
    struct ibv_qp_attr attr = {.port_num = hca->port,
                               .qp_access_flags =
                                   IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | atomics,
                               .ah_attr = sa2a_hca_path(hca, route),
                               .path_mtu = (enum ibv_mtu)sa2a_min(hca->route.mtu, route->mtu),
                               .dest_qp_num = peer->number,
                               .rq_psn = (uint32_t)(seed & PACKET_NUMBER_MASK),
                               .sq_psn = (uint32_t)(seed & PACKET_NUMBER_MASK),
                               .max_rd_atomic = READS_AND_ATOMICS_IN_FLIGHT,
                               .max_dest_rd_atomic = READS_AND_ATOMICS_IN_FLIGHT,
                               .min_rnr_timer = NO_RECEIVE_DELAY,
                               .rnr_retry = NO_RECEIVE_RETRIES,
                               .timeout = ACK_TIMEOUT,
                               .retry_cnt = ACK_RETRIES};
    fit_soft_roce_window(hosted, attr.path_mtu);
    return sa2a_hca_start_qp(hca, hosted->pairs[conn].qp, &attr, &masks);
}

static void stop_pair(sa2a_card_t *card, uint32_t conn)
{
    sa2a_ibv.ibv_modify_qp(hosted_of(card)->pairs[conn].qp,
                           &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

static void remove_pair(sa2a_card_t *card, uint32_t conn)
{
    sa2a_hosted_t *hosted = hosted_of(card);
    sa2a_pair_t *pair = &hosted->pairs[conn];
    sa2a_table_remove(&hosted->pairs_by_number, &pair->entry);
    sa2a_ibv.ibv_destroy_qp(pair->qp);
    pair->qp = NULL;
}

static sa2a_status_t enrol(sa2a_region_t *region, const void *bytes, size_t len,
                           sa2a_access_t access)
{
    unsigned flags = (access >= SA2A_ACCESS_RECEIVE ? IBV_ACCESS_LOCAL_WRITE : 0) |
                     (access >= SA2A_ACCESS_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0);
    struct ibv_mr *mr;
    sa2a_status_t status = sa2a_hca_register(hosted_of(region->card)->hca, bytes, len, flags, &mr);
    if (status == SA2A_OK)
        *region = (sa2a_region_t){region->card, mr, mr->lkey, mr->rkey};
    return status;
}

static void release(sa2a_region_t *region)
{
    sa2a_ibv.ibv_dereg_mr(region->handle);
}

static bool run(sa2a_card_t *card)
{
    return sa2a_core_step(&hosted_of(card)->core, SA2A_CORE_RING_ENTRIES);
}

static bool arm(sa2a_card_t *card)
{
    return sa2a_completions_arm(&hosted_of(card)->completions) == 0;
}

static const char *explain(uint32_t code)
{
    return sa2a_ibv.ibv_wc_status_str((enum ibv_wc_status)code);
}

static void destroy(sa2a_card_t *card)
{
    sa2a_hosted_t *hosted = hosted_of(card);
    if (hosted->receives != NULL)
        sa2a_ibv.ibv_destroy_srq(hosted->receives);
    sa2a_completions_close(&hosted->completions);
    sa2a_table_cleanup(&hosted->pairs_by_number);
    munmap(hosted, sizeof(*hosted));
}

static sa2a_status_t create_queues(sa2a_hosted_t *hosted, uint32_t max_conns)
{
    sa2a_hca_t *hca = hosted->hca;
    sa2a_status_t status =
        sa2a_completions_open(&hosted->completions, hca, (int)max_conns * SA2A_CORE_COMPLETIONS);
    if (status != SA2A_OK)
        return status;
    struct ibv_srq_init_attr init = {
        .attr = {.max_wr = max_conns * SA2A_CORE_WINDOW, .max_sge = 1}};
    hosted->receives = sa2a_ibv.ibv_create_srq(hca->pd, &init);
    return hosted->receives != NULL ? SA2A_OK : sa2a_hca_fail(hca, "ibv_create_srq", errno);
}

sa2a_status_t sa2a_hosted_create(sa2a_hca_t *hca, uint32_t max_conns, sa2a_card_t **card_p)
{
    static const sa2a_card_ops_t ops = {.add_pair = add_pair,
                                        .join_pair = join_pair,
                                        .stop_pair = stop_pair,
                                        .remove_pair = remove_pair,
                                        .enrol = enrol,
                                        .release = release,
                                        .run = run,
                                        .arm = arm,
                                        .explain = explain,
                                        .destroy = destroy};

    /* Mapped, so that it starts zeroed and only the connections in use cost memory. */
    sa2a_hosted_t *hosted =
        mmap(NULL, sizeof(*hosted), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (hosted == MAP_FAILED)
        return SA2A_FAIL_NO_MEMORY("the verbs link core");
    hosted->hca = hca;
    hosted->core.max_message = hca->max_message;
    sa2a_table_init(&hosted->pairs_by_number);

    uint64_t allowed = sa2a_min((uint64_t)hca->limits.max_srq_wr / SA2A_CORE_WINDOW,
                                (uint64_t)hca->limits.max_cqe / SA2A_CORE_COMPLETIONS);
    max_conns = (uint32_t)sa2a_min(sa2a_min(max_conns, SA2A_CORE_MAX_CONNS), allowed);
    sa2a_status_t status = create_queues(hosted, max_conns);
    if (status != SA2A_OK) {
        destroy(&hosted->card);
        return status;
    }
    hosted->card = (sa2a_card_t){&ops, &hosted->rings, max_conns, hosted->completions.wakeups->fd};
    *card_p = &hosted->card;
    return SA2A_OK;
}
