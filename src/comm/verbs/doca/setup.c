/* Making DOCA's objects in the order that it demands, and ending them in reverse. */
#include "comm/verbs/doca/host.h"

#include "util/error.h"

#include <string.h>

/* Credits keep a receive posted for every message, so only a faulty peer causes a retry. */
enum { RETRY_FOR_EVER = 7 };

static const struct doca_devinfo *info_of(const sa2a_doca_t *doca)
{
    return doca_dev_as_devinfo(doca->device);
}

static bool is_named(const struct doca_devinfo *info, const char *name)
{
    char own[DOCA_DEVINFO_IBDEV_NAME_SIZE];
    return doca_devinfo_get_ibdev_name(info, own, sizeof(own)) == DOCA_SUCCESS &&
           strcmp(own, name) == 0;
}

/* It must be the device of the mailbox, whose address the peers have. */
static bool open_device(sa2a_doca_t *doca)
{
    struct doca_devinfo **infos;
    uint32_t n_infos, i = 0;
    if (!SA2A_DOCA(doca_devinfo_create_list, &infos, &n_infos))
        return false;
    while (i < n_infos && !is_named(infos[i], doca->hca->name))
        i++;
    bool capable = i < n_infos && doca_dpa_cap_is_supported(infos[i]) == DOCA_SUCCESS;
    if (!capable)
        sa2a_error_raise(SA2A_ERR_UNSUPPORTED, -1,
                         "%s has no DPA; set SA2A_VERBS_DEVICE to a BlueField's physical function",
                         doca->hca->name);
    bool opened = capable && SA2A_DOCA(doca_dev_open, infos[i], &doca->device);
    doca_devinfo_destroy_list(infos);
    return opened;
}

static bool size_queues(sa2a_doca_t *doca, uint32_t max_conns)
{
    uint32_t limit;
    if (!SA2A_DOCA(doca_rdma_cap_get_max_recv_queue_size, info_of(doca), &limit))
        return false;

    /* DOCA would round up anyway, and the thread must know where the queue wraps. */
    uint32_t depth = SA2A_CORE_WINDOW;
    while (depth < max_conns * SA2A_CORE_WINDOW &&
           2 * depth <= sa2a_min(limit, SA2A_DPA_MAX_RECEIVES))
        depth *= 2;
    doca->handles.receive_depth = depth;
    doca->card.max_conns = (uint32_t)sa2a_min(max_conns, depth / SA2A_CORE_WINDOW);
    return true;
}

static bool create_thread(sa2a_doca_t *doca)
{
    return SA2A_DOCA(doca_dpa_create, doca->device, &doca->dpa) &&
           SA2A_DOCA(doca_dpa_set_app, doca->dpa, sa2a_dpa_app) &&
           SA2A_DOCA(doca_dpa_start, doca->dpa) &&
           SA2A_DOCA(doca_dpa_mem_alloc, doca->dpa, sizeof(sa2a_dpa_state_t), &doca->state) &&
           SA2A_DOCA(doca_dpa_memset, doca->dpa, doca->state, 0, sizeof(sa2a_dpa_state_t)) &&
           SA2A_DOCA(doca_dpa_thread_create, doca->dpa, &doca->thread) &&
           SA2A_DOCA(doca_dpa_thread_set_func_arg, doca->thread, sa2a_dpa_turn, doca->state) &&
           SA2A_DOCA(doca_dpa_thread_start, doca->thread);
}

static bool create_waker(sa2a_doca_t *doca)
{
    return SA2A_DOCA(doca_dpa_notification_completion_create, doca->dpa, doca->thread,
                     &doca->waker) &&
           SA2A_DOCA(doca_dpa_notification_completion_start, doca->waker) &&
           SA2A_DOCA(doca_dpa_notification_completion_get_dpa_handle, doca->waker,
                     &doca->handles.waker);
}

static bool create_completions(sa2a_doca_t *doca, unsigned depth,
                               struct doca_dpa_completion **queue_p, uint64_t *handle_p)
{
    return SA2A_DOCA(doca_dpa_completion_create, doca->dpa, depth, queue_p) &&
           SA2A_DOCA(doca_dpa_completion_set_thread, *queue_p, doca->thread) &&
           SA2A_DOCA(doca_dpa_completion_start, *queue_p) &&
           SA2A_DOCA(doca_dpa_completion_get_dpa_handle, *queue_p, handle_p);
}

static bool create_bell(sa2a_doca_t *doca)
{
    return SA2A_DOCA(doca_sync_event_create, &doca->bell) &&
           SA2A_DOCA(doca_sync_event_add_publisher_location_cpu, doca->bell, doca->device) &&
           SA2A_DOCA(doca_sync_event_add_subscriber_location_dpa, doca->bell, doca->dpa) &&
           SA2A_DOCA(doca_sync_event_start, doca->bell) &&
           SA2A_DOCA(doca_sync_event_get_dpa_handle, doca->bell, doca->dpa, &doca->handles.bell);
}

/* The bell completes on a context of its own, where the network's backlog cannot hide it. */
static bool create_bell_queues(sa2a_doca_t *doca)
{
    return create_completions(doca, 1, &doca->bell_completions, &doca->handles.bell_completions) &&
           SA2A_DOCA(doca_dpa_async_ops_create, doca->dpa, 1, 0, &doca->bell_ops) &&
           SA2A_DOCA(doca_dpa_async_ops_attach, doca->bell_ops, doca->bell_completions) &&
           SA2A_DOCA(doca_dpa_async_ops_start, doca->bell_ops) &&
           SA2A_DOCA(doca_dpa_async_ops_get_dpa_handle, doca->bell_ops, &doca->handles.bell_ops);
}

/* One context holds every connection, since a completion names only a connection's id in it. */
static bool create_rdma(sa2a_doca_t *doca)
{
    if (!create_completions(doca, doca->card.max_conns * SA2A_CORE_COMPLETIONS, &doca->completions,
                            &doca->handles.completions) ||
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
        SA2A_DOCA(doca_rdma_set_gid_index, rdma, doca->hca->gid_index) &&
        SA2A_DOCA(doca_rdma_set_rnr_retry_count, rdma, RETRY_FOR_EVER) &&
        SA2A_DOCA(doca_rdma_set_max_num_connections, rdma, (uint16_t)doca->card.max_conns) &&
        SA2A_DOCA(doca_rdma_dpa_completion_attach, rdma, doca->completions) &&
        SA2A_DOCA(doca_ctx_start, doca_rdma_as_ctx(rdma));
    return doca->rdma_started && SA2A_DOCA(doca_rdma_get_dpa_handle, rdma, &doca->handles.rdma);
}

static bool open_window(sa2a_doca_t *doca)
{
    for (size_t i = 0; i < SA2A_CORE_MAX_CONNS; i++)
        doca->window.id_of[i] = doca->window.conn_of[i] = SA2A_DPA_NO_ID;
    doca->window_region.card = &doca->card;
    if (sa2a_doca_enrol(&doca->window_region, &doca->window, sizeof(doca->window),
                        SA2A_ACCESS_RECEIVE) != SA2A_OK)
        return false;
    doca->handles.window_mmap = doca->window_region.lkey;
    doca->handles.window_address = (uintptr_t)&doca->window;
    return true;
}

static bool start_thread(sa2a_doca_t *doca)
{
    uint32_t max_message = doca->hca->max_message;
    doca->thread_started =
        SA2A_DOCA(doca_dpa_h2d_memcpy, doca->dpa, doca->state + offsetof(sa2a_dpa_state_t, handles),
                  &doca->handles, sizeof(doca->handles)) &&
        SA2A_DOCA(doca_dpa_h2d_memcpy, doca->dpa,
                  doca->state + offsetof(sa2a_dpa_state_t, core.max_message), &max_message,
                  sizeof(max_message)) &&
        SA2A_DOCA(doca_dpa_thread_run, doca->thread) && sa2a_doca_wake_thread(doca);
    return doca->thread_started;
}

bool sa2a_doca_set_up(sa2a_doca_t *doca, uint32_t max_conns)
{
    return open_device(doca) && size_queues(doca, max_conns) && create_thread(doca) &&
           create_waker(doca) && create_bell(doca) && create_bell_queues(doca) &&
           create_rdma(doca) && sa2a_doca_news_open(doca) && open_window(doca) &&
           start_thread(doca);
}

void sa2a_doca_tear_down(sa2a_doca_t *doca)
{
    if (doca->thread_started)
        sa2a_doca_finish_thread(doca);
    if (doca->window_region.handle != NULL)
        sa2a_doca_release(&doca->window_region);
    sa2a_doca_news_close(&doca->news);
    if (doca->rdma_started)
        doca_ctx_stop(doca_rdma_as_ctx(doca->rdma));
    if (doca->rdma != NULL)
        doca_rdma_destroy(doca->rdma);
    if (doca->completions != NULL)
        doca_dpa_completion_destroy(doca->completions);
    if (doca->bell_ops != NULL)
        doca_dpa_async_ops_destroy(doca->bell_ops);
    if (doca->bell_completions != NULL)
        doca_dpa_completion_destroy(doca->bell_completions);
    if (doca->bell != NULL)
        doca_sync_event_destroy(doca->bell);
    if (doca->waker != NULL)
        doca_dpa_notification_completion_destroy(doca->waker);
    if (doca->thread != NULL)
        doca_dpa_thread_destroy(doca->thread);
    if (doca->state != 0)
        doca_dpa_mem_free(doca->dpa, doca->state);
    if (doca->dpa != NULL)
        doca_dpa_destroy(doca->dpa);
    if (doca->device != NULL)
        doca_dev_close(doca->device);
}
