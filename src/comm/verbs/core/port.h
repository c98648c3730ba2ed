/* What the link core needs from its surroundings. A port defines these functions, and finds its
 * own state from the core that it embeds.
 *
 * They ask no more than DOCA's device API gives. Receives go to one queue that all connections
 * share. A post need not notice a full queue. A send's completion names only its connection, and a
 * receive's has no byte count. A completion that has been fetched cannot be put back. */
#ifndef SA2A_COMM_VERBS_CORE_PORT_H
#define SA2A_COMM_VERBS_CORE_PORT_H

#include "comm/verbs/core/core.h"

enum { SA2A_CORE_NO_CONN = SA2A_CORE_MAX_CONNS };

/* One work request. Its addresses, keys and length are its own, whatever it is chained to. */
typedef struct sa2a_core_request {
    uint16_t op;     /* a transfer */
    bool ends_chain; /* only then does it complete visibly, and must the card be told */
    uint32_t len;
    uint64_t operand; /* SEND: 32 bits of immediate data. FETCH_ADD: what to add */
    sa2a_ref_t local;
    sa2a_ref_t remote;
} sa2a_core_request_t;

typedef struct sa2a_core_completion {
    bool is_receive;
    bool failed;
    uint32_t conn; /* SA2A_CORE_NO_CONN if it no longer exists */
    uint32_t slot; /* of a receive, failed or not; its position in the queue tells the port */
    uint32_t immediate;
    uint32_t code; /* why it failed, if the port knows; the core only passes it on */
} sa2a_core_completion_t;

sa2a_core_rings_t *sa2a_core_port_rings(sa2a_core_t *core);

/* Makes what the host has written so far visible to the reads that follow. */
void sa2a_core_port_refresh(sa2a_core_t *core);

/* Makes what the core has written to the rings visible to the host. */
void sa2a_core_port_write_back(sa2a_core_t *core);

/* These two return 0, or a code for why they refuse. Chains are never interleaved. */
uint32_t sa2a_core_port_post(sa2a_core_t *core, uint32_t conn, const sa2a_core_request_t *request);
uint32_t sa2a_core_port_post_receive(sa2a_core_t *core, uint32_t slot, const sa2a_ref_t *place);

/* False if there is none. */
bool sa2a_core_port_poll(sa2a_core_t *core, sa2a_core_completion_t *completion);

#endif
