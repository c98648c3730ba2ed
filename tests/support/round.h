/* One rank's part in an exchange whose every chunk is planned and checked. round_run() does it all;
 * the other calls are its steps, for tests that do something in between. */
#ifndef TEST_ROUND_H
#define TEST_ROUND_H

#include "support/flow.h"
#include "support/world.h"

typedef struct peers {
    size_t n;
    int ranks[WORLD_MAX_RANKS];
} peers_t;

enum { ROUND_BLAME_ANYONE = -2 };

#define PEERS(...) ((peers_t){sizeof((int[]){__VA_ARGS__}) / sizeof(int), {__VA_ARGS__}})

typedef struct round_spec {
    sa2a_exchange_params_t params; /* the size is filled in, and the lists unless discovering */
    peers_t dsts;
    peers_t srcs; /* with SA2A_DISCOVER, those that should turn up */
    load_t load;
    void (*tailor)(load_t *load, int src, int dst); /* if set, adapts the load to each edge */
} round_spec_t;

typedef struct round {
    sa2a_exchange_t *ex;
    round_spec_t spec;
    flow_t out[WORLD_MAX_RANKS], in[WORLD_MAX_RANKS]; /* in the order of the lists */
    bool finished, drained;
} round_t;

/* ---- Graphs: each returns the part of the rank of `comm` ---- */

/* To the next rank and from the one before. With two ranks, that is both ways. */
round_spec_t round_ring(const sa2a_comm_t *comm, load_t load);

/* From every other rank to `root`. */
round_spec_t round_fan_in(const sa2a_comm_t *comm, int root, load_t load);

/* From every rank to every rank, itself included. */
round_spec_t round_all_to_all(const sa2a_comm_t *comm, load_t load);

/* Each edge, self edges too, exists with a chance of one half, drawn from `load.round`. */
round_spec_t round_random(const sa2a_comm_t *comm, load_t load);

/* ---- Steps ---- */

/* The params that round_open() would pass. They point into `spec`. */
sa2a_exchange_params_t round_params(const round_spec_t *spec);

round_t *round_open(sa2a_comm_t *comm, round_spec_t spec);

flow_t *round_to(round_t *round, int dst);
flow_t *round_from(round_t *round, int src);

/* Inserts what there is room for. Returns whether everything is in. Does not finish. */
bool round_offer(round_t *round);

/* Inserts everything and flushes, which leaves the edges unfinished. */
void round_send_unfinished(round_t *round);

/* Inserts everything, waiting for room if need be, and finishes. */
void round_send(round_t *round);

/* Extracts and checks one batch, and returns the library's answer. With `batch_p`, the caller
 * gets the batch to release. */
sa2a_status_t round_take(round_t *round, int src, int timeout_ms, sa2a_batch_t **batch_p);

/* Takes batches of `src`, or of SA2A_ANY_SOURCE, until SA2A_END. */
void round_drain(round_t *round, int src);

/* Takes batches of `src` until all its chunks are in, whether or not it has ended. */
void round_take_chunks(round_t *round, int src);

/* Inserts, finishes and extracts as far as it can without blocking. Returns whether all is done. */
bool round_step(round_t *round);

/* Does whatever is left, waits, checks that every source was whole, and destroys the round. */
void round_complete(round_t *round);

/* Destroys the round in any state. */
void round_destroy(round_t *round);

void round_run(sa2a_comm_t *comm, round_spec_t spec);

/* Checks that the round fails with `status` and blames `peer`, and that extracting gives whatever
 * had arrived and then the same error. */
sa2a_error_t round_expect_failure(round_t *round, sa2a_status_t status, int peer);

#endif
