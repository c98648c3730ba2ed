/* UCX stops polling a transport on which this rank has no endpoint, and leaves it to its own thread
 * to notice a message. In shared memory that loses the wake-up for one that is still being written
 * when the rank goes to sleep. So a rank that uses UCX keeps an endpoint to itself there. One that
 * does not use it is spared the cost, and is sure to be woken by the first message. */
#include "comm/ucx/internal.h"
#include "comm/ucx/rehearsal.h"

static void ignore_error(void *arg, ucp_ep_h handle, ucs_status_t status)
{
    (void)arg, (void)handle, (void)status;
}

/* Asked to report failures, UCX reaches this rank the way that a neighbour does. */
void sa2a_ucx_anchor(ucx_t *ucx)
{
    ucp_err_handler_t handler = {ignore_error, NULL};
    ucp_ep_h handle = NULL;
    if (ucx->mooring == MOORING_DONE)
        return;
    bool done = sa2a_ucx_rehearse_endpoint() == SA2A_OK &&
                sa2a_ucx_create_handle(ucx, ucx->worker.address, handler, &handle) == UCS_OK;
    ucx->mooring = done ? MOORING_DONE : MOORING_REFUSED;
    ucx->anchor = done ? handle : NULL;
}
