/* The rig on an RDMA device, through the library's own back end, and tests that need its queues. */
#include "comm/verbs/cpu.h"
#include "support/check.h"
#include "support/skip.h"
#include "util/config.h"
#include "verbs/host.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REGIONS = 64 };

static sa2a_hca_t hca;
static sa2a_backend_t *backends[RIG_ENDS];
static struct ibv_mr *regions[MAX_REGIONS];
static size_t n_regions;

static sa2a_cpu_backend_t *cpu_of(int end)
{
    return SA2A_CONTAINER_OF(backends[end], sa2a_cpu_backend_t, backend);
}

void rig_open(uint32_t max_message)
{
    sa2a_config_t config;
    CHECK_OK(sa2a_config_read(&(sa2a_comm_params_t){0}, &config));
    sa2a_status_t opened = sa2a_hca_open(&hca, &config);
    if (opened == SA2A_ERR_UNSUPPORTED)
        skip_test(SKIP_NO_RDMA, sa2a_last_error()->text);
    CHECK_OK(opened);
    if (max_message != 0)
        hca.max_message = max_message;
    for (int end = 0; end < RIG_ENDS; end++)
        CHECK_OK(sa2a_cpu_backend_create(&hca, RIG_ENDS, &backends[end]));
}

void rig_close(void)
{
    for (int end = 0; end < RIG_ENDS; end++) {
        for (uint32_t conn = 0; conn < RIG_ENDS; conn++) {
            if (cpu_of(end)->qps[conn].qp != NULL)
                backends[end]->ops->destroy_qp(backends[end], conn);
        }
        backends[end]->ops->destroy(backends[end]);
    }
    while (n_regions > 0) {
        void *bytes = regions[--n_regions]->addr;
        sa2a_ibv.ibv_dereg_mr(regions[n_regions]);
        free(bytes);
    }
    sa2a_hca_close(&hca);
}

sa2a_core_t *rig_core(int end)
{
    return &cpu_of(end)->core;
}

sa2a_core_rings_t *rig_rings(int end)
{
    return backends[end]->rings;
}

rig_memory_t rig_alloc(size_t len)
{
    const unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                            IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    CHECK(n_regions < MAX_REGIONS);
    uint8_t *bytes = check_calloc(len, 1);
    CHECK_OK(sa2a_hca_register(&hca, bytes, len, access, &regions[n_regions]));
    const struct ibv_mr *region = regions[n_regions++];
    return (rig_memory_t){
        bytes, {(uintptr_t)bytes, region->lkey}, {(uintptr_t)bytes, region->rkey}};
}

void rig_connect(int a, int b)
{
    const sa2a_backend_ops_t *ops = backends[a]->ops;
    sa2a_qp_info_t at_a, at_b;
    CHECK_OK(ops->create_qp(backends[a], (uint32_t)b, &at_a));
    CHECK_OK(ops->create_qp(backends[b], (uint32_t)a, &at_b));
    CHECK_OK(ops->connect_qp(backends[a], (uint32_t)b, &hca.route, &at_b, 0));
    CHECK_OK(ops->connect_qp(backends[b], (uint32_t)a, &hca.route, &at_a, 0));
}

void rig_run(void)
{
    /* A real card needs no help. */
}

/* A queue pair that has been reset drops what comes. */
static void stop_receiving(int end, int conn)
{
    CHECK_EQ(sa2a_ibv.ibv_modify_qp(cpu_of(end)->qps[conn].qp,
                                    &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE),
             0);
}

Test(real, a_fetch_and_add_that_is_lost_is_sent_again)
{
    rig_open(0);
    hca.peer_timeout_ms = 100; /* so that it is sent again soon */
    host_connect(0, 1);
    rig_memory_t counter = rig_alloc(sizeof(uint64_t)), fetched = rig_alloc(sizeof(uint64_t));
    const uint64_t operand = 5;

    stop_receiving(1, 0);
    host_submit(0, (sa2a_core_command_t){.op = SA2A_CORE_FETCH_ADD,
                                         .conn = 1,
                                         .operand = operand,
                                         .local = fetched.local,
                                         .remote = counter.remote});
    host_pass();
    sa2a_qp_info_t sender = {.number = cpu_of(0)->qps[1].qp->qp_num};
    CHECK_OK(backends[1]->ops->connect_qp(backends[1], 0, &hca.route, &sender, 0));

    HOST_AWAIT(hosts[0].conns[1].n_done == 1);
    CHECK_EQ(memcmp(counter.bytes, &operand, sizeof(operand)), 0);
    rig_close();
}

static struct ibv_qp_attr last_attr;
static __typeof__(ibv_modify_qp) *real_modify_qp;

static int record_attr(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    last_attr = *attr;
    return real_modify_qp(qp, attr, mask);
}

Test(real, a_connection_follows_the_peer_timeout_and_the_traffic_class)
{
    static const uint32_t timeouts[][2] = {{100, 16}, {10000, 18}, {30000, 20}, {UINT32_MAX, 22}};
    CHECK_EQ(setenv("SA2A_VERBS_TRAFFIC_CLASS", "106", 1), 0);
    rig_open(0);
    CHECK_EQ(hca.peer_timeout_ms, 30000);
    real_modify_qp = sa2a_ibv.ibv_modify_qp;
    sa2a_ibv.ibv_modify_qp = record_attr;
    for (size_t i = 0; i < COUNT_OF(timeouts); i++) {
        hca.peer_timeout_ms = timeouts[i][0];
        rig_connect(0, 1);
        CHECK_EQ(last_attr.timeout, timeouts[i][1]);
        CHECK_EQ(last_attr.ah_attr.grh.traffic_class, 106);
        backends[0]->ops->destroy_qp(backends[0], 1);
        backends[1]->ops->destroy_qp(backends[1], 0);
    }
    rig_close();
}

static __typeof__(ibv_create_qp) *real_create_qp;

/* This plays a device that rounds a request up to its limit, which is no power of two. */
static struct ibv_qp *grant_60_inline_bytes(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
    struct ibv_qp *qp = init->cap.max_inline_data <= 60 ? real_create_qp(pd, init) : NULL;
    init->cap.max_inline_data = 60;
    return qp;
}

Test(real, all_the_inline_bytes_that_were_granted_are_used)
{
    rig_open(0);
    real_create_qp = sa2a_ibv.ibv_create_qp;
    sa2a_ibv.ibv_create_qp = grant_60_inline_bytes;
    rig_connect(0, 1);
    CHECK_EQ(cpu_of(0)->qps[1].max_inline, 60);
    rig_close();
}

Test(real, soft_roce_is_given_no_more_than_its_window)
{
    rig_open(0);
    if (hca.limits.vendor_id != SA2A_SOFT_ROCE_VENDOR)
        skip_test(SKIP_INAPPLICABLE, "the device is not Soft-RoCE");
    host_connect(0, 1);
    const uint32_t window_bytes = SA2A_SOFT_ROCE_WINDOW * (128U << hca.route.mtu);
    rig_memory_t source = rig_alloc(2 * (size_t)window_bytes);
    rig_memory_t target = rig_alloc(2 * (size_t)window_bytes);

    stop_receiving(1, 0);
    host_submit(0, (sa2a_core_command_t){.op = SA2A_CORE_READ,
                                         .conn = 1,
                                         .len = 2 * window_bytes,
                                         .local = target.local,
                                         .remote = source.remote});
    host_pass();
    const sa2a_core_conn_t *conn = &rig_core(0)->conns[1];
    CHECK_EQ(conn->n_posted, 0);
    CHECK_EQ(conn->offset, window_bytes);
    rig_close();
}
