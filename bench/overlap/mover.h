/* The methods of overlap: ways to move chunks to the next rank while the caller does other work. */
#ifndef BENCH_OVERLAP_MOVER_H
#define BENCH_OVERLAP_MOVER_H

#include "library.h"
#include "payload.h"
#include "traffic.h"

/* What a rank sends in a round, and also what it receives. */
typedef struct load {
    size_t n_chunks;
    size_t len;
    uint64_t round;
} load_t;

static inline uint64_t load_seed(const load_t *load, int src, size_t index)
{
    return payload_seed(load->round, (uint64_t)src * load->n_chunks + index);
}

/* All are collective, and fail the job if they cannot do their part. A round calls `write` to
 * `read` in this order, and is timed from `start` to `wait`. */
typedef struct mover {
    const char *name;
    void *(*open)(const load_t *load); /* keeps `load` */
    void (*write)(void *state);
    void (*start)(void *state);
    void (*poll)(void *state); /* optional and local: between slices of the computation */
    void (*wait)(void *state);
    bool (*read)(void *state); /* returns whether every chunk was right */
    traffic_t (*close)(void *state);
} mover_t;

extern const mover_t mover_sa2a, mover_ialltoallv, mover_ialltoallv_test;

#endif
