#include "coll/census.h"

#include "coll/barrier.h"
#include "coll/epochs.h"
#include "coll/source.h"
#include "util/error.h"

#include <inttypes.h>

static sa2a_census_t *census_find(const sa2a_coll_t *coll, uint64_t op_id, uint64_t epoch)
{
    return SA2A_TABLE_FIND(&coll->censuses_by_round, op_id, epoch, sa2a_census_t, entry);
}

sa2a_census_t *sa2a_census_for(sa2a_coll_t *coll, uint64_t op_id, uint64_t epoch)
{
    sa2a_census_t *census = census_find(coll, op_id, epoch);
    if (census == NULL && (census = sa2a_cache_get(&coll->census_cache, sizeof(*census))) != NULL) {
        memset(census, 0, offsetof(sa2a_census_t, cause.text));
        sa2a_list_init(&census->early_sources);
        sa2a_table_insert(&coll->censuses_by_round, &census->entry, op_id, epoch);
        sa2a_list_append(&coll->censuses, &census->node);
    }
    return census;
}

void sa2a_census_free(sa2a_coll_t *coll, sa2a_census_t *census)
{
    sa2a_table_remove(&coll->censuses_by_round, &census->entry);
    sa2a_list_remove(&census->node);
    sa2a_cache_put(&coll->census_cache, census);
}

SA2A_COLD void sa2a_census_give_up(sa2a_coll_t *coll, sa2a_census_t *census,
                                   const sa2a_error_t *cause)
{
    /* Ranks that have had a good step from this one get the failure too, and so hear sooner. */
    for (unsigned step = 0; step < sa2a_barrier_steps(coll->net); step++)
        sa2a_step_post_failure(coll, sa2a_rank_ahead(coll->net, step),
                               sa2a_step_record(census->entry.id, census->entry.tag, step), cause);
    if (sa2a_barrier_steps(coll->net) > 0)
        sa2a_step_post_failure(coll, sa2a_rank_behind(coll->net, 0),
                               sa2a_step_record(census->entry.id, census->entry.tag, 0), cause);
    SA2A_LIST_FOREACH (sa2a_source_t, source, &census->early_sources, node)
        sa2a_source_disown(source, cause);
    sa2a_census_free(coll, census);
}

/* Stands in for the exchange of a round that will never be opened. */
static SA2A_COLD void give_up_spent(sa2a_coll_t *coll, sa2a_epochs_t *epochs, sa2a_census_t *census)
{
    sa2a_error_t cause;
    sa2a_epochs_describe_spent(coll, epochs, &cause);
    epochs->next = sa2a_max(epochs->next, census->entry.tag + 1);
    sa2a_census_give_up(coll, census, &cause);
}

sa2a_census_t *sa2a_census_look_up(sa2a_coll_t *coll, sa2a_link_t *link, uint64_t op_id,
                                   uint64_t epoch)
{
    sa2a_census_t *census = census_find(coll, op_id, epoch);
    if (census != NULL)
        return census;
    sa2a_epochs_t *epochs = sa2a_epochs_for(coll, op_id);
    if (epochs != NULL && epoch < epochs->next)
        return NULL;
    census = epochs != NULL ? sa2a_census_for(coll, op_id, epoch) : NULL;
    if (census == NULL) {
        sa2a_link_condemn(link, SA2A_ERR_NO_MEMORY,
                          "rank %d has no memory for a discovery by rank %d", coll->net->rank,
                          link->peer);
    } else if (sa2a_epochs_are_spent(coll, epochs)) {
        give_up_spent(coll, epochs, census);
        return NULL;
    }
    return census;
}

void sa2a_census_note_failure(sa2a_census_t *census, const sa2a_error_t *cause)
{
    if (census->ex != NULL)
        sa2a_exchange_fail(census->ex, cause);
    else if (census->cause.status == SA2A_OK)
        census->cause = *cause;
}

SA2A_NOINLINE void sa2a_census_place(sa2a_source_t *source)
{
    sa2a_coll_t *coll = source->coll;
    sa2a_census_t *census = sa2a_census_look_up(coll, source->link, source->op_id, source->round);
    if (census != NULL && census->ex != NULL) {
        sa2a_source_adopt(census->ex, source);
        return;
    }
    if (census != NULL) {
        sa2a_list_append(&census->early_sources, &source->node);
        return;
    }

    const sa2a_epochs_t *epochs = sa2a_epochs_find(coll, source->op_id);
    sa2a_error_t cause;
    if (source->link->deaf)
        cause = source->link->error;
    else if (sa2a_epochs_are_spent(coll, epochs))
        sa2a_epochs_describe_spent(coll, epochs, &cause);
    else
        sa2a_error_set(&cause, SA2A_ERR_CANCELLED, coll->net->rank,
                       "exchange %" PRIu64 " has already failed or been cancelled on rank %d",
                       source->op_id, coll->net->rank);
    sa2a_source_disown(source, &cause);
}

void sa2a_censuses_forget_link(sa2a_coll_t *coll, const sa2a_link_t *link)
{
    SA2A_LIST_FOREACH (sa2a_census_t, census, &coll->censuses, node) {
        bool had_part = census->ex != NULL;
        for (unsigned step = 0; step < sa2a_barrier_steps(coll->net); step++)
            had_part |= sa2a_rank_behind(coll->net, step) == link->peer &&
                        sa2a_census_has_heard(census, step);
        SA2A_LIST_FOREACH (sa2a_source_t, source, &census->early_sources, node) {
            if (source->link == link) {
                sa2a_source_disown(source, &link->error);
                had_part = true;
            }
        }
        if (had_part)
            sa2a_census_note_failure(census, &link->error);
    }

    sa2a_epochs_spend_used(coll, link->peer);
    sa2a_censuses_give_up_spent(coll);
}

void sa2a_censuses_give_up_spent(sa2a_coll_t *coll)
{
    SA2A_LIST_FOREACH (sa2a_census_t, census, &coll->censuses, node) {
        sa2a_epochs_t *epochs = sa2a_epochs_find(coll, census->entry.id);
        if (census->ex == NULL && sa2a_epochs_are_spent(coll, epochs))
            give_up_spent(coll, epochs, census);
    }
}

void sa2a_censuses_close(sa2a_coll_t *coll)
{
    SA2A_LIST_FOREACH (sa2a_census_t, census, &coll->censuses, node)
        sa2a_census_free(coll, census);
}
