#include "support/counters.h"

#include "support/check.h"

sa2a_comm_counters_t counters_of(sa2a_comm_t *comm)
{
    sa2a_comm_counters_t counters = {.struct_size = sizeof(counters)};
    CHECK_OK(sa2a_comm_counters(comm, &counters));
    return counters;
}

sa2a_peer_counters_t counters_with(sa2a_comm_t *comm, int peer)
{
    sa2a_peer_counters_t counters = {.struct_size = sizeof(counters)};
    CHECK_OK(sa2a_comm_peer_counters(comm, peer, &counters));
    return counters;
}

sa2a_comm_counters_t counters_after_progress(sa2a_comm_t *comm)
{
    CHECK_OK(sa2a_comm_progress(comm));
    return counters_of(comm);
}
