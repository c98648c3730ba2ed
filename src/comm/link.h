/* A link is an ordered, reliable stream of records each way between this rank and one peer. It
 * chooses how each body travels: inside the record, as a loan of a shared slab, or through the
 * transport in pieces. Sending never calls back: a record goes straight into a ring or into a
 * queue, and the link's service task does the rest. */
#ifndef SA2A_COMM_LINK_H
#define SA2A_COMM_LINK_H

#include "comm/transport.h"
#include "util/container.h"

/* A record and its body, on their way out. */
typedef struct sa2a_message {
    sa2a_list_t node;
    sa2a_record_t record;
    sa2a_block_t *block; /* keeps `data` alive */
    const uint8_t *data;
    size_t len;
    uint64_t charge; /* the sender's; it comes back in `sent` */

    struct sa2a_flow *flow;   /* these two are NULL once nobody waits for it */
    struct sa2a_tally *tally; /* only a control record has one */
    sa2a_list_t tally_node;
    bool staged;   /* the body is a host copy of device memory */
    bool roomy;    /* it has SA2A_INLINE_MAX bytes of `own_body` */
    size_t offset; /* how much has gone to the transport */
    uint32_t token;
    unsigned refs;
    _Alignas(max_align_t) uint8_t own_body[];
} sa2a_message_t;

/* A queue of messages that keep their order. A link serves its flows in turn, a piece at a time,
 * so none waits behind another's large body. */
typedef struct sa2a_flow {
    sa2a_list_t node;
    sa2a_list_t queue;
    sa2a_list_t in_flight;
    sa2a_link_t *link;
    void (*sent)(struct sa2a_flow *flow, uint64_t charge);
    uint64_t wide_bytes_at_end; /* the link's, with the last payload */
    uint32_t pending;           /* messages in those two lists */
    bool broken;                /* one was lost with the link */
    bool spoiled;               /* the GPU failed to produce the next; `sent` is called to say so */
    bool ended;                 /* a record with SA2A_FLAG_END has gone */
    bool wants_ack;             /* which also had SA2A_FLAG_WANT_ACK */
} sa2a_flow_t;

/* Keeps track of control records, on any links, until they have left or are lost. */
typedef struct sa2a_tally {
    sa2a_list_t unsent;
    void (*sent)(struct sa2a_tally *tally);
} sa2a_tally_t;

typedef enum sa2a_link_state {
    SA2A_LINK_OPEN,
    SA2A_LINK_LEAVING, /* the peer said goodbye; packets in flight are finishing */
    SA2A_LINK_DYING,   /* it failed; what has arrived is being drained */
    SA2A_LINK_DOWN     /* the layer above has been told */
} sa2a_link_state_t;

/* This rank's slabs as the peer knows them, and the peer's as mapped here. */
typedef struct sa2a_sharing {
    sa2a_list_t exports; /* most recently used first */
    sa2a_list_t imports; /* likewise */
    struct sa2a_loan *loans;
    uint32_t n_loans;
    uint32_t first_free_loan;
} sa2a_sharing_t;

struct sa2a_link {
    sa2a_entry_t entry;
    sa2a_list_t node;
    sa2a_list_t woken_node;
    sa2a_net_t *net;
    int peer;
    sa2a_link_state_t state;
    uint64_t peer_memory_limit;

    sa2a_conn_t *local; /* NULL unless the peer is another process on this host */
    sa2a_conn_t *wide;  /* made on first need */
    sa2a_reach_t reach;
    bool started;  /* the address is known, and connecting has begun */
    bool answered; /* the peer knows this rank, so records may go */
    bool watched;  /* its death will be reported, so it needs no heartbeat */
    bool lends;    /* pool blocks can travel as loans */
    bool deaf;     /* nothing more from the peer is to be handled */
    bool broken;   /* the connections are to be dropped */
    bool departed; /* the peer said goodbye: it has not failed */
    bool said_goodbye;
    bool goodbye_settled;
    bool farewell_due;
    bool wide_due; /* `wide` is to be made, though nothing may need sending */
    bool ping_due, pong_due;
    uint64_t silent_ns;    /* since the peer was last heard */
    uint64_t idle_ns;      /* since this rank last sent to it */
    uint64_t sent_at_tick; /* the count of messages sent, at the last heartbeat tick */

    uint64_t next_seq_out;
    sa2a_list_t control; /* messages that go before any flow's */
    sa2a_list_t control_in_flight;
    sa2a_list_t flows;
    sa2a_list_t flows_set_aside; /* until a slab is mapped, or a stream has written a block */
    sa2a_list_t packets;
    size_t packets_in_flight;
    size_t bytes_in_flight;
    uint64_t wide_bytes;      /* all that the transport has taken */
    uint64_t confirmed_bytes; /* those that an acknowledgement shows to have arrived */
    uint32_t last_token;

    uint64_t next_seq_in;
    sa2a_list_t arrivals; /* by sequence number */
    sa2a_list_t assemblies;

    sa2a_sharing_t sharing;
    sa2a_peer_counters_t counters;

    /* The layer above keeps these: early streaming bytes sent, those received and not yet refunded,
     * and those of them that it owes a refund of. */
    uint64_t allowance_used;
    uint64_t allowance_lent;
    uint64_t allowance_owed;

    sa2a_error_t error; /* why it is not open */
};

/* Makes a message, which takes a reference to `block`. NULL if there is no memory. */
sa2a_message_t *sa2a_message_create(sa2a_net_t *net, sa2a_block_t *block, const uint8_t *data,
                                    size_t len);

/* Makes one whose body is empty, and will be written in `own_body`. */
sa2a_message_t *sa2a_message_create_roomy(sa2a_net_t *net);

/* Frees a message that was never given to a flow. */
void sa2a_message_discard(sa2a_net_t *net, sa2a_message_t *message);

/* `sent` is called as each queued message is done with. */
void sa2a_flow_open(sa2a_flow_t *flow, sa2a_link_t *link,
                    void (*sent)(sa2a_flow_t *flow, uint64_t charge));

/* Takes `message`, and queues it. The link is not down. */
void sa2a_flow_send(sa2a_flow_t *flow, sa2a_message_t *message);

/* Sends and frees `message` if there is a ring with room and nothing waits ahead of it. `sent` is
 * not called. The body is complete, in host memory, and its block will not shrink. */
bool sa2a_flow_try_send(sa2a_flow_t *flow, sa2a_message_t *message);

/* Drops what is still queued. `sent` is not called again. */
void sa2a_flow_close(sa2a_flow_t *flow);

/* The message that will leave last, whose record may still be changed; NULL if none is queued. */
static inline sa2a_message_t *sa2a_flow_last_queued(sa2a_flow_t *flow)
{
    return SA2A_LIST_LAST(&flow->queue, sa2a_message_t, node);
}

static inline bool sa2a_flow_drained(const sa2a_flow_t *flow)
{
    return flow->pending == 0 && !flow->broken;
}

/* Notes that its end has been acknowledged, and so all that went before. */
static inline void sa2a_flow_confirm(const sa2a_flow_t *flow)
{
    sa2a_link_t *link = flow->link;
    link->confirmed_bytes = sa2a_max(link->confirmed_bytes, flow->wide_bytes_at_end);
}

static inline void sa2a_tally_open(sa2a_tally_t *tally, void (*sent)(sa2a_tally_t *tally))
{
    sa2a_list_init(&tally->unsent);
    tally->sent = sent;
}

/* The records still leave. `sent` is not called again. */
void sa2a_tally_close(sa2a_tally_t *tally);

static inline bool sa2a_tally_is_settled(const sa2a_tally_t *tally)
{
    return sa2a_list_empty(&tally->unsent);
}

/* Sends a control record, ahead of all flows. If it cannot leave at once, it is counted in `tally`,
 * which may be NULL. Such a record must not go missing, so a want of memory fails the link. */
void sa2a_link_post(sa2a_link_t *link, const sa2a_record_t *record, const void *body, size_t len,
                    sa2a_tally_t *tally);

/* Counts in `tally` a record that was posted without one, unless it has left by now. */
void sa2a_link_tally(sa2a_link_t *link, const sa2a_record_t *record, sa2a_tally_t *tally);

/* The transport that carries the link's payloads. */
sa2a_port_t *sa2a_link_transport(const sa2a_link_t *link);

/* Whether anything is queued or in flight. */
bool sa2a_link_busy(const sa2a_link_t *link);

/* Whether a body outside the pool would have to be copied into it to travel well. */
bool sa2a_link_prefers_pool(const sa2a_link_t *link);

/* Fails the link at once: nothing more from the peer is believed. */
SA2A_PRINTF(3, 4)
void sa2a_link_condemn(sa2a_link_t *link, sa2a_status_t status, const char *format, ...);

/* Condemns the link for sending what `fault` describes. */
void sa2a_link_reject(sa2a_link_t *link, const char *fault);

/* Words for an error text if the link is not carrying records yet, and otherwise NULL. */
const char *sa2a_link_hindrance(const sa2a_link_t *link);

#endif
