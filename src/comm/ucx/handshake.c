/* Keeps UCX's handshake, in which two endpoints learn each other's ids, from killing the process.
 *
 * The first send that needs a request begins it. Built with assertions, as distributions build it,
 * UCX aborts if an endpoint fails or is closed while a message of the handshake is queued:
 *
 * - Any version, if the question was queued while TCP connected, and sending it then meets a reset.
 *   So nothing is sent until a flush has shown that the connection is made.
 * - 1.13, if the answer is queued, which is not for either side to prevent. So there the handshake
 *   never begins: every packet is a short message, which UCX takes at once or refuses. Over TCP
 *   that also goes from the payload to the socket with no copy. */
#include "comm/ucx/description.h"
#include "comm/ucx/internal.h"

#define OVERHEAD (sizeof(envelope_t) + SA2A_HEAD_MAX)

/* Short messages over RDMA are smaller, and so are those of a user who has asked for that. */
#define SMALLEST_USEFUL_PAYLOAD (4 * SA2A_KIB)

void sa2a_ucx_avoid_handshake(endpoint_t *endpoint)
{
    /* Where UCX knows of any GPU, it may refuse a short message for good. */
    if (!sa2a_ucx_is_before("1.14") ||
        sa2a_ucx_worker_memory_types(&ucx_of(endpoint->conn.port)->worker) !=
            UCS_BIT(UCS_MEMORY_TYPE_HOST))
        return;
    size_t limit = sa2a_ucx_short_limit(endpoint->handle);
    if (limit <= OVERHEAD + SMALLEST_USEFUL_PAYLOAD)
        return;
    endpoint->immediate = true;
    endpoint->stage = STAGE_OPEN;
    endpoint->conn.max_payload = limit - 1 - OVERHEAD;
}

static bool is_waiting(endpoint_t *endpoint)
{
    if (endpoint->request == NULL)
        return false;
    if (sa2a_ucx.ucp_request_check_status(endpoint->request) == UCS_INPROGRESS)
        return true;
    sa2a_ucx.ucp_request_free(endpoint->request);
    endpoint->request = NULL;
    return false;
}

/* A message that can be replied to needs the peer's id, so it goes once the handshake is over. */
static ucs_status_ptr_t greet(ucp_ep_h handle)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_AM_SEND_FLAG_REPLY};
    return sa2a_ucx.ucp_am_send_nbx(handle, SA2A_UCX_AM_ID, NULL, 0, NULL, 0, &param);
}

/* A step that fails has failed the endpoint, or else leaves the work to the first packet. */
bool sa2a_ucx_shake_hands(endpoint_t *endpoint)
{
    while (endpoint->stage != STAGE_OPEN && !endpoint->failed && !is_waiting(endpoint)) {
        ucs_status_ptr_t request = NULL;
        endpoint->stage++;
        if (endpoint->stage == STAGE_CONNECTING)
            request = sa2a_ucx.ucp_ep_flush_nbx(endpoint->handle, &(ucp_request_param_t){0});
        else if (endpoint->stage == STAGE_GREETING)
            request = greet(endpoint->handle);
        endpoint->request = UCS_PTR_IS_PTR(request) ? request : NULL;
    }
    return endpoint->stage == STAGE_OPEN;
}
