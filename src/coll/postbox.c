#include "coll/postbox.h"

/* Taking postboxes from their owners costs about as much as locking for a few hundred chunks. */
enum { CHUNKS_PER_REVOCATION = 4096 };

#define NEVER_BIASED UINT64_MAX

void sa2a_postboxes_init(sa2a_postboxes_t *postboxes)
{
    sa2a_list_init(&postboxes->biased);
    postboxes->chunks_until_bias =
        sa2a_thread_id() != 0 && sa2a_fence_all_prepare() ? 0 : NEVER_BIASED;
}

static void set_mode(sa2a_postbox_t *postbox, sa2a_postbox_mode_t mode)
{
    /* Release: an insert that finds the postbox shared sees its frame. */
    __atomic_store_n(&postbox->cursor.mode, (unsigned char)mode, __ATOMIC_RELEASE);
}

static void add_first(sa2a_postbox_t *postbox, const sa2a_gather_t *chunk)
{
    sa2a_frame_t *frame = &postbox->frame;
    if (!sa2a_run_open(&postbox->run, frame, chunk->meta_len, chunk->len, postbox->alignment)) {
        sa2a_frame_append(frame, chunk, postbox->alignment);
        return;
    }
    sa2a_insert_cursor_t *cursor = &postbox->cursor;
    cursor->meta_len = chunk->meta_len;
    cursor->len = chunk->len;
    cursor->step = postbox->run.step;
    cursor->next = frame->base + frame->used + cursor->step;
    cursor->end = frame->base + frame->room - cursor->step + 1;
    sa2a_run_write(frame->base + frame->used, chunk);
}

void sa2a_postbox_open(sa2a_postbox_t *postbox, sa2a_postboxes_t *postboxes,
                       const sa2a_gather_t *first, size_t alignment)
{
    assert(sa2a_postbox_mode(postbox) == SA2A_POSTBOX_CLOSED);
    postbox->alignment = alignment;
    add_first(postbox, first);
    if (postboxes->chunks_until_bias == 0 && postbox->cursor.owner == 0)
        __atomic_store_n(&postbox->cursor.owner, sa2a_thread_id(), __ATOMIC_RELAXED);
    if (postboxes->chunks_until_bias > 0 || !sa2a_postbox_is_mine(postbox)) {
        set_mode(postbox, SA2A_POSTBOX_SHARED);
        return;
    }
    sa2a_list_append(&postboxes->biased, &postbox->biased_node);
    set_mode(postbox, SA2A_POSTBOX_BIASED);
}

/* Closes every biased postbox, since a thread that wants one is likely to want the others. */
static SA2A_NOINLINE void revoke_all(sa2a_postboxes_t *postboxes)
{
    SA2A_LIST_FOREACH (sa2a_postbox_t, postbox, &postboxes->biased, biased_node)
        set_mode(postbox, SA2A_POSTBOX_CLOSED);
    postboxes->chunks_until_bias = sa2a_fence_all() ? CHUNKS_PER_REVOCATION : NEVER_BIASED;
    for (sa2a_postbox_t *postbox;
         (postbox = SA2A_LIST_POP(&postboxes->biased, sa2a_postbox_t, biased_node)) != NULL;) {
        sa2a_await_clear(&postbox->cursor.owner_inside);
        sa2a_postbox_close_run(postbox);
    }
}

static SA2A_NOINLINE void close_shared(sa2a_postbox_t *postbox, sa2a_postboxes_t *postboxes)
{
    sa2a_lock(&postbox->lock);
    set_mode(postbox, SA2A_POSTBOX_CLOSED);
    sa2a_unlock(&postbox->lock);
    sa2a_postbox_close_run(postbox);
    postboxes->chunks_until_bias = sa2a_excess(postboxes->chunks_until_bias, postbox->frame.count);
}

void sa2a_postbox_close(sa2a_postbox_t *postbox, sa2a_postboxes_t *postboxes)
{
    sa2a_postbox_mode_t mode = sa2a_postbox_mode(postbox);
    if (mode == SA2A_POSTBOX_CLOSED)
        return;
    if (mode == SA2A_POSTBOX_SHARED) {
        close_shared(postbox, postboxes);
    } else if (!sa2a_postbox_is_mine(postbox)) {
        revoke_all(postboxes);
    } else {
        set_mode(postbox, SA2A_POSTBOX_CLOSED);
        sa2a_list_remove(&postbox->biased_node);
        sa2a_postbox_close_run(postbox);
    }
}
