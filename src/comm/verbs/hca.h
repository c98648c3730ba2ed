/* The RDMA device (host channel adapter), port and GID that a communicator uses, and the memory
 * registered with them. */
#ifndef SA2A_COMM_VERBS_HCA_H
#define SA2A_COMM_VERBS_HCA_H

#include "comm/verbs/ibv.h"
#include "util/config.h"

/* How packets find a port. It travels in a rank's address. */
typedef struct sa2a_route {
    uint8_t gid[16];
    uint16_t lid; /* 0 on RoCE */
    uint16_t mtu; /* an ibv_mtu */
} sa2a_route_t;

typedef struct sa2a_hca {
    struct ibv_context *context;
    const char *name;
    struct ibv_pd *pd;
    struct ibv_device_attr limits;
    uint32_t max_message;
    uint8_t port;
    uint8_t gid_index;
    sa2a_route_t route;
} sa2a_hca_t;

/* Opens what the settings name. After a failure too, close `hca`, which starts zeroed. */
sa2a_status_t sa2a_hca_open(sa2a_hca_t *hca, const sa2a_config_t *config);
void sa2a_hca_close(sa2a_hca_t *hca);

/* Describes the failure of the verb `call`, whose cause is the errno value `number`. */
sa2a_status_t sa2a_hca_fail(const sa2a_hca_t *hca, const char *call, int number);

struct ibv_ah_attr sa2a_hca_path(const sa2a_hca_t *hca, const sa2a_route_t *route);

/* The attributes that a queue pair is given as it is readied to exist, to receive and to send. */
typedef struct sa2a_qp_masks {
    int init, receive, send;
} sa2a_qp_masks_t;

sa2a_status_t sa2a_hca_start_qp(const sa2a_hca_t *hca, struct ibv_qp *qp, struct ibv_qp_attr *attr,
                                const sa2a_qp_masks_t *masks);

/* Registering wants a writable pointer, even to memory that the card only reads. */
static inline void *sa2a_hca_unconst(const void *bytes)
{
    union {
        const void *given;
        void *wanted;
    } pointer = {bytes};
    return pointer.wanted;
}

sa2a_status_t sa2a_hca_register(sa2a_hca_t *hca, const void *bytes, size_t len, unsigned access,
                                struct ibv_mr **region_p);

/* Undoes that, unless `*region_p` is NULL, and leaves it so. */
void sa2a_hca_deregister(struct ibv_mr **region_p);

#endif
