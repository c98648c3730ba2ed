#include "comm/ucx/ucx.h"

#include "comm/gpu/gpu.h"
#include "comm/ucx/rehearsal.h"
#include "comm/ucx/reserve.h"
#include "comm/ucx/worker.h"
#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>

/* Cancelled requests complete well within this. Those of a dead peer may never. */
#define CANCELLING_NS (100 * SA2A_NS_PER_MS)

/* While a send waits for room in a peer's shared memory, UCX cannot be armed. Once that has lasted
 * a while, a timer stands in, set to a quarter of the time so far. */
#define BRIEF_STALL_NS (100 * SA2A_NS_PER_US)
#define LONGEST_NAP_NS (10 * SA2A_NS_PER_MS)

typedef struct ucx {
    sa2a_port_t port;
    sa2a_ucx_worker_t worker;
    sa2a_poller_t poller;
    sa2a_watch_t watch;
    sa2a_watch_t alarm; /* that timer, made on first need */
    sa2a_watch_t *watched;
    uint64_t stalled_since_ns; /* 0 if anything has moved since UCX last refused to be armed */
    sa2a_list_t sending;       /* packets */
    sa2a_list_t landing;       /* landings */
    sa2a_list_t dropped;       /* endpoints that no link uses, and that cannot be closed yet */
    sa2a_task_t reaping;
} ucx_t;

/* Leads each message, since UCX does not say who sent one. */
typedef struct envelope {
    uint64_t rank;
    uint64_t key; /* the two incarnations, XORed, so a stray or stale message matches no link */
} envelope_t;

typedef struct endpoint {
    sa2a_conn_t conn;
    ucp_ep_h handle;
    envelope_t envelope;
    bool failed;      /* UCX has said so */
    sa2a_list_t node; /* in `dropped`, or in no list */
} endpoint_t;

static_assert(sizeof(envelope_t) ==
                  offsetof(sa2a_packet_t, head) - offsetof(sa2a_packet_t, envelope),
              "the envelope and the head are sent as one");

static ucx_t *ucx_of(sa2a_port_t *port)
{
    return SA2A_CONTAINER_OF(port, ucx_t, port);
}

static const char *failure_of(ucs_status_t status)
{
    return status == UCS_OK ? NULL : sa2a_ucx.ucs_status_string(status);
}

/* UCX's CUDA transports work in whichever context is current. True if leave_gpu() has work. */
static bool enter_gpu(const sa2a_port_t *port)
{
    return port->carries_device && sa2a_device_enter(port->net->gpu->device) == SA2A_OK;
}

static void leave_gpu(bool entered)
{
    if (entered)
        sa2a_device_leave();
}

static bool is_on_device(const sa2a_slab_t *slab)
{
    return slab != NULL && slab->memory == SA2A_MEMORY_DEVICE;
}

/* Adds a slab's registration to `param`. Without one, UCX registers each payload by itself. */
static void use_registration(ucx_t *ucx, sa2a_slab_t *slab, ucp_request_param_t *param)
{
    if (slab == NULL)
        return;
    if (is_on_device(slab))
        param->memory_type = UCS_MEMORY_TYPE_CUDA;
    if (slab->registration == NULL) {
        ucp_mem_map_params_t map = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                  UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                  UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                    .address = slab->base,
                                    .length = slab->size,
                                    .memory_type = param->memory_type};
        ucp_mem_h handle;
        if (sa2a_ucx.ucp_mem_map(ucx->worker.context, &map, &handle) != UCS_OK)
            return;
        slab->registration = handle;
    }
    param->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    param->memh = slab->registration;
}

static void ucx_forget_slab(sa2a_port_t *port, sa2a_slab_t *slab)
{
    if (slab->registration == NULL)
        return;
    bool entered = enter_gpu(port);
    sa2a_ucx.ucp_mem_unmap(ucx_of(port)->worker.context, slab->registration);
    leave_gpu(entered);
    slab->registration = NULL;
}

static ucp_request_param_t request_for(void *user_data)
{
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                 .user_data = user_data,
                                 .memory_type = UCS_MEMORY_TYPE_HOST};
}

/* Fails the link unless UCX is sure of the memory to go on with it. */
static bool has_memory_for(sa2a_link_t *link)
{
    sa2a_status_t status = sa2a_ucx_reserve_check();
    if (status != SA2A_OK)
        sa2a_link_fail(link, status, "rank %d gave up its connection to rank %d: %s",
                       link->net->rank, link->peer, sa2a_last_error()->text);
    return status == SA2A_OK;
}

/* ---- Receiving ---- */

static void on_landed(void *request, ucs_status_t status, size_t len, void *user_data)
{
    sa2a_landing_t *landing = user_data;
    (void)len;
    sa2a_ucx.ucp_request_free(request);
    sa2a_list_remove(&landing->node);
    sa2a_link_landed(landing, failure_of(status));
}

static void fetch(ucx_t *ucx, void *descriptor, size_t len, sa2a_landing_t *landing)
{
    ucp_request_param_t param = request_for(landing);
    param.cb.recv_am = on_landed;
    use_registration(ucx, landing->slab, &param);
    sa2a_list_append(&ucx->landing, &landing->node);
    ucs_status_ptr_t request =
        sa2a_ucx.ucp_am_recv_data_nbx(ucx->worker.handle, descriptor, landing->place, len, &param);
    if (!UCS_PTR_IS_PTR(request)) {
        sa2a_list_remove(&landing->node);
        sa2a_link_landed(landing, failure_of(UCS_PTR_STATUS(request)));
    }
}

static ucs_status_t on_message(void *arg, const void *header, size_t header_len, void *data,
                               size_t len, const ucp_am_recv_param_t *param)
{
    ucx_t *ucx = arg;
    sa2a_net_t *net = ucx->port.net;
    envelope_t envelope;
    sa2a_link_t *link;
    if (header_len < sizeof(envelope))
        return UCS_OK;
    memcpy(&envelope, header, sizeof(envelope));
    if (envelope.rank > UINT32_MAX || envelope.rank == (uint64_t)net->rank ||
        sa2a_net_admit(net, (uint32_t)envelope.rank, envelope.key ^ net->address->incarnation,
                       &link) != SA2A_OK ||
        !has_memory_for(link))
        return UCS_OK;

    if (header_len == sizeof(envelope)) {
        sa2a_link_fail(link, SA2A_ERR_PEER, "rank %d has dropped the connection", link->peer);
        return UCS_OK;
    }

    /* Only an endpoint that this rank has made can be closed, and so have a fetch cancelled. */
    bool rendezvous = param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
    if (rendezvous && sa2a_link_wide(link) == NULL)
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

/* ---- Sending ---- */

static void on_sent(void *request, ucs_status_t status, void *user_data)
{
    sa2a_packet_t *packet = user_data;
    sa2a_ucx.ucp_request_free(request);
    sa2a_list_remove(&packet->node);
    ucx_of(packet->link->net->wide)->stalled_since_ns = 0;
    sa2a_link_sent(packet, failure_of(status));
}

static sa2a_send_result_t ucx_send(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    ucx_t *ucx = ucx_of(conn->port);
    const endpoint_t *endpoint = SA2A_CONTAINER_OF(conn, endpoint_t, conn);
    if (!has_memory_for(conn->link))
        return SA2A_SEND_LOST;
    memcpy(packet->envelope, &endpoint->envelope, sizeof(envelope_t));
    ucp_request_param_t param = request_for(packet);
    param.cb.send = on_sent;
    if (is_on_device(packet->slab)) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = UCP_AM_SEND_FLAG_RNDV;
    }

    bool entered = enter_gpu(conn->port);
    use_registration(ucx, packet->slab, &param);
    sa2a_list_append(&ucx->sending, &packet->node);
    ucs_status_ptr_t request = sa2a_ucx.ucp_am_send_nbx(
        endpoint->handle, SA2A_UCX_AM_ID, packet->envelope, sizeof(envelope_t) + packet->head_len,
        packet->payload, packet->payload_len, &param);
    leave_gpu(entered);

    /* Even a complete send can leave UCX with work that it was not armed for. */
    sa2a_engine_rouse(conn->port->net->engine);
    ucx->stalled_since_ns = 0;
    if (UCS_PTR_IS_PTR(request))
        return SA2A_SEND_PENDING;
    sa2a_list_remove(&packet->node);
    if (request == NULL)
        return SA2A_SEND_DONE;
    sa2a_link_fail(conn->link, SA2A_ERR_PEER, "sending to rank %d failed: %s", conn->link->peer,
                   failure_of(UCS_PTR_STATUS(request)));
    return SA2A_SEND_LOST;
}

/* ---- Connections ---- */

static void on_error(void *arg, ucp_ep_h handle, ucs_status_t status)
{
    endpoint_t *endpoint = arg;
    sa2a_link_t *link = endpoint->conn.link;
    (void)handle;
    endpoint->failed = true;
    if (!sa2a_list_empty(&endpoint->node))
        sa2a_engine_schedule(link->net->engine, &ucx_of(endpoint->conn.port)->reaping);
    /* UCX reports a connection that it had no descriptor for as the peer's doing. */
    sa2a_status_t rehearsed = sa2a_ucx_rehearse_endpoint();
    if (rehearsed != SA2A_OK)
        sa2a_link_fail(link, rehearsed, "rank %d lost its connection to rank %d: %s",
                       link->net->rank, link->peer, sa2a_last_error()->text);
    else
        sa2a_link_fail(link, SA2A_ERR_PEER, "rank %d has died, or dropped the connection: %s",
                       link->peer, failure_of(status));
}

static sa2a_status_t ucx_connect(sa2a_port_t *port, sa2a_link_t *link,
                                 const sa2a_address_t *address, sa2a_conn_t **conn_p)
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
    sa2a_list_init(&endpoint->node);

    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLER,
                              .address = (const ucp_address_t *)address->transport_address,
                              .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler = {on_error, endpoint}};
    bool entered = enter_gpu(port);
    ucs_status_t status =
        sa2a_ucx.ucp_ep_create(ucx_of(port)->worker.handle, &params, &endpoint->handle);
    leave_gpu(entered);
    if (status != UCS_OK) {
        free(endpoint);
        return SA2A_FAIL(SA2A_ERR_PEER, "ucp_ep_create: %s", failure_of(status));
    }
    *conn_p = &endpoint->conn;
    return SA2A_OK;
}

static void close_endpoint(endpoint_t *endpoint)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    ucs_status_ptr_t request = sa2a_ucx.ucp_ep_close_nbx(endpoint->handle, &param);
    if (UCS_PTR_IS_PTR(request))
        sa2a_ucx.ucp_request_free(request);
    sa2a_engine_rouse(endpoint->conn.port->net->engine);
    sa2a_list_remove(&endpoint->node);
    free(endpoint);
}

static void reap(sa2a_task_t *task)
{
    SA2A_LIST_FOREACH (endpoint_t, endpoint, &SA2A_CONTAINER_OF(task, ucx_t, reaping)->dropped,
                       node) {
        if (endpoint->failed)
            close_endpoint(endpoint);
    }
}

/* UCX may be in a handshake with a peer that is alive. Closing now would have it answer from a new
 * endpoint, on which the peer aborts. So this one stays until UCX finds the peer gone. */
static void ucx_disconnect(sa2a_conn_t *conn)
{
    endpoint_t *endpoint = SA2A_CONTAINER_OF(conn, endpoint_t, conn);
    if (endpoint->failed) {
        close_endpoint(endpoint);
        return;
    }
    sa2a_list_append(&ucx_of(conn->port)->dropped, &endpoint->node);
    if (conn->link->watched || conn->link->departed || conn->port->net->closing)
        return;

    /* An envelope with no head tells a peer on another host, sooner than its heartbeats would. */
    ucs_status_ptr_t request =
        sa2a_ucx.ucp_am_send_nbx(endpoint->handle, SA2A_UCX_AM_ID, &endpoint->envelope,
                                 sizeof(envelope_t), NULL, 0, &(ucp_request_param_t){0});
    if (UCS_PTR_IS_PTR(request))
        sa2a_ucx.ucp_request_free(request);
    sa2a_engine_rouse(conn->port->net->engine);
}

/* ---- The port ---- */

static bool ucx_poll(sa2a_poller_t *poller)
{
    ucx_t *ucx = SA2A_CONTAINER_OF(poller, ucx_t, poller);
    bool entered = enter_gpu(&ucx->port);
    unsigned n_events = sa2a_ucx.ucp_worker_progress(ucx->worker.handle);
    leave_gpu(entered);
    if (n_events > 0)
        ucx->stalled_since_ns = 0;
    return n_events > 0;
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

static bool arm_worker(ucx_t *ucx)
{
    if (sa2a_ucx.ucp_worker_arm(ucx->worker.handle) == UCS_OK) {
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
    bool entered = enter_gpu(&ucx->port);
    bool armed = !ucx_poll(poller) && arm_worker(ucx);
    leave_gpu(entered);
    return armed;
}

static void ucx_destroy(sa2a_port_t *port)
{
    ucx_t *ucx = ucx_of(port);
    sa2a_list_remove(&ucx->poller.node);
    sa2a_engine_unwatch(port->net->engine, ucx->watched);
    sa2a_close(&ucx->alarm.fd);
    bool entered = enter_gpu(port);
    sa2a_task_cancel(&ucx->reaping);
    SA2A_LIST_FOREACH (endpoint_t, endpoint, &ucx->dropped, node)
        close_endpoint(endpoint);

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
        ucx_forget_slab(port, slab);
    sa2a_ucx_worker_close(&ucx->worker);
    leave_gpu(entered);
    free(ucx);
}

static const sa2a_port_ops_t ucx_ops = {.name = "ucx",
                                        .connect = ucx_connect,
                                        .disconnect = ucx_disconnect,
                                        .send = ucx_send,
                                        .forget_slab = ucx_forget_slab,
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
    sa2a_list_init(&ucx->dropped);
    sa2a_task_init(&ucx->reaping, reap);

    ucx->port.carries_device = net->gpu != NULL;
    bool entered = enter_gpu(&ucx->port);
    sa2a_status_t status = sa2a_ucx_worker_open(&ucx->worker, on_message, ucx);
    leave_gpu(entered);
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
    ucx->port.carries_device = entered && sa2a_ucx_worker_has_cuda(&ucx->worker);
    ucx->port.address = ucx->worker.address;
    ucx->port.address_len = ucx->worker.address_len;
    sa2a_engine_add_poller(net->engine, &ucx->poller);
    *port_p = &ucx->port;
    return SA2A_OK;
}
