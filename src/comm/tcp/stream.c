#include "comm/tcp/stream.h"

#include "comm/tcp/patience.h"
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

/* Receipts usually free what a stream holds. Past this much memory, it also asks the socket what
 * the peer's host has acknowledged, which takes a system call. */
#define HELD_UNASKED (64 * SA2A_KIB)

/* This much may be only heartbeats, which the host of a stopped rank acknowledges too. */
#define HEARTBEAT_BYTES SA2A_KIB

enum { MAX_PARTS = 128 };

#define PREFIX sizeof(sa2a_stream_prefix_t)
#define EXCESSIVE_RECEIPT "a receipt for more than it was sent"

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

    /* The kernel gives its reason once, so after a write has had it, a read sees a plain end. An
     * end that leaves the socket open is the peer's own doing. */
    if (stream->resumable && stream->broken_by == 0 && kernel_has_closed(stream->fd))
        stream->broken_by = failure == 0 || failure == EPIPE ? ECONNRESET : failure;
    if (stream->broken_by != 0)
        return SA2A_IO_BROKEN;

    if (failure == 0 || failure == ECONNRESET || failure == EPIPE)
        sa2a_endpoint_peer_gone(ep);
    else
        sa2a_endpoint_fail(ep, failure == ETIMEDOUT ? SA2A_ERR_PEER : SA2A_ERR_SYSTEM,
                           "rank %d lost its connection to rank %d: %s",
                           sa2a_context_rank(sa2a_endpoint_context(ep)), sa2a_endpoint_peer(ep),
                           strerror_r(failure, buffer, sizeof(buffer)));
    return SA2A_IO_FAILED;
}

/* ---- Writing ---- */

/* Returns the offset of the next byte to write. */
static uint64_t write_offset(const sa2a_tcp_stream_t *stream)
{
    return stream->replay.end + stream->written;
}

/* A peer that the system watches is on this host, where no outage comes between. */
static bool holds_packets(const sa2a_tcp_stream_t *stream)
{
    return stream->resumable && !sa2a_endpoint_is_watched(stream->ep);
}

/* This is done as late as can be, so that the receipt is fresh. */
static void fill_prefix(const sa2a_tcp_stream_t *stream, sa2a_packet_t *packet)
{
    sa2a_stream_prefix_t prefix = {(uint16_t)packet->head_len,
                                   sa2a_packet_is_awaited(packet) && holds_packets(stream),
                                   (uint32_t)packet->payload_len, stream->received};
    memcpy(packet->envelope, &prefix, PREFIX);
}

static uint8_t *prefix_of(sa2a_packet_t *packet)
{
    return (uint8_t *)packet + offsetof(sa2a_packet_t, envelope);
}

void sa2a_stream_queue(sa2a_tcp_stream_t *stream, sa2a_packet_t *packet)
{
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

/* Notes that a packet has been written. Returns false if it was written and reported before. */
static bool pass_packet(sa2a_tcp_stream_t *stream, sa2a_packet_t *packet)
{
    if (SA2A_UNLIKELY(stream->replay.end < stream->reported)) {
        sa2a_replay_add(&stream->replay, packet);
        return false;
    }
    if (holds_packets(stream)) {
        sa2a_packet_hold(packet);
        sa2a_replay_add(&stream->replay, packet);
    } else {
        sa2a_replay_skip(&stream->replay, packet);
    }
    stream->reported = stream->replay.end;
    return true;
}

/* Gives the bytes in the socket that the peer's host has not acknowledged, if that is known. */
static bool count_unacknowledged(const sa2a_tcp_stream_t *stream, size_t *len_p)
{
    int len;
    if (stream->fd < 0 || ioctl(stream->fd, SIOCOUTQ, &len) != 0)
        return false;
    *len_p = (size_t)len;
    return true;
}

/* Gives the offset up to which the peer's host has acknowledged the stream, if that is known. */
static bool find_acknowledged(const sa2a_tcp_stream_t *stream, uint64_t *offset_p)
{
    size_t in_socket;
    if (!count_unacknowledged(stream, &in_socket))
        return false;
    *offset_p = sa2a_excess(write_offset(stream), in_socket);
    return true;
}

void sa2a_stream_forget_delivered(sa2a_tcp_stream_t *stream)
{
    uint64_t acknowledged;
    if (stream->replay.memory > 0 && find_acknowledged(stream, &acknowledged))
        sa2a_replay_forget(&stream->replay, acknowledged);
}

bool sa2a_stream_holds_much(const sa2a_tcp_stream_t *stream)
{
    return stream->replay.memory > HELD_UNASKED;
}

static void bound_held_memory(sa2a_tcp_stream_t *stream)
{
    if (SA2A_UNLIKELY(sa2a_stream_holds_much(stream)))
        sa2a_stream_forget_delivered(stream);
}

static void report_written(sa2a_tcp_stream_t *stream, size_t len)
{
    stream->written += len;
    for (sa2a_packet_t *packet; (packet = SA2A_LIST_FIRST(&stream->queue, sa2a_packet_t, node));) {
        if (stream->written < sa2a_stream_len(packet))
            return;
        stream->written -= sa2a_stream_len(packet);
        sa2a_list_remove(&packet->node);
        if (pass_packet(stream, packet))
            sa2a_endpoint_sent(packet, NULL);
    }
}

/* Returns as send() does. */
static ssize_t write_parts(int fd, struct iovec *parts, size_t n_parts)
{
    if (n_parts == 1)
        return send(fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL);
    return sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = n_parts}, MSG_NOSIGNAL);
}

bool sa2a_stream_write_alone(sa2a_tcp_stream_t *stream, sa2a_packet_t *packet)
{
    if (!sa2a_list_empty(&stream->queue))
        return false;
    fill_prefix(stream, packet);
    struct iovec parts[] = {{prefix_of(packet), PREFIX + packet->head_len},
                            {sa2a_unconst(packet->payload), packet->payload_len}};
    ssize_t written = write_parts(stream->fd, parts, packet->payload_len > 0 ? 2 : 1);
    if (SA2A_LIKELY((size_t)written == sa2a_stream_len(packet))) {
        pass_packet(stream, packet);
        bound_held_memory(stream);
        return true;
    }
    if (written < 0)
        judge(stream, errno);
    else
        stream->written = (size_t)written;
    return false;
}

sa2a_io_t sa2a_stream_write(sa2a_tcp_stream_t *stream, size_t turn)
{
    gather_t gather; /* too large to clear for each call */
    gather.skip = stream->written;
    gather.max_len = turn;
    gather.len = gather.n_parts = 0;
    SA2A_LIST_FOREACH (sa2a_packet_t, packet, &stream->queue, node) {
        if (gather.len == turn || gather.n_parts + 2 > MAX_PARTS)
            break;
        if (gather.skip == 0)
            fill_prefix(stream, packet);
        gather_add(&gather, prefix_of(packet), PREFIX + packet->head_len);
        gather_add(&gather, packet->payload, packet->payload_len);
    }
    if (gather.len == 0)
        return SA2A_IO_DONE;

    ssize_t written = write_parts(stream->fd, gather.parts, gather.n_parts);
    if (written < 0)
        return judge(stream, errno);
    report_written(stream, (size_t)written);
    bound_held_memory(stream);
    if (sa2a_list_empty(&stream->queue))
        return SA2A_IO_DONE;
    return (size_t)written < gather.len ? SA2A_IO_BLOCKED : SA2A_IO_MORE;
}

size_t sa2a_stream_undelivered(const sa2a_tcp_stream_t *stream)
{
    size_t in_socket;
    if (!count_unacknowledged(stream, &in_socket))
        return SIZE_MAX;
    size_t queued = 0;
    SA2A_LIST_FOREACH (sa2a_packet_t, packet, &stream->queue, node)
        queued += sa2a_stream_len(packet);
    return in_socket + queued - stream->written;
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
    if (stream->unread > 0)
        return;
    end_payload(stream, NULL);
    if (SA2A_UNLIKELY(stream->owes_receipt))
        sa2a_endpoint_answer(stream->ep);
    stream->owes_receipt = false;
}

/* Reports the packets in bytes that were read ahead. Returns NULL, or what is wrong. */
static const char *decode(sa2a_tcp_stream_t *stream, const uint8_t *bytes, size_t len)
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
            return "a record of an impossible length";
        if (prefix.receipt > write_offset(stream))
            return EXCESSIVE_RECEIPT;
        if (len < PREFIX + prefix.head_len)
            break;
        sa2a_replay_forget(&stream->replay, prefix.receipt);
        stream->owes_receipt = prefix.wants_receipt;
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
    return NULL;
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
    const char *fault = decode(stream, ahead, stream->n_partial + len - placed);
    if (fault != NULL) {
        sa2a_endpoint_reject(stream->ep, fault);
        return SA2A_IO_FAILED;
    }
    return len == direct + room ? SA2A_IO_MORE : SA2A_IO_DONE;
}

static bool count_memory(const sa2a_tcp_stream_t *stream, uint32_t memory[SK_MEMINFO_VARS])
{
    socklen_t len = SK_MEMINFO_VARS * sizeof(*memory);
    return getsockopt(stream->fd, SOL_SOCKET, SO_MEMINFO, memory, &len) == 0;
}

bool sa2a_stream_holds_bulk(const sa2a_tcp_stream_t *stream)
{
    /* The window can close when the buffer is less than half full. */
    uint32_t memory[SK_MEMINFO_VARS];
    return count_memory(stream, memory) && memory[SK_MEMINFO_RMEM_ALLOC] >= BULK_BYTES &&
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

/* ---- A silent peer ---- */

void sa2a_stream_watch_motion(const sa2a_tcp_stream_t *stream, sa2a_tcp_motion_t *motion)
{
    *motion = (sa2a_tcp_motion_t){.written = write_offset(stream)};
    sa2a_stream_has_moved(stream, motion);
}

bool sa2a_stream_has_moved(const sa2a_tcp_stream_t *stream, sa2a_tcp_motion_t *motion)
{
    uint64_t acknowledged;
    uint32_t memory[SK_MEMINFO_VARS];
    if (!find_acknowledged(stream, &acknowledged) || !count_memory(stream, memory))
        return false;
    sa2a_tcp_motion_t last = *motion;
    motion->acknowledged = sa2a_max(last.acknowledged, acknowledged);
    motion->buffered = sa2a_max(last.buffered, memory[SK_MEMINFO_RMEM_ALLOC]);
    return motion->buffered > last.buffered ||
           (motion->acknowledged > last.acknowledged &&
            last.acknowledged + HEARTBEAT_BYTES < motion->written);
}

/* ---- Ending a connection ---- */

void sa2a_stream_suspend(sa2a_tcp_stream_t *stream)
{
    sa2a_tcp_give_up(stream->fd);
    sa2a_close(&stream->fd);
    stream->broken_by = 0;
}

bool sa2a_stream_rewind(sa2a_tcp_stream_t *stream, uint64_t received)
{
    sa2a_replay_t *replay = &stream->replay;
    if (received < replay->start || received > write_offset(stream)) {
        sa2a_endpoint_reject(stream->ep, received < replay->start
                                             ? "a request for bytes that it had acknowledged"
                                             : EXCESSIVE_RECEIPT);
        return false;
    }
    sa2a_replay_forget(replay, received);
    sa2a_replay_rewind(replay, &stream->queue);
    stream->written = (size_t)(received - replay->start);
    return true;
}

void sa2a_stream_close(sa2a_tcp_stream_t *stream)
{
    /* Closing alone would not end the connection while a forked child holds the descriptor. */
    if (stream->fd >= 0)
        shutdown(stream->fd, SHUT_RDWR);
    sa2a_close(&stream->fd);
    end_payload(stream, "the connection was closed");

    sa2a_replay_forget(&stream->replay, stream->replay.end);

    uint64_t offset = stream->replay.end;
    for (sa2a_packet_t *packet; (packet = SA2A_LIST_POP(&stream->queue, sa2a_packet_t, node));) {
        offset += sa2a_stream_len(packet);
        if (offset <= stream->reported)
            sa2a_packet_release(packet);
        else
            sa2a_endpoint_sent(packet, "the connection was closed");
    }
}
