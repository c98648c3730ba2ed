/* The parts of joining a job. These calls block, and are made without the lock. */
#ifndef SA2A_COMM_BOOTSTRAP_H
#define SA2A_COMM_BOOTSTRAP_H

#include "comm/link/link.h"

/* A roster holds every rank's address. */
typedef struct sa2a_roster {
    uint8_t *addresses; /* for the caller to free */
    size_t stride;
} sa2a_roster_t;

/* Is collective over `params->allgather`. A rank that has failed passes no address, and then all
 * fail. The roster must be freed whatever this returns. */
sa2a_status_t sa2a_roster_gather(const sa2a_comm_params_t *params, const sa2a_address_t *own,
                                 sa2a_roster_t *roster);
const sa2a_address_t *sa2a_roster_address(const sa2a_roster_t *roster, int rank, size_t *len_p);

/* Does the work of sa2a_bootstrap_ask_launcher() for a launcher that speaks PMIx. */
sa2a_status_t sa2a_pmix_open(sa2a_launcher_t *launcher, sa2a_comm_params_t *params);

#endif
