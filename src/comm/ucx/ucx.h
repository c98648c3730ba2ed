/* The UCX transport: each packet is one active message. */
#ifndef SA2A_COMM_UCX_H
#define SA2A_COMM_UCX_H

#include "comm/net.h"

sa2a_status_t sa2a_ucx_attach(sa2a_net_t *net, sa2a_port_t **port_p);

#endif
