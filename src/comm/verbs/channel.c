/* A packet's head is sent as one message. A payload takes a rendezvous: the head announces it, the
 * receiver answers with a place, and the sender writes there and chains a message that says so.
 *
 * An RDMA READ by the receiver would take as long, but would leave it owing an acknowledgement
 * after its exchange had completed, when its caller need make no further call. */
#include "comm/verbs/channel.h"

#include <string.h>

typedef enum message_kind {
    MESSAGE_HEAD = 1, /* a head follows */
    MESSAGE_PLACE,    /* a place follows, for the oldest payload; address 0 declines it */
    MESSAGE_WRITTEN   /* the oldest payload that has a place is there */
} message_kind_t;

typedef struct prefix {
    uint32_t kind;
    uint32_t payload_len;
} prefix_t;

typedef struct place {
    sa2a_ref_t ref;
    uint8_t blob[SA2A_BLOB_MAX]; /* the region's blob, which ends with the message */
} place_t;

static_assert(sizeof(prefix_t) + sizeof(place_t) <= SA2A_CORE_SLOT_BYTES, "a place fits a slot");
static_assert(sizeof(prefix_t) + SA2A_HEAD_MAX <= SA2A_CORE_SLOT_BYTES, "a head fits a slot");
static_assert(sizeof(sa2a_ref_t) == sizeof(((sa2a_packet_t *)NULL)->envelope),
              "a packet keeps its place in its envelope");

sa2a_status_t sa2a_channel_create(sa2a_backend_t *backend, uint16_t id, sa2a_channel_t **channel_p)
{
    sa2a_channel_t *channel = sa2a_hca_alloc(sizeof(*channel));
    if (channel == NULL)
        return SA2A_FAIL_NO_MEMORY("a connection");
    channel->backend = backend;
    channel->id = id;
    sa2a_list_init(&channel->node);
    sa2a_list_init(&channel->queued);
    sa2a_list_init(&channel->announced);
    sa2a_list_init(&channel->placed);
    sa2a_status_t status = sa2a_region_register(backend, &channel->slots, sizeof(channel->slots),
                                                SA2A_REGION_RECEIVE, &channel->region);
    if (status == SA2A_OK)
        *channel_p = channel;
    else
        free(channel);
    return status;
}

void sa2a_channel_destroy(sa2a_channel_t *channel)
{
    if (channel->state != SA2A_CHANNEL_FREE)
        sa2a_channel_reset(channel);
    sa2a_region_release(channel->region);
    free(channel);
}

void sa2a_channel_fail(sa2a_channel_t *channel)
{
    sa2a_endpoint_t *ep = channel->conn.ep;
    const sa2a_error_t *error = sa2a_last_error();
    channel->state = SA2A_CHANNEL_FAILED;
    sa2a_endpoint_fail(ep, error->status, "rank %d cannot reach rank %d: %s",
                       sa2a_context_rank(sa2a_endpoint_context(ep)), sa2a_endpoint_peer(ep),
                       error->text);
}

static void reject(sa2a_channel_t *channel, const char *fault)
{
    channel->state = SA2A_CHANNEL_FAILED;
    sa2a_endpoint_reject(channel->conn.ep, fault);
}

void sa2a_channel_fault(sa2a_channel_t *channel, sa2a_core_fault_t fault, uint32_t code)
{
    sa2a_endpoint_t *ep = channel->conn.ep;
    assert(fault != SA2A_CORE_FAULT_HOST);
    if (fault == SA2A_CORE_FAULT_PEER) {
        reject(channel, "a message out of sequence, too long or beyond its credit");
    } else if (fault == SA2A_CORE_FAULT_POST) {
        sa2a_hca_fail(channel->backend->hca, "posting", (int)code);
        sa2a_channel_fail(channel);
    } else if (sa2a_hca_check(channel->backend->hca) != SA2A_OK) {
        sa2a_channel_fail(channel);
    } else {
        channel->state = SA2A_CHANNEL_FAILED;
        sa2a_endpoint_fail(ep, SA2A_ERR_PEER, "rank %d has died, or cannot be reached: %s",
                           sa2a_endpoint_peer(ep), channel->backend->ops->explain(code));
    }
}

/* ---- Sending ---- */

static void submit(sa2a_channel_t *channel, sa2a_core_command_t *command, sa2a_transfer_t transfer)
{
    channel->transfers[channel->n_submitted++ % SA2A_CORE_BACKLOG] = transfer;
    command->conn = channel->id;
    sa2a_rings_submit(channel->backend->rings, command);
}

static void submit_message(sa2a_channel_t *channel, prefix_t prefix, const void *body, size_t len,
                           sa2a_transfer_t transfer)
{
    uint8_t *slot = channel->slots.out[channel->n_submitted % SA2A_CORE_BACKLOG];
    memcpy(slot, &prefix, sizeof(prefix));
    if (len > 0)
        memcpy(slot + sizeof(prefix), body, len);
    sa2a_core_command_t command = {.op = SA2A_CORE_SEND,
                                   .len = (uint32_t)(sizeof(prefix) + len),
                                   .local = {(uintptr_t)slot, channel->region->lkey}};
    submit(channel, &command, transfer);
}

static void submit_head(sa2a_channel_t *channel, sa2a_packet_t *packet)
{
    sa2a_list_remove(&packet->node);
    if (packet->payload_len > 0) {
        sa2a_list_append(&channel->announced, &packet->node);
        channel->n_unwritten++;
    }
    submit_message(channel, (prefix_t){MESSAGE_HEAD, (uint32_t)packet->payload_len}, packet->head,
                   packet->head_len,
                   (sa2a_transfer_t){.packet = packet->payload_len > 0 ? NULL : packet});
}

/* This and the next return false, with the thread's last error set, if memory is refused. */
static bool submit_place(sa2a_channel_t *channel, sa2a_offer_t *offer)
{
    place_t place;
    place.ref = (sa2a_ref_t){.address = 0};
    size_t len = sizeof(place.ref);
    const sa2a_recv_t *receive = offer->receive;
    if (receive != NULL && receive->place != NULL) {
        const sa2a_region_t *region =
            sa2a_region_expose(channel->backend, receive->slab, receive->place, offer->len,
                               SA2A_REGION_REMOTE_WRITE, &offer->temporary);
        if (region == NULL)
            return false;
        place.ref = (sa2a_ref_t){(uintptr_t)receive->place, region->rkey};
        if (region->blob_len > 0)
            memcpy(place.blob, region->blob, region->blob_len);
        len += region->blob_len;
    }
    channel->n_answered++;
    submit_message(channel, (prefix_t){.kind = MESSAGE_PLACE}, &place, len, (sa2a_transfer_t){0});
    return true;
}

static bool submit_payload(sa2a_channel_t *channel, sa2a_packet_t *packet)
{
    sa2a_core_command_t write = {.op = SA2A_CORE_WRITE, .len = (uint32_t)packet->payload_len};
    memcpy(&write.remote, packet->envelope, sizeof(write.remote));
    if (write.remote.address != 0) {
        if (sa2a_packet_copy_to_pool(packet) != SA2A_OK)
            return false;
        sa2a_transfer_t transfer = {0};
        const sa2a_region_t *region =
            sa2a_region_expose(channel->backend, packet->slab, packet->payload, write.len,
                               SA2A_REGION_SEND, &transfer.temporary);
        if (region == NULL)
            return false;
        write.local = (sa2a_ref_t){(uintptr_t)packet->payload, region->lkey};
        submit(channel, &write, transfer);
    }
    sa2a_list_remove(&packet->node);
    channel->n_unwritten--;
    sa2a_region_t *import = channel->imports[channel->n_written++ % SA2A_CHANNEL_OFFERS];
    submit_message(channel, (prefix_t){.kind = MESSAGE_WRITTEN}, NULL, 0,
                   (sa2a_transfer_t){packet, import});
    return true;
}

/* Submits up to two transfers, and returns false if it had none to submit. */
static bool submit_next(sa2a_channel_t *channel)
{
    sa2a_packet_t *placed = SA2A_LIST_FIRST(&channel->placed, sa2a_packet_t, node);
    sa2a_packet_t *queued = SA2A_LIST_FIRST(&channel->queued, sa2a_packet_t, node);
    if (channel->n_submitted - channel->n_finished > SA2A_CORE_BACKLOG - 2)
        return false;

    /* A rendezvous goes before a new packet, and its answer to the peer before its write. */
    bool submitted = true;
    if (channel->n_answered != channel->n_offered)
        submitted =
            submit_place(channel, &channel->offers[channel->n_answered % SA2A_CHANNEL_OFFERS]);
    else if (placed != NULL)
        submitted = submit_payload(channel, placed);
    else if (queued != NULL &&
             (queued->payload_len == 0 || channel->n_unwritten < SA2A_CHANNEL_OFFERS))
        submit_head(channel, queued);
    else
        return false;
    if (!submitted)
        sa2a_channel_fail(channel);
    return submitted;
}

bool sa2a_channel_feed(sa2a_channel_t *channel)
{
    sa2a_core_rings_t *rings = channel->backend->rings;
    while (sa2a_rings_room(rings) >= 2) {
        if (channel->core_stale) {
            sa2a_core_command_t command = {
                .op = channel->state == SA2A_CHANNEL_CLOSING ? SA2A_CORE_CLOSE : SA2A_CORE_OPEN,
                .conn = channel->id,
                .local = {(uintptr_t)channel->slots.in, channel->region->lkey}};
            sa2a_rings_submit(rings, &command);
            channel->core_stale = false;
        } else if (channel->state != SA2A_CHANNEL_OPEN || !submit_next(channel)) {
            return true;
        }
    }
    return false;
}

void sa2a_channel_finish(sa2a_channel_t *channel, uint32_t count, const char *failure)
{
    for (; count > 0; count--) {
        sa2a_transfer_t *transfer = &channel->transfers[channel->n_finished++ % SA2A_CORE_BACKLOG];
        sa2a_region_release(transfer->temporary);
        if (transfer->packet != NULL)
            sa2a_endpoint_sent(transfer->packet, failure);
    }
}

/* ---- Receiving ---- */

/* This and the next return NULL, or what is wrong with the message. */
static const char *receive_head(sa2a_channel_t *channel, const uint8_t *head, size_t len,
                                uint32_t payload_len)
{
    if (payload_len > 0 && channel->n_offered - channel->n_received == SA2A_CHANNEL_OFFERS)
        return "too many payloads at once";
    sa2a_recv_t *receive = sa2a_endpoint_arrive(channel->conn.ep, head, len, payload_len);
    if (payload_len > 0)
        channel->offers[channel->n_offered++ % SA2A_CHANNEL_OFFERS] =
            (sa2a_offer_t){.receive = receive, .len = payload_len};
    return NULL;
}

static const char *receive_place(sa2a_channel_t *channel, const uint8_t *place, size_t len)
{
    sa2a_packet_t *packet = SA2A_LIST_FIRST(&channel->announced, sa2a_packet_t, node);
    sa2a_ref_t ref;
    if (len < sizeof(ref) || packet == NULL)
        return "a place for no payload";
    memcpy(&ref, place, sizeof(ref));
    bool needs_blob = ref.address != 0 && channel->backend->ops->import_region != NULL;
    if (needs_blob != (len > sizeof(ref)))
        return "a place of the wrong length";

    sa2a_region_t *import = NULL;
    if (needs_blob) {
        if (sa2a_region_import(channel->backend, place + sizeof(ref), len - sizeof(ref), &import) !=
            SA2A_OK) {
            sa2a_channel_fail(channel);
            return NULL;
        }
        ref.key = import->rkey;
    }
    channel->imports[channel->n_placed++ % SA2A_CHANNEL_OFFERS] = import;
    sa2a_list_remove(&packet->node);
    memcpy(packet->envelope, &ref, sizeof(ref));
    sa2a_list_append(&channel->placed, &packet->node);
    return NULL;
}

static void end_payload(sa2a_channel_t *channel, const char *failure)
{
    sa2a_offer_t *offer = &channel->offers[channel->n_received++ % SA2A_CHANNEL_OFFERS];
    sa2a_region_release(offer->temporary);
    if (offer->receive != NULL)
        sa2a_endpoint_received(offer->receive, failure);
}

void sa2a_channel_receive(sa2a_channel_t *channel, const uint8_t *message, size_t len)
{
    assert(sa2a_channel_live(channel));
    prefix_t prefix = {0};
    if (len >= sizeof(prefix))
        memcpy(&prefix, message, sizeof(prefix));
    const uint8_t *body = message + sizeof(prefix);

    const char *fault = NULL;
    if (prefix.kind == MESSAGE_HEAD)
        fault = receive_head(channel, body, len - sizeof(prefix), prefix.payload_len);
    else if (prefix.kind == MESSAGE_PLACE)
        fault = receive_place(channel, body, len - sizeof(prefix));
    else if (prefix.kind != MESSAGE_WRITTEN)
        fault =
            len < sizeof(prefix) ? "a message that is too short" : "a message of an unknown kind";
    else if (channel->n_received == channel->n_answered)
        fault = "a payload that has no place";
    else
        end_payload(channel, NULL);
    if (fault != NULL)
        reject(channel, fault);
}

void sa2a_channel_reset(sa2a_channel_t *channel)
{
    static const char failure[] = "the connection was closed";
    sa2a_list_t *stages[] = {&channel->placed, &channel->announced, &channel->queued};
    channel->backend->ops->destroy_qp(channel->backend, channel->id);
    sa2a_channel_finish(channel, channel->n_submitted - channel->n_finished, failure);
    for (size_t i = 0; i < SA2A_COUNT_OF(stages); i++) {
        for (sa2a_packet_t *packet;
             (packet = SA2A_LIST_POP(stages[i], sa2a_packet_t, node)) != NULL;)
            sa2a_endpoint_sent(packet, failure);
    }
    while (channel->n_written != channel->n_placed)
        sa2a_region_release(channel->imports[channel->n_written++ % SA2A_CHANNEL_OFFERS]);
    while (channel->n_received != channel->n_offered)
        end_payload(channel, failure);
    channel->n_answered = channel->n_offered;
    channel->n_unwritten = 0;
    sa2a_list_remove(&channel->node);
    sa2a_endpoint_release(channel->conn.ep);
    channel->state = SA2A_CHANNEL_FREE;
}
