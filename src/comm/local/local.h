/* The way to other processes on this host. Each direction has a socket, which reports a death at
 * once and passes descriptors, and a ring in shared memory, which carries records with no system
 * call. Payloads are not its business: they are lent, or go through the transport. */
#ifndef SA2A_COMM_LOCAL_H
#define SA2A_COMM_LOCAL_H

#include "comm/net.h"

/* Starts listening, and on success sets the `host` of the rank's address. */
sa2a_status_t sa2a_local_attach(sa2a_net_t *net, sa2a_port_t **port_p);

#endif
