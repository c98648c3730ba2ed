/* Plays the host of each of the rig's cores: submits commands, and keeps count of the events. */
#ifndef TEST_VERBS_HOST_H
#define TEST_VERBS_HOST_H

#include "support/timing.h"
#include "verbs/rig.h"

/* One end's view of one connection. */
typedef struct host_conn {
    bool opened, closed;
    unsigned n_submitted, n_done; /* transfers */
    unsigned n_sent, n_received;  /* messages; each was checked for its length and its bytes */
    unsigned n_failures;
    sa2a_core_event_t failure;
} host_conn_t;

typedef struct host {
    host_conn_t conns[RIG_ENDS];
    bool rx_paused; /* it leaves the events in their ring */
    uint32_t budget;
} host_t;

extern host_t hosts[RIG_ENDS];

/* Makes passes until `condition` holds. */
#define HOST_AWAIT(condition)                                                       \
    for (int64_t await_end = timing_now_ms() + PATIENCE; !(condition); host_pass()) \
    CHECK_THAT(timing_now_ms() < await_end, "%s never came true", #condition)

/* Steps each core, takes its events, and lets the card run. */
void host_pass(void);

/* Opens the connection at both ends, for the first time or anew. */
void host_connect(int a, int b);

/* Only puts the command in the ring. */
void host_submit(int end, sa2a_core_command_t command);

/* Whether the host may submit another transfer. */
bool host_has_room(int end, int conn);

/* Submits the connection's next message. Its length and bytes follow from its number. */
void host_send(int end, int conn);

/* Sends until the connection has carried `count` messages, and waits for their arrival. */
void host_stream(int end, int conn, unsigned count);

#endif
