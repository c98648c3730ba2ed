/* A copy of the bytes that a stream has written and the peer's host has not acknowledged. If the
 * kernel gives the connection up, a new one sends again what the peer lacks. */
#ifndef SA2A_COMM_TCP_REPLAY_H
#define SA2A_COMM_TCP_REPLAY_H

#include "util/container.h"

#include <sys/uio.h>

/* Each offset counts the stream's bytes from its start, over all its connections. */
typedef struct sa2a_replay {
    sa2a_list_t segments; /* one for each write, oldest first */
    uint64_t start, end;  /* of the copy */
    uint64_t next;        /* the first byte that the present socket has not taken */
} sa2a_replay_t;

void sa2a_replay_init(sa2a_replay_t *replay);

/* Forgets the copy, but not the length of the stream. */
void sa2a_replay_clear(sa2a_replay_t *replay);

/* Adds the first `len` bytes of `parts`, which the socket `fd` has just taken, and forgets what it
 * has delivered. Without memory it forgets everything, so a later rewind may fail. */
void sa2a_replay_keep(sa2a_replay_t *replay, int fd, const struct iovec *parts, size_t len);

/* Prepares to send again from `offset`. Returns false if the copy does not reach there. */
bool sa2a_replay_rewind(sa2a_replay_t *replay, uint64_t offset);

/* Returns how many bytes are still to be sent again. */
static inline size_t sa2a_replay_backlog(const sa2a_replay_t *replay)
{
    return (size_t)(replay->end - replay->next);
}

/* Sends some of the backlog, which must not be empty. Returns as send() does. */
ssize_t sa2a_replay_send(sa2a_replay_t *replay, int fd);

#endif
