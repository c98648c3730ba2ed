/* What a transport provides, and the calls with which it reports back.
 *
 * A transport moves packets, reliably but in any order. The link above it numbers them, bounds how
 * many are in flight, and decides when a peer has failed. Everything runs with the engine entered.
 * A transport may report from its poller, its watches and its tasks, and from `flush`, `disconnect`
 * and `destroy`; from its other operations it may only fail links. */
#ifndef SA2A_COMM_TRANSPORT_H
#define SA2A_COMM_TRANSPORT_H

#include "comm/address.h"
#include "comm/comm.h"

typedef struct sa2a_port sa2a_port_t;

/* A transport's connection to one peer starts with this. */
typedef struct sa2a_conn {
    sa2a_port_t *port;
    sa2a_link_t *link;
    size_t max_payload;  /* of a packet, or 0 for any */
    size_t best_payload; /* of one from host memory, or 0 if longer is better */
} sa2a_conn_t;

typedef struct sa2a_packet {
    sa2a_list_t node; /* the transport's to use */
    sa2a_link_t *link;
    struct sa2a_message *message;
    sa2a_list_t link_node; /* in the order of sending */
    bool finished, lost;
    const uint8_t *payload;
    size_t payload_len;
    sa2a_slab_t *slab; /* the pool slab that holds the payload, or NULL */
    size_t head_len;
    uint8_t envelope[16]; /* the transport's to use; it adjoins the head */
    uint8_t head[SA2A_HEAD_MAX];
} sa2a_packet_t;

/* A packet whose payload the transport has yet to deliver. */
typedef struct sa2a_landing {
    sa2a_list_t node;  /* the transport's to use */
    uint8_t *place;    /* where it goes, or NULL to drop it */
    sa2a_slab_t *slab; /* the pool slab that holds `place` */
} sa2a_landing_t;

typedef enum sa2a_send_result {
    SA2A_SEND_DONE,
    SA2A_SEND_PENDING, /* sa2a_link_sent() will follow */
    SA2A_SEND_LOST     /* the transport has failed the link */
} sa2a_send_result_t;

/* Those marked optional may be NULL. */
typedef struct sa2a_port_ops {
    const char *name;

    /* `address` is NULL for a peer in this process. */
    sa2a_status_t (*connect)(sa2a_port_t *port, sa2a_link_t *link, const sa2a_address_t *address,
                             sa2a_conn_t **conn_p);

    /* Frees `conn` at once. Its packets and landings are still reported, by `destroy` at last. */
    void (*disconnect)(sa2a_conn_t *conn);

    /* Optional. After false, the transport calls sa2a_link_wake() when there is room again. */
    bool (*has_room)(sa2a_conn_t *conn);

    sa2a_send_result_t (*send)(sa2a_conn_t *conn, sa2a_packet_t *packet);

    /* In place of `send`, where there are no payloads and a head is taken inside the call. */
    void (*post)(sa2a_conn_t *conn, const sa2a_record_t *record, const void *rest, size_t rest_len);

    /* Optional. Follows a run of sends, on any connections. */
    void (*flush)(sa2a_port_t *port);

    /* Optional. The most bytes, of those that were sent, that can have yet to reach the peer's
     * host. */
    size_t (*undelivered)(sa2a_conn_t *conn);

    /* Optional. Returns once what has arrived is where the next poll will find it. */
    void (*catch_up)(sa2a_port_t *port);

    /* Optional. The peer has been silent for a while; the transport may ask after it another way.
     */
    void (*probe)(sa2a_conn_t *conn);

    /* Optional. Adds to `error` what the transport knows of why the peer is not heard. */
    void (*explain)(sa2a_conn_t *conn, sa2a_error_t *error);

    /* Optional, as a pair. Makes a slab available to the peer, and maps one that the peer has. */
    sa2a_status_t (*export_slab)(sa2a_conn_t *conn, const sa2a_slab_t *slab);
    sa2a_status_t (*import_slab)(sa2a_conn_t *conn, uint32_t id, size_t size, sa2a_slab_t **slab_p);

    /* Optional. Undoes and clears `slab->registration`; `destroy` does so for those left. */
    void (*forget_slab)(sa2a_port_t *port, sa2a_slab_t *slab);

    /* Optional. An address has been set, so a peer that had to wait may be admitted. */
    void (*readmit)(sa2a_port_t *port);

    /* Every connection is gone. */
    void (*destroy)(sa2a_port_t *port);
} sa2a_port_ops_t;

/* A transport's state for one communicator starts with this. */
struct sa2a_port {
    const sa2a_port_ops_t *ops;
    sa2a_net_t *net;
    const void *address; /* what peers pass to `connect`, as `transport_address` */
    size_t address_len;
    char detail[64];     /* what it runs on, if its name does not say all */
    bool carries_device; /* payloads and landings may be in device slabs */
    bool buffers_sends;  /* a packet that is reported sent may need more polls in order to leave */
};

/* Gives the link on which to report what comes from `rank`. Returns SA2A_AGAIN if this
 * `incarnation` of it is not known yet, and an error if it is not welcome. A peer in this process
 * has no incarnation, and any will do. */
sa2a_status_t sa2a_net_admit(sa2a_net_t *net, uint32_t rank, uint64_t incarnation,
                             sa2a_link_t **link_p);

/* The connection that carries payloads, made if need be. NULL if that fails the link. A transport
 * whose connections need both ends calls this when the peer has begun one. */
sa2a_conn_t *sa2a_link_wide(sa2a_link_t *link);

/* Reports a packet's head, which need not outlive the call. If that returns a landing, deliver or
 * drop the payload and then call sa2a_link_landed(). Otherwise drop any payload. */
sa2a_landing_t *sa2a_link_arrive(sa2a_link_t *link, const void *bytes, size_t head_len,
                                 size_t payload_len);

/* `failure` is NULL, or says why the link is broken. */
void sa2a_link_landed(sa2a_landing_t *landing, const char *failure);
void sa2a_link_sent(sa2a_packet_t *packet, const char *failure);

/* Reports a sign of life from the peer that is less than a whole packet. */
void sa2a_link_heard(sa2a_link_t *link);

/* Has the link look again at what it can send. */
void sa2a_link_wake(sa2a_link_t *link);

/* Like sa2a_link_fail(), for a peer that is known to have closed its communicator. */
void sa2a_link_peer_closed(sa2a_link_t *link);

/* The same, for a peer that lives and has let go of this link. */
void sa2a_link_peer_dropped(sa2a_link_t *link);

/* The same, for a peer that has not been heard within the deadline. */
void sa2a_link_time_out(sa2a_link_t *link);

/* The same, where the thread's last error keeps this rank from connecting. */
void sa2a_link_cannot_reach(sa2a_link_t *link, sa2a_status_t status);

/* The same, for a send that came to nothing. */
void sa2a_link_send_failed(sa2a_link_t *link, const char *failure);

/* What a connection on the same host turned out to be good for. */
typedef enum sa2a_reach {
    SA2A_REACH_NONE,
    SA2A_REACH_WATCH,  /* it reports the peer's death */
    SA2A_REACH_RECORDS /* and carries slabs, and records by `post` */
} sa2a_reach_t;

void sa2a_link_reached(sa2a_link_t *link, sa2a_reach_t reach);

#endif
