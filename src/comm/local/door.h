/* The listening side: it admits ranks of the job, and polls their inlets. */
#ifndef SA2A_COMM_LOCAL_DOOR_H
#define SA2A_COMM_LOCAL_DOOR_H

#include "comm/local/inlet.h"

typedef struct sa2a_door {
    sa2a_net_t *net;
    sa2a_watch_t listener;
    int spare_fd;         /* given up to decline a caller when descriptors run out */
    sa2a_list_t visitors; /* inlets that are not admitted yet */
    sa2a_list_t readers;  /* those with rings */
} sa2a_door_t;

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

#endif
