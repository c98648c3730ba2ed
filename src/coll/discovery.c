#include "coll/discovery.h"

#include "coll/barrier.h"
#include "coll/census.h"
#include "coll/epochs.h"
#include "coll/source.h"
#include "util/error.h"

bool sa2a_discovery_steps_to(const sa2a_link_t *link)
{
    int distance = link->peer - link->net->rank;
    distance += distance < 0 ? link->net->n_ranks : 0;
    return distance > 0 && (distance & (distance - 1)) == 0;
}

SA2A_NOINLINE sa2a_status_t sa2a_discovery_prepare(sa2a_exchange_t *ex)
{
    sa2a_coll_t *coll = ex->coll;
    sa2a_status_t status = SA2A_OK;
    for (unsigned step = 0; step < sa2a_barrier_steps(coll->net) && status == SA2A_OK; step++) {
        sa2a_link_t *link;
        status = sa2a_net_link(coll->net, sa2a_rank_ahead(coll->net, step), &link);
        if (status == SA2A_OK)
            status = sa2a_net_link(coll->net, sa2a_rank_behind(coll->net, step), &link);
    }
    if (status != SA2A_OK)
        return status;

    sa2a_epochs_t *epochs = sa2a_epochs_for(coll, ex->op_id);
    if (epochs != NULL && epochs->replaced_rank >= 0) {
        sa2a_error_t cause;
        sa2a_epochs_describe_spent(coll, epochs, &cause);
        return sa2a_error_repeat(&cause);
    }
    ex->census = epochs != NULL ? sa2a_census_for(coll, ex->op_id, epochs->next) : NULL;
    if (ex->census == NULL)
        return SA2A_FAIL_NO_MEMORY("a discovery");
    ex->round = epochs->next++;
    epochs->first_unopened = epochs->next;
    return SA2A_OK;
}

static void check_partner(sa2a_exchange_t *ex, int peer)
{
    const sa2a_link_t *link = sa2a_net_find(ex->coll->net, peer);
    if (link->state == SA2A_LINK_DOWN)
        sa2a_discovery_lose_link(ex, link);
}

SA2A_NOINLINE void sa2a_discovery_start(sa2a_exchange_t *ex)
{
    /* Adopting can fail the exchange, which frees the census. */
    sa2a_census_t *census = ex->census;
    census->ex = ex;
    while (ex->census != NULL && !sa2a_list_empty(&census->early_sources))
        sa2a_source_adopt(ex, SA2A_LIST_FIRST(&census->early_sources, sa2a_source_t, node));
    if (ex->census != NULL && census->cause.status != SA2A_OK)
        sa2a_exchange_fail(ex, &census->cause);

    const sa2a_net_t *net = ex->coll->net;
    for (unsigned step = 0; step < sa2a_barrier_steps(net); step++) {
        check_partner(ex, sa2a_rank_behind(net, step));
        check_partner(ex, sa2a_rank_ahead(net, step));
    }
}

SA2A_NOINLINE bool sa2a_discovery_advance(sa2a_exchange_t *ex)
{
    const sa2a_net_t *net = ex->coll->net;
    sa2a_census_t *census = ex->census;
    while (census->steps_sent == 0 || sa2a_census_has_heard(census, census->steps_sent - 1)) {
        if (census->steps_sent == sa2a_barrier_steps(net))
            return true;
        /* A rank that was replaced in mid-round has no link yet, and no part in the round. */
        sa2a_record_t record = sa2a_step_record(ex->op_id, ex->round, census->steps_sent);
        sa2a_link_t *link = sa2a_net_find(net, sa2a_rank_ahead(net, census->steps_sent++));
        if (link != NULL)
            sa2a_link_post(link, &record, NULL, 0, &ex->replies);
    }
    return false;
}

void sa2a_discovery_end(sa2a_exchange_t *ex)
{
    sa2a_census_t *census = ex->census;
    ex->census = NULL;
    if (ex->status == SA2A_OK)
        sa2a_census_free(ex->coll, census);
    else
        sa2a_census_give_up(ex->coll, census, ex->error);
}

/* Asks each rank whose step is missing for it. They ask in turn, up to one that never opens. */
static SA2A_COLD void ask_for_steps(sa2a_coll_t *coll, sa2a_census_t *census)
{
    for (unsigned step = 0; step < sa2a_barrier_steps(coll->net) && !census->has_asked; step++) {
        sa2a_record_t record = sa2a_step_record(census->entry.id, census->entry.tag, step);
        sa2a_link_t *link;
        record.flags = SA2A_FLAG_WANT_ACK;
        if (!sa2a_census_has_heard(census, step) &&
            sa2a_net_link(coll->net, sa2a_rank_behind(coll->net, step), &link) == SA2A_OK)
            sa2a_link_post(link, &record, NULL, 0, NULL);
    }
    census->has_asked = true;
}

/* Giving up on one round of a spent op id passes over earlier ones, so each caller is answered. */
static SA2A_COLD void answer_if_never_opened(sa2a_coll_t *coll, int peer,
                                             const sa2a_record_t *record)
{
    const sa2a_epochs_t *epochs = sa2a_epochs_for(coll, record->op_id);
    if (epochs == NULL || record->round < epochs->first_unopened ||
        !sa2a_epochs_are_spent(coll, epochs))
        return;
    sa2a_error_t cause;
    sa2a_epochs_describe_spent(coll, epochs, &cause);
    sa2a_step_post_failure(coll, peer,
                           sa2a_step_record(record->op_id, record->round, record->count), &cause);
}

/* A step goes ahead and a question back. A failure goes either way. */
static bool is_from_partner(const sa2a_net_t *net, int peer, const sa2a_record_t *record)
{
    if (record->count >= sa2a_barrier_steps(net))
        return false;
    bool from_ahead = sa2a_rank_ahead(net, record->count) == peer;
    bool from_behind = sa2a_rank_behind(net, record->count) == peer;
    if (record->flags & SA2A_FLAG_FAILED)
        return from_ahead || from_behind;
    return record->flags & SA2A_FLAG_WANT_ACK ? from_ahead : from_behind;
}

SA2A_NOINLINE const char *sa2a_discovery_receive(sa2a_coll_t *coll, sa2a_link_t *link,
                                                 const sa2a_record_t *record,
                                                 const sa2a_body_t *body)
{
    const sa2a_net_t *net = coll->net;
    sa2a_error_t cause;
    bool failed = record->flags & SA2A_FLAG_FAILED;
    if (!is_from_partner(net, link->peer, record))
        return "a step that is not its to take";
    if (failed && !sa2a_cause_decode(net, body, &cause))
        return "a failed step with no cause";

    sa2a_census_t *census = sa2a_census_look_up(coll, link, record->op_id, record->round);
    if (census == NULL) {
        if (!failed)
            answer_if_never_opened(coll, link->peer, record);
    } else if (failed) {
        sa2a_census_note_failure(census, &cause);
    } else if (record->flags & SA2A_FLAG_WANT_ACK) {
        ask_for_steps(coll, census);
    } else {
        census->steps_heard |= UINT32_C(1) << record->count;
        if (census->ex != NULL)
            sa2a_exchange_advance(census->ex);
    }
    return NULL;
}

void sa2a_discovery_lose_link(sa2a_exchange_t *ex, const sa2a_link_t *link)
{
    const sa2a_net_t *net = ex->coll->net;
    for (unsigned step = 0; ex->census != NULL && step < sa2a_barrier_steps(net); step++) {
        if (sa2a_rank_behind(net, step) == link->peer && !sa2a_census_has_heard(ex->census, step))
            sa2a_exchange_fail(ex, &link->error);
    }
    if (ex->census != NULL && sa2a_rank_ahead(net, 0) == link->peer)
        ask_for_steps(ex->coll, ex->census);
}

const sa2a_link_t *sa2a_discovery_partner(const sa2a_exchange_t *ex)
{
    const sa2a_census_t *census = ex->census;
    if (census == NULL || census->steps_sent == 0 ||
        sa2a_census_has_heard(census, census->steps_sent - 1))
        return NULL;
    return sa2a_net_find(ex->coll->net, sa2a_rank_behind(ex->coll->net, census->steps_sent - 1));
}
