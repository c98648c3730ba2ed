/* A framer chooses the size of a sender's frames, and gives them their memory.
 *
 * A frame for small chunks starts as small as the frames before it suggest: inline, inside its
 * record; or short, in a block of a few KiB. If it outgrows that, it moves to a block
 * of full size. */
#ifndef SA2A_COLL_FRAMER_H
#define SA2A_COLL_FRAMER_H

#include "coll/edge.h"
#include "coll/frame.h"

typedef struct sa2a_framer {
    const sa2a_edge_t *edge;
    size_t last_len; /* of the edge's last frame */
} sa2a_framer_t;

typedef struct sa2a_frame_size {
    enum { SA2A_FRAME_INLINE, SA2A_FRAME_SHORT, SA2A_FRAME_FULL } kind;
    size_t least, room; /* it takes `room`, or as little as `least` to fill a hole in the pool */
} sa2a_frame_size_t;

/* Says whether a new frame can be inline, given the room that its first chunk needs. */
bool sa2a_framer_starts_inline(const sa2a_framer_t *framer, size_t room);

/* Says whether the next frame is likely to have several chunks. */
bool sa2a_framer_expects_many(const sa2a_framer_t *framer);

/* Chooses how to make `room` more bytes in `frame`, which is none or one that may grow. With
 * `packed` there will be room for many such chunks. */
sa2a_frame_size_t sa2a_framer_choose(const sa2a_framer_t *framer, const sa2a_frame_t *frame,
                                     size_t room, bool packed);

/* Gives `frame` that size, and keeps its chunks. */
sa2a_status_t sa2a_framer_open(const sa2a_framer_t *framer, sa2a_frame_t *frame,
                               sa2a_frame_size_t size);

/* Opens a frame before its first chunk is known, if a small one is likely to do and can be had. */
void sa2a_framer_open_ahead(const sa2a_framer_t *framer, sa2a_frame_t *frame, bool may_be_short);

/* The first notes that a frame is about to be sent. The second frees one, and leaves none. */
void sa2a_framer_close(sa2a_framer_t *framer, const sa2a_frame_t *frame);
void sa2a_framer_drop(const sa2a_framer_t *framer, sa2a_frame_t *frame);

#endif
