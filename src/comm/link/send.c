/* An endpoint's sending side. It turns the messages that wait into packets, as the transport has
 * room. */
#include "comm/gpu/gpu.h"
#include "comm/link/link.h"

#include <string.h>

/* These bound what the transport holds, and so how long a control record can have to wait. */
#define FRAGMENT_BYTES (1 * SA2A_MIB)
#define WINDOW_BYTES (4 * SA2A_MIB)
enum { WINDOW_PACKETS = 64, CONTROL_PACKETS = 2 * WINDOW_PACKETS };

/* A longer body is not worth sending inside the call, and one of this length is a single fragment.
 */
#define SEND_NOW_MAX (64 * SA2A_KIB)

/* Every fragment carries these flags, which the receiver needs in order to allocate for the
 * body. */
enum { FRAGMENT_FLAGS = SA2A_FLAG_STREAMING | SA2A_FLAG_FROM_PINNED | SA2A_FLAG_FROM_DEVICE };

/* What a transport has taken can still be lost if this process ends, or can wait in the transport's
 * buffer for another poll. So past these amounts, the end of an edge asks for an acknowledgement.
 * The second is what a socket surely holds, and applies where no progress thread makes that
 * poll. */
#define UNCONFIRMED_MAX (256 * SA2A_KIB)
#define UNCONFIRMED_MAX_UNPOLLED (16 * SA2A_KIB)

void sa2a_tx_init(sa2a_tx_t *tx)
{
    *tx = (sa2a_tx_t){.next_seq = sa2a_counter_origin};
    sa2a_list_init(&tx->control);
    sa2a_list_init(&tx->control_in_flight);
    sa2a_list_init(&tx->flows);
    sa2a_list_init(&tx->waiting_flows);
    sa2a_list_init(&tx->packets);
}

void sa2a_flow_confirm(const sa2a_flow_t *flow)
{
    sa2a_endpoint_t *ep = flow->ep;
    ep->tx.confirmed_bytes = sa2a_max(ep->tx.confirmed_bytes, flow->network_bytes_at_end);
}

bool sa2a_tx_is_busy(const sa2a_tx_t *tx)
{
    return tx->packets_in_flight > 0 || !sa2a_list_empty(&tx->control) ||
           !sa2a_list_empty(&tx->flows) || !sa2a_list_empty(&tx->waiting_flows);
}

void sa2a_tx_resume_flows(sa2a_endpoint_t *ep)
{
    SA2A_LIST_FOREACH (sa2a_flow_t, flow, &ep->tx.waiting_flows, node) {
        sa2a_list_remove(&flow->node);
        sa2a_list_append(&ep->tx.flows, &flow->node);
        sa2a_endpoint_wake(ep);
    }
}

/* ---- Packets ---- */

static void retire_packet(sa2a_packet_t *packet, bool lost)
{
    sa2a_endpoint_t *ep = packet->ep;
    sa2a_message_t *message = packet->message;
    sa2a_list_remove(&packet->ep_node);
    ep->tx.packets_in_flight--;
    ep->tx.bytes_in_flight -= packet->payload_len;
    if (packet->slab != NULL)
        packet->slab->n_transfers_ended++;
    sa2a_packet_release(packet);
    if (message != NULL)
        sa2a_message_unref(ep->ctx, message, lost);
}

/* The peer handles records in order, so a packet counts as sent only when all before it do. An
 * earlier payload may still need this rank to make progress. */
static void finish_packet(sa2a_packet_t *packet, bool lost)
{
    sa2a_list_t *packets = &packet->ep->tx.packets;
    packet->finished = true;
    packet->lost = lost;
    if (sa2a_list_empty(&packet->ep_node))
        retire_packet(packet, lost);
    while ((packet = SA2A_LIST_FIRST(packets, sa2a_packet_t, ep_node)) != NULL && packet->finished)
        retire_packet(packet, packet->lost);
}

SA2A_COLD void sa2a_tx_drop_all(sa2a_endpoint_t *ep)
{
    /* Finished packets that wait for earlier ones count as lost, since those may never finish. */
    for (sa2a_packet_t *packet;
         (packet = SA2A_LIST_POP(&ep->tx.packets, sa2a_packet_t, ep_node)) != NULL;) {
        if (packet->finished)
            retire_packet(packet, true);
    }
    sa2a_tx_resume_flows(ep);
    for (sa2a_flow_t *flow; (flow = SA2A_LIST_FIRST(&ep->tx.flows, sa2a_flow_t, node)) != NULL;)
        sa2a_message_unref(ep->ctx, sa2a_flow_pop(flow), true);
    for (sa2a_message_t *message;
         (message = SA2A_LIST_POP(&ep->tx.control, sa2a_message_t, node)) != NULL;)
        sa2a_message_unref(ep->ctx, message, true);

    /* A transport may keep a lost peer's packets until it is destroyed. Nothing waits for those. */
    for (sa2a_message_t *message;
         (message = SA2A_LIST_POP(&ep->tx.control_in_flight, sa2a_message_t, node)) != NULL;)
        sa2a_message_settle(message);
}

/* Says whether anything may be waiting for room in the window, or for the window to empty. */
static bool awaits_window(const sa2a_endpoint_t *ep)
{
    return !sa2a_list_empty(&ep->tx.flows) || !sa2a_list_empty(&ep->tx.control) || ep->due != 0 ||
           ep->state != SA2A_EP_OPEN || ep->ctx->closing;
}

void sa2a_endpoint_sent(sa2a_packet_t *packet, const char *failure)
{
    sa2a_endpoint_t *ep = packet->ep;
    if (failure != NULL)
        sa2a_endpoint_send_failed(ep, failure);
    if (awaits_window(ep))
        sa2a_endpoint_wake(ep);
    finish_packet(packet, failure != NULL);
}

/* A record in a ring counts as sent at once, so it must not follow a packet that is in flight. */
static bool may_use_ring(const sa2a_endpoint_t *ep)
{
    return ep->path == SA2A_PATH_RING && ep->tx.packets_in_flight == 0;
}

/* Returns the connection for a packet with no payload, or NULL if there is no room. */
static sa2a_conn_t *record_conn(sa2a_endpoint_t *ep)
{
    sa2a_conn_t *conn = may_use_ring(ep) ? ep->shm : sa2a_endpoint_connect(ep);
    if (conn == NULL || ep->tx.packets_in_flight >= CONTROL_PACKETS)
        return NULL;
    return conn->transport->ring == NULL || conn->transport->ring->has_room(conn) ? conn : NULL;
}

/* Gives `record` the endpoint's next sequence number. */
static inline void number(sa2a_endpoint_t *ep, sa2a_record_t *record)
{
    record->version = SA2A_WIRE_VERSION;
    if (record->type > SA2A_RECORD_PONG)
        record->seq = ep->tx.next_seq++;
    ep->counters.messages_sent++;
}

static void fill_head(sa2a_packet_t *packet, const sa2a_record_t *record, const void *rest,
                      size_t rest_len)
{
    packet->head_len = sizeof(*record) + rest_len;
    sa2a_record_copy(packet->head, record);
    if (rest_len > 0)
        memcpy(packet->head + sizeof(*record), rest, rest_len);
    packet->ep->tx.network_bytes += packet->head_len + packet->payload_len;
}

static void count_in_flight(sa2a_packet_t *packet)
{
    sa2a_tx_t *tx = &packet->ep->tx;
    packet->finished = false;
    sa2a_list_append(&tx->packets, &packet->ep_node);
    tx->packets_in_flight++;
    tx->bytes_in_flight += packet->payload_len;
    if (packet->slab != NULL)
        packet->slab->n_transfers_begun++;
}

static void emit(sa2a_conn_t *conn, sa2a_packet_t *packet, sa2a_record_t *record, const void *rest,
                 size_t rest_len)
{
    sa2a_send_result_t result = SA2A_SEND_DONE;
    count_in_flight(packet);
    number(packet->ep, record);
    if (conn->transport->ring != NULL) {
        conn->transport->ring->post(conn, record, rest, rest_len);
    } else {
        fill_head(packet, record, rest, rest_len);
        result = conn->transport->ops->send(conn, packet);
    }
    if (result != SA2A_SEND_PENDING)
        finish_packet(packet, result == SA2A_SEND_LOST);
}

/* Whether an edge that ends with a payload of `len` bytes must be acknowledged. */
static bool needs_confirming(sa2a_endpoint_t *ep, size_t len)
{
    /* An edge in shared memory outlives its sender, so nothing before its end may be in doubt. */
    uint64_t unconfirmed = ep->tx.network_bytes - ep->tx.confirmed_bytes;
    if (ep->path == SA2A_PATH_RING)
        return unconfirmed + len > 0 || !may_use_ring(ep);

    const sa2a_transport_base_t *transport = ep->network->transport;
    bool unpolled = transport->buffers_sends && !sa2a_context_has_thread(ep->ctx);
    uint64_t most = unpolled ? UNCONFIRMED_MAX_UNPOLLED : UNCONFIRMED_MAX;
    if (unconfirmed + len > most && len < most && transport->ops->undelivered != NULL) {
        unconfirmed = sa2a_min(unconfirmed, transport->ops->undelivered(ep->network));
        ep->tx.confirmed_bytes = ep->tx.network_bytes - unconfirmed;
    }
    return unconfirmed + len > most;
}

/* Has a record that ends its edge ask for an ACK, if that is needed. */
static void ask_for_ack(sa2a_endpoint_t *ep, sa2a_record_t *record, size_t payload_len)
{
    if ((record->flags & SA2A_FLAG_END) && needs_confirming(ep, payload_len))
        record->flags |= SA2A_FLAG_WANT_ACK;
}

/* Notes that a message is leaving, which may end its edge. */
static void conclude(sa2a_flow_t *flow, const sa2a_record_t *record, size_t payload_len)
{
    if ((record->flags & SA2A_FLAG_END) == 0)
        return;
    flow->network_bytes_at_end = flow->ep->tx.network_bytes + payload_len;
    flow->ended = true;
    flow->wants_ack = record->flags & SA2A_FLAG_WANT_ACK;
}

/* Takes a flow's first message off its queue, for the packet that ends it. */
static sa2a_record_t *conclude_first(sa2a_flow_t *flow, size_t payload_len)
{
    sa2a_record_t *record = &sa2a_flow_pop(flow)->record;
    ask_for_ack(flow->ep, record, payload_len);
    conclude(flow, record, payload_len);
    return record;
}

/* A short tail is added to the fragment before it. */
static size_t next_fragment_len(const sa2a_conn_t *conn, const sa2a_message_t *message)
{
    size_t fragment = FRAGMENT_BYTES;
    while (conn->max_payload != 0 && fragment + fragment / 4 > conn->max_payload)
        fragment /= 2;
    if (conn->best_payload != 0 && message->block->memory != SA2A_MEMORY_DEVICE)
        fragment = sa2a_min(fragment, conn->best_payload);
    size_t left = message->len - message->offset;
    return left > fragment + fragment / 4 ? fragment : left;
}

/* Gives a packet the next fragment of its message. */
static sa2a_span_t load_fragment(sa2a_packet_t *packet)
{
    sa2a_endpoint_t *ep = packet->ep;
    sa2a_message_t *message = packet->message;
    if (message->offset == 0)
        message->token = ++ep->tx.last_token;
    if (message->len > SA2A_BULK_BODY)
        sa2a_engine_note_needed(ep->ctx->engine);
    sa2a_span_t span = {.len = message->len, .offset = message->offset, .token = message->token};

    packet->payload = message->data + message->offset;
    packet->payload_len = next_fragment_len(ep->network, message);
    packet->slab = message->block->slab;
    message->offset += packet->payload_len;
    ep->counters.bytes_transport += packet->payload_len;
    ep->counters.bytes_staged += message->staged ? packet->payload_len : 0;
    return span;
}

static void send_fragment(sa2a_flow_t *flow, sa2a_packet_t *packet)
{
    sa2a_endpoint_t *ep = flow->ep;
    sa2a_message_t *message = packet->message;
    sa2a_span_t span = load_fragment(packet);
    sa2a_record_t fragment = {.type = SA2A_RECORD_FRAGMENT,
                              .flags = message->record.flags & FRAGMENT_FLAGS};
    sa2a_record_t *record = &fragment;
    if (message->offset == message->len)
        record = conclude_first(flow, packet->payload_len);
    else
        message->refs++;
    record->flags |=
        SA2A_FLAG_CARRIED | (message->block->memory == SA2A_MEMORY_DEVICE ? SA2A_FLAG_DIRECT : 0);
    emit(ep->network, packet, record, &span, sizeof(span));
}

static bool carries_device(const sa2a_endpoint_t *ep)
{
    return ep->network->transport->carries_device && ep->ctx->addresses[ep->peer]->takes_device;
}

/* Replaces a body in device memory by a pinned copy, which is sent as it fills. */
static void stage(sa2a_endpoint_t *ep, sa2a_message_t *message)
{
    sa2a_gpu_t *gpu = ep->ctx->gpu;
    sa2a_block_t *copy;
    if (sa2a_gpu_copy(gpu, message->block, message->data, message->len, SA2A_MEMORY_PINNED, ep,
                      &copy) != SA2A_OK) {
        sa2a_gpu_note_failure(gpu);
        message->flow->spoiled = true;
        return;
    }
    sa2a_block_unref(message->block);
    message->block = copy;
    message->data = copy->data;
    message->staged = true;
}

typedef enum way { INLINE, LOAN, FRAGMENT, NOT_YET } way_t;

static way_t choose_way(sa2a_endpoint_t *ep, sa2a_message_t *message, sa2a_span_t *span)
{
    const sa2a_block_t *block = message->block;
    if (message->len <= SA2A_INLINE_MAX && (block == NULL || block->memory != SA2A_MEMORY_DEVICE))
        return block == NULL || block->unwritten == 0 ? INLINE : NOT_YET;
    if (message->offset == 0) {
        sa2a_lending_t lending = sa2a_loans_lend(ep, message, span);
        if (lending != SA2A_LEND_REFUSED)
            return lending == SA2A_LENT ? LOAN : NOT_YET;
    }

    if (sa2a_endpoint_connect(ep) == NULL)
        return NOT_YET;
    size_t end = (size_t)(message->data - block->data) + message->offset +
                 next_fragment_len(ep->network, message);
    if (block->unwritten > block->size - end)
        return NOT_YET;
    if (block->memory != SA2A_MEMORY_DEVICE || carries_device(ep))
        return FRAGMENT;
    stage(ep, message);
    return message->staged ? choose_way(ep, message, span) : NOT_YET;
}

static void make_flow_wait(sa2a_flow_t *flow, const sa2a_message_t *first)
{
    sa2a_list_remove(&flow->node);
    sa2a_list_append(&flow->ep->tx.waiting_flows, &flow->node);
    flow->spoiled |= first->block->unwritten == SA2A_SPOILED;
    if (flow->spoiled)
        flow->sent(flow, 0);
}

/* Counts a body that is lent, or that travels inside its record. */
static void count_whole(sa2a_endpoint_t *ep, sa2a_message_t *message, bool lent)
{
    *(lent ? &ep->counters.bytes_shared : &ep->counters.bytes_inline) += message->len;
    ep->counters.bytes_staged += message->staged ? message->len : 0;
    message->record.flags |= lent ? SA2A_FLAG_SHARED : 0;
}

/* Sends one packet of a flow's first message. False if the endpoint can take no more. */
static bool send_from_flow(sa2a_flow_t *flow, sa2a_conn_t *conn)
{
    sa2a_endpoint_t *ep = flow->ep;
    sa2a_message_t *message = SA2A_LIST_FIRST(&flow->queue, sa2a_message_t, node);
    sa2a_packet_t *packet = sa2a_packet_create(ep, message);
    if (packet == NULL)
        return false;

    sa2a_span_t span;
    switch (choose_way(ep, message, &span)) {
    case INLINE:
        count_whole(ep, message, false);
        emit(conn, packet, conclude_first(flow, 0), message->data, message->len);
        break;
    case LOAN:
        count_whole(ep, message, true);
        emit(conn, packet, conclude_first(flow, 0), &span, sizeof(span));
        break;
    case FRAGMENT:
        send_fragment(flow, packet);
        break;
    case NOT_YET:
        sa2a_packet_release(packet);
        make_flow_wait(flow, message);
        break;
    }
    return true;
}

static bool send_heartbeat(sa2a_endpoint_t *ep, sa2a_conn_t *conn)
{
    sa2a_packet_t *packet = sa2a_packet_create(ep, NULL);
    if (packet == NULL)
        return false;
    sa2a_record_t record = {.type = (uint8_t)sa2a_endpoint_take_heartbeat(ep)};
    emit(conn, packet, &record, NULL, 0);
    return true;
}

static bool send_control(sa2a_endpoint_t *ep, sa2a_conn_t *conn, sa2a_message_t *message)
{
    sa2a_packet_t *packet = sa2a_packet_create(ep, message);
    if (packet == NULL)
        return false;
    sa2a_list_remove(&message->node);
    sa2a_list_append(&ep->tx.control_in_flight, &message->node);
    emit(conn, packet, &message->record, message->data, message->len);
    return true;
}

/* False if there is nothing to send, or no room. */
static bool send_one(sa2a_endpoint_t *ep)
{
    bool answered = ep->path >= SA2A_PATH_REMOTE;
    bool heartbeat = (ep->due & SA2A_DUE_PING) || ((ep->due & SA2A_DUE_PONG) && answered);
    sa2a_message_t *control = SA2A_LIST_FIRST(&ep->tx.control, sa2a_message_t, node);
    sa2a_flow_t *flow = SA2A_LIST_FIRST(&ep->tx.flows, sa2a_flow_t, node);
    if (sa2a_endpoint_has_failed(ep) ||
        (!heartbeat && (!answered || (control == NULL && flow == NULL))))
        return false;
    sa2a_conn_t *conn = record_conn(ep);
    if (conn == NULL)
        return false;

    if (heartbeat)
        return send_heartbeat(ep, conn);
    if (control != NULL)
        return send_control(ep, conn, control);
    if (ep->tx.packets_in_flight >= WINDOW_PACKETS || ep->tx.bytes_in_flight >= WINDOW_BYTES)
        return false;
    sa2a_list_remove(&flow->node);
    sa2a_list_append(&ep->tx.flows, &flow->node);
    return send_from_flow(flow, conn);
}

void sa2a_tx_send_queued(sa2a_endpoint_t *ep)
{
    while (send_one(ep))
        continue;
}

/* ---- The fast paths: a ring or a socket takes a record inside the call, with no queue ---- */

static bool ring_is_clear(sa2a_endpoint_t *ep)
{
    return may_use_ring(ep) && ep->state == SA2A_EP_OPEN && sa2a_list_empty(&ep->tx.control) &&
           ep->shm->transport->ring->has_room(ep->shm);
}

/* Returns false if the ring declines a long body. */
static bool write_to_ring(sa2a_endpoint_t *ep, sa2a_record_t *record, const void *rest,
                          size_t rest_len)
{
    number(ep, record);
    if (!ep->shm->transport->ring->post(ep->shm, record, rest, rest_len)) {
        ep->tx.next_seq--;
        ep->counters.messages_sent--;
        return false;
    }

    /* The service task flushes, which wakes a reader that sleeps. */
    if (sa2a_record_is_urgent(record))
        sa2a_engine_schedule(ep->ctx->engine, &ep->ctx->service);
    return true;
}

SA2A_NOINLINE void sa2a_endpoint_post(sa2a_endpoint_t *ep, const sa2a_record_t *record,
                                      const void *body, size_t len, sa2a_completion_t *completion)
{
    assert(len <= SA2A_INLINE_MAX);
    if (ep->state != SA2A_EP_OPEN || ep->goodbye != SA2A_GOODBYE_UNSAID)
        return;
    sa2a_record_t own;
    sa2a_record_copy(&own, record);
    if (ring_is_clear(ep))
        write_to_ring(ep, &own, body, len);
    else
        sa2a_tx_queue_control(ep, record, body, len, completion);
}

/* Returns false if the message is untouched, and must be queued. */
static bool send_by_ring(sa2a_flow_t *flow, sa2a_message_t *message)
{
    sa2a_endpoint_t *ep = flow->ep;
    sa2a_span_t span;
    sa2a_record_t *record = &message->record;
    ask_for_ack(ep, record, 0);
    size_t most = record->type == SA2A_RECORD_FRAME ? SA2A_RING_INLINE_MAX : SA2A_INLINE_MAX;
    bool lent = message->len > most || !write_to_ring(ep, record, message->data, message->len);
    if (lent)
        sa2a_message_shrink(message);
    if (lent && sa2a_loans_lend(ep, message, &span) != SA2A_LENT)
        return false;
    conclude(flow, record, 0);
    count_whole(ep, message, lent);
    if (lent)
        write_to_ring(ep, record, &span, sizeof(span));
    sa2a_message_discard(ep->ctx, message);
    return true;
}

/* A queue lets records share a system call. So only the end of a holding edge with known sources
 * skips it, since no record is likely to follow that. */
static bool may_send_now(const sa2a_endpoint_t *ep, const sa2a_message_t *message)
{
    enum { KIND = SA2A_FLAG_END | SA2A_FLAG_STREAMING | SA2A_FLAG_DISCOVER };
    return (message->record.flags & KIND) == SA2A_FLAG_END && message->len <= SEND_NOW_MAX &&
           (ep->path == SA2A_PATH_REMOTE || ep->path == SA2A_PATH_COPY) &&
           ep->state == SA2A_EP_OPEN && ep->network != NULL &&
           ep->network->transport->ops->send_now != NULL && !sa2a_tx_is_busy(&ep->tx);
}

/* Returns false if the packet is still in flight. */
static SA2A_NOINLINE bool send_now(sa2a_flow_t *flow, sa2a_packet_t *packet)
{
    sa2a_endpoint_t *ep = flow->ep;
    sa2a_message_t *message = packet->message;
    sa2a_record_t *record = &message->record;
    sa2a_span_t span;
    bool carried = message->len > SA2A_INLINE_MAX;
    if (carried) {
        /* The transport may hold the frame. One that nearly fits can be reused faster as it is. */
        if (message->block->size > 2 * message->len)
            sa2a_message_shrink(message);
        span = load_fragment(packet);
        record->flags |= SA2A_FLAG_CARRIED;
    } else {
        count_whole(ep, message, false);
    }
    ask_for_ack(ep, record, packet->payload_len);
    conclude(flow, record, packet->payload_len);
    number(ep, record);
    fill_head(packet, record, carried ? (const void *)&span : message->data,
              carried ? sizeof(span) : message->len);
    if (ep->network->transport->ops->send_now(ep->network, packet)) {
        sa2a_packet_release(packet);
        sa2a_message_discard(ep->ctx, message);
        return true;
    }
    count_in_flight(packet);
    sa2a_flow_send(flow, message);
    sa2a_flow_pop(flow);
    return false;
}

bool sa2a_flow_offer(sa2a_flow_t *flow, sa2a_message_t *message)
{
    sa2a_endpoint_t *ep = flow->ep;
    sa2a_packet_t *packet;
    if (flow->pending == 0 && sa2a_list_empty(&ep->tx.flows) && ring_is_clear(ep)) {
        if (send_by_ring(flow, message))
            return true;
    } else if (may_send_now(ep, message) && (packet = sa2a_packet_create(ep, message)) != NULL) {
        return send_now(flow, packet);
    }
    sa2a_message_shrink(message);
    sa2a_flow_send(flow, message);
    return false;
}
