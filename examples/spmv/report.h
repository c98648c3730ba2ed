/* What rank 0 prints. */
#ifndef SPMV_REPORT_H
#define SPMV_REPORT_H

#include "block.h"
#include "options.h"

#include <sa2a/sa2a.h>

/* One rank's part in the product. */
typedef struct tally {
    uint64_t pairs, elements; /* its destinations, and what it sends them in one iteration */
    double discovery_s, iteration_s;
} tally_t;

/* Checks the whole of `y`, prints the result, and fails if it was wrong. */
void report(const sa2a_comm_t *comm, const options_t *options, const mtx_t *matrix,
            const tally_t *tallies, const number_t *y);

#endif
