#include "coll/match.h"

#include <search.h>
#include <string.h>

/* Discarded op ids are kept as sorted, disjoint ranges. Adjacent ranges merge, so discarding the
 * ids of one query after another takes constant memory. */
typedef struct sa2a_op_range {
    uint64_t first, last;
} op_range_t;

void sa2a_match_init(sa2a_match_t *match)
{
    *match = (sa2a_match_t){.discarded = NULL};
    sa2a_list_init(&match->live);
    sa2a_table_init(&match->live_by_op);
    sa2a_table_init(&match->queues);
    sa2a_table_init(&match->arriving);
}

void sa2a_match_cleanup(sa2a_match_t *match)
{
    sa2a_table_cleanup(&match->live_by_op);
    sa2a_table_cleanup(&match->queues);
    sa2a_table_cleanup(&match->arriving);
    free(match->discarded);
}

void sa2a_match_add_round(sa2a_match_t *match, sa2a_round_t *round)
{
    assert(sa2a_match_find_round(match, round->topology->op_id) == NULL);
    sa2a_list_append(&match->live, &round->node);
    sa2a_table_insert(&match->live_by_op, &round->entry, round->topology->op_id, 0);
}

void sa2a_match_remove_round(sa2a_match_t *match, sa2a_round_t *round)
{
    sa2a_list_remove(&round->node);
    sa2a_table_remove(&match->live_by_op, &round->entry);
}

sa2a_round_t *sa2a_match_find_round(const sa2a_match_t *match, uint64_t op_id)
{
    return SA2A_TABLE_FIND(&match->live_by_op, op_id, 0, sa2a_round_t, entry);
}

void sa2a_match_enqueue(sa2a_match_t *match, sa2a_match_node_t *node, uint64_t op_id, int peer)
{
    assert(!sa2a_match_is_queued(node));
    sa2a_match_node_t *first = sa2a_match_first_queued(match, op_id, peer);
    if (first != NULL)
        sa2a_list_append(&first->queue, &node->queue);
    else
        sa2a_table_insert(&match->queues, &node->queue_entry, op_id, (uint64_t)peer);
}

void sa2a_match_dequeue(sa2a_match_t *match, sa2a_match_node_t *node)
{
    sa2a_entry_t *entry = &node->queue_entry;
    sa2a_match_node_t *next = SA2A_CONTAINER_OF(node->queue.next, sa2a_match_node_t, queue);
    if (sa2a_entry_is_listed(entry)) {
        sa2a_table_remove(&match->queues, entry);
        if (next != node)
            sa2a_table_insert(&match->queues, &next->queue_entry, entry->id, entry->tag);
    }
    if (next != node)
        sa2a_list_remove(&node->queue);
}

bool sa2a_match_is_queued(const sa2a_match_node_t *node)
{
    return sa2a_entry_is_listed(&node->queue_entry) || !sa2a_list_empty(&node->queue);
}

sa2a_match_node_t *sa2a_match_first_queued(const sa2a_match_t *match, uint64_t op_id, int peer)
{
    return SA2A_TABLE_FIND(&match->queues, op_id, (uint64_t)peer, sa2a_match_node_t, queue_entry);
}

void sa2a_match_begin(sa2a_match_t *match, sa2a_match_node_t *node, uint64_t op_id, int peer)
{
    sa2a_table_insert(&match->arriving, &node->arriving_entry, op_id, (uint64_t)peer);
}

void sa2a_match_end(sa2a_match_t *match, sa2a_match_node_t *node)
{
    if (sa2a_entry_is_listed(&node->arriving_entry))
        sa2a_table_remove(&match->arriving, &node->arriving_entry);
}

sa2a_match_node_t *sa2a_match_find_arriving(const sa2a_match_t *match, uint64_t op_id, int peer)
{
    return SA2A_TABLE_FIND(&match->arriving, op_id, (uint64_t)peer, sa2a_match_node_t,
                           arriving_entry);
}

/* Returns the index of the first range that ends at or after `op_id`. */
static size_t first_reaching(const sa2a_match_t *match, uint64_t op_id)
{
    size_t low = 0;
    for (size_t high = match->n_discarded; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (match->discarded[middle].last < op_id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

sa2a_status_t sa2a_match_discard(sa2a_match_t *match, uint64_t first, uint64_t last)
{
    op_range_t *ranges = realloc(match->discarded, (match->n_discarded + 1) * sizeof(*ranges));
    if (ranges == NULL)
        return SA2A_FAIL_NO_MEMORY("the discarded op ids");
    match->discarded = ranges;

    size_t from = first_reaching(match, sa2a_excess(first, 1));
    size_t to = from;
    for (; to < match->n_discarded && sa2a_excess(ranges[to].first, 1) <= last; to++) {
        first = sa2a_min(first, ranges[to].first);
        last = sa2a_max(last, ranges[to].last);
    }
    memmove(&ranges[from + 1], &ranges[to], (match->n_discarded - to) * sizeof(*ranges));
    ranges[from] = (op_range_t){first, last};
    match->n_discarded = from + 1 + (match->n_discarded - to);
    return SA2A_OK;
}

bool sa2a_match_is_discarded(const sa2a_match_t *match, uint64_t op_id)
{
    size_t i = first_reaching(match, op_id);
    return i < match->n_discarded && match->discarded[i].first <= op_id;
}

static int compare_objects(const void *a, const void *b)
{
    uint64_t id_a = *(const uint64_t *)a, id_b = *(const uint64_t *)b;
    if (id_a != id_b)
        return id_a < id_b ? -1 : 1;
    return (uintptr_t)a < (uintptr_t)b ? -1 : a != b;
}

static int compare_with_range(const void *key, const void *object)
{
    const op_range_t *range = key;
    uint64_t op_id = *(const uint64_t *)object;
    return range->last < op_id ? -1 : range->first > op_id;
}

sa2a_status_t sa2a_op_index_add(sa2a_op_index_t *index, uint64_t *op_id)
{
    return tsearch(op_id, &index->root, compare_objects) != NULL
               ? SA2A_OK
               : SA2A_FAIL_NO_MEMORY("the index of op ids");
}

void sa2a_op_index_remove(sa2a_op_index_t *index, const uint64_t *op_id)
{
    tdelete(op_id, &index->root, compare_objects);
}

uint64_t *sa2a_op_index_take(sa2a_op_index_t *index, uint64_t first, uint64_t last)
{
    uint64_t *const *found = tfind(&(op_range_t){first, last}, &index->root, compare_with_range);
    uint64_t *op_id = found != NULL ? *found : NULL;
    if (op_id != NULL)
        sa2a_op_index_remove(index, op_id);
    return op_id;
}

const sa2a_error_t *sa2a_cause_discarded(sa2a_rank_t *rank, uint64_t op_id)
{
    return sa2a_cause(rank, SA2A_ERR_CANCELLED, rank->id, "rank %d has discarded op id %" PRIu64,
                      rank->id, op_id);
}
