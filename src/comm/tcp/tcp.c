/* The transport's table, and a connection's life: dialling, accepting, silence and resuming. */
#include "comm/tcp/tcp.h"

#include "comm/tcp/patience.h"
#include "util/error.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

/* From Linux 5.16, a socket can keep some memory charged to its control group, so that each message
 * of a few KiB need not be charged and refunded. A few connections do. */
#ifndef SO_RESERVE_MEM
#define SO_RESERVE_MEM 73
#endif
enum { RESERVED_BYTES = 64 << 10 };

/* For how long answered probes renew the deadline, at least. It covers the kernel's shortest wait
 * before it repeats a packet, which can be longer than a short deadline. */
#define RENEWAL_NS (500 * SA2A_NS_PER_MS)

/* ---- A connection's life ---- */

static void bound_kernel_wait(const connection_t *connection)
{
    const sa2a_config_t *config = sa2a_context_config(connection->conn.transport->ctx);
    sa2a_tcp_bound_wait(connection->stream.fd, config->params.peer_timeout_ms, connection->silent);
}

static void set_silent(connection_t *connection, bool silent)
{
    bool changed = connection->silent != silent;
    connection->silent = silent;
    if (changed && is_open(connection))
        bound_kernel_wait(connection);
}

void sa2a_tcp_end_silence(connection_t *connection)
{
    if (!connection->silent)
        return;
    set_silent(connection, false);
    sa2a_dialer_destroy(&connection->prober);
    connection->renew_until_ns = 0;
    connection->probed = false;
}

/* Notes that the peer has answered on a new connection during a silence. That renews the deadline
 * only for about as long as the outage took, or a useless stream would never fail. */
static void renew_deadline(connection_t *connection)
{
    if (!connection->silent || connection->probed)
        return;
    uint64_t now_ns = sa2a_engine_now(connection->conn.transport->engine);
    uint64_t outage_ns = sa2a_endpoint_silence_ns(connection->conn.ep);
    if (connection->renew_until_ns == 0)
        connection->renew_until_ns = now_ns + sa2a_max(RENEWAL_NS, outage_ns / 4 * 3);
    connection->probed = now_ns >= connection->renew_until_ns;
    sa2a_endpoint_heard(connection->conn.ep);
}

static sa2a_tcp_position_t position_of(const connection_t *connection)
{
    return (sa2a_tcp_position_t){connection->stream.received, connection->generation};
}

static void open_connection(void *arg, int fd, const sa2a_tcp_position_t *peers)
{
    connection_t *connection = arg;
    assert(connection->state == DIALING);
    sa2a_dialer_destroy(&connection->dialer);
    if (connection->generation == 0) {
        sa2a_tcp_end_silence(connection);
        sa2a_endpoint_heard(connection->conn.ep);
    }
    renew_deadline(connection);
    connection->peer = sa2a_tcp_peer_of(fd);
    connection->generation = sa2a_max(connection->generation, peers->generation) + 1;

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (tcp_of(connection->conn.transport)->n_open < FEW_CONNECTIONS)
        setsockopt(fd, SOL_SOCKET, SO_RESERVE_MEM, &(int){RESERVED_BYTES}, sizeof(int));
    connection->stream.fd = fd;
    bound_kernel_wait(connection);
    sa2a_tcp_set_state(connection,
                       sa2a_stream_rewind(&connection->stream, peers->received) ? OPEN : ENDED);
    sa2a_endpoint_wake(connection->conn.ep);
}

static sa2a_status_t dial(connection_t *connection, sa2a_dial_t purpose, sa2a_dialed_fn *dialed,
                          sa2a_dialer_t **dialer_p)
{
    const sa2a_context_t *ctx = connection->conn.transport->ctx;
    sa2a_endpoint_t *ep = connection->conn.ep;
    const sa2a_address_t *address = sa2a_endpoint_address(ep);
    sa2a_tcp_addresses_t offered, ranked;
    if (address->tcp_len > sizeof(offered.items) || address->tcp_len % sizeof(*offered.items) != 0)
        return SA2A_FAIL(SA2A_ERR_INVALID, "its address is malformed");
    offered.count = address->tcp_len / sizeof(*offered.items);
    memcpy(offered.items, sa2a_address_tcp(address), address->tcp_len);

    bool may_be_here = sa2a_address_may_be_local(sa2a_context_identity(ctx), address);
    sa2a_tcp_rank_addresses(&tcp_of(connection->conn.transport)->own, &offered, may_be_here,
                            &ranked);

    /* The address that sent a reset can be reached, whereas another may lead nowhere. */
    if (purpose == SA2A_DIAL_AFTER_RESET)
        sa2a_tcp_narrow_addresses(&ranked, &connection->peer.ip);
    return sa2a_dialer_create(ep, &ranked, purpose, position_of(connection), dialed, connection,
                              dialer_p);
}

static sa2a_status_t tcp_connect(sa2a_transport_base_t *transport, sa2a_endpoint_t *ep,
                                 const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    connection_t *connection = malloc(sizeof(*connection));
    if (connection == NULL)
        return SA2A_FAIL_NO_MEMORY("a connection");
    *connection = (connection_t){.conn = {transport, ep}, .state = DIALING};
    sa2a_list_init(&connection->open_node);
    sa2a_list_init(&connection->writable_node);
    sa2a_list_init(&connection->holding_node);
    sa2a_stream_init(&connection->stream, ep);
    connection->stream.resumable =
        !sa2a_address_is_surely_local(sa2a_context_identity(transport->ctx), address);

    sa2a_status_t status =
        dial(connection, SA2A_DIAL_CONNECT, open_connection, &connection->dialer);
    if (status == SA2A_OK)
        *conn_p = &connection->conn;
    else
        free(connection);
    return status;
}

/* Drops the socket of a resumable stream. What this host has acknowledged is read first, since the
 * peer may no longer hold that. */
static void suspend(connection_t *connection)
{
    sa2a_io_t result;
    do
        result = sa2a_stream_read(&connection->stream, SIZE_MAX);
    while (result == SA2A_IO_DONE || result == SA2A_IO_MORE);
    sa2a_tcp_set_state(connection, DIALING);
    sa2a_stream_suspend(&connection->stream);
}

/* A reset comes from a peer that has gone, or from one whose kernel gave up first. */
void sa2a_tcp_redial(connection_t *connection)
{
    sa2a_endpoint_t *ep = connection->conn.ep;
    bool reset = connection->stream.broken_by == ECONNRESET;
    suspend(connection);
    sa2a_status_t status = SA2A_OK;
    if (sa2a_endpoint_has_failed(ep) || sa2a_endpoint_has_departed(ep))
        sa2a_endpoint_peer_gone(ep);
    else
        status = dial(connection, reset ? SA2A_DIAL_AFTER_RESET : SA2A_DIAL_CONNECT,
                      open_connection, &connection->dialer);
    if (status != SA2A_OK)
        sa2a_endpoint_cannot_reach(ep, status);
    if (connection->dialer == NULL)
        sa2a_tcp_set_state(connection, ENDED);
}

/* Says whether the peer's connection is to replace what this rank has. */
static bool gives_way(const connection_t *connection, const sa2a_tcp_hello_t *hello)
{
    if (hello->position.generation < connection->generation)
        return false;
    if (connection->state != DIALING)
        return is_open(connection) && connection->stream.resumable;

    /* If both ranks have said hello, the lower rank's connection is kept. */
    return !sa2a_dialer_has_said_hello(connection->dialer) ||
           (int)hello->rank < sa2a_context_rank(connection->conn.transport->ctx);
}

static sa2a_tcp_verdict_t accept_peer(void *arg, const sa2a_tcp_hello_t *hello, int fd,
                                      sa2a_tcp_position_t *own)
{
    tcp_t *tcp = arg;
    sa2a_context_t *ctx = tcp->transport.ctx;
    sa2a_endpoint_t *ep;
    sa2a_status_t status = sa2a_context_admit(ctx, hello->rank, hello->incarnation, &ep);
    if (status == SA2A_AGAIN)
        return SA2A_TCP_UNKNOWN;
    if (status == SA2A_ERR_NO_MEMORY)
        return SA2A_TCP_EXHAUSTED;
    sa2a_conn_t *conn = status == SA2A_OK ? sa2a_endpoint_connect(ep) : NULL;
    if (conn == NULL || conn->transport != &tcp->transport)
        return sa2a_context_is_closing(ctx) ? SA2A_TCP_CLOSED : SA2A_TCP_PEER_FAILED;

    connection_t *connection = connection_of(conn);
    if (!gives_way(connection, hello))
        return SA2A_TCP_CROSSED;
    if (is_open(connection))
        suspend(connection);
    *own = position_of(connection);
    sa2a_tcp_keep_trying(fd);
    open_connection(connection, fd, &hello->position);
    return SA2A_TCP_ACCEPTED;
}

static void tcp_disconnect(sa2a_conn_t *conn)
{
    connection_t *connection = connection_of(conn);
    sa2a_dialer_destroy(&connection->dialer);
    sa2a_tcp_end_silence(connection);
    sa2a_tcp_set_state(connection, ENDED);
    sa2a_stream_close(&connection->stream);
    free(connection);
}

static void tcp_tidy(sa2a_conn_t *conn)
{
    connection_t *connection = connection_of(conn);
    sa2a_stream_forget_delivered(&connection->stream);
    if (connection->silent && sa2a_stream_has_moved(&connection->stream, &connection->motion))
        sa2a_endpoint_heard(conn->ep);
}

/* ---- Silence ---- */

static void probe_answered(void *arg, int fd, const sa2a_tcp_position_t *peers)
{
    connection_t *connection = arg;
    (void)fd;
    (void)peers;
    sa2a_dialer_destroy(&connection->prober);
    renew_deadline(connection);
}

/* After an outage the kernel may wait as long again before it repeats a lost packet. A new
 * connection does not wait, so one that the peer answers gives the old one a new deadline. */
static void tcp_probe(sa2a_conn_t *conn)
{
    connection_t *connection = connection_of(conn);
    bool waiting = connection->state != DIALING || sa2a_dialer_has_said_hello(connection->dialer);
    if (!connection->silent)
        sa2a_stream_watch_motion(&connection->stream, &connection->motion);
    set_silent(connection, true);
    if (waiting && connection->prober == NULL && !connection->probed)
        dial(connection, SA2A_DIAL_PROBE, probe_answered, &connection->prober);
}

static void tcp_explain(sa2a_conn_t *conn, sa2a_error_t *error)
{
    const connection_t *connection = connection_of(conn);
    if (connection->dialer != NULL)
        sa2a_dialer_explain(connection->dialer, error);
    else if (connection->prober != NULL)
        sa2a_dialer_explain(connection->prober, error);
    else if (connection->probed)
        sa2a_error_append(error,
                          ": it is running, but the network drops its open connection with %s; "
                          "check the firewall and the MTU, or set SA2A_TCP_INTERFACES",
                          sa2a_tcp_text(&connection->peer).text);
}

/* ---- The transport ---- */

static void tcp_destroy(sa2a_transport_base_t *transport)
{
    tcp_t *tcp = tcp_of(transport);
    sa2a_list_remove(&tcp->poller.node);
    if (tcp->listener != NULL)
        sa2a_listener_destroy(tcp->listener);
    sa2a_engine_hang_up(transport->engine, &tcp->sockets);
    free(tcp);
}

static const sa2a_transport_ops_t tcp_ops = {.name = "tcp",
                                             .connect = tcp_connect,
                                             .disconnect = tcp_disconnect,
                                             .send = sa2a_tcp_send,
                                             .send_now = sa2a_tcp_send_now,
                                             .expect = sa2a_tcp_expect,
                                             .flush = sa2a_tcp_flush,
                                             .undelivered = sa2a_tcp_undelivered,
                                             .tidy = tcp_tidy,
                                             .probe = tcp_probe,
                                             .explain = tcp_explain,
                                             .destroy = tcp_destroy};

static sa2a_status_t start(tcp_t *tcp, sa2a_context_t *ctx)
{
    sa2a_status_t status =
        sa2a_tcp_list_addresses(sa2a_context_config(ctx)->tcp.interfaces, &tcp->own);
    if (status == SA2A_OK)
        status = sa2a_listener_create(ctx, &tcp->own, accept_peer, tcp, &tcp->listener);
    if (status != SA2A_OK)
        return status;
    tcp->sockets.fd = epoll_create1(EPOLL_CLOEXEC);
    return tcp->sockets.fd >= 0 ? sa2a_engine_watch(sa2a_context_engine(ctx), &tcp->sockets)
                                : SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "epoll_create1");
}

sa2a_status_t sa2a_tcp_attach(sa2a_context_t *ctx, sa2a_transport_base_t **transport_p)
{
    tcp_t *tcp = malloc(sizeof(*tcp));
    if (tcp == NULL)
        return SA2A_FAIL_NO_MEMORY("the TCP transport");
    *tcp = (tcp_t){.transport = sa2a_transport_base(&tcp_ops, ctx),
                   .poller = {.poll = sa2a_tcp_poll,
                              .arm = sa2a_tcp_arm,
                              .mute = sa2a_tcp_mute,
                              .catch_up = sa2a_tcp_catch_up},
                   .sockets.fd = -1};
    sa2a_list_init(&tcp->open);
    sa2a_list_init(&tcp->writable);
    sa2a_list_init(&tcp->holding);
    sa2a_engine_add_poller(sa2a_context_engine(ctx), &tcp->poller);
    sa2a_status_t status = start(tcp, ctx);
    if (status != SA2A_OK) {
        tcp_destroy(&tcp->transport);
        return status;
    }

    tcp->transport.address = tcp->own.items;
    tcp->transport.address_len = tcp->own.count * sizeof(*tcp->own.items);
    snprintf(tcp->transport.detail, sizeof(tcp->transport.detail), "TCP at %s",
             sa2a_tcp_text(&tcp->own.items[0]).text);
    *transport_p = &tcp->transport;
    return SA2A_OK;
}
