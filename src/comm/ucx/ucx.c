/* The port: polling UCX, sleeping on it, and its start and end. */
#include "comm/ucx/ucx.h"

#include "comm/ucx/internal.h"
#include "util/error.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/timerfd.h>

/* Cancelled requests complete well within this. Those of a dead peer may never. */
#define CANCELLING_NS (100 * SA2A_NS_PER_MS)

/* While a send waits for room in a peer's shared memory, UCX cannot be armed. Once that or the
 * like has lasted a while, a timer stands in, set to a quarter of the time so far. */
#define BRIEF_STALL_NS (100 * SA2A_NS_PER_US)
#define LONGEST_NAP_NS (10 * SA2A_NS_PER_MS)

static bool ucx_poll(sa2a_poller_t *poller)
{
    ucx_t *ucx = SA2A_CONTAINER_OF(poller, ucx_t, poller);
    bool entered = sa2a_ucx_enter_gpu(&ucx->port);
    bool moved = sa2a_ucx.ucp_worker_progress(ucx->worker.handle) > 0;
    if (!sa2a_list_empty(&ucx->backed_up))
        moved |= sa2a_ucx_send_backlogs(ucx);
    if (ucx->mooring == MOORING_DUE) {
        sa2a_ucx_anchor(ucx);
        moved = true;
    }
    sa2a_ucx_leave_gpu(entered);
    if (moved)
        ucx->stalled_since_ns = 0;
    return moved;
}

/* Only one of the two is watched: UCX's descriptor can stay readable until it is armed. */
static bool switch_watch(ucx_t *ucx, sa2a_watch_t *watch)
{
    sa2a_engine_t *engine = ucx->port.net->engine;
    if (ucx->watched == watch)
        return true;
    if (sa2a_engine_watch(engine, watch) != SA2A_OK)
        return false;
    sa2a_engine_unwatch(engine, ucx->watched);
    ucx->watched = watch;
    return true;
}

static bool set_alarm(ucx_t *ucx, uint64_t delay_ns)
{
    if (ucx->alarm.fd < 0)
        ucx->alarm.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    struct itimerspec setting = {.it_value = sa2a_timespec(delay_ns)};
    return timerfd_settime(ucx->alarm.fd, 0, &setting, NULL) == 0 && switch_watch(ucx, &ucx->alarm);
}

/* Until a peer answers a new TCP connection, UCX waits to write to a socket that has room. It can
 * be armed then, but its descriptor stays readable. */
static bool is_restless(const ucx_t *ucx)
{
    return !(sa2a_list_empty(&ucx->backed_up) && sa2a_list_empty(&ucx->dropped)) &&
           poll(&(struct pollfd){.fd = ucx->worker.fd, .events = POLLIN}, 1, 0) > 0;
}

static bool arm_worker(ucx_t *ucx)
{
    if (sa2a_ucx.ucp_worker_arm(ucx->worker.handle) == UCS_OK && ucx->mooring != MOORING_REFUSED &&
        !is_restless(ucx)) {
        ucx->stalled_since_ns = 0;
        return switch_watch(ucx, &ucx->watch);
    }
    uint64_t now_ns = sa2a_now_ns();
    if (ucx->stalled_since_ns == 0)
        ucx->stalled_since_ns = now_ns;
    uint64_t stall_ns = now_ns - ucx->stalled_since_ns;
    return stall_ns > BRIEF_STALL_NS && set_alarm(ucx, sa2a_min(stall_ns / 4, LONGEST_NAP_NS));
}

static bool ucx_arm(sa2a_poller_t *poller)
{
    ucx_t *ucx = SA2A_CONTAINER_OF(poller, ucx_t, poller);
    bool entered = sa2a_ucx_enter_gpu(&ucx->port);
    bool armed = !ucx_poll(poller) && arm_worker(ucx);

    /* Verbs promises an event only for a completion that follows the arming, and UCX does not look
     * for one that came just before. */
    if (armed && ucx->worker.may_use_rdma)
        armed = !ucx_poll(poller);
    sa2a_ucx_leave_gpu(entered);
    return armed;
}

static void ucx_destroy(sa2a_port_t *port)
{
    ucx_t *ucx = ucx_of(port);
    sa2a_list_remove(&ucx->poller.node);
    sa2a_engine_unwatch(port->net->engine, ucx->watched);
    sa2a_close(&ucx->alarm.fd);
    bool entered = sa2a_ucx_enter_gpu(port);
    sa2a_task_cancel(&ucx->reaping);
    sa2a_task_cancel(&ucx->canary.timer.task);
    ucx->mooring = MOORING_DONE;
    if (ucx->anchor != NULL)
        sa2a_ucx_close_handle(ucx, ucx->anchor);
    SA2A_LIST_FOREACH (endpoint_t, endpoint, &ucx->dropped, dropped_node)
        sa2a_ucx_close_endpoint(endpoint);

    /* A pass could answer a handshake too, so there is none unless a request needs it. */
    uint64_t deadline_ns = sa2a_now_ns() + CANCELLING_NS;
    while (!(sa2a_list_empty(&ucx->sending) && sa2a_list_empty(&ucx->landing)) &&
           (ucx_poll(&ucx->poller) || sa2a_now_ns() < deadline_ns))
        continue;

    /* Only now is it certain that UCX will not touch their bytes. */
    sa2a_ucx_worker_stop(&ucx->worker);
    SA2A_LIST_FOREACH (sa2a_packet_t, packet, &ucx->sending, node)
        sa2a_link_sent(packet, "closed");
    SA2A_LIST_FOREACH (sa2a_landing_t, landing, &ucx->landing, node)
        sa2a_link_landed(landing, "closed");

    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &port->net->pool.slabs, node)
        sa2a_ucx_forget_slab(port, slab);
    sa2a_ucx_worker_close(&ucx->worker);
    sa2a_ucx_leave_gpu(entered);
    free(ucx);
}

static const sa2a_port_ops_t ucx_ops = {.name = "ucx",
                                        .connect = sa2a_ucx_connect,
                                        .disconnect = sa2a_ucx_disconnect,
                                        .send = sa2a_ucx_send,
                                        .forget_slab = sa2a_ucx_forget_slab,
                                        .neighbour_died = sa2a_ucx_neighbour_died,
                                        .destroy = ucx_destroy};

sa2a_status_t sa2a_ucx_attach(sa2a_net_t *net, sa2a_port_t **port_p)
{
    ucx_t *ucx = malloc(sizeof(*ucx));
    if (ucx == NULL)
        return SA2A_FAIL_NO_MEMORY("the UCX transport");
    *ucx = (ucx_t){
        .port = {&ucx_ops, net}, .poller = {.poll = ucx_poll, .arm = ucx_arm}, .alarm.fd = -1};
    sa2a_list_init(&ucx->sending);
    sa2a_list_init(&ucx->landing);
    sa2a_list_init(&ucx->backed_up);
    sa2a_list_init(&ucx->dropped);
    sa2a_task_init(&ucx->reaping, sa2a_ucx_reap);
    sa2a_ucx_canary_init(ucx);

    ucx->port.carries_device = net->gpu != NULL;
    bool entered = sa2a_ucx_enter_gpu(&ucx->port);
    sa2a_status_t status = sa2a_ucx_worker_open(&ucx->worker, sa2a_ucx_receive, ucx);
    sa2a_ucx_leave_gpu(entered);
    if (status == SA2A_OK) {
        ucx->watch.fd = ucx->worker.fd;
        ucx->watched = &ucx->watch;
        status = sa2a_engine_watch(net->engine, ucx->watched);
    }
    if (status != SA2A_OK) {
        sa2a_ucx_worker_close(&ucx->worker);
        free(ucx);
        return status;
    }

    snprintf(ucx->port.detail, sizeof(ucx->port.detail), "UCX %s",
             sa2a_ucx.ucp_get_version_string());
    ucx->port.carries_device =
        entered && (sa2a_ucx_worker_memory_types(&ucx->worker) & UCS_BIT(UCS_MEMORY_TYPE_CUDA));
    ucx->port.buffers_sends = true;
    ucx->port.address = ucx->worker.address;
    ucx->port.address_len = ucx->worker.address_len;
    sa2a_engine_add_poller(net->engine, &ucx->poller);
    *port_p = &ucx->port;
    return SA2A_OK;
}
