/* Pushing items, waiting on several exchanges, and the idle function. */
#include "support/round.h"

#include <sa2a/items.h>
#include <stdatomic.h>

typedef struct item {
    uint32_t src, dst, number;
} item_t;

static sa2a_exchange_t *open_exchange(const rank_t *self, uint64_t op_id, uint32_t flags)
{
    static const int ranks[] = {0, 1, 2, 3, 4, 5};
    size_t n = flags & SA2A_DISCOVER ? 0 : (size_t)self->n_ranks;
    sa2a_exchange_params_t params = {sizeof(params), op_id, ranks, n, ranks, n, flags};
    sa2a_exchange_t *ex;
    CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
    return ex;
}

static void complete(sa2a_exchange_t *ex)
{
    CHECK_OK(sa2a_wait(ex, PATIENCE));
    sa2a_exchange_destroy(ex);
}

/* Checks each source's items against its count in `n_read`. Returns why it stopped. */
static sa2a_status_t read_items(const rank_t *self, sa2a_exchange_t *ex, int timeout_ms,
                                uint32_t *n_read)
{
    sa2a_batch_t *batch;
    sa2a_status_t status;
    while ((status = sa2a_extract(ex, SA2A_ANY_SOURCE, timeout_ms, &batch)) == SA2A_OK) {
        uint32_t src = (uint32_t)sa2a_batch_source(batch);
        const void *array;
        for (size_t n; sa2a_batch_next_items(batch, sizeof(item_t), &array, &n) == SA2A_OK;) {
            for (const item_t *item = array; n-- > 0; item++)
                CHECK(item->src == src && item->dst == (uint32_t)self->rank &&
                      item->number == n_read[src]++);
        }
        sa2a_batch_release(batch);
    }
    return status;
}

/* Returns how often a push was refused. */
static size_t push_to_all(const rank_t *self, uint32_t flags, uint32_t n_items)
{
    sa2a_exchange_t *ex = open_exchange(self, 0, flags);
    sa2a_pusher_t *pusher;
    uint32_t n_read[WORLD_MAX_RANKS] = {0}, events;
    size_t n_refused = 0;
    CHECK_OK(sa2a_pusher_open(ex, sizeof(item_t), &pusher));
    for (uint32_t number = 0; number < n_items; number++) {
        for (int dst = 0; dst < self->n_ranks; dst++) {
            item_t item = {(uint32_t)self->rank, (uint32_t)dst, number};
            sa2a_status_t status;
            while ((status = sa2a_push(pusher, dst, &item, sizeof(item))) == SA2A_AGAIN) {
                n_refused++;
                CHECK_OK(sa2a_exchange_poll(ex, SA2A_READABLE | SA2A_WRITABLE, SA2A_ANY_PEER, dst,
                                            PATIENCE, &events));
                read_items(self, ex, 0, n_read);
            }
            CHECK_OK(status);
        }
        if (number == 100)
            CHECK_OK(sa2a_pusher_flush(pusher));
    }
    CHECK_OK(sa2a_pusher_close(pusher));
    CHECK_OK(sa2a_insert_finished(ex));
    CHECK_STATUS(read_items(self, ex, PATIENCE, n_read), SA2A_END);
    for (int src = 0; src < self->n_ranks; src++)
        CHECK_EQ(n_read[src], n_items);
    complete(ex);
    return n_refused;
}

WORLD_TEST(items, arrive_whole_and_in_order_in_every_mode, .n_ranks = 6)
{
    push_to_all(self, 0, 0);
    push_to_all(self, 0, 1);
    push_to_all(self, SA2A_DISCOVER, 1000);
    push_to_all(self, SA2A_STREAMING, 1000);
}

WORLD_TEST(items, stream_past_the_memory_limit, .n_ranks = 3, .params.memory_limit = 64 * KIB)
{
    CHECK(push_to_all(self, SA2A_STREAMING | SA2A_DISCOVER, 5000) > 0);
}

WORLD_TEST(items, of_every_size_are_checked_at_each_push, .n_ranks = 1)
{
    static const size_t sizes[] = {1, SA2A_PUSH_INLINE_MAX, SA2A_PUSH_INLINE_MAX + 1,
                                   SA2A_MAX_ITEM_SIZE};
    static uint8_t item[SA2A_MAX_ITEM_SIZE + 1];
    enum { N_ITEMS = 5 };
    for (const size_t *size = sizes; size < sizes + sizeof(sizes) / sizeof(*sizes); size++) {
        sa2a_exchange_t *ex = open_exchange(self, 0, 0);
        sa2a_pusher_t *pusher;
        CHECK_OK(sa2a_pusher_open(ex, *size, &pusher));
        for (int i = 0; i < N_ITEMS; i++) {
            CHECK_OK(sa2a_push(pusher, 0, memset(item, i, *size), *size));
            CHECK_INVALID(sa2a_push(pusher, 0, item, *size - 1));
            CHECK_INVALID(sa2a_push(pusher, 0, item, *size + 1));
            CHECK_INVALID(sa2a_push(pusher, self->n_ranks, item, *size));
        }
        CHECK_OK(sa2a_pusher_close(pusher));
        CHECK_OK(sa2a_insert_finished(ex));

        int n_read = 0;
        for (sa2a_batch_t *batch; sa2a_extract(ex, 0, PATIENCE, &batch) == SA2A_OK;) {
            const void *array;
            for (size_t n; sa2a_batch_next_items(batch, *size, &array, &n) == SA2A_OK;) {
                for (const uint8_t *next = array; n-- > 0; next += *size)
                    CHECK(memcmp(next, memset(item, n_read++, *size), *size) == 0);
            }
            sa2a_batch_release(batch);
        }
        CHECK_EQ(n_read, N_ITEMS);
        complete(ex);
    }
}

WORLD_TEST(items, flushes_misuse_and_failure, .n_ranks = 1)
{
    sa2a_exchange_t *ex = open_exchange(self, 0, 0);
    sa2a_pusher_t *pusher, *left_open;
    uint64_t word = 5;
    CHECK_INVALID(sa2a_pusher_open(ex, 0, &pusher));
    CHECK_INVALID(sa2a_pusher_open(ex, SA2A_MAX_ITEM_SIZE + 1, &pusher));
    CHECK_OK(sa2a_pusher_open(ex, sizeof(word), &pusher));
    CHECK_OK(sa2a_pusher_open(ex, sizeof(word), &left_open));
    CHECK_OK(sa2a_push(pusher, 0, &word, sizeof(word)));
    CHECK_INVALID(sa2a_push(pusher, 0, &word, sizeof(uint32_t)));
    CHECK_INVALID(sa2a_push(pusher, 4, &word, sizeof(word)));
    CHECK_INVALID(sa2a_push(pusher, -4, &word, sizeof(word)));
    CHECK_STATUS(sa2a_insert_finished(ex), SA2A_ERR_STATE);

    sa2a_batch_t *batch;
    const void *items;
    size_t n;
    CHECK_OK(sa2a_pusher_flush(pusher));
    CHECK_OK(sa2a_extract(ex, 0, PATIENCE, &batch));
    CHECK_STATUS(sa2a_batch_next_items(batch, sizeof(uint32_t), &items, &n), SA2A_ERR_MISMATCH);
    CHECK_STATUS(sa2a_batch_next_items(batch, sizeof(word), &items, &n), SA2A_END);
    sa2a_batch_release(batch);

    CHECK_OK(sa2a_push(left_open, 0, &word, sizeof(word)));
    sa2a_exchange_cancel(ex, NULL);
    sa2a_status_t status = SA2A_OK;
    for (size_t i = 0; i < MIB && status == SA2A_OK; i++)
        status = sa2a_push(pusher, 0, &word, sizeof(word));
    CHECK_STATUS(status, SA2A_ERR_CANCELLED);
    CHECK_STATUS(sa2a_pusher_close(pusher), SA2A_ERR_CANCELLED);
    sa2a_exchange_destroy(ex);
}

WORLD_TEST(items, a_dead_destination_fails_the_pushes, .n_ranks = 2, .needs_processes = true)
{
    sa2a_exchange_t *ex = open_exchange(self, 0, SA2A_STREAMING);
    sa2a_pusher_t *pusher;
    CHECK_OK(sa2a_pusher_open(ex, 1, &pusher));
    CHECK_OK(sa2a_push(pusher, 1, "x", 1));
    rank_barrier(self);
    if (self->rank == 1)
        rank_kill(1);
    CHECK_STATUS(sa2a_wait(ex, PATIENCE), SA2A_ERR_PEER);
    CHECK_STATUS(sa2a_pusher_flush(pusher), SA2A_ERR_PEER);
    CHECK_STATUS(sa2a_push(pusher, 1, "x", 1), SA2A_ERR_PEER);
    sa2a_exchange_destroy(ex);
}

/* ---- Requests and replies, with the loop of docs/threads.md ---- */

typedef struct service {
    sa2a_exchange_t *requests, *replies;
    size_t n_replies;
} service_t;

static sa2a_status_t take_replies(service_t *service, int timeout_ms)
{
    sa2a_batch_t *batch;
    sa2a_status_t status;
    while ((status = sa2a_extract(service->replies, SA2A_ANY_SOURCE, timeout_ms, &batch)) ==
           SA2A_OK) {
        service->n_replies += sa2a_batch_count(batch);
        sa2a_batch_release(batch);
    }
    return status;
}

static sa2a_status_t serve(service_t *service)
{
    static const char reply[4 * KIB];
    sa2a_batch_t *batch;
    sa2a_status_t status;
    while ((status = sa2a_extract(service->requests, SA2A_ANY_SOURCE, 0, &batch)) == SA2A_OK) {
        int src = sa2a_batch_source(batch);
        for (size_t i = 0; i < sa2a_batch_count(batch); i++) {
            sa2a_poll_entry_t room = {service->replies, SA2A_READABLE | SA2A_WRITABLE,
                                      SA2A_ANY_PEER, src};
            while (sa2a_insert(service->replies, src, NULL, 0, reply, sizeof(reply)) ==
                   SA2A_AGAIN) {
                CHECK_OK(sa2a_poll(&room, 1, PATIENCE));
                take_replies(service, 0);
            }
        }
        sa2a_batch_release(batch);
    }
    take_replies(service, 0);
    return status;
}

static void wait_for_both(const service_t *service, uint32_t events, int dst)
{
    sa2a_poll_entry_t both[] = {{service->requests, SA2A_READABLE | events, SA2A_ANY_PEER, dst},
                                {service->replies, SA2A_READABLE, SA2A_ANY_PEER, SA2A_ANY_PEER}};
    CHECK_OK(sa2a_poll(both, 2, PATIENCE));
}

/* Only rank 0 asks, so no request ever arrives to wake it while replies pile up. */
WORLD_TEST(polling, requests_and_replies_do_not_deadlock, .n_ranks = 3,
           .params.memory_limit = 256 * KIB)
{
    static const char request[512];
    for (uint32_t discover = 0; discover <= SA2A_DISCOVER; discover += SA2A_DISCOVER) {
        service_t service = {open_exchange(self, 0, SA2A_STREAMING | discover),
                             open_exchange(self, 1, SA2A_STREAMING | discover)};
        size_t n_requests = self->rank == 0 || discover ? 200 : 0;
        for (size_t i = 0; i < n_requests; i++) {
            int dst = 1 + (int)(i % 2);
            while (sa2a_insert(service.requests, dst, NULL, 0, request, sizeof(request)) ==
                   SA2A_AGAIN) {
                wait_for_both(&service, SA2A_WRITABLE, dst);
                serve(&service);
            }
        }
        CHECK_OK(sa2a_insert_finished(service.requests));
        while (serve(&service) == SA2A_TIMEOUT)
            wait_for_both(&service, 0, SA2A_ANY_PEER);
        CHECK_OK(sa2a_insert_finished(service.replies));
        CHECK_STATUS(take_replies(&service, PATIENCE), SA2A_END);
        CHECK_EQ(service.n_replies, n_requests);
        complete(service.requests);
        complete(service.replies);
    }
}

WORLD_TEST(polling, says_which_exchange_has_events, .n_ranks = 2)
{
    sa2a_exchange_t *quiet = open_exchange(self, 0, 0), *busy = open_exchange(self, 1, 0);
    int peer = 1 - self->rank;
    sa2a_poll_entry_t entries[] = {{NULL, .found = 1},
                                   {quiet, SA2A_READABLE, SA2A_ANY_PEER, SA2A_ANY_PEER},
                                   {busy, SA2A_READABLE, 2, SA2A_ANY_PEER}};
    CHECK_INVALID(sa2a_poll(entries, 1, 0));
    CHECK_INVALID(sa2a_poll(entries, 3, 0));
    entries[2].src = peer;
    CHECK_STATUS(sa2a_poll(entries, 3, 1), SA2A_TIMEOUT);
    CHECK_HAS(sa2a_last_error()->text, "exchange 0 ");
    rank_barrier(self);

    CHECK_OK(sa2a_insert(busy, peer, NULL, 0, "x", 1));
    CHECK_OK(sa2a_poll(entries, 3, PATIENCE));
    CHECK(entries[0].found == 0 && entries[1].found == 0 && entries[2].found == SA2A_READABLE);
    rank_barrier(self);
    if (self->rank == 0)
        sa2a_exchange_cancel(quiet, NULL);
    CHECK_OK(sa2a_poll(entries, 2, PATIENCE));
    CHECK_EQ(entries[1].found, SA2A_DONE);
    sa2a_exchange_destroy(quiet);
    sa2a_exchange_destroy(busy);
}

/* ---- The idle function ---- */

/* Stands for another library's operation, which ends only if the thread that began it drives it. */
static _Thread_local atomic_int *steps_left;
static _Thread_local bool claims_work;

static bool drive(void *arg)
{
    CHECK_THAT(steps_left != NULL, "the idle function ran on a thread that was not waiting");
    CHECK(arg == NULL);
    if (*steps_left > 0)
        --*steps_left;
    return claims_work;
}

/* Rank 0 finishes only once the operations of the others have ended. On loopback the waiters
 * share an engine, so one of them leads and the other follows. */
WORLD_TEST(polling, every_waiter_calls_the_idle_function, .n_ranks = 3, .params.idle = drive,
           .params.spin_us = 1)
{
    for (int round = 0; round < 2; round++) {
        atomic_int *all = (atomic_int *)self->shared + round * self->n_ranks;
        steps_left = &all[self->rank];
        claims_work = round == 1;
        *steps_left = self->rank == 0 ? 0 : 10;
        sa2a_exchange_t *ex = open_exchange(self, 0, 0);
        rank_barrier(self);
        if (self->rank == 0)
            AWAIT(all[1] == 0 && all[2] == 0);
        CHECK_OK(sa2a_insert_finished(ex));
        complete(ex);
    }
}
