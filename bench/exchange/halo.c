#include "exchange/halo.h"

#include "job.h"

#include <mtx.h>
#include <stdlib.h>

/* One rank needs one element of the vector. */
typedef struct need {
    int rank;
    uint32_t col;
} need_t;

static int compare_needs(const void *left, const void *right)
{
    const need_t *a = left;
    const need_t *b = right;

    if (a->rank != b->rank)
        return a->rank - b->rank;
    return (a->col > b->col) - (a->col < b->col);
}

void halo_count(const char *path, int rank, int n_ranks, uint64_t *n_elements)
{
    mtx_t matrix;
    mtx_error_t error;
    size_t n_needs = 0;

    job_fail_if_any(mtx_read(path, &matrix, &error) ? NULL : error.text);

    need_t *needs = job_calloc(matrix.n_entries, sizeof(*needs));
    for (size_t i = 0; i < matrix.n_entries; i++) {
        const mtx_entry_t *entry = &matrix.entries[i];
        int reader = mtx_owner(entry->row, matrix.n_rows, n_ranks);

        if (reader != rank && mtx_owner(entry->col, matrix.n_cols, n_ranks) == rank)
            needs[n_needs++] = (need_t){.rank = reader, .col = entry->col};
    }
    mtx_free(&matrix);

    /* An element travels once, however many of a rank's rows use it. */
    qsort(needs, n_needs, sizeof(*needs), compare_needs);
    for (size_t i = 0; i < n_needs; i++) {
        if (i == 0 || compare_needs(&needs[i - 1], &needs[i]) != 0)
            n_elements[needs[i].rank]++;
    }
    free(needs);
}
