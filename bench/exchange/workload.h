/* One rank's part of a round, as lists of edges. */
#ifndef BENCH_EXCHANGE_WORKLOAD_H
#define BENCH_EXCHANGE_WORKLOAD_H

#include "exchange/pattern.h"
#include "payload.h"

#include <sa2a/sa2a.h>

#define WORKLOAD_MAX_CHUNK_BYTES ((UINT64_C(1) << SA2A_MAX_CHUNK_BITS) - 1)

/* Both ends compute the same edge, but for `peer`. */
typedef struct edge {
    int peer;
    uint64_t key; /* sets this edge's data apart from every other's */
    uint64_t n_chunks;
    size_t *lens; /* chunk sizes, used in a cycle, so that a long stream needs no long list */
    uint64_t lens_mask;
    size_t longest_chunk;
    uint64_t payload_bytes;
    uint64_t packed_bytes; /* as one message; see packed.h */
} edge_t;

typedef struct edge_list {
    edge_t *edges;
    int *peers; /* the edges' peers again, as MPI and sa2a take them */
    size_t count;
    size_t longest_chunk;
    uint64_t packed_bytes;
} edge_list_t;

typedef struct workload {
    int n_ranks;
    edge_list_t out; /* to rank + 1, rank + 2 ..., so that senders do not all start on one rank */
    edge_list_t in;  /* from rank - 1, rank - 2 ...; a method may use the peers but no size */

    /* Of the whole job, so the same on every rank. */
    uint64_t n_edges;
    uint64_t payload_bytes;
    uint64_t longest_chunk;
    uint64_t most_packed_bytes; /* that one rank sends or receives */
} workload_t;

/* Collective. Refuses a shape that does not fit the job. */
void workload_build(workload_t *work, const shape_t *shape);

void workload_free(workload_t *work);

static inline size_t edge_chunk_len(const edge_t *edge, uint64_t index)
{
    return edge->lens[index & edge->lens_mask];
}

/* A chunk's metadata, and the seed of its payload. */
static inline uint64_t edge_chunk_stamp(const edge_t *edge, uint64_t round, uint64_t index)
{
    return edge->key + payload_seed(round, index);
}

#endif
