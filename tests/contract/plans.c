/* Plans within one host. The simulator and the benchmark's tests cover routing between hosts. */
#include "support/counters.h"
#include "support/pattern.h"
#include "support/world.h"

#include <poll.h>
#include <pthread.h>
#include <sa2a/plan.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A reader that has yet to start holds one of the 8 slots, as it does between any two rounds. */
enum { USUAL = 100, AHEAD = 7, PATIENCE_MS = 30000 };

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
        if (round % 4 == 3 && n % 2 == 0) {
            CHECK_OK(sa2a_plan_send(plan, dsts[n]));
            CHECK_STATUS(sa2a_plan_send(plan, dsts[n]), SA2A_ERR_STATE);
            CHECK_STATUS(sa2a_plan_reserve(plan, dsts[n], len, &data), SA2A_ERR_STATE);
        }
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

static void check_has_no_round(sa2a_plan_t *plan)
{
    sa2a_plan_message_t message;
    sa2a_poll_entry_t entry = {.plan = plan, .events = SA2A_READABLE, .src = SA2A_ANY_PEER};
    CHECK_STATUS(sa2a_plan_read(plan, SA2A_ANY_SOURCE, 0, &message), SA2A_ERR_STATE);
    CHECK(sa2a_poll(&entry, 1, 0) >= SA2A_OK && (entry.found & SA2A_READABLE) == 0);
}

/* One rank blocks, one keeps giving up, and one waits only when the set-up is over. */
WORLD_TEST(plans, the_warm_up_rounds_stay_hidden_however_members_wait, .n_ranks = 3)
{
    sa2a_plan_t *plan = create_dense(self, NULL, 0);
    sa2a_poll_entry_t done = {.plan = plan, .src = SA2A_ANY_PEER};
    if (self->rank == 2)
        CHECK_OK(sa2a_poll(&done, 1, PATIENCE_MS));
    sa2a_status_t status;
    while ((status = sa2a_plan_wait(plan, self->rank == 1 ? 0 : PATIENCE_MS)) == SA2A_TIMEOUT) {
        CHECK_STATUS(sa2a_plan_start(plan), SA2A_ERR_STATE);
        check_has_no_round(plan);
    }
    CHECK_OK(status);
    check_has_no_round(plan);
    run_round(self, plan, 0);
    sa2a_plan_destroy(plan);
}

static _Thread_local sa2a_plan_t *being_set_up;

static bool meddle(void *arg)
{
    (void)arg;
    sa2a_plan_message_t message;
    if (being_set_up != NULL)
        CHECK_STATUS(sa2a_plan_read(being_set_up, SA2A_ANY_SOURCE, 0, &message), SA2A_ERR_STATE);
    return false;
}

static void *describe_until_set_up(void *plan)
{
    for (bool ready = false; !ready;) {
        char *text;
        CHECK_OK(sa2a_plan_describe(plan, &text));
        ready = strstr(text, "is being set up") == NULL;
        CHECK_THAT(!ready || strstr(text, "is ready to start round 1\n") != NULL, "%s", text);
        free(text);
    }
    return NULL;
}

WORLD_TEST(plans, the_warm_up_rounds_stay_hidden_from_idle_functions_and_describe, .n_ranks = 2,
           .params.idle = meddle)
{
    for (int i = 0; i < 50; i++) {
        sa2a_plan_t *plan = being_set_up = create_dense(self, NULL, 0);
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, describe_until_set_up, plan), 0);
        CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
        being_set_up = NULL;
        CHECK_EQ(pthread_join(thread, NULL), 0);
        sa2a_plan_destroy(plan);
    }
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
        CHECK_HAS(text, "is in round 7\nrank 1 ");
        free(text);
    }
    rank_barrier(self);
    for (int round = 1, value; self->rank == 1 && round <= AHEAD; round++) {
        CHECK_OK(sa2a_plan_start(plan));
        size_t len = 0;
        CHECK_INVALID(sa2a_plan_read_into(plan, 0, PATIENCE_MS, &value, 1, &len));
        CHECK_EQ(len, sizeof(value));
        CHECK_OK(sa2a_plan_read(plan, SA2A_ANY_SOURCE, 0, &(sa2a_plan_message_t){0}));
        CHECK_OK(sa2a_plan_read_into(plan, 0, 0, &value, sizeof(value), NULL));
        CHECK_EQ(value, round);
        CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    }
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    sa2a_plan_destroy(plan);
}

static void limit_the_reader(int rank, sa2a_comm_params_t *params)
{
    params->memory_limit = rank == 1 ? MIB : 0;
}

WORLD_TEST(plans, a_readers_memory_limit_shortens_the_lead, .n_ranks = 2, .needs_processes = true,
           .configure = limit_the_reader)
{
    sa2a_plan_params_t params = {sizeof(params), .dsts = &(int){1}, .lens = &(size_t){100 * KIB},
                                 .n_dsts = self->rank == 0, .flags = SA2A_DISCOVER};
    sa2a_plan_t *plan;
    CHECK_OK(sa2a_plan_create(self->comm, &params, &plan));
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    if (self->rank == 0) {
        CHECK_OK(sa2a_plan_start(plan));
        CHECK_STATUS(sa2a_plan_wait(plan, 50), SA2A_TIMEOUT);
    }
    rank_barrier(self);
    sa2a_plan_destroy(plan);
}

/* The pause lets the reader fall asleep, and no timeout or timer wakes it. */
WORLD_TEST(plans, a_message_that_is_sent_ahead_wakes_its_reader, .n_ranks = 2,
           .params = {.peer_timeout_ms = 3600000,
                      .n_settings = 1,
                      .settings = &(sa2a_setting_t){"SA2A_IDLE_TRIM_MS", "3600000"}})
{
    sa2a_plan_t *plan = create_one_way(self, 1);
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    if (self->rank == 0) {
        timing_sleep_ms(50);
        CHECK_OK(sa2a_plan_write(plan, 1, &(int){1}, sizeof(int)));
        CHECK_OK(sa2a_plan_send(plan, 1));
    } else {
        CHECK_OK(sa2a_plan_start(plan));
        CHECK_OK(sa2a_plan_read(plan, 0, SA2A_FOREVER, &(sa2a_plan_message_t){0}));
    }
    rank_barrier(self);
    sa2a_plan_destroy(plan);
}

WORLD_TEST(plans, a_view_is_not_overwritten_after_its_reader_cancels, .n_ranks = 2)
{
    sa2a_plan_t *plan = create_one_way(self, 1);
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
    sa2a_plan_message_t message = {.data = &(int){1}};
    for (int round = 1; round <= (self->rank == 0 ? AHEAD + self->shares : 1); round++) {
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
        CHECK_OK(sa2a_plan_write(plan, 1, &(int){0}, sizeof(int)));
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
        for (sa2a_plan_t *plan;
             sa2a_comm_next_ready_any(self->comm, 0, &ex, &plan, &events) == SA2A_OK;) {
            CHECK(ex == NULL && sa2a_plan_user(plan) == self);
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

/* An exchange in which each rank is waiting for the other. */
static sa2a_exchange_t *create_exchange(rank_t *self)
{
    int peer = 1 - self->rank;
    sa2a_exchange_params_t params = {sizeof(params), 9, &peer, 1, &peer, 1};
    sa2a_exchange_t *ex;
    CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
    return ex;
}

WORLD_TEST(plans, one_poll_waits_for_a_plan_and_an_exchange, .n_ranks = 2)
{
    int peer = 1 - self->rank;
    sa2a_plan_t *plan = open_dense(self);
    sa2a_exchange_t *ex = create_exchange(self);
    sa2a_poll_entry_t entries[] = {{.plan = plan, .events = SA2A_READABLE, .src = peer},
                                   {ex, SA2A_READABLE, SA2A_ANY_PEER, SA2A_ANY_PEER}};
    if (self->rank == 0) {
        start_round(self, plan, 0);
        CHECK_STATUS(sa2a_poll(entries, 2, 5), SA2A_TIMEOUT);
        CHECK_HAS(sa2a_last_error()->text, "round 1; waiting for data from rank 1");
    }
    rank_barrier(self);
    if (self->rank == 1) {
        timing_sleep_ms(20);
        start_round(self, plan, 0);
    }
    CHECK_OK(sa2a_poll(entries, 2, PATIENCE_MS));
    CHECK((entries[0].found & SA2A_READABLE) && entries[1].found == 0);
    sa2a_plan_message_t message;
    CHECK_OK(sa2a_plan_read(plan, peer, 0, &message));
    CHECK_OK(sa2a_poll(entries, 2, PATIENCE_MS));
    CHECK_EQ(entries[0].found, SA2A_DONE);

    entries[0].src = 2;
    CHECK_INVALID(sa2a_poll(entries, 2, 0));
    entries[1].plan = plan;
    CHECK_INVALID(sa2a_poll(&entries[1], 1, 0));
    rank_barrier(self);
    sa2a_exchange_destroy(ex);
    sa2a_plan_destroy(plan);
}

WORLD_TEST(plans, a_blocking_loop_is_woken_by_plans_and_exchanges_in_turn, .n_ranks = 2)
{
    if (self->rank == 1)
        timing_sleep_ms(20);
    sa2a_plan_t *plan = create_dense(self, NULL, 0), *ready;
    sa2a_exchange_t *ex, *cancelled[2];
    uint32_t events;
    CHECK_OK(sa2a_comm_next_ready_any(self->comm, PATIENCE_MS, &ex, &ready, &events));
    CHECK(ex == NULL && ready == plan && events == SA2A_DONE);
    rank_barrier(self);

    for (size_t i = 0; i < COUNT_OF(cancelled); i++)
        sa2a_exchange_cancel(cancelled[i] = create_exchange(self), NULL);
    sa2a_plan_cancel(plan, NULL);
    for (size_t i = 0; i < 3; i++) {
        CHECK_OK(sa2a_comm_next_ready_any(self->comm, 0, &ex, &ready, &events));
        CHECK(ex == (i == 1 ? NULL : cancelled[i / 2]) && ready == (i == 1 ? plan : NULL));
        sa2a_exchange_destroy(ex);
    }
    CHECK_STATUS(sa2a_comm_next_ready_any(self->comm, 0, &ex, &ready, &events), SA2A_TIMEOUT);
    sa2a_plan_destroy(plan);
}

enum { CHAINED_ROUNDS = 20 };

typedef struct chain {
    rank_t *self;
    int n_calls;
    atomic_bool ended;
} chain_t;

/* Reads a round and starts the next. After the last it destroys the plan. */
static void continue_chain(sa2a_plan_t *plan, sa2a_status_t status, void *user)
{
    chain_t *chain = user;
    int round = chain->n_calls++;
    CHECK_OK(status);
    for (int src = 0; round > 0 && src < chain->self->n_ranks; src++) {
        sa2a_plan_message_t message;
        CHECK_OK(sa2a_plan_read(plan, src, 0, &message));
        check_message(chain->self, message, round - 1);
    }
    if (round < CHAINED_ROUNDS) {
        start_round(chain->self, plan, round);
    } else {
        sa2a_plan_destroy(plan);
        chain->ended = true;
    }
}

/* With a progress thread, the rank itself makes no call after the first. */
WORLD_TEST(plans, a_callback_runs_the_rounds_and_destroys_the_plan, .n_ranks = 2)
{
    chain_t chain = {self};
    const int both[] = {0, 1};
    sa2a_plan_params_t params = {
        sizeof(params),        7, NULL, both, (size_t[]){USUAL, USUAL}, 2, both, 2, .user = &chain,
        .done = continue_chain};
    sa2a_plan_t *plan;
    CHECK_OK(sa2a_plan_create(self->comm, &params, &plan));
    AWAIT((self->has_thread || sa2a_comm_progress(self->comm) == SA2A_OK) && chain.ended);
    CHECK_EQ(chain.n_calls, 1 + CHAINED_ROUNDS);
}

static void count_result(sa2a_plan_t *plan, sa2a_status_t status, void *user)
{
    int *counts = user;
    counts[status != SA2A_OK]++;
    if (status != SA2A_OK)
        sa2a_plan_destroy(plan);
}

/* The one that is left unfinished is first a set-up, then a round, and then nothing. */
WORLD_TEST(plans, the_callback_runs_once_for_all_that_was_begun, .n_ranks = 2)
{
    for (int stage = 0; stage < 3; stage++) {
        int peer = 1 - self->rank, counts[2] = {0};
        sa2a_plan_params_t params = {
            sizeof(params), (uint64_t)stage, NULL, &peer, &(size_t){1}, 1, &peer, 1,
            .user = counts};
        params.done = self->rank == 0 ? count_result : NULL;
        sa2a_plan_t *plan = NULL;
        if (self->rank == 0 || stage > 0)
            CHECK_OK(sa2a_plan_create(self->comm, &params, &plan));
        if (stage > 0)
            CHECK_OK(sa2a_plan_wait(plan, PATIENCE_MS));
        if (self->rank == 0) {
            CHECK_EQ(counts[0], stage > 0);
            if (stage == 1)
                CHECK_OK(sa2a_plan_start(plan));
            sa2a_plan_destroy(plan);
            CHECK(counts[0] == (stage > 0) && counts[1] == (stage < 2));
        }
        rank_barrier(self);
        if (self->rank == 1)
            sa2a_plan_destroy(plan);
    }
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
    const sa2a_plan_params_t streaming = {sizeof(streaming), .flags = SA2A_STREAMING};
    CHECK_STATUS(sa2a_plan_create(self->comm, &streaming, &plan), SA2A_ERR_UNSUPPORTED);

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
