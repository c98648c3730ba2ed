/* Barriers, allgathers and allreduces. */
#include "support/round.h"

#include <math.h>
#include <sa2a/team.h>
#include <stdlib.h>

static sa2a_team_t *team_of_all(const rank_t *self)
{
    sa2a_team_t *team;
    CHECK_OK(sa2a_team_create(self->comm, NULL, 7, &team));
    return team;
}

static void check_allgather(sa2a_team_t *team, int index, int size, size_t unit)
{
    size_t len = (size_t)index % 3 * unit;
    unsigned char *own = check_calloc(len, 1);
    for (size_t i = 0; i < len; i++)
        own[i] = (unsigned char)(i % 251 + (size_t)index);
    sa2a_segment_t *chunks;
    CHECK_OK(sa2a_allgather(team, own, len, PATIENCE, &chunks));
    for (size_t member = 0; member < (size_t)size; member++) {
        const unsigned char *bytes = chunks[member].data;
        CHECK(chunks[member].len == member % 3 * unit && (uintptr_t)bytes % 8 == 0);
        for (size_t i = 0; i < chunks[member].len; i++)
            CHECK(bytes[i] == (unsigned char)(i % 251 + member));
    }
    free(chunks);
    free(own);
}

/* Each member has a bit of its own, so the sum shows whether each was added exactly once. */
static void check_allreduce(sa2a_team_t *team, int index, int size, size_t count)
{
    uint64_t *values = check_calloc(count, sizeof(*values));
    for (size_t i = 0; i < count; i++)
        values[i] = (i + 1) << index;
    CHECK_OK(
        sa2a_allreduce(team, values, count, SA2A_TYPE_UINT64, SA2A_REDUCE_SUM, PATIENCE, values));
    for (size_t i = 0; i < count; i++)
        CHECK(values[i] == (i + 1) * ((1U << size) - 1));
    free(values);
}

WORLD_TEST(teams, groups_of_every_size_get_their_results, .n_ranks = 7)
{
    for (int split = 4; split <= self->n_ranks; split++) {
        int ranks[WORLD_MAX_RANKS], size = 0;
        for (int rank = 0; rank < self->n_ranks; rank++) {
            if ((rank * 3 % self->n_ranks < split) == (self->rank * 3 % self->n_ranks < split))
                ranks[size++] = rank;
        }
        sa2a_group_t *group;
        sa2a_team_t *team;
        CHECK_OK(sa2a_group_create(ranks, (size_t)size, &group));
        CHECK_OK(sa2a_team_create(self->comm, group, 0, &team));
        int index = sa2a_group_index(group, self->rank);
        sa2a_group_destroy(group);
        CHECK_OK(sa2a_barrier(team, PATIENCE));
        check_allgather(team, index, size, 13);
        check_allreduce(team, index, size, 0);
        check_allreduce(team, index, size, 3);
        check_allreduce(team, index, size, 2053);
        sa2a_team_destroy(team);
    }
}

WORLD_TEST(teams, data_may_be_larger_than_the_memory_limit, .n_ranks = 3,
           .params.memory_limit = 64 * KIB)
{
    sa2a_team_t *team = team_of_all(self);
    check_allgather(team, self->rank, self->n_ranks, 100001);
    check_allreduce(team, self->rank, self->n_ranks, 50000);
    sa2a_team_destroy(team);
}

#define CHECK_REDUCES(c_type, type, reduction, first, second, expected)                     \
    do {                                                                                    \
        c_type value = self->rank == 0 ? (first) : (second), result;                        \
        CHECK_OK(sa2a_allreduce(team, &value, 1, SA2A_TYPE_##type, SA2A_REDUCE_##reduction, \
                                PATIENCE, &result));                                        \
        CHECK(expected);                                                                    \
    } while (0)

WORLD_TEST(teams, types_and_reductions, .n_ranks = 2)
{
    sa2a_team_t *team = team_of_all(self);
    CHECK_REDUCES(int32_t, INT32, SUM, INT32_MAX, 1, result == INT32_MIN);
    CHECK_REDUCES(int32_t, INT32, MIN, 1, -2, result == -2);
    CHECK_REDUCES(uint32_t, UINT32, MAX, 1, UINT32_MAX, result == UINT32_MAX);
    CHECK_REDUCES(uint32_t, UINT32, AND, 6, 3, result == 2);
    CHECK_REDUCES(int64_t, INT64, MAX, INT64_MIN, 3, result == 3);
    CHECK_REDUCES(uint64_t, UINT64, MIN, UINT64_MAX, 3, result == 3);
    CHECK_REDUCES(uint64_t, UINT64, OR, 6, 3, result == 7);
    CHECK_REDUCES(float, FLOAT, SUM, 0.5F, 2, (int)(2 * result) == 5);
    CHECK_REDUCES(float, FLOAT, MIN, 1, NAN, isnan(result));
    CHECK_REDUCES(double, DOUBLE, MAX, -3, -2, (int)result == -2);
    CHECK_REDUCES(double, DOUBLE, MAX, (double)NAN, 1, isnan(result));

    double value = 0;
    CHECK_INVALID(sa2a_allreduce(team, &value, 1, SA2A_TYPE_DOUBLE, SA2A_REDUCE_OR, 0, &value));
    CHECK_INVALID(sa2a_allreduce(team, NULL, 1, SA2A_TYPE_DOUBLE, SA2A_REDUCE_SUM, 0, &value));
    CHECK_INVALID(
        sa2a_allreduce(team, &value, SIZE_MAX, SA2A_TYPE_DOUBLE, SA2A_REDUCE_SUM, 0, &value));
    CHECK_STATUS(sa2a_allreduce(team, &value, 1, SA2A_TYPE_DOUBLE + 1, SA2A_REDUCE_SUM, 0, &value),
                 SA2A_ERR_UNSUPPORTED);
    rank_barrier(self);
    rank_close(self);
    CHECK_STATUS(sa2a_barrier(team, 0), SA2A_ERR_STATE);
    sa2a_team_destroy(team);
}

WORLD_TEST(teams, a_call_that_timed_out_names_a_rank_and_goes_on, .n_ranks = 3)
{
    sa2a_team_t *team = team_of_all(self);
    sa2a_segment_t *chunks;
    if (self->rank != 2) {
        CHECK_STATUS(sa2a_barrier(team, 5), SA2A_TIMEOUT);
        CHECK(self->rank == 1 || sa2a_last_error()->peer == 2);
        CHECK_HAS(sa2a_last_error()->text, "a barrier on op id 7 timed out");
        CHECK_STATUS(sa2a_allgather(team, NULL, 0, 0, &chunks), SA2A_ERR_STATE);
    }
    rank_barrier(self);
    CHECK_OK(sa2a_barrier(team, PATIENCE));

    int32_t value = self->rank + 1, sum = 0;
    sa2a_status_t status;
    while ((status = sa2a_allreduce(team, &value, 1, SA2A_TYPE_INT32, SA2A_REDUCE_SUM, 0, &sum)) ==
           SA2A_TIMEOUT)
        value = 100;
    CHECK(status == SA2A_OK && sum == 6);
    sa2a_team_destroy(team);
}

WORLD_TEST(teams, an_event_loop_is_never_given_the_exchange_of_a_call, .n_ranks = 2)
{
    sa2a_team_t *team = team_of_all(self);
    if (self->rank == 0)
        CHECK_STATUS(sa2a_barrier(team, 0), SA2A_TIMEOUT);
    rank_barrier(self);
    if (self->rank == 1)
        CHECK_OK(sa2a_barrier(team, PATIENCE));
    rank_barrier(self);
    sa2a_exchange_t *ex;
    CHECK_STATUS(sa2a_comm_next_ready(self->comm, 5, &ex, &(uint32_t){0}), SA2A_TIMEOUT);
    if (self->rank == 0)
        CHECK_OK(sa2a_barrier(team, PATIENCE));
    sa2a_team_destroy(team);
}

WORLD_TEST(teams, a_mismatch_fails_every_member_and_spares_the_next_call, .n_ranks = 5)
{
    enum { LONG = 3000 };
    sa2a_team_t *team = team_of_all(self);
    int64_t *values = check_calloc(LONG, sizeof(*values));
    for (int kind = 0; kind < 4; kind++) {
        bool odd = self->rank == kind;
        CHECK_STATUS(odd && kind == 0
                         ? sa2a_barrier(team, PATIENCE)
                         : sa2a_allreduce(team, values, odd && kind == 1 ? LONG : 1,
                                          odd && kind == 2 ? SA2A_TYPE_DOUBLE : SA2A_TYPE_INT64,
                                          odd && kind == 3 ? SA2A_REDUCE_MAX : SA2A_REDUCE_SUM,
                                          PATIENCE, values),
                     SA2A_ERR_MISMATCH);
        check_allreduce(team, self->rank, self->n_ranks, 1);
    }
    free(values);
    sa2a_team_destroy(team);
}

WORLD_TEST(teams, members_that_gave_different_groups_fail, .n_ranks = 3)
{
    sa2a_group_t *group = NULL;
    sa2a_team_t *team;
    if (self->rank == 0)
        CHECK_OK(sa2a_group_create((int[]){0, 1}, 2, &group));
    CHECK_OK(sa2a_team_create(self->comm, group, 0, &team));
    if (self->rank != 2)
        CHECK_STATUS(sa2a_barrier(team, PATIENCE), SA2A_ERR_MISMATCH);
    sa2a_team_destroy(team);
    sa2a_group_destroy(group);
}

WORLD_TEST(teams, destroying_one_cancels_its_call, .n_ranks = 4)
{
    sa2a_team_t *team = team_of_all(self);
    if (self->rank == 1) {
        CHECK_STATUS(sa2a_barrier(team, 0), SA2A_TIMEOUT);
        sa2a_team_destroy(team);
    }
    rank_barrier(self);

    /* Rank 3 needs the message that rank 1 never sent. */
    sa2a_status_t status = self->rank != 1 ? sa2a_barrier(team, PATIENCE) : SA2A_ERR_CANCELLED;
    CHECK(status == SA2A_ERR_CANCELLED || (status == SA2A_OK && self->rank != 3));
    if (self->rank != 1)
        sa2a_team_destroy(team);
}

WORLD_TEST(teams, a_death_fails_every_member_and_is_named, .n_ranks = 5, .needs_processes = true)
{
    sa2a_team_t *team = team_of_all(self);
    CHECK_OK(sa2a_barrier(team, PATIENCE));
    rank_barrier(self);
    if (self->rank == 2)
        rank_kill(2);
    sa2a_segment_t *chunks;
    CHECK_STATUS(sa2a_allgather(team, "x", 1, PATIENCE, &chunks), SA2A_ERR_PEER);
    CHECK_EQ(sa2a_last_error()->peer, 2);
    sa2a_team_destroy(team);
}
