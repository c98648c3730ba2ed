/* The tables that match records and receivers with exchanges.
 *
 * Between two ranks, the nth edge sent with an op id belongs to the nth exchange that expects it.
 * Whichever of the two comes first waits in a queue for that op id and peer. So a queue is, in
 * MPI's terms, either a posted queue or an unexpected queue, and never both at once. */
#ifndef SA2A_COLL_MATCH_H
#define SA2A_COLL_MATCH_H

#include "coll/edge.h"

typedef struct sa2a_match {
    sa2a_list_t live; /* the rounds that are neither complete nor failed */
    sa2a_table_t live_by_op;
    sa2a_table_t queues;   /* by op id and peer: the first node of each queue */
    sa2a_table_t arriving; /* by op id and peer: the edge that has begun and not ended */
    struct sa2a_op_range *discarded;
    size_t n_discarded;
} sa2a_match_t;

/* A receiver's place in the tables. It starts zeroed, except that `queue` is initialised. */
typedef struct sa2a_match_node {
    sa2a_list_t queue;
    sa2a_entry_t queue_entry;
    sa2a_entry_t arriving_entry;
} sa2a_match_node_t;

void sa2a_match_init(sa2a_match_t *match);
void sa2a_match_cleanup(sa2a_match_t *match);

/* An op id has at most one live round. */
void sa2a_match_add_round(sa2a_match_t *match, sa2a_round_t *round);
void sa2a_match_remove_round(sa2a_match_t *match, sa2a_round_t *round);
sa2a_round_t *sa2a_match_find_round(const sa2a_match_t *match, uint64_t op_id);

/* Dequeuing a node that is not queued does nothing. */
void sa2a_match_enqueue(sa2a_match_t *match, sa2a_match_node_t *node, uint64_t op_id, int peer);
void sa2a_match_dequeue(sa2a_match_t *match, sa2a_match_node_t *node);
bool sa2a_match_is_queued(const sa2a_match_node_t *node);
sa2a_match_node_t *sa2a_match_first_queued(const sa2a_match_t *match, uint64_t op_id, int peer);

/* Ending an edge that was not begun does nothing. */
void sa2a_match_begin(sa2a_match_t *match, sa2a_match_node_t *node, uint64_t op_id, int peer);
void sa2a_match_end(sa2a_match_t *match, sa2a_match_node_t *node);
sa2a_match_node_t *sa2a_match_find_arriving(const sa2a_match_t *match, uint64_t op_id, int peer);

/* Notes that no exchange will be created with these op ids. */
sa2a_status_t sa2a_match_discard(sa2a_match_t *match, uint64_t first, uint64_t last);
bool sa2a_match_is_discarded(const sa2a_match_t *match, uint64_t op_id);

/* An index orders objects by op id, so that a discard visits only those in its range. An object is
 * named by the address of its op id. Objects are added only when a discard comes, which keeps that
 * cost out of an exchange. A zeroed index is empty. */
typedef struct sa2a_op_index {
    void *root;
} sa2a_op_index_t;

sa2a_status_t sa2a_op_index_add(sa2a_op_index_t *index, uint64_t *op_id);

/* Removing an object that is not there does nothing. */
SA2A_COLD void sa2a_op_index_remove(sa2a_op_index_t *index, const uint64_t *op_id);

/* Removes and returns any object in the range, or returns NULL. */
uint64_t *sa2a_op_index_take(sa2a_op_index_t *index, uint64_t first, uint64_t last);

/* Returns the cause that senders to a discarded op id are given. */
SA2A_COLD const sa2a_error_t *sa2a_cause_discarded(sa2a_rank_t *rank, uint64_t op_id);

#endif
