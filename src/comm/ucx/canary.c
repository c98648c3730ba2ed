/* In UCX's shared memory a rank has one queue, which all of its neighbours write. One that is
 * killed between claiming a place and filling it stops that queue for good, and UCX says nothing.
 * So after such a death the rank sends itself a message. If neither that nor any other comes out of
 * the queue within the deadline, it gives up its neighbours, who would otherwise wait for ever. */
#include "comm/ucx/internal.h"

/* The deadline is counted in ticks, so time for which this rank was stopped does not count. */
enum { TICKS = 8 };

static void send_to_self(ucx_t *ucx)
{
    canary_t *canary = &ucx->canary;
    sa2a_ucx_anchor(ucx);
    if (ucx->anchor == NULL)
        return;
    canary->envelope =
        (envelope_t){(uint64_t)ucx->port.net->rank, ucx->port.net->address->incarnation};
    bool entered = sa2a_ucx_enter_gpu(&ucx->port);
    ucs_status_ptr_t request =
        sa2a_ucx.ucp_am_send_nbx(ucx->anchor, SA2A_UCX_AM_ID, &canary->envelope, sizeof(envelope_t),
                                 NULL, 0, &(ucp_request_param_t){0});
    if (UCS_PTR_IS_PTR(request))
        sa2a_ucx.ucp_request_free(request);
    sa2a_ucx_leave_gpu(entered);
    canary->n_out += !UCS_PTR_IS_ERR(request);
}

static void give_up_neighbours(sa2a_net_t *net, int killed)
{
    SA2A_LIST_FOREACH (sa2a_link_t, link, &net->links, node) {
        if (link->local != NULL)
            sa2a_link_fail(link, SA2A_ERR_SYSTEM,
                           "rank %d cannot hear rank %d: the death of rank %d has blocked UCX's "
                           "shared memory, which UCX_TLS=^sm avoids",
                           net->rank, link->peer, killed);
    }
}

static void start_timer(ucx_t *ucx)
{
    sa2a_net_t *net = ucx->port.net;
    sa2a_engine_start_timer(net->engine, &ucx->canary.timer, sa2a_net_peer_timeout_ns(net) / TICKS);
}

/* It goes on while the queue is blocked, since a later link would hang too. */
static void tick(sa2a_task_t *task)
{
    ucx_t *ucx = SA2A_CONTAINER_OF(task, ucx_t, canary.timer.task);
    canary_t *canary = &ucx->canary;
    if (canary->due && canary->silent_ticks < TICKS) {
        canary->due = false;
        send_to_self(ucx);
    }
    if (canary->n_out == 0)
        return;
    if (++canary->silent_ticks >= TICKS)
        give_up_neighbours(ucx->port.net, canary->suspect);
    start_timer(ucx);
}

void sa2a_ucx_canary_init(ucx_t *ucx)
{
    sa2a_task_init(&ucx->canary.timer.task, tick);
}

void sa2a_ucx_neighbour_died(sa2a_port_t *port, int peer)
{
    ucx_t *ucx = ucx_of(port);
    if (!ucx->worker.may_use_shared_memory)
        return;
    if (ucx->canary.n_out == 0)
        ucx->canary.suspect = peer;
    ucx->canary.due = true;
    if (sa2a_list_empty(&ucx->canary.timer.task.node))
        start_timer(ucx);
}

void sa2a_ucx_canary_receive(ucx_t *ucx, const envelope_t *envelope)
{
    canary_t *canary = &ucx->canary;
    if (canary->n_out > 0 && envelope->key == canary->envelope.key) {
        canary->n_out--;
        canary->silent_ticks = 0;
    }
}
