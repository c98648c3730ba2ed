/* The frame format. A frame is a series of chunks, each of them
 *
 *     header (8 bytes) | metadata | padding to the alignment | payload | padding to 8
 *
 * The header holds the payload's length in bits 0-39 and the metadata's in bits 40-62. With bit 63
 * the payload is not there but in the frame's attachment, at the next multiple of the alignment.
 * All the chunks of such a frame have that bit.
 *
 * In a frame with no attachment, bit 63 marks a run: chunks of the same lengths, which share that
 * one header. It has the payload's length in bits 0-19, the metadata's in bits 20-39, and the
 * number of chunks, at least 2, in bits 40-62. Only a frame with an alignment of 8 has runs. */
#ifndef SA2A_COLL_FRAME_H
#define SA2A_COLL_FRAME_H

#include "comm/comm.h"

#include <string.h>

#define SA2A_PREFETCH_DISTANCE (2 * SA2A_KIB)
#define SA2A_CHUNK_HEADER sizeof(uint64_t)
#define SA2A_CHUNK_LEN_MAX ((UINT64_C(1) << SA2A_MAX_CHUNK_BITS) - 1)
#define SA2A_CHUNK_ATTACHED (UINT64_C(1) << 63)
#define SA2A_CHUNK_RUN SA2A_CHUNK_ATTACHED

enum { SA2A_RUN_LEN_BITS = 20, SA2A_RUN_LEN_MAX = (1 << SA2A_RUN_LEN_BITS) - 1 };

/* A frame that is being written. Its room is a multiple of 8. */
typedef struct sa2a_frame {
    uint8_t *base;
    size_t used;
    size_t room;
    uint32_t count;
    bool may_grow;        /* it is small, and moves to a larger block when it is full */
    uint16_t n_unclaimed; /* cache lines from its start; see sa2a_frame_claim() */
    sa2a_message_t *message;
} sa2a_frame_t;

#define SA2A_NO_FRAME ((sa2a_frame_t){.message = NULL})

/* Copies a frame whose fields have just been set, as sa2a_record_copy() does a record. */
static inline sa2a_frame_t sa2a_frame_copy(const volatile sa2a_frame_t *from)
{
    return (sa2a_frame_t){from->base,     from->used,        from->room,   from->count,
                          from->may_grow, from->n_unclaimed, from->message};
}

/* The last reader of a frame's memory still caches it. AMD's processors before Zen 5 take such
 * lines back about one chunk at a time, prefetch or not, which can triple the time to fill a frame.
 * Storing to the unused ones first, as this does, takes many at once. */
void sa2a_frame_claim(sa2a_frame_t *frame);

/* A chunk to be copied. Its payload is the segments, whose lengths add up to `len`. */
typedef struct sa2a_gather {
    const void *meta;
    size_t meta_len;
    const sa2a_segment_t *segments;
    size_t n_segments;
    size_t len;
} sa2a_gather_t;

/* An inline frame is written straight into its message, and takes nothing from the pool. */
static inline bool sa2a_frame_is_inline(const sa2a_frame_t *frame)
{
    return frame->message->block == NULL;
}

static inline uint64_t sa2a_chunk_header(size_t meta_len, size_t len)
{
    return len | (uint64_t)meta_len << SA2A_MAX_CHUNK_BITS;
}

/* Returns where the payload goes for a chunk that starts at `offset`. */
static inline size_t sa2a_frame_payload_at(size_t offset, size_t meta_len, size_t alignment)
{
    return ((offset + SA2A_CHUNK_HEADER + meta_len - 1) | (alignment - 1)) + 1;
}

/* Returns the most that a chunk takes up, among chunks of the same size. */
static inline size_t sa2a_frame_room_for(size_t meta_len, size_t len, size_t alignment)
{
    return sa2a_align_up(sa2a_frame_payload_at(0, meta_len, alignment) + len, alignment);
}

static inline bool sa2a_frame_fits(const sa2a_frame_t *frame, size_t meta_len, size_t len,
                                   size_t alignment)
{
    assert(meta_len <= SA2A_MAX_META_LEN && len <= SA2A_CHUNK_LEN_MAX);
    return sa2a_frame_payload_at(frame->used, meta_len, alignment) + len <= frame->room;
}

/* Makes a chunk of the bytes at the frame's end, by writing their header. `mark` is 0 or
 * SA2A_CHUNK_ATTACHED. */
static inline void sa2a_frame_commit(sa2a_frame_t *frame, size_t meta_len, size_t len,
                                     size_t alignment, uint64_t mark)
{
    uint64_t header = sa2a_chunk_header(meta_len, len) | mark;
    uint8_t *place = frame->base + frame->used;
    size_t end = sa2a_frame_payload_at(frame->used, meta_len, alignment) + (mark != 0 ? 0 : len);
    frame->used = sa2a_align_up(end, SA2A_CHUNK_HEADER);
    frame->count++;
    assert(frame->used <= frame->room);
    memcpy(place, &header, sizeof(header));
}

/* Adds a chunk with its metadata, and returns the place of its payload. */
static inline uint8_t *sa2a_frame_add(sa2a_frame_t *frame, const void *meta, size_t meta_len,
                                      size_t len, size_t alignment, uint64_t mark)
{
    uint8_t *place = frame->base + frame->used + SA2A_CHUNK_HEADER;
    uint8_t *payload = frame->base + sa2a_frame_payload_at(frame->used, meta_len, alignment);
    sa2a_frame_commit(frame, meta_len, len, alignment, mark);
    SA2A_START_CHUNK(place, meta, meta_len);
    return payload;
}

/* A short payload has from one word to this many bytes. */
enum { SA2A_SHORT_COPY_MAX = 256 };

static inline bool sa2a_is_short(size_t len)
{
    return len >= sizeof(uint64_t) && len <= SA2A_SHORT_COPY_MAX;
}

static inline void sa2a_copy_payload(uint8_t *payload, const sa2a_gather_t *chunk)
{
    const sa2a_segment_t *segments = chunk->segments;
    for (size_t i = 0; i < chunk->n_segments; payload += segments[i++].len) {
        const uint8_t *from = segments[i].data;
        size_t len = segments[i].len, offset;
        if (sa2a_is_short(len))
            SA2A_COPY_SHORT(payload, from, len, offset);
        else if (len > 0)
            memcpy(payload, from, len);
    }
}

static inline void sa2a_frame_append(sa2a_frame_t *frame, const sa2a_gather_t *chunk,
                                     size_t alignment)
{
    /* The copy comes last, so that nothing has to be kept across that call. */
    sa2a_copy_payload(sa2a_frame_add(frame, chunk->meta, chunk->meta_len, chunk->len, alignment, 0),
                      chunk);
}

/* ---- Runs ---- */

/* The run at the end of a frame, while it is open. Until it is closed, it has no header and its
 * chunks are not in the frame's count. A zeroed one is closed. */
typedef struct sa2a_open_run {
    uint64_t header; /* that each chunk would have alone, or 0 */
    size_t step;     /* from one chunk to the next */
    size_t first;    /* the offset of the first */
} sa2a_open_run_t;

static inline size_t sa2a_run_step(size_t meta_len, size_t len)
{
    return sa2a_align_up(meta_len, SA2A_CHUNK_HEADER) + sa2a_align_up(len, SA2A_CHUNK_HEADER);
}

/* Opens a run and returns true, if such chunks gain from one and the frame has room for a few. */
static inline bool sa2a_run_open(sa2a_open_run_t *run, sa2a_frame_t *frame, size_t meta_len,
                                 size_t len, size_t alignment)
{
    enum { LONGEST_STEP = 512, FEW = 3 };
    size_t step = sa2a_run_step(meta_len, len), left = frame->room - frame->used;
    assert(run->header == 0);
    if (alignment != SA2A_CHUNK_HEADER || step == 0 || step > LONGEST_STEP ||
        left < FEW * (SA2A_CHUNK_HEADER + step) || left > SA2A_MAX_META_LEN)
        return false; /* The last test keeps the number of chunks within its field. */
    frame->used += SA2A_CHUNK_HEADER;
    *run = (sa2a_open_run_t){sa2a_chunk_header(meta_len, len), step, frame->used};
    return true;
}

/* Closes an open run. One with a single chunk gets that chunk's header, and an empty one goes. */
static inline void sa2a_run_close(sa2a_open_run_t *run, sa2a_frame_t *frame)
{
    uint64_t header = run->header, len = frame->used - run->first, n_chunks = len > 0;
    assert(header != 0 && len % run->step == 0);
    if (len > run->step) {
        n_chunks = (uint32_t)len / (uint32_t)run->step;
        header = SA2A_CHUNK_RUN | n_chunks << SA2A_MAX_CHUNK_BITS |
                 (header >> SA2A_MAX_CHUNK_BITS) << SA2A_RUN_LEN_BITS | (header & SA2A_RUN_LEN_MAX);
    }
    memcpy(frame->base + run->first - SA2A_CHUNK_HEADER, &header, sizeof(header));
    frame->used -= n_chunks == 0 ? SA2A_CHUNK_HEADER : 0;
    frame->count += (uint32_t)n_chunks;
    run->header = 0;
}

/* Writes a chunk of a run, which has no header. */
static inline void sa2a_run_write(uint8_t *place, const sa2a_gather_t *chunk)
{
    SA2A_START_CHUNK(place, chunk->meta, chunk->meta_len);
    sa2a_copy_payload(place + sa2a_align_up(chunk->meta_len, SA2A_CHUNK_HEADER), chunk);
}

/* ---- Reading ---- */

/* A reader decodes a frame whose bytes are not trusted, and may even be changing. */
typedef struct sa2a_frame_reader {
    const uint8_t *base;
    size_t len;
    size_t offset;
    size_t alignment;
    size_t left;  /* chunks */
    uint64_t run; /* the header of the run at `offset`, with what is left of it; or 0 */
    const uint8_t *attachment; /* with no length: NULL, or a copy of the frame to point into */
    size_t attachment_len;
    size_t attachment_offset;
    sa2a_memory_kind_t memory; /* these two are as the views give them */
    int device;
} sa2a_frame_reader_t;

/* Fills from 1 to `max` views and sets `*n_p`. If the frame is malformed, it consumes nothing and
 * returns false. */
bool sa2a_frame_read(sa2a_frame_reader_t *reader, sa2a_chunk_t *chunks, size_t max, size_t stride,
                     size_t *n_p);

#endif
