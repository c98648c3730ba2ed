/* One rank's end of the exchange that carries all the messages. A value is its chunk's metadata. */
#ifndef BENCH_PINGPONG_END_H
#define BENCH_PINGPONG_END_H

#include "pingpong/tally.h"

typedef struct pingpong_end {
    tally_t *tally;
    const memory_t *memory;
    sa2a_comm_t *comm;
    sa2a_exchange_t *ex;
    sa2a_writer_t *writer; /* for host chunks written in place */
    void *user_memory;     /* for chunks that are copied */
    sa2a_batch_t *batch;   /* the latest, or NULL */
    size_t n_unread;       /* of its chunks */
} pingpong_end_t;

/* Both take over `comm`. */
void end_open_in_place(pingpong_end_t *end, tally_t *tally, sa2a_comm_t *comm);
void end_open_copying(pingpong_end_t *end, tally_t *tally, sa2a_comm_t *comm, size_t len);

/* A carrier's `send` and `receive`, with an end as their state. */
void end_send(void *opaque, size_t count, size_t len);
void end_receive(void *opaque, size_t count, size_t len);

/* The last three steps. Draining blocks until the other end has finished. */
void end_finish(pingpong_end_t *end);
void end_drain(pingpong_end_t *end);
void end_close(pingpong_end_t *end);

#endif
