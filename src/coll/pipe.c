#include "coll/pipe.h"

#include "util/cpu.h"

#include <stdlib.h>
#include <string.h>

/* A PIPE record has its kind in `count`, and the id of the end that it is for in `op_id`. */
typedef enum kind {
    OPEN,   /* from the reader; round: its id; the body is its block */
    ACCEPT, /* from the writer; the body is its block; ordinal: its slots; round: the other depth */
    READY,  /* from the reader; ordinal: whether it polls */
    DATA,   /* round: the message's */
    CREDIT, /* round: how many the reader has released */
    WAKE,
    END /* the body is a cause */
} kind_t;

/* A shorter block would be copied into its record, and not lent. */
#define BLOCK_MIN (2 * sizeof(sa2a_pipe_flags_t))
static_assert(BLOCK_MIN > SA2A_INLINE_MAX, "a pipe's block can be lent");
static_assert(offsetof(sa2a_slot_t, data) == SA2A_PLAN_ALIGNMENT, "a slot keeps the alignment");

/* A pipe is as deep as it can be while its messages in flight fit these sizes. Slots should stay
 * in the cache, whereas each credit between hosts costs as much as a message. They must also
 * fit this part of either end's memory limit. */
#define SLOTS_BYTES (36 * SA2A_KIB)
#define RECORDS_BYTES (4 * SA2A_MIB)
enum { PARTS_OF_A_LIMIT = 32 };

/* How much of a slot is fetched ahead of its use, which hides the trip to the other core. */
#define PREFETCHED_BYTES (2 * SA2A_KIB)

/* On AMD's processors, claiming more than this just before writing it delays the writing. */
#define AMD_CLAIMED_BYTES (SA2A_KIB + SA2A_CACHE_LINE)

enum { PAGE_BYTES = 4096 };

static _Alignas(SA2A_PLAN_ALIGNMENT) uint8_t no_bytes[1];

static unsigned depth_within(const sa2a_pipe_t *pipe, uint64_t bytes)
{
    const uint64_t limits[] = {pipe->rank->budget.limit, sa2a_endpoint_peer_memory_limit(pipe->ep)};
    for (size_t i = 0; i < SA2A_COUNT_OF(limits); i++)
        bytes = limits[i] != 0 ? sa2a_min(bytes, limits[i] / PARTS_OF_A_LIMIT) : bytes;
    unsigned depth = SA2A_PIPE_DEPTH_MAX;
    while (depth > 2 && depth * pipe->stride > bytes)
        depth /= 2;
    return depth;
}

static bool is_depth(uint64_t n)
{
    return n >= 2 && n <= SA2A_PIPE_DEPTH_MAX && (n & (n - 1)) == 0;
}

static size_t bytes_with_slots(const sa2a_pipe_t *pipe)
{
    return sizeof(sa2a_pipe_flags_t) + pipe->n_slots * pipe->stride;
}

/* The depth bounds what is in flight, so the receiver's memory limit does not apply. */
static sa2a_record_t record_of(const sa2a_pipe_t *pipe, kind_t kind, uint64_t round)
{
    return (sa2a_record_t){.type = SA2A_RECORD_PIPE,
                           .flags = SA2A_FLAG_STREAMING,
                           .count = kind,
                           .op_id = pipe->peer_id,
                           .round = round};
}

static void post(sa2a_pipe_t *pipe, sa2a_record_t record)
{
    sa2a_endpoint_post(pipe->ep, &record, NULL, 0, &pipe->replies);
}

static sa2a_status_t send_body(sa2a_pipe_t *pipe, sa2a_record_t record, sa2a_payload_t body)
{
    sa2a_message_t *message = sa2a_message_create(pipe->rank->ctx, body.block, body.data, body.len);
    if (message == NULL)
        return SA2A_FAIL_NO_MEMORY("a message");
    message->record = record;
    if (sa2a_endpoint_is_down(pipe->ep))
        sa2a_message_discard(pipe->rank->ctx, message);
    else
        sa2a_flow_offer(&pipe->flow, message);
    return SA2A_OK;
}

/* ---- Connecting ---- */

/* Sends a zeroed block of `len` bytes. Even where it is not lent, that warms the path. */
static sa2a_status_t send_block(sa2a_pipe_t *pipe, sa2a_record_t record, size_t len)
{
    len = sa2a_max(len, BLOCK_MIN);
    sa2a_status_t status =
        sa2a_pool_alloc(sa2a_context_pool(pipe->rank->ctx), len, &pipe->own_block);
    if (status != SA2A_OK)
        return status;
    uint8_t *data = memset(pipe->own_block->data, 0, len);
    return send_body(pipe, record, (sa2a_payload_t){pipe->own_block, data, len});
}

/* A plan may be waiting for this, so the engine must poll it before sleeping on. */
static void on_sent(sa2a_flow_t *flow, uint64_t charge)
{
    (void)charge;
    const sa2a_pipe_t *pipe = SA2A_CONTAINER_OF(flow, sa2a_pipe_t, flow);
    sa2a_engine_wake(sa2a_context_engine(pipe->rank->ctx));
}

static void on_reply_sent(sa2a_completion_t *replies)
{
    on_sent(&SA2A_CONTAINER_OF(replies, sa2a_pipe_t, replies)->flow, 0);
}

sa2a_status_t sa2a_pipe_open(sa2a_pipes_t *all, sa2a_rank_t *rank, int peer, uint64_t peer_id,
                             size_t usual_len, sa2a_pipe_t **pipe_p)
{
    sa2a_endpoint_t *ep;
    sa2a_status_t status = sa2a_context_endpoint(rank->ctx, peer, &ep);
    if (status != SA2A_OK)
        return status;
    sa2a_pipe_t *pipe = malloc(sizeof(*pipe));
    if (pipe == NULL)
        return SA2A_FAIL_NO_MEMORY("a plan's pipe");
    *pipe =
        (sa2a_pipe_t){.stride = sa2a_align_up(sizeof(sa2a_slot_t) + usual_len, 2 * SA2A_CACHE_LINE),
                      .usual_len = usual_len,
                      .message.data = no_bytes,
                      .ep = ep,
                      .writes = peer_id == 0,
                      .peer = peer,
                      .id = ++all->last_id,
                      .peer_id = peer_id,
                      .rank = rank};
    pipe->depth = depth_within(pipe, RECORDS_BYTES);
    sa2a_list_init(&pipe->awaited_node);
    sa2a_completion_open(&pipe->replies, on_reply_sent);
    sa2a_endpoint_hold(ep);
    sa2a_flow_open(&pipe->flow, ep, on_sent);
    sa2a_table_insert(&all->by_id, &pipe->entry, pipe->id, 0);

    if (!pipe->writes)
        status = send_block(pipe, record_of(pipe, OPEN, pipe->id), 0);
    if (status == SA2A_OK)
        *pipe_p = pipe;
    else
        sa2a_pipe_free(all, pipe);
    return status;
}

static bool is_lent(const sa2a_record_t *record, const sa2a_body_t *body, size_t len)
{
    return (record->flags & SA2A_FLAG_SHARED) && body->block != NULL &&
           body->block->memory != SA2A_MEMORY_DEVICE && body->len >= len &&
           (uintptr_t)body->data % _Alignof(sa2a_pipe_flags_t) == 0;
}

static void begin_message(sa2a_pipe_t *pipe)
{
    bool polled = pipe->slots != NULL;
    pipe->message = (sa2a_payload_t){NULL, polled ? sa2a_pipe_slot(pipe)->data : no_bytes};
    pipe->message.room = polled ? pipe->stride - sizeof(sa2a_slot_t) : 0;
}

/* Ends the handshake. The blocks are kept only if each end has the other's. */
static void settle(sa2a_pipe_t *pipe, bool polled)
{
    pipe->connected = true;
    if (!polled) {
        sa2a_block_unref(pipe->own_block);
        sa2a_block_unref(pipe->peer_block);
        pipe->own_block = pipe->peer_block = NULL;
        return;
    }
    pipe->own_flags = (void *)pipe->own_block->data;
    pipe->peer_flags = (void *)pipe->peer_block->data;
    pipe->slots = (uint8_t *)((pipe->writes ? pipe->own_flags : pipe->peer_flags) + 1);
    pipe->depth = pipe->n_slots;
    begin_message(pipe);

    /* The first round should not have to fault in the peer's block. */
    const volatile uint8_t *block = pipe->peer_block->data;
    size_t len = pipe->writes ? sizeof(sa2a_pipe_flags_t) : bytes_with_slots(pipe);
    for (size_t i = 0; i < len; i += PAGE_BYTES)
        (void)block[i];
    (void)block[len - 1];
}

/* The plan finds the failure when it next polls the pipe. */
static SA2A_COLD void run_out_of_memory(sa2a_pipe_t *pipe)
{
    sa2a_rank_t *rank = pipe->rank;
    pipe->cause =
        sa2a_cause_keep(rank, sa2a_cause(rank, SA2A_ERR_NO_MEMORY, rank->id,
                                         "rank %d ran out of memory in a plan", rank->id));
}

static const char *shake_hands(sa2a_pipe_t *pipe, const sa2a_record_t *record,
                               const sa2a_body_t *body)
{
    kind_t expected = !pipe->writes ? ACCEPT : pipe->peer_id == 0 ? OPEN : READY;
    if (record->count != expected || (expected == OPEN && record->round == 0))
        return "a pipe's records out of order";

    if (expected == OPEN) {
        pipe->peer_id = record->round;
        sa2a_record_t accept = record_of(pipe, ACCEPT, pipe->depth);
        pipe->n_slots = is_lent(record, body, BLOCK_MIN) ? depth_within(pipe, SLOTS_BYTES) : 0;
        accept.ordinal = pipe->n_slots;
        pipe->peer_block = accept.ordinal ? sa2a_block_ref(body->block) : NULL;
        if (send_block(pipe, accept, accept.ordinal ? bytes_with_slots(pipe) : pipe->usual_len) !=
            SA2A_OK)
            run_out_of_memory(pipe);
    } else if (expected == ACCEPT) {
        if (!is_depth(record->round) || (record->ordinal != 0 && !is_depth(record->ordinal)))
            return "a pipe of an impossible depth";
        pipe->depth = (unsigned)record->round;
        pipe->n_slots = (unsigned)record->ordinal;
        sa2a_record_t ready = record_of(pipe, READY, 0);
        ready.ordinal = record->ordinal != 0 && is_lent(record, body, bytes_with_slots(pipe));
        pipe->peer_block = sa2a_block_ref(body->block);
        settle(pipe, ready.ordinal);
        post(pipe, ready);
    } else {
        settle(pipe, record->ordinal != 0 && pipe->peer_block != NULL);
    }
    return NULL;
}

void sa2a_pipe_end(sa2a_pipe_t *pipe, const sa2a_error_t *cause)
{
    sa2a_flow_close(&pipe->flow);
    bool has_slots = !pipe->writes && pipe->slots != NULL;
    uint64_t seen =
        has_slots ? atomic_load_explicit(&sa2a_pipe_slot(pipe)->round, memory_order_relaxed) : 0;
    if (pipe->peer_id != 0)
        sa2a_cause_post(pipe->ep, record_of(pipe, END, seen), cause);
    if (pipe->cause == NULL)
        pipe->cause = sa2a_cause_keep(pipe->rank, cause);
}

void sa2a_pipe_free(sa2a_pipes_t *all, sa2a_pipe_t *pipe)
{
    sa2a_flow_close(&pipe->flow);
    sa2a_completion_close(&pipe->replies);
    sa2a_table_remove(&all->by_id, &pipe->entry);
    for (size_t i = 0; i < SA2A_COUNT_OF(pipe->received); i++)
        sa2a_block_unref(pipe->received[i].block);
    sa2a_block_unref(pipe->message.block);
    sa2a_block_unref(pipe->own_block);
    sa2a_block_unref(pipe->peer_block);
    sa2a_cause_free(pipe->rank, pipe->cause);
    sa2a_endpoint_release(pipe->ep);
    free(pipe);
}

/* ---- Writing ---- */

/* Claims the next slot from the offset `from`, for a message of `len` bytes. */
static void claim(const sa2a_pipe_t *pipe, size_t from, size_t len)
{
    size_t to = pipe->slots != NULL ? sizeof(sa2a_slot_t) + sa2a_min(len, PREFETCHED_BYTES) : 0;
    for (size_t i = from; i < to; i += SA2A_CACHE_LINE)
        sa2a_prefetch_for_write((uintptr_t)sa2a_pipe_slot(pipe) + i);
}

void sa2a_pipe_claim_bundle(const sa2a_pipe_t *pipe)
{
    claim(pipe, 0, pipe->usual_len);
}

void sa2a_pipe_claim_message(const sa2a_pipe_t *pipe, size_t len)
{
    if (pipe->message.block == NULL)
        claim(pipe, SA2A_CACHE_LINE, sa2a_cpu_is_amd() ? sa2a_min(len, AMD_CLAIMED_BYTES) : len);
}

static bool has_room(sa2a_pipe_t *pipe)
{
    /* Acquire: the reader has finished with the slots that this frees. */
    if (pipe->round - pipe->credit >= pipe->depth && pipe->slots != NULL)
        pipe->credit = atomic_load_explicit(&pipe->peer_flags->released, memory_order_acquire);
    if (pipe->round - pipe->credit >= pipe->depth)
        return false;

    /* The time until the next round can hide a claim. But more than the start of each direct slot
     * would hold up this round's reading. And a carrier's slot would be lost again by then, to the
     * prefetching of a reader that has only just been given the one before. */
    if (pipe->leg == SA2A_LEG_DIRECT)
        claim(pipe, 0, sa2a_min(pipe->usual_len, SA2A_CACHE_LINE));
    else if (pipe->leg != SA2A_LEG_SCATTER)
        sa2a_pipe_claim_bundle(pipe);
    return true;
}

bool sa2a_pipe_is_ready(sa2a_pipe_t *pipe)
{
    if (sa2a_flow_drained(&pipe->flow) && has_room(pipe))
        return true;
    if (sa2a_pipe_cause(pipe) == NULL)
        return false;

    /* The reader's user may still be reading the slots, so the next message is written
     * elsewhere. */
    assert(pipe->message.block == NULL);
    pipe->slots = NULL;
    begin_message(pipe);
    return true;
}

sa2a_status_t sa2a_payload_grow(sa2a_payload_t *message, sa2a_rank_t *rank, size_t room)
{
    assert(room > message->room);
    sa2a_block_t *block;
    sa2a_status_t status = sa2a_pool_alloc(sa2a_context_pool(rank->ctx), room, &block);
    if (status != SA2A_OK)
        return status;
    if (message->len > 0)
        memcpy(block->data, message->data, message->len);
    sa2a_block_unref(message->block);
    message->block = block;
    message->data = block->data;
    message->room = room;
    return SA2A_OK;
}

sa2a_status_t sa2a_pipe_send(sa2a_pipe_t *pipe)
{
    assert(pipe->writes && pipe->round - pipe->credit < pipe->depth);
    sa2a_peer_counters_t *counters = sa2a_endpoint_counters(pipe->ep);
    sa2a_payload_t message = pipe->message;
    if (pipe->slots != NULL && message.block == NULL) {
        counters->messages_sent++;
        counters->bytes_shared += message.len;
    } else {
        sa2a_status_t status = send_body(pipe, record_of(pipe, DATA, pipe->round + 1), message);
        if (status != SA2A_OK)
            return status;
        sa2a_block_unref(message.block);
    }
    *(pipe->leg == SA2A_LEG_DIRECT ? &counters->chunks_sent : &counters->chunks_routed) +=
        pipe->n_edges;
    counters->bytes_sent += message.len;
    pipe->round++;
    begin_message(pipe);
    return SA2A_OK;
}

/* ---- Reading ---- */

static sa2a_payload_t *received_in(sa2a_pipe_t *pipe, uint64_t round)
{
    return &pipe->received[round % SA2A_COUNT_OF(pipe->received)];
}

static const char *receive_data(sa2a_pipe_t *pipe, uint64_t round, const sa2a_body_t *body)
{
    sa2a_payload_t *place = received_in(pipe, round);
    if (pipe->writes || round - pipe->round - 1 >= pipe->depth || place->data != NULL)
        return "a message for a round that has no room";
    if (body->block != NULL && (body->block->memory == SA2A_MEMORY_DEVICE ||
                                (uintptr_t)body->data % SA2A_PLAN_ALIGNMENT != 0))
        return "a message in the wrong memory";

    /* An inline body lasts only for this call, so it is copied. */
    sa2a_payload_t message = {sa2a_block_ref(body->block), sa2a_unconst(body->data), body->len};
    if (body->len == 0)
        message.data = no_bytes;
    else if (body->data == NULL ||
             (body->block == NULL && sa2a_payload_grow(&message, pipe->rank, body->len) != SA2A_OK))
        run_out_of_memory(pipe);
    if (pipe->cause == NULL)
        *place = message;
    return NULL;
}

bool sa2a_pipe_look(const sa2a_pipe_t *pipe)
{
    if (pipe->slots == NULL)
        return false;
    sa2a_slot_t *slot = sa2a_pipe_slot(pipe);
    if (pipe->leg == SA2A_LEG_DIRECT)
        __builtin_prefetch((const uint8_t *)slot + SA2A_CACHE_LINE);
    if (atomic_load_explicit(&slot->round, memory_order_acquire) != pipe->round + 1)
        return false;
    size_t len = sizeof(*slot) + atomic_load_explicit(&slot->len, memory_order_relaxed);
    for (size_t i = SA2A_CACHE_LINE; i < sa2a_min(len, PREFETCHED_BYTES); i += SA2A_CACHE_LINE)
        __builtin_prefetch((const uint8_t *)slot + i);
    return true;
}

bool sa2a_pipe_receive(sa2a_pipe_t *pipe, sa2a_payload_t *message)
{
    *message = *received_in(pipe, pipe->round + 1);
    sa2a_peer_counters_t *counters = sa2a_endpoint_counters(pipe->ep);
    if (message->data == NULL) {
        if (!sa2a_pipe_look(pipe))
            return false;
        sa2a_slot_t *slot = sa2a_pipe_slot(pipe);
        message->data = slot->data;
        message->len = atomic_load_explicit(&slot->len, memory_order_relaxed);
        if (SA2A_UNLIKELY(message->len > pipe->stride - sizeof(*slot))) {
            sa2a_endpoint_reject(pipe->ep, "a message that is longer than its slot");
            return false;
        }
        counters->messages_received++;
    }
    counters->chunks_received += pipe->leg == SA2A_LEG_DIRECT;
    counters->bytes_received += message->len;
    return true;
}

void sa2a_pipe_release(sa2a_pipe_t *pipe)
{
    sa2a_payload_t *place = received_in(pipe, ++pipe->round);
    sa2a_block_unref(place->block);
    *place = (sa2a_payload_t){.block = NULL};
    if (pipe->slots != NULL) {
        /* Release: this rank has finished reading the slot. */
        atomic_store_explicit(&pipe->own_flags->released, pipe->round, memory_order_release);
    }
}

void sa2a_pipe_grant(sa2a_pipe_t *pipe)
{
    if (pipe->slots == NULL && pipe->round - pipe->credit >= pipe->depth / 2) {
        if (sa2a_completion_is_done(&pipe->replies))
            pipe->credit_sent = pipe->credit;
        pipe->credit = pipe->round;
        post(pipe, record_of(pipe, CREDIT, pipe->round));
    }
}

/* ---- Sleeping, and records ---- */

void sa2a_pipe_set_sleeping(sa2a_pipe_t *pipe, bool sleeping)
{
    if (pipe->slots == NULL)
        return;
    uint64_t count = atomic_load_explicit(&pipe->own_flags->sleeping, memory_order_relaxed);
    if ((count & 1) != sleeping)
        atomic_store_explicit(&pipe->own_flags->sleeping, count + 1, memory_order_relaxed);
}

void sa2a_pipe_wake_peer(sa2a_pipe_t *pipe)
{
    if (pipe->slots == NULL)
        return;
    uint64_t count = atomic_load_explicit(&pipe->peer_flags->sleeping, memory_order_relaxed);
    if (SA2A_UNLIKELY((count & 1) && count != pipe->sleep_ended)) {
        pipe->sleep_ended = count;
        post(pipe, record_of(pipe, WAKE, 0));
    }
}

bool sa2a_pipe_owes_reply(const sa2a_pipe_t *pipe)
{
    if (SA2A_LIKELY(sa2a_completion_is_done(&pipe->replies)) || sa2a_pipe_cause(pipe) != NULL)
        return false;
    if (pipe->slots == NULL)
        return pipe->round + 1 - pipe->credit_sent >= pipe->depth;
    uint64_t count = atomic_load_explicit(&pipe->peer_flags->sleeping, memory_order_relaxed);
    return (count & 1) && count == pipe->sleep_ended;
}

const char *sa2a_pipes_handle(sa2a_pipes_t *all, sa2a_endpoint_t *ep, const sa2a_record_t *record,
                              const sa2a_body_t *body)
{
    sa2a_pipe_t *pipe = SA2A_TABLE_FIND(&all->by_id, record->op_id, 0, sa2a_pipe_t, entry);
    if (pipe == NULL || pipe->ep != ep || pipe->cause != NULL)
        return NULL;
    if (record->count == END) {
        const sa2a_error_t *cause =
            body->block == NULL && body->data != NULL ? sa2a_cause_decode(pipe->rank, body) : NULL;
        if (cause == NULL)
            return "a malformed cause";
        pipe->seen_at_end = record->round;
        pipe->cause = sa2a_cause_keep(pipe->rank, cause);
        return NULL;
    }
    if (!pipe->connected)
        return shake_hands(pipe, record, body);
    if (record->count == DATA)
        return receive_data(pipe, record->round, body);
    if (record->count == CREDIT && pipe->writes && record->round <= pipe->round)
        pipe->credit = sa2a_max(pipe->credit, record->round);
    else if (record->count != WAKE)
        return "a pipe's records out of order";
    return NULL;
}
