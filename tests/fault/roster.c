/* One rank is refused memory while the ranks gather their addresses. None is left waiting. */
#include "comm/bootstrap/bootstrap.h"
#include "fault/rig/heap.h"
#include "fault/rig/job.h"

enum { STARVED = 1, N_RANKS = 3, SLOT_BYTES = 1024, N_REQUESTS = 3 };

/* They differ, so that the table has to be allocated twice. */
static size_t address_len(int rank)
{
    return sizeof(sa2a_address_t) + 300 * (size_t)rank;
}

static sa2a_status_t gather_refused(rank_t *self, int64_t n_granted, sa2a_roster_t *roster)
{
    _Alignas(sa2a_address_t) char bytes[SLOT_BYTES] = {0};
    sa2a_address_t *own = (void *)bytes;
    own->transport_len = (uint32_t)(address_len(self->rank) - sizeof(*own));
    sa2a_comm_params_t params = {
        .rank = self->rank, .n_ranks = N_RANKS, .allgather = rank_allgather, .allgather_arg = self};
    heap_refuse(n_granted, self->rank == STARVED ? INT32_MAX : 0);
    sa2a_status_t status = sa2a_roster_gather(&params, own, roster);
    heap_refuse(0, 0);
    return status;
}

JOB_TEST(roster, that_one_rank_has_no_memory_for_fails_on_all, .n_ranks = N_RANKS)
{
    sa2a_roster_t roster;
    for (int64_t n_granted = 0; n_granted < N_REQUESTS; n_granted++) {
        CHECK_STATUS(gather_refused(self, n_granted, &roster),
                     self->rank == STARVED ? SA2A_ERR_NO_MEMORY : SA2A_ERR_PEER);
        if (self->rank != STARVED)
            job_check_blame(sa2a_last_error(), STARVED);
        free(roster.addresses);
    }

    CHECK_OK(gather_refused(self, N_REQUESTS, &roster));
    for (int rank = 0; rank < N_RANKS; rank++) {
        size_t len = 0;
        sa2a_roster_address(&roster, rank, &len);
        CHECK_EQ(len, address_len(rank));
    }
    free(roster.addresses);
}
