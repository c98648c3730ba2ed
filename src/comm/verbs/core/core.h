/* The verbs core turns commands into RDMA work requests, and completions into events.
 *
 * It is freestanding, so that it can run on a network card's own processor: no C library, no
 * floating point, small frames, and a state of fixed size that holds no pointer. It never touches
 * the bytes that it moves. */
#ifndef SA2A_COMM_VERBS_CORE_CORE_H
#define SA2A_COMM_VERBS_CORE_CORE_H

#include "comm/verbs/core/rings.h"

#include <stdbool.h>

enum {
    SA2A_CORE_SEND_DEPTH = 32, /* requests that a connection's send queue must hold */
    SA2A_CORE_CHAIN_MAX = 16,  /* half of that, so one chain is posted while another runs */

    /* One connection can have this many completions waiting, since a failure completes every
       request. */
    SA2A_CORE_COMPLETIONS = SA2A_CORE_WINDOW + SA2A_CORE_SEND_DEPTH
};

typedef struct sa2a_core_conn {
    uint8_t state;     /* an enum of core.c, in a width that both compilers agree on */
    bool slots_posted; /* its slots have been posted, by this connection or an earlier one */
    bool is_ready;
    uint8_t next_seq_out, next_seq_in;
    uint32_t fault, fault_code;

    uint32_t credits;      /* messages that the peer has slots for */
    uint32_t peer_credits; /* those that it has been told it may send */
    uint32_t credits_owed; /* those that it has yet to be told of */

    /* These track the requests in flight, since a completion names none. Bit 0 is the oldest. */
    uint32_t n_requests;
    uint32_t ends_chain;
    uint32_t ends_transfer;

    uint32_t n_taken, n_posted; /* transfers ever put into the backlog, and wholly posted */
    uint32_t offset;            /* how much of the next one is posted */
    sa2a_ref_t slots;
    sa2a_core_command_t backlog[SA2A_CORE_BACKLOG];
} sa2a_core_conn_t;

/* A zeroed core is ready once `max_message` is set. */
typedef struct sa2a_core {
    uint32_t max_message; /* the device's limit on one request; at least a slot */
    uint32_t n_commands, n_events;
    uint32_t event_limit; /* where `n_events` must stop in this step */

    /* The connections that have something to do wait in this queue. */
    uint32_t ready_head, ready_tail;
    uint16_t ready[SA2A_CORE_MAX_CONNS];
    sa2a_core_conn_t conns[SA2A_CORE_MAX_CONNS];
} sa2a_core_t;

/* Returns whether the last step left room for an event. If not, completions have to wait. */
static inline bool sa2a_core_can_emit(const sa2a_core_t *core)
{
    return core->n_events != core->event_limit;
}

/* Takes up to `budget` commands, as many completions, and posts as many chains. Returns false if
 * it did nothing: then only a completion, a command or the taking of an event can give it work. */
bool sa2a_core_step(sa2a_core_t *core, sa2a_core_rings_t *rings, uint32_t budget);

/* ---- The platform ----
 *
 * Each back end defines these functions, and finds its own state from the core that it embeds. They
 * ask for no more than DOCA's device API gives. All connections share one receive queue. A post
 * need not notice a full queue. A send's completion names only its connection, a receive's has no
 * byte count, and neither can be put back once it has been fetched. */

enum { SA2A_CORE_NO_CONN = SA2A_CORE_MAX_CONNS };

/* Each work request in a chain has its own addresses, keys and length. */
typedef struct sa2a_core_request {
    uint16_t op;     /* a transfer */
    bool ends_chain; /* only such a request is signalled, and rings the doorbell */
    uint32_t len;
    uint64_t operand; /* SEND: 32 bits of immediate data. FETCH_ADD: what to add */
    sa2a_ref_t local;
    sa2a_ref_t remote;
} sa2a_core_request_t;

typedef struct sa2a_core_completion {
    bool is_receive;
    bool failed;
    uint32_t conn; /* SA2A_CORE_NO_CONN if it no longer exists */
    uint32_t slot; /* of a receive, failed or not; its position in the queue tells the platform */
    uint32_t immediate;
    uint32_t code; /* why it failed, if the platform knows; the core only passes it on */
} sa2a_core_completion_t;

/* Makes what the host has written so far visible to the reads that follow. */
void sa2a_platform_refresh(void);

/* Makes what the core has written to the rings visible to the host. */
void sa2a_platform_write_back(void);

/* These two return 0, or an error code. Chains are never interleaved. */
uint32_t sa2a_platform_post(sa2a_core_t *core, uint32_t conn, const sa2a_core_request_t *request);
uint32_t sa2a_platform_post_receive(sa2a_core_t *core, uint32_t slot, const sa2a_ref_t *place);

/* Returns false if there is no completion. */
bool sa2a_platform_poll(sa2a_core_t *core, sa2a_core_completion_t *completion);

#endif
