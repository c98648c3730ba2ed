#include "comm/tcp/stream.h"

#include "comm/transport.h"
#include "util/error.h"

#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* A payload of this length takes long to copy. No read is longer than the second, which is more
 * than a fragment, since the kernel does best with whole ones. */
#define LONG_PAYLOAD (512 * SA2A_KIB)
#define LONGEST_READ (2 * SA2A_MIB)

/* Less than this in a socket may be a small message or a control record that somebody awaits. */
#define BULK_BYTES (32 * SA2A_KIB)

/* A read between payloads takes up to this much. That gets a run of heads, or a small payload with
 * its head, in one system call, which costs more than copying those few bytes. */
#define READ_AHEAD (12 * SA2A_KIB)

enum { MAX_PARTS = 128 };

#define PREFIX sizeof(sa2a_stream_prefix_t)

static_assert(offsetof(sa2a_packet_t, envelope) + sizeof(((sa2a_packet_t *)NULL)->envelope) ==
                  offsetof(sa2a_packet_t, head),
              "a prefix and its head are written as one part");

void sa2a_stream_init(sa2a_tcp_stream_t *stream, sa2a_endpoint_t *ep)
{
    *stream = (sa2a_tcp_stream_t){.ep = ep, .fd = -1};
    sa2a_list_init(&stream->queue);
    sa2a_replay_init(&stream->replay);
}

static bool kernel_has_closed(int fd)
{
    struct tcp_info info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) == 0 &&
           info.tcpi_state == TCP_CLOSE;
}

/* Judges the errno value of a failed call. 0 stands for the end of the stream. */
static sa2a_io_t judge(sa2a_tcp_stream_t *stream, int failure)
{
    char buffer[64];
    sa2a_endpoint_t *ep = stream->ep;
    if (failure == EAGAIN || failure == EINTR || failure == ENOMEM || failure == ENOBUFS)
        return SA2A_IO_BLOCKED;

    /* The kernel gives its reason once, so after a write has had it, a read sees a plain end. */
    if (stream->resumable && stream->broken_by == 0 &&
        (failure == 0 || kernel_has_closed(stream->fd)))
        stream->broken_by = failure == 0 || failure == EPIPE ? ECONNRESET : failure;
    if (stream->broken_by != 0)
        return SA2A_IO_BROKEN;

    bool outage = failure == ETIMEDOUT;
    if (failure == 0 || failure == ECONNRESET || failure == EPIPE)
        sa2a_endpoint_peer_gone(ep);
    else
        sa2a_endpoint_fail(ep, outage ? SA2A_ERR_PEER : SA2A_ERR_SYSTEM,
                           "rank %d lost its connection to rank %d: %s%s",
                           sa2a_context_rank(sa2a_endpoint_context(ep)), sa2a_endpoint_peer(ep),
                           strerror_r(failure, buffer, sizeof(buffer)),
                           outage ? "; the kernel gave up in an outage (net.ipv4.tcp_retries2)"
                                  : "");
    return SA2A_IO_FAILED;
}

/* ---- Writing ---- */

static uint8_t *prefix_of(sa2a_packet_t *packet)
{
    return (uint8_t *)packet + offsetof(sa2a_packet_t, head) - PREFIX;
}

static void fill_prefix(sa2a_packet_t *packet)
{
    sa2a_stream_prefix_t prefix = {(uint32_t)packet->head_len, (uint32_t)packet->payload_len};
    memcpy(prefix_of(packet), &prefix, PREFIX);
}

void sa2a_stream_queue(sa2a_tcp_stream_t *stream, sa2a_packet_t *packet)
{
    fill_prefix(packet);
    sa2a_list_append(&stream->queue, &packet->node);
}

bool sa2a_stream_has_bulk(sa2a_tcp_stream_t *stream)
{
    const sa2a_packet_t *last = SA2A_LIST_LAST(&stream->queue, sa2a_packet_t, node);
    return last != NULL && last->payload_len >= LONG_PAYLOAD;
}

/* The parts of one write. */
typedef struct gather {
    size_t skip; /* bytes that were written before */
    size_t len, max_len;
    size_t n_parts;
    struct iovec parts[MAX_PARTS];
} gather_t;

static void gather_add(gather_t *gather, const uint8_t *bytes, size_t len)
{
    size_t skipped = sa2a_min(gather->skip, len);
    gather->skip -= skipped;
    len = sa2a_min(len - skipped, gather->max_len - gather->len);
    if (len == 0)
        return;
    gather->parts[gather->n_parts++] = (struct iovec){sa2a_unconst(bytes + skipped), len};
    gather->len += len;
}

static void report_written(sa2a_tcp_stream_t *stream, size_t len)
{
    stream->written += len;
    for (sa2a_packet_t *packet; (packet = SA2A_LIST_FIRST(&stream->queue, sa2a_packet_t, node));) {
        size_t packet_len = PREFIX + packet->head_len + packet->payload_len;
        if (stream->written < packet_len)
            return;
        stream->written -= packet_len;
        sa2a_list_remove(&packet->node);
        sa2a_endpoint_sent(packet, NULL);
    }
}

/* Returns as send() does. */
static ssize_t write_parts(sa2a_tcp_stream_t *stream, struct iovec *parts, size_t n_parts)
{
    ssize_t written =
        n_parts == 1
            ? send(stream->fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL)
            : sendmsg(stream->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = n_parts},
                      MSG_NOSIGNAL);
    if (SA2A_UNLIKELY(stream->resumable) && written > 0)
        sa2a_replay_keep(&stream->replay, stream->fd, parts, (size_t)written);
    return written;
}

bool sa2a_stream_write_alone(sa2a_tcp_stream_t *stream, sa2a_packet_t *packet)
{
    if (!sa2a_list_empty(&stream->queue) || sa2a_replay_backlog(&stream->replay) > 0)
        return false;
    fill_prefix(packet);
    struct iovec parts[] = {{prefix_of(packet), PREFIX + packet->head_len},
                            {sa2a_unconst(packet->payload), packet->payload_len}};
    ssize_t written = write_parts(stream, parts, packet->payload_len > 0 ? 2 : 1);
    if (SA2A_LIKELY((size_t)written == parts[0].iov_len + parts[1].iov_len))
        return true;
    if (written < 0)
        judge(stream, errno);
    else
        stream->written = (size_t)written;
    return false;
}

sa2a_io_t sa2a_stream_write(sa2a_tcp_stream_t *stream, size_t turn)
{
    if (sa2a_replay_backlog(&stream->replay) > 0)
        return sa2a_replay_send(&stream->replay, stream->fd) < 0 ? judge(stream, errno)
                                                                 : SA2A_IO_MORE;

    gather_t gather; /* too large to clear for each call */
    gather.skip = stream->written;
    gather.max_len = turn;
    gather.len = gather.n_parts = 0;
    SA2A_LIST_FOREACH (sa2a_packet_t, packet, &stream->queue, node) {
        if (gather.len == turn || gather.n_parts + 2 > MAX_PARTS)
            break;
        gather_add(&gather, prefix_of(packet), PREFIX + packet->head_len);
        gather_add(&gather, packet->payload, packet->payload_len);
    }
    if (gather.len == 0)
        return SA2A_IO_DONE;

    ssize_t written = write_parts(stream, gather.parts, gather.n_parts);
    if (written < 0)
        return judge(stream, errno);
    report_written(stream, (size_t)written);
    if (sa2a_list_empty(&stream->queue))
        return SA2A_IO_DONE;
    return (size_t)written < gather.len ? SA2A_IO_BLOCKED : SA2A_IO_MORE;
}

size_t sa2a_stream_undelivered(const sa2a_tcp_stream_t *stream)
{
    int in_socket;
    if (stream->fd < 0 || ioctl(stream->fd, SIOCOUTQ, &in_socket) != 0)
        return SIZE_MAX;
    size_t queued = 0;
    SA2A_LIST_FOREACH (sa2a_packet_t, packet, &stream->queue, node)
        queued += packet->head_len + packet->payload_len;
    return (size_t)in_socket + sa2a_replay_backlog(&stream->replay) +
           sa2a_excess(queued, stream->written);
}

/* ---- Reading ---- */

static void end_payload(sa2a_tcp_stream_t *stream, const char *failure)
{
    sa2a_recv_t *receive = stream->receive;
    stream->receive = NULL;
    stream->place = NULL;
    if (receive != NULL)
        sa2a_endpoint_received(receive, failure);
}

/* Notes that `len` more bytes of the payload are in their place, or dropped. */
static void advance_payload(sa2a_tcp_stream_t *stream, size_t len)
{
    if (stream->place != NULL)
        stream->place += len;
    stream->unread -= len;
    if (stream->unread == 0)
        end_payload(stream, NULL);
}

/* Reports the packets in bytes that were read ahead. Returns false if they are malformed. */
static bool decode(sa2a_tcp_stream_t *stream, const uint8_t *bytes, size_t len)
{
    for (;;) {
        size_t part = sa2a_min(stream->unread, len);
        if (stream->place != NULL)
            memcpy(stream->place, bytes, part);
        advance_payload(stream, part);
        bytes += part;
        len -= part;

        sa2a_stream_prefix_t prefix;
        if (len < PREFIX)
            break;
        memcpy(&prefix, bytes, PREFIX);
        if (prefix.head_len > SA2A_HEAD_MAX)
            return false;
        if (len < PREFIX + prefix.head_len)
            break;
        const uint8_t *head = bytes + PREFIX;
        bytes += PREFIX + prefix.head_len;
        len -= PREFIX + prefix.head_len;
        bool taken = prefix.payload_len > 0 && prefix.payload_len <= len &&
                     sa2a_endpoint_arrive_whole(stream->ep, head, prefix.head_len, bytes,
                                                prefix.payload_len);
        stream->receive =
            taken ? NULL
                  : sa2a_endpoint_arrive(stream->ep, head, prefix.head_len, prefix.payload_len);
        stream->place = stream->receive != NULL ? stream->receive->place : NULL;
        stream->unread = prefix.payload_len;
    }
    memcpy(stream->partial, bytes, len);
    stream->n_partial = len;
    return true;
}

/* Makes one system call, and takes what it read from `*budget_p`. SA2A_IO_MORE says that the socket
 * may hold more. */
static sa2a_io_t read_once(sa2a_tcp_stream_t *stream, size_t *budget_p)
{
    /* After a payload there is likely to be another, so only its head is worth reading ahead. */
    uint8_t ahead[READ_AHEAD];
    size_t direct = stream->place != NULL ? sa2a_min(stream->unread, LONGEST_READ) : 0;
    size_t room = sizeof(ahead) - stream->n_partial;
    if (direct > 0)
        room = direct == stream->unread ? sizeof(stream->partial) : 0;

    struct iovec parts[] = {{stream->place, direct}, {ahead + stream->n_partial, room}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = SA2A_COUNT_OF(parts)};
    ssize_t got = direct > 0 ? recvmsg(stream->fd, &message, 0)
                             : recv(stream->fd, parts[1].iov_base, room, 0);
    if (got <= 0)
        return judge(stream, got == 0 ? 0 : errno);

    size_t len = (size_t)got;
    size_t placed = sa2a_min(len, direct);
    *budget_p = sa2a_excess(*budget_p, len);
    stream->received += len;
    sa2a_endpoint_heard(stream->ep);
    advance_payload(stream, placed);
    memcpy(ahead, stream->partial, stream->n_partial);
    if (!decode(stream, ahead, stream->n_partial + len - placed)) {
        sa2a_endpoint_reject(stream->ep, "a record of an impossible length");
        return SA2A_IO_FAILED;
    }
    return len == direct + room ? SA2A_IO_MORE : SA2A_IO_DONE;
}

bool sa2a_stream_holds_bulk(const sa2a_tcp_stream_t *stream)
{
    /* The window can close when the buffer is less than half full. */
    uint32_t memory[SK_MEMINFO_VARS];
    socklen_t len = sizeof(memory);
    return getsockopt(stream->fd, SOL_SOCKET, SO_MEMINFO, memory, &len) == 0 &&
           memory[SK_MEMINFO_RMEM_ALLOC] >= BULK_BYTES &&
           memory[SK_MEMINFO_RMEM_ALLOC] < memory[SK_MEMINFO_RCVBUF] / 3;
}

sa2a_io_t sa2a_stream_read(sa2a_tcp_stream_t *stream, size_t turn)
{
    size_t budget = turn;
    sa2a_io_t result = read_once(stream, &budget);
    if (result != SA2A_IO_MORE)
        return result;
    while (result == SA2A_IO_MORE && budget > 0)
        result = read_once(stream, &budget);
    return result == SA2A_IO_BLOCKED ? SA2A_IO_DONE : result;
}

/* ---- Ending a connection ---- */

void sa2a_stream_suspend(sa2a_tcp_stream_t *stream)
{
    /* Closing alone would not end the connection while a forked child holds the descriptor. */
    if (stream->fd >= 0)
        shutdown(stream->fd, SHUT_RDWR);
    sa2a_close(&stream->fd);
    stream->broken_by = 0;
}

bool sa2a_stream_rewind(sa2a_tcp_stream_t *stream, uint64_t received)
{
    sa2a_endpoint_t *ep = stream->ep;
    if (sa2a_replay_rewind(&stream->replay, received))
        return true;
    if (received > stream->replay.end)
        sa2a_endpoint_reject(ep, "a receipt for more than it was sent");
    else
        sa2a_endpoint_fail(ep, SA2A_ERR_NO_MEMORY,
                           "rank %d had no memory to keep what an outage kept from rank %d",
                           sa2a_context_rank(sa2a_endpoint_context(ep)), sa2a_endpoint_peer(ep));
    return false;
}

void sa2a_stream_close(sa2a_tcp_stream_t *stream)
{
    sa2a_stream_suspend(stream);
    sa2a_replay_clear(&stream->replay);
    end_payload(stream, "the connection was closed");
    for (sa2a_packet_t *packet; (packet = SA2A_LIST_POP(&stream->queue, sa2a_packet_t, node));)
        sa2a_endpoint_sent(packet, "the connection was closed");
}
