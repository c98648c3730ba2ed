/* Stream order: what waits for a stream, and that no thread does. */
#include "cuda/cases.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

static uint64_t device_bytes_used(sa2a_comm_t *comm)
{
    return counters_after_progress(comm).device_used_bytes;
}

GPU_CASE(held, a_chunk_that_is_ready_sooner_still_arrives_in_its_place, .n_ranks = 2)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    sa2a_stream_t slow = ring.stream;
    sa2a_stream_t fast = gpu_stream_create(ring.device);
    const size_t len = 100 * KIB;
    void *own = gpu_alloc(GPU_MALLOC, len, slow);
    rank_barrier(self);
    gpu_gate_t *gate = gpu_hold(slow);
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    CHECK_OK(ring_send_own(&ring, own, &len, 1));
    ring.stream = fast;
    ring_send(&ring, SA2A_MEMORY_DEVICE, KIB);
    gpu_stream_wait(fast);

    rank_barrier(self);
    CHECK_STATUS(ring_take(&ring, 5), SA2A_TIMEOUT);
    rank_barrier(self);
    gpu_open(gate);
    ring_complete(&ring);
    gpu_free(GPU_MALLOC, own, len, slow);
    gpu_stream_destroy(slow);
}

GPU_CASE(held, a_held_stream_holds_up_no_other_exchange, .n_ranks = 2)
{
    ring_t held = ring_open(self->comm, (sa2a_exchange_params_t){.op_id = 1});
    gpu_gate_t *gate = gpu_hold(held.stream);
    held.expected = SA2A_MEMORY_PINNED;
    ring_send(&held, SA2A_MEMORY_PINNED, 10);
    ring_send(&held, SA2A_MEMORY_PINNED, 100 * KIB);

    ring_t other = ring_open(self->comm, (sa2a_exchange_params_t){.op_id = 2});
    ring_send(&other, SA2A_MEMORY_DEVICE, 3 * MIB);
    ring_complete(&other);
    CHECK_STATUS(ring_take(&held, 0), SA2A_TIMEOUT);
    rank_barrier(self);
    gpu_open(gate);
    ring_complete(&held);
}

GPU_CASE(held, a_batch_is_not_reused_while_a_kernel_has_yet_to_read_it, .n_ranks = 2)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){.op_id = 1});
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    gpu_gate_t *gate = gpu_hold(ring.stream);
    CHECK_OK(ring_take(&ring, PATIENCE));
    rank_barrier(self);

    for (int round = 0; round < 2; round++) {
        ring_t overwriting = ring_open(self->comm, (sa2a_exchange_params_t){.op_id = 2});
        ring_send(&overwriting, SA2A_MEMORY_DEVICE, MIB);
        ring_complete(&overwriting);
    }
    AWAIT(device_bytes_used(self->comm) == MIB);
    rank_barrier(self);
    gpu_open(gate);
    ring_complete(&ring);
    AWAIT(device_bytes_used(self->comm) == 0);
}

GPU_CASE(held, a_buffer_or_a_retained_chunk_is_freed_when_its_stream_gets_there, .n_ranks = 1)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    sa2a_chunk_t chunk;
    sa2a_buffer_t *retained;
    sa2a_buffer_t *unsent;
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    sa2a_batch_t *batch = ring_extract_one(&ring, &chunk);
    CHECK_OK(sa2a_batch_retain(batch, &chunk, &retained));
    sa2a_batch_release(batch);
    CHECK_OK(sa2a_cuda_buffer_alloc(self->comm, SA2A_MEMORY_DEVICE, MIB, &unsent));

    gpu_gate_t *gate = gpu_hold(ring.stream);
    ring_verify(&ring, &chunk);
    sa2a_buffer_release(retained);
    sa2a_cuda_buffer_release(unsent, ring.stream);
    CHECK_OK(sa2a_comm_trim(self->comm));
    CHECK_EQ(device_bytes_used(self->comm), 2 * MIB);
    gpu_open(gate);
    AWAIT(device_bytes_used(self->comm) == 0);
    ring_complete(&ring);
}

typedef struct handed_over {
    sa2a_batch_t *batch;
    sa2a_buffer_t *retained;
    sa2a_status_t acquiring;
} handed_over_t;

static void *release_elsewhere(void *arg)
{
    handed_over_t *handed = arg;
    handed->acquiring = sa2a_cuda_batch_acquire(handed->batch, gpu_stream_per_thread());
    sa2a_batch_release(handed->batch);
    sa2a_buffer_release(handed->retained);
    return NULL;
}

GPU_CASE(held, a_release_on_another_thread_waits_for_the_readers_per_thread_stream, .n_ranks = 1)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    ring_t reader = ring;
    reader.stream = gpu_stream_per_thread();
    sa2a_chunk_t chunks[2];
    handed_over_t handed = {ring_extract_one(&reader, &chunks[0])};
    sa2a_batch_t *second = ring_extract_one(&reader, &chunks[1]);
    CHECK_OK(sa2a_batch_retain(second, &chunks[1], &handed.retained));
    sa2a_batch_release(second);
    gpu_stream_wait(reader.stream);

    rank_barrier(self);
    gpu_gate_t *gate = gpu_hold(reader.stream);
    ring_verify(&reader, &chunks[0]);
    ring_verify(&reader, &chunks[1]);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, release_elsewhere, &handed), 0);
    pthread_join(thread, NULL);
    for (int64_t until_ms = timing_now_ms() + 10; timing_now_ms() < until_ms;)
        CHECK_EQ(device_bytes_used(self->comm), 2 * MIB);
    CHECK_EQ(handed.acquiring, SA2A_ERR_STATE);
    gpu_open(gate);
    gpu_stream_wait(reader.stream);
    AWAIT(device_bytes_used(self->comm) == 0);
    ring.n_taken = reader.n_taken;
    ring_complete(&ring);
}

static void share(int rank, sa2a_comm_params_t *params)
{
    (void)rank;
    params->share = SA2A_ON;
}

/* Rank 1 unmaps the slab that rank 0 drops, and the driver may wait for its device to do that. */
GPU_CASE(held, a_peers_trim_does_not_stop_a_rank_whose_device_is_busy, .n_ranks = 2,
         .configure = share)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){.op_id = 1});
    ring_t later = ring_open(self->comm, (sa2a_exchange_params_t){.op_id = 2});
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    ring_complete(&ring);
    AWAIT(device_bytes_used(self->comm) == 0);
    gpu_gate_t *gate = self->rank == 1 ? gpu_hold(later.stream) : NULL;
    rank_barrier(self);
    if (self->rank == 0) {
        CHECK_OK(sa2a_comm_trim(self->comm));
        CHECK_EQ(counters_of(self->comm).device_pool_bytes, 0);
    }
    CHECK_OK(sa2a_insert_finished(later.ex));
    CHECK_OK(sa2a_wait(later.ex, PATIENCE));
    if (gate != NULL)
        gpu_open(gate);
    ring_close(&later);
}

GPU_CASE(held, the_descriptor_wakes_a_loop_and_then_falls_quiet, .n_ranks = 2,
         .params.cuda_copy = SA2A_ON)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    gpu_gate_t *gate = gpu_hold(ring.stream);
    for (int i = 0; i < 3; i++)
        ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    CHECK_OK(sa2a_insert_finished(ring.ex));
    gpu_open(gate);
    while ((ring_await_events(&ring) & SA2A_DONE) == 0)
        CHECK_LE(SA2A_OK, ring_drain(&ring, 0));
    CHECK_STATUS(ring_drain(&ring, 0), SA2A_END);
    CHECK_EQ(ring.n_taken, 3);
    ring_close(&ring);

    rank_barrier(self);
    struct pollfd watched = {.events = POLLIN};
    sa2a_exchange_t *ex;
    uint32_t events;
    CHECK_OK(sa2a_comm_fd(self->comm, &watched.fd));
    AWAIT(sa2a_comm_next_ready(self->comm, 0, &ex, &events) == SA2A_TIMEOUT &&
          poll(&watched, 1, 10) == 0);
}

static void note_done(sa2a_exchange_t *ex, sa2a_status_t status, void *user)
{
    (void)ex;
    CHECK_OK(status);
    CHECK_THAT(gpu_current_context() == NULL, "the progress thread has kept a context");
    ++*(atomic_int *)user;
}

GPU_CASE(held, the_progress_thread_completes_an_exchange_with_no_call, .n_ranks = 2,
         .params.progress = SA2A_PROGRESS_THREAD, .params.cuda_copy = SA2A_ON)
{
    atomic_int n_calls = 0;
    ring_t ring =
        ring_open(self->comm, (sa2a_exchange_params_t){.done = note_done, .user = &n_calls});
    gpu_gate_t *gate = gpu_hold(ring.stream);
    ring_send(&ring, SA2A_MEMORY_DEVICE, 3 * MIB);
    CHECK_OK(sa2a_insert_finished(ring.ex));
    rank_barrier_idle(self);
    CHECK_EQ(n_calls, 0);
    gpu_open(gate);
    AWAIT(atomic_load(&n_calls) == 1);
    rank_barrier_idle(self);
    CHECK_STATUS(ring_drain(&ring, 0), SA2A_END);
    CHECK_EQ(ring.n_taken, 1);
    ring_close(&ring);
}

GPU_CASE(order, a_thread_without_a_context_is_left_without_one, .n_ranks = 1)
{
    sa2a_buffer_t *buffer;
    for (sa2a_memory_kind_t memory = SA2A_MEMORY_PINNED; memory <= SA2A_MEMORY_DEVICE; memory++) {
        CHECK_OK(sa2a_cuda_buffer_alloc(self->comm, memory, MIB, &buffer));
        sa2a_buffer_release(buffer);
    }
    CHECK_OK(sa2a_comm_trim(self->comm));
    CHECK(gpu_current_context() == NULL);
}
