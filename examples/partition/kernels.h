/* The work on the GPU. Each call only queues a kernel, and its pointers are to device memory. */
#ifndef PARTITION_KERNELS_H
#define PARTITION_KERNELS_H

#include <sa2a/cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct row {
    uint64_t key;
    uint64_t value;
} row_t;

/* Sums that do not depend on the order of the rows. */
typedef struct tally {
    unsigned long long n_rows;
    unsigned long long sum; /* of the values */
} tally_t;

/* The rows for one rank. */
typedef struct part {
    tally_t tally;
    row_t *rows;
    unsigned long long n_written;
} part_t;

/* Makes `n_rows` rows with the keys from `first_key` on. */
void rows_generate(row_t *rows, size_t n_rows, uint64_t first_key, sa2a_stream_t stream);

/* Adds each row to the tally of the part that its key hashes to. */
void rows_count(const row_t *rows, size_t n_rows, part_t *parts, int n_parts, sa2a_stream_t stream);

/* Writes each row to that part. */
void rows_scatter(const row_t *rows, size_t n_rows, part_t *parts, int n_parts,
                  sa2a_stream_t stream);

/* Adds to `tally` the rows that are intact and belong to `part`. */
void rows_check(const row_t *rows, size_t n_rows, int part, int n_parts, tally_t *tally,
                sa2a_stream_t stream);

#ifdef __cplusplus
}
#endif

#endif
