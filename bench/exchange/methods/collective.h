/* A round as one collective for the sizes, and one for the packed messages. */
#ifndef BENCH_EXCHANGE_METHODS_COLLECTIVE_H
#define BENCH_EXCHANGE_METHODS_COLLECTIVE_H

#include "exchange/method.h"

#include <mpi.h>

/* One direction's arguments, in words. */
typedef struct side {
    buffer_t buffer;
    int *counts;
    int *offsets;
    size_t n_slots;
} side_t;

typedef struct collective {
    /* Fills the counts of `receive`, lays that side out, and moves the messages. */
    void (*exchange)(struct collective *state);
    MPI_Comm comm;
    bool on_graph; /* the arrays have a slot for each edge, rather than for each rank */
    side_t send;
    side_t receive;
} collective_t;

/* Makes the two sides of a state whose other fields are set. */
void collective_init(collective_t *state, const workload_t *work);

/* Places the messages end to end, and makes room for them. */
void collective_lay_out(side_t *side);

/* For a method_ops_t whose state is allocated, and starts with a collective_t. */
void collective_run(void *opaque, round_t *round);
void collective_close(void *opaque);

#endif
