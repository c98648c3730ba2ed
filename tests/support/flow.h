/* One end of one edge: sends a planned sequence of chunks, or checks that exactly that arrives. */
#ifndef TEST_FLOW_H
#define TEST_FLOW_H

#include "support/check.h"
#include "support/pattern.h"

typedef enum way {
    WAY_COPY,
    WAY_GATHER,
    WAY_BUFFER,
    WAY_WRAPPED,
    WAY_WRITER,
    WAY_MIXED /* one of the others, drawn for each chunk */
} way_t;

/* What an edge carries. */
typedef struct load {
    uint64_t round; /* makes the data differ from that of other exchanges */
    size_t n_chunks;
    size_t len;
    size_t meta_len;
    const size_t *lens; /* if set, each chunk's payload length, in place of `len` */
    bool ragged;        /* lengths are drawn, from 0 up to those above, evenly by magnitude */
    way_t way;
} load_t;

typedef struct flow {
    sa2a_comm_t *comm;
    int src, dst;
    load_t load;
    uint64_t seed; /* from pattern_seed() */
    size_t n_done; /* chunks sent, or checked */
    bool ended;    /* the last batch has come */

    /* The next chunk, kept so that it is made once however often it meets SA2A_AGAIN. */
    bool staged;
    void *meta, *data;
    sa2a_buffer_t *buffer;
    sa2a_writer_t *writer;
} flow_t;

/* Inserts the next chunk, and returns the library's answer. */
sa2a_status_t flow_send_one(flow_t *flow, sa2a_exchange_t *ex);

/* Inserts until all is sent, which gives SA2A_OK, or the library refuses. */
sa2a_status_t flow_send(flow_t *flow, sa2a_exchange_t *ex);

/* Checks that `chunk` is the next one. */
void flow_check_chunk(flow_t *flow, const sa2a_chunk_t *chunk);

/* Reads and checks all of `batch`, and that a last batch leaves nothing missing. */
void flow_check_batch(flow_t *flow, sa2a_batch_t *batch, size_t alignment);

/* Frees a chunk that was made and never sent. */
void flow_unstage(flow_t *flow);

#endif
