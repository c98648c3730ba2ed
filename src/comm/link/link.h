/* The inside of a context and of its endpoints, which only comm/ and link/ see. Each part of an
 * endpoint is changed by one file alone, which is named beside it. */
#ifndef SA2A_COMM_LINK_H
#define SA2A_COMM_LINK_H

#include "comm/transport.h"

/* A longer body may not fit a socket, and then moves only while both ranks make progress. */
#define SA2A_BULK_BODY (64 * SA2A_KIB)

struct sa2a_context {
    sa2a_engine_t *engine;
    sa2a_config_t config;
    sa2a_sink_t sink;
    int rank;
    int n_ranks;
    bool closing;

    sa2a_transport_base_t *network;  /* carries anything to any peer that has it too */
    sa2a_transport_base_t *fallback; /* TCP, for the peers that do not; or NULL */
    sa2a_transport_base_t *shm;      /* sockets and rings to the ranks of this host, or NULL */
    sa2a_transport_base_t *self;     /* to this rank, where `network` does not serve for that */
    sa2a_address_t *address;         /* NULL where all peers are in this process */
    sa2a_address_t **addresses;      /* by rank; NULL likewise */

    sa2a_table_t endpoints_by_rank;
    sa2a_list_t endpoints; /* with each replaced rank's last, and the earlier ones that are held */
    uint64_t n_endpoints_made;
    sa2a_list_t woken; /* the endpoints that `service` will look at */
    sa2a_task_t service;
    sa2a_timer_t heartbeat;

    sa2a_gpu_t *gpu; /* NULL without CUDA */
    sa2a_pool_t pool;
    sa2a_timer_t fade;   /* runs while there are host slabs or endpoints */
    sa2a_list_t orphans; /* slabs of peers that have gone, from which bodies are still borrowed */
    sa2a_part_caches_t part_caches;
    sa2a_gauge_t lent, device_lent;
    uint64_t lent_to_self; /* the part of `lent` that this rank reads itself */
    uint64_t reassembling; /* bytes allocated for holding edges' bodies that are still arriving */
    sa2a_cache_t messages, roomy_messages, packets, arrivals, reassemblies, borrowings;

    sa2a_transport_t network_kind;
    char reason[320]; /* why `network` was chosen */
};

/* An endpoint's life. endpoint.c has the table of transitions. */
typedef enum sa2a_endpoint_state {
    SA2A_EP_OPEN,
    SA2A_EP_DRAINING, /* it has failed, and what had arrived is still being handled */
    SA2A_EP_FAILING,  /* it has failed, and nothing more is handled */
    SA2A_EP_LEAVING,  /* the peer has said goodbye, and packets in flight are finishing */
    SA2A_EP_LEFT,     /* the layer above knows that, and the connections stay for the farewell */
    SA2A_EP_CLOSED    /* the layer above knows, and the connections are dropped */
} sa2a_endpoint_state_t;

/* How the peer is reached. Records may be sent on the paths from SA2A_PATH_REMOTE on. */
typedef enum sa2a_path {
    SA2A_PATH_NO_ADDRESS,
    SA2A_PATH_ASKING_HOST, /* a connect request to a process of this host awaits its answer */
    SA2A_PATH_GREETING,    /* a peer on another host has yet to be heard from */
    SA2A_PATH_REMOTE,      /* by the network transport, with heartbeats */
    SA2A_PATH_COPY,        /* by a transport, to a peer whose death the system reports */
    SA2A_PATH_SHARED,      /* the same, with loans of pool blocks: to a rank of this process */
    SA2A_PATH_RING         /* with loans, and with records in a ring */
} sa2a_path_t;

/* This rank's goodbye. It is settled once the peer is sure to get all that was sent. */
typedef enum sa2a_goodbye {
    SA2A_GOODBYE_UNSAID,
    SA2A_GOODBYE_SAID,
    SA2A_GOODBYE_SETTLED
} sa2a_goodbye_t;

/* What an endpoint has to do when it is next served. */
enum { SA2A_DUE_PING = 1, SA2A_DUE_PONG = 2, SA2A_DUE_FAREWELL = 4, SA2A_DUE_CONNECT = 8 };

typedef struct sa2a_tx {
    uint64_t next_seq;
    sa2a_list_t control; /* messages that go before any flow's */
    sa2a_list_t control_in_flight;
    sa2a_list_t flows;
    sa2a_list_t waiting_flows; /* until a slab is mapped, or a GPU stream has written a block */
    sa2a_list_t packets;
    size_t packets_in_flight;
    size_t bytes_in_flight;
    uint64_t network_bytes;   /* all that the network transport has taken */
    uint64_t confirmed_bytes; /* those of them that are known to have arrived */
    uint32_t last_token;
} sa2a_tx_t;

typedef struct sa2a_rx {
    uint64_t next_seq;
    sa2a_list_t arrivals; /* by sequence number */
    sa2a_list_t reassemblies;
} sa2a_rx_t;

typedef struct sa2a_loans {
    sa2a_list_t exports; /* this rank's slabs as the peer knows them, most recently used first */
    sa2a_list_t imports; /* the peer's slabs as they are mapped here, likewise */
    sa2a_list_t missed;  /* the peer's offers that it will be asked to repeat */
    struct sa2a_loan *table;
    uint32_t n_entries;
    uint32_t first_free;
} sa2a_loans_t;

struct sa2a_endpoint {
    sa2a_entry_t entry;
    sa2a_list_t node;
    sa2a_list_t woken_node;
    sa2a_context_t *ctx;
    int peer;
    uint32_t n_holds;
    uint64_t serial; /* counts the context's endpoints from 1 */

    /* endpoint.c */
    sa2a_endpoint_state_t state;
    sa2a_path_t path;
    sa2a_goodbye_t goodbye;
    unsigned due;
    bool departed; /* `error` says that the peer has closed, and so has not failed */
    uint64_t peer_memory_limit;
    sa2a_conn_t *shm;      /* NULL unless the peer is another process of this host */
    sa2a_conn_t *network;  /* is made on first need */
    uint64_t silent_ns;    /* since the peer was last heard */
    uint64_t idle_ns;      /* since this rank last sent to it */
    uint64_t sent_at_tick; /* the count of messages sent, at the last heartbeat tick */

    sa2a_tx_t tx;       /* send.c; message.c adds to its queues */
    sa2a_rx_t rx;       /* receive.c */
    sa2a_loans_t loans; /* loans.c */
    sa2a_peer_counters_t counters;
    sa2a_error_t error; /* why it is not open */
    _Alignas(max_align_t) uint8_t user[];
};

/* ---- select.c ---- */

/* Makes the rank's address, once `network` is attached. */
sa2a_status_t sa2a_context_make_address(sa2a_context_t *ctx);

/* Opens the transport of a peer that has no TCP, if this rank is free to. That changes this rank's
 * address, which no peer may have been given yet. */
sa2a_status_t sa2a_context_adapt_to(sa2a_context_t *ctx, const sa2a_address_t *peer);

/* ---- endpoint.c ---- */

/* Makes an endpoint and adds it to its context. It connects once it is started with an address. */
sa2a_status_t sa2a_endpoint_create(sa2a_context_t *ctx, int peer, sa2a_endpoint_t **ep_p);
void sa2a_endpoint_start(sa2a_endpoint_t *ep);

/* Acts on a change of state, and sends what is queued. */
void sa2a_endpoint_service(sa2a_endpoint_t *ep);

/* The first is the task of the context's heartbeat timer. The second notes a packet's arrival. */
void sa2a_endpoints_tick(sa2a_task_t *task);
void sa2a_endpoint_note_packet(sa2a_endpoint_t *ep, const sa2a_record_t *record);

/* Has the transport release the packets that it need hold no longer. */
void sa2a_endpoint_tidy(sa2a_endpoint_t *ep);

/* Returns the heartbeat that is due, which then no longer is. */
sa2a_record_type_t sa2a_endpoint_take_heartbeat(sa2a_endpoint_t *ep);

/* Has the endpoint do one of SA2A_DUE_* when it is next served. */
void sa2a_endpoint_ask(sa2a_endpoint_t *ep, unsigned due);

void sa2a_endpoint_say_goodbye(sa2a_endpoint_t *ep);
void sa2a_endpoint_receive_parting(sa2a_endpoint_t *ep, const sa2a_record_t *record);
bool sa2a_endpoint_lingers(const sa2a_endpoint_t *ep);
void sa2a_endpoint_shut_down(sa2a_endpoint_t *ep);

/* Returns the transport that carries the endpoint's payloads. */
sa2a_transport_base_t *sa2a_endpoint_transport(const sa2a_endpoint_t *ep);

/* ---- message.c ---- */

/* Drops a packet's or a queue's reference. The last tells the message's flow or completion. */
void sa2a_message_unref(sa2a_context_t *ctx, sa2a_message_t *message, bool lost);

/* Tells a control record's completion at once, if it has one. */
void sa2a_message_settle(sa2a_message_t *message);

/* Moves a flow's first message from its queue to those in flight. */
sa2a_message_t *sa2a_flow_pop(sa2a_flow_t *flow);

/* Like sa2a_endpoint_post(), but always queues, and in any state of the endpoint. */
void sa2a_tx_queue_control(sa2a_endpoint_t *ep, const sa2a_record_t *record, const void *body,
                           size_t len, sa2a_completion_t *completion);

/* ---- packet.c ---- */

/* Makes a packet with one hold and no payload, or fails the endpoint and returns NULL. */
sa2a_packet_t *sa2a_packet_create(sa2a_endpoint_t *ep, sa2a_message_t *message);

/* ---- send.c ---- */

void sa2a_tx_init(sa2a_tx_t *tx);
void sa2a_tx_send_queued(sa2a_endpoint_t *ep);

/* Has the flows that wait for a slab or a GPU stream try again. */
void sa2a_tx_resume_flows(sa2a_endpoint_t *ep);

/* Says whether anything is queued or in flight. */
bool sa2a_tx_is_busy(const sa2a_tx_t *tx);
void sa2a_tx_drop_all(sa2a_endpoint_t *ep);

/* ---- receive.c ---- */

void sa2a_rx_init(sa2a_rx_t *rx);
void sa2a_rx_drop_all(sa2a_endpoint_t *ep);

/* ---- loans.c ---- */

typedef enum sa2a_lending { SA2A_LENT, SA2A_LEND_LATER, SA2A_LEND_REFUSED } sa2a_lending_t;

void sa2a_loans_init(sa2a_loans_t *loans);
sa2a_lending_t sa2a_loans_lend(sa2a_endpoint_t *ep, const sa2a_message_t *message,
                               sa2a_span_t *span);

/* These two return NULL, or what is wrong with what the peer sent. */
const char *sa2a_loans_borrow(sa2a_endpoint_t *ep, const sa2a_span_t *span, sa2a_body_t *body);
const char *sa2a_loans_receive(sa2a_endpoint_t *ep, const sa2a_record_t *record);

void sa2a_loans_forget_slab(sa2a_endpoint_t *ep, const sa2a_slab_t *slab);
void sa2a_loans_end(sa2a_endpoint_t *ep);

/* Frees the table of loans if it is empty, and takes the peer's slabs out of the resident size. */
void sa2a_loans_trim(sa2a_endpoint_t *ep);

/* Evacuates each orphan that holds much more than is borrowed from it. */
void sa2a_loans_shrink_orphans(sa2a_context_t *ctx);

#endif
