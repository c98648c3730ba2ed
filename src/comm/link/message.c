/* Messages on their way out, and the flows and the queue of control records in which they wait. */
#include "comm/link/link.h"

#include <string.h>

static sa2a_cache_t *cache_for(sa2a_context_t *ctx, bool roomy)
{
    return roomy ? &ctx->roomy_messages : &ctx->messages;
}

static sa2a_message_t *allocate(sa2a_context_t *ctx, bool roomy)
{
    sa2a_message_t *message =
        sa2a_cache_get(cache_for(ctx, roomy), sizeof(*message) + (roomy ? SA2A_INLINE_MAX : 0));
    if (message == NULL)
        return NULL;
    message->block = NULL;
    message->data = message->own_body;
    message->len = 0;
    message->charge = 0;
    message->flow = NULL;
    message->completion = NULL;
    message->staged = false;
    message->roomy = roomy;
    message->offset = 0;
    message->refs = 1;
    return message;
}

sa2a_message_t *sa2a_message_create(sa2a_context_t *ctx, sa2a_block_t *block, const uint8_t *data,
                                    size_t len)
{
    sa2a_message_t *message = allocate(ctx, false);
    if (message != NULL) {
        message->block = sa2a_block_ref(block);
        message->data = data;
        message->len = len;
    }
    return message;
}

sa2a_message_t *sa2a_message_create_roomy(sa2a_context_t *ctx)
{
    return allocate(ctx, true);
}

void sa2a_message_shrink(const sa2a_message_t *message)
{
    if (message->record.type == SA2A_RECORD_FRAME && message->block != NULL)
        sa2a_pool_shrink(message->block, message->len);
}

void sa2a_message_discard(sa2a_context_t *ctx, sa2a_message_t *message)
{
    sa2a_block_unref(message->block);
    sa2a_cache_put(cache_for(ctx, message->roomy), message);
}

static void join_completion(sa2a_message_t *message, sa2a_completion_t *completion)
{
    message->completion = completion;
    sa2a_list_append(&completion->unsent, &message->completion_node);
}

static void leave_completion(sa2a_message_t *message)
{
    sa2a_list_remove(&message->completion_node);
    message->completion = NULL;
}

void sa2a_message_settle(sa2a_message_t *message)
{
    sa2a_completion_t *completion = message->completion;
    if (completion == NULL)
        return;
    leave_completion(message);
    completion->sent(completion);
}

void sa2a_completion_close(sa2a_completion_t *completion)
{
    SA2A_LIST_FOREACH (sa2a_message_t, message, &completion->unsent, completion_node)
        leave_completion(message);
}

void sa2a_message_unref(sa2a_context_t *ctx, sa2a_message_t *message, bool lost)
{
    sa2a_flow_t *flow = message->flow;
    if (lost && flow != NULL)
        flow->broken = true;
    if (--message->refs > 0)
        return;

    uint64_t charge = message->charge;
    sa2a_list_remove(&message->node);
    sa2a_message_settle(message);
    sa2a_message_discard(ctx, message);
    if (flow != NULL) {
        flow->pending--;
        flow->sent(flow, charge);
    }
}

/* ---- Flows ---- */

void sa2a_flow_open(sa2a_flow_t *flow, sa2a_endpoint_t *ep,
                    void (*sent)(sa2a_flow_t *flow, uint64_t charge))
{
    *flow = (sa2a_flow_t){.ep = ep, .sent = sent};
    sa2a_list_init(&flow->node);
    sa2a_list_init(&flow->queue);
    sa2a_list_init(&flow->in_flight);
}

void sa2a_flow_send(sa2a_flow_t *flow, sa2a_message_t *message)
{
    message->flow = flow;
    flow->pending++;
    sa2a_list_append(&flow->queue, &message->node);
    sa2a_list_enlist(&flow->ep->tx.flows, &flow->node);
    sa2a_endpoint_wake(flow->ep);
}

sa2a_message_t *sa2a_flow_pop(sa2a_flow_t *flow)
{
    sa2a_message_t *message = SA2A_LIST_POP(&flow->queue, sa2a_message_t, node);
    sa2a_list_append(&flow->in_flight, &message->node);
    if (sa2a_list_empty(&flow->queue))
        sa2a_list_remove(&flow->node);
    return message;
}

static SA2A_COLD void abandon_messages(sa2a_flow_t *flow)
{
    sa2a_list_remove(&flow->node);
    SA2A_LIST_FOREACH (sa2a_message_t, message, &flow->in_flight, node) {
        sa2a_list_remove(&message->node);
        message->flow = NULL;
    }
    SA2A_LIST_FOREACH (sa2a_message_t, message, &flow->queue, node) {
        sa2a_list_remove(&message->node);
        message->flow = NULL;
        if (message->offset > 0) {
            sa2a_record_t record = {.type = SA2A_RECORD_ABANDON, .count = message->token};
            sa2a_endpoint_post(flow->ep, &record, NULL, 0, NULL);
        }
        sa2a_message_unref(flow->ep->ctx, message, true);
    }
    flow->pending = 0;
}

void sa2a_flow_close(sa2a_flow_t *flow)
{
    if (flow->pending > 0)
        abandon_messages(flow);
}

/* ---- Control records ---- */

void sa2a_tx_queue_control(sa2a_endpoint_t *ep, const sa2a_record_t *record, const void *body,
                           size_t len, sa2a_completion_t *completion)
{
    assert(len <= SA2A_INLINE_MAX);
    sa2a_message_t *message = allocate(ep->ctx, len > 0);
    if (message == NULL) {
        sa2a_endpoint_fail(ep, SA2A_ERR_NO_MEMORY, "rank %d has no memory for a record to rank %d",
                           ep->ctx->rank, ep->peer);
        return;
    }
    message->record = *record;
    message->len = len;
    if (len > 0)
        memcpy(message->own_body, body, len);
    if (completion != NULL)
        join_completion(message, completion);
    sa2a_list_append(&ep->tx.control, &message->node);
    sa2a_endpoint_wake(ep);
}

static sa2a_message_t *find_untracked(sa2a_list_t *messages, const sa2a_record_t *record)
{
    SA2A_LIST_FOREACH (sa2a_message_t, message, messages, node) {
        const sa2a_record_t *other = &message->record;
        if (message->completion == NULL && other->type == record->type &&
            other->flags == record->flags && other->op_id == record->op_id &&
            other->round == record->round)
            return message;
    }
    return NULL;
}

void sa2a_endpoint_track(sa2a_endpoint_t *ep, const sa2a_record_t *record,
                         sa2a_completion_t *completion)
{
    sa2a_message_t *message = find_untracked(&ep->tx.control_in_flight, record);
    if (message != NULL || (message = find_untracked(&ep->tx.control, record)) != NULL)
        join_completion(message, completion);
}
