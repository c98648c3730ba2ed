/* The completion callback: when it runs, on which thread, and what it may do. */
#include "support/crew.h"
#include "support/round.h"

#include <stdatomic.h>

static const load_t SOME = {.n_chunks = 3, .len = 40 * KIB};

typedef struct witness {
    rank_t *self;
    atomic_int n_calls;
    _Atomic sa2a_status_t status;
} witness_t;

static void record(sa2a_exchange_t *ex, sa2a_status_t status, void *user)
{
    witness_t *witness = user;
    CHECK(sa2a_exchange_user(ex) == user);
    CHECK(sa2a_exchange_status(ex, NULL) == status);
    witness->status = status;
    witness->n_calls++;
}

static round_t *open_watched(witness_t *witness, sa2a_done_fn done)
{
    round_spec_t spec = round_ring(witness->self->comm, SOME);
    spec.params.done = done;
    spec.params.user = witness;
    return round_open(witness->self->comm, spec);
}

WORLD_TEST(callbacks, runs_once_and_before_the_wait_returns, .n_ranks = 2)
{
    for (int i = 0; i < 50; i++) {
        witness_t witness = {.self = self};
        round_t *round = open_watched(&witness, record);
        CHECK_EQ(witness.n_calls, 0);
        round_send(round);
        CHECK_OK(sa2a_wait(round->ex, PATIENCE));
        CHECK_EQ(witness.n_calls, 1);
        CHECK_OK(witness.status);
        sa2a_exchange_cancel(round->ex, NULL);
        round_complete(round);
        CHECK_EQ(witness.n_calls, 1);
    }
}

WORLD_TEST(callbacks, the_thread_runs_it_with_no_call_from_the_user, .n_ranks = 2,
           .params.progress = SA2A_PROGRESS_THREAD)
{
    witness_t witness = {.self = self};
    round_t *round = open_watched(&witness, record);
    round_send(round);
    AWAIT(witness.n_calls == 1);
    round_complete(round);
}

WORLD_TEST(callbacks, gets_the_failure_on_both_ends, .n_ranks = 2)
{
    witness_t witness = {.self = self};
    round_t *round = open_watched(&witness, record);
    if (self->rank == 1)
        round_expect_failure(round, SA2A_ERR_CANCELLED, 0);
    round_destroy(round);
    CHECK_EQ(witness.n_calls, 1);
    CHECK_EQ(witness.status, SA2A_ERR_CANCELLED);
}

static void use_the_communicator(void *comm, int thread)
{
    (void)thread;
    round_destroy(round_open(comm, (round_spec_t){.params.op_id = 99}));
}

/* A lock that its holder may take again would go unnoticed, so another thread makes the calls. */
static void call_from_another_thread(sa2a_exchange_t *ex, sa2a_status_t status, void *user)
{
    witness_t *witness = user;
    crew_join(crew_start(witness->self, 1, use_the_communicator, witness->self->comm));
    record(ex, status, user);
}

WORLD_TEST(callbacks, runs_with_no_lock_held, .n_ranks = 2)
{
    witness_t witness = {.self = self};
    round_complete(open_watched(&witness, call_from_another_thread));
    CHECK_EQ(witness.n_calls, 1);
}

static void try_to_close(sa2a_exchange_t *ex, sa2a_status_t status, void *user)
{
    witness_t *witness = user;
    CHECK_STATUS(sa2a_comm_close(witness->self->comm, 0), SA2A_ERR_STATE);
    record(ex, status, user);
}

WORLD_TEST(callbacks, may_not_close_the_communicator, .n_ranks = 1)
{
    witness_t witness = {.self = self};
    round_complete(open_watched(&witness, try_to_close));
    CHECK_EQ(witness.n_calls, 1);
}

static void try_to_close_on_release(void *arg, void *data, size_t len)
{
    (void)data, (void)len;
    witness_t *witness = arg;
    CHECK_STATUS(sa2a_comm_close(witness->self->comm, 0), SA2A_ERR_STATE);
    witness->n_calls++;
}

/* The small payload is copied, and so released inside the insert. */
WORLD_TEST(callbacks, nor_may_a_release_whenever_it_runs, .n_ranks = 1)
{
    static char payload[MIB];
    const size_t lens[] = {1, sizeof(payload)};
    witness_t witness = {.self = self};
    round_t *round = round_open(self->comm, round_ring(self->comm, SOME));
    for (size_t i = 0; i < COUNT_OF(lens); i++)
        CHECK_OK(sa2a_insert_wrapped(round->ex, 0, NULL, 0, payload, lens[i],
                                     try_to_close_on_release, &witness));
    round_destroy(round);
    AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK && witness.n_calls == COUNT_OF(lens));
}

typedef struct relay {
    sa2a_exchange_t *ex;
    int n_left, depth;
} relay_t;

static void wrap_the_next(void *arg, void *data, size_t len)
{
    relay_t *relay = arg;
    CHECK_EQ(++relay->depth, 1);
    if (relay->n_left > 1)
        CHECK_OK(sa2a_insert_wrapped(relay->ex, 0, NULL, 0, data, len, wrap_the_next, relay));
    relay->depth--;
    relay->n_left--;
}

WORLD_TEST(callbacks, a_release_may_insert_and_does_not_nest, .n_ranks = 1)
{
    if (self->has_thread)
        skip_test(SKIP_INAPPLICABLE, "a progress thread may run the next release beside this one");
    static char payload[1];
    round_t *round = round_open(self->comm, round_ring(self->comm, SOME));
    relay_t relay = {round->ex, 100};
    CHECK_OK(sa2a_insert_wrapped(round->ex, 0, NULL, 0, payload, 1, wrap_the_next, &relay));
    CHECK_EQ(relay.n_left, 0);
    round_destroy(round);
}

enum { CHAIN_LENGTH = 30 };

typedef struct chain {
    sa2a_comm_t *comm;
    round_t *round;
    atomic_uint n_done;
} chain_t;

static void continue_chain(sa2a_exchange_t *ex, sa2a_status_t status, void *user);

static void start_link(chain_t *chain)
{
    round_spec_t spec = round_ring(chain->comm, SOME);
    spec.load.round = chain->n_done;
    spec.params.done = continue_chain;
    spec.params.user = chain;
    chain->round = round_open(chain->comm, spec);
    CHECK(round_offer(chain->round));
    /* Not round_send(): the callback may have freed the round by the time this call returns. */
    chain->round->finished = true;
    CHECK_OK(sa2a_insert_finished(chain->round->ex));
}

static void continue_chain(sa2a_exchange_t *ex, sa2a_status_t status, void *user)
{
    chain_t *chain = user;
    CHECK(ex == chain->round->ex && status == SA2A_OK);
    CHECK(round_step(chain->round));
    CHECK(chain->round->in[0].ended);
    round_destroy(chain->round);
    if (++chain->n_done < CHAIN_LENGTH)
        start_link(chain);
}

WORLD_TEST(callbacks, may_extract_destroy_and_start_the_next_round, .n_ranks = 3)
{
    chain_t chain = {.comm = self->comm};
    start_link(&chain);
    AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK && chain.n_done == CHAIN_LENGTH);
}
