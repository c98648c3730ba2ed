/* A writer's frame is its own, so it reserves and commits with no lock. sa2a/inline.h does that
 * through the cursor, and these functions handle what it leaves to the library. */
#ifndef SA2A_COLL_WRITER_H
#define SA2A_COLL_WRITER_H

#include "coll/frame.h"
#include "util/container.h"

/* Between calls, the cursor says how much of the frame is used. */
struct sa2a_writer {
    sa2a_writer_cursor_t cursor;
    sa2a_frame_t frame;
    sa2a_open_run_t run;
    bool makes_runs;
    struct sa2a_sender *sender;
    sa2a_list_t node;
    char padding[2 * SA2A_CACHE_LINE]; /* keeps other threads' writers off these cache lines */
};

/* Returns the frame, brought up to date and with no open run. Its user then calls
 * sa2a_writer_resume(). */
static inline sa2a_frame_t *sa2a_writer_frame(sa2a_writer_t *writer)
{
    writer->frame.used = (uintptr_t)writer->cursor.next - (uintptr_t)writer->frame.base;
    writer->frame.count = (uint32_t)writer->cursor.n_chunks;
    if (writer->run.header != 0)
        sa2a_run_close(&writer->run, &writer->frame);
    return &writer->frame;
}

/* Puts the cursor at the end of the frame's chunks, with no reservation. */
static inline void sa2a_writer_resume(sa2a_writer_t *writer)
{
    const sa2a_frame_t *frame = &writer->frame;
    writer->cursor.next = frame->base != NULL ? frame->base + frame->used : NULL;
    writer->cursor.end = frame->base != NULL ? frame->base + frame->room : NULL;
    writer->cursor.n_chunks = frame->count;
    writer->cursor.bound = 0;
    writer->cursor.run_end = NULL;
    writer->cursor.run_reserved = 0;
}

/* Has the next reservation come to the library, which will then try a run of such chunks. */
static inline void sa2a_writer_expect_run(sa2a_writer_t *writer)
{
    writer->cursor.end = NULL;
}

/* Makes the cursor ready for a chunk, and returns true, if the frame has room for it. Where a run
 * is expected, this opens one. */
bool sa2a_writer_prepare(sa2a_writer_t *writer, size_t meta_len, size_t len);

/* Gives the length of the reservation, or returns false if there is none. */
static inline bool sa2a_writer_reservation(const sa2a_writer_t *writer, size_t *len_p)
{
    *len_p = writer->cursor.run_reserved ? writer->cursor.run_len : writer->cursor.bound - 1;
    return writer->cursor.run_reserved || writer->cursor.bound != 0;
}

/* Makes the reservation take the rest of the frame, and returns its new length. */
static inline size_t sa2a_writer_extend(sa2a_writer_t *writer)
{
    assert(!writer->makes_runs);
    writer->cursor.bound = (size_t)(writer->cursor.end - writer->cursor.payload) + 1;
    return writer->cursor.bound - 1;
}

/* Commits it. Returns true if the frame has no room for another such chunk, and cannot grow. */
bool sa2a_writer_end(sa2a_writer_t *writer, size_t len);

#endif
