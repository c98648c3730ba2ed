/* The transport between ranks of one process. They share an engine, and so a lock. */
#ifndef SA2A_COMM_LOOPBACK_H
#define SA2A_COMM_LOOPBACK_H

#include "comm/net.h"

typedef struct sa2a_loopback_group sa2a_loopback_group_t;

/* `*group_p` is NULL for the first rank. The group lasts until its last port is destroyed. */
sa2a_status_t sa2a_loopback_attach(sa2a_net_t *net, sa2a_loopback_group_t **group_p,
                                   sa2a_port_t **port_p);

/* A port that reaches only its own rank. */
sa2a_status_t sa2a_loopback_attach_alone(sa2a_net_t *net, sa2a_port_t **port_p);

#endif
