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

/* ---- Runs of equal chunks. Their places are known without waiting for each header, and need only
 * one check. ---- */

/* A pointer and a length of a view, which the processor moves on and stores as one. */
typedef uint64_t pair_t __attribute__((vector_size(2 * sizeof(uint64_t))));

static_assert(offsetof(sa2a_chunk_t, meta_len) == sizeof(uint64_t) &&
                  offsetof(sa2a_chunk_t, data) == sizeof(pair_t) &&
                  offsetof(sa2a_chunk_t, memory) == 2 * sizeof(pair_t) &&
                  sizeof(sa2a_chunk_t) == 2 * sizeof(pair_t) + sizeof(uint64_t),
              "a view is two pairs and a word");

typedef struct run {
    const uint8_t *at; /* the next header */
    uint64_t header;
    size_t step, stride; /* from one chunk to the next, and likewise for views */
    sa2a_chunk_t *view;  /* the latest, whose fields are the next three */
    pair_t meta, data;
    uint64_t place;
} run_t;

/* Makes views until `stop`, or until a chunk has another header. */
static SA2A_ALWAYS_INLINE void follow(run_t *run, const uint8_t *stop, size_t n_lines_fetched)
{
    for (; run->at < stop && read_header(run->at) == run->header; run->at += run->step) {
        fetch_ahead(run->at, n_lines_fetched);
        run->meta += (pair_t){run->step, 0};
        run->data += (pair_t){run->step, 0};
        run->view = view_after(run->view, run->stride);
        char *bytes = (char *)run->view;
        memcpy(bytes + offsetof(sa2a_chunk_t, meta), &run->meta, sizeof(pair_t));
        memcpy(bytes + offsetof(sa2a_chunk_t, data), &run->data, sizeof(pair_t));
        memcpy(bytes + offsetof(sa2a_chunk_t, memory), &run->place, sizeof(run->place));
    }
}

/* Reads up to `max` chunks that are like that of `view`, which takes `step` bytes and has `left`
 * bytes of the frame after it. Returns how many. */
static SA2A_NOINLINE size_t read_run(sa2a_chunk_t *view, size_t step, size_t left, size_t max,
                                     size_t stride)
{
    size_t len;
    if (__builtin_mul_overflow(max, step, &len) || len > left) {
        max = left / step;
        len = max * step;
    }
    const uint8_t *first = (const uint8_t *)view->meta - SA2A_CHUNK_HEADER + step;
    run_t run = {first,
                 sa2a_chunk_header(view->meta_len, view->len),
                 step,
                 stride,
                 view,
                 {(uintptr_t)view->meta, view->meta_len},
                 {(uintptr_t)view->data, view->len},
                 (uint32_t)view->memory | (uint64_t)(uint32_t)view->device << 32};
    const uint8_t *last_fetch = first + sa2a_min(len, sa2a_excess(left, FETCHED_AHEAD));
    if (step <= SA2A_CACHE_LINE)
        follow(&run, last_fetch, 1);
    else
        follow(&run, last_fetch, 2);
    follow(&run, first + len, 0);
    return run.at == first + len ? max : (size_t)(run.at - first) / step;
}

/* ---- Frames ---- */

/* Reads `n` chunks, and returns false if one is malformed. This is inlined twice, so that the loop
 * for a plain frame does nothing about attachments. */
static SA2A_ALWAYS_INLINE bool read_chunks(sa2a_frame_reader_t *reader, bool attached,
                                           sa2a_chunk_t *view, size_t n, size_t stride)
{
    size_t offset = reader->offset, attachment_offset = reader->attachment_offset;
    for (size_t i = n; i > 0; i--, view = view_after(view, stride)) {
        size_t start = offset;
        const uint8_t *at = reader->base + start;
        if (reader->len - start < SA2A_CHUNK_HEADER)
            return false;
        if (reader->len - start > FETCHED_AHEAD)
            fetch_ahead(at, 2);
        uint64_t header = read_header(at);
        size_t len = header & SA2A_CHUNK_LEN_MAX;
        size_t meta_len = (header >> SA2A_MAX_CHUNK_BITS) & SA2A_MAX_META_LEN;
        size_t payload_at = sa2a_frame_payload_at(start, meta_len, reader->alignment);
        offset = attached ? payload_at : sa2a_align_up(payload_at + len, SA2A_CHUNK_HEADER);
        if (attached) {
            payload_at = sa2a_align_up(attachment_offset, reader->alignment);
            attachment_offset = payload_at + len;
        }

        if (((header & SA2A_CHUNK_ATTACHED) != 0) != attached || offset > reader->len ||
            (attached && attachment_offset > reader->attachment_len))
            return false;
        const uint8_t *payloads = reader->attachment != NULL ? reader->attachment : reader->base;
        *view = (sa2a_chunk_t){at + SA2A_CHUNK_HEADER, meta_len,      payloads + payload_at, len,
                               reader->memory,         reader->device};

        /* Equal chunks have equal padding only if they start a multiple of the alignment apart. */
        size_t step = offset - start, left = reader->len - offset;
        if (!attached && i > 1 && left >= step && read_header(at + step) == header &&
            (step & (reader->alignment - 1)) == 0) {
            size_t n_equal = read_run(view, step, left, i - 1, stride);
            i -= n_equal;
            offset += n_equal * step;
            view = view_after(view, n_equal * stride);
        }
    }

    if (n == reader->left &&
        (offset != reader->len || (attached && attachment_offset != reader->attachment_len)))
        return false;
    reader->offset = offset;
    reader->attachment_offset = attachment_offset;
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
    bool sound = reader->attachment_len > 0 ? read_attached(reader, chunks, n, stride)
                                            : read_chunks(reader, false, chunks, n, stride);
    if (sound)
        *n_p = n;
    return sound;
}
