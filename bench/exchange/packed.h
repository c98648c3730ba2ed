/* The chunks of an edge as one message, the way an MPI program packs them by hand: for each, its
 * size, its metadata, and its payload padded to a word. A frame of sa2a's spends just as much. */
#ifndef BENCH_EXCHANGE_PACKED_H
#define BENCH_EXCHANGE_PACKED_H

#include "exchange/round.h"

#include <limits.h>

/* Messages are counted in words, which takes MPI's int counts from 2 GiB to 16 GiB. */
#define PACKED_WORD MPI_UINT64_T
#define PACKED_MAX_BYTES ((uint64_t)INT_MAX * sizeof(uint64_t))

typedef struct packed_header {
    uint64_t len;
    uint64_t meta;
} packed_header_t;

static inline size_t packed_padded(size_t len)
{
    return (len + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
}

static inline size_t packed_chunk_bytes(size_t len)
{
    return sizeof(packed_header_t) + packed_padded(len);
}

/* `bytes` is at most PACKED_MAX_BYTES. */
static inline int packed_words(size_t bytes)
{
    return (int)(packed_padded(bytes) / sizeof(uint64_t));
}

static inline size_t packed_bytes(int n_words)
{
    return (size_t)n_words * sizeof(uint64_t);
}

/* Writes the `packed_bytes` of `edge`. */
void packed_write(const round_t *round, const edge_t *edge, char *message);

/* Hands each chunk of a message to round_read(). */
void packed_read(round_t *round, int src, const char *message, size_t len);

#endif
