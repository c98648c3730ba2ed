/* Active messages, and their turning into packets. */
#include "comm/ucx/internal.h"

#include <string.h>

static void on_landed(void *request, ucs_status_t status, size_t len, void *user_data)
{
    sa2a_landing_t *landing = user_data;
    (void)len;
    sa2a_ucx.ucp_request_free(request);
    sa2a_list_remove(&landing->node);
    sa2a_link_landed(landing, sa2a_ucx_failure(status));
}

static void fetch(ucx_t *ucx, void *descriptor, size_t len, sa2a_landing_t *landing)
{
    ucp_request_param_t param = sa2a_ucx_request_for(ucx, landing->slab, landing);
    param.cb.recv_am = on_landed;
    sa2a_list_append(&ucx->landing, &landing->node);
    ucs_status_ptr_t request =
        sa2a_ucx.ucp_am_recv_data_nbx(ucx->worker.handle, descriptor, landing->place, len, &param);
    if (!UCS_PTR_IS_PTR(request)) {
        sa2a_list_remove(&landing->node);
        sa2a_link_landed(landing, sa2a_ucx_failure(UCS_PTR_STATUS(request)));
    }
}

/* Only an endpoint that this rank has made can be closed, and so have a fetch cancelled. The peer
 * could not have asked for one before the handshake was over. */
static bool own_endpoint(sa2a_link_t *link)
{
    sa2a_conn_t *conn = sa2a_link_wide(link);
    if (conn != NULL && endpoint_of(conn)->stage == STAGE_NEW)
        endpoint_of(conn)->stage = STAGE_OPEN;
    return conn != NULL;
}

ucs_status_t sa2a_ucx_receive(void *arg, const void *header, size_t header_len, void *data,
                              size_t len, const ucp_am_recv_param_t *param)
{
    ucx_t *ucx = arg;
    sa2a_net_t *net = ucx->port.net;
    envelope_t envelope;
    sa2a_link_t *link;
    sa2a_ucx_note_use(ucx);
    if (header_len < sizeof(envelope))
        return UCS_OK; /* a greeting */
    memcpy(&envelope, header, sizeof(envelope));
    if (envelope.rank == (uint64_t)net->rank) {
        sa2a_ucx_canary_receive(ucx, &envelope);
        return UCS_OK;
    }
    if (envelope.rank > UINT32_MAX ||
        sa2a_net_admit(net, (uint32_t)envelope.rank, envelope.key ^ net->address->incarnation,
                       &link) != SA2A_OK ||
        !sa2a_ucx_has_memory_for(link))
        return UCS_OK;
    if (link->watched)
        ucx->canary.silent_ticks = 0;

    if (header_len == sizeof(envelope)) {
        sa2a_link_peer_dropped(link);
        return UCS_OK;
    }

    bool rendezvous = param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
    if (rendezvous && !own_endpoint(link))
        return UCS_OK;
    sa2a_landing_t *landing = sa2a_link_arrive(link, (const char *)header + sizeof(envelope),
                                               header_len - sizeof(envelope), len);
    if (landing == NULL)
        return UCS_OK;
    if (landing->place != NULL && rendezvous) {
        fetch(ucx, data, len, landing);
        return UCS_INPROGRESS;
    }
    if (landing->place != NULL && !is_on_device(landing->slab))
        memcpy(landing->place, data, len);
    sa2a_link_landed(landing, is_on_device(landing->slab) ? "device memory came eagerly" : NULL);
    return UCS_OK;
}
