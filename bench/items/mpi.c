/* Items with MPI. Each block is sorted into buckets in one pass with no test for room. A rank's own
 * bucket is not sent, and replies overwrite their requests, so they need no buffer or index. */
#include "items/work.h"
#include "job.h"

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>

enum { MAX_STAGES = 3, TAG_REQUEST = 1, TAG_REPLY };

/* One block on its way. */
typedef struct stage {
    uint64_t *out, *in; /* a bucket for each rank */
    int *n_out, *n_in;
    MPI_Request *sends, *receives;
} stage_t;

struct items_mpi {
    items_transfer_t transfer;
    size_t block, lag;
    int rank, size;
    int *offsets;
    uint64_t **cursors;
    stage_t stages[MAX_STAGES];
};

items_mpi_t *items_mpi_create(items_transfer_t transfer, size_t block)
{
    /* An odd number of cache lines keeps the buckets' ends in different cache sets. */
    size_t size = (size_t)job_size(), stride = ((block + 7) / 8 | 1) * 8;
    if (stride > INT_MAX / size)
        job_refuse("MPI's offsets cannot span %zu buckets of %zu items", size, block);
    items_mpi_t *mpi = job_calloc(1, sizeof(*mpi));
    *mpi = (items_mpi_t){transfer,
                         block,
                         transfer == ITEMS_ISEND_AHEAD,
                         job_rank(),
                         job_size(),
                         job_calloc(size, sizeof(int)),
                         job_calloc(size, sizeof(uint64_t *))};
    for (size_t rank = 0; rank < size; rank++)
        mpi->offsets[rank] = (int)(rank * stride);
    for (size_t i = 0; i <= 2 * mpi->lag; i++)
        mpi->stages[i] = (stage_t){job_calloc(size * stride, sizeof(uint64_t)),
                                   job_calloc(size * stride, sizeof(uint64_t)),
                                   job_calloc(size, sizeof(int)),
                                   job_calloc(size, sizeof(int)),
                                   job_calloc(size, sizeof(MPI_Request)),
                                   job_calloc(size, sizeof(MPI_Request))};
    return mpi;
}

void items_mpi_destroy(items_mpi_t *mpi)
{
    for (stage_t *stage = mpi->stages; stage < mpi->stages + MAX_STAGES; stage++) {
        free(stage->out);
        free(stage->in);
        free(stage->n_out);
        free(stage->n_in);
        free(stage->sends);
        free(stage->receives);
    }
    free(mpi->offsets);
    free(mpi->cursors);
    free(mpi);
}

static uint64_t **rewind_buckets(const items_mpi_t *mpi, const stage_t *stage)
{
    for (int rank = 0; rank < mpi->size; rank++)
        mpi->cursors[rank] = stage->out + mpi->offsets[rank];
    return mpi->cursors;
}

static void serve_bucket(const items_work_t *work, uint64_t *bucket, int n)
{
    if (work->gathers)
        items_look_up(work->table, bucket, (size_t)n, bucket);
    else
        items_count(work->table, bucket, (size_t)n);
}

static inline void sort_items(uint64_t **cursors, const uint64_t *item, const uint64_t *last,
                              bool prefetches)
{
    for (; item < last; item++) {
        uint64_t *next = cursors[item_rank(*item)]++;
        if (prefetches)
            SA2A_PREFETCH_AHEAD((char *)next, 512);
        *next = *item;
    }
}

static void send_block(const items_mpi_t *mpi, stage_t *stage, const items_work_t *work,
                       size_t first, size_t end)
{
    uint64_t **cursors = rewind_buckets(mpi, stage);
    if (mpi->transfer == ITEMS_ISEND_PREFETCH)
        sort_items(cursors, work->items + first, work->items + end, true);
    else
        sort_items(cursors, work->items + first, work->items + end, false);
    for (int rank = 0; rank < mpi->size; rank++)
        stage->n_out[rank] = (int)(cursors[rank] - stage->out) - mpi->offsets[rank];
    int n_own = stage->n_out[mpi->rank];
    stage->n_out[mpi->rank] = 0;

    if (mpi->transfer == ITEMS_ALLTOALLV) {
        MPI_Alltoall(stage->n_out, 1, MPI_INT, stage->n_in, 1, MPI_INT, MPI_COMM_WORLD);
        MPI_Alltoallv(stage->out, stage->n_out, mpi->offsets, MPI_UINT64_T, stage->in, stage->n_in,
                      mpi->offsets, MPI_UINT64_T, MPI_COMM_WORLD);
    }
    stage->sends[mpi->rank] = stage->receives[mpi->rank] = MPI_REQUEST_NULL;
    for (int i = 1; i < mpi->size && mpi->transfer != ITEMS_ALLTOALLV; i++) {
        int dst = (mpi->rank + i) % mpi->size, src = (mpi->rank + mpi->size - i) % mpi->size;
        MPI_Irecv(stage->in + mpi->offsets[src], (int)mpi->block, MPI_UINT64_T, src, TAG_REQUEST,
                  MPI_COMM_WORLD, &stage->receives[src]);
        MPI_Isend(stage->out + mpi->offsets[dst], stage->n_out[dst], MPI_UINT64_T, dst, TAG_REQUEST,
                  MPI_COMM_WORLD, &stage->sends[dst]);
    }
    serve_bucket(work, stage->out + mpi->offsets[mpi->rank], n_own);
}

static void serve_by_alltoallv(const items_mpi_t *mpi, stage_t *stage, const items_work_t *work)
{
    for (int src = 0; src < mpi->size; src++)
        serve_bucket(work, stage->in + mpi->offsets[src], stage->n_in[src]);
    if (work->gathers)
        MPI_Alltoallv(stage->in, stage->n_in, mpi->offsets, MPI_UINT64_T, stage->out, stage->n_out,
                      mpi->offsets, MPI_UINT64_T, MPI_COMM_WORLD);
}

/* Serves each bucket as it arrives. For replies, the two sets of requests change roles. */
static void serve_by_isend(const items_mpi_t *mpi, stage_t *stage, const items_work_t *work)
{
    for (int i = 1, src; i < mpi->size; i++) {
        MPI_Status status;
        MPI_Waitany(mpi->size, stage->receives, &src, &status);
        MPI_Get_count(&status, MPI_UINT64_T, &stage->n_in[src]);
        serve_bucket(work, stage->in + mpi->offsets[src], stage->n_in[src]);
    }
    for (int i = 1; i < mpi->size && work->gathers; i++) {
        int src = (mpi->rank + i) % mpi->size;
        MPI_Isend(stage->in + mpi->offsets[src], stage->n_in[src], MPI_UINT64_T, src, TAG_REPLY,
                  MPI_COMM_WORLD, &stage->receives[src]);
    }
    MPI_Waitall(mpi->size, stage->sends, MPI_STATUSES_IGNORE);
    for (int dst = 0; dst < mpi->size && work->gathers; dst++) {
        if (dst != mpi->rank)
            MPI_Irecv(stage->out + mpi->offsets[dst], stage->n_out[dst], MPI_UINT64_T, dst,
                      TAG_REPLY, MPI_COMM_WORLD, &stage->sends[dst]);
    }
}

static void place_replies(const items_mpi_t *mpi, stage_t *stage, const items_work_t *work,
                          size_t first, size_t end)
{
    if (mpi->transfer != ITEMS_ALLTOALLV)
        MPI_Waitall(mpi->size, stage->sends, MPI_STATUSES_IGNORE);
    uint64_t **cursors = rewind_buckets(mpi, stage);
    uint64_t *fetched = work->fetched + first;
    for (const uint64_t *item = work->items + first, *last = work->items + end; item < last; item++)
        *fetched++ = *cursors[item_rank(*item)]++;
    if (mpi->transfer != ITEMS_ALLTOALLV)
        MPI_Waitall(mpi->size, stage->receives, MPI_STATUSES_IGNORE);
}

static size_t start_of(const items_mpi_t *mpi, const items_work_t *work, size_t block)
{
    return block * mpi->block < work->n_items ? block * mpi->block : work->n_items;
}

void items_run_mpi(items_mpi_t *mpi, const items_work_t *work)
{
    size_t n_blocks = (work->n_items + mpi->block - 1) / mpi->block;
    size_t n_stages = (work->gathers ? 2 : 1) * mpi->lag + 1;
    for (size_t sent = 0; sent < n_blocks + n_stages - 1; sent++) {
        /* These two wrap around to huge numbers before their first block. */
        size_t served = sent - mpi->lag, placed = served - mpi->lag;
        if (sent < n_blocks)
            send_block(mpi, &mpi->stages[sent % n_stages], work, start_of(mpi, work, sent),
                       start_of(mpi, work, sent + 1));
        if (served < n_blocks && mpi->transfer == ITEMS_ALLTOALLV)
            serve_by_alltoallv(mpi, &mpi->stages[served % n_stages], work);
        else if (served < n_blocks)
            serve_by_isend(mpi, &mpi->stages[served % n_stages], work);
        if (placed < n_blocks && work->gathers)
            place_replies(mpi, &mpi->stages[placed % n_stages], work, start_of(mpi, work, placed),
                          start_of(mpi, work, placed + 1));
    }
}
