#include "limits/neighbours.h"

static void introduce(sa2a_comm_t *comm, sa2a_comm_t *peer)
{
    const void *address;
    size_t len;
    CHECK_OK(sa2a_comm_address(peer, &address, &len));
    CHECK_OK(sa2a_comm_set_peer(comm, sa2a_comm_rank(peer), address, len));
}

void neighbours_open(sa2a_comm_params_t params, int n_ranks, sa2a_comm_t **comms)
{
    params.struct_size = sizeof(params);
    params.bootstrap = SA2A_BOOTSTRAP_MANUAL;
    params.progress = SA2A_PROGRESS_CALLER;
    params.n_ranks = n_ranks;
    for (params.rank = 0; params.rank < n_ranks; params.rank++)
        CHECK_OK(sa2a_comm_create(&params, &comms[params.rank]));
    for (int peer = 1; peer < n_ranks; peer++) {
        introduce(comms[0], comms[peer]);
        introduce(comms[peer], comms[0]);
    }
}

void neighbours_close(int n_ranks, sa2a_comm_t **comms)
{
    /* While this thread closes one rank, there is nobody to acknowledge for the others. */
    for (int rank = 0; rank < n_ranks; rank++)
        CHECK_LE(SA2A_OK, sa2a_comm_close(comms[rank], 0));
}

void neighbours_begin(sa2a_comm_t **comms, int peer, size_t len, round_t *rounds[2])
{
    const int ranks[] = {0, peer};
    for (int i = 0; i < 2; i++) {
        round_spec_t spec = {.dsts = PEERS(ranks[!i]),
                             .srcs = PEERS(ranks[!i]),
                             .load = {.n_chunks = 1, .len = len}};
        rounds[i] = round_open(comms[ranks[i]], spec);
    }
}

bool neighbours_step(round_t *round)
{
    bool drained = round_step(round);
    return sa2a_wait(round->ex, 0) == SA2A_OK && drained;
}

void neighbours_finish(round_t *rounds[2])
{
    AWAIT(neighbours_step(rounds[0]) + neighbours_step(rounds[1]) == 2);
    for (int i = 0; i < 2; i++)
        round_complete(rounds[i]);
}

void neighbours_exchange(sa2a_comm_t **comms, int peer, size_t len)
{
    round_t *rounds[2];
    neighbours_begin(comms, peer, len, rounds);
    neighbours_finish(rounds);
}
