/* A node's place on the simulated network: its two transports, and the events on their way to it.
 * The library takes those in through a poller, as it does from a real transport. */
#ifndef SIM_STATION_H
#define SIM_STATION_H

#include "comm/link/link.h"
#include "world.h"

typedef struct event {
    sa2a_list_t node;
    uint64_t due_ns;
    void (*happen)(void *arg);
    void *arg;
} event_t;

typedef struct station {
    node_t *node;
    sa2a_poller_t poller;
    sa2a_list_t events; /* by time, and then in the order posted */

    sa2a_transport_base_t network;
    sa2a_list_t routes;    /* its open connections */
    sa2a_list_t sending;   /* transfers whose packets it has yet to report */
    sa2a_list_t receiving; /* and those whose payloads it has yet to deliver */

    sa2a_transport_base_t shm;
    sa2a_list_t requests; /* connect requests from its host that have had no answer */
} station_t;

/* Gives `ctx` its transports and its address. The engine is entered. */
void station_open(node_t *node, sa2a_context_t *ctx);

/* The node that an address leads to. */
node_t *station_find(const sa2a_address_t *address);

/* Asks the library at `to` for its endpoint for `from`. */
sa2a_status_t station_admit(const node_t *to, const node_t *from, sa2a_endpoint_t **ep_p);

/* Draws the time at which something sent now arrives. */
uint64_t station_draw_arrival(void);

/* Has a poll of `node` at or after `due_ns` call `happen`, unless the node is gone by then. */
void station_post(node_t *node, uint64_t due_ns, void (*happen)(void *arg), void *arg);

/* The same, but it does not end a sleep. */
void station_post_quietly(node_t *node, uint64_t due_ns, void (*happen)(void *arg), void *arg);

/* When its first event is due, or SA2A_NEVER. */
uint64_t station_next_event(const node_t *node);

/* Shows a packet's record in a replay. */
void station_trace(const char *verb, const node_t *peer, const uint8_t *head);

/* network.c and shm.c */
extern const sa2a_transport_ops_t network_ops, shm_ops;
extern const sa2a_ring_ops_t ring_ops;

#endif
