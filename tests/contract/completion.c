/* When data moves, and when an exchange is complete. */
#include "support/crew.h"
#include "support/round.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static const load_t SMALL = {.n_chunks = 3, .len = 40, .meta_len = 4};
static const load_t LARGE = {.n_chunks = 3, .len = MIB + 1};

WORLD_TEST(completion, a_source_is_extracted_before_it_finishes, .n_ranks = 2)
{
    const load_t loads[] = {SMALL, LARGE};
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        round_t *round = round_open(self->comm, round_fan_in(self->comm, 1, loads[i]));
        round_send_unfinished(round);
        if (self->rank == 1) {
            round_take_chunks(round, 0);
            CHECK(!round_from(round, 0)->ended);
            CHECK_STATUS(round_take(round, 0, 1, NULL), SA2A_TIMEOUT);
        }
        rank_barrier(self);
        round_complete(round);
    }
}

WORLD_TEST(completion, a_small_chunk_leaves_when_its_sender_waits, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, SMALL));
    CHECK(round_offer(round));
    round_take_chunks(round, 1 - self->rank);
    CHECK_STATUS(sa2a_wait(round->ex, 0), SA2A_TIMEOUT);
    rank_barrier(self);
    round_complete(round);
}

WORLD_TEST(completion, the_thread_sends_a_small_chunk_unasked, .n_ranks = 2,
           .params.progress = SA2A_PROGRESS_THREAD)
{
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 1, SMALL));
    CHECK(round_offer(round));
    if (self->rank == 1)
        round_take_chunks(round, 0);
    rank_barrier_idle(self);
    round_complete(round);
}

WORLD_TEST(completion, an_edge_that_carries_nothing_gives_one_empty_last_batch, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, (load_t){0}));
    round_send(round);
    sa2a_batch_t *batch = NULL;
    CHECK_OK(round_take(round, 1 - self->rank, PATIENCE, &batch));
    CHECK(sa2a_batch_is_last(batch));
    CHECK_EQ(sa2a_batch_count(batch), 0);
    sa2a_batch_release(batch);
    round_complete(round);
}

WORLD_TEST(completion, needs_this_rank_to_finish, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 1, SMALL));
    if (self->rank == 1) {
        round_drain(round, SA2A_ANY_SOURCE);
        CHECK_STATUS(sa2a_wait(round->ex, 1), SA2A_TIMEOUT);
        CHECK_STATUS(sa2a_exchange_status(round->ex, NULL), SA2A_AGAIN);
    }
    round_complete(round);
}

WORLD_TEST(completion, needs_no_extraction, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, LARGE));
    round_send(round);
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    CHECK_OK(sa2a_exchange_status(round->ex, NULL));
    CHECK(round_step(round));
    round_complete(round);
}

WORLD_TEST(completion, is_no_barrier, .n_ranks = 2)
{
    if (self->rank == 1)
        rank_barrier(self);
    round_run(self->comm, round_fan_in(self->comm, 1, LARGE));
    if (self->rank == 0)
        rank_barrier(self);
}

/* Whichever rank completes first makes no call until the others have too. */
WORLD_TEST(completion, leaves_peers_in_need_of_no_further_call, .n_ranks = 3)
{
    const size_t lens[] = {8, 32, 256, KIB, 8 * KIB, 32 * KIB, 256 * KIB, MIB};
    for (uint64_t i = 0; i < 24; i++) {
        load_t load = {.round = i, .n_chunks = 2, .len = lens[i % COUNT_OF(lens)]};
        load.way = (way_t)(i % WAY_MIXED);
        round_spec_t spec = round_fan_in(self->comm, (int)(i % 3), load);
        spec.params.flags = i < 16 ? 0 : SA2A_STREAMING;
        round_run(self->comm, spec);
        rank_barrier_idle(self);
    }
}

static void limit_the_sender(int rank, sa2a_comm_params_t *params)
{
    params->memory_limit = rank == 1 ? 8 * MIB : 0;
}

static round_t *open_to_rank_0(rank_t *self, uint64_t op_id, size_t n_chunks, size_t len)
{
    load_t load = {.round = op_id, .n_chunks = n_chunks, .len = len};
    round_spec_t spec = round_fan_in(self->comm, 0, load);
    spec.params.op_id = op_id;
    return round_open(self->comm, spec);
}

/* Rank 0 keeps as much as rank 1 may lend, so the next chunk is copied, and cannot leave while rank
 * 0 is away. The small exchange after it would fit in the ring. */
WORLD_TEST(completion, waits_for_an_earlier_exchange_that_holds_up_the_endpoint, .n_ranks = 2,
           .params.share = SA2A_ON, .configure = limit_the_sender)
{
    if (self->has_thread)
        skip_test(SKIP_INAPPLICABLE, "a rank is never away while it has a progress thread");
    round_t *rounds[] = {open_to_rank_0(self, 1, 4, MIB - 4 * KIB),
                         open_to_rank_0(self, 2, 1, 100 * KIB), open_to_rank_0(self, 3, 1, 2)};
    round_send(rounds[0]);
    CHECK_OK(sa2a_wait(rounds[0]->ex, PATIENCE));
    rank_barrier(self);
    rank_barrier_idle(self);
    if (self->rank == 1) {
        round_send(rounds[1]);
        round_send(rounds[2]);
        CHECK_STATUS(sa2a_wait(rounds[2]->ex, 20), SA2A_TIMEOUT);
    }
    rank_barrier_idle(self);
    for (size_t i = COUNT_OF(rounds); i-- > 0;)
        round_complete(rounds[i]);
}

/* Some transports move a payload only once its receiver has answered, and let records pass it. */
WORLD_TEST(completion, waits_for_an_earlier_payload_that_needs_an_answer, .n_ranks = 2)
{
    if (self->has_thread)
        skip_test(SKIP_INAPPLICABLE, "a rank is never away while it has a progress thread");
    bool *sender_completed = self->shared;
    round_complete(open_to_rank_0(self, 1, 1, 100 * KIB));
    round_t *earlier = open_to_rank_0(self, 2, 1, KIB), *later = open_to_rank_0(self, 3, 1, 8);
    rank_barrier(self);
    rank_barrier_idle(self);
    if (self->rank == 1) {
        round_send_unfinished(earlier);
        round_send(later);
        *sender_completed = sa2a_wait(later->ex, 50) == SA2A_OK;
    }
    rank_barrier_idle(self);
    if (self->rank == 0 && *sender_completed)
        round_take_chunks(later, 1);
    rank_barrier_idle(self);
    round_complete(later);
    round_complete(earlier);
}

/* Their chunks come to 24 MB, and the two ends of a connection hold about 6. */
enum { N_DISCOVERIES = 400 };

static sa2a_exchange_t *discover_nothing(rank_t *self, int number)
{
    sa2a_exchange_params_t params = {sizeof(params), .op_id = 10 + (uint64_t)number,
                                     .flags = SA2A_DISCOVER};
    sa2a_exchange_t *ex = NULL;
    CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
    CHECK_OK(sa2a_insert_finished(ex));
    return ex;
}

/* Whether this process has a TCP socket with so many bytes queued that it is not writable. */
static bool a_socket_is_full(void)
{
    enum { MAX_FDS = 1024 };
    for (int fd = 0; fd < MAX_FDS; fd++) {
        int protocol = 0, n_queued = 0;
        if (getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(int)}) == 0 &&
            protocol == IPPROTO_TCP && ioctl(fd, SIOCOUTQ, &n_queued) == 0 && n_queued > 0 &&
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) == 0)
            return true;
    }
    return false;
}

static bool copies_through_a_socket(const rank_t *self)
{
    const char *transport = sa2a_comm_transport(self->comm);
    return strcmp(transport, "tcp") == 0 ||
           (strcmp(transport, "ucx") == 0 && getenv("UCX_TLS") == NULL);
}

/* Follows each copied chunk with a discovery, and returns how many of those completed. */
static int fill_the_socket(rank_t *self, round_t *copied)
{
    int n_complete = 0;
    for (bool complete = true; complete && n_complete < N_DISCOVERIES; n_complete += complete) {
        CHECK_OK(flow_send_one(round_to(copied, 0), copied->ex));
        CHECK_OK(sa2a_flush(copied->ex));
        sa2a_exchange_t *ex = discover_nothing(self, n_complete);
        complete = sa2a_wait(ex, 50) == SA2A_OK;
        sa2a_exchange_destroy(ex);
    }
    if (copies_through_a_socket(self)) {
        CHECK_THAT(n_complete < N_DISCOVERIES, "no discovery had to wait for the socket");
        CHECK_THAT(a_socket_is_full(), "discovery %d waits, but no socket is full", n_complete);
    }
    return n_complete;
}

/* As above, but the transport takes each chunk, until the socket has no room for one. */
WORLD_TEST(completion, waits_for_a_step_behind_bytes_that_the_transport_has_yet_to_write,
           .n_ranks = 2, .params.share = SA2A_ON, .configure = limit_the_sender)
{
    if (self->has_thread)
        skip_test(SKIP_INAPPLICABLE, "a rank is never away while it has a progress thread");
    int *n_complete = self->shared;
    sa2a_exchange_t *discoveries[N_DISCOVERIES] = {NULL};
    round_t *kept = open_to_rank_0(self, 1, 6, MIB - 4 * KIB);
    round_t *copied = open_to_rank_0(self, 2, N_DISCOVERIES, 60 * KIB);
    for (int i = 0; self->rank == 0 && i < N_DISCOVERIES; i++)
        discoveries[i] = discover_nothing(self, i);
    round_send(kept);
    CHECK_OK(sa2a_wait(kept->ex, PATIENCE));
    rank_barrier(self);
    rank_barrier_idle(self);

    if (self->rank == 1)
        *n_complete = fill_the_socket(self, copied);
    rank_barrier_idle(self);
    for (int i = 0; self->rank == 0 && i < N_DISCOVERIES; i++) {
        if (i < *n_complete)
            CHECK_OK(sa2a_wait(discoveries[i], PATIENCE));
        sa2a_exchange_destroy(discoveries[i]);
    }
    rank_barrier_idle(self);
    round_destroy(copied);
    round_complete(kept);
}

static void complete_with_no_pass(rank_t *self, load_t load)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, load));
    round_send(round);
    AWAIT(sa2a_exchange_status(round->ex, NULL) != SA2A_AGAIN);
    round_complete(round);
}

WORLD_TEST(completion, the_thread_needs_no_call_from_the_user, .n_ranks = 2,
           .params.progress = SA2A_PROGRESS_THREAD)
{
    complete_with_no_pass(self, LARGE);
}

/* More than the transport takes at once, in buffers that join a queue with no pass. */
WORLD_TEST(completion, the_thread_sends_queued_buffers, .n_ranks = 2,
           .params.progress = SA2A_PROGRESS_THREAD)
{
    complete_with_no_pass(self, (load_t){.n_chunks = 6, .len = 2 * MIB, .way = WAY_BUFFER});
}

WORLD_TEST(completion, one_destination_is_finished_early, .n_ranks = 3)
{
    round_spec_t spec = {.load = SMALL};
    if (self->rank == 0)
        spec.dsts = PEERS(1, 2);
    else
        spec.srcs = PEERS(0);
    round_t *round = round_open(self->comm, spec);
    if (self->rank == 0) {
        CHECK_OK(flow_send(round_to(round, 1), round->ex));
        CHECK_OK(sa2a_insert_finished_for(round->ex, 1));
    } else if (self->rank == 1) {
        round_send(round);
        CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    }
    rank_barrier(self);
    round_complete(round);
}

WORLD_TEST(completion, a_timeout_names_only_the_peers_still_owed, .n_ranks = 4)
{
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 0, SMALL));
    if (self->rank != 3)
        round_send(round);
    if (self->rank == 0) {
        round_drain(round, 1);
        round_drain(round, 2);
        CHECK_STATUS(round_take(round, SA2A_ANY_SOURCE, 0, NULL), SA2A_TIMEOUT);
        CHECK_STATUS(sa2a_wait(round->ex, 5), SA2A_TIMEOUT);
        const sa2a_error_t *error = sa2a_last_error();
        CHECK_EQ(error->status, SA2A_TIMEOUT);
        CHECK_HAS(error->text, "rank 3");
        CHECK_THAT(strstr(error->text, "rank 1") == NULL && strstr(error->text, "rank 2") == NULL,
                   "ranks 1 and 2 owe nothing: %s", error->text);
    }
    rank_barrier(self);
    round_complete(round);
}

static void time_out_repeatedly(void *ex, int thread)
{
    int timeout_ms = thread; /* so that one of them only looks */
    for (int i = 0; i < 3; i++) {
        int64_t start_ms = timing_now_ms();
        CHECK_STATUS(sa2a_wait(ex, timeout_ms), SA2A_TIMEOUT);
        CHECK_LE(timeout_ms, timing_now_ms() - start_ms);
    }
}

static void wait_for_success(void *ex, int thread)
{
    CHECK_OK(sa2a_wait(ex, thread == 0 ? SA2A_FOREVER : PATIENCE));
}

WORLD_TEST(completion, any_number_of_threads_may_wait_and_time_out, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, LARGE));
    crew_t *patient = crew_start(self, 3, wait_for_success, round->ex);
    crew_join(crew_start(self, 4, time_out_repeatedly, round->ex));
    round_send(round);
    crew_join(patient);
    round_complete(round);
}

WORLD_TEST(completion, waiting_for_a_receiver_that_is_stopped_takes_no_processor, .n_ranks = 2,
           .needs_processes = true)
{
    /* The first round connects; the second is more than any transport takes at once. */
    round_spec_t spec = round_fan_in(self->comm, 1, (load_t){.n_chunks = 256, .len = 16 * KIB});
    round_run(self->comm, spec);
    round_t *round = round_open(self->comm, spec);
    round_t *reply = open_to_rank_0(self, 1, 1, 8);
    rank_barrier(self);
    if (self->rank == 0) {
        rank_stop(1);
        round_send(round);
        round_send(reply);
        /* On some paths the round completes, but never the reply. This wait is for the sending. */
        CHECK_STATUS(sa2a_wait(reply->ex, 100), SA2A_TIMEOUT);
        int64_t before_ms = timing_processor_ms();
        CHECK_STATUS(sa2a_wait(reply->ex, 500), SA2A_TIMEOUT);
        timing_sleep_ms(500); /* the progress thread's turn */
        CHECK_LE(timing_processor_ms() - before_ms, timing_scale(50));
        rank_resume(1);
    }
    round_complete(round);
    rank_barrier(self);
    round_complete(reply);
}
