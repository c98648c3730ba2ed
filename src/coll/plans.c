#include "coll/plans.h"

#include <stdlib.h>
#include <string.h>

static sa2a_rank_t *rank_of(const sa2a_plan_t *plan)
{
    return &plan->plans->coll->rank;
}

/* Returns the last round that was started, as the user counts them. */
static uint64_t round_of(const sa2a_plan_t *plan)
{
    return plan->round - SA2A_WARM_UP_ROUNDS;
}

/* ---- States ---- */

/* Wakes the thread that waits, and tells an event loop. */
static void notify(sa2a_plan_t *plan)
{
    sa2a_coll_t *coll = plan->plans->coll;
    sa2a_engine_notify(coll->engine, plan);
    sa2a_engine_notify(coll->engine, coll);
    sa2a_list_enlist(&plan->plans->ready, &plan->ready_node);
    if (SA2A_UNLIKELY(coll->on_ready != NULL))
        coll->on_ready(coll);
}

static void set_sleeping(sa2a_plan_t *plan, bool sleeping)
{
    plan->armed = sleeping;
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->graph.inputs, node)
        sa2a_pipe_set_sleeping(pipe, sleeping && !sa2a_list_empty(&pipe->awaited_node));
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->graph.outputs, node)
        sa2a_pipe_set_sleeping(pipe, sleeping && sa2a_list_empty(&plan->awaited));
}

static void activate(sa2a_plan_t *plan, sa2a_plan_state_t state)
{
    atomic_store_explicit(&plan->state, state, memory_order_relaxed);
    sa2a_list_append(&plan->plans->active, &plan->active_node);
    sa2a_engine_begin_operation(plan->plans->coll->engine);
    sa2a_engine_wake(plan->plans->coll->engine);
}

static void deactivate(sa2a_plan_t *plan, sa2a_plan_state_t state)
{
    if (SA2A_UNLIKELY(plan->armed))
        set_sleeping(plan, false);
    /* Release: a thread that sees the failure without the lock sees its cause. */
    atomic_store_explicit(&plan->state, state, memory_order_release);
    if (sa2a_plan_is_active(plan)) {
        sa2a_engine_t *engine = plan->plans->coll->engine;
        sa2a_engine_end_operation(engine);
        if (SA2A_UNLIKELY(plan->callback.run != NULL)) {
            plan->n_unreported++;
            sa2a_engine_schedule_callback(engine, &plan->callback);
        }
    }
    sa2a_list_remove(&plan->active_node);
    notify(plan);
}

/* Fails the plan with the thread's last error, which it leaves as it is. */
static SA2A_COLD sa2a_status_t fail(sa2a_plan_t *plan)
{
    sa2a_rank_t *rank = rank_of(plan);
    sa2a_error_t cause = *sa2a_last_error();
    if (cause.peer < 0)
        sa2a_error_set(&cause, cause.status, rank->id, "plan %" PRIu64 " failed on rank %d: %s",
                       plan->graph.op_id, rank->id, sa2a_last_error()->text);
    plan->error = sa2a_cause_keep(rank, &cause);
    sa2a_list_remove(&plan->live_node);
    sa2a_setup_abort(&plan->graph, &cause);
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->graph.inputs, node)
        sa2a_pipe_end(pipe, &cause);
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->graph.outputs, node)
        sa2a_pipe_end(pipe, &cause);
    deactivate(plan, SA2A_PLAN_FAILED);
    return sa2a_plan_check(plan);
}

/* ---- A round. A function that returns an error leaves it to its caller to fail the plan. ---- */

static sa2a_status_t send_on(sa2a_pipe_t *pipe)
{
    if (SA2A_UNLIKELY(sa2a_pipe_cause(pipe) != NULL) && !sa2a_pipe_was_seen(pipe))
        return sa2a_error_repeat(sa2a_pipe_cause(pipe));
    return sa2a_pipe_send(pipe);
}

/* Sends the direct messages that were not sent ahead. They must be published. */
static sa2a_status_t send_direct(sa2a_plan_t *plan)
{
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->graph.outputs, node) {
        sa2a_status_t status;
        if (pipe->leg == SA2A_LEG_DIRECT && pipe->round != plan->round &&
            (status = send_on(pipe)) != SA2A_OK)
            return status;
    }
    return SA2A_OK;
}

/* Counts a message that has joined a bundle, which leaves once it has that of every edge. */
static sa2a_status_t send_if_whole(sa2a_pipe_t *pipe)
{
    if (++pipe->n_bundled < pipe->n_edges)
        return SA2A_OK;
    pipe->n_bundled = 0;
    sa2a_pipe_publish(pipe);
    return send_on(pipe);
}

static void wake_peers(sa2a_list_t *pipes)
{
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, pipes, node)
        sa2a_pipe_wake_peer(pipe);
}

/* This waits until a carrier has gathered its bundles, so that a credit shares a write with one. */
static void grant_credits(sa2a_plan_t *plan)
{
    if (plan->n_gathering > 0)
        return;
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->graph.inputs, node)
        sa2a_pipe_grant(pipe);
}

void sa2a_plan_publish(sa2a_plan_t *plan)
{
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->graph.outputs, node) {
        if (pipe->leg == SA2A_LEG_DIRECT && pipe->round == plan->round)
            sa2a_pipe_publish(pipe);
    }

    /* Taking the lock waits for those stores, and the peers' messages can be fetched meanwhile. */
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->graph.inputs, node)
        sa2a_pipe_prefetch(pipe, plan->round + 1);
}

sa2a_status_t sa2a_plan_send_ahead(sa2a_plan_t *plan, sa2a_hop_t *hop)
{
    hop->sent_round = plan->round + 1;
    if (plan->state == SA2A_PLAN_FAILED || hop->pipe->leg != SA2A_LEG_DIRECT)
        return sa2a_plan_check(plan);
    sa2a_pipe_publish(hop->pipe);
    if (send_on(hop->pipe) != SA2A_OK)
        return fail(plan);
    sa2a_fence();
    sa2a_pipe_wake_peer(hop->pipe);
    return SA2A_OK;
}

/* Bundles either the drafts that are in their places, or those that were too long for them. */
static sa2a_status_t bundle_drafts(sa2a_plan_t *plan, bool in_place)
{
    sa2a_hop_t *hops = plan->graph.hops[SA2A_STEP_FIRST];
    for (size_t i = 0; i < plan->graph.n_hops[SA2A_STEP_FIRST]; i++) {
        sa2a_hop_t *hop = &hops[i];
        if (hop->pipe->leg == SA2A_LEG_DIRECT || (hop->draft.block == NULL) != in_place)
            continue;
        sa2a_bundle_header_t header = {rank_of(plan)->id, hop->dst, hop->draft.len};
        sa2a_status_t status = sa2a_bundle_append(
            hop->pipe, header, header.len > 0 ? hop->draft.data : (const uint8_t *)"");
        sa2a_block_unref(hop->draft.block);
        hop->draft = (sa2a_payload_t){.block = NULL};
        if (status != SA2A_OK || (status = send_if_whole(hop->pipe)) != SA2A_OK)
            return status;
    }
    return SA2A_OK;
}

/* Those in place go first, since they only move down, and the others would overwrite them. */
static SA2A_NOINLINE sa2a_status_t send_routed(sa2a_plan_t *plan)
{
    sa2a_status_t status = bundle_drafts(plan, true);
    return status == SA2A_OK ? bundle_drafts(plan, false) : status;
}

static SA2A_NOINLINE sa2a_status_t begin_round(sa2a_plan_t *plan)
{
    plan->round++;
    plan->next_output = plan->graph.outputs.next;
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->graph.inputs, node) {
        if (plan->round > 1)
            sa2a_pipe_release(pipe);
        sa2a_list_append(&plan->awaited, &pipe->awaited_node);
        plan->n_gathering += pipe->leg == SA2A_LEG_GATHER;
    }
    grant_credits(plan);
    sa2a_status_t status = plan->graph.has_routed_edges ? send_routed(plan) : SA2A_OK;
    if (status != SA2A_OK || (status = send_direct(plan)) != SA2A_OK)
        return status;
    sa2a_fence();
    wake_peers(&plan->graph.outputs);
    wake_peers(&plan->graph.inputs);
    return SA2A_OK;
}

static void forget_messages(sa2a_plan_t *plan)
{
    while (!sa2a_list_empty(&plan->unread))
        sa2a_list_remove(plan->unread.next);
    plan->n_arrived = 0;
}

sa2a_status_t sa2a_plan_launch(sa2a_plan_t *plan)
{
    forget_messages(plan); /* whatever this call returns */
    if (plan->state == SA2A_PLAN_FAILED) {
        plan->round++;
        return sa2a_plan_check(plan);
    }
    assert(plan->state == SA2A_PLAN_IDLE);
    if (begin_round(plan) != SA2A_OK)
        return fail(plan);
    activate(plan, SA2A_PLAN_RUNNING);
    return SA2A_OK;
}

static SA2A_COLD sa2a_status_t reject(sa2a_pipe_t *pipe)
{
    sa2a_endpoint_reject(pipe->ep, "a malformed bundle");
    return SA2A_FAIL_PEER(SA2A_ERR_PROTOCOL, pipe->peer, "rank %d sent a malformed bundle",
                          pipe->peer);
}

static sa2a_status_t deliver(sa2a_plan_t *plan, sa2a_pipe_t *pipe, sa2a_plan_message_t message)
{
    sa2a_source_t *source = sa2a_graph_source(&plan->graph, message.src);
    if (source == NULL || source->pipe != pipe || source->round == plan->round)
        return reject(pipe);
    source->round = plan->round;
    if (SA2A_UNLIKELY(!plan->connected) && !plan->rehearsing)
        return SA2A_OK;
    source->message = message;
    plan->n_arrived++;
    sa2a_list_append(&plan->unread, &source->unread_node);
    notify(plan);
    return SA2A_OK;
}

static sa2a_status_t pass_on(sa2a_plan_t *plan, sa2a_pipe_t *pipe, sa2a_bundle_header_t header,
                             const uint8_t *data)
{
    const sa2a_hop_t *hop = sa2a_graph_hop(&plan->graph, header.dst, pipe->step + 1);
    if (hop == NULL || hop->pipe->round == plan->round)
        return reject(pipe);
    if (hop->pipe->n_bundled == 0)
        sa2a_pipe_claim_bundle(hop->pipe);
    sa2a_status_t status = sa2a_bundle_append(hop->pipe, header, data);
    return status == SA2A_OK ? send_if_whole(hop->pipe) : status;
}

/* Delivers each message of a bundle, or adds it to a bundle of the next leg. */
static SA2A_NOINLINE sa2a_status_t unbundle(sa2a_plan_t *plan, sa2a_pipe_t *pipe,
                                            sa2a_payload_t bundle)
{
    bool last = pipe->leg == SA2A_LEG_SCATTER;
    sa2a_status_t status = SA2A_OK;
    for (size_t i = 0; i < pipe->n_edges && status == SA2A_OK; i++) {
        sa2a_bundle_header_t header;
        const uint8_t *data = sa2a_bundle_take(&bundle, &header);
        if (data == NULL)
            status = reject(pipe);
        else if (last)
            status = deliver(plan, pipe, (sa2a_plan_message_t){data, header.len, header.src});
        else
            status = pass_on(plan, pipe, header, data);
    }
    if (pipe->leg == SA2A_LEG_GATHER && --plan->n_gathering == 0)
        grant_credits(plan);
    return status;
}

static bool owes_replies(sa2a_graph_t *graph)
{
    bool owes = false;
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &graph->inputs, node)
        owes |= sa2a_pipe_owes_reply(pipe);
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &graph->outputs, node)
        owes |= sa2a_pipe_owes_reply(pipe);
    return owes;
}

/* A carrier's bundles come from other cores sooner if it asks for all of them before it reads one.
 */
static SA2A_NOINLINE void fetch_bundles(sa2a_plan_t *plan)
{
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->awaited, awaited_node) {
        if (pipe->leg == SA2A_LEG_GATHER)
            sa2a_pipe_look(pipe);
    }
}

/* Returns SA2A_OK once the round is complete, and SA2A_AGAIN until then. */
static sa2a_status_t advance(sa2a_plan_t *plan, bool *worked_p)
{
    if (plan->n_gathering > 1)
        fetch_bundles(plan);

    /* Whatever has arrived is taken in before a missing message fails the plan. */
    const sa2a_error_t *cause = NULL;
    bool passed_on = false;
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->awaited, awaited_node) {
        sa2a_payload_t message;
        if (!sa2a_pipe_receive(pipe, &message)) {
            cause = cause != NULL ? cause : sa2a_pipe_cause(pipe);
            continue;
        }
        *worked_p = true;
        sa2a_list_remove(&pipe->awaited_node);
        passed_on |= pipe->leg == SA2A_LEG_GATHER || pipe->leg == SA2A_LEG_TRUNK;
        sa2a_status_t status =
            pipe->leg == SA2A_LEG_DIRECT
                ? deliver(plan, pipe, (sa2a_plan_message_t){message.data, message.len, pipe->peer})
                : unbundle(plan, pipe, message);
        if (status != SA2A_OK)
            return status;
    }
    if (SA2A_UNLIKELY(cause != NULL))
        return sa2a_error_repeat(cause);
    if (passed_on) {
        sa2a_fence();
        wake_peers(&plan->graph.outputs);
    }

    /* Outputs are made ready while inputs are awaited, which keeps that work out of the latency. */
    for (; plan->next_output != &plan->graph.outputs; plan->next_output = plan->next_output->next) {
        sa2a_pipe_t *output = SA2A_CONTAINER_OF(plan->next_output, sa2a_pipe_t, node);
        if (SA2A_UNLIKELY(output->flow.broken && output->cause == NULL) &&
            sa2a_endpoint_is_down(output->ep))
            return sa2a_error_repeat(sa2a_endpoint_error(output->ep));
        if (output->round != plan->round || !sa2a_pipe_is_ready(output))
            return SA2A_AGAIN;
    }
    return sa2a_list_empty(&plan->awaited) && !owes_replies(&plan->graph) ? SA2A_OK : SA2A_AGAIN;
}

/* ---- The poller ---- */

/* Sends zeros of the usual lengths, which touch the memory and open the network's windows that a
 * real round needs. */
static SA2A_NOINLINE sa2a_status_t begin_warm_up_round(sa2a_plan_t *plan)
{
    for (size_t i = 0; i < plan->graph.n_hops[SA2A_STEP_FIRST]; i++) {
        sa2a_hop_t *hop = &plan->graph.hops[SA2A_STEP_FIRST][i];
        sa2a_pipe_t *pipe = hop->pipe;
        sa2a_status_t status;
        if (sa2a_hop_warm_up_len(hop) == 0)
            continue;
        if (pipe->message.room < pipe->usual_len &&
            (status = sa2a_payload_grow(&pipe->message, rank_of(plan), pipe->usual_len)) != SA2A_OK)
            return status;
        sa2a_payload_t *draft = sa2a_hop_draft(hop);
        draft->len = hop->room;
        memset(draft->data, 0, draft->len);
    }
    sa2a_plan_publish(plan);
    return begin_round(plan);
}

static bool poll_plans(sa2a_poller_t *poller)
{
    sa2a_plans_t *plans = SA2A_CONTAINER_OF(poller, sa2a_plans_t, poller);
    bool worked = false;
    SA2A_LIST_FOREACH (sa2a_plan_t, plan, &plans->active, active_node) {
        sa2a_status_t status = SA2A_LIKELY(plan->round > 0) ? advance(plan, &worked)
                                                            : sa2a_setup_advance(&plan->graph);
        if (status == SA2A_OK && SA2A_UNLIKELY(plan->round < SA2A_WARM_UP_ROUNDS) &&
            !plan->rehearsing) {
            worked = true;
            if ((status = begin_warm_up_round(plan)) == SA2A_OK)
                continue;
        }
        plan->connected |= status == SA2A_OK && plan->round >= SA2A_WARM_UP_ROUNDS;
        if (status == SA2A_OK)
            deactivate(plan, SA2A_PLAN_IDLE);
        else if (status != SA2A_AGAIN)
            fail(plan);
        worked |= status != SA2A_AGAIN;
    }
    return worked;
}

static bool arm_plans(sa2a_poller_t *poller)
{
    sa2a_plans_t *plans = SA2A_CONTAINER_OF(poller, sa2a_plans_t, poller);
    SA2A_LIST_FOREACH (sa2a_plan_t, plan, &plans->active, active_node)
        set_sleeping(plan, true);
    sa2a_fence();
    return !poll_plans(poller);
}

static void disarm_plans(sa2a_poller_t *poller)
{
    sa2a_plans_t *plans = SA2A_CONTAINER_OF(poller, sa2a_plans_t, poller);
    SA2A_LIST_FOREACH (sa2a_plan_t, plan, &plans->active, active_node)
        set_sleeping(plan, false);
}

/* ---- A plan's life ---- */

void sa2a_plans_init(sa2a_plans_t *plans, sa2a_coll_t *coll)
{
    *plans = (sa2a_plans_t){coll, {.poll = poll_plans, .arm = arm_plans, .disarm = disarm_plans}};
    sa2a_list_init(&plans->poller.node);
    sa2a_list_init(&plans->live);
    sa2a_list_init(&plans->active);
    sa2a_list_init(&plans->ready);
}

void sa2a_plans_close(sa2a_plans_t *plans)
{
    SA2A_LIST_FOREACH (sa2a_plan_t, plan, &plans->live, live_node)
        sa2a_plan_abort(plan, "closed its communicator during", "");
    sa2a_list_remove(&plans->poller.node);
}

sa2a_status_t sa2a_plan_open(sa2a_plans_t *plans, const sa2a_plan_params_t *params,
                             sa2a_plan_t **plan_p)
{
    sa2a_plan_t *plan = calloc(1, sizeof(*plan));
    if (plan == NULL)
        return SA2A_FAIL_NO_MEMORY("a plan");
    sa2a_status_t status = sa2a_setup_begin(&plan->graph, plans->coll, params);
    if (status != SA2A_OK) {
        sa2a_graph_free(&plan->graph);
        free(plan);
        return status;
    }
    plan->plans = plans;
    sa2a_list_init(&plan->awaited);
    sa2a_list_init(&plan->unread);
    sa2a_list_init(&plan->ready_node);
    sa2a_task_init(&plan->callback, NULL);
    sa2a_list_append(&plans->live, &plan->live_node);
    if (sa2a_list_empty(&plans->poller.node))
        sa2a_engine_add_poller(plans->coll->engine, &plans->poller);
    activate(plan, SA2A_PLAN_CONNECTING);
    *plan_p = plan;
    return SA2A_OK;
}

void sa2a_plan_set_rehearsing(sa2a_plan_t *plan, bool rehearsing)
{
    assert(plan->callback.run == NULL && !sa2a_plan_is_due_to_rehearse(plan));
    plan->rehearsing = rehearsing;
    forget_messages(plan);
}

void sa2a_plan_abort(sa2a_plan_t *plan, const char *verb, const char *reason)
{
    if (plan->state == SA2A_PLAN_FAILED)
        return;
    sa2a_error_t last = *sa2a_last_error();
    int self = rank_of(plan)->id;
    sa2a_error_raise(SA2A_ERR_CANCELLED, self, "rank %d %s plan %" PRIu64 "%s%s", self, verb,
                     plan->graph.op_id, *reason != '\0' ? ": " : "", reason);
    fail(plan);
    sa2a_error_repeat(&last);
}

void sa2a_plan_free(sa2a_plan_t *plan)
{
    assert(plan->state == SA2A_PLAN_FAILED);
    if (sa2a_list_empty(&plan->plans->live))
        sa2a_list_remove(&plan->plans->poller.node);
    sa2a_list_remove(&plan->ready_node);
    sa2a_cause_free(rank_of(plan), plan->error);
    sa2a_graph_free(&plan->graph);
    free(plan);
}

uint32_t sa2a_plan_events(const sa2a_plan_t *plan, uint32_t wanted, int src)
{
    if (plan->rehearsing)
        return plan->connected || plan->state == SA2A_PLAN_FAILED ? SA2A_DONE : 0;
    const sa2a_source_t *source = sa2a_graph_source(&plan->graph, src);
    bool unread = !sa2a_list_empty(source != NULL ? &source->unread_node : &plan->unread);
    return (unread ? wanted & SA2A_READABLE : 0U) | (sa2a_plan_is_active(plan) ? 0U : SA2A_DONE);
}

sa2a_plan_t *sa2a_plans_first_ready(sa2a_plans_t *plans, uint32_t *events_p)
{
    sa2a_plan_t *plan;
    while ((plan = SA2A_LIST_FIRST(&plans->ready, sa2a_plan_t, ready_node)) != NULL &&
           (*events_p = sa2a_plan_events(plan, SA2A_READABLE, SA2A_ANY_SOURCE)) == 0)
        sa2a_plan_mark_reported(plan);
    return plan;
}

/* ---- Pending work ---- */

static const char *remark_on(const sa2a_pipe_t *pipe)
{
    if (pipe->leg == SA2A_LEG_GATHER && !pipe->writes)
        return "this rank is its carrier";
    if (pipe->leg == SA2A_LEG_DIRECT || (pipe->leg == SA2A_LEG_SCATTER && pipe->writes))
        return NULL;
    return "a carrier";
}

/* An output whose message waits for other inputs is not itself the cause of any delay. */
static bool is_blocked(const sa2a_plan_t *plan, sa2a_pipe_t *output)
{
    return output->round == plan->round && !sa2a_pipe_is_ready(output);
}

static bool is_on_its_route(const sa2a_plan_t *plan, const sa2a_source_t *source)
{
    return source->round != plan->round && source->pipe->leg != SA2A_LEG_DIRECT;
}

sa2a_status_t sa2a_plan_time_out(sa2a_plan_t *plan, int src)
{
    sa2a_error_t error;
    if (plan->graph.ex != NULL) {
        sa2a_exchange_time_out(plan->graph.ex, SA2A_ANY_SOURCE);
        sa2a_error_set(&error, SA2A_TIMEOUT, sa2a_last_error()->peer,
                       "plan %" PRIu64 " is not set up, since %s", plan->graph.op_id,
                       sa2a_last_error()->text);
        return sa2a_error_repeat(&error);
    }
    sa2a_error_set(&error, SA2A_TIMEOUT, -1, "plan %" PRIu64 " on rank %d timed out in ",
                   plan->graph.op_id, rank_of(plan)->id);
    if (plan->connected)
        sa2a_error_append(&error, "round %" PRIu64, round_of(plan));
    else
        sa2a_error_append(&error, "its set-up");
    const sa2a_source_t *source = sa2a_graph_source(&plan->graph, src);
    bool all = source == NULL || source->pipe->peer == rank_of(plan)->id;
    sa2a_clause_t clause = {&error, "waiting for data from"};
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->awaited, awaited_node) {
        if ((all || pipe == source->pipe) && pipe->peer != rank_of(plan)->id)
            sa2a_clause_blame(&clause, pipe->ep, remark_on(pipe));
    }
    sa2a_clause_end(&clause);

    clause = (sa2a_clause_t){&error, "lacking the routed message of"};
    for (size_t i = 0; i < plan->graph.n_sources; i++) {
        const sa2a_source_t *other = &plan->graph.sources[i];
        if ((source == NULL || other == source) && is_on_its_route(plan, other))
            sa2a_clause_add(&clause, other->rank, NULL);
    }
    sa2a_clause_end(&clause);

    clause = (sa2a_clause_t){&error, "waiting to send to"};
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->graph.outputs, node) {
        if (source == NULL && is_blocked(plan, pipe))
            sa2a_clause_blame(&clause, pipe->ep, remark_on(pipe));
    }
    sa2a_clause_end(&clause);
    return sa2a_error_repeat(&error);
}

static void list_round(sa2a_plan_t *plan, sa2a_text_t *text)
{
    for (size_t i = 0; i < plan->graph.n_sources; i++) {
        const sa2a_source_t *source = &plan->graph.sources[i];
        if (is_on_its_route(plan, source))
            sa2a_text_add(text, "the message of rank %d has yet to come by way of rank %d\n",
                          source->rank, source->pipe->peer);
    }
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->awaited, awaited_node) {
        if (pipe->peer == rank_of(plan)->id && pipe->leg != SA2A_LEG_DIRECT)
            continue;
        sa2a_text_add(text, "rank %d owes %s", pipe->peer,
                      pipe->leg == SA2A_LEG_DIRECT ? "its message" : "a bundle");
        sa2a_pending_end_line(text, pipe->ep, remark_on(pipe));
    }
    SA2A_LIST_FOREACH (sa2a_pipe_t, pipe, &plan->graph.outputs, node) {
        if (!is_blocked(plan, pipe))
            continue;
        sa2a_text_add(text, "rank %d %s", pipe->peer,
                      sa2a_flow_drained(&pipe->flow) ? "owes room for the next round"
                                                     : "has yet to take this round's message");
        sa2a_pending_end_line(text, pipe->ep, remark_on(pipe));
    }
    if (owes_replies(&plan->graph))
        sa2a_text_add(text, "this rank has replies on their way\n");
}

void sa2a_plan_list_pending(sa2a_plan_t *plan, sa2a_text_t *text)
{
    sa2a_text_add(text, "plan %" PRIu64 " on rank %d ", plan->graph.op_id, rank_of(plan)->id);
    if (plan->state == SA2A_PLAN_FAILED) {
        sa2a_text_add(text, "has failed: %s\n", plan->error->text);
    } else if (plan->state == SA2A_PLAN_IDLE && plan->connected) {
        sa2a_text_add(text, "is ready to start round %" PRIu64 "\n", round_of(plan) + 1);
    } else {
        if (plan->connected)
            sa2a_text_add(text, "is in round %" PRIu64 "\n", round_of(plan));
        else
            sa2a_text_add(text, "is being set up\n");
        if (plan->graph.ex != NULL)
            sa2a_exchange_list_pending(plan->graph.ex, text);
        else if (!sa2a_plan_is_due_to_rehearse(plan))
            list_round(plan, text);
    }
}
