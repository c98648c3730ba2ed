#include "coll/sender.h"

typedef enum state {
    OPEN,         /* chunks may be inserted */
    FINISHED,     /* the end mark is on its way */
    ACKNOWLEDGED, /* the peer has the whole edge, but the transport has not reported it sent */
    RETIRED       /* the edge is delivered or aborted, and its flow is closed */
} state_t;

static const unsigned transitions[] = {[OPEN] = 1 << FINISHED | 1 << RETIRED,
                                       [FINISHED] = 1 << ACKNOWLEDGED | 1 << RETIRED,
                                       [ACKNOWLEDGED] = 1 << RETIRED,
                                       [RETIRED] = 0};

/* A sender is UNBLOCKED from when it has room again until a refused thread can have seen that. */
typedef enum pressure { FLOWING, BLOCKED, UNBLOCKED } pressure_t;

/* The credit of a streaming edge. Each total only grows. */
typedef struct credit {
    enum { UNANNOUNCED, ANNOUNCED, GRANTED } state;
    sa2a_list_t backlog; /* messages that wait for credit */
    uint64_t published, passed, extracted, limit;
    uint64_t eager_spent;
    uint64_t refused_charge; /* the smallest that is waiting, while the sender is blocked */
} credit_t;

struct sa2a_sender {
    sa2a_edge_t edge;
    sa2a_senders_t *senders;
    const sa2a_topology_t *topology;
    state_t state;
    pressure_t pressure;
    uint32_t n_writers;
    sa2a_framer_t framer;
    uint64_t next_ordinal;
    uint64_t unsent; /* its part of the budget's `holding` */
    sa2a_postbox_t postbox;
    sa2a_list_t buffered_node;
    sa2a_flow_t flow;
    credit_t credit; /* a holding edge neither sets nor reads this */
};

static void set_state(sa2a_sender_t *sender, state_t state)
{
    SA2A_ASSERT_TRANSITION(transitions, sender->state, state);
    sender->state = state;
}

static bool streams(const sa2a_sender_t *sender)
{
    return sa2a_topology_streams(sender->topology);
}

/* This fills a record in place, since a copy of a new one would stall; see sa2a_record_copy(). */
static void fill_record(const sa2a_sender_t *sender, sa2a_record_type_t type, sa2a_record_t *record)
{
    record->version = 0;
    record->type = (uint8_t)type;
    record->flags = sender->topology->wire_flags;
    record->count = 0;
    record->seq = 0;
    record->op_id = sender->topology->op_id;
    record->round = sender->edge.round->number;
    record->ordinal = sender->next_ordinal;
}

static sa2a_verdict_t out_of_memory(const sa2a_sender_t *sender)
{
    return (sa2a_verdict_t){sa2a_cause_no_memory(sender->edge.rank, sender->topology->op_id)};
}

/* Sends `message` and returns true, or else queues it. */
static bool send_or_queue(sa2a_sender_t *sender, sa2a_message_t *message)
{
    if (message->record.type == SA2A_RECORD_FRAME)
        return sa2a_flow_offer(&sender->flow, message);
    sa2a_flow_send(&sender->flow, message);
    return false;
}

/* ---- Credit ----
 *
 * A streaming sender has two gates. The first bounds its own memory, and is where inserts get
 * SA2A_AGAIN. The second bounds the receiver's memory. Both let anything through when the edge is
 * empty, so a chunk of any size passes, and no edge depends on another for room. */

static sa2a_verdict_t set_pressure(sa2a_sender_t *sender, pressure_t pressure)
{
    sa2a_round_t *round = sender->edge.round;
    bool was_blocked = sender->pressure == BLOCKED, blocked = pressure == BLOCKED;
    round->n_unblocked -= sender->pressure == UNBLOCKED;
    round->n_unblocked += pressure == UNBLOCKED;
    sender->pressure = pressure;
    if (blocked == was_blocked)
        return SA2A_NO_VERDICT;

    sa2a_senders_t *senders = sender->senders;
    sa2a_senders_stall_ns(senders, sender->edge.rank);
    senders->stalls += blocked;
    senders->n_blocked = senders->n_blocked + blocked - was_blocked;
    round->n_blocked = round->n_blocked + blocked - was_blocked;
    return (sa2a_verdict_t){NULL, was_blocked ? SA2A_WRITABLE | SA2A_ONE_PEER : 0,
                            sender->edge.peer};
}

/* Says whether all that a streaming sender has published is known to be extracted. */
static bool is_empty(const sa2a_sender_t *sender)
{
    return sender->credit.published == sender->credit.extracted && sender->pressure == FLOWING;
}

static bool has_room(const sa2a_sender_t *sender, uint64_t charge)
{
    const sa2a_budget_t *budget = &sender->edge.rank->budget;
    uint64_t outstanding = sender->credit.published - sender->credit.extracted;
    return outstanding == 0 ||
           (outstanding + charge <= sa2a_budget_share(budget, budget->n_streaming_out) &&
            budget->uncredited + charge <= sa2a_budget_streaming(budget));
}

/* This is the first gate. It leaves the sender blocked unless it may take `charge` more. */
static SA2A_NOINLINE sa2a_verdict_t admit_streaming(sa2a_sender_t *sender, uint64_t charge)
{
    credit_t *credit = &sender->credit;
    bool blocked = sender->pressure == BLOCKED;
    if (has_room(sender, charge))
        return set_pressure(sender, blocked ? UNBLOCKED : FLOWING);
    credit->refused_charge = blocked ? sa2a_min(charge, credit->refused_charge) : charge;
    return set_pressure(sender, BLOCKED);
}

/* Sends an empty frame, which tells the receiver of the edge so that it can grant a window. */
static sa2a_verdict_t announce(sa2a_sender_t *sender, const sa2a_message_t *first)
{
    sa2a_message_t *message = sa2a_message_create(sender->edge.rank->ctx, NULL, NULL, 0);
    if (message == NULL)
        return out_of_memory(sender);
    fill_record(sender, SA2A_RECORD_FRAME, &message->record);
    message->record.ordinal = first->record.ordinal;
    sender->credit.state = ANNOUNCED;
    sa2a_flow_send(&sender->flow, message);
    return SA2A_NO_VERDICT;
}

static sa2a_verdict_t retire_if_delivered(sa2a_sender_t *sender);

/* This is the second gate. It sends as much of the backlog as there is credit for. */
static SA2A_NOINLINE sa2a_verdict_t send_backlog(sa2a_sender_t *sender)
{
    credit_t *credit = &sender->credit;
    while (!sa2a_list_empty(&credit->backlog)) {
        /* A frame cannot be extracted without its attachment, so the two pass together. */
        const sa2a_message_t *first = SA2A_LIST_FIRST(&credit->backlog, sa2a_message_t, node);
        size_t n_messages = first->record.flags & SA2A_FLAG_ATTACHED ? 2 : 1;
        uint64_t charge = first->charge;
        if (n_messages == 2)
            charge += SA2A_CONTAINER_OF(first->node.next, sa2a_message_t, node)->charge;

        /* An end mark is free, unless it is the whole edge. That costs eager credits, or a sender
         * could run any number of empty rounds ahead. */
        uint64_t cost = charge == 0 && credit->state == UNANNOUNCED ? SA2A_EDGE_CHARGE : charge;
        bool eager = cost > 0 && credit->state != GRANTED;
        if (eager && !sa2a_eager_spend(sender->edge.ep, cost))
            return credit->state == UNANNOUNCED ? announce(sender, first) : SA2A_NO_VERDICT;
        if (charge > 0 && !eager && credit->passed != credit->extracted &&
            credit->passed + charge > credit->limit)
            break;

        credit->passed += charge;
        if (eager) {
            credit->eager_spent += cost;
            credit->state = ANNOUNCED;
        }
        while (n_messages-- > 0) {
            sa2a_message_t *message = SA2A_LIST_POP(&credit->backlog, sa2a_message_t, node);
            message->record.flags |= eager ? SA2A_FLAG_EAGER : 0;
            send_or_queue(sender, message);
        }
    }
    return retire_if_delivered(sender);
}

/* Does the same after a frame has joined the backlog. */
static sa2a_verdict_t send_published(sa2a_sender_t *sender)
{
    sa2a_verdict_t verdict = send_backlog(sender);
    if (!sa2a_list_empty(&sender->credit.backlog))
        sa2a_message_shrink(SA2A_LIST_LAST(&sender->credit.backlog, sa2a_message_t, node));
    return verdict;
}

static const char *take_credit(sa2a_sender_t *sender, uint64_t extracted, const sa2a_body_t *body,
                               sa2a_verdict_t *verdict_p)
{
    credit_t *credit = &sender->credit;
    if (body->len != sizeof(credit->limit) || !streams(sender))
        return "misplaced credit";
    if (extracted < credit->extracted || extracted > credit->passed)
        return "credit for more than it was sent";
    sender->edge.rank->budget.uncredited -= extracted - credit->extracted;
    credit->extracted = extracted;
    memcpy(&credit->limit, body->data, sizeof(credit->limit));
    credit->state = GRANTED;
    if (sender->pressure == BLOCKED && has_room(sender, credit->refused_charge))
        *verdict_p = set_pressure(sender, UNBLOCKED);
    sa2a_verdict_t sent = send_backlog(sender);
    *verdict_p = (sa2a_verdict_t){sent.failure, verdict_p->events | sent.events, sender->edge.peer};
    return NULL;
}

static SA2A_NOINLINE sa2a_verdict_t withdraw_credit(sa2a_sender_t *sender)
{
    credit_t *credit = &sender->credit;
    sa2a_rank_t *rank = sender->edge.rank;
    while (!sa2a_list_empty(&credit->backlog))
        sa2a_message_discard(rank->ctx, SA2A_LIST_POP(&credit->backlog, sa2a_message_t, node));
    rank->budget.uncredited -= credit->published - credit->extracted;
    rank->budget.n_streaming_out--;
    return set_pressure(sender, FLOWING);
}

/* ---- A sender's life ---- */

sa2a_edge_t *sa2a_sender_create(sa2a_senders_t *senders, sa2a_rank_t *rank, sa2a_round_t *round,
                                sa2a_endpoint_t *ep, void (*sent)(sa2a_flow_t *, uint64_t))
{
    sa2a_sender_t *sender = sa2a_cache_get(&senders->cache, sizeof(*sender));
    if (sender == NULL)
        return NULL;
    const uint64_t origin = sa2a_counter_origin;
    memset(sender, 0, offsetof(sa2a_sender_t, postbox.biased_node));
    sender->edge = (sa2a_edge_t){sa2a_endpoint_peer(ep), ep, rank, round};
    sa2a_endpoint_hold(ep);
    sender->senders = senders;
    sender->framer.edge = &sender->edge;
    sender->postbox.cursor.dst = sender->edge.peer;
    sender->topology = round->topology;
    sender->next_ordinal = origin;
    sa2a_list_init(&sender->buffered_node);
    sa2a_flow_open(&sender->flow, ep, sent);
    round->n_sending++;
    if (streams(sender)) {
        sender->credit = (credit_t){.published = origin, .passed = origin, .extracted = origin};
        sa2a_list_init(&sender->credit.backlog);
        rank->budget.n_streaming_out++;
    }
    return &sender->edge;
}

/* Lets go of the endpoint and of the budget. */
static sa2a_verdict_t retire(sa2a_sender_t *sender)
{
    set_state(sender, RETIRED);
    sa2a_flow_close(&sender->flow);
    sender->edge.round->n_sending--;
    sender->edge.rank->budget.holding -= sender->unsent;
    unsigned events = streams(sender) ? withdraw_credit(sender).events : 0;
    return (sa2a_verdict_t){NULL, events | SA2A_PROGRESSED, sender->edge.peer};
}

static sa2a_verdict_t retire_if_delivered(sa2a_sender_t *sender)
{
    const sa2a_flow_t *flow = &sender->flow;
    bool delivered = flow->ended && sa2a_flow_drained(flow) &&
                     (sender->state == ACKNOWLEDGED || !flow->wants_ack);
    return delivered ? retire(sender) : SA2A_NO_VERDICT;
}

void sa2a_sender_free(sa2a_sender_t *sender)
{
    assert(sender->n_writers == 0 && sa2a_list_empty(&sender->buffered_node));
    sa2a_cache_visit(&sender->senders->cache, sender);
    if (SA2A_UNLIKELY(sender->state != RETIRED))
        retire(sender);
    sa2a_endpoint_release(sender->edge.ep);
    sa2a_cache_put(&sender->senders->cache, sender);
}

sa2a_sender_t *sa2a_sender_of_flow(sa2a_flow_t *flow)
{
    return SA2A_CONTAINER_OF(flow, sa2a_sender_t, flow);
}

bool sa2a_sender_is_open(const sa2a_sender_t *sender)
{
    return sender->state == OPEN;
}

bool sa2a_sender_is_blocked(const sa2a_sender_t *sender)
{
    return sender->pressure == BLOCKED;
}

bool sa2a_sender_has_writers(const sa2a_sender_t *sender)
{
    return sender->n_writers > 0;
}

/* ---- Frames ---- */

bool sa2a_sender_wants_progress(const sa2a_sender_t *sender, size_t room, size_t attachment_len,
                                const sa2a_frame_t *frame)
{
    const sa2a_rank_t *rank = sender->edge.rank;
    const sa2a_endpoint_t *ep = sender->edge.ep;
    if (!streams(sender) && !sa2a_endpoint_lends(ep)) {
        /* The first frame of such an edge has nothing to gain from a pass. */
        if (sender->next_ordinal == sa2a_counter_origin && frame->used == 0 &&
            sa2a_endpoint_hindrance(ep) == NULL)
            return false;

        /* An attachment that only joins a queue needs no memory, and a pass would do the progress
         * thread's work on the user's time. */
        if (attachment_len > 0 && sender->flow.pending > 0 && rank->budget.limit == 0 &&
            sa2a_context_engine(rank->ctx)->thread_has_spare_cpu)
            return false;
    }

    /* Otherwise a pass can send earlier frames, or bring the releases and credit that make room. */
    if (sender->pressure != FLOWING || sender->flow.pending > 0)
        return true;
    if (frame->message == NULL && sa2a_framer_starts_inline(&sender->framer, room + attachment_len))
        return false;
    return !sa2a_endpoint_lends(ep) || sa2a_context_has_loans(rank->ctx) || attachment_len > 0 ||
           (streams(sender) && !is_empty(sender));
}

static sa2a_status_t admit(sa2a_sender_t *sender, uint64_t charge, sa2a_verdict_t *verdict_p)
{
    sa2a_rank_t *rank = sender->edge.rank;
    if (streams(sender)) {
        *verdict_p = admit_streaming(sender, charge);
        return sender->pressure == BLOCKED ? SA2A_AGAIN : SA2A_OK;
    }
    if (sa2a_budget_can_hold(&rank->budget, rank->ctx, charge))
        return SA2A_OK;
    verdict_p->failure = sa2a_cause_limit(rank, sender->topology->op_id);
    return SA2A_ERR_LIMIT;
}

sa2a_status_t sa2a_sender_open_frame(sa2a_sender_t *sender, size_t room, bool packed,
                                     size_t attachment_len, sa2a_frame_t *frame,
                                     sa2a_verdict_t *verdict_p)
{
    assert(sender->state == OPEN);
    sa2a_frame_size_t size = sa2a_framer_choose(&sender->framer, frame, room, packed);
    sa2a_status_t status =
        admit(sender, sa2a_charge(size.room) + sa2a_charge(attachment_len), verdict_p);
    return status == SA2A_OK ? sa2a_framer_open(&sender->framer, frame, size) : status;
}

void sa2a_sender_drop_frame(sa2a_sender_t *sender, sa2a_frame_t *frame)
{
    sa2a_framer_drop(&sender->framer, frame);
}

static void enqueue(sa2a_sender_t *sender, sa2a_message_t *message)
{
    sa2a_budget_t *budget = &sender->edge.rank->budget;
    uint64_t charge = message->charge = sa2a_charge(message->len);
    sa2a_endpoint_counters(sender->edge.ep)->bytes_sent += message->len;
    if (streams(sender)) {
        sender->credit.published += charge;
        budget->uncredited += charge;
        sa2a_list_append(&sender->credit.backlog, &message->node);
    } else if (!send_or_queue(sender, message)) {
        sender->unsent += charge;
        budget->holding += charge;
    }
}

/* Makes `frame` the edge's next message, with `flags` added to its record. */
static void enqueue_frame(sa2a_sender_t *sender, sa2a_frame_t *frame, uint16_t flags)
{
    sa2a_message_t *message = frame->message;
    fill_record(sender, SA2A_RECORD_FRAME, &message->record);
    message->record.flags |= flags;
    message->record.count = frame->count;
    message->len = frame->used;
    sa2a_framer_close(&sender->framer, frame);
    sender->next_ordinal += frame->count;
    sa2a_endpoint_counters(sender->edge.ep)->chunks_sent += frame->count;
    *frame = SA2A_NO_FRAME;
    enqueue(sender, message);
}

sa2a_verdict_t sa2a_sender_publish(sa2a_sender_t *sender, sa2a_frame_t *frame,
                                   sa2a_message_t *attachment)
{
    if (frame->count == 0 || sender->state == RETIRED) {
        assert(attachment == NULL);
        sa2a_sender_drop_frame(sender, frame);
        return SA2A_NO_VERDICT;
    }

    enqueue_frame(sender, frame, attachment != NULL ? SA2A_FLAG_ATTACHED : 0);
    if (attachment != NULL) {
        sa2a_memory_kind_t memory = attachment->block->memory;
        fill_record(sender, SA2A_RECORD_ATTACHMENT, &attachment->record);
        attachment->record.flags |= memory == SA2A_MEMORY_DEVICE ? SA2A_FLAG_FROM_DEVICE : 0;
        attachment->record.flags |= memory == SA2A_MEMORY_PINNED ? SA2A_FLAG_FROM_PINNED : 0;
        enqueue(sender, attachment);
    }
    return streams(sender) ? send_published(sender) : SA2A_NO_VERDICT;
}

/* ---- The postbox ---- */

sa2a_postbox_t *sa2a_sender_postbox(sa2a_sender_t *sender)
{
    return &sender->postbox;
}

sa2a_sender_t *sa2a_senders_first_buffered(sa2a_senders_t *senders)
{
    return SA2A_LIST_FIRST(&senders->buffered, sa2a_sender_t, buffered_node);
}

sa2a_verdict_t sa2a_sender_put(sa2a_sender_t *sender, sa2a_frame_t *frame,
                               const sa2a_gather_t *chunk)
{
    assert(sa2a_list_empty(&sender->buffered_node));
    if (sender->state == RETIRED) {
        sa2a_sender_drop_frame(sender, frame);
        return SA2A_NO_VERDICT;
    }
    sender->postbox.frame = sa2a_frame_copy(frame);
    *frame = SA2A_NO_FRAME;
    if (chunk != NULL)
        sa2a_postbox_open(&sender->postbox, &sender->senders->postboxes, chunk,
                          sender->topology->alignment);
    sa2a_list_append(&sender->senders->buffered, &sender->buffered_node);

    /* With no other edge to write, the end of this one is likely to be next. */
    if (sender->topology->senders.count == 1)
        sa2a_endpoint_prepare(sender->edge.ep, 0);
    return (sa2a_verdict_t){.events = SA2A_BUFFERED};
}

void sa2a_sender_close_postbox(sa2a_sender_t *sender)
{
    sa2a_postbox_close(&sender->postbox, &sender->senders->postboxes);
}

sa2a_frame_t sa2a_sender_take(sa2a_sender_t *sender)
{
    if (sa2a_list_empty(&sender->buffered_node))
        return SA2A_NO_FRAME;
    sa2a_list_remove(&sender->buffered_node);
    sa2a_sender_close_postbox(sender);
    return sender->postbox.frame;
}

sa2a_verdict_t sa2a_sender_flush(sa2a_sender_t *sender)
{
    if (sa2a_list_empty(&sender->buffered_node))
        return SA2A_NO_VERDICT;
    sa2a_cache_visit(&sender->senders->cache, sender);
    sa2a_frame_t frame = sa2a_sender_take(sender);
    return sa2a_sender_publish(sender, &frame, NULL);
}

/* ---- Writers ---- */

/* A frame can be opened before it is needed only where the budget cannot refuse it. */
static bool may_open_ahead(const sa2a_sender_t *sender)
{
    if (streams(sender))
        return sender->state != RETIRED && is_empty(sender) && sender->n_writers <= 1;
    return sender->state != RETIRED && sender->edge.rank->budget.limit == 0;
}

sa2a_writer_t *sa2a_sender_add_writer(sa2a_sender_t *sender)
{
    assert(sender->state == OPEN);
    sa2a_writer_t *writer = sa2a_cache_get(&sender->senders->writer_cache, sizeof(*writer));
    if (writer == NULL)
        return NULL;
    writer->frame = SA2A_NO_FRAME;
    writer->cursor.alignment_mask = sender->topology->alignment - 1;
    writer->run.header = 0;
    writer->makes_runs = true;
    writer->sender = sender;
    sa2a_list_append(&sender->edge.round->writers, &writer->node);
    sender->n_writers++;
    if (may_open_ahead(sender))
        sa2a_framer_open_ahead(&sender->framer, &writer->frame, true);
    sa2a_writer_resume(writer);
    if (sa2a_framer_expects_many(&sender->framer))
        sa2a_writer_expect_run(writer);
    return writer;
}

void sa2a_sender_remove_writer(sa2a_writer_t *writer)
{
    sa2a_sender_t *sender = writer->sender;
    sa2a_sender_drop_frame(sender, &writer->frame);
    sa2a_list_remove(&writer->node);
    sender->n_writers--;
    sa2a_cache_put(&sender->senders->writer_cache, writer);
}

void sa2a_sender_refill_writer(sa2a_writer_t *writer)
{
    /* A writer that flushes small chunks is in a dialogue, and its next reply should not wait for a
     * frame. One that is getting ahead of its endpoint takes the slow path, which makes
     * progress. */
    assert(writer->frame.message == NULL);
    sa2a_sender_t *sender = writer->sender;
    if (sender->flow.pending <= 1 && may_open_ahead(sender))
        sa2a_framer_open_ahead(&sender->framer, &writer->frame, false);
}

/* ---- The end of the edge ---- */

sa2a_verdict_t sa2a_sender_finish(sa2a_sender_t *sender, bool confirm)
{
    assert(sender->n_writers == 0);
    sa2a_cache_visit(&sender->senders->cache, sender);
    set_state(sender, FINISHED);

    /* A holding receiver may yet refuse the edge if it has a memory limit, or might have one. */
    const sa2a_endpoint_t *ep = sender->edge.ep;
    if (!streams(sender) &&
        (sa2a_endpoint_peer_memory_limit(ep) != 0 || !sa2a_endpoint_has_address(ep)))
        confirm = true;

    /* The end mark rides on the postbox's frame, or on one that is still queued, or goes alone. */
    uint16_t mark = SA2A_FLAG_END | (confirm ? SA2A_FLAG_WANT_ACK : 0);
    sa2a_frame_t frame = sa2a_sender_take(sender);
    if (frame.message == NULL) {
        sa2a_message_t *queued = sa2a_flow_last_queued(&sender->flow);
        if (queued != NULL && queued->record.type == SA2A_RECORD_FRAME && !streams(sender)) {
            queued->record.flags |= mark;
            return SA2A_NO_VERDICT;
        }
        if ((frame.message = sa2a_message_create(sender->edge.rank->ctx, NULL, NULL, 0)) == NULL)
            return out_of_memory(sender);
    }
    enqueue_frame(sender, &frame, mark);
    return streams(sender) ? send_published(sender) : retire_if_delivered(sender);
}

void sa2a_sender_abort(sa2a_sender_t *sender, const sa2a_error_t *cause)
{
    if (sender->state == RETIRED)
        return;
    sa2a_frame_t frame = sa2a_sender_take(sender);
    sa2a_sender_drop_frame(sender, &frame);
    if (!sender->flow.ended) {
        sa2a_record_t record;
        fill_record(sender, SA2A_RECORD_ABORT, &record);
        record.ordinal = streams(sender) ? sender->credit.eager_spent : 0;
        sa2a_cause_post(sender->edge.ep, record, cause);
    }
    retire(sender);
}

sa2a_verdict_t sa2a_sender_sent(sa2a_sender_t *sender, uint64_t charge)
{
    sa2a_rank_t *rank = sender->edge.rank;
    sa2a_cache_visit(&sender->senders->cache, sender);
    if (!streams(sender)) {
        sender->unsent -= charge;
        rank->budget.holding -= charge;
    }
    if (sender->flow.spoiled)
        return (sa2a_verdict_t){sa2a_gpu_error(sa2a_context_gpu(rank->ctx))};
    return retire_if_delivered(sender);
}

sa2a_verdict_t sa2a_sender_lose_endpoint(sa2a_sender_t *sender)
{
    if (sender->state == RETIRED)
        return SA2A_NO_VERDICT;

    /* A receiver can have the whole edge, and leave, before the transport reports it sent. */
    const sa2a_flow_t *flow = &sender->flow;
    if (sender->state == ACKNOWLEDGED ||
        (flow->ended && !flow->wants_ack && sa2a_endpoint_has_departed(sender->edge.ep)))
        return retire(sender);
    return (sa2a_verdict_t){sa2a_endpoint_error(sender->edge.ep)};
}

const char *sa2a_sender_handle(sa2a_sender_t *sender, const sa2a_record_t *record,
                               const sa2a_body_t *body, sa2a_verdict_t *verdict_p)
{
    /* A reply to an edge that has ended can still be on its way, even from an earlier round. */
    if (sender->state == RETIRED || record->round != sender->edge.round->number ||
        ((record->flags ^ sender->topology->wire_flags) & SA2A_FLAG_DISCOVER))
        return NULL;

    switch (record->type) {
    case SA2A_RECORD_ACK:
        if (sender->state == FINISHED && sender->flow.ended)
            set_state(sender, ACKNOWLEDGED);
        sa2a_flow_confirm(&sender->flow);
        *verdict_p = retire_if_delivered(sender);
        return NULL;
    case SA2A_RECORD_REFUSE:
        verdict_p->failure = sa2a_cause_decode(sender->edge.rank, body);
        return verdict_p->failure == NULL ? "a refusal with no cause" : NULL;
    default:
        return take_credit(sender, record->ordinal, body, verdict_p);
    }
}

/* ---- Pending work ---- */

/* Returns the reason why the sender lacks credit, or NULL if it does not. */
static const char *remark_on_credit(const sa2a_sender_t *sender)
{
    if (!streams(sender) ||
        (sa2a_list_empty(&sender->credit.backlog) && sender->pressure != BLOCKED))
        return NULL;
    return sender->credit.state == GRANTED ? "it is not extracting" : "it has not opened this edge";
}

void sa2a_sender_name_pending(const sa2a_sender_t *sender, sa2a_clause_t *clause)
{
    if (sender->state != RETIRED && (sender->state != OPEN || remark_on_credit(sender) != NULL))
        sa2a_clause_blame(clause, sender->edge.ep, remark_on_credit(sender));
}

void sa2a_sender_list_pending(const sa2a_sender_t *sender, sa2a_text_t *text)
{
    int peer = sender->edge.peer;
    if (sender->state == RETIRED)
        return;
    if (sender->state == OPEN)
        sa2a_text_add(text,
                      "this rank owes rank %d the rest of its data; chunks flushed: %" PRIu64
                      ", open writers: %u\n",
                      peer, sender->next_ordinal - sa2a_counter_origin, sender->n_writers);
    if (remark_on_credit(sender) != NULL)
        sa2a_text_add(text, "rank %d owes room for more", peer);
    else if (sender->flow.pending > 0)
        sa2a_text_add(text, "rank %d has yet to take what was sent; messages: %u", peer,
                      sender->flow.pending);
    else if (sender->state != OPEN)
        sa2a_text_add(text, "rank %d owes an acknowledgement", peer);
    else
        return;
    sa2a_pending_end_line(text, sender->edge.ep, remark_on_credit(sender));
}
