/* The TCP transport: one connection to each neighbour, on non-blocking sockets. */
#ifndef SA2A_COMM_TCP_H
#define SA2A_COMM_TCP_H

#include "comm/net.h"

sa2a_status_t sa2a_tcp_attach(sa2a_net_t *net, sa2a_port_t **port_p);

#endif
