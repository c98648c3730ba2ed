/* An exchange's life as the user sees it. */
#include "api/handles.h"

sa2a_status_t sa2a_check_ranks(const sa2a_comm_t *comm, const int *ranks, size_t n_ranks,
                               const char *role)
{
    if (n_ranks > 0 && ranks == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the %s list is NULL, but has %zu ranks", role, n_ranks);
    if (n_ranks > (size_t)sa2a_context_size(comm->ctx))
        return SA2A_FAIL(SA2A_ERR_INVALID,
                         "the %s list has %zu ranks of %d, so one is out of range or listed twice",
                         role, n_ranks, sa2a_context_size(comm->ctx));
    sa2a_status_t status = SA2A_OK;
    for (size_t i = 0; i < n_ranks && status == SA2A_OK; i++)
        status = sa2a_check_rank(comm, ranks[i], role);
    return status;
}

static sa2a_status_t check_member(const sa2a_group_t *group, int rank, const char *role)
{
    if (sa2a_group_has(group, rank))
        return SA2A_OK;
    return SA2A_FAIL(SA2A_ERR_INVALID, "the %s, rank %d, is not in the exchange's group", role,
                     rank);
}

static SA2A_NOINLINE sa2a_status_t check_group(const sa2a_comm_t *comm,
                                               sa2a_exchange_params_t *params)
{
    if (!(params->flags & SA2A_DISCOVER))
        return SA2A_FAIL(SA2A_ERR_INVALID, "only an exchange with SA2A_DISCOVER takes a group");
    sa2a_status_t status =
        sa2a_group_check(&params->group, comm->coll.rank.id, sa2a_context_size(comm->ctx));
    for (size_t i = 0; i < params->n_dsts && status == SA2A_OK; i++)
        status = check_member(params->group, params->dsts[i], "destination");
    return status;
}

static sa2a_status_t check_params(const sa2a_comm_t *comm, const sa2a_exchange_params_t *params)
{
    if (params->flags & ~(uint32_t)(SA2A_STREAMING | SA2A_DISCOVER | SA2A_INTO_FLAGS |
                                    SA2A_LATE_SOURCES | SA2A_UNREPORTED))
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "0x%x has flags that sa2a %s does not know",
                         params->flags, sa2a_version());
    if ((params->flags & SA2A_DISCOVER) &&
        (params->n_srcs > 0 || (params->flags & SA2A_LATE_SOURCES)))
        return SA2A_FAIL(SA2A_ERR_INVALID, "an exchange with SA2A_DISCOVER takes no sources");
    if (params->alignment > SA2A_MAX_ALIGNMENT || (params->alignment & (params->alignment - 1)))
        return SA2A_FAIL(SA2A_ERR_INVALID, "the alignment is %u, not a power of two up to %d",
                         params->alignment, SA2A_MAX_ALIGNMENT);
    if ((params->alloc == NULL) != (params->free == NULL))
        return SA2A_FAIL(SA2A_ERR_INVALID, "an allocator needs both alloc and free");
    uint32_t into = params->flags & SA2A_INTO_FLAGS;
    if ((into & (into - 1)) != 0 || (into > SA2A_INTO_HOST && params->alloc != NULL))
        return SA2A_FAIL(SA2A_ERR_INVALID,
                         "payloads can be delivered into only one kind of memory");
    if (into > SA2A_INTO_HOST && sa2a_context_gpu(comm->ctx) == NULL)
        return SA2A_FAIL(SA2A_ERR_STATE,
                         "pinned and device memory need a communicator with `cuda` params");
    sa2a_status_t status = sa2a_check_ranks(comm, params->dsts, params->n_dsts, "destination");
    return status == SA2A_OK ? sa2a_check_ranks(comm, params->srcs, params->n_srcs, "source")
                             : status;
}

static void free_exchange(sa2a_exchange_t *ex)
{
    sa2a_comm_t *comm = sa2a_comm_of(ex);
    const sa2a_handle_t *handle = sa2a_exchange_handle(ex);
    if (SA2A_UNLIKELY(handle->pushers != NULL))
        sa2a_pushers_free(handle->pushers);
    sa2a_exchange_free(ex);
    sa2a_comm_unref(comm);
}

static SA2A_NOINLINE void run_callback(sa2a_task_t *task)
{
    sa2a_handle_t *handle = SA2A_CONTAINER_OF(task, sa2a_handle_t, callback);
    sa2a_engine_t *engine = sa2a_engine_of(handle->ex);
    sa2a_status_t status = sa2a_exchange_check(handle->ex); /* which sets sa2a_last_error() */

    const sa2a_engine_t *outer = sa2a_engine_begin_callback(engine);
    handle->done(handle->ex, status, handle->user);
    sa2a_engine_end_callback(engine, outer);

    handle->done = NULL;
    sa2a_engine_notify(engine, handle->ex);
    if (handle->state == SA2A_FREE_AFTER_CALLBACK)
        free_exchange(handle->ex);
}

sa2a_status_t sa2a_exchange_create(sa2a_comm_t *comm, const sa2a_exchange_params_t *params,
                                   sa2a_exchange_t **ex_p)
{
    if (comm == NULL || params == NULL || ex_p == NULL)
        return SA2A_FAIL_NULL("the communicator, the params and the output");
    sa2a_exchange_params_t own;
    sa2a_status_t status = sa2a_struct_read(params, &own, sizeof(own), "sa2a_exchange_params_t");
    if (status != SA2A_OK || (status = check_params(comm, &own)) != SA2A_OK ||
        (own.group != NULL && (status = check_group(comm, &own)) != SA2A_OK))
        return status;

    sa2a_exchange_t *ex;
    sa2a_engine_enter(comm->engine);
    sa2a_engine_count_call(comm->engine);
    if ((status = sa2a_check_open(comm)) != SA2A_OK ||
        (status = sa2a_exchange_prepare(&comm->coll, &own, &ex)) != SA2A_OK)
        return sa2a_leave(comm->engine, status);

    sa2a_handle_t *handle = sa2a_exchange_handle(ex);
    *handle =
        (sa2a_handle_t){ex, SA2A_HELD, own.done, own.user, own.alloc, own.free, own.alloc_arg};
    sa2a_task_init(&handle->callback, run_callback);
    comm->refs++;
    sa2a_exchange_start(ex, own.done != NULL ? &handle->callback : NULL);
    *ex_p = ex;
    return sa2a_leave(comm->engine, SA2A_OK);
}

void sa2a_exchange_cancel(sa2a_exchange_t *ex, const char *reason)
{
    if (ex == NULL || sa2a_engine_is_inherited(sa2a_engine_of(ex)))
        return;
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    sa2a_exchange_abort(ex, reason != NULL ? reason : "");
    sa2a_engine_leave(engine);
}

static bool callback_returned(void *handle)
{
    return ((const sa2a_handle_t *)handle)->done == NULL;
}

static void destroy(sa2a_exchange_t *ex, sa2a_handle_t *handle)
{
    handle->state = SA2A_DESTROYED;
    sa2a_exchange_withdraw(ex);
    if (!sa2a_list_empty(&handle->callback.node)) {
        sa2a_task_cancel(&handle->callback);
        run_callback(&handle->callback);
    }

    /* The callback may be running now, on another thread or further up this one's stack. One
     * callback never waits for another, so the second case cannot deadlock. */
    if (sa2a_engine_wait(sa2a_engine_of(ex), ex, SA2A_FOREVER, callback_returned, handle))
        free_exchange(ex);
    else
        handle->state = SA2A_FREE_AFTER_CALLBACK;
}

void sa2a_exchange_destroy(sa2a_exchange_t *ex)
{
    if (ex == NULL || sa2a_engine_is_inherited(sa2a_engine_of(ex)))
        return;
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_handle_t *handle = sa2a_exchange_handle(ex);
    sa2a_engine_enter(engine);
    /* A callback that destroys its exchange may have been run by that exchange's destruction. */
    if (handle->state == SA2A_HELD)
        destroy(ex, handle);
    sa2a_engine_leave(engine);
}

void *sa2a_exchange_user(const sa2a_exchange_t *ex)
{
    return ex != NULL ? ((const sa2a_handle_t *)sa2a_exchange_handle(ex))->user : NULL;
}

sa2a_status_t sa2a_exchange_status(sa2a_exchange_t *ex, sa2a_error_t *error)
{
    if (ex == NULL)
        return SA2A_FAIL_NULL("the exchange");
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    if (sa2a_exchange_check(ex) != SA2A_OK && error != NULL)
        *error = *sa2a_last_error();
    return sa2a_leave(engine, sa2a_exchange_result(ex));
}

sa2a_status_t sa2a_exchange_name_sources(sa2a_exchange_t *ex, const int *srcs, size_t n_srcs)
{
    if (ex == NULL || (srcs == NULL && n_srcs > 0))
        return SA2A_FAIL_NULL("the exchange and the sources");
    for (size_t i = 0; i < n_srcs; i++) {
        sa2a_status_t status = sa2a_check_rank(sa2a_comm_of(ex), srcs[i], "source");
        if (status != SA2A_OK)
            return status;
    }
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    return sa2a_leave(engine, sa2a_exchange_close_sources(ex, srcs, n_srcs));
}

size_t sa2a_exchange_sources(sa2a_exchange_t *ex, int *srcs, size_t max)
{
    if (ex == NULL)
        return 0;
    size_t n = 0;
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &sa2a_exchange_topology(ex)->receivers.list, node) {
        if (srcs != NULL && n < max)
            srcs[n] = edge->peer;
        n++;
    }
    sa2a_engine_leave(engine);
    return n;
}

static SA2A_NOINLINE sa2a_status_t check_unlisted(const sa2a_exchange_t *ex, int peer,
                                                  const char *role)
{
    const sa2a_topology_t *topology = sa2a_exchange_topology(ex);
    if (sa2a_topology_discovers(topology)) {
        sa2a_status_t status = sa2a_check_rank(sa2a_comm_of(ex), peer, role);
        return status == SA2A_OK ? check_member(topology->group, peer, role) : status;
    }
    return SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is not a %s of exchange %" PRIu64, peer, role,
                     topology->op_id);
}

sa2a_status_t sa2a_check_source(const sa2a_exchange_t *ex, int src)
{
    bool listed = src == SA2A_ANY_SOURCE ||
                  sa2a_edges_find(&sa2a_exchange_topology(ex)->receivers, src) != NULL;
    return listed ? SA2A_OK : check_unlisted(ex, src, "source");
}

sa2a_status_t sa2a_check_destination(const sa2a_exchange_t *ex, int dst)
{
    bool listed = sa2a_edges_find(&sa2a_exchange_topology(ex)->senders, dst) != NULL;
    return listed ? SA2A_OK : check_unlisted(ex, dst, "destination");
}

sa2a_status_t sa2a_time_out(sa2a_exchange_t *ex, int src, int timeout_ms)
{
    static const sa2a_error_t not_ready = {SA2A_TIMEOUT, -1, "nothing is ready yet"};
    return timeout_ms == 0 ? sa2a_error_repeat(&not_ready) : sa2a_exchange_time_out(ex, src);
}

static bool is_over(void *ex)
{
    return sa2a_exchange_result(ex) != SA2A_AGAIN &&
           (callback_returned(sa2a_exchange_handle(ex)) || sa2a_in_callback());
}

sa2a_status_t sa2a_wait(sa2a_exchange_t *ex, int timeout_ms)
{
    if (ex == NULL)
        return SA2A_FAIL_NULL("the exchange");
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    bool over = sa2a_engine_wait(engine, ex, timeout_ms, is_over, ex);
    return sa2a_leave(engine,
                      over ? sa2a_exchange_check(ex) : sa2a_exchange_time_out(ex, SA2A_ANY_SOURCE));
}

typedef struct query {
    sa2a_poll_entry_t *entries;
    size_t n_entries;
} query_t;

static bool answer(void *arg)
{
    const query_t *query = arg;
    uint32_t any = 0;
    for (size_t i = 0; i < query->n_entries; i++) {
        sa2a_poll_entry_t *entry = &query->entries[i];
        entry->found = entry->ex != NULL
                           ? sa2a_exchange_events(entry->ex, entry->events, entry->src, entry->dst)
                           : 0;
        any |= entry->found;
    }
    return any != 0;
}

static void subscribe(void *arg, struct sa2a_waiter *waiter)
{
    const query_t *query = arg;
    for (size_t i = 0; i < query->n_entries; i++) {
        const sa2a_poll_entry_t *entry = &query->entries[i];
        if (entry->ex == NULL)
            continue;
        sa2a_waiter_subscribe(waiter, entry->ex, SA2A_ALL_TOPICS);
        if (entry->events & SA2A_READABLE)
            sa2a_waiter_subscribe(waiter, entry->ex, sa2a_topic(SA2A_TOPIC_READABLE, entry->src));
        if (entry->events & SA2A_WRITABLE)
            sa2a_waiter_subscribe(waiter, entry->ex, sa2a_topic(SA2A_TOPIC_WRITABLE, entry->dst));
    }
}

static sa2a_status_t check_entry(const sa2a_poll_entry_t *entry)
{
    if (entry->events & ~(uint32_t)(SA2A_READABLE | SA2A_WRITABLE | SA2A_DONE))
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "0x%x has events that sa2a %s does not know",
                         entry->events, sa2a_version());
    sa2a_status_t status = sa2a_check_source(entry->ex, entry->src);
    if (status != SA2A_OK || entry->dst == SA2A_ANY_PEER)
        return status;
    return sa2a_check_destination(entry->ex, entry->dst);
}

sa2a_status_t sa2a_poll(sa2a_poll_entry_t *entries, size_t n_entries, int timeout_ms)
{
    sa2a_exchange_t *first = NULL;
    sa2a_status_t status = SA2A_OK;
    for (size_t i = 0; entries != NULL && i < n_entries; i++) {
        sa2a_exchange_t *ex = entries[i].ex;
        if (ex == NULL)
            continue;
        first = first == NULL ? ex : first;
        if (sa2a_comm_of(ex) != sa2a_comm_of(first))
            return SA2A_FAIL(SA2A_ERR_INVALID, "a poll's exchanges must share a communicator");
        if ((status = check_entry(&entries[i])) != SA2A_OK)
            return status;
    }
    if (first == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "a poll needs an entry that has an exchange");

    sa2a_engine_t *engine = sa2a_engine_of(first);
    sa2a_engine_enter(engine);
    /* This always makes a pass, or an event that holds all along would starve the others. */
    if (!sa2a_engine_await(engine, first, subscribe, timeout_ms, answer,
                           &(query_t){entries, n_entries}))
        status = sa2a_time_out(first, SA2A_ANY_SOURCE, timeout_ms);
    return sa2a_leave(engine, status);
}

sa2a_status_t sa2a_exchange_poll(sa2a_exchange_t *ex, uint32_t events, int src, int dst,
                                 int timeout_ms, uint32_t *events_p)
{
    if (ex == NULL || events_p == NULL)
        return SA2A_FAIL_NULL("the exchange and the output");
    sa2a_poll_entry_t entry = {ex, events, src, dst};
    sa2a_status_t status = sa2a_poll(&entry, 1, timeout_ms);
    if (status == SA2A_OK)
        *events_p = entry.found;
    return status;
}
