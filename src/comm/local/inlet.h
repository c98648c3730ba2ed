/* The receiving end of a local connection: a peer's socket, and the ring that it writes. */
#ifndef SA2A_COMM_LOCAL_INLET_H
#define SA2A_COMM_LOCAL_INLET_H

#include "comm/local/ring.h"
#include "comm/local/socket.h"
#include "comm/net.h"

typedef struct sa2a_inlet {
    sa2a_list_t node; /* in one of its door's lists */
    sa2a_net_t *net;
    struct sa2a_door *door;
    sa2a_watch_t watch;
    sa2a_note_t knock; /* zeroed until a true one comes */
    sa2a_link_t *link; /* NULL until admitted */
    sa2a_ring_t ring;
    sa2a_list_t parcels;
} sa2a_inlet_t;

/* The first part of a local connection, through which an admitted inlet finds its place. */
typedef struct sa2a_local_conn {
    sa2a_conn_t conn;
    sa2a_inlet_t *inlet;
} sa2a_local_conn_t;

/* These two are for one that is admitted. `head` is the first in its ring. */
void sa2a_inlet_read_notes(sa2a_inlet_t *inlet);
void sa2a_inlet_read_ring(sa2a_inlet_t *inlet, const uint8_t *head, size_t len);

/* Takes the descriptor that the peer sent for a slab, or returns -1. */
int sa2a_inlet_take_slab(sa2a_inlet_t *inlet, uint32_t id);

void sa2a_inlet_close(sa2a_inlet_t *inlet);

/* Wakes the ring's other end through its socket, if it has asked for that. Follows a fence. */
static inline void sa2a_local_ring_bell(sa2a_ring_t *ring, int fd)
{
    if (sa2a_ring_needs_bell(ring) && fd >= 0)
        sa2a_socket_send(fd, &(sa2a_note_t){.kind = SA2A_NOTE_BELL}, -1);
}

/* Stops watching a descriptor and closes it, unless it is -1. A socket is ended first. */
void sa2a_local_hang_up(sa2a_engine_t *engine, sa2a_watch_t *watch);

/* Reports that the other end of a socket has gone. */
void sa2a_local_report_gone(sa2a_link_t *link);

/* Warns that the last error has left a link without a ring. */
void sa2a_local_report_no_ring(const sa2a_link_t *link);

#endif
