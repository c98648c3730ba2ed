/* Pushers. For each destination a pusher keeps a writer with one reservation, which takes the rest
 * of the writer's frame. sa2a_push() fills that through a slot, and comes here when it cannot. */
#include "api/handles.h"

#include <sa2a/items.h>

enum { FIRST_SLOTS = 4 };

typedef struct lane {
    struct lane *next;
    int dst;
    sa2a_writer_t *writer;
    char *first; /* the start of the reservation, or NULL if there is none */
} lane_t;

/* The table of slots grows until no two destinations have the same one. */
typedef struct sa2a_pusher_state {
    sa2a_pusher_t table;
    sa2a_exchange_t *ex;
    uint64_t item_size; /* this is each chunk's metadata too */
    lane_t *lanes;
    struct sa2a_pusher_state *next; /* of the same exchange */
} pusher_t;

static pusher_t *state_of(sa2a_pusher_t *table)
{
    return SA2A_CONTAINER_OF(table, pusher_t, table);
}

static sa2a_push_slot_t *slot_of(const sa2a_pusher_t *table, int dst)
{
    return &table->slots[(uint32_t)dst & table->mask];
}

static sa2a_status_t check_item_size(size_t item_size)
{
    if (item_size > 0 && item_size <= SA2A_MAX_ITEM_SIZE)
        return SA2A_OK;
    return SA2A_FAIL(SA2A_ERR_INVALID, "an item has 1 to %d bytes, not %zu", SA2A_MAX_ITEM_SIZE,
                     item_size);
}

sa2a_status_t sa2a_pusher_open(sa2a_exchange_t *ex, size_t item_size, sa2a_pusher_t **pusher_p)
{
    if (ex == NULL || pusher_p == NULL)
        return SA2A_FAIL_NULL("the exchange and the output");
    sa2a_status_t status = check_item_size(item_size);
    if (status != SA2A_OK)
        return status;
    pusher_t *pusher = malloc(sizeof(*pusher));
    sa2a_push_slot_t *slots = calloc(FIRST_SLOTS, sizeof(*slots));
    if (pusher == NULL || slots == NULL) {
        free(pusher);
        free(slots);
        return SA2A_FAIL_NO_MEMORY("a pusher");
    }

    sa2a_handle_t *handle = sa2a_exchange_handle(ex);
    sa2a_engine_enter(sa2a_engine_of(ex));
    *pusher = (pusher_t){{slots, FIRST_SLOTS - 1}, ex, item_size, .next = handle->pushers};
    handle->pushers = pusher;
    *pusher_p = &pusher->table;
    return sa2a_leave(sa2a_engine_of(ex), SA2A_OK);
}

/* Grows the table until `dst` no longer shares a slot with `other`. */
static bool separate(pusher_t *pusher, int dst, int other)
{
    size_t n_slots = (size_t)2 << __builtin_ctz((unsigned)(dst ^ other));
    sa2a_pusher_t table = {calloc(n_slots, sizeof(*table.slots)), n_slots - 1};
    if (table.slots == NULL)
        return false;
    for (const lane_t *lane = pusher->lanes; lane != NULL; lane = lane->next)
        *slot_of(&table, lane->dst) = *slot_of(&pusher->table, lane->dst);
    free(pusher->table.slots);
    pusher->table = table;
    return true;
}

static sa2a_status_t add_lane(pusher_t *pusher, int dst)
{
    sa2a_status_t status = sa2a_check_destination(pusher->ex, dst);
    if (status != SA2A_OK)
        return status;
    const lane_t *other = slot_of(&pusher->table, dst)->owner;
    lane_t *lane = NULL;
    if ((other != NULL && !separate(pusher, dst, other->dst)) ||
        (lane = malloc(sizeof(*lane))) == NULL)
        return SA2A_FAIL_NO_MEMORY("a pusher's destination");
    *lane = (lane_t){pusher->lanes, dst};
    if ((status = sa2a_writer_open(pusher->ex, dst, &lane->writer)) != SA2A_OK) {
        free(lane);
        return status;
    }
    lane->writer->makes_runs = false; /* its reservations are extended */
    pusher->lanes = lane;
    *slot_of(&pusher->table, dst) =
        (sa2a_push_slot_t){pusher->item_size << 32 | (uint32_t)dst, .owner = lane};
    return SA2A_OK;
}

/* Makes a chunk of the items in the slot's reservation, if it has one. */
static sa2a_status_t commit(sa2a_push_slot_t *slot)
{
    lane_t *lane = slot->owner;
    if (lane->first == NULL)
        return SA2A_OK;
    size_t len = (size_t)(slot->next - lane->first);
    lane->first = slot->next = slot->end = NULL;
    return sa2a_writer_commit(lane->writer, len);
}

static sa2a_status_t reserve(const pusher_t *pusher, sa2a_push_slot_t *slot)
{
    lane_t *lane = slot->owner;
    void *data;
    sa2a_status_t status = sa2a_writer_reserve(lane->writer, &pusher->item_size,
                                               sizeof(pusher->item_size), pusher->item_size, &data);
    if (status == SA2A_OK) {
        size_t room = sa2a_writer_extend(lane->writer);
        lane->first = slot->next = data;
        slot->end = lane->first + (room - room % pusher->item_size);
    }
    return status;
}

sa2a_status_t sa2a_pusher_push(sa2a_pusher_t *table, int dst, const void *item, size_t item_size)
{
    if (table == NULL || item == NULL)
        return SA2A_FAIL_NULL("the pusher and the item");
    pusher_t *pusher = state_of(table);
    if (item_size != pusher->item_size)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the pusher's items have %" PRIu64 " bytes, not %zu",
                         pusher->item_size, item_size);
    sa2a_status_t status;
    const lane_t *lane = slot_of(table, dst)->owner;
    if ((lane == NULL || lane->dst != dst) && (status = add_lane(pusher, dst)) != SA2A_OK)
        return status;

    sa2a_push_slot_t *slot = slot_of(table, dst);
    assert(slot->owner != NULL);
    if (slot->next == slot->end &&
        ((status = commit(slot)) != SA2A_OK || (status = reserve(pusher, slot)) != SA2A_OK))
        return status;
    memcpy(slot->next, item, item_size);
    slot->next += item_size;
    return SA2A_OK;
}

sa2a_status_t sa2a_pusher_flush(sa2a_pusher_t *table)
{
    if (table == NULL)
        return SA2A_FAIL_NULL("the pusher");
    const pusher_t *pusher = state_of(table);
    for (const lane_t *lane = pusher->lanes; lane != NULL; lane = lane->next) {
        /* Each of these can only fail with the exchange's failure, which the last call returns. */
        commit(slot_of(table, lane->dst));
        if (lane->writer->cursor.n_chunks > 0)
            sa2a_writer_flush(lane->writer);
    }
    return sa2a_flush(pusher->ex);
}

void sa2a_pushers_free(struct sa2a_pusher_state *first)
{
    for (pusher_t *pusher; (pusher = first) != NULL; free(pusher)) {
        first = pusher->next;
        for (lane_t *lane; (lane = pusher->lanes) != NULL; free(lane))
            pusher->lanes = lane->next;
        free(pusher->table.slots);
    }
}

sa2a_status_t sa2a_pusher_close(sa2a_pusher_t *table)
{
    if (table == NULL || sa2a_engine_is_inherited(sa2a_engine_of(state_of(table)->ex)))
        return SA2A_OK;
    pusher_t *pusher = state_of(table);
    sa2a_exchange_t *ex = pusher->ex;
    sa2a_engine_enter(sa2a_engine_of(ex));
    for (const lane_t *lane = pusher->lanes; lane != NULL; lane = lane->next) {
        if (lane->first != NULL)
            sa2a_writer_end(lane->writer, (size_t)(slot_of(table, lane->dst)->next - lane->first));
        sa2a_pack_close_writer(lane->writer);
    }

    pusher_t **link = &((sa2a_handle_t *)sa2a_exchange_handle(ex))->pushers;
    while (*link != pusher)
        link = &(*link)->next;
    *link = pusher->next;
    pusher->next = NULL;
    sa2a_pushers_free(pusher);
    return sa2a_leave(sa2a_engine_of(ex), sa2a_exchange_check(ex));
}

sa2a_status_t sa2a_batch_next_items(sa2a_batch_t *batch, size_t item_size, const void **items_p,
                                    size_t *n_p)
{
    if (batch == NULL || items_p == NULL || n_p == NULL)
        return SA2A_FAIL_NULL("the batch and the outputs");
    sa2a_chunk_t chunk;
    sa2a_status_t status = check_item_size(item_size);
    if (status != SA2A_OK || (status = sa2a_batch_next(batch, &chunk)) != SA2A_OK)
        return status;
    if (chunk.meta_len != sizeof(uint64_t) || *(const uint64_t *)chunk.meta != item_size ||
        chunk.len % item_size != 0)
        return SA2A_FAIL_PEER(SA2A_ERR_MISMATCH, sa2a_batch_source(batch),
                              "rank %d sent a chunk that is not items of %zu bytes",
                              sa2a_batch_source(batch), item_size);
    *items_p = chunk.data;
    *n_p = chunk.len / item_size;
    return SA2A_OK;
}
