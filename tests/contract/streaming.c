/* Back-pressure. The suite in limits/ shows the bounds that it keeps. */
#include "support/counters.h"
#include "support/round.h"

#define SMALL_BUDGET .params.memory_limit = MIB

static round_spec_t streamed(round_spec_t spec)
{
    spec.params.flags |= SA2A_STREAMING;
    return spec;
}

static sa2a_status_t poll_room(round_t *round, int dst, int timeout_ms)
{
    uint32_t events = 0;
    sa2a_status_t status =
        sa2a_exchange_poll(round->ex, SA2A_WRITABLE, SA2A_ANY_PEER, dst, timeout_ms, &events);
    CHECK_EQ(events, status == SA2A_OK ? SA2A_WRITABLE : 0);
    return status;
}

/* Inserts until room stops coming. A receiver that does not extract never makes enough. */
static void fill_window(round_t *round, int dst)
{
    do {
        CHECK_STATUS(flow_send(round_to(round, dst), round->ex), SA2A_AGAIN);
    } while (poll_room(round, dst, 5) == SA2A_OK);
}

WORLD_TEST(streaming, every_way_to_insert_is_refused_and_resumed_with_nothing_lost, .n_ranks = 2,
           SMALL_BUDGET)
{
    for (way_t way = WAY_COPY; way <= WAY_MIXED; way++) {
        load_t load = {.round = way, .n_chunks = 300, .len = 200 * KIB, .ragged = true, .way = way};
        round_t *round = round_open(self->comm, streamed(round_ring(self->comm, load)));
        fill_window(round, 1 - self->rank);
        rank_barrier(self);
        round_complete(round);
    }
    sa2a_comm_counters_t counters = counters_of(self->comm);
    CHECK_LE(WAY_MIXED + 1, counters.stalls);
    CHECK(counters.stall_ns > 0);
}

WORLD_TEST(streaming, a_refusal_sends_everything_that_was_accepted, .n_ranks = 2, SMALL_BUDGET)
{
    const way_t ways[] = {WAY_COPY, WAY_WRITER};
    size_t *n_accepted = self->shared;
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        load_t load = {.round = i, .n_chunks = 20000, .len = 100, .way = ways[i]};
        round_t *round = round_open(self->comm, streamed(round_fan_in(self->comm, 1, load)));
        if (self->rank == 0) {
            CHECK_STATUS(flow_send(&round->out[0], round->ex), SA2A_AGAIN);
            *n_accepted = round->out[0].n_done;
            CHECK(*n_accepted > 0);
        }
        rank_barrier(self);
        while (self->rank == 1 && round->in[0].n_done < *n_accepted)
            CHECK_OK(round_take(round, 0, PATIENCE, NULL));
        rank_barrier(self);
        round_complete(round);
    }
}

WORLD_TEST(streaming, chunks_larger_than_the_budget_pass_one_by_one, .n_ranks = 2, SMALL_BUDGET)
{
    const size_t lens[] = {3 * MIB, 8, 2 * MIB, 2 * MIB, 0};
    load_t load = {.n_chunks = COUNT_OF(lens), .lens = lens, .way = WAY_MIXED};
    round_run(self->comm, streamed(round_all_to_all(self->comm, load)));
}

WORLD_TEST(streaming, a_full_edge_holds_up_no_other_edge_or_exchange, .n_ranks = 3, SMALL_BUDGET)
{
    round_spec_t spec = {.load = {.n_chunks = 300, .len = 10 * KIB}};
    if (self->rank == 0)
        spec.dsts = PEERS(1, 2);
    else
        spec.srcs = PEERS(0);
    round_t *round = round_open(self->comm, streamed(spec));
    if (self->rank == 0) {
        fill_window(round, 1);
        while (flow_send(round_to(round, 2), round->ex) == SA2A_AGAIN)
            CHECK_OK(poll_room(round, 2, PATIENCE));
        CHECK_OK(sa2a_insert_finished_for(round->ex, 2));
    } else if (self->rank == 2) {
        round_drain(round, 0);
    }

    round_spec_t other = streamed(round_ring(self->comm, spec.load));
    other.params.op_id = 1;
    round_run(self->comm, other);
    round_complete(round);
}

WORLD_TEST(streaming, a_cancel_frees_a_sender_that_waits_for_room, .n_ranks = 2, SMALL_BUDGET)
{
    round_spec_t spec =
        streamed(round_fan_in(self->comm, 1, (load_t){.n_chunks = 100, .len = 30 * KIB}));
    for (; spec.load.round < 3; spec.load.round++) {
        round_t *round = round_open(self->comm, spec);
        if (self->rank == 0)
            fill_window(round, 1);
        rank_barrier(self);
        if (self->rank == 0) {
            round_expect_failure(round, SA2A_ERR_CANCELLED, 1);
            CHECK_STATUS(flow_send(&round->out[0], round->ex), SA2A_ERR_CANCELLED);
        }
        round_destroy(round);
    }
    /* This would starve if the cancelled rounds had kept their credit. */
    round_run(self->comm, spec);
}

WORLD_TEST(streaming, a_wait_that_needs_extraction_says_so, .n_ranks = 2, SMALL_BUDGET)
{
    load_t load = {.n_chunks = 100, .len = 40 * KIB};
    round_t *round = round_open(self->comm, streamed(round_ring(self->comm, load)));
    uint32_t events = 0;
    fill_window(round, 1 - self->rank);
    CHECK_OK(sa2a_exchange_poll(round->ex, SA2A_READABLE, SA2A_ANY_PEER, SA2A_ANY_PEER, PATIENCE,
                                &events));
    CHECK_STATUS(sa2a_wait(round->ex, 1), SA2A_TIMEOUT);
    CHECK_HAS(sa2a_last_error()->text, "extract to make room");
    rank_barrier(self);
    round_complete(round);
}
