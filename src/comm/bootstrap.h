/* Finding the other ranks. These calls block, and are made with no lock held. */
#ifndef SA2A_COMM_BOOTSTRAP_H
#define SA2A_COMM_BOOTSTRAP_H

#include "comm/address.h"

/* Every rank's address. */
typedef struct sa2a_roster {
    uint8_t *addresses;
    size_t stride;
} sa2a_roster_t;

/* Collective over `params->allgather`. A rank that has failed passes its `status` and no address;
 * then all fail, and it keeps its own error. Free the roster whatever this returns. */
sa2a_status_t sa2a_roster_gather(const sa2a_comm_params_t *params, sa2a_status_t status,
                                 const sa2a_address_t *own, sa2a_roster_t *roster);

const void *sa2a_roster_address(const sa2a_roster_t *roster, int rank, size_t *len_p);

/* The address of a rank that has no TCP, if some other rank could adapt to it; otherwise NULL. All
 * ranks get the same answer. */
const sa2a_address_t *sa2a_roster_find_demand(const sa2a_roster_t *roster, int n_ranks);

void sa2a_roster_free(sa2a_roster_t *roster);

#endif
