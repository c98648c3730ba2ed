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
    SA2A_POSTBOX_CLOSED, /* nobody */
    SA2A_POSTBOX_BIASED, /* the owner */
    SA2A_POSTBOX_SHARED  /* whoever holds `lock`, which is taken alone or inside the engine's */
} sa2a_postbox_mode_t;

/* A zeroed postbox is closed. */
typedef struct sa2a_postbox {
    _Atomic sa2a_postbox_mode_t mode;
    atomic_bool owner_inside;
    atomic_uintptr_t owner; /* is set only once, so that no two threads store `owner_inside` */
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

/* Adds a chunk to the frame, unless that is full or is none. A chunk that differs from those of an
 * open run closes it, but only with `may_close`. */
static SA2A_ALWAYS_INLINE bool sa2a_postbox_add(sa2a_postbox_t *postbox, const sa2a_gather_t *chunk,
                                                bool may_close)
{
    uint64_t header = sa2a_chunk_header(chunk->meta_len, chunk->len);
    if (SA2A_LIKELY(header == postbox->run.header && header != 0))
        return sa2a_run_try_append(&postbox->run, &postbox->frame, chunk);
    if (postbox->run.header != 0) {
        if (!may_close)
            return false;
        sa2a_run_close(&postbox->run, &postbox->frame);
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
    if (SA2A_UNLIKELY(atomic_load_explicit(&postbox->owner, memory_order_relaxed) !=
                      sa2a_thread_id()))
        return false;

    /* Another thread closes the postbox, calls sa2a_fence_all() and then reads the flag. So either
     * it sees this store and waits, or the load below sees that the postbox is closed. */
    atomic_store_explicit(&postbox->owner_inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    sa2a_postbox_mode_t mode = atomic_load_explicit(&postbox->mode, memory_order_relaxed);
    bool added =
        SA2A_LIKELY(mode == SA2A_POSTBOX_BIASED) && sa2a_postbox_add(postbox, chunk, may_close);

    /* Release: that thread sees the chunk. */
    atomic_store_explicit(&postbox->owner_inside, false, memory_order_release);
    return added;
}

static inline bool sa2a_postbox_try_append(sa2a_postbox_t *postbox, const sa2a_gather_t *chunk)
{
    if (atomic_load_explicit(&postbox->mode, memory_order_relaxed) != SA2A_POSTBOX_SHARED)
        return sa2a_postbox_try_as_owner(postbox, chunk, true);

    /* The acquire load sees the frame, which was stored without this lock and then shared. */
    sa2a_lock(&postbox->lock);
    bool added =
        atomic_load_explicit(&postbox->mode, memory_order_acquire) == SA2A_POSTBOX_SHARED &&
        sa2a_postbox_add(postbox, chunk, true);
    sa2a_unlock(&postbox->lock);
    return added;
}

#endif
