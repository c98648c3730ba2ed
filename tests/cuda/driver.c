/* What takes the mock driver: several GPUs, and counting what sa2a asks of them. */
#include "memory/cuda/driver.h"
#include "cuda/mock/mock.h"
#include "cuda/ring.h"

static int gpu_of(int rank)
{
    return rank == 0 ? MOCK_GPU : MOCK_OTHER_GPU;
}

static void give_own_gpu(int rank, sa2a_comm_params_t *params)
{
    static sa2a_cuda_params_t cuda = {.struct_size = sizeof(cuda)};
    cuda.device = gpu_of(rank);
    params->cuda = &cuda;
    params->share = SA2A_ON;
}

static sa2a_peer_counters_t exchange_between_gpus(rank_t *self)
{
    ring_t ring = ring_open_on(gpu_of(self->rank), self->comm, (sa2a_exchange_params_t){0});
    ring_send(&ring, SA2A_MEMORY_DEVICE, 3 * MIB);
    ring_complete(&ring);
    return counters_with(self->comm, SA2A_ANY_PEER);
}

GPU_TEST(two_gpus, a_chunk_is_copied_once_from_the_mapped_slab, .n_ranks = 2,
         .configure = give_own_gpu)
{
    sa2a_peer_counters_t counters = exchange_between_gpus(self);
    CHECK_EQ(counters.bytes_shared, 3 * MIB);
    CHECK_EQ(counters.bytes_staged, 0);
    CHECK_EQ(mock_counts().copies, 1);
}

GPU_TEST(two_gpus, without_peer_access_it_goes_by_way_of_the_host, .n_ranks = 2,
         .configure = give_own_gpu)
{
    mock_settings.no_peer_access = true;
    rank_barrier_idle(self);
    sa2a_peer_counters_t counters = exchange_between_gpus(self);
    CHECK_EQ(counters.mappings_refused, 1);
    CHECK_EQ(counters.bytes_staged, 3 * MIB);
}

static void see_one_gpu_by_the_same_number(int rank, sa2a_comm_params_t *params)
{
    mock_settings.first_visible = rank;
    params->share = SA2A_ON;
}

GPU_TEST(two_gpus, a_chunk_is_copied_though_both_have_one_ordinal, .n_ranks = 2,
         .configure = see_one_gpu_by_the_same_number)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    ring_complete(&ring);
    CHECK_EQ(counters_with(self->comm, SA2A_ANY_PEER).bytes_copied, MIB);
}

static void see_the_same_gpu_by_two_numbers(int rank, sa2a_comm_params_t *params)
{
    mock_settings.first_visible = MOCK_GPUS - gpu_of(rank);
    give_own_gpu(rank, params);
}

GPU_TEST(one_gpu, a_chunk_is_handed_over_though_the_ordinals_differ, .n_ranks = 2,
         .configure = see_the_same_gpu_by_two_numbers)
{
    CHECK_EQ(exchange_between_gpus(self).bytes_copied, 0);
}

Test(two_gpus, the_pool_is_open_to_the_listed_devices_only)
{
    sa2a_cuda_params_t cuda = {sizeof(cuda), MOCK_GPU, 1, (const int[]){MOCK_OTHER_GPU}};
    sa2a_comm_params_t params = {.struct_size = sizeof(params), .cuda = &cuda};
    sa2a_comm_t *comm;
    sa2a_buffer_t *buffer;
    CHECK_OK(sa2a_comm_create_loopback(&params, 1, &comm));
    CHECK_OK(sa2a_cuda_buffer_alloc(comm, SA2A_MEMORY_DEVICE, KIB, &buffer));
    for (int gpu = 0; gpu < MOCK_GPUS; gpu++) {
        bool readable;
        bool writable;
        CHECK_OK(sa2a_cuda_buffer_access(buffer, gpu, &readable, &writable));
        CHECK(readable == (gpu != 0) && writable == readable);
    }
    sa2a_buffer_release(buffer);
    CHECK_OK(sa2a_comm_close(comm, PATIENCE));
    gpu_check_leaks();
}

/* The legacy stream is idle here, but work on it would wait for the thread's own stream. */
GPU_TEST(driver, the_legacy_stream_waits_for_blocking_streams_by_either_name, .n_ranks = 1)
{
    mock_settings.allows_stream_0 = true;
    for (uintptr_t handle = 0; handle <= SA2A_CU_STREAM_LEGACY; handle++) {
        sa2a_buffer_t *buffer;
        CHECK_OK(sa2a_cuda_buffer_alloc(self->comm, SA2A_MEMORY_DEVICE, MIB, &buffer));
        gpu_gate_t *gate = gpu_hold(gpu_stream_per_thread());
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        sa2a_cuda_buffer_release(buffer, (sa2a_stream_t)handle);
        CHECK_EQ(counters_after_progress(self->comm).device_used_bytes, MIB);
        gpu_open(gate);
        AWAIT(counters_after_progress(self->comm).device_used_bytes == 0);
    }
}

static void send_many_small(sa2a_comm_t *comm)
{
    size_t lens[200];
    for (size_t i = 0; i < COUNT_OF(lens); i++)
        lens[i] = 1 + 8 * i; /* no multiple of the alignment, so each needs its own copy */
    ring_t ring = ring_open(comm, (sa2a_exchange_params_t){0});
    void *data = gpu_alloc(GPU_MALLOC, MIB, ring.stream);
    CHECK_OK(ring_send_own(&ring, data, lens, COUNT_OF(lens)));
    gpu_free(GPU_MALLOC, data, MIB, ring.stream);
    ring_complete(&ring);
}

GPU_TEST(driver, small_copies_are_batched_where_the_driver_can, .n_ranks = 1)
{
    send_many_small(self->comm);
    CHECK_EQ(mock_counts().batches, 2);
    CHECK_EQ(mock_counts().copies, 0);
    mock_settings.no_batches = true;
    send_many_small(self->comm);
    CHECK_EQ(mock_counts().copies, 200);
}

/* The pool maps its slabs side by side, so the last chunk follows the others in another one. */
GPU_TEST(driver, neighbouring_chunks_of_one_allocation_are_copied_as_one, .n_ranks = 1)
{
    static const size_t lens[] = {64, 0, 8, MIB - 72, MIB, 5};
    sa2a_buffer_t *buffers[2];
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        CHECK_OK(sa2a_cuda_buffer_alloc(self->comm, SA2A_MEMORY_DEVICE, 2 * MIB, &buffers[i]));
    char *data = sa2a_buffer_data(buffers[0]);
    CHECK(sa2a_buffer_data(buffers[1]) == data + 2 * MIB);

    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    label_t labels[COUNT_OF(lens)];
    sa2a_cuda_chunk_t chunks[COUNT_OF(lens)];
    for (size_t i = 0; i < COUNT_OF(lens); data += lens[i++]) {
        labels[i] = (label_t){ring.n_sent++, lens[i], pattern_mix(3, i)};
        chunks[i] = (sa2a_cuda_chunk_t){&labels[i], sizeof(*labels), data, lens[i]};
        gpu_fill(ring.stream, data, lens[i], labels[i].seed);
    }
    mock_settings.no_batches = true;
    CHECK_OK(sa2a_cuda_insert(ring.ex, 0, chunks, COUNT_OF(chunks), ring.stream));
    CHECK_EQ(mock_counts().copies, 2);
    ring_complete(&ring);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        sa2a_buffer_release(buffers[i]);
}

GPU_TEST(driver, a_run_of_inserts_asks_once_whether_its_stream_is_idle, .n_ranks = 1)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    gpu_gate_t *gate = gpu_hold(ring.stream);
    for (int i = 0; i < 20; i++)
        ring_send(&ring, SA2A_MEMORY_DEVICE, 64);
    CHECK_EQ(mock_counts().stream_queries, 1);
    gpu_open(gate);
    ring_complete(&ring);
}

GPU_TEST(driver, events_are_reused_and_the_callers_context_is_kept, .n_ranks = 1,
         .params.cuda_copy = SA2A_ON)
{
    mock_use_own_context();
    const void *own = gpu_current_context();
    for (int round = 0; round < 20; round++) {
        ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
        ring_send(&ring, SA2A_MEMORY_DEVICE, KIB);
        CHECK(gpu_current_context() == own);
        ring_complete(&ring);
        CHECK(gpu_current_context() == own);
    }
    CHECK_LE(mock_counts().events_made, 3);
}

GPU_TEST(driver, a_run_has_one_event_for_dozens_of_inserts, .n_ranks = 1,
         .params.progress = SA2A_PROGRESS_CALLER)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    gpu_gate_t *gate = gpu_hold(ring.stream);
    CHECK_OK(sa2a_cuda_begin_run(self->comm, ring.stream));
    for (int i = 0; i < 200; i++)
        ring_send(&ring, SA2A_MEMORY_DEVICE, 64);
    CHECK_OK(sa2a_cuda_end_run(self->comm, ring.stream));
    CHECK_LE(mock_counts().events_made, 5);
    gpu_open(gate);
    ring_complete(&ring);
}

GPU_TEST(driver, a_device_that_others_have_filled_refuses_and_recovers, .n_ranks = 1)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    size_t len = KIB;
    void *all = gpu_alloc(GPU_MALLOC, mock_settings.capacity, ring.stream);
    CHECK_STATUS(ring_try_send(&ring, SA2A_MEMORY_DEVICE, len), SA2A_ERR_NO_MEMORY);
    CHECK_HAS(sa2a_last_error()->text, "cuMemCreate");
    CHECK_STATUS(ring_send_own(&ring, all, &len, 1), SA2A_ERR_NO_MEMORY);
    gpu_free(GPU_MALLOC, all, mock_settings.capacity, ring.stream);
    ring_send(&ring, SA2A_MEMORY_DEVICE, len);
    ring_complete(&ring);
}

static void check_creation_fails(sa2a_cuda_params_t cuda, sa2a_status_t status, const char *text)
{
    sa2a_comm_t *comm;
    sa2a_comm_params_t params = {.struct_size = sizeof(params), .cuda = &cuda};
    cuda.struct_size = sizeof(cuda);
    CHECK_STATUS(sa2a_comm_create_loopback(&params, 1, &comm), status);
    CHECK_HAS(sa2a_last_error()->text, text);
    gpu_check_leaks();
}

Test(driver, a_missing_or_unfit_gpu_is_named)
{
    mock_plan_fault(MOCK_REFUSAL, 1);
    check_creation_fails(gpu_params, SA2A_ERR_UNSUPPORTED, "no usable GPU");
    check_creation_fails((sa2a_cuda_params_t){.device = 7}, SA2A_ERR_UNSUPPORTED, "no GPU 7");
    check_creation_fails((sa2a_cuda_params_t){.device = -1}, SA2A_ERR_INVALID, "device");
    mock_settings.no_vmm = true;
    check_creation_fails(gpu_params, SA2A_ERR_UNSUPPORTED, "virtual memory management");
}

GPU_TEST(driver, a_refused_call_changes_nothing, .n_ranks = 1)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    sa2a_buffer_t *buffer;
    CHECK_INVALID(sa2a_cuda_buffer_alloc(self->comm, SA2A_MEMORY_DEVICE + 1, KIB, &buffer));
    CHECK_OK(sa2a_cuda_buffer_alloc(self->comm, SA2A_MEMORY_DEVICE, KIB, &buffer));
    CHECK_INVALID(sa2a_insert_buffer(ring.ex, 0, NULL, 0, buffer, KIB));
    CHECK_INVALID(sa2a_cuda_insert_buffer(ring.ex, 0, NULL, 0, buffer, KIB + 1, ring.stream));
    CHECK_INVALID(sa2a_cuda_insert_buffer(ring.ex, 1, NULL, 0, buffer, KIB, ring.stream));
    sa2a_cuda_chunk_t chunks[] = {{.data = sa2a_buffer_data(buffer), .len = KIB}, {.len = 1}};
    CHECK_INVALID(sa2a_cuda_insert(ring.ex, 0, chunks, 2, ring.stream));
    sa2a_buffer_release(buffer);

    sa2a_chunk_t chunk;
    ring_send(&ring, SA2A_MEMORY_DEVICE, KIB);
    sa2a_batch_t *batch = ring_extract_one(&ring, &chunk);
    CHECK_STATUS(sa2a_cuda_batch_acquire(batch, NULL), SA2A_ERR_STATE);
    ring_verify(&ring, &chunk);
    sa2a_batch_release(batch);
    ring_complete(&ring);
}
