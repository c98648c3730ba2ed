/* A rank's place in a job that a launcher started. These calls block, and take no lock. */
#ifndef SA2A_COMM_LAUNCHER_H
#define SA2A_COMM_LAUNCHER_H

#include "util/base.h"

/* The argument of a launcher's allgather. */
typedef struct sa2a_launcher {
    int n_ranks;
    uint32_t timeout_ms;
} sa2a_launcher_t;

/* Sets `rank`, `n_ranks` and, with more than one rank, `allgather`. */
sa2a_status_t sa2a_launcher_open(sa2a_launcher_t *launcher, sa2a_comm_params_t *params);

/* The same, for a launcher that is known to speak PMIx. */
sa2a_status_t sa2a_pmix_open(sa2a_launcher_t *launcher, sa2a_comm_params_t *params);

#endif
