/* Items: many small values of one size, pushed one by one to any destination and read as arrays.
 *
 *     sa2a_pusher_open(ex, sizeof(item), &pusher);
 *     sa2a_push(pusher, dst, &item, sizeof(item));    for each item, and again after SA2A_AGAIN
 *     sa2a_pusher_close(pusher);
 *     sa2a_insert_finished(ex);
 *
 * The receiver extracts batches as usual, and reads each with sa2a_batch_next_items().
 *
 * Items travel as chunks of an ordinary exchange, in any of its modes. The conventions of sa2a.h
 * apply. */
#ifndef SA2A_ITEMS_H
#define SA2A_ITEMS_H

#include <sa2a/sa2a.h>

#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SA2A_MAX_ITEM_SIZE = 1 << 20 };

/* This and the two structs are here for sa2a_push() alone. Use no member, and copy neither. */
enum { SA2A_PUSH_INLINE_MAX = 128 };

typedef struct sa2a_push_slot {
    char *next, *end;
} sa2a_push_slot_t;

/* A slot for each rank follows this. */
typedef struct sa2a_pusher {
    /* By item size, and 0 for all but the pusher's. So one test checks a size and a rank. */
    size_t n_slots[SA2A_PUSH_INLINE_MAX + 1];
} sa2a_pusher_t;

/* Makes a pusher, which is a writer for each destination that it is given. It is used by one thread
 * at a time, and an exchange can have many. Destroying the exchange frees those still open. */
SA2A_API sa2a_status_t sa2a_pusher_open(sa2a_exchange_t *ex, size_t item_size,
                                        sa2a_pusher_t **pusher_p);

/* Does what sa2a_push() does, for languages that cannot call an inline function. */
SA2A_API sa2a_status_t sa2a_pusher_push(sa2a_pusher_t *pusher, int dst, const void *item,
                                        size_t item_size);

/* Copies one item for `dst`. Neither pointer may be NULL. `item_size` is the pusher's; as a
 * constant, such as a sizeof, it lets the compiler make the copy a single store. Items for one
 * destination keep their order, and leave when their frame is full, or on a flush or close.
 * Returns what sa2a_insert() does, but may report the exchange's failure some items later.
 * After SA2A_AGAIN, on a streaming exchange, the item was not taken: push it again. */
static inline sa2a_status_t sa2a_push(sa2a_pusher_t *pusher, int dst, const void *item,
                                      size_t item_size)
{
    size_t rank = SA2A_CAST(uint32_t, dst);
    sa2a_push_slot_t *slot;
    char *next;
    if (__builtin_expect(item_size > SA2A_PUSH_INLINE_MAX || rank >= pusher->n_slots[item_size], 0))
        return sa2a_pusher_push(pusher, dst, item, item_size);
    slot = SA2A_REINTERPRET(sa2a_push_slot_t *, pusher + 1) + rank;
    next = slot->next;
    if (__builtin_expect(next == slot->end, 0))
        return sa2a_pusher_push(pusher, dst, item, item_size);
    slot->next = next + item_size; /* first, since the next push may be waiting for it */
    SA2A_PREFETCH_AHEAD(next, 512);
    memcpy(next, item, item_size);
    return SA2A_OK;
}

/* Sends all that has been pushed. Do this before waiting for an answer to those items. */
SA2A_API sa2a_status_t sa2a_pusher_flush(sa2a_pusher_t *pusher);

/* Frees the pusher, whatever it returns; NULL is ignored. Its items leave as inserted chunks do.
 * It never returns SA2A_AGAIN. Close every pusher before sa2a_insert_finished(). */
SA2A_API sa2a_status_t sa2a_pusher_close(sa2a_pusher_t *pusher);

/* Like sa2a_batch_next(), but gives the chunk as an array of `*n_p` items, which starts at the
 * exchange's alignment. SA2A_ERR_MISMATCH: the chunk, which is skipped, is not items of this
 * size. */
SA2A_API sa2a_status_t sa2a_batch_next_items(sa2a_batch_t *batch, size_t item_size,
                                             const void **items_p, size_t *n_p);

#ifdef __cplusplus
}
#endif

#endif
