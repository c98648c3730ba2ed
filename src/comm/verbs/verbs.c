#include "comm/verbs/verbs.h"

#include <stdio.h>
#include <string.h>

#define FIRST_RETRY_NS (10 * SA2A_NS_PER_MS)
#define LAST_RETRY_NS (250 * SA2A_NS_PER_MS)
#define HEALTH_CHECK_NS (250 * SA2A_NS_PER_MS)

/* Makes the next pass or flush submit the channel's commands. */
static void activate(sa2a_channel_t *channel)
{
    sa2a_list_enlist(&sa2a_verbs_of(channel->conn.transport)->active, &channel->node);
}

/* ---- Addresses ---- */

static size_t address_len(uint32_t n_qp_infos)
{
    return sizeof(sa2a_verbs_address_t) + n_qp_infos * sizeof(sa2a_qp_info_t);
}

/* Copies out the QP info that `address` has for `rank`. Returns false if there is no valid one. */
static bool read_qp_info(const sa2a_address_t *address, uint32_t rank, sa2a_qp_info_t *qp_info)
{
    if (address->transport_len < address_len(rank + 1))
        return false;
    memcpy(qp_info, address->transport_address + address_len(rank), sizeof(*qp_info));
    return qp_info->blob_len > 0 && qp_info->blob_len <= SA2A_BLOB_MAX;
}

/* Checks and reads the transport's part of a peer's address. */
static sa2a_status_t parse_address(const sa2a_verbs_t *verbs, const sa2a_address_t *address,
                                   sa2a_ud_address_t *peer_p)
{
    sa2a_verbs_address_t peer = {0};
    sa2a_qp_info_t qp_info;
    memcpy(&peer, address->transport_address, sa2a_min(address->transport_len, sizeof(peer)));
    bool has_all_info = peer.on_dpa && address->transport_len == address_len(address->n_ranks);
    for (uint32_t rank = 0; has_all_info && rank < address->n_ranks; rank++)
        has_all_info = rank == address->rank || read_qp_info(address, rank, &qp_info);
    if ((address->transport_len != sizeof(peer) && !has_all_info) ||
        peer.ud.route.mtu < IBV_MTU_256 || peer.ud.route.mtu > IBV_MTU_4096)
        return SA2A_FAIL(SA2A_ERR_INVALID, "its address is not one of verbs");
    if (peer.on_dpa != verbs->address.on_dpa)
        return SA2A_FAIL(SA2A_ERR_MISMATCH, "only one of them uses the DPA (SA2A_PROGRESS=dpa)");
    *peer_p = peer.ud;
    return SA2A_OK;
}

/* ---- The handshake ----
 *
 * It uses datagrams, which may be lost or repeated, and either end may begin. Each end repeats a
 * connect request with its QP info until the other is ready, and answers each request that asks.
 * It never gives up, since a silent peer may only be computing. The endpoint detects dead peers. */

enum {
    FLAG_READY = 1 << 0,      /* the sender can receive on the connection */
    FLAG_ASKING = 1 << 1,     /* the sender has not heard that the receiver is ready */
    FLAG_DISCONNECT = 1 << 2, /* the sender has dropped the connection, or refuses it */
    FLAG_CLOSING = 1 << 3     /* the reason is that its communicator is closing */
};

static sa2a_status_t send_datagram(sa2a_verbs_t *verbs, const sa2a_handshake_t *handshake,
                                   uint32_t flags)
{
    const sa2a_context_t *ctx = verbs->transport.ctx;
    sa2a_datagram_t datagram = {.from = sa2a_context_identity(ctx)->incarnation,
                                .to = handshake->incarnation,
                                .rank = (uint32_t)sa2a_context_rank(ctx),
                                .flags = flags | (sa2a_context_is_closing(ctx) ? FLAG_CLOSING : 0),
                                .qp_info = handshake->qp_info};
    return sa2a_ud_send(&verbs->ud, &handshake->peer, &datagram);
}

static void send_request(sa2a_verbs_t *verbs, sa2a_channel_t *channel)
{
    uint32_t flags = (channel->handshake.qp_connected ? FLAG_READY : 0) |
                     (channel->state == SA2A_CHANNEL_CONNECTING ? FLAG_ASKING : 0);
    if (send_datagram(verbs, &channel->handshake, flags) != SA2A_OK)
        sa2a_channel_fail(channel);
}

static void retry(sa2a_task_t *task)
{
    sa2a_verbs_t *verbs = SA2A_CONTAINER_OF(task, sa2a_verbs_t, retry.task);
    const sa2a_context_t *ctx = verbs->transport.ctx;
    uint64_t warn_at_ns = sa2a_context_peer_timeout_ns(ctx);
    SA2A_LIST_FOREACH (sa2a_channel_t, channel, &verbs->connecting, handshake.node) {
        sa2a_handshake_t *handshake = &channel->handshake;
        if (channel->state != SA2A_CHANNEL_CONNECTING) {
            sa2a_list_remove(&handshake->node);
            continue;
        }
        uint64_t waited_ns = handshake->waited_ns += FIRST_RETRY_NS;
        if (waited_ns >= warn_at_ns && waited_ns - FIRST_RETRY_NS < warn_at_ns)
            sa2a_log(&sa2a_context_config(ctx)->log, SA2A_LOG_WARN,
                     "rank %d does not answer rank %d over verbs; unless it is computing, check "
                     "that SA2A_VERBS_DEVICE and SA2A_VERBS_GID_INDEX put both on one network",
                     sa2a_endpoint_peer(channel->conn.ep), sa2a_context_rank(ctx));
        if (waited_ns >= handshake->retry_at_ns) {
            handshake->retry_at_ns = waited_ns + sa2a_min(waited_ns, LAST_RETRY_NS);
            send_request(verbs, channel);
        }
    }
    if (!sa2a_list_empty(&verbs->connecting))
        sa2a_engine_start_timer(sa2a_context_engine(ctx), &verbs->retry, FIRST_RETRY_NS);
}

static void begin_handshake(sa2a_verbs_t *verbs, sa2a_channel_t *channel)
{
    channel->handshake.receives_posted = true;
    sa2a_list_append(&verbs->connecting, &channel->handshake.node);
    if (sa2a_list_empty(&verbs->retry.task.node))
        sa2a_engine_start_timer(verbs->transport.engine, &verbs->retry, FIRST_RETRY_NS);
    send_request(verbs, channel);
}

/* On the DPA, a request with empty QP info refers to the QP info in its sender's address. */
static sa2a_status_t connect_qp(sa2a_verbs_t *verbs, sa2a_channel_t *channel,
                                sa2a_datagram_t *request)
{
    const sa2a_context_t *ctx = verbs->transport.ctx;
    if (verbs->address.on_dpa && request->qp_info.blob_len == 0 &&
        !read_qp_info(sa2a_context_peer_address(ctx, request->rank),
                      (uint32_t)sa2a_context_rank(ctx), &request->qp_info))
        return SA2A_FAIL(SA2A_ERR_PROTOCOL,
                         "neither its connect request nor its address has a blob");
    return verbs->backend->ops->connect_qp(verbs->backend, channel->id,
                                           &channel->handshake.peer.route, &request->qp_info,
                                           request->from ^ request->to);
}

static void receive_request(sa2a_verbs_t *verbs, sa2a_channel_t *channel, sa2a_datagram_t *request)
{
    if (!channel->handshake.qp_connected && connect_qp(verbs, channel, request) != SA2A_OK) {
        sa2a_channel_fail(channel);
        return;
    }
    channel->handshake.qp_connected = true;
    if (request->flags & FLAG_READY) {
        channel->state = SA2A_CHANNEL_OPEN;
        activate(channel);
    }
    if ((request->flags & FLAG_ASKING) && channel->handshake.receives_posted)
        send_request(verbs, channel);
}

static void receive_datagram(sa2a_verbs_t *verbs, sa2a_datagram_t *datagram)
{
    /* A peer whose address is not set yet is ignored, and will send its request again. */
    sa2a_context_t *ctx = verbs->transport.ctx;
    const sa2a_address_t *address = sa2a_context_peer_address(ctx, datagram->rank);
    if (address == NULL || datagram->from != address->incarnation ||
        datagram->to != sa2a_context_identity(ctx)->incarnation)
        return;

    sa2a_endpoint_t *ep;
    bool admitted = sa2a_context_admit(ctx, datagram->rank, datagram->from, &ep) == SA2A_OK;
    if (datagram->flags & FLAG_DISCONNECT) {
        if (admitted && (datagram->flags & FLAG_CLOSING))
            sa2a_endpoint_peer_closed(ep);
        else if (admitted)
            sa2a_endpoint_peer_dropped(ep);
        return;
    }
    sa2a_conn_t *conn = admitted ? sa2a_endpoint_connect(ep) : NULL;
    sa2a_handshake_t refusal = {.incarnation = datagram->from};
    if (conn != NULL && sa2a_channel_live(sa2a_channel_of(conn)))
        receive_request(verbs, sa2a_channel_of(conn), datagram);
    else if (conn == NULL && parse_address(verbs, address, &refusal.peer) == SA2A_OK)
        send_datagram(verbs, &refusal, FLAG_DISCONNECT);
}

static void read_ud(sa2a_watch_t *watch)
{
    /* Arming fails only if the device has gone, and then nothing more can arrive. At most a full
     * queue arrived before the arming, and each later datagram causes another call. */
    sa2a_verbs_t *verbs = SA2A_CONTAINER_OF(watch, sa2a_verbs_t, ud_watch);
    sa2a_cq_arm(&verbs->ud.recv_cq);
    sa2a_datagram_t datagram;
    for (int i = 0; i < SA2A_UD_DEPTH && sa2a_ud_receive(&verbs->ud, &datagram); i++)
        receive_datagram(verbs, &datagram);
}

/* ---- Progress ---- */

/* Submits the channels' commands and lets the core run, but takes no event. A core on the DPA frees
 * room in the ring later, so commands that did not fit wait for another pass. */
static bool run_core(sa2a_verbs_t *verbs)
{
    bool worked = false, ran;
    do {
        SA2A_LIST_FOREACH (sa2a_channel_t, channel, &verbs->active, node) {
            if (sa2a_channel_feed(channel))
                sa2a_list_remove(&channel->node);
        }
        ran = verbs->backend->ops->run(verbs->backend);
        worked |= ran;
    } while (ran && !sa2a_list_empty(&verbs->active));
    return worked;
}

static void handle_event(sa2a_verbs_t *verbs, sa2a_core_event_t event)
{
    sa2a_channel_t *channel = verbs->channels[event.conn];
    bool live = sa2a_channel_live(channel);
    activate(channel);
    if (event.type == SA2A_CORE_RECEIVED) {
        const sa2a_channel_t *owner = verbs->channels[event.value / SA2A_CORE_WINDOW];
        if (live)
            sa2a_channel_receive(channel, owner->slots.in[event.value % SA2A_CORE_WINDOW],
                                 event.extra);
        sa2a_core_command_t release = {SA2A_CORE_RELEASE, channel->id, .operand = event.value};
        sa2a_rings_submit(verbs->backend->rings, &release);
    } else if (event.type == SA2A_CORE_DONE) {
        sa2a_channel_finish(channel, event.value, NULL);
    } else if (event.type == SA2A_CORE_CLOSED) {
        sa2a_channel_reset(channel);
    } else if (event.type == SA2A_CORE_OPENED && live) {
        begin_handshake(verbs, channel);
    } else if (event.type == SA2A_CORE_FAILED && live) {
        sa2a_channel_fault(channel, (sa2a_core_fault_t)event.value, event.extra);
    }
}

static bool verbs_poll(sa2a_poller_t *poller)
{
    sa2a_verbs_t *verbs = SA2A_CONTAINER_OF(poller, sa2a_verbs_t, poller);
    sa2a_core_rings_t *rings = verbs->backend->rings;
    bool worked = run_core(verbs), took_event = false;

    /* Handling an event may submit a command, so it needs room for one. */
    for (; sa2a_rings_events(rings) > 0 && sa2a_rings_room(rings) > 0; took_event = true)
        handle_event(verbs, sa2a_rings_take(rings));

    /* The peers' credits must not wait for another pass, which may never come. */
    if (took_event)
        run_core(verbs);
    return worked || took_event;
}

static bool verbs_arm(sa2a_poller_t *poller)
{
    /* Only later completions signal the descriptor, so poll once more for earlier ones. */
    sa2a_verbs_t *verbs = SA2A_CONTAINER_OF(poller, sa2a_verbs_t, poller);
    return verbs->backend->ops->arm(verbs->backend) && !verbs_poll(poller);
}

/* Fails every connection with the thread's last error. */
static void fail_all(sa2a_verbs_t *verbs)
{
    for (uint32_t id = 0; id < verbs->n_channels; id++) {
        if (sa2a_channel_live(verbs->channels[id]))
            sa2a_channel_fail(verbs->channels[id]);
    }
}

/* A port that goes down fails nothing yet, since it may come back while the device still retries.
 * After a fault, the descriptor of a device that has been removed would signal for ever. */
static void read_device_events(sa2a_watch_t *watch)
{
    sa2a_verbs_t *verbs = SA2A_CONTAINER_OF(watch, sa2a_verbs_t, device_watch);
    sa2a_hca_read_events(&verbs->hca, &sa2a_context_config(verbs->transport.ctx)->log);
    if (verbs->hca.fault != NULL && sa2a_hca_check(&verbs->hca) != SA2A_OK) {
        sa2a_engine_unwatch(verbs->transport.engine, watch);
        fail_all(verbs);
    }
}

/* A core that has crashed signals nothing, so it is checked on a timer. */
static void check_health(sa2a_task_t *task)
{
    sa2a_verbs_t *verbs = SA2A_CONTAINER_OF(task, sa2a_verbs_t, health_check.task);
    if (verbs->backend->ops->check(verbs->backend) != SA2A_OK)
        fail_all(verbs);
    sa2a_engine_start_timer(verbs->transport.engine, &verbs->health_check, HEALTH_CHECK_NS);
}

/* ---- The transport's table ---- */

static sa2a_status_t find_free_channel(sa2a_verbs_t *verbs, sa2a_channel_t **channel_p)
{
    uint16_t id = 0;
    while (id < verbs->n_channels && verbs->channels[id]->state != SA2A_CHANNEL_FREE)
        id++;
    if (id == verbs->backend->max_conns)
        return SA2A_FAIL(SA2A_ERR_SYSTEM,
                         "verbs can connect a rank to %u others: for more, set SA2A_TRANSPORT=ucx",
                         id);
    sa2a_status_t status = SA2A_OK;
    if (id == verbs->n_channels &&
        (status = sa2a_channel_create(verbs->backend, id, &verbs->channels[id])) == SA2A_OK)
        verbs->n_channels++;
    *channel_p = verbs->channels[id];
    return status;
}

static sa2a_status_t verbs_connect(sa2a_transport_base_t *transport, sa2a_endpoint_t *ep,
                                   const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    sa2a_verbs_t *verbs = sa2a_verbs_of(transport);
    sa2a_backend_t *backend = verbs->backend;
    sa2a_handshake_t handshake = {.incarnation = address->incarnation};
    sa2a_channel_t *channel;
    sa2a_status_t status = verbs->hca.fault != NULL
                               ? sa2a_hca_check(&verbs->hca)
                               : parse_address(verbs, address, &handshake.peer);
    if (status != SA2A_OK || (status = find_free_channel(verbs, &channel)) != SA2A_OK)
        return status;
    uint32_t peer = (uint32_t)sa2a_endpoint_peer(ep);
    bool took_spare =
        peer < verbs->n_qp_infos && backend->ops->take_spare(backend, peer, channel->id);
    if (!took_spare &&
        (status = backend->ops->create_qp(backend, channel->id, &handshake.qp_info)) != SA2A_OK)
        return status;

    channel->conn = (sa2a_conn_t){transport, ep};
    sa2a_endpoint_hold(ep); /* a channel is still closing after it is disconnected */
    channel->state = SA2A_CHANNEL_CONNECTING;
    channel->core_stale = true;
    channel->handshake = handshake;
    sa2a_list_init(&channel->handshake.node);
    activate(channel);
    sa2a_engine_wake(transport->engine);
    *conn_p = &channel->conn;
    return SA2A_OK;
}

static void verbs_disconnect(sa2a_conn_t *conn)
{
    sa2a_channel_t *channel = sa2a_channel_of(conn);
    channel->backend->ops->stop_qp(channel->backend, channel->id);

    /* An idle queue pair never notices that its peer has gone. If this is lost, heartbeats tell. */
    sa2a_list_remove(&channel->handshake.node);
    send_datagram(sa2a_verbs_of(conn->transport), &channel->handshake, FLAG_DISCONNECT);
    channel->state = SA2A_CHANNEL_CLOSING;
    channel->core_stale = true;
    activate(channel);
    sa2a_engine_wake(conn->transport->engine);
}

static sa2a_send_result_t verbs_send(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    sa2a_channel_t *channel = sa2a_channel_of(conn);
    sa2a_list_append(&channel->queued, &packet->node);
    activate(channel);
    return SA2A_SEND_PENDING;
}

static void verbs_flush(sa2a_transport_base_t *transport)
{
    sa2a_verbs_t *verbs = sa2a_verbs_of(transport);
    if (sa2a_list_empty(&verbs->active))
        return;
    run_core(verbs);

    /* Only a completion wakes a sleeper, and not every event comes from one. */
    if (sa2a_rings_events(verbs->backend->rings) > 0)
        sa2a_engine_wake(transport->engine);
}

static void verbs_catch_up(sa2a_transport_base_t *transport)
{
    sa2a_backend_t *backend = sa2a_verbs_of(transport)->backend;
    if (backend->ops->catch_up != NULL)
        backend->ops->catch_up(backend);
}

/* A peer is not to blame for its silence while this rank's own port is down. */
static void verbs_explain(sa2a_conn_t *conn, sa2a_error_t *error)
{
    if (sa2a_hca_check(&sa2a_verbs_of(conn->transport)->hca) != SA2A_OK) {
        error->status = SA2A_ERR_SYSTEM;
        sa2a_error_append(error, ", because %s", sa2a_last_error()->text);
    }
}

static void verbs_forget_slab(sa2a_transport_base_t *transport, sa2a_slab_t *slab)
{
    (void)transport;
    sa2a_region_release(slab->registration);
    slab->registration = NULL;
}

/* This also undoes an attachment that failed part of the way. */
static void verbs_destroy(sa2a_transport_base_t *transport)
{
    sa2a_verbs_t *verbs = sa2a_verbs_of(transport);
    sa2a_list_remove(&verbs->poller.node);
    sa2a_task_cancel(&verbs->retry.task);
    sa2a_task_cancel(&verbs->health_check.task);
    for (uint32_t id = 0; id < verbs->n_channels; id++)
        sa2a_channel_destroy(verbs->channels[id]);
    if (verbs->backend != NULL) {
        sa2a_engine_unwatch(transport->engine, &verbs->ud_watch);
        sa2a_engine_unwatch(transport->engine, &verbs->backend_watch);
        sa2a_engine_unwatch(transport->engine, &verbs->device_watch);
        SA2A_LIST_FOREACH (sa2a_slab_t, slab, &sa2a_context_pool(transport->ctx)->slabs, node)
            verbs_forget_slab(transport, slab);
        verbs->backend->ops->destroy(verbs->backend);
    }
    sa2a_ud_close(&verbs->ud);
    sa2a_hca_close(&verbs->hca);
    free(verbs);
}

static const sa2a_transport_ops_t verbs_ops = {.name = "verbs",
                                               .connect = verbs_connect,
                                               .disconnect = verbs_disconnect,
                                               .send = verbs_send,
                                               .flush = verbs_flush,
                                               .catch_up = verbs_catch_up,
                                               .explain = verbs_explain,
                                               .forget_slab = verbs_forget_slab,
                                               .destroy = verbs_destroy};

static sa2a_status_t open_device(sa2a_verbs_t *verbs, sa2a_context_t *ctx,
                                 sa2a_backend_create_fn *create_backend)
{
    /* A failed peer's connection may still be closing when its replacement's is made. */
    uint32_t max_conns = 2 * (uint32_t)sa2a_context_size(ctx);
    sa2a_status_t status = sa2a_hca_open(&verbs->hca, sa2a_context_config(ctx));
    if (status != SA2A_OK || (status = sa2a_ud_open(&verbs->ud, &verbs->hca)) != SA2A_OK ||
        (status = create_backend(&verbs->hca, max_conns, &verbs->backend)) != SA2A_OK)
        return status;
    sa2a_backend_t *backend = verbs->backend;
    verbs->ud_watch = (sa2a_watch_t){verbs->ud.recv_cq.channel->fd, read_ud};
    verbs->backend_watch = (sa2a_watch_t){backend->fd, NULL};
    verbs->device_watch = (sa2a_watch_t){verbs->hca.context->async_fd, read_device_events};

    /* Spares are made only if they leave room for the connections of replacements. */
    if (2 * (uint32_t)(sa2a_context_size(ctx) - 1) > backend->max_conns)
        verbs->n_qp_infos = 0;
    for (uint32_t peer = 0; peer < verbs->n_qp_infos && status == SA2A_OK; peer++) {
        if (peer != (uint32_t)sa2a_context_rank(ctx))
            status = backend->ops->create_spare(backend, peer, &verbs->qp_infos[peer]);
    }
    sa2a_watch_t *watches[] = {&verbs->ud_watch, &verbs->backend_watch, &verbs->device_watch};
    for (size_t i = 0; i < SA2A_COUNT_OF(watches) && status == SA2A_OK; i++)
        status = sa2a_engine_watch(sa2a_context_engine(ctx), watches[i]);
    return status;
}

sa2a_status_t sa2a_verbs_open(sa2a_context_t *ctx, sa2a_backend_create_fn *create_backend,
                              sa2a_transport_base_t **transport_p)
{
    bool on_dpa = sa2a_context_config(ctx)->params.progress == SA2A_PROGRESS_DPA;
    uint32_t n_qp_infos =
        on_dpa && sa2a_context_size(ctx) <= SA2A_MAX_SPARES ? (uint32_t)sa2a_context_size(ctx) : 0;
    sa2a_verbs_t *verbs = sa2a_hca_alloc(sizeof(*verbs) + n_qp_infos * sizeof(sa2a_qp_info_t));
    if (verbs == NULL)
        return SA2A_FAIL_NO_MEMORY("the verbs transport");
    verbs->transport = sa2a_transport_base(&verbs_ops, ctx);
    verbs->transport.address = &verbs->address;
    verbs->n_qp_infos = n_qp_infos;
    verbs->poller = (sa2a_poller_t){.poll = verbs_poll, .arm = verbs_arm};
    sa2a_list_init(&verbs->poller.node);
    sa2a_list_init(&verbs->connecting);
    sa2a_list_init(&verbs->active);
    sa2a_task_init(&verbs->retry.task, retry);
    sa2a_task_init(&verbs->health_check.task, check_health);
    sa2a_status_t status = open_device(verbs, ctx, create_backend);
    if (status != SA2A_OK) {
        verbs_destroy(&verbs->transport);
        return status;
    }

    verbs->address = (sa2a_verbs_address_t){{verbs->hca.route, verbs->ud.qp->qp_num}, on_dpa};
    verbs->transport.address_len = address_len(verbs->n_qp_infos);
    snprintf(verbs->transport.detail, sizeof(verbs->transport.detail), "%s:%u, GID index %u%s",
             verbs->hca.name, verbs->hca.port, verbs->hca.gid_index, on_dpa ? ", on the DPA" : "");
    if (verbs->backend->ops->check != NULL)
        sa2a_engine_start_timer(sa2a_context_engine(ctx), &verbs->health_check, HEALTH_CHECK_NS);
    sa2a_engine_add_poller(sa2a_context_engine(ctx), &verbs->poller);
    *transport_p = &verbs->transport;
    return SA2A_OK;
}

sa2a_status_t sa2a_verbs_attach(sa2a_context_t *ctx, sa2a_transport_base_t **transport_p)
{
    return sa2a_verbs_open(ctx, sa2a_cpu_backend_create, transport_p);
}
