/* Ranks that reach each other as processes of one host would, and that one thread drives. */
#ifndef TEST_LIMITS_NEIGHBOURS_H
#define TEST_LIMITS_NEIGHBOURS_H

#include "support/round.h"

/* Rank 0 knows every other rank, and they know rank 0. `params` has only settings. */
void neighbours_open(sa2a_comm_params_t params, int n_ranks, sa2a_comm_t **comms);
void neighbours_close(int n_ranks, sa2a_comm_t **comms);

/* Rank 0 and `peer` send each other a chunk of `len` bytes. The first opens their two rounds, and
 * the second completes them. */
void neighbours_begin(sa2a_comm_t **comms, int peer, size_t len, round_t *rounds[2]);
void neighbours_finish(round_t *rounds[2]);
void neighbours_exchange(sa2a_comm_t **comms, int peer, size_t len);

/* Does what it can for one round without blocking, and returns whether that is complete. */
bool neighbours_step(round_t *round);

#endif
