/* What rank 0 prints. */
#ifndef WORDCOUNT_REPORT_H
#define WORDCOUNT_REPORT_H

#include "table.h"

#include <sa2a/sa2a.h>

/* One rank's part in the count. */
typedef struct tally {
    uint64_t bytes_read, n_words, n_distinct;
    sa2a_peer_counters_t to_all, to_self;
} tally_t;

/* Prints the `top` most frequent words to stdout. */
void report_words(const table_t *table, size_t top);

/* Prints the totals, the throughput and the path to stderr. `tallies` has one for each rank. */
void report_summary(const sa2a_comm_t *comm, const tally_t *tallies, bool streaming,
                    double seconds);

#endif
