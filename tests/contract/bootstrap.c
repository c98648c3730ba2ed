/* Joining a job. The harness joins every other test's processes by an allgather. */
#include "support/counters.h"
#include "support/round.h"
#include "support/stand_in.h"

static const load_t SOME = {.n_chunks = 8, .len = MIB, .ragged = true, .way = WAY_MIXED};

WORLD_TEST(bootstrap, each_rank_knows_its_place, .n_ranks = 3)
{
    CHECK_EQ(sa2a_comm_rank(self->comm), self->rank);
    CHECK_EQ(sa2a_comm_size(self->comm), self->n_ranks);
}

WORLD_TEST(bootstrap, sends_queue_until_both_have_the_others_address, .n_ranks = 2, .manual = true)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, SOME));
    round_send(round);
    for (int next = 0; next < 2; next++) {
        CHECK_STATUS(round_take(round, SA2A_ANY_SOURCE, 10, NULL), SA2A_TIMEOUT);
        rank_barrier(self);
        if (self->rank == next)
            rank_meet(self, 1 - next);
    }
    round_complete(round);
}

WORLD_TEST(bootstrap, only_neighbours_need_each_others_address, .n_ranks = 3, .manual = true)
{
    for (int peer = 0; peer < self->n_ranks; peer++) {
        if (peer != self->rank && (peer == 0 || self->rank == 0))
            rank_meet(self, peer);
    }
    round_run(self->comm, round_fan_in(self->comm, 0, SOME));
}

WORLD_TEST(bootstrap, a_wrong_address_is_refused_and_changes_nothing, .n_ranks = 3, .manual = true)
{
    int next = (self->rank + 1) % 3;
    int previous = (self->rank + 2) % 3;
    size_t len = 0;
    const void *address = rank_address(next, &len);
    CHECK_STATUS(sa2a_comm_set_peer(self->comm, previous, address, len), SA2A_ERR_MISMATCH);
    CHECK_INVALID(sa2a_comm_set_peer(self->comm, 3, address, len));
    CHECK_INVALID(sa2a_comm_set_peer(self->comm, next, NULL, len));
    CHECK_INVALID(sa2a_comm_set_peer(self->comm, next, address, 3));

    rank_meet(self, next);
    rank_meet(self, previous);
    round_run(self->comm, round_ring(self->comm, SOME));
}

WORLD_TEST(bootstrap, an_address_from_a_job_of_another_size_is_refused, .n_ranks = 2,
           .manual = true)
{
    sa2a_comm_t *larger = create_stand_in(self, 3);
    size_t len = 0;
    const void *address = rank_address(1 - self->rank, &len);
    CHECK_STATUS(sa2a_comm_set_peer(larger, 1 - self->rank, address, len), SA2A_ERR_MISMATCH);
    CHECK_OK(sa2a_comm_close(larger, PATIENCE));
}

WORLD_TEST(bootstrap, a_rank_is_replaced_only_once_it_has_left, .n_ranks = 2, .manual = true)
{
    posted_address_t *posted = self->shared;
    sa2a_comm_t *stand_in = self->rank == 1 ? create_stand_in(self, 2) : NULL;
    if (self->rank == 1)
        post_address(stand_in, posted);
    rank_meet(self, 1 - self->rank);
    round_run(self->comm, round_ring(self->comm, SOME));
    rank_barrier(self);
    if (self->rank == 0)
        CHECK_STATUS(sa2a_comm_set_peer(self->comm, 1, posted->bytes, posted->len), SA2A_ERR_STATE);
    rank_barrier(self);

    if (self->rank == 1) {
        rank_close(self);
        self->comm = stand_in;
        rank_meet(self, 0);
    }
    /* A goodbye in a ring needs no answer, so rank 0 can be left to find it unread. */
    (self->shares ? rank_barrier_idle : rank_barrier)(self);
    if (self->rank == 0)
        CHECK_OK(sa2a_comm_set_peer(self->comm, 1, posted->bytes, posted->len));
    round_run(self->comm, round_ring(self->comm, SOME));
}

WORLD_TEST(bootstrap, a_discovery_that_a_replaced_rank_began_fails, .n_ranks = 2, .manual = true)
{
    posted_address_t *posted = self->shared;
    round_spec_t spec = round_ring(self->comm, (load_t){.n_chunks = 1, .len = 8});
    spec.params.flags = SA2A_DISCOVER;
    rank_meet(self, 1 - self->rank);
    round_t *round = self->rank == 1 ? round_open(self->comm, spec) : NULL;
    if (self->rank == 1)
        round_send(round);
    else
        AWAIT(counters_after_progress(self->comm).held_bytes > 0);
    rank_barrier(self);

    /* Unlike a close, this tells rank 0 nothing of the round. */
    if (self->rank == 0)
        CHECK_OK(sa2a_comm_fail_peer(self->comm, 1, NULL));
    if (self->rank == 1) {
        round_expect_failure(round, SA2A_ERR_PEER, 0);
        round_destroy(round);
        rank_close(self);
        self->comm = create_stand_in(self, 2);
        post_address(self->comm, posted);
        rank_meet(self, 0);
    }
    rank_barrier(self);
    if (self->rank == 0)
        CHECK_OK(sa2a_comm_set_peer(self->comm, 1, posted->bytes, posted->len));

    spec.load.round++;
    round = round_open(self->comm, spec);
    round_expect_failure(round, SA2A_ERR_PEER, 1);
    round_destroy(round);
    round_run(self->comm, spec);
}

static void meet_everyone(rank_t *self)
{
    for (int peer = 0; peer < sa2a_comm_size(self->comm); peer++) {
        if (peer != self->rank)
            rank_meet(self, peer);
    }
}

/* Rank 4 is no partner of rank 1 in the barrier, and so has no endpoint to it. */
WORLD_TEST(bootstrap, after_a_replacement_discovery_needs_a_new_op_id, .n_ranks = 6, .manual = true)
{
    posted_address_t *posted = self->shared;
    round_spec_t spec = round_ring(self->comm, SOME);
    spec.params.flags = SA2A_DISCOVER;
    meet_everyone(self);
    round_run(self->comm, spec);
    rank_barrier(self);
    if (self->rank == 1) {
        rank_close(self);
        self->comm = create_stand_in(self, 6);
        post_address(self->comm, posted);
        meet_everyone(self);
    }
    rank_barrier(self);

    if (self->rank == 1) {
        round_t *round = round_open(self->comm, spec);
        CHECK_OK(sa2a_insert_finished(round->ex));
        rank_barrier(self);
        CHECK_HAS(round_expect_failure(round, SA2A_ERR_STATE, 1).text, "use another");
        round_destroy(round);
    } else {
        sa2a_exchange_t *ex;
        sa2a_exchange_params_t params = {
            .struct_size = sizeof(params), .op_id = spec.params.op_id, .flags = SA2A_DISCOVER};
        rank_barrier(self);
        if (self->rank != 4)
            CHECK_OK(sa2a_comm_fail_peer(self->comm, 1, NULL));
        CHECK_OK(sa2a_comm_set_peer(self->comm, 1, posted->bytes, posted->len));
        CHECK_STATUS(sa2a_exchange_create(self->comm, &params, &ex), SA2A_ERR_STATE);
        CHECK_HAS(sa2a_last_error()->text, "before rank 1 was replaced");
    }
    spec.params.op_id++;
    round_run(self->comm, spec);
}

/* Rank 2 never opens the op id, and so never learns that its group leaves rank 0 out. */
WORLD_TEST(bootstrap, a_discarded_discovery_is_not_blamed_on_a_replacement, .n_ranks = 3,
           .manual = true)
{
    posted_address_t *posted = self->shared;
    sa2a_group_t *group = NULL;
    CHECK_OK(sa2a_group_create((int[]){1, 2}, 2, &group));
    sa2a_exchange_params_t params = {sizeof(params), .flags = SA2A_DISCOVER, .group = group};
    meet_everyone(self);
    if (self->rank == 0) {
        rank_close(self);
        self->comm = create_stand_in(self, 3);
        post_address(self->comm, posted);
    }
    if (self->rank == 2)
        CHECK_OK(sa2a_comm_discard(self->comm, 0, 0));

    for (int i = 0; i < 2; i++) {
        sa2a_exchange_t *ex = NULL;
        if (self->rank == 2 && i == 1)
            CHECK_OK(sa2a_comm_set_peer(self->comm, 0, posted->bytes, posted->len));
        rank_barrier(self);
        if (self->rank == 1) {
            CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
            sa2a_insert_finished(ex);
            CHECK_STATUS(sa2a_wait(ex, PATIENCE), SA2A_ERR_CANCELLED);
            CHECK_HAS(sa2a_last_error()->text, "discarded");
            sa2a_exchange_destroy(ex);
        }
        rank_barrier(self);
    }
    sa2a_group_destroy(group);
}
