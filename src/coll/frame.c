#include "coll/frame.h"

/* Each header's place depends on the last, so the processor cannot fetch ahead alone. */
static inline void fetch_ahead(const uint8_t *at)
{
    __builtin_prefetch(at + SA2A_PREFETCH_DISTANCE);
    __builtin_prefetch(at + SA2A_PREFETCH_DISTANCE + SA2A_CACHE_LINE);
}

/* The read is volatile, so that the value checked is the value used. */
static inline uint64_t read_header(const uint8_t *at)
{
    return *(const volatile uint64_t *)(const void *)at;
}

static inline sa2a_chunk_t *view_at(char *views, size_t index, size_t stride)
{
    return (sa2a_chunk_t *)(void *)(views + index * stride);
}

/* Reads up to `max` chunks that have the `header` of the one before, which took `step` bytes.
 * Their places are known without waiting for each header, and need only one check. */
static SA2A_ALWAYS_INLINE size_t read_equals(sa2a_frame_reader_t *frame, uint64_t header,
                                             size_t step, sa2a_chunk_t view, char *views,
                                             size_t max, size_t stride)
{
    const uint8_t *at = frame->base + frame->offset;
    size_t left = frame->len - frame->offset;
    size_t n = 0, n_fetching = 0;
    if (left < step || read_header(at) != header)
        return 0;
    if (left > SA2A_PREFETCH_DISTANCE + SA2A_CACHE_LINE)
        n_fetching = (left - SA2A_PREFETCH_DISTANCE - SA2A_CACHE_LINE) / step;
    for (max = sa2a_min(max, left / step); n < max && read_header(at) == header; n++, at += step) {
        if (n < n_fetching)
            fetch_ahead(at);
        view.meta = (const uint8_t *)view.meta + step;
        view.data = (const uint8_t *)view.data + step;
        *view_at(views, n, stride) = view;
    }
    frame->offset += n * step;
    return n;
}

/* This is inlined twice, so that the loop for a plain frame does nothing about attachments. */
static SA2A_ALWAYS_INLINE bool read_chunks(sa2a_frame_reader_t *reader, bool attached, char *views,
                                           size_t n, size_t stride)
{
    sa2a_frame_reader_t frame = *reader;
    const uint8_t *payloads = frame.attachment != NULL ? frame.attachment : frame.base;
    int device = frame.memory == SA2A_MEMORY_DEVICE ? frame.device : -1;

    for (size_t i = 0; i < n;) {
        size_t start = frame.offset;
        if (frame.len - start < SA2A_CHUNK_HEADER)
            return false;
        if (frame.len - start > SA2A_PREFETCH_DISTANCE + SA2A_CACHE_LINE)
            fetch_ahead(frame.base + start);
        uint64_t header = read_header(frame.base + start);
        size_t len = header & SA2A_CHUNK_LEN_MAX;
        size_t meta_len = (header >> SA2A_MAX_CHUNK_BITS) & SA2A_MAX_META_LEN;
        size_t payload_at = sa2a_frame_payload_at(start, meta_len, frame.alignment);
        frame.offset = attached ? payload_at : sa2a_align_up(payload_at + len, SA2A_CHUNK_HEADER);
        if (attached) {
            payload_at = sa2a_align_up(frame.attachment_offset, frame.alignment);
            frame.attachment_offset = payload_at + len;
        }

        if (((header & SA2A_CHUNK_ATTACHED) != 0) != attached || frame.offset > frame.len ||
            (attached && frame.attachment_offset > frame.attachment_len))
            return false;
        sa2a_chunk_t view = {frame.base + start + SA2A_CHUNK_HEADER,
                             meta_len,
                             payloads + payload_at,
                             len,
                             frame.memory,
                             device};
        *view_at(views, i++, stride) = view;

        /* Equal chunks have equal padding only if they start a multiple of the alignment apart. */
        size_t step = frame.offset - start;
        if (!attached && i < n && (step & (frame.alignment - 1)) == 0)
            i += read_equals(&frame, header, step, view, views + i * stride, n - i, stride);
    }

    if (n == frame.left &&
        (frame.offset != frame.len || frame.attachment_offset != frame.attachment_len))
        return false;
    reader->offset = frame.offset;
    reader->attachment_offset = frame.attachment_offset;
    reader->left -= n;
    return true;
}

bool sa2a_frame_read(sa2a_frame_reader_t *reader, sa2a_chunk_t *chunks, size_t max, size_t stride,
                     size_t *n_p)
{
    size_t n = sa2a_min(max, reader->left);
    bool sound = reader->attachment_len > 0 ? read_chunks(reader, true, (char *)chunks, n, stride)
                                            : read_chunks(reader, false, (char *)chunks, n, stride);
    if (sound)
        *n_p = n;
    return sound;
}
