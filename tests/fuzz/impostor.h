/* A peer that is nothing but an input's bytes. It takes the place of one rank of a loopback group,
 * as seen from another, and swallows whatever is sent to it. */
#ifndef FUZZ_IMPOSTOR_H
#define FUZZ_IMPOSTOR_H

#include "api/handles.h"
#include "comm/net.h"
#include "fuzz.h"

typedef struct impostor {
    sa2a_port_t port;
    sa2a_port_t *genuine; /* serves the other ranks */
    sa2a_conn_t conn;
    int rank;
    input_t slab_bytes; /* what every slab that it offers holds */
    uint64_t next_seq;

    sa2a_landing_t *landing; /* one that it is holding back, or NULL */
    uint8_t *payload;
    size_t payload_len;
} impostor_t;

/* `comm` has not dealt with `rank` yet. The impostor must outlive it. */
void impostor_attach(impostor_t *impostor, sa2a_comm_t *comm, int rank, input_t slab_bytes);

/* Reads one packet from `input`, and delivers it. */
void impostor_send(impostor_t *impostor, input_t *input);

#endif
