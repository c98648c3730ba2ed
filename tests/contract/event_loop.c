/* Polling one exchange, and driving many from an event loop. */
#include "support/round.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

static const load_t SOME = {.n_chunks = 2, .len = 100};

static sa2a_status_t poll_source(round_t *round, int src, int timeout_ms, uint32_t *events_p)
{
    return sa2a_exchange_poll(round->ex, SA2A_READABLE, src, SA2A_ANY_PEER, timeout_ms, events_p);
}

WORLD_TEST(event_loop, polling_narrows_to_one_source_and_always_reports_the_end, .n_ranks = 3)
{
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 0, SOME));
    uint32_t events = 0;
    if (self->rank != 2)
        round_send(round);
    if (self->rank == 0) {
        CHECK_OK(poll_source(round, 1, PATIENCE, &events));
        CHECK_EQ(events, SA2A_READABLE);
        CHECK_STATUS(poll_source(round, 2, 1, &events), SA2A_TIMEOUT);
        CHECK_OK(poll_source(round, SA2A_ANY_PEER, 0, &events));
        CHECK_OK(round_take(round, 1, 0, NULL));
    }
    rank_barrier(self);
    round_send(round);
    round_drain(round, SA2A_ANY_SOURCE);
    CHECK_OK(poll_source(round, SA2A_ANY_PEER, PATIENCE, &events));
    CHECK_EQ(events, SA2A_DONE);
    round_complete(round);
}

WORLD_TEST(event_loop, passes_that_never_block_complete_an_exchange, .n_ranks = 2)
{
    round_t *round =
        round_open(self->comm, round_ring(self->comm, (load_t){.n_chunks = 3, .len = MIB}));
    round_send(round);
    AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK &&
          sa2a_exchange_status(round->ex, NULL) != SA2A_AGAIN);
    round_complete(round);
}

WORLD_TEST(event_loop, polling_makes_progress_even_if_an_event_holds_already, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, SOME));
    uint32_t events = 0;
    CHECK(round_offer(round));
    AWAIT(sa2a_exchange_poll(round->ex, SA2A_READABLE | SA2A_WRITABLE, SA2A_ANY_PEER, SA2A_ANY_PEER,
                             0, &events) == SA2A_OK &&
          (events & SA2A_READABLE));
    round_complete(round);
}

WORLD_TEST(event_loop, a_change_is_reported_once_and_not_after_a_destroy, .n_ranks = 1)
{
    sa2a_exchange_t *ready = NULL;
    uint32_t events = 0;
    CHECK_STATUS(sa2a_comm_next_ready(self->comm, 0, &ready, &events), SA2A_TIMEOUT);
    for (int destroy_first = 0; destroy_first < 2; destroy_first++) {
        round_t *round = round_open(self->comm, round_ring(self->comm, SOME));
        round_send(round);
        CHECK_OK(sa2a_wait(round->ex, PATIENCE));
        if (!destroy_first) {
            CHECK_OK(sa2a_comm_next_ready(self->comm, 0, &ready, &events));
            CHECK(ready == round->ex && (events & SA2A_READABLE) && (events & SA2A_DONE));
            CHECK_STATUS(sa2a_comm_next_ready(self->comm, 1, &ready, &events), SA2A_TIMEOUT);
        }
        round_destroy(round);
    }
    CHECK_STATUS(sa2a_comm_next_ready(self->comm, 0, &ready, &events), SA2A_TIMEOUT);
}

WORLD_TEST(event_loop, an_end_that_comes_alone_is_a_change, .n_ranks = 1)
{
    sa2a_exchange_t *ready = NULL;
    uint32_t events = 0;
    round_t *round = round_open(self->comm, round_ring(self->comm, SOME));
    round_send_unfinished(round);
    CHECK_OK(sa2a_comm_next_ready(self->comm, PATIENCE, &ready, &events));
    CHECK_STATUS(sa2a_comm_next_ready(self->comm, 0, &ready, &events), SA2A_TIMEOUT);
    CHECK_OK(sa2a_insert_finished_for(round->ex, 0));
    CHECK_OK(sa2a_comm_next_ready(self->comm, PATIENCE, &ready, &events));
    CHECK_EQ(events, SA2A_READABLE);
    round_complete(round);
}

/* Rank 1 never reads, so its edge stays full. */
WORLD_TEST(event_loop, room_is_reported_even_after_another_insert_has_seen_it, .n_ranks = 2,
           .params.memory_limit = MIB)
{
    if (self->rank == 1) {
        rank_barrier(self);
        return;
    }
    round_t *round =
        round_open(self->comm, (round_spec_t){.params.flags = SA2A_STREAMING,
                                              .dsts = PEERS(0, 1),
                                              .srcs = PEERS(0),
                                              .load = {.n_chunks = 1000, .len = 64 * KIB}});
    sa2a_exchange_t *ready = NULL;
    sa2a_batch_t *batch = NULL;
    uint32_t events = 0;
    CHECK_STATUS(flow_send(round_to(round, 1), round->ex), SA2A_AGAIN);
    CHECK_STATUS(flow_send(round_to(round, 0), round->ex), SA2A_AGAIN);
    while (sa2a_comm_next_ready(self->comm, 0, &ready, &events) == SA2A_OK) {
    }
    do {
        while (sa2a_extract(round->ex, 0, 0, &batch) == SA2A_OK)
            sa2a_batch_release(batch);
        CHECK_OK(
            sa2a_exchange_poll(round->ex, SA2A_READABLE | SA2A_WRITABLE, 0, 0, PATIENCE, &events));
    } while (!(events & SA2A_WRITABLE));
    CHECK_OK(sa2a_insert(round->ex, 0, NULL, 0, &events, sizeof(events)));

    CHECK_OK(sa2a_comm_next_ready(self->comm, PATIENCE, &ready, &events));
    CHECK(events & SA2A_WRITABLE);
    round_destroy(round);
    rank_barrier(self);
}

enum { N_ROUNDS = 6 };

/* The streaming ones are large enough to be refused, so they also depend on SA2A_WRITABLE. */
static void start_rounds(rank_t *self, round_t **slots)
{
    for (uint64_t i = 0; i < N_ROUNDS; i++) {
        bool streams = i % 3 == 0;
        load_t load = {.round = i, .n_chunks = streams ? 150 : i, .len = 40 * KIB};
        round_spec_t spec = round_ring(self->comm, load);
        spec.params = (sa2a_exchange_params_t){
            .op_id = i, .flags = streams ? SA2A_STREAMING : 0, .user = &slots[i]};
        slots[i] = round_open(self->comm, spec);
        round_step(slots[i]);
    }
}

/* Serves the next ready exchange, and returns whether there was one. */
static bool serve(rank_t *self, int timeout_ms, int *n_live)
{
    sa2a_exchange_t *ex = NULL;
    uint32_t events = 0;
    sa2a_status_t ready = sa2a_comm_next_ready(self->comm, timeout_ms, &ex, &events);
    if (ready == SA2A_TIMEOUT)
        return false;
    CHECK_OK(ready);
    round_t *round = *(round_t **)sa2a_exchange_user(ex);
    CHECK(round->ex == ex);
    bool stepped_to_the_end = round_step(round);
    if ((events & SA2A_DONE) != 0) {
        CHECK(stepped_to_the_end);
        round_complete(round);
        --*n_live;
    }
    return true;
}

WORLD_TEST(event_loop, next_ready_serves_many_exchanges, .n_ranks = 3,
           .params.memory_limit = 8 * MIB)
{
    round_t *slots[N_ROUNDS];
    start_rounds(self, slots);
    for (int n_live = N_ROUNDS; n_live > 0;)
        CHECK(serve(self, PATIENCE, &n_live));
}

WORLD_TEST(event_loop, the_descriptor_wakes_a_loop_and_then_falls_quiet, .n_ranks = 3,
           .params.memory_limit = 8 * MIB)
{
    struct pollfd watched = {.events = POLLIN};
    CHECK_OK(sa2a_comm_fd(self->comm, &watched.fd));
    round_t *slots[N_ROUNDS];
    start_rounds(self, slots);
    int n_live = N_ROUNDS;
    while (n_live > 0) {
        CHECK_EQ(poll(&watched, 1, PATIENCE), 1);
        while (serve(self, 0, &n_live)) {
        }
    }
    rank_barrier(self);
    AWAIT(!serve(self, 0, &n_live) && poll(&watched, 1, 0) == 0);
}

WORLD_TEST(event_loop, the_descriptor_may_be_edge_triggered, .n_ranks = 3,
           .params.memory_limit = 8 * MIB)
{
    int fd = -1;
    int loop = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    CHECK_OK(sa2a_comm_fd(self->comm, &fd));
    CHECK_EQ(epoll_ctl(loop, EPOLL_CTL_ADD, fd, &event), 0);
    for (int i = 0; i < 5; i++) {
        round_t *slots[N_ROUNDS];
        start_rounds(self, slots);
        for (int n_live = N_ROUNDS; n_live > 0;) {
            CHECK_EQ(epoll_wait(loop, &event, 1, PATIENCE), 1);
            while (serve(self, 0, &n_live)) {
            }
        }
    }
    close(loop);
}
