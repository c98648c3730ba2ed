/* The link core on libibverbs: the core, its rings, and the queues that it posts to. The host makes
 * and ends queue pairs with the calls here; the core drives them through binding.c. */
#ifndef SA2A_COMM_VERBS_NIC_H
#define SA2A_COMM_VERBS_NIC_H

#include "comm/verbs/card.h"
#include "comm/verbs/core/core.h"
#include "util/table.h"

enum { SA2A_NIC_POLL_BATCH = 16 };

typedef struct sa2a_pair {
    sa2a_entry_t entry; /* by the queue pair's number, which is all that a receive tells of it */
    struct ibv_qp *qp;
    uint32_t max_inline;
} sa2a_pair_t;

typedef struct sa2a_nic {
    sa2a_core_rings_t rings;
    sa2a_card_t card;
    sa2a_hca_t *hca;
    struct ibv_cq *completions;
    struct ibv_srq *receives;
    uint32_t max_conns;
    sa2a_table_t pairs_by_number;

    /* The chain being built, and the completions that the core has yet to be given. */
    uint32_t chain_len;
    struct ibv_send_wr chain[SA2A_CORE_CHAIN_MAX];
    struct ibv_sge pieces[SA2A_CORE_CHAIN_MAX];
    int n_polled, n_given;
    struct ibv_wc polled[SA2A_NIC_POLL_BATCH];

    sa2a_pair_t pairs[SA2A_CORE_MAX_CONNS];
    sa2a_core_t core;
} sa2a_nic_t;

/* Makes queues deep enough for `max_conns` connections, or for as many as the device allows. */
sa2a_status_t sa2a_nic_create(sa2a_hca_t *hca, uint32_t max_conns, sa2a_nic_t **nic_p);

/* No queue pair is left. NULL is ignored. */
void sa2a_nic_destroy(sa2a_nic_t *nic);

/* Makes the queue pair of the core's connection `conn`, and gives the number that its peer needs.
 */
sa2a_status_t sa2a_nic_add_pair(sa2a_nic_t *nic, uint32_t conn, uint32_t *number_p);

/* Joins it to the peer's. Both ends give the same `seed`, from which packets are numbered. */
sa2a_status_t sa2a_nic_join_pair(sa2a_nic_t *nic, uint32_t conn, const sa2a_route_t *route,
                                 uint32_t peer_number, uint64_t seed);

/* Makes it take no more messages, and start no more requests. */
void sa2a_nic_stop_pair(sa2a_nic_t *nic, uint32_t conn);

/* After this, neither the card nor the peer touches memory on its behalf. */
void sa2a_nic_remove_pair(sa2a_nic_t *nic, uint32_t conn);

#endif
