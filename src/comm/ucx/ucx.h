/* The UCX transport: each packet is one active message. */
#ifndef SA2A_COMM_UCX_H
#define SA2A_COMM_UCX_H

#include "comm/transport.h"

/* Returns SA2A_ERR_UNSUPPORTED if UCX is absent or too old, or if this process was forked while its
 * parent was using UCX. A failure leaves nothing behind but the loaded library. */
sa2a_status_t sa2a_ucx_attach(sa2a_net_t *net, sa2a_port_t **port_p);

#endif
