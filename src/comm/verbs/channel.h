/* The host's half of the transport: a channel to each neighbour, and what its parts share. */
#ifndef SA2A_COMM_VERBS_CHANNEL_H
#define SA2A_COMM_VERBS_CHANNEL_H

#include "comm/net.h"
#include "comm/verbs/card.h"

/* How many payloads one side may have announced and not yet written. */
enum { SA2A_CHANNEL_OFFERS = 32 };

typedef enum sa2a_channel_state {
    SA2A_CHANNEL_FREE,
    SA2A_CHANNEL_GREETING, /* the peer has yet to say that it can receive */
    SA2A_CHANNEL_OPEN,
    SA2A_CHANNEL_FAILED, /* the link has been told */
    SA2A_CHANNEL_CLOSING /* the link has let go, and the core has yet to */
} sa2a_channel_state_t;

/* What ends when the core finishes a transfer. Either may be NULL. */
typedef struct sa2a_transfer {
    sa2a_packet_t *packet;
    sa2a_region_t *temporary;
} sa2a_transfer_t;

/* A payload that the peer has announced. */
typedef struct sa2a_offer {
    sa2a_landing_t *landing; /* NULL if the link has no use for it */
    sa2a_region_t *temporary;
    uint32_t len;
} sa2a_offer_t;

/* A channel's traffic. The arrays are rings, and the counts run freely. */
typedef struct sa2a_traffic {
    sa2a_list_t queued;    /* packets whose head has yet to go */
    sa2a_list_t announced; /* then, with a payload, until the peer says where it goes */
    sa2a_list_t placed;    /* then until there is room to write it */
    uint32_t n_unwritten;  /* the packets in those two */

    uint32_t n_placed, n_written;
    sa2a_region_t *imports[SA2A_CHANNEL_OFFERS]; /* for each of `placed`, or NULL */

    uint32_t n_submitted, n_finished;
    sa2a_transfer_t transfers[SA2A_CORE_BACKLOG];

    uint32_t n_offered, n_answered, n_landed;
    sa2a_offer_t offers[SA2A_CHANNEL_OFFERS];
} sa2a_traffic_t;

/* The transport's part of a rank's address. On the DPA, a ticket for each rank may follow. */
typedef struct sa2a_verbs_address {
    sa2a_mailbox_address_t mailbox;
    uint32_t on_dpa;
} sa2a_verbs_address_t;

typedef struct sa2a_handshake {
    sa2a_list_t node; /* among those that are still greeting */
    sa2a_mailbox_address_t peer;
    uint64_t incarnation; /* the peer's */
    sa2a_ticket_t ticket; /* this end's; empty if its address has it */
    bool stocked;         /* the core has receives posted for the peer */
    bool joined;          /* this end's queue pair knows the peer's */
    uint64_t waited_ns;
    uint64_t retry_at_ns; /* on the scale of `waited_ns` */
} sa2a_handshake_t;

/* A channel outlives its connection and serves the next one, because its slots stay posted. */
typedef struct sa2a_channel {
    sa2a_conn_t conn;
    sa2a_list_t node; /* among those that may have commands for the core */
    sa2a_channel_state_t state;
    uint16_t id; /* the core's number for it */
    bool open_due, close_due;
    sa2a_handshake_t handshake;
    sa2a_traffic_t traffic;

    sa2a_region_t *region;
    struct {
        uint8_t in[SA2A_CORE_WINDOW][SA2A_CORE_SLOT_BYTES];   /* filled by any neighbour */
        uint8_t out[SA2A_CORE_BACKLOG][SA2A_CORE_SLOT_BYTES]; /* one for each transfer */
    } slots;
} sa2a_channel_t;

typedef struct sa2a_verbs {
    sa2a_port_t port;
    sa2a_hca_t hca;
    sa2a_mailbox_t mailbox;
    sa2a_card_t *card;
    sa2a_poller_t poller;
    sa2a_watch_t mailbox_watch, card_watch;
    sa2a_timer_t retry, checkup;
    sa2a_list_t greeting; /* channels, by `handshake.node` */
    sa2a_list_t woken;    /* channels */
    uint32_t n_channels;
    sa2a_channel_t *channels[SA2A_CORE_MAX_CONNS];
    uint32_t n_tickets; /* the job's size, or 0 */
    sa2a_verbs_address_t address;
    sa2a_ticket_t tickets[]; /* of the card's spares, by peer */
} sa2a_verbs_t;

static_assert(offsetof(sa2a_verbs_t, tickets) ==
                  offsetof(sa2a_verbs_t, address) + sizeof(sa2a_verbs_address_t),
              "the tickets continue the address");

static inline size_t sa2a_verbs_address_len(uint32_t n_tickets)
{
    return sizeof(sa2a_verbs_address_t) + n_tickets * sizeof(sa2a_ticket_t);
}

static inline sa2a_verbs_t *sa2a_verbs_of(sa2a_port_t *port)
{
    return SA2A_CONTAINER_OF(port, sa2a_verbs_t, port);
}

static inline sa2a_channel_t *sa2a_channel_of(sa2a_conn_t *conn)
{
    return SA2A_CONTAINER_OF(conn, sa2a_channel_t, conn);
}

static inline sa2a_card_t *sa2a_card_of(sa2a_channel_t *channel)
{
    return sa2a_verbs_of(channel->conn.port)->card;
}

/* Whether what the peer sends is still wanted. */
static inline bool sa2a_channel_live(const sa2a_channel_t *channel)
{
    return channel->state == SA2A_CHANNEL_GREETING || channel->state == SA2A_CHANNEL_OPEN;
}

/* Has the next pass or flush look at what the channel can give the core. */
static inline void sa2a_channel_wake(sa2a_channel_t *channel)
{
    sa2a_list_enlist(&sa2a_verbs_of(channel->conn.port)->woken, &channel->node);
}

/* channel.c */
sa2a_status_t sa2a_channel_connect(sa2a_port_t *port, sa2a_link_t *link,
                                   const sa2a_address_t *address, sa2a_conn_t **conn_p);
void sa2a_channel_disconnect(sa2a_conn_t *conn);

/* Gives the core what the channel has for it. False if the command ring filled up first. */
bool sa2a_channel_feed(sa2a_channel_t *channel);

/* The command ring has room for one. */
void sa2a_channel_handle(sa2a_channel_t *channel, const sa2a_core_event_t *event);

/* Fails the link with the thread's last error. */
void sa2a_channel_fail(sa2a_channel_t *channel);

/* Ends the queue pair, reports all that was unfinished, and leaves the channel free. */
void sa2a_channel_vacate(sa2a_channel_t *channel);

/* handshake.c */
void sa2a_handshake_init(sa2a_verbs_t *verbs); /* also fills `mailbox_watch` */
void sa2a_handshake_begin(sa2a_channel_t *channel);
void sa2a_handshake_hang_up(sa2a_channel_t *channel);

/* Reads the transport's part of a peer's address, which was checked for all but that. */
sa2a_status_t sa2a_handshake_parse(const sa2a_verbs_t *verbs, const sa2a_address_t *address,
                                   sa2a_mailbox_address_t *peer_p);

/* traffic.c */
void sa2a_traffic_init(sa2a_traffic_t *traffic);

/* Submits up to two commands, for which the ring has room. False if there is nothing to submit. */
bool sa2a_traffic_submit(sa2a_channel_t *channel);

/* Returns NULL, or what is wrong with the message. */
const char *sa2a_traffic_receive(sa2a_channel_t *channel, const uint8_t *message, size_t len);

/* Ends the oldest `count` transfers. `failure` is NULL, or says why they came to nothing. */
void sa2a_traffic_finish(sa2a_traffic_t *traffic, uint32_t count, const char *failure);
void sa2a_traffic_abandon(sa2a_traffic_t *traffic);

#endif
