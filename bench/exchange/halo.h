/* The traffic of a distributed sparse matrix-vector product. */
#ifndef BENCH_EXCHANGE_HALO_H
#define BENCH_EXCHANGE_HALO_H

#include <stdint.h>

/* Reads a Matrix Market file, whose rows and vector are split evenly among the ranks, and adds to
 * `n_elements[r]` how many elements of `rank` rank r needs. Collective; a bad file ends the job. */
void halo_count(const char *path, int rank, int n_ranks, uint64_t *n_elements);

#endif
