#include "coll/frame.h"

/* A reader fetches up to this far past a header. It stops at the frame's end, since the sender may
 * be writing the lines that follow. */
#define FETCHED_AHEAD (SA2A_PREFETCH_DISTANCE + SA2A_CACHE_LINE)

/* Each header's place depends on the last, so the processor cannot fetch ahead alone. */
static inline void fetch_ahead(const uint8_t *at, size_t n_lines)
{
    for (size_t i = 0; i < n_lines; i++)
        __builtin_prefetch(at + SA2A_PREFETCH_DISTANCE + i * SA2A_CACHE_LINE);
}

/* The read is volatile, so that the value checked is the value used. */
static inline uint64_t read_header(const uint8_t *at)
{
    return *(const volatile uint64_t *)(const void *)at;
}

static inline sa2a_chunk_t *view_after(sa2a_chunk_t *view, size_t bytes)
{
    return (sa2a_chunk_t *)(void *)((char *)view + bytes);
}

/* ---- Chunks of equal size. Their places are known in advance, and need only one check. ---- */

/* A pointer and a length of a view, which the processor moves on and stores as one. */
typedef uint64_t pair_t __attribute__((vector_size(2 * sizeof(uint64_t))));

static_assert(offsetof(sa2a_chunk_t, meta_len) == sizeof(uint64_t) &&
                  offsetof(sa2a_chunk_t, data) == sizeof(pair_t) &&
                  offsetof(sa2a_chunk_t, memory) == 2 * sizeof(pair_t) &&
                  sizeof(sa2a_chunk_t) == 2 * sizeof(pair_t) + sizeof(uint64_t),
              "a view is two pairs and a word");

/* Makes one view after another, for chunks that are `step` bytes apart. */
typedef struct stepper {
    sa2a_chunk_t *view; /* the latest, whose fields are the next three */
    pair_t meta, data;
    uint64_t memory_and_device;
    size_t step, stride;
} stepper_t;

static inline stepper_t stepper_after(sa2a_chunk_t *view, size_t step, size_t stride)
{
    return (stepper_t){view,
                       {(uintptr_t)view->meta, view->meta_len},
                       {(uintptr_t)view->data, view->len},
                       (uint32_t)view->memory | (uint64_t)(uint32_t)view->device << 32,
                       step,
                       stride};
}

static inline void make_next_view(stepper_t *stepper)
{
    stepper->meta += (pair_t){stepper->step, 0};
    stepper->data += (pair_t){stepper->step, 0};
    stepper->view = view_after(stepper->view, stepper->stride);
    char *bytes = (char *)stepper->view;
    memcpy(bytes + offsetof(sa2a_chunk_t, meta), &stepper->meta, sizeof(pair_t));
    memcpy(bytes + offsetof(sa2a_chunk_t, data), &stepper->data, sizeof(pair_t));
    memcpy(bytes + offsetof(sa2a_chunk_t, memory), &stepper->memory_and_device, sizeof(uint64_t));
}

/* Makes `n` views after the first of a run. The frame has `left` bytes from that chunk on. */
static SA2A_NOINLINE void read_run(sa2a_chunk_t *first, size_t step, size_t left, size_t n,
                                   size_t stride)
{
    size_t fetched = sa2a_min((n + 1) * step, sa2a_excess(left, SA2A_PREFETCH_DISTANCE));
    for (size_t i = 0; i < fetched; i += SA2A_CACHE_LINE)
        fetch_ahead((const uint8_t *)first->meta + i, 1);
    stepper_t stepper = stepper_after(first, step, stride);
#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++)
        make_next_view(&stepper);
}

/* Makes views from `at` until `stop`, or until a chunk has another header. Returns where it is. */
static SA2A_ALWAYS_INLINE const uint8_t *follow(stepper_t *stepper, uint64_t header,
                                                const uint8_t *at, const uint8_t *stop,
                                                size_t n_lines_fetched)
{
    for (; at < stop && read_header(at) == header; at += stepper->step) {
        fetch_ahead(at, n_lines_fetched);
        make_next_view(stepper);
    }
    return at;
}

/* Reads up to `max` chunks whose headers equal that of `view`. It takes `step` bytes, and has
 * `left` bytes of the frame after it. Returns how many. */
static SA2A_NOINLINE size_t read_equals(sa2a_chunk_t *view, size_t step, size_t left, size_t max,
                                        size_t stride)
{
    size_t len;
    if (__builtin_mul_overflow(max, step, &len) || len > left) {
        max = left / step;
        len = max * step;
    }
    uint64_t header = sa2a_chunk_header(view->meta_len, view->len);
    stepper_t stepper = stepper_after(view, step, stride);
    const uint8_t *first = (const uint8_t *)view->meta - SA2A_CHUNK_HEADER + step;
    const uint8_t *last_fetch = first + sa2a_min(len, sa2a_excess(left, FETCHED_AHEAD));
    const uint8_t *at = follow(&stepper, header, first, last_fetch, 2);
    at = follow(&stepper, header, at, first + len, 0);
    return at == first + len ? max : (size_t)(at - first) / step;
}

/* ---- Frames ---- */

/* How far one call has come. The reader itself moves only if all is sound. */
typedef struct position {
    size_t offset, attachment_offset;
    uint64_t run;
    sa2a_chunk_t *view; /* the next */
    size_t n_wanted, stride;
} position_t;

static inline void put_view(const sa2a_frame_reader_t *reader, position_t *position, size_t meta_at,
                            size_t meta_len, size_t payload_at, size_t len)
{
    const uint8_t *payloads = reader->attachment != NULL ? reader->attachment : reader->base;
    *position->view =
        (sa2a_chunk_t){reader->base + meta_at, meta_len,      payloads + payload_at, len,
                       reader->memory,         reader->device};
}

static inline void pass_views(position_t *position, size_t n)
{
    position->view = view_after(position->view, n * position->stride);
    position->n_wanted -= n;
}

static inline size_t count_in_run(uint64_t header)
{
    return (header >> SA2A_MAX_CHUNK_BITS) & SA2A_MAX_META_LEN;
}

/* Reads as much of the run at the position as is wanted. Returns false if it is malformed. */
static SA2A_ALWAYS_INLINE bool take_run(const sa2a_frame_reader_t *reader, position_t *position)
{
    uint64_t header = position->run;
    size_t len = header & SA2A_RUN_LEN_MAX,
           meta_len = (header >> SA2A_RUN_LEN_BITS) & SA2A_RUN_LEN_MAX;
    size_t step = sa2a_run_step(meta_len, len), start = position->offset;
    size_t count = count_in_run(header), n = sa2a_min(count, position->n_wanted);
    if (step == 0 || count * step > reader->len - start || reader->alignment != SA2A_CHUNK_HEADER)
        return false;
    put_view(reader, position, start, meta_len, start + sa2a_align_up(meta_len, SA2A_CHUNK_HEADER),
             len);
    read_run(position->view, step, reader->len - start, n - 1, position->stride);
    position->offset += n * step;
    position->run = n < count ? header - (n << SA2A_MAX_CHUNK_BITS) : 0;
    pass_views(position, n);
    return true;
}

/* Reads the chunk or the run at the position, and any equal chunks after it. Returns false if one
 * is malformed. */
static SA2A_ALWAYS_INLINE bool take_next(const sa2a_frame_reader_t *reader, bool attached,
                                         position_t *position)
{
    size_t start = position->offset;
    const uint8_t *at = reader->base + start;
    if (reader->len - start < SA2A_CHUNK_HEADER)
        return false;
    if (reader->len - start > FETCHED_AHEAD)
        fetch_ahead(at, 2);
    uint64_t header = read_header(at);
    if (!attached && (header & SA2A_CHUNK_RUN)) {
        position->run = header;
        position->offset += SA2A_CHUNK_HEADER;
        return count_in_run(header) >= 2 && take_run(reader, position);
    }

    size_t len = header & SA2A_CHUNK_LEN_MAX;
    size_t meta_len = (header >> SA2A_MAX_CHUNK_BITS) & SA2A_MAX_META_LEN;
    size_t payload_at = sa2a_frame_payload_at(start, meta_len, reader->alignment);
    position->offset = attached ? payload_at : sa2a_align_up(payload_at + len, SA2A_CHUNK_HEADER);
    if (attached) {
        payload_at = sa2a_align_up(position->attachment_offset, reader->alignment);
        position->attachment_offset = payload_at + len;
    }
    if (position->offset > reader->len || (attached && (!(header & SA2A_CHUNK_ATTACHED) ||
                                                        payload_at + len > reader->attachment_len)))
        return false;
    put_view(reader, position, start + SA2A_CHUNK_HEADER, meta_len, payload_at, len);

    /* Equal chunks have equal padding only if they start a multiple of the alignment apart. */
    size_t step = position->offset - start, left = reader->len - position->offset;
    if (!attached && position->n_wanted > 1 && left >= step && read_header(at + step) == header &&
        (step & (reader->alignment - 1)) == 0) {
        size_t n =
            read_equals(position->view, step, left, position->n_wanted - 1, position->stride);
        position->offset += n * step;
        pass_views(position, n);
    }
    pass_views(position, 1);
    return true;
}

/* Reads `n` chunks, and returns false if one is malformed. This is inlined twice, so that the loop
 * for a plain frame does nothing about attachments. */
static SA2A_ALWAYS_INLINE bool read_chunks(sa2a_frame_reader_t *reader, bool attached,
                                           sa2a_chunk_t *chunks, size_t n, size_t stride)
{
    position_t position = {reader->offset, reader->attachment_offset, reader->run, chunks, n,
                           stride};
    if (!attached && position.run != 0 && !take_run(reader, &position))
        return false;
    while (position.n_wanted > 0) {
        if (!take_next(reader, attached, &position))
            return false;
    }

    if (n == reader->left && (position.offset != reader->len ||
                              (attached && position.attachment_offset != reader->attachment_len)))
        return false;
    reader->offset = position.offset;
    reader->attachment_offset = position.attachment_offset;
    reader->run = position.run;
    reader->left -= n;
    return true;
}

static SA2A_NOINLINE bool read_attached(sa2a_frame_reader_t *reader, sa2a_chunk_t *chunks, size_t n,
                                        size_t stride)
{
    return read_chunks(reader, true, chunks, n, stride);
}

bool sa2a_frame_read(sa2a_frame_reader_t *reader, sa2a_chunk_t *chunks, size_t max, size_t stride,
                     size_t *n_p)
{
    size_t n = sa2a_min(max, reader->left);
    assert(n > 0);
    bool sound = reader->attachment_len > 0 ? read_attached(reader, chunks, n, stride)
                                            : read_chunks(reader, false, chunks, n, stride);
    if (sound)
        *n_p = n;
    return sound;
}

void sa2a_frame_claim(sa2a_frame_t *frame)
{
    volatile uint8_t *bytes = frame->base;
    size_t end = (size_t)frame->n_unclaimed * SA2A_CACHE_LINE;
    frame->n_unclaimed = 0;
    for (size_t at = sa2a_align_up(frame->used, SA2A_CACHE_LINE); at < end; at += SA2A_CACHE_LINE)
        bytes[at] = 0;
}
