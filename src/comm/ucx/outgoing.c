/* Packets, and their turning into active messages. */
#include "comm/ucx/internal.h"

#include <string.h>

static_assert(sizeof(envelope_t) ==
                  offsetof(sa2a_packet_t, head) - offsetof(sa2a_packet_t, envelope),
              "the envelope and the head are sent as one");

static const ucp_request_param_t AT_ONCE = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};

static void on_sent(void *request, ucs_status_t status, void *user_data)
{
    sa2a_packet_t *packet = user_data;
    sa2a_ucx.ucp_request_free(request);
    sa2a_list_remove(&packet->node);
    ucx_of(packet->link->net->wide)->stalled_since_ns = 0;
    sa2a_link_sent(packet, sa2a_ucx_failure(status));
}

static ucs_status_t post(const endpoint_t *endpoint, const sa2a_packet_t *packet,
                         const ucp_request_param_t *param)
{
    ucs_status_ptr_t request = sa2a_ucx.ucp_am_send_nbx(
        endpoint->handle, SA2A_UCX_AM_ID, packet->envelope, sizeof(envelope_t) + packet->head_len,
        packet->payload, packet->payload_len, param);
    return UCS_PTR_STATUS(request);
}

/* UCS_INPROGRESS if UCX has the packet now, and UCS_ERR_NO_RESOURCE if it cannot take it yet. */
static ucs_status_t offer(endpoint_t *endpoint, sa2a_packet_t *packet)
{
    if (endpoint->immediate)
        return post(endpoint, packet, &AT_ONCE);
    if (!sa2a_ucx_shake_hands(endpoint))
        return UCS_ERR_NO_RESOURCE;

    ucp_request_param_t param =
        sa2a_ucx_request_for(ucx_of(endpoint->conn.port), packet->slab, packet);
    param.cb.send = on_sent;
    if (is_on_device(packet->slab)) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = UCP_AM_SEND_FLAG_RNDV;
    }
    return post(endpoint, packet, &param);
}

static void back_up(endpoint_t *endpoint)
{
    sa2a_list_enlist(&ucx_of(endpoint->conn.port)->backed_up, &endpoint->backed_up_node);
}

sa2a_send_result_t sa2a_ucx_send(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    ucx_t *ucx = ucx_of(conn->port);
    endpoint_t *endpoint = endpoint_of(conn);
    if (!sa2a_ucx_has_memory_for(conn->link))
        return SA2A_SEND_LOST;
    memcpy(packet->envelope, &endpoint->envelope, sizeof(envelope_t));
    bool entered = sa2a_ucx_enter_gpu(conn->port);
    ucs_status_t status =
        sa2a_list_empty(&endpoint->backlog) ? offer(endpoint, packet) : UCS_ERR_NO_RESOURCE;
    sa2a_ucx_leave_gpu(entered);

    /* Even a complete send can leave UCX with work that it was not armed for. */
    sa2a_engine_wake(conn->port->net->engine);
    ucx->stalled_since_ns = 0;
    switch (status) {
    case UCS_OK:
        return SA2A_SEND_DONE;
    case UCS_INPROGRESS:
        sa2a_list_append(&ucx->sending, &packet->node);
        return SA2A_SEND_PENDING;
    case UCS_ERR_NO_RESOURCE:
        sa2a_list_append(&endpoint->backlog, &packet->node);
        back_up(endpoint);
        return SA2A_SEND_PENDING;
    default:
        sa2a_link_send_failed(conn->link, sa2a_ucx_failure(status));
        return SA2A_SEND_LOST;
    }
}

/* Returns whether any packet went. */
static bool send_backlog(ucx_t *ucx, endpoint_t *endpoint)
{
    bool moved = false;
    for (sa2a_packet_t *packet;
         (packet = SA2A_LIST_FIRST(&endpoint->backlog, sa2a_packet_t, node)) != NULL;
         moved = true) {
        ucs_status_t status = offer(endpoint, packet);
        if (status == UCS_ERR_NO_RESOURCE)
            break;
        sa2a_list_remove(&packet->node);
        if (status == UCS_INPROGRESS)
            sa2a_list_append(&ucx->sending, &packet->node);
        else
            sa2a_link_sent(packet, sa2a_ucx_failure(status));
    }
    return moved;
}

/* Returns whether UCX has taken it, or never will. */
static bool offer_notice(endpoint_t *endpoint)
{
    if (!sa2a_ucx_shake_hands(endpoint))
        return false;
    ucs_status_ptr_t request = sa2a_ucx.ucp_am_send_nbx(
        endpoint->handle, SA2A_UCX_AM_ID, &endpoint->envelope, sizeof(envelope_t), NULL, 0,
        endpoint->immediate ? &AT_ONCE : &(ucp_request_param_t){0});
    if (UCS_PTR_IS_PTR(request))
        sa2a_ucx.ucp_request_free(request);
    return UCS_PTR_STATUS(request) != UCS_ERR_NO_RESOURCE;
}

void sa2a_ucx_send_notice(endpoint_t *endpoint)
{
    endpoint->notice_due = !offer_notice(endpoint);
    if (endpoint->notice_due)
        back_up(endpoint);
    sa2a_engine_wake(endpoint->conn.port->net->engine);
}

bool sa2a_ucx_send_backlogs(ucx_t *ucx)
{
    bool moved = false;
    SA2A_LIST_FOREACH (endpoint_t, endpoint, &ucx->backed_up, backed_up_node) {
        stage_t stage = endpoint->stage;
        moved |= send_backlog(ucx, endpoint);
        if (endpoint->notice_due && offer_notice(endpoint)) {
            endpoint->notice_due = false;
            moved = true;
        }
        /* UCX may be armed only after a pass that follows all that it was given. */
        moved |= endpoint->stage != stage;
        if (sa2a_list_empty(&endpoint->backlog) && !endpoint->notice_due)
            sa2a_list_remove(&endpoint->backed_up_node);
    }
    return moved;
}

void sa2a_ucx_drop_backlog(endpoint_t *endpoint)
{
    sa2a_list_remove(&endpoint->backed_up_node);
    for (sa2a_packet_t *packet;
         (packet = SA2A_LIST_POP(&endpoint->backlog, sa2a_packet_t, node)) != NULL;)
        sa2a_link_sent(packet, "closed");
}
