#include "cuda/ring.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>

void gpu_test_end(rank_t *self)
{
    rank_barrier(self);
    gpu_allow_waits();
    if (self->comm != NULL)
        rank_close(self);
    rank_barrier_idle(self);
    gpu_check_leaks();
}

ring_t ring_open_on(int device, sa2a_comm_t *comm, sa2a_exchange_params_t params)
{
    int rank = sa2a_comm_rank(comm);
    int n_ranks = sa2a_comm_size(comm);
    ring_t ring = {.comm = comm,
                   .dst = (rank + 1) % n_ranks,
                   .src = (rank + n_ranks - 1) % n_ranks,
                   .device = device,
                   .alignment = params.alignment != 0 ? params.alignment : 8,
                   .stream = gpu_stream_create(device),
                   .expected = SA2A_MEMORY_DEVICE};
    params.struct_size = sizeof(params);
    params.dsts = &ring.dst;
    params.n_dsts = 1;
    params.srcs = &ring.src;
    params.n_srcs = params.flags & SA2A_DISCOVER ? 0 : 1;
    CHECK_OK(sa2a_exchange_create(comm, &params, &ring.ex));
    return ring;
}

ring_t ring_open(sa2a_comm_t *comm, sa2a_exchange_params_t params)
{
    return ring_open_on(gpu_params.device, comm, params);
}

/* No two chunks of a test have one seed, so stale bytes never pass for new ones. */
static label_t make_label(const ring_t *ring, uint64_t index, size_t len)
{
    static _Atomic uint64_t n_labels;
    return (label_t){index, len, pattern_seed(ring->src, ring->dst, n_labels++)};
}

sa2a_status_t ring_try_send(ring_t *ring, sa2a_memory_kind_t memory, size_t len)
{
    sa2a_buffer_t *buffer;
    sa2a_status_t status = sa2a_cuda_buffer_alloc(ring->comm, memory, len, &buffer);
    if (status != SA2A_OK)
        return status;
    label_t label = make_label(ring, ring->n_sent, len);
    if (memory == SA2A_MEMORY_HOST)
        pattern_fill(sa2a_buffer_data(buffer), len, label.seed);
    else
        gpu_fill(ring->stream, sa2a_buffer_data(buffer), len, label.seed);

    status = sa2a_cuda_insert_buffer(ring->ex, ring->dst, &label, sizeof(label), buffer, len,
                                     ring->stream);
    if (status == SA2A_OK)
        ring->n_sent++;
    else
        sa2a_cuda_buffer_release(buffer, ring->stream);
    return status;
}

void ring_send(ring_t *ring, sa2a_memory_kind_t memory, size_t len)
{
    CHECK_OK(ring_try_send(ring, memory, len));
}

sa2a_status_t ring_send_own(ring_t *ring, void *data, const size_t *lens, size_t n_chunks)
{
    label_t *labels = check_calloc(n_chunks, sizeof(*labels));
    sa2a_cuda_chunk_t *chunks = check_calloc(n_chunks, sizeof(*chunks));
    size_t total = 0;
    for (size_t i = 0; i < n_chunks; total += lens[i++]) {
        labels[i] = make_label(ring, ring->n_sent + i, lens[i]);
        chunks[i] = (sa2a_cuda_chunk_t){&labels[i], sizeof(*labels), (char *)data + total, lens[i]};
        gpu_fill(ring->stream, (char *)data + total, lens[i], labels[i].seed);
    }
    sa2a_status_t status = sa2a_cuda_insert(ring->ex, ring->dst, chunks, n_chunks, ring->stream);
    gpu_fill(ring->stream, data, total, 0);
    ring->n_sent += status == SA2A_OK ? n_chunks : 0;
    free(chunks);
    free(labels);
    return status;
}

void ring_verify(ring_t *ring, const sa2a_chunk_t *chunk)
{
    const label_t *label = chunk->meta;
    CHECK_EQ(chunk->meta_len, sizeof(*label));
    CHECK_EQ(label->index, ring->n_taken++);
    CHECK_EQ(chunk->len, label->len);
    if (chunk->len == 0)
        return;
    CHECK_EQ(chunk->memory, ring->expected);
    CHECK_EQ(chunk->device, chunk->memory == SA2A_MEMORY_DEVICE ? ring->device : -1);
    CHECK_EQ((uintptr_t)chunk->data % ring->alignment, 0);
    if (chunk->memory != SA2A_MEMORY_DEVICE)
        CHECK_EQ(pattern_match(chunk->data, chunk->len, label->seed), chunk->len);
    if (chunk->memory != SA2A_MEMORY_HOST)
        gpu_verify(ring->stream, chunk->data, chunk->len, label->seed);
}

sa2a_batch_t *ring_extract_one(ring_t *ring, sa2a_chunk_t *chunk)
{
    sa2a_batch_t *batch;
    size_t n;
    CHECK_OK(sa2a_extract(ring->ex, ring->src, PATIENCE, &batch));
    CHECK_EQ(sa2a_batch_count(batch), 1);
    CHECK_OK(sa2a_cuda_batch_acquire(batch, ring->stream));
    CHECK_OK(sa2a_batch_read(batch, chunk, 1, sizeof(*chunk), &n));
    return batch;
}

sa2a_status_t ring_take(ring_t *ring, int timeout_ms)
{
    sa2a_batch_t *batch;
    sa2a_status_t status = sa2a_extract(ring->ex, SA2A_ANY_SOURCE, timeout_ms, &batch);
    if (status != SA2A_OK)
        return status;
    CHECK_EQ(sa2a_batch_source(batch), ring->src);
    if (ring->expected != SA2A_MEMORY_HOST)
        CHECK_OK(sa2a_cuda_batch_acquire(batch, ring->stream));
    for (size_t i = 0, n; i < sa2a_batch_count(batch); i++) {
        sa2a_chunk_t chunk;
        CHECK_OK(sa2a_batch_read(batch, &chunk, 1, sizeof(chunk), &n));
        ring_verify(ring, &chunk);
    }
    sa2a_batch_release(batch);
    return SA2A_OK;
}

sa2a_status_t ring_drain(ring_t *ring, int timeout_ms)
{
    sa2a_status_t status;
    while ((status = ring_take(ring, timeout_ms)) == SA2A_OK)
        continue;
    return status;
}

void ring_complete(ring_t *ring)
{
    CHECK_OK(sa2a_insert_finished(ring->ex));
    CHECK_STATUS(ring_drain(ring, PATIENCE), SA2A_END);
    CHECK_EQ(ring->n_taken, ring->n_sent);
    CHECK_OK(sa2a_wait(ring->ex, PATIENCE));
    ring_close(ring);
}

void ring_close(ring_t *ring)
{
    sa2a_exchange_destroy(ring->ex);
    gpu_stream_destroy(ring->stream);
}

uint32_t ring_await_events(ring_t *ring)
{
    struct pollfd watched = {.events = POLLIN};
    CHECK_OK(sa2a_comm_fd(ring->comm, &watched.fd));
    int64_t deadline_ms = timing_now_ms() + PATIENCE;
    sa2a_exchange_t *ex;
    uint32_t events;
    while (sa2a_comm_next_ready(ring->comm, 0, &ex, &events) != SA2A_OK)
        CHECK(poll(&watched, 1, PATIENCE) == 1 && timing_now_ms() < deadline_ms);
    CHECK(ex == ring->ex);
    return events;
}
