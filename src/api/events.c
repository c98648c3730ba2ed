/* Turns what happens in exchanges into wake-ups, callbacks and readiness for event loops. */
#include "api/handles.h"

static void raise_ready(sa2a_comm_t *comm, bool ready)
{
    if (SA2A_LIKELY(comm->ready_fd < 0) || comm->ready_raised == ready)
        return;
    comm->ready_raised = ready;
    if (ready)
        sa2a_flag_raise(comm->ready_fd);
    else
        sa2a_flag_lower(comm->ready_fd);
}

static void on_event(sa2a_exchange_t *ex, sa2a_events_t event)
{
    sa2a_comm_t *comm = sa2a_comm_of(ex->coll);
    sa2a_engine_notify(comm->engine);
    if (event == SA2A_DONE && ex->handle.done != NULL)
        sa2a_engine_schedule_callback(comm->engine, &ex->handle.callback);
    if (!ex->handle.destroyed) {
        ex->handle.room_unreported |= event == SA2A_WRITABLE;
        sa2a_list_enlist(&comm->ready, &ex->handle.ready_node);
        raise_ready(comm, true);
    }
}

void sa2a_count_stalls(sa2a_comm_t *comm)
{
    uint64_t now_ns = sa2a_engine_now(comm->engine);
    comm->stall_ns += comm->n_stalled * (now_ns - comm->stalls_counted_ns);
    comm->stalls_counted_ns = now_ns;
}

static void on_stall(sa2a_coll_t *coll, bool begins)
{
    sa2a_comm_t *comm = sa2a_comm_of(coll);
    sa2a_count_stalls(comm);
    comm->stalls += begins;
    comm->n_stalled = begins ? comm->n_stalled + 1 : comm->n_stalled - 1;
}

const sa2a_coll_hooks_t sa2a_event_hooks = {on_event, on_stall};

typedef struct query {
    sa2a_exchange_t *ex;
    uint32_t wanted;
    int src, dst;
    uint32_t found;
} query_t;

static bool is_readable(sa2a_exchange_t *ex, int src)
{
    const sa2a_batch_t *batch = sa2a_next_batch(ex, src);
    return batch != NULL && !sa2a_batch_is_copying(batch);
}

static bool takes_inserts(const sa2a_exchange_t *ex)
{
    return sa2a_exchange_is_live(ex) && !ex->finished;
}

static bool is_writable(sa2a_exchange_t *ex, int dst)
{
    if (!takes_inserts(ex))
        return false;
    if (dst == SA2A_ANY_PEER)
        return ex->n_blocked == 0 || ex->n_unblocked > 0;
    const sa2a_outbox_t *outbox = sa2a_exchange_outbox(ex, dst);
    return outbox == NULL || outbox->control != SA2A_BLOCKED;
}

static bool answer(void *arg)
{
    query_t *query = arg;
    sa2a_exchange_t *ex = query->ex;
    query->found = sa2a_exchange_is_live(ex) ? 0 : SA2A_DONE;
    if ((query->wanted & SA2A_READABLE) && is_readable(ex, query->src))
        query->found |= SA2A_READABLE;
    if ((query->wanted & SA2A_WRITABLE) && is_writable(ex, query->dst))
        query->found |= SA2A_WRITABLE;
    return query->found != 0;
}

sa2a_status_t sa2a_exchange_poll(sa2a_exchange_t *ex, uint32_t events, int src, int dst,
                                 int timeout_ms, uint32_t *events_p)
{
    if (ex == NULL || events_p == NULL)
        return SA2A_FAIL_NULL("the exchange and the output");
    if (events & ~(uint32_t)(SA2A_READABLE | SA2A_WRITABLE | SA2A_DONE))
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "0x%x has events that sa2a %s does not know", events,
                         sa2a_version());
    sa2a_status_t status = sa2a_check_source(ex, src);
    if (status != SA2A_OK)
        return status;
    if (dst != SA2A_ANY_PEER && (status = sa2a_check_destination(ex, dst)) != SA2A_OK)
        return status;

    query_t query = {ex, events, src, dst};
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    /* Always a pass: an event that holds all along, as SA2A_WRITABLE does, must starve no other. */
    if (sa2a_engine_await(engine, timeout_ms, answer, &query))
        *events_p = query.found;
    else
        status = sa2a_time_out(ex, SA2A_ANY_SOURCE, timeout_ms);
    return sa2a_leave(engine, status);
}

typedef struct search {
    sa2a_comm_t *comm;
    query_t query;
} search_t;

/* Takes exchanges off the ready list until one still has an event. */
static bool find_ready(void *arg)
{
    /* Callbacks go first: one may destroy the exchange that this call was about to return. */
    search_t *search = arg;
    if (!sa2a_list_empty(&search->comm->engine->callbacks) && !sa2a_in_callback())
        return false;
    for (sa2a_exchange_t *ex;
         (ex = SA2A_LIST_POP(&search->comm->ready, sa2a_exchange_t, handle.ready_node)) != NULL;) {
        uint32_t wanted = SA2A_READABLE | (ex->n_unblocked > 0 ? SA2A_WRITABLE : 0);
        search->query = (query_t){ex, wanted, SA2A_ANY_PEER, SA2A_ANY_PEER};
        answer(&search->query);

        /* Another insert may have seen the room first, and the one that was refused still waits. */
        if (ex->handle.room_unreported && takes_inserts(ex))
            search->query.found |= SA2A_WRITABLE;
        ex->handle.room_unreported = false;
        if (search->query.found != 0)
            return true;
    }
    return false;
}

sa2a_status_t sa2a_comm_next_ready(sa2a_comm_t *comm, int timeout_ms, sa2a_exchange_t **ex_p,
                                   uint32_t *events_p)
{
    if (comm == NULL || ex_p == NULL || events_p == NULL)
        return SA2A_FAIL_NULL("the communicator and the outputs");

    search_t search = {.comm = comm};
    sa2a_engine_enter(comm->engine);
    if (sa2a_engine_wait(comm->engine, timeout_ms, find_ready, &search)) {
        *ex_p = search.query.ex;
        *events_p = search.query.found;
        return sa2a_leave(comm->engine, SA2A_OK);
    }
    if (comm->user_fd >= 0) {
        raise_ready(comm, false);
        sa2a_engine_park(comm->engine);
    }
    return sa2a_leave(comm->engine, SA2A_FAIL(SA2A_TIMEOUT, "no exchange is ready"));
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
        status = sa2a_engine_export(comm->engine, comm->ready_fd, !sa2a_net_has_thread(&comm->net),
                                    &comm->user_fd);
    if (status == SA2A_OK) {
        raise_ready(comm, !sa2a_list_empty(&comm->ready));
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
    sa2a_engine_wait(comm->engine, 0, never, NULL);
    return sa2a_leave(comm->engine, SA2A_OK);
}
