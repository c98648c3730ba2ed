/* The ways that chunks take, from each kind of memory into each. */
#include "cuda/cases.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const size_t LENS[] = {1, 100, 0, 4 * KIB, MIB + 3, 5 * MIB + 1};

/* Returns the bytes sent. */
static size_t exchange_pool_buffers(rank_t *self)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(LENS); total += LENS[i++])
        ring_send(&ring, SA2A_MEMORY_DEVICE, LENS[i]);
    ring_complete(&ring);
    return total;
}

/* Without RDMA, chunks are staged unless a setting says otherwise. For the rest, only whoever
 * starts the tests knows what UCX can do, and says so in TEST_WIRE. */
static bool should_be_staged(const rank_t *self, bool is_staged)
{
    bool may_go_direct = access("/dev/infiniband", F_OK) == 0 || getenv("SA2A_CUDA_DIRECT") != NULL;
    const char *wire = self->is_process && may_go_direct ? getenv("TEST_WIRE") : "staged";
    return wire != NULL ? strcmp(wire, "staged") == 0 : is_staged;
}

GPU_CASE(paths, pool_buffers_are_handed_over_or_carried, .n_ranks = 2)
{
    size_t total = exchange_pool_buffers(self);
    sa2a_peer_counters_t counters = counters_with(self->comm, SA2A_ANY_PEER);
    bool staged = !self->shares && should_be_staged(self, counters.bytes_staged > 0);
    CHECK_EQ(counters.bytes_shared, self->shares ? total : 0);
    CHECK_EQ(counters.bytes_staged, staged ? total : 0);
    CHECK_EQ(counters.bytes_copied, staged ? total : 0);
    CHECK_EQ(counters.mappings_refused, 0);
}

GPU_CASE(paths, a_setting_forces_one_copy, .n_ranks = 2, .params.share = SA2A_ON,
         .params.cuda_copy = SA2A_ON)
{
    size_t total = exchange_pool_buffers(self);
    sa2a_peer_counters_t counters = counters_with(self->comm, SA2A_ANY_PEER);
    CHECK_EQ(counters.bytes_shared, total);
    CHECK_EQ(counters.bytes_copied, total);
    CHECK_EQ(counters.bytes_staged, 0);
}

GPU_CASE(paths, a_buffer_for_oneself_stays_where_it_is, .n_ranks = 1)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    sa2a_buffer_t *buffer;
    sa2a_chunk_t chunk;
    CHECK_OK(sa2a_cuda_buffer_alloc(self->comm, SA2A_MEMORY_DEVICE, MIB, &buffer));
    const void *data = sa2a_buffer_data(buffer);
    CHECK_OK(sa2a_cuda_insert_buffer(ring.ex, 0, NULL, 0, buffer, KIB, ring.stream));
    sa2a_batch_t *batch = ring_extract_one(&ring, &chunk);
    CHECK(chunk.data == data && chunk.len == KIB);
    sa2a_batch_release(batch);
    ring_complete(&ring);
}

GPU_CASE(paths, the_users_memory_is_copied_singly_and_in_batches, .n_ranks = 2)
{
    const size_t large = 3 * MIB + 5;
    size_t small[150];
    for (size_t i = 0; i < COUNT_OF(small); i++)
        small[i] = i % 50 == 49 ? 0 : i % 50 > 40 ? 128 : 1 + pattern_mix(1, i) % 2000;

    for (gpu_allocator_t allocator = GPU_MALLOC; allocator <= GPU_PINNED; allocator++) {
        ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){.alignment = 64});
        void *data = gpu_alloc(allocator, large, ring.stream);
        uint64_t copied = counters_with(self->comm, ring.dst).bytes_copied;
        CHECK_OK(ring_send_own(&ring, data, &large, 1));
        CHECK_LE(copied + large, counters_with(self->comm, ring.dst).bytes_copied);
        CHECK_OK(ring_send_own(&ring, data, small, COUNT_OF(small)));
        gpu_free(allocator, data, large, ring.stream);
        ring_complete(&ring);
    }
}

GPU_CASE(paths, each_kind_of_memory_arrives_as_each_other, .n_ranks = 2)
{
    static const uint32_t flags[] = {SA2A_INTO_HOST, SA2A_INTO_PINNED, SA2A_INTO_DEVICE, 0};
    for (sa2a_memory_kind_t sent = SA2A_MEMORY_HOST; sent <= SA2A_MEMORY_DEVICE; sent++) {
        for (size_t i = 0; i < COUNT_OF(flags); i++) {
            ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){.flags = flags[i]});
            ring.expected = flags[i] != 0 ? (sa2a_memory_kind_t)i : sent;
            ring_send(&ring, sent, 9);
            ring_send(&ring, sent, 300 * KIB + 1);
            ring_complete(&ring);
        }
    }
}

GPU_CASE(paths, packed_host_chunks_arrive_on_the_device, .n_ranks = 2)
{
    ring_t ring = ring_open(self->comm,
                            (sa2a_exchange_params_t){.flags = SA2A_INTO_DEVICE, .alignment = 256});
    uint8_t data[3000];
    for (; ring.n_sent < 50; ring.n_sent++) {
        label_t label = {ring.n_sent, sizeof(data) - ring.n_sent, pattern_mix(2, ring.n_sent)};
        pattern_fill(data, label.len, label.seed);
        CHECK_OK(sa2a_insert(ring.ex, ring.dst, &label, sizeof(label), data, label.len));
    }
    ring_complete(&ring);
}

static void *allocate(void *arg, size_t len, size_t alignment)
{
    ++*(int *)arg;
    return aligned_alloc(alignment, (len + alignment - 1) / alignment * alignment);
}

static void deallocate(void *arg, void *data, size_t len)
{
    (void)arg;
    (void)len;
    free(data);
}

GPU_CASE(paths, device_chunks_arrive_in_the_receivers_allocator, .n_ranks = 2)
{
    int n_allocations = 0;
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){.alloc = allocate,
                                                                 .free = deallocate,
                                                                 .alloc_arg = &n_allocations});
    ring.expected = SA2A_MEMORY_HOST;
    ring_send(&ring, SA2A_MEMORY_DEVICE, 100 * KIB);
    ring_complete(&ring);
    CHECK_LE(1, n_allocations);
}

static void leave_rank_1_without_gpu(int rank, sa2a_comm_params_t *params)
{
    if (rank == 1)
        params->cuda = NULL;
}

GPU_CASE(paths, a_rank_without_a_gpu_gets_host_memory, .n_ranks = 2,
         .configure = leave_rank_1_without_gpu)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    ring.expected = SA2A_MEMORY_HOST;
    for (size_t i = 0; i < COUNT_OF(LENS) && self->rank == 0; i++)
        ring_send(&ring, SA2A_MEMORY_DEVICE, LENS[i]);
    ring.n_sent = self->rank == 1 ? COUNT_OF(LENS) : 0;
    ring_complete(&ring);
    CHECK_EQ(counters_with(self->comm, ring.dst).bytes_staged > 6 * MIB, self->rank == 0);
}

GPU_CASE(paths, a_retained_chunk_is_forwarded, .n_ranks = 2)
{
    ring_t first = ring_open(self->comm, (sa2a_exchange_params_t){.op_id = 1});
    ring_t second = ring_open(self->comm, (sa2a_exchange_params_t){.op_id = 2});
    sa2a_chunk_t chunk;
    sa2a_buffer_t *buffer;
    ring_send(&first, SA2A_MEMORY_DEVICE, MIB);
    sa2a_batch_t *batch = ring_extract_one(&first, &chunk);
    ring_verify(&first, &chunk);
    CHECK_OK(sa2a_batch_retain(batch, &chunk, &buffer));
    sa2a_batch_release(batch);

    CHECK_OK(sa2a_cuda_insert_buffer(second.ex, second.dst, chunk.meta, chunk.meta_len, buffer,
                                     chunk.len, second.stream));
    second.n_sent++;
    ring_complete(&second);
    ring_complete(&first);
}

GPU_CASE(held, discovery_finds_the_source_of_device_chunks, .n_ranks = 2)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){.flags = SA2A_DISCOVER});
    gpu_gate_t *gate = gpu_hold(ring.stream);
    ring_send(&ring, SA2A_MEMORY_DEVICE, 10 * KIB);
    CHECK_OK(sa2a_insert_finished(ring.ex));
    CHECK_STATUS(sa2a_wait(ring.ex, 5), SA2A_TIMEOUT);
    gpu_open(gate);
    CHECK_STATUS(ring_drain(&ring, PATIENCE), SA2A_END);
    CHECK_EQ(ring.n_taken, 1);
    ring_close(&ring);
}
