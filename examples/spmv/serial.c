#include "serial.h"

#include "fail.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

typedef struct row {
    number_t sum;
    double magnitude; /* the sum of the terms' absolute values */
    uint64_t n_terms;
} row_t;

/* Each addition on either side may be off by a rounding of the magnitude. Where that has overflowed
 * or is no number, the order of the additions decides the result, and any is accepted. */
static bool matches(const row_t *row, uint64_t iterations, number_t y)
{
    double tolerance = 2 * DBL_EPSILON * (double)(row->n_terms + iterations) * row->magnitude;
    return !isfinite(tolerance) ||
           fabs(y.re - row->sum.re) + fabs(y.im - row->sum.im) <= tolerance + DBL_MIN;
}

/* The product is linear, so one with the sum of the vectors checks every iteration. */
uint32_t serial_count_wrong_rows(const mtx_t *matrix, uint64_t iterations, const number_t *y)
{
    row_t *rows = must_allocate(matrix->n_rows, sizeof(*rows));
    for (size_t i = 0; i < matrix->n_entries; i++) {
        const mtx_entry_t *entry = &matrix->entries[i];
        double x = (x_element(entry->col, 0) + x_element(entry->col, iterations - 1)) *
                   (double)iterations / 2;
        row_t *row = &rows[entry->row];
        row->sum.re += entry->re * x;
        row->sum.im += entry->im * x;
        row->magnitude += (fabs(entry->re) + fabs(entry->im)) * x;
        row->n_terms++;
    }
    uint32_t n_wrong = 0;
    for (uint32_t i = 0; i < matrix->n_rows; i++)
        n_wrong += !matches(&rows[i], iterations, y[i]);
    free(rows);
    return n_wrong;
}
