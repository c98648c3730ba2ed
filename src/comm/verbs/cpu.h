/* This back end runs the verbs core on the CPU. Only cpu.c and its tests use this state. */
#ifndef SA2A_COMM_VERBS_CPU_H
#define SA2A_COMM_VERBS_CPU_H

#include "comm/verbs/backend.h"
#include "comm/verbs/core/core.h"

enum {
    SA2A_CPU_POLL_BATCH = 16,
    SA2A_SOFT_ROCE_VENDOR = 0xffffff,
    SA2A_SOFT_ROCE_WINDOW = 128 /* packets that may be unacknowledged */
};

typedef struct sa2a_cpu_qp {
    sa2a_entry_t entry; /* keyed by the queue pair's number, which is what a completion gives */
    struct ibv_qp *qp;
    uint32_t max_inline;
} sa2a_cpu_qp_t;

typedef struct sa2a_cpu_backend {
    sa2a_core_rings_t rings;
    sa2a_backend_t backend;
    sa2a_cq_t cq;
    struct ibv_srq *srq;
    sa2a_table_t qps_by_number;

    /* These hold the chain being built, and the completions that the core has not fetched. */
    uint32_t chain_len;
    struct ibv_send_wr chain[SA2A_CORE_CHAIN_MAX];
    struct ibv_sge sges[SA2A_CORE_CHAIN_MAX];
    int n_polled, n_given;
    struct ibv_wc polled[SA2A_CPU_POLL_BATCH];

    sa2a_cpu_qp_t qps[SA2A_CORE_MAX_CONNS];
    sa2a_core_t core;
} sa2a_cpu_backend_t;

#endif
