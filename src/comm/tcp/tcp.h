/* The inside of the TCP transport, which only tcp.c and traffic.c see. */
#ifndef SA2A_COMM_TCP_TCP_H
#define SA2A_COMM_TCP_TCP_H

#include "comm/tcp/handshake.h"
#include "comm/tcp/stream.h"

/* Up to this many connections are given what would cost too much for more. */
enum { FEW_CONNECTIONS = 16 };

typedef struct tcp {
    sa2a_transport_base_t transport;
    sa2a_tcp_addresses_t own;
    sa2a_listener_t *listener;
    sa2a_poller_t poller;
    sa2a_watch_t sockets; /* an epoll set, with the open connections unless `direct` */
    bool direct;
    size_t n_events;         /* from that set, since the last sleep */
    sa2a_pass_t pass;        /* as this transport treats the present one */
    bool has_enough;         /* its user has no need of more bulk data */
    unsigned run_of_guesses; /* passes since the last that polled every connection */
    size_t turn;             /* in the present pass, unless it is a waiter's */
    size_t written;          /* since the last look at the sockets */
    uint64_t look_by_ns;     /* set by the first pass that has skipped them since then, or 0 */
    sa2a_list_t open;
    size_t n_open, n_blocked;
    sa2a_list_t writable; /* open connections with packets to write, and perhaps room for them */
    sa2a_list_t holding;  /* open connections that held much after a write, oldest first */
} tcp_t;

typedef enum state {
    DIALING,
    OPEN,
    BLOCKED, /* open, and waiting for room in the socket */
    ENDED    /* nothing more can be read; the endpoint has been failed */
} state_t;

typedef struct connection {
    sa2a_conn_t conn;
    state_t state;
    uint64_t generation;     /* rises with each socket, and so shows a hello to be late */
    sa2a_tcp_address_t peer; /* of the last socket */
    sa2a_list_t open_node, writable_node, holding_node;
    sa2a_dialer_t *dialer;   /* while DIALING */
    sa2a_dialer_t *prober;   /* while the peer is silent */
    uint64_t renew_until_ns; /* set by the first answer to a probe during this silence, or 0 */
    uint64_t read_by_ns; /* ends a postponement; only a reader that empties the socket clears it */
    unsigned guesses;    /* how many more times to try for a packet that is expected */
    bool silent;         /* for long enough to be probed */
    bool probed;         /* answers have renewed the deadline for long enough */
    sa2a_tcp_motion_t motion; /* during this silence */
    sa2a_tcp_stream_t stream;
} connection_t;

static inline tcp_t *tcp_of(sa2a_transport_base_t *transport)
{
    return SA2A_CONTAINER_OF(transport, tcp_t, transport);
}

static inline connection_t *connection_of(sa2a_conn_t *conn)
{
    return SA2A_CONTAINER_OF(conn, connection_t, conn);
}

static inline bool is_open(const connection_t *connection)
{
    return connection->state == OPEN || connection->state == BLOCKED;
}

/* ---- tcp.c ---- */

/* Notes that the peer has been heard on the open connection. */
void sa2a_tcp_end_silence(connection_t *connection);

/* Replaces the socket of a stream that has said SA2A_IO_BROKEN, or fails the endpoint. */
SA2A_COLD void sa2a_tcp_redial(connection_t *connection);

/* ---- traffic.c ---- */

/* Changes the state, and with it how the connection is polled. */
void sa2a_tcp_set_state(connection_t *connection, state_t state);

/* These are slots of the transport's table and of its poller. */
sa2a_send_result_t sa2a_tcp_send(sa2a_conn_t *conn, sa2a_packet_t *packet);
bool sa2a_tcp_send_now(sa2a_conn_t *conn, sa2a_packet_t *packet);
size_t sa2a_tcp_undelivered(sa2a_conn_t *conn);
void sa2a_tcp_expect(sa2a_conn_t *conn);
void sa2a_tcp_flush(sa2a_transport_base_t *transport);
bool sa2a_tcp_poll(sa2a_poller_t *poller);
bool sa2a_tcp_arm(sa2a_poller_t *poller);
void sa2a_tcp_mute(sa2a_poller_t *poller);
void sa2a_tcp_catch_up(sa2a_poller_t *poller);

#endif
