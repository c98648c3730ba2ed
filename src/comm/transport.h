/* What a transport provides, and the calls with which it reports back. A transport includes no
 * other header of comm/, apart from its own.
 *
 * A transport moves packets reliably, but in any order. The endpoint above it numbers them, bounds
 * how many are in flight, and decides when a peer has failed. Everything runs with the engine's
 * lock held. A transport may report from its poller, its watches and its tasks, and from `flush`,
 * `disconnect` and `destroy`. From its other operations it may only fail endpoints. */
#ifndef SA2A_COMM_TRANSPORT_H
#define SA2A_COMM_TRANSPORT_H

#include "comm/bootstrap/address.h"
#include "comm/comm.h"

typedef struct sa2a_transport_base sa2a_transport_base_t;

/* A transport's connection to one peer starts with this struct. */
typedef struct sa2a_conn {
    sa2a_transport_base_t *transport;
    sa2a_endpoint_t *ep;
    size_t max_payload; /* the longest payload of a packet, or 0 for any */
    size_t
        best_payload; /* the best length for a payload in host memory, or 0 if longer is better */
} sa2a_conn_t;

/* A packet is a head, which holds a record, and an optional payload. */
typedef struct sa2a_packet {
    sa2a_list_t node; /* for the transport to use */
    sa2a_endpoint_t *ep;
    struct sa2a_message *message;
    sa2a_list_t ep_node; /* in the order of sending */
    bool finished, lost;
    uint32_t n_holds; /* the endpoint's, and the transport's if it has called sa2a_packet_hold() */
    const uint8_t *payload;
    size_t payload_len;
    sa2a_slab_t *slab;  /* the pool slab that holds the payload, or NULL */
    sa2a_block_t *held; /* the payload's block, if the packet has a reference of its own; or NULL */
    size_t held_len;    /* that block's size when it was taken, or 0 */
    size_t head_len;
    uint8_t envelope[16]; /* for the transport to use; the head follows it directly */
    uint8_t head[SA2A_HEAD_MAX];
} sa2a_packet_t;

/* A receive descriptor says where the payload of a packet goes. */
typedef struct sa2a_recv {
    sa2a_list_t node;  /* for the transport to use */
    uint8_t *place;    /* NULL if the payload is to be dropped */
    sa2a_slab_t *slab; /* the pool slab that holds `place` */
} sa2a_recv_t;

typedef enum sa2a_send_result {
    SA2A_SEND_DONE,
    SA2A_SEND_PENDING, /* sa2a_endpoint_sent() will follow */
    SA2A_SEND_LOST     /* the transport has failed the endpoint */
} sa2a_send_result_t;

typedef struct sa2a_transport_ops {
    const char *name;

    /* `address` is NULL for a peer in this process. */
    sa2a_status_t (*connect)(sa2a_transport_base_t *transport, sa2a_endpoint_t *ep,
                             const sa2a_address_t *address, sa2a_conn_t **conn_p);

    /* Frees `conn`. Its packets and receives are still reported, at the latest by `destroy`. */
    void (*disconnect)(sa2a_conn_t *conn);
    sa2a_send_result_t (*send)(sa2a_conn_t *conn, sa2a_packet_t *packet);

    /* Is called once every connection is gone. */
    void (*destroy)(sa2a_transport_base_t *transport);

    /* ---- The rest may be NULL ---- */

    /* Returns true if it has sent the packet inside the call. Otherwise the packet is pending. */
    bool (*send_now)(sa2a_conn_t *conn, sa2a_packet_t *packet);

    /* Hints that a packet is likely to come soon. */
    void (*expect)(sa2a_conn_t *conn);

    /* Follows a run of sends, on any connections. */
    void (*flush)(sa2a_transport_base_t *transport);

    /* Undoes and clears `slab->registration`. `destroy` does so for the slabs that are left. */
    void (*forget_slab)(sa2a_transport_base_t *transport, sa2a_slab_t *slab);

    /* Returns the most bytes, of those sent, that can have yet to reach the peer's host. */
    size_t (*undelivered)(sa2a_conn_t *conn);

    /* Releases the packets that it need hold no longer, and notes any signs of life that only the
     * system has seen. It follows each heartbeat tick, and comes before a trim. */
    void (*tidy)(sa2a_conn_t *conn);

    /* The first is called while the peer is silent, so that the transport can ask after it in some
     * other way. The second adds to `error` what it knows of the cause. */
    void (*probe)(sa2a_conn_t *conn);
    void (*explain)(sa2a_conn_t *conn, sa2a_error_t *error);

    /* The first makes a slab available to the peer, and the second maps one of the peer's. If
     * either returns SA2A_AGAIN, the transport calls sa2a_endpoint_retry_slabs() when it is time to
     * try again. */
    sa2a_status_t (*export_slab)(sa2a_conn_t *conn, const sa2a_slab_t *slab);
    sa2a_status_t (*import_slab)(sa2a_conn_t *conn, uint32_t id, size_t size, sa2a_slab_t **slab_p);
} sa2a_transport_ops_t;

/* The transport between the processes of a host has rings, and these in place of `send`. */
typedef struct sa2a_ring_ops {
    /* A ring takes a head inside the call. After `has_room` has returned false, it calls
     * sa2a_endpoint_wake() when there is room again. `post` may decline a head that is longer
     * than SA2A_HEAD_MAX, and no other. */
    bool (*has_room)(sa2a_conn_t *conn);
    bool (*post)(sa2a_conn_t *conn, const sa2a_record_t *record, const void *rest, size_t rest_len);

    /* Has the next pass read the peer's ring, however long that has been quiet. It may be NULL. */
    void (*expect)(sa2a_conn_t *conn);

    /* Says that a peer's address has been set, so that its connect request may now be admitted. */
    void (*readmit)(sa2a_transport_base_t *transport);

    /* Hints that a body of `rest_len` bytes will soon be posted, or with 0 that some head is about
     * to be. It may be NULL. */
    void (*prepare)(sa2a_conn_t *conn, size_t rest_len);
} sa2a_ring_ops_t;

/* A transport's state for one communicator starts with this struct. */
struct sa2a_transport_base {
    const sa2a_transport_ops_t *ops;
    const sa2a_ring_ops_t *ring; /* NULL for a network transport */
    sa2a_context_t *ctx;
    sa2a_engine_t *engine;
    const void *address; /* this transport's part of the rank's address */
    size_t address_len;
    char detail[64];     /* what it runs on, if its name does not say all */
    bool carries_device; /* payloads may be in device slabs */
    bool buffers_sends;  /* a packet that is reported sent may need more polls in order to leave */
    bool uses_tcp;       /* a transport other than TCP's own that listens on IP interfaces */
};

static inline sa2a_transport_base_t sa2a_transport_base(const sa2a_transport_ops_t *ops,
                                                        sa2a_context_t *ctx)
{
    return (sa2a_transport_base_t){.ops = ops, .ctx = ctx, .engine = sa2a_context_engine(ctx)};
}

/* ---- The transports ---- */

typedef sa2a_status_t sa2a_attach_fn(sa2a_context_t *ctx, sa2a_transport_base_t **transport_p);
sa2a_attach_fn sa2a_tcp_attach, sa2a_ucx_attach, sa2a_verbs_attach, sa2a_dpa_attach;

/* Attaches shared memory, and gives the value that identifies this host in addresses. */
sa2a_status_t sa2a_shm_attach(sa2a_context_t *ctx, sa2a_transport_base_t **transport_p,
                              uint64_t *host_p);

/* Adds a rank to `*group_p`, which is NULL for the first. With no `group_p`, the transport reaches
 * only its own rank. */
sa2a_status_t sa2a_loopback_attach(sa2a_context_t *ctx, sa2a_loopback_group_t **group_p,
                                   sa2a_transport_base_t **transport_p);

/* ---- What a transport may ask ---- */

/* The first returns this rank's address. The others return a peer's, or NULL if it is not known. */
const sa2a_address_t *sa2a_context_identity(const sa2a_context_t *ctx);
const sa2a_address_t *sa2a_context_peer_address(const sa2a_context_t *ctx, uint32_t rank);
const sa2a_address_t *sa2a_endpoint_address(const sa2a_endpoint_t *ep);

sa2a_context_t *sa2a_endpoint_context(const sa2a_endpoint_t *ep);

/* Returns the rank's GPU, or NULL. */
struct sa2a_device *sa2a_context_device(const sa2a_context_t *ctx);

/* Gives the endpoint on which to report what comes from `rank`. Returns SA2A_AGAIN if this
 * `incarnation` of it is not known yet, and an error if it is refused. A peer in this process has
 * no incarnation, so any will do. */
sa2a_status_t sa2a_context_admit(sa2a_context_t *ctx, uint32_t rank, uint64_t incarnation,
                                 sa2a_endpoint_t **ep_p);

/* Replaces a payload that is outside the pool by a copy in it, which lasts as long as the packet.
 * An RDMA transport needs this: such memory may be read-only, and then cannot always be pinned. */
sa2a_status_t sa2a_packet_copy_to_pool(sa2a_packet_t *packet);

/* The first keeps a packet that has yet to be reported, and its payload, until the second is
 * called. That must be by the end of `disconnect`. */
void sa2a_packet_hold(sa2a_packet_t *packet);
void sa2a_packet_release(sa2a_packet_t *packet);

/* Says whether holding the packet would keep somebody else from having their memory back. */
bool sa2a_packet_is_awaited(const sa2a_packet_t *packet);

/* Makes sure that this rank answers heartbeats even while its caller computes. */
void sa2a_context_keep_alive(sa2a_context_t *ctx);

/* Returns the connection that carries payloads, and makes it if need be. Returns NULL if the
 * endpoint has failed. A transport calls this when the peer has begun a connection. */
sa2a_conn_t *sa2a_endpoint_connect(sa2a_endpoint_t *ep);

/* Returns the connection through which slabs pass, or NULL. */
sa2a_conn_t *sa2a_endpoint_slab_conn(const sa2a_endpoint_t *ep);

/* Returns the number by which this rank's slabs know the peer; see sa2a_slab_export(). */
uint64_t sa2a_endpoint_reader(const sa2a_endpoint_t *ep);

/* Says whether the peer's death is reported by the system, so that it has no deadline. */
bool sa2a_endpoint_is_watched(const sa2a_endpoint_t *ep);

/* Returns the time since the peer was last heard. */
uint64_t sa2a_endpoint_silence_ns(const sa2a_endpoint_t *ep);

/* Says whether the endpoint has failed, so that its connections are being dropped. */
bool sa2a_endpoint_has_failed(const sa2a_endpoint_t *ep);

/* ---- What a transport reports ---- */

/* Reports a packet's head, which need not outlive the call. If that returns a receive descriptor,
 * deliver or drop the payload and then call sa2a_endpoint_received(). Otherwise drop any
 * payload. */
sa2a_recv_t *sa2a_endpoint_arrive(sa2a_endpoint_t *ep, const void *bytes, size_t head_len,
                                  size_t payload_len);

/* Takes a packet whose payload, which is not empty, is at hand too. If that is not a whole body
 * that can be handled at once, it does nothing and returns false; then use the call above. */
bool sa2a_endpoint_arrive_whole(sa2a_endpoint_t *ep, const void *bytes, size_t head_len,
                                const void *payload, size_t payload_len);

/* `failure` is NULL, or says why the connection is broken. */
void sa2a_endpoint_received(sa2a_recv_t *receive, const char *failure);
void sa2a_endpoint_sent(sa2a_packet_t *packet, const char *failure);

/* Reports a sign of life from the peer that is less than a whole packet. */
void sa2a_endpoint_heard(sa2a_endpoint_t *ep);

/* Has the endpoint send a packet soon, even if it has nothing to say. */
void sa2a_endpoint_answer(sa2a_endpoint_t *ep);

/* Has the endpoint look again at what it can send. */
void sa2a_endpoint_wake(sa2a_endpoint_t *ep);

/* Has the slabs that could not be passed, in either direction, offered again. */
void sa2a_endpoint_retry_slabs(sa2a_endpoint_t *ep);

/* What a connection to a process of this host has turned out to offer. */
typedef enum sa2a_reach {
    SA2A_REACH_NONE,
    SA2A_REACH_WATCH,  /* it reports the peer's death */
    SA2A_REACH_RECORDS /* and it carries slabs, and records by `post` */
} sa2a_reach_t;

void sa2a_endpoint_reached(sa2a_endpoint_t *ep, sa2a_reach_t reach);

/* Each of these calls sa2a_endpoint_fail() with the words for one cause. The peer has died, has
 * closed its communicator, has dropped this endpoint, or has missed its deadline; or a send has
 * failed; or the thread's last error keeps this rank from connecting. */
void sa2a_endpoint_peer_gone(sa2a_endpoint_t *ep);
void sa2a_endpoint_peer_closed(sa2a_endpoint_t *ep);
void sa2a_endpoint_peer_dropped(sa2a_endpoint_t *ep);
void sa2a_endpoint_time_out(sa2a_endpoint_t *ep);
void sa2a_endpoint_send_failed(sa2a_endpoint_t *ep, const char *failure);
void sa2a_endpoint_cannot_reach(sa2a_endpoint_t *ep, sa2a_status_t status);

#endif
