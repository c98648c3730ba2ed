#include "block.h"

#include "fail.h"

#include <stdlib.h>

static bool owns_row(const block_t *block, uint32_t row)
{
    return row >= block->first_row && row - block->first_row < block->n_rows;
}

static bool owns_col(const block_t *block, uint32_t col)
{
    return col >= block->first_col && col - block->first_col < block->n_cols;
}

/* A counting sort by row, which leaves the columns global. Returns the number of entries. */
static size_t copy_rows(block_t *block, const mtx_t *matrix)
{
    size_t *next = block->row_ends = must_allocate((size_t)block->n_rows + 1, sizeof(size_t));
    for (size_t i = 0; i < matrix->n_entries; i++) {
        if (owns_row(block, matrix->entries[i].row))
            next[matrix->entries[i].row - block->first_row + 1]++;
    }
    for (uint32_t row = 0; row < block->n_rows; row++)
        next[row + 1] += next[row];

    size_t n_entries = next[block->n_rows];
    block->cols = must_allocate(n_entries, sizeof(*block->cols));
    block->values = must_allocate(n_entries, sizeof(*block->values));
    /* Filling a row moves its place in `next` from its start to its end. */
    for (size_t i = 0; i < matrix->n_entries; i++) {
        const mtx_entry_t *entry = &matrix->entries[i];
        if (owns_row(block, entry->row)) {
            size_t at = next[entry->row - block->first_row]++;
            block->cols[at] = entry->col;
            block->values[at] = (number_t){entry->re, entry->im};
        }
    }
    return n_entries;
}

static int compare_cols(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void find_ghosts(block_t *block, size_t n_entries)
{
    uint32_t *ghosts = block->ghosts = must_allocate(n_entries, sizeof(*ghosts));
    size_t n_uses = 0;
    for (size_t i = 0; i < n_entries; i++) {
        if (!owns_col(block, block->cols[i]))
            ghosts[n_uses++] = block->cols[i];
    }
    qsort(ghosts, n_uses, sizeof(*ghosts), compare_cols);
    for (size_t i = 0; i < n_uses; i++) {
        if (i == 0 || ghosts[i] != ghosts[block->n_ghosts - 1])
            ghosts[block->n_ghosts++] = ghosts[i];
    }
}

static uint32_t index_in_x(const block_t *block, uint32_t col)
{
    if (owns_col(block, col))
        return col - block->first_col;
    const uint32_t *ghost =
        bsearch(&col, block->ghosts, block->n_ghosts, sizeof(col), compare_cols);
    return block->n_cols + (uint32_t)(ghost - block->ghosts);
}

block_t block_of(const mtx_t *matrix, int rank, int n_ranks)
{
    block_t block = {.first_row = mtx_block_start(rank, matrix->n_rows, n_ranks),
                     .first_col = mtx_block_start(rank, matrix->n_cols, n_ranks)};
    block.n_rows = mtx_block_start(rank + 1, matrix->n_rows, n_ranks) - block.first_row;
    block.n_cols = mtx_block_start(rank + 1, matrix->n_cols, n_ranks) - block.first_col;

    size_t n_entries = copy_rows(&block, matrix);
    find_ghosts(&block, n_entries);
    for (size_t i = 0; i < n_entries; i++)
        block.cols[i] = index_in_x(&block, block.cols[i]);
    block.x = must_allocate((size_t)block.n_cols + block.n_ghosts, sizeof(*block.x));
    block.y = must_allocate(block.n_rows, sizeof(*block.y));
    return block;
}

void block_multiply(block_t *block)
{
    size_t i = 0;
    for (uint32_t row = 0; row < block->n_rows; row++) {
        number_t sum = {0};
        for (; i < block->row_ends[row]; i++) {
            sum.re += block->values[i].re * block->x[block->cols[i]];
            sum.im += block->values[i].im * block->x[block->cols[i]];
        }
        block->y[row].re += sum.re;
        block->y[row].im += sum.im;
    }
}

void block_free(block_t *block)
{
    free(block->ghosts);
    free(block->row_ends);
    free(block->cols);
    free(block->values);
    free(block->x);
    free(block->y);
}
