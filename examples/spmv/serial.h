/* The vectors that are multiplied, and the serial product that the result must match. */
#ifndef SPMV_SERIAL_H
#define SPMV_SERIAL_H

#include "block.h"

/* Different for each column and iteration, so that a misplaced or stale element shows in y. */
static inline double x_element(uint32_t col, uint64_t iteration)
{
    return (double)(col + 1 + iteration);
}

/* Counts the rows in which `y` is not the sum of A x over the iterations, rounding aside. */
uint32_t serial_count_wrong_rows(const mtx_t *matrix, uint64_t iterations, const number_t *y);

#endif
