/* sa2a's methods, and the floor, which takes its memory from the same communicator. */
#include "device/method.h"
#include "library.h"

#include <sa2a/shuffle.h>
#include <stdlib.h>

static sa2a_comm_t *comm;
static int n_users;

/* The memory of the floor and of the method that inserts by copy. */
static sa2a_buffer_t *own, *own_pinned;

static int open_comm(void)
{
    if (n_users++ == 0)
        comm = library_open((sa2a_comm_params_t){0}, SA2A_MEMORY_DEVICE);
    return job_rank();
}

static void close_comm(void)
{
    if (--n_users == 0)
        library_close(comm);
}

static void begin(const device_work_t *work)
{
    size_t len = device_n_slots(work) * work->len;
    if (own == NULL)
        library_require(sa2a_cuda_buffer_alloc(comm, SA2A_MEMORY_DEVICE, len, &own));
    if (own_pinned == NULL && work->device_budget != 0)
        library_require(sa2a_cuda_buffer_alloc(comm, SA2A_MEMORY_PINNED, len, &own_pinned));
}

static void end(const device_work_t *work)
{
    (void)work;
    sa2a_buffer_release(own);
    sa2a_buffer_release(own_pinned);
    own = own_pinned = NULL;
}

static uint8_t *at(const sa2a_buffer_t *buffer, const device_work_t *work, size_t index)
{
    return (uint8_t *)sa2a_buffer_data(buffer) + index * work->len;
}

/* ---- The floor: the same writes and reads, and the same bytes spilled, but nothing is sent ----
 */

static void floor_round(const device_work_t *work)
{
    const gpu_t *gpu = work->gpu;
    size_t n_slots = device_n_slots(work);
    size_t n_kept = work->device_budget != 0 ? work->device_budget / work->len : n_slots;
    for (size_t slot = 0; slot < n_slots; slot++)
        gpu->set(at(own, work, slot), device_byte(work, job_rank(), slot), work->len);
    if (n_kept < n_slots)
        gpu->copy(at(own_pinned, work, n_kept), at(own, work, n_kept),
                  (n_slots - n_kept) * work->len);
    for (size_t slot = 0; slot < n_slots; slot++)
        gpu->copy(work->sink + slot * work->len, at(slot < n_kept ? own : own_pinned, work, slot),
                  work->len);
    gpu->wait();
}

/* ---- Exchanges ---- */

static void read_chunk(const device_work_t *work, const sa2a_chunk_t *chunk)
{
    work->gpu->copy(device_place(work, chunk->meta, chunk->meta_len, chunk->len), chunk->data,
                    chunk->len);
}

static sa2a_buffer_t *write_buffer(const device_work_t *work, int dst, size_t i)
{
    sa2a_buffer_t *buffer;
    library_require(sa2a_cuda_buffer_alloc(comm, SA2A_MEMORY_DEVICE, work->len, &buffer));
    work->gpu->set(sa2a_buffer_data(buffer),
                   device_byte(work, dst, device_exchange_slot(work, job_rank(), dst, i)),
                   work->len);
    return buffer;
}

static void insert_buffer(const device_work_t *work, sa2a_exchange_t *ex, int dst, size_t i,
                          sa2a_buffer_t *buffer)
{
    uint64_t slot = device_exchange_slot(work, job_rank(), dst, i);
    library_require(sa2a_cuda_insert_buffer(ex, dst, &slot, sizeof(slot), buffer, work->len,
                                            work->gpu->stream));
}

static void insert_copies(const device_work_t *work, sa2a_exchange_t *ex, int dst)
{
    sa2a_cuda_chunk_t *chunks = job_calloc(work->n_chunks, sizeof(*chunks));
    uint64_t *slots = job_calloc(work->n_chunks, sizeof(*slots));
    for (size_t i = 0; i < work->n_chunks; i++) {
        slots[i] = device_exchange_slot(work, job_rank(), dst, i);
        chunks[i] = (sa2a_cuda_chunk_t){&slots[i], sizeof(*slots), at(own, work, i), work->len};
        work->gpu->set(at(own, work, i), device_byte(work, dst, slots[i]), work->len);
    }
    library_require(sa2a_cuda_insert(ex, dst, chunks, work->n_chunks, work->gpu->stream));
    free(slots);
    free(chunks);
}

static int peer(const device_work_t *work, size_t index)
{
    return (job_rank() + 1 + (int)index) % work->n_ranks;
}

static sa2a_exchange_t *begin_exchange(const device_work_t *work)
{
    size_t n_peers = (size_t)work->n_ranks - 1;
    int *peers = job_calloc(n_peers, sizeof(*peers));
    for (size_t i = 0; i < n_peers; i++)
        peers[i] = peer(work, i);
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .dsts = peers,
                                     .n_dsts = n_peers,
                                     .srcs = peers,
                                     .n_srcs = n_peers};
    sa2a_exchange_t *ex;
    library_require(sa2a_exchange_create(comm, &params, &ex));
    free(peers);
    return ex;
}

/* Queues the reads of the next batch and returns it, or returns NULL after the last. */
static sa2a_batch_t *read_batch(const device_work_t *work, sa2a_exchange_t *ex)
{
    sa2a_batch_t *batch;
    sa2a_status_t status = sa2a_extract(ex, SA2A_ANY_SOURCE, SA2A_FOREVER, &batch);
    if (status == SA2A_END)
        return NULL;
    library_require(status);
    library_require(sa2a_cuda_batch_acquire(batch, work->gpu->stream));
    for (sa2a_chunk_t chunk; sa2a_batch_next(batch, &chunk) == SA2A_OK;)
        read_chunk(work, &chunk);
    return batch;
}

static void read_all(const device_work_t *work, sa2a_exchange_t *ex)
{
    library_require(sa2a_insert_finished(ex));
    for (sa2a_batch_t *batch; (batch = read_batch(work, ex)) != NULL;)
        sa2a_batch_release(batch);
    library_end_exchange(ex);
}

static void insert_buffers(const device_work_t *work, sa2a_exchange_t *ex)
{
    for (size_t i = 0; i < device_n_slots(work); i++) {
        int dst = peer(work, i / work->n_chunks);
        insert_buffer(work, ex, dst, i % work->n_chunks,
                      write_buffer(work, dst, i % work->n_chunks));
    }
}

/* Each chunk is a buffer, which is inserted and released in stream order. */
static void exchange_buffers(const device_work_t *work)
{
    sa2a_exchange_t *ex = begin_exchange(work);
    insert_buffers(work, ex);
    read_all(work, ex);
    work->gpu->wait();
}

/* The same, but the inserts are one run on the stream and the releases another. */
static void exchange_in_runs(const device_work_t *work)
{
    sa2a_exchange_t *ex = begin_exchange(work);
    library_require(sa2a_cuda_begin_run(comm, work->gpu->stream));
    insert_buffers(work, ex);
    library_require(sa2a_cuda_end_run(comm, work->gpu->stream));
    library_require(sa2a_cuda_begin_run(comm, work->gpu->stream));
    read_all(work, ex);
    library_require(sa2a_cuda_end_run(comm, work->gpu->stream));
    work->gpu->wait();
}

/* The same, but the stream is idle at each insert and release, so they need no events. */
static void exchange_synchronised(const device_work_t *work)
{
    size_t n_slots = device_n_slots(work), n_chunks = work->n_chunks, n_batches = 0;
    sa2a_exchange_t *ex = begin_exchange(work);
    sa2a_buffer_t **buffers = job_calloc(n_slots, sizeof(sa2a_buffer_t *));
    for (size_t i = 0; i < n_slots; i++)
        buffers[i] = write_buffer(work, peer(work, i / n_chunks), i % n_chunks);
    work->gpu->wait();
    for (size_t i = 0; i < n_slots; i++)
        insert_buffer(work, ex, peer(work, i / n_chunks), i % n_chunks, buffers[i]);
    library_require(sa2a_insert_finished(ex));

    /* Each edge may end with an empty batch. */
    sa2a_batch_t **batches = job_calloc(n_slots + (size_t)work->n_ranks, sizeof(sa2a_batch_t *));
    while ((batches[n_batches] = read_batch(work, ex)) != NULL)
        n_batches++;
    work->gpu->wait();
    for (size_t i = 0; i < n_batches; i++)
        sa2a_batch_release(batches[i]);
    library_end_exchange(ex);
    free(batches);
    free(buffers);
}

/* The chunks for a rank lie side by side in the user's memory, and are inserted by one call. */
static void exchange_copies(const device_work_t *work)
{
    sa2a_exchange_t *ex = begin_exchange(work);
    for (size_t i = 0; i + 1 < (size_t)work->n_ranks; i++)
        insert_copies(work, ex, peer(work, i));
    read_all(work, ex);
    work->gpu->wait();
}

/* ---- Shuffles ---- */

static void write_partitions(const device_work_t *work, sa2a_shuffle_t *shuffle)
{
    sa2a_shuffle_chunk_t *chunks = job_calloc(work->n_partitions, sizeof(*chunks));
    uint64_t *slots = job_calloc(work->n_partitions, sizeof(*slots));
    for (size_t i = 0; i < work->n_chunks; i++) {
        sa2a_reservation_t *reservation;
        for (uint32_t p = 0; p < work->n_partitions; p++) {
            slots[p] = device_shuffle_slot(work, job_rank(), p, i);
            chunks[p] = (sa2a_shuffle_chunk_t){p, work->len, &slots[p], sizeof(*slots)};
        }
        library_require(sa2a_shuffle_reserve(shuffle, SA2A_MEMORY_DEVICE, chunks,
                                             work->n_partitions, &reservation));
        for (uint32_t p = 0; p < work->n_partitions; p++)
            work->gpu->set(chunks[p].data,
                           device_byte(work, sa2a_shuffle_owner(shuffle, p), slots[p]), work->len);
        library_require(sa2a_reservation_cuda_commit(reservation, work->gpu->stream, SA2A_FOREVER));
    }
    free(slots);
    free(chunks);
}

static void read_partition(const device_work_t *work, sa2a_shuffle_t *shuffle, uint32_t partition)
{
    sa2a_partition_t *reader;
    sa2a_piece_t piece;
    library_require(sa2a_partition_open(shuffle, partition, &reader));
    for (sa2a_status_t status; (status = sa2a_partition_next(reader, &piece)) != SA2A_END;) {
        library_require(status);
        read_chunk(work, &piece.chunk);
        sa2a_piece_release(&piece);
    }
    sa2a_partition_close(reader);
}

static void shuffle_in_place(const device_work_t *work)
{
    sa2a_shuffle_params_t params = {.struct_size = sizeof(params),
                                    .n_partitions = work->n_partitions,
                                    .cuda_budget = work->device_budget,
                                    .pinned_budget = UINT64_MAX};
    sa2a_shuffle_t *shuffle;
    library_require(sa2a_shuffle_create(comm, &params, &shuffle));
    write_partitions(work, shuffle);
    library_require(sa2a_shuffle_insert_finished(shuffle));
    library_require(sa2a_shuffle_wait(shuffle, SA2A_FOREVER));
    for (uint32_t p = (uint32_t)job_rank(); p < work->n_partitions; p += (uint32_t)work->n_ranks)
        read_partition(work, shuffle, p);

    /* The shuffle keeps the pieces' memory until it is destroyed, so they needed no events. */
    work->gpu->wait();
    sa2a_shuffle_destroy(shuffle);
}

const device_method_t device_floor = {"floor",     open_comm, begin,     floor_round,
                                      floor_round, end,       close_comm};
const device_method_t device_sa2a = {"sa2a",           open_comm, begin,     exchange_buffers,
                                     shuffle_in_place, end,       close_comm};
const device_method_t device_sa2a_runs = {"sa2a-runs", open_comm, begin,     exchange_in_runs,
                                          NULL,        end,       close_comm};
const device_method_t device_sa2a_sync = {"sa2a-sync", open_comm, begin,     exchange_synchronised,
                                          NULL,        end,       close_comm};
const device_method_t device_sa2a_copy = {"sa2a-copy", open_comm, begin,     exchange_copies,
                                          NULL,        end,       close_comm};
