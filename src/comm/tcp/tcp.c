/* The transport's table: a connection's life, and polling the sockets. */
#include "comm/tcp/tcp.h"

#include "comm/tcp/handshake.h"
#include "comm/tcp/stream.h"
#include "util/error.h"

#include <limits.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

size_t sa2a_tune(const char *name, size_t fallback);
#define TUNE(n, d) __extension__({ static size_t v_ = SIZE_MAX; if (v_ == SIZE_MAX) v_ = sa2a_tune(n, d); v_; })

enum { EVENTS_PER_POLL = 32 };

typedef struct tcp {
    sa2a_port_t port;
    sa2a_tcp_addresses_t own;
    sa2a_listener_t *listener;
    sa2a_poller_t poller;
    sa2a_watch_t sockets; /* an epoll descriptor with the open connections */
    sa2a_list_t open;
    sa2a_list_t writable; /* open connections with packets to write, and perhaps room for them */
} tcp_t;

typedef enum state {
    DIALING,
    OPEN,
    BLOCKED, /* open, and waiting for room in the socket */
    ENDED    /* nothing more can be read; the link has been failed */
} state_t;

typedef struct connection {
    sa2a_conn_t conn;
    state_t state;
    sa2a_list_t open_node, writable_node;
    sa2a_dialer_t *dialer; /* while DIALING */
    sa2a_dialer_t *prober; /* while the peer is silent */
    bool probed;           /* a probe was answered during this silence */
    sa2a_tcp_stream_t stream;
} connection_t;

static tcp_t *tcp_of(sa2a_port_t *port)
{
    return SA2A_CONTAINER_OF(port, tcp_t, port);
}

static connection_t *connection_of(sa2a_conn_t *conn)
{
    return SA2A_CONTAINER_OF(conn, connection_t, conn);
}

/* ---- A connection's states ---- */

/* Makes the change known to epoll and to the lists. If epoll refuses, the link fails. */
static void set_state(connection_t *connection, state_t state)
{
    tcp_t *tcp = tcp_of(connection->conn.port);
    struct epoll_event event = {EPOLLIN | (state == BLOCKED ? EPOLLOUT : 0), {.ptr = connection}};
    int operation = connection->state == DIALING ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    if (state == ENDED) {
        epoll_ctl(tcp->sockets.fd, EPOLL_CTL_DEL, connection->stream.fd, NULL);
    } else if (epoll_ctl(tcp->sockets.fd, operation, connection->stream.fd, &event) != 0) {
        sa2a_link_cannot_reach(connection->conn.link, SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "epoll_ctl"));
        set_state(connection, ENDED);
        return;
    }

    connection->state = state;
    if (state == ENDED)
        sa2a_list_remove(&connection->open_node);
    else
        sa2a_list_enlist(&tcp->open, &connection->open_node);
    if (state == OPEN)
        sa2a_list_enlist(&tcp->writable, &connection->writable_node);
    else
        sa2a_list_remove(&connection->writable_node);
}

static void end_silence(connection_t *connection)
{
    sa2a_dialer_destroy(&connection->prober);
    connection->probed = false;
}

static void open_connection(void *arg, int fd)
{
    connection_t *connection = arg;
    assert(connection->state == DIALING);
    sa2a_dialer_destroy(&connection->dialer);
    end_silence(connection);

    /* The link's deadline decides when a peer has failed, so the kernel must not give up first. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){INT_MAX}, sizeof(int));
    if (TUNE("T_LOWAT", 0)) setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){(int)TUNE("T_LOWAT", 0)}, sizeof(int));
    connection->stream.fd = fd;
    set_state(connection, OPEN);
    sa2a_link_heard(connection->conn.link);
    sa2a_link_wake(connection->conn.link);
}

static sa2a_status_t dial(connection_t *connection, bool probe, sa2a_dialed_fn *dialed,
                          sa2a_dialer_t **dialer_p)
{
    const sa2a_net_t *net = connection->conn.port->net;
    sa2a_link_t *link = connection->conn.link;
    const sa2a_address_t *address = net->addresses[link->peer];
    sa2a_tcp_addresses_t offered, ranked;
    if (address->tcp_len > sizeof(offered.items) || address->tcp_len % sizeof(*offered.items) != 0)
        return SA2A_FAIL(SA2A_ERR_INVALID, "its address is malformed");
    offered.count = address->tcp_len / sizeof(*offered.items);
    memcpy(offered.items, sa2a_address_tcp(address), address->tcp_len);

    bool may_be_here =
        address->host == net->address->host || address->host == 0 || net->address->host == 0;
    sa2a_tcp_rank_addresses(&tcp_of(connection->conn.port)->own, &offered, may_be_here, &ranked);
    return sa2a_dialer_create(link, &ranked, probe, dialed, connection, dialer_p);
}

static sa2a_status_t tcp_connect(sa2a_port_t *port, sa2a_link_t *link,
                                 const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    (void)address;
    connection_t *connection = malloc(sizeof(*connection));
    if (connection == NULL)
        return SA2A_FAIL_NO_MEMORY("a connection");
    *connection = (connection_t){.conn = {port, link}, .state = DIALING};
    sa2a_list_init(&connection->open_node);
    sa2a_list_init(&connection->writable_node);
    sa2a_stream_init(&connection->stream, link);

    sa2a_status_t status = dial(connection, false, open_connection, &connection->dialer);
    if (status == SA2A_OK)
        *conn_p = &connection->conn;
    else
        free(connection);
    return status;
}

static sa2a_tcp_verdict_t accept_peer(void *arg, const sa2a_tcp_hello_t *hello, int fd)
{
    tcp_t *tcp = arg;
    sa2a_net_t *net = tcp->port.net;
    sa2a_link_t *link;
    sa2a_status_t status = sa2a_net_admit(net, hello->rank, hello->incarnation, &link);
    if (status == SA2A_AGAIN)
        return SA2A_TCP_UNKNOWN;
    if (status == SA2A_ERR_NO_MEMORY)
        return SA2A_TCP_EXHAUSTED;
    sa2a_conn_t *conn = status == SA2A_OK ? sa2a_link_wide(link) : NULL;
    if (conn == NULL || conn->port != &tcp->port)
        return net->closing ? SA2A_TCP_CLOSED : SA2A_TCP_PEER_FAILED;

    /* If both ranks have said hello, the lower rank's connection is kept. */
    connection_t *connection = connection_of(conn);
    if (connection->state != DIALING ||
        (sa2a_dialer_has_said_hello(connection->dialer) && net->rank < link->peer))
        return SA2A_TCP_CROSSED;
    open_connection(connection, fd);
    return SA2A_TCP_ACCEPTED;
}

static void tcp_disconnect(sa2a_conn_t *conn)
{
    connection_t *connection = connection_of(conn);
    sa2a_dialer_destroy(&connection->dialer);
    end_silence(connection);
    if (connection->state == OPEN || connection->state == BLOCKED)
        set_state(connection, ENDED);
    sa2a_stream_close(&connection->stream);
    free(connection);
}

/* ---- Silence ---- */

static void probe_answered(void *arg, int fd)
{
    connection_t *connection = arg;
    (void)fd;
    sa2a_dialer_destroy(&connection->prober);
    connection->probed = true;
    sa2a_link_heard(connection->conn.link);
}

/* After an outage the kernel may wait as long again before it repeats a lost packet. A new
 * connection does not wait, so one that the peer answers gives the old one a new deadline. That
 * happens once, or a connection that is lost for good would never fail. */
static void tcp_probe(sa2a_conn_t *conn)
{
    connection_t *connection = connection_of(conn);
    bool waiting = connection->state != DIALING || sa2a_dialer_has_said_hello(connection->dialer);
    if (waiting && connection->prober == NULL && !connection->probed)
        dial(connection, true, probe_answered, &connection->prober);
}

static void tcp_explain(sa2a_conn_t *conn, sa2a_error_t *error)
{
    const connection_t *connection = connection_of(conn);
    if (connection->dialer != NULL)
        sa2a_dialer_explain(connection->dialer, error);
    else if (connection->prober != NULL)
        sa2a_dialer_explain(connection->prober, error);
    else if (connection->probed)
        sa2a_error_append(error, ": it is running, but the network drops its open connection");
}

/* ---- Moving bytes ---- */

static sa2a_send_result_t tcp_send(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    connection_t *connection = connection_of(conn);
    sa2a_stream_queue(&connection->stream, packet);
    if (connection->state == OPEN)
        sa2a_list_enlist(&tcp_of(conn->port)->writable, &connection->writable_node);
    return SA2A_SEND_PENDING;
}

/* Gives each connection that can write one turn. Returns whether there was any. */
static bool write_all(tcp_t *tcp)
{
    bool worked = !sa2a_list_empty(&tcp->writable);
    SA2A_LIST_FOREACH (connection_t, connection, &tcp->writable, writable_node) {
        /* After a failed write, what the peer sent before it went can still be read. */
        sa2a_io_t result = sa2a_stream_write(&connection->stream);
        if (result == SA2A_IO_BLOCKED)
            set_state(connection, BLOCKED);
        else if (result != SA2A_IO_MORE)
            sa2a_list_remove(&connection->writable_node);
    }
    return worked;
}

static void tcp_flush(sa2a_port_t *port)
{
    tcp_t *tcp = tcp_of(port);
    write_all(tcp);
    if (!sa2a_list_empty(&tcp->writable))
        sa2a_engine_rouse(port->net->engine);
}

static bool read_from(connection_t *connection)
{
    sa2a_io_t result = sa2a_stream_read(&connection->stream);
    if (result == SA2A_IO_FAILED)
        set_state(connection, ENDED);
    else if (result == SA2A_IO_DONE)
        end_silence(connection);
    return result != SA2A_IO_BLOCKED;
}

static bool tcp_poll(sa2a_poller_t *poller)
{
    tcp_t *tcp = SA2A_CONTAINER_OF(poller, tcp_t, poller);
    connection_t *first = SA2A_LIST_FIRST(&tcp->open, connection_t, open_node);
    if (first == NULL)
        return false;

    /* With one connection, asking epoll first would only add a system call. */
    bool worked = write_all(tcp);
    if (TUNE("T_DIRECT", 1) == 2) {
        bool blocked = false;
        SA2A_LIST_FOREACH (connection_t, c, &tcp->open, open_node) {
            blocked |= c->state == BLOCKED;
            worked |= read_from(c);
        }
        if (!blocked) return worked;
    }
    if (TUNE("T_DIRECT", 1) && first->open_node.next == &tcp->open && first->state == OPEN)
        return read_from(first) || worked;

    struct epoll_event events[EVENTS_PER_POLL];
    int n_events = epoll_wait(tcp->sockets.fd, events, EVENTS_PER_POLL, 0);
    for (int i = 0; i < n_events; i++) {
        connection_t *connection = events[i].data.ptr;
        if (events[i].events & EPOLLOUT)
            set_state(connection, OPEN);
        if (events[i].events != EPOLLOUT && connection->state != ENDED)
            read_from(connection);
    }
    return worked || n_events > 0;
}

static bool tcp_arm(sa2a_poller_t *poller)
{
    return sa2a_list_empty(&SA2A_CONTAINER_OF(poller, tcp_t, poller)->writable);
}

/* ---- The transport ---- */

static void tcp_destroy(sa2a_port_t *port)
{
    tcp_t *tcp = tcp_of(port);
    sa2a_list_remove(&tcp->poller.node);
    if (tcp->listener != NULL)
        sa2a_listener_destroy(tcp->listener);
    sa2a_tcp_hang_up(port->net->engine, &tcp->sockets);
    free(tcp);
}

static const sa2a_port_ops_t tcp_ops = {.name = "tcp",
                                        .connect = tcp_connect,
                                        .disconnect = tcp_disconnect,
                                        .send = tcp_send,
                                        .flush = tcp_flush,
                                        .probe = tcp_probe,
                                        .explain = tcp_explain,
                                        .destroy = tcp_destroy};

static sa2a_status_t start(tcp_t *tcp, sa2a_net_t *net)
{
    sa2a_status_t status = sa2a_tcp_list_addresses(net->config.tcp.interfaces, &tcp->own);
    if (status == SA2A_OK)
        status = sa2a_listener_create(net, &tcp->own, accept_peer, tcp, &tcp->listener);
    if (status != SA2A_OK)
        return status;
    tcp->sockets.fd = epoll_create1(EPOLL_CLOEXEC);
    return tcp->sockets.fd >= 0 ? sa2a_engine_watch(net->engine, &tcp->sockets)
                                : SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "epoll_create1");
}

sa2a_status_t sa2a_tcp_attach(sa2a_net_t *net, sa2a_port_t **port_p)
{
    tcp_t *tcp = malloc(sizeof(*tcp));
    if (tcp == NULL)
        return SA2A_FAIL_NO_MEMORY("the TCP transport");
    *tcp = (tcp_t){
        .port = {&tcp_ops, net}, .poller = {.poll = tcp_poll, .arm = tcp_arm}, .sockets.fd = -1};
    sa2a_list_init(&tcp->open);
    sa2a_list_init(&tcp->writable);
    sa2a_engine_add_poller(net->engine, &tcp->poller);
    sa2a_status_t status = start(tcp, net);
    if (status != SA2A_OK) {
        tcp_destroy(&tcp->port);
        return status;
    }

    tcp->port.address = tcp->own.items;
    tcp->port.address_len = tcp->own.count * sizeof(*tcp->own.items);
    snprintf(tcp->port.detail, sizeof(tcp->port.detail), "TCP at %s",
             sa2a_tcp_text(&tcp->own.items[0]).text);
    *port_p = &tcp->port;
    return SA2A_OK;
}
