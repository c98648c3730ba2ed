#include "comm/gpu/gpu.h"
#include "comm/internal.h"
#include "progress/placement.h"
#include "util/error.h"

#include <stdlib.h>

static void slab_added(void *arg, sa2a_slab_t *slab)
{
    (void)arg;
    if (slab->memory == SA2A_MEMORY_HOST)
        sa2a_place_memory(slab->base, slab->size);
}

static void slab_dropping(void *arg, sa2a_slab_t *slab)
{
    sa2a_net_t *net = arg;
    SA2A_LIST_FOREACH (sa2a_link_t, link, &net->links, node)
        sa2a_share_forget_slab(link, slab);
    if (slab->registration != NULL)
        net->wide->ops->forget_slab(net->wide, slab);
}

static void service(sa2a_task_t *task)
{
    sa2a_net_t *net = SA2A_CONTAINER_OF(task, sa2a_net_t, service);
    for (sa2a_link_t *link;
         (link = SA2A_LIST_POP(&net->woken_links, sa2a_link_t, woken_node)) != NULL;)
        sa2a_link_service(link);
    sa2a_task_cancel(task);

    sa2a_port_t *ports[] = {net->local, net->wide, net->fallback};
    for (size_t i = 0; i < SA2A_COUNT_OF(ports); i++) {
        if (ports[i] != NULL && ports[i]->ops->flush != NULL)
            ports[i]->ops->flush(ports[i]);
    }
}

void sa2a_net_init(sa2a_net_t *net, sa2a_engine_t *engine, const sa2a_config_t *config,
                   bool in_process, sa2a_sink_t sink)
{
    const sa2a_comm_params_t *params = &config->params;
    *net = (sa2a_net_t){.engine = engine,
                        .config = *config,
                        .sink = sink,
                        .rank = params->rank,
                        .n_ranks = params->n_ranks,
                        .reason = "all ranks are in this process"};
    sa2a_table_init(&net->links_by_rank);
    sa2a_list_init(&net->links);
    sa2a_list_init(&net->woken_links);
    sa2a_task_init(&net->service, service);
    sa2a_liveness_init(net);
    sa2a_pool_init(&net->pool, params->memory_limit, !in_process && params->share == SA2A_ON,
                   (sa2a_pool_hooks_t){slab_added, slab_dropping, net});
}

static sa2a_status_t make_link(sa2a_net_t *net, int peer, sa2a_link_t **link_p)
{
    sa2a_link_t *link = calloc(1, sizeof(*link) + net->sink.link_user_size);
    if (link == NULL)
        return SA2A_FAIL_NO_MEMORY("a link");
    sa2a_link_init(link, net, peer);
    sa2a_table_insert(&net->links_by_rank, &link->entry, (uint64_t)peer, 0);
    sa2a_list_append(&net->links, &link->node);
    *link_p = link;
    return SA2A_OK;
}

SA2A_COLD sa2a_status_t sa2a_net_add_link(sa2a_net_t *net, int peer, sa2a_link_t **link_p)
{
    sa2a_status_t status = make_link(net, peer, link_p);
    if (status == SA2A_OK)
        sa2a_link_start(*link_p);
    return status;
}

sa2a_status_t sa2a_net_admit(sa2a_net_t *net, uint32_t rank, uint64_t incarnation,
                             sa2a_link_t **link_p)
{
    if (rank >= (uint32_t)net->n_ranks)
        return SA2A_ERR_PROTOCOL;
    if (net->addresses != NULL && rank != (uint32_t)net->rank) {
        const sa2a_address_t *address = net->addresses[rank];
        if (address == NULL || address->incarnation != incarnation)
            return net->closing ? SA2A_ERR_STATE : SA2A_AGAIN;
    }

    const sa2a_link_t *known = sa2a_net_find(net, (int)rank);
    if (known != NULL ? known->state == SA2A_LINK_DOWN && known->broken : net->closing)
        return SA2A_ERR_STATE;
    return sa2a_net_link(net, (int)rank, link_p);
}

/* Makes way for a peer's new address. A replaced link stays in the list: blocks refer to it. */
static sa2a_status_t replace(sa2a_net_t *net, int peer)
{
    sa2a_link_t *link = sa2a_net_find(net, peer);
    if (link == NULL && net->addresses[peer] == NULL)
        return SA2A_OK;

    /* A rank that this one never dealt with has still had a part in its discoveries. */
    if (link == NULL) {
        sa2a_status_t status = make_link(net, peer, &link);
        if (status != SA2A_OK)
            return status;
        sa2a_link_fail(link, SA2A_ERR_PEER, "rank %d was replaced", peer);
    }

    /* A first address is a replacement's only if the rank was declared failed. A link that failed
     * here while it waited has lost records, so a new one would pair the wrong rounds. */
    if (net->addresses[peer] == NULL && link->error.status != SA2A_ERR_PEER)
        return SA2A_OK;
    if (link->state == SA2A_LINK_OPEN)
        return SA2A_FAIL_PEER(SA2A_ERR_STATE, peer,
                              "rank %d is alive; declare it failed before replacing it", peer);

    sa2a_link_condemn(link, SA2A_ERR_PEER, "rank %d was replaced", peer);
    sa2a_link_service(link);
    /* While the link can still be found, so that nothing makes a new one to the old address. */
    net->sink.link_replaced(net->sink.arg, link);
    sa2a_table_remove(&net->links_by_rank, &link->entry);
    return SA2A_OK;
}

static void adopt_address(sa2a_net_t *net, int peer, sa2a_address_t *address)
{
    free(net->addresses[peer]);
    net->addresses[peer] = address;
    if (net->local == NULL || address->host != net->address->host)
        sa2a_liveness_stay_awake(net);

    sa2a_link_t *link = sa2a_net_find(net, peer);
    if (link != NULL && link->state == SA2A_LINK_OPEN)
        sa2a_link_start(link);
    if (net->local != NULL)
        net->local->ops->readmit(net->local);
    if (net->wide->ops->readmit != NULL)
        net->wide->ops->readmit(net->wide);
}

sa2a_status_t sa2a_net_set_peer(sa2a_net_t *net, int peer, const void *bytes, size_t len)
{
    sa2a_address_t *address;
    sa2a_status_t status = sa2a_address_parse(net->address, peer, bytes, len, &address);
    if (status != SA2A_OK)
        return status;

    const sa2a_address_t *known = peer == net->rank ? net->address : net->addresses[peer];
    if (known != NULL && known->incarnation == address->incarnation)
        status = SA2A_OK;
    else if (peer == net->rank)
        status = SA2A_FAIL(SA2A_ERR_INVALID, "another process also claims to be rank %d", peer);
    else if ((status = replace(net, peer)) == SA2A_OK) {
        adopt_address(net, peer, address);
        return SA2A_OK;
    }
    free(address);
    return status;
}

sa2a_status_t sa2a_net_map_slab(sa2a_net_t *net, int fd, uint32_t id, size_t size,
                                sa2a_slab_t **slab_p)
{
    if (sa2a_slab_id_memory(id) != SA2A_MEMORY_DEVICE)
        return sa2a_slab_import(fd, size, slab_p);
    if (net->gpu == NULL)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "this rank has no GPU");
    return sa2a_vmm_import(net->gpu->device, fd, size, slab_p);
}

SA2A_COLD void sa2a_net_trim(sa2a_net_t *net)
{
    sa2a_cache_t *caches[] = {&net->messages, &net->roomy_messages, &net->packets,
                              &net->arrivals, &net->assemblies,     &net->borrowings};
    sa2a_pool_trim(&net->pool);
    for (size_t i = 0; i < SA2A_COUNT_OF(caches); i++)
        sa2a_cache_trim(caches[i]);
}

void sa2a_net_say_goodbye(sa2a_net_t *net)
{
    net->closing = true;
    SA2A_LIST_FOREACH (sa2a_link_t, link, &net->links, node)
        sa2a_link_say_goodbye(link);
}

sa2a_link_t *sa2a_net_lingering_link(sa2a_net_t *net)
{
    SA2A_LIST_FOREACH (sa2a_link_t, link, &net->links, node) {
        bool unsettled = link->state == SA2A_LINK_OPEN ? !link->goodbye_settled
                                                       : link->state == SA2A_LINK_LEAVING;
        if (link->started && !link->broken && (unsettled || sa2a_link_busy(link)))
            return link;
    }
    return NULL;
}

static void destroy_port(sa2a_port_t **port_p)
{
    if (*port_p != NULL)
        (*port_p)->ops->destroy(*port_p);
    *port_p = NULL;
}

void sa2a_net_shut_down(sa2a_net_t *net)
{
    net->closing = true;
    SA2A_LIST_FOREACH (sa2a_link_t, link, &net->links, node)
        sa2a_link_shut_down(link);
    if (net->gpu != NULL)
        sa2a_gpu_close(net->gpu);
    destroy_port(&net->self);
    destroy_port(&net->local);
    destroy_port(&net->fallback);
    destroy_port(&net->wide);

    SA2A_LIST_FOREACH (sa2a_link_t, link, &net->woken_links, woken_node)
        sa2a_list_remove(&link->woken_node);
    sa2a_task_cancel(&net->service);
    sa2a_task_cancel(&net->heartbeat.task);
    sa2a_net_trim(net);
}

SA2A_COLD void sa2a_net_cleanup(sa2a_net_t *net)
{
    sa2a_net_trim(net);
    assert(sa2a_list_empty(&net->pool.slabs));
    if (net->gpu != NULL)
        sa2a_gpu_free(net->gpu);
    SA2A_LIST_FOREACH (sa2a_link_t, link, &net->links, node)
        free(link);
    sa2a_table_cleanup(&net->links_by_rank);
    for (int peer = 0; net->addresses != NULL && peer < net->n_ranks; peer++)
        free(net->addresses[peer]);
    free(net->addresses);
    free(net->address);
}
