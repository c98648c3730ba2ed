#include "coll/receiver.h"

#include "coll/frame.h"

#define MODE_BITS (SA2A_FLAG_STREAMING | SA2A_FLAG_DISCOVER | 0xfU << SA2A_FLAG_ALIGNMENT_SHIFT)

/* How far the edge has come. It ends with an END or an ABORT, or when its endpoint is lost. */
typedef enum state {
    EXPECTED,
    RECEIVING,
    ATTACHING, /* the last frame's attachment must come next */
    ENDED,
    ACKNOWLEDGED /* it has ended, and the sender has been sent the ACK that it asked for */
} state_t;

static const unsigned transitions[] = {[EXPECTED] = 1 << RECEIVING | 1 << ENDED,
                                       [RECEIVING] = 1 << RECEIVING | 1 << ATTACHING | 1 << ENDED |
                                                     1 << ACKNOWLEDGED,
                                       [ATTACHING] = 1 << RECEIVING | 1 << ENDED,
                                       [ENDED] = 0,
                                       [ACKNOWLEDGED] = 0};

/* Whose the edge is. This only moves forward, and the receiver has a round while it is BOUND. */
typedef enum claim { UNCLAIMED, BOUND, ABANDONED } claim_t;

struct sa2a_receiver {
    sa2a_edge_t edge;
    sa2a_receivers_t *receivers;
    state_t state;
    claim_t claim;
    uint16_t flags;        /* those of the edge's first record */
    bool has_window;       /* it counts in the budget's `n_streaming_in` */
    uint64_t round_number; /* the sender's */
    sa2a_error_t *refusal; /* once this is set, whatever arrives is dropped */
    sa2a_receiver_listing_t listing;

    uint64_t next_ordinal;
    sa2a_list_t queue;
    sa2a_batch_t *unattached;
    uint64_t held;
    uint64_t edge_charge; /* what the edge itself counts for, until it is claimed */

    /* These are the totals of a streaming edge, and the size of its window. */
    uint64_t extracted, reported, limit, eager_seen;
    uint64_t promised;
};

static void set_state(sa2a_receiver_t *receiver, state_t state)
{
    SA2A_ASSERT_TRANSITION(transitions, receiver->state, state);
    receiver->state = state;
}

bool sa2a_receiver_has_ended(const sa2a_receiver_t *receiver)
{
    return receiver->state >= ENDED;
}

bool sa2a_receiver_is_whole(const sa2a_receiver_t *receiver)
{
    return sa2a_receiver_has_ended(receiver) && receiver->refusal == NULL;
}

bool sa2a_receiver_is_unexpected(const sa2a_receiver_t *receiver, uint64_t op_id)
{
    return receiver->listing.op_id == op_id && receiver->claim == UNCLAIMED &&
           sa2a_match_is_queued(&receiver->listing.match);
}

static bool sender_streams(const sa2a_receiver_t *receiver)
{
    return receiver->flags & SA2A_FLAG_STREAMING;
}

static sa2a_record_t make_reply(const sa2a_receiver_t *receiver, sa2a_record_type_t type)
{
    return (sa2a_record_t){.type = (uint8_t)type,
                           .flags = receiver->flags & SA2A_FLAG_DISCOVER,
                           .op_id = receiver->listing.op_id,
                           .round = receiver->round_number};
}

/* ---- The budget ---- */

/* Renews the window, and tells the sender if that is due or this is the `first` grant. */
static SA2A_NOINLINE void grant(sa2a_receiver_t *receiver, bool first)
{
    sa2a_budget_t *budget = &receiver->edge.rank->budget;
    budget->promised -= receiver->promised;
    if (!receiver->has_window || receiver->refusal != NULL) {
        /* Nothing more will be kept, so the receiver needs only the room that it fills. */
        receiver->promised = sa2a_min(receiver->promised, receiver->held);
        budget->promised += receiver->promised;
        return;
    }

    /* A grant cannot be taken back, so a window that is too wide shrinks only as it is used. */
    uint64_t spare = sa2a_excess(sa2a_budget_streaming(budget), budget->promised);
    uint64_t fair = sa2a_min(sa2a_budget_share(budget, budget->n_streaming_in), spare);
    receiver->promised = sa2a_max(sa2a_excess(receiver->limit, receiver->extracted), fair);
    budget->promised += receiver->promised;

    /* The sender must hear when the edge is empty, because a chunk of any size may then pass. */
    if (!first && receiver->held > 0 &&
        receiver->extracted - receiver->reported < receiver->promised / 4)
        return;
    receiver->reported = receiver->extracted;
    receiver->limit = receiver->extracted + receiver->promised;
    sa2a_record_t record = make_reply(receiver, SA2A_RECORD_CREDIT);
    record.ordinal = receiver->extracted;
    sa2a_endpoint_post(receiver->edge.ep, &record, &receiver->limit, sizeof(receiver->limit), NULL);
}

static void close_window(sa2a_receiver_t *receiver)
{
    if (!receiver->has_window && receiver->promised == 0)
        return;
    receiver->edge.rank->budget.n_streaming_in -= receiver->has_window;
    receiver->has_window = false;
    grant(receiver, false);
}

/* Stops counting the edge itself, which has found its exchange or is going. */
static void discharge_edge(sa2a_receiver_t *receiver)
{
    if (receiver->edge_charge == 0)
        return;
    if (sender_streams(receiver))
        sa2a_eager_release(receiver->edge.ep, receiver->edge_charge);
    else
        receiver->edge.rank->budget.holding -= receiver->edge_charge;
    receiver->edge_charge = 0;
}

/* Counts an unclaimed holding edge, or an empty streaming one for which eager credits were
 * spent. */
static void charge_edge(sa2a_receiver_t *receiver, const sa2a_record_t *first, size_t len)
{
    if (sender_streams(receiver) ? len > 0 || (first->flags & SA2A_FLAG_EAGER) == 0
                                 : receiver->claim != UNCLAIMED)
        return;
    receiver->edge_charge = SA2A_EDGE_CHARGE;
    receiver->edge.rank->budget.holding += sender_streams(receiver) ? 0 : SA2A_EDGE_CHARGE;
    if (receiver->claim != UNCLAIMED)
        discharge_edge(receiver);
}

/* ---- Batches ---- */

static sa2a_verdict_t enqueue(sa2a_receiver_t *receiver, sa2a_batch_t *batch)
{
    sa2a_budget_t *budget = &receiver->edge.rank->budget;
    uint64_t charge = sa2a_batch_info(batch)->charge;
    sa2a_cache_visit(&receiver->receivers->cache, receiver);
    receiver->held += charge;
    sa2a_gauge_add(&budget->held, charge);
    budget->holding += sender_streams(receiver) ? 0 : charge;
    sa2a_batch_enqueue(batch, &receiver->queue);
    return (sa2a_verdict_t){NULL, SA2A_READABLE | SA2A_ONE_PEER, receiver->edge.peer};
}

static void dequeue(sa2a_receiver_t *receiver, sa2a_batch_t *batch)
{
    sa2a_budget_t *budget = &receiver->edge.rank->budget;
    uint64_t charge = sa2a_batch_info(batch)->charge;
    sa2a_batch_dequeue(batch);
    receiver->held -= charge;
    receiver->extracted += charge;
    sa2a_gauge_sub(&budget->held, charge);
    budget->holding -= sender_streams(receiver) ? 0 : charge;
    if (sa2a_batch_info(batch)->eager)
        sa2a_eager_release(receiver->edge.ep, charge);
}

sa2a_batch_t *sa2a_receiver_peek(sa2a_receiver_t *receiver)
{
    return sa2a_batches_first(&receiver->queue);
}

void sa2a_receiver_extract(sa2a_batch_t *batch)
{
    sa2a_receiver_t *receiver = sa2a_receiver_of(sa2a_batch_info(batch)->edge);
    assert(batch == sa2a_receiver_peek(receiver) &&
           sa2a_batch_info(batch)->placement == SA2A_PLACED);
    sa2a_cache_visit(&receiver->receivers->cache, receiver);
    dequeue(receiver, batch);
    if (sender_streams(receiver))
        grant(receiver, false);
}

static void drop_unattached(sa2a_receiver_t *receiver)
{
    sa2a_batch_t *batch = receiver->unattached;
    if (batch == NULL)
        return;
    receiver->unattached = NULL;
    if (sa2a_batch_info(batch)->eager)
        sa2a_eager_release(receiver->edge.ep, sa2a_batch_info(batch)->charge);
    sa2a_batch_free(batch);
}

static void drop_batches(sa2a_receiver_t *receiver)
{
    drop_unattached(receiver);
    for (sa2a_batch_t *batch; (batch = sa2a_receiver_peek(receiver)) != NULL;) {
        dequeue(receiver, batch);
        sa2a_batch_free(batch);
    }
}

/* ---- A receiver's life ---- */

static sa2a_receiver_t *create(sa2a_receivers_t *receivers, sa2a_endpoint_t *ep, uint64_t op_id)
{
    sa2a_receiver_t *receiver = sa2a_cache_get(&receivers->cache, sizeof(*receiver));
    if (receiver == NULL)
        return NULL;
    memset(receiver, 0, sizeof(*receiver));
    receiver->edge = (sa2a_edge_t){sa2a_endpoint_peer(ep), ep, receivers->rank};
    sa2a_endpoint_hold(ep);
    receiver->receivers = receivers;
    receiver->listing.op_id = op_id;
    receiver->next_ordinal = receiver->extracted = receiver->reported = sa2a_counter_origin;
    sa2a_list_init(&receiver->edge.node);
    sa2a_list_init(&receiver->listing.match.queue);
    sa2a_list_init(&receiver->queue);
    sa2a_list_append(&receivers->all, &receiver->listing.node);
    return receiver;
}

static void destroy(sa2a_receiver_t *receiver)
{
    discharge_edge(receiver);
    if (SA2A_UNLIKELY(receiver->listing.seen))
        sa2a_op_index_remove(&receiver->receivers->index, &receiver->listing.op_id);
    sa2a_list_remove(&receiver->listing.node);
    sa2a_cause_free(receiver->edge.rank, receiver->refusal);
    sa2a_endpoint_release(receiver->edge.ep);
    sa2a_cache_put(&receiver->receivers->cache, receiver);
}

/* Has the next discard look at the receiver again. */
static SA2A_COLD void unsee(sa2a_receiver_t *receiver)
{
    receiver->listing.seen = false;
    sa2a_op_index_remove(&receiver->receivers->index, &receiver->listing.op_id);
    sa2a_list_remove(&receiver->listing.node);
    sa2a_list_append(&receiver->receivers->all, &receiver->listing.node);
}

static sa2a_receiver_t *of_node(sa2a_match_node_t *node)
{
    return node != NULL ? SA2A_CONTAINER_OF(node, sa2a_receiver_t, listing.match) : NULL;
}

/* Notes that no more records will come, and frees the receiver if its exchange has gone. */
static void end_edge(sa2a_receiver_t *receiver, state_t state)
{
    if (receiver->state == EXPECTED)
        sa2a_match_dequeue(receiver->receivers->match, &receiver->listing.match);
    sa2a_match_end(receiver->receivers->match, &receiver->listing.match);
    set_state(receiver, state);
    close_window(receiver);
    if (receiver->claim == ABANDONED)
        destroy(receiver);
}

sa2a_status_t sa2a_receiver_reserve(sa2a_receivers_t *receivers, uint64_t op_id, int peer,
                                    sa2a_receiver_t **receiver_p)
{
    *receiver_p = of_node(sa2a_match_first_queued(receivers->match, op_id, peer));
    if (*receiver_p != NULL && (*receiver_p)->claim == UNCLAIMED)
        return SA2A_OK;
    sa2a_endpoint_t *ep;
    sa2a_status_t status = sa2a_context_endpoint(receivers->rank->ctx, peer, &ep);
    if (status == SA2A_OK && (*receiver_p = create(receivers, ep, op_id)) == NULL)
        return SA2A_FAIL_NO_MEMORY("a source");
    return status;
}

void sa2a_receiver_unreserve(sa2a_receiver_t *receiver)
{
    assert(receiver->claim == UNCLAIMED);
    sa2a_list_remove(&receiver->edge.node);
    if (receiver->state == EXPECTED)
        destroy(receiver);
}

void sa2a_receiver_bind(sa2a_receiver_t *receiver, sa2a_round_t *round)
{
    assert(receiver->claim == UNCLAIMED);
    sa2a_match_t *match = receiver->receivers->match;
    receiver->claim = BOUND;
    receiver->edge.round = round;
    if (receiver->state != EXPECTED) {
        sa2a_match_dequeue(match, &receiver->listing.match);
        discharge_edge(receiver);
        sa2a_batches_join_round(&receiver->queue, round);
    } else if (!sa2a_endpoint_is_down(receiver->edge.ep)) {
        sa2a_match_enqueue(match, &receiver->listing.match, receiver->listing.op_id,
                           receiver->edge.peer);
        sa2a_endpoint_expect(receiver->edge.ep);
    } else {
        sa2a_receiver_refuse(receiver, sa2a_endpoint_error(receiver->edge.ep));
        set_state(receiver, ENDED);
    }
    round->n_arriving += !sa2a_receiver_is_whole(receiver);
    if (sa2a_topology_streams(round->topology) && !sa2a_receiver_has_ended(receiver)) {
        receiver->has_window = true;
        receiver->edge.rank->budget.n_streaming_in++;
    }
}

void sa2a_receiver_refuse(sa2a_receiver_t *receiver, const sa2a_error_t *cause)
{
    if (receiver->refusal != NULL || sa2a_receiver_has_ended(receiver))
        return;
    receiver->refusal = sa2a_cause_keep(receiver->edge.rank, cause);
    drop_unattached(receiver);
    if (receiver->state != EXPECTED)
        sa2a_cause_post(receiver->edge.ep, make_reply(receiver, SA2A_RECORD_REFUSE), cause);
}

/* A receiver that has no exchange yet gives this verdict again when it is reviewed. */
static sa2a_verdict_t fail(sa2a_receiver_t *receiver, const sa2a_error_t *cause)
{
    sa2a_receiver_refuse(receiver, cause);
    return (sa2a_verdict_t){cause};
}

void sa2a_receiver_abandon(sa2a_receiver_t *receiver)
{
    drop_batches(receiver);
    close_window(receiver);
    sa2a_list_remove(&receiver->edge.node);
    receiver->edge.round = NULL;
    receiver->claim = ABANDONED;
    if (sa2a_receiver_has_ended(receiver))
        destroy(receiver);
    else if (receiver->state == EXPECTED)
        unsee(receiver);
}

void sa2a_receiver_disown(sa2a_receiver_t *receiver, const sa2a_error_t *cause)
{
    assert(receiver->claim == UNCLAIMED);
    sa2a_match_dequeue(receiver->receivers->match, &receiver->listing.match);
    sa2a_receiver_refuse(receiver, cause);
    sa2a_receiver_abandon(receiver);
}

static SA2A_COLD sa2a_verdict_t fail_for_mismatch(sa2a_receiver_t *receiver)
{
    sa2a_rank_t *rank = receiver->edge.rank;
    const sa2a_error_t *cause = sa2a_cause_mismatch(&receiver->edge, receiver->flags);

    /* Each end is told that the other is at fault. Even an edge that has ended is dropped. */
    sa2a_error_t told = *cause;
    told.peer = rank->id;
    if (sa2a_receiver_has_ended(receiver)) {
        receiver->refusal = sa2a_cause_keep(rank, &told);
        receiver->edge.round->n_arriving++;
    }
    sa2a_receiver_refuse(receiver, &told);
    drop_batches(receiver);
    return (sa2a_verdict_t){cause};
}

/* Compares the two ends of the edge, as soon as there are both an exchange and a first record. */
static sa2a_verdict_t meet(sa2a_receiver_t *receiver, bool is_ending)
{
    const sa2a_topology_t *topology = receiver->edge.round->topology;
    if (((receiver->flags ^ topology->wire_flags) & SA2A_FLAG_STREAMING) ||
        sa2a_flags_alignment(receiver->flags) < topology->alignment)
        return fail_for_mismatch(receiver);
    if (receiver->has_window && !is_ending)
        grant(receiver, true);
    return SA2A_NO_VERDICT;
}

sa2a_verdict_t sa2a_receiver_review(sa2a_receiver_t *receiver)
{
    assert(receiver->claim == BOUND);
    sa2a_verdict_t verdict = {receiver->refusal};
    if (receiver->state == EXPECTED)
        return verdict;
    if (receiver->refusal == NULL)
        verdict = meet(receiver, false);

    /* If the acknowledgement has not left yet, the round must wait until it has. */
    if (receiver->state == ACKNOWLEDGED) {
        sa2a_record_t record = make_reply(receiver, SA2A_RECORD_ACK);
        sa2a_endpoint_track(receiver->edge.ep, &record, &receiver->edge.round->replies);
    }
    sa2a_batches_start_copies(&receiver->queue);
    verdict.events = sa2a_receiver_peek(receiver) != NULL ? SA2A_READABLE : 0;
    return verdict;
}

/* ---- Records ---- */

sa2a_receiver_t *sa2a_receiver_begin(sa2a_receivers_t *receivers, sa2a_endpoint_t *ep,
                                     const sa2a_record_t *record)
{
    sa2a_match_t *match = receivers->match;
    uint64_t op_id = record->op_id;
    int peer = sa2a_endpoint_peer(ep);
    bool discovered = record->flags & SA2A_FLAG_DISCOVER;
    sa2a_receiver_t *receiver =
        discovered ? NULL : of_node(sa2a_match_first_queued(match, op_id, peer));
    if (receiver != NULL && receiver->state == EXPECTED)
        sa2a_match_dequeue(match, &receiver->listing.match);
    else if ((receiver = create(receivers, ep, op_id)) == NULL)
        return NULL;

    set_state(receiver, RECEIVING);
    receiver->round_number = record->round;
    receiver->flags = record->flags;
    /* Most small edges end with their first record, and nothing will look for them again. */
    if ((record->flags & SA2A_FLAG_END) == 0)
        sa2a_match_begin(match, &receiver->listing.match, op_id, peer);

    if (receiver->refusal != NULL)
        sa2a_cause_post(ep, make_reply(receiver, SA2A_RECORD_REFUSE), receiver->refusal);
    if (receiver->claim != UNCLAIMED || discovered)
        return receiver;
    if (sa2a_match_is_discarded(match, op_id))
        sa2a_receiver_disown(receiver, sa2a_cause_discarded(receivers->rank, op_id));
    else
        sa2a_match_enqueue(match, &receiver->listing.match, op_id, peer);
    return receiver;
}

static const char *check_data(const sa2a_receiver_t *receiver, const sa2a_record_t *record,
                              const sa2a_body_t *body)
{
    unsigned alignment = sa2a_flags_alignment(record->flags);
    bool attachment = record->type == SA2A_RECORD_ATTACHMENT;
    bool attached = record->flags & SA2A_FLAG_ATTACHED;
    if (record->ordinal != receiver->next_ordinal)
        return "chunks out of order";
    if (attachment != (receiver->state == ATTACHING))
        return "a misplaced attachment";
    if (alignment < SA2A_CHUNK_HEADER || alignment > SA2A_MAX_ALIGNMENT ||
        (body->block != NULL && (uintptr_t)body->data % alignment != 0))
        return "a misaligned body";
    if (!attachment && body->block != NULL && body->block->memory == SA2A_MEMORY_DEVICE)
        return "a frame in device memory";
    if ((attachment || attached) && (record->flags & SA2A_FLAG_END))
        return "an end in the middle of a chunk";
    if (attachment)
        return record->count != 0 || body->len == 0 || attached ? "a malformed attachment" : NULL;
    if (body->len % SA2A_CHUNK_HEADER != 0 || record->count > body->len / SA2A_CHUNK_HEADER ||
        (record->count == 0 && (body->len > 0 || attached)))
        return "a frame whose length and count disagree";
    return NULL;
}

static uint64_t charge_with_frame(const sa2a_receiver_t *receiver, size_t len)
{
    const sa2a_batch_t *frame = receiver->unattached;
    return sa2a_charge(len) + (frame != NULL ? sa2a_batch_info(frame)->charge : 0);
}

/* Repeats the sender's second gate. The receiver knows of every grant that the sender does, so it
 * never allows less. An edge that it has reported empty admits a chunk of any size. */
static const char *check_credit(const sa2a_receiver_t *receiver, const sa2a_record_t *record,
                                size_t len, bool first)
{
    bool eager = record->flags & SA2A_FLAG_EAGER;
    uint64_t cost = first && len == 0 ? SA2A_EDGE_CHARGE : sa2a_charge(len);
    if (!sender_streams(receiver))
        return "an eager record on a holding edge";
    if (receiver->unattached != NULL && sa2a_batch_info(receiver->unattached)->eager != eager)
        return "a chunk that is only partly eager";
    if (eager)
        return sa2a_eager_accept(receiver->edge.ep, cost) ? NULL : "data beyond its eager credits";
    if (len == 0 || receiver->refusal != NULL)
        return NULL;

    uint64_t passed = receiver->extracted + receiver->held;
    bool fits = passed == receiver->reported ||
                passed + charge_with_frame(receiver, len) <= receiver->limit;
    return receiver->claim != UNCLAIMED && !first && fits ? NULL : "data beyond its credit";
}

static bool passes_limit(const sa2a_receiver_t *receiver, size_t len)
{
    const sa2a_rank_t *rank = receiver->edge.rank;
    uint64_t charge = charge_with_frame(receiver, len);
    return !sa2a_budget_can_hold(&rank->budget, rank->ctx, charge) && !sender_streams(receiver) &&
           charge + receiver->edge_charge > 0;
}

/* Keeps a body, unless that would pass the memory limit or there is no memory for it. */
static sa2a_verdict_t keep_body(sa2a_receiver_t *receiver, const sa2a_record_t *record,
                                const sa2a_body_t *body)
{
    sa2a_rank_t *rank = receiver->edge.rank;
    if (body->data == NULL && !body->unwanted)
        return fail(receiver, sa2a_cause_no_memory(rank, receiver->listing.op_id));
    if (body->unwanted || passes_limit(receiver, body->len)) {
        sa2a_verdict_t verdict = fail(receiver, sa2a_cause_limit(rank, receiver->listing.op_id));
        if (receiver->claim != BOUND)
            drop_batches(receiver);
        return verdict;
    }

    /* An empty frame makes a batch only to carry an end mark that no queued batch can take. */
    sa2a_batch_t *batch = receiver->unattached;
    if (record->type == SA2A_RECORD_ATTACHMENT)
        batch = sa2a_batch_attach(batch, record, body) ? batch : NULL;
    else if (record->count > 0 ||
             ((record->flags & SA2A_FLAG_END) && !sa2a_batches_mark_last(&receiver->queue)))
        batch = sa2a_batch_create(&receiver->receivers->batches, &receiver->edge, record, body);
    else
        return SA2A_NO_VERDICT;
    if (batch == NULL)
        return fail(receiver, sa2a_cause_no_memory(rank, receiver->listing.op_id));
    receiver->unattached = receiver->state == ATTACHING ? batch : NULL;
    return receiver->state == ATTACHING ? SA2A_NO_VERDICT : enqueue(receiver, batch);
}

/* Handles the end mark of an edge of which nothing was refused. */
static sa2a_verdict_t end_whole(sa2a_receiver_t *receiver, bool wants_ack)
{
    sa2a_round_t *round = receiver->edge.round;
    if (wants_ack) {
        sa2a_record_t ack = make_reply(receiver, SA2A_RECORD_ACK);
        sa2a_endpoint_post(receiver->edge.ep, &ack, NULL, 0,
                           round != NULL ? &round->replies : NULL);
        if (round == NULL)
            sa2a_engine_note_needed(sa2a_context_engine(receiver->edge.rank->ctx));
    }
    if (round != NULL)
        round->n_arriving--;
    int peer = receiver->edge.peer;
    end_edge(receiver, wants_ack ? ACKNOWLEDGED : ENDED);
    return (sa2a_verdict_t){NULL, SA2A_READABLE | SA2A_PROGRESSED | SA2A_ONE_PEER, peer};
}

static sa2a_verdict_t take_data(sa2a_receiver_t *receiver, const sa2a_record_t *record,
                                const sa2a_body_t *body, bool first)
{
    sa2a_endpoint_t *ep = receiver->edge.ep;
    sa2a_verdict_t verdict = SA2A_NO_VERDICT;
    if (first)
        charge_edge(receiver, record, body->len);
    if (first && receiver->claim == BOUND && receiver->refusal == NULL)
        verdict = meet(receiver, record->flags & SA2A_FLAG_END);

    set_state(receiver, record->flags & SA2A_FLAG_ATTACHED ? ATTACHING : RECEIVING);
    receiver->next_ordinal += record->count;
    sa2a_endpoint_counters(ep)->chunks_received += record->count;
    sa2a_endpoint_counters(ep)->bytes_received += body->len;
    if (receiver->refusal == NULL)
        verdict = keep_body(receiver, record, body);
    if (record->flags & SA2A_FLAG_EAGER) {
        receiver->eager_seen += sa2a_charge(body->len);
        if (receiver->refusal != NULL)
            sa2a_eager_release(ep, sa2a_charge(body->len));
    }

    if ((record->flags & SA2A_FLAG_END) && receiver->refusal == NULL)
        return end_whole(receiver, record->flags & SA2A_FLAG_WANT_ACK);
    if (record->flags & SA2A_FLAG_END)
        end_edge(receiver, ENDED);
    return verdict;
}

static SA2A_COLD const char *take_abort(sa2a_receiver_t *receiver, const sa2a_record_t *record,
                                        const sa2a_body_t *body, sa2a_verdict_t *verdict_p)
{
    const sa2a_error_t *cause = sa2a_cause_decode(receiver->edge.rank, body);
    if (cause == NULL)
        return "an abort with no cause";

    /* The sender may have spent eager credits on frames that never left it. */
    uint64_t unsent = sa2a_excess(record->ordinal, receiver->eager_seen);
    if (!sa2a_eager_accept(receiver->edge.ep, unsent))
        return "an abort beyond its eager credits";
    sa2a_eager_release(receiver->edge.ep, unsent);
    *verdict_p = fail(receiver, cause);
    end_edge(receiver, ENDED);
    return NULL;
}

const char *sa2a_receiver_handle(sa2a_receiver_t *receiver, const sa2a_record_t *record,
                                 const sa2a_body_t *body, bool first, sa2a_verdict_t *verdict_p)
{
    if (record->round != receiver->round_number || ((record->flags ^ receiver->flags) & MODE_BITS))
        return "a new edge before the end of the last";
    if (record->type == SA2A_RECORD_ABORT)
        return take_abort(receiver, record, body, verdict_p);

    const char *fault = check_data(receiver, record, body);
    if (fault == NULL && (record->flags & (SA2A_FLAG_STREAMING | SA2A_FLAG_EAGER)))
        fault = check_credit(receiver, record, body->len, first);
    if (fault == NULL)
        *verdict_p = take_data(receiver, record, body, first);
    return fault;
}

/* ---- What befalls many receivers at once ---- */

sa2a_receiver_listing_t *sa2a_receiver_listing(sa2a_receiver_t *receiver)
{
    return &receiver->listing;
}

sa2a_receiver_t *sa2a_receiver_of_listing(sa2a_receiver_listing_t *listing)
{
    return SA2A_CONTAINER_OF(listing, sa2a_receiver_t, listing);
}

void sa2a_receiver_lose_endpoint(sa2a_receiver_t *receiver)
{
    if (sa2a_receiver_has_ended(receiver))
        return;
    sa2a_receiver_refuse(receiver, sa2a_endpoint_error(receiver->edge.ep));
    end_edge(receiver, ENDED);
}

void sa2a_receiver_discard(sa2a_receiver_t *receiver)
{
    const sa2a_receivers_t *receivers = receiver->receivers;
    if (!sa2a_match_is_queued(&receiver->listing.match))
        return;
    if (receiver->claim == UNCLAIMED)
        sa2a_receiver_disown(receiver,
                             sa2a_cause_discarded(receivers->rank, receiver->listing.op_id));
    else if (sa2a_match_find_round(receivers->match, receiver->listing.op_id) == NULL)
        end_edge(receiver, ENDED); /* it only waited to refuse an edge, as the discard will */
    else if (receiver->claim == ABANDONED)
        unsee(receiver);
}

void sa2a_receiver_close(sa2a_receiver_t *receiver)
{
    bool unclaimed = receiver->claim == UNCLAIMED;
    sa2a_match_dequeue(receiver->receivers->match, &receiver->listing.match);
    if (!sa2a_receiver_has_ended(receiver))
        end_edge(receiver, ENDED);
    if (unclaimed)
        sa2a_receiver_abandon(receiver);
}

uint64_t sa2a_receiver_held(const sa2a_receiver_t *receiver, bool *streams_p)
{
    *streams_p = sender_streams(receiver);
    return receiver->held;
}

/* ---- Pending work ---- */

static const char *remark_on_delay(const sa2a_receiver_t *receiver)
{
    if (receiver->state == EXPECTED)
        return "nothing yet: does it list this rank?";
    return receiver->has_window && receiver->held > 0 ? "it streams: extract to make room" : NULL;
}

void sa2a_receiver_name_pending(const sa2a_receiver_t *receiver, sa2a_clause_t *clause)
{
    if (!sa2a_receiver_has_ended(receiver))
        sa2a_clause_blame(clause, receiver->edge.ep,
                          clause->n_ranks == 0 ? remark_on_delay(receiver) : NULL);
}

void sa2a_receiver_list_pending(const sa2a_receiver_t *receiver, sa2a_text_t *text)
{
    if (sa2a_receiver_has_ended(receiver))
        return;
    if (receiver->state == EXPECTED)
        sa2a_text_add(text, "rank %d owes all its data", receiver->edge.peer);
    else
        sa2a_text_add(text,
                      "rank %d owes the rest of its data; chunks arrived: %" PRIu64
                      ", not extracted: %zu",
                      receiver->edge.peer, receiver->next_ordinal - sa2a_counter_origin,
                      sa2a_batches_count_chunks(&receiver->queue));
    sa2a_pending_end_line(text, receiver->edge.ep, remark_on_delay(receiver));
}

const char *sa2a_receiver_remark_on_stray(const sa2a_receiver_t *stray,
                                          const sa2a_topology_t *topology, bool guess)
{
    const sa2a_receiver_t *listed = sa2a_edges_find(&topology->receivers, stray->edge.peer);
    bool silent = listed != NULL && listed->state == EXPECTED;
    if (stray->claim != UNCLAIMED)
        return NULL;
    if (stray->listing.op_id != topology->op_id)
        return guess && silent ? "do the ranks agree on the op id?" : NULL;
    if ((stray->flags ^ topology->wire_flags) & SA2A_FLAG_DISCOVER)
        return "it differs in SA2A_DISCOVER";
    return listed == NULL && !sa2a_topology_discovers(topology) ? "not listed as a source" : NULL;
}
