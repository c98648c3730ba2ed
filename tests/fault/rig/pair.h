/* A job of two ranks that one thread drives, so that the test decides what happens when. They
 * reach each other as two processes would. Nothing here allocates, or minds a refusal. */
#ifndef TEST_FAULT_PAIR_H
#define TEST_FAULT_PAIR_H

#include <sa2a/sa2a.h>

typedef struct pair {
    sa2a_comm_t *comms[2];
} pair_t;

/* Whatever this returns, pair_close() follows. */
sa2a_status_t pair_open(pair_t *pair);

/* Creates the exchange in which `rank` sends to the other rank, and receives from it. */
sa2a_status_t pair_exchange(const pair_t *pair, int rank, uint32_t flags, sa2a_exchange_t **ex_p);

void pair_close(pair_t *pair);

#endif
