#include "comm/verbs/ud.h"

#include "util/system.h"

#include <poll.h>

#define QUEUE_KEY UINT32_C(0x61326173)

/* A device takes microseconds to send a datagram, unless its port is paused or down. */
#define SEND_TIMEOUT_NS (20 * SA2A_NS_PER_MS)

static size_t length_of(const sa2a_datagram_t *datagram)
{
    return offsetof(sa2a_datagram_t, qp_info.blob) + datagram->qp_info.blob_len;
}

static int post_receive(sa2a_ud_t *ud, uint64_t index)
{
    struct ibv_sge sge = {(uintptr_t)&ud->buffers.in[index], sizeof(ud->buffers.in[0]),
                          ud->mr->lkey};
    struct ibv_recv_wr wr = {.wr_id = index, .sg_list = &sge, .num_sge = 1}, *refused;
    return ibv_post_recv(ud->qp, &wr, &refused);
}

sa2a_status_t sa2a_ud_open(sa2a_ud_t *ud, const sa2a_hca_t *hca)
{
    ud->hca = hca;
    sa2a_status_t status =
        sa2a_hca_register(hca, &ud->buffers, sizeof(ud->buffers), IBV_ACCESS_LOCAL_WRITE, &ud->mr);
    if (status != SA2A_OK || (status = sa2a_cq_open(&ud->recv_cq, hca, SA2A_UD_DEPTH)) != SA2A_OK ||
        (status = sa2a_cq_open(&ud->send_cq, hca, 1)) != SA2A_OK)
        return status;

    struct ibv_qp_init_attr init = {.send_cq = ud->send_cq.queue,
                                    .recv_cq = ud->recv_cq.queue,
                                    .cap = {.max_send_wr = 1,
                                            .max_recv_wr = SA2A_UD_DEPTH,
                                            .max_send_sge = 1,
                                            .max_recv_sge = 1},
                                    .qp_type = IBV_QPT_UD,
                                    .sq_sig_all = 1};
    if ((ud->qp = sa2a_ibv.ibv_create_qp(hca->pd, &init)) == NULL)
        return sa2a_hca_fail(hca, "ibv_create_qp", errno);
    static const int masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN};
    struct ibv_qp_attr attr = {.port_num = hca->port, .qkey = QUEUE_KEY};
    if ((status = sa2a_hca_start_qp(hca, ud->qp, &attr, masks)) != SA2A_OK)
        return status;

    int number = sa2a_cq_arm(&ud->recv_cq);
    if (number != 0)
        return sa2a_hca_fail(hca, "ibv_req_notify_cq", number);
    for (uint64_t index = 0; index < SA2A_UD_DEPTH && number == 0; index++)
        number = post_receive(ud, index);
    return number == 0 ? SA2A_OK : sa2a_hca_fail(hca, "ibv_post_recv", number);
}

static void end_send(sa2a_ud_t *ud)
{
    if (ud->sending != NULL)
        sa2a_ibv.ibv_destroy_ah(ud->sending);
    ud->sending = NULL;
}

/* Sleeps for up to `timeout_ns` until no send is in flight, and returns whether none is. */
static bool await_send(sa2a_ud_t *ud, uint64_t timeout_ns)
{
    uint64_t deadline_ns = sa2a_now_ns() + timeout_ns;
    struct pollfd channel = {.fd = ud->send_cq.channel->fd, .events = POLLIN};
    while (ud->sending != NULL) {
        struct ibv_wc wc;
        struct timespec left = sa2a_timespec(sa2a_excess(deadline_ns, sa2a_now_ns()));
        sa2a_cq_arm(&ud->send_cq);
        if (ibv_poll_cq(ud->send_cq.queue, 1, &wc) > 0)
            end_send(ud);
        else if (ppoll(&channel, 1, &left, NULL) == 0)
            return false;
    }
    return true;
}

void sa2a_ud_close(sa2a_ud_t *ud)
{
    if (ud->qp != NULL)
        sa2a_ibv.ibv_destroy_qp(ud->qp);
    end_send(ud);
    sa2a_cq_close(&ud->send_cq);
    sa2a_cq_close(&ud->recv_cq);
    if (ud->mr != NULL)
        sa2a_ibv.ibv_dereg_mr(ud->mr);
}

sa2a_status_t sa2a_ud_send(sa2a_ud_t *ud, const sa2a_ud_address_t *address,
                           const sa2a_datagram_t *datagram)
{
    /* Datagrams are rare, so they go one at a time and no address handle is kept for each peer. If
     * the last send is stuck, this datagram is dropped, as the network might have done. */
    if (!await_send(ud, 0))
        return SA2A_OK;
    struct ibv_ah_attr path = sa2a_hca_path(ud->hca, &address->route);
    if ((ud->sending = sa2a_ibv.ibv_create_ah(ud->hca->pd, &path)) == NULL)
        return sa2a_hca_fail(ud->hca, "ibv_create_ah", errno);

    ud->buffers.out = *datagram;
    struct ibv_sge sge = {(uintptr_t)&ud->buffers.out, (uint32_t)length_of(datagram), ud->mr->lkey};
    struct ibv_send_wr wr = {.sg_list = &sge,
                             .num_sge = 1,
                             .opcode = IBV_WR_SEND,
                             .wr.ud = {ud->sending, address->qp_number, QUEUE_KEY}};
    struct ibv_send_wr *refused;
    int number = ibv_post_send(ud->qp, &wr, &refused);
    if (number != 0) {
        end_send(ud);
        return sa2a_hca_fail(ud->hca, "ibv_post_send", number);
    }
    await_send(ud, SEND_TIMEOUT_NS);
    return SA2A_OK;
}

bool sa2a_ud_receive(sa2a_ud_t *ud, sa2a_datagram_t *datagram)
{
    struct ibv_wc wc;
    if (ibv_poll_cq(ud->recv_cq.queue, 1, &wc) <= 0)
        return false;
    *datagram = ud->buffers.in[wc.wr_id].datagram;
    if (wc.status != IBV_WC_SUCCESS || wc.byte_len != sizeof(struct ibv_grh) + length_of(datagram))
        *datagram = (sa2a_datagram_t){0};

    /* A queue pair that has failed would flush the buffer again each time that it was posted. */
    if (wc.status != IBV_WC_WR_FLUSH_ERR)
        post_receive(ud, wc.wr_id);
    return true;
}
