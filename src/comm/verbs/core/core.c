/* A message may go only when its receiver has a slot posted for it. Each connection starts with a
 * window of credits, and gets them back in the immediate data of the peer's messages, or of an
 * empty one when half a window is owed. The last credit is kept for that, so two full connections
 * cannot wait for each other. */
#include "comm/verbs/core/core.h"

/* A connection that is OPENING, FAILING or CLOSING still owes the host the event for that. */
enum { FREE, OPENING, OPEN, FAILING, FAILED, CLOSING };

/* The immediate data holds a length, which completions lack, then credits and a sequence number. */
enum { LEN_MASK = 0xffff, CREDITS_SHIFT = 16, SEQ_SHIFT = 24 };

_Static_assert(SA2A_CORE_SEND_DEPTH <= 32, "a connection keeps one bit for each request");
_Static_assert(SA2A_CORE_WINDOW <= UINT8_MAX, "credits travel in one byte");

static void make_ready(sa2a_core_t *core, uint32_t id)
{
    if (core->conns[id].is_ready)
        return;
    core->conns[id].is_ready = true;
    core->ready[core->ready_tail++ % SA2A_CORE_MAX_CONNS] = (uint16_t)id;
}

static void fail(sa2a_core_t *core, uint32_t id, sa2a_core_fault_t fault, uint32_t code)
{
    if (id >= SA2A_CORE_MAX_CONNS ||
        (core->conns[id].state != OPENING && core->conns[id].state != OPEN))
        return;
    core->conns[id].state = FAILING;
    core->conns[id].fault = fault;
    core->conns[id].fault_code = code;
    make_ready(core, id);
}

static void emit(sa2a_core_t *core, sa2a_core_rings_t *rings, sa2a_core_event_type_t type,
                 uint32_t id, uint32_t value, uint32_t extra)
{
    rings->events[core->n_events++ % SA2A_CORE_RING_ENTRIES] =
        (sa2a_core_event_t){type, id, value, extra};
}

static sa2a_ref_t advance(const sa2a_ref_t *ref, uint32_t bytes)
{
    return (sa2a_ref_t){.address = ref->address + bytes, .key = ref->key};
}

/* Posts a slot for the connection `id`. The slot's memory may belong to another connection. */
static void post_slot(sa2a_core_t *core, uint32_t id, uint32_t slot)
{
    sa2a_ref_t place = advance(&core->conns[slot / SA2A_CORE_WINDOW].slots,
                               slot % SA2A_CORE_WINDOW * SA2A_CORE_SLOT_BYTES);
    uint32_t code = sa2a_platform_post_receive(core, slot, &place);
    if (code != 0)
        fail(core, id, SA2A_CORE_FAULT_POST, code);
}

static void recycle_slot(sa2a_core_t *core, uint32_t id, uint32_t slot)
{
    post_slot(core, id, slot);
    if (id < SA2A_CORE_MAX_CONNS && core->conns[id].state == OPEN &&
        ++core->conns[id].credits_owed >= SA2A_CORE_WINDOW / 2)
        make_ready(core, id);
}

/* ---- Commands ---- */

static void open_conn(sa2a_core_t *core, uint32_t id, const sa2a_ref_t *slots)
{
    sa2a_core_conn_t *conn = &core->conns[id];
    conn->state = OPENING;
    conn->next_seq_out = conn->next_seq_in = 0;
    conn->credits = conn->peer_credits = SA2A_CORE_WINDOW;
    conn->credits_owed = 0;
    conn->n_requests = conn->ends_chain = conn->ends_transfer = 0;
    conn->n_taken = conn->n_posted = conn->offset = 0;
    if (conn->slots_posted)
        return;
    conn->slots_posted = true;
    conn->slots = *slots;
    for (uint32_t i = 0; i < SA2A_CORE_WINDOW; i++)
        post_slot(core, id, id * SA2A_CORE_WINDOW + i);
}

static bool can_queue(const sa2a_core_conn_t *conn, const sa2a_core_command_t *transfer)
{
    if (transfer->op == SA2A_CORE_SEND &&
        (transfer->len == 0 || transfer->len > SA2A_CORE_SLOT_BYTES))
        return false;
    return conn->n_taken - conn->n_posted < SA2A_CORE_BACKLOG;
}

static void execute(sa2a_core_t *core, const sa2a_core_command_t *command)
{
    uint32_t id = command->conn;
    sa2a_core_conn_t *conn = &core->conns[id];
    if (command->op == SA2A_CORE_RELEASE) {
        recycle_slot(core, id, (uint32_t)command->operand);
        return;
    }
    if (command->op == SA2A_CORE_OPEN && conn->state == FREE)
        open_conn(core, id, &command->local);
    else if (command->op == SA2A_CORE_CLOSE)
        conn->state = CLOSING;
    else if (command->op < SA2A_CORE_OPEN && can_queue(conn, command))
        conn->backlog[conn->n_taken++ % SA2A_CORE_BACKLOG] = *command;
    else
        fail(core, id, SA2A_CORE_FAULT_HOST, command->op);
    make_ready(core, id);
}

/* ---- Completions ---- */

static void chain_finished(sa2a_core_t *core, sa2a_core_rings_t *rings, uint32_t id)
{
    sa2a_core_conn_t *conn = &core->conns[id];
    uint32_t n_transfers = 0;
    for (bool ended = false; !ended && conn->n_requests > 0; conn->n_requests--) {
        ended = conn->ends_chain & 1;
        n_transfers += conn->ends_transfer & 1;
        conn->ends_chain >>= 1;
        conn->ends_transfer >>= 1;
    }
    if (n_transfers > 0)
        emit(core, rings, SA2A_CORE_DONE, id, n_transfers, 0);
    make_ready(core, id);
}

/* Returns the length of the message for the host: 0 if it only brings credits, or is at fault. */
static uint32_t accept_message(sa2a_core_t *core, uint32_t id, uint32_t immediate)
{
    sa2a_core_conn_t *conn = &core->conns[id];
    uint32_t len = immediate & LEN_MASK;
    uint32_t credits = (uint8_t)(immediate >> CREDITS_SHIFT);
    if (immediate >> SEQ_SHIFT != conn->next_seq_in || len > SA2A_CORE_SLOT_BYTES ||
        conn->peer_credits == 0 || conn->credits + credits > SA2A_CORE_WINDOW) {
        fail(core, id, SA2A_CORE_FAULT_PEER, immediate);
        return 0;
    }
    conn->next_seq_in++;
    conn->peer_credits--;
    conn->credits += credits;
    if (credits > 0)
        make_ready(core, id);
    return len;
}

/* Emits one event at most. */
static void complete(sa2a_core_t *core, sa2a_core_rings_t *rings,
                     const sa2a_core_completion_t *completion)
{
    uint32_t id = completion->conn;
    if (completion->failed)
        fail(core, id, SA2A_CORE_FAULT_COMPLETION, completion->code);
    bool open = id < SA2A_CORE_MAX_CONNS && core->conns[id].state == OPEN;
    if (!completion->is_receive) {
        if (open)
            chain_finished(core, rings, id);
        return;
    }
    uint32_t len = open ? accept_message(core, id, completion->immediate) : 0;
    if (len > 0)
        emit(core, rings, SA2A_CORE_RECEIVED, id, completion->slot, len);
    else
        recycle_slot(core, id, completion->slot);
}

/* ---- Posting ---- */

static bool transfer_ready(const sa2a_core_conn_t *conn)
{
    return conn->n_posted != conn->n_taken &&
           (conn->backlog[conn->n_posted % SA2A_CORE_BACKLOG].op != SA2A_CORE_SEND ||
            conn->credits > 1);
}

static bool can_post(const sa2a_core_conn_t *conn)
{
    bool credits_due = conn->credits_owed >= SA2A_CORE_WINDOW / 2 && conn->credits > 0;
    return conn->n_requests < SA2A_CORE_SEND_DEPTH && (credits_due || transfer_ready(conn));
}

/* Spends a credit on a message, and returns its immediate data. */
static uint32_t spend_credit(sa2a_core_conn_t *conn, uint32_t len)
{
    uint32_t credits = conn->credits_owed;
    conn->credits--;
    conn->credits_owed = 0;
    conn->peer_credits += credits;
    return len | credits << CREDITS_SHIFT | (uint32_t)conn->next_seq_out++ << SEQ_SHIFT;
}

/* Describes as much of the next transfer as one request can carry. */
static void next_fragment(sa2a_core_conn_t *conn, uint32_t max_message,
                          sa2a_core_request_t *request)
{
    const sa2a_core_command_t *transfer = &conn->backlog[conn->n_posted % SA2A_CORE_BACKLOG];
    uint32_t len = transfer->op == SA2A_CORE_FETCH_ADD ? sizeof(uint64_t) : transfer->len;
    uint32_t left = len - conn->offset;
    request->op = transfer->op;
    request->len = left < max_message ? left : max_message;
    request->operand = transfer->operand;
    request->local = advance(&transfer->local, conn->offset);
    request->remote = advance(&transfer->remote, conn->offset);

    conn->offset += request->len;
    if (conn->offset == len) {
        conn->offset = 0;
        conn->n_posted++;
        conn->ends_transfer |= UINT32_C(1) << conn->n_requests;
    }
}

static void next_request(sa2a_core_conn_t *conn, uint32_t max_message, sa2a_core_request_t *request)
{
    if (transfer_ready(conn)) {
        next_fragment(conn, max_message, request);
    } else {
        request->op = SA2A_CORE_SEND;
        request->len = 0;
        request->local = request->remote = conn->slots;
    }
    if (request->op == SA2A_CORE_SEND)
        request->operand = spend_credit(conn, request->len);
    conn->n_requests++;
}

static void post_chain(sa2a_core_t *core, uint32_t id)
{
    sa2a_core_conn_t *conn = &core->conns[id];
    bool more = can_post(conn);
    for (uint32_t length = 1; more; length++) {
        sa2a_core_request_t request;
        next_request(conn, core->max_message, &request);
        more = length < SA2A_CORE_CHAIN_MAX && can_post(conn);
        request.ends_chain = !more;
        conn->ends_chain |= (uint32_t)request.ends_chain << (conn->n_requests - 1);
        uint32_t code = sa2a_platform_post(core, id, &request);
        if (code != 0) {
            fail(core, id, SA2A_CORE_FAULT_POST, code);
            return;
        }
    }
    if (can_post(conn))
        make_ready(core, id);
}

/* Serves the first connection in the ready queue, and emits one event at most. */
static void serve(sa2a_core_t *core, sa2a_core_rings_t *rings, bool drained)
{
    uint32_t id = core->ready[core->ready_head++ % SA2A_CORE_MAX_CONNS];
    sa2a_core_conn_t *conn = &core->conns[id];
    conn->is_ready = false;
    if (conn->state == OPENING) {
        conn->state = OPEN;
        emit(core, rings, SA2A_CORE_OPENED, id, 0, 0);
    }
    if (conn->state == OPEN) {
        post_chain(core, id);
    } else if (conn->state == FAILING) {
        conn->state = FAILED;
        emit(core, rings, SA2A_CORE_FAILED, id, conn->fault, conn->fault_code);
    } else if (conn->state == CLOSING && drained) {
        conn->state = FREE;
        emit(core, rings, SA2A_CORE_CLOSED, id, 0, 0);
    } else if (conn->state == CLOSING) {
        /* Destroying a queue pair can discard its completions, which would lose their slots. */
        make_ready(core, id);
    }
}

/* ---- A step ---- */

static void publish(sa2a_core_t *core, sa2a_core_rings_t *rings)
{
    if (sa2a_load_acquire(&rings->core.commands) == core->n_commands &&
        sa2a_load_acquire(&rings->core.events) == core->n_events)
        return;
    sa2a_platform_write_back(); /* The events go before the index that publishes them. */
    sa2a_store_release(&rings->core.commands, core->n_commands);
    sa2a_store_release(&rings->core.events, core->n_events);
    sa2a_platform_write_back(); /* The indexes go before the next refresh drops them. */
}

bool sa2a_core_step(sa2a_core_t *core, sa2a_core_rings_t *rings, uint32_t budget)
{
    sa2a_platform_refresh(); /* The indexes are read after the wake-up. */
    uint32_t command_limit = sa2a_load_acquire(&rings->host.commands);
    core->event_limit = sa2a_load_acquire(&rings->host.events) + SA2A_CORE_RING_ENTRIES;
    if (core->n_commands != command_limit)
        sa2a_platform_refresh(); /* The commands are read after their index. */

    uint32_t n_executed = 0;
    for (; n_executed < budget && core->n_commands != command_limit; n_executed++)
        execute(core, &rings->commands[core->n_commands++ % SA2A_CORE_RING_ENTRIES]);

    uint32_t n_reaped = 0;
    bool drained = false;
    while (n_reaped < budget && sa2a_core_can_emit(core) && !drained) {
        sa2a_core_completion_t completion;
        drained = !sa2a_platform_poll(core, &completion);
        if (!drained) {
            complete(core, rings, &completion);
            n_reaped++;
        }
    }

    uint32_t n_served = 0;
    for (; n_served < budget && sa2a_core_can_emit(core) && core->ready_head != core->ready_tail;
         n_served++)
        serve(core, rings, drained);

    publish(core, rings);
    return n_executed + n_reaped + n_served > 0;
}
