/* Pushers. For each destination a pusher keeps a writer with one reservation, which takes the rest
 * of the writer's frame. sa2a_push() fills that through a slot, and comes here when it cannot. */
#include "api/handles.h"

#include <sa2a/items.h>

typedef struct lane {
    struct lane *next;
    sa2a_entry_t entry;
    sa2a_push_slot_t *slot;
    sa2a_writer_t *writer;
    char *first; /* the start of the reservation, or NULL if there is none */
} lane_t;

/* The part that sa2a_push() sees follows this, in the same allocation. */
typedef struct sa2a_pusher_state {
    sa2a_exchange_t *ex;
    uint64_t item_size; /* this is each chunk's metadata too */
    lane_t *lanes;
    sa2a_table_t by_rank;
    struct sa2a_pusher_state *next; /* of the same exchange */
} pusher_t;

static_assert(sizeof(pusher_t) % _Alignof(sa2a_pusher_t) == 0, "the slots are aligned");
static_assert(offsetof(sa2a_push_slot_t, end) == 8 && sizeof(sa2a_push_slot_t) == 16,
              "programs have this layout compiled in");

static pusher_t *state_of(sa2a_pusher_t *table)
{
    return (pusher_t *)(void *)table - 1;
}

static sa2a_pusher_t *table_of(pusher_t *pusher)
{
    return (void *)(pusher + 1);
}

static sa2a_push_slot_t *slots_of(pusher_t *pusher)
{
    return (void *)(table_of(pusher) + 1);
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
    size_t n_ranks = (size_t)sa2a_comm_size(sa2a_comm_of(ex));
    pusher_t *pusher =
        calloc(1, sizeof(*pusher) + sizeof(sa2a_pusher_t) + n_ranks * sizeof(sa2a_push_slot_t));
    if (pusher == NULL)
        return SA2A_FAIL_NO_MEMORY("a pusher");
    pusher->ex = ex;
    pusher->item_size = item_size;
    sa2a_table_init(&pusher->by_rank);
    if (item_size <= SA2A_PUSH_INLINE_MAX)
        table_of(pusher)->n_slots[item_size] = n_ranks;

    sa2a_handle_t *handle = sa2a_exchange_handle(ex);
    sa2a_engine_enter(sa2a_engine_of(ex));
    pusher->next = handle->pushers;
    handle->pushers = pusher;
    *pusher_p = table_of(pusher);
    return sa2a_leave(sa2a_engine_of(ex), SA2A_OK);
}

static sa2a_status_t add_lane(pusher_t *pusher, int dst, lane_t **lane_p)
{
    sa2a_status_t status = sa2a_check_destination(pusher->ex, dst);
    if (status != SA2A_OK)
        return status;
    lane_t *lane = malloc(sizeof(*lane));
    if (lane == NULL)
        return SA2A_FAIL_NO_MEMORY("a pusher's destination");
    *lane = (lane_t){pusher->lanes, .slot = slots_of(pusher) + dst};
    if ((status = sa2a_writer_open(pusher->ex, dst, &lane->writer)) != SA2A_OK) {
        free(lane);
        return status;
    }
    lane->writer->makes_runs = false; /* its reservations are extended */
    sa2a_table_insert(&pusher->by_rank, &lane->entry, (uint64_t)dst, 0);
    *lane_p = pusher->lanes = lane;
    return SA2A_OK;
}

static size_t bytes_pushed(const lane_t *lane)
{
    return (size_t)(lane->slot->next - lane->first);
}

/* Makes a chunk of the items in the lane's reservation, if it has one. */
static sa2a_status_t commit(lane_t *lane)
{
    if (lane->first == NULL)
        return SA2A_OK;
    size_t len = bytes_pushed(lane);
    lane->first = lane->slot->next = lane->slot->end = NULL;
    return sa2a_writer_commit(lane->writer, len);
}

static sa2a_status_t reserve(const pusher_t *pusher, lane_t *lane)
{
    void *data;
    sa2a_status_t status = sa2a_writer_reserve(lane->writer, &pusher->item_size,
                                               sizeof(pusher->item_size), pusher->item_size, &data);
    if (status == SA2A_OK) {
        size_t room = sa2a_writer_extend(lane->writer);
        lane->first = lane->slot->next = data;
        lane->slot->end = lane->first + (room - room % pusher->item_size);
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
    lane_t *lane = SA2A_TABLE_FIND(&pusher->by_rank, (uint64_t)dst, 0, lane_t, entry);
    if (lane == NULL && (status = add_lane(pusher, dst, &lane)) != SA2A_OK)
        return status;

    sa2a_push_slot_t *slot = lane->slot;
    if (slot->next == slot->end &&
        ((status = commit(lane)) != SA2A_OK || (status = reserve(pusher, lane)) != SA2A_OK))
        return status;
    assert(slot->next != NULL);
    memcpy(slot->next, item, item_size);
    slot->next += item_size;
    return SA2A_OK;
}

sa2a_status_t sa2a_pusher_flush(sa2a_pusher_t *table)
{
    if (table == NULL)
        return SA2A_FAIL_NULL("the pusher");
    const pusher_t *pusher = state_of(table);
    for (lane_t *lane = pusher->lanes; lane != NULL; lane = lane->next) {
        /* Each of these can only fail with the exchange's failure, which the last call returns. */
        commit(lane);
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
        sa2a_table_cleanup(&pusher->by_rank);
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
            sa2a_writer_end(lane->writer, bytes_pushed(lane));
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
