#include "coll/setup.h"

#include <stdlib.h>

/* Each chunk of a step describes one pipe. Its metadata is the id of the writer's end, and its
 * payload is the routes that share the pipe. */

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Routes that share a pipe compare equal. */
static int compare_routes(const void *a, const void *b)
{
    const sa2a_route_t *first = a, *second = b;
    return first->leg != second->leg ? (int)first->leg - (int)second->leg
                                     : first->next - second->next;
}

/* Opens this rank's end of the pipe for `routes`. */
static sa2a_status_t open_pipe(sa2a_graph_t *graph, int peer, uint64_t peer_id,
                               const sa2a_route_t *routes, size_t n_routes, sa2a_pipe_t **pipe_p)
{
    size_t len = 0;
    for (const sa2a_route_t *route = routes; route < routes + n_routes; route++)
        len +=
            route->leg == SA2A_LEG_DIRECT ? route->usual_len : sa2a_bundled_len(route->usual_len);
    sa2a_status_t status =
        sa2a_pipe_open(&graph->coll->pipes, &graph->coll->rank, peer, peer_id, len, pipe_p);
    if (status == SA2A_OK) {
        (*pipe_p)->leg = routes->leg;
        (*pipe_p)->step = graph->step;
        (*pipe_p)->n_edges = n_routes;
        sa2a_list_append(peer_id == 0 ? &graph->outputs : &graph->inputs, &(*pipe_p)->node);
    }
    return status;
}

/* ---- Sending routes ---- */

static void add_hops(sa2a_graph_t *graph, const sa2a_route_t *routes, sa2a_pipe_t *pipe)
{
    graph->has_routed_edges |= graph->step == SA2A_STEP_FIRST && pipe->leg != SA2A_LEG_DIRECT;
    size_t offset = sizeof(sa2a_bundle_header_t);
    for (const sa2a_route_t *route = routes; route < routes + pipe->n_edges; route++) {
        if (sa2a_graph_hop(graph, route->dst, graph->step) != NULL)
            continue;
        sa2a_hop_t *hop = &graph->hops[graph->step][graph->n_hops[graph->step]++];
        *hop = (sa2a_hop_t){
            .pipe = pipe, .dst = route->dst, .offset = offset, .room = route->usual_len};
        offset += sa2a_bundled_len(route->usual_len);
        sa2a_table_insert(&graph->table, &hop->entry, (uint64_t)route->dst, graph->step);
    }
}

/* Unlike sa2a_pack_copy(), this keeps the lock and makes no pass, so a poller may call it. */
static sa2a_status_t send_chunk(sa2a_exchange_t *ex, int dst, const sa2a_gather_t *chunk)
{
    sa2a_sender_t *sender;
    sa2a_status_t status = sa2a_exchange_sender(ex, dst, &sender);
    if (status != SA2A_OK)
        return status;
    size_t alignment = sa2a_exchange_topology(ex)->alignment;
    size_t room = sa2a_frame_room_for(chunk->meta_len, chunk->len, alignment);
    sa2a_frame_t frame = SA2A_NO_FRAME;
    sa2a_verdict_t verdict = SA2A_NO_VERDICT;
    status = sa2a_sender_open_frame(sender, room, false, 0, &frame, &verdict);
    if (status == SA2A_OK) {
        sa2a_frame_append(&frame, chunk, alignment);
        verdict = sa2a_sender_publish(sender, &frame, NULL);
    }
    sa2a_exchange_apply(ex, verdict);
    return verdict.failure != NULL ? sa2a_exchange_check(ex) : status;
}

static sa2a_status_t send_routes(sa2a_graph_t *graph)
{
    sa2a_route_t *routes = graph->routes;
    size_t n_routes = graph->n_routes;
    graph->n_routes = 0;
    if (n_routes == 0)
        return SA2A_OK;
    if ((graph->hops[graph->step] = calloc(n_routes, sizeof(sa2a_hop_t))) == NULL)
        return SA2A_FAIL_NO_MEMORY("a plan's routes");
    qsort(routes, n_routes, sizeof(*routes), compare_routes);

    sa2a_status_t status = SA2A_OK;
    for (size_t n; n_routes > 0 && status == SA2A_OK; routes += n, n_routes -= n) {
        for (n = 1; n < n_routes && compare_routes(routes, &routes[n]) == 0;)
            n++;
        sa2a_pipe_t *pipe;
        if ((status = open_pipe(graph, routes->next, 0, routes, n, &pipe)) != SA2A_OK)
            return status;
        add_hops(graph, routes, pipe);
        sa2a_segment_t segment = {routes, n * sizeof(*routes)};
        status =
            send_chunk(graph->ex, routes->next,
                       &(sa2a_gather_t){&pipe->id, sizeof(pipe->id), &segment, 1, segment.len});
    }
    return status;
}

/* ---- Receiving routes ---- */

static bool is_member(const sa2a_graph_t *graph, int rank)
{
    return rank >= 0 && rank < sa2a_context_size(graph->coll->rank.ctx) &&
           sa2a_group_has(graph->group, rank);
}

static bool are_valid(const sa2a_graph_t *graph, int peer, const sa2a_route_t *routes, size_t n)
{
    bool direct = routes->leg == SA2A_LEG_DIRECT;
    bool valid = direct ? graph->step == SA2A_STEP_FIRST && n == 1 && routes->src == peer
                        : routes->leg - graph->step <= 1 && routes->leg < SA2A_LEGS;
    bool last = direct || routes->leg == SA2A_LEG_SCATTER;
    uint64_t len = 0;
    for (const sa2a_route_t *route = routes; valid && route < routes + n; route++) {
        len += sa2a_min(route->usual_len, SA2A_BODY_MAX);
        valid = len <= SA2A_CHUNK_LEN_MAX && route->leg == routes->leg &&
                is_member(graph, route->src) && is_member(graph, route->dst) &&
                is_member(graph, route->far_carrier) &&
                (!last || route->dst == graph->coll->rank.id);
    }
    return valid;
}

static sa2a_status_t malformed(const sa2a_graph_t *graph, int peer)
{
    return SA2A_FAIL_PEER(SA2A_ERR_PROTOCOL, peer,
                          "rank %d sent something other than routes for plan %" PRIu64, peer,
                          graph->op_id);
}

static sa2a_status_t add_sources(sa2a_graph_t *graph, const sa2a_route_t *routes, size_t n,
                                 sa2a_pipe_t *pipe)
{
    sa2a_source_t *sources = realloc(graph->sources, (graph->n_sources + n) * sizeof(*sources));
    if (sources == NULL)
        return SA2A_FAIL_NO_MEMORY("a plan's sources");
    graph->sources = sources;
    for (size_t i = 0; i < n; i++)
        sources[graph->n_sources++] = (sa2a_source_t){routes[i].src, pipe};
    return SA2A_OK;
}

static sa2a_status_t receive_routes(sa2a_graph_t *graph, int peer, const sa2a_chunk_t *chunk)
{
    uint64_t peer_id = chunk->meta_len == sizeof(peer_id) ? *(const uint64_t *)chunk->meta : 0;
    size_t n = chunk->len / sizeof(sa2a_route_t);
    if (peer_id == 0 || n == 0)
        return malformed(graph, peer);
    sa2a_route_t *routes = realloc(graph->routes, (graph->n_routes + n) * sizeof(*routes));
    if (routes == NULL)
        return SA2A_FAIL_NO_MEMORY("a plan's routes");
    graph->routes = routes;
    routes = memcpy(routes + graph->n_routes, chunk->data, n * sizeof(*routes));
    if (!are_valid(graph, peer, routes, n))
        return malformed(graph, peer);

    sa2a_pipe_t *pipe;
    sa2a_status_t status = open_pipe(graph, peer, peer_id, routes, n, &pipe);
    if (status != SA2A_OK)
        return status;
    if (pipe->leg == SA2A_LEG_DIRECT || pipe->leg == SA2A_LEG_SCATTER)
        return add_sources(graph, routes, n, pipe);
    for (sa2a_route_t *route = routes; route < routes + n; route++)
        route->next = ++route->leg == SA2A_LEG_TRUNK ? route->far_carrier : route->dst;
    graph->n_routes += n;
    return SA2A_OK;
}

/* The step's exchange is complete. */
static sa2a_status_t read_step(sa2a_graph_t *graph)
{
    sa2a_batch_t *batch;
    sa2a_status_t status;
    while ((status = sa2a_exchange_peek(graph->ex, SA2A_ANY_SOURCE, &batch)) == SA2A_OK) {
        int peer = sa2a_endpoint_peer(sa2a_batch_info(batch)->ep);
        sa2a_receiver_extract(batch);
        sa2a_chunk_t chunk;
        for (size_t n; status == SA2A_OK;) {
            status = sa2a_batch_decode(batch, &chunk, 1, sizeof(chunk), &n);
            if (status == SA2A_OK)
                status = receive_routes(graph, peer, &chunk);
            else if (status != SA2A_END)
                status = malformed(graph, peer);
        }
        sa2a_batch_free(batch);
        if (status != SA2A_END)
            return status;
    }
    return status == SA2A_END ? SA2A_OK : status;
}

/* Sorts and indexes the sources, and compares them with those that the user has listed. */
static sa2a_status_t index_sources(sa2a_graph_t *graph)
{
    static_assert(offsetof(sa2a_source_t, rank) == 0, "sources compare as their ranks do");
    if (graph->n_sources > 0)
        qsort(graph->sources, graph->n_sources, sizeof(sa2a_source_t), compare_ranks);
    int self = graph->coll->rank.id;
    for (size_t i = 0; i < graph->n_sources; i++) {
        sa2a_source_t *source = &graph->sources[i];
        if (sa2a_graph_source(graph, source->rank) != NULL)
            return malformed(graph, source->pipe->peer);
        if (graph->listed != NULL && bsearch(&source->rank, graph->listed, graph->n_listed,
                                             sizeof(int), compare_ranks) == NULL)
            return SA2A_FAIL_PEER(SA2A_ERR_MISMATCH, source->rank,
                                  "in plan %" PRIu64 ", rank %d sends to rank %d, which has not "
                                  "listed it as a source",
                                  graph->op_id, source->rank, self);
        sa2a_list_init(&source->unread_node);
        sa2a_table_insert(&graph->table, &source->entry, (uint64_t)source->rank, 0);
    }
    for (size_t i = 0; graph->listed != NULL && i < graph->n_listed; i++) {
        if (sa2a_graph_source(graph, graph->listed[i]) == NULL)
            return SA2A_FAIL_PEER(SA2A_ERR_MISMATCH, graph->listed[i],
                                  "in plan %" PRIu64 ", rank %d has listed rank %d as a source, "
                                  "which does not send to it",
                                  graph->op_id, self, graph->listed[i]);
    }
    return SA2A_OK;
}

/* ---- Steps ---- */

static sa2a_status_t open_step(sa2a_graph_t *graph)
{
    sa2a_exchange_params_t params = {
        .op_id = graph->op_id, .flags = SA2A_DISCOVER | SA2A_INTO_HOST, .group = graph->group};
    sa2a_status_t status = sa2a_exchange_prepare(graph->coll, &params, &graph->ex);
    if (status == SA2A_OK) {
        sa2a_exchange_withdraw(graph->ex); /* The user must never be given it. */
        sa2a_exchange_start(graph->ex, NULL);
    }
    return status;
}

static void close_step(sa2a_graph_t *graph)
{
    sa2a_exchange_free(graph->ex);
    graph->ex = NULL;
    graph->finished = false;
    graph->step++;
}

/* Returns SA2A_AGAIN until all of `pipes` are connected. */
static sa2a_status_t check_connected(sa2a_list_t *pipes)
{
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, pipes, node) {
        const sa2a_error_t *cause = sa2a_pipe_cause(pipe);
        if (!pipe->connected)
            return cause != NULL ? sa2a_error_repeat(cause) : SA2A_AGAIN;
    }
    return SA2A_OK;
}

static sa2a_status_t finish_step(sa2a_graph_t *graph)
{
    sa2a_status_t status = sa2a_exchange_check(graph->ex);
    if (status == SA2A_OK)
        status =
            graph->step == SA2A_STEP_BARRIER ? check_connected(&graph->inputs) : send_routes(graph);
    if (status == SA2A_OK && graph->step == SA2A_STEP_BARRIER)
        status = check_connected(&graph->outputs);
    graph->finished = status == SA2A_OK;
    return graph->finished ? sa2a_pack_finish(graph->ex) : status;
}

sa2a_status_t sa2a_setup_advance(sa2a_graph_t *graph)
{
    sa2a_status_t status;
    while (graph->step < SA2A_STEP_DONE) {
        if ((graph->ex == NULL && (status = open_step(graph)) != SA2A_OK) ||
            (!graph->finished && (status = finish_step(graph)) != SA2A_OK))
            return status;
        if (sa2a_exchange_result(graph->ex) == SA2A_AGAIN)
            return SA2A_AGAIN;
        if ((status = sa2a_exchange_check(graph->ex)) != SA2A_OK ||
            (status = read_step(graph)) != SA2A_OK ||
            (graph->step == SA2A_LEG_SCATTER && (status = index_sources(graph)) != SA2A_OK))
            return status;
        close_step(graph);
    }
    free(graph->routes);
    graph->routes = NULL;
    return SA2A_OK;
}

/* Members would wait for ever for a step that this rank has no memory to abort. So it fails its
 * endpoints, as it does when it has no memory for a control record. */
static SA2A_COLD void cut_off_members(const sa2a_graph_t *graph)
{
    const sa2a_rank_t *rank = &graph->coll->rank;
    for (sa2a_endpoint_t *ep = NULL; (ep = sa2a_context_next_endpoint(rank->ctx, ep)) != NULL;) {
        if (sa2a_endpoint_peer(ep) != rank->id && is_member(graph, sa2a_endpoint_peer(ep)))
            sa2a_endpoint_fail(ep, SA2A_ERR_NO_MEMORY,
                               "rank %d has no memory to tell rank %d that a plan has failed",
                               rank->id, sa2a_endpoint_peer(ep));
    }
}

void sa2a_setup_abort(sa2a_graph_t *graph, const sa2a_error_t *cause)
{
    sa2a_status_t status = SA2A_OK;
    while (graph->step < SA2A_STEP_DONE &&
           (graph->ex != NULL || (status = open_step(graph)) == SA2A_OK)) {
        sa2a_exchange_apply(graph->ex, (sa2a_verdict_t){.failure = cause});
        close_step(graph);
    }
    if (status == SA2A_ERR_NO_MEMORY)
        cut_off_members(graph);
}

/* ---- The graph ---- */

/* Gives a sorted copy of `ranks` to free, even if one is listed twice. */
static sa2a_status_t sort_ranks(const int *ranks, size_t n, const char *role, int **sorted_p)
{
    int *sorted = *sorted_p = malloc((n + 1) * sizeof(*sorted));
    if (sorted == NULL)
        return SA2A_FAIL_NO_MEMORY("a plan");
    if (n > 0)
        qsort(memcpy(sorted, ranks, n * sizeof(*sorted)), n, sizeof(*sorted), compare_ranks);
    for (size_t i = 1; i < n; i++) {
        if (sorted[i] == sorted[i - 1])
            return SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is listed twice as a %s", sorted[i], role);
    }
    return SA2A_OK;
}

sa2a_status_t sa2a_setup_begin(sa2a_graph_t *graph, sa2a_coll_t *coll,
                               const sa2a_plan_params_t *params)
{
    *graph = (sa2a_graph_t){.coll = coll,
                            .op_id = params->op_id,
                            .step = SA2A_STEP_FIRST,
                            .group = sa2a_group_ref(params->group),
                            .routes = malloc((params->n_dsts + 1) * sizeof(sa2a_route_t)),
                            .n_routes = params->n_dsts,
                            .n_listed = params->n_srcs};
    sa2a_list_init(&graph->inputs);
    sa2a_list_init(&graph->outputs);
    sa2a_table_init(&graph->table);
    if (graph->routes == NULL)
        return SA2A_FAIL_NO_MEMORY("a plan");

    int *dsts;
    sa2a_status_t status = sort_ranks(params->dsts, params->n_dsts, "destination", &dsts);
    free(dsts);
    if (status == SA2A_OK && (params->flags & SA2A_PLAN_DISCOVER) == 0)
        status = sort_ranks(params->srcs, params->n_srcs, "source", &graph->listed);
    if (status == SA2A_OK)
        status = sa2a_routes_choose(coll->rank.ctx, params, graph->routes);
    return status == SA2A_OK ? open_step(graph) : status;
}

void sa2a_graph_free(sa2a_graph_t *graph)
{
    assert(graph->ex == NULL);
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &graph->inputs, node)
        sa2a_pipe_free(&graph->coll->pipes, pipe);
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &graph->outputs, node)
        sa2a_pipe_free(&graph->coll->pipes, pipe);
    for (size_t i = 0; i < graph->n_hops[SA2A_STEP_FIRST]; i++)
        sa2a_block_unref(graph->hops[SA2A_STEP_FIRST][i].draft.block);
    for (size_t step = 0; step < SA2A_COUNT_OF(graph->hops); step++)
        free(graph->hops[step]);
    sa2a_table_cleanup(&graph->table);
    sa2a_group_destroy(graph->group);
    free(graph->sources);
    free(graph->routes);
    free(graph->listed);
}
