/* Failures of DOCA's calls, of the DPA and of a peer, as the library's user meets them. */
#include "api/handles.h"
#include "comm/link/link.h"
#include "comm/verbs/verbs.h"
#include "dpa/double/state.h"
#include "support/round.h"

#include <stdlib.h>
#include <string.h>

static const load_t SOME = {.n_chunks = 4, .len = 300 * KIB};

static sa2a_status_t try_to_create(sa2a_transport_t transport)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params),
                                 .bootstrap = SA2A_BOOTSTRAP_MANUAL,
                                 .n_ranks = 3,
                                 .transport = transport,
                                 .progress = SA2A_PROGRESS_DPA};
    sa2a_comm_t *comm;
    sa2a_status_t status = sa2a_comm_create(&params, &comm);
    if (status == SA2A_OK)
        CHECK_OK(sa2a_comm_close(comm, PATIENCE));
    else
        CHECK_HAS(sa2a_last_error()->text, "the DPA");
    CHECK_EQ(the_double.n_objects, 0);
    return status;
}

Test(failures, each_call_of_the_set_up_is_named_and_unwound)
{
    /* The UD queue pair's calls come first, and the last is for the second peer's connection. */
    unsigned nth = 0;
    for (int n_peers = 0; n_peers < 2;) {
        the_double.fail_countdown = ++nth;
        sa2a_status_t status = try_to_create(SA2A_TRANSPORT_VERBS);
        CHECK_THAT(status < 0, "the failure of call %u was ignored", nth);
        CHECK_HAS(sa2a_last_error()->text,
                  status == SA2A_ERR_UNSUPPORTED ? "has no DPA" : the_double.last_failed);
        n_peers += strcmp(the_double.last_failed, "doca_rdma_connection_get_id") == 0;
    }
    CHECK_LE(SA2A_UD_DEPTH + 70, nth);
    CHECK_OK(try_to_create(SA2A_TRANSPORT_VERBS));
}

Test(failures, a_card_with_no_dpa_is_an_error)
{
    the_double.lacks_dpa = true;
    CHECK_STATUS(try_to_create(SA2A_TRANSPORT_VERBS), SA2A_ERR_UNSUPPORTED);
    CHECK_HAS(sa2a_last_error()->text, "double0 has no DPA");
}

Test(failures, the_physical_function_is_refused_on_the_cards_own_cores)
{
    the_double.place = ON_ARM_PF;
    CHECK_STATUS(try_to_create(SA2A_TRANSPORT_VERBS), SA2A_ERR_UNSUPPORTED);
    CHECK_HAS(sa2a_last_error()->text, "scalable function");
}

Test(failures, each_call_that_extends_the_context_is_named_and_unwound)
{
    static const char *const calls[] = {"doca_dev_open", "doca_dpa_device_extend",
                                        "doca_dpa_get_dpa_handle", "doca_dpa_rpc"};
    the_double.place = ON_ARM_SF;
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        the_double.fail_name = calls[i];
        CHECK_STATUS(try_to_create(SA2A_TRANSPORT_VERBS), SA2A_ERR_SYSTEM);
        CHECK_HAS(sa2a_last_error()->text, calls[i]);
    }
}

Test(failures, a_traffic_class_is_refused)
{
    CHECK_EQ(setenv("SA2A_VERBS_TRAFFIC_CLASS", "106", 1), 0);
    CHECK_STATUS(try_to_create(SA2A_TRANSPORT_VERBS), SA2A_ERR_UNSUPPORTED);
}

Test(failures, a_blob_that_cannot_be_in_an_address_is_an_error)
{
    the_double.has_long_blobs = true;
    CHECK_STATUS(try_to_create(SA2A_TRANSPORT_VERBS), SA2A_ERR_UNSUPPORTED);
    CHECK_HAS(sa2a_last_error()->text, "doca_rdma_export gave 465 bytes");
}

Test(failures, the_dpa_does_not_go_with_ucx)
{
    CHECK_INVALID(try_to_create(SA2A_TRANSPORT_UCX));
    CHECK_HAS(sa2a_last_error()->text, "SA2A_TRANSPORT=verbs");
}

/* Rank 0 must fail, blaming `cause`, and still let go of everything. */
static void expect_failure_of_a_round(rank_t *self, sa2a_status_t status, const char *cause)
{
    peers_t other = PEERS(1 - self->rank);
    round_t *round = round_open(self->comm, (round_spec_t){.dsts = other, .srcs = other});
    sa2a_status_t outcome = sa2a_insert(round->ex, 1 - self->rank, NULL, 0, (char[4096]){0}, 4096);
    if (outcome == SA2A_OK && (outcome = sa2a_flush(round->ex)) == SA2A_OK)
        outcome = sa2a_wait(round->ex, PATIENCE);
    CHECK_STATUS(outcome, self->rank == 0 ? status : SA2A_ERR_PEER);
    CHECK_HAS(sa2a_last_error()->text, self->rank == 0 ? cause : "rank 0");
    round_destroy(round);
    sa2a_comm_close(self->comm, 0);
    self->comm = NULL;
    CHECK_EQ(the_double.n_objects, 0);
}

/* Its connections are exported on first use. Only two of its ranks exist. */
static void join_a_large_job(int rank, sa2a_comm_params_t *params)
{
    (void)rank;
    params->n_ranks = SA2A_MAX_SPARES + 1;
}

#define TWO_OF_MANY .n_ranks = 2, .manual = true, .configure = join_a_large_job

static void fail_a_call(rank_t *self)
{
    rank_meet(self, 1 - self->rank);
    if (self->rank == 0)
        the_double.fail_name = self->arg;
    rank_barrier(self);
    expect_failure_of_a_round(self, SA2A_ERR_SYSTEM, self->arg);
}

Test(failures, each_call_for_a_connection_or_a_payload_is_named_and_unwound)
{
    static const char *const calls[] = {"doca_rdma_export",          "doca_rdma_connection_get_id",
                                        "doca_rdma_connect",         "doca_mmap_start",
                                        "doca_mmap_export_rdma",     "doca_mmap_create_from_export",
                                        "doca_sync_event_update_set"};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        world_run(&(world_t){TWO_OF_MANY, .body = fail_a_call, .arg = calls[i]});
}

WORLD_TEST(failures, a_blob_that_cannot_be_sent_is_an_error, TWO_OF_MANY)
{
    rank_meet(self, 1 - self->rank);
    the_double.has_long_blobs = self->rank == 0;
    rank_barrier(self);
    expect_failure_of_a_round(self, SA2A_ERR_UNSUPPORTED, "gave 465 bytes for the DPA");
}

/* With no local socket and this deadline, only the transport can report a failure. */
#define APART .manual = true, .params.peer_timeout_ms = INT32_MAX

static void meet_from_afar(rank_t *self)
{
    sa2a_engine_enter(self->comm->engine);
    self->comm->ctx->address->host++;
    sa2a_engine_leave(self->comm->engine);
    for (int peer = 0; peer < self->n_ranks; peer++)
        rank_meet(self, peer);
}

WORLD_TEST(failures, both_ranks_are_told_if_only_one_uses_the_dpa, .n_ranks = 2, APART)
{
    int peer = 1 - self->rank;
    meet_from_afar(self);

    /* Rank 1 plays one that drives verbs from its host, and rank 0 has the address of such. */
    sa2a_engine_enter(self->comm->engine);
    if (self->rank == 0) {
        sa2a_address_t *address = self->comm->ctx->addresses[peer];
        address->transport_address[offsetof(sa2a_verbs_address_t, on_dpa)] = 0;
        address->transport_len = sizeof(sa2a_verbs_address_t);
    } else {
        sa2a_verbs_of(self->comm->ctx->network)->address.on_dpa = false;
    }
    sa2a_engine_leave(self->comm->engine);

    round_t *round = round_open(self->comm, (round_spec_t){.srcs = PEERS(peer)});
    CHECK_HAS(round_expect_failure(round, SA2A_ERR_MISMATCH, peer).text,
              "only one of them uses the DPA");
    round_destroy(round);
}

WORLD_TEST(failures, a_crash_of_the_dpa_fails_the_exchange, .n_ranks = 2)
{
    round_run(self->comm, round_ring(self->comm, SOME));
    rank_barrier(self);
    the_double.crashed = self->rank == 0;
    expect_failure_of_a_round(self, SA2A_ERR_SYSTEM, "on the DPA has crashed");
}

WORLD_TEST(failures, a_crash_that_leaves_both_rings_in_use_lets_the_host_sleep, .n_ranks = 1)
{
    sa2a_engine_t *engine = self->comm->engine;
    sa2a_engine_enter(engine);
    sa2a_core_rings_t *rings = sa2a_verbs_of(self->comm->ctx->network)->backend->rings;
    double_lock();
    the_double.crashed = true;
    double_unlock();
    rings->host.commands += SA2A_CORE_RING_ENTRIES;
    rings->core.events++;
    CHECK(!sa2a_engine_poll(engine));
    sa2a_engine_leave(engine);
}

WORLD_TEST(failures, a_killed_peer_fails_its_own_edges_and_no_other, .n_ranks = 3, APART)
{
    meet_from_afar(self);
    round_run(self->comm, round_fan_in(self->comm, 0, SOME));
    rank_barrier(self);
    if (self->rank == 0) {
        rank_kill(1);
        round_t *round = round_open(self->comm, (round_spec_t){.dsts = PEERS(1), .srcs = PEERS(1)});
        sa2a_insert_finished(round->ex);
        CHECK_HAS(round_expect_failure(round, SA2A_ERR_PEER, 1).text, "a send failed on the DPA");
        round_destroy(round);
    }
    rank_barrier(self);
    peers_t other = PEERS(2 - self->rank);
    if (self->rank != 1)
        round_run(self->comm, (round_spec_t){.dsts = other, .srcs = other, .load = SOME});
}
