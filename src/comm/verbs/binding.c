/* The link core's port to libibverbs. It uses ibv_post_send(), since the newer calls lose data on
 * Soft-RoCE. */
#include "comm/verbs/core/port.h"
#include "comm/verbs/hosted.h"

#include <arpa/inet.h>

/* A failed completion has a valid id, but no opcode. A receive's id is its slot. */
#define SEND_ID UINT64_MAX

static sa2a_hosted_t *hosted_of(sa2a_core_t *core)
{
    return SA2A_CONTAINER_OF(core, sa2a_hosted_t, core);
}

sa2a_core_rings_t *sa2a_core_port_rings(sa2a_core_t *core)
{
    return &hosted_of(core)->rings;
}

/* Here the host and the core have one view of memory. */
void sa2a_core_port_refresh(sa2a_core_t *core)
{
    (void)core;
}

void sa2a_core_port_write_back(sa2a_core_t *core)
{
    (void)core;
}

static void describe(const sa2a_core_request_t *request, uint32_t max_inline,
                     struct ibv_send_wr *wr)
{
    if (request->op == SA2A_CORE_SEND) {
        wr->opcode = IBV_WR_SEND_WITH_IMM;
        wr->imm_data = htonl((uint32_t)request->operand);
        if (request->len > 0 && request->len <= max_inline)
            wr->send_flags |= IBV_SEND_INLINE;
    } else if (request->op == SA2A_CORE_FETCH_ADD) {
        wr->opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
        wr->wr.atomic.remote_addr = request->remote.address;
        wr->wr.atomic.rkey = request->remote.key;
        wr->wr.atomic.compare_add = request->operand;
    } else {
        wr->opcode = request->op == SA2A_CORE_READ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
        wr->wr.rdma.remote_addr = request->remote.address;
        wr->wr.rdma.rkey = request->remote.key;
    }
}

uint32_t sa2a_core_port_post(sa2a_core_t *core, uint32_t conn, const sa2a_core_request_t *request)
{
    sa2a_hosted_t *hosted = hosted_of(core);
    struct ibv_sge *piece = &hosted->pieces[hosted->chain_len];
    struct ibv_send_wr *wr = &hosted->chain[hosted->chain_len++];
    *piece = (struct ibv_sge){request->local.address, request->len, request->local.key};

    /* To some cards a piece of length 0 means 2 GiB. */
    *wr = (struct ibv_send_wr){.wr_id = SEND_ID,
                               .next = request->ends_chain ? NULL : wr + 1,
                               .sg_list = piece,
                               .num_sge = request->len > 0,
                               .send_flags = request->ends_chain ? IBV_SEND_SIGNALED : 0};
    describe(request, hosted->pairs[conn].max_inline, wr);
    if (!request->ends_chain)
        return 0;

    struct ibv_send_wr *refused;
    hosted->chain_len = 0;
    return (uint32_t)ibv_post_send(hosted->pairs[conn].qp, hosted->chain, &refused);
}

uint32_t sa2a_core_port_post_receive(sa2a_core_t *core, uint32_t slot, const sa2a_ref_t *place)
{
    struct ibv_sge piece = {place->address, SA2A_CORE_SLOT_BYTES, place->key};
    struct ibv_recv_wr wr = {.wr_id = slot, .sg_list = &piece, .num_sge = 1};
    struct ibv_recv_wr *refused;
    return (uint32_t)ibv_post_srq_recv(hosted_of(core)->receives, &wr, &refused);
}

bool sa2a_core_port_poll(sa2a_core_t *core, sa2a_core_completion_t *completion)
{
    sa2a_hosted_t *hosted = hosted_of(core);
    if (hosted->n_given >= hosted->n_polled) {
        hosted->n_given = 0;
        hosted->n_polled =
            ibv_poll_cq(hosted->completions.queue, SA2A_HOSTED_POLL_BATCH, hosted->polled);
        if (hosted->n_polled <= 0)
            return false;
    }
    const struct ibv_wc *wc = &hosted->polled[hosted->n_given++];
    const sa2a_pair_t *pair =
        SA2A_TABLE_FIND(&hosted->pairs_by_number, wc->qp_num, 0, sa2a_pair_t, entry);
    *completion = (sa2a_core_completion_t){.is_receive = wc->wr_id != SEND_ID,
                                           .failed = wc->status != IBV_WC_SUCCESS,
                                           .conn = pair != NULL ? (uint32_t)(pair - hosted->pairs)
                                                                : SA2A_CORE_NO_CONN,
                                           .slot = (uint32_t)wc->wr_id,
                                           .immediate = ntohl(wc->imm_data),
                                           .code = wc->status};
    return true;
}
