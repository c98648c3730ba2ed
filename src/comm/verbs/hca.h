/* The RDMA device (host channel adapter), port and GID that a communicator uses, with the helpers
 * that both kinds of queue pair need. */
#ifndef SA2A_COMM_VERBS_HCA_H
#define SA2A_COMM_VERBS_HCA_H

#include "comm/verbs/ibv.h"
#include "util/config.h"

/* A route tells other ranks how to reach a port. It is part of a rank's address. */
typedef struct sa2a_hca_route {
    uint8_t gid[16];
    uint16_t lid;      /* 0 on RoCE */
    uint8_t mtu;       /* an ibv_mtu */
    uint8_t needs_grh; /* packets to and from it need a global routing header, even in its subnet */
} sa2a_hca_route_t;

typedef struct sa2a_hca {
    struct ibv_context *context;
    const char *name;
    struct ibv_pd *pd;
    struct ibv_device_attr limits;
    uint32_t max_message;
    uint8_t port;
    uint8_t gid_index;
    uint8_t traffic_class;
    uint32_t peer_timeout_ms;
    sa2a_hca_route_t route;
    const char *fault; /* describes the event that has ended all use of the device, or is NULL */
} sa2a_hca_t;

/* Opens the device that the settings name. Zero `hca` first, and close it even after a failure. */
sa2a_status_t sa2a_hca_open(sa2a_hca_t *hca, const sa2a_config_t *config);
void sa2a_hca_close(sa2a_hca_t *hca);

/* Describes the failure of the verb `call`, whose cause is the errno value `number`. */
sa2a_status_t sa2a_hca_fail(const sa2a_hca_t *hca, const char *call, int number);

/* Takes the events that have made `context->async_fd` readable, and logs those that matter. */
void sa2a_hca_read_events(sa2a_hca_t *hca, const sa2a_log_t *log);

/* Fails if the device has a fault, or if its port is not active now. */
sa2a_status_t sa2a_hca_check(const sa2a_hca_t *hca);

/* Allocates zeroed memory that may be registered, for free() to release. It shares no page with the
 * rest of the heap, because a forked child may lack every page that is registered. */
void *sa2a_hca_alloc(size_t size);

struct ibv_ah_attr sa2a_hca_path(const sa2a_hca_t *hca, const sa2a_hca_route_t *route);

/* Moves `qp` to the states INIT, RTR and RTS, with the attributes in each of the three masks. */
sa2a_status_t sa2a_hca_start_qp(const sa2a_hca_t *hca, struct ibv_qp *qp, struct ibv_qp_attr *attr,
                                const int masks[3]);

sa2a_status_t sa2a_hca_register(const sa2a_hca_t *hca, void *bytes, size_t len, unsigned access,
                                struct ibv_mr **mr_p);

/* This is a completion queue that its owner can sleep on. */
typedef struct sa2a_cq {
    struct ibv_comp_channel *channel; /* its descriptor does not block */
    struct ibv_cq *queue;
} sa2a_cq_t;

/* Zero `cq` first, and close it even after a failure. */
sa2a_status_t sa2a_cq_open(sa2a_cq_t *cq, const sa2a_hca_t *hca, int depth);
void sa2a_cq_close(sa2a_cq_t *cq);

/* Clears the descriptor, and asks for an event at the next completion. One that is already in the
 * queue may give none, so poll afterwards. Returns 0, or an errno value. */
int sa2a_cq_arm(sa2a_cq_t *cq);

#endif
