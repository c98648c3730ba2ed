/* Credit on a streaming edge. The sender has two gates. The first bounds its own memory, and is
 * where inserts get SA2A_AGAIN. The second bounds the receiver's. Both let anything through when
 * the edge is empty, so a chunk of any size passes, and no edge depends on another for room. */
#include "coll/outbox.h"
#include "coll/source.h"

/* ---- The sender ---- */

SA2A_NOINLINE void sa2a_credit_enrol(sa2a_outbox_t *outbox)
{
    const uint64_t origin = sa2a_counter_origin;
    outbox->credit = (sa2a_credit_t){.published = origin, .passed = origin, .extracted = origin};
    sa2a_list_init(&outbox->credit.backlog);
    outbox->ex->coll->n_streaming_out++;
}

SA2A_NOINLINE void sa2a_credit_enqueue(sa2a_outbox_t *outbox, sa2a_message_t *message)
{
    outbox->credit.published += message->charge;
    outbox->ex->coll->uncredited += message->charge;
    sa2a_list_append(&outbox->credit.backlog, &message->node);
}

static void set_control(sa2a_outbox_t *outbox, sa2a_flow_control_t control)
{
    sa2a_exchange_t *ex = outbox->ex;
    bool was_blocked = outbox->control == SA2A_BLOCKED;
    ex->n_blocked -= was_blocked;
    ex->n_unblocked -= outbox->control == SA2A_UNBLOCKED;
    outbox->control = control;
    ex->n_blocked += control == SA2A_BLOCKED;
    ex->n_unblocked += control == SA2A_UNBLOCKED;
    if (was_blocked != (control == SA2A_BLOCKED))
        ex->coll->hooks.stall(ex->coll, !was_blocked);
    if (was_blocked && control != SA2A_BLOCKED)
        ex->coll->hooks.event(ex, SA2A_WRITABLE);
}

static bool has_room(const sa2a_outbox_t *outbox, uint64_t charge)
{
    const sa2a_credit_t *credit = &outbox->credit;
    const sa2a_coll_t *coll = outbox->ex->coll;
    uint64_t outstanding = credit->published - credit->extracted;
    return outstanding == 0 ||
           (outstanding + charge <= sa2a_budget_share(coll, coll->n_streaming_out) &&
            coll->uncredited + charge <= sa2a_budget_pot(coll));
}

SA2A_NOINLINE bool sa2a_credit_admit(sa2a_outbox_t *outbox, uint64_t charge)
{
    sa2a_credit_t *credit = &outbox->credit;
    bool admitted = has_room(outbox, charge);
    if (!admitted) {
        bool first = outbox->control != SA2A_BLOCKED;
        credit->refused_charge = first ? charge : sa2a_min(charge, credit->refused_charge);
        set_control(outbox, SA2A_BLOCKED);
    } else if (outbox->control != SA2A_FLOWING) {
        /* Another thread may have been refused, and has yet to see that there is room. */
        set_control(outbox, outbox->control == SA2A_BLOCKED ? SA2A_UNBLOCKED : SA2A_FLOWING);
    }
    return admitted;
}

/* An empty frame tells the receiver of the edge, so that it can grant credit. */
static bool announce(sa2a_outbox_t *outbox, const sa2a_message_t *first)
{
    sa2a_message_t *message = sa2a_message_create(outbox->link->net, NULL, NULL, 0);
    if (message == NULL)
        return false;
    message->record = first->record;
    message->record.flags = outbox->ex->wire_flags;
    message->record.count = 0;
    outbox->credit.announced = true;
    sa2a_flow_send(&outbox->flow, message);
    return true;
}

/* A frame cannot be extracted without its attachment, so the two are charged together. */
static size_t messages_in_unit(const sa2a_message_t *first, uint64_t *charge_p)
{
    *charge_p = first->charge;
    if ((first->record.flags & SA2A_FLAG_ATTACHED) == 0)
        return 1;
    *charge_p += SA2A_CONTAINER_OF(first->node.next, sa2a_message_t, node)->charge;
    return 2;
}

SA2A_NOINLINE bool sa2a_credit_pump(sa2a_outbox_t *outbox)
{
    sa2a_credit_t *credit = &outbox->credit;
    sa2a_link_t *link = outbox->link;
    while (!sa2a_list_empty(&credit->backlog)) {
        const sa2a_message_t *first = SA2A_LIST_FIRST(&credit->backlog, sa2a_message_t, node);
        uint64_t charge;
        size_t n_messages = messages_in_unit(first, &charge);

        /* An end mark needs no credit. One that is a whole edge draws on the allowance, or a
         * sender could run any number of empty rounds ahead. */
        uint64_t drawn = charge == 0 && !credit->announced ? SA2A_EDGE_CHARGE : charge;
        bool early = drawn > 0 && !credit->granted;
        if (early && link->allowance_used + drawn > SA2A_ALLOWANCE)
            return credit->announced || announce(outbox, first);
        if (charge > 0 && !early && credit->passed != credit->extracted &&
            credit->passed + charge > credit->limit)
            return true;

        link->allowance_used += early ? drawn : 0;
        credit->drawn_early += early ? drawn : 0;
        credit->passed += charge;
        credit->announced = true;
        while (n_messages-- > 0) {
            sa2a_message_t *message = SA2A_LIST_POP(&credit->backlog, sa2a_message_t, node);
            message->record.flags |= early ? SA2A_FLAG_EARLY : 0;
            sa2a_flow_send(&outbox->flow, message);
        }
    }
    return true;
}

bool sa2a_credit_accept(sa2a_outbox_t *outbox, uint64_t extracted, uint64_t limit)
{
    sa2a_credit_t *credit = &outbox->credit;
    if (extracted < credit->extracted || extracted > credit->passed)
        return false;
    outbox->ex->coll->uncredited -= extracted - credit->extracted;
    credit->extracted = extracted;
    credit->limit = limit;
    credit->granted = true;
    if (outbox->control == SA2A_BLOCKED && has_room(outbox, credit->refused_charge))
        set_control(outbox, SA2A_UNBLOCKED);
    return true;
}

SA2A_NOINLINE void sa2a_credit_withdraw(sa2a_outbox_t *outbox)
{
    sa2a_credit_t *credit = &outbox->credit;
    sa2a_coll_t *coll = outbox->ex->coll;
    for (sa2a_message_t *message;
         (message = SA2A_LIST_POP(&credit->backlog, sa2a_message_t, node)) != NULL;)
        sa2a_message_discard(coll->net, message);
    coll->uncredited -= credit->published - credit->extracted;
    coll->n_streaming_out--;
    set_control(outbox, SA2A_FLOWING);
}

/* ---- The receiver ---- */

SA2A_NOINLINE void sa2a_source_grant(sa2a_source_t *source, bool first)
{
    sa2a_coll_t *coll = source->coll;
    coll->promised -= source->promised;
    if (!source->streaming || source->refused) {
        /* Nothing more will be kept, so it needs only the room that it fills. */
        source->promised = sa2a_min(source->promised, source->held);
        coll->promised += source->promised;
        return;
    }

    /* A promise cannot be taken back. A window that is too wide shrinks as it is used. */
    uint64_t spare = sa2a_excess(sa2a_budget_pot(coll), coll->promised);
    uint64_t fair = sa2a_min(sa2a_budget_share(coll, coll->n_streaming_in), spare);
    source->promised = sa2a_max(sa2a_excess(source->limit, source->extracted), fair);
    coll->promised += source->promised;

    /* The sender must hear when the edge is empty, for that is when any chunk may pass. */
    if (!first && source->held > 0 && source->extracted - source->reported < source->promised / 4)
        return;
    source->reported = source->extracted;
    source->limit = source->extracted + source->promised;
    sa2a_record_t record = sa2a_source_reply(source, SA2A_RECORD_CREDIT);
    record.ordinal = source->extracted;
    sa2a_link_post(source->link, &record, &source->limit, sizeof(source->limit), NULL);
}
