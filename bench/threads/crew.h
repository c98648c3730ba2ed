/* One round of threads at rank 0, each writing its share of the chunks for the last rank. */
#ifndef BENCH_THREADS_CREW_H
#define BENCH_THREADS_CREW_H

#include "fault.h"
#include "library.h"

enum { CREW_MAX_THREADS = 1024 };

typedef struct crew {
    sa2a_comm_t *comm;
    uint64_t n_chunks; /* of all the threads together */
    size_t len;
    uint64_t round;
    fault_t fault; /* of any round */
} crew_t;

/* Collective. Returns the microseconds from the first thread's start to the last one's end. The
 * chunks are read and checked after that, so that one reader does not set the pace. */
double crew_time(crew_t *crew, size_t n_threads);

#endif
