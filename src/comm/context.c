/* A context: one rank's transports, its peers' addresses, and its endpoints. */
#include "comm/gpu/gpu.h"
#include "comm/link/link.h"
#include "progress/placement.h"
#include "util/error.h"

#include <stdlib.h>
#include <string.h>

/* ---- Giving memory back ---- */

static void shrink_caches(sa2a_context_t *ctx, void (*shrink)(sa2a_cache_t *cache))
{
    sa2a_cache_t *caches[] = {&ctx->messages,     &ctx->roomy_messages,   &ctx->packets,
                              &ctx->arrivals,     &ctx->reassemblies,     &ctx->borrowings,
                              &ctx->pool.extents, &ctx->part_caches.sets, &ctx->part_caches.parts};
    for (size_t i = 0; i < SA2A_COUNT_OF(caches); i++)
        shrink(caches[i]);
}

SA2A_COLD void sa2a_context_trim(sa2a_context_t *ctx)
{
    sa2a_loans_shrink_orphans(ctx);
    SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &ctx->endpoints, node)
        sa2a_endpoint_tidy(ep);
    sa2a_pool_trim(&ctx->pool);
    SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &ctx->endpoints, node)
        sa2a_loans_trim(ep);
    shrink_caches(ctx, sa2a_cache_trim);
}

/* An ordinary pass skips quiet peers, whose releases may be what would make room. */
sa2a_status_t sa2a_context_alloc(sa2a_context_t *ctx, sa2a_memory_kind_t memory, size_t len,
                                 sa2a_block_t **block_p)
{
    if (sa2a_pool_alloc_in(&ctx->pool, memory, len, block_p) == SA2A_OK)
        return SA2A_OK;
    sa2a_engine_poll(ctx->engine);
    return sa2a_pool_alloc_in(&ctx->pool, memory, len, block_p);
}

static void start_fading(sa2a_context_t *ctx)
{
    if (sa2a_list_empty(&ctx->fade.task.node) && !ctx->closing)
        sa2a_engine_start_timer(ctx->engine, &ctx->fade, ctx->config.idle_trim_ms * SA2A_NS_PER_MS);
}

static void fade(sa2a_task_t *task)
{
    sa2a_context_t *ctx = SA2A_CONTAINER_OF(task, sa2a_context_t, fade.task);
    sa2a_engine_poll(ctx->engine); /* releases do not wake a sleeping rank */
    sa2a_loans_shrink_orphans(ctx);
    if (sa2a_pool_fade(&ctx->pool) || !sa2a_list_empty(&ctx->endpoints))
        start_fading(ctx);
    shrink_caches(ctx, sa2a_cache_fade);
    if (ctx->sink.idle != NULL)
        ctx->sink.idle(ctx->sink.arg);
}

/* ---- Making a context ---- */

static void slab_added(void *arg, sa2a_slab_t *slab)
{
    if (slab->memory == SA2A_MEMORY_HOST) {
        sa2a_place_memory(slab->base, slab->size);
        start_fading(arg);
    }
}

static void slab_dropping(void *arg, sa2a_slab_t *slab)
{
    sa2a_context_t *ctx = arg;
    SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &ctx->endpoints, node)
        sa2a_loans_forget_slab(ep, slab);
}

static void deregister_slab(void *arg, sa2a_slab_t *slab)
{
    sa2a_context_t *ctx = arg;
    ctx->network->ops->forget_slab(ctx->network, slab);
}

static void defer(void *arg, sa2a_slow_work_t *work)
{
    sa2a_engine_defer(((sa2a_context_t *)arg)->engine, work);
}

static void service(sa2a_task_t *task)
{
    sa2a_context_t *ctx = SA2A_CONTAINER_OF(task, sa2a_context_t, service);
    for (sa2a_endpoint_t *ep;
         (ep = SA2A_LIST_POP(&ctx->woken, sa2a_endpoint_t, woken_node)) != NULL;)
        sa2a_endpoint_service(ep);
    sa2a_task_cancel(task);

    sa2a_transport_base_t *transports[] = {ctx->shm, ctx->network, ctx->fallback};
    for (size_t i = 0; i < SA2A_COUNT_OF(transports); i++) {
        if (transports[i] != NULL && transports[i]->ops->flush != NULL)
            transports[i]->ops->flush(transports[i]);
    }
}

sa2a_context_t *sa2a_context_create(sa2a_engine_t *engine, const sa2a_config_t *config,
                                    bool in_process, sa2a_sink_t sink)
{
    const sa2a_comm_params_t *params = &config->params;
    sa2a_context_t *ctx = malloc(sizeof(*ctx) + sa2a_config_texts_size(config));
    if (ctx == NULL)
        return NULL;
    *ctx = (sa2a_context_t){.engine = engine,
                            .sink = sink,
                            .rank = params->rank,
                            .n_ranks = params->n_ranks,
                            .reason = "all ranks are in this process"};
    sa2a_config_copy(config, &ctx->config, (char *)(ctx + 1));
    sa2a_table_init(&ctx->endpoints_by_rank);
    sa2a_list_init(&ctx->endpoints);
    sa2a_list_init(&ctx->woken);
    sa2a_list_init(&ctx->orphans);
    sa2a_task_init(&ctx->fade.task, fade);
    sa2a_task_init(&ctx->service, service);
    sa2a_task_init(&ctx->heartbeat.task, sa2a_endpoints_tick);
    sa2a_pool_init(&ctx->pool, params->memory_limit, !in_process && params->share == SA2A_ON,
                   (sa2a_pool_hooks_t){slab_added, slab_dropping, deregister_slab, defer, ctx});
    return ctx;
}

sa2a_status_t sa2a_context_use_gpu(sa2a_context_t *ctx, const sa2a_cuda_params_t *params)
{
    sa2a_gpu_hooks_t hooks = {sa2a_tx_resume_flows, ctx->sink.blocks_written, ctx->sink.arg};
    sa2a_status_t status =
        sa2a_gpu_create(ctx->engine, &ctx->pool, ctx->rank, params, hooks, &ctx->gpu);
    if (status == SA2A_OK)
        sa2a_pool_use_device(&ctx->pool, sa2a_context_device(ctx),
                             ctx->config.params.cuda_memory_limit);
    return status;
}

/* ---- What the other layers may read. An optimised build inlines these at link time. ---- */

bool sa2a_context_is_closing(const sa2a_context_t *ctx)
{
    return ctx->closing;
}

int sa2a_context_rank(const sa2a_context_t *ctx)
{
    return ctx->rank;
}

int sa2a_context_size(const sa2a_context_t *ctx)
{
    return ctx->n_ranks;
}

sa2a_engine_t *sa2a_context_engine(const sa2a_context_t *ctx)
{
    return ctx->engine;
}

const sa2a_config_t *sa2a_context_config(const sa2a_context_t *ctx)
{
    return &ctx->config;
}

bool sa2a_context_has_thread(const sa2a_context_t *ctx)
{
    return ctx->config.params.progress != SA2A_PROGRESS_CALLER;
}

const void *sa2a_context_address(const sa2a_context_t *ctx, size_t *len_p)
{
    if (ctx->address != NULL)
        *len_p = sa2a_address_len(ctx->address);
    return ctx->address;
}

bool sa2a_context_host(const sa2a_context_t *ctx, int rank, uint64_t *host_p)
{
    const sa2a_address_t *address =
        rank == ctx->rank ? ctx->address : sa2a_context_peer_address(ctx, (uint32_t)rank);
    *host_p = address != NULL ? address->host : 0;
    return address != NULL || ctx->addresses == NULL;
}

const char *sa2a_context_transport(const sa2a_context_t *ctx)
{
    return ctx->network->ops->name;
}

const char *sa2a_context_transport_detail(const sa2a_context_t *ctx)
{
    return ctx->network->detail[0] != '\0' ? ctx->network->detail : sa2a_context_transport(ctx);
}

const char *sa2a_context_transport_reason(const sa2a_context_t *ctx)
{
    return ctx->reason;
}

const char *sa2a_context_path(const sa2a_context_t *ctx, int peer)
{
    if (peer == ctx->rank)
        return "self";
    const sa2a_endpoint_t *ep = sa2a_context_find(ctx, peer);
    if (ep == NULL || ep->path < SA2A_PATH_REMOTE || ep->state != SA2A_EP_OPEN)
        return "none";
    return sa2a_endpoint_lends(ep) ? "shared" : sa2a_endpoint_transport(ep)->ops->name;
}

sa2a_pool_t *sa2a_context_pool(sa2a_context_t *ctx)
{
    return &ctx->pool;
}

sa2a_gauge_t sa2a_context_lent(const sa2a_context_t *ctx)
{
    return ctx->lent;
}

uint64_t sa2a_context_in_transit(const sa2a_context_t *ctx)
{
    /* A loan to this rank itself is counted by the receiver that holds it. */
    return ctx->lent.now - ctx->lent_to_self + ctx->reassembling;
}

bool sa2a_context_has_loans(const sa2a_context_t *ctx)
{
    return ctx->lent.now > 0;
}

uint64_t sa2a_context_peer_timeout_ns(const sa2a_context_t *ctx)
{
    return ctx->config.params.peer_timeout_ms * SA2A_NS_PER_MS;
}

const sa2a_address_t *sa2a_context_identity(const sa2a_context_t *ctx)
{
    return ctx->address;
}

const sa2a_address_t *sa2a_context_peer_address(const sa2a_context_t *ctx, uint32_t rank)
{
    return ctx->addresses != NULL && rank < (uint32_t)ctx->n_ranks ? ctx->addresses[rank] : NULL;
}

sa2a_gpu_t *sa2a_context_gpu(const sa2a_context_t *ctx)
{
    return ctx->gpu;
}

sa2a_device_t *sa2a_context_device(const sa2a_context_t *ctx)
{
    return ctx->gpu != NULL ? sa2a_gpu_handle(ctx->gpu) : NULL;
}

/* ---- Peers ---- */

sa2a_endpoint_t *sa2a_context_find(const sa2a_context_t *ctx, int peer)
{
    return SA2A_TABLE_FIND(&ctx->endpoints_by_rank, (uint64_t)peer, 0, sa2a_endpoint_t, entry);
}

static SA2A_COLD sa2a_status_t add_endpoint(sa2a_context_t *ctx, int peer, sa2a_endpoint_t **ep_p)
{
    /* Chunks that are tiny or borrowed fill the caches, though they take nothing from the pool. */
    start_fading(ctx);
    sa2a_status_t status = sa2a_endpoint_create(ctx, peer, ep_p);
    if (status == SA2A_OK)
        sa2a_endpoint_start(*ep_p);
    return status;
}

sa2a_status_t sa2a_context_endpoint(sa2a_context_t *ctx, int peer, sa2a_endpoint_t **ep_p)
{
    *ep_p = sa2a_context_find(ctx, peer);
    return *ep_p != NULL ? SA2A_OK : add_endpoint(ctx, peer, ep_p);
}

sa2a_endpoint_t *sa2a_context_next_endpoint(const sa2a_context_t *ctx,
                                            const sa2a_endpoint_t *previous)
{
    const sa2a_list_t *node = previous != NULL ? &previous->node : &ctx->endpoints;
    return sa2a_list_item(&ctx->endpoints, node->next, offsetof(sa2a_endpoint_t, node));
}

sa2a_status_t sa2a_context_admit(sa2a_context_t *ctx, uint32_t rank, uint64_t incarnation,
                                 sa2a_endpoint_t **ep_p)
{
    if (rank >= (uint32_t)ctx->n_ranks)
        return SA2A_ERR_PROTOCOL;
    if (ctx->addresses != NULL && rank != (uint32_t)ctx->rank) {
        const sa2a_address_t *address = ctx->addresses[rank];
        if (address == NULL || address->incarnation != incarnation)
            return ctx->closing ? SA2A_ERR_STATE : SA2A_AGAIN;
    }

    const sa2a_endpoint_t *known = sa2a_context_find(ctx, (int)rank);
    if (known != NULL ? known->state == SA2A_EP_CLOSED : ctx->closing)
        return SA2A_ERR_STATE;
    return sa2a_context_endpoint(ctx, (int)rank, ep_p);
}

/* Frees the endpoints of the processes that `last` replaced, and gives it their counts. */
static void free_predecessors(sa2a_context_t *ctx, sa2a_endpoint_t *last)
{
    if (ctx->gpu != NULL && sa2a_gpu_has_fences(ctx->gpu))
        return; /* a fence may name one */
    SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &ctx->endpoints, node) {
        if (ep == last || ep->peer != last->peer || ep->n_holds > 0 || ep->tx.packets_in_flight > 0)
            continue;
        uint64_t sum[sizeof(ep->counters) / sizeof(uint64_t)], counts[SA2A_COUNT_OF(sum)];
        memcpy(sum, &last->counters, sizeof(sum));
        memcpy(counts, &ep->counters, sizeof(counts));
        for (size_t i = 0; i < SA2A_COUNT_OF(sum); i++)
            sum[i] += counts[i];
        memcpy(&last->counters, sum, sizeof(sum));
        sa2a_list_remove(&ep->node);
        sa2a_list_remove(&ep->woken_node);
        free(ep);
    }
}

/* Makes way for a peer's new address. The old endpoint stays in the list, and keeps the counts. */
static sa2a_status_t replace(sa2a_context_t *ctx, int peer)
{
    sa2a_endpoint_t *ep = sa2a_context_find(ctx, peer);
    if (ep == NULL && ctx->addresses[peer] == NULL)
        return SA2A_OK;

    /* A rank that this one never dealt with has still had a part in its discoveries. */
    if (ep == NULL) {
        sa2a_status_t status = sa2a_endpoint_create(ctx, peer, &ep);
        if (status != SA2A_OK)
            return status;
        sa2a_endpoint_fail(ep, SA2A_ERR_PEER, "rank %d was replaced", peer);
    }

    /* A first address is a replacement's only if the rank was declared failed. If the endpoint
     * failed for another reason it has lost records, and a new one would pair the wrong rounds. */
    if (ctx->addresses[peer] == NULL && ep->error.status != SA2A_ERR_PEER)
        return SA2A_OK;
    if (ep->state == SA2A_EP_OPEN)
        return SA2A_FAIL_PEER(SA2A_ERR_STATE, peer,
                              "rank %d is alive; declare it failed before replacing it", peer);

    sa2a_endpoint_fail_now(ep, SA2A_ERR_PEER, "rank %d was replaced", peer);
    sa2a_endpoint_service(ep);

    /* The endpoint stays findable during this call, so that nothing connects to the old address. */
    ctx->sink.endpoint_replaced(ctx->sink.arg, ep);
    sa2a_table_remove(&ctx->endpoints_by_rank, &ep->entry);
    free_predecessors(ctx, ep);
    return SA2A_OK;
}

static void adopt_address(sa2a_context_t *ctx, int peer, sa2a_address_t *address)
{
    free(ctx->addresses[peer]);
    ctx->addresses[peer] = address;
    if (ctx->shm == NULL || !sa2a_address_is_surely_local(ctx->address, address))
        sa2a_context_keep_alive(ctx);

    sa2a_endpoint_t *ep = sa2a_context_find(ctx, peer);
    if (ep != NULL && ep->state == SA2A_EP_OPEN)
        sa2a_endpoint_start(ep);
    if (ctx->shm != NULL)
        ctx->shm->ring->readmit(ctx->shm);
}

sa2a_status_t sa2a_context_set_peer(sa2a_context_t *ctx, int peer, const void *bytes, size_t len)
{
    sa2a_address_t *address;
    sa2a_status_t status = sa2a_address_parse(ctx->address, peer, bytes, len, &address);
    if (status != SA2A_OK)
        return status;

    const sa2a_address_t *known = peer == ctx->rank ? ctx->address : ctx->addresses[peer];
    if (known != NULL && known->incarnation == address->incarnation)
        status = SA2A_OK;
    else if (peer == ctx->rank)
        status = SA2A_FAIL(SA2A_ERR_INVALID, "another process also claims to be rank %d", peer);
    else if ((status = replace(ctx, peer)) == SA2A_OK) {
        adopt_address(ctx, peer, address);
        return SA2A_OK;
    }
    free(address);
    return status;
}

/* ---- Closing ---- */

void sa2a_context_say_goodbye(sa2a_context_t *ctx)
{
    ctx->closing = true;
    SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &ctx->endpoints, node)
        sa2a_endpoint_say_goodbye(ep);
}

sa2a_endpoint_t *sa2a_context_lingering_endpoint(sa2a_context_t *ctx)
{
    SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &ctx->endpoints, node) {
        if (sa2a_endpoint_lingers(ep)) {
            /* The list is rotated, so that the next search does not pass the settled ones again. */
            sa2a_list_remove(&ctx->endpoints);
            sa2a_list_append(&ep->node, &ctx->endpoints);
            return ep;
        }
    }
    return NULL;
}

static void destroy_transport(sa2a_transport_base_t **transport_p)
{
    if (*transport_p != NULL)
        (*transport_p)->ops->destroy(*transport_p);
    *transport_p = NULL;
}

void sa2a_context_shut_down(sa2a_context_t *ctx)
{
    ctx->closing = true;
    SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &ctx->endpoints, node)
        sa2a_endpoint_shut_down(ep);
    if (ctx->gpu != NULL)
        sa2a_gpu_close(ctx->gpu);
    destroy_transport(&ctx->self);
    destroy_transport(&ctx->shm);
    destroy_transport(&ctx->fallback);
    destroy_transport(&ctx->network);

    SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &ctx->woken, woken_node)
        sa2a_list_remove(&ep->woken_node);
    sa2a_task_cancel(&ctx->service);
    sa2a_task_cancel(&ctx->heartbeat.task);
    sa2a_task_cancel(&ctx->fade.task);
    sa2a_pool_close(&ctx->pool);
    sa2a_context_trim(ctx);
}

SA2A_COLD void sa2a_context_destroy(sa2a_context_t *ctx)
{
    sa2a_context_trim(ctx);
    assert(sa2a_list_empty(&ctx->pool.slabs));
    if (ctx->gpu != NULL)
        sa2a_gpu_destroy(ctx->gpu);
    SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &ctx->endpoints, node) {
        assert(ep->n_holds == 0);
        free(ep);
    }
    sa2a_table_cleanup(&ctx->endpoints_by_rank);
    for (int peer = 0; ctx->addresses != NULL && peer < ctx->n_ranks; peer++)
        free(ctx->addresses[peer]);
    free(ctx->addresses);
    free(ctx->address);
    free(ctx);
}
