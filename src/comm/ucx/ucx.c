#include "comm/transport.h"

#include "comm/ucx/worker.h"
#include "memory/cuda/device.h"
#include "util/error.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>

/* UCX shows a message only once it is whole, so short ones keep a slow peer from seeming dead.
 * With its headers, this much is also one segment to the kernel. */
#define TCP_PAYLOAD (62 * SA2A_KIB)

/* How long a dropped connection has to deliver what it holds, and a closed one to cancel it. */
#define LINGER_NS (250 * SA2A_NS_PER_MS)
#define CANCEL_NS (100 * SA2A_NS_PER_MS)

/* Leads each message, since UCX does not say who sent one. Alone, it drops the connection. */
typedef struct envelope {
    uint64_t rank;
    uint64_t key; /* the two incarnations, XORed, so a stray or stale message matches no endpoint */
} envelope_t;

static_assert(sizeof(envelope_t) ==
                  offsetof(sa2a_packet_t, head) - offsetof(sa2a_packet_t, envelope),
              "the envelope and the head are sent as one");

typedef struct ucx {
    sa2a_transport_base_t transport;
    sa2a_list_t node; /* in `process` */
    sa2a_ucx_worker_t worker;
    bool running;
    sa2a_error_t open_error; /* why the worker did not open */
    sa2a_poller_t poller;
    sa2a_watch_t events, alarm; /* UCX's descriptor, and a timer for when UCX cannot be armed */
    sa2a_watch_t *watched;      /* one of those two */
    uint64_t stalled_since_ns;  /* when arming first failed with nothing moving, or 0 */
    sa2a_list_t connections;
    sa2a_list_t opening;         /* connections that are in their wireup */
    sa2a_list_t sends, receives; /* those that UCX has yet to complete */
    sa2a_cache_t send_cache;
} ucx_t;

/* A connection is a UCP endpoint. It carries no packet until UCX has connected it and has learnt
 * the peer's id for it. UCX can abort if a peer dies during that wireup, which would otherwise
 * queue behind the data. advance() steps through the states in order, and any can lead to
 * FAILED. */
typedef enum state { CREATED, CONNECTING, GREETING, OPEN, FAILED } state_t;

typedef struct connection {
    sa2a_conn_t conn; /* `conn.ep` is NULL once the endpoint has dropped it */
    sa2a_list_t node, opening_node;
    ucp_ep_h handle; /* NULL once closed */
    int peer;
    envelope_t envelope;
    state_t state;
    void *request;       /* the one whose completion ends the state, or NULL */
    sa2a_list_t backlog; /* packets that wait for OPEN */
    sa2a_timer_t reaper;
} connection_t;

typedef struct send {
    sa2a_list_t node;
    ucx_t *ucx;
    sa2a_packet_t *packet;
} send_t;

static ucx_t *ucx_of(sa2a_transport_base_t *transport)
{
    return SA2A_CONTAINER_OF(transport, ucx_t, transport);
}

/* NULL for success, as the endpoint expects. */
static const char *failure_of(ucs_status_t status)
{
    return status == UCS_OK ? NULL : sa2a_ucx.ucs_status_string(status);
}

static void forget_request(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request))
        sa2a_ucx.ucp_request_free(request);
}

/* ---- Memory ---- */

static bool is_on_device(const sa2a_slab_t *slab)
{
    return slab != NULL && slab->memory == SA2A_MEMORY_DEVICE;
}

/* UCX's CUDA transports work in whichever context is current. */
static bool enter_gpu(const ucx_t *ucx)
{
    return ucx->transport.carries_device &&
           sa2a_device_enter(sa2a_context_device(ucx->transport.ctx)) == SA2A_OK;
}

static void leave_gpu(bool entered)
{
    if (entered)
        sa2a_device_leave();
}

/* The parameters of a transfer in `slab`, which may be NULL. A slab is registered at its first use.
 * If UCX refuses that, it registers each payload by itself. */
static ucp_request_param_t request_in(ucx_t *ucx, sa2a_slab_t *slab, void *user_data)
{
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .user_data = user_data,
        .memory_type = is_on_device(slab) ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST};
    if (slab != NULL && slab->registration == NULL) {
        ucp_mem_map_params_t map = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                  UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                  UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                    .address = slab->base,
                                    .length = slab->size,
                                    .memory_type = param.memory_type};
        if (sa2a_ucx.ucp_mem_map(ucx->worker.context, &map, &param.memh) == UCS_OK)
            slab->registration = param.memh;
    }
    param.memh = slab != NULL ? slab->registration : NULL;
    param.op_attr_mask |= param.memh != NULL ? UCP_OP_ATTR_FIELD_MEMH : 0;
    return param;
}

static void ucx_forget_slab(sa2a_transport_base_t *transport, sa2a_slab_t *slab)
{
    if (slab->registration == NULL)
        return;
    bool entered = enter_gpu(ucx_of(transport));
    sa2a_ucx.ucp_mem_unmap(ucx_of(transport)->worker.context, slab->registration);
    leave_gpu(entered);
    slab->registration = NULL;
}

/* ---- Sending ---- */

static void free_send(send_t *send)
{
    sa2a_list_remove(&send->node);
    sa2a_cache_put(&send->ucx->send_cache, send);
}

static void on_sent(void *request, ucs_status_t status, void *user_data)
{
    send_t *send = user_data;
    sa2a_packet_t *packet = send->packet;
    forget_request(request);
    send->ucx->stalled_since_ns = 0;
    free_send(send);
    sa2a_endpoint_sent(packet, failure_of(status));
}

/* Hands a packet to UCX. After UCS_INPROGRESS, on_sent() follows. */
static ucs_status_t post(connection_t *connection, sa2a_packet_t *packet)
{
    ucx_t *ucx = ucx_of(connection->conn.transport);
    send_t *send = NULL;
    if ((ucx->worker.has_rdma && sa2a_packet_copy_to_pool(packet) != SA2A_OK) ||
        (send = sa2a_cache_get(&ucx->send_cache, sizeof(*send))) == NULL) {
        sa2a_endpoint_fail(packet->ep, SA2A_ERR_NO_MEMORY,
                           "rank %d has no memory to send to rank %d",
                           sa2a_context_rank(ucx->transport.ctx), connection->peer);
        return UCS_ERR_NO_MEMORY;
    }
    *send = (send_t){.ucx = ucx, .packet = packet};
    sa2a_list_append(&ucx->sends, &send->node);

    ucp_request_param_t param = request_in(ucx, packet->slab, send);
    param.cb.send = on_sent;
    if (is_on_device(packet->slab)) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = UCP_AM_SEND_FLAG_RNDV;
    }
    memcpy(packet->envelope, &connection->envelope, sizeof(envelope_t));
    ucs_status_ptr_t request = sa2a_ucx.ucp_am_send_nbx(
        connection->handle, SA2A_UCX_AM_ID, packet->envelope, sizeof(envelope_t) + packet->head_len,
        packet->payload, packet->payload_len, &param);
    if (!UCS_PTR_IS_PTR(request))
        free_send(send);
    return UCS_PTR_STATUS(request);
}

static sa2a_send_result_t ucx_send(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    ucx_t *ucx = ucx_of(conn->transport);
    connection_t *connection = SA2A_CONTAINER_OF(conn, connection_t, conn);
    if (connection->state != OPEN) {
        sa2a_list_append(&connection->backlog, &packet->node);
        return SA2A_SEND_PENDING;
    }
    bool entered = enter_gpu(ucx);
    ucs_status_t status = post(connection, packet);
    leave_gpu(entered);

    /* Even a complete send can leave UCX with work that it was not armed for. */
    sa2a_engine_wake(ucx->transport.engine);
    ucx->stalled_since_ns = 0;
    if (!UCS_STATUS_IS_ERR(status))
        return status == UCS_OK ? SA2A_SEND_DONE : SA2A_SEND_PENDING;
    sa2a_endpoint_send_failed(conn->ep, failure_of(status));
    return SA2A_SEND_LOST;
}

/* Sends the packets that waited, or reports them lost if the connection did not open. */
static void empty_backlog(connection_t *connection)
{
    for (sa2a_packet_t *packet;
         (packet = SA2A_LIST_POP(&connection->backlog, sa2a_packet_t, node)) != NULL;) {
        ucs_status_t status =
            connection->state == OPEN ? post(connection, packet) : UCS_ERR_CANCELED;
        if (status != UCS_INPROGRESS)
            sa2a_endpoint_sent(packet, failure_of(status));
    }
}

/* ---- Receiving ---- */

static void on_received(void *request, ucs_status_t status, size_t len, void *user_data)
{
    sa2a_recv_t *receive = user_data;
    (void)len;
    forget_request(request);
    sa2a_list_remove(&receive->node);
    sa2a_endpoint_received(receive, failure_of(status));
}

static void fetch(ucx_t *ucx, void *descriptor, size_t len, sa2a_recv_t *receive)
{
    ucp_request_param_t param = request_in(ucx, receive->slab, receive);
    param.cb.recv_am = on_received;
    sa2a_list_append(&ucx->receives, &receive->node);
    ucs_status_ptr_t request =
        sa2a_ucx.ucp_am_recv_data_nbx(ucx->worker.handle, descriptor, receive->place, len, &param);
    if (!UCS_PTR_IS_PTR(request))
        on_received(NULL, UCS_PTR_STATUS(request), len, receive);
}

static ucs_status_t on_message(void *arg, const void *header, size_t header_len, void *data,
                               size_t len, const ucp_am_recv_param_t *param)
{
    ucx_t *ucx = arg;
    sa2a_context_t *ctx = ucx->transport.ctx;
    envelope_t envelope;
    sa2a_endpoint_t *ep;
    if (header_len < sizeof(envelope))
        return UCS_OK; /* a greeting */
    memcpy(&envelope, header, sizeof(envelope));
    if (envelope.rank > UINT32_MAX || envelope.rank == (uint64_t)sa2a_context_rank(ctx) ||
        sa2a_context_admit(ctx, (uint32_t)envelope.rank,
                           envelope.key ^ sa2a_context_identity(ctx)->incarnation, &ep) != SA2A_OK)
        return UCS_OK;
    if (header_len == sizeof(envelope)) {
        sa2a_endpoint_peer_dropped(ep);
        return UCS_OK;
    }

    /* A fetch can be cancelled only by closing a connection that this rank has made. */
    bool rendezvous = param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
    if (rendezvous && sa2a_endpoint_connect(ep) == NULL)
        return UCS_OK;
    sa2a_recv_t *receive = sa2a_endpoint_arrive(ep, (const char *)header + sizeof(envelope),
                                                header_len - sizeof(envelope), len);
    if (receive == NULL)
        return UCS_OK;
    if (receive->place != NULL && rendezvous) {
        fetch(ucx, data, len, receive);
        return UCS_INPROGRESS;
    }
    if (receive->place != NULL && !is_on_device(receive->slab))
        memcpy(receive->place, data, len);
    sa2a_endpoint_received(receive,
                           is_on_device(receive->slab) ? "device memory came eagerly" : NULL);
    return UCS_OK;
}

/* ---- Connections ---- */

/* Takes the next step of the wireup, if the last has ended. Returns whether it did. A step that
 * fails is followed by on_error(), or else by the failure of the first packet. */
static bool advance(connection_t *connection)
{
    /* A message that can be replied to needs the peer's id, so it completes after the wireup. */
    static const ucp_request_param_t greeting = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                                 .flags = UCP_AM_SEND_FLAG_REPLY};
    assert(connection->state < OPEN);
    if (connection->request != NULL &&
        sa2a_ucx.ucp_request_check_status(connection->request) == UCS_INPROGRESS)
        return false;
    forget_request(connection->request);
    ucs_status_ptr_t request = NULL;
    if (++connection->state == CONNECTING) {
        request = sa2a_ucx.ucp_ep_flush_nbx(connection->handle, &(ucp_request_param_t){0});
    } else if (connection->state == GREETING) {
        request = sa2a_ucx.ucp_am_send_nbx(connection->handle, SA2A_UCX_AM_ID, NULL, 0, NULL, 0,
                                           &greeting);
    } else {
        sa2a_list_remove(&connection->opening_node);
        empty_backlog(connection);
    }
    connection->request = UCS_PTR_IS_PTR(request) ? request : NULL;
    return true;
}

/* Cancels what UCX holds for the connection, and frees it if its endpoint has dropped it. */
static void close_connection(connection_t *connection)
{
    static const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                              .flags = UCP_EP_CLOSE_FLAG_FORCE};
    ucx_t *ucx = ucx_of(connection->conn.transport);
    if (connection->handle != NULL) {
        bool entered = enter_gpu(ucx);
        forget_request(connection->request);
        forget_request(sa2a_ucx.ucp_ep_close_nbx(connection->handle, &force));
        leave_gpu(entered);
        sa2a_engine_wake(ucx->transport.engine);
    }
    connection->handle = NULL;
    connection->state = FAILED;
    sa2a_list_remove(&connection->node);
    sa2a_list_remove(&connection->opening_node);
    sa2a_task_cancel(&connection->reaper.task);
    if (connection->conn.ep == NULL)
        free(connection);
}

static void reap(sa2a_task_t *task)
{
    close_connection(SA2A_CONTAINER_OF(task, connection_t, reaper.task));
}

static void on_error(void *arg, ucp_ep_h handle, ucs_status_t status)
{
    connection_t *connection = arg;
    (void)handle;
    connection->state = FAILED;
    sa2a_list_remove(&connection->opening_node);
    if (connection->conn.ep == NULL) {
        sa2a_task_cancel(&connection->reaper.task);
        sa2a_engine_schedule(connection->conn.transport->engine, &connection->reaper.task);
    } else {
        sa2a_endpoint_fail(connection->conn.ep, SA2A_ERR_PEER,
                           "UCX's connection to rank %d has failed: %s", connection->peer,
                           failure_of(status));
    }
}

static sa2a_status_t ucx_connect(sa2a_transport_base_t *transport, sa2a_endpoint_t *ep,
                                 const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    ucx_t *ucx = ucx_of(transport);
    if (!ucx->running)
        return SA2A_FAIL(SA2A_ERR_STATE, "the process is exiting");
    connection_t *connection = malloc(sizeof(*connection));
    if (connection == NULL)
        return SA2A_FAIL_NO_MEMORY("a connection");
    *connection = (connection_t){
        .conn = {transport, ep, .best_payload = ucx->worker.has_rdma ? 0 : TCP_PAYLOAD},
        .peer = (int)address->rank,
        .envelope = {(uint64_t)sa2a_context_rank(transport->ctx),
                     address->incarnation ^ sa2a_context_identity(transport->ctx)->incarnation}};
    sa2a_list_init(&connection->backlog);
    sa2a_task_init(&connection->reaper.task, reap);
    sa2a_list_append(&ucx->connections, &connection->node);
    sa2a_list_append(&ucx->opening, &connection->opening_node);

    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLER,
                              .address = (const ucp_address_t *)address->transport_address,
                              .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler = {on_error, connection}};
    bool entered = enter_gpu(ucx);
    ucs_status_t status = sa2a_ucx.ucp_ep_create(ucx->worker.handle, &params, &connection->handle);
    leave_gpu(entered);
    if (status != UCS_OK) {
        connection->conn.ep = NULL;
        close_connection(connection);
        return SA2A_FAIL(SA2A_ERR_PEER, "ucp_ep_create: %s", failure_of(status));
    }
    sa2a_engine_wake(ucx->transport.engine);
    *conn_p = &connection->conn;
    return SA2A_OK;
}

/* Closing a connection to a live peer can crash UCX, during the wireup or while a TCP socket has
 * bytes waiting. So it stays until UCX finds the peer gone. Only TCP is sure to find that, so on
 * other transports an open connection, which may hold packets, is closed after a short while. */
static void ucx_disconnect(sa2a_conn_t *conn)
{
    ucx_t *ucx = ucx_of(conn->transport);
    connection_t *connection = SA2A_CONTAINER_OF(conn, connection_t, conn);
    empty_backlog(connection);
    conn->ep = NULL;
    if (connection->state == FAILED) {
        close_connection(connection);
    } else if (connection->state == OPEN && !sa2a_context_is_closing(conn->transport->ctx)) {
        forget_request(sa2a_ucx.ucp_am_send_nbx(connection->handle, SA2A_UCX_AM_ID,
                                                &connection->envelope, sizeof(envelope_t), NULL, 0,
                                                &(ucp_request_param_t){0}));
        sa2a_engine_wake(ucx->transport.engine);
        if (ucx->worker.has_rdma || ucx->worker.has_shm || !ucx->worker.has_tcp)
            sa2a_engine_start_timer(ucx->transport.engine, &connection->reaper, LINGER_NS);
    }
}

/* ---- Polling and sleeping ---- */

static bool ucx_poll(sa2a_poller_t *poller)
{
    ucx_t *ucx = SA2A_CONTAINER_OF(poller, ucx_t, poller);
    bool entered = enter_gpu(ucx);
    bool moved = sa2a_ucx.ucp_worker_progress(ucx->worker.handle) > 0;
    SA2A_LIST_FOREACH (connection_t, connection, &ucx->opening, opening_node)
        moved |= advance(connection);
    leave_gpu(entered);
    if (moved)
        ucx->stalled_since_ns = 0;
    return moved;
}

/* Only one descriptor is watched at a time, since UCX's can stay readable until it is armed. */
static sa2a_status_t watch(ucx_t *ucx, sa2a_watch_t *wanted)
{
    if (ucx->watched == wanted)
        return SA2A_OK;
    sa2a_status_t status = sa2a_engine_watch(ucx->transport.engine, wanted);
    if (status == SA2A_OK && ucx->watched != NULL)
        sa2a_engine_unwatch(ucx->transport.engine, ucx->watched);
    ucx->watched = status == SA2A_OK ? wanted : ucx->watched;
    return status;
}

/* UCX cannot be armed while a send waits for room in shared memory, and its descriptor stays
 * readable until a peer answers a new TCP connection. Once such a stall has lasted a while, the
 * rank sleeps on a timer, for a quarter of the time so far. */
static bool arm_worker(ucx_t *ucx)
{
    enum { BRIEF_STALL_NS = 100 * 1000, LONGEST_SLEEP_NS = 10 * 1000 * 1000 };
    if (sa2a_ucx.ucp_worker_arm(ucx->worker.handle) == UCS_OK &&
        (sa2a_list_empty(&ucx->opening) ||
         poll(&(struct pollfd){.fd = ucx->worker.fd, .events = POLLIN}, 1, 0) == 0)) {
        ucx->stalled_since_ns = 0;
        return watch(ucx, &ucx->events) == SA2A_OK;
    }
    uint64_t now_ns = sa2a_now_ns();
    if (ucx->stalled_since_ns == 0)
        ucx->stalled_since_ns = now_ns;
    uint64_t stall_ns = now_ns - ucx->stalled_since_ns;
    struct itimerspec delay = {.it_value = sa2a_timespec(sa2a_min(stall_ns / 4, LONGEST_SLEEP_NS))};
    return stall_ns > BRIEF_STALL_NS && timerfd_settime(ucx->alarm.fd, 0, &delay, NULL) == 0 &&
           watch(ucx, &ucx->alarm) == SA2A_OK;
}

static bool ucx_arm(sa2a_poller_t *poller)
{
    ucx_t *ucx = SA2A_CONTAINER_OF(poller, ucx_t, poller);
    bool entered = enter_gpu(ucx);
    bool armed = !ucx_poll(poller) && arm_worker(ucx);

    /* Verbs promises an event only for a completion that follows the arming, and UCX does not look
     * for one that came just before. */
    if (armed && ucx->worker.has_rdma)
        armed = !ucx_poll(poller);
    leave_gpu(entered);
    return armed;
}

/* ---- Starting and stopping ---- */

/* The UCX transports of this process. */
static struct {
    pthread_mutex_t lock;
    sa2a_list_t transports;
    bool has_exit_handler;
    atomic_uint n_transports, fork_depth; /* for a forked child, whose lock may be held for good */
} process = {PTHREAD_MUTEX_INITIALIZER, {&process.transports, &process.transports}};

/* Ends all use of UCX, and reports what it still had as lost. A second call does nothing. */
static void stop(ucx_t *ucx)
{
    if (!ucx->running)
        return;
    ucx->running = false;
    sa2a_list_remove(&ucx->poller.node);
    if (ucx->watched != NULL)
        sa2a_engine_unwatch(ucx->transport.engine, ucx->watched);
    bool entered = enter_gpu(ucx);
    SA2A_LIST_FOREACH (connection_t, connection, &ucx->connections, node) {
        if (connection->conn.ep != NULL)
            sa2a_endpoint_fail(connection->conn.ep, SA2A_ERR_STATE, "the process is exiting");
        close_connection(connection);
    }
    uint64_t deadline_ns = sa2a_now_ns() + CANCEL_NS;
    while (!(sa2a_list_empty(&ucx->sends) && sa2a_list_empty(&ucx->receives)) &&
           sa2a_now_ns() < deadline_ns)
        sa2a_ucx.ucp_worker_progress(ucx->worker.handle);

    /* Only once the worker is gone is it certain that UCX will not touch their bytes. */
    sa2a_ucx_worker_stop(&ucx->worker);
    SA2A_LIST_FOREACH (send_t, send, &ucx->sends, node)
        on_sent(NULL, UCS_ERR_CANCELED, send);
    SA2A_LIST_FOREACH (sa2a_recv_t, receive, &ucx->receives, node)
        on_received(NULL, UCS_ERR_CANCELED, 0, receive);
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &sa2a_context_pool(ucx->transport.ctx)->slabs, node)
        ucx_forget_slab(&ucx->transport, slab);
    sa2a_ucx_worker_close(&ucx->worker);
    leave_gpu(entered);
}

static void *stop_all(void *arg)
{
    pthread_mutex_lock(&process.lock);
    SA2A_LIST_FOREACH (ucx_t, ucx, &process.transports, node) {
        sa2a_engine_enter(ucx->transport.engine);
        stop(ucx);
        sa2a_engine_pause(ucx->transport.engine);
    }
    pthread_mutex_unlock(&process.lock);
    return arg;
}

/* UCX's destructors free what its thread and ours are using, so transports that are still open must
 * stop first. This runs after the host's exit handlers, which may yet close them properly. The wait
 * is bounded because an engine's lock may never come free, as after exit() in a signal handler. */
__attribute__((destructor)) static void stop_at_exit(void)
{
    pthread_t thread;
    if (process.n_transports > 0 && process.fork_depth == sa2a_fork_depth &&
        sa2a_spawn("UCX shutdown", stop_all, NULL, &thread) == SA2A_OK)
        pthread_timedjoin_np(thread, NULL, &(struct timespec){.tv_sec = time(NULL) + 3});
}

static void ucx_destroy(sa2a_transport_base_t *transport)
{
    ucx_t *ucx = ucx_of(transport);
    stop(ucx);
    pthread_mutex_lock(&process.lock);
    sa2a_list_remove(&ucx->node);
    pthread_mutex_unlock(&process.lock);
    process.n_transports--;
    sa2a_close(&ucx->alarm.fd);
    sa2a_cache_trim(&ucx->send_cache);
    free(ucx);
}

static const sa2a_transport_ops_t ucx_ops = {.name = "ucx",
                                             .connect = ucx_connect,
                                             .disconnect = ucx_disconnect,
                                             .send = ucx_send,
                                             .forget_slab = ucx_forget_slab,
                                             .destroy = ucx_destroy};

static void *open_worker(void *arg)
{
    ucx_t *ucx = arg;
    bool entered = enter_gpu(ucx);
    ucx->running = sa2a_ucx_worker_open(&ucx->worker, sa2a_context_size(ucx->transport.ctx),
                                        on_message, ucx) == SA2A_OK;
    ucx->open_error = *sa2a_last_error();
    ucx->transport.carries_device = entered && ucx->worker.has_cuda;
    ucx->transport.uses_tcp = ucx->worker.has_tcp;
    leave_gpu(entered);
    return NULL;
}

/* The worker is opened on a thread of its own. That keeps the host's signals from the thread that
 * UCX starts, while the caller can still be interrupted and keeps its signal stack. */
static sa2a_status_t start(ucx_t *ucx)
{
    if ((ucx->alarm.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0)
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "timerfd_create");
    sa2a_status_t status = sa2a_spawn_and_join("ucp_init", open_worker, ucx);
    if (status != SA2A_OK)
        return status;
    if (!ucx->running)
        return sa2a_error_repeat(&ucx->open_error);
    ucx->events.fd = ucx->worker.fd;
    return watch(ucx, &ucx->events);
}

sa2a_status_t sa2a_ucx_attach(sa2a_context_t *ctx, sa2a_transport_base_t **transport_p)
{
    if (process.n_transports > 0 && process.fork_depth != sa2a_fork_depth)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                         "UCX cannot run in the child of a fork that was made while it was in use, "
                         "since its thread stays in the parent; set SA2A_TRANSPORT=tcp");
    ucx_t *ucx = malloc(sizeof(*ucx));
    if (ucx == NULL)
        return SA2A_FAIL_NO_MEMORY("the UCX transport");
    *ucx = (ucx_t){.transport = sa2a_transport_base(&ucx_ops, ctx),
                   .poller = {.poll = ucx_poll, .arm = ucx_arm}};
    ucx->transport.carries_device = sa2a_context_gpu(ctx) != NULL;
    sa2a_list_t *lists[] = {&ucx->node,    &ucx->poller.node, &ucx->connections,
                            &ucx->opening, &ucx->sends,       &ucx->receives};
    for (size_t i = 0; i < SA2A_COUNT_OF(lists); i++)
        sa2a_list_init(lists[i]);
    process.fork_depth = sa2a_fork_depth;
    process.n_transports++;

    sa2a_status_t status = start(ucx);
    if (status != SA2A_OK) {
        ucx_destroy(&ucx->transport);
        return status;
    }
    snprintf(ucx->transport.detail, sizeof(ucx->transport.detail), "UCX %s",
             sa2a_ucx.ucp_get_version_string());
    ucx->transport.buffers_sends = true;
    ucx->transport.address = ucx->worker.address;
    ucx->transport.address_len = ucx->worker.address_len;
    sa2a_engine_add_poller(ucx->transport.engine, &ucx->poller);

    /* Destructors run in the order of loading, so ours may be too late for the host's UCX. */
    pthread_mutex_lock(&process.lock);
    sa2a_list_append(&process.transports, &ucx->node);
    if (sa2a_ucx.loaded_by_host && !process.has_exit_handler)
        process.has_exit_handler = atexit(stop_at_exit) == 0;
    pthread_mutex_unlock(&process.lock);
    *transport_p = &ucx->transport;
    return SA2A_OK;
}
