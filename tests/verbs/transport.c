/* What the verbs transport does beyond conforming, on a real device or on Soft-RoCE. */
#include "comm/verbs/verbs.h"
#include "conformance/probe.h"
#include "verbs/memlock.h"

#include <stdlib.h>
#include <string.h>

/* With this deadline, only the transport can report a failure in time. */
#define VERBS                                                                           \
    .manual = true, .params.transport = SA2A_TRANSPORT_VERBS, .params.share = SA2A_OFF, \
    .params.peer_timeout_ms = INT32_MAX

static probe_t *open_apart(rank_t *self)
{
    probe_t *probe = probe_open(self);
    sa2a_verbs_of(probe->ctx->network)->hca.peer_timeout_ms = 100; /* the device gives up soonest */
    probe_meet_from_afar(probe, self);
    rank_barrier(self);
    return probe;
}

static uint32_t count_channels(probe_t *probe, bool only_in_use)
{
    sa2a_engine_enter(probe->ctx->engine);
    const sa2a_verbs_t *verbs = sa2a_verbs_of(probe->ctx->network);
    uint32_t count = 0;
    for (uint32_t id = 0; id < verbs->n_channels; id++)
        count += !only_in_use || verbs->channels[id]->state != SA2A_CHANNEL_FREE;
    sa2a_engine_leave(probe->ctx->engine);
    return count;
}

WORLD_TEST(transport, slots_and_connections_are_made_only_for_neighbours, .n_ranks = 5, VERBS)
{
    probe_t *probe = open_apart(self);
    CHECK_EQ(count_channels(probe, false), 0);
    rank_barrier(self);
    if (self->rank < 4)
        probe_swap(probe, self->rank ^ 1, 1, 100);
    rank_barrier(self);
    CHECK_EQ(count_channels(probe, false), self->rank < 4);
}

WORLD_TEST(transport, an_error_completion_fails_that_peer_and_no_other, .n_ranks = 3, VERBS)
{
    probe_t *probe = open_apart(self);
    if (self->rank != 0) {
        probe_swap(probe, 0, 1, 100);
        probe_await_received(probe, 0, 2);
        return;
    }
    probe_swap(probe, 1, 1, 100);
    probe_swap(probe, 2, 1, 100);
    rank_kill(1);
    probe_send(probe, 1, 100 * KIB, PROBE_POOL);
    sa2a_error_t error = probe_await_down(probe, 1);
    CHECK_EQ(error.status, SA2A_ERR_PEER);
    CHECK_HAS(error.text, "rank 1 has died, or cannot be reached: transport retry counter");
    probe_send(probe, 2, 100 * KIB, PROBE_POOL);
    probe_await_sent(probe, 2);
}

WORLD_TEST(transport, a_dropped_peer_is_told_and_its_slots_serve_the_next, .n_ranks = 4, VERBS)
{
    atomic_int *last_served = self->shared;
    probe_t *probe = open_apart(self);
    if (self->rank != 0) {
        probe_await_received(probe, 0, 1);
        probe_swap(probe, 0, 100, KIB);
        *last_served = self->rank;
        CHECK_HAS(probe_await_down(probe, 0).text, "rank 0 has dropped the connection");
        return;
    }
    for (int peer = 1; peer < self->n_ranks; peer++) {
        probe_swap(probe, peer, 100, KIB);
        AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK && *last_served == peer);
        CHECK_OK(sa2a_comm_fail_peer(self->comm, peer, NULL));
        AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK && count_channels(probe, true) == 0);
    }
    CHECK_EQ(count_channels(probe, false), 1);
}

static void use_staged_device(int rank, sa2a_comm_params_t *params)
{
    (void)rank, (void)params;
    if (getenv("TEST_LINK_DOWN") == NULL)
        skip_test(SKIP_INAPPLICABLE, "needs the devices that device.sh stages");
}

WORLD_TEST(outage, a_rank_whose_port_is_down_does_not_blame_its_peer, .n_ranks = 2, VERBS,
           .configure = use_staged_device)
{
    probe_t *probe = open_apart(self);
    probe_swap(probe, 1 - self->rank, 1, 100);
    rank_barrier(self);
    if (self->rank != 0)
        return;

    /* Soft-RoCE delivers between the ranks of one device whatever the link's state. */
    rank_kill(1);
    CHECK_EQ(system("eval \"$TEST_LINK_DOWN\""), 0); /* NOLINT(cert-env33-c): device.sh sets it */
    probe_send(probe, 1, 100, PROBE_POOL);
    sa2a_error_t error = probe_await_down(probe, 1);
    CHECK_EQ(error.status, SA2A_ERR_SYSTEM);
    CHECK_HAS(error.text, "is not active (down)");
}

/* Sends a message of the channel's own level, made of two words. */
static void forge(probe_t *probe, int peer, const uint32_t words[2], uint32_t len)
{
    sa2a_engine_enter(probe->ctx->engine);
    sa2a_channel_t *channel = sa2a_channel_of(sa2a_context_find(probe->ctx, peer)->network);
    uint32_t turn = channel->n_submitted++ % SA2A_CORE_BACKLOG;
    channel->transfers[turn] = (sa2a_transfer_t){0};
    memcpy(channel->slots.out[turn], words, 2 * sizeof(*words));
    sa2a_core_command_t send = {
        SA2A_CORE_SEND, channel->id, len,
        .local = {(uintptr_t)channel->slots.out[turn], channel->region->lkey}};
    sa2a_rings_submit(channel->backend->rings, &send);
    sa2a_engine_wake(probe->ctx->engine);
    sa2a_engine_leave(probe->ctx->engine);
}

WORLD_TEST(transport, a_malformed_message_fails_only_its_sender, .n_ranks = 5, VERBS)
{
    static const struct {
        uint32_t words[2], len;
        const char *fault;
    } forgeries[] = {{{1}, 7, "too short"},
                     {{9}, 8, "unknown kind"},
                     {{2}, 24, "a place for no payload"},
                     {{3}, 8, "a payload that has no place"}};
    probe_t *probe = open_apart(self);
    if (self->rank != 0) {
        probe_await_received(probe, 0, 1);
        forge(probe, 0, forgeries[self->rank - 1].words, forgeries[self->rank - 1].len);
        probe_await_down(probe, 0);
        return;
    }
    for (int peer = 1; peer < self->n_ranks; peer++) {
        probe_send(probe, peer, 100, PROBE_POOL);
        sa2a_error_t error = probe_await_down(probe, peer);
        CHECK_EQ(error.status, SA2A_ERR_PROTOCOL);
        CHECK_HAS(error.text, forgeries[peer - 1].fault);
    }
}

static void limit_to_6_mib(int rank, sa2a_comm_params_t *params)
{
    (void)rank;
    (void)params;
    memlock_limit(6 * MIB);
}

WORLD_TEST(transport, a_slab_beyond_the_locked_memory_limit_goes_in_fragments, .n_ranks = 2, VERBS,
           .configure = limit_to_6_mib)
{
    probe_t *probe = open_apart(self);
    if (self->rank == 0) {
        probe_send(probe, 1, 7 * MIB, PROBE_POOL);
        probe_await_sent(probe, 1);
    } else {
        probe_await_received(probe, 0, 1);
    }
}

static void limit_rank_1_to_512_kib(int rank, sa2a_comm_params_t *params)
{
    (void)params;
    if (rank == 1)
        memlock_limit(512 * KIB);
}

WORLD_TEST(transport, a_fragment_beyond_that_limit_is_an_error_that_names_it, .n_ranks = 2, VERBS,
           .configure = limit_rank_1_to_512_kib)
{
    probe_t *probe = open_apart(self);
    if (self->rank == 0)
        probe_send(probe, 1, MIB, PROBE_POOL);
    sa2a_error_t error = probe_await_down(probe, 1 - self->rank);
    CHECK_HAS(error.text, self->rank == 1 ? "limit of 512KiB: raise it with 'ulimit -l" : "rank 1");
}
