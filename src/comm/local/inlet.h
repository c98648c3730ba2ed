/* The listening side: it admits ranks of the job, and reads their rings. */
#ifndef SA2A_COMM_LOCAL_INLET_H
#define SA2A_COMM_LOCAL_INLET_H

#include "comm/local/ring.h"
#include "comm/local/socket.h"
#include "comm/net.h"

typedef struct sa2a_door {
    sa2a_net_t *net;
    sa2a_watch_t listener;
    int spare_fd;         /* given up to decline a caller when descriptors run out */
    sa2a_list_t visitors; /* inlets that are not admitted yet */
    sa2a_list_t readers;  /* those with rings */
} sa2a_door_t;

typedef struct sa2a_inlet sa2a_inlet_t;

/* The first part of a local connection, through which an admitted inlet finds its place. */
typedef struct sa2a_local_conn {
    sa2a_conn_t conn;
    sa2a_inlet_t *inlet;
} sa2a_local_conn_t;

sa2a_status_t sa2a_door_open(sa2a_door_t *door, sa2a_net_t *net);

/* Every admitted inlet is closed already. */
void sa2a_door_close(sa2a_door_t *door);

/* Looks again at the visitors whose addresses were unknown. */
void sa2a_door_readmit(sa2a_door_t *door);

/* True if any ring had a record. */
bool sa2a_door_poll(sa2a_door_t *door);

void sa2a_door_prefetch(sa2a_door_t *door);

/* Tells the writers whether to ring the bell. */
void sa2a_door_set_asleep(sa2a_door_t *door, bool asleep);
bool sa2a_door_has_records(sa2a_door_t *door);

/* Takes the descriptor that the peer sent for a slab, or returns -1. */
int sa2a_inlet_take_slab(sa2a_inlet_t *inlet, uint32_t id);

void sa2a_inlet_close(sa2a_inlet_t *inlet);

/* Stops watching a descriptor and closes it, unless it is -1. A socket is ended first. */
void sa2a_local_hang_up(sa2a_engine_t *engine, sa2a_watch_t *watch);

/* Reports that the other end of a socket has gone. */
void sa2a_local_report_gone(sa2a_link_t *link);

#endif
