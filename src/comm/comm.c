/* The functions of comm.h through which the layers above read a context, an endpoint or a GPU.
 * An optimised build inlines them at link time. */
#include "comm/gpu/gpu.h"
#include "comm/net.h"

sa2a_net_t *sa2a_net_create(sa2a_engine_t *engine, const sa2a_config_t *config, bool in_process,
                            sa2a_sink_t sink)
{
    sa2a_net_t *net = malloc(sizeof(*net));
    if (net != NULL)
        sa2a_net_init(net, engine, config, in_process, sink);
    return net;
}

void sa2a_net_destroy(sa2a_net_t *net)
{
    sa2a_net_cleanup(net);
    free(net);
}

bool sa2a_net_is_closing(const sa2a_net_t *net)
{
    return net->closing;
}

int sa2a_net_rank(const sa2a_net_t *net)
{
    return net->rank;
}

int sa2a_net_size(const sa2a_net_t *net)
{
    return net->n_ranks;
}

sa2a_engine_t *sa2a_net_engine(const sa2a_net_t *net)
{
    return net->engine;
}

const sa2a_config_t *sa2a_net_config(const sa2a_net_t *net)
{
    return &net->config;
}

bool sa2a_net_has_thread(const sa2a_net_t *net)
{
    return net->config.params.progress != SA2A_PROGRESS_CALLER;
}

const void *sa2a_net_address(const sa2a_net_t *net, size_t *len_p)
{
    if (net->address != NULL)
        *len_p = sa2a_address_len(net->address);
    return net->address;
}

const char *sa2a_net_transport(const sa2a_net_t *net)
{
    return net->wide->ops->name;
}

const char *sa2a_net_transport_detail(const sa2a_net_t *net)
{
    return net->wide->detail[0] != '\0' ? net->wide->detail : sa2a_net_transport(net);
}

const char *sa2a_net_transport_reason(const sa2a_net_t *net)
{
    return net->reason;
}

const char *sa2a_net_path(const sa2a_net_t *net, int peer)
{
    if (peer == net->rank)
        return "self";
    const sa2a_link_t *link = sa2a_net_find(net, peer);
    if (link == NULL || !link->answered || link->state != SA2A_LINK_OPEN)
        return "none";
    return link->lends ? "shared" : sa2a_link_transport(link)->ops->name;
}

sa2a_pool_t *sa2a_net_pool(sa2a_net_t *net)
{
    return &net->pool;
}

sa2a_gauge_t sa2a_net_lent(const sa2a_net_t *net)
{
    return net->lent;
}

uint64_t sa2a_net_in_transit(const sa2a_net_t *net)
{
    /* A loan to this rank itself is counted by the receiver that holds it. */
    return net->lent.now - net->lent_to_self + net->assembling;
}

sa2a_link_t *sa2a_net_find(const sa2a_net_t *net, int peer)
{
    return SA2A_TABLE_FIND(&net->links_by_rank, (uint64_t)peer, 0, sa2a_link_t, entry);
}

sa2a_status_t sa2a_net_link(sa2a_net_t *net, int peer, sa2a_link_t **link_p)
{
    *link_p = sa2a_net_find(net, peer);
    return *link_p != NULL ? SA2A_OK : sa2a_net_add_link(net, peer, link_p);
}

sa2a_link_t *sa2a_net_next_link(const sa2a_net_t *net, const sa2a_link_t *previous)
{
    const sa2a_list_t *node = previous != NULL ? &previous->node : &net->links;
    return sa2a_list_item(&net->links, node->next, offsetof(sa2a_link_t, node));
}

int sa2a_link_peer(const sa2a_link_t *link)
{
    return link->peer;
}

void *sa2a_link_user(sa2a_link_t *link)
{
    return link->user;
}

sa2a_peer_counters_t *sa2a_link_counters(sa2a_link_t *link)
{
    return &link->counters;
}

bool sa2a_link_has_address(const sa2a_link_t *link)
{
    return link->started;
}

uint64_t sa2a_link_peer_memory_limit(const sa2a_link_t *link)
{
    return link->peer_memory_limit;
}

bool sa2a_link_lends(const sa2a_link_t *link)
{
    return link->lends;
}

bool sa2a_link_is_down(const sa2a_link_t *link)
{
    return link->state == SA2A_LINK_DOWN;
}

bool sa2a_link_is_receiving(const sa2a_link_t *link)
{
    return !link->deaf;
}

bool sa2a_link_has_departed(const sa2a_link_t *link)
{
    return link->departed;
}

const sa2a_error_t *sa2a_link_error(const sa2a_link_t *link)
{
    return &link->error;
}

void sa2a_flow_confirm(const sa2a_flow_t *flow)
{
    sa2a_link_t *link = flow->link;
    link->confirmed_bytes = sa2a_max(link->confirmed_bytes, flow->wide_bytes_at_end);
}

sa2a_gpu_t *sa2a_net_gpu(const sa2a_net_t *net)
{
    return net->gpu;
}

int sa2a_gpu_device(const sa2a_gpu_t *gpu)
{
    return gpu->device->ordinal;
}

const sa2a_error_t *sa2a_gpu_error(const sa2a_gpu_t *gpu)
{
    return &gpu->error;
}

bool sa2a_gpu_has_fences(const sa2a_gpu_t *gpu)
{
    return !sa2a_list_empty(&gpu->queues);
}

sa2a_status_t sa2a_gpu_access(sa2a_gpu_t *gpu, void *data, int device, bool *readable_p,
                              bool *writable_p)
{
    uint64_t flags = 0;
    sa2a_cu_location_t location = {SA2A_CU_LOCATION_DEVICE, device};
    sa2a_status_t status = sa2a_device_enter(gpu->device);
    if (status != SA2A_OK)
        return status;
    status = SA2A_CU(cuMemGetAccess, &flags, &location, data);
    sa2a_device_leave();
    if (status == SA2A_OK && readable_p != NULL)
        *readable_p = flags & SA2A_CU_ACCESS_READ;
    if (status == SA2A_OK && writable_p != NULL)
        *writable_p = flags == SA2A_CU_ACCESS_READ_WRITE;
    return status;
}
