/* The methods of pingpong: ways to carry numbered messages to the other rank. */
#ifndef BENCH_PINGPONG_CARRIER_H
#define BENCH_PINGPONG_CARRIER_H

#include "pingpong/tally.h"
#include "traffic.h"

/* Each call fails the job if it cannot do its part. */
typedef struct carrier {
    const char *name;
    bool is_yardstick;

    /* Collective. Returns the state for up to `window` messages at once, of up to `len` bytes. */
    void *(*open)(tally_t *tally, size_t len, size_t window);

    /* Sends `count` messages. When both ranks send at once, it does not wait for the other. */
    void (*send)(void *state, size_t count, size_t len);

    /* Blocks for `count` messages, and gives each to tally_read(). */
    void (*receive)(void *state, size_t count, size_t len);

    /* Collective. Leaves nothing in flight, so that another method can take its turn. */
    void (*pause)(void *state);

    /* Collective. */
    traffic_t (*close)(void *state);
} carrier_t;

extern const carrier_t carrier_sa2a, carrier_sa2a_copy, carrier_sa2a_loopback, carrier_mpi,
    carrier_device_copy;

#endif
