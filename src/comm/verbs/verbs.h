/* The verbs transport: a reliable connection to each neighbour, over InfiniBand or RoCE. */
#ifndef SA2A_COMM_VERBS_H
#define SA2A_COMM_VERBS_H

#include "comm/net.h"
#include "comm/verbs/card.h"

sa2a_status_t sa2a_verbs_attach(sa2a_net_t *net, sa2a_card_create_fn *create_card,
                                sa2a_port_t **port_p);

#endif
