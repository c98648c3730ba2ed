#include "coll/writer.h"

static size_t alignment_of(const sa2a_writer_t *writer)
{
    return writer->cursor.alignment_mask + 1;
}

static void open_run(sa2a_writer_t *writer, size_t meta_len, size_t len)
{
    sa2a_writer_cursor_t *cursor = &writer->cursor;
    sa2a_frame_t *frame = &writer->frame;
    if (!sa2a_run_open(&writer->run, frame, meta_len, len, alignment_of(writer)))
        return;

    /* Each chunk of the run leaves room for another with a header. So it can be given a header
     * itself, and the chunk that fills the frame is not in the run. */
    cursor->run_end = cursor->end - (2 * writer->run.step + SA2A_CHUNK_HEADER) + 1;
    cursor->run_meta_len = meta_len;
    cursor->run_len = len;
    cursor->run_step = writer->run.step;
    cursor->next = frame->base + frame->used;
    cursor->end = NULL;
}

bool sa2a_writer_prepare(sa2a_writer_t *writer, size_t meta_len, size_t len)
{
    bool expects_run = writer->cursor.end == NULL && writer->run.header == 0;
    sa2a_frame_t *frame = sa2a_writer_frame(writer);
    sa2a_writer_resume(writer);
    if (!sa2a_frame_fits(frame, meta_len, len, alignment_of(writer)))
        return false;
    if (frame->n_unclaimed > 0)
        sa2a_frame_claim(frame);
    if (expects_run && writer->makes_runs)
        open_run(writer, meta_len, len);
    return true;
}

bool sa2a_writer_end(sa2a_writer_t *writer, size_t len)
{
    const sa2a_writer_cursor_t *cursor = &writer->cursor;
    sa2a_frame_t *frame = sa2a_writer_frame(writer);
    size_t before = frame->used;
    size_t meta_len =
        cursor->run_reserved ? cursor->run_meta_len : cursor->header >> SA2A_MAX_CHUNK_BITS;

    /* A chunk that is shorter than its run needs a header after all. */
    if (cursor->run_reserved)
        memmove(frame->base + before + SA2A_CHUNK_HEADER, cursor->next,
                sa2a_run_step(meta_len, len));
    sa2a_frame_commit(frame, meta_len, len, alignment_of(writer), 0);
    sa2a_writer_resume(writer);
    return frame->room - frame->used < frame->used - before && !frame->may_grow;
}
