/* Polling the open connections: which are written and read in a pass, and how much. */
#include "comm/tcp/tcp.h"

#include <poll.h>
#include <sys/epoll.h>

/* A socket in an epoll set makes each packet for it about a tenth dearer. So a few connections that
 * have been busy are taken out and polled directly, until this rank next sleeps. Taking one out and
 * putting it back costs about as much as BUSY_EVENTS of its packets lose. */
enum { BUSY_EVENTS = 3 };

/* Asking which of those have data costs a small round a few per cent. So a waiter just reads the
 * ones from which a packet is expected, so many times each. It still asks after a run of passes. */
enum { GUESSES = 128, GUESSES_IN_A_RUN = 7 };

/* What one connection may move each way in a turn, which bounds the time for which a copy holds the
 * lock. A waiter reads about one frame. A writer that no other CPU helps makes only a pass or two
 * for each large chunk, and would fall behind with the usual turn. */
#define USUAL_TURN (2 * SA2A_MIB)
#define WAITER_TURN (128 * SA2A_KIB)
#define LONE_WRITER_TURN (6 * SA2A_MIB)

/* Bulk data that is read long before the user extracts it goes to main memory and back. So it is
 * left in its socket while the user writes, or has a frame to read first, for up to this long. */
#define POSTPONE_NS (10 * SA2A_NS_PER_MS)

/* A user who is writing bulk data has no use for what arrives, and looking at the sockets for each
 * frame would cost it several per cent. So after this much, its passes look only this often. */
#define BULK_WRITTEN (64 * SA2A_KIB)
#define WRITER_LOOK_NS (500 * SA2A_NS_PER_US)

/* ---- A connection's states ---- */

static const unsigned transitions[] = {[DIALING] = 1 << OPEN | 1 << ENDED,
                                       [OPEN] = 1 << BLOCKED | 1 << DIALING | 1 << ENDED,
                                       [BLOCKED] = 1 << OPEN | 1 << DIALING | 1 << ENDED,
                                       [ENDED] = 1 << ENDED};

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

void sa2a_tcp_set_state(connection_t *connection, state_t state)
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
        sa2a_list_remove(&connection->holding_node);
        tcp->n_open--;
    } else if (is_open(connection)) {
        set_direct(tcp, false);
        control_epoll(tcp, EPOLL_CTL_ADD, connection);
        sa2a_list_append(&tcp->open, &connection->open_node);
        tcp->n_open++;
    }
}

/* ---- Writing ---- */

sa2a_send_result_t sa2a_tcp_send(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    connection_t *connection = connection_of(conn);
    sa2a_stream_queue(&connection->stream, packet);
    if (connection->state == OPEN)
        sa2a_list_enlist(&tcp_of(conn->transport)->writable, &connection->writable_node);
    return SA2A_SEND_PENDING;
}

bool sa2a_tcp_send_now(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    connection_t *connection = connection_of(conn);
    if (connection->state == OPEN && sa2a_stream_write_alone(&connection->stream, packet))
        return true;
    sa2a_tcp_send(conn, packet);
    return false;
}

size_t sa2a_tcp_undelivered(sa2a_conn_t *conn)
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

        uint64_t before = connection->stream.reported;
        sa2a_io_t result = sa2a_stream_write(&connection->stream, turn);
        tcp->written += connection->stream.reported - before;
        if (sa2a_stream_holds_much(&connection->stream))
            sa2a_list_enlist(&tcp->holding, &connection->holding_node);

        /* After a failed write, what the peer sent before it went can still be read. */
        if (result == SA2A_IO_BLOCKED)
            sa2a_tcp_set_state(connection, BLOCKED);
        else if (result != SA2A_IO_MORE)
            sa2a_list_remove(&connection->writable_node);
    }
    return worked;
}

/* Frees the frames that have arrived since they were written, so that a writer fills those again
 * while they are in its cache. It stops at a connection that still holds much, so a pass does not
 * ask every congested one. */
static SA2A_NOINLINE void free_delivered(tcp_t *tcp)
{
    for (connection_t *connection;
         (connection = SA2A_LIST_POP(&tcp->holding, connection_t, holding_node)) != NULL;) {
        sa2a_stream_forget_delivered(&connection->stream);
        if (sa2a_stream_holds_much(&connection->stream)) {
            sa2a_list_append(&tcp->holding, &connection->holding_node);
            return;
        }
    }
}

void sa2a_tcp_flush(sa2a_transport_base_t *transport)
{
    /* This can run inside an insert. Long copies are left to the next pass if the progress thread
     * has a CPU on which to make it while the user computes. */
    tcp_t *tcp = tcp_of(transport);
    write_all(tcp, USUAL_TURN, transport->engine->thread_has_spare_cpu);
    if (!sa2a_list_empty(&tcp->writable))
        sa2a_engine_wake(transport->engine);
}

/* ---- Reading ---- */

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
        sa2a_tcp_set_state(connection, ENDED);
    else if (result == SA2A_IO_BROKEN)
        sa2a_tcp_redial(connection);
    else if (result != SA2A_IO_BLOCKED)
        sa2a_tcp_end_silence(connection);
    if (result != SA2A_IO_BLOCKED)
        connection->guesses = 0;
    return result != SA2A_IO_BLOCKED;
}

static void serve(connection_t *connection, uint32_t events)
{
    if (events & EPOLLOUT)
        sa2a_tcp_set_state(connection, OPEN);
    if (events & ~(uint32_t)EPOLLOUT)
        read_from(connection);
}

void sa2a_tcp_expect(sa2a_conn_t *conn)
{
    connection_of(conn)->guesses = GUESSES;
}

void sa2a_tcp_catch_up(sa2a_poller_t *poller)
{
    SA2A_CONTAINER_OF(poller, tcp_t, poller)->run_of_guesses = GUESSES_IN_A_RUN;
}

/* Returns false if it has no guess, and has done nothing. */
static bool read_expected(tcp_t *tcp, bool *worked_p)
{
    bool waits = tcp->pass == SA2A_PASS_WAITER || tcp->transport.engine->waiter_drives;
    if (!waits || tcp->n_blocked > 0 || tcp->run_of_guesses == GUESSES_IN_A_RUN)
        return false;
    bool guessed = false;
    SA2A_LIST_FOREACH (connection_t, connection, &tcp->open, open_node) {
        if (connection->guesses > 0) {
            connection->guesses--;
            guessed = true;
            *worked_p |= read_from(connection);
        }
    }
    tcp->run_of_guesses += guessed;
    return guessed;
}

static bool poll_directly(tcp_t *tcp)
{
    /* With one connection, asking first would only add a system call. */
    connection_t *first = SA2A_LIST_FIRST(&tcp->open, connection_t, open_node);
    if (tcp->n_open == 1 && first->state == OPEN)
        return read_from(first);
    bool worked = false;
    if (read_expected(tcp, &worked))
        return worked;
    tcp->run_of_guesses = 0;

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
    if (tcp->n_events > BUSY_EVENTS * tcp->n_open)
        sa2a_tcp_mute(&tcp->poller);
    return true;
}

static SA2A_NOINLINE bool may_skip_reading(tcp_t *tcp)
{
    uint64_t now_ns = sa2a_engine_now(tcp->transport.engine);
    if (tcp->look_by_ns == 0)
        tcp->look_by_ns = now_ns + WRITER_LOOK_NS;
    return now_ns < tcp->look_by_ns;
}

bool sa2a_tcp_poll(sa2a_poller_t *poller)
{
    tcp_t *tcp = SA2A_CONTAINER_OF(poller, tcp_t, poller);
    if (tcp->n_open == 0)
        return false;
    const sa2a_engine_t *engine = tcp->transport.engine;
    bool lone_writer = engine->pass == SA2A_PASS_WRITER && !engine->thread_has_spare_cpu;
    tcp->turn = lone_writer ? LONE_WRITER_TURN : USUAL_TURN;
    if (engine->pass == SA2A_PASS_WRITER && !sa2a_list_empty(&tcp->holding))
        free_delivered(tcp);
    bool wrote = write_all(tcp, tcp->turn, false);

    /* If this rank's writes are held up, its peers' may be too, and reading is what frees those. */
    tcp->pass = tcp->n_blocked > 0 ? SA2A_PASS_FULL : engine->pass;
    tcp->has_enough = tcp->pass == SA2A_PASS_WRITER;
    if (tcp->has_enough && tcp->written >= BULK_WRITTEN && may_skip_reading(tcp))
        return wrote;
    tcp->written = tcp->look_by_ns = 0;
    return (tcp->direct ? poll_directly(tcp) : poll_through_epoll(tcp)) || wrote;
}

void sa2a_tcp_mute(sa2a_poller_t *poller)
{
    tcp_t *tcp = SA2A_CONTAINER_OF(poller, tcp_t, poller);
    if (tcp->n_open <= FEW_CONNECTIONS)
        set_direct(tcp, true);
}

bool sa2a_tcp_arm(sa2a_poller_t *poller)
{
    tcp_t *tcp = SA2A_CONTAINER_OF(poller, tcp_t, poller);
    if (!sa2a_list_empty(&tcp->writable))
        return false;
    set_direct(tcp, false);
    return true;
}
