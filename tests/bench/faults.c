/* Linked between the benchmark's own objects, this makes the last rank misbehave in the way that
 * BENCH_FAULT names. The benchmark itself holds no hook for it. */
#include "device/method.h"
#include "exchange/packed.h"
#include "exchange/round.h"
#include "gpu/kernels.h"
#include "job.h"
#include "payload.h"
#include "pingpong/tally.h"

#include <mpi.h>
#include <sa2a/arrow.h>
#include <sa2a/items.h>
#include <sa2a/shuffle.h>
#include <stdlib.h>

/* Where a chunk is mishandled: a timed round, so that checking only the first would not do. */
enum { FAULTY_ROUND = 2, FAULTY_CHUNK = 3, FAULTY_MESSAGE = 20 };

__typeof__(payload_fill) __real_payload_fill, __wrap_payload_fill;
__typeof__(round_read) __real_round_read, __wrap_round_read;
__typeof__(packed_read) __real_packed_read, __wrap_packed_read;
__typeof__(device_place) __real_device_place, __wrap_device_place;
__typeof__(tally_read) __real_tally_read, __wrap_tally_read;
__typeof__(sa2a_insert) __real_sa2a_insert_slowly, __wrap_sa2a_insert_slowly, __wrap_sa2a_insert;
__typeof__(sa2a_partition_next) __real_sa2a_partition_next, __wrap_sa2a_partition_next;
__typeof__(sa2a_pusher_push) __real_sa2a_pusher_push, __wrap_sa2a_pusher_push;
__typeof__(sa2a_arrow_insert) __real_sa2a_arrow_insert, __wrap_sa2a_arrow_insert;

static bool is_named(const char *name)
{
    const char *fault = getenv("BENCH_FAULT");

    return fault != NULL && strcmp(fault, name) == 0;
}

static bool is_fault(const char *name)
{
    return is_named(name) && job_rank() == job_size() - 1;
}

void __wrap_payload_fill(void *data, size_t len, uint64_t seed)
{
    unsigned char *bytes = data;

    __real_payload_fill(data, len, seed);
    if (is_fault("word-bit"))
        bytes[len / 2] ^= 1;
    if (is_fault("tail-bit"))
        bytes[len - 1] ^= 1;
    /* These go by the message, whichever rank writes it: on loopback rank 0 writes both ways. */
    if ((is_named("byte-to-0") && seed == tally_seed(FAULTY_MESSAGE, 0)) ||
        (is_named("byte-to-1") && seed == tally_seed(FAULTY_MESSAGE, 1)))
        bytes[len / 2] ^= UINT8_MAX;
    if (is_fault("swap-words") && len >= 2 * sizeof(seed)) {
        memcpy(bytes, bytes + sizeof(seed), sizeof(seed));
        memcpy(bytes + sizeof(seed), &seed, sizeof(seed));
    }
}

#ifdef BENCH_HAVE_CUDA
__typeof__(kernels_fill) __real_kernels_fill, __wrap_kernels_fill;

/* Leaves the last byte as it was. */
void __wrap_kernels_fill(void *data, size_t len, uint64_t seed, sa2a_stream_t stream)
{
    __real_kernels_fill(data, len > 0 && is_fault("device-byte") ? len - 1 : len, seed, stream);
}
#endif

/* Puts every chunk in the first slot. */
uint8_t *__wrap_device_place(const device_work_t *work, const void *meta, size_t meta_len,
                             size_t len)
{
    return is_fault("device-slot") ? work->sink : __real_device_place(work, meta, meta_len, len);
}

void __wrap_tally_read(tally_t *tally, uint64_t value, const void *data, size_t len,
                       size_t expected_len)
{
    if (value == FAULTY_MESSAGE && is_fault("value-again"))
        value--;
    else if (value == FAULTY_MESSAGE && is_fault("value-ahead"))
        value++;
    __real_tally_read(tally, value, data, len, expected_len);
}

/* An inline insert comes here, unless an earlier chunk of its size has been let through. */
sa2a_status_t __wrap_sa2a_insert_slowly(sa2a_exchange_t *ex, int dst, const void *meta,
                                        size_t meta_len, const void *data, size_t len)
{
    if (is_fault("insert-nothing"))
        return SA2A_OK;
    return __real_sa2a_insert_slowly(ex, dst, meta, meta_len, data,
                                     is_fault("insert-less") ? len - 1 : len);
}

sa2a_status_t __wrap_sa2a_insert(sa2a_exchange_t *ex, int dst, const void *meta, size_t meta_len,
                                 const void *data, size_t len)
{
    return __wrap_sa2a_insert_slowly(ex, dst, meta, meta_len, data, len);
}

sa2a_status_t __wrap_sa2a_pusher_push(sa2a_pusher_t *pusher, int dst, const void *item,
                                      size_t item_size)
{
    uint64_t first_word = (uint64_t)dst;
    return __real_sa2a_pusher_push(pusher, dst, is_fault("push-other") ? &first_word : item,
                                   item_size);
}

sa2a_status_t __wrap_sa2a_partition_next(sa2a_partition_t *reader, sa2a_piece_t *piece)
{
    if (is_fault("skip-piece") && __real_sa2a_partition_next(reader, piece) == SA2A_OK)
        sa2a_piece_release(piece);
    return __real_sa2a_partition_next(reader, piece);
}

void __wrap_packed_read(round_t *round, int src, const char *message, size_t len)
{
    __real_packed_read(round, src, message, is_fault("cut") ? len - sizeof(uint64_t) : len);
}

void __wrap_round_read(round_t *round, int src, const void *meta, size_t meta_len, const void *data,
                       size_t len)
{
    const source_t *source = &round->sources[src];
    uint64_t stamp;

    if (round->number == FAULTY_ROUND && source->n_read == FAULTY_CHUNK) {
        if (is_fault("drop"))
            return;
        if (is_fault("repeat"))
            __real_round_read(round, src, meta, meta_len, data, len);
        if (is_fault("stranger"))
            __real_round_read(round, job_rank(), meta, meta_len, data, len);
        if (is_fault("shorten"))
            len--;
        if (is_fault("stale")) {
            stamp = edge_chunk_stamp(source->edge, FAULTY_ROUND - 1, FAULTY_CHUNK);
            meta = &stamp;
        }
        if (is_fault("mpi-error"))
            MPI_Send(NULL, 0, MPI_BYTE, job_size(), 0, MPI_COMM_WORLD);
    }
    __real_round_read(round, src, meta, meta_len, data, len);
}

sa2a_status_t __wrap_sa2a_arrow_insert(sa2a_arrow_writer_t *writer, const struct ArrowArray *batch,
                                       int timeout_ms)
{
    struct ArrowArray rows = *batch;

    rows.length -= is_fault("row-less");
    return __real_sa2a_arrow_insert(writer, &rows, timeout_ms);
}
