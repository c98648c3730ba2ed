/* Packets on a connected socket. Payloads are written from where they are, and read to where the
 * endpoint wants them. */
#ifndef SA2A_COMM_TCP_STREAM_H
#define SA2A_COMM_TCP_STREAM_H

#include "comm/tcp/replay.h"
#include "comm/transport.h"

typedef struct sa2a_tcp_stream {
    sa2a_endpoint_t *ep;
    int fd;         /* -1 while there is no connection; packets can be queued even then */
    bool resumable; /* it outlives a connection that ends */
    int broken_by;  /* then an errno value, which is ECONNRESET if the other host ended it; or 0 */

    sa2a_list_t queue;
    size_t written;       /* of the first packet, with its prefix */
    sa2a_replay_t replay; /* what is held of the packets before that one */
    uint64_t reported;    /* the offset up to which packets have been reported sent */

    uint64_t received;    /* bytes */
    sa2a_recv_t *receive; /* of the payload that is being read; NULL if that is dropped */
    uint8_t *place;       /* for its next byte, or NULL */
    size_t unread;        /* of that payload */
    bool owes_receipt;    /* once that is read */
    size_t n_partial;
    uint8_t partial[sizeof(sa2a_stream_prefix_t) + SA2A_HEAD_MAX]; /* a head that is incomplete */
} sa2a_tcp_stream_t;

typedef enum sa2a_io {
    SA2A_IO_DONE,    /* some bytes moved; after a write, no more are queued */
    SA2A_IO_MORE,    /* the turn is over, and there may be more to do */
    SA2A_IO_BLOCKED, /* the socket is empty, or full */
    SA2A_IO_BROKEN,  /* the connection is over, and the stream can resume on another */
    SA2A_IO_FAILED   /* the endpoint has been failed */
} sa2a_io_t;

void sa2a_stream_init(sa2a_tcp_stream_t *stream, sa2a_endpoint_t *ep);
void sa2a_stream_queue(sa2a_tcp_stream_t *stream, sa2a_packet_t *packet);

/* Says whether the last packet in the queue takes long to copy. */
bool sa2a_stream_has_bulk(sa2a_tcp_stream_t *stream);

/* Says whether much is waiting in the socket, and the peer still has room to send more. */
bool sa2a_stream_holds_bulk(const sa2a_tcp_stream_t *stream);

/* Each makes one turn's system calls, and reports the packets that this completes to the
 * endpoint. A write takes up to `turn` bytes. After that many, a read ends with the payload that it
 * has begun. */
sa2a_io_t sa2a_stream_write(sa2a_tcp_stream_t *stream, size_t turn);
sa2a_io_t sa2a_stream_read(sa2a_tcp_stream_t *stream, size_t turn);

/* Returns true if nothing is queued and the socket takes the whole packet, which is not reported.
 * Otherwise the packet must be queued next, since a part may have been written. */
bool sa2a_stream_write_alone(sa2a_tcp_stream_t *stream, sa2a_packet_t *packet);

/* Releases the held packets that the peer's host has acknowledged. */
void sa2a_stream_forget_delivered(sa2a_tcp_stream_t *stream);

/* Says whether so much is held that the system call which that takes is worth making. */
bool sa2a_stream_holds_much(const sa2a_tcp_stream_t *stream);

/* The most bytes that can have yet to reach the peer's host. */
size_t sa2a_stream_undelivered(const sa2a_tcp_stream_t *stream);

/* What the kernel has done for a stream while its peer is silent. */
typedef struct sa2a_tcp_motion {
    uint64_t written;      /* the offset that had been written as the silence began */
    uint64_t acknowledged; /* by the peer's host */
    size_t buffered;       /* the memory of what has arrived and cannot be read yet */
} sa2a_tcp_motion_t;

/* On a congested link, a lost packet can hold up all that follows for several long round trips.
 * After the first of these calls, the second says whether the stream has moved all the same since
 * the last. A peer that has stopped can make that true only for as long as earlier data lasts. */
void sa2a_stream_watch_motion(const sa2a_tcp_stream_t *stream, sa2a_tcp_motion_t *motion);
bool sa2a_stream_has_moved(const sa2a_tcp_stream_t *stream, sa2a_tcp_motion_t *motion);

/* The first resets the socket, which must have been read to its end. The second sends again from
 * the first byte that the peer has not `received`, or fails the endpoint and returns false. */
void sa2a_stream_suspend(sa2a_tcp_stream_t *stream);
bool sa2a_stream_rewind(sa2a_tcp_stream_t *stream, uint64_t received);

/* Closes the socket, and reports what was unfinished as lost. */
void sa2a_stream_close(sa2a_tcp_stream_t *stream);

#endif
