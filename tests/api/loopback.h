/* Loopback jobs that the test's own thread drives, so that it decides the order of all events. */
#ifndef TEST_LOOPBACK_H
#define TEST_LOOPBACK_H

#include "support/round.h"

enum { LOOPBACK_MAX_RANKS = 64 };

#define NOBODY ((peers_t){0})
#define PLAIN ((sa2a_exchange_params_t){0})

extern sa2a_comm_t *loopback_comms[LOOPBACK_MAX_RANKS];

void loopback_start(int n_ranks);

/* Makes an exchange on `rank`, which loopback_end() destroys. Sources in `params` beat `srcs`. */
sa2a_exchange_t *loopback_open(int rank, sa2a_exchange_params_t params, peers_t dsts, peers_t srcs);

/* Makes progress until all that can arrive has. */
void loopback_settle(void);

/* A suite's fixture. */
void loopback_end(void);

#endif
