/* A rank's rows of the matrix, with its parts of the two vectors. */
#ifndef SPMV_BLOCK_H
#define SPMV_BLOCK_H

#include "mtx.h"

typedef struct number {
    double re, im;
} number_t;

typedef struct block {
    uint32_t first_row, n_rows;
    uint32_t first_col, n_cols; /* the elements of x that this rank owns */
    uint32_t n_ghosts;          /* and those that it needs from others */
    uint32_t *ghosts;           /* their columns, in rising order */

    /* Compressed rows, whose columns are indexes into `x`. */
    size_t *row_ends;
    uint32_t *cols;
    number_t *values;

    double *x; /* the owned elements, and then the ghosts */
    number_t *y;
} block_t;

block_t block_of(const mtx_t *matrix, int rank, int n_ranks);

/* y += A x */
void block_multiply(block_t *block);

void block_free(block_t *block);

#endif
