/* UCX, loaded at run time, and a context with one worker that is set up for the transport. */
#ifndef SA2A_COMM_UCX_WORKER_H
#define SA2A_COMM_UCX_WORKER_H

#include "util/base.h"

#include <ucp/api/ucp.h>

/* clang-format off */
#define SA2A_UCX_FUNCTIONS(X) \
    X(ucp_am_recv_data_nbx) X(ucp_am_send_nbx) X(ucp_cleanup) X(ucp_config_modify) \
    X(ucp_config_read) X(ucp_config_release) X(ucp_context_query) X(ucp_ep_close_nbx) \
    X(ucp_ep_create) X(ucp_ep_flush_nbx) X(ucp_get_version_string) X(ucp_init_version) \
    X(ucp_mem_map) X(ucp_mem_unmap) X(ucp_request_check_status) X(ucp_request_free) \
    X(ucp_worker_arm) X(ucp_worker_create) X(ucp_worker_destroy) X(ucp_worker_get_address) \
    X(ucp_worker_get_efd) X(ucp_worker_progress) X(ucp_worker_release_address) \
    X(ucp_worker_set_am_recv_handler) X(ucs_status_string)
/* clang-format on */

typedef struct sa2a_ucx_library {
#define SA2A_UCX_POINTER(name) __typeof__(name) *(name);
    SA2A_UCX_FUNCTIONS(SA2A_UCX_POINTER)
#undef SA2A_UCX_POINTER
    bool loaded_by_host; /* it was in the process before sa2a asked for it */
} sa2a_ucx_library_t;

/* Valid once a worker has been opened. */
extern sa2a_ucx_library_t sa2a_ucx;

enum { SA2A_UCX_AM_ID = 0 };

typedef struct sa2a_ucx_worker {
    ucp_context_h context;
    ucp_worker_h handle;
    ucp_address_t *address;
    size_t address_len;
    int fd;
    bool has_cuda;

    /* UCX 1.13 cannot be asked which transports it uses. These are inferred from
     * /dev/infiniband, UCX_TLS and UCX_NET_DEVICES, so ucx.conf may rule out one that is true
     * here. */
    bool has_rdma, has_tcp, has_shm;
} sa2a_ucx_worker_t;

/* Loads UCX if need be. UCX's own thread inherits the signal mask of the calling thread. */
sa2a_status_t sa2a_ucx_worker_open(sa2a_ucx_worker_t *worker, int n_ranks,
                                   ucp_am_recv_callback_t on_message, void *arg);

/* Destroys the worker but not the context, in which memory may still be registered. */
void sa2a_ucx_worker_stop(sa2a_ucx_worker_t *worker);

void sa2a_ucx_worker_close(sa2a_ucx_worker_t *worker);

#endif
