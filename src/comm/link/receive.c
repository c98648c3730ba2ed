/* An endpoint's receiving side. It puts packets back in order, and reassembles fragments. */
#include "comm/link/link.h"

#include <string.h>

/* A reassembly is a body that comes through a transport. The first fragment to arrive allocates
 * it. */
typedef struct reassembly {
    sa2a_list_t node;
    uint32_t token;
    uint64_t len;
    uint64_t filled;     /* by fragments whose turn has come */
    sa2a_block_t *block; /* NULL if there was no memory */
    uint64_t counted;    /* in the context's `reassembling` */
    bool unwanted;
} reassembly_t;

/* An arrival is a packet that waits for its payload, or for earlier packets. */
typedef struct arrival {
    sa2a_recv_t receive;
    sa2a_list_t node;
    sa2a_endpoint_t *ep;
    sa2a_head_t head;
    size_t payload_len;
    sa2a_block_t *block; /* holds the receive descriptor's place, or a long inline body */
    bool received;
    uint8_t body[SA2A_INLINE_MAX];
} arrival_t;

void sa2a_rx_init(sa2a_rx_t *rx)
{
    rx->next_seq = sa2a_counter_origin;
    sa2a_list_init(&rx->arrivals);
    sa2a_list_init(&rx->reassemblies);
}

static void fail_for_memory(sa2a_endpoint_t *ep)
{
    sa2a_endpoint_fail_now(ep, SA2A_ERR_NO_MEMORY,
                           "rank %d has no memory for a record from rank %d", ep->ctx->rank,
                           ep->peer);
}

static reassembly_t *reassembly_find(sa2a_endpoint_t *ep, uint32_t token)
{
    SA2A_LIST_FOREACH (reassembly_t, reassembly, &ep->rx.reassemblies, node) {
        if (reassembly->token == token)
            return reassembly;
    }
    return NULL;
}

/* Allocates a body in the kind of memory that it was sent in, or as near to that as can be had. */
static sa2a_block_t *allocate_body(sa2a_context_t *ctx, const sa2a_head_t *head)
{
    uint16_t flags = ctx->gpu != NULL ? head->record.flags : 0;
    sa2a_block_t *block = NULL;
    if ((flags & SA2A_FLAG_DIRECT) && ctx->network->carries_device)
        sa2a_pool_alloc_in(&ctx->pool, SA2A_MEMORY_DEVICE, head->span.len, &block);
    if (block == NULL && (flags & (SA2A_FLAG_FROM_PINNED | SA2A_FLAG_FROM_DEVICE)))
        sa2a_pool_alloc_in(&ctx->pool, SA2A_MEMORY_PINNED, head->span.len, &block);
    if (block == NULL)
        sa2a_pool_alloc(&ctx->pool, head->span.len, &block);
    return block;
}

/* A streaming edge's credit has already made room for its bodies. */
static bool is_wanted(const sa2a_context_t *ctx, const sa2a_head_t *head)
{
    return (head->record.flags & SA2A_FLAG_STREAMING) ||
           ctx->sink.has_room(ctx->sink.arg, head->span.len);
}

static reassembly_t *reassembly_for(sa2a_endpoint_t *ep, const sa2a_head_t *head)
{
    const sa2a_span_t *span = &head->span;
    reassembly_t *reassembly = reassembly_find(ep, span->token);
    if (reassembly != NULL)
        return reassembly;
    reassembly = sa2a_cache_get(&ep->ctx->reassemblies, sizeof(*reassembly));
    if (reassembly == NULL)
        return NULL;
    *reassembly = (reassembly_t){.token = span->token, .len = span->len};
    sa2a_list_append(&ep->rx.reassemblies, &reassembly->node);

    /* Without a block the fragments are dropped, and only the exchange that they are for fails. */
    sa2a_context_t *ctx = ep->ctx;
    bool bounded = head->record.flags & SA2A_FLAG_STREAMING;
    if (span->len > SA2A_BULK_BODY)
        sa2a_engine_note_needed(ctx->engine);
    reassembly->unwanted = !is_wanted(ctx, head);
    if (!reassembly->unwanted)
        reassembly->block = allocate_body(ctx, head);
    reassembly->counted = reassembly->block != NULL && !bounded ? span->len : 0;
    ctx->reassembling += reassembly->counted;
    return reassembly;
}

static void reassembly_free(sa2a_endpoint_t *ep, reassembly_t *reassembly)
{
    sa2a_list_remove(&reassembly->node);
    ep->ctx->reassembling -= reassembly->counted;
    sa2a_block_unref(reassembly->block);
    sa2a_cache_put(&ep->ctx->reassemblies, reassembly);
}

static void arrival_free(arrival_t *arrival)
{
    if (arrival->receive.slab != NULL)
        arrival->receive.slab->n_transfers_ended++;
    sa2a_block_unref(arrival->block);
    sa2a_endpoint_release(arrival->ep);
    sa2a_cache_put(&arrival->ep->ctx->arrivals, arrival);
}

static SA2A_NOINLINE const char *handle_own_record(sa2a_endpoint_t *ep, const sa2a_record_t *record)
{
    if (record->type == SA2A_RECORD_GOODBYE || record->type == SA2A_RECORD_FAREWELL) {
        sa2a_endpoint_receive_parting(ep, record);
    } else if (record->type == SA2A_RECORD_ABANDON) {
        reassembly_t *reassembly = reassembly_find(ep, record->count);
        if (reassembly == NULL)
            return "the end of a body that it never began";
        reassembly_free(ep, reassembly);
    } else {
        return sa2a_loans_receive(ep, record);
    }
    return NULL;
}

/* Counts a fragment, and with the last one gives the body. */
static SA2A_NOINLINE const char *add_fragment(sa2a_endpoint_t *ep, const sa2a_span_t *span,
                                              size_t fragment_len, sa2a_body_t *body)
{
    reassembly_t *reassembly = reassembly_find(ep, span->token);
    if (reassembly == NULL || reassembly->len != span->len || reassembly->filled != span->offset)
        return "fragments that do not fit together";
    reassembly->filled += fragment_len;
    if (reassembly->filled == reassembly->len) {
        body->block = sa2a_block_ref(reassembly->block);
        body->unwanted = reassembly->unwanted;
        body->data = body->block != NULL ? body->block->data : NULL;
        reassembly_free(ep, reassembly);
    }
    return NULL;
}

/* Copies a body that is too long to stay with its record. Returns NULL if there is no memory. */
static SA2A_NOINLINE sa2a_block_t *copy_to_pool(sa2a_context_t *ctx, sa2a_head_t *head)
{
    sa2a_block_t *block = NULL;
    sa2a_pool_alloc(&ctx->pool, head->span.len, &block);
    head->body = block != NULL ? memcpy(block->data, head->body, head->span.len) : NULL;
    return block;
}

/* Acts on the next record in sequence. It takes `copy`, which is NULL or holds an inline body. */
static void handle(sa2a_endpoint_t *ep, const sa2a_head_t *head, size_t payload_len,
                   sa2a_block_t *copy)
{
    const sa2a_record_t *record = &head->record;
    sa2a_body_t body = {.block = copy, .data = head->body, .len = head->span.len};
    const char *fault = NULL;
    ep->rx.next_seq++;

    if (record->flags & SA2A_FLAG_CARRIED)
        fault = add_fragment(ep, &head->span, payload_len, &body);
    else if (record->flags & SA2A_FLAG_SHARED)
        fault = sa2a_loans_borrow(ep, &head->span, &body);
    else if (record->type < SA2A_RECORD_FRAME)
        fault = handle_own_record(ep, record);

    if (fault == NULL && record->type >= SA2A_RECORD_FRAME && sa2a_endpoint_is_receiving(ep) &&
        !ep->ctx->closing)
        fault = ep->ctx->sink.receive(ep->ctx->sink.arg, ep, record, &body);
    sa2a_block_unref(body.block);
    if (fault != NULL)
        sa2a_endpoint_reject(ep, fault);
}

static void handle_in_order(sa2a_endpoint_t *ep)
{
    for (;;) {
        arrival_t *arrival = SA2A_LIST_FIRST(&ep->rx.arrivals, arrival_t, node);
        if (!sa2a_endpoint_is_receiving(ep) || arrival == NULL || !arrival->received ||
            arrival->head.record.seq != ep->rx.next_seq)
            return;
        sa2a_list_remove(&arrival->node);
        handle(ep, &arrival->head, arrival->payload_len,
               arrival->head.body != NULL ? sa2a_block_ref(arrival->block) : NULL);
        arrival_free(arrival);
    }
}

/* Returns the node after which `seq` belongs, or NULL if that number has been seen. */
static sa2a_list_t *place_in_order(sa2a_endpoint_t *ep, uint64_t seq)
{
    if (seq < ep->rx.next_seq)
        return NULL;
    sa2a_list_t *place = ep->rx.arrivals.prev;
    for (; place != &ep->rx.arrivals; place = place->prev) {
        uint64_t other = SA2A_CONTAINER_OF(place, arrival_t, node)->head.record.seq;
        if (other <= seq)
            return other < seq ? place : NULL;
    }
    return place;
}

static bool prepare_receive(sa2a_endpoint_t *ep, arrival_t *arrival)
{
    const sa2a_span_t *span = &arrival->head.span;
    reassembly_t *reassembly = reassembly_for(ep, &arrival->head);
    if (reassembly == NULL) {
        fail_for_memory(ep);
        return false;
    }
    if (reassembly->len != span->len || span->offset < reassembly->filled) {
        sa2a_endpoint_reject(ep, "fragments that do not fit together");
        return false;
    }
    if (reassembly->block != NULL) {
        arrival->block = sa2a_block_ref(reassembly->block);
        arrival->receive.place = reassembly->block->data + span->offset;
        arrival->receive.slab = reassembly->block->slab;
        arrival->receive.slab->n_transfers_begun++;
    }
    return true;
}

static SA2A_NOINLINE sa2a_recv_t *add_arrival(sa2a_endpoint_t *ep, const sa2a_head_t *head,
                                              size_t payload_len)
{
    sa2a_list_t *place = place_in_order(ep, head->record.seq);
    if (place == NULL) {
        sa2a_endpoint_reject(ep, "a sequence number twice");
        return NULL;
    }

    /* The record that is missing may be a release, which is in the ring but woke nobody. */
    if (head->record.seq != ep->rx.next_seq && ep->shm != NULL &&
        ep->shm->transport->ring->expect != NULL)
        ep->shm->transport->ring->expect(ep->shm);
    arrival_t *arrival = sa2a_cache_get(&ep->ctx->arrivals, sizeof(*arrival));
    if (arrival == NULL) {
        fail_for_memory(ep);
        return NULL;
    }

    arrival->receive = (sa2a_recv_t){.place = NULL};
    arrival->ep = ep;
    sa2a_endpoint_hold(ep);
    arrival->head = *head;
    arrival->payload_len = payload_len;
    arrival->block = NULL;
    arrival->received = payload_len == 0;
    if (head->body != NULL && head->span.len > SA2A_INLINE_MAX)
        arrival->block = copy_to_pool(ep->ctx, &arrival->head);
    else if (head->body != NULL)
        arrival->head.body = memcpy(arrival->body, head->body, head->span.len);
    if (!arrival->received && !prepare_receive(ep, arrival)) {
        arrival_free(arrival);
        return NULL;
    }
    sa2a_list_insert_after(place, &arrival->node);
    return arrival->received ? NULL : &arrival->receive;
}

/* Says whether a record's turn has come, and no other with its number is waiting. */
static bool is_next(sa2a_endpoint_t *ep, const sa2a_record_t *record)
{
    const arrival_t *first = SA2A_LIST_FIRST(&ep->rx.arrivals, arrival_t, node);
    return record->seq == ep->rx.next_seq &&
           (first == NULL || first->head.record.seq != record->seq);
}

sa2a_recv_t *sa2a_endpoint_arrive(sa2a_endpoint_t *ep, const void *bytes, size_t head_len,
                                  size_t payload_len)
{
    if (!sa2a_endpoint_is_receiving(ep))
        return NULL;
    sa2a_head_t head;
    const char *fault = sa2a_head_decode(bytes, head_len, payload_len, &head);
    if (fault != NULL) {
        sa2a_endpoint_reject(ep, fault);
        return NULL;
    }

    sa2a_endpoint_note_packet(ep, &head.record);
    if (head.record.type <= SA2A_RECORD_PONG)
        return NULL;
    if (payload_len > 0 || !is_next(ep, &head.record))
        return add_arrival(ep, &head, payload_len);
    bool is_long = head.body != NULL && head.span.len > SA2A_INLINE_MAX;
    handle(ep, &head, 0, is_long ? copy_to_pool(ep->ctx, &head) : NULL);
    handle_in_order(ep);
    return NULL;
}

bool sa2a_endpoint_arrive_whole(sa2a_endpoint_t *ep, const void *bytes, size_t head_len,
                                const void *payload, size_t payload_len)
{
    sa2a_head_t head;
    if (!sa2a_endpoint_is_receiving(ep) || sa2a_head_decode(bytes, head_len, payload_len, &head) ||
        head.span.len != payload_len || !is_next(ep, &head.record) || !is_wanted(ep->ctx, &head))
        return false;
    sa2a_block_t *block = allocate_body(ep->ctx, &head);
    if (block == NULL || block->memory == SA2A_MEMORY_DEVICE) {
        sa2a_block_unref(block);
        return false;
    }
    sa2a_endpoint_note_packet(ep, &head.record);
    head.record.flags &= (uint16_t)~SA2A_FLAG_CARRIED;
    head.body = memcpy(block->data, payload, payload_len);
    handle(ep, &head, 0, block);
    handle_in_order(ep);
    return true;
}

void sa2a_endpoint_received(sa2a_recv_t *receive, const char *failure)
{
    arrival_t *arrival = SA2A_CONTAINER_OF(receive, arrival_t, receive);
    sa2a_endpoint_t *ep = arrival->ep;
    if (failure != NULL)
        sa2a_endpoint_fail(ep, SA2A_ERR_PEER, "receiving from rank %d failed: %s", ep->peer,
                           failure);

    /* A lost packet leaves a gap, at which handling stops. */
    if (failure != NULL || sa2a_endpoint_is_down(ep)) {
        sa2a_list_remove(&arrival->node);
        arrival_free(arrival);
        return;
    }
    arrival->received = true;
    sa2a_endpoint_heard(ep);
    handle_in_order(ep);
}

void sa2a_rx_drop_all(sa2a_endpoint_t *ep)
{
    /* An arrival whose payload is outstanding is freed when the transport reports it. */
    SA2A_LIST_FOREACH (arrival_t, arrival, &ep->rx.arrivals, node) {
        sa2a_list_remove(&arrival->node);
        if (arrival->received)
            arrival_free(arrival);
    }
    SA2A_LIST_FOREACH (reassembly_t, reassembly, &ep->rx.reassemblies, node)
        reassembly_free(ep, reassembly);
}
