/* The link core: turns commands into RDMA work requests, and completions into events.
 *
 * It is freestanding, so that it can run on a network card's own processor: no C library, no
 * floating point, small frames, and a state of fixed size that holds no pointer. It never touches
 * the bytes that it moves. What it needs from its surroundings is in port.h. */
#ifndef SA2A_COMM_VERBS_CORE_CORE_H
#define SA2A_COMM_VERBS_CORE_CORE_H

#include "comm/verbs/core/rings.h"

#include <stdbool.h>

enum {
    SA2A_CORE_SEND_DEPTH = 32, /* requests that a connection's send queue must hold */
    SA2A_CORE_CHAIN_MAX = 16,  /* half of that, so one chain is posted while another runs */

    /* The most that can wait for one connection: once it has failed, every request completes. */
    SA2A_CORE_COMPLETIONS = SA2A_CORE_WINDOW + SA2A_CORE_SEND_DEPTH
};

typedef struct sa2a_core_conn {
    uint8_t state;
    bool stocked; /* its slots have been posted, by this connection or an earlier one */
    bool in_line;
    uint8_t next_seq_out, next_seq_in;
    uint32_t fault, fault_code;

    uint32_t credits;      /* messages that the peer has slots for */
    uint32_t peer_credits; /* those that it has been told it may send */
    uint32_t credits_owed; /* those that it has yet to be told of */

    /* A completion does not say which request it is for, so these do. Bit 0 is the oldest. */
    uint32_t n_requests;
    uint32_t ends_chain;
    uint32_t ends_transfer;

    uint32_t n_taken, n_posted; /* transfers ever put into the backlog, and wholly posted */
    uint32_t offset;            /* how much of the next one is posted */
    sa2a_ref_t slots;
    sa2a_core_command_t backlog[SA2A_CORE_BACKLOG];
} sa2a_core_conn_t;

/* Ready when zeroed, once `max_message` is set. */
typedef struct sa2a_core {
    uint32_t max_message; /* the device's limit on one request; at least a slot */
    uint32_t n_commands, n_events;
    uint32_t event_limit; /* where `n_events` must stop in this step */

    /* The connections that have something to do, first come first served. */
    uint32_t line_start, line_end;
    uint16_t line[SA2A_CORE_MAX_CONNS];
    sa2a_core_conn_t conns[SA2A_CORE_MAX_CONNS];
} sa2a_core_t;

/* Whether the last step left room for an event. Without that, completions have to wait. */
static inline bool sa2a_core_can_emit(const sa2a_core_t *core)
{
    return core->n_events != core->event_limit;
}

/* Takes up to `budget` commands, as many completions, and posts as many chains. Returns false if
 * it did nothing: then only a completion, a command or the taking of an event can give it work. */
bool sa2a_core_step(sa2a_core_t *core, uint32_t budget);

#endif
