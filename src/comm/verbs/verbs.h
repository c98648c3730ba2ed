/* The verbs transport has a reliable connection to each neighbour, over InfiniBand or RoCE. Only
 * verbs.c and its tests use the state below. */
#ifndef SA2A_COMM_VERBS_H
#define SA2A_COMM_VERBS_H

#include "comm/verbs/channel.h"

/* This is the transport's part of an address. On the DPA, QP info for each rank may follow it. */
typedef struct sa2a_verbs_address {
    sa2a_ud_address_t ud;
    uint32_t on_dpa;
} sa2a_verbs_address_t;

typedef struct sa2a_verbs {
    sa2a_transport_base_t transport;
    sa2a_hca_t hca;
    sa2a_ud_t ud;
    sa2a_backend_t *backend;
    sa2a_poller_t poller;
    sa2a_watch_t ud_watch, backend_watch, device_watch;
    sa2a_timer_t retry, health_check;
    sa2a_list_t connecting; /* channels, by `handshake.node` */
    sa2a_list_t active;     /* channels that may have commands for the core */
    uint32_t n_channels;
    sa2a_channel_t *channels[SA2A_CORE_MAX_CONNS];
    uint32_t n_qp_infos; /* the job's size, or 0 */
    sa2a_verbs_address_t address;
    sa2a_qp_info_t qp_infos[]; /* of the back end's spares, by peer */
} sa2a_verbs_t;

static_assert(offsetof(sa2a_verbs_t, qp_infos) ==
                  offsetof(sa2a_verbs_t, address) + sizeof(sa2a_verbs_address_t),
              "the QP info continues the address");

/* Attaches the transport on either back end. */
sa2a_status_t sa2a_verbs_open(sa2a_context_t *ctx, sa2a_backend_create_fn *create_backend,
                              sa2a_transport_base_t **transport_p);

static inline sa2a_verbs_t *sa2a_verbs_of(sa2a_transport_base_t *transport)
{
    return SA2A_CONTAINER_OF(transport, sa2a_verbs_t, transport);
}

#endif
