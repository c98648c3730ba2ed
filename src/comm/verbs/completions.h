/* A completion queue that its owner can sleep on. */
#ifndef SA2A_COMM_VERBS_COMPLETIONS_H
#define SA2A_COMM_VERBS_COMPLETIONS_H

#include "comm/verbs/hca.h"

typedef struct sa2a_completions {
    struct ibv_comp_channel *wakeups; /* its descriptor does not block */
    struct ibv_cq *queue;
} sa2a_completions_t;

/* After a failure too, close `completions`, which starts zeroed. */
sa2a_status_t sa2a_completions_open(sa2a_completions_t *completions, sa2a_hca_t *hca, int depth);
void sa2a_completions_close(sa2a_completions_t *completions);

/* Lowers the descriptor, and has the next completion raise it. One that is there already need not,
 * so look afterwards. Returns 0, or an errno value. */
int sa2a_completions_arm(sa2a_completions_t *completions);

#endif
