/* A channel carries the packets of one reliable connection, as commands for the verbs core. */
#ifndef SA2A_COMM_VERBS_CHANNEL_H
#define SA2A_COMM_VERBS_CHANNEL_H

#include "comm/transport.h"
#include "comm/verbs/backend.h"

/* One side may have this many payloads announced and not yet written. */
enum { SA2A_CHANNEL_OFFERS = 32 };

/* A channel goes through these in order, may skip any before CLOSING, and is then free again. */
typedef enum sa2a_channel_state {
    SA2A_CHANNEL_FREE,
    SA2A_CHANNEL_CONNECTING, /* the peer has not yet said that it can receive */
    SA2A_CHANNEL_OPEN,
    SA2A_CHANNEL_FAILED, /* the endpoint has been told */
    SA2A_CHANNEL_CLOSING /* the endpoint has disconnected, and the core has not yet closed */
} sa2a_channel_state_t;

/* This holds what ends when the core finishes a transfer. Either may be NULL. */
typedef struct sa2a_transfer {
    sa2a_packet_t *packet;
    sa2a_region_t *temporary;
} sa2a_transfer_t;

/* An offer is a payload that the peer has announced. */
typedef struct sa2a_offer {
    sa2a_recv_t *receive; /* NULL if the endpoint does not want it */
    sa2a_region_t *temporary;
    uint32_t len;
} sa2a_offer_t;

typedef struct sa2a_handshake {
    sa2a_list_t node; /* among those that are retried */
    sa2a_ud_address_t peer;
    uint64_t incarnation;            /* the peer's */
    sa2a_qp_info_t qp_info;          /* this end's; empty if this rank's address has it */
    bool receives_posted;            /* the core has opened the connection */
    bool qp_connected;               /* the peer's QP info has been applied */
    uint64_t waited_ns, retry_at_ns; /* both since the first request */
} sa2a_handshake_t;

/* A channel outlives its connection and serves the next one, because its slots stay posted. Its
 * arrays are rings, which are indexed by counts that run freely. */
typedef struct sa2a_channel {
    sa2a_conn_t conn;
    sa2a_backend_t *backend;
    sa2a_list_t node; /* among those that may have commands for the core */
    sa2a_channel_state_t state;
    uint16_t id;     /* the core's number for it */
    bool core_stale; /* the core has yet to be told that it is connecting, or closing */
    sa2a_handshake_t handshake;

    sa2a_list_t queued;    /* packets whose head has not been sent */
    sa2a_list_t announced; /* then, if they have a payload, until the peer says where it goes */
    sa2a_list_t placed;    /* then until there is room to write it */
    uint32_t n_unwritten;  /* the packets in those last two */
    uint32_t n_placed, n_written;
    sa2a_region_t *imports[SA2A_CHANNEL_OFFERS]; /* for each of `placed`, or NULL */
    uint32_t n_submitted, n_finished;
    sa2a_transfer_t transfers[SA2A_CORE_BACKLOG];
    uint32_t n_offered, n_answered, n_received;
    sa2a_offer_t offers[SA2A_CHANNEL_OFFERS];

    sa2a_region_t *region;
    struct {
        uint8_t in[SA2A_CORE_WINDOW][SA2A_CORE_SLOT_BYTES];   /* filled by any neighbour */
        uint8_t out[SA2A_CORE_BACKLOG][SA2A_CORE_SLOT_BYTES]; /* one for each transfer */
    } slots;
} sa2a_channel_t;

sa2a_status_t sa2a_channel_create(sa2a_backend_t *backend, uint16_t id, sa2a_channel_t **channel_p);
void sa2a_channel_destroy(sa2a_channel_t *channel);

static inline sa2a_channel_t *sa2a_channel_of(sa2a_conn_t *conn)
{
    return SA2A_CONTAINER_OF(conn, sa2a_channel_t, conn);
}

/* Returns whether the peer's messages are still wanted. */
static inline bool sa2a_channel_live(const sa2a_channel_t *channel)
{
    return channel->state == SA2A_CHANNEL_CONNECTING || channel->state == SA2A_CHANNEL_OPEN;
}

/* Submits the channel's commands to the core. Returns false if the command ring filled up first. */
bool sa2a_channel_feed(sa2a_channel_t *channel);

void sa2a_channel_receive(sa2a_channel_t *channel, const uint8_t *message, size_t len);

/* Ends the oldest `count` transfers. `failure` is NULL, or says why they were not delivered. */
void sa2a_channel_finish(sa2a_channel_t *channel, uint32_t count, const char *failure);

/* These fail the endpoint: with the thread's last error, or with a fault that the core has
 * reported. */
void sa2a_channel_fail(sa2a_channel_t *channel);
void sa2a_channel_fault(sa2a_channel_t *channel, sa2a_core_fault_t fault, uint32_t code);

/* Destroys the queue pair, fails all that was unfinished, and leaves the channel free. */
void sa2a_channel_reset(sa2a_channel_t *channel);

#endif
