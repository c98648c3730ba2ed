#include "api/loopback.h"

/* Far more passes than any message needs, with its reply. */
enum { MAX_EXCHANGES = 8, PASSES = 200 };

sa2a_comm_t *loopback_comms[LOOPBACK_MAX_RANKS];

static sa2a_exchange_t *exchanges[MAX_EXCHANGES];
static size_t n_exchanges;

void loopback_start(int n_ranks)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params), .progress = SA2A_PROGRESS_CALLER};
    CHECK_LE(n_ranks, LOOPBACK_MAX_RANKS);
    CHECK_OK(sa2a_comm_create_loopback(&params, n_ranks, loopback_comms));
}

sa2a_exchange_t *loopback_open(int rank, sa2a_exchange_params_t params, peers_t dsts, peers_t srcs)
{
    params.struct_size = sizeof(params);
    params.dsts = dsts.ranks;
    params.n_dsts = dsts.n;
    if (params.srcs == NULL) {
        params.srcs = srcs.ranks;
        params.n_srcs = srcs.n;
    }
    CHECK(n_exchanges < MAX_EXCHANGES);
    CHECK_OK(sa2a_exchange_create(loopback_comms[rank], &params, &exchanges[n_exchanges]));
    return exchanges[n_exchanges++];
}

void loopback_settle(void)
{
    for (int i = 0; i < PASSES; i++)
        CHECK_OK(sa2a_comm_progress(loopback_comms[0]));
}

void loopback_end(void)
{
    while (n_exchanges > 0)
        sa2a_exchange_destroy(exchanges[--n_exchanges]);
    for (int rank = 0; rank < LOOPBACK_MAX_RANKS; rank++)
        sa2a_comm_close(loopback_comms[rank], PATIENCE);
}
