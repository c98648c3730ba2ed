/* A rank's one unreliable datagram (UD) queue pair, to which any rank can send. Two ranks use it to
 * set up their reliable connection. It is never polled: it is read when its descriptor signals. */
#ifndef SA2A_COMM_VERBS_UD_H
#define SA2A_COMM_VERBS_UD_H

#include "comm/verbs/hca.h"

typedef struct sa2a_ud_address {
    sa2a_hca_route_t route;
    uint32_t qp_number;
} sa2a_ud_address_t;

/* A blob is DOCA's description of a connection or a region. This is the most that can be sent. */
enum { SA2A_BLOB_MAX = 464, SA2A_UD_DEPTH = 64 };

/* One end of a connection needs this of the other: its queue pair's number, or DOCA's blob. */
typedef struct sa2a_qp_info {
    uint32_t number;
    uint32_t blob_len;
    uint8_t blob[SA2A_BLOB_MAX];
} sa2a_qp_info_t;

typedef struct sa2a_datagram {
    uint64_t from, to; /* incarnations, so that a stray or stale datagram matches no rank */
    uint32_t rank;     /* the sender's */
    uint32_t flags;
    sa2a_qp_info_t qp_info; /* the sender's; the datagram ends where its blob does */
} sa2a_datagram_t;

static_assert(sizeof(sa2a_ud_address_t) == 24 && offsetof(sa2a_datagram_t, qp_info.blob) == 32,
              "no padding on the wire");

typedef struct sa2a_ud {
    const sa2a_hca_t *hca;
    sa2a_cq_t recv_cq, send_cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    struct ibv_ah *sending; /* the address handle of the send in flight, or NULL */
    struct {
        sa2a_datagram_t out;
        struct {
            struct ibv_grh header; /* the device writes one before each datagram */
            sa2a_datagram_t datagram;
        } in[SA2A_UD_DEPTH];
    } buffers;
} sa2a_ud_t;

/* Leaves `recv_cq` armed. Zero `ud` first, and close it even after a failure. */
sa2a_status_t sa2a_ud_open(sa2a_ud_t *ud, const sa2a_hca_t *hca);
void sa2a_ud_close(sa2a_ud_t *ud);

/* After SA2A_OK the datagram may still be lost. An error means that `address` cannot be reached. */
sa2a_status_t sa2a_ud_send(sa2a_ud_t *ud, const sa2a_ud_address_t *address,
                           const sa2a_datagram_t *datagram);

/* Returns false if nothing has arrived. A malformed datagram is returned as all zeros. */
bool sa2a_ud_receive(sa2a_ud_t *ud, sa2a_datagram_t *datagram);

#endif
