/* Every rank counts the discoveries on an op id, and records carry that epoch, so rounds never
 * merge. An op id is spent on a rank that has discarded it, or that had discovered on it before a
 * peer was replaced. */
#ifndef SA2A_COLL_EPOCHS_H
#define SA2A_COLL_EPOCHS_H

#include "coll/coll.h"

/* All that an idle op id keeps. */
typedef struct sa2a_epochs {
    sa2a_entry_t entry;
    sa2a_list_t node;
    uint64_t next;
    uint64_t first_unopened; /* less than `next` only once the op id is spent */
    int replaced_rank;       /* whose replacement has not counted these rounds, or -1 */
} sa2a_epochs_t;

sa2a_epochs_t *sa2a_epochs_find(const sa2a_coll_t *coll, uint64_t op_id);

/* Finds or makes them. NULL for want of memory. */
sa2a_epochs_t *sa2a_epochs_for(sa2a_coll_t *coll, uint64_t op_id);

/* Whether this rank will never open another discovery on the op id. */
bool sa2a_epochs_are_spent(const sa2a_coll_t *coll, const sa2a_epochs_t *epochs);

void sa2a_epochs_describe_spent(const sa2a_coll_t *coll, const sa2a_epochs_t *epochs,
                                sa2a_error_t *cause);

/* Spends each op id that has had a round. The replacement counts from the start, and so would never
 * be in the same one. */
void sa2a_epochs_spend_used(sa2a_coll_t *coll, int replaced_rank);

void sa2a_epochs_close(sa2a_coll_t *coll);

#endif
