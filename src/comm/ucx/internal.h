/* What the parts of the UCX transport share. */
#ifndef SA2A_COMM_UCX_INTERNAL_H
#define SA2A_COMM_UCX_INTERNAL_H

#include "comm/net.h"
#include "comm/ucx/worker.h"

/* Leads each message, since UCX does not say who sent one. */
typedef struct envelope {
    uint64_t rank;
    uint64_t key; /* the two incarnations, XORed, so a stray or stale message matches no link */
} envelope_t;

/* See anchor.c. */
typedef enum mooring { MOORING_UNUSED, MOORING_DUE, MOORING_DONE, MOORING_REFUSED } mooring_t;

/* See canary.c. */
typedef struct canary {
    sa2a_timer_t timer;
    envelope_t envelope;
    int suspect;
    bool due;       /* a neighbour has died since the last was sent */
    unsigned n_out; /* sent, and not back */
    unsigned silent_ticks;
} canary_t;

typedef struct ucx {
    sa2a_port_t port;
    sa2a_ucx_worker_t worker;
    sa2a_poller_t poller;
    sa2a_watch_t watch;
    sa2a_watch_t alarm; /* stands in for it while UCX cannot be armed; made on first need */
    sa2a_watch_t *watched;
    uint64_t stalled_since_ns; /* 0 if anything has moved since UCX last refused to be armed */
    sa2a_list_t sending;       /* packets that UCX has */
    sa2a_list_t landing;       /* landings that UCX has */
    sa2a_list_t backed_up;     /* endpoints with something to send that UCX could not take */
    sa2a_list_t dropped;       /* endpoints that no link uses, and that cannot be closed yet */
    sa2a_task_t reaping;
    mooring_t mooring;
    ucp_ep_h anchor; /* an endpoint to this rank, or NULL */
    canary_t canary;
} ucx_t;

/* See handshake.c. */
typedef enum stage { STAGE_NEW, STAGE_CONNECTING, STAGE_GREETING, STAGE_OPEN } stage_t;

typedef struct endpoint {
    sa2a_conn_t conn;
    ucp_ep_h handle;
    envelope_t envelope;
    bool immediate; /* it sends only what UCX can take at once, and needs no handshake */
    stage_t stage;
    void *request;       /* whose completion ends the stage, or NULL */
    sa2a_list_t backlog; /* packets */
    bool notice_due;     /* the peer is to be told that the connection is dropped */
    bool failed;         /* UCX has said so */
    sa2a_list_t backed_up_node;
    sa2a_list_t dropped_node;
} endpoint_t;

static inline ucx_t *ucx_of(sa2a_port_t *port)
{
    return SA2A_CONTAINER_OF(port, ucx_t, port);
}

static inline endpoint_t *endpoint_of(sa2a_conn_t *conn)
{
    return SA2A_CONTAINER_OF(conn, endpoint_t, conn);
}

/* NULL for success, as the link expects. */
static inline const char *sa2a_ucx_failure(ucs_status_t status)
{
    return status == UCS_OK ? NULL : sa2a_ucx.ucs_status_string(status);
}

/* ---- memory.c ---- */

static inline bool is_on_device(const sa2a_slab_t *slab)
{
    return slab != NULL && slab->memory == SA2A_MEMORY_DEVICE;
}

/* UCX's CUDA transports work in whichever context is current. True if leaving has work to do. */
bool sa2a_ucx_enter_gpu(const sa2a_port_t *port);
void sa2a_ucx_leave_gpu(bool entered);

/* The parameters, all but the callback, of a transfer whose bytes are in `slab` or in none. */
ucp_request_param_t sa2a_ucx_request_for(ucx_t *ucx, sa2a_slab_t *slab, void *user_data);

void sa2a_ucx_forget_slab(sa2a_port_t *port, sa2a_slab_t *slab);

/* Fails the link unless UCX is sure of the memory to go on with it. */
bool sa2a_ucx_has_memory_for(sa2a_link_t *link);

/* ---- endpoint.c ---- */

ucs_status_t sa2a_ucx_create_handle(ucx_t *ucx, const void *address, ucp_err_handler_t handler,
                                    ucp_ep_h *handle_p);
void sa2a_ucx_close_handle(ucx_t *ucx, ucp_ep_h handle);

sa2a_status_t sa2a_ucx_connect(sa2a_port_t *port, sa2a_link_t *link, const sa2a_address_t *address,
                               sa2a_conn_t **conn_p);
void sa2a_ucx_disconnect(sa2a_conn_t *conn);
void sa2a_ucx_close_endpoint(endpoint_t *endpoint);

/* Closes the dropped endpoints that have failed. */
void sa2a_ucx_reap(sa2a_task_t *task);

/* ---- handshake.c ---- */

/* Makes a new endpoint immediate, where that is both needed and possible. */
void sa2a_ucx_avoid_handshake(endpoint_t *endpoint);

/* Takes the handshake as far as it can go. Returns whether the endpoint is open. */
bool sa2a_ucx_shake_hands(endpoint_t *endpoint);

/* ---- outgoing.c ---- */

sa2a_send_result_t sa2a_ucx_send(sa2a_conn_t *conn, sa2a_packet_t *packet);

/* Offers UCX again what it could not take. Returns whether anything moved. */
bool sa2a_ucx_send_backlogs(ucx_t *ucx);

void sa2a_ucx_drop_backlog(endpoint_t *endpoint);

/* Sends an envelope with no head, which tells the peer that the connection is dropped. */
void sa2a_ucx_send_notice(endpoint_t *endpoint);

/* ---- anchor.c ---- */

/* Has the next poll make the anchor, if UCX has shared memory. */
static inline void sa2a_ucx_note_use(ucx_t *ucx)
{
    if (ucx->mooring == MOORING_UNUSED && ucx->worker.may_use_shared_memory)
        ucx->mooring = MOORING_DUE;
}

/* Makes the anchor, unless there is one. */
void sa2a_ucx_anchor(ucx_t *ucx);

/* ---- canary.c ---- */

void sa2a_ucx_canary_init(ucx_t *ucx);
void sa2a_ucx_neighbour_died(sa2a_port_t *port, int peer);

/* Takes a message that claims to be from this rank. */
void sa2a_ucx_canary_receive(ucx_t *ucx, const envelope_t *envelope);

/* ---- incoming.c ---- */

/* The handler of active messages. `arg` is the ucx_t. */
ucs_status_t sa2a_ucx_receive(void *arg, const void *header, size_t header_len, void *data,
                              size_t len, const ucp_am_recv_param_t *param);

#endif
