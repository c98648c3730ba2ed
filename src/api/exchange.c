/* An exchange's life as the user sees it. */
#include "api/handles.h"
#include "coll/describe.h"

static sa2a_status_t check_ranks(const sa2a_comm_t *comm, const int *ranks, size_t n_ranks,
                                 const char *role)
{
    if (n_ranks > 0 && ranks == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the %s list is NULL, but has %zu ranks", role, n_ranks);
    if (n_ranks > (size_t)comm->net.n_ranks)
        return SA2A_FAIL(SA2A_ERR_INVALID,
                         "the %s list has %zu ranks of %d, so one is out of range or listed twice",
                         role, n_ranks, comm->net.n_ranks);
    sa2a_status_t status = SA2A_OK;
    for (size_t i = 0; i < n_ranks && status == SA2A_OK; i++)
        status = sa2a_check_rank(comm, ranks[i], role);
    return status;
}

static sa2a_status_t check_params(const sa2a_comm_t *comm, const sa2a_exchange_params_t *params)
{
    if (params->flags & ~(uint32_t)(SA2A_STREAMING | SA2A_DISCOVER | SA2A_INTO_FLAGS))
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "0x%x has flags that sa2a %s does not know",
                         params->flags, sa2a_version());
    if ((params->flags & SA2A_DISCOVER) && params->n_srcs > 0)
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
    if (into > SA2A_INTO_HOST && comm->net.gpu == NULL)
        return SA2A_FAIL(SA2A_ERR_STATE,
                         "pinned and device memory need a communicator with `cuda` params");
    sa2a_status_t status = check_ranks(comm, params->dsts, params->n_dsts, "destination");
    return status == SA2A_OK ? check_ranks(comm, params->srcs, params->n_srcs, "source") : status;
}

static void free_exchange(sa2a_exchange_t *ex)
{
    sa2a_comm_t *comm = sa2a_comm_of(ex->coll);
    sa2a_writers_free(ex);
    sa2a_exchange_free(ex);
    sa2a_comm_unref(comm);
}

static SA2A_NOINLINE void run_callback(sa2a_task_t *task)
{
    sa2a_exchange_t *ex = SA2A_CONTAINER_OF(task, sa2a_exchange_t, handle.callback);
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_status_t status = ex->status;
    sa2a_exchange_check(ex); /* so that the callback can ask sa2a_last_error() */

    const sa2a_engine_t *outer = sa2a_engine_begin_callback(engine);
    ex->handle.done(ex, status, ex->handle.user);
    sa2a_engine_end_callback(engine, outer);

    ex->handle.callback_owed = false;
    sa2a_engine_notify(engine);
    if (ex->handle.free_after_callback)
        free_exchange(ex);
}

SA2A_FLAT sa2a_status_t sa2a_exchange_create(sa2a_comm_t *comm,
                                             const sa2a_exchange_params_t *params,
                                             sa2a_exchange_t **ex_p)
{
    if (comm == NULL || params == NULL || ex_p == NULL)
        return SA2A_FAIL_NULL("the communicator, the params and the output");
    sa2a_exchange_params_t own;
    sa2a_status_t status = sa2a_struct_read(params, &own, sizeof(own), "sa2a_exchange_params_t");
    if (status != SA2A_OK || (status = check_params(comm, &own)) != SA2A_OK)
        return status;

    sa2a_exchange_t *ex;
    sa2a_engine_enter(comm->engine);
    sa2a_engine_count_call(comm->engine);
    if ((status = sa2a_check_open(comm)) != SA2A_OK ||
        (status = sa2a_exchange_prepare(&comm->coll, &own, &ex)) != SA2A_OK)
        return sa2a_leave(comm->engine, status);

    sa2a_exchange_handle_t *handle = &ex->handle;
    handle->done = own.done;
    handle->user = own.user;
    handle->alloc = own.alloc;
    handle->free = own.free;
    handle->alloc_arg = own.alloc_arg;
    handle->callback_owed = own.done != NULL;
    sa2a_list_init(&handle->ready_node);
    sa2a_list_init(&handle->writers);
    sa2a_task_init(&handle->callback, run_callback);
    comm->refs++;
    sa2a_exchange_start(ex);
    *ex_p = ex;
    return sa2a_leave(comm->engine, SA2A_OK);
}

static void cancel(sa2a_exchange_t *ex, const char *reason)
{
    if (!sa2a_exchange_is_live(ex))
        return;
    int rank = ex->coll->net->rank;
    sa2a_error_t cause;
    sa2a_error_set(&cause, SA2A_ERR_CANCELLED, rank, "rank %d cancelled exchange %" PRIu64, rank,
                   ex->op_id);
    if (reason != NULL && *reason != '\0')
        sa2a_error_append(&cause, ": %s", reason);
    sa2a_exchange_fail(ex, &cause);
}

void sa2a_exchange_cancel(sa2a_exchange_t *ex, const char *reason)
{
    if (ex == NULL || sa2a_engine_is_inherited(sa2a_engine_of(ex)))
        return;
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    cancel(ex, reason);
    sa2a_engine_leave(engine);
}

static bool callback_returned(void *arg)
{
    return !((const sa2a_exchange_t *)arg)->handle.callback_owed;
}

static void destroy(sa2a_exchange_t *ex)
{
    sa2a_exchange_handle_t *handle = &ex->handle;
    handle->destroyed = true;
    sa2a_list_remove(&handle->ready_node);
    cancel(ex, NULL);
    if (!sa2a_list_empty(&handle->callback.node)) {
        sa2a_task_cancel(&handle->callback);
        run_callback(&handle->callback);
    }

    /* If it is running now, that is on another thread or up this one's stack. One callback never
     * waits for another, so the second case cannot deadlock. */
    if (sa2a_engine_wait(sa2a_engine_of(ex), SA2A_FOREVER, callback_returned, ex))
        free_exchange(ex);
    else
        handle->free_after_callback = true;
}

SA2A_FLAT void sa2a_exchange_destroy(sa2a_exchange_t *ex)
{
    if (ex == NULL || sa2a_engine_is_inherited(sa2a_engine_of(ex)))
        return;
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    /* A callback that destroys its exchange may have been run by that exchange's destruction. */
    if (!ex->handle.destroyed)
        destroy(ex);
    sa2a_engine_leave(engine);
}

void *sa2a_exchange_user(const sa2a_exchange_t *ex)
{
    return ex != NULL ? ex->handle.user : NULL;
}

sa2a_status_t sa2a_exchange_status(sa2a_exchange_t *ex, sa2a_error_t *error)
{
    if (ex == NULL)
        return SA2A_FAIL_NULL("the exchange");
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    if (sa2a_exchange_check(ex) != SA2A_OK && error != NULL)
        *error = *ex->error;
    return sa2a_leave(engine, ex->status);
}

size_t sa2a_exchange_sources(sa2a_exchange_t *ex, int *srcs, size_t max)
{
    if (ex == NULL)
        return 0;
    size_t n = 0;
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    SA2A_LIST_FOREACH (sa2a_source_t, source, &ex->sources, node) {
        if (srcs != NULL && n < max)
            srcs[n] = source->peer;
        n++;
    }
    sa2a_engine_leave(engine);
    return n;
}

sa2a_status_t sa2a_check_source(sa2a_exchange_t *ex, int src)
{
    if (src == SA2A_ANY_SOURCE || sa2a_exchange_source(ex, src) != NULL)
        return SA2A_OK;
    if (sa2a_exchange_discovers(ex))
        return sa2a_check_rank(sa2a_comm_of(ex->coll), src, "source");
    return SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is not a source of exchange %" PRIu64, src,
                     ex->op_id);
}

sa2a_status_t sa2a_check_destination(sa2a_exchange_t *ex, int dst)
{
    if (sa2a_exchange_outbox(ex, dst) != NULL)
        return SA2A_OK;
    if (sa2a_exchange_discovers(ex))
        return sa2a_check_rank(sa2a_comm_of(ex->coll), dst, "destination");
    return SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is not a destination of exchange %" PRIu64, dst,
                     ex->op_id);
}

SA2A_COLD sa2a_status_t sa2a_time_out(sa2a_exchange_t *ex, int src, int timeout_ms)
{
    static const sa2a_error_t not_ready = {SA2A_TIMEOUT, -1, "nothing is ready yet"};
    return timeout_ms == 0 ? sa2a_error_repeat(&not_ready)
                           : sa2a_exchange_describe_timeout(ex, src);
}

static bool is_over(void *arg)
{
    const sa2a_exchange_t *ex = arg;
    return !sa2a_exchange_is_live(ex) && (!ex->handle.callback_owed || sa2a_in_callback());
}

SA2A_FLAT sa2a_status_t sa2a_wait(sa2a_exchange_t *ex, int timeout_ms)
{
    if (ex == NULL)
        return SA2A_FAIL_NULL("the exchange");
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    bool over = sa2a_engine_wait(engine, timeout_ms, is_over, ex);
    return sa2a_leave(engine, over ? sa2a_exchange_check(ex)
                                   : sa2a_exchange_describe_timeout(ex, SA2A_ANY_SOURCE));
}
