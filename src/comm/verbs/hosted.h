/* The link core on libibverbs: the core, its rings, and the queues that it posts to. hosted.c makes
 * and ends those queues, and the core drives them through binding.c. */
#ifndef SA2A_COMM_VERBS_HOSTED_H
#define SA2A_COMM_VERBS_HOSTED_H

#include "comm/verbs/card.h"
#include "comm/verbs/core/core.h"
#include "util/table.h"

enum {
    SA2A_HOSTED_POLL_BATCH = 16,
    SA2A_SOFT_ROCE_VENDOR = 0xffffff,
    SA2A_SOFT_ROCE_WINDOW = 128 /* packets that may be unacknowledged */
};

typedef struct sa2a_pair {
    sa2a_entry_t entry; /* by the queue pair's number, which is all that a receive tells of it */
    struct ibv_qp *qp;
    uint32_t max_inline;
} sa2a_pair_t;

typedef struct sa2a_hosted {
    sa2a_core_rings_t rings;
    sa2a_card_t card;
    sa2a_hca_t *hca;
    sa2a_completions_t completions;
    struct ibv_srq *receives;
    sa2a_table_t pairs_by_number;

    /* The chain being built, and the completions that the core has yet to be given. */
    uint32_t chain_len;
    struct ibv_send_wr chain[SA2A_CORE_CHAIN_MAX];
    struct ibv_sge pieces[SA2A_CORE_CHAIN_MAX];
    int n_polled, n_given;
    struct ibv_wc polled[SA2A_HOSTED_POLL_BATCH];

    sa2a_pair_t pairs[SA2A_CORE_MAX_CONNS];
    sa2a_core_t core;
} sa2a_hosted_t;

#endif
