#include "comm/verbs/cpu.h"

#include "util/system.h"

#include <arpa/inet.h>
#include <sys/mman.h>

enum {
    /* Each try waits 4.096 us * 2^timeout, which here is from 0.27 s to 17 s. A count of 7 would
     * mean "for ever" on Soft-RoCE. */
    LEAST_ACK_TIMEOUT = 16,
    MOST_ACK_TIMEOUT = 22,
    ACK_RETRIES = 6,

    /* Credits keep a receive posted for every message. If a faulty peer takes another's slot, the
     * other retries for ever, every 0.64 ms, instead of failing too. */
    RNR_DELAY = 12,
    RNR_RETRIES = 7,

    /* With one in flight, an atomic cannot overtake a READ. A fence would do that too, but
     * Soft-RoCE stalls for ever when it has to resend a fenced atomic. */
    READS_AND_ATOMICS_IN_FLIGHT = 1,

    PSN_MASK = 0xffffff
};

static sa2a_cpu_backend_t *cpu_of(sa2a_backend_t *backend)
{
    return SA2A_CONTAINER_OF(backend, sa2a_cpu_backend_t, backend);
}

/* ---- The core's platform ---- */

/* A failed completion has a valid id, but no opcode. A receive's id is its slot. */
#define SEND_ID UINT64_MAX

static sa2a_cpu_backend_t *cpu_of_core(sa2a_core_t *core)
{
    return SA2A_CONTAINER_OF(core, sa2a_cpu_backend_t, core);
}

/* The host and the core share this processor's view of memory, so these have nothing to do. */
void sa2a_platform_refresh(void)
{
}

void sa2a_platform_write_back(void)
{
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

/* This uses ibv_post_send(), since the newer ibv_wr calls lose data on Soft-RoCE. */
uint32_t sa2a_platform_post(sa2a_core_t *core, uint32_t conn, const sa2a_core_request_t *request)
{
    sa2a_cpu_backend_t *cpu = cpu_of_core(core);
    struct ibv_sge *sge = &cpu->sges[cpu->chain_len];
    struct ibv_send_wr *wr = &cpu->chain[cpu->chain_len++];
    *sge = (struct ibv_sge){request->local.address, request->len, request->local.key};

    /* Some cards take an SGE of length 0 to mean 2 GiB. */
    *wr = (struct ibv_send_wr){.wr_id = SEND_ID,
                               .next = request->ends_chain ? NULL : wr + 1,
                               .sg_list = sge,
                               .num_sge = request->len > 0,
                               .send_flags = request->ends_chain ? IBV_SEND_SIGNALED : 0};
    describe(request, cpu->qps[conn].max_inline, wr);
    if (!request->ends_chain)
        return 0;

    struct ibv_send_wr *refused;
    cpu->chain_len = 0;
    return (uint32_t)ibv_post_send(cpu->qps[conn].qp, cpu->chain, &refused);
}

uint32_t sa2a_platform_post_receive(sa2a_core_t *core, uint32_t slot, const sa2a_ref_t *place)
{
    struct ibv_sge sge = {place->address, SA2A_CORE_SLOT_BYTES, place->key};
    struct ibv_recv_wr wr = {.wr_id = slot, .sg_list = &sge, .num_sge = 1}, *refused;
    return (uint32_t)ibv_post_srq_recv(cpu_of_core(core)->srq, &wr, &refused);
}

bool sa2a_platform_poll(sa2a_core_t *core, sa2a_core_completion_t *completion)
{
    sa2a_cpu_backend_t *cpu = cpu_of_core(core);
    if (cpu->n_given >= cpu->n_polled) {
        cpu->n_given = 0;
        cpu->n_polled = ibv_poll_cq(cpu->cq.queue, SA2A_CPU_POLL_BATCH, cpu->polled);
        if (cpu->n_polled <= 0)
            return false;
    }
    const struct ibv_wc *wc = &cpu->polled[cpu->n_given++];
    const sa2a_cpu_qp_t *own =
        SA2A_TABLE_FIND(&cpu->qps_by_number, wc->qp_num, 0, sa2a_cpu_qp_t, entry);
    *completion = (sa2a_core_completion_t){.is_receive = wc->wr_id != SEND_ID,
                                           .failed = wc->status != IBV_WC_SUCCESS,
                                           .conn = own != NULL ? (uint32_t)(own - cpu->qps)
                                                               : SA2A_CORE_NO_CONN,
                                           .slot = (uint32_t)wc->wr_id,
                                           .immediate = ntohl(wc->imm_data),
                                           .code = wc->status};
    return true;
}

/* ---- The back end ---- */

static sa2a_status_t create_qp(sa2a_backend_t *backend, uint32_t conn, sa2a_qp_info_t *info)
{
    sa2a_cpu_backend_t *cpu = cpu_of(backend);
    sa2a_cpu_qp_t *own = &cpu->qps[conn];

    /* A device does not report its inline limit, so this halves the limit until it is accepted. */
    for (uint32_t max_inline = SA2A_CORE_SLOT_BYTES; own->qp == NULL; max_inline /= 2) {
        struct ibv_qp_init_attr init = {.send_cq = cpu->cq.queue,
                                        .recv_cq = cpu->cq.queue,
                                        .srq = cpu->srq,
                                        .cap = {.max_send_wr = SA2A_CORE_SEND_DEPTH,
                                                .max_send_sge = 1,
                                                .max_inline_data = max_inline},
                                        .qp_type = IBV_QPT_RC};
        own->qp = sa2a_ibv.ibv_create_qp(cpu->backend.hca->pd, &init);
        own->max_inline = init.cap.max_inline_data; /* what was granted, which may be more */
        if (own->qp == NULL && max_inline == 0)
            return sa2a_hca_fail(cpu->backend.hca, "ibv_create_qp", errno);
    }
    sa2a_table_insert(&cpu->qps_by_number, &own->entry, own->qp->qp_num, 0);
    info->number = own->qp->qp_num;
    return SA2A_OK;
}

/* The last retry must come after half of the peer timeout, so that a shorter outage is survived. A
 * longer wait would only delay the resending of a lost packet. */
static uint8_t ack_timeout(uint32_t peer_timeout_ms)
{
    uint8_t timeout = LEAST_ACK_TIMEOUT;
    while (timeout < MOST_ACK_TIMEOUT &&
           ACK_RETRIES * (UINT64_C(4096) << timeout) < peer_timeout_ms * SA2A_NS_PER_MS / 2)
        timeout++;
    return timeout;
}

static sa2a_status_t connect_qp(sa2a_backend_t *backend, uint32_t conn,
                                const sa2a_hca_route_t *route, const sa2a_qp_info_t *peer,
                                uint64_t seed)
{
    static const int masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                                IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                                IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC};
    sa2a_cpu_backend_t *cpu = cpu_of(backend);
    const sa2a_hca_t *hca = cpu->backend.hca;

    /* The queue pair allows all that the core can ask, and each region restricts it further. */
    unsigned atomics = hca->limits.atomic_cap != IBV_ATOMIC_NONE ? IBV_ACCESS_REMOTE_ATOMIC : 0;
    struct ibv_qp_attr attr = {.port_num = hca->port,
                               .qp_access_flags =
                                   IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | atomics,
                               .ah_attr = sa2a_hca_path(hca, route),
                               .path_mtu = (enum ibv_mtu)sa2a_min(hca->route.mtu, route->mtu),
                               .dest_qp_num = peer->number,
                               .rq_psn = (uint32_t)(seed & PSN_MASK),
                               .sq_psn = (uint32_t)(seed & PSN_MASK),
                               .max_rd_atomic = READS_AND_ATOMICS_IN_FLIGHT,
                               .max_dest_rd_atomic = READS_AND_ATOMICS_IN_FLIGHT,
                               .min_rnr_timer = RNR_DELAY,
                               .rnr_retry = RNR_RETRIES,
                               .timeout = ack_timeout(hca->peer_timeout_ms),
                               .retry_cnt = ACK_RETRIES};

    /* Soft-RoCE pauses a queue pair whose window is full, and in Linux 6.1 can miss the
     * acknowledgement that ends the pause. So a whole send queue has to fit in that window. */
    uint32_t packet_bytes = UINT32_C(256) << (attr.path_mtu - IBV_MTU_256);
    uint32_t longest = SA2A_SOFT_ROCE_WINDOW / SA2A_CORE_SEND_DEPTH * packet_bytes;
    if (hca->limits.vendor_id == SA2A_SOFT_ROCE_VENDOR)
        cpu->core.max_message = (uint32_t)sa2a_min(cpu->core.max_message, longest);
    return sa2a_hca_start_qp(hca, cpu->qps[conn].qp, &attr, masks);
}

static void stop_qp(sa2a_backend_t *backend, uint32_t conn)
{
    sa2a_ibv.ibv_modify_qp(cpu_of(backend)->qps[conn].qp,
                           &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

static void destroy_qp(sa2a_backend_t *backend, uint32_t conn)
{
    sa2a_cpu_backend_t *cpu = cpu_of(backend);
    sa2a_cpu_qp_t *own = &cpu->qps[conn];
    sa2a_table_remove(&cpu->qps_by_number, &own->entry);
    sa2a_ibv.ibv_destroy_qp(own->qp);
    own->qp = NULL;
}

static sa2a_status_t register_region(sa2a_region_t *region, void *bytes, size_t len,
                                     sa2a_region_access_t access)
{
    unsigned flags = (access >= SA2A_REGION_RECEIVE ? IBV_ACCESS_LOCAL_WRITE : 0) |
                     (access >= SA2A_REGION_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0);
    struct ibv_mr *mr;
    sa2a_status_t status = sa2a_hca_register(region->backend->hca, bytes, len, flags, &mr);
    if (status == SA2A_OK)
        *region = (sa2a_region_t){region->backend, mr, mr->lkey, mr->rkey};
    return status;
}

static void release_region(sa2a_region_t *region)
{
    sa2a_ibv.ibv_dereg_mr(region->handle);
}

static bool run(sa2a_backend_t *backend)
{
    return sa2a_core_step(&cpu_of(backend)->core, backend->rings, SA2A_CORE_RING_ENTRIES);
}

static bool arm(sa2a_backend_t *backend)
{
    return sa2a_cq_arm(&cpu_of(backend)->cq) == 0;
}

static const char *explain(uint32_t code)
{
    return sa2a_ibv.ibv_wc_status_str((enum ibv_wc_status)code);
}

static void destroy(sa2a_backend_t *backend)
{
    sa2a_cpu_backend_t *cpu = cpu_of(backend);
    if (cpu->srq != NULL)
        sa2a_ibv.ibv_destroy_srq(cpu->srq);
    sa2a_cq_close(&cpu->cq);
    sa2a_table_cleanup(&cpu->qps_by_number);
    munmap(cpu, sizeof(*cpu));
}

sa2a_status_t sa2a_cpu_backend_create(const sa2a_hca_t *hca, uint32_t max_conns,
                                      sa2a_backend_t **backend_p)
{
    static const sa2a_backend_ops_t ops = {.create_qp = create_qp,
                                           .connect_qp = connect_qp,
                                           .stop_qp = stop_qp,
                                           .destroy_qp = destroy_qp,
                                           .register_region = register_region,
                                           .release_region = release_region,
                                           .run = run,
                                           .arm = arm,
                                           .explain = explain,
                                           .destroy = destroy};

    /* A mapping starts zeroed, and costs memory only for the connections that are used. */
    sa2a_cpu_backend_t *cpu =
        mmap(NULL, sizeof(*cpu), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (cpu == MAP_FAILED)
        return SA2A_FAIL_NO_MEMORY("the verbs core");
    cpu->core.max_message = hca->max_message;
    sa2a_table_init(&cpu->qps_by_number);

    uint64_t allowed = sa2a_min((uint64_t)hca->limits.max_srq_wr / SA2A_CORE_WINDOW,
                                (uint64_t)hca->limits.max_cqe / SA2A_CORE_COMPLETIONS);
    max_conns = (uint32_t)sa2a_min(sa2a_min(max_conns, SA2A_CORE_MAX_CONNS), allowed);
    struct ibv_srq_init_attr init = {
        .attr = {.max_wr = max_conns * SA2A_CORE_WINDOW, .max_sge = 1}};
    sa2a_status_t status = sa2a_cq_open(&cpu->cq, hca, (int)max_conns * SA2A_CORE_COMPLETIONS);
    if (status == SA2A_OK && (cpu->srq = sa2a_ibv.ibv_create_srq(hca->pd, &init)) == NULL)
        status = sa2a_hca_fail(hca, "ibv_create_srq", errno);
    if (status != SA2A_OK) {
        destroy(&cpu->backend);
        return status;
    }
    cpu->backend = (sa2a_backend_t){&ops, hca, &cpu->rings, max_conns, cpu->cq.channel->fd};
    *backend_p = &cpu->backend;
    return SA2A_OK;
}
