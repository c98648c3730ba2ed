#include "fault/rig/pair.h"

#include "support/check.h"

sa2a_status_t pair_open(pair_t *pair)
{
    *pair = (pair_t){0};
    sa2a_status_t status = SA2A_OK;
    for (int rank = 0; rank < 2 && status == SA2A_OK; rank++) {
        sa2a_comm_params_t params = {.struct_size = sizeof(params),
                                     .bootstrap = SA2A_BOOTSTRAP_MANUAL,
                                     .rank = rank,
                                     .n_ranks = 2};
        status = sa2a_comm_create(&params, &pair->comms[rank]);
    }
    for (int rank = 0; rank < 2 && status == SA2A_OK; rank++) {
        const void *address = NULL;
        size_t len = 0;
        CHECK_OK(sa2a_comm_address(pair->comms[rank], &address, &len));
        status = sa2a_comm_set_peer(pair->comms[1 - rank], rank, address, len);
    }
    return status;
}

sa2a_status_t pair_exchange(const pair_t *pair, int rank, uint32_t flags, sa2a_exchange_t **ex_p)
{
    int peer = 1 - rank;
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .dsts = &peer,
                                     .n_dsts = 1,
                                     .srcs = &peer,
                                     .n_srcs = flags & SA2A_DISCOVER ? 0 : 1,
                                     .flags = flags};
    return sa2a_exchange_create(pair->comms[rank], &params, ex_p);
}

void pair_close(pair_t *pair)
{
    /* While this thread closes one rank, there may be nobody to acknowledge for the other. */
    for (int rank = 0; rank < 2; rank++) {
        sa2a_status_t closed = sa2a_comm_close(pair->comms[rank], 0);
        CHECK(closed == SA2A_OK || closed == SA2A_TIMEOUT);
    }
}
