#include "comm/verbs/dpa/dpa.h"

#include "comm/verbs/verbs.h"
#include "util/system.h"

#include <stdlib.h>
#include <string.h>

/* A timeout is counted in sleeps, so that time for which the process was stopped does not count. */
#define SLEEP_NS 50000
enum { MAX_SLEEPS = 100000 };

/* Credits keep a receive posted for every message, so only a faulty peer causes a retry. */
enum { RETRY_FOR_EVER = 7 };

/* Calls a destructor, unless the object was never made. */
#define DESTROY(function, object) ((object) != NULL ? (void)function(object) : (void)0)

bool sa2a_doca_succeeded(const char *function, doca_error_t result)
{
    if (result != DOCA_SUCCESS)
        sa2a_error_raise(result == DOCA_ERROR_NO_MEMORY ? SA2A_ERR_NO_MEMORY : SA2A_ERR_SYSTEM, -1,
                         "%s failed for the DPA: %s", function, doca_error_get_descr(result));
    return result == DOCA_SUCCESS;
}

static sa2a_status_t status_of(bool succeeded)
{
    return succeeded ? SA2A_OK : sa2a_last_error()->status;
}

static bool blob_fits(const char *function, size_t len)
{
    if (len > SA2A_BLOB_MAX)
        sa2a_error_raise(SA2A_ERR_UNSUPPORTED, -1,
                         "%s gave %zu bytes for the DPA, and only %d can be sent", function, len,
                         SA2A_BLOB_MAX);
    return len <= SA2A_BLOB_MAX;
}

/* Keeps the thread's last error for check() to report. */
static void record_failure(sa2a_dpa_backend_t *doca)
{
    if (doca->failure.status == SA2A_OK)
        doca->failure = *sa2a_last_error();
}

/* ---- The thread on the DPA ---- */

static bool is_running(const sa2a_dpa_backend_t *doca)
{
    return !doca->unresponsive && !sa2a_load_acquire(&doca->window.finished) &&
           doca_dpa_peek_at_last_error(doca->pf_dpa) == DOCA_SUCCESS;
}

static void await_value(sa2a_dpa_backend_t *doca, const _Atomic uint32_t *word, uint32_t value)
{
    for (int n_sleeps = 0; sa2a_load_acquire(word) != value && is_running(doca); n_sleeps++) {
        doca->unresponsive = n_sleeps == MAX_SLEEPS;
        nanosleep(&(struct timespec){.tv_nsec = SLEEP_NS}, NULL);
    }
}

static bool ring_doorbell(sa2a_dpa_backend_t *doca)
{
    bool rang = SA2A_DOCA(doca_sync_event_update_set, doca->doorbell, ++doca->n_rings);
    if (!rang)
        record_failure(doca);
    return rang;
}

static bool wake_thread(sa2a_dpa_backend_t *doca)
{
    uint64_t unused;
    return SA2A_DOCA(doca_dpa_rpc, doca->dpa, sa2a_dpa_wake, &unused, doca->state);
}

static bool run(sa2a_backend_t *backend)
{
    sa2a_dpa_backend_t *doca = sa2a_dpa_backend_of(backend);
    uint64_t progress = sa2a_dpa_progress(&backend->rings->host);
    if (progress != doca->announced)
        ring_doorbell(doca);
    doca->announced = progress;
    return false;
}

static void catch_up(sa2a_backend_t *backend)
{
    sa2a_dpa_backend_t *doca = sa2a_dpa_backend_of(backend);
    if (ring_doorbell(doca))
        await_value(doca, &doca->window.answer, (uint32_t)doca->n_rings);
}

static sa2a_status_t check(sa2a_backend_t *backend)
{
    const sa2a_dpa_backend_t *doca = sa2a_dpa_backend_of(backend);
    if (doca->failure.status != SA2A_OK)
        return sa2a_error_repeat(&doca->failure);
    if (sa2a_load_acquire(&doca->window.finished))
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "its thread on the DPA cannot wait for the host");
    if (!is_running(doca))
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "its thread on the DPA has crashed or does not answer");
    return SA2A_OK;
}

/* ---- The event that wakes the host ---- */

static void wait_ended(struct doca_sync_event_task_wait_neq *wait, union doca_data task_data,
                       union doca_data context_data)
{
    (void)context_data;
    sa2a_dpa_backend_t *doca = task_data.ptr;
    struct doca_task *task = doca_sync_event_task_wait_neq_as_doca_task(wait);

    /* Destroying the back end ends the wait, which must not change the last error. */
    if (doca->host_event_started &&
        !sa2a_doca_succeeded("a wait for the host event", doca_task_get_status(task)))
        record_failure(doca);
    doca->awaits_host_event = false;
    doca_task_free(task);
}

static void progress_all(sa2a_dpa_backend_t *doca)
{
    while (doca_pe_progress(doca->pe))
        continue;
}

static bool await_host_event(sa2a_dpa_backend_t *doca)
{
    struct doca_sync_event_task_wait_neq *wait;
    uint64_t seen = sa2a_dpa_progress(&doca->window.rings.core);
    if (!SA2A_DOCA(doca_sync_event_task_wait_neq_alloc_init, doca->host_event, seen, UINT64_MAX,
                   (union doca_data){.ptr = doca}, &wait))
        return false;
    struct doca_task *task = doca_sync_event_task_wait_neq_as_doca_task(wait);
    doca->awaits_host_event = SA2A_DOCA(doca_task_submit, task);
    if (!doca->awaits_host_event)
        doca_task_free(task);
    return doca->awaits_host_event;
}

static bool arm(sa2a_backend_t *backend)
{
    sa2a_dpa_backend_t *doca = sa2a_dpa_backend_of(backend);
    progress_all(doca);

    /* A wait that was submitted for older indexes can only end early, which is harmless. After a
     * failure the host may sleep, since the next health check ends every connection. */
    if (!doca->awaits_host_event && doca->failure.status == SA2A_OK && !await_host_event(doca))
        record_failure(doca);
    if (!SA2A_DOCA(doca_pe_request_notification, doca->pe))
        record_failure(doca);
    progress_all(doca);
    return doca->awaits_host_event || doca->failure.status != SA2A_OK;
}

/* Stopping the context need not cancel a wait, so the thread's last turn has satisfied it. If there
 * was no such turn, the host tries to, although it is not the event's publisher. The progress
 * engine then needs several calls to let the context become idle. */
static void stop_host_event(sa2a_dpa_backend_t *doca)
{
    struct doca_ctx *context = doca_sync_event_as_ctx(doca->host_event);
    enum doca_ctx_states state;
    doca->host_event_started = false;
    progress_all(doca);
    if (doca->awaits_host_event)
        doca_sync_event_update_set(doca->host_event,
                                   sa2a_dpa_progress(&doca->window.rings.core) + 1);
    progress_all(doca);
    doca_ctx_stop(context);
    for (int n_sleeps = 0; n_sleeps < MAX_SLEEPS; n_sleeps++) {
        progress_all(doca);
        if (doca_ctx_get_state(context, &state) != DOCA_SUCCESS || state == DOCA_CTX_STATE_IDLE)
            return;
        nanosleep(&(struct timespec){.tv_nsec = SLEEP_NS}, NULL);
    }
}

/* ---- Regions ---- */

/* A map's handle is valid only in its own process, so a peer imports the map and gets another. */
static sa2a_status_t fill_region(sa2a_region_t *region, struct doca_dev *device,
                                 struct doca_mmap *map, bool made)
{
    if (made && SA2A_DOCA(doca_mmap_dev_get_dpa_handle, map, device, &region->lkey)) {
        region->handle = map;
        region->rkey = region->lkey;
        return SA2A_OK;
    }
    DESTROY(doca_mmap_destroy, map);
    return status_of(false);
}

static sa2a_status_t register_on(struct doca_dev *device, sa2a_region_t *region, void *bytes,
                                 size_t len, sa2a_region_access_t access)
{
    static const uint32_t permissions[] = {
        [SA2A_REGION_SEND] = DOCA_ACCESS_FLAG_LOCAL_READ_ONLY,
        [SA2A_REGION_RECEIVE] = DOCA_ACCESS_FLAG_LOCAL_READ_WRITE,
        [SA2A_REGION_REMOTE_WRITE] =
            DOCA_ACCESS_FLAG_LOCAL_READ_WRITE | DOCA_ACCESS_FLAG_RDMA_WRITE};
    struct doca_mmap *map = NULL;
    bool made = SA2A_DOCA(doca_mmap_create, &map) &&
                SA2A_DOCA(doca_mmap_set_permissions, map, permissions[access]) &&
                SA2A_DOCA(doca_mmap_set_memrange, map, bytes, len) &&
                SA2A_DOCA(doca_mmap_add_dev, map, device) && SA2A_DOCA(doca_mmap_start, map);
    if (made && access == SA2A_REGION_REMOTE_WRITE)
        made = SA2A_DOCA(doca_mmap_export_rdma, map, device, &region->blob, &region->blob_len) &&
               blob_fits("doca_mmap_export_rdma", region->blob_len);
    return fill_region(region, device, map, made);
}

static sa2a_status_t register_region(sa2a_region_t *region, void *bytes, size_t len,
                                     sa2a_region_access_t access)
{
    return register_on(sa2a_dpa_backend_of(region->backend)->device, region, bytes, len, access);
}

static sa2a_status_t import_region(sa2a_region_t *region, const void *blob, size_t len)
{
    struct doca_dev *device = sa2a_dpa_backend_of(region->backend)->device;
    struct doca_mmap *map = NULL;
    bool made = SA2A_DOCA(doca_mmap_create_from_export, NULL, blob, len, device, &map);
    return fill_region(region, device, map, made);
}

static void release_region(sa2a_region_t *region)
{
    doca_mmap_destroy(region->handle);
}

/* ---- Connections ---- */

static void disconnect(struct doca_rdma_connection **connection_p)
{
    DESTROY(doca_rdma_connection_disconnect, *connection_p);
    *connection_p = NULL;
}

/* The caller must disconnect `*connection_p` even after a failure. */
static bool export_connection(sa2a_dpa_backend_t *doca, sa2a_qp_info_t *own,
                              struct doca_rdma_connection **connection_p, uint32_t *id_p)
{
    const void *blob;
    size_t len;
    if (!SA2A_DOCA(doca_rdma_export, doca->rdma, &blob, &len, connection_p) ||
        !blob_fits("doca_rdma_export", len) ||
        !SA2A_DOCA(doca_rdma_connection_get_id, *connection_p, id_p))
        return false;
    memcpy(own->blob, blob, len);
    own->blob_len = (uint32_t)len;
    if (*id_p >= SA2A_DPA_NO_ID)
        sa2a_error_raise(SA2A_ERR_UNSUPPORTED, -1, "the DPA's connection id %u is too high", *id_p);
    return *id_p < SA2A_DPA_NO_ID;
}

static void publish_id(sa2a_dpa_backend_t *doca, uint32_t conn, uint32_t id)
{
    sa2a_store_release(&doca->window.conn_of[id], conn);
    sa2a_store_release(&doca->window.id_of[conn], id);
}

static sa2a_status_t create_qp(sa2a_backend_t *backend, uint32_t conn, sa2a_qp_info_t *own)
{
    sa2a_dpa_backend_t *doca = sa2a_dpa_backend_of(backend);
    uint32_t id;
    for (;;) {
        if (!export_connection(doca, own, &doca->connections[conn], &id)) {
            disconnect(&doca->connections[conn]);
            return status_of(false);
        }
        uint32_t owner = sa2a_load_acquire(&doca->window.conn_of[id]);
        if (owner == SA2A_DPA_NO_ID)
            break;

        /* A stopped connection had this id, and its completions may still carry it. So that
         * connection holds the new one unused, until the core has seen the last of them. */
        doca->connections[owner] = doca->connections[conn];
        doca->connections[conn] = NULL;
    }
    publish_id(doca, conn, id);
    return SA2A_OK;
}

/* Spares are made before any other connection, so no completion carries their ids. */
static sa2a_status_t create_spare(sa2a_backend_t *backend, uint32_t peer, sa2a_qp_info_t *own)
{
    sa2a_dpa_backend_t *doca = sa2a_dpa_backend_of(backend);
    assert(peer < SA2A_MAX_SPARES);
    sa2a_dpa_spare_t *spare = &doca->spares[peer];
    return status_of(export_connection(doca, own, &spare->connection, &spare->id));
}

static bool take_spare(sa2a_backend_t *backend, uint32_t peer, uint32_t conn)
{
    sa2a_dpa_backend_t *doca = sa2a_dpa_backend_of(backend);
    sa2a_dpa_spare_t *spare = &doca->spares[peer];
    if (spare->connection == NULL)
        return false;
    doca->connections[conn] = spare->connection;
    spare->connection = NULL;
    publish_id(doca, conn, spare->id);
    return true;
}

static sa2a_status_t connect_qp(sa2a_backend_t *backend, uint32_t conn,
                                const sa2a_hca_route_t *route, const sa2a_qp_info_t *peer,
                                uint64_t seed)
{
    (void)route; /* The blob has the route. */
    (void)seed;
    sa2a_dpa_backend_t *doca = sa2a_dpa_backend_of(backend);
    return status_of(SA2A_DOCA(doca_rdma_connect, doca->rdma, peer->blob, peer->blob_len,
                               doca->connections[conn]));
}

static void stop_qp(sa2a_backend_t *backend, uint32_t conn)
{
    /* The thread must have stopped posting to the connection before it is disconnected. */
    sa2a_dpa_backend_t *doca = sa2a_dpa_backend_of(backend);
    sa2a_store_release(&doca->window.id_of[conn], SA2A_DPA_NO_ID);
    catch_up(backend);
    disconnect(&doca->connections[conn]);
}

static void destroy_qp(sa2a_backend_t *backend, uint32_t conn)
{
    sa2a_dpa_backend_t *doca = sa2a_dpa_backend_of(backend);
    disconnect(&doca->connections[conn]);
    for (uint32_t id = 0; id < SA2A_DPA_NO_ID; id++) {
        if (sa2a_load_acquire(&doca->window.conn_of[id]) == conn)
            sa2a_store_release(&doca->window.conn_of[id], SA2A_DPA_NO_ID);
    }
}

static const char *explain(uint32_t code)
{
    return code == SA2A_DPA_SEND_FAILED ? "a send failed on the DPA"
                                        : "a receive failed on the DPA";
}

/* ---- Making DOCA's objects in the order that it demands, and destroying them in reverse ---- */

static bool is_pf(const struct doca_devinfo *info)
{
    enum doca_pci_func_type type;
    return doca_devinfo_get_pci_func_type(info, &type) == DOCA_SUCCESS &&
           type == DOCA_PCI_FUNC_TYPE_PF;
}

/* A physical function that has representors, as on a BlueField's own cores, carries no RDMA. */
static bool has_representors(const struct doca_devinfo *info)
{
    uint8_t supported;
    return doca_devinfo_rep_cap_is_filter_net_supported(info, &supported) == DOCA_SUCCESS &&
           supported;
}

/* RDMA must use the device of the UD queue pair, whose address the peers have. If that is no
 * physical function, the DPA's context is made on the first that is, as in NVIDIA's samples. */
static bool open_device(sa2a_dpa_backend_t *doca)
{
    const char *wanted = doca->backend.hca->name;
    struct doca_devinfo **infos, *own = NULL, *pf = NULL;
    uint32_t n_infos;
    if (!SA2A_DOCA(doca_devinfo_create_list, &infos, &n_infos))
        return false;
    for (uint32_t i = 0; i < n_infos; i++) {
        char name[DOCA_DEVINFO_IBDEV_NAME_SIZE];
        if (doca_dpa_cap_is_supported(infos[i]) != DOCA_SUCCESS ||
            doca_devinfo_get_ibdev_name(infos[i], name, sizeof(name)) != DOCA_SUCCESS)
            continue;
        own = strcmp(name, wanted) == 0 ? infos[i] : own;
        if ((pf == NULL || own == infos[i]) && is_pf(infos[i]))
            pf = infos[i];
    }
    bool usable = own != NULL && pf != NULL && !(own == pf && has_representors(pf));
    if (!usable)
        sa2a_error_raise(SA2A_ERR_UNSUPPORTED, -1,
                         "%s has no DPA that can use it; set SA2A_VERBS_DEVICE to a BlueField's "
                         "physical function, or on its own cores to a scalable function",
                         wanted);
    bool opened = usable && SA2A_DOCA(doca_dev_open, pf, &doca->pf) &&
                  (own == pf || SA2A_DOCA(doca_dev_open, own, &doca->device));
    if (own == pf)
        doca->device = doca->pf;
    doca_devinfo_destroy_list(infos);
    return opened;
}

static bool size_queues(sa2a_dpa_backend_t *doca, uint32_t max_conns)
{
    uint32_t limit;
    if (!SA2A_DOCA(doca_rdma_cap_get_max_recv_queue_size, doca_dev_as_devinfo(doca->device),
                   &limit))
        return false;

    /* DOCA would round up anyway, and the thread must know where the queue wraps. */
    uint32_t depth = SA2A_CORE_WINDOW;
    while (depth < max_conns * SA2A_CORE_WINDOW &&
           2 * depth <= sa2a_min(limit, SA2A_DPA_MAX_RECEIVES))
        depth *= 2;
    doca->handles.receive_depth = depth;
    doca->backend.max_conns = (uint32_t)sa2a_min(max_conns, depth / SA2A_CORE_WINDOW);
    return true;
}

static bool create_context(sa2a_dpa_backend_t *doca)
{
    if (!SA2A_DOCA(doca_dpa_create, doca->pf, &doca->pf_dpa) ||
        !SA2A_DOCA(doca_dpa_set_app, doca->pf_dpa, sa2a_dpa_app) ||
        !SA2A_DOCA(doca_dpa_start, doca->pf_dpa))
        return false;
    if (doca->device != doca->pf)
        return SA2A_DOCA(doca_dpa_device_extend, doca->pf_dpa, doca->device, &doca->dpa) &&
               SA2A_DOCA(doca_dpa_get_dpa_handle, doca->dpa, &doca->handles.context);
    doca->dpa = doca->pf_dpa;
    return true;
}

static bool create_thread(sa2a_dpa_backend_t *doca)
{
    return SA2A_DOCA(doca_dpa_mem_alloc, doca->dpa, sizeof(sa2a_dpa_state_t), &doca->state) &&
           SA2A_DOCA(doca_dpa_memset, doca->dpa, doca->state, 0, sizeof(sa2a_dpa_state_t)) &&
           SA2A_DOCA(doca_dpa_thread_create, doca->dpa, &doca->thread) &&
           SA2A_DOCA(doca_dpa_thread_set_func_arg, doca->thread, sa2a_dpa_turn, doca->state) &&
           SA2A_DOCA(doca_dpa_thread_start, doca->thread) &&
           SA2A_DOCA(doca_dpa_notification_completion_create, doca->dpa, doca->thread,
                     &doca->waker) &&
           SA2A_DOCA(doca_dpa_notification_completion_start, doca->waker) &&
           SA2A_DOCA(doca_dpa_notification_completion_get_dpa_handle, doca->waker,
                     &doca->handles.waker);
}

static bool create_completions(sa2a_dpa_backend_t *doca, unsigned depth,
                               struct doca_dpa_completion **queue_p, uint64_t *handle_p)
{
    return SA2A_DOCA(doca_dpa_completion_create, doca->dpa, depth, queue_p) &&
           SA2A_DOCA(doca_dpa_completion_set_thread, *queue_p, doca->thread) &&
           SA2A_DOCA(doca_dpa_completion_start, *queue_p) &&
           SA2A_DOCA(doca_dpa_completion_get_dpa_handle, *queue_p, handle_p);
}

/* The doorbell has its own completion context, where the network's backlog cannot hide it. */
static bool create_doorbell(sa2a_dpa_backend_t *doca)
{
    return SA2A_DOCA(doca_sync_event_create, &doca->doorbell) &&
           SA2A_DOCA(doca_sync_event_add_publisher_location_cpu, doca->doorbell, doca->pf) &&
           SA2A_DOCA(doca_sync_event_add_subscriber_location_dpa, doca->doorbell, doca->pf_dpa) &&
           SA2A_DOCA(doca_sync_event_start, doca->doorbell) &&
           SA2A_DOCA(doca_sync_event_get_dpa_handle, doca->doorbell, doca->pf_dpa,
                     &doca->handles.doorbell) &&
           create_completions(doca, 1, &doca->doorbell_completions,
                              &doca->handles.doorbell_completions) &&
           SA2A_DOCA(doca_dpa_async_ops_create, doca->dpa, 1, 0, &doca->doorbell_ops) &&
           SA2A_DOCA(doca_dpa_async_ops_attach, doca->doorbell_ops, doca->doorbell_completions) &&
           SA2A_DOCA(doca_dpa_async_ops_start, doca->doorbell_ops) &&
           SA2A_DOCA(doca_dpa_async_ops_get_dpa_handle, doca->doorbell_ops,
                     &doca->handles.doorbell_ops);
}

/* One context holds every connection, since a completion names only a connection's id in it. */
static bool create_rdma(sa2a_dpa_backend_t *doca)
{
    if (!create_completions(doca, doca->backend.max_conns * SA2A_CORE_COMPLETIONS,
                            &doca->completions, &doca->handles.completions) ||
        !SA2A_DOCA(doca_rdma_create, doca->device, &doca->rdma))
        return false;
    struct doca_rdma *rdma = doca->rdma;
    doca->rdma_started =
        SA2A_DOCA(doca_rdma_set_permissions, rdma,
                  DOCA_ACCESS_FLAG_LOCAL_READ_WRITE | DOCA_ACCESS_FLAG_RDMA_WRITE) &&
        SA2A_DOCA(doca_rdma_set_grh_enabled, rdma, true) &&
        SA2A_DOCA(doca_ctx_set_datapath_on_dpa, doca_rdma_as_ctx(rdma), doca->dpa) &&
        SA2A_DOCA(doca_rdma_set_send_queue_size, rdma, SA2A_CORE_SEND_DEPTH) &&
        SA2A_DOCA(doca_rdma_set_recv_queue_size, rdma, doca->handles.receive_depth) &&
        SA2A_DOCA(doca_rdma_set_gid_index, rdma, doca->backend.hca->gid_index) &&
        SA2A_DOCA(doca_rdma_set_rnr_retry_count, rdma, RETRY_FOR_EVER) &&
        SA2A_DOCA(doca_rdma_set_max_num_connections, rdma, (uint16_t)doca->backend.max_conns) &&
        SA2A_DOCA(doca_rdma_dpa_completion_attach, rdma, doca->completions) &&
        SA2A_DOCA(doca_ctx_start, doca_rdma_as_ctx(rdma));
    return doca->rdma_started && SA2A_DOCA(doca_rdma_get_dpa_handle, rdma, &doca->handles.rdma);
}

/* A sync event can signal a descriptor only as a context of a progress engine. In the default event
 * mode, an armed engine would hold back both the last poll before a sleep and the end of a stop. */
static bool create_host_event(sa2a_dpa_backend_t *doca)
{
    if (!SA2A_DOCA(doca_pe_create, &doca->pe) ||
        !SA2A_DOCA(doca_pe_set_event_mode, doca->pe, DOCA_PE_EVENT_MODE_PROGRESS_ALL) ||
        !SA2A_DOCA(doca_pe_get_notification_handle, doca->pe, &doca->backend.fd) ||
        !SA2A_DOCA(doca_sync_event_create, &doca->host_event))
        return false;
    struct doca_sync_event *event = doca->host_event;
    doca->host_event_started =
        SA2A_DOCA(doca_sync_event_add_publisher_location_dpa, event, doca->pf_dpa) &&
        SA2A_DOCA(doca_sync_event_add_subscriber_location_cpu, event, doca->pf) &&
        SA2A_DOCA(doca_sync_event_task_wait_neq_set_conf, event, wait_ended, wait_ended, 1) &&
        SA2A_DOCA(doca_pe_connect_ctx, doca->pe, doca_sync_event_as_ctx(event)) &&
        SA2A_DOCA(doca_ctx_start, doca_sync_event_as_ctx(event));
    return doca->host_event_started && SA2A_DOCA(doca_sync_event_get_dpa_handle, event,
                                                 doca->pf_dpa, &doca->handles.host_event);
}

static bool open_window(sa2a_dpa_backend_t *doca)
{
    for (size_t i = 0; i < SA2A_CORE_MAX_CONNS; i++)
        doca->window.id_of[i] = doca->window.conn_of[i] = SA2A_DPA_NO_ID;
    doca->window_region.backend = &doca->backend;
    if (register_on(doca->pf, &doca->window_region, &doca->window, sizeof(doca->window),
                    SA2A_REGION_RECEIVE) != SA2A_OK)
        return false;
    doca->handles.window_mmap = doca->window_region.lkey;
    doca->handles.window_address = (uintptr_t)&doca->window;
    return true;
}

static bool start_thread(sa2a_dpa_backend_t *doca)
{
    uint32_t max_message = doca->backend.hca->max_message;
    doca->thread_started =
        SA2A_DOCA(doca_dpa_h2d_memcpy, doca->dpa, doca->state + offsetof(sa2a_dpa_state_t, handles),
                  &doca->handles, sizeof(doca->handles)) &&
        SA2A_DOCA(doca_dpa_h2d_memcpy, doca->dpa,
                  doca->state + offsetof(sa2a_dpa_state_t, core.max_message), &max_message,
                  sizeof(max_message)) &&
        SA2A_DOCA(doca_dpa_thread_run, doca->thread) && wake_thread(doca);
    return doca->thread_started;
}

static void destroy(sa2a_backend_t *backend)
{
    sa2a_dpa_backend_t *doca = sa2a_dpa_backend_of(backend);
    for (size_t peer = 0; peer < SA2A_MAX_SPARES; peer++)
        disconnect(&doca->spares[peer].connection);
    sa2a_store_release(&doca->window.stop, true);
    if (doca->thread_started && is_running(doca) && (wake_thread(doca) || ring_doorbell(doca)))
        await_value(doca, &doca->window.finished, true);
    DESTROY(doca_mmap_destroy, doca->window_region.handle);
    if (doca->host_event_started)
        stop_host_event(doca);
    DESTROY(doca_sync_event_destroy, doca->host_event);
    DESTROY(doca_pe_destroy, doca->pe);
    if (doca->rdma_started)
        doca_ctx_stop(doca_rdma_as_ctx(doca->rdma));
    DESTROY(doca_rdma_destroy, doca->rdma);
    DESTROY(doca_dpa_completion_destroy, doca->completions);
    DESTROY(doca_dpa_async_ops_destroy, doca->doorbell_ops);
    DESTROY(doca_dpa_completion_destroy, doca->doorbell_completions);
    DESTROY(doca_sync_event_destroy, doca->doorbell);
    DESTROY(doca_dpa_notification_completion_destroy, doca->waker);
    DESTROY(doca_dpa_thread_destroy, doca->thread);
    if (doca->state != 0)
        doca_dpa_mem_free(doca->dpa, doca->state);
    if (doca->device != doca->pf) {
        DESTROY(doca_dpa_destroy, doca->dpa);
        DESTROY(doca_dev_close, doca->device);
    }
    DESTROY(doca_dpa_destroy, doca->pf_dpa);
    DESTROY(doca_dev_close, doca->pf);
    free(doca);
}

sa2a_status_t sa2a_dpa_backend_create(const sa2a_hca_t *hca, uint32_t max_conns,
                                      sa2a_backend_t **backend_p)
{
    static const sa2a_backend_ops_t ops = {.create_qp = create_qp,
                                           .create_spare = create_spare,
                                           .take_spare = take_spare,
                                           .connect_qp = connect_qp,
                                           .stop_qp = stop_qp,
                                           .destroy_qp = destroy_qp,
                                           .register_region = register_region,
                                           .import_region = import_region,
                                           .release_region = release_region,
                                           .run = run,
                                           .arm = arm,
                                           .catch_up = catch_up,
                                           .check = check,
                                           .explain = explain,
                                           .destroy = destroy};
    if (hca->traffic_class != 0)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "the DPA cannot use SA2A_VERBS_TRAFFIC_CLASS");
    sa2a_dpa_backend_t *doca = sa2a_hca_alloc(sizeof(*doca));
    if (doca == NULL)
        return SA2A_FAIL_NO_MEMORY("the DPA's rings");
    doca->backend = (sa2a_backend_t){.ops = &ops, .hca = hca, .rings = &doca->window.rings};
    if (!(open_device(doca) && size_queues(doca, max_conns) && create_context(doca) &&
          create_thread(doca) && create_doorbell(doca) && create_rdma(doca) &&
          create_host_event(doca) && open_window(doca) && start_thread(doca))) {
        destroy(&doca->backend);
        return status_of(false);
    }
    *backend_p = &doca->backend;
    return SA2A_OK;
}

sa2a_status_t sa2a_dpa_attach(sa2a_context_t *ctx, sa2a_transport_base_t **transport_p)
{
    return sa2a_verbs_open(ctx, sa2a_dpa_backend_create, transport_p);
}
