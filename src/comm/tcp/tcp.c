/* The transport's table: a connection's life, and polling the sockets. */
#include "comm/transport.h"

#include "comm/tcp/handshake.h"
#include "comm/tcp/patience.h"
#include "comm/tcp/stream.h"
#include "util/error.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

/* A socket in an epoll set makes each packet for it about a tenth dearer. So a few connections that
 * have been busy are taken out and polled directly, until this rank next sleeps. Taking one out and
 * putting it back costs about as much as BUSY_EVENTS of its packets lose. */
enum { FEW_CONNECTIONS = 16, BUSY_EVENTS = 3 };

/* What one connection may move each way in a turn, which bounds the time for which a copy holds the
 * lock. A waiter reads about one frame. A writer that no other CPU helps makes only a pass or two
 * for each large chunk, and would fall behind with the usual turn. */
#define USUAL_TURN (2 * SA2A_MIB)
#define WAITER_TURN (128 * SA2A_KIB)
#define LONE_WRITER_TURN (6 * SA2A_MIB)

/* Bulk data that is read long before the user extracts it goes to main memory and back. So it is
 * left in its socket while the user writes, or has a frame to read first, for up to this long. */
#define POSTPONE_NS (10 * SA2A_NS_PER_MS)

/* For how long answered probes renew the deadline, at least. It covers the kernel's shortest wait
 * before it repeats a packet, which can be longer than a short deadline. */
#define RENEWAL_NS (500 * SA2A_NS_PER_MS)

typedef struct tcp {
    sa2a_transport_base_t transport;
    sa2a_tcp_addresses_t own;
    sa2a_listener_t *listener;
    bool wants_resumable; /* streams, since its deadline outlasts the kernel */
    sa2a_poller_t poller;
    sa2a_watch_t sockets; /* an epoll set, with the open connections unless `direct` */
    bool direct;
    size_t n_events;  /* from that set, since the last sleep */
    sa2a_pass_t pass; /* as this transport treats the present one */
    bool has_enough;  /* its user has no need of more bulk data */
    size_t turn;      /* in that pass, unless it is a waiter's */
    sa2a_list_t open;
    size_t n_open, n_blocked;
    sa2a_list_t writable; /* open connections with packets to write, and perhaps room for them */
} tcp_t;

typedef enum state {
    DIALING,
    OPEN,
    BLOCKED, /* open, and waiting for room in the socket */
    ENDED    /* nothing more can be read; the endpoint has been failed */
} state_t;

static const unsigned transitions[] = {[DIALING] = 1 << OPEN | 1 << ENDED,
                                       [OPEN] = 1 << BLOCKED | 1 << DIALING | 1 << ENDED,
                                       [BLOCKED] = 1 << OPEN | 1 << DIALING | 1 << ENDED,
                                       [ENDED] = 1 << ENDED};

typedef struct connection {
    sa2a_conn_t conn;
    state_t state;
    uint32_t generation;     /* rises with each socket, and so shows a hello to be late */
    struct in6_addr peer_ip; /* of the last socket */
    sa2a_list_t open_node, writable_node;
    sa2a_dialer_t *dialer;   /* while DIALING */
    sa2a_dialer_t *prober;   /* while the peer is silent */
    uint64_t renew_until_ns; /* set by the first answer to a probe during this silence, or 0 */
    uint64_t read_by_ns; /* ends a postponement; only a reader that empties the socket clears it */
    bool silent;         /* for long enough to be probed */
    bool probed;         /* answers have renewed the deadline for long enough */
    sa2a_tcp_stream_t stream;
} connection_t;

static tcp_t *tcp_of(sa2a_transport_base_t *transport)
{
    return SA2A_CONTAINER_OF(transport, tcp_t, transport);
}

static connection_t *connection_of(sa2a_conn_t *conn)
{
    return SA2A_CONTAINER_OF(conn, connection_t, conn);
}

/* ---- A connection's states ---- */

static bool is_open(const connection_t *connection)
{
    return connection->state == OPEN || connection->state == BLOCKED;
}

static uint32_t events_of(const connection_t *connection)
{
    static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT, "both calls take the same events");
    return EPOLLIN | (connection->state == BLOCKED ? EPOLLOUT : 0);
}

/* Unless the connections are polled directly, tells epoll of one. A refusal fails the endpoint. */
static void control_epoll(tcp_t *tcp, int operation, connection_t *connection)
{
    struct epoll_event event = {events_of(connection), {.ptr = connection}};
    if (!tcp->direct && epoll_ctl(tcp->sockets.fd, operation, connection->stream.fd, &event) != 0 &&
        operation != EPOLL_CTL_DEL)
        sa2a_endpoint_cannot_reach(connection->conn.ep,
                                   SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "epoll_ctl"));
}

static void set_direct(tcp_t *tcp, bool direct)
{
    tcp->n_events = 0;
    if (tcp->direct == direct)
        return;
    tcp->direct = false;
    SA2A_LIST_FOREACH (connection_t, connection, &tcp->open, open_node)
        control_epoll(tcp, direct ? EPOLL_CTL_DEL : EPOLL_CTL_ADD, connection);
    tcp->direct = direct;
}

static void set_state(connection_t *connection, state_t state)
{
    tcp_t *tcp = tcp_of(connection->conn.transport);
    bool was_open = is_open(connection);
    SA2A_ASSERT_TRANSITION(transitions, connection->state, state);
    tcp->n_blocked = tcp->n_blocked + (state == BLOCKED) - (connection->state == BLOCKED);
    connection->state = state;
    sa2a_list_remove(&connection->writable_node);
    if (state == OPEN)
        sa2a_list_append(&tcp->writable, &connection->writable_node);

    if (was_open && is_open(connection)) {
        control_epoll(tcp, EPOLL_CTL_MOD, connection);
    } else if (was_open) {
        control_epoll(tcp, EPOLL_CTL_DEL, connection);
        sa2a_list_remove(&connection->open_node);
        tcp->n_open--;
    } else if (is_open(connection)) {
        set_direct(tcp, false);
        control_epoll(tcp, EPOLL_CTL_ADD, connection);
        sa2a_list_append(&tcp->open, &connection->open_node);
        tcp->n_open++;
    }
}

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

static void end_silence(connection_t *connection)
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
    sa2a_transport_base_t *transport = connection->conn.transport;
    bool is_local = sa2a_address_is_surely_local(sa2a_context_identity(transport->ctx),
                                                 sa2a_endpoint_address(connection->conn.ep));
    return (sa2a_tcp_position_t){connection->stream.received, connection->generation,
                                 tcp_of(transport)->wants_resumable && !is_local};
}

static void open_connection(void *arg, int fd, const sa2a_tcp_position_t *peers)
{
    connection_t *connection = arg;
    assert(connection->state == DIALING);
    sa2a_dialer_destroy(&connection->dialer);
    if (connection->generation == 0) {
        end_silence(connection);
        sa2a_endpoint_heard(connection->conn.ep);
    }
    renew_deadline(connection);
    connection->peer_ip = sa2a_tcp_peer_ip(fd);
    connection->generation = (uint32_t)sa2a_max(connection->generation, peers->generation) + 1;
    connection->stream.resumable = position_of(connection).resumable || peers->resumable;

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    connection->stream.fd = fd;
    bound_kernel_wait(connection);
    set_state(connection, sa2a_stream_rewind(&connection->stream, peers->received) ? OPEN : ENDED);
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

    bool may_be_here = address->host == sa2a_context_identity(ctx)->host || address->host == 0 ||
                       sa2a_context_identity(ctx)->host == 0;
    sa2a_tcp_rank_addresses(&tcp_of(connection->conn.transport)->own, &offered, may_be_here,
                            &ranked);

    /* The address that sent a reset can be reached, whereas another may lead nowhere. */
    if (purpose == SA2A_DIAL_AFTER_RESET)
        sa2a_tcp_narrow_addresses(&ranked, &connection->peer_ip);
    return sa2a_dialer_create(ep, &ranked, purpose, position_of(connection), dialed, connection,
                              dialer_p);
}

static sa2a_status_t tcp_connect(sa2a_transport_base_t *transport, sa2a_endpoint_t *ep,
                                 const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    (void)address;
    connection_t *connection = malloc(sizeof(*connection));
    if (connection == NULL)
        return SA2A_FAIL_NO_MEMORY("a connection");
    *connection = (connection_t){.conn = {transport, ep}, .state = DIALING};
    sa2a_list_init(&connection->open_node);
    sa2a_list_init(&connection->writable_node);
    sa2a_stream_init(&connection->stream, ep);

    sa2a_status_t status =
        dial(connection, SA2A_DIAL_CONNECT, open_connection, &connection->dialer);
    if (status == SA2A_OK)
        *conn_p = &connection->conn;
    else
        free(connection);
    return status;
}

/* Drops the socket of a resumable stream. What this host has acknowledged is read first, since the
 * peer has no copy of that. */
static void suspend(connection_t *connection)
{
    sa2a_io_t result;
    do
        result = sa2a_stream_read(&connection->stream, USUAL_TURN);
    while (result == SA2A_IO_DONE || result == SA2A_IO_MORE);
    set_state(connection, DIALING);
    sa2a_stream_suspend(&connection->stream);
}

/* A reset comes from a peer that has gone, or from one whose kernel gave up first. */
static SA2A_COLD void redial(connection_t *connection)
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
        set_state(connection, ENDED);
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
    end_silence(connection);
    set_state(connection, ENDED);
    sa2a_stream_close(&connection->stream);
    free(connection);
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
        sa2a_error_append(error, ": it is running, but the network drops its open connection");
}

/* ---- Moving bytes ---- */

static sa2a_send_result_t tcp_send(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    connection_t *connection = connection_of(conn);
    sa2a_stream_queue(&connection->stream, packet);
    if (connection->state == OPEN)
        sa2a_list_enlist(&tcp_of(conn->transport)->writable, &connection->writable_node);
    return SA2A_SEND_PENDING;
}

static bool tcp_send_now(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    connection_t *connection = connection_of(conn);
    if (connection->state == OPEN && sa2a_stream_write_alone(&connection->stream, packet))
        return true;
    tcp_send(conn, packet);
    return false;
}

static size_t tcp_undelivered(sa2a_conn_t *conn)
{
    return sa2a_stream_undelivered(&connection_of(conn)->stream);
}

/* Gives each connection that can write one turn. Returns whether there was any. */
static bool write_all(tcp_t *tcp, size_t turn, bool skip_bulk)
{
    bool worked = !sa2a_list_empty(&tcp->writable);
    SA2A_LIST_FOREACH (connection_t, connection, &tcp->writable, writable_node) {
        if (skip_bulk && sa2a_stream_has_bulk(&connection->stream))
            continue;

        /* After a failed write, what the peer sent before it went can still be read. */
        sa2a_io_t result = sa2a_stream_write(&connection->stream, turn);
        if (result == SA2A_IO_BLOCKED)
            set_state(connection, BLOCKED);
        else if (result != SA2A_IO_MORE)
            sa2a_list_remove(&connection->writable_node);
    }
    return worked;
}

static void tcp_flush(sa2a_transport_base_t *transport)
{
    /* This can run inside an insert. Long copies are left to the next pass if the progress thread
     * has a CPU on which to make it while the user computes. */
    tcp_t *tcp = tcp_of(transport);
    write_all(tcp, USUAL_TURN, transport->engine->thread_has_spare_cpu);
    if (!sa2a_list_empty(&tcp->writable))
        sa2a_engine_wake(transport->engine);
}

/* Says whether data may still be left in the socket, and starts that time if it has not begun. */
static SA2A_NOINLINE bool has_time(const tcp_t *tcp, connection_t *connection)
{
    uint64_t now_ns = sa2a_engine_now(tcp->transport.engine);
    if (connection->read_by_ns == 0) {
        connection->read_by_ns = now_ns + POSTPONE_NS;
        sa2a_endpoint_heard(connection->conn.ep);
    }
    return now_ns < connection->read_by_ns;
}

static bool read_from(connection_t *connection)
{
    tcp_t *tcp = tcp_of(connection->conn.transport);
    if (tcp->has_enough && sa2a_stream_holds_bulk(&connection->stream) && has_time(tcp, connection))
        return false;
    bool brief =
        tcp->pass == SA2A_PASS_WAITER && (connection->read_by_ns == 0 || has_time(tcp, connection));
    sa2a_io_t result = sa2a_stream_read(&connection->stream, brief ? WAITER_TURN : tcp->turn);
    if (result == SA2A_IO_MORE && brief)
        tcp->has_enough |= has_time(tcp, connection);
    else if (result != SA2A_IO_MORE && tcp->pass != SA2A_PASS_WRITER)
        connection->read_by_ns = 0;
    if (result == SA2A_IO_FAILED)
        set_state(connection, ENDED);
    else if (result == SA2A_IO_BROKEN)
        redial(connection);
    else if (result != SA2A_IO_BLOCKED)
        end_silence(connection);
    return result != SA2A_IO_BLOCKED;
}

static void serve(connection_t *connection, uint32_t events)
{
    if (events & EPOLLOUT)
        set_state(connection, OPEN);
    if (events & ~(uint32_t)EPOLLOUT)
        read_from(connection);
}

static bool poll_directly(tcp_t *tcp)
{
    /* With one connection, asking first would only add a system call. */
    connection_t *first = SA2A_LIST_FIRST(&tcp->open, connection_t, open_node);
    if (tcp->n_open == 1 && first->state == OPEN)
        return read_from(first);

    struct pollfd fds[FEW_CONNECTIONS];
    size_t n = 0;
    SA2A_LIST_FOREACH (connection_t, connection, &tcp->open, open_node)
        fds[n++] = (struct pollfd){connection->stream.fd, (short)events_of(connection), 0};
    if (poll(fds, n, 0) <= 0)
        return false;
    n = 0;
    SA2A_LIST_FOREACH (connection_t, connection, &tcp->open, open_node)
        serve(connection, (uint32_t)fds[n++].revents);
    return true;
}

static bool poll_through_epoll(tcp_t *tcp)
{
    struct epoll_event events[2 * FEW_CONNECTIONS];
    int n_events = epoll_wait(tcp->sockets.fd, events, SA2A_COUNT_OF(events), 0);
    for (int i = 0; i < n_events; i++)
        serve(events[i].data.ptr, events[i].events);

    if (n_events <= 0)
        return false;

    /* A poll that has found work ends any sleep, so nobody is left waiting on the epoll set. */
    tcp->n_events += (size_t)n_events;
    if (tcp->n_events > BUSY_EVENTS * tcp->n_open && tcp->n_open <= FEW_CONNECTIONS)
        set_direct(tcp, true);
    return true;
}

static bool tcp_poll(sa2a_poller_t *poller)
{
    tcp_t *tcp = SA2A_CONTAINER_OF(poller, tcp_t, poller);
    if (tcp->n_open == 0)
        return false;
    const sa2a_engine_t *engine = tcp->transport.engine;
    bool lone_writer = engine->pass == SA2A_PASS_WRITER && !engine->thread_has_spare_cpu;
    tcp->turn = lone_writer ? LONE_WRITER_TURN : USUAL_TURN;
    bool wrote = write_all(tcp, tcp->turn, false);

    /* If this rank's writes are held up, its peers' may be too, and reading is what frees those. */
    tcp->pass = tcp->n_blocked > 0 ? SA2A_PASS_FULL : engine->pass;
    tcp->has_enough = tcp->pass == SA2A_PASS_WRITER;
    return (tcp->direct ? poll_directly(tcp) : poll_through_epoll(tcp)) || wrote;
}

static bool tcp_arm(sa2a_poller_t *poller)
{
    tcp_t *tcp = SA2A_CONTAINER_OF(poller, tcp_t, poller);
    if (!sa2a_list_empty(&tcp->writable))
        return false;
    set_direct(tcp, false);
    return true;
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
                                             .send = tcp_send,
                                             .send_now = tcp_send_now,
                                             .flush = tcp_flush,
                                             .undelivered = tcp_undelivered,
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
                   .poller = {.poll = tcp_poll, .arm = tcp_arm},
                   .wants_resumable = sa2a_tcp_kernel_may_give_up(
                       sa2a_context_config(ctx)->params.peer_timeout_ms),
                   .sockets.fd = -1};
    sa2a_list_init(&tcp->open);
    sa2a_list_init(&tcp->writable);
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
