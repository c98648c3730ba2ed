/* The device pool: how it grows and shrinks, and what happens when it is full. */
#include "cuda/cases.h"

static sa2a_buffer_t *device_buffer(sa2a_comm_t *comm, size_t len)
{
    sa2a_buffer_t *buffer;
    CHECK_OK(sa2a_cuda_buffer_alloc(comm, SA2A_MEMORY_DEVICE, len, &buffer));
    return buffer;
}

GPU_CASE(budget, the_pool_grows_in_place_up_to_its_limit_and_is_trimmed, .n_ranks = 1,
         .params.cuda_memory_limit = 8 * MIB)
{
    CHECK_EQ(counters_of(self->comm).device_pool_bytes, 0);
    sa2a_buffer_t *first = device_buffer(self->comm, 1);
    sa2a_buffer_t *second = device_buffer(self->comm, 5 * MIB);
    const char *base = sa2a_buffer_data(first);
    CHECK(sa2a_buffer_data(second) == base + 2 * MIB);
    CHECK_EQ(counters_of(self->comm).device_pool_bytes, 8 * MIB);

    sa2a_buffer_t *third;
    bool writable = false;
    CHECK_STATUS(sa2a_cuda_buffer_alloc(self->comm, SA2A_MEMORY_DEVICE, 2 * MIB, &third),
                 SA2A_ERR_NO_MEMORY);
    CHECK_HAS(sa2a_last_error()->text, "SA2A_CUDA_MEMORY_LIMIT");
    CHECK_OK(sa2a_cuda_buffer_access(second, gpu_params.device, NULL, &writable));
    CHECK(writable);

    sa2a_buffer_release(first);
    CHECK_OK(sa2a_comm_trim(self->comm));
    CHECK_EQ(counters_of(self->comm).device_pool_bytes, 6 * MIB);
    third = device_buffer(self->comm, 2 * MIB);
    CHECK(sa2a_buffer_data(third) == base);
    sa2a_buffer_release(third);
    sa2a_buffer_release(second);
}

GPU_CASE(budget, more_than_the_device_has_is_an_error, .n_ranks = 1)
{
    sa2a_buffer_t *buffer;
    CHECK_STATUS(sa2a_cuda_buffer_alloc(self->comm, SA2A_MEMORY_DEVICE, (MIB * MIB) - 1, &buffer),
                 SA2A_ERR_NO_MEMORY);
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    ring_complete(&ring);
}

GPU_CASE(budget, streaming_passes_many_times_the_limit, .n_ranks = 2,
         .params.memory_limit = 4 * MIB, .params.cuda_memory_limit = 8 * MIB)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){.flags = SA2A_STREAMING});
    const size_t len = 200 * KIB;
    const uint64_t n_chunks = 160;
    sa2a_status_t status;

    /* Neither rank takes a chunk until both have been refused. */
    while ((status = ring_try_send(&ring, SA2A_MEMORY_DEVICE, len)) == SA2A_OK)
        CHECK(ring.n_sent < n_chunks);
    CHECK_STATUS(status, SA2A_AGAIN);
    rank_barrier(self);

    while (ring.n_sent < n_chunks) {
        status = ring_try_send(&ring, SA2A_MEMORY_DEVICE, len);
        if (status != SA2A_OK) {
            CHECK_STATUS(status, SA2A_AGAIN);
            gpu_stream_wait(ring.stream);
            CHECK_LE(SA2A_OK, ring_take(&ring, 1));
        }
    }
    ring_complete(&ring);
    CHECK_LE(counters_of(self->comm).device_pool_bytes_peak, 8 * MIB);
}

/* Sends three pinned chunks, of which the device has room for one at a time. */
static ring_t overfill(rank_t *self)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){.flags = SA2A_INTO_DEVICE});
    for (int i = 0; i < 3; i++)
        ring_send(&ring, SA2A_MEMORY_PINNED, 3 * MIB / 2);
    CHECK_OK(sa2a_insert_finished(ring.ex));
    CHECK_OK(sa2a_wait(ring.ex, PATIENCE));
    return ring;
}

GPU_CASE(budget, a_full_receiver_gets_an_error_and_loses_nothing, .n_ranks = 2,
         .params.cuda_memory_limit = 2 * MIB)
{
    ring_t ring = overfill(self);
    sa2a_chunk_t chunk;
    sa2a_batch_t *batch = ring_extract_one(&ring, &chunk);
    ring_verify(&ring, &chunk);
    CHECK_STATUS(ring_take(&ring, PATIENCE), SA2A_ERR_NO_MEMORY);
    sa2a_batch_release(batch);
    CHECK_STATUS(ring_drain(&ring, PATIENCE), SA2A_END);
    CHECK_EQ(ring.n_taken, 3);
    ring_close(&ring);
}

GPU_CASE(held, an_event_loop_hears_when_a_stream_has_made_room, .n_ranks = 2,
         .params.cuda_memory_limit = 2 * MIB)
{
    ring_t ring = overfill(self);
    ring_await_events(&ring);
    gpu_gate_t *gate = gpu_hold(ring.stream);
    CHECK_STATUS(ring_drain(&ring, 0), SA2A_TIMEOUT);
    CHECK_EQ(ring.n_taken, 1);
    gpu_open(gate);
    do
        ring_await_events(&ring);
    while (ring_drain(&ring, 0) == SA2A_TIMEOUT);
    CHECK_EQ(ring.n_taken, 3);
    ring_close(&ring);
}
