/* Replacing a rank within its own process, in a manual world. */
#ifndef TEST_STAND_IN_H
#define TEST_STAND_IN_H

#include "support/world.h"

/* It fills a world's shared bytes. */
typedef struct posted_address {
    size_t len;
    char bytes[WORLD_SHARED_BYTES - sizeof(size_t)];
} posted_address_t;

/* Returns a second communicator for this rank's place in a job of `n_ranks`. */
sa2a_comm_t *create_stand_in(const rank_t *self, int n_ranks);

void post_address(sa2a_comm_t *comm, posted_address_t *posted);

#endif
