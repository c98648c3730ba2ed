/* Discarding, closing and a pass cost what they touch, however much else is or was open. */
#include "api/handles.h"
#include "limits/neighbours.h"
#include "limits/steps.h"
#include "support/counters.h"

#include <poll.h>
#include <sys/mman.h>

enum { FEW = 16, MANY = 512, FEW_NEIGHBOURS = 6, MANY_NEIGHBOURS = 48 };

static sa2a_comm_t *comms[MANY];

static void compare(void (*body)(int size), int few, int many, int most_percent)
{
    int few_steps = steps_count(body, few);
    CHECK_LE(steps_count(body, many), few_steps * most_percent / 100);
}

static void open_loopback(int n_ranks)
{
    sa2a_comm_params_t params = {sizeof(params), .progress = SA2A_PROGRESS_CALLER};
    CHECK_OK(sa2a_comm_create_loopback(&params, n_ranks, comms));
}

static sa2a_exchange_t *send_to(int src, int dst, uint64_t op_id, uint32_t flags)
{
    sa2a_exchange_params_t params = {sizeof(params), op_id, .dsts = &dst, .n_dsts = 1,
                                     .flags = flags};
    sa2a_exchange_t *ex;
    CHECK_OK(sa2a_exchange_create(comms[src], &params, &ex));
    CHECK_OK(sa2a_insert(ex, dst, NULL, 0, &op_id, sizeof(op_id)));
    CHECK_OK(sa2a_flush(ex));
    return ex;
}

/* ---- Discarding ---- */

/* Each query has a wide range of op ids. In it, rank 1 has an edge and a discovery that it never
 * opened, and a live exchange. */
static void discard_one_query(int n_queries)
{
    const uint64_t width = UINT64_C(1) << 32;
    open_loopback(2);
    sa2a_exchange_t *sending[2] = {NULL};
    for (uint64_t first = 0; first < (uint64_t)n_queries * width; first += width) {
        sending[0] = send_to(0, 1, first, 0);
        sending[1] = send_to(0, 1, first + 1, SA2A_DISCOVER);
        sa2a_exchange_params_t params = {sizeof(params), first + 2, .srcs = &(int){0}, .n_srcs = 1};
        CHECK_OK(sa2a_exchange_create(comms[1], &params, &(sa2a_exchange_t *){NULL}));
    }
    CHECK_OK(sa2a_comm_discard(comms[1], 0, width - 1));

    uint64_t last = (uint64_t)n_queries * width - 1;
    steps_mark();
    CHECK_OK(sa2a_comm_discard(comms[1], last - width + 1, last));
    for (int i = 0; i < 2; i++)
        CHECK_EQ(sa2a_exchange_status(sending[i], NULL), SA2A_ERR_CANCELLED);
    steps_mark();
}

Test(costs, a_discard_does_not_visit_other_op_ids)
{
    compare(discard_one_query, FEW, MANY, 150);
}

Test(costs, a_discard_frees_what_a_cancelled_exchange_of_an_earlier_one_left)
{
    open_loopback(2);
    sa2a_exchange_params_t params = {sizeof(params), 7, .srcs = &(int){0}, .n_srcs = 1};
    sa2a_exchange_t *ex;
    for (int i = 0; i < 2; i++) {
        CHECK_OK(sa2a_exchange_create(comms[1], &params, &ex));
        if (i == 1)
            CHECK_OK(sa2a_comm_discard(comms[1], 7, 7));
        sa2a_exchange_destroy(ex);
    }
    CHECK(!sa2a_list_empty(&comms[1]->coll.receivers.all));
    CHECK_OK(sa2a_comm_discard(comms[1], 100, 100));
    CHECK(sa2a_list_empty(&comms[1]->coll.receivers.all));
    neighbours_close(2, comms);
}

/* ---- Closing ---- */

static void close_one_rank(int n_ranks)
{
    open_loopback(n_ranks);
    sa2a_exchange_destroy(send_to(0, 1, 0, 0));
    CHECK_OK(sa2a_comm_close(comms[2], 0));
    steps_mark();
    CHECK_OK(sa2a_comm_close(comms[0], 0));
    steps_mark();
}

Test(costs, closing_does_not_visit_ranks_that_were_never_met)
{
    compare(close_one_rank, FEW, MANY, 120);
}

/* ---- A pass ---- */

/* Rank 0 exchanges with every other rank, and then with none for long enough to park their
 * rings. */
static void fall_quiet(void)
{
    for (int peer = 1; peer < sa2a_comm_size(comms[0]); peer++)
        neighbours_exchange(comms, peer, 8);
    for (int i = 0; i < 40000; i++)
        CHECK_OK(sa2a_comm_progress(comms[0]));
}

static void make_passes(int n_ranks)
{
    neighbours_open((sa2a_comm_params_t){0}, n_ranks, comms);
    fall_quiet();
    static const uint64_t frozen_ns; /* so that no slow poll comes between the marks */
    comms[0]->engine->virtual_now_ns = &frozen_ns;
    comms[0]->engine->slow_poll_due_ns = 1;
    steps_mark();
    for (int i = 0; i < 32; i++)
        sa2a_engine_assist(comms[0]->engine);
    steps_mark();
}

Test(costs, a_pass_does_not_visit_neighbours_that_have_fallen_quiet)
{
    compare(make_passes, FEW_NEIGHBOURS, MANY_NEIGHBOURS, 110);
}

Test(costs, a_quiet_neighbour_is_heard_again)
{
    enum { N_RANKS = 8 };
    neighbours_open((sa2a_comm_params_t){0}, N_RANKS, comms);
    neighbours_exchange(comms, 1, MIB);

    /* Rank 1 keeps a loan until its ring is parked, and the release rings no doorbell. */
    round_t *rounds[2];
    sa2a_batch_t *kept[2];
    for (int i = 0; i < 2; i++) {
        neighbours_begin(comms, 1, MIB, rounds);
        round_send(rounds[0]);
        AWAIT(!neighbours_step(rounds[0]) && round_take(rounds[1], 0, 0, &kept[i]) == SA2A_OK);
        neighbours_finish(rounds);
    }
    fall_quiet();
    uint64_t lent = sa2a_context_lent(comms[0]->ctx).now;
    CHECK_LE(2 * MIB, lent);
    sa2a_batch_release(kept[0]);
    CHECK_LE(counters_of(comms[0]).lent_bytes, lent - MIB);
    fall_quiet();
    sa2a_batch_release(kept[1]);
    for (int i = 0; i < 100; i++)
        CHECK_OK(sa2a_comm_progress(comms[0]));
    CHECK_EQ(sa2a_context_lent(comms[0]->ctx).now, 0);

    /* Rank 0 makes too few passes for a patrol to find this one, so the doorbell must. */
    fall_quiet();
    neighbours_begin(comms, 2, 8, rounds);
    round_send(rounds[1]);
    sa2a_engine_enter(comms[0]->engine);
    sa2a_engine_catch_up(comms[0]->engine);
    sa2a_engine_leave(comms[0]->engine);
    CHECK_OK(round_take(rounds[0], 2, 0, NULL));
    neighbours_finish(rounds);
    neighbours_close(N_RANKS, comms);
}

/* Records are handled in order, and the one from the network rings no doorbell either. */
Test(costs, a_release_in_a_parked_ring_does_not_hold_up_a_copied_chunk)
{
    enum { N_RANKS = 8, LIMIT = 64 * KIB };
    static const char too_large_to_lend[LIMIT * 5 / 8];
    const sa2a_setting_t never_idle = {"SA2A_IDLE_TRIM_MS", "3600000"}; /* fading polls all rings */
    neighbours_open(
        (sa2a_comm_params_t){.memory_limit = LIMIT, .settings = &never_idle, .n_settings = 1},
        N_RANKS, comms);
    neighbours_exchange(comms, 1, sizeof(too_large_to_lend));
    neighbours_exchange(comms, 1, 4 * KIB);

    round_t *rounds[2];
    sa2a_batch_t *batch;
    neighbours_begin(comms, 1, 4 * KIB, rounds);
    round_send(rounds[0]);
    AWAIT(!neighbours_step(rounds[0]) && round_take(rounds[1], 0, 0, &batch) == SA2A_OK);
    neighbours_finish(rounds);
    fall_quiet();
    CHECK_LE(4 * KIB, sa2a_context_lent(comms[0]->ctx).now);

    sa2a_exchange_t *in, *out;
    sa2a_exchange_params_t params = {sizeof(params), 9, .srcs = &(int){1}, .n_srcs = 1};
    CHECK_OK(sa2a_exchange_create(comms[0], &params, &in));
    params = (sa2a_exchange_params_t){sizeof(params), 9, .dsts = &(int){0}, .n_dsts = 1};
    CHECK_OK(sa2a_exchange_create(comms[1], &params, &out));
    sa2a_batch_release(batch);
    CHECK_OK(sa2a_insert(out, 0, NULL, 0, too_large_to_lend, sizeof(too_large_to_lend)));
    CHECK_OK(sa2a_flush(out));

    /* Rank 0 makes a pass only when it is woken, as an event loop or a progress thread does. */
    struct pollfd loop = {.events = POLLIN};
    sa2a_exchange_t *ready = NULL;
    CHECK_OK(sa2a_comm_fd(comms[0], &loop.fd));
    while (sa2a_comm_next_ready(comms[0], 0, &ready, &(uint32_t){0}) != SA2A_OK)
        CHECK_EQ(poll(&loop, 1, PATIENCE), 1);
    CHECK(ready == in);
    sa2a_exchange_destroy(in);
    sa2a_exchange_destroy(out);
    neighbours_close(N_RANKS, comms);
}

/* ---- Giving pages back ---- */

static sa2a_lock_t *watched_lock;
static size_t punched_bytes[2]; /* by whether the lock was held */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(madvise) __wrap_madvise, __real_madvise;

int __wrap_madvise(void *data, size_t len, int advice)
{
    if (watched_lock != NULL && advice == MADV_DONTNEED)
        punched_bytes[watched_lock->held] += len;
    return __real_madvise(data, len, advice);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

Test(costs, pages_go_back_while_the_lock_is_free)
{
    sa2a_comm_params_t params = {sizeof(params), .progress = SA2A_PROGRESS_CALLER,
                                 .memory_limit = 4 * MIB};
    CHECK_OK(sa2a_comm_create_loopback(&params, 1, comms));
    watched_lock = &comms[0]->engine->lock;
    sa2a_buffer_t *buffer;
    CHECK_OK(sa2a_buffer_alloc(comms[0], 16 * MIB, &buffer));
    sa2a_buffer_release(buffer);
    CHECK_LE(12 * MIB, punched_bytes[false]);
    CHECK_OK(sa2a_comm_trim(comms[0]));
    CHECK(punched_bytes[false] >= 16 * MIB && punched_bytes[true] == 0);
    watched_lock = NULL;
    CHECK_OK(sa2a_comm_close(comms[0], PATIENCE));
}
