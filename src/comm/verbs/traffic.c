/* Packets on an open channel. A head goes as one message. If it announces a payload, the receiver
 * answers with a place, and the sender writes there and chains a message that says so.
 *
 * Having the receiver read instead would take as long, but leave it owing an acknowledgement after
 * its exchange had completed, when its caller need make no further call. */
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
    uint8_t blob[SA2A_BLOB_MAX]; /* its region's, to the end of the message */
} place_t;

static_assert(sizeof(prefix_t) + sizeof(place_t) <= SA2A_CORE_SLOT_BYTES, "a place fits a slot");
static_assert(sizeof(prefix_t) + SA2A_HEAD_MAX <= SA2A_CORE_SLOT_BYTES, "a head fits a slot");
static_assert(sizeof(sa2a_ref_t) == sizeof(((sa2a_packet_t *)NULL)->envelope),
              "a packet keeps its place in its envelope");

void sa2a_traffic_init(sa2a_traffic_t *traffic)
{
    *traffic = (sa2a_traffic_t){.n_unwritten = 0};
    sa2a_list_init(&traffic->queued);
    sa2a_list_init(&traffic->announced);
    sa2a_list_init(&traffic->placed);
}

/* ---- Sending ---- */

static void submit(sa2a_channel_t *channel, sa2a_core_command_t *command, sa2a_transfer_t transfer)
{
    sa2a_traffic_t *traffic = &channel->traffic;
    traffic->transfers[traffic->n_submitted++ % SA2A_CORE_BACKLOG] = transfer;
    command->conn = channel->id;
    sa2a_rings_submit(sa2a_card_of(channel)->rings, command);
}

static void submit_message(sa2a_channel_t *channel, prefix_t prefix, const void *body, size_t len,
                           sa2a_transfer_t transfer)
{
    uint8_t *slot = channel->slots.out[channel->traffic.n_submitted % SA2A_CORE_BACKLOG];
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
        sa2a_list_append(&channel->traffic.announced, &packet->node);
        channel->traffic.n_unwritten++;
    }
    submit_message(channel, (prefix_t){MESSAGE_HEAD, (uint32_t)packet->payload_len}, packet->head,
                   packet->head_len,
                   (sa2a_transfer_t){.packet = packet->payload_len > 0 ? NULL : packet});
}

static sa2a_status_t submit_place(sa2a_channel_t *channel, sa2a_offer_t *offer)
{
    place_t place;
    place.ref = (sa2a_ref_t){.address = 0};
    size_t len = sizeof(place.ref);
    const sa2a_landing_t *landing = offer->landing;
    if (landing != NULL && landing->place != NULL) {
        const sa2a_region_t *region;
        sa2a_status_t status =
            sa2a_region_expose(sa2a_card_of(channel), landing->slab, landing->place, offer->len,
                               true, &region, &offer->temporary);
        if (status != SA2A_OK)
            return status;
        place.ref = (sa2a_ref_t){(uintptr_t)landing->place, region->rkey};
        if (region->blob_len > 0)
            memcpy(place.blob, region->blob, region->blob_len);
        len += region->blob_len;
    }
    channel->traffic.n_answered++;
    submit_message(channel, (prefix_t){.kind = MESSAGE_PLACE}, &place, len,
                   (sa2a_transfer_t){.packet = NULL});
    return SA2A_OK;
}

static sa2a_status_t submit_payload(sa2a_channel_t *channel, sa2a_packet_t *packet)
{
    sa2a_traffic_t *traffic = &channel->traffic;
    sa2a_core_command_t write = {.op = SA2A_CORE_WRITE, .len = (uint32_t)packet->payload_len};
    memcpy(&write.remote, packet->envelope, sizeof(write.remote));
    if (write.remote.address != 0) {
        sa2a_transfer_t transfer = {.packet = NULL};
        const sa2a_region_t *region;
        sa2a_status_t status =
            sa2a_region_expose(sa2a_card_of(channel), packet->slab, packet->payload,
                               packet->payload_len, false, &region, &transfer.temporary);
        if (status != SA2A_OK)
            return status;
        write.local = (sa2a_ref_t){(uintptr_t)packet->payload, region->lkey};
        submit(channel, &write, transfer);
    }
    sa2a_list_remove(&packet->node);
    traffic->n_unwritten--;
    sa2a_region_t *import = traffic->imports[traffic->n_written++ % SA2A_CHANNEL_OFFERS];
    submit_message(channel, (prefix_t){.kind = MESSAGE_WRITTEN}, NULL, 0,
                   (sa2a_transfer_t){packet, import});
    return SA2A_OK;
}

bool sa2a_traffic_submit(sa2a_channel_t *channel)
{
    sa2a_traffic_t *traffic = &channel->traffic;
    sa2a_packet_t *placed = SA2A_LIST_FIRST(&traffic->placed, sa2a_packet_t, node);
    sa2a_packet_t *queued = SA2A_LIST_FIRST(&traffic->queued, sa2a_packet_t, node);
    if (traffic->n_submitted - traffic->n_finished > SA2A_CORE_BACKLOG - 2)
        return false;

    /* What has begun comes first, and of that what the peer is waiting to act on. */
    sa2a_status_t status = SA2A_OK;
    if (traffic->n_answered != traffic->n_offered)
        status = submit_place(channel, &traffic->offers[traffic->n_answered % SA2A_CHANNEL_OFFERS]);
    else if (placed != NULL)
        status = submit_payload(channel, placed);
    else if (queued != NULL &&
             (queued->payload_len == 0 || traffic->n_unwritten < SA2A_CHANNEL_OFFERS))
        submit_head(channel, queued);
    else
        return false;

    if (status != SA2A_OK)
        sa2a_channel_fail(channel);
    return status == SA2A_OK;
}

void sa2a_traffic_finish(sa2a_traffic_t *traffic, uint32_t count, const char *failure)
{
    for (; count > 0; count--) {
        sa2a_transfer_t *transfer = &traffic->transfers[traffic->n_finished++ % SA2A_CORE_BACKLOG];
        sa2a_region_release(&transfer->temporary);
        if (transfer->packet != NULL)
            sa2a_link_sent(transfer->packet, failure);
    }
}

/* ---- Receiving ---- */

static const char *receive_head(sa2a_channel_t *channel, const uint8_t *head, size_t len,
                                uint32_t payload_len)
{
    sa2a_traffic_t *traffic = &channel->traffic;
    if (payload_len > 0 && traffic->n_offered - traffic->n_landed == SA2A_CHANNEL_OFFERS)
        return "too many payloads at once";
    sa2a_landing_t *landing = sa2a_link_arrive(channel->conn.link, head, len, payload_len);
    if (payload_len > 0)
        traffic->offers[traffic->n_offered++ % SA2A_CHANNEL_OFFERS] =
            (sa2a_offer_t){.landing = landing, .len = payload_len};
    return NULL;
}

static const char *receive_place(sa2a_channel_t *channel, const uint8_t *place, size_t len)
{
    sa2a_traffic_t *traffic = &channel->traffic;
    sa2a_card_t *card = sa2a_card_of(channel);
    sa2a_packet_t *packet = SA2A_LIST_FIRST(&traffic->announced, sa2a_packet_t, node);
    sa2a_ref_t ref;
    if (len < sizeof(ref) || packet == NULL)
        return "a place for no payload";
    memcpy(&ref, place, sizeof(ref));
    bool needs_blob = ref.address != 0 && card->ops->import != NULL;
    if (needs_blob != (len > sizeof(ref)))
        return "a place of the wrong length";

    sa2a_region_t *import = NULL;
    if (needs_blob) {
        if (sa2a_region_import(card, place + sizeof(ref), len - sizeof(ref), &import) != SA2A_OK) {
            sa2a_channel_fail(channel);
            return NULL;
        }
        ref.key = import->rkey;
    }
    traffic->imports[traffic->n_placed++ % SA2A_CHANNEL_OFFERS] = import;
    sa2a_list_remove(&packet->node);
    memcpy(packet->envelope, &ref, sizeof(ref));
    sa2a_list_append(&traffic->placed, &packet->node);
    return NULL;
}

static void land(sa2a_traffic_t *traffic, const char *failure)
{
    sa2a_offer_t *offer = &traffic->offers[traffic->n_landed++ % SA2A_CHANNEL_OFFERS];
    sa2a_region_release(&offer->temporary);
    if (offer->landing != NULL)
        sa2a_link_landed(offer->landing, failure);
}

const char *sa2a_traffic_receive(sa2a_channel_t *channel, const uint8_t *message, size_t len)
{
    sa2a_traffic_t *traffic = &channel->traffic;
    prefix_t prefix;
    if (len < sizeof(prefix))
        return "a message that is too short";
    memcpy(&prefix, message, sizeof(prefix));
    const uint8_t *body = message + sizeof(prefix);

    if (prefix.kind == MESSAGE_HEAD)
        return receive_head(channel, body, len - sizeof(prefix), prefix.payload_len);
    if (prefix.kind == MESSAGE_PLACE)
        return receive_place(channel, body, len - sizeof(prefix));
    if (prefix.kind != MESSAGE_WRITTEN)
        return "a message of an unknown kind";
    if (traffic->n_landed == traffic->n_answered)
        return "a payload that has no place";
    land(traffic, NULL);
    return NULL;
}

void sa2a_traffic_abandon(sa2a_traffic_t *traffic)
{
    static const char failure[] = "the connection was closed";
    sa2a_list_t *stages[] = {&traffic->placed, &traffic->announced, &traffic->queued};
    sa2a_traffic_finish(traffic, traffic->n_submitted - traffic->n_finished, failure);
    for (size_t i = 0; i < SA2A_COUNT_OF(stages); i++) {
        for (sa2a_packet_t *packet;
             (packet = SA2A_LIST_POP(stages[i], sa2a_packet_t, node)) != NULL;)
            sa2a_link_sent(packet, failure);
    }
    while (traffic->n_written != traffic->n_placed)
        sa2a_region_release(&traffic->imports[traffic->n_written++ % SA2A_CHANNEL_OFFERS]);
    while (traffic->n_landed != traffic->n_offered)
        land(traffic, failure);
}
