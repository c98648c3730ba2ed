/* A failure is a status that names the cause and the peer. */
#include "support/crew.h"
#include "support/round.h"

#include <string.h>

static const load_t ONE = {.n_chunks = 1, .len = 100};

/* Rank 0 sends with one set of params, and rank 1 receives with another. */
static void expect_mismatch(rank_t *self, sa2a_exchange_params_t sender,
                            sa2a_exchange_params_t receiver, const char *cause)
{
    round_spec_t spec = round_fan_in(self->comm, 1, ONE);
    spec.params = self->rank == 0 ? sender : receiver;
    round_t *round = round_open(self->comm, spec);
    CHECK(round_offer(round));
    sa2a_error_t error =
        round_expect_failure(round, SA2A_ERR_MISMATCH, self->rank == 1 ? 0 : ROUND_BLAME_ANYONE);
    if (self->rank == 1)
        CHECK_HAS(error.text, cause);
    round_destroy(round);
    round_run(self->comm, round_ring(self->comm, ONE));
}

WORLD_TEST(errors, ends_that_disagree_on_streaming_both_fail, .n_ranks = 2)
{
    const sa2a_exchange_params_t holding = {0};
    const sa2a_exchange_params_t streaming = {.flags = SA2A_STREAMING};
    expect_mismatch(self, holding, streaming, "stream");
    expect_mismatch(self, streaming, holding, "stream");
}

WORLD_TEST(errors, a_source_that_aligns_less_than_its_receiver_fails, .n_ranks = 2)
{
    expect_mismatch(self, (sa2a_exchange_params_t){0}, (sa2a_exchange_params_t){.alignment = 64},
                    "align");
}

static void expect_peer_failed(rank_t *self, int peer, const char *reason)
{
    sa2a_error_t error = {0};
    CHECK(sa2a_comm_peer_status(self->comm, peer, &error) == SA2A_ERR_PEER);
    CHECK_EQ(error.peer, peer);
    CHECK_HAS(error.text, reason);
}

WORLD_TEST(errors, a_peer_declared_failed_fails_only_its_own_exchanges, .n_ranks = 3)
{
    if (self->rank == 2) {
        rank_barrier(self);
        return;
    }
    peers_t other = PEERS(1 - self->rank);
    round_t *spared =
        round_open(self->comm, (round_spec_t){.dsts = other, .srcs = other, .load = ONE});
    round_spec_t spec = {.params.op_id = 1, .srcs = PEERS(2), .load = ONE};
    round_t *doomed = round_open(self->comm, spec);
    CHECK_OK(sa2a_comm_peer_status(self->comm, 2, NULL));

    CHECK_OK(sa2a_comm_fail_peer(self->comm, 2, "evicted"));
    expect_peer_failed(self, 2, "evicted");
    sa2a_error_t error = round_expect_failure(doomed, SA2A_ERR_PEER, 2);
    CHECK_HAS(error.text, "evicted");
    round_destroy(doomed);
    round_complete(spared);
    rank_barrier(self);
}

WORLD_TEST(errors, a_peer_that_left_fails_what_it_owed_but_has_not_failed, .n_ranks = 2)
{
    round_run(self->comm, round_ring(self->comm, ONE));
    if (self->rank == 1) {
        rank_barrier(self);
        rank_close(self);
        return;
    }
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 0, ONE));
    rank_barrier(self);
    round_expect_failure(round, SA2A_ERR_PEER, 1);
    CHECK_OK(sa2a_comm_peer_status(self->comm, 1, NULL));
    round_destroy(round);
}

WORLD_TEST(errors, a_killed_peer_is_named_after_what_it_had_sent, .n_ranks = 2,
           .needs_processes = true)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, ONE));
    round_send_unfinished(round);
    round_take_chunks(round, 1 - self->rank);
    rank_barrier(self);
    if (self->rank == 1)
        rank_kill(1);
    round_expect_failure(round, SA2A_ERR_PEER, 1);
    CHECK(!round_from(round, 1)->ended);
    expect_peer_failed(self, 1, "rank 1");
    round_destroy(round);
}

static void make_another_error(void *ex, int thread)
{
    (void)thread;
    CHECK_STATUS(sa2a_insert_finished(ex), SA2A_ERR_STATE);
}

WORLD_TEST(errors, the_last_error_belongs_to_its_thread, .n_ranks = 1)
{
    round_t *round = round_open(self->comm, (round_spec_t){0});
    round_send(round);
    CHECK_INVALID(round_take(round, 5, 0, NULL));
    sa2a_error_t mine = *sa2a_last_error();
    crew_join(crew_start(self, 1, make_another_error, round->ex));
    CHECK_EQ(sa2a_last_error()->status, SA2A_ERR_INVALID);
    CHECK(strcmp(sa2a_last_error()->text, mine.text) == 0);
    round_complete(round);
}
