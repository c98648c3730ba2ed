/* A postbox holds a sender's open frame, to which inserts add without the engine's lock.
 *
 * Usually one thread does all the inserting, and a lock would cost it more than the copy. So a
 * postbox can be biased to that thread, its owner, which then enters with plain loads and stores.
 * Any other thread that needs the frame pays instead, with a system call. After that, postboxes
 * have locks for long enough to make up for it. */
#ifndef SA2A_COLL_POSTBOX_H
#define SA2A_COLL_POSTBOX_H

#include "coll/frame.h"

/* A chunk up to this size is copied into the postbox. A larger one gets its own frame. */
#define SA2A_POSTBOX_CHUNK_MAX (32 * SA2A_KIB)

/* Who may add to the frame without the engine's lock. Only a holder of that lock changes it. */
typedef enum sa2a_postbox_mode {
    SA2A_POSTBOX_CLOSED,                      /* nobody */
    SA2A_POSTBOX_BIASED = SA2A_INSERT_BIASED, /* the owner */
    SA2A_POSTBOX_SHARED /* whoever holds `lock`, which is taken alone or inside the engine's */
} sa2a_postbox_mode_t;

/* A zeroed postbox is closed. While a run is open, the cursor says how much of the frame is used,
 * and sa2a/inline.h can move it. The cursor's owner is set only once, so that no two threads ever
 * store `owner_inside`. */
typedef struct sa2a_postbox {
    sa2a_insert_cursor_t cursor;
    sa2a_frame_t frame;
    sa2a_open_run_t run; /* is closed with the postbox */
    size_t alignment;
    sa2a_lock_t lock;
    sa2a_list_t biased_node;
} sa2a_postbox_t;

/* What the postboxes of a rank share. */
typedef struct sa2a_postboxes {
    sa2a_list_t biased;
    uint64_t chunks_until_bias; /* this many must pass through shared postboxes first */
} sa2a_postboxes_t;

void sa2a_postboxes_init(sa2a_postboxes_t *postboxes);

/* Acquire: a thread that finds the postbox shared sees the frame, which was stored with no lock. */
static inline sa2a_postbox_mode_t sa2a_postbox_mode(const sa2a_postbox_t *postbox)
{
    return (sa2a_postbox_mode_t)__atomic_load_n(&postbox->cursor.mode, __ATOMIC_ACQUIRE);
}

static inline bool sa2a_postbox_is_mine(const sa2a_postbox_t *postbox)
{
    return __atomic_load_n(&postbox->cursor.owner, __ATOMIC_RELAXED) == sa2a_thread_id();
}

static inline void sa2a_postbox_close_run(sa2a_postbox_t *postbox)
{
    if (postbox->run.header == 0)
        return;
    postbox->frame.used = (size_t)(postbox->cursor.next - postbox->frame.base);
    postbox->cursor.end = NULL;
    sa2a_run_close(&postbox->run, &postbox->frame);
}

/* Adds a chunk to the frame, unless that is full. A chunk that differs from those of an open run
 * closes it, but only with `may_close`. */
static SA2A_ALWAYS_INLINE bool sa2a_postbox_add(sa2a_postbox_t *postbox, const sa2a_gather_t *chunk,
                                                bool may_close)
{
    if (postbox->run.header != 0) {
        uint8_t *place = postbox->cursor.next;
        if (postbox->run.header == sa2a_chunk_header(chunk->meta_len, chunk->len) &&
            place < postbox->cursor.end) {
            postbox->cursor.next += postbox->cursor.step;
            sa2a_run_write(place, chunk);
            return true;
        }
        if (!may_close)
            return false;
        sa2a_postbox_close_run(postbox);
    }
    if (SA2A_UNLIKELY(
            !sa2a_frame_fits(&postbox->frame, chunk->meta_len, chunk->len, postbox->alignment)))
        return false;
    sa2a_frame_append(&postbox->frame, chunk, postbox->alignment);
    return true;
}

/* The first adds a chunk that fits the frame of a closed postbox, and lets inserts add more. After
 * the second, the frame is again guarded by the engine's lock alone. */
void sa2a_postbox_open(sa2a_postbox_t *postbox, sa2a_postboxes_t *postboxes,
                       const sa2a_gather_t *first, size_t alignment);
void sa2a_postbox_close(sa2a_postbox_t *postbox, sa2a_postboxes_t *postboxes);

/* ---- These add a chunk if the postbox is open and has room. They need no lock. ---- */

static SA2A_ALWAYS_INLINE bool sa2a_postbox_try_as_owner(sa2a_postbox_t *postbox,
                                                         const sa2a_gather_t *chunk, bool may_close)
{
    if (SA2A_UNLIKELY(!sa2a_postbox_is_mine(postbox)))
        return false;

    /* Another thread closes the postbox, calls sa2a_fence_all() and then reads the flag. So either
     * it sees this store and waits, or the load below sees that the postbox is closed. */
    __atomic_store_n(&postbox->cursor.owner_inside, true, __ATOMIC_RELAXED);
    atomic_signal_fence(memory_order_seq_cst);
    bool added = SA2A_LIKELY(__atomic_load_n(&postbox->cursor.mode, __ATOMIC_RELAXED) ==
                             SA2A_POSTBOX_BIASED) &&
                 sa2a_postbox_add(postbox, chunk, may_close);

    /* Release: that thread sees the chunk. */
    __atomic_store_n(&postbox->cursor.owner_inside, false, __ATOMIC_RELEASE);
    return added;
}

static inline bool sa2a_postbox_try_append(sa2a_postbox_t *postbox, const sa2a_gather_t *chunk)
{
    if (sa2a_postbox_mode(postbox) != SA2A_POSTBOX_SHARED)
        return sa2a_postbox_try_as_owner(postbox, chunk, true);
    sa2a_lock(&postbox->lock);
    bool added =
        sa2a_postbox_mode(postbox) == SA2A_POSTBOX_SHARED && sa2a_postbox_add(postbox, chunk, true);
    sa2a_unlock(&postbox->lock);
    return added;
}

#endif
