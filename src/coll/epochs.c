#include "coll/epochs.h"

#include "util/error.h"

#include <inttypes.h>
#include <stdlib.h>

sa2a_epochs_t *sa2a_epochs_find(const sa2a_coll_t *coll, uint64_t op_id)
{
    return SA2A_TABLE_FIND(&coll->epochs_by_op, op_id, 0, sa2a_epochs_t, entry);
}

sa2a_epochs_t *sa2a_epochs_for(sa2a_coll_t *coll, uint64_t op_id)
{
    sa2a_epochs_t *epochs = sa2a_epochs_find(coll, op_id);
    if (epochs == NULL && (epochs = malloc(sizeof(*epochs))) != NULL) {
        epochs->next = epochs->first_unopened = sa2a_counter_origin;
        epochs->replaced_rank = -1;
        sa2a_table_insert(&coll->epochs_by_op, &epochs->entry, op_id, 0);
        sa2a_list_append(&coll->epochs, &epochs->node);
    }
    return epochs;
}

bool sa2a_epochs_are_spent(const sa2a_coll_t *coll, const sa2a_epochs_t *epochs)
{
    return epochs->replaced_rank >= 0 || sa2a_coll_is_discarded(coll, epochs->entry.id);
}

void sa2a_epochs_describe_spent(const sa2a_coll_t *coll, const sa2a_epochs_t *epochs,
                                sa2a_error_t *cause)
{
    if (epochs->replaced_rank < 0)
        sa2a_coll_describe_discard(coll, epochs->entry.id, cause);
    else
        sa2a_error_set(cause, SA2A_ERR_STATE, epochs->replaced_rank,
                       "op id %" PRIu64 " had a discovery before rank %d was replaced; use another",
                       epochs->entry.id, epochs->replaced_rank);
}

void sa2a_epochs_spend_used(sa2a_coll_t *coll, int replaced_rank)
{
    SA2A_LIST_FOREACH (sa2a_epochs_t, epochs, &coll->epochs, node) {
        if (epochs->next != sa2a_counter_origin) {
            epochs->replaced_rank = replaced_rank;
            epochs->first_unopened = sa2a_counter_origin;
        }
    }
}

void sa2a_epochs_close(sa2a_coll_t *coll)
{
    SA2A_LIST_FOREACH (sa2a_epochs_t, epochs, &coll->epochs, node) {
        sa2a_table_remove(&coll->epochs_by_op, &epochs->entry);
        sa2a_list_remove(&epochs->node);
        free(epochs);
    }
}
