/* Cancelling, closing and dying while the GPU still has work. */
#include "cuda/cases.h"

GPU_CASE(held, cancel_returns_while_a_stream_is_held_and_keeps_its_buffer, .n_ranks = 2)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    gpu_gate_t *gate = gpu_hold(ring.stream);
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    rank_barrier(self);
    if (self->rank == 0)
        sa2a_exchange_cancel(ring.ex, NULL);
    CHECK_STATUS(ring_take(&ring, PATIENCE), SA2A_ERR_CANCELLED);
    sa2a_exchange_destroy(ring.ex);
    ring.ex = NULL;
    CHECK_OK(sa2a_comm_trim(self->comm));
    CHECK_EQ(counters_of(self->comm).device_used_bytes, MIB);

    gpu_open(gate);
    AWAIT(counters_after_progress(self->comm).device_used_bytes == 0);
    ring_close(&ring);
    ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    ring_complete(&ring);
}

/* Sends this rank a chunk, and returns once the copy of it has been queued. */
static ring_t begin_copy(rank_t *self)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    ring_send(&ring, SA2A_MEMORY_DEVICE, 8 * MIB);
    AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK &&
          counters_with(self->comm, 0).bytes_copied > 0);
    return ring;
}

GPU_CASE(endings, what_was_being_copied_at_a_cancel_comes_before_the_error, .n_ranks = 1,
         .params.cuda_copy = SA2A_ON, .params.progress = SA2A_PROGRESS_CALLER)
{
    ring_t ring = begin_copy(self);
    sa2a_exchange_cancel(ring.ex, NULL);
    CHECK_OK(ring_take(&ring, PATIENCE));
    CHECK_STATUS(ring_take(&ring, PATIENCE), SA2A_ERR_CANCELLED);
    ring_close(&ring);
}

GPU_CASE(endings, a_close_with_work_under_way_loses_nothing_that_arrived, .n_ranks = 1,
         .params.cuda_copy = SA2A_ON, .params.progress = SA2A_PROGRESS_CALLER)
{
    ring_t ring = begin_copy(self);
    gpu_allow_waits();
    rank_close(self);
    CHECK_STATUS(ring_drain(&ring, PATIENCE), SA2A_ERR_CANCELLED);
    CHECK_EQ(ring.n_taken, 1);
    ring_close(&ring);
}

GPU_CASE(endings, a_batch_outlives_both_communicators, .n_ranks = 2)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    sa2a_chunk_t chunk;
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    sa2a_batch_t *batch = ring_extract_one(&ring, &chunk);
    rank_barrier(self);
    sa2a_exchange_destroy(ring.ex);
    ring.ex = NULL;
    gpu_allow_waits();
    rank_close(self);
    rank_barrier_idle(self);

    ring_verify(&ring, &chunk);
    sa2a_batch_release(batch);
    ring_close(&ring);
}

GPU_TEST(endings, a_killed_senders_chunk_stays_readable_and_the_rest_is_an_error, .n_ranks = 2,
         .needs_processes = true)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    if (self->rank == 0) {
        ring_send(&ring, SA2A_MEMORY_DEVICE, 3 * MIB);
        gpu_hold(ring.stream);
        ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
        for (;;)
            rank_barrier(self);
    }

    sa2a_chunk_t chunk;
    sa2a_batch_t *batch = ring_extract_one(&ring, &chunk);
    rank_barrier(self);
    rank_kill(0);
    CHECK_STATUS(ring_take(&ring, PATIENCE), SA2A_ERR_PEER);
    CHECK_EQ(sa2a_last_error()->peer, 0);
    ring_verify(&ring, &chunk);
    sa2a_batch_release(batch);
    ring_close(&ring);
}

/* The fault is a real one, so this is left out under compute-sanitizer. */
GPU_TEST(faulting, a_peers_slab_is_read_only, .n_ranks = 2, .needs_processes = true,
         .params.share = SA2A_ON)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    sa2a_chunk_t chunk;
    sa2a_buffer_t *buffer;
    bool readable;
    bool writable;
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    sa2a_batch_t *batch = ring_extract_one(&ring, &chunk);
    CHECK_OK(sa2a_batch_retain(batch, &chunk, &buffer));
    CHECK_OK(sa2a_cuda_buffer_access(buffer, ring.device, &readable, &writable));
    CHECK(readable && !writable);
    ring_verify(&ring, &chunk);
    gpu_stream_wait(ring.stream);
    rank_barrier(self);

    CHECK(gpu_write_faults(ring.stream, chunk.data));
    sa2a_buffer_release(buffer);
    sa2a_batch_release(batch);
    sa2a_exchange_destroy(ring.ex);
}
