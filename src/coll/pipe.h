/* A pipe carries one message in each round of a plan, from one rank to another.
 *
 * Where the two ranks share memory, each lends the other a block for the pipe's whole life. The
 * writer's block has a slot for each round that it may be ahead, which the reader polls. The
 * reader's block says how many rounds it has released. A round then needs no record at all.
 * Otherwise, and for a message that is too long for its slot, messages and credits are records.
 *
 * A pipe calls nobody: its plan polls it. The caller holds the engine's lock, except where
 * noted. */
#ifndef SA2A_COLL_PIPE_H
#define SA2A_COLL_PIPE_H

#include "coll/edge.h"

#include <sa2a/plan.h>

enum { SA2A_PIPE_DEPTH_MAX = 8 };

/* What the pipes of a rank share. */
typedef struct sa2a_pipes {
    sa2a_table_t by_id;
    uint64_t last_id; /* an id is never reused, so a late record finds no pipe */
} sa2a_pipes_t;

/* An edge of a plan has a direct pipe, or else its message travels in a bundle with others, on
 * three legs: to a carrier on its host, to a carrier on the destination's, and to the
 * destination. A source that is its own carrier starts on the second. */
typedef enum sa2a_leg {
    SA2A_LEG_DIRECT,
    SA2A_LEG_GATHER,
    SA2A_LEG_TRUNK,
    SA2A_LEG_SCATTER,
    SA2A_LEGS
} sa2a_leg_t;

/* Each end's block starts with this. Processors fetch cache lines in pairs. */
typedef struct sa2a_pipe_flags {
    _Alignas(2 *
             SA2A_CACHE_LINE) _Atomic uint64_t sleeping; /* a count that is odd during a sleep */
    _Alignas(2 * SA2A_CACHE_LINE) _Atomic uint64_t released; /* rounds; only a reader sets it */
} sa2a_pipe_flags_t;

typedef struct sa2a_slot {
    _Atomic uint64_t round; /* rounds are numbered from 1 */
    _Atomic uint64_t len;
    uint8_t data[];
} sa2a_slot_t;

/* A message, and the block that holds it unless it is in a slot or is empty. */
typedef struct sa2a_payload {
    sa2a_block_t *block;
    uint8_t *data;
    size_t len;
    size_t room; /* while it is being written */
} sa2a_payload_t;

typedef struct sa2a_pipe {
    uint64_t round; /* the last that the writer has sent, or that the reader has released */
    uint8_t *slots; /* NULL unless the reader polls */
    size_t stride;
    size_t usual_len;
    unsigned depth;  /* how many rounds the writer may be ahead; a power of two */
    uint64_t credit; /* the rounds released, as the writer last heard or the reader last told */
    sa2a_pipe_flags_t *own_flags, *peer_flags;
    uint64_t sleep_ended;   /* the peer's sleep from which it was last woken */
    sa2a_payload_t message; /* the one that the writer is filling */
    sa2a_endpoint_t *ep;
    sa2a_error_t *cause;  /* why the peer has ended the pipe, or NULL */
    uint64_t seen_at_end; /* the round that the reader had found in its slot by then, or 0 */
    sa2a_flow_t flow;

    bool writes, connected;
    unsigned n_slots; /* in the writer's block */
    sa2a_leg_t leg;
    unsigned step;                  /* of the set-up that opened it */
    size_t n_edges;                 /* that share it */
    size_t n_bundled;               /* those whose messages are in the next bundle */
    sa2a_list_t node, awaited_node; /* for its plan to use */
    int peer;
    uint64_t id, peer_id; /* the second is 0 until it is known */
    sa2a_entry_t entry;
    sa2a_rank_t *rank;
    sa2a_completion_t replies; /* the credits and wake-ups that have not left */
    uint64_t credit_sent;      /* the last credit that is known to have left */
    sa2a_block_t *own_block, *peer_block;
    sa2a_payload_t received[SA2A_PIPE_DEPTH_MAX]; /* by round: those that came as records */
} sa2a_pipe_t;

/* The writer's end is opened first, with a `peer_id` of 0. Its plan takes its id to the reader,
 * whose end then connects the two. */
sa2a_status_t sa2a_pipe_open(sa2a_pipes_t *all, sa2a_rank_t *rank, int peer, uint64_t peer_id,
                             size_t usual_len, sa2a_pipe_t **pipe_p);

/* Tells the peer that no more rounds follow. What has been received stays until it is freed. */
void sa2a_pipe_end(sa2a_pipe_t *pipe, const sa2a_error_t *cause);
void sa2a_pipe_free(sa2a_pipes_t *all, sa2a_pipe_t *pipe);

/* Handles a PIPE record. Returns NULL, or a protocol error. */
const char *sa2a_pipes_handle(sa2a_pipes_t *all, sa2a_endpoint_t *ep, const sa2a_record_t *record,
                              const sa2a_body_t *body);

/* Returns the reason why the peer will take no more part, or NULL. */
static inline const sa2a_error_t *sa2a_pipe_cause(const sa2a_pipe_t *pipe)
{
    if (pipe->cause == NULL && sa2a_endpoint_is_down(pipe->ep))
        return sa2a_endpoint_error(pipe->ep);
    return pipe->cause;
}

/* Returns the slot of the next round. */
static inline sa2a_slot_t *sa2a_pipe_slot(const sa2a_pipe_t *pipe)
{
    return (void *)(pipe->slots + (pipe->round & (pipe->depth - 1)) * pipe->stride);
}

/* ---- Writing ---- */

/* Says whether the last message has left and the next may be written. That is also so if the reader
 * has gone, since it needs nothing more in this round. Sending the next must then fail. */
bool sa2a_pipe_is_ready(sa2a_pipe_t *pipe);

/* These start taking the next slot back from the reader's cache: as much as a bundle usually fills,
 * or the rest of a message of `len` bytes whose first line was claimed with its room. The second
 * needs no lock. */
void sa2a_pipe_claim_bundle(const sa2a_pipe_t *pipe);
void sa2a_pipe_claim_message(const sa2a_pipe_t *pipe, size_t len);

/* Moves `message` to a new block of `room` bytes. */
sa2a_status_t sa2a_payload_grow(sa2a_payload_t *message, sa2a_rank_t *rank, size_t room);

/* Lets the reader see the message if it is in a slot. This needs no lock. */
static inline void sa2a_pipe_publish(sa2a_pipe_t *pipe)
{
    if (pipe->slots == NULL || pipe->message.block != NULL)
        return;
    sa2a_slot_t *slot = sa2a_pipe_slot(pipe);
    atomic_store_explicit(&slot->len, pipe->message.len, memory_order_relaxed);
    /* Release: the message is written before its round shows. */
    atomic_store_explicit(&slot->round, pipe->round + 1, memory_order_release);
}

/* Says whether the reader had the next message before it ended the pipe. It can, since a message is
 * published before the lock is taken to send it. */
static inline bool sa2a_pipe_was_seen(const sa2a_pipe_t *pipe)
{
    return pipe->slots != NULL && pipe->message.block == NULL &&
           pipe->seen_at_end == pipe->round + 1;
}

/* Follows publishing. It sends the message unless that was enough, and begins an empty one. */
sa2a_status_t sa2a_pipe_send(sa2a_pipe_t *pipe);

/* ---- Reading ---- */

/* Starts fetching what a short message would take up in the slot of `round`. This needs no lock. */
static inline void sa2a_pipe_prefetch(const sa2a_pipe_t *pipe, uint64_t round)
{
    if (pipe->slots == NULL)
        return;
    const uint8_t *slot = pipe->slots + ((round - 1) & (pipe->depth - 1)) * pipe->stride;
    __builtin_prefetch(slot);
    __builtin_prefetch(slot + SA2A_CACHE_LINE);
}

/* Says whether the next round's message is in its slot, and if so starts fetching it. */
bool sa2a_pipe_look(const sa2a_pipe_t *pipe);

/* Gives the next round's message if it has come, and counts it. */
bool sa2a_pipe_receive(sa2a_pipe_t *pipe, sa2a_payload_t *message);

/* Gives that message back, and moves on to the next round. */
void sa2a_pipe_release(sa2a_pipe_t *pipe);

/* Sends the writer a credit, if one is due. This is called once between two releases. */
void sa2a_pipe_grant(sa2a_pipe_t *pipe);

/* ---- Sleeping. One end sets its flag and then polls; the other publishes or releases and then
 * calls sa2a_pipe_wake_peer(). With a fence between the two steps, one sees the other. ---- */

void sa2a_pipe_set_sleeping(sa2a_pipe_t *pipe, bool sleeping);
void sa2a_pipe_wake_peer(sa2a_pipe_t *pipe);

/* Says whether the peer needs a wake-up or a credit that has not left, in order to finish this
 * round. One that it does not need can be stuck behind the full ring of a peer that makes no more
 * calls. */
bool sa2a_pipe_owes_reply(const sa2a_pipe_t *pipe);

#endif
