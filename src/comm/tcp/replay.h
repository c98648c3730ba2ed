/* The packets that a stream has written and the peer's host may not have acknowledged. They are
 * held with their payloads where they are, so that a new connection can send what the peer lacks.
 */
#ifndef SA2A_COMM_TCP_REPLAY_H
#define SA2A_COMM_TCP_REPLAY_H

#include "comm/tcp/prefix.h"

/* Each offset counts the stream's bytes from its start, over all its connections. */
typedef struct sa2a_replay {
    sa2a_list_t packets; /* oldest first */
    uint64_t start, end; /* of those */
    size_t memory;       /* that they hold, with a block counted once for each of its packets */
} sa2a_replay_t;

void sa2a_replay_init(sa2a_replay_t *replay);

/* Adds the stream's next packet, which is in no list, and takes over a hold on it. */
void sa2a_replay_add(sa2a_replay_t *replay, sa2a_packet_t *packet);

/* Counts the stream's next packet without holding it, and releases those before it. */
void sa2a_replay_skip(sa2a_replay_t *replay, const sa2a_packet_t *packet);

/* Releases the packets that end by `offset`. */
void sa2a_replay_forget(sa2a_replay_t *replay, uint64_t offset);

/* Moves the packets, with their holds, to the front of `queue`. */
void sa2a_replay_rewind(sa2a_replay_t *replay, sa2a_list_t *queue);

#endif
