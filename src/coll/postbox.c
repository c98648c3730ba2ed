#include "coll/postbox.h"

/* Taking postboxes from their owners costs about as much as locking for a few hundred chunks. */
enum { CHUNKS_PER_REVOCATION = 4096 };

#define NEVER_BIASED UINT64_MAX

void sa2a_postboxes_init(sa2a_postboxes_t *postboxes)
{
    sa2a_list_init(&postboxes->biased);
    postboxes->chunks_until_bias = sa2a_fence_all_prepare() ? 0 : NEVER_BIASED;
}

static void set_mode(sa2a_postbox_t *postbox, sa2a_postbox_mode_t mode)
{
    /* Release: an insert that finds the postbox shared sees its frame. */
    atomic_store_explicit(&postbox->mode, mode, memory_order_release);
}

void sa2a_postbox_open(sa2a_postbox_t *postbox, sa2a_postboxes_t *postboxes,
                       const sa2a_gather_t *first, size_t alignment)
{
    assert(postbox->mode == SA2A_POSTBOX_CLOSED);
    postbox->alignment = alignment;
    if (sa2a_run_open(&postbox->run, &postbox->frame, first->meta_len, first->len, alignment))
        sa2a_run_try_append(&postbox->run, &postbox->frame, first);
    else
        sa2a_frame_append(&postbox->frame, first, alignment);

    uintptr_t owner = atomic_load_explicit(&postbox->owner, memory_order_relaxed);
    if (postboxes->chunks_until_bias > 0 || (owner != 0 && owner != sa2a_thread_id())) {
        set_mode(postbox, SA2A_POSTBOX_SHARED);
        return;
    }
    atomic_store_explicit(&postbox->owner, sa2a_thread_id(), memory_order_relaxed);
    sa2a_list_append(&postboxes->biased, &postbox->biased_node);
    set_mode(postbox, SA2A_POSTBOX_BIASED);
}

static void close_run(sa2a_postbox_t *postbox)
{
    if (postbox->run.header != 0)
        sa2a_run_close(&postbox->run, &postbox->frame);
}

/* Closes every biased postbox, since a thread that wants one is likely to want the others. */
static SA2A_NOINLINE void revoke_all(sa2a_postboxes_t *postboxes)
{
    SA2A_LIST_FOREACH (sa2a_postbox_t, postbox, &postboxes->biased, biased_node)
        set_mode(postbox, SA2A_POSTBOX_CLOSED);
    postboxes->chunks_until_bias = sa2a_fence_all() ? CHUNKS_PER_REVOCATION : NEVER_BIASED;
    for (sa2a_postbox_t *postbox;
         (postbox = SA2A_LIST_POP(&postboxes->biased, sa2a_postbox_t, biased_node)) != NULL;) {
        sa2a_await_clear(&postbox->owner_inside);
        close_run(postbox);
    }
}

static SA2A_NOINLINE void close_shared(sa2a_postbox_t *postbox, sa2a_postboxes_t *postboxes)
{
    sa2a_lock(&postbox->lock);
    set_mode(postbox, SA2A_POSTBOX_CLOSED);
    sa2a_unlock(&postbox->lock);
    close_run(postbox);
    postboxes->chunks_until_bias = sa2a_excess(postboxes->chunks_until_bias, postbox->frame.count);
}

void sa2a_postbox_close(sa2a_postbox_t *postbox, sa2a_postboxes_t *postboxes)
{
    sa2a_postbox_mode_t mode = atomic_load_explicit(&postbox->mode, memory_order_relaxed);
    if (mode == SA2A_POSTBOX_CLOSED)
        return;
    if (mode == SA2A_POSTBOX_SHARED) {
        close_shared(postbox, postboxes);
    } else if (atomic_load_explicit(&postbox->owner, memory_order_relaxed) != sa2a_thread_id()) {
        revoke_all(postboxes);
    } else {
        set_mode(postbox, SA2A_POSTBOX_CLOSED);
        sa2a_list_remove(&postbox->biased_node);
        close_run(postbox);
    }
}
