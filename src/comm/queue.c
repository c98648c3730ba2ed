/* What waits to be sent on a link: flows of messages, and control records. */
#include "comm/internal.h"

#include <string.h>

static sa2a_cache_t *cache_for(sa2a_net_t *net, bool roomy)
{
    return roomy ? &net->roomy_messages : &net->messages;
}

static sa2a_message_t *allocate(sa2a_net_t *net, bool roomy)
{
    sa2a_message_t *message =
        sa2a_cache_get(cache_for(net, roomy), sizeof(*message) + (roomy ? SA2A_INLINE_MAX : 0));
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

sa2a_message_t *sa2a_message_create(sa2a_net_t *net, sa2a_block_t *block, const uint8_t *data,
                                    size_t len)
{
    sa2a_message_t *message = allocate(net, false);
    if (message != NULL) {
        message->block = sa2a_block_ref(block);
        message->data = data;
        message->len = len;
    }
    return message;
}

sa2a_message_t *sa2a_message_create_roomy(sa2a_net_t *net)
{
    return allocate(net, true);
}

void sa2a_message_discard(sa2a_net_t *net, sa2a_message_t *message)
{
    sa2a_block_unref(message->block);
    sa2a_cache_put(cache_for(net, message->roomy), message);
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

static void settle_completion(sa2a_message_t *message)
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

void sa2a_message_unref(sa2a_net_t *net, sa2a_message_t *message, bool lost)
{
    sa2a_flow_t *flow = message->flow;
    if (lost && flow != NULL)
        flow->broken = true;
    if (--message->refs > 0)
        return;

    uint64_t charge = message->charge;
    sa2a_list_remove(&message->node);
    settle_completion(message);
    sa2a_message_discard(net, message);
    if (flow != NULL) {
        flow->pending--;
        flow->sent(flow, charge);
    }
}

void sa2a_flow_open(sa2a_flow_t *flow, sa2a_link_t *link,
                    void (*sent)(sa2a_flow_t *flow, uint64_t charge))
{
    *flow = (sa2a_flow_t){.link = link, .sent = sent};
    sa2a_list_init(&flow->node);
    sa2a_list_init(&flow->queue);
    sa2a_list_init(&flow->in_flight);
}

void sa2a_flow_send(sa2a_flow_t *flow, sa2a_message_t *message)
{
    message->flow = flow;
    flow->pending++;
    sa2a_list_append(&flow->queue, &message->node);
    sa2a_list_enlist(&flow->link->flows, &flow->node);
    sa2a_link_wake(flow->link);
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
            sa2a_link_post(flow->link, &record, NULL, 0, NULL);
        }
        sa2a_message_unref(flow->link->net, message, true);
    }
    flow->pending = 0;
}

void sa2a_flow_close(sa2a_flow_t *flow)
{
    if (flow->pending > 0)
        abandon_messages(flow);
}

void sa2a_queue_control(sa2a_link_t *link, const sa2a_record_t *record, const void *body,
                        size_t len, sa2a_completion_t *completion)
{
    assert(len <= SA2A_INLINE_MAX);
    sa2a_message_t *message = allocate(link->net, len > 0);
    if (message == NULL) {
        sa2a_link_fail(link, SA2A_ERR_NO_MEMORY, "rank %d has no memory for a record to rank %d",
                       link->net->rank, link->peer);
        return;
    }
    message->record = *record;
    message->len = len;
    if (len > 0)
        memcpy(message->own_body, body, len);
    if (completion != NULL)
        join_completion(message, completion);
    sa2a_list_append(&link->control, &message->node);
    sa2a_link_wake(link);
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

void sa2a_link_track(sa2a_link_t *link, const sa2a_record_t *record, sa2a_completion_t *completion)
{
    sa2a_message_t *message = find_untracked(&link->control_in_flight, record);
    if (message != NULL || (message = find_untracked(&link->control, record)) != NULL)
        join_completion(message, completion);
}

bool sa2a_link_busy(const sa2a_link_t *link)
{
    return link->packets_in_flight > 0 || !sa2a_list_empty(&link->control) ||
           !sa2a_list_empty(&link->flows) || !sa2a_list_empty(&link->flows_set_aside);
}

void sa2a_queue_resume_flows(sa2a_link_t *link)
{
    SA2A_LIST_FOREACH (sa2a_flow_t, flow, &link->flows_set_aside, node) {
        sa2a_list_remove(&flow->node);
        sa2a_list_append(&link->flows, &flow->node);
        sa2a_link_wake(link);
    }
}

void sa2a_queue_drop_all(sa2a_link_t *link)
{
    sa2a_send_give_up(link);
    sa2a_queue_resume_flows(link);
    for (sa2a_flow_t *flow; (flow = SA2A_LIST_FIRST(&link->flows, sa2a_flow_t, node)) != NULL;)
        sa2a_message_unref(link->net, sa2a_flow_pop(flow), true);
    for (sa2a_message_t *message;
         (message = SA2A_LIST_POP(&link->control, sa2a_message_t, node)) != NULL;)
        sa2a_message_unref(link->net, message, true);

    /* A transport may keep a lost peer's packets until it is destroyed. Nothing waits for those. */
    for (sa2a_message_t *message;
         (message = SA2A_LIST_POP(&link->control_in_flight, sa2a_message_t, node)) != NULL;)
        settle_completion(message);
}
