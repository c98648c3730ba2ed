/* Plans within one host. The simulator and the benchmark's tests cover routing between hosts. */
#include "support/counters.h"
#include "support/world.h"

#include <poll.h>
#include <sa2a/plan.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL = 100, AHEAD = 8, PATIENCE_MS = 30000 };

/* Every member sends to every member, itself included. */
static sa2a_plan_t *create_dense(rank_t *self, const sa2a_group_t *group, uint32_t flags)
{
    int ranks[WORLD_MAX_RANKS];
    size_t lens[WORLD_MAX_RANKS], n = 0;
    for (int rank = self->n_ranks - 1; rank >= 0; rank--) {
        lens[n] = USUAL;
        if (group == NULL || sa2a_group_index(group, rank) >= 0)
            ranks[n++] = rank;
    }
    sa2a_plan_params_t params = {sizeof(params), 7,     group, ranks, lens, n, ranks,
                                 flags ? 0 : n,  flags, self};
    sa2a_plan_t *plan;
    CHECK_OK(sa2a_plan_create(self->comm, &params, &plan));
    return plan;
}

static sa2a_plan_t *open_dense(rank_t *self)
{
    sa2a_plan_t *plan = create_dense(self, NULL, 0);
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    return plan;
}

/* Rank 0 sends to rank 1. */
static sa2a_plan_t *create_one_way(rank_t *self, size_t n_srcs)
{
    sa2a_plan_params_t params = {.struct_size = sizeof(params),
                                 .dsts = &(int){1},
                                 .lens = &(size_t){sizeof(int)},
                                 .n_dsts = self->rank == 0,
                                 .srcs = &(int){0},
                                 .n_srcs = self->rank == 1 ? n_srcs : 0};
    sa2a_plan_t *plan;
    CHECK_OK(sa2a_plan_create(self->comm, &params, &plan));
    return plan;
}

static size_t len_of(int src, int dst, int round)
{
    static const size_t lens[] = {USUAL, 0, 1, USUAL + 13, 400, 5000, USUAL};
    return lens[(size_t)(src + 2 * dst + round) % COUNT_OF(lens)];
}

static uint8_t byte_of(int src, int dst, int round, size_t i)
{
    return (uint8_t)((size_t)(src * 7 + dst * 29 + round * 3) + i);
}

/* The members of a dense plan are its sources. */
static void start_round(rank_t *self, sa2a_plan_t *plan, int round)
{
    int dsts[WORLD_MAX_RANKS];
    for (size_t n = sa2a_plan_sources(plan, dsts, COUNT_OF(dsts)); n-- > 0;) {
        size_t len = len_of(self->rank, dsts[n], round);
        void *data, *shortened;
        if (len == 0)
            continue;
        CHECK_OK(sa2a_plan_reserve(plan, dsts[n], len + 5, &data));
        for (size_t i = 0; i < len; i++)
            ((uint8_t *)data)[i] = byte_of(self->rank, dsts[n], round, i);
        CHECK_OK(sa2a_plan_reserve(plan, dsts[n], len, &shortened));
    }
    CHECK_OK(sa2a_plan_start(plan));
}

static void check_message(const rank_t *self, sa2a_plan_message_t message, int round)
{
    CHECK_EQ(message.len, len_of(message.src, self->rank, round));
    CHECK(message.data != NULL && (uintptr_t)message.data % SA2A_PLAN_ALIGNMENT == 0);
    for (size_t i = 0; i < message.len; i++)
        CHECK(((const uint8_t *)message.data)[i] == byte_of(message.src, self->rank, round, i));
}

static void run_round(rank_t *self, sa2a_plan_t *plan, int round)
{
    start_round(self, plan, round);
    if (round % 2 == 0)
        CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    sa2a_plan_message_t message;
    for (size_t n = sa2a_plan_sources(plan, NULL, 0); n > 0; n--) {
        CHECK_OK(sa2a_plan_read(plan, SA2A_ANY_SOURCE, PATIENCE_MS, &message));
        check_message(self, message, round);
    }
    CHECK_STATUS(sa2a_plan_read(plan, SA2A_ANY_SOURCE, PATIENCE_MS, &message), SA2A_END);
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
}

WORLD_TEST(plans, lengths_vary_and_an_op_id_is_free_once_set_up, .n_ranks = 3)
{
    sa2a_plan_t *first = open_dense(self);
    sa2a_plan_t *second = create_dense(self, NULL, SA2A_PLAN_DISCOVER);
    CHECK_OK(sa2a_plan_wait(second, PATIENCE_MS));
    CHECK_EQ(sa2a_plan_sources(second, NULL, 0), 3);
    uint64_t before = counters_with(self->comm, SA2A_ANY_PEER).chunks_sent;
    for (int round = 0; round < 30; round++)
        run_round(self, round % 3 != 0 ? first : second, round);
    CHECK_EQ(counters_with(self->comm, SA2A_ANY_PEER).chunks_sent - before, 30 * 3);
    sa2a_plan_destroy(first);
    sa2a_plan_destroy(second);
}

WORLD_TEST(plans, a_group_leaves_the_others_out, .n_ranks = 3)
{
    if (self->rank == 1)
        return;
    sa2a_group_t *group;
    CHECK_OK(sa2a_group_create((int[]){2, 0}, 2, &group));
    sa2a_plan_t *plan = create_dense(self, group, SA2A_PLAN_DISCOVER);
    sa2a_group_destroy(group);
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    run_round(self, plan, 1);
    CHECK_EQ(counters_with(self->comm, 1).messages_sent, 0);
    sa2a_plan_destroy(plan);
}

WORLD_TEST(plans, a_sender_runs_ahead_until_it_is_owed_room, .n_ranks = 2)
{
    sa2a_plan_t *plan = create_one_way(self, 1);
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    for (int round = 1; self->rank == 0 && round <= AHEAD; round++) {
        CHECK_OK(sa2a_plan_write(plan, 1, &round, sizeof(round)));
        CHECK_OK(sa2a_plan_start(plan));
        CHECK_STATUS(sa2a_plan_wait(plan, round < AHEAD ? PATIENCE_MS : 5),
                     round < AHEAD ? SA2A_OK : SA2A_TIMEOUT);
    }
    if (self->rank == 0) {
        CHECK_HAS(sa2a_last_error()->text, "waiting to send to rank 1");
        char *text;
        CHECK_OK(sa2a_plan_describe(plan, &text));
        CHECK_HAS(text, "is in round 8\nrank 1 ");
        free(text);
    }
    rank_barrier(self);
    for (int round = 1, value; self->rank == 1 && round <= AHEAD; round++) {
        CHECK_OK(sa2a_plan_start(plan));
        CHECK_INVALID(sa2a_plan_read_into(plan, 0, PATIENCE_MS, &value, 1, NULL));
        CHECK_OK(sa2a_plan_read_into(plan, 0, 0, &value, sizeof(value), NULL));
        CHECK_EQ(value, round);
        CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    }
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    sa2a_plan_destroy(plan);
}

WORLD_TEST(plans, a_view_is_not_overwritten_after_its_reader_cancels, .n_ranks = 2)
{
    sa2a_plan_t *plan = create_one_way(self, 1);
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    sa2a_plan_message_t message = {.data = &(int){1}};
    for (int round = 1; round <= (self->rank == 0 ? AHEAD : 1); round++) {
        CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
        if (self->rank == 0)
            CHECK_OK(sa2a_plan_write(plan, 1, &round, sizeof(round)));
        CHECK_OK(sa2a_plan_start(plan));
    }
    rank_barrier(self);
    if (self->rank == 1) {
        CHECK_OK(sa2a_plan_read(plan, 0, PATIENCE_MS, &message));
        sa2a_plan_cancel(plan, NULL);
    } else {
        CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
        CHECK_OK(sa2a_plan_write(plan, 1, &(int){AHEAD + 1}, sizeof(int)));
        CHECK_STATUS(sa2a_plan_start(plan), SA2A_ERR_CANCELLED);
    }
    rank_barrier(self);
    CHECK_EQ(*(const int *)message.data, 1);
    sa2a_plan_destroy(plan);
}

WORLD_TEST(plans, a_timeout_names_the_late_rank_and_a_cancel_reaches_it, .n_ranks = 2)
{
    sa2a_plan_t *plan = open_dense(self);
    sa2a_plan_message_t message;
    if (self->rank == 0) {
        start_round(self, plan, 0);
        CHECK_STATUS(sa2a_plan_read(plan, 1, 5, &message), SA2A_TIMEOUT);
        CHECK_HAS(sa2a_last_error()->text, "round 1; waiting for data from rank 1");
        CHECK_EQ(sa2a_last_error()->peer, 1);
    }
    rank_barrier(self);
    if (self->rank == 1)
        sa2a_plan_cancel(plan, "no longer wanted");
    CHECK_STATUS(sa2a_plan_wait(plan, PATIENCE_MS), SA2A_ERR_CANCELLED);
    CHECK_HAS(sa2a_last_error()->text, "rank 1 cancelled plan 7: no longer wanted");
    CHECK_STATUS(sa2a_plan_start(plan), SA2A_ERR_CANCELLED);
    if (self->rank == 0) {
        CHECK_OK(sa2a_plan_read(plan, SA2A_ANY_SOURCE, 0, &message));
        check_message(self, message, 0);
        CHECK_STATUS(sa2a_plan_read(plan, SA2A_ANY_SOURCE, 0, &message), SA2A_ERR_CANCELLED);
    }
    sa2a_plan_destroy(plan);
}

WORLD_TEST(plans, a_death_is_an_error_that_names_the_rank, .n_ranks = 2, .needs_processes = true)
{
    sa2a_plan_t *plan = open_dense(self);
    if (self->rank == 0)
        start_round(self, plan, 0);
    rank_barrier(self);
    if (self->rank == 1)
        rank_kill(1);
    CHECK_STATUS(sa2a_plan_wait(plan, PATIENCE_MS), SA2A_ERR_PEER);
    CHECK_EQ(sa2a_last_error()->peer, 1);
    sa2a_plan_destroy(plan);
}

WORLD_TEST(plans, wrong_sources_fail_every_member, .n_ranks = 3)
{
    sa2a_plan_t *plan = create_one_way(self, 0);
    CHECK_STATUS(sa2a_plan_wait(plan, PATIENCE_MS), SA2A_ERR_MISMATCH);
    CHECK_HAS(sa2a_last_error()->text, "rank 0 sends to rank 1, which has not listed it");
    sa2a_plan_destroy(plan);
}

/* Sleeps on the descriptor until the plan is done. */
static void loop_until_done(rank_t *self)
{
    struct pollfd watch = {.events = POLLIN};
    CHECK_OK(sa2a_comm_fd(self->comm, &watch.fd));
    for (bool done = false; !done;) {
        CHECK_EQ(poll(&watch, 1, PATIENCE_MS), 1);
        sa2a_exchange_t *ex;
        uint32_t events;
        CHECK_STATUS(sa2a_comm_next_ready(self->comm, 0, &ex, &events), SA2A_TIMEOUT);
        for (sa2a_plan_t *plan; sa2a_comm_next_ready_plan(self->comm, &plan, &events) == SA2A_OK;) {
            CHECK(sa2a_plan_user(plan) == self);
            done |= (events & SA2A_DONE) && sa2a_plan_wait(plan, 0) == SA2A_OK;
        }
    }
}

WORLD_TEST(plans, an_event_loop_drives_the_set_up_and_the_rounds, .n_ranks = 2)
{
    sa2a_plan_t *plan = create_dense(self, NULL, 0);
    loop_until_done(self);
    for (int round = 0; round < 12; round++) {
        start_round(self, plan, round);
        loop_until_done(self);
        sa2a_plan_message_t message;
        CHECK_OK(sa2a_plan_read(plan, 1 - self->rank, 0, &message));
        check_message(self, message, round);
    }
    sa2a_plan_destroy(plan);
}

/* Rank 0 has no edges, so the plan has no pipe to rank 1, which never creates it. */
WORLD_TEST(plans, declaring_a_member_failed_ends_a_sleep_in_the_set_up, .n_ranks = 2,
           .needs_processes = true)
{
    struct pollfd watch = {.events = POLLIN};
    sa2a_plan_t *plan;
    if (self->rank == 0) {
        sa2a_plan_params_t params = {.struct_size = sizeof(params)};
        CHECK_OK(sa2a_plan_create(self->comm, &params, &plan));
        CHECK_OK(sa2a_comm_fd(self->comm, &watch.fd));
        while (poll(&watch, 1, 20) == 1) {
            sa2a_exchange_t *ex;
            CHECK_STATUS(sa2a_comm_next_ready(self->comm, 0, &ex, &(uint32_t){0}), SA2A_TIMEOUT);
        }
        CHECK_OK(sa2a_comm_fail_peer(self->comm, 1, NULL));
        CHECK_EQ(poll(&watch, 1, PATIENCE_MS), 1);
        CHECK_STATUS(sa2a_plan_wait(plan, PATIENCE_MS), SA2A_ERR_PEER);
        sa2a_plan_destroy(plan);
    }
    rank_barrier(self);
}

WORLD_TEST(plans, misuse_is_refused_and_a_plan_outlives_its_communicator, .n_ranks = 1)
{
    const int zeros[] = {0, 0};
    const size_t lens[] = {SIZE_MAX, 1};
    const sa2a_plan_params_t bad[] = {
        {sizeof(*bad), .dsts = zeros, .n_dsts = 1},
        {sizeof(*bad), .dsts = zeros, .lens = lens, .n_dsts = 1},
        {sizeof(*bad), .dsts = &(int){1}, .lens = lens + 1, .n_dsts = 1},
        {sizeof(*bad), .srcs = zeros, .n_srcs = 2},
        {sizeof(*bad), .srcs = zeros, .n_srcs = 1, .flags = SA2A_PLAN_DISCOVER}};
    sa2a_plan_t *plan;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_INVALID(sa2a_plan_create(self->comm, &bad[i], &plan));

    plan = create_dense(self, NULL, 0);
    void *data;
    sa2a_plan_message_t message;
    CHECK_STATUS(sa2a_plan_reserve(plan, 0, 1, &data), SA2A_ERR_STATE);
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    CHECK_STATUS(sa2a_plan_read(plan, 0, 0, &message), SA2A_ERR_STATE);
    CHECK_INVALID(sa2a_plan_reserve(plan, 1, 1, &data));
    CHECK_INVALID(sa2a_plan_reserve(plan, 0, SIZE_MAX, &data));
    start_round(self, plan, 0);
    CHECK_STATUS(sa2a_plan_start(plan), SA2A_ERR_STATE);
    CHECK_INVALID(sa2a_plan_read(plan, 1, 0, &message));
    CHECK_OK(sa2a_plan_read(plan, 0, PATIENCE_MS, &message));
    rank_close(self);
    check_message(self, message, 0);
    CHECK_STATUS(sa2a_plan_wait(plan, 0), SA2A_ERR_CANCELLED);
    sa2a_plan_destroy(plan);
}

/* A message shows in its slot before its sender has left sa2a_plan_start(). */
WORLD_TEST(plans, a_reader_that_has_all_its_messages_may_go_at_once, .n_ranks = 6)
{
    for (int i = 0; i < 100; i++) {
        sa2a_plan_t *plan = open_dense(self);
        CHECK_OK(sa2a_plan_start(plan));
        CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
        sa2a_plan_destroy(plan);
    }
}
