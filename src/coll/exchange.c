#include "coll/exchange.h"

typedef enum state {
    PREPARED,
    INSERTING,
    FINISHED, /* this rank has inserted all of its chunks */
    COMPLETE,
    FAILED
} state_t;

static const unsigned transitions[] = {[PREPARED] = 1 << INSERTING,
                                       [INSERTING] = 1 << FINISHED | 1 << FAILED,
                                       [FINISHED] = 1 << COMPLETE | 1 << FAILED,
                                       [COMPLETE] = 0,
                                       [FAILED] = 0};

struct sa2a_exchange {
    sa2a_insert_cursor_t *cursors[SA2A_INSERT_CURSORS]; /* sa2a/inline.h reads these */
    sa2a_coll_t *coll;
    sa2a_topology_t topology;
    sa2a_round_t round;
    state_t state;
    sa2a_error_t *error;         /* NULL unless it has failed */
    sa2a_discovery_t *discovery; /* NULL unless it is live and discovers its sources */
    sa2a_task_t *on_done;
    sa2a_list_t ready_node;
    sa2a_late_t late;
    bool withdrawn;       /* it is kept off the ready list */
    bool room_unreported; /* a sender has gained room since the ready list last gave the exchange */
    _Alignas(max_align_t) char handle[];
};

sa2a_coll_t *sa2a_exchange_coll(const sa2a_exchange_t *ex)
{
    return ex->coll;
}

const sa2a_topology_t *sa2a_exchange_topology(const sa2a_exchange_t *ex)
{
    return &ex->topology;
}

void *sa2a_exchange_handle(const sa2a_exchange_t *ex)
{
    return sa2a_unconst(ex->handle);
}

sa2a_exchange_t *sa2a_exchange_of_round(sa2a_round_t *round)
{
    return SA2A_CONTAINER_OF(round, sa2a_exchange_t, round);
}

sa2a_exchange_t *sa2a_exchange_of(const sa2a_edge_t *edge)
{
    return sa2a_exchange_of_round(edge->round);
}

/* ---- States and verdicts ---- */

static void set_state(sa2a_exchange_t *ex, state_t state)
{
    SA2A_ASSERT_TRANSITION(transitions, ex->state, state);
    ex->state = state;
}

static bool is_live(const sa2a_exchange_t *ex)
{
    return ex->state == INSERTING || ex->state == FINISHED;
}

sa2a_status_t sa2a_exchange_result(const sa2a_exchange_t *ex)
{
    return ex->state == COMPLETE ? SA2A_OK : ex->state == FAILED ? ex->error->status : SA2A_AGAIN;
}

sa2a_status_t sa2a_exchange_check(const sa2a_exchange_t *ex)
{
    return SA2A_UNLIKELY(ex->state == FAILED) ? sa2a_error_repeat(ex->error) : SA2A_OK;
}

static SA2A_NOINLINE void wake_waiters(sa2a_exchange_t *ex, sa2a_verdict_t verdict)
{
    sa2a_engine_t *engine = ex->coll->engine;
    sa2a_engine_notify_topic(engine, ex->coll, sa2a_topic(SA2A_TOPIC_READY, SA2A_ANY_PEER));
    if ((verdict.events & SA2A_ONE_PEER) == 0) {
        sa2a_engine_notify(engine, ex);
        return;
    }
    const int peers[] = {verdict.peer, SA2A_ANY_PEER};
    for (size_t i = 0; i < SA2A_COUNT_OF(peers); i++) {
        if (verdict.events & SA2A_READABLE) {
            sa2a_engine_notify_topic(engine, ex, sa2a_topic(SA2A_TOPIC_EXTRACT, peers[i]));
            sa2a_engine_notify_topic(engine, ex, sa2a_topic(SA2A_TOPIC_READABLE, peers[i]));
        }
        if (verdict.events & SA2A_WRITABLE)
            sa2a_engine_notify_topic(engine, ex, sa2a_topic(SA2A_TOPIC_WRITABLE, peers[i]));
    }
}

/* Wakes the threads that wait, and tells an event loop. */
static void notify(sa2a_exchange_t *ex, sa2a_verdict_t verdict)
{
    sa2a_coll_t *coll = ex->coll;
    if (sa2a_engine_has_sleepers(coll->engine))
        wake_waiters(ex, verdict);
    if (ex->withdrawn)
        return;
    sa2a_list_enlist(&coll->ready, &ex->ready_node);
    if (SA2A_UNLIKELY(coll->on_ready != NULL))
        coll->on_ready(coll);
}

static void conclude(sa2a_exchange_t *ex, state_t state)
{
    set_state(ex, state);
    sa2a_match_remove_round(&ex->coll->match, &ex->round);
    sa2a_engine_end_operation(ex->coll->engine);
    if (ex->discovery != NULL)
        sa2a_discovery_end(ex->discovery, ex->error);
    ex->discovery = NULL;
    if (ex->on_done != NULL)
        sa2a_engine_schedule_callback(ex->coll->engine, ex->on_done);
    notify(ex, SA2A_NO_VERDICT);
}

static SA2A_NOINLINE void advance_past_sending(sa2a_exchange_t *ex)
{
    const sa2a_round_t *round = &ex->round;
    if ((ex->discovery == NULL || sa2a_discovery_advance(ex->discovery)) &&
        round->n_arriving == 0 && round->n_copying == 0 && sa2a_completion_is_done(&round->replies))
        conclude(ex, COMPLETE);
}

/* Completes the exchange if no work is pending. */
static void advance(sa2a_exchange_t *ex)
{
    if (ex->state == FINISHED && ex->round.n_sending == 0)
        advance_past_sending(ex);
}

/* Fails the exchange, unless it is over already. */
static SA2A_COLD void fail(sa2a_exchange_t *ex, const sa2a_error_t *cause)
{
    if (!is_live(ex))
        return;
    sa2a_rank_t *rank = &ex->coll->rank;
    ex->error = sa2a_cause_keep(rank, cause);
    sa2a_log(&sa2a_context_config(rank->ctx)->log, SA2A_LOG_DEBUG,
             "exchange %" PRIu64 " on rank %d: %s", ex->topology.op_id, rank->id, cause->text);
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &ex->topology.senders.list, node)
        sa2a_sender_abort(sa2a_sender_of(edge), ex->error);
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &ex->topology.receivers.list, node)
        sa2a_receiver_refuse(sa2a_receiver_of(edge), ex->error);
    conclude(ex, FAILED);
}

void sa2a_exchange_apply(sa2a_exchange_t *ex, sa2a_verdict_t verdict)
{
    if (verdict.events & SA2A_WRITABLE)
        ex->room_unreported = true;
    if (verdict.events & (SA2A_READABLE | SA2A_WRITABLE))
        notify(ex, verdict);
    if (verdict.events & SA2A_BUFFERED)
        sa2a_engine_schedule_idle(ex->coll->engine, &ex->coll->flush);
    if (verdict.failure != NULL)
        fail(ex, verdict.failure);
    else if (verdict.events & SA2A_PROGRESSED)
        advance(ex);
}

static void on_message_sent(sa2a_flow_t *flow, uint64_t charge)
{
    sa2a_sender_t *sender = sa2a_sender_of_flow(flow);
    sa2a_exchange_t *ex = sa2a_exchange_of(sa2a_sender_edge(sender));
    sa2a_cache_visit(&ex->coll->cache, ex);
    sa2a_exchange_apply(ex, sa2a_sender_sent(sender, charge));
}

static void on_reply_sent(sa2a_completion_t *replies)
{
    advance(SA2A_CONTAINER_OF(replies, sa2a_exchange_t, round.replies));
}

/* ---- An exchange's life ---- */

/* Adds the first of `more` senders. */
static sa2a_status_t add_sender(sa2a_exchange_t *ex, int dst, size_t more)
{
    sa2a_coll_t *coll = ex->coll;
    sa2a_endpoint_t *ep;
    sa2a_status_t status = sa2a_context_endpoint(coll->rank.ctx, dst, &ep);
    if (status != SA2A_OK)
        return status;
    sa2a_edge_t *edge =
        sa2a_edges_reserve(&ex->topology.senders, &coll->rank, dst, more)
            ? sa2a_sender_create(&coll->senders, &coll->rank, &ex->round, ep, on_message_sent)
            : NULL;
    if (edge == NULL)
        return SA2A_FAIL_NO_MEMORY("a destination");
    sa2a_edges_add(&ex->topology.senders, edge);
    return SA2A_OK;
}

static sa2a_status_t add_edges(sa2a_exchange_t *ex, const sa2a_exchange_params_t *params)
{
    sa2a_coll_t *coll = ex->coll;
    sa2a_topology_t *topology = &ex->topology;
    sa2a_status_t status = SA2A_OK;
    for (size_t i = 0; i < params->n_dsts && status == SA2A_OK; i++) {
        int dst = params->dsts[i];
        if (sa2a_edges_find(&topology->senders, dst) != NULL)
            return SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is listed twice as a destination", dst);
        status = add_sender(ex, dst, params->n_dsts - i);
    }
    for (size_t i = 0; i < params->n_srcs && status == SA2A_OK; i++) {
        int src = params->srcs[i];
        sa2a_receiver_t *receiver;
        if (sa2a_edges_find(&topology->receivers, src) != NULL)
            return SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is listed twice as a source", src);
        if (!sa2a_edges_reserve(&topology->receivers, &coll->rank, src, params->n_srcs - i))
            return SA2A_FAIL_NO_MEMORY("a source");
        status = sa2a_receiver_reserve(&coll->receivers, topology->op_id, src, &receiver);
        if (status == SA2A_OK)
            sa2a_edges_add(&topology->receivers, sa2a_receiver_edge(receiver));
    }
    return status;
}

/* The round starts zeroed. */
static void init_round(sa2a_round_t *round, const sa2a_topology_t *topology)
{
    round->topology = topology;
    sa2a_list_init(&round->batches);
    sa2a_list_init(&round->writers);
    sa2a_completion_open(&round->replies, on_reply_sent);
}

sa2a_status_t sa2a_exchange_prepare(sa2a_coll_t *coll, const sa2a_exchange_params_t *params,
                                    sa2a_exchange_t **ex_p)
{
    if (sa2a_match_find_round(&coll->match, params->op_id) != NULL)
        return SA2A_FAIL(SA2A_ERR_STATE, "op id %" PRIu64 " is in use by a live exchange",
                         params->op_id);
    if (sa2a_match_is_discarded(&coll->match, params->op_id))
        return SA2A_FAIL(SA2A_ERR_STATE, "op id %" PRIu64 " has been discarded", params->op_id);
    sa2a_exchange_t *ex = sa2a_cache_get(&coll->cache, sizeof(*ex) + coll->handle_size);
    if (ex == NULL)
        return SA2A_FAIL_NO_MEMORY("an exchange");

    memset(ex, 0, sizeof(*ex));
    ex->coll = coll;
    sa2a_list_init(&ex->ready_node);
    sa2a_topology_init(&ex->topology, params);
    init_round(&ex->round, &ex->topology);
    sa2a_status_t status = add_edges(ex, params);
    if (status == SA2A_OK && sa2a_topology_discovers(&ex->topology))
        status = sa2a_discovery_open(&coll->discoveries, &ex->round, &ex->discovery);
    if (status != SA2A_OK) {
        SA2A_LIST_FOREACH (sa2a_edge_t, edge, &ex->topology.receivers.list, node)
            sa2a_receiver_unreserve(sa2a_receiver_of(edge));
        sa2a_exchange_free(ex);
        return status;
    }
    ex->withdrawn = params->flags & SA2A_UNREPORTED;
    if (SA2A_UNLIKELY(params->flags & SA2A_LATE_SOURCES)) {
        sa2a_late_open(&ex->late, &coll->receivers, &ex->topology, &ex->round);
        coll->has_had_late = true;
    }
    *ex_p = ex;
    return SA2A_OK;
}

void sa2a_exchange_adopt(sa2a_exchange_t *ex, sa2a_receiver_t *receiver)
{
    sa2a_edge_t *edge = sa2a_receiver_edge(receiver);
    if (sa2a_edges_find(&ex->topology.receivers, edge->peer) != NULL) {
        sa2a_endpoint_reject(edge->ep, "two edges in one round");
        fail(ex, sa2a_endpoint_error(edge->ep));
    } else if (!sa2a_group_has(ex->topology.group, edge->peer)) {
        fail(ex, sa2a_discovery_mismatch(edge->rank, ex->topology.op_id, edge->peer));
    } else if (!sa2a_edges_reserve(&ex->topology.receivers, edge->rank, edge->peer, 1)) {
        fail(ex, sa2a_cause_no_memory(edge->rank, ex->topology.op_id));
    } else {
        sa2a_edges_add(&ex->topology.receivers, edge);
        sa2a_receiver_bind(receiver, &ex->round);
        return;
    }
    sa2a_receiver_disown(receiver, ex->error);
}

static SA2A_NOINLINE void start_discovery(sa2a_exchange_t *ex)
{
    sa2a_receiver_t *receiver;
    while (is_live(ex) && (receiver = sa2a_discovery_take_early(ex->discovery)) != NULL)
        sa2a_exchange_adopt(ex, receiver);
    if (is_live(ex))
        sa2a_exchange_apply(ex, sa2a_discovery_review(ex->discovery));
}

void sa2a_exchange_start(sa2a_exchange_t *ex, sa2a_task_t *on_done)
{
    set_state(ex, INSERTING);
    ex->on_done = on_done;
    sa2a_match_add_round(&ex->coll->match, &ex->round);
    sa2a_engine_begin_operation(ex->coll->engine);

    /* Every receiver is bound before any can fail the exchange, so each edge uses up one round. */
    if (ex->discovery != NULL) {
        start_discovery(ex);
    } else {
        ex->round.number = ex->coll->next_round++;
        SA2A_LIST_FOREACH (sa2a_edge_t, edge, &ex->topology.receivers.list, node)
            sa2a_receiver_bind(sa2a_receiver_of(edge), &ex->round);
    }
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &ex->topology.receivers.list, node)
        sa2a_exchange_apply(ex, sa2a_receiver_review(sa2a_receiver_of(edge)));
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &ex->topology.senders.list, node) {
        if (sa2a_endpoint_is_down(edge->ep))
            fail(ex, sa2a_endpoint_error(edge->ep));
    }
    if (SA2A_UNLIKELY(ex->late.is_open))
        sa2a_exchange_apply(ex, sa2a_late_admit_early(&ex->late, ex->error));
}

sa2a_status_t sa2a_exchange_close_sources(sa2a_exchange_t *ex, const int *srcs, size_t n_srcs)
{
    if (!ex->late.is_open)
        return SA2A_FAIL(SA2A_ERR_STATE,
                         "exchange %" PRIu64 " lacks SA2A_LATE_SOURCES, or its sources are named",
                         ex->topology.op_id);
    sa2a_exchange_apply(ex, sa2a_late_close(&ex->late, srcs, n_srcs, ex->error));
    return sa2a_exchange_check(ex);
}

void sa2a_exchange_abort(sa2a_exchange_t *ex, const char *reason)
{
    sa2a_rank_t *rank = &ex->coll->rank;
    if (is_live(ex))
        fail(ex, sa2a_cause(rank, SA2A_ERR_CANCELLED, rank->id,
                            "rank %d cancelled exchange %" PRIu64 "%s%s", rank->id,
                            ex->topology.op_id, *reason != '\0' ? ": " : "", reason));
}

void sa2a_exchange_withdraw(sa2a_exchange_t *ex)
{
    ex->withdrawn = true;
    sa2a_list_remove(&ex->ready_node);
    sa2a_exchange_abort(ex, "");
}

void sa2a_exchange_free(sa2a_exchange_t *ex)
{
    assert(!is_live(ex) && sa2a_list_empty(&ex->ready_node));
    sa2a_coll_t *coll = ex->coll;
    sa2a_cache_visit(&coll->cache, ex);
    SA2A_LIST_FOREACH (sa2a_writer_t, writer, &ex->round.writers, node)
        sa2a_sender_remove_writer(writer);
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &ex->topology.senders.list, node)
        sa2a_sender_free(sa2a_sender_of(edge));
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &ex->topology.receivers.list, node)
        sa2a_receiver_abandon(sa2a_receiver_of(edge));
    sa2a_completion_close(&ex->round.replies);
    sa2a_cause_free(&coll->rank, ex->error);
    sa2a_edges_clear(&ex->topology.senders, &coll->rank);
    sa2a_edges_clear(&ex->topology.receivers, &coll->rank);
    if (SA2A_UNLIKELY(ex->topology.group != NULL))
        sa2a_group_destroy(ex->topology.group);
    sa2a_cache_put(&coll->cache, ex);
}

/* ---- Sending ---- */

static sa2a_status_t check_inserting(const sa2a_exchange_t *ex)
{
    if (ex->state == INSERTING || ex->state == FAILED)
        return sa2a_exchange_check(ex);
    return SA2A_FAIL(SA2A_ERR_STATE, "exchange %" PRIu64 " has finished inserting",
                     ex->topology.op_id);
}

static SA2A_NOINLINE sa2a_status_t add_destination(sa2a_exchange_t *ex, int dst,
                                                   sa2a_sender_t **sender_p)
{
    assert(sa2a_topology_discovers(&ex->topology));
    sa2a_status_t status = check_inserting(ex);
    if (status != SA2A_OK || (status = add_sender(ex, dst, 1)) != SA2A_OK)
        return status;
    *sender_p = sa2a_edges_find(&ex->topology.senders, dst);
    const sa2a_endpoint_t *ep = sa2a_sender_edge(*sender_p)->ep;
    if (sa2a_endpoint_is_down(ep))
        fail(ex, sa2a_endpoint_error(ep));
    return sa2a_exchange_check(ex);
}

sa2a_status_t sa2a_exchange_sender(sa2a_exchange_t *ex, int dst, sa2a_sender_t **sender_p)
{
    *sender_p = sa2a_edges_find(&ex->topology.senders, dst);
    if (*sender_p == NULL)
        return add_destination(ex, dst, sender_p);
    if (SA2A_LIKELY(sa2a_sender_is_open(*sender_p)))
        return SA2A_OK;
    if (ex->state == FAILED)
        return sa2a_exchange_check(ex);
    return SA2A_FAIL(SA2A_ERR_STATE, "exchange %" PRIu64 " has finished inserting for rank %d",
                     ex->topology.op_id, dst);
}

void sa2a_exchange_show_cursor(sa2a_exchange_t *ex, sa2a_insert_cursor_t *cursor)
{
    /* Release: whoever finds the cursor sees its owner. */
    __atomic_store_n(&ex->cursors[cursor->dst & (SA2A_INSERT_CURSORS - 1)], cursor,
                     __ATOMIC_RELEASE);
}

sa2a_status_t sa2a_exchange_check_writers(const sa2a_exchange_t *ex, const sa2a_sender_t *sender)
{
    if (sender != NULL ? !sa2a_sender_has_writers(sender) : sa2a_list_empty(&ex->round.writers))
        return SA2A_OK;
    return SA2A_FAIL(SA2A_ERR_STATE, "exchange %" PRIu64 " cannot finish with an open writer",
                     ex->topology.op_id);
}

sa2a_status_t sa2a_exchange_finish(sa2a_exchange_t *ex)
{
    sa2a_cache_visit(&ex->coll->cache, ex);
    sa2a_status_t status = check_inserting(ex);
    if (status == SA2A_OK && (status = sa2a_exchange_check_writers(ex, NULL)) == SA2A_OK) {
        set_state(ex, FINISHED);
        advance(ex);
    }
    return status;
}

/* ---- Extraction and readiness ---- */

static sa2a_batch_t *first_batch(sa2a_exchange_t *ex, int src)
{
    if (src == SA2A_ANY_SOURCE)
        return sa2a_batches_first_of_round(&ex->round);
    sa2a_receiver_t *receiver = sa2a_edges_find(&ex->topology.receivers, src);
    return receiver != NULL ? sa2a_receiver_peek(receiver) : NULL;
}

static bool is_whole(const sa2a_exchange_t *ex, int src)
{
    const sa2a_receiver_t *receiver =
        src != SA2A_ANY_SOURCE ? sa2a_edges_find(&ex->topology.receivers, src) : NULL;
    if (receiver != NULL)
        return sa2a_receiver_is_whole(receiver);
    /* Only the end of a discovery shows that no other source is coming. */
    return sa2a_topology_discovers(&ex->topology) ? ex->state == COMPLETE
                                                  : ex->round.n_arriving == 0;
}

/* A full device can have room again when the streams that read earlier batches are done. Those are
 * the user's and may never be, so an exchange that has failed does not wait for them. */
void sa2a_exchange_place(sa2a_exchange_t *ex, sa2a_batch_t *batch)
{
    sa2a_exchange_apply(ex, sa2a_batch_place(batch, ex->state != FAILED));
}

static SA2A_NOINLINE sa2a_status_t await_placement(sa2a_exchange_t *ex, sa2a_batch_t *batch)
{
    sa2a_placement_t placement = sa2a_batch_info(batch)->placement;
    if (placement == SA2A_UNPLACED || placement == SA2A_AWAITING_ROOM)
        sa2a_exchange_place(ex, batch);
    switch (sa2a_batch_info(batch)->placement) {
    case SA2A_PLACED:
        return SA2A_OK;
    case SA2A_UNPLACED:
        return sa2a_last_error()->status;
    case SA2A_COPY_FAILED:
        return sa2a_error_repeat(
            ex->state == FAILED ? ex->error : sa2a_gpu_error(sa2a_context_gpu(ex->coll->rank.ctx)));
    default:
        return SA2A_AGAIN;
    }
}

sa2a_status_t sa2a_exchange_peek(sa2a_exchange_t *ex, int src, sa2a_batch_t **batch_p)
{
    sa2a_batch_t *batch = *batch_p = first_batch(ex, src);
    if (batch != NULL)
        return sa2a_batch_info(batch)->placement == SA2A_PLACED ? SA2A_OK
                                                                : await_placement(ex, batch);
    if (is_whole(ex, src))
        return SA2A_END;
    return ex->state == FAILED ? sa2a_exchange_check(ex) : SA2A_AGAIN;
}

static bool is_writable(const sa2a_exchange_t *ex, int dst)
{
    if (dst == SA2A_ANY_PEER)
        return ex->round.n_blocked == 0 || ex->round.n_unblocked > 0;
    const sa2a_sender_t *sender = sa2a_edges_find(&ex->topology.senders, dst);
    return sender == NULL || !sa2a_sender_is_blocked(sender);
}

uint32_t sa2a_exchange_events(sa2a_exchange_t *ex, uint32_t wanted, int src, int dst)
{
    uint32_t events = is_live(ex) ? 0 : SA2A_DONE;
    const sa2a_batch_t *batch = wanted & SA2A_READABLE ? first_batch(ex, src) : NULL;
    if (batch != NULL && !sa2a_batch_is_waiting(batch))
        events |= SA2A_READABLE;
    if ((wanted & SA2A_WRITABLE) && ex->state == INSERTING && is_writable(ex, dst))
        events |= SA2A_WRITABLE;
    return events;
}

sa2a_exchange_t *sa2a_exchange_first_ready(sa2a_coll_t *coll, uint32_t *events_p)
{
    for (sa2a_exchange_t *ex;
         (ex = SA2A_LIST_FIRST(&coll->ready, sa2a_exchange_t, ready_node)) != NULL;) {
        /* Another insert may have used the room first, while the one refused is still waiting. */
        *events_p = sa2a_exchange_events(ex, SA2A_READABLE, SA2A_ANY_SOURCE, SA2A_ANY_PEER);
        if (ex->state == INSERTING && (ex->round.n_unblocked > 0 || ex->room_unreported))
            *events_p |= SA2A_WRITABLE;
        if (*events_p != 0)
            return ex;
        sa2a_exchange_mark_reported(ex);
    }
    return NULL;
}

void sa2a_exchange_mark_reported(sa2a_exchange_t *ex)
{
    sa2a_list_remove(&ex->ready_node);
    ex->room_unreported = false;
}

/* ---- Pending work ---- */

static const sa2a_endpoint_t *awaited_partner(const sa2a_exchange_t *ex)
{
    return ex->discovery != NULL ? sa2a_discovery_awaited(ex->discovery) : NULL;
}

sa2a_status_t sa2a_exchange_time_out(sa2a_exchange_t *ex, int src)
{
    sa2a_error_t error;
    sa2a_error_set(&error, SA2A_TIMEOUT, -1, "exchange %" PRIu64 " on rank %d timed out%s",
                   ex->topology.op_id, ex->coll->rank.id,
                   ex->state == INSERTING ? "; it has not finished inserting" : "");
    if (ex->late.is_open)
        sa2a_error_append(&error, "; its sources have yet to be named");
    sa2a_clause_t clause = {&error, "waiting for data from"};
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &ex->topology.receivers.list, node) {
        if (src == SA2A_ANY_SOURCE || src == edge->peer)
            sa2a_receiver_name_pending(sa2a_receiver_of(edge), &clause);
    }
    sa2a_clause_end(&clause);

    clause = (sa2a_clause_t){&error, "waiting to send to"};
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &ex->topology.senders.list, node) {
        if (src == SA2A_ANY_SOURCE)
            sa2a_sender_name_pending(sa2a_sender_of(edge), &clause);
    }
    sa2a_clause_end(&clause);

    clause = (sa2a_clause_t){&error, "waiting for the end of discovery from"};
    if (awaited_partner(ex) != NULL)
        sa2a_clause_blame(&clause, awaited_partner(ex), NULL);
    sa2a_receivers_name_strays(&ex->coll->receivers, &ex->topology, &error);
    return sa2a_error_repeat(&error);
}

void sa2a_exchange_list_pending(sa2a_exchange_t *ex, sa2a_text_t *text)
{
    sa2a_text_add(text, "exchange %" PRIu64 " on rank %d ", ex->topology.op_id, ex->coll->rank.id);
    if (ex->state == FAILED)
        sa2a_text_add(text, "has failed: %s\n", ex->error->text);
    else
        sa2a_text_add(text, "is %scomplete\n", ex->state == COMPLETE ? "" : "not ");
    if (!is_live(ex))
        return;

    if (ex->state == INSERTING)
        sa2a_text_add(text, "this rank has not finished inserting\n");
    if (ex->late.is_open)
        sa2a_text_add(text, "this rank has not named its sources\n");
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &ex->topology.receivers.list, node)
        sa2a_receiver_list_pending(sa2a_receiver_of(edge), text);
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &ex->topology.senders.list, node)
        sa2a_sender_list_pending(sa2a_sender_of(edge), text);
    const sa2a_endpoint_t *partner = awaited_partner(ex);
    if (partner != NULL) {
        sa2a_text_add(text, "rank %d owes the end of discovery", sa2a_endpoint_peer(partner));
        sa2a_pending_end_line(text, partner, "it, or a rank that it waits for, has not finished");
    }
    if (ex->round.n_copying > 0)
        sa2a_text_add(text, "the GPU owes copies; batches: %zu\n", ex->round.n_copying);
    if (!sa2a_completion_is_done(&ex->round.replies))
        sa2a_text_add(text, "this rank has replies on their way\n");
    sa2a_receivers_list_strays(&ex->coll->receivers, &ex->topology, text);
}

/* ---- News from the context ---- */

void sa2a_exchange_admit(sa2a_exchange_t *ex, const sa2a_endpoint_t *ep, const sa2a_record_t *first)
{
    sa2a_exchange_apply(ex, sa2a_late_admit(&ex->late, ep, first));
}

void sa2a_exchange_lose_endpoint(sa2a_exchange_t *ex, const sa2a_endpoint_t *ep)
{
    sa2a_receiver_t *receiver = sa2a_edges_find(&ex->topology.receivers, sa2a_endpoint_peer(ep));
    sa2a_sender_t *sender = sa2a_edges_find(&ex->topology.senders, sa2a_endpoint_peer(ep));
    if (receiver != NULL && !sa2a_receiver_has_ended(receiver))
        fail(ex, sa2a_endpoint_error(ep));
    if (ex->discovery != NULL)
        sa2a_exchange_apply(ex, sa2a_discovery_lose_endpoint(ex->discovery, ep));
    if (sender != NULL)
        sa2a_exchange_apply(ex, sa2a_sender_lose_endpoint(sender));
}

void sa2a_exchange_forget_endpoint(sa2a_exchange_t *ex, const sa2a_endpoint_t *ep)
{
    /* Every member has a part in a discovery, and the old rank's must not pass for the new
     * one's. */
    if (ex->discovery != NULL && sa2a_group_has(ex->topology.group, sa2a_endpoint_peer(ep)))
        fail(ex, sa2a_endpoint_error(ep));
}
