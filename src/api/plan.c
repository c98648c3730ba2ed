/* A plan as the user sees it. */
#include "api/handles.h"

static sa2a_engine_t *enter(const sa2a_plan_t *plan)
{
    sa2a_engine_t *engine = sa2a_comm_of_plan(plan)->engine;
    sa2a_engine_enter(engine);
    return engine;
}

/* ---- A plan's life ---- */

static sa2a_status_t check_members(const sa2a_comm_t *comm, const sa2a_group_t *group,
                                   const int *ranks, size_t n_ranks, const char *role)
{
    sa2a_status_t status = sa2a_check_ranks(comm, ranks, n_ranks, role);
    for (size_t i = 0; i < n_ranks && status == SA2A_OK; i++) {
        if (!sa2a_group_has(group, ranks[i]))
            return SA2A_FAIL(SA2A_ERR_INVALID, "%s rank %d is not a member of the plan's group",
                             role, ranks[i]);
    }
    return status;
}

static sa2a_status_t check_params(const sa2a_comm_t *comm, sa2a_plan_params_t *params)
{
    if (params->flags & ~(uint32_t)(SA2A_PLAN_DISCOVER | SA2A_PLAN_DIRECT))
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "0x%x has plan flags that sa2a %s does not know",
                         params->flags, sa2a_version());
    if ((params->flags & SA2A_PLAN_DISCOVER) && params->n_srcs > 0)
        return SA2A_FAIL(SA2A_ERR_INVALID, "a plan with SA2A_PLAN_DISCOVER takes no sources");
    if (params->n_dsts > 0 && params->lens == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "a plan needs the usual length for each destination");
    sa2a_status_t status =
        sa2a_group_check(&params->group, sa2a_comm_rank(comm), sa2a_comm_size(comm));
    if (status == SA2A_OK)
        status = check_members(comm, params->group, params->dsts, params->n_dsts, "destination");
    if (status == SA2A_OK)
        status = check_members(comm, params->group, params->srcs, params->n_srcs, "source");
    for (size_t i = 0; i < params->n_dsts && status == SA2A_OK; i++)
        status = sa2a_check_chunk(NULL, 0, params->lens[i]);
    return status;
}

static void free_plan(sa2a_plan_t *plan)
{
    sa2a_comm_t *comm = sa2a_comm_of_plan(plan);
    sa2a_task_cancel(&plan->callback);
    sa2a_plan_free(plan);
    sa2a_comm_unref(comm);
}

/* A round that the callback starts can end before it returns. Its thread then reports that too. */
static void run_callback(sa2a_task_t *task)
{
    sa2a_plan_t *plan = SA2A_CONTAINER_OF(task, sa2a_plan_t, callback);
    sa2a_engine_t *engine = sa2a_comm_of_plan(plan)->engine;
    if (plan->calling_back)
        return;
    plan->calling_back = true;
    for (; plan->n_unreported > 0; plan->n_unreported--) {
        sa2a_status_t status = sa2a_plan_check(plan); /* which sets sa2a_last_error() */
        plan->writable = plan->state == SA2A_PLAN_IDLE;
        const sa2a_engine_t *outer = sa2a_engine_begin_callback(engine);
        plan->done(plan, status, plan->user);
        sa2a_engine_end_callback(engine, outer);
    }
    plan->calling_back = false;
    sa2a_engine_notify(engine, plan);
    if (plan->free_after_callback)
        free_plan(plan);
}

sa2a_status_t sa2a_plan_create(sa2a_comm_t *comm, const sa2a_plan_params_t *params,
                               sa2a_plan_t **plan_p)
{
    if (comm == NULL || params == NULL || plan_p == NULL)
        return SA2A_FAIL_NULL("the communicator, the params and the output");
    sa2a_plan_params_t own;
    sa2a_status_t status = sa2a_struct_read(params, &own, sizeof(own), "sa2a_plan_params_t");
    if (status != SA2A_OK || (status = check_params(comm, &own)) != SA2A_OK)
        return status;

    sa2a_engine_enter(comm->engine);
    if ((status = sa2a_check_open(comm)) != SA2A_OK)
        return sa2a_leave(comm->engine, status);

    /* This makes the progress thread back off when it wakes. If it did the set-up in place of a
     * waiter, the first round would start cold, and would have to wake it again. */
    if (comm->engine->sleeper == SA2A_THREAD)
        sa2a_engine_assist(comm->engine);
    if ((status = sa2a_plan_open(&comm->plans, &own, plan_p)) == SA2A_OK) {
        (*plan_p)->user = own.user;
        (*plan_p)->done = own.done;
        (*plan_p)->callback.run = own.done != NULL ? run_callback : NULL;
        comm->refs++;
    }
    return sa2a_leave(comm->engine, status);
}

void sa2a_plan_cancel(sa2a_plan_t *plan, const char *reason)
{
    if (plan == NULL || sa2a_engine_is_inherited(sa2a_comm_of_plan(plan)->engine))
        return;
    sa2a_engine_t *engine = enter(plan);
    sa2a_plan_abort(plan, "cancelled", reason != NULL ? reason : "");
    sa2a_engine_leave(engine);
}

static bool callback_returned(void *plan)
{
    return ((const sa2a_plan_t *)plan)->n_unreported == 0;
}

static void destroy(sa2a_plan_t *plan)
{
    plan->destroyed = true;
    sa2a_plan_abort(plan, "destroyed", "");
    sa2a_plan_mark_reported(plan);
    run_callback(&plan->callback);

    /* As for an exchange, the callback may be running on another thread or further up this one. */
    if (sa2a_engine_wait(sa2a_comm_of_plan(plan)->engine, plan, SA2A_FOREVER, callback_returned,
                         plan))
        free_plan(plan);
    else
        plan->free_after_callback = true;
}

void sa2a_plan_destroy(sa2a_plan_t *plan)
{
    if (plan == NULL || sa2a_engine_is_inherited(sa2a_comm_of_plan(plan)->engine))
        return;
    sa2a_engine_t *engine = enter(plan);
    if (!plan->destroyed)
        destroy(plan);
    sa2a_engine_leave(engine);
}

void *sa2a_plan_user(const sa2a_plan_t *plan)
{
    return plan != NULL ? plan->user : NULL;
}

size_t sa2a_plan_sources(sa2a_plan_t *plan, int *srcs, size_t max)
{
    if (plan == NULL)
        return 0;
    sa2a_engine_t *engine = enter(plan);
    size_t n = plan->connected ? plan->graph.n_sources : 0;
    for (size_t i = 0; srcs != NULL && i < sa2a_min(n, max); i++)
        srcs[i] = plan->graph.sources[i].rank;
    sa2a_engine_leave(engine);
    return n;
}

/* ---- Writing ---- */

/* A rehearsal's rounds are not for the callbacks and idle functions that run during it. */
static bool interrupts_rehearsal(const sa2a_plan_t *plan)
{
    return SA2A_UNLIKELY(plan->rehearsing) && sa2a_in_callback();
}

static sa2a_status_t check_writable(const sa2a_plan_t *plan)
{
    sa2a_status_t status = sa2a_plan_check(plan);
    if (status != SA2A_OK || SA2A_LIKELY(plan->writable && !interrupts_rehearsal(plan)))
        return status;
    return SA2A_FAIL(SA2A_ERR_STATE,
                     "plan %" PRIu64 " has no round to write until sa2a_plan_wait() has succeeded",
                     plan->graph.op_id);
}

static sa2a_status_t find_unsent(const sa2a_plan_t *plan, int dst, sa2a_hop_t **hop_p)
{
    sa2a_status_t status = check_writable(plan);
    if (status != SA2A_OK)
        return status;
    if ((*hop_p = sa2a_graph_hop(&plan->graph, dst, SA2A_STEP_FIRST)) == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is not a destination of plan %" PRIu64, dst,
                         plan->graph.op_id);
    if ((*hop_p)->sent_round > plan->round)
        return SA2A_FAIL(SA2A_ERR_STATE, "plan %" PRIu64 " has already sent its message to rank %d",
                         plan->graph.op_id, dst);
    return SA2A_OK;
}

static SA2A_NOINLINE sa2a_status_t grow(sa2a_plan_t *plan, sa2a_payload_t *draft, size_t len)
{
    sa2a_status_t status = sa2a_check_chunk(NULL, 0, len);
    if (status != SA2A_OK)
        return status;
    sa2a_engine_t *engine = enter(plan);
    return sa2a_leave(engine, sa2a_payload_grow(draft, &plan->plans->coll->rank, len));
}

sa2a_status_t sa2a_plan_reserve(sa2a_plan_t *plan, int dst, size_t len, void **data_p)
{
    if (plan == NULL || data_p == NULL)
        return SA2A_FAIL_NULL("the plan and the output");
    sa2a_hop_t *hop;
    sa2a_status_t status = find_unsent(plan, dst, &hop);
    if (status != SA2A_OK)
        return status;
    sa2a_payload_t *draft;
    while ((draft = sa2a_hop_draft(hop)) == NULL) {
        if ((status = grow(plan, &hop->pipe->message, hop->pipe->usual_len)) != SA2A_OK)
            return status;
    }
    if (len > draft->room && (status = grow(plan, draft, len)) != SA2A_OK)
        return status;
    if (hop->pipe->leg == SA2A_LEG_DIRECT && draft->len == 0)
        sa2a_pipe_claim_message(hop->pipe, len);
    draft->len = len;
    *data_p = draft->data;
    return SA2A_OK;
}

sa2a_status_t sa2a_plan_write(sa2a_plan_t *plan, int dst, const void *data, size_t len)
{
    if (data == NULL && len > 0)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the message is NULL, but has %zu bytes", len);
    void *room;
    sa2a_status_t status = sa2a_plan_reserve(plan, dst, len, &room);
    if (status == SA2A_OK && len > 0)
        memcpy(room, data, len);
    return status;
}

sa2a_status_t sa2a_plan_send(sa2a_plan_t *plan, int dst)
{
    if (plan == NULL)
        return SA2A_FAIL_NULL("the plan");
    sa2a_hop_t *hop;
    sa2a_status_t status = find_unsent(plan, dst, &hop);
    if (status != SA2A_OK)
        return status;
    sa2a_engine_t *engine = enter(plan);
    return sa2a_leave(engine, sa2a_plan_send_ahead(plan, hop));
}

sa2a_status_t sa2a_plan_start(sa2a_plan_t *plan)
{
    if (plan == NULL)
        return SA2A_FAIL_NULL("the plan");
    sa2a_status_t status = check_writable(plan);
    if (status != SA2A_OK)
        return status;
    plan->writable = false;
    plan->has_started = true;
    sa2a_plan_publish(plan);
    sa2a_engine_t *engine = enter(plan);
    return sa2a_leave(engine, sa2a_plan_launch(plan));
}

/* ---- Reading and waiting ---- */

sa2a_status_t sa2a_time_out_plan(sa2a_plan_t *plan, int src, int timeout_ms)
{
    return timeout_ms == 0 ? sa2a_time_out(NULL, src, 0) : sa2a_plan_time_out(plan, src);
}

static sa2a_status_t not_a_source(const sa2a_plan_t *plan, int src)
{
    return SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is not a source of plan %" PRIu64, src,
                     plan->graph.op_id);
}

sa2a_status_t sa2a_check_plan_source(const sa2a_plan_t *plan, int src)
{
    bool known = plan->state == SA2A_PLAN_IDLE || plan->state == SA2A_PLAN_RUNNING;
    return src == SA2A_ANY_SOURCE || !known || sa2a_graph_source(&plan->graph, src) != NULL
               ? SA2A_OK
               : not_a_source(plan, src);
}

typedef struct request {
    sa2a_plan_t *plan;
    sa2a_source_t *wanted; /* NULL for any */
    sa2a_source_t *found;
} request_t;

static bool is_settled(void *arg)
{
    request_t *request = arg;
    sa2a_plan_t *plan = request->plan;
    if (request->wanted == NULL)
        request->found = SA2A_LIST_FIRST(&plan->unread, sa2a_source_t, unread_node);
    else if (request->wanted->round == plan->round)
        request->found = request->wanted;
    return request->found != NULL || plan->n_arrived == plan->graph.n_sources ||
           plan->state == SA2A_PLAN_FAILED;
}

/* A message that is longer than `max_len` is given too, but stays unread. */
static sa2a_status_t read_message(sa2a_plan_t *plan, int src, int timeout_ms, size_t max_len,
                                  sa2a_plan_message_t *message)
{
    if (plan == NULL || message == NULL)
        return SA2A_FAIL_NULL("the plan and the output");
    if (!plan->has_started || interrupts_rehearsal(plan))
        return SA2A_FAIL(SA2A_ERR_STATE, "plan %" PRIu64 " has not started a round",
                         plan->graph.op_id);
    request_t request = {plan};
    if (src != SA2A_ANY_SOURCE && (request.wanted = sa2a_graph_source(&plan->graph, src)) == NULL)
        return not_a_source(plan, src);

    sa2a_engine_t *engine = enter(plan);
    if (!sa2a_engine_wait(engine, plan, timeout_ms, is_settled, &request))
        return sa2a_leave(engine, sa2a_time_out_plan(plan, src, timeout_ms));
    if (request.found == NULL)
        return sa2a_leave(engine, plan->n_arrived == plan->graph.n_sources ? SA2A_END
                                                                           : sa2a_plan_check(plan));
    *message = request.found->message;
    if (message->len <= max_len)
        sa2a_list_remove(&request.found->unread_node);
    return sa2a_leave(engine, SA2A_OK);
}

sa2a_status_t sa2a_plan_read(sa2a_plan_t *plan, int src, int timeout_ms,
                             sa2a_plan_message_t *message)
{
    return read_message(plan, src, timeout_ms, SIZE_MAX, message);
}

sa2a_status_t sa2a_plan_read_into(sa2a_plan_t *plan, int src, int timeout_ms, void *data,
                                  size_t max_len, size_t *len_p)
{
    if (src == SA2A_ANY_SOURCE || (data == NULL && max_len > 0))
        return SA2A_FAIL(SA2A_ERR_INVALID, "%s needs one source, and a buffer", __func__);
    sa2a_plan_message_t message = {.data = ""};
    sa2a_status_t status = read_message(plan, src, timeout_ms, max_len, &message);
    if (status != SA2A_OK)
        return status;
    if (len_p != NULL)
        *len_p = message.len;
    if (message.len > max_len)
        return SA2A_FAIL_PEER(SA2A_ERR_INVALID, src,
                              "the message of rank %d has %zu bytes, and the buffer only %zu", src,
                              message.len, max_len);
    if (data != NULL)
        memcpy(data, message.data, message.len);
    return SA2A_OK;
}

static bool is_inactive(void *plan)
{
    return !sa2a_plan_is_active(plan);
}

static bool is_over(void *plan)
{
    return is_inactive(plan) && !sa2a_plan_is_due_to_rehearse(plan) &&
           (callback_returned(plan) || sa2a_in_callback());
}

static SA2A_COLD void rehearse_round(sa2a_plan_t *plan, int timeout_ms, uint64_t start_ns)
{
    const sa2a_hop_t *hops = plan->graph.hops[SA2A_STEP_FIRST];
    for (size_t i = 0; i < plan->graph.n_hops[SA2A_STEP_FIRST]; i++) {
        size_t len = sa2a_hop_warm_up_len(&hops[i]);
        void *data;
        if (len > 0 && sa2a_plan_reserve(plan, hops[i].dst, len, &data) == SA2A_OK)
            memset(data, 0, len);
    }
    sa2a_plan_message_t message;
    for (sa2a_status_t status = sa2a_plan_start(plan); status == SA2A_OK;)
        status = sa2a_plan_read(plan, SA2A_ANY_SOURCE, sa2a_time_left_ms(timeout_ms, start_ns),
                                &message);
}

/* Waits for the set-up, and makes its warm-up rounds through the calls that the user's will make.
 * Warming those takes a third off a small first round. Returns false if the time runs out. */
static SA2A_COLD bool rehearse(sa2a_plan_t *plan, int timeout_ms)
{
    sa2a_engine_t *engine = sa2a_comm_of_plan(plan)->engine;
    uint64_t start_ns = sa2a_now_ns();
    bool over;
    sa2a_plan_set_rehearsing(plan, true);
    while ((over = sa2a_engine_wait(engine, plan, sa2a_time_left_ms(timeout_ms, start_ns),
                                    is_inactive, plan)) &&
           sa2a_plan_is_due_to_rehearse(plan)) {
        if (plan->round == 0)
            sa2a_engine_catch_up(engine); /* so that no system call falls due in the first round */
        plan->writable = true;
        sa2a_engine_leave(engine);
        rehearse_round(plan, timeout_ms, start_ns);
        sa2a_engine_enter(engine);
    }
    sa2a_plan_set_rehearsing(plan, false);
    plan->has_started = false;
    return over;
}

sa2a_status_t sa2a_plan_wait(sa2a_plan_t *plan, int timeout_ms)
{
    if (plan == NULL)
        return SA2A_FAIL_NULL("the plan");
    sa2a_engine_t *engine = enter(plan);
    bool rehearses = SA2A_UNLIKELY(!plan->connected) && plan->done == NULL && !sa2a_in_callback();
    if ((rehearses && !rehearse(plan, timeout_ms)) ||
        !sa2a_engine_wait(engine, plan, timeout_ms, is_over, plan))
        return sa2a_leave(engine, sa2a_time_out_plan(plan, SA2A_ANY_SOURCE, timeout_ms));
    plan->writable = true;
    return sa2a_leave(engine, sa2a_plan_check(plan));
}

sa2a_status_t sa2a_plan_describe(sa2a_plan_t *plan, char **text_p)
{
    if (plan == NULL || text_p == NULL)
        return SA2A_FAIL_NULL("the plan and the output");
    sa2a_text_t text = {0};
    sa2a_engine_t *engine = enter(plan);
    sa2a_plan_list_pending(plan, &text);
    sa2a_engine_leave(engine);
    return sa2a_text_finish(&text, text_p);
}
