/* This back end runs the verbs core on a DPA. Only dpa.c and its tests use this state. */
#ifndef SA2A_COMM_VERBS_DPA_DPA_H
#define SA2A_COMM_VERBS_DPA_DPA_H

#include "comm/verbs/backend.h"
#include "comm/verbs/dpa/shared.h"

#include <doca_ctx.h>
#include <doca_dev.h>
#include <doca_dpa.h>
#include <doca_error.h>
#include <doca_mmap.h>
#include <doca_pe.h>
#include <doca_rdma.h>
#include <doca_sync_event.h>

/* dpacc makes these from device.c. */
extern struct doca_dpa_app *sa2a_dpa_app;
doca_dpa_func_t sa2a_dpa_wake, sa2a_dpa_turn;

/* A spare is a connection that has been exported, and waits for the first use of its peer. */
typedef struct sa2a_dpa_spare {
    struct doca_rdma_connection *connection;
    uint32_t id;
} sa2a_dpa_spare_t;

/* An object that is not NULL or 0 has been made, and must be destroyed. */
typedef struct sa2a_dpa_backend {
    sa2a_dpa_window_t window;
    sa2a_backend_t backend;
    sa2a_dpa_handles_t handles;

    /* The window and the sync events belong to the physical function. The rest belongs to `device`,
     * which may be another function. `dpa` is then an extension of `pf_dpa`, and else the same. */
    struct doca_dev *pf, *device;
    struct doca_dpa *pf_dpa, *dpa;
    doca_dpa_dev_uintptr_t state;
    struct doca_dpa_thread *thread;
    struct doca_dpa_notification_completion *waker;
    struct doca_dpa_completion *completions, *doorbell_completions;
    struct doca_dpa_async_ops *doorbell_ops;
    struct doca_rdma *rdma;
    struct doca_sync_event *doorbell;   /* the host sets it to wake the DPA */
    struct doca_sync_event *host_event; /* the DPA sets it to wake the host */
    struct doca_pe *pe;                 /* signals a descriptor when the host event changes */
    sa2a_region_t window_region;
    bool rdma_started, host_event_started, thread_started;
    bool awaits_host_event; /* a task that waits for it has been submitted */
    bool unresponsive;      /* the thread has not answered the doorbell in time */
    sa2a_error_t failure;   /* the first failure of either event, which ends every connection */

    uint64_t n_rings;   /* of the doorbell */
    uint64_t announced; /* the host's indexes at the last of those */
    struct doca_rdma_connection *connections[SA2A_CORE_MAX_CONNS];
    sa2a_dpa_spare_t spares[SA2A_MAX_SPARES];
} sa2a_dpa_backend_t;

static inline sa2a_dpa_backend_t *sa2a_dpa_backend_of(sa2a_backend_t *backend)
{
    return SA2A_CONTAINER_OF(backend, sa2a_dpa_backend_t, backend);
}

/* Calls DOCA and returns whether it succeeded, so that a sequence of calls can be joined by &&.
 * After a failure, the thread's last error names the call. */
#define SA2A_DOCA(function, ...) sa2a_doca_succeeded(#function, function(__VA_ARGS__))

bool sa2a_doca_succeeded(const char *function, doca_error_t result);

#endif
