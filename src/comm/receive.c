/* A link's incoming side: packets are put back in order, and pieces back together. */
#include "comm/internal.h"

#include <string.h>

/* A body that comes through the transport. Its first piece to arrive allocates it. */
typedef struct assembly {
    sa2a_list_t node;
    uint32_t token;
    uint64_t len;
    uint64_t filled;     /* by pieces whose turn has come */
    sa2a_block_t *block; /* NULL if there was no memory */
    uint64_t counted;    /* in the net's `assembling` */
    bool unwanted;
} assembly_t;

/* A packet that waits for its payload, or for earlier packets. */
typedef struct arrival {
    sa2a_landing_t landing;
    sa2a_list_t node;
    sa2a_link_t *link;
    sa2a_head_t head;
    size_t payload_len;
    sa2a_block_t *block; /* keeps the landing's place alive */
    bool landed;
    uint8_t body[SA2A_INLINE_MAX];
} arrival_t;

static void fail_for_memory(sa2a_link_t *link)
{
    sa2a_link_condemn(link, SA2A_ERR_NO_MEMORY, "rank %d has no memory for a record from rank %d",
                      link->net->rank, link->peer);
}

static assembly_t *assembly_find(sa2a_link_t *link, uint32_t token)
{
    SA2A_LIST_FOREACH (assembly_t, assembly, &link->assemblies, node) {
        if (assembly->token == token)
            return assembly;
    }
    return NULL;
}

/* Lands a body in the kind of memory that it was sent in, or as near to that as can be had. */
static sa2a_block_t *allocate_body(sa2a_net_t *net, const sa2a_head_t *head)
{
    uint16_t flags = net->gpu != NULL ? head->record.flags : 0;
    sa2a_block_t *block = NULL;
    if ((flags & SA2A_FLAG_DIRECT) && net->wide->carries_device)
        sa2a_pool_alloc_in(&net->pool, SA2A_MEMORY_DEVICE, head->span.len, &block);
    if (block == NULL && (flags & (SA2A_FLAG_FROM_PINNED | SA2A_FLAG_FROM_DEVICE)))
        sa2a_pool_alloc_in(&net->pool, SA2A_MEMORY_PINNED, head->span.len, &block);
    if (block == NULL)
        sa2a_pool_alloc(&net->pool, head->span.len, &block);
    return block;
}

static assembly_t *assembly_for(sa2a_link_t *link, const sa2a_head_t *head)
{
    const sa2a_span_t *span = &head->span;
    assembly_t *assembly = assembly_find(link, span->token);
    if (assembly != NULL)
        return assembly;
    assembly = sa2a_cache_get(&link->net->assemblies, sizeof(*assembly));
    if (assembly == NULL)
        return NULL;
    *assembly = (assembly_t){.token = span->token, .len = span->len};
    sa2a_list_append(&link->assemblies, &assembly->node);

    /* Without a block the pieces are dropped, and only the exchange that they are for fails. */
    sa2a_net_t *net = link->net;
    bool bounded = head->record.flags & SA2A_FLAG_STREAMING;
    assembly->unwanted = !bounded && !net->sink.has_room(net->sink.arg, span->len);
    if (!assembly->unwanted)
        assembly->block = allocate_body(net, head);
    assembly->counted = assembly->block != NULL && !bounded ? span->len : 0;
    net->assembling += assembly->counted;
    return assembly;
}

static void assembly_free(sa2a_link_t *link, assembly_t *assembly)
{
    sa2a_list_remove(&assembly->node);
    link->net->assembling -= assembly->counted;
    sa2a_block_unref(assembly->block);
    sa2a_cache_put(&link->net->assemblies, assembly);
}

static void arrival_free(arrival_t *arrival)
{
    sa2a_block_unref(arrival->block);
    sa2a_cache_put(&arrival->link->net->arrivals, arrival);
}

static SA2A_NOINLINE const char *handle_own_record(sa2a_link_t *link, const sa2a_record_t *record)
{
    if (record->type == SA2A_RECORD_GOODBYE) {
        sa2a_link_receive_goodbye(link, record);
    } else if (record->type == SA2A_RECORD_FAREWELL) {
        link->goodbye_settled = true;
        sa2a_link_wake(link);
    } else if (record->type == SA2A_RECORD_ABANDON) {
        assembly_t *assembly = assembly_find(link, record->count);
        if (assembly == NULL)
            return "the end of a body that it never began";
        assembly_free(link, assembly);
    } else {
        return sa2a_share_receive(link, record);
    }
    return NULL;
}

/* Counts a piece, and with the last one gives the body. */
static SA2A_NOINLINE const char *add_piece(sa2a_link_t *link, const sa2a_span_t *span,
                                           size_t piece_len, sa2a_body_t *body)
{
    assembly_t *assembly = assembly_find(link, span->token);
    if (assembly == NULL || assembly->len != span->len || assembly->filled != span->offset)
        return "pieces that do not fit together";
    assembly->filled += piece_len;
    if (assembly->filled == assembly->len) {
        body->block = sa2a_block_ref(assembly->block);
        body->unwanted = assembly->unwanted;
        body->data = body->block != NULL ? body->block->data : NULL;
        assembly_free(link, assembly);
    }
    return NULL;
}

/* Acts on the next record in sequence. */
static void handle(sa2a_link_t *link, const sa2a_head_t *head, size_t payload_len)
{
    const sa2a_record_t *record = &head->record;
    sa2a_body_t body = {.data = head->body, .len = head->span.len};
    const char *fault = NULL;
    link->next_seq_in++;

    if (record->flags & SA2A_FLAG_CARRIED)
        fault = add_piece(link, &head->span, payload_len, &body);
    else if (record->flags & SA2A_FLAG_SHARED)
        fault = sa2a_share_borrow(link, &head->span, &body);
    else if (record->type < SA2A_RECORD_FRAME)
        fault = handle_own_record(link, record);

    if (fault == NULL && record->type >= SA2A_RECORD_FRAME && !link->deaf && !link->net->closing)
        fault = link->net->sink.receive(link->net->sink.arg, link, record, &body);
    sa2a_block_unref(body.block);
    if (fault != NULL)
        sa2a_link_reject(link, fault);
}

static void handle_those_in_turn(sa2a_link_t *link)
{
    for (;;) {
        arrival_t *arrival = SA2A_LIST_FIRST(&link->arrivals, arrival_t, node);
        if (link->deaf || arrival == NULL || !arrival->landed ||
            arrival->head.record.seq != link->next_seq_in)
            return;
        sa2a_list_remove(&arrival->node);
        handle(link, &arrival->head, arrival->payload_len);
        arrival_free(arrival);
    }
}

/* The node after which `seq` belongs, or NULL if that number has been seen. */
static sa2a_list_t *place_in_line(sa2a_link_t *link, uint64_t seq)
{
    if (seq < link->next_seq_in)
        return NULL;
    sa2a_list_t *place = link->arrivals.prev;
    for (; place != &link->arrivals; place = place->prev) {
        uint64_t other = SA2A_CONTAINER_OF(place, arrival_t, node)->head.record.seq;
        if (other <= seq)
            return other < seq ? place : NULL;
    }
    return place;
}

static bool prepare_landing(sa2a_link_t *link, arrival_t *arrival)
{
    const sa2a_span_t *span = &arrival->head.span;
    assembly_t *assembly = assembly_for(link, &arrival->head);
    if (assembly == NULL) {
        fail_for_memory(link);
        return false;
    }
    if (assembly->len != span->len || span->offset < assembly->filled) {
        sa2a_link_reject(link, "pieces that do not fit together");
        return false;
    }
    if (assembly->block != NULL) {
        arrival->block = sa2a_block_ref(assembly->block);
        arrival->landing.place = assembly->block->data + span->offset;
        arrival->landing.slab = assembly->block->slab;
    }
    return true;
}

static SA2A_NOINLINE sa2a_landing_t *line_up(sa2a_link_t *link, const sa2a_head_t *head,
                                             size_t payload_len)
{
    sa2a_list_t *place = place_in_line(link, head->record.seq);
    if (place == NULL) {
        sa2a_link_reject(link, "a sequence number twice");
        return NULL;
    }
    arrival_t *arrival = sa2a_cache_get(&link->net->arrivals, sizeof(*arrival));
    if (arrival == NULL) {
        fail_for_memory(link);
        return NULL;
    }

    arrival->landing = (sa2a_landing_t){.place = NULL};
    arrival->link = link;
    arrival->head = *head;
    arrival->payload_len = payload_len;
    arrival->block = NULL;
    arrival->landed = payload_len == 0;
    if (head->body != NULL)
        arrival->head.body = memcpy(arrival->body, head->body, head->span.len);
    if (!arrival->landed && !prepare_landing(link, arrival)) {
        arrival_free(arrival);
        return NULL;
    }
    sa2a_list_insert_after(place, &arrival->node);
    return arrival->landed ? NULL : &arrival->landing;
}

static void note_sign_of_life(sa2a_link_t *link, bool asked)
{
    link->silent_ns = 0;
    link->counters.messages_received++;
    link->pong_due |= asked;

    /* Where there is a local socket, it is the answer there that says which way records go. */
    bool first_answer = !link->answered && !link->watched;
    link->answered |= first_answer;
    if (asked || first_answer)
        sa2a_link_wake(link);
}

sa2a_landing_t *sa2a_link_arrive(sa2a_link_t *link, const void *bytes, size_t head_len,
                                 size_t payload_len)
{
    if (link->deaf)
        return NULL;
    sa2a_head_t head;
    const char *fault = sa2a_head_decode(bytes, head_len, payload_len, &head);
    if (fault != NULL) {
        sa2a_link_reject(link, fault);
        return NULL;
    }

    note_sign_of_life(link, head.record.type == SA2A_RECORD_PING);
    if (head.record.type <= SA2A_RECORD_PONG)
        return NULL;
    const arrival_t *first = SA2A_LIST_FIRST(&link->arrivals, arrival_t, node);
    if (payload_len > 0 || head.record.seq != link->next_seq_in ||
        (first != NULL && first->head.record.seq == head.record.seq))
        return line_up(link, &head, payload_len);
    handle(link, &head, 0);
    handle_those_in_turn(link);
    return NULL;
}

void sa2a_link_landed(sa2a_landing_t *landing, const char *failure)
{
    arrival_t *arrival = SA2A_CONTAINER_OF(landing, arrival_t, landing);
    sa2a_link_t *link = arrival->link;
    if (failure != NULL)
        sa2a_link_fail(link, SA2A_ERR_PEER, "receiving from rank %d failed: %s", link->peer,
                       failure);

    /* A lost packet leaves a gap, at which handling stops. */
    if (failure != NULL || link->state == SA2A_LINK_DOWN) {
        sa2a_list_remove(&arrival->node);
        arrival_free(arrival);
        return;
    }
    arrival->landed = true;
    link->silent_ns = 0;
    handle_those_in_turn(link);
}

void sa2a_receive_drop_pending(sa2a_link_t *link)
{
    /* One that has not landed is freed when the transport lets go of it. */
    SA2A_LIST_FOREACH (arrival_t, arrival, &link->arrivals, node) {
        sa2a_list_remove(&arrival->node);
        if (arrival->landed)
            arrival_free(arrival);
    }
    SA2A_LIST_FOREACH (assembly_t, assembly, &link->assemblies, node)
        assembly_free(link, assembly);
}
