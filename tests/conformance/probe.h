/* Takes the place of the layer above a rank's endpoints. It sends numbered bodies, and checks that
 * each one it receives is the next, and whole. Call these with the engine not entered. */
#ifndef TEST_CONFORMANCE_PROBE_H
#define TEST_CONFORMANCE_PROBE_H

#include "comm/link/link.h"
#include "support/pattern.h"
#include "support/world.h"

/* A longer body is given no place to land. */
#define PROBE_ROOM (7 * MIB)

typedef enum probe_memory {
    PROBE_POOL,
    PROBE_OUTSIDE /* unaligned, read-only, and unmapped as soon as the endpoint lets go */
} probe_memory_t;

typedef struct probe_peer {
    sa2a_flow_t flow;               /* open while it has an endpoint */
    uint64_t n_sent, n_released;    /* the second counts those that the endpoint is done with */
    uint64_t n_received, n_dropped; /* the second counts those of them that found no memory */
    bool down;
} probe_peer_t;

typedef struct probe {
    sa2a_context_t *ctx;
    size_t n_outside; /* blocks of such memory that are yet to be released */
    probe_peer_t peers[WORLD_MAX_RANKS];
} probe_t;

/* Every rank calls this. The probe lasts as long as the process. */
probe_t *probe_open(rank_t *self);

/* In a manual world: meets every rank as if each had a host of its own. No local socket then
 * carries a greeting or reports a death, so the transport must. */
void probe_meet_from_afar(probe_t *probe, rank_t *self);

/* Only queues. */
void probe_send(probe_t *probe, int peer, size_t len, probe_memory_t memory);

/* Waits until `count` bodies have come from `peer`, in all. */
void probe_await_received(probe_t *probe, int peer, uint64_t count);

/* Waits until the endpoint is done with all that was sent, and checks that it lost nothing. */
void probe_await_sent(probe_t *probe, int peer);

/* Waits until the endpoint is down, and gives its error. */
sa2a_error_t probe_await_down(probe_t *probe, int peer);

/* Sends `count` bodies of `len` bytes, and waits for them and for as many from `peer`. */
void probe_swap(probe_t *probe, int peer, uint64_t count, size_t len);

/* Closes the communicator, by when even a failed endpoint must have released all that it was
 * sent. */
void probe_close(probe_t *probe, rank_t *self);

#endif
