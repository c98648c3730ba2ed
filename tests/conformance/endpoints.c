/* What every transport must do for the endpoints above it. Sharing is off, so it carries every
 * byte. */
#include "conformance/probe.h"
#include "support/counters.h"

#define UNSHARED .params.share = SA2A_OFF

/* Around the limits of a head, a page, a fragment, and a fragment with its tail. */
static const size_t sizes[] = {0,        1,   SA2A_INLINE_MAX, SA2A_INLINE_MAX + 1, 4096, 4097,
                               64 * KIB, MIB, MIB + MIB / 4,   MIB + MIB / 4 + 1};

static void swap_every_size(rank_t *self, probe_memory_t memory)
{
    probe_t *probe = probe_open(self);
    int peer = 1 - self->rank;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        probe_send(probe, peer, sizes[i], memory);
    probe_await_received(probe, peer, COUNT_OF(sizes));
    probe_await_sent(probe, peer);
    CHECK_EQ(probe->peers[peer].n_dropped, 0);
    CHECK_EQ(probe->n_outside, 0);
}

WORLD_TEST(endpoints, every_size_arrives_from_the_pool, .n_ranks = 2, UNSHARED)
{
    swap_every_size(self, PROBE_POOL);
}

WORLD_TEST(endpoints, every_size_arrives_from_outside_the_pool, .n_ranks = 2, UNSHARED)
{
    swap_every_size(self, PROBE_OUTSIDE);
}

WORLD_TEST(endpoints, bursts_beyond_every_window_cross_in_order, .n_ranks = 2, UNSHARED)
{
    probe_t *probe = probe_open(self);
    probe_swap(probe, 1 - self->rank, 1000, 8);
    probe_swap(probe, 1 - self->rank, 300, 2 * KIB);
}

WORLD_TEST(endpoints, all_ranks_connect_at_once_and_mix_records_with_payloads, .n_ranks = 4,
           UNSHARED)
{
    enum { COUNT = 60 };
    probe_t *probe = probe_open(self);
    for (uint64_t i = 0; i < COUNT; i++) {
        for (int peer = 0; peer < self->n_ranks; peer++)
            probe_send(probe, peer, pattern_mix(i, 0) % (i % 3 == 0 ? 32 * KIB : 400), PROBE_POOL);
    }
    for (int peer = 0; peer < self->n_ranks; peer++) {
        probe_await_received(probe, peer, COUNT);
        probe_await_sent(probe, peer);
    }
}

WORLD_TEST(endpoints, the_pool_may_be_trimmed_between_payloads, .n_ranks = 2, UNSHARED)
{
    probe_t *probe = probe_open(self);
    for (int round = 0; round < 3; round++) {
        probe_swap(probe, 1 - self->rank, 2, 200 * KIB);
        rank_barrier(self);
        CHECK_OK(sa2a_comm_trim(self->comm));
        CHECK_EQ(counters_of(self->comm).pool_bytes, 0);
        rank_barrier(self);
    }
}

WORLD_TEST(endpoints, an_idle_rank_sleeps_and_is_woken, .n_ranks = 2, UNSHARED, .params.spin_us = 1)
{
    const int idle_ms = timing_scale(300);
    probe_t *probe = probe_open(self);
    probe_swap(probe, 1 - self->rank, 1, 8 * KIB);
    int64_t before_ms = timing_processor_ms();
    for (uint64_t i = 0; i < 2; i++) {
        if (self->rank == 0) {
            timing_sleep_ms(idle_ms);
            probe_send(probe, 1, i * 8 * KIB, PROBE_POOL);
            probe_await_sent(probe, 1);
        } else {
            probe_await_received(probe, 0, 2 + i);
        }
    }
    /* Spinning through both sleeps would have taken twice this. */
    CHECK_LE(timing_processor_ms() - before_ms, idle_ms);
}

/* Each record comes about when its receiver lies down, and no other follows to wake it. */
WORLD_TEST(endpoints, a_rank_that_is_falling_asleep_is_woken, .n_ranks = 2, UNSHARED,
           .params.spin_us = 1)
{
    enum { ROUNDS = 200 };
    probe_t *probe = probe_open(self);
    int peer = 1 - self->rank;
    probe_swap(probe, peer, 1, 8);
    for (uint64_t round = 1; round < ROUNDS; round++) {
        probe_await_received(probe, peer, round + (uint64_t)self->rank);
        probe_send(probe, peer, 8, PROBE_POOL);
    }
    probe_await_received(probe, peer, ROUNDS);
    probe_await_sent(probe, peer);
}

enum { FLOOD = 200 };

/* Leaves rank 0 with more in flight to rank 1 than any window holds, since rank 1 has stopped. */
static probe_t *flood_stopped_rank(rank_t *self)
{
    probe_t *probe = probe_open(self);
    probe_swap(probe, 1 - self->rank, 1, 8 * KIB);
    rank_barrier(self);
    if (self->rank == 0) {
        rank_stop(1);
        for (size_t i = 0; i < FLOOD; i++)
            probe_send(probe, 1, i % 2 * 16 * KIB, i % 20 == 1 ? PROBE_OUTSIDE : PROBE_POOL);
    }
    return probe;
}

WORLD_TEST(endpoints, a_stopped_receiver_loses_nothing, .n_ranks = 2, UNSHARED,
           .needs_processes = true)
{
    probe_t *probe = flood_stopped_rank(self);
    if (self->rank == 0) {
        timing_sleep_ms(300);
        rank_resume(1);
        probe_await_sent(probe, 1);
    } else {
        probe_await_received(probe, 0, 1 + FLOOD);
    }
}

WORLD_TEST(endpoints, a_killed_peer_is_named_and_what_was_in_flight_is_released, .n_ranks = 2,
           UNSHARED, .needs_processes = true)
{
    probe_t *probe = flood_stopped_rank(self);
    if (self->rank == 0)
        rank_kill(1);
    sa2a_error_t error = probe_await_down(probe, 1 - self->rank);
    CHECK_EQ(error.status, SA2A_ERR_PEER);
    CHECK_EQ(error.peer, 1);
    probe_close(probe, self);
}

WORLD_TEST(endpoints, dropping_a_busy_endpoint_releases_all_and_spares_the_others, .n_ranks = 3,
           UNSHARED)
{
    probe_t *probe = probe_open(self);
    if (self->rank == 2) {
        probe_swap(probe, 0, 20, 8 * KIB);
        probe_close(probe, self);
        return;
    }
    atomic_bool *has_sent = self->shared;
    int peer = 1 - self->rank;
    probe_swap(probe, peer, 1, 8);
    for (int i = 0; i < 3; i++)
        probe_send(probe, peer, 2 * MIB, i == 1 ? PROBE_OUTSIDE : PROBE_POOL);
    if (self->rank == 0) {
        AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK && *has_sent);
        CHECK_OK(sa2a_comm_fail_peer(self->comm, 1, NULL));
        probe_swap(probe, 2, 20, 8 * KIB);
    }
    *has_sent = true;
    CHECK_EQ(probe_await_down(probe, peer).status, SA2A_ERR_PEER);
    probe_close(probe, self);
}

WORLD_TEST(endpoints, a_greeting_is_repeated_until_the_peer_has_the_address, .n_ranks = 2, UNSHARED,
           .manual = true)
{
    probe_t *probe = probe_open(self);
    if (self->rank == 0) {
        probe_meet_from_afar(probe, self);
        probe_send(probe, 1, 8 * KIB, PROBE_POOL);
        probe_await_sent(probe, 1);
        return;
    }
    for (int64_t end_ms = timing_now_ms() + 200; timing_now_ms() < end_ms; timing_pause())
        CHECK_OK(sa2a_comm_progress(self->comm));
    probe_meet_from_afar(probe, self);
    probe_await_received(probe, 0, 1);
}

WORLD_TEST(endpoints, a_payload_with_no_place_is_dropped_and_the_next_arrives, .n_ranks = 2,
           UNSHARED)
{
    probe_t *probe = probe_open(self);
    if (self->rank == 0) {
        probe_send(probe, 1, PROBE_ROOM + 1, PROBE_POOL);
        probe_send(probe, 1, 8 * KIB, PROBE_POOL);
        probe_await_sent(probe, 1);
    } else {
        probe_await_received(probe, 0, 2);
        CHECK_EQ(probe->peers[0].n_dropped, 1);
    }
}
