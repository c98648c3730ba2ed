/* A packet's life, which a transport can prolong past its sending. */
#include "comm/link/link.h"

#include <string.h>

/* A held packet copies a payload of up to this length that is outside the pool, and lets its owner
 * have it back at once. That costs less than asking the peer for a receipt. */
#define COPIED_MAX (32 * SA2A_KIB)

sa2a_packet_t *sa2a_packet_create(sa2a_endpoint_t *ep, sa2a_message_t *message)
{
    sa2a_packet_t *packet = sa2a_cache_get(&ep->ctx->packets, sizeof(*packet));
    if (packet == NULL) {
        sa2a_endpoint_fail(ep, SA2A_ERR_NO_MEMORY, "rank %d has no memory for a packet to rank %d",
                           ep->ctx->rank, ep->peer);
        return NULL;
    }
    packet->ep = ep;
    packet->message = message;
    packet->payload = NULL;
    packet->payload_len = 0;
    packet->slab = NULL;
    packet->held = NULL;
    packet->held_len = 0;
    packet->n_holds = 1;
    return packet;
}

static void take_block(sa2a_packet_t *packet, sa2a_block_t *block)
{
    packet->held = block;
    packet->held_len = block->size;
}

static sa2a_status_t copy_payload(sa2a_packet_t *packet)
{
    sa2a_block_t *copy;
    sa2a_status_t status = sa2a_pool_alloc(&packet->ep->ctx->pool, packet->payload_len, &copy);
    if (status == SA2A_OK) {
        take_block(packet, copy);
        packet->payload = memcpy(copy->data, packet->payload, packet->payload_len);
    }
    return status;
}

bool sa2a_packet_is_awaited(const sa2a_packet_t *packet)
{
    return packet->payload_len > COPIED_MAX && packet->slab == NULL;
}

void sa2a_packet_hold(sa2a_packet_t *packet)
{
    packet->n_holds++;
    if (packet->payload_len == 0 || packet->held != NULL)
        return;
    bool copied = packet->slab == NULL && packet->payload_len <= COPIED_MAX &&
                  copy_payload(packet) == SA2A_OK;
    if (!copied)
        take_block(packet, sa2a_block_ref(packet->message->block));
}

void sa2a_packet_release(sa2a_packet_t *packet)
{
    if (--packet->n_holds > 0)
        return;
    sa2a_block_unref(packet->held);
    sa2a_cache_put(&packet->ep->ctx->packets, packet);
}

sa2a_status_t sa2a_packet_copy_to_pool(sa2a_packet_t *packet)
{
    if (packet->slab != NULL || packet->payload_len == 0)
        return SA2A_OK;
    sa2a_status_t status = copy_payload(packet);
    if (status == SA2A_OK) {
        packet->slab = packet->held->slab;
        packet->slab->n_transfers_begun++;
    }
    return status;
}
