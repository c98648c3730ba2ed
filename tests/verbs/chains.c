/* Tests of the verbs core that run on the simulated card and on a real one. */
#include "support/pattern.h"
#include "verbs/host.h"

#include <criterion/criterion.h>
#include <string.h>

enum { GUARD_BYTES = 64, GUARD = 0xa5, N_TRANSFERS = 3 };

/* Each transfer of a chain has regions, and so keys, of its own. */
typedef struct bench {
    rig_memory_t sources[N_TRANSFERS], targets[N_TRANSFERS];
    rig_memory_t counter, fetched;
    uint64_t total;
} bench_t;

/* The first transfer has the size under test. The others differ from it, and from 8. */
static size_t length_of(int transfer, size_t size)
{
    const size_t lengths[N_TRANSFERS] = {size, size / 64 + 11, 3};
    return lengths[transfer];
}

static bench_t bench_open(uint32_t max_message, size_t largest)
{
    rig_open(max_message);
    host_connect(0, 1);
    bench_t bench = {.counter = rig_alloc(sizeof(uint64_t)),
                     .fetched = rig_alloc(sizeof(uint64_t))};
    for (int i = 0; i < N_TRANSFERS; i++) {
        bench.sources[i] = rig_alloc(length_of(i, largest) + GUARD_BYTES);
        bench.targets[i] = rig_alloc(length_of(i, largest) + GUARD_BYTES);
    }
    return bench;
}

static void submit_transfer(const bench_t *bench, int i, sa2a_core_op_t op, size_t len,
                            uint64_t seed)
{
    const rig_memory_t *source = &bench->sources[i], *target = &bench->targets[i];
    pattern_fill(source->bytes, len + GUARD_BYTES, seed);
    memset(target->bytes, GUARD, len + GUARD_BYTES);
    host_submit(0, (sa2a_core_command_t){
                       .op = (uint16_t)op,
                       .conn = 1,
                       .len = (uint32_t)len,
                       .local = op == SA2A_CORE_WRITE ? source->local : target->local,
                       .remote = op == SA2A_CORE_WRITE ? target->remote : source->remote});
}

static void run_chain(bench_t *bench, sa2a_core_op_t op, size_t size)
{
    uint64_t seed = pattern_mix(size, op);
    for (int i = N_TRANSFERS - 1; i >= 0; i--)
        submit_transfer(bench, i, op, length_of(i, size), pattern_mix(seed, (uint64_t)i));

    /* The length of the transfer before it is the one that it must not take. */
    host_submit(0, (sa2a_core_command_t){.op = SA2A_CORE_FETCH_ADD,
                                         .conn = 1,
                                         .len = (uint32_t)size,
                                         .operand = size + 1,
                                         .local = bench->fetched.local,
                                         .remote = bench->counter.remote});
    const host_conn_t *view = &hosts[0].conns[1];
    HOST_AWAIT(view->n_done == view->n_submitted || view->n_failures > 0);
    CHECK_THAT(view->n_failures == 0, "size %zu failed with code %u", size, view->failure.extra);

    for (int i = 0; i < N_TRANSFERS; i++) {
        size_t len = length_of(i, size);
        const uint8_t *target = bench->targets[i].bytes;
        CHECK_EQ(pattern_match(target, len, pattern_mix(seed, (uint64_t)i)), len);
        for (size_t beyond = 0; beyond < GUARD_BYTES; beyond++)
            CHECK_EQ(target[len + beyond], GUARD);
    }
    CHECK_EQ(memcmp(bench->fetched.bytes, &bench->total, sizeof(bench->total)), 0);
    bench->total += size + 1;
    CHECK_EQ(memcmp(bench->counter.bytes, &bench->total, sizeof(bench->total)), 0);
}

/* `sizes` ascend. */
static void run_chains(uint32_t max_message, const size_t *sizes, size_t n_sizes)
{
    bench_t bench = bench_open(max_message, sizes[n_sizes - 1]);
    for (size_t i = 0; i < n_sizes; i++) {
        run_chain(&bench, SA2A_CORE_WRITE, sizes[i]);
        run_chain(&bench, SA2A_CORE_READ, sizes[i]);
    }
    rig_close();
}

Test(chains, a_fetch_and_add_follows_reads_and_writes_of_unequal_lengths)
{
    /* The last is past the simulated card's message limit. */
    const size_t sizes[] = {0,   1,    2,    7,    8,    9,        64,        511, 512,
                            513, 4095, 4096, 4097, 8193, 64 * KIB, 300 * KIB, MIB, 8 * MIB + 5};
    run_chains(0, sizes, COUNT_OF(sizes));
}

Test(chains, a_transfer_is_split_at_the_message_limit)
{
    /* Up to more pieces than a chain, and than the send queue, holds. */
    const size_t sizes[] = {999, 1000, 1001, 2000, 13000, 13001, 29000, 32000, 32001, 100001};
    run_chains(1000, sizes, COUNT_OF(sizes));
}

Test(chains, messages_of_every_length_cross_between_three_ends_in_order)
{
    enum { COUNT = 2 * SA2A_CORE_SLOT_BYTES };
    static const int edges[][2] = {{0, 1}, {1, 0}, {0, 2}, {2, 0}};
    rig_open(0);
    host_connect(0, 1);
    host_connect(0, 2);
    for (unsigned number = 0; number < COUNT; number++) {
        for (size_t i = 0; i < COUNT_OF(edges); i++) {
            HOST_AWAIT(host_has_room(edges[i][0], edges[i][1]));
            host_send(edges[i][0], edges[i][1]);
        }
    }
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        host_stream(edges[i][0], edges[i][1], COUNT);
    rig_close();
}
