/* Cost follows a rank's neighbours, not the size or the age of the job. One thread drives all. */
#include "support/counters.h"
#include "support/resident.h"
#include "support/round.h"

#include <malloc.h>
#include <sys/resource.h>

/* The messages and the pool of the busiest rank, and the heap of the average one. */
typedef struct cost {
    uint64_t messages;
    uint64_t pool_bytes;
    uint64_t heap_bytes;
} cost_t;

static size_t heap_in_use(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static void create_job(int n_ranks, sa2a_comm_t **comms)
{
    /* The usual limit, which one descriptor for each rank would exceed. */
    struct rlimit descriptors;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &descriptors), 0);
    if (descriptors.rlim_cur > 1024)
        descriptors.rlim_cur = 1024;
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &descriptors), 0);

    sa2a_comm_params_t params = {.struct_size = sizeof(params), .progress = SA2A_PROGRESS_CALLER};
    CHECK_OK(sa2a_comm_create_loopback(&params, n_ranks, comms));
}

enum { FEW = 64, MANY = 1024 };

static cost_t cost_of_ring(int n_ranks, uint32_t flags)
{
    sa2a_comm_t *comms[MANY];
    round_t *rounds[MANY];
    size_t heap_before = heap_in_use();
    create_job(n_ranks, comms);
    for (int i = 0; i < n_ranks; i++) {
        round_spec_t spec = round_ring(comms[i], (load_t){.n_chunks = 1, .len = 8 * KIB});
        spec.params.flags = flags;
        rounds[i] = round_open(comms[i], spec);

        /* One chunk is flushed alone, or the clock would decide how many messages it takes. */
        round_send_unfinished(rounds[i]);
        round_send(rounds[i]);
    }
    for (int i = 0; i < n_ranks; i++)
        CHECK_OK(sa2a_wait(rounds[i]->ex, PATIENCE));

    cost_t cost = {0};
    if (RESIDENT_IS_MEANINGFUL)
        cost.heap_bytes = (heap_in_use() - heap_before) / (size_t)n_ranks - sizeof(round_t);
    for (int i = 0; i < n_ranks; i++) {
        round_complete(rounds[i]);
        sa2a_peer_counters_t all = counters_with(comms[i], SA2A_ANY_PEER);
        cost.messages = larger(cost.messages, all.messages_sent + all.messages_received);
        cost.pool_bytes = larger(cost.pool_bytes, counters_of(comms[i]).pool_bytes_peak);
    }
    for (int i = 0; i < n_ranks; i++)
        CHECK_OK(sa2a_comm_close(comms[i], PATIENCE));
    return cost;
}

/* Under a sanitizer both heaps count as 0. */
static void compare_rings(uint32_t flags, uint64_t most_percent)
{
    cost_t few = cost_of_ring(FEW, flags);
    cost_t many = cost_of_ring(MANY, flags);
    CHECK(few.messages > 0 && few.pool_bytes > 0);
    CHECK(few.heap_bytes > 0 || !RESIDENT_IS_MEANINGFUL);
    CHECK_LE(many.messages, few.messages * most_percent / 100);
    CHECK_LE(many.pool_bytes, few.pool_bytes * most_percent / 100);
    CHECK_LE(many.heap_bytes, few.heap_bytes * most_percent / 100);
}

Test(scale, a_declared_ring_costs_a_rank_the_same_at_1024_as_at_64)
{
    compare_rings(0, 120);
    compare_rings(SA2A_STREAMING, 120);
}

/* The logarithm grows from 6 to 10, and the job sixteenfold. */
Test(scale, discovery_costs_a_rank_the_logarithm_of_the_job)
{
    compare_rings(SA2A_DISCOVER, 200);
    compare_rings(SA2A_DISCOVER | SA2A_STREAMING, 200);
}

/* Calls the library directly: the harness's rounds would take most of the time. */
static void pass_op_id(sa2a_comm_t *const comms[2], uint64_t op_id, int timeout_ms)
{
    const int ranks[] = {0, 1};
    sa2a_exchange_params_t send = {sizeof(send), op_id, .dsts = &ranks[1], .n_dsts = 1};
    sa2a_exchange_params_t receive = {sizeof(receive), op_id, .srcs = &ranks[0], .n_srcs = 1};
    sa2a_exchange_t *ends[2];
    /* Which end opens first alternates, since each leaves other state at the receiver. */
    for (uint64_t i = op_id; i < op_id + 2; i++) {
        CHECK_OK(sa2a_exchange_create(comms[i % 2], i % 2 == 0 ? &send : &receive, &ends[i % 2]));
        if (i % 2 == 0)
            CHECK_OK(sa2a_insert(ends[0], 1, NULL, 0, &op_id, sizeof(op_id)));
        CHECK_OK(sa2a_insert_finished(ends[i % 2]));
        CHECK_OK(sa2a_comm_progress(comms[1]));
    }
    for (size_t i = 0; i < 2; i++) {
        CHECK_OK(sa2a_wait(ends[i], timeout_ms));
        sa2a_exchange_destroy(ends[i]);
    }
}

Test(scale, ten_million_op_ids_do_not_grow_memory)
{
    if (!RESIDENT_IS_MEANINGFUL)
        skip_test(SKIP_INAPPLICABLE, "a sanitizer hides what the library holds");
    enum { WARM_UP = 10000, N_IDS = 10000000 };
    sa2a_comm_t *comms[2];
    create_job(2, comms);
    const int patience_ms = PATIENCE;
    size_t heap_before = 0;
    size_t resident_before = 0;
    for (uint64_t i = 0; i < WARM_UP + N_IDS; i++) {
        if (i == WARM_UP) {
            heap_before = heap_in_use();
            resident_before = resident_bytes();
        }
        pass_op_id(comms, i * 1000003, patience_ms);
    }
    CHECK_EQ(counters_with(comms[1], 0).chunks_received, WARM_UP + N_IDS);
    CHECK_LE(heap_in_use(), heap_before + 64 * KIB);
    CHECK_LE(resident_bytes(), resident_before + MIB);
    for (size_t i = 0; i < 2; i++)
        CHECK_OK(sa2a_comm_close(comms[i], PATIENCE));
}
