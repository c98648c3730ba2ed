/* An endpoint's life. */
#include "comm/ucx/description.h"
#include "comm/ucx/internal.h"
#include "comm/ucx/rehearsal.h"
#include "util/error.h"

#include <stdlib.h>

/* With its headers this is one segment to the kernel, which sends it at once. Longer writes wait
 * for the window or for pacing, and UCX copies what is left of them. */
#define SOCKET_PAYLOAD (62 * SA2A_KIB)

ucs_status_t sa2a_ucx_create_handle(ucx_t *ucx, const void *address, ucp_err_handler_t handler,
                                    ucp_ep_h *handle_p)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLER,
                              .address = address,
                              .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler = handler};
    bool entered = sa2a_ucx_enter_gpu(&ucx->port);
    ucs_status_t status = sa2a_ucx.ucp_ep_create(ucx->worker.handle, &params, handle_p);
    sa2a_ucx_leave_gpu(entered);
    return status;
}

void sa2a_ucx_close_handle(ucx_t *ucx, ucp_ep_h handle)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    bool entered = sa2a_ucx_enter_gpu(&ucx->port);
    ucs_status_ptr_t request = sa2a_ucx.ucp_ep_close_nbx(handle, &param);
    if (UCS_PTR_IS_PTR(request))
        sa2a_ucx.ucp_request_free(request);
    sa2a_ucx_leave_gpu(entered);
    sa2a_engine_wake(ucx->port.net->engine);
}

static void on_error(void *arg, ucp_ep_h handle, ucs_status_t status)
{
    endpoint_t *endpoint = arg;
    sa2a_link_t *link = endpoint->conn.link;
    (void)handle;
    endpoint->failed = true;
    if (!sa2a_list_empty(&endpoint->dropped_node))
        sa2a_engine_schedule(link->net->engine, &ucx_of(endpoint->conn.port)->reaping);
    /* UCX reports a connection that it had no descriptor for as the peer's doing. */
    sa2a_status_t rehearsed = sa2a_ucx_rehearse_endpoint();
    if (rehearsed != SA2A_OK)
        sa2a_link_fail(link, rehearsed, "rank %d lost its connection to rank %d: %s",
                       link->net->rank, link->peer, sa2a_last_error()->text);
    else
        sa2a_link_fail(link, SA2A_ERR_PEER, "rank %d has died, or dropped the connection: %s",
                       link->peer, sa2a_ucx_failure(status));
}

sa2a_status_t sa2a_ucx_connect(sa2a_port_t *port, sa2a_link_t *link, const sa2a_address_t *address,
                               sa2a_conn_t **conn_p)
{
    sa2a_status_t rehearsed = sa2a_ucx_rehearse_endpoint();
    if (rehearsed != SA2A_OK)
        return rehearsed;
    endpoint_t *endpoint = malloc(sizeof(*endpoint));
    if (endpoint == NULL)
        return SA2A_FAIL_NO_MEMORY("a connection");
    *endpoint = (endpoint_t){.conn = {port, link},
                             .envelope = {(uint64_t)port->net->rank,
                                          address->incarnation ^ port->net->address->incarnation}};
    sa2a_list_init(&endpoint->backlog);
    sa2a_list_init(&endpoint->backed_up_node);
    sa2a_list_init(&endpoint->dropped_node);

    ucs_status_t status =
        sa2a_ucx_create_handle(ucx_of(port), address->transport_address,
                               (ucp_err_handler_t){on_error, endpoint}, &endpoint->handle);
    if (status != UCS_OK) {
        free(endpoint);
        return SA2A_FAIL(SA2A_ERR_PEER, "ucp_ep_create: %s", sa2a_ucx_failure(status));
    }
    sa2a_ucx_note_use(ucx_of(port));
    endpoint->conn.best_payload = ucx_of(port)->worker.may_use_rdma ? 0 : SOCKET_PAYLOAD;
    sa2a_ucx_avoid_handshake(endpoint);
    *conn_p = &endpoint->conn;
    return SA2A_OK;
}

void sa2a_ucx_close_endpoint(endpoint_t *endpoint)
{
    if (endpoint->request != NULL)
        sa2a_ucx.ucp_request_free(endpoint->request);
    sa2a_ucx_close_handle(ucx_of(endpoint->conn.port), endpoint->handle);
    sa2a_list_remove(&endpoint->backed_up_node);
    sa2a_list_remove(&endpoint->dropped_node);
    free(endpoint);
}

void sa2a_ucx_reap(sa2a_task_t *task)
{
    ucx_t *ucx = SA2A_CONTAINER_OF(task, ucx_t, reaping);
    SA2A_LIST_FOREACH (endpoint_t, endpoint, &ucx->dropped, dropped_node) {
        if (endpoint->failed)
            sa2a_ucx_close_endpoint(endpoint);
    }
}

/* An endpoint stays, until UCX finds the peer gone, in three cases. Closed in mid-handshake, it
 * would have UCX answer from a new one, on which a live peer aborts. A peer with no local socket
 * needs a notice, to learn of this sooner than its heartbeats would tell it. And if both ends close
 * a TCP connection that has bytes waiting, UCX frees it on reading and then writes to it. */
void sa2a_ucx_disconnect(sa2a_conn_t *conn)
{
    endpoint_t *endpoint = endpoint_of(conn);
    const sa2a_link_t *link = conn->link;
    sa2a_ucx_drop_backlog(endpoint);
    if (endpoint->failed || (endpoint->stage == STAGE_OPEN && link->watched &&
                             !sa2a_ucx_may_use_tcp(endpoint->handle))) {
        sa2a_ucx_close_endpoint(endpoint);
        return;
    }
    sa2a_list_append(&ucx_of(conn->port)->dropped, &endpoint->dropped_node);
    if (!link->watched && !link->departed && !link->net->closing)
        sa2a_ucx_send_notice(endpoint);
}
