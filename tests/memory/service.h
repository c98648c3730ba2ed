/* A long-lived service, which is this process and rank 0, and its worker, which is rank 1 and is
 * replaced again and again. In a round each sends the other drawn chunks, and retains some. */
#ifndef TEST_MEMORY_SERVICE_H
#define TEST_MEMORY_SERVICE_H

#include <sa2a/sa2a.h>

enum { SIDE_MAX_KEPT = 64 };

typedef struct kept {
    sa2a_buffer_t *buffer;
    sa2a_chunk_t chunk; /* its metadata is the seed of its payload */
    uint64_t last_round;
} kept_t;

/* What a rank holds, and what it last moved. */
typedef struct holding {
    size_t n_chunks, bytes;
    size_t round_bytes; /* sent in the last round */
} holding_t;

typedef struct side {
    sa2a_comm_t *comm;
    uint64_t memory_limit;
    uint64_t n_rounds;
    kept_t kept[SIDE_MAX_KEPT];
    holding_t holding;
} side_t;

typedef struct service {
    side_t own;
    holding_t worker;
    int socket;
} service_t;

/* This comes before the process has any thread. With a limit, the rounds stream. */
void service_start(service_t *service, uint64_t memory_limit);
void service_stop(service_t *service);

/* Starts a worker, in place of the last if there was one. */
void service_hire(service_t *service);

/* Runs a round in which each rank sends up to `most` bytes, and releases the chunks that are due.
 * A chunk is kept for up to `lifetime` rounds. */
void service_round(service_t *service, uint64_t seed, size_t most, uint64_t lifetime);

/* Trims both ranks, the worker first. */
void service_trim(service_t *service);

typedef enum ending {
    WORKER_CRASHES,
    WORKER_CLOSES,
    WORKER_IS_DISMISSED, /* it is declared failed while it lives */
    N_ENDINGS
} ending_t;

/* Ends the worker, which is holding chunks. One that lives checks them after the service has
 * trimmed and refilled its pool. The process has gone when this returns. */
void service_end_worker(service_t *service, ending_t ending);

#endif
