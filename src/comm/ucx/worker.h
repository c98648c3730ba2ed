/* A UCX context with one worker, set up as the transport needs it. */
#ifndef SA2A_COMM_UCX_WORKER_H
#define SA2A_COMM_UCX_WORKER_H

#include "comm/ucx/library.h"

enum { SA2A_UCX_AM_ID = 0 };

typedef struct sa2a_ucx_worker {
    ucp_context_h context;
    ucp_worker_h handle;
    ucp_address_t *address;
    size_t address_len;
    int fd;
    bool may_use_rdma;
    bool may_use_shared_memory;
} sa2a_ucx_worker_t;

sa2a_status_t sa2a_ucx_worker_open(sa2a_ucx_worker_t *worker, ucp_am_recv_callback_t on_message,
                                   void *arg);

/* A bit for each ucs_memory_type_t that it can carry. */
uint64_t sa2a_ucx_worker_memory_types(const sa2a_ucx_worker_t *worker);

/* Leaves the context, in which memory may still be registered. */
void sa2a_ucx_worker_stop(sa2a_ucx_worker_t *worker);

void sa2a_ucx_worker_close(sa2a_ucx_worker_t *worker);

#endif
