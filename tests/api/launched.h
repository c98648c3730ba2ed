/* For test programs that mpirun starts, which run outside Criterion. */
#ifndef TEST_LAUNCHED_H
#define TEST_LAUNCHED_H

#include "support/check.h"

/* Makes a failed check print its text and exit, so that the launcher fails. */
void launched_init(void);

/* Checks the rank's place, runs a declared and a discovered exchange, and closes `comm`. */
void launched_exercise(sa2a_comm_t *comm, int rank, int n_ranks);

#endif
