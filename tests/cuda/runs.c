/* Runs, in which the inserts and releases on a stream share events. */
#include "cuda/cases.h"

enum { MANY = 150 };

static uint64_t device_bytes_used(sa2a_comm_t *comm)
{
    return counters_after_progress(comm).device_used_bytes;
}

GPU_CASE(held, a_chunk_of_a_run_does_not_leave_with_an_earlier_event, .n_ranks = 2)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    ring_t reader = ring;
    reader.stream = gpu_stream_create(ring.device);
    CHECK_OK(sa2a_cuda_begin_run(self->comm, ring.stream));
    ring_send(&ring, SA2A_MEMORY_DEVICE, KIB);
    CHECK_OK(ring_take(&reader, PATIENCE));
    rank_barrier(self);
    gpu_gate_t *gate = gpu_hold(ring.stream);
    for (int i = 0; i < MANY; i++)
        ring_send(&ring, SA2A_MEMORY_DEVICE, KIB);
    rank_barrier(self);
    CHECK_STATUS(ring_take(&reader, 5), SA2A_TIMEOUT);
    rank_barrier(self);
    gpu_open(gate);
    CHECK_OK(sa2a_cuda_end_run(self->comm, ring.stream));
    ring.n_taken = reader.n_taken;
    ring_complete(&ring);
    gpu_stream_destroy(reader.stream);
}

GPU_CASE(held, memory_released_in_a_run_is_kept_until_it_has_been_read, .n_ranks = 1)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    for (int i = 0; i < 3; i++)
        ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    sa2a_chunk_t chunks[3];
    sa2a_batch_t *batches[3];
    for (int i = 0; i < 3; i++)
        batches[i] = ring_extract_one(&ring, &chunks[i]);
    gpu_gate_t *gate = gpu_hold(ring.stream);
    CHECK_OK(sa2a_cuda_begin_run(self->comm, ring.stream));
    for (int i = 0; i < 3; i++) {
        ring_verify(&ring, &chunks[i]);
        sa2a_batch_release(batches[i]);
    }
    for (int i = 0; i < 20; i++)
        CHECK_EQ(device_bytes_used(self->comm), 3 * MIB);
    gpu_open(gate);
    AWAIT(device_bytes_used(self->comm) == 0);
    CHECK_OK(sa2a_cuda_end_run(self->comm, ring.stream));
    ring_complete(&ring);
}

GPU_CASE(runs, a_wait_inside_one_ends, .n_ranks = 2)
{
    sa2a_stream_t streams[] = {gpu_stream_create(gpu_params.device), gpu_stream_per_thread()};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){.op_id = i});
        ring_t in_run = ring;
        in_run.stream = streams[i];
        CHECK_OK(sa2a_cuda_begin_run(self->comm, streams[i]));
        for (int sent = 0; sent < 3; sent++) {
            ring_send(&in_run, SA2A_MEMORY_DEVICE, 100);
            CHECK_OK(ring_take(&in_run, PATIENCE));
        }
        CHECK_OK(sa2a_cuda_end_run(self->comm, streams[i]));
        gpu_stream_wait(streams[i]);
        in_run.stream = ring.stream;
        ring_complete(&in_run);
    }
    gpu_stream_destroy(streams[0]);
}

GPU_CASE(runs, a_stream_may_go_once_its_nested_runs_have_ended, .n_ranks = 1)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    sa2a_stream_t lasting = ring.stream, brief = gpu_stream_create(ring.device);
    CHECK_STATUS(sa2a_cuda_end_run(self->comm, brief), SA2A_ERR_STATE);
    CHECK_STATUS(sa2a_cuda_begin_run(NULL, brief), SA2A_ERR_INVALID);
    ring.stream = brief;
    for (int i = 0; i < 2; i++) {
        CHECK_OK(sa2a_cuda_begin_run(self->comm, brief));
        ring_send(&ring, SA2A_MEMORY_DEVICE, KIB);
    }
    for (int i = 0; i < 2; i++) {
        ring_send(&ring, SA2A_MEMORY_DEVICE, KIB);
        CHECK_OK(sa2a_cuda_end_run(self->comm, brief));
    }
    CHECK_STATUS(sa2a_cuda_end_run(self->comm, brief), SA2A_ERR_STATE);
    gpu_stream_destroy(brief);
    ring.stream = lasting;
    ring_complete(&ring);
}

GPU_CASE(runs, closing_ends_them, .n_ranks = 1)
{
    sa2a_stream_t stream = gpu_stream_create(gpu_params.device);
    sa2a_buffer_t *buffer;
    CHECK_OK(sa2a_cuda_buffer_alloc(self->comm, SA2A_MEMORY_DEVICE, MIB, &buffer));
    CHECK_OK(sa2a_cuda_begin_run(self->comm, stream));
    gpu_fill(stream, sa2a_buffer_data(buffer), MIB, 1);
    sa2a_cuda_buffer_release(buffer, stream);
    gpu_allow_waits();
    CHECK_OK(sa2a_comm_close(self->comm, PATIENCE));
    self->comm = NULL;
    gpu_stream_destroy(stream);
}
