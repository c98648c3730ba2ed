#include "coll/outbox.h"

#include "coll/discovery.h"
#include "comm/gpu/gpu.h"
#include "util/error.h"

#include <inttypes.h>

static sa2a_record_t record_for(const sa2a_outbox_t *outbox, sa2a_record_type_t type)
{
    const sa2a_exchange_t *ex = outbox->ex;
    return (sa2a_record_t){.type = (uint8_t)type,
                           .flags = ex->wire_flags,
                           .op_id = ex->op_id,
                           .round = ex->round,
                           .ordinal = outbox->next_ordinal};
}

/* Lets go of the link and of the budget. */
static void retire(sa2a_outbox_t *outbox)
{
    sa2a_exchange_t *ex = outbox->ex;
    sa2a_flow_close(&outbox->flow);
    outbox->retired = true;
    ex->n_sending--;
    ex->coll->holding -= outbox->unsent;
    if (sa2a_exchange_streams(ex))
        sa2a_credit_withdraw(outbox);
}

static void retire_if_done(sa2a_outbox_t *outbox)
{
    const sa2a_flow_t *flow = &outbox->flow;
    if (flow->ended && sa2a_flow_drained(flow) && (outbox->acked || !flow->wants_ack)) {
        retire(outbox);
        sa2a_exchange_advance(outbox->ex);
    }
}

static void message_sent(sa2a_flow_t *flow, uint64_t charge)
{
    sa2a_outbox_t *outbox = SA2A_CONTAINER_OF(flow, sa2a_outbox_t, flow);
    sa2a_outbox_visit(outbox);
    if (!sa2a_exchange_streams(outbox->ex)) {
        outbox->unsent -= charge;
        outbox->ex->coll->holding -= charge;
    }
    if (flow->spoiled)
        sa2a_exchange_fail(outbox->ex, &outbox->link->net->gpu->error);
    else
        retire_if_done(outbox);
}

sa2a_status_t sa2a_outbox_add(sa2a_exchange_t *ex, int peer)
{
    sa2a_coll_t *coll = ex->coll;
    sa2a_link_t *link;
    sa2a_status_t status = sa2a_net_link(coll->net, peer, &link);
    if (status != SA2A_OK)
        return status;
    if (!sa2a_peer_map_reserve(&ex->outbox_map, &coll->peer_tables, 1))
        return SA2A_FAIL_NO_MEMORY("a destination");
    sa2a_outbox_t *outbox = sa2a_cache_get(&coll->outbox_cache, sizeof(*outbox));
    if (outbox == NULL)
        return SA2A_FAIL_NO_MEMORY("a destination");

    memset(outbox, 0, offsetof(sa2a_outbox_t, credit));
    outbox->peer = peer;
    outbox->ex = ex;
    outbox->link = link;
    outbox->next_ordinal = sa2a_counter_origin;
    sa2a_flow_open(&outbox->flow, link, message_sent);
    sa2a_list_init(&outbox->postbox.node);
    sa2a_list_append(&ex->outboxes, &outbox->node);
    sa2a_peer_map_add(&ex->outbox_map, &outbox->peer);
    ex->n_sending++;
    if (sa2a_exchange_streams(ex))
        sa2a_credit_enrol(outbox);
    return SA2A_OK;
}

void sa2a_outbox_free(sa2a_outbox_t *outbox)
{
    sa2a_outbox_visit(outbox);
    if (!outbox->retired)
        retire(outbox);
    sa2a_cache_put(&outbox->ex->coll->outbox_cache, outbox);
}

sa2a_status_t sa2a_outbox_check(const sa2a_outbox_t *outbox)
{
    sa2a_status_t status = sa2a_exchange_check(outbox->ex);
    if (status == SA2A_OK && outbox->finished)
        return SA2A_FAIL(SA2A_ERR_STATE, "exchange %" PRIu64 " has finished inserting for rank %d",
                         outbox->ex->op_id, outbox->peer);
    return status;
}

static sa2a_status_t admit_holding(sa2a_exchange_t *ex, uint64_t charge)
{
    if (sa2a_budget_can_hold(ex->coll, charge))
        return SA2A_OK;
    sa2a_error_t cause;
    sa2a_describe_limit(ex->coll, ex->op_id, &cause);
    sa2a_exchange_fail(ex, &cause);
    return sa2a_exchange_check(ex);
}

/* A whole number of such chunks, so that the frame fills exactly. */
static size_t packed_room(const sa2a_outbox_t *outbox, size_t room)
{
    const sa2a_exchange_t *ex = outbox->ex;
    size_t wanted = sa2a_budget_frame_bytes(ex->coll, outbox->link, sa2a_exchange_streams(ex),
                                            ex->outbox_map.count);
    return room < wanted / 64 ? sa2a_align_up(wanted, SA2A_POOL_GRANULE)
                              : (wanted + room - 1) / room * room;
}

static sa2a_status_t admit(sa2a_outbox_t *outbox, uint64_t charge)
{
    sa2a_status_t status = sa2a_outbox_check(outbox);
    if (status != SA2A_OK)
        return status;
    if (sa2a_exchange_streams(outbox->ex))
        return sa2a_credit_admit(outbox, charge) ? SA2A_OK : SA2A_AGAIN;
    return admit_holding(outbox->ex, charge);
}

sa2a_status_t sa2a_outbox_open_frame(sa2a_outbox_t *outbox, size_t room, bool packed,
                                     size_t attachment_len, sa2a_frame_t *frame)
{
    sa2a_net_t *net = outbox->link->net;
    bool tiny = frame->message == NULL && sa2a_outbox_starts_tiny(outbox, room);
    if (tiny)
        room = SA2A_INLINE_MAX;
    else if (packed)
        room = sa2a_align_up(frame->used, outbox->ex->alignment) + packed_room(outbox, room);

    sa2a_block_t *block = NULL;
    sa2a_status_t status = admit(outbox, sa2a_charge(room) + sa2a_charge(attachment_len));
    if (status != SA2A_OK ||
        (!tiny && (status = sa2a_pool_alloc(&net->pool, room, &block)) != SA2A_OK))
        return status;
    if (frame->message == NULL)
        frame->message =
            tiny ? sa2a_message_create_roomy(net) : sa2a_message_create(net, NULL, NULL, 0);
    if (frame->message == NULL) {
        sa2a_block_unref(block);
        return SA2A_FAIL_NO_MEMORY("a frame");
    }

    sa2a_message_t *message = frame->message;
    message->block = block;
    message->data = frame->base = tiny ? message->own_body : block->data;
    frame->room = room;
    if (frame->used > 0)
        memcpy(frame->base, message->own_body, frame->used);
    return SA2A_OK;
}

void sa2a_outbox_open_tiny(sa2a_outbox_t *outbox, sa2a_frame_t *frame)
{
    sa2a_net_t *net = outbox->link->net;
    if (outbox->retired || !sa2a_outbox_starts_tiny(outbox, 0) ||
        sa2a_exchange_streams(outbox->ex) || net->config.params.memory_limit != 0)
        return;
    sa2a_message_t *message = sa2a_message_create_roomy(net);
    if (message != NULL)
        *frame =
            (sa2a_frame_t){.base = message->own_body, .room = SA2A_INLINE_MAX, .message = message};
}

void sa2a_outbox_drop_frame(sa2a_outbox_t *outbox, sa2a_frame_t *frame)
{
    if (frame->message != NULL)
        sa2a_message_discard(outbox->ex->coll->net, frame->message);
    *frame = (sa2a_frame_t){.base = NULL};
}

static void enqueue(sa2a_outbox_t *outbox, sa2a_message_t *message)
{
    sa2a_coll_t *coll = outbox->ex->coll;
    message->charge = sa2a_charge(message->len);
    outbox->link->counters.bytes_sent += message->len;
    if (sa2a_exchange_streams(outbox->ex)) {
        sa2a_credit_enqueue(outbox, message);
    } else if (message->record.type != SA2A_RECORD_FRAME ||
               !sa2a_flow_try_send(&outbox->flow, message)) {
        outbox->unsent += message->charge;
        coll->holding += message->charge;
        sa2a_flow_send(&outbox->flow, message);
    }
}

static void pump(sa2a_outbox_t *outbox)
{
    if (sa2a_exchange_streams(outbox->ex) && !sa2a_credit_pump(outbox))
        sa2a_exchange_fail_for_memory(outbox->ex);
}

/* Turns a frame into the edge's next message. */
static sa2a_message_t *seal(sa2a_outbox_t *outbox, sa2a_frame_t *frame)
{
    sa2a_message_t *message = frame->message;
    sa2a_cache_visit(&outbox->link->net->roomy_messages, message);
    message->record = record_for(outbox, SA2A_RECORD_FRAME);
    message->record.count = frame->count;
    message->len = frame->used;
    if (message->block != NULL)
        sa2a_pool_shrink(message->block, frame->used);
    outbox->bulky = frame->used > SA2A_INLINE_MAX;
    outbox->next_ordinal += frame->count;
    outbox->link->counters.chunks_sent += frame->count;
    *frame = (sa2a_frame_t){.base = NULL};
    return message;
}

SA2A_NOINLINE void sa2a_outbox_publish(sa2a_outbox_t *outbox, sa2a_frame_t *frame,
                                       sa2a_message_t *attachment)
{
    if (frame->count == 0 || outbox->retired) {
        assert(attachment == NULL);
        sa2a_outbox_drop_frame(outbox, frame);
        return;
    }

    sa2a_message_t *message = seal(outbox, frame);
    if (attachment != NULL)
        message->record.flags |= SA2A_FLAG_ATTACHED;
    enqueue(outbox, message);
    if (attachment != NULL) {
        attachment->record = record_for(outbox, SA2A_RECORD_ATTACHMENT);
        if (attachment->block->memory != SA2A_MEMORY_HOST)
            attachment->record.flags |= attachment->block->memory == SA2A_MEMORY_DEVICE
                                            ? SA2A_FLAG_FROM_DEVICE
                                            : SA2A_FLAG_FROM_PINNED;
        enqueue(outbox, attachment);
    }
    pump(outbox);
}

/* Whether the receiver must say that the edge has arrived before this rank may complete. */
static bool needs_ack(const sa2a_outbox_t *outbox)
{
    /* With a limit, a holding receiver may yet refuse the edge; so may one not yet known. */
    const sa2a_link_t *link = outbox->link;
    bool may_refuse = link->peer_memory_limit != 0 || !link->started;
    return (may_refuse && !sa2a_exchange_streams(outbox->ex)) ||
           (sa2a_exchange_discovers(outbox->ex) && !sa2a_discovery_steps_to(link));
}

/* The end mark rides on the open frame, or on one that is still queued, or else goes alone. */
void sa2a_outbox_finish(sa2a_outbox_t *outbox)
{
    sa2a_outbox_visit(outbox);
    outbox->finished = true;
    if (outbox->retired)
        return;

    uint16_t mark = SA2A_FLAG_END | (needs_ack(outbox) ? SA2A_FLAG_WANT_ACK : 0);
    sa2a_frame_t frame = sa2a_postbox_take(outbox);
    sa2a_message_t *queued = sa2a_flow_last_queued(&outbox->flow);
    if (frame.message == NULL && queued != NULL && queued->record.type == SA2A_RECORD_FRAME &&
        !sa2a_exchange_streams(outbox->ex)) {
        queued->record.flags |= mark;
        return;
    }

    if (frame.message == NULL)
        frame.message = sa2a_message_create(outbox->link->net, NULL, NULL, 0);
    if (frame.message == NULL) {
        sa2a_exchange_fail_for_memory(outbox->ex);
        return;
    }
    sa2a_message_t *message = seal(outbox, &frame);
    message->record.flags |= mark;
    enqueue(outbox, message);
    pump(outbox);
    if (!outbox->retired)
        retire_if_done(outbox);
}

void sa2a_outbox_abort(sa2a_outbox_t *outbox, const sa2a_error_t *cause)
{
    if (outbox->retired)
        return;
    sa2a_frame_t frame = sa2a_postbox_take(outbox);
    sa2a_outbox_drop_frame(outbox, &frame);
    if (!outbox->flow.ended) {
        sa2a_record_t record = record_for(outbox, SA2A_RECORD_ABORT);
        record.ordinal = sa2a_exchange_streams(outbox->ex) ? outbox->credit.drawn_early : 0;
        sa2a_cause_post(outbox->link, &record, cause);
    }
    retire(outbox);
}

void sa2a_outbox_lose_link(sa2a_outbox_t *outbox)
{
    const sa2a_flow_t *flow = &outbox->flow;
    if (outbox->retired)
        return;

    /* A receiver can have the whole edge, and leave, before the transport reports it sent. */
    if (outbox->acked || (flow->ended && !flow->wants_ack && outbox->link->departed)) {
        retire(outbox);
        sa2a_exchange_advance(outbox->ex);
    } else {
        sa2a_exchange_fail(outbox->ex, &outbox->link->error);
    }
}

SA2A_NOINLINE const char *sa2a_outbox_receive(sa2a_coll_t *coll, sa2a_link_t *link,
                                              const sa2a_record_t *record, const sa2a_body_t *body)
{
    /* A reply can cross with the end of the exchange that it is for. */
    sa2a_exchange_t *ex = sa2a_exchange_find_live(coll, record->op_id);
    sa2a_outbox_t *outbox = ex != NULL ? sa2a_exchange_outbox(ex, link->peer) : NULL;
    if (outbox == NULL || outbox->retired || record->round != ex->round ||
        ((record->flags ^ ex->wire_flags) & SA2A_FLAG_DISCOVER))
        return NULL;

    if (record->type == SA2A_RECORD_ACK) {
        outbox->acked = outbox->flow.ended;
        sa2a_flow_confirm(&outbox->flow);
        retire_if_done(outbox);
    } else if (record->type == SA2A_RECORD_REFUSE) {
        sa2a_error_t cause;
        if (!sa2a_cause_decode(coll->net, body, &cause))
            return "a refusal with no cause";
        sa2a_exchange_fail(ex, &cause);
    } else {
        uint64_t limit;
        if (body->len != sizeof(limit) || !sa2a_exchange_streams(ex))
            return "misplaced credit";
        memcpy(&limit, body->data, sizeof(limit));
        if (!sa2a_credit_accept(outbox, record->ordinal, limit))
            return "credit for more than it was sent";
        pump(outbox);
    }
    return NULL;
}
