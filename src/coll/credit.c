/* A streaming sender's two gates. The first bounds its own memory, and is where inserts get
 * SA2A_AGAIN. The second bounds the receiver's. Both let anything through when the edge is empty,
 * so a chunk of any size passes, and no edge depends on another for room. */
#include "coll/outbox.h"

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
    const sa2a_coll_t *coll = outbox->ex->coll;
    uint64_t outstanding = outbox->published - outbox->extracted;
    return outstanding == 0 ||
           (outstanding + charge <= sa2a_budget_share(coll, coll->n_streaming_out) &&
            coll->uncredited + charge <= sa2a_budget_pot(coll));
}

bool sa2a_credit_admit(sa2a_outbox_t *outbox, uint64_t charge)
{
    bool admitted = has_room(outbox, charge);
    if (!admitted) {
        bool first = outbox->control != SA2A_BLOCKED;
        outbox->refused_charge = first ? charge : sa2a_min(charge, outbox->refused_charge);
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
    outbox->announced = true;
    sa2a_flow_send(outbox->flow, message);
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

bool sa2a_credit_pump(sa2a_outbox_t *outbox)
{
    sa2a_link_t *link = outbox->link;
    while (!sa2a_list_empty(&outbox->backlog)) {
        const sa2a_message_t *first = SA2A_LIST_FIRST(&outbox->backlog, sa2a_message_t, node);
        uint64_t charge;
        size_t n_messages = messages_in_unit(first, &charge);

        /* An end mark needs no credit. One that is a whole edge draws on the allowance, or a
         * sender could run any number of empty rounds ahead. */
        uint64_t drawn = charge == 0 && !outbox->announced ? SA2A_EDGE_CHARGE : charge;
        bool early = drawn > 0 && !outbox->granted;
        if (early && link->allowance_used + drawn > SA2A_ALLOWANCE)
            return outbox->announced || announce(outbox, first);
        if (charge > 0 && !early && outbox->passed != outbox->extracted &&
            outbox->passed + charge > outbox->limit)
            return true;

        link->allowance_used += early ? drawn : 0;
        outbox->drawn_early += early ? drawn : 0;
        outbox->passed += charge;
        outbox->announced = true;
        while (n_messages-- > 0) {
            sa2a_message_t *message = SA2A_LIST_POP(&outbox->backlog, sa2a_message_t, node);
            message->record.flags |= early ? SA2A_FLAG_EARLY : 0;
            sa2a_flow_send(outbox->flow, message);
        }
    }
    return true;
}

bool sa2a_credit_accept(sa2a_outbox_t *outbox, uint64_t extracted, uint64_t limit)
{
    if (extracted < outbox->extracted || extracted > outbox->passed)
        return false;
    outbox->ex->coll->uncredited -= extracted - outbox->extracted;
    outbox->extracted = extracted;
    outbox->limit = limit;
    outbox->granted = true;
    if (outbox->control == SA2A_BLOCKED && has_room(outbox, outbox->refused_charge))
        set_control(outbox, SA2A_UNBLOCKED);
    return true;
}

void sa2a_credit_withdraw(sa2a_outbox_t *outbox)
{
    sa2a_coll_t *coll = outbox->ex->coll;
    for (sa2a_message_t *message;
         (message = SA2A_LIST_POP(&outbox->backlog, sa2a_message_t, node)) != NULL;)
        sa2a_message_discard(coll->net, message);
    coll->uncredited -= outbox->published - outbox->extracted;
    coll->n_streaming_out--;
    set_control(outbox, SA2A_FLOWING);
}
