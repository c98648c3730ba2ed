/* Groups, and discovery within one. */
#include "support/round.h"

static sa2a_group_t *group_of(unsigned mask)
{
    int ranks[WORLD_MAX_RANKS];
    size_t n = 0;
    for (int rank = WORLD_MAX_RANKS - 1; rank >= 0; rank--) {
        if (mask >> rank & 1)
            ranks[n++] = rank;
    }
    sa2a_group_t *group;
    CHECK_OK(sa2a_group_create(ranks, n, &group));
    return group;
}

static sa2a_status_t try_open(const rank_t *self, uint64_t op_id, unsigned mask, uint32_t flags,
                              sa2a_exchange_t **ex_p)
{
    sa2a_group_t *group = group_of(mask);
    sa2a_exchange_params_t params = {
        .struct_size = sizeof(params), .op_id = op_id, .flags = flags, .group = group};
    sa2a_status_t status = sa2a_exchange_create(self->comm, &params, ex_p);
    sa2a_group_destroy(group);
    return status;
}

static sa2a_exchange_t *open_in(const rank_t *self, uint64_t op_id, unsigned mask)
{
    sa2a_exchange_t *ex;
    CHECK_OK(try_open(self, op_id, mask, SA2A_DISCOVER, &ex));
    return ex;
}

static void discover_all(const rank_t *self, uint64_t op_id, unsigned mask)
{
    sa2a_exchange_t *ex = open_in(self, op_id, mask);
    for (int dst = 0; dst < self->n_ranks; dst++)
        CHECK_STATUS(sa2a_insert(ex, dst, NULL, 0, "x", 1),
                     mask >> dst & 1 ? SA2A_OK : SA2A_ERR_INVALID);
    CHECK_OK(sa2a_insert_finished(ex));
    CHECK_OK(sa2a_wait(ex, PATIENCE));
    int srcs[WORLD_MAX_RANKS];
    unsigned heard = 0;
    for (size_t i = sa2a_exchange_sources(ex, srcs, COUNT_OF(srcs)); i-- > 0;)
        heard |= 1U << srcs[i];
    CHECK_EQ(heard, mask);
    sa2a_exchange_destroy(ex);
}

/* The exchange may have failed before it is finished. */
static void expect_failure(sa2a_exchange_t *ex, sa2a_status_t status)
{
    sa2a_insert_finished(ex);
    CHECK_STATUS(sa2a_wait(ex, PATIENCE), status);
    sa2a_exchange_destroy(ex);
}

WORLD_TEST(groups, are_sorted_sets_that_are_checked, .n_ranks = 2)
{
    sa2a_group_t *group = group_of(0x29);
    CHECK_EQ(sa2a_group_size(group), 3);
    CHECK(sa2a_group_rank(group, 1) == 3 && sa2a_group_index(group, 5) == 2);
    CHECK(sa2a_group_rank(group, 3) == -1 && sa2a_group_index(group, 4) == -1);
    sa2a_group_destroy(group);
    CHECK_INVALID(sa2a_group_create((int[]){1, 0, 1}, 3, &group));
    CHECK_INVALID(sa2a_group_create((int[]){-1}, 1, &group));
    CHECK_INVALID(sa2a_group_create((int[]){0}, 0, &group));

    sa2a_exchange_t *ex;
    CHECK_INVALID(try_open(self, 0, 0x7, SA2A_DISCOVER, &ex));
    CHECK_INVALID(try_open(self, 0, 0x2 >> self->rank, SA2A_DISCOVER, &ex));
    CHECK_INVALID(try_open(self, 0, 0x3, 0, &ex));
    discover_all(self, 0, 1U << self->rank);
    CHECK_STATUS(try_open(self, 0, 0x3, SA2A_DISCOVER, &ex), SA2A_ERR_STATE);
}

WORLD_TEST(groups, disjoint_ones_share_an_op_id_and_keep_their_own_pace, .n_ranks = 6)
{
    unsigned mask = 0x2d >> self->rank & 1 ? 0x2d : 0x12;
    for (int round = 0; round < (mask == 0x2d ? 5 : 2); round++)
        discover_all(self, 0, mask);
    discover_all(self, 1, 0x3f);
}

WORLD_TEST(groups, ranks_that_disagree_fail, .n_ranks = 3)
{
    unsigned masks[] = {0x3, 0x7, 0x7};
    expect_failure(open_in(self, 0, masks[self->rank]), SA2A_ERR_MISMATCH);
}

WORLD_TEST(groups, a_discard_fails_the_members_and_no_other_group, .n_ranks = 5)
{
    if (self->rank == 2)
        CHECK_OK(sa2a_comm_discard(self->comm, 0, 0));
    else if (self->rank % 2 == 0)
        expect_failure(open_in(self, 0, 0x15), SA2A_ERR_CANCELLED);
    rank_barrier(self);
    if (self->rank % 2 == 1)
        discover_all(self, 0, 0xa);
}

WORLD_TEST(groups, a_death_fails_the_members_and_no_other_group, .n_ranks = 5,
           .needs_processes = true)
{
    rank_barrier(self);
    if (self->rank == 2)
        rank_kill(2);
    rank_await_exit(self, 2);
    if (self->rank % 2 == 0)
        expect_failure(open_in(self, 0, 0x15), SA2A_ERR_PEER);
    else
        discover_all(self, 0, 0xa);
}

/* Of seven ranks, neither 0 nor 2 has a step for 5, so only the refusal of its edge can tell it. */
WORLD_TEST(groups, a_sender_that_comes_after_a_failure_is_given_its_cause, .n_ranks = 7)
{
    sa2a_exchange_params_t params = {sizeof(params), .flags = SA2A_DISCOVER};
    sa2a_exchange_t *ex = NULL;
    if (self->rank == 0 || self->rank == 2)
        CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
    if (self->rank == 0)
        sa2a_exchange_cancel(ex, "no longer wanted");
    if (self->rank == 2)
        CHECK_STATUS(sa2a_wait(ex, PATIENCE), SA2A_ERR_CANCELLED);
    rank_barrier(self);
    if (self->rank == 5) {
        CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
        CHECK_OK(sa2a_insert(ex, 2, NULL, 0, "late", 4));
        CHECK_STATUS(sa2a_wait(ex, PATIENCE), SA2A_ERR_CANCELLED);
        CHECK_HAS(sa2a_last_error()->text, "no longer wanted");
        CHECK_EQ(sa2a_last_error()->peer, 0);
    }
    sa2a_exchange_destroy(ex);
}
