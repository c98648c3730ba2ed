/* Kinds of device and kernel that Soft-RoCE cannot play: a virtual port, a device that fails, a
 * kernel that does not copy pinned pages at a fork, and a BlueField's own cores. */
#include "api/handles.h"
#include "comm/link/link.h"
#include "comm/verbs/dpa/dpa.h"
#include "comm/verbs/verbs.h"
#include "dpa/double/double.h"
#include "support/round.h"

#include <malloc.h>
#include <string.h>

static const load_t SOME = {.n_chunks = 2, .len = 10 * KIB};

static sa2a_hca_t *hca_of(rank_t *self)
{
    return &sa2a_verbs_of(self->comm->ctx->network)->hca;
}

static void give_rank_0_a_virtual_port(int rank, sa2a_comm_params_t *params)
{
    (void)params;
    the_double.needs_grh = rank == 0;
}

WORLD_TEST(hca, only_paths_to_or_from_a_virtual_port_have_a_routing_header, .n_ranks = 3,
           .configure = give_rank_0_a_virtual_port)
{
    for (int first = 1; first >= 0; first--) {
        peers_t other = PEERS(2 * first + 1 - self->rank);
        if (self->rank == first || self->rank == first + 1) {
            round_run(self->comm, (round_spec_t){.dsts = other, .srcs = other, .load = SOME});
            CHECK_EQ(the_double.n_global_paths > 0, first == 0);
        }
        rank_barrier(self);
    }
}

static void move_to_arm_cores(int rank, sa2a_comm_params_t *params)
{
    (void)rank, (void)params;
    the_double.place = ON_ARM_SF;
}

WORLD_TEST(hca, a_scalable_function_carries_chunks, .n_ranks = 2, .configure = move_to_arm_cores)
{
    round_run(self->comm, round_ring(self->comm, SOME));
    rank_barrier(self);
    rank_close(self);
    CHECK_EQ(the_double.n_objects, 0);
}

WORLD_TEST(hca, an_address_with_no_mtu_is_refused, .n_ranks = 2, .manual = true)
{
    if (self->rank == 0) {
        rank_meet(self, 1);
        sa2a_engine_enter(self->comm->engine);
        sa2a_address_t *address = self->comm->ctx->addresses[1];
        address->host++;
        address->transport_address[offsetof(sa2a_verbs_address_t, ud.route.mtu)] = 0;
        sa2a_engine_leave(self->comm->engine);
        round_t *round = round_open(self->comm, (round_spec_t){.srcs = PEERS(1)});
        CHECK_HAS(round_expect_failure(round, SA2A_ERR_INVALID, 1).text, "not one of verbs");
        round_destroy(round);
    }
}

/* ---- Events ---- */

static const char *awaited_line;
static atomic_bool was_logged;

static void look_for_line(void *arg, sa2a_log_level_t level, const char *line)
{
    (void)arg;
    if (level == SA2A_LOG_WARN && strstr(line, awaited_line) != NULL)
        was_logged = true;
}

static void listen_for_port_error(int rank, sa2a_comm_params_t *params)
{
    (void)rank;
    awaited_line = "double0:1 reports: port error";
    params->log = look_for_line;
}

WORLD_TEST(hca, a_port_that_goes_down_is_logged_and_may_come_back, .n_ranks = 2,
           .configure = listen_for_port_error)
{
    round_run(self->comm, round_ring(self->comm, SOME));
    double_raise_event(hca_of(self)->context, IBV_EVENT_PORT_ERR);
    AWAIT(was_logged);
    round_run(self->comm, round_ring(self->comm, SOME));
}

WORLD_TEST(hca, a_peer_that_is_silent_while_the_port_is_down_is_not_blamed, .n_ranks = 2,
           .manual = true, .params.peer_timeout_ms = 100)
{
    /* Rank 1 never learns rank 0's address, so it answers nothing. */
    if (self->rank == 0) {
        sa2a_engine_enter(self->comm->engine);
        self->comm->ctx->address->host++;
        sa2a_engine_leave(self->comm->engine);
        the_double.port_is_down = true;
        rank_meet(self, 1);
        round_t *round = round_open(self->comm, (round_spec_t){.srcs = PEERS(1)});
        CHECK_HAS(round_expect_failure(round, SA2A_ERR_SYSTEM, 1).text,
                  "because port 1 of double0 is not active");
        round_destroy(round);
    }
}

WORLD_TEST(hca, a_fatal_event_fails_old_connections_and_new_ones, .n_ranks = 3)
{
    if (self->rank < 2) {
        peers_t other = PEERS(1 - self->rank);
        round_run(self->comm, (round_spec_t){.dsts = other, .srcs = other, .load = SOME});
    }
    rank_barrier(self);
    if (self->rank != 0)
        return;
    double_raise_event(hca_of(self)->context, IBV_EVENT_DEVICE_FATAL);
    for (int peer = 1; peer <= 2; peer++) {
        round_spec_t spec = {.params.op_id = (uint32_t)peer, .srcs = PEERS(peer)};
        spec.dsts = peer == 2 ? spec.srcs : spec.dsts;
        round_t *round = round_open(self->comm, spec);
        sa2a_insert_finished(round->ex);
        CHECK_HAS(round_expect_failure(round, SA2A_ERR_SYSTEM, peer).text, "double0 has failed");
        round_destroy(round);
    }
}

/* ---- Fork ---- */

/* A child lacks each registered page whole, so no other block of the heap may lie in one. */
WORLD_TEST(hca, what_is_registered_has_pages_of_its_own, .n_ranks = 2)
{
    round_run(self->comm, round_ring(self->comm, SOME));
    sa2a_verbs_t *verbs = sa2a_verbs_of(self->comm->ctx->network);
    void *blocks[] = {verbs, verbs->channels[0], sa2a_dpa_backend_of(verbs->backend)};
    size_t sizes[] = {sizeof(*verbs), sizeof(sa2a_channel_t), sizeof(sa2a_dpa_backend_t)};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        CHECK_EQ(sa2a_page_down((uintptr_t)blocks[i]), (uintptr_t)blocks[i]);
        CHECK_LE(sa2a_page_up(sizes[i]), malloc_usable_size(blocks[i]));
    }
}

static void register_before_sa2a(int rank, sa2a_comm_params_t *params)
{
    (void)rank;
    the_double.too_late_to_fork = true;
    awaited_line = "RDMAV_FORK_SAFE=1";
    params->log = look_for_line;
}

WORLD_TEST(hca, being_too_late_to_make_fork_safe_is_a_warning, .n_ranks = 2,
           .configure = register_before_sa2a)
{
    CHECK(was_logged);
    round_run(self->comm, round_ring(self->comm, SOME));
}
