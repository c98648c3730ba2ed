#include "support/stand_in.h"

#include <string.h>

sa2a_comm_t *create_stand_in(const rank_t *self, int n_ranks)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params),
                                 .bootstrap = SA2A_BOOTSTRAP_MANUAL,
                                 .rank = self->rank,
                                 .n_ranks = n_ranks};
    sa2a_comm_t *comm = NULL;
    CHECK_OK(sa2a_comm_create(&params, &comm));
    return comm;
}

void post_address(sa2a_comm_t *comm, posted_address_t *posted)
{
    const void *address = NULL;
    CHECK_OK(sa2a_comm_address(comm, &address, &posted->len));
    CHECK_LE(posted->len, sizeof(posted->bytes));
    memcpy(posted->bytes, address, posted->len);
}
