#include "coll/source.h"

#include "util/error.h"

#include <inttypes.h>

#define ALIGNMENT_BITS (0xfU << SA2A_FLAG_ALIGNMENT_SHIFT)
#define MODE_BITS (SA2A_FLAG_STREAMING | SA2A_FLAG_DISCOVER | ALIGNMENT_BITS)

sa2a_record_t sa2a_source_reply(const sa2a_source_t *source, sa2a_record_type_t type)
{
    return (sa2a_record_t){.type = (uint8_t)type,
                           .flags = source->flags & SA2A_FLAG_DISCOVER,
                           .op_id = source->op_id,
                           .round = source->round};
}

SA2A_COLD void sa2a_source_refuse(sa2a_source_t *source, const sa2a_error_t *cause)
{
    if (source->refused || source->state == SA2A_SOURCE_ENDED)
        return;
    source->refused = true;
    source->cause = sa2a_cause_keep(source->coll, cause);
    sa2a_source_drop_unattached(source);
    if (source->state != SA2A_SOURCE_EXPECTED) {
        sa2a_record_t record = sa2a_source_reply(source, SA2A_RECORD_REFUSE);
        sa2a_cause_post(source->link, &record, cause);
    }
}

SA2A_COLD void sa2a_source_fail(sa2a_source_t *source, const sa2a_error_t *cause)
{
    sa2a_source_refuse(source, cause);
    if (source->ex != NULL)
        sa2a_exchange_fail(source->ex, cause);
}

static SA2A_COLD void fail_for_memory(sa2a_source_t *source)
{
    sa2a_error_t cause;
    sa2a_describe_no_memory(source->coll, source->op_id, &cause);
    sa2a_source_fail(source, &cause);
}

static const char *mode_name(uint16_t flags)
{
    return flags & SA2A_FLAG_STREAMING ? "streaming" : "holding";
}

static SA2A_COLD void fail_for_mismatch(sa2a_source_t *source)
{
    sa2a_exchange_t *ex = source->ex;
    int rank = ex->coll->net->rank;
    sa2a_error_t cause;
    if ((source->flags ^ ex->wire_flags) & SA2A_FLAG_STREAMING)
        sa2a_error_set(&cause, SA2A_ERR_MISMATCH, source->peer,
                       "the modes of exchange %" PRIu64 " differ: rank %d is %s and rank %d is %s",
                       ex->op_id, source->peer, mode_name(source->flags), rank,
                       mode_name(ex->wire_flags));
    else
        sa2a_error_set(&cause, SA2A_ERR_MISMATCH, source->peer,
                       "in exchange %" PRIu64 ", rank %d needs alignment %u and rank %d gives %u",
                       ex->op_id, rank, ex->alignment, source->peer,
                       sa2a_flags_alignment(source->flags));

    /* Each end is told that the other is at fault. What came in the wrong form is dropped. */
    sa2a_error_t told = cause;
    told.peer = rank;
    sa2a_source_refuse(source, &told);
    source->refused = true;
    ex->n_arriving++;
    sa2a_source_drop_batches(source);
    sa2a_exchange_fail(ex, &cause);
}

/* Called once a source has both its exchange and its first record. */
static void meet(sa2a_source_t *source)
{
    const sa2a_exchange_t *ex = source->ex;
    if (((source->flags ^ ex->wire_flags) & SA2A_FLAG_STREAMING) ||
        sa2a_flags_alignment(source->flags) < ex->alignment)
        fail_for_mismatch(source);
    else if (source->streaming)
        sa2a_source_grant(source, true);
}

static void acknowledge(sa2a_source_t *source)
{
    sa2a_record_t record = sa2a_source_reply(source, SA2A_RECORD_ACK);
    sa2a_link_post(source->link, &record, NULL, 0,
                   source->ex != NULL ? &source->ex->replies : NULL);
    source->acked = true;
}

void sa2a_sources_review(sa2a_exchange_t *ex)
{
    SA2A_LIST_FOREACH (sa2a_source_t, source, &ex->sources, node) {
        if (source->refused)
            sa2a_exchange_fail(ex, source->cause);
        else if (source->state != SA2A_SOURCE_EXPECTED)
            meet(source);

        /* If its acknowledgement has not left, the exchange must wait for that. */
        if (source->acked) {
            sa2a_record_t record = sa2a_source_reply(source, SA2A_RECORD_ACK);
            sa2a_link_tally(source->link, &record, &ex->replies);
        }
    }
    SA2A_LIST_FOREACH (sa2a_batch_t, batch, &ex->batches, exchange_node) {
        if (batch->misplaced)
            sa2a_batch_try_placing(batch);
    }
    if (!sa2a_list_empty(&ex->batches))
        ex->coll->hooks.event(ex, SA2A_READABLE);
}

void sa2a_source_discharge(sa2a_source_t *source)
{
    if (source->edge_charge == 0)
        return;
    if (source->flags & SA2A_FLAG_STREAMING)
        sa2a_budget_refund(source->link, source->edge_charge);
    else
        source->coll->holding -= source->edge_charge;
    source->edge_charge = 0;
}

/* Called with an edge's first record. */
static void charge_edge(sa2a_source_t *source, const sa2a_record_t *record, size_t len)
{
    bool holding = sa2a_source_is_holding(source);
    if (holding ? source->claimed : len > 0 || (record->flags & SA2A_FLAG_EARLY) == 0)
        return;
    source->edge_charge = SA2A_EDGE_CHARGE;
    source->coll->holding += holding ? source->edge_charge : 0;
    if (source->claimed)
        sa2a_source_discharge(source);
}

/* Counts a body against the limit. False if the source has failed on it. */
static bool admit(sa2a_source_t *source, const sa2a_body_t *body)
{
    uint64_t charge =
        sa2a_charge(body->len) + (source->unattached ? source->unattached->charge : 0);
    bool holding = sa2a_source_is_holding(source);
    if (body->data == NULL && !body->unwanted) {
        fail_for_memory(source);
    } else if (body->unwanted || (holding && charge + source->edge_charge > 0 &&
                                  !sa2a_budget_can_hold(source->coll, charge))) {
        sa2a_error_t cause;
        sa2a_describe_limit(source->coll, source->op_id, &cause);
        sa2a_source_fail(source, &cause);
        if (source->ex == NULL)
            sa2a_source_drop_batches(source);
    }
    return !source->refused;
}

/* Returns whether the body was kept. */
static bool take_frame(sa2a_source_t *source, const sa2a_record_t *record, const sa2a_body_t *body)
{
    bool last = record->flags & SA2A_FLAG_END;
    sa2a_batch_t *previous = SA2A_LIST_LAST(&source->batches, sa2a_batch_t, source_node);
    if (record->count == 0 && (!last || previous != NULL)) {
        if (last)
            previous->last = true;
        return true;
    }

    sa2a_batch_t *batch = sa2a_batch_create(source, record, body);
    if (batch == NULL)
        fail_for_memory(source);
    else if (record->flags & SA2A_FLAG_ATTACHED)
        source->unattached = batch;
    else
        sa2a_batch_queue(batch);
    return batch != NULL;
}

static SA2A_NOINLINE bool take_attachment(sa2a_source_t *source, const sa2a_record_t *record,
                                          const sa2a_body_t *body)
{
    sa2a_batch_t *batch = source->unattached;
    if (!sa2a_batch_attach(batch, record, body)) {
        fail_for_memory(source);
        return false;
    }
    source->unattached = NULL;
    sa2a_batch_queue(batch);
    return true;
}

static const char *check_data(const sa2a_source_t *source, const sa2a_record_t *record,
                              const sa2a_body_t *body)
{
    unsigned alignment = sa2a_flags_alignment(record->flags);
    bool attachment = record->type == SA2A_RECORD_ATTACHMENT;
    bool attached = record->flags & SA2A_FLAG_ATTACHED;
    if (record->ordinal != source->next_ordinal)
        return "chunks out of order";
    if (attachment != (source->state == SA2A_SOURCE_ATTACHING))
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

/* The receiver's side of sa2a_credit_pump(). It knows of every grant and refund that the sender
 * does, so it never allows less. An edge that it has said is empty admits a chunk of any size. */
static const char *check_credit(const sa2a_source_t *source, const sa2a_record_t *record,
                                size_t len, bool first)
{
    uint64_t charge = sa2a_charge(len);
    bool early = record->flags & SA2A_FLAG_EARLY;
    if (sa2a_source_is_holding(source))
        return "an early record on a holding edge";
    if (source->unattached != NULL && source->unattached->early != early)
        return "a chunk that is only partly early";
    if (early)
        return sa2a_budget_lend(source->link, first && len == 0 ? SA2A_EDGE_CHARGE : charge)
                   ? NULL
                   : "data beyond its allowance";
    if (charge == 0 || source->refused)
        return NULL;

    uint64_t passed = source->extracted + source->held;
    charge += source->unattached != NULL ? source->unattached->charge : 0;
    bool granted = source->claimed && !first;
    return granted && (passed == source->reported || passed + charge <= source->limit)
               ? NULL
               : "data beyond its credit";
}

static void receive_data(sa2a_source_t *source, const sa2a_record_t *record,
                         const sa2a_body_t *body)
{
    bool attachment = record->type == SA2A_RECORD_ATTACHMENT;
    source->next_ordinal += record->count;
    source->state =
        record->flags & SA2A_FLAG_ATTACHED ? SA2A_SOURCE_ATTACHING : SA2A_SOURCE_RECEIVING;
    source->link->counters.chunks_received += record->count;
    source->link->counters.bytes_received += body->len;

    bool kept =
        !source->refused && admit(source, body) &&
        (attachment ? take_attachment(source, record, body) : take_frame(source, record, body));
    if (record->flags & SA2A_FLAG_EARLY) {
        source->seen_early += sa2a_charge(body->len);
        if (!kept)
            sa2a_budget_refund(source->link, sa2a_charge(body->len));
    }
    if ((record->flags & SA2A_FLAG_END) == 0)
        return;

    sa2a_exchange_t *ex = source->refused ? NULL : source->ex;
    if (!source->refused && (record->flags & SA2A_FLAG_WANT_ACK))
        acknowledge(source);
    sa2a_source_end(source);
    if (ex != NULL) {
        ex->n_arriving--;
        if (record->count == 0) /* or its batch has said so */
            ex->coll->hooks.event(ex, SA2A_READABLE);
        sa2a_exchange_advance(ex);
    }
}

static SA2A_COLD const char *receive_abort(sa2a_source_t *source, const sa2a_record_t *record,
                                           const sa2a_body_t *body)
{
    sa2a_error_t cause;
    if (!sa2a_cause_decode(source->coll->net, body, &cause))
        return "an abort with no cause";
    /* Some of what the sender drew on the allowance may never have left it. */
    uint64_t unsent = sa2a_excess(record->ordinal, source->seen_early);
    if (!sa2a_budget_lend(source->link, unsent))
        return "an abort beyond its allowance";
    sa2a_budget_refund(source->link, unsent);
    sa2a_source_fail(source, &cause);
    sa2a_source_end(source);
    return NULL;
}

const char *sa2a_source_receive(sa2a_coll_t *coll, sa2a_link_t *link, const sa2a_record_t *record,
                                const sa2a_body_t *body)
{
    sa2a_source_t *source = SA2A_TABLE_FIND(&coll->arriving, record->op_id, (uint64_t)link->peer,
                                            sa2a_source_t, arriving_entry);
    bool first = source == NULL;
    if (first && (source = sa2a_source_begin(coll, link, record)) == NULL) {
        sa2a_link_condemn(link, SA2A_ERR_NO_MEMORY,
                          "rank %d has no memory for an edge from rank %d", coll->net->rank,
                          link->peer);
        return NULL;
    }
    if (record->round != source->round || ((record->flags ^ source->flags) & MODE_BITS))
        return "a new edge before the end of the last";
    if (record->type == SA2A_RECORD_ABORT)
        return receive_abort(source, record, body);

    const char *fault = check_data(source, record, body);
    if (fault == NULL && (record->flags & (SA2A_FLAG_STREAMING | SA2A_FLAG_EARLY)))
        fault = check_credit(source, record, body->len, first);
    if (fault != NULL)
        return fault;
    if (first)
        charge_edge(source, record, body->len);
    if (first && source->ex != NULL && !source->refused)
        meet(source);
    receive_data(source, record, body);
    return NULL;
}
