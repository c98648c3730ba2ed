#include "coll/frame.h"

/* Each header's place depends on the one before, so the processor cannot fetch ahead alone. */
#define PREFETCH_DISTANCE (2 * SA2A_KIB)

bool sa2a_frame_read(sa2a_frame_reader_t *reader, sa2a_chunk_t *chunks, size_t max, size_t stride,
                     size_t *n_p)
{
    const sa2a_frame_reader_t frame = *reader;
    size_t n = sa2a_min(max, frame.left);
    size_t offset = frame.offset;
    bool attached = false;

    for (size_t i = 0; i < n; i++) {
        if (attached || frame.len - offset < SA2A_CHUNK_HEADER)
            return false;
        __builtin_prefetch(frame.base + sa2a_min(offset + PREFETCH_DISTANCE, frame.len - 1));
        /* Volatile, so that the value checked is the value used. */
        uint64_t header = *(const volatile uint64_t *)(const void *)(frame.base + offset);
        size_t len = header & SA2A_CHUNK_LEN_MAX;
        size_t meta_len = (header >> SA2A_MAX_CHUNK_BITS) & SA2A_MAX_META_LEN;
        size_t payload_at = sa2a_frame_payload_at(offset, meta_len, frame.alignment);
        attached = header & SA2A_CHUNK_ATTACHED;

        size_t end = sa2a_align_up(payload_at + (attached ? 0 : len), SA2A_CHUNK_HEADER);
        if (end > frame.len || (attached && (len == 0 || len != frame.attachment_len)))
            return false;
        sa2a_chunk_t chunk = {.meta = frame.base + offset + SA2A_CHUNK_HEADER,
                              .meta_len = meta_len,
                              .data = attached ? frame.attachment : frame.base + payload_at,
                              .len = len,
                              .memory = SA2A_MEMORY_HOST,
                              .device = -1};
        *(sa2a_chunk_t *)(void *)((char *)chunks + i * stride) = chunk;
        offset = end;
    }

    bool last = n == frame.left;
    if (last ? offset != frame.len || attached != (frame.attachment_len > 0) : attached)
        return false;
    reader->offset = offset;
    reader->left -= n;
    *n_p = n;
    return true;
}
