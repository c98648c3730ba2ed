/* A link's outgoing side: records and their bodies are turned into packets. */
#include "comm/gpu/gpu.h"
#include "comm/internal.h"

#include <string.h>

/* These bound what the transport holds, and so what a control record can wait behind. */
#define PIECE_BYTES (1 * SA2A_MIB)
#define WINDOW_BYTES (4 * SA2A_MIB)
enum { WINDOW_PACKETS = 64, CONTROL_PACKETS = 2 * WINDOW_PACKETS };

/* What a receiver needs to know of a body in order to allocate for it. */
enum { PIECE_FLAGS = SA2A_FLAG_STREAMING | SA2A_FLAG_FROM_PINNED | SA2A_FLAG_FROM_DEVICE };

/* What a transport has taken can still be lost if this process ends, or can wait in the transport's
 * buffer for another poll. So past these amounts, the end of an edge asks for an acknowledgement.
 * The second is what a socket surely holds, and applies where no progress thread makes that poll.
 */
#define UNCONFIRMED_MAX (256 * SA2A_KIB)
#define UNCONFIRMED_MAX_UNPOLLED (16 * SA2A_KIB)

static void retire_packet(sa2a_packet_t *packet, bool lost)
{
    sa2a_link_t *link = packet->link;
    sa2a_message_t *message = packet->message;
    sa2a_list_remove(&packet->link_node);
    link->packets_in_flight--;
    link->bytes_in_flight -= packet->payload_len;
    sa2a_cache_put(&link->net->packets, packet);
    if (message != NULL)
        sa2a_message_unref(link->net, message, lost);
}

/* A record is handled after those before it. So it counts as sent only once they do: a payload that
 * it has passed may still need calls from this rank. */
static void finish_packet(sa2a_packet_t *packet, bool lost)
{
    sa2a_list_t *packets = &packet->link->packets;
    packet->finished = true;
    packet->lost = lost;
    if (sa2a_list_empty(&packet->link_node))
        retire_packet(packet, lost);
    while ((packet = SA2A_LIST_FIRST(packets, sa2a_packet_t, link_node)) != NULL &&
           packet->finished)
        retire_packet(packet, packet->lost);
}

SA2A_COLD void sa2a_send_give_up(sa2a_link_t *link)
{
    for (sa2a_packet_t *packet;
         (packet = SA2A_LIST_POP(&link->packets, sa2a_packet_t, link_node)) != NULL;) {
        if (packet->finished)
            retire_packet(packet, true);
    }
}

void sa2a_link_sent(sa2a_packet_t *packet, const char *failure)
{
    sa2a_link_t *link = packet->link;
    if (failure != NULL)
        sa2a_link_send_failed(link, failure);
    sa2a_link_wake(link);
    finish_packet(packet, failure != NULL);
}

/* A ring calls a record sent at once, so it takes none behind a packet that is still in flight. */
static bool may_use_ring(const sa2a_link_t *link)
{
    return link->reach == SA2A_REACH_RECORDS && link->packets_in_flight == 0;
}

/* The connection for a packet with no payload if it has room, or NULL. */
static sa2a_conn_t *record_conn(sa2a_link_t *link)
{
    sa2a_conn_t *conn = may_use_ring(link) ? link->local : sa2a_link_wide(link);
    if (conn == NULL || link->packets_in_flight >= CONTROL_PACKETS)
        return NULL;
    return conn->port->ops->has_room == NULL || conn->port->ops->has_room(conn) ? conn : NULL;
}

static sa2a_packet_t *packet_create(sa2a_link_t *link, sa2a_message_t *message)
{
    sa2a_packet_t *packet = sa2a_cache_get(&link->net->packets, sizeof(*packet));
    if (packet == NULL) {
        sa2a_link_fail(link, SA2A_ERR_NO_MEMORY, "rank %d has no memory for a packet to rank %d",
                       link->net->rank, link->peer);
        return NULL;
    }
    packet->link = link;
    packet->message = message;
    packet->payload = NULL;
    packet->payload_len = 0;
    packet->slab = NULL;
    return packet;
}

/* Gives `record` as the link's next. */
static inline sa2a_record_t number(sa2a_link_t *link, sa2a_record_t record)
{
    record.version = SA2A_WIRE_VERSION;
    if (record.type > SA2A_RECORD_PONG)
        record.seq = link->next_seq_out++;
    link->counters.messages_sent++;
    return record;
}

static sa2a_send_result_t hand_over(sa2a_conn_t *conn, sa2a_packet_t *packet, sa2a_record_t record,
                                    const void *rest, size_t rest_len)
{
    const sa2a_port_ops_t *ops = conn->port->ops;
    if (ops->post != NULL) {
        ops->post(conn, &record, rest, rest_len);
        return SA2A_SEND_DONE;
    }
    memcpy(packet->head, &record, sizeof(record));
    if (rest_len > 0)
        memcpy(packet->head + sizeof(record), rest, rest_len);
    return ops->send(conn, packet);
}

static void emit(sa2a_conn_t *conn, sa2a_packet_t *packet, const sa2a_record_t *record,
                 const void *rest, size_t rest_len)
{
    sa2a_link_t *link = packet->link;
    packet->head_len = sizeof(*record) + rest_len;
    packet->finished = false;
    sa2a_list_append(&link->packets, &packet->link_node);
    link->packets_in_flight++;
    link->bytes_in_flight += packet->payload_len;
    if (conn == link->wide)
        link->wide_bytes += packet->head_len + packet->payload_len;
    sa2a_send_result_t result = hand_over(conn, packet, number(link, *record), rest, rest_len);
    if (result != SA2A_SEND_PENDING)
        finish_packet(packet, result == SA2A_SEND_LOST);
}

/* Whether an edge that ends with a payload of `len` bytes must be acknowledged. */
static bool needs_confirming(sa2a_link_t *link, size_t len)
{
    /* An edge in shared memory outlives its sender, so nothing before its end may be in doubt. */
    uint64_t unconfirmed = link->wide_bytes - link->confirmed_bytes;
    if (link->reach == SA2A_REACH_RECORDS)
        return unconfirmed + len > 0 || !may_use_ring(link);

    const sa2a_port_t *port = link->wide->port;
    bool unpolled = port->buffers_sends && !sa2a_net_has_thread(link->net);
    uint64_t most = unpolled ? UNCONFIRMED_MAX_UNPOLLED : UNCONFIRMED_MAX;
    if (unconfirmed + len > most && len < most && port->ops->undelivered != NULL) {
        unconfirmed = sa2a_min(unconfirmed, port->ops->undelivered(link->wide));
        link->confirmed_bytes = link->wide_bytes - unconfirmed;
    }
    return unconfirmed + len > most;
}

/* Notes that a message is leaving, with `payload_len` bytes yet to be counted. */
static void conclude(sa2a_flow_t *flow, sa2a_record_t *record, size_t payload_len)
{
    sa2a_link_t *link = flow->link;
    if ((record->flags & SA2A_FLAG_END) == 0)
        return;
    flow->wide_bytes_at_end = link->wide_bytes + payload_len;
    if (needs_confirming(link, payload_len))
        record->flags |= SA2A_FLAG_WANT_ACK;
    flow->ended = true;
    flow->wants_ack = record->flags & SA2A_FLAG_WANT_ACK;
}

/* Takes a flow's first message off its queue, for the packet that ends it. */
static sa2a_record_t *conclude_first(sa2a_flow_t *flow, size_t payload_len)
{
    sa2a_record_t *record = &sa2a_flow_pop(flow)->record;
    conclude(flow, record, payload_len);
    return record;
}

/* A short tail joins the piece before it. */
static size_t next_piece_len(const sa2a_conn_t *conn, const sa2a_message_t *message)
{
    size_t piece = PIECE_BYTES;
    while (conn->max_payload != 0 && piece + piece / 4 > conn->max_payload)
        piece /= 2;
    if (conn->best_payload != 0 && message->block->memory != SA2A_MEMORY_DEVICE)
        piece = sa2a_min(piece, conn->best_payload);
    size_t left = message->len - message->offset;
    return left > piece + piece / 4 ? piece : left;
}

static void send_piece(sa2a_flow_t *flow, sa2a_packet_t *packet)
{
    sa2a_link_t *link = flow->link;
    sa2a_message_t *message = packet->message;
    if (message->offset == 0)
        message->token = ++link->last_token;
    sa2a_span_t span = {.len = message->len, .offset = message->offset, .token = message->token};

    packet->payload = message->data + message->offset;
    packet->payload_len = next_piece_len(link->wide, message);
    packet->slab = message->block->slab;
    message->offset += packet->payload_len;
    link->counters.bytes_transport += packet->payload_len;
    link->counters.bytes_staged += message->staged ? packet->payload_len : 0;

    sa2a_record_t piece = {.type = SA2A_RECORD_PIECE, .flags = message->record.flags & PIECE_FLAGS};
    sa2a_record_t *record = &piece;
    if (message->offset == message->len)
        record = conclude_first(flow, packet->payload_len);
    else
        message->refs++;
    record->flags |=
        SA2A_FLAG_CARRIED | (message->block->memory == SA2A_MEMORY_DEVICE ? SA2A_FLAG_DIRECT : 0);
    emit(link->wide, packet, record, &span, sizeof(span));
}

static bool carries_device(const sa2a_link_t *link)
{
    return link->wide->port->carries_device && link->net->addresses[link->peer]->takes_device;
}

/* Replaces a body in device memory by a pinned copy, which is sent as it fills. */
static void stage(sa2a_link_t *link, sa2a_message_t *message)
{
    sa2a_gpu_t *gpu = link->net->gpu;
    sa2a_block_t *copy;
    if (sa2a_gpu_copy(gpu, message->block, message->data, message->len, SA2A_MEMORY_PINNED, link,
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

typedef enum way { INLINE, LOAN, PIECE, NOT_YET } way_t;

static way_t choose_way(sa2a_link_t *link, sa2a_message_t *message, sa2a_span_t *span)
{
    const sa2a_block_t *block = message->block;
    if (message->len <= SA2A_INLINE_MAX && (block == NULL || block->memory != SA2A_MEMORY_DEVICE))
        return block == NULL || block->unwritten == 0 ? INLINE : NOT_YET;
    if (message->offset == 0) {
        sa2a_lending_t lending = sa2a_share_lend(link, message, span);
        if (lending != SA2A_LEND_REFUSED)
            return lending == SA2A_LENT ? LOAN : NOT_YET;
    }

    if (sa2a_link_wide(link) == NULL)
        return NOT_YET;
    size_t end = (size_t)(message->data - block->data) + message->offset +
                 next_piece_len(link->wide, message);
    if (block->unwritten > block->size - end)
        return NOT_YET;
    if (block->memory != SA2A_MEMORY_DEVICE || carries_device(link))
        return PIECE;
    stage(link, message);
    return message->staged ? choose_way(link, message, span) : NOT_YET;
}

static void set_aside(sa2a_flow_t *flow, const sa2a_message_t *first)
{
    sa2a_list_remove(&flow->node);
    sa2a_list_append(&flow->link->flows_set_aside, &flow->node);
    flow->spoiled |= first->block->unwritten == SA2A_SPOILED;
    if (flow->spoiled)
        flow->sent(flow, 0);
}

/* Counts a body that goes whole: lent, or inside its record. */
static void count_whole(sa2a_link_t *link, sa2a_message_t *message, bool lent)
{
    *(lent ? &link->counters.bytes_shared : &link->counters.bytes_inline) += message->len;
    link->counters.bytes_staged += message->staged ? message->len : 0;
    message->record.flags |= lent ? SA2A_FLAG_SHARED : 0;
}

/* Sends one packet of a flow's first message. False if the link can take no more. */
static bool send_from_flow(sa2a_flow_t *flow, sa2a_conn_t *conn)
{
    sa2a_link_t *link = flow->link;
    sa2a_message_t *message = SA2A_LIST_FIRST(&flow->queue, sa2a_message_t, node);
    sa2a_packet_t *packet = packet_create(link, message);
    if (packet == NULL)
        return false;

    sa2a_span_t span;
    switch (choose_way(link, message, &span)) {
    case INLINE:
        count_whole(link, message, false);
        emit(conn, packet, conclude_first(flow, 0), message->data, message->len);
        break;
    case LOAN:
        count_whole(link, message, true);
        emit(conn, packet, conclude_first(flow, 0), &span, sizeof(span));
        break;
    case PIECE:
        send_piece(flow, packet);
        break;
    case NOT_YET:
        sa2a_cache_put(&link->net->packets, packet);
        set_aside(flow, message);
        break;
    }
    return true;
}

static bool send_heartbeat(sa2a_link_t *link, sa2a_conn_t *conn)
{
    sa2a_packet_t *packet = packet_create(link, NULL);
    if (packet == NULL)
        return false;
    /* A ping asks for a pong, and does a pong's work too. */
    sa2a_record_t record = {.type = link->ping_due ? SA2A_RECORD_PING : SA2A_RECORD_PONG};
    link->ping_due = link->pong_due = false;
    emit(conn, packet, &record, NULL, 0);
    return true;
}

static bool send_control(sa2a_link_t *link, sa2a_conn_t *conn, sa2a_message_t *message)
{
    sa2a_packet_t *packet = packet_create(link, message);
    if (packet == NULL)
        return false;
    sa2a_list_remove(&message->node);
    sa2a_list_append(&link->control_in_flight, &message->node);
    emit(conn, packet, &message->record, message->data, message->len);
    return true;
}

/* False if there is nothing to send, or no room. */
static bool send_one(sa2a_link_t *link)
{
    bool heartbeat = link->ping_due || (link->pong_due && link->answered);
    sa2a_message_t *control = SA2A_LIST_FIRST(&link->control, sa2a_message_t, node);
    sa2a_flow_t *flow = SA2A_LIST_FIRST(&link->flows, sa2a_flow_t, node);
    if (link->broken || (!heartbeat && (!link->answered || (control == NULL && flow == NULL))))
        return false;
    sa2a_conn_t *conn = record_conn(link);
    if (conn == NULL)
        return false;

    if (heartbeat)
        return send_heartbeat(link, conn);
    if (control != NULL)
        return send_control(link, conn, control);
    if (link->packets_in_flight >= WINDOW_PACKETS || link->bytes_in_flight >= WINDOW_BYTES)
        return false;
    sa2a_list_remove(&flow->node);
    sa2a_list_append(&link->flows, &flow->node);
    return send_from_flow(flow, conn);
}

void sa2a_send_queued(sa2a_link_t *link)
{
    while (send_one(link))
        continue;
}

/* ---- The short way: a ring takes a record inside the call, so that needs no queue ---- */

static bool ring_is_clear(sa2a_link_t *link)
{
    return may_use_ring(link) && link->state == SA2A_LINK_OPEN && sa2a_list_empty(&link->control) &&
           link->local->port->ops->has_room(link->local);
}

static void write_to_ring(sa2a_link_t *link, const sa2a_record_t *record, const void *rest,
                          size_t rest_len)
{
    sa2a_record_t numbered = number(link, *record);
    link->local->port->ops->post(link->local, &numbered, rest, rest_len);

    /* The service task flushes, which wakes a reader that sleeps. */
    if (sa2a_record_is_urgent(record))
        sa2a_engine_schedule(link->net->engine, &link->net->service);
}

SA2A_NOINLINE void sa2a_link_post(sa2a_link_t *link, const sa2a_record_t *record, const void *body,
                                  size_t len, sa2a_completion_t *completion)
{
    assert(len <= SA2A_INLINE_MAX);
    if (link->state != SA2A_LINK_OPEN || link->said_goodbye)
        return;
    if (ring_is_clear(link))
        write_to_ring(link, record, body, len);
    else
        sa2a_queue_control(link, record, body, len, completion);
}

bool sa2a_flow_try_send(sa2a_flow_t *flow, sa2a_message_t *message)
{
    sa2a_link_t *link = flow->link;
    sa2a_span_t span;
    if (flow->pending > 0 || !sa2a_list_empty(&link->flows) || !ring_is_clear(link))
        return false;
    bool lent = message->len > SA2A_INLINE_MAX;
    if (lent && sa2a_share_lend(link, message, &span) != SA2A_LENT)
        return false;

    conclude(flow, &message->record, 0);
    count_whole(link, message, lent);
    if (lent)
        write_to_ring(link, &message->record, &span, sizeof(span));
    else
        write_to_ring(link, &message->record, message->data, message->len);
    sa2a_message_discard(link->net, message);
    return true;
}
