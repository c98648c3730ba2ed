/* Cancelling and destroying, in any state. */
#include "support/counters.h"
#include "support/crew.h"
#include "support/round.h"

#include <stdatomic.h>

static const load_t SOME = {.n_chunks = 4, .len = 90 * KIB, .meta_len = 8};

/* The same op id and edges again: leftovers of the failed round would show as wrong chunks. */
static void destroy_and_run_again(rank_t *self, round_t *round)
{
    round_spec_t again = round->spec;
    again.load.round++;
    round_destroy(round);
    round_run(self->comm, again);
}

static void cancel(round_t *round)
{
    sa2a_exchange_cancel(round->ex, NULL);
    round_expect_failure(round, SA2A_ERR_CANCELLED, ROUND_BLAME_ANYONE);
}

/* Returns a round from rank 0 to rank 1 whose chunks have arrived, with no end mark. */
static round_t *open_half_way(rank_t *self)
{
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 1, SOME));
    round_send_unfinished(round);
    if (self->rank == 1)
        AWAIT(counters_after_progress(self->comm).held_bytes >= SOME.n_chunks * SOME.len);
    rank_barrier(self);
    return round;
}

WORLD_TEST(cancel, the_receiver_gets_what_arrived_and_then_the_error, .n_ranks = 2)
{
    round_t *round = open_half_way(self);
    if (self->rank == 0) {
        cancel(round);
        CHECK_STATUS(sa2a_insert(round->ex, 1, NULL, 0, NULL, 0), SA2A_ERR_CANCELLED);
        CHECK_STATUS(sa2a_insert_finished(round->ex), SA2A_ERR_CANCELLED);
    } else {
        round_expect_failure(round, SA2A_ERR_CANCELLED, 0);
        CHECK_EQ(round_from(round, 0)->n_done, SOME.n_chunks);
        CHECK(!round_from(round, 0)->ended);
    }
    destroy_and_run_again(self, round);
}

WORLD_TEST(cancel, an_unfinished_sender_learns_that_its_receiver_cancelled, .n_ranks = 2)
{
    round_t *round = open_half_way(self);
    if (self->rank == 1)
        cancel(round);
    else
        round_expect_failure(round, SA2A_ERR_CANCELLED, 1);
    destroy_and_run_again(self, round);
}

static sa2a_status_t send_word(sa2a_exchange_t *ex, int dst)
{
    sa2a_status_t status = sa2a_insert(ex, dst, NULL, 0, "word", 4);
    return status == SA2A_OK ? sa2a_flush(ex) : status;
}

WORLD_TEST(cancel, so_does_one_that_only_flushes_small_chunks, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 1, (load_t){0}));
    if (self->rank == 0)
        CHECK_OK(send_word(round->ex, 1));
    else
        AWAIT(counters_after_progress(self->comm).held_bytes > 0);
    rank_barrier(self);
    rank_barrier_idle(self);
    if (self->rank == 1)
        sa2a_exchange_cancel(round->ex, NULL);
    else
        AWAIT(send_word(round->ex, 1) == SA2A_ERR_CANCELLED);
    round_destroy(round);
}

WORLD_TEST(cancel, destroying_tells_a_peer_that_has_not_opened_yet, .n_ranks = 2)
{
    for (int quitter = 0; quitter < 2; quitter++) {
        round_spec_t spec = round_fan_in(self->comm, 1, (load_t){.n_chunks = 1, .len = 8});
        if (self->rank == quitter)
            round_destroy(round_open(self->comm, spec));
        rank_barrier(self);
        if (self->rank != quitter) {
            round_t *round = round_open(self->comm, spec);
            /* The refusal may be there already, or come only in answer to a first chunk. */
            if (self->rank == 0)
                (void)flow_send(&round->out[0], round->ex);
            round_expect_failure(round, SA2A_ERR_CANCELLED, quitter);
            round_destroy(round);
        }
        round_run(self->comm, round_ring(self->comm, SOME));
    }
}

WORLD_TEST(cancel, the_error_spreads_along_unfinished_edges_and_names_its_origin, .n_ranks = 4)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, SOME));
    rank_barrier(self);
    if (self->rank == 1)
        cancel(round);
    else
        round_expect_failure(round, SA2A_ERR_CANCELLED, 1);
    destroy_and_run_again(self, round);
}

WORLD_TEST(cancel, has_no_effect_once_complete, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, SOME));
    round_send(round);
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    sa2a_exchange_cancel(round->ex, NULL);
    round_complete(round);
}

typedef struct sleepers {
    sa2a_exchange_t *ex;
    atomic_int n_started;
} sleepers_t;

static void block_until_cancelled(void *arg, int thread)
{
    sleepers_t *sleepers = arg;
    sa2a_batch_t *batch = NULL;
    uint32_t events = 0;
    sleepers->n_started++;
    if (thread == 0) {
        CHECK_STATUS(sa2a_wait(sleepers->ex, SA2A_FOREVER), SA2A_ERR_CANCELLED);
    } else if (thread == 1) {
        CHECK_STATUS(sa2a_extract(sleepers->ex, 1, SA2A_FOREVER, &batch), SA2A_ERR_CANCELLED);
    } else {
        CHECK_OK(sa2a_exchange_poll(sleepers->ex, SA2A_READABLE, SA2A_ANY_PEER, SA2A_ANY_PEER,
                                    SA2A_FOREVER, &events));
        CHECK((events & SA2A_DONE) != 0);
    }
}

WORLD_TEST(cancel, wakes_every_waiter_and_may_be_repeated, .n_ranks = 2)
{
    if (self->rank == 1)
        return;
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 0, SOME));
    sleepers_t sleepers = {.ex = round->ex};
    crew_t *crew = crew_start(self, 3, block_until_cancelled, &sleepers);
    AWAIT(sleepers.n_started == 3);
    CHECK_STATUS(sa2a_wait(round->ex, 5), SA2A_TIMEOUT); /* time for them to fall asleep */
    cancel(round);
    cancel(round);
    crew_join(crew);
    round_destroy(round);
}

static void count_release(void *count, void *data, size_t len)
{
    (void)data, (void)len;
    ++*(atomic_int *)count;
}

/* The peer makes no call meanwhile, so neither cancel nor destroy can be waiting for it. */
WORLD_TEST(cancel, releases_each_inserted_buffer_exactly_once, .n_ranks = 2)
{
    static char memory[3 * MIB];
    const size_t lens[] = {0, 8, 5 * KIB, 100 * KIB, sizeof(memory), 8};
    atomic_int releases[COUNT_OF(lens)] = {0};
    round_run(self->comm, round_ring(self->comm, SOME));
    rank_barrier_idle(self);
    if (self->rank == 0) {
        round_t *round = round_open(self->comm, round_fan_in(self->comm, 1, (load_t){0}));
        for (size_t i = 0; i < COUNT_OF(lens); i++)
            CHECK_OK(sa2a_insert_wrapped(round->ex, 1, NULL, 0, memory, lens[i], count_release,
                                         &releases[i]));
        round_destroy(round);
    }
    rank_barrier_idle(self);
    rank_close(self);
    for (size_t i = 0; i < COUNT_OF(lens) && self->rank == 0; i++)
        CHECK_EQ(releases[i], 1);
}

WORLD_TEST(cancel, destroying_in_any_state_gives_all_memory_back, .n_ranks = 2)
{
    for (uint64_t i = 0; i < 40; i++) {
        load_t load = {.round = i, .n_chunks = 12, .len = MIB, .ragged = true};
        load.way = (way_t)(i % WAY_MIXED);
        round_spec_t spec = round_all_to_all(self->comm, load);
        spec.params.flags = i % 2 == 0 ? SA2A_STREAMING : 0;
        round_t *round = round_open(self->comm, spec);

        /* Any step may find that the peer has given up already. A writer stays open. */
        uint64_t n_steps = pattern_mix(i, (uint64_t)self->rank) % load.n_chunks;
        for (uint64_t step = 0; step < n_steps; step++) {
            sa2a_status_t sent = flow_send_one(&round->out[step % 2], round->ex);
            CHECK(sent == SA2A_OK || sent == SA2A_AGAIN || sent == SA2A_ERR_CANCELLED);
            sa2a_status_t taken = round_take(round, SA2A_ANY_SOURCE, 0, NULL);
            CHECK(taken == SA2A_OK || taken == SA2A_TIMEOUT || taken == SA2A_ERR_CANCELLED);
        }
        round_destroy(round);
    }
    round_run(self->comm, round_ring(self->comm, SOME));
    AWAIT(counters_after_progress(self->comm).used_bytes == 0);
    CHECK_EQ(counters_of(self->comm).held_bytes, 0);
}

WORLD_TEST(cancel, closing_cancels_what_is_unfinished, .n_ranks = 2)
{
    round_t *round = open_half_way(self);
    if (self->rank == 0)
        rank_close(self);
    round_expect_failure(round, SA2A_ERR_CANCELLED, self->rank == 1 ? 0 : ROUND_BLAME_ANYONE);
    round_destroy(round);
}
