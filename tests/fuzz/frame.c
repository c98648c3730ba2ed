/* The frame decoder. The input is an alignment, a count of chunks, how many to read at a time, the
 * length of the attachment, and then the frame. */
#include "coll/frame.h"
#include "fuzz.h"

enum { COUNT_MAX = UINT8_MAX + 1, N_ALIGNMENTS = 6 };

static_assert(SA2A_CHUNK_HEADER << (N_ALIGNMENTS - 1) == SA2A_MAX_ALIGNMENT, "all are drawn");

/* Checks that `len` bytes at `view` lie in a region at or after `*used_p`, and moves that on. */
static void check_next_in(const uint8_t *region, size_t region_len, size_t *used_p,
                          const void *view, size_t len)
{
    size_t offset = (uintptr_t)view - (uintptr_t)region;
    REQUIRE(offset >= *used_p && offset <= region_len && len <= region_len - offset);
    *used_p = offset + len;
}

/* Views are aligned, in bounds and in order, and none overlaps another. */
static void check_views(const sa2a_frame_reader_t *frame, const sa2a_chunk_t *chunks, size_t n)
{
    size_t used = 0;
    size_t attachment_used = 0;
    for (const sa2a_chunk_t *chunk = chunks; chunk < chunks + n; chunk++) {
        REQUIRE((uintptr_t)chunk->meta % SA2A_CHUNK_HEADER == 0);
        REQUIRE((uintptr_t)chunk->data % frame->alignment == 0);
        used = sa2a_max(used, SA2A_CHUNK_HEADER);
        check_next_in(frame->base, frame->len, &used, chunk->meta, chunk->meta_len);
        if (frame->attachment != NULL)
            check_next_in(frame->attachment, frame->attachment_len, &attachment_used, chunk->data,
                          chunk->len);
        else
            check_next_in(frame->base, frame->len, &used, chunk->data, chunk->len);
    }
}

static void write_run(sa2a_frame_t *frame, const sa2a_chunk_t *chunks, size_t n)
{
    frame->used += SA2A_CHUNK_HEADER;
    sa2a_open_run_t run = {sa2a_chunk_header(chunks->meta_len, chunks->len),
                           sa2a_run_step(chunks->meta_len, chunks->len), frame->used};
    for (const sa2a_chunk_t *chunk = chunks; chunk < chunks + n; chunk++) {
        sa2a_segment_t payload = {chunk->data, chunk->len};
        REQUIRE(sa2a_chunk_header(chunk->meta_len, chunk->len) == run.header);
        sa2a_run_write(frame->base + frame->used,
                       &(sa2a_gather_t){chunk->meta, chunk->meta_len, &payload, 1, chunk->len});
        frame->used += run.step;
    }
    sa2a_run_close(&run, frame);
}

/* The writer, given the chunks of a sound frame, makes that frame: padding aside, no other bytes
 * decode to them. */
static void check_round_trip(const sa2a_frame_reader_t *frame, const sa2a_chunk_t *chunks)
{
    sa2a_frame_t copy = {.base = input_isolate(&(input_t){frame->base, frame->len}, frame->len),
                         .room = frame->len};
    uint64_t mark = frame->attachment != NULL ? SA2A_CHUNK_ATTACHED : 0;
    for (const sa2a_chunk_t *chunk = chunks; chunk < chunks + frame->left; chunk++) {
        uint64_t header;
        memcpy(&header, frame->base + copy.used, sizeof(header));
        if (mark == 0 && (header & SA2A_CHUNK_RUN)) {
            size_t count = (header >> SA2A_MAX_CHUNK_BITS) & SA2A_MAX_META_LEN;
            REQUIRE(count <= (size_t)(chunks + frame->left - chunk));
            write_run(&copy, chunk, count);
            chunk += count - 1;
            continue;
        }
        uint8_t *payload =
            sa2a_frame_add(&copy, chunk->meta, chunk->meta_len, chunk->len, frame->alignment, mark);
        if (mark == 0)
            memcpy(payload, chunk->data, chunk->len);
    }
    REQUIRE(copy.used == frame->len && memcmp(copy.base, frame->base, frame->len) == 0);
    free(copy.base);
}

/* Reads `step` chunks at a time, and returns whether the frame is sound. */
static bool read_all(const sa2a_frame_reader_t *frame, size_t step)
{
    sa2a_chunk_t chunks[COUNT_MAX];
    sa2a_frame_reader_t reader = *frame;
    size_t n_read = 0;
    for (size_t n; reader.left > 0; n_read += n) {
        size_t offset = reader.offset;
        if (!sa2a_frame_read(&reader, &chunks[n_read], step, sizeof(*chunks), &n)) {
            REQUIRE(reader.offset == offset && reader.left == frame->left - n_read);
            break;
        }
        REQUIRE(n == sa2a_min(step, frame->left - n_read));
    }

    check_views(frame, chunks, n_read);
    if (reader.left == 0)
        check_round_trip(frame, chunks);
    return reader.left == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input_t input = {data, size};
    sa2a_frame_reader_t frame = {.alignment = SA2A_CHUNK_HEADER << input_u8(&input) % N_ALIGNMENTS};
    frame.left = input_u8(&input) + 1U;
    size_t step = input_u8(&input) + 1U;
    frame.attachment_len = input_u16(&input);
    frame.len = input.size;

    uint8_t *bytes = input_isolate(&input, frame.len);
    uint8_t *attachment =
        frame.attachment_len > 0 ? input_isolate(&input, frame.attachment_len) : NULL;
    frame.base = bytes;
    frame.attachment = attachment;
    REQUIRE(read_all(&frame, step) == read_all(&frame, COUNT_MAX));
    free(attachment);
    free(bytes);
    return 0;
}
