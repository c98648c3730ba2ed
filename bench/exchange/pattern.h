/* Who sends to whom. */
#ifndef BENCH_EXCHANGE_PATTERN_H
#define BENCH_EXCHANGE_PATTERN_H

#include <stdbool.h>
#include <stdint.h>

typedef struct pattern pattern_t;

/* The work as the user describes it. */
typedef struct shape {
    const char *name; /* the pattern's, or the path of a matrix */
    const pattern_t *pattern;
    uint64_t degree;
    uint64_t n_chunks; /* on each edge */
    uint64_t bytes;    /* of a chunk, for each unit of its edge's weight */
    double skew;
} shape_t;

struct pattern {
    /* Sets the weight of each edge that leaves `rank`, in an array of zeros indexed by destination.
     * What it sets for `rank` itself is ignored. */
    void (*weigh)(const shape_t *shape, int rank, int n_ranks, uint64_t *weights);
    bool has_degree;
    uint64_t default_chunks;
    uint64_t default_bytes;
};

/* Takes the value of --pattern, or refuses it. */
const pattern_t *pattern_find(const char *name);

#endif
