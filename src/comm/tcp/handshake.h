/* How a TCP connection between two ranks comes about.
 *
 *     listener -> dialer    greeting   the token of the address that was dialled
 *     dialer -> listener    hello      who is calling, and the secret of the listener's address
 *     listener -> dialer    verdict    after which both ends send packets
 *
 * The listener speaks first, so the dialer shows the secret to nobody else. Until a verdict has
 * accepted it, a connection carries nothing, and the dialer can simply try again. After its hello
 * it must await the verdict, since the listener may have accepted.
 *
 * The hello and an accepting verdict give each end's position, so that a new connection can resume
 * the stream of one that the kernel has given up. */
#ifndef SA2A_COMM_TCP_HANDSHAKE_H
#define SA2A_COMM_TCP_HANDSHAKE_H

#include "comm/tcp/interfaces.h"
#include "comm/transport.h"
#include "util/error.h"

#define SA2A_TCP_MAGIC UINT32_C(0x74326173) /* "sa2t" */

typedef enum sa2a_tcp_verdict {
    SA2A_TCP_ACCEPTED = 1,
    SA2A_TCP_CROSSED,     /* both ranks dialled, and the other connection is kept */
    SA2A_TCP_UNKNOWN,     /* the listener does not have the dialer's address yet */
    SA2A_TCP_EXHAUSTED,   /* the listener is out of descriptors or memory */
    SA2A_TCP_PEER_FAILED, /* the listener takes the dialer for failed */
    SA2A_TCP_CLOSED       /* the listener is closing its communicator */
} sa2a_tcp_verdict_t;

/* Where a rank stands in its stream with the peer. */
typedef struct sa2a_tcp_position {
    uint64_t received;   /* bytes, over all connections */
    uint64_t generation; /* of its last open connection; 0 before the first */
} sa2a_tcp_position_t;

/* A greeting or a verdict. A greeting that does not accept is the last word. */
typedef struct sa2a_tcp_reply {
    uint32_t magic;
    uint32_t verdict;
    uint64_t token;
    sa2a_tcp_position_t position; /* zeroes, but in a verdict that accepts */
} sa2a_tcp_reply_t;

typedef struct sa2a_tcp_hello {
    uint32_t magic;
    uint32_t rank;
    uint64_t incarnation;
    sa2a_secret_t secret;
    sa2a_tcp_position_t position;
} sa2a_tcp_hello_t;

/* ---- The listener ---- */

typedef struct sa2a_listener sa2a_listener_t;

/* Decides on a rank that has shown the secret. After SA2A_TCP_ACCEPTED it owns `fd`, and writes to
 * it only from a later task or poll, so that the verdict goes first. It then also fills `own`. */
typedef sa2a_tcp_verdict_t sa2a_accept_fn(void *arg, const sa2a_tcp_hello_t *hello, int fd,
                                          sa2a_tcp_position_t *own);

/* Listens at `own`, which outlives the listener, and fills in its ports. */
sa2a_status_t sa2a_listener_create(sa2a_context_t *ctx, sa2a_tcp_addresses_t *own,
                                   sa2a_accept_fn *accept, void *arg, sa2a_listener_t **listener_p);
void sa2a_listener_destroy(sa2a_listener_t *listener);

/* ---- The dialer ---- */

typedef struct sa2a_dialer sa2a_dialer_t;

/* Takes the accepted connection, or -1 from a probe. It destroys the dialer. */
typedef void sa2a_dialed_fn(void *arg, int fd, const sa2a_tcp_position_t *peers);

typedef enum sa2a_dial {
    SA2A_DIAL_CONNECT,
    SA2A_DIAL_AFTER_RESET, /* the peer has gone as soon as its host refuses */
    SA2A_DIAL_PROBE /* stops at the greeting, which shows that the peer's process is running */
} sa2a_dial_t;

/* Dials `addresses` until the peer accepts or the endpoint fails. A probe never fails it. */
sa2a_status_t sa2a_dialer_create(sa2a_endpoint_t *ep, const sa2a_tcp_addresses_t *addresses,
                                 sa2a_dial_t purpose, sa2a_tcp_position_t own,
                                 sa2a_dialed_fn *dialed, void *arg, sa2a_dialer_t **dialer_p);

/* Destroys `*dialer_p` unless it is NULL, and leaves it so. */
void sa2a_dialer_destroy(sa2a_dialer_t **dialer_p);

/* Whether a hello awaits its verdict. */
bool sa2a_dialer_has_said_hello(const sa2a_dialer_t *dialer);

/* Adds to `error` what each address has answered, and what to set. */
void sa2a_dialer_explain(const sa2a_dialer_t *dialer, sa2a_error_t *error);

/* ---- Sockets ---- */

/* Reads more of a message of `len` bytes, of which `*got_p` have come, and nothing beyond it.
 * Returns 0 once it is whole, EAGAIN until then, or the error, with ECONNRESET for an end. */
static inline int sa2a_tcp_read_message(int fd, void *message, size_t len, size_t *got_p)
{
    ssize_t got = recv(fd, (char *)message + *got_p, len - *got_p, 0);
    if (got <= 0)
        return got == 0 ? ECONNRESET : errno;
    *got_p += (size_t)got;
    return *got_p == len ? 0 : EAGAIN;
}

#endif
