/* A back end owns the reliable queue pairs, the registered memory and the verbs core that drives
 * them. cpu.c runs the core on this processor, through libibverbs, and dpa/ runs it on the card. */
#ifndef SA2A_COMM_VERBS_BACKEND_H
#define SA2A_COMM_VERBS_BACKEND_H

#include "comm/verbs/core/rings.h"
#include "comm/verbs/ud.h"
#include "memory/slab.h"

typedef struct sa2a_backend sa2a_backend_t;

/* Each level also allows the ones before it. */
typedef enum sa2a_region_access {
    SA2A_REGION_SEND,
    SA2A_REGION_RECEIVE,
    SA2A_REGION_REMOTE_WRITE
} sa2a_region_access_t;

/* A region is memory that the card can reach: registered here, or imported from a peer. */
typedef struct sa2a_region {
    sa2a_backend_t *backend;
    void *handle;
    uint32_t lkey, rkey;
    const void *blob; /* on the DPA, what a peer must import before it can write here */
    size_t blob_len;  /* up to SA2A_BLOB_MAX */
} sa2a_region_t;

/* In a job of up to this many ranks, a rank on the DPA puts QP info for each peer in its address.
 * The limit is low because every rank keeps every address, and each entry holds a connection. */
enum { SA2A_MAX_SPARES = 32 };

/* `conn` is the core's number for a connection. */
typedef struct sa2a_backend_ops {
    sa2a_status_t (*create_qp)(sa2a_backend_t *backend, uint32_t conn, sa2a_qp_info_t *own);

    /* Both ends give the same `seed`, from which the first packet sequence number is taken. */
    sa2a_status_t (*connect_qp)(sa2a_backend_t *backend, uint32_t conn,
                                const sa2a_hca_route_t *route, const sa2a_qp_info_t *peer,
                                uint64_t seed);

    /* A queue pair is stopped before the core is told to close it, and destroyed once the core has.
     * After that, neither the card nor the peer touches memory through it. */
    void (*stop_qp)(sa2a_backend_t *backend, uint32_t conn);
    void (*destroy_qp)(sa2a_backend_t *backend, uint32_t conn);

    /* The region comes with only `backend` set. */
    sa2a_status_t (*register_region)(sa2a_region_t *region, void *bytes, size_t len,
                                     sa2a_region_access_t access);
    void (*release_region)(sa2a_region_t *region);

    /* Has the core serve the rings. Returns true if it has already done so, and found work. */
    bool (*run)(sa2a_backend_t *backend);

    /* Clears `fd`. Returns true if the core's next event will signal it, or if none can come. */
    bool (*arm)(sa2a_backend_t *backend);

    /* Describes the code of a failed completion. */
    const char *(*explain)(uint32_t code);

    /* Every region, and every queue pair except the spares, must have been released. */
    void (*destroy)(sa2a_backend_t *backend);

    /* The rest are NULL except on the DPA. A spare is a queue pair that is made in advance.
     * `take_spare` replaces `create_qp`, and returns false if the spare is already used. */
    sa2a_status_t (*create_spare)(sa2a_backend_t *backend, uint32_t peer, sa2a_qp_info_t *own);
    bool (*take_spare)(sa2a_backend_t *backend, uint32_t peer, uint32_t conn);
    sa2a_status_t (*import_region)(sa2a_region_t *region, const void *blob, size_t len);
    void (*catch_up)(sa2a_backend_t *backend);       /* waits until the core has had a turn */
    sa2a_status_t (*check)(sa2a_backend_t *backend); /* fails if the core has stopped for good */
} sa2a_backend_ops_t;

struct sa2a_backend {
    const sa2a_backend_ops_t *ops;
    const sa2a_hca_t *hca;
    sa2a_core_rings_t *rings;
    uint32_t max_conns;
    int fd;
};

/* Makes room for `max_conns` connections, or for as many as the device allows. */
typedef sa2a_status_t sa2a_backend_create_fn(const sa2a_hca_t *hca, uint32_t max_conns,
                                             sa2a_backend_t **backend_p);

sa2a_backend_create_fn sa2a_cpu_backend_create, sa2a_dpa_backend_create;

sa2a_status_t sa2a_region_register(sa2a_backend_t *backend, const void *bytes, size_t len,
                                   sa2a_region_access_t access, sa2a_region_t **region_p);
sa2a_status_t sa2a_region_import(sa2a_backend_t *backend, const void *blob, size_t len,
                                 sa2a_region_t **region_p);

/* Frees a region of either kind. It may be NULL. */
void sa2a_region_release(sa2a_region_t *region);

/* Returns a region that covers a payload in `slab`, or NULL with the thread's last error set. The
 * slab stays registered. If it cannot be, the payload gets a region of its own, which is also
 * stored for the caller to release. */
const sa2a_region_t *sa2a_region_expose(sa2a_backend_t *backend, sa2a_slab_t *slab,
                                        const void *bytes, size_t len, sa2a_region_access_t access,
                                        sa2a_region_t **temporary_p);

#endif
