#include "exchange/workload.h"

#include "exchange/packed.h"
#include "job.h"
#include "random.h"

#include <inttypes.h>
#include <math.h>
#include <mpi.h>
#include <stdlib.h>

enum { SKEW_CYCLE = 1024 }; /* a power of two */

/* More than any run could move, and little enough that no sum of sizes can wrap. */
#define MAX_JOB_BYTES 0x1p50

/* Log-normal with a mean of 1, by the Box-Muller transform. */
static double draw_factor(uint64_t *state, double sigma)
{
    double radius = sqrt(-2 * log(random_fraction(state)));
    double normal = radius * cos(2 * M_PI * random_fraction(state));

    return exp(sigma * normal - sigma * sigma / 2);
}

static void edge_init(edge_t *edge, const shape_t *shape, int src, int dst, uint64_t weight)
{
    uint64_t state = (uint64_t)src << 32 | (uint64_t)dst;
    uint64_t cycle = shape->skew > 0 ? SKEW_CYCLE : 1;
    double mean_len = (double)weight * (double)shape->bytes;

    edge->key = random_next(&state);
    edge->n_chunks = shape->n_chunks;
    edge->lens = job_calloc(cycle, sizeof(*edge->lens));
    edge->lens_mask = cycle - 1;
    for (uint64_t i = 0; i < cycle && i < edge->n_chunks; i++) {
        double drawn = round(mean_len * draw_factor(&state, shape->skew));
        size_t len = (size_t)fmin(drawn, (double)WORKLOAD_MAX_CHUNK_BYTES);
        uint64_t n_uses = (edge->n_chunks - i - 1) / cycle + 1;

        edge->lens[i] = len;
        edge->payload_bytes += n_uses * len;
        edge->packed_bytes += n_uses * packed_chunk_bytes(len);
        if (len > edge->longest_chunk)
            edge->longest_chunk = len;
    }
}

typedef enum direction { INCOMING = -1, OUTGOING = 1 } direction_t;

static void list_edges(edge_list_t *list, const shape_t *shape, const uint64_t *weights,
                       direction_t direction)
{
    int rank = job_rank();
    int n_ranks = job_size();

    list->peers = job_calloc((size_t)n_ranks, sizeof(*list->peers));
    for (int step = 1; step < n_ranks; step++) {
        int peer = (rank + n_ranks + direction * step) % n_ranks;
        if (weights[peer] > 0)
            list->peers[list->count++] = peer;
    }

    list->edges = job_calloc(list->count, sizeof(*list->edges));
    for (size_t i = 0; i < list->count; i++) {
        edge_t *edge = &list->edges[i];
        int peer = list->peers[i];

        edge->peer = peer;
        if (direction == OUTGOING)
            edge_init(edge, shape, rank, peer, weights[peer]);
        else
            edge_init(edge, shape, peer, rank, weights[peer]);
        list->packed_bytes += edge->packed_bytes;
        if (edge->longest_chunk > list->longest_chunk)
            list->longest_chunk = edge->longest_chunk;
    }
}

static void refuse_bad_degree(const shape_t *shape, int n_ranks)
{
    if (shape->degree < (uint64_t)n_ranks)
        return;
    if (n_ranks == 1)
        job_refuse("one rank has nobody to send to; start two or more, as with 'mpirun -n 2'");
    job_refuse("--degree %" PRIu64 " needs more than %" PRIu64 " ranks, and this job has %d",
               shape->degree, shape->degree, n_ranks);
}

static void refuse_absurd_volume(const shape_t *shape, const uint64_t *weights, int n_ranks)
{
    double bytes = 0;

    for (int peer = 0; peer < n_ranks; peer++)
        bytes += (double)weights[peer] * (double)packed_chunk_bytes(shape->bytes);
    bytes *= (double)shape->n_chunks;
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (bytes > MAX_JOB_BYTES)
        job_refuse("a round would move more than 1 PiB; lower --chunks or --bytes");
}

static uint64_t reduce(uint64_t value, MPI_Op op)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UINT64_T, op, MPI_COMM_WORLD);
    return value;
}

static void total_up(workload_t *work)
{
    uint64_t sent = work->out.packed_bytes;
    uint64_t received = work->in.packed_bytes;
    uint64_t payload_bytes = 0;

    for (size_t i = 0; i < work->out.count; i++)
        payload_bytes += work->out.edges[i].payload_bytes;
    work->n_edges = reduce(work->out.count, MPI_SUM);
    work->payload_bytes = reduce(payload_bytes, MPI_SUM);
    work->longest_chunk = reduce(work->out.longest_chunk, MPI_MAX);
    work->most_packed_bytes = reduce(sent > received ? sent : received, MPI_MAX);
}

void workload_build(workload_t *work, const shape_t *shape)
{
    int n_ranks = job_size();

    refuse_bad_degree(shape, n_ranks);
    uint64_t *weights = job_calloc((size_t)n_ranks, sizeof(*weights));
    shape->pattern->weigh(shape, job_rank(), n_ranks, weights);
    refuse_absurd_volume(shape, weights, n_ranks);

    *work = (workload_t){.n_ranks = n_ranks};
    list_edges(&work->out, shape, weights, OUTGOING);
    MPI_Alltoall(MPI_IN_PLACE, 1, MPI_UINT64_T, weights, 1, MPI_UINT64_T, MPI_COMM_WORLD);
    list_edges(&work->in, shape, weights, INCOMING);
    total_up(work);
    free(weights);
}

static void free_edges(edge_list_t *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->edges[i].lens);
    free(list->edges);
    free(list->peers);
}

void workload_free(workload_t *work)
{
    free_edges(&work->out);
    free_edges(&work->in);
}
