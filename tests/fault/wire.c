/* Peers that speak another version, or nonsense. */
#include "api/handles.h"
#include "comm/address.h"
#include "fault/rig/job.h"

JOB_TEST(wire, another_version_is_refused_by_name, .n_ranks = 2, .manual = true)
{
    int peer = 1 - self->rank;
    size_t len = 0;
    const void *bytes = rank_address(peer, &len);
    sa2a_address_t *newer = memcpy(check_calloc(1, len), bytes, len);
    newer->version++;
    CHECK_STATUS(sa2a_comm_set_peer(self->comm, peer, newer, len), SA2A_ERR_MISMATCH);
    job_check_blame(sa2a_last_error(), peer);
    CHECK_HAS(sa2a_last_error()->text, "wire version");
    free(newer);

    rank_meet(self, peer);
    round_run(self->comm, round_ring(self->comm, SOME_CHUNKS));
}

static void post_nonsense(sa2a_comm_t *comm, int peer)
{
    sa2a_engine_enter(comm->engine);
    sa2a_link_post(sa2a_net_find(comm->net, peer), &(sa2a_record_t){.type = SA2A_RECORD_TYPES},
                   NULL, 0, NULL);
    sa2a_engine_leave(comm->engine);
}

JOB_TEST(wire, a_malformed_record_fails_that_peer_and_nothing_else, .n_ranks = 3)
{
    enum { READER, BYSTANDER, BABBLER };
    round_run(self->comm, round_all_to_all(self->comm, SOME_CHUNKS));
    rank_barrier(self);
    if (self->rank == BABBLER) {
        post_nonsense(self->comm, READER);
    } else if (self->rank == READER) {
        round_t *round = job_open_edge(self, 1, BABBLER, READER, SOME_CHUNKS);
        sa2a_error_t error = round_expect_failure(round, SA2A_ERR_PROTOCOL, BABBLER);
        job_check_blame(&error, BABBLER);
        round_destroy(round);
    }

    round_spec_t spec = {.dsts = PEERS(BYSTANDER), .srcs = PEERS(BYSTANDER), .load = SOME_CHUNKS};
    if (self->rank == BYSTANDER)
        spec.dsts = spec.srcs = PEERS(READER, BABBLER);
    round_run(self->comm, spec);
}
