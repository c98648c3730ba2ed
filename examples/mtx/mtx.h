/* Reads sparse matrices in the Matrix Market coordinate format, and divides them among ranks. */
#ifndef MTX_H
#define MTX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct mtx_entry {
    uint32_t row, col; /* from 0 */
    double re, im;     /* 1 and 0 in a pattern */
} mtx_entry_t;

typedef struct mtx {
    uint32_t n_rows, n_cols; /* below 2^31 */
    size_t n_entries;
    mtx_entry_t *entries; /* in the file's order, each followed by its mirror image, if any */
} mtx_t;

typedef struct mtx_error {
    char text[1024]; /* "PATH: line N: what is wrong" */
} mtx_error_t;

/* Reads `path`, which may be a pipe. Every field and symmetry is understood, and a symmetry is
 * expanded. Stored zeros and repeated entries are kept. On failure, fills only `error`. */
bool mtx_read(const char *path, mtx_t *matrix, mtx_error_t *error);

void mtx_free(mtx_t *matrix);

/* The rank that owns `index` when `count` rows or columns are dealt out in contiguous blocks. */
static inline int mtx_owner(uint32_t index, uint32_t count, int n_ranks)
{
    return (int)((uint64_t)index * (uint64_t)n_ranks / count);
}

/* The first index that `rank` owns. Its block ends where that of `rank + 1` begins. */
static inline uint32_t mtx_block_start(int rank, uint32_t count, int n_ranks)
{
    return (uint32_t)(((uint64_t)rank * count + (uint64_t)n_ranks - 1) / (uint64_t)n_ranks);
}

#endif
