#include "coll/framer.h"

#include "util/cpu.h"

/* A frame costs a progress pass, a turn at the lock, and a record or system calls. At the largest
 * size it is still in cache when it leaves, and with its last chunk it fits four packets of 64
 * KiB. */
#define LARGEST_FRAME (240 * SA2A_KIB)
#define SMALLEST_FRAME (2 * SA2A_KIB)

/* Frames that are lent need no system calls, so those of many edges are made smaller, down to a
 * limit, until they fit a core's cache together. */
#define LENT_FRAMES_TOGETHER (7 * LARGEST_FRAME)
#define SMALLEST_LENT_FRAME (LARGEST_FRAME / 3)

/* ---- Sizes ---- */

static size_t alignment_of(const sa2a_framer_t *framer)
{
    return framer->edge->round->topology->alignment;
}

bool sa2a_framer_starts_inline(const sa2a_framer_t *framer, size_t room)
{
    return room <= SA2A_INLINE_MAX && framer->last_len <= SA2A_INLINE_MAX &&
           alignment_of(framer) <= _Alignof(max_align_t);
}

/* Returns the size of a short frame, or 0 if the next should not be one. An edge is often like the
 * last to its peer, even in another exchange, and the pool keeps spares of such sizes. A short
 * frame may be mostly empty, so it needs the open frames' allowance to have room for many more. */
static size_t short_room(const sa2a_framer_t *framer, size_t room)
{
    const sa2a_budget_t *budget = &framer->edge->rank->budget;
    size_t last_len = sa2a_peer_state(framer->edge->ep)->last_frame_len;
    if (last_len <= SA2A_INLINE_MAX)
        return 0;
    room =
        sa2a_align_up(sa2a_max(sa2a_max(last_len, room), SA2A_RING_INLINE_MAX), SA2A_POOL_GRANULE);
    bool fits = room <= SA2A_POOL_SPARE_MAX &&
                budget->open_room + 16 * room <= sa2a_budget_streaming(budget);
    return fits ? room : 0;
}

bool sa2a_framer_expects_many(const sa2a_framer_t *framer)
{
    return sa2a_peer_state(framer->edge->ep)->last_frame_count >= 4;
}

/* Returns the size of a frame for chunks of `room` bytes. Large chunks fill it exactly. */
static size_t packed_room(const sa2a_framer_t *framer, size_t room)
{
    /* A window of several frames lets one be written while another is read. With many edges, this
     * also bounds the memory of the frames that are open at once. */
    const sa2a_budget_t *budget = &framer->edge->rank->budget;
    const sa2a_topology_t *topology = framer->edge->round->topology;
    size_t n_edges =
        sa2a_topology_streams(topology) ? budget->n_streaming_out : topology->senders.count;
    uint64_t wanted = sa2a_budget_share(budget, n_edges) / 4;
    if (sa2a_endpoint_lends(framer->edge->ep))
        wanted = sa2a_min(
            wanted, sa2a_max(LENT_FRAMES_TOGETHER / sa2a_max(n_edges, 1), SMALLEST_LENT_FRAME));
    uint64_t peer_limit = sa2a_endpoint_peer_memory_limit(framer->edge->ep);
    if (peer_limit != 0)
        wanted = sa2a_min(wanted, peer_limit / 16);

    /* The open frames of all exchanges share one allowance. Past it, a frame grows only as its edge
     * proves busy, so that a chunk which waits alone costs about its size. */
    uint64_t spare = sa2a_excess(sa2a_budget_streaming(budget), budget->open_room);
    wanted = sa2a_min(wanted, sa2a_max(spare / 4, 4 * framer->last_len));
    wanted = sa2a_max(sa2a_min(wanted, LARGEST_FRAME), SMALLEST_FRAME);
    return room < wanted / 64 ? sa2a_align_up(wanted, SA2A_POOL_GRANULE)
                              : (wanted + room - 1) / room * room;
}

sa2a_frame_size_t sa2a_framer_choose(const sa2a_framer_t *framer, const sa2a_frame_t *frame,
                                     size_t room, bool packed)
{
    assert(frame->message == NULL || frame->may_grow);
    size_t guess = frame->message == NULL && packed ? short_room(framer, room) : 0;
    if (guess > 0)
        return (sa2a_frame_size_t){SA2A_FRAME_SHORT, guess, guess};
    if (frame->message == NULL && sa2a_framer_starts_inline(framer, room))
        return (sa2a_frame_size_t){SA2A_FRAME_INLINE, SA2A_INLINE_MAX, SA2A_INLINE_MAX};
    if (!packed)
        return (sa2a_frame_size_t){SA2A_FRAME_FULL, room, room};

    /* A frame settles for half its size, or each hole that a small one left would stay empty. */
    size_t start = sa2a_align_up(frame->used, alignment_of(framer));
    size_t wanted = start + packed_room(framer, room);
    return (sa2a_frame_size_t){SA2A_FRAME_FULL, sa2a_max(start + room, wanted / 2), wanted};
}

/* ---- Memory ---- */

static void uncount(const sa2a_framer_t *framer, const sa2a_frame_t *frame)
{
    if (!sa2a_frame_is_inline(frame))
        framer->edge->rank->budget.open_room -= frame->room;
}

/* Returns how many cache lines of a new frame are worth claiming: as many as the last one filled.
 * On Intel's processors, and on AMD's from Zen 5, filling the frame unclaimed is faster. */
static uint16_t lines_to_claim(const sa2a_framer_t *framer, size_t room)
{
    size_t len =
        sa2a_min(sa2a_peer_state(framer->edge->ep)->last_frame_len, sa2a_min(room, LARGEST_FRAME));
    bool pays = len > SA2A_RING_INLINE_MAX && sa2a_cpu_is_amd() &&
                sa2a_cpu_family() < SA2A_FAMILY_ZEN_5 && sa2a_endpoint_lends(framer->edge->ep);
    return pays ? (uint16_t)(len / SA2A_CACHE_LINE) : 0;
}

static bool open_inline(const sa2a_framer_t *framer, sa2a_frame_t *frame)
{
    sa2a_message_t *message = sa2a_message_create_roomy(framer->edge->rank->ctx);
    if (message != NULL)
        *frame = (sa2a_frame_t){message->own_body, .room = SA2A_INLINE_MAX, .may_grow = true,
                                .message = message};
    return message != NULL;
}

sa2a_status_t sa2a_framer_open(const sa2a_framer_t *framer, sa2a_frame_t *frame,
                               sa2a_frame_size_t size)
{
    if (size.kind == SA2A_FRAME_INLINE)
        return open_inline(framer, frame) ? SA2A_OK : SA2A_FAIL_NO_MEMORY("a frame");
    sa2a_rank_t *rank = framer->edge->rank;
    sa2a_block_t *block;
    sa2a_status_t status = sa2a_pool_alloc_between(sa2a_context_pool(rank->ctx), SA2A_MEMORY_HOST,
                                                   size.least, size.room, &block);
    if (status != SA2A_OK)
        return status;
    if (frame->message != NULL) {
        memcpy(block->data, frame->base, frame->used);
        uncount(framer, frame);
        sa2a_block_unref(frame->message->block);
    } else if ((frame->message = sa2a_message_create(rank->ctx, NULL, NULL, 0)) == NULL) {
        sa2a_block_unref(block);
        return SA2A_FAIL_NO_MEMORY("a frame");
    }
    frame->message->block = block;
    frame->message->data = frame->base = block->data;
    frame->room = sa2a_min(size.room, block->size);
    frame->may_grow = size.kind == SA2A_FRAME_SHORT;
    frame->n_unclaimed = lines_to_claim(framer, frame->room);
    rank->budget.open_room += frame->room;
    if (size.kind == SA2A_FRAME_SHORT)
        sa2a_endpoint_prepare(framer->edge->ep, sa2a_peer_state(framer->edge->ep)->last_frame_len);
    return SA2A_OK;
}

void sa2a_framer_open_ahead(const sa2a_framer_t *framer, sa2a_frame_t *frame, bool may_be_short)
{
    size_t guess = may_be_short ? short_room(framer, 0) : 0;
    if (guess > 0)
        sa2a_framer_open(framer, frame, (sa2a_frame_size_t){SA2A_FRAME_SHORT, guess, guess});
    else if (sa2a_framer_starts_inline(framer, 0))
        open_inline(framer, frame);
}

void sa2a_framer_close(sa2a_framer_t *framer, const sa2a_frame_t *frame)
{
    uncount(framer, frame);
    framer->last_len = frame->used;
    if (frame->count > 0) {
        sa2a_peer_state_t *peer = sa2a_peer_state(framer->edge->ep);
        peer->last_frame_len = frame->used;
        peer->last_frame_count = frame->count;
    }
}

void sa2a_framer_drop(const sa2a_framer_t *framer, sa2a_frame_t *frame)
{
    if (frame->message != NULL) {
        uncount(framer, frame);
        sa2a_message_discard(framer->edge->rank->ctx, frame->message);
    }
    *frame = SA2A_NO_FRAME;
}
