/* TCP leaves bulk data in its socket until it is wanted, unless that would hold a peer up. */
#include "fault/network/site.h"
#include "support/counters.h"

enum { READER, SENDER, ATTEMPTS = 20, PAST_THE_DELAY_MS = 15 };

typedef enum outcome {
    READ_AT_ONCE,
    READ_LATER,
    NEVER_READ,
    DISTURBED /* the keepalive thread read the socket */
} outcome_t;

typedef struct trial {
    void (*make_pass)(sa2a_exchange_t *ex);
    uint64_t n_sent, n_wanted; /* frames of 4 KiB; the second is how many count as read */
} trial_t;

/* Too long for the postbox, so inserting it makes a pass unless it is its edge's first chunk. */
static const char long_chunk[40 * KIB];

static uint64_t n_received(const rank_t *self)
{
    return counters_with(self->comm, SENDER).chunks_received;
}

static void insert_long_chunk(sa2a_exchange_t *ex)
{
    CHECK_OK(sa2a_insert(ex, SENDER, NULL, 0, long_chunk, sizeof(long_chunk)));
}

/* The first pass ends this wait. */
static void wait_briefly(sa2a_exchange_t *ex)
{
    CHECK_OK(sa2a_exchange_poll(ex, SA2A_WRITABLE, SENDER, SENDER, PATIENCE, &(uint32_t){0}));
}

static outcome_t pass_twice(const rank_t *self, sa2a_exchange_t *ex, trial_t trial,
                            uint64_t n_before)
{
    uint64_t n_seen = n_before;
    for (outcome_t outcome = READ_AT_ONCE; outcome < NEVER_READ; outcome++) {
        timing_sleep_ms(PAST_THE_DELAY_MS);
        if (n_received(self) > n_seen)
            return DISTURBED;
        trial.make_pass(ex);
        if ((n_seen = n_received(self)) >= n_before + trial.n_wanted)
            return outcome;
    }
    return NEVER_READ;
}

static outcome_t attempt(rank_t *self, sa2a_exchange_t *ex, trial_t trial)
{
    uint64_t n_before = self->rank == READER ? n_received(self) : 0;
    rank_barrier_idle(self);
    for (uint64_t i = 0; self->rank == SENDER && i < trial.n_sent; i++) {
        CHECK_OK(sa2a_insert(ex, READER, NULL, 0, long_chunk, 4 * KIB));
        CHECK_OK(sa2a_flush(ex));
    }
    rank_barrier_idle(self);
    outcome_t outcome = DISTURBED;
    if (self->rank == READER) {
        outcome = pass_twice(self, ex, trial, n_before);
        AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK &&
              n_received(self) == n_before + trial.n_sent);
    }
    rank_barrier(self);
    return outcome;
}

/* Packets can be late, so the test asks only that the commonest outcome is the right one. */
static void expect(rank_t *self, trial_t trial, outcome_t expected)
{
    if (self->has_thread)
        skip_test(SKIP_INAPPLICABLE, "the progress thread reads whatever a user leaves");
    site_exchange(self);
    int peer = 1 - self->rank;
    sa2a_exchange_params_t params = {
        .struct_size = sizeof(params), .dsts = &peer, .n_dsts = 1, .srcs = &peer, .n_srcs = 1};
    sa2a_exchange_t *ex;
    CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
    CHECK_OK(sa2a_insert(ex, peer, NULL, 0, long_chunk, 1));
    CHECK_OK(sa2a_flush(ex));
    AWAIT(sa2a_exchange_poll(ex, SA2A_READABLE, peer, peer, 0, &(uint32_t){0}) == SA2A_OK);

    int counts[DISTURBED + 1] = {0};
    for (int i = 0; i < ATTEMPTS; i++)
        counts[attempt(self, ex, trial)]++;
    for (outcome_t other = READ_AT_ONCE; self->rank == READER && other < DISTURBED; other++)
        CHECK_THAT(other == expected || counts[other] < counts[expected],
                   "read at once %d times, later %d times and never %d times", counts[READ_AT_ONCE],
                   counts[READ_LATER], counts[NEVER_READ]);
    CHECK_OK(sa2a_insert_finished(ex));
    CHECK_OK(sa2a_wait(ex, PATIENCE));
    sa2a_exchange_destroy(ex);
}

static void send_little(rank_t *self)
{
    expect(self, (trial_t){insert_long_chunk, 2, 1}, READ_AT_ONCE);
}

Test(postponing, a_short_message_is_read_at_once)
{
    site_run((site_t){.hosts = BUFFERS(1048576) IPV4, .body = send_little});
}

static void send_bulk(rank_t *self)
{
    expect(self, (trial_t){insert_long_chunk, 16, 1}, READ_LATER);
}

Test(postponing, bulk_data_waits_but_not_for_long)
{
    site_run((site_t){.hosts = BUFFERS(1048576) IPV4, .body = send_bulk});
}

static void fill_socket(rank_t *self)
{
    expect(self, (trial_t){insert_long_chunk, 400, 1}, READ_AT_ONCE);
}

Test(postponing, a_socket_that_fills_up_is_read_at_once)
{
    site_run((site_t){.hosts = BUFFERS(1048576) IPV4, .body = fill_socket});
}

static void send_many_frames(rank_t *self)
{
    expect(self, (trial_t){wait_briefly, 200, 100}, READ_LATER);
}

/* Otherwise a reader that computes between frames would hold its sender to its own pace. */
Test(postponing, a_waiter_reads_a_little_at_first_and_then_catches_up)
{
    site_run((site_t){.hosts = BUFFERS(16777216) IPV4, .body = send_many_frames});
}
