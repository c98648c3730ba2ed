/* A communicator's life once it exists, its peers, and its place in an event loop. */
#include "api/handles.h"
#include "progress/engine.h"

static void fade_caches(sa2a_coll_t *coll)
{
    sa2a_comm_t *comm = SA2A_CONTAINER_OF(coll, sa2a_comm_t, coll);
    sa2a_cache_fade(&comm->buffer_cache);
    sa2a_cache_fade(&comm->foreign_cache);
}

sa2a_status_t sa2a_comm_new(sa2a_engine_t *engine, const sa2a_config_t *config, bool in_process,
                            sa2a_comm_t **comm_p)
{
    sa2a_comm_t *comm = malloc(sizeof(*comm));
    if (comm == NULL)
        return SA2A_FAIL_NO_MEMORY("a communicator");
    *comm = (sa2a_comm_t){.engine = engine, .refs = 1, .ready_fd = -1, .user_fd = -1};
    comm->ctx = sa2a_coll_init(&comm->coll, engine, config, in_process, sizeof(sa2a_handle_t));
    if (comm->ctx == NULL) {
        free(comm);
        return SA2A_FAIL_NO_MEMORY("a communicator");
    }
    comm->coll.on_idle = fade_caches;
    sa2a_plans_init(&comm->plans, &comm->coll);
    engine->refs++;
    engine->n_open++;
    *comm_p = comm;
    return SA2A_OK;
}

static void trim(sa2a_comm_t *comm)
{
    sa2a_cache_trim(&comm->buffer_cache);
    sa2a_cache_trim(&comm->foreign_cache);
    sa2a_coll_trim(&comm->coll);
    sa2a_context_trim(comm->ctx);
}

void sa2a_comm_unref(sa2a_comm_t *comm)
{
    if (--comm->refs > 0)
        return;
    trim(comm);
    sa2a_coll_cleanup(&comm->coll);
    comm->engine->refs--;
    free(comm);
}

static bool nothing_wrapped(void *arg)
{
    return ((const sa2a_comm_t *)arg)->n_wrapped == 0;
}

void sa2a_comm_drop(sa2a_comm_t *comm)
{
    sa2a_engine_t *engine = comm->engine;
    sa2a_plans_close(&comm->plans);
    sa2a_coll_close(&comm->coll);
    sa2a_context_shut_down(comm->ctx);

    /* Every release is due now, but another thread may be in the middle of one. */
    sa2a_engine_wait(engine, comm, SA2A_FOREVER, nothing_wrapped, comm);
    sa2a_engine_settle(engine);
    if (--engine->n_open == 0)
        sa2a_thread_stop(engine);
    comm->coll.on_ready = NULL;
    sa2a_close(&comm->user_fd);
    sa2a_close(&comm->ready_fd);
    trim(comm);
    sa2a_comm_unref(comm);
}

static bool goodbyes_settled(void *arg)
{
    return sa2a_context_lingering_endpoint(arg) == NULL;
}

sa2a_status_t sa2a_comm_close(sa2a_comm_t *comm, int timeout_ms)
{
    if (comm == NULL)
        return SA2A_OK;
    if (sa2a_in_callback())
        return SA2A_FAIL(SA2A_ERR_STATE, "a communicator cannot be closed from a callback");
    if (sa2a_engine_is_inherited(comm->engine))
        return SA2A_FAIL(SA2A_ERR_STATE, "a forked child cannot close its parent's communicator");

    sa2a_engine_t *engine = comm->engine;
    sa2a_engine_enter(engine);
    sa2a_plans_close(&comm->plans);
    sa2a_coll_close(&comm->coll);
    sa2a_context_say_goodbye(comm->ctx);
    sa2a_engine_wait(engine, comm->ctx, timeout_ms, goodbyes_settled, comm->ctx);
    const sa2a_endpoint_t *ep = sa2a_context_lingering_endpoint(comm->ctx);
    int silent_peer = ep != NULL ? sa2a_endpoint_peer(ep) : -1;
    sa2a_comm_drop(comm);
    sa2a_engine_leave(engine);

    if (silent_peer >= 0)
        return SA2A_FAIL_PEER(SA2A_TIMEOUT, silent_peer,
                              "rank %d did not acknowledge the close within %d ms", silent_peer,
                              timeout_ms);
    return SA2A_OK;
}

int sa2a_comm_rank(const sa2a_comm_t *comm)
{
    return comm != NULL ? sa2a_context_rank(comm->ctx) : -1;
}

int sa2a_comm_size(const sa2a_comm_t *comm)
{
    return comm != NULL ? sa2a_context_size(comm->ctx) : 0;
}

sa2a_status_t sa2a_check_rank(const sa2a_comm_t *comm, int rank, const char *role)
{
    if (rank < 0 || rank >= sa2a_context_size(comm->ctx))
        return SA2A_FAIL(SA2A_ERR_INVALID, "%s rank %d is out of range: the job has ranks 0 to %d",
                         role, rank, sa2a_context_size(comm->ctx) - 1);
    return SA2A_OK;
}

sa2a_status_t sa2a_check_open(const sa2a_comm_t *comm)
{
    return sa2a_context_is_closing(comm->ctx)
               ? SA2A_FAIL(SA2A_ERR_STATE, "the communicator is closed")
               : SA2A_OK;
}

static sa2a_status_t check_has_addresses(const sa2a_comm_t *comm)
{
    if (sa2a_context_address(comm->ctx, &(size_t){0}) == NULL)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "loopback ranks have no addresses");
    return SA2A_OK;
}

sa2a_status_t sa2a_comm_address(sa2a_comm_t *comm, const void **address_p, size_t *len_p)
{
    if (comm == NULL || address_p == NULL || len_p == NULL)
        return SA2A_FAIL_NULL("the communicator and the outputs");
    sa2a_status_t status = check_has_addresses(comm);
    if (status == SA2A_OK)
        *address_p = sa2a_context_address(comm->ctx, len_p);
    return status;
}

sa2a_status_t sa2a_comm_set_peer(sa2a_comm_t *comm, int peer, const void *address, size_t len)
{
    if (comm == NULL || address == NULL)
        return SA2A_FAIL_NULL("the communicator and the address");
    sa2a_status_t status = sa2a_check_rank(comm, peer, "peer");
    if (status != SA2A_OK || (status = check_has_addresses(comm)) != SA2A_OK)
        return status;

    sa2a_engine_enter(comm->engine);
    status = sa2a_check_open(comm);
    if (status != SA2A_OK)
        return sa2a_leave(comm->engine, status);

    /* News of the old process's end may be waiting. */
    if (sa2a_context_find(comm->ctx, peer) != NULL)
        sa2a_engine_catch_up(comm->engine);
    status = sa2a_context_set_peer(comm->ctx, peer, address, len);
    return sa2a_leave(comm->engine, status);
}

sa2a_status_t sa2a_comm_fail_peer(sa2a_comm_t *comm, int peer, const char *reason)
{
    if (comm == NULL)
        return SA2A_FAIL_NULL("the communicator");
    sa2a_status_t status = sa2a_check_rank(comm, peer, "peer");
    if (status != SA2A_OK)
        return status;
    if (peer == sa2a_context_rank(comm->ctx))
        return SA2A_FAIL(SA2A_ERR_INVALID, "rank %d cannot declare itself failed", peer);

    sa2a_endpoint_t *ep;
    sa2a_engine_enter(comm->engine);
    status = sa2a_check_open(comm);
    if (status == SA2A_OK && (status = sa2a_context_endpoint(comm->ctx, peer, &ep)) == SA2A_OK)
        sa2a_endpoint_fail(ep, SA2A_ERR_PEER, "rank %d was declared failed by rank %d%s%s", peer,
                           sa2a_context_rank(comm->ctx), reason != NULL ? ": " : "",
                           reason != NULL ? reason : "");
    return sa2a_leave(comm->engine, status);
}

sa2a_status_t sa2a_comm_discard(sa2a_comm_t *comm, uint64_t first, uint64_t last)
{
    if (comm == NULL)
        return SA2A_FAIL_NULL("the communicator");
    if (first > last)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the first op id to discard is after the last");
    sa2a_engine_enter(comm->engine);
    return sa2a_leave(comm->engine, sa2a_coll_discard(&comm->coll, first, last));
}

sa2a_status_t sa2a_comm_trim(sa2a_comm_t *comm)
{
    if (comm == NULL)
        return SA2A_FAIL_NULL("the communicator");
    sa2a_engine_enter(comm->engine);
    sa2a_engine_poll(comm->engine); /* releases do not wake a sleeping rank */
    sa2a_engine_assist(comm->engine);
    trim(comm);
    return sa2a_leave(comm->engine, SA2A_OK);
}

/* ---- Event loops ---- */

static void raise_ready(sa2a_comm_t *comm, bool ready)
{
    if (comm->ready_raised == ready)
        return;
    comm->ready_raised = ready;
    if (ready)
        sa2a_flag_raise(comm->ready_fd);
    else
        sa2a_flag_lower(comm->ready_fd);
}

static void on_ready(sa2a_coll_t *coll)
{
    raise_ready(SA2A_CONTAINER_OF(coll, sa2a_comm_t, coll), true);
}

typedef struct search {
    sa2a_comm_t *comm;
    bool with_plans;
    sa2a_exchange_t *ex;
    sa2a_plan_t *plan;
    uint32_t events;
} search_t;

static bool find_ready(void *arg)
{
    /* Callbacks go first, because one may destroy the exchange that this call would return. */
    search_t *search = arg;
    sa2a_engine_t *engine = search->comm->engine;
    if (!sa2a_list_empty(&engine->callbacks) && !sa2a_in_callback()) {
        /* This has it asked again after them. Only the first waiter on the topic is asked, and that
         * may be one that takes no plans. */
        uint64_t topic =
            search->with_plans ? SA2A_ALL_TOPICS : sa2a_topic(SA2A_TOPIC_READY, SA2A_ANY_PEER);
        sa2a_engine_notify_topic(engine, &search->comm->coll, topic);
        return false;
    }
    search->ex = sa2a_exchange_first_ready(&search->comm->coll, &search->events);
    search->plan = NULL;
    uint32_t events;
    if (search->with_plans && (search->ex == NULL || search->comm->plans_first) &&
        (search->plan = sa2a_plans_first_ready(&search->comm->plans, &events)) != NULL) {
        search->ex = NULL;
        search->events = events;
    }
    return search->ex != NULL || search->plan != NULL;
}

static void subscribe(void *arg, struct sa2a_waiter *waiter)
{
    const search_t *search = arg;
    sa2a_waiter_subscribe(waiter, &search->comm->coll, sa2a_topic(SA2A_TOPIC_READY, SA2A_ANY_PEER));
}

/* Plans are left out if `plan_p` is NULL. */
static sa2a_status_t next_ready(sa2a_comm_t *comm, int timeout_ms, sa2a_exchange_t **ex_p,
                                sa2a_plan_t **plan_p, uint32_t *events_p)
{
    search_t search = {comm, plan_p != NULL};
    sa2a_engine_enter(comm->engine);
    if (sa2a_engine_wait_for(comm->engine, &comm->coll, subscribe, timeout_ms, find_ready,
                             &search)) {
        comm->plans_first = search.plan == NULL;
        if (search.plan != NULL)
            sa2a_plan_mark_reported(search.plan);
        else
            sa2a_exchange_mark_reported(search.ex);
        if (plan_p != NULL)
            *plan_p = search.plan;
        *ex_p = search.ex;
        *events_p = search.events;
        return sa2a_leave(comm->engine, SA2A_OK);
    }
    if (comm->user_fd >= 0) {
        raise_ready(comm, false);
        sa2a_engine_park(comm->engine);
    }
    return sa2a_leave(comm->engine, SA2A_FAIL(SA2A_TIMEOUT, "no exchange%s is ready",
                                              plan_p != NULL ? " or plan" : ""));
}

sa2a_status_t sa2a_comm_next_ready(sa2a_comm_t *comm, int timeout_ms, sa2a_exchange_t **ex_p,
                                   uint32_t *events_p)
{
    if (comm == NULL || ex_p == NULL || events_p == NULL)
        return SA2A_FAIL_NULL("the communicator and the outputs");
    return next_ready(comm, timeout_ms, ex_p, NULL, events_p);
}

sa2a_status_t sa2a_comm_next_ready_any(sa2a_comm_t *comm, int timeout_ms, sa2a_exchange_t **ex_p,
                                       sa2a_plan_t **plan_p, uint32_t *events_p)
{
    if (comm == NULL || ex_p == NULL || plan_p == NULL || events_p == NULL)
        return SA2A_FAIL_NULL("the communicator and the outputs");
    return next_ready(comm, timeout_ms, ex_p, plan_p, events_p);
}

sa2a_status_t sa2a_comm_fd(sa2a_comm_t *comm, int *fd_p)
{
    if (comm == NULL || fd_p == NULL)
        return SA2A_FAIL_NULL("the communicator and the output");

    sa2a_engine_enter(comm->engine);
    sa2a_status_t status = sa2a_check_open(comm);
    if (status == SA2A_OK && comm->ready_fd < 0)
        status = sa2a_flag_create(&comm->ready_fd);
    if (status == SA2A_OK && comm->user_fd < 0)
        status = sa2a_engine_export(comm->engine, comm->ready_fd,
                                    !sa2a_context_has_thread(comm->ctx), &comm->user_fd);
    if (status == SA2A_OK) {
        comm->coll.on_ready = on_ready;
        raise_ready(comm,
                    !sa2a_list_empty(&comm->coll.ready) || !sa2a_list_empty(&comm->plans.ready));
        *fd_p = comm->user_fd;
    }
    return sa2a_leave(comm->engine, status);
}

static bool never(void *arg)
{
    (void)arg;
    return false;
}

sa2a_status_t sa2a_comm_progress(sa2a_comm_t *comm)
{
    if (comm == NULL)
        return SA2A_FAIL_NULL("the communicator");
    sa2a_engine_enter(comm->engine);
    sa2a_engine_wait(comm->engine, comm, 0, never, NULL);
    return sa2a_leave(comm->engine, SA2A_OK);
}
