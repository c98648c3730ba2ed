/* The transport between the processes of one host.
 *
 * Each direction has a Unix socket, which passes descriptors, rings a doorbell and reports a death,
 * and a ring in shared memory, which carries records with no system call. A rank connects its tx to
 * the peer's listener, and gets its rx from the peer's own connect request. Payloads do not pass
 * through here: they are lent, or go through the network transport. */
#include "comm/shm/descriptors.h"
#include "comm/shm/readers.h"
#include "comm/shm/retry.h"
#include "comm/shm/socket.h"
#include "comm/transport.h"
#include "memory/cuda/device.h"

#include <fcntl.h>
#include <stdlib.h>

typedef struct shm {
    sa2a_transport_base_t transport;
    sa2a_poller_t poller;
    sa2a_watch_t listener;
    int spare_fd; /* is given up to answer a request, or take a ring, when there is no other */
    sa2a_list_t pending; /* rx that are not admitted yet */
    sa2a_readers_t readers;
    sa2a_list_t written; /* tx whose readers may need the doorbell */
    sa2a_list_t full;    /* tx that wait for room */
    sa2a_list_t refused; /* tx that wait for `retry` */
    sa2a_retry_t retry;
} shm_t;

/* The receiving direction of a connection. */
typedef struct rx {
    sa2a_reader_t reader; /* its node is in `pending` at first */
    shm_t *shm;
    sa2a_watch_t watch;
    sa2a_shm_message_t request; /* is zeroed until a genuine one comes */
    sa2a_endpoint_t *ep;        /* NULL until it is admitted */
    sa2a_list_t descriptors;
} rx_t;

/* The sending direction, which is the endpoint's connection. */
typedef struct tx {
    sa2a_conn_t conn;
    rx_t *rx; /* NULL until the peer's request is admitted */
    sa2a_watch_t watch;
    sa2a_watch_t process; /* the peer's, since a child of it can keep the socket open */
    bool accepted;
    bool request_due; /* at the next retry */
    sa2a_ring_t ring;
    sa2a_list_t written_node;
    sa2a_list_t full_node;
    sa2a_list_t refused_node;
} tx_t;

static shm_t *shm_of(sa2a_transport_base_t *transport)
{
    return SA2A_CONTAINER_OF(transport, shm_t, transport);
}

static tx_t *tx_of(sa2a_conn_t *conn)
{
    return SA2A_CONTAINER_OF(conn, tx_t, conn);
}

static bool shares(const sa2a_context_t *ctx)
{
    return sa2a_context_config(ctx)->params.share == SA2A_ON;
}

static void note_refusal(sa2a_endpoint_t *ep, const char *reason)
{
    sa2a_endpoint_counters(ep)->mappings_refused++;
    sa2a_log(&sa2a_context_config(sa2a_endpoint_context(ep))->log, SA2A_LOG_WARN,
             "no memory is shared with rank %d: %s", sa2a_endpoint_peer(ep), reason);
}

static void send_kind(int fd, sa2a_shm_kind_t kind)
{
    sa2a_socket_send(fd, &(sa2a_shm_message_t){.kind = (uint16_t)kind}, -1);
}

/* Wakes the ring's other side through its socket, if that is asleep. The caller has fenced. */
static void ring_doorbell(sa2a_ring_t *ring, int fd)
{
    if (sa2a_ring_needs_doorbell(ring) && fd >= 0)
        send_kind(fd, SA2A_SHM_DOORBELL);
}

/* ---- Receiving ---- */

static void rx_close(rx_t *rx)
{
    sa2a_descriptors_close(&rx->descriptors);
    sa2a_engine_hang_up(rx->shm->transport.engine, &rx->watch);
    sa2a_list_remove(&rx->reader.node);
    sa2a_ring_unmap(&rx->reader.ring);
    free(rx);
}

static void rx_read_socket(rx_t *rx)
{
    sa2a_shm_message_t message;
    int fd;
    sa2a_status_t status;
    while ((status = sa2a_socket_receive(rx->watch.fd, &message, &fd)) == SA2A_OK) {
        if (message.kind != SA2A_SHM_SLAB || fd < 0 ||
            !sa2a_descriptors_add(&rx->descriptors, message.number, fd))
            sa2a_close(&fd);
    }
    if (status == SA2A_END) {
        sa2a_engine_hang_up(rx->shm->transport.engine, &rx->watch);
        sa2a_endpoint_peer_gone(rx->ep);
    }
}

/* Takes the descriptor that the peer has sent for a slab, or returns -1. */
static int rx_take_descriptor(rx_t *rx, uint32_t id)
{
    if (rx->watch.fd >= 0)
        rx_read_socket(rx);
    return sa2a_descriptors_take(&rx->descriptors, id);
}

/* Returns whether the ring had a record. */
static bool rx_read_ring(rx_t *rx)
{
    size_t len;
    const uint8_t *head = sa2a_ring_peek(&rx->reader.ring, &len);
    if (head == NULL)
        return false;
    bool made_room = false;
    int n_read = 0;
    for (; n_read < SA2A_RING_SLOTS && head != NULL; n_read++) {
        sa2a_ring_prefetch_following(&rx->reader.ring, len);
        sa2a_endpoint_arrive(rx->ep, head, len, 0);
        made_room |= sa2a_ring_advance(&rx->reader.ring, len);
        head = sa2a_ring_peek(&rx->reader.ring, &len);
    }
    if (made_room) {
        if (n_read >= SA2A_RING_SLOTS / 2)
            sa2a_engine_note_needed(rx->shm->transport.engine);
        sa2a_ring_fence();
        ring_doorbell(&rx->reader.ring, rx->watch.fd);
    }
    return true;
}

/* ---- Listening ---- */

/* Tells a peer that it will get no ring, but should not take this rank for dead. */
static void decline(shm_t *shm, int fd, sa2a_shm_kind_t kind)
{
    send_kind(fd, kind);
    if (!sa2a_context_is_closing(shm->transport.ctx))
        sa2a_context_keep_alive(shm->transport.ctx);
}

static sa2a_status_t answer_with_ring(rx_t *rx, const sa2a_shm_message_t *answer)
{
    /* A ring costs too much to make while the system is likely to refuse it. */
    if (sa2a_retry_is_pending(&rx->shm->retry))
        return SA2A_AGAIN;
    int fd = -1;
    sa2a_status_t status = sa2a_ring_create(&rx->reader.ring, &fd);
    if (status == SA2A_OK)
        status = sa2a_socket_send(rx->watch.fd, answer, fd);
    status = sa2a_retry_judge(&rx->shm->retry, status);
    sa2a_close(&fd);
    if (status != SA2A_OK)
        sa2a_ring_unmap(&rx->reader.ring);
    return status;
}

static sa2a_status_t accept_request(rx_t *rx, tx_t *tx)
{
    shm_t *shm = rx->shm;
    sa2a_endpoint_t *ep = tx->conn.ep;
    sa2a_shm_message_t answer = {.kind = SA2A_SHM_ACCEPT,
                                 .shares = rx->request.shares && shares(shm->transport.ctx),
                                 .secret = sa2a_endpoint_address(ep)->secret};
    sa2a_status_t status = answer.shares ? answer_with_ring(rx, &answer) : SA2A_ERR_UNSUPPORTED;
    if (status < SA2A_OK) {
        sa2a_error_t cause = *sa2a_last_error();
        status = sa2a_socket_send(rx->watch.fd, &answer, -1);
        if (status == SA2A_AGAIN)
            status = sa2a_retry_judge(&shm->retry, status);
        if (status == SA2A_OK && answer.shares)
            note_refusal(ep, cause.text);
    }
    if (status != SA2A_OK)
        return status;

    rx->ep = ep;
    tx->rx = rx;
    sa2a_list_remove(&rx->reader.node);
    if (rx->reader.ring.memory != NULL)
        sa2a_list_append(&shm->readers.polled, &rx->reader.node);
    sa2a_engine_wake(shm->transport.engine);
    return SA2A_OK;
}

/* Accepts a request, refuses it, or leaves it to wait for the peer's address or for a retry. */
static void consider_request(rx_t *rx)
{
    sa2a_context_t *ctx = rx->shm->transport.ctx;
    sa2a_endpoint_t *ep;
    sa2a_status_t status =
        sa2a_context_admit(ctx, rx->request.number, rx->request.incarnation, &ep);
    if (status == SA2A_AGAIN)
        return;
    sa2a_conn_t *conn = status == SA2A_OK ? sa2a_endpoint_slab_conn(ep) : NULL;
    if (conn != NULL && conn->transport == &rx->shm->transport && tx_of(conn)->rx == NULL &&
        accept_request(rx, tx_of(conn)) >= SA2A_OK)
        return;

    /* A rank that was declared failed gets no answer, and so fails its endpoint in turn. */
    if (status != SA2A_ERR_STATE)
        decline(rx->shm, rx->watch.fd, SA2A_SHM_DECLINE);
    else if (sa2a_context_is_closing(ctx))
        send_kind(rx->watch.fd, SA2A_SHM_CLOSED);
    rx_close(rx);
}

static void read_request(rx_t *rx)
{
    sa2a_shm_message_t message;
    int fd;
    sa2a_status_t status = sa2a_socket_receive(rx->watch.fd, &message, &fd);
    sa2a_close(&fd);
    if (status == SA2A_OK && message.kind == SA2A_SHM_CONNECT && rx->request.kind == 0 &&
        sa2a_secret_equal(&message.secret,
                          &sa2a_context_identity(rx->shm->transport.ctx)->secret)) {
        rx->request = message;
        consider_request(rx);
    } else if (status != SA2A_AGAIN) {
        rx_close(rx);
    }
}

static void rx_ready(sa2a_watch_t *watch)
{
    rx_t *rx = SA2A_CONTAINER_OF(watch, rx_t, watch);
    sa2a_readers_unpark(&rx->shm->readers, &rx->reader);
    if (rx->ep == NULL)
        read_request(rx);
    else
        rx_read_socket(rx);
}

/* Takes `fd`. */
static void add_pending(shm_t *shm, int fd)
{
    rx_t *rx = shm->spare_fd >= 0 && sa2a_socket_same_user(fd) ? malloc(sizeof(*rx)) : NULL;
    if (rx != NULL) {
        *rx = (rx_t){.shm = shm, .watch = {fd, rx_ready}};
        sa2a_list_init(&rx->descriptors);
        if (sa2a_engine_watch(shm->transport.engine, &rx->watch) == SA2A_OK) {
            sa2a_list_append(&shm->pending, &rx->reader.node);
            read_request(rx);
            return;
        }
    }
    decline(shm, fd, sa2a_socket_same_user(fd) ? SA2A_SHM_BUSY : SA2A_SHM_DECLINE);
    sa2a_close(&fd);
    free(rx);
}

static void listener_ready(sa2a_watch_t *watch)
{
    shm_t *shm = SA2A_CONTAINER_OF(watch, shm_t, listener);
    const sa2a_context_t *ctx = shm->transport.ctx;
    for (int fd; (fd = sa2a_accept(watch->fd, &shm->spare_fd)) >= 0;)
        add_pending(shm, fd);

    /* Peers that can never be accepted would wait for ever, and keep this rank from sleeping. */
    if (errno != EAGAIN && errno != ENOMEM && errno != ECONNABORTED &&
        !sa2a_context_is_closing(ctx)) {
        sa2a_error_raise_errno(SA2A_ERR_SYSTEM, errno, "accept4");
        sa2a_log(&sa2a_context_config(ctx)->log, SA2A_LOG_ERROR,
                 "ranks that have yet to connect will take rank %d for failed: %s",
                 sa2a_context_rank(ctx), sa2a_last_error()->text);
        sa2a_engine_hang_up(shm->transport.engine, watch);
    }
}

static void shm_readmit(sa2a_transport_base_t *transport)
{
    SA2A_LIST_FOREACH (rx_t, rx, &shm_of(transport)->pending, reader.node) {
        if (rx->request.kind != 0)
            consider_request(rx);
    }
}

/* ---- Connecting ---- */

/* Once it is shut down, the socket gives the peer's last messages and then its end, even if a child
 * of the peer still holds it. */
static void process_ended(sa2a_watch_t *watch)
{
    tx_t *tx = SA2A_CONTAINER_OF(watch, tx_t, process);
    sa2a_engine_hang_up(tx->conn.transport->engine, watch);
    if (tx->watch.fd >= 0)
        shutdown(tx->watch.fd, SHUT_RDWR);
}

/* Ends a request that has met with `status`. Returns SA2A_OK if it will be tried again. */
static sa2a_status_t put_off_request(tx_t *tx, sa2a_status_t status)
{
    shm_t *shm = shm_of(tx->conn.transport);
    sa2a_engine_hang_up(shm->transport.engine, &tx->watch);
    sa2a_engine_hang_up(shm->transport.engine, &tx->process);
    if ((status = sa2a_retry_judge(&shm->retry, status)) != SA2A_AGAIN)
        return status;
    tx->request_due = true;
    sa2a_list_enlist(&shm->refused, &tx->refused_node);
    return SA2A_OK;
}

static void take_answer(tx_t *tx, const sa2a_shm_message_t *answer, int ring_fd)
{
    sa2a_endpoint_t *ep = tx->conn.ep;
    const sa2a_context_t *ctx = tx->conn.transport->ctx;
    if (answer->kind == SA2A_SHM_ACCEPT &&
        sa2a_secret_equal(&answer->secret, &sa2a_context_identity(ctx)->secret)) {
        tx->accepted = true;
        if (ring_fd >= 0 && sa2a_ring_map(&tx->ring, ring_fd) != SA2A_OK)
            note_refusal(ep, sa2a_last_error()->text);
        else if (ring_fd < 0 && answer->shares)
            note_refusal(ep, "the descriptor of its ring did not arrive");
        sa2a_endpoint_reached(ep, tx->ring.memory ? SA2A_REACH_RECORDS : SA2A_REACH_WATCH);
        return;
    }

    sa2a_engine_hang_up(tx->conn.transport->engine, &tx->watch);
    if (answer->kind == SA2A_SHM_BUSY && put_off_request(tx, SA2A_AGAIN) == SA2A_OK)
        return;
    bool declined = answer->kind == SA2A_SHM_DECLINE || answer->kind == SA2A_SHM_BUSY;
    if (declined && shares(ctx))
        note_refusal(ep, "it could not take the local connection");
    if (declined)
        sa2a_endpoint_reached(ep, SA2A_REACH_NONE);
    else if (answer->kind == SA2A_SHM_CLOSED)
        sa2a_endpoint_peer_closed(ep);
    else
        sa2a_endpoint_peer_gone(ep); /* another program has taken the dead rank's socket name */
}

static void tx_ready(sa2a_watch_t *watch)
{
    tx_t *tx = SA2A_CONTAINER_OF(watch, tx_t, watch);
    shm_t *shm = shm_of(tx->conn.transport);
    sa2a_status_t status = SA2A_OK;

    /* A ring's descriptor is sent only once, and is lost if there is no place for it. */
    if (!tx->accepted)
        sa2a_close(&shm->spare_fd);
    while (status == SA2A_OK && watch->fd >= 0) {
        sa2a_shm_message_t message;
        int fd;
        status = sa2a_socket_receive(watch->fd, &message, &fd);
        if (status == SA2A_OK && !tx->accepted)
            take_answer(tx, &message, fd);
        sa2a_close(&fd);
    }
    if (shm->spare_fd < 0)
        shm->spare_fd = sa2a_spare_fd();
    if (status == SA2A_END) {
        sa2a_engine_hang_up(tx->conn.transport->engine, watch);
        sa2a_endpoint_peer_gone(tx->conn.ep);
    }
}

static sa2a_status_t send_request(tx_t *tx, const sa2a_address_t *address)
{
    const sa2a_context_t *ctx = tx->conn.transport->ctx;
    sa2a_engine_t *engine = tx->conn.transport->engine;
    sa2a_status_t status = sa2a_socket_connect(address->socket_name, &tx->watch.fd);
    if (status == SA2A_ERR_PEER &&
        !sa2a_address_is_surely_local(sa2a_context_identity(ctx), address))
        status = SA2A_FAIL(SA2A_ERR_SYSTEM, "it may be on a clone of this machine");
    if (status == SA2A_ERR_PEER)
        sa2a_endpoint_fail(tx->conn.ep, status, "rank %u is gone: it has died or closed",
                           address->rank);
    if (status == SA2A_OK && !sa2a_socket_same_user(tx->watch.fd))
        status = SA2A_FAIL(SA2A_ERR_SYSTEM, "it runs as another user");
    if (status != SA2A_OK || (status = sa2a_engine_watch(engine, &tx->watch)) != SA2A_OK)
        return status;

    status = sa2a_socket_process(tx->watch.fd, &tx->process.fd);
    if (status == SA2A_ERR_PEER)
        process_ended(&tx->process);
    else if (status == SA2A_OK && sa2a_engine_watch(engine, &tx->process) != SA2A_OK)
        sa2a_close(&tx->process.fd);

    /* If the listener has hung up already, its reason is waiting to be read. */
    sa2a_shm_message_t request = {.kind = SA2A_SHM_CONNECT,
                                  .shares = shares(ctx),
                                  .number = (uint32_t)sa2a_context_rank(ctx),
                                  .incarnation = sa2a_context_identity(ctx)->incarnation,
                                  .secret = address->secret};
    status = sa2a_socket_send(tx->watch.fd, &request, -1);
    return status != SA2A_OK && (errno == EPIPE || errno == ECONNRESET) ? SA2A_OK : status;
}

/* Returns SA2A_OK if the request has gone, or will be tried again. */
static sa2a_status_t try_request(tx_t *tx, const sa2a_address_t *address)
{
    tx->request_due = false;
    sa2a_status_t status = send_request(tx, address);
    return status == SA2A_OK ? SA2A_OK : put_off_request(tx, status);
}

static void retry_refused(sa2a_task_t *task)
{
    shm_t *shm = SA2A_CONTAINER_OF(task, shm_t, retry.timer.task);
    shm_readmit(&shm->transport);

    sa2a_list_t due; /* This replaces `refused` as the head of its elements. */
    sa2a_list_insert_after(&shm->refused, &due);
    sa2a_list_remove(&shm->refused);
    for (tx_t *tx; (tx = SA2A_LIST_POP(&due, tx_t, refused_node)) != NULL;) {
        sa2a_endpoint_t *ep = tx->conn.ep;
        sa2a_endpoint_retry_slabs(ep);
        if (tx->request_due && try_request(tx, sa2a_endpoint_address(ep)) != SA2A_OK &&
            !sa2a_endpoint_has_failed(ep)) {
            note_refusal(ep, sa2a_last_error()->text);
            sa2a_endpoint_reached(ep, SA2A_REACH_NONE);
        }
    }
}

static void shm_disconnect(sa2a_conn_t *conn)
{
    tx_t *tx = tx_of(conn);
    if (tx->rx != NULL)
        rx_close(tx->rx);
    sa2a_engine_hang_up(conn->transport->engine, &tx->watch);
    sa2a_engine_hang_up(conn->transport->engine, &tx->process);
    sa2a_list_remove(&tx->written_node);
    sa2a_list_remove(&tx->full_node);
    sa2a_list_remove(&tx->refused_node);
    sa2a_ring_unmap(&tx->ring);
    free(tx);
}

static sa2a_status_t shm_connect(sa2a_transport_base_t *transport, sa2a_endpoint_t *ep,
                                 const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    tx_t *tx = malloc(sizeof(*tx));
    if (tx == NULL)
        return SA2A_FAIL_NO_MEMORY("a connection");
    *tx = (tx_t){.conn = {transport, ep}, .watch = {-1, tx_ready}, .process = {-1, process_ended}};
    sa2a_list_init(&tx->written_node);
    sa2a_list_init(&tx->full_node);
    sa2a_list_init(&tx->refused_node);

    sa2a_status_t status = try_request(tx, address);
    if (status == SA2A_OK)
        *conn_p = &tx->conn;
    else
        shm_disconnect(&tx->conn);
    return status;
}

/* ---- Sending ---- */

static bool shm_has_room(sa2a_conn_t *conn)
{
    tx_t *tx = tx_of(conn);
    if (sa2a_ring_has_room(&tx->ring))
        return true;

    /* The ring may be full of records that were not worth waking the reader for. */
    shm_t *shm = shm_of(conn->transport);
    sa2a_list_enlist(&shm->written, &tx->written_node);
    sa2a_list_enlist(&shm->full, &tx->full_node);
    sa2a_engine_wake(conn->transport->engine);
    return false;
}

static bool shm_post(sa2a_conn_t *conn, const sa2a_record_t *record, const void *rest,
                     size_t rest_len)
{
    tx_t *tx = tx_of(conn);
    if (rest_len > SA2A_INLINE_MAX && !sa2a_ring_takes_long(&tx->ring, rest, rest_len))
        return false;
    sa2a_ring_write(&tx->ring, record, rest, rest_len);
    if (sa2a_record_is_urgent(record))
        sa2a_list_enlist(&shm_of(conn->transport)->written, &tx->written_node);
    return true;
}

static void shm_prepare(sa2a_conn_t *conn, size_t rest_len)
{
    if (rest_len == 0)
        sa2a_ring_claim(&tx_of(conn)->ring);
    else
        sa2a_ring_prepare(&tx_of(conn)->ring, rest_len);
}

static void shm_flush(sa2a_transport_base_t *transport)
{
    shm_t *shm = shm_of(transport);
    if (sa2a_list_empty(&shm->written))
        return;

    /* One fence serves all rings, so that their stores travel side by side. In an exchange, the
     * peers' records can be fetched meanwhile too. */
    if (shm->written.next != shm->written.prev) {
        SA2A_LIST_FOREACH (rx_t, rx, &shm->readers.polled, reader.node)
            sa2a_ring_prefetch(&rx->reader.ring);
    }
    sa2a_ring_fence();
    for (tx_t *tx; (tx = SA2A_LIST_POP(&shm->written, tx_t, written_node)) != NULL;) {
        ring_doorbell(&tx->ring, tx->watch.fd);

        /* A peer that is written to is likely to answer, if only with a release. */
        if (SA2A_UNLIKELY(!sa2a_list_empty(&shm->readers.parked)) && tx->rx != NULL)
            sa2a_readers_unpark(&shm->readers, &tx->rx->reader);
    }
}

static sa2a_status_t judge_slab(tx_t *tx, sa2a_status_t status)
{
    shm_t *shm = shm_of(tx->conn.transport);
    if ((status = sa2a_retry_judge(&shm->retry, status)) == SA2A_AGAIN)
        sa2a_list_enlist(&shm->refused, &tx->refused_node);
    return status;
}

static sa2a_status_t shm_export_slab(sa2a_conn_t *conn, const sa2a_slab_t *slab)
{
    if (slab->fd < 0)
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "the system refused a descriptor for it");
    tx_t *tx = tx_of(conn);
    if (!sa2a_list_empty(&tx->refused_node))
        return SA2A_AGAIN;
    sa2a_shm_message_t message = {.kind = SA2A_SHM_SLAB, .number = slab->id};
    int fd;
    sa2a_status_t status = sa2a_slab_export(slab, sa2a_endpoint_reader(conn->ep), &fd);
    if (status == SA2A_OK)
        status = sa2a_socket_send(tx->watch.fd, &message, fd);
    sa2a_close(&fd);
    return judge_slab(tx, status);
}

static sa2a_status_t shm_import_slab(sa2a_conn_t *conn, uint32_t id, size_t size,
                                     sa2a_slab_t **slab_p)
{
    sa2a_device_t *device = sa2a_context_device(conn->transport->ctx);
    int fd = tx_of(conn)->rx != NULL ? rx_take_descriptor(tx_of(conn)->rx, id) : -1;
    sa2a_status_t status;
    if (fd < 0)
        status = SA2A_AGAIN; /* The kernel drops one that this process has no place for. */
    else if (sa2a_slab_id_memory(id) != SA2A_MEMORY_DEVICE)
        status = sa2a_slab_import(fd, size, slab_p);
    else if (device != NULL)
        status = sa2a_vmm_import(device, fd, size, slab_p);
    else
        status = SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "this rank has no GPU");
    sa2a_close(&fd);
    return judge_slab(tx_of(conn), status);
}

/* ---- Polling and sleeping ---- */

static void shm_catch_up(sa2a_poller_t *poller)
{
    sa2a_readers_catch_up(&SA2A_CONTAINER_OF(poller, shm_t, poller)->readers);
}

static void shm_expect(sa2a_conn_t *conn)
{
    rx_t *rx = tx_of(conn)->rx;
    if (rx != NULL)
        sa2a_readers_unpark(&rx->shm->readers, &rx->reader);
}

static bool shm_poll(sa2a_poller_t *poller)
{
    shm_t *shm = SA2A_CONTAINER_OF(poller, shm_t, poller);
    bool worked = false;
    sa2a_readers_count_pass(&shm->readers);
    SA2A_LIST_FOREACH (rx_t, rx, &shm->readers.polled, reader.node)
        worked |= rx_read_ring(rx);
    SA2A_LIST_FOREACH (tx_t, tx, &shm->full, full_node) {
        if (sa2a_ring_has_room(&tx->ring)) {
            sa2a_ring_set_sleeping(&tx->ring, false);
            sa2a_list_remove(&tx->full_node);
            sa2a_endpoint_wake(tx->conn.ep);
            worked = true;
        }
    }
    return worked;
}

static void set_sleeping(shm_t *shm, bool sleeping)
{
    SA2A_LIST_FOREACH (rx_t, rx, &shm->readers.polled, reader.node)
        sa2a_ring_set_sleeping(&rx->reader.ring, sleeping);
    SA2A_LIST_FOREACH (tx_t, tx, &shm->full, full_node)
        sa2a_ring_set_sleeping(&tx->ring, sleeping);
}

static bool shm_arm(sa2a_poller_t *poller)
{
    shm_t *shm = SA2A_CONTAINER_OF(poller, shm_t, poller);
    bool quiet = true;
    set_sleeping(shm, true);
    sa2a_ring_fence();
    SA2A_LIST_FOREACH (tx_t, tx, &shm->full, full_node)
        quiet = quiet && !sa2a_ring_has_room(&tx->ring);
    SA2A_LIST_FOREACH (rx_t, rx, &shm->readers.polled, reader.node)
        quiet = quiet && !sa2a_reader_has_record(&rx->reader);
    return quiet;
}

static void shm_disarm(sa2a_poller_t *poller)
{
    set_sleeping(SA2A_CONTAINER_OF(poller, shm_t, poller), false);
}

/* ---- The transport ---- */

static void shm_destroy(sa2a_transport_base_t *transport)
{
    /* The listener is shut down first, so that no request can follow the last that is answered. */
    shm_t *shm = shm_of(transport);
    sa2a_list_remove(&shm->poller.node);
    shutdown(shm->listener.fd, SHUT_RDWR);
    listener_ready(&shm->listener);
    SA2A_LIST_FOREACH (rx_t, rx, &shm->pending, reader.node) {
        send_kind(rx->watch.fd, SA2A_SHM_CLOSED);
        rx_close(rx);
    }
    sa2a_task_cancel(&shm->retry.timer.task);
    sa2a_engine_hang_up(transport->engine, &shm->listener);
    sa2a_close(&shm->spare_fd);
    free(shm);
}

static const sa2a_transport_ops_t shm_ops = {.name = "shm",
                                             .connect = shm_connect,
                                             .disconnect = shm_disconnect,
                                             .destroy = shm_destroy,
                                             .flush = shm_flush,
                                             .export_slab = shm_export_slab,
                                             .import_slab = shm_import_slab};
static const sa2a_ring_ops_t ring_ops = {shm_has_room, shm_post, shm_expect, shm_readmit,
                                         shm_prepare};

sa2a_status_t sa2a_shm_attach(sa2a_context_t *ctx, sa2a_transport_base_t **transport_p,
                              uint64_t *host_p)
{
    shm_t *shm = malloc(sizeof(*shm));
    if (shm == NULL)
        return SA2A_FAIL_NO_MEMORY("the local sockets");
    *shm = (shm_t){.transport = sa2a_transport_base(&shm_ops, ctx),
                   .poller = {.poll = shm_poll,
                              .arm = shm_arm,
                              .disarm = shm_disarm,
                              .catch_up = shm_catch_up},
                   .listener = {-1, listener_ready}};
    shm->transport.ring = &ring_ops;
    sa2a_list_init(&shm->pending);
    sa2a_readers_init(&shm->readers, shm->transport.engine);
    sa2a_list_init(&shm->written);
    sa2a_list_init(&shm->full);
    sa2a_list_init(&shm->refused);
    sa2a_retry_init(&shm->retry, ctx, retry_refused);

    uint64_t host;
    sa2a_status_t status = sa2a_socket_host(&host);
    if (status == SA2A_OK)
        status = sa2a_socket_listen(sa2a_context_identity(ctx)->socket_name, &shm->listener.fd);
    if (status != SA2A_OK ||
        (status = sa2a_engine_watch(shm->transport.engine, &shm->listener)) != SA2A_OK) {
        sa2a_close(&shm->listener.fd);
        free(shm);
        return status;
    }
    shm->spare_fd = sa2a_spare_fd();
    sa2a_engine_add_poller(shm->transport.engine, &shm->poller);
    *transport_p = &shm->transport;
    *host_p = host;
    return SA2A_OK;
}
