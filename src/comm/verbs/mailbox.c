#include "comm/verbs/mailbox.h"

#include "util/error.h"
#include "util/system.h"

#include <poll.h>

#define QUEUE_KEY UINT32_C(0x61326173)

/* A card takes microseconds to send a datagram, unless its port is paused or down. */
#define DEPARTURE_NS (20 * SA2A_NS_PER_MS)

static int post_tray(sa2a_mailbox_t *mailbox, uint64_t tray)
{
    struct ibv_sge piece = {(uintptr_t)&mailbox->trays.in[tray], sizeof(mailbox->trays.in[tray]),
                            mailbox->region->lkey};
    struct ibv_recv_wr wr = {.wr_id = tray, .sg_list = &piece, .num_sge = 1};
    struct ibv_recv_wr *refused;
    return ibv_post_recv(mailbox->qp, &wr, &refused);
}

static sa2a_status_t create_queues(sa2a_mailbox_t *mailbox)
{
    sa2a_hca_t *hca = mailbox->hca;
    sa2a_status_t status = sa2a_completions_open(&mailbox->arrivals, hca, SA2A_MAILBOX_DEPTH);
    if (status != SA2A_OK ||
        (status = sa2a_completions_open(&mailbox->departures, hca, 1)) != SA2A_OK)
        return status;

    struct ibv_qp_init_attr init = {.send_cq = mailbox->departures.queue,
                                    .recv_cq = mailbox->arrivals.queue,
                                    .cap = {.max_send_wr = 1,
                                            .max_recv_wr = SA2A_MAILBOX_DEPTH,
                                            .max_send_sge = 1,
                                            .max_recv_sge = 1},
                                    .qp_type = IBV_QPT_UD,
                                    .sq_sig_all = 1};
    mailbox->qp = sa2a_ibv.ibv_create_qp(hca->pd, &init);
    if (mailbox->qp == NULL)
        return sa2a_hca_fail(hca, "ibv_create_qp", errno);

    static const sa2a_qp_masks_t masks = {.init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
                                          .send = IBV_QP_SQ_PSN};
    struct ibv_qp_attr attr = {.port_num = hca->port, .qkey = QUEUE_KEY};
    return sa2a_hca_start_qp(hca, mailbox->qp, &attr, &masks);
}

sa2a_status_t sa2a_mailbox_open(sa2a_mailbox_t *mailbox, sa2a_hca_t *hca)
{
    mailbox->hca = hca;
    sa2a_status_t status = sa2a_hca_register(hca, &mailbox->trays, sizeof(mailbox->trays),
                                             IBV_ACCESS_LOCAL_WRITE, &mailbox->region);
    if (status != SA2A_OK || (status = create_queues(mailbox)) != SA2A_OK)
        return status;
    int number = sa2a_completions_arm(&mailbox->arrivals);
    if (number != 0)
        return sa2a_hca_fail(hca, "ibv_req_notify_cq", number);
    for (uint64_t tray = 0; tray < SA2A_MAILBOX_DEPTH; tray++) {
        if ((number = post_tray(mailbox, tray)) != 0)
            return sa2a_hca_fail(hca, "ibv_post_recv", number);
    }
    mailbox->address = (sa2a_mailbox_address_t){hca->route, mailbox->qp->qp_num};
    return SA2A_OK;
}

static void drop_path(sa2a_mailbox_t *mailbox)
{
    if (mailbox->leaving != NULL)
        sa2a_ibv.ibv_destroy_ah(mailbox->leaving);
    mailbox->leaving = NULL;
}

/* Sleeps for up to `patience_ns` until the card has let go of the last note. True if it has. */
static bool await_departure(sa2a_mailbox_t *mailbox, uint64_t patience_ns)
{
    uint64_t deadline_ns = sa2a_now_ns() + patience_ns;
    struct pollfd wakeups = {.fd = mailbox->departures.wakeups->fd, .events = POLLIN};
    while (mailbox->leaving != NULL) {
        struct ibv_wc wc;
        struct timespec left = sa2a_timespec(sa2a_excess(deadline_ns, sa2a_now_ns()));
        sa2a_completions_arm(&mailbox->departures);
        if (ibv_poll_cq(mailbox->departures.queue, 1, &wc) > 0)
            drop_path(mailbox);
        else if (ppoll(&wakeups, 1, &left, NULL) == 0)
            return false;
    }
    return true;
}

void sa2a_mailbox_close(sa2a_mailbox_t *mailbox)
{
    if (mailbox->qp != NULL)
        sa2a_ibv.ibv_destroy_qp(mailbox->qp);
    drop_path(mailbox);
    sa2a_completions_close(&mailbox->departures);
    sa2a_completions_close(&mailbox->arrivals);
    sa2a_hca_deregister(&mailbox->region);
}

sa2a_status_t sa2a_mailbox_send(sa2a_mailbox_t *mailbox, const sa2a_mailbox_address_t *address,
                                const sa2a_note_t *note)
{
    /* Notes are rare, so one at a time will do, and nothing need be kept for each peer. One that
     * finds the card stuck is as good as lost on the way. */
    if (!await_departure(mailbox, 0))
        return SA2A_OK;
    struct ibv_ah_attr path = sa2a_hca_path(mailbox->hca, &address->route);
    mailbox->leaving = sa2a_ibv.ibv_create_ah(mailbox->hca->pd, &path);
    if (mailbox->leaving == NULL)
        return sa2a_hca_fail(mailbox->hca, "ibv_create_ah", errno);

    mailbox->trays.out = *note;
    struct ibv_sge piece = {(uintptr_t)&mailbox->trays.out, (uint32_t)sa2a_note_len(note),
                            mailbox->region->lkey};
    struct ibv_send_wr wr = {.sg_list = &piece,
                             .num_sge = 1,
                             .opcode = IBV_WR_SEND,
                             .wr.ud = {mailbox->leaving, address->number, QUEUE_KEY}};
    struct ibv_send_wr *refused;
    int number = ibv_post_send(mailbox->qp, &wr, &refused);
    if (number != 0) {
        drop_path(mailbox);
        return sa2a_hca_fail(mailbox->hca, "ibv_post_send", number);
    }
    await_departure(mailbox, DEPARTURE_NS);
    return SA2A_OK;
}

bool sa2a_mailbox_receive(sa2a_mailbox_t *mailbox, sa2a_note_t *note)
{
    struct ibv_wc wc;
    if (ibv_poll_cq(mailbox->arrivals.queue, 1, &wc) <= 0)
        return false;
    bool whole =
        wc.status == IBV_WC_SUCCESS &&
        wc.byte_len == sizeof(struct ibv_grh) + sa2a_note_len(&mailbox->trays.in[wc.wr_id].note);
    *note = whole ? mailbox->trays.in[wc.wr_id].note : (sa2a_note_t){0};

    /* In a queue pair that has failed, it would come straight back, for ever. */
    if (wc.status != IBV_WC_WR_FLUSH_ERR)
        post_tray(mailbox, wc.wr_id);
    return true;
}
