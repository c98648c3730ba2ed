/* Reliable connections between cards, in any processes of this host. A request goes in pieces, and
 * completes when the peer has acknowledged its last, or in error when the peer has gone. */
#include "dpa/double/state.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PIECE_BYTES = 64 * 1024 };

typedef struct header {
    uint32_t is_write, is_last, immediate, key;
    uint64_t address;
} header_t;

static void close_socket(int *fd_p)
{
    if (*fd_p >= 0)
        close(*fd_p);
    *fd_p = -1;
}

/* Gives 0 at the end, and -1 if nothing has come. What was sent before a reset is still read. */
static ssize_t take(int fd, void *bytes, size_t len)
{
    ssize_t got = recv(fd, bytes, len, 0);
    return got < 0 && errno == ECONNRESET ? recv(fd, bytes, len, 0) : got;
}

static uint32_t id_of(const struct doca_rdma_connection *connection)
{
    return (uint32_t)(connection - connection->rdma->connections);
}

/* ---- Sending ---- */

static void finish(struct doca_rdma_connection *connection, doca_dpa_dev_completion_type_t type)
{
    const request_t *request = &connection->queue[connection->n_finished++ % MAX_SEND_DEPTH];
    if (type == DOCA_DPA_DEV_COMP_SEND_ERR ||
        !(request->flags & DOCA_DPA_DEV_SUBMIT_FLAG_OPTIMIZE_REPORTS))
        double_complete(connection->rdma->completions,
                        (completion_t){type, id_of(connection), .serial = connection->serial,
                                       .n_freed = connection->n_finished});
}

static void fail_unfinished(struct doca_rdma_connection *connection)
{
    while (connection->n_finished != connection->n_flushed)
        finish(connection, DOCA_DPA_DEV_COMP_SEND_ERR);
}

static bool send_piece(struct doca_rdma_connection *connection)
{
    const request_t *request = &connection->queue[connection->n_sent % MAX_SEND_DEPTH];
    uint8_t *bytes = double_resolve(request->key, request->address, request->len, 0);
    if (bytes == NULL)
        return false;
    uint64_t left = request->len - connection->offset;
    header_t header = {request->is_write, left <= PIECE_BYTES, request->immediate,
                       request->is_write ? double_imported_key(request->to_key) : 0,
                       request->to + connection->offset};
    struct iovec parts[] = {{&header, sizeof(header)},
                            {bytes + connection->offset, header.is_last ? left : PIECE_BYTES}};
    if (sendmsg(connection->out, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                MSG_NOSIGNAL) < 0)
        return false;
    connection->offset = header.is_last ? 0 : connection->offset + PIECE_BYTES;
    connection->n_sent += header.is_last;
    the_double.n_transmitted += header.is_last;
    return true;
}

static bool run_sends(struct doca_rdma_connection *connection)
{
    bool worked = false;
    for (char ack; !connection->peer_gone && connection->n_finished != connection->n_flushed;) {
        ssize_t got = take(connection->out, &ack, 1);
        if (got < 0)
            break;
        connection->peer_gone = got == 0;
        if (got > 0)
            finish(connection, DOCA_DPA_DEV_COMP_SEND);
    }
    if (connection->peer_gone)
        fail_unfinished(connection);
    while (!connection->peer_gone && connection->n_sent != connection->n_flushed &&
           send_piece(connection))
        worked = true;
    return worked;
}

/* ---- Receiving ---- */

static uint8_t *fill_receive(struct doca_rdma_connection *connection, uint32_t immediate,
                             size_t len)
{
    struct doca_rdma *rdma = connection->rdma;
    const request_t *receive = &rdma->receives[rdma->n_filled % MAX_RECEIVE_DEPTH];
    if (!double_require(rdma->n_filled != rdma->n_stocked && len <= receive->len,
                        "a message with no receive to hold it"))
        return NULL;
    double_complete(rdma->completions,
                    (completion_t){DOCA_DPA_DEV_COMP_RECV_SEND_IMM, id_of(connection), immediate,
                                   (uint16_t)rdma->n_filled++});
    return double_resolve(receive->key, receive->address, len, DOCA_ACCESS_FLAG_LOCAL_READ_WRITE);
}

static bool receive_piece(struct doca_rdma_connection *connection)
{
    static struct {
        header_t header;
        uint8_t bytes[PIECE_BYTES];
    } piece;
    ssize_t got = take(connection->in, &piece, sizeof(piece));
    if (got == 0)
        close_socket(&connection->in);
    if (got <= 0)
        return false;

    const header_t *header = &piece.header;
    size_t len = (size_t)got - sizeof(*header);
    double_require(!header->is_write ||
                       (connection->rdma->permissions & DOCA_ACCESS_FLAG_RDMA_WRITE),
                   "a write that its context does not allow");
    uint8_t *place = header->is_write ? double_resolve(header->key, header->address, len,
                                                       DOCA_ACCESS_FLAG_RDMA_WRITE)
                                      : fill_receive(connection, header->immediate, len);
    if (place != NULL)
        memcpy(place, piece.bytes, len);
    if (header->is_last)
        send(connection->in, "", 1, MSG_NOSIGNAL);
    return true;
}

bool double_wire_run(struct doca_rdma_connection *connection, struct pollfd *fds)
{
    if (connection->listener >= 0) {
        connection->in = accept4(connection->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (connection->in >= 0)
            close_socket(&connection->listener);
    }
    bool worked = run_sends(connection);
    while (connection->in >= 0 && receive_piece(connection))
        worked = true;

    bool unfinished = connection->n_finished != connection->n_flushed;
    fds[0] =
        (struct pollfd){connection->listener >= 0 ? connection->listener : connection->in, POLLIN};
    fds[1] =
        (struct pollfd){unfinished ? connection->out : -1,
                        connection->n_sent != connection->n_flushed ? POLLIN | POLLOUT : POLLIN};
    return worked;
}

void double_wire_close(struct doca_rdma_connection *connection)
{
    fail_unfinished(connection);
    close_socket(&connection->listener);
    close_socket(&connection->in);
    close_socket(&connection->out);
}
