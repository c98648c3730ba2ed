/* A link is an ordered, reliable stream of records each way between this rank and one peer. It
 * chooses how each body travels: inside the record, as a loan of a shared slab, or through the
 * transport in pieces. Sending never calls back: a record goes straight into a ring or into a
 * queue, and the link's service task does the rest. */
#ifndef SA2A_COMM_LINK_H
#define SA2A_COMM_LINK_H

#include "comm/transport.h"
#include "util/container.h"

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

    sa2a_error_t error; /* why it is not open */
    _Alignas(max_align_t) uint8_t user[];
};

/* The transport that carries the link's payloads. */
sa2a_port_t *sa2a_link_transport(const sa2a_link_t *link);

/* Whether anything is queued or in flight. */
bool sa2a_link_busy(const sa2a_link_t *link);

#endif
