#include "coll/discovery.h"

#include "coll/source.h"
#include "util/error.h"

#include <inttypes.h>

/* All that an idle op id keeps. */
typedef struct epochs {
    sa2a_entry_t entry;
    sa2a_list_t node;
    uint64_t next;
    uint64_t first_unopened; /* less than `next` only once the op id is spent */
    int replaced_rank;       /* whose replacement has not counted these rounds, or -1 */
} epochs_t;

/* What is known of one round, from its first record or its exchange until its end. */
typedef struct sa2a_census {
    sa2a_entry_t entry; /* op id and epoch */
    sa2a_list_t node;
    sa2a_exchange_t *ex;
    sa2a_list_t early_sources;
    uint32_t steps_heard; /* a bit each */
    unsigned steps_sent;
    bool has_asked;
    sa2a_error_t cause; /* of a failure that came before the exchange */
} census_t;

static unsigned count_steps(const sa2a_net_t *net)
{
    return net->n_ranks > 1 ? sa2a_log2((uint64_t)net->n_ranks - 1) + 1 : 0;
}

static int rank_ahead(const sa2a_net_t *net, unsigned step)
{
    return (net->rank + (1 << step)) % net->n_ranks;
}

static int rank_behind(const sa2a_net_t *net, unsigned step)
{
    return (net->rank + net->n_ranks - (1 << step)) % net->n_ranks;
}

bool sa2a_discovery_steps_to(const sa2a_link_t *link)
{
    int distance = link->peer - link->net->rank;
    distance += distance < 0 ? link->net->n_ranks : 0;
    return distance > 0 && (distance & (distance - 1)) == 0;
}

static bool has_heard(const census_t *census, unsigned step)
{
    return census->steps_heard >> step & 1;
}

static epochs_t *epochs_find(const sa2a_coll_t *coll, uint64_t op_id)
{
    return SA2A_TABLE_FIND(&coll->epochs_by_op, op_id, 0, epochs_t, entry);
}

static epochs_t *epochs_for(sa2a_coll_t *coll, uint64_t op_id)
{
    epochs_t *epochs = epochs_find(coll, op_id);
    if (epochs == NULL && (epochs = malloc(sizeof(*epochs))) != NULL) {
        epochs->next = epochs->first_unopened = sa2a_counter_origin;
        epochs->replaced_rank = -1;
        sa2a_table_insert(&coll->epochs_by_op, &epochs->entry, op_id, 0);
        sa2a_list_append(&coll->epochs, &epochs->node);
    }
    return epochs;
}

/* Whether this rank will never open another discovery on the op id. */
static bool is_spent(const sa2a_coll_t *coll, const epochs_t *epochs)
{
    return epochs->replaced_rank >= 0 || sa2a_coll_is_discarded(coll, epochs->entry.id);
}

static void describe_spent(const sa2a_coll_t *coll, const epochs_t *epochs, sa2a_error_t *cause)
{
    if (epochs->replaced_rank < 0)
        sa2a_coll_describe_discard(coll, epochs->entry.id, cause);
    else
        sa2a_error_set(cause, SA2A_ERR_STATE, epochs->replaced_rank,
                       "op id %" PRIu64 " had a discovery before rank %d was replaced; use another",
                       epochs->entry.id, epochs->replaced_rank);
}

static census_t *census_find(const sa2a_coll_t *coll, uint64_t op_id, uint64_t epoch)
{
    return SA2A_TABLE_FIND(&coll->censuses_by_round, op_id, epoch, census_t, entry);
}

static census_t *census_for(sa2a_coll_t *coll, uint64_t op_id, uint64_t epoch)
{
    census_t *census = census_find(coll, op_id, epoch);
    if (census == NULL && (census = sa2a_cache_get(&coll->census_cache, sizeof(*census))) != NULL) {
        memset(census, 0, offsetof(census_t, cause.text));
        sa2a_list_init(&census->early_sources);
        sa2a_table_insert(&coll->censuses_by_round, &census->entry, op_id, epoch);
        sa2a_list_append(&coll->censuses, &census->node);
    }
    return census;
}

static void census_free(sa2a_coll_t *coll, census_t *census)
{
    sa2a_table_remove(&coll->censuses_by_round, &census->entry);
    sa2a_list_remove(&census->node);
    sa2a_cache_put(&coll->census_cache, census);
}

static sa2a_record_t step_record(uint64_t op_id, uint64_t epoch, unsigned step)
{
    return (sa2a_record_t){.type = SA2A_RECORD_STEP, .count = step, .op_id = op_id, .round = epoch};
}

static void post_failure(sa2a_coll_t *coll, int peer, sa2a_record_t record,
                         const sa2a_error_t *cause)
{
    sa2a_link_t *link;
    record.flags = SA2A_FLAG_FAILED;
    if (sa2a_net_link(coll->net, peer, &link) == SA2A_OK)
        sa2a_cause_post(link, &record, cause);
}

static SA2A_COLD void give_up(sa2a_coll_t *coll, census_t *census, const sa2a_error_t *cause)
{
    /* Ranks that have had a good step from this one get the failure too, and so hear sooner. */
    for (unsigned step = 0; step < count_steps(coll->net); step++)
        post_failure(coll, rank_ahead(coll->net, step),
                     step_record(census->entry.id, census->entry.tag, step), cause);
    if (count_steps(coll->net) > 0)
        post_failure(coll, rank_behind(coll->net, 0),
                     step_record(census->entry.id, census->entry.tag, 0), cause);
    SA2A_LIST_FOREACH (sa2a_source_t, source, &census->early_sources, node)
        sa2a_source_disown(source, cause);
    census_free(coll, census);
}

/* Stands in for the exchange of a round that will never be opened. */
static SA2A_COLD void give_up_spent(sa2a_coll_t *coll, epochs_t *epochs, census_t *census)
{
    sa2a_error_t cause;
    describe_spent(coll, epochs, &cause);
    epochs->next = sa2a_max(epochs->next, census->entry.tag + 1);
    give_up(coll, census, &cause);
}

/* Gives the census of the round that a record on `link` names, or NULL if that round is over here.
 * Without memory to remember the record, the link fails, or the round could yet look whole. */
static census_t *look_up(sa2a_coll_t *coll, sa2a_link_t *link, uint64_t op_id, uint64_t epoch)
{
    census_t *census = census_find(coll, op_id, epoch);
    if (census != NULL)
        return census;
    epochs_t *epochs = epochs_for(coll, op_id);
    if (epochs != NULL && epoch < epochs->next)
        return NULL;
    census = epochs != NULL ? census_for(coll, op_id, epoch) : NULL;
    if (census == NULL) {
        sa2a_link_condemn(link, SA2A_ERR_NO_MEMORY,
                          "rank %d has no memory for a discovery by rank %d", coll->net->rank,
                          link->peer);
    } else if (is_spent(coll, epochs)) {
        give_up_spent(coll, epochs, census);
        return NULL;
    }
    return census;
}

SA2A_NOINLINE sa2a_status_t sa2a_discovery_prepare(sa2a_exchange_t *ex)
{
    sa2a_coll_t *coll = ex->coll;
    sa2a_status_t status = SA2A_OK;
    for (unsigned step = 0; step < count_steps(coll->net) && status == SA2A_OK; step++) {
        sa2a_link_t *link;
        status = sa2a_net_link(coll->net, rank_ahead(coll->net, step), &link);
        if (status == SA2A_OK)
            status = sa2a_net_link(coll->net, rank_behind(coll->net, step), &link);
    }
    if (status != SA2A_OK)
        return status;

    epochs_t *epochs = epochs_for(coll, ex->op_id);
    if (epochs != NULL && epochs->replaced_rank >= 0) {
        sa2a_error_t cause;
        describe_spent(coll, epochs, &cause);
        return sa2a_error_repeat(&cause);
    }
    ex->census = epochs != NULL ? census_for(coll, ex->op_id, epochs->next) : NULL;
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
    census_t *census = ex->census;
    census->ex = ex;
    while (ex->census != NULL && !sa2a_list_empty(&census->early_sources))
        sa2a_source_adopt(ex, SA2A_LIST_FIRST(&census->early_sources, sa2a_source_t, node));
    if (ex->census != NULL && census->cause.status != SA2A_OK)
        sa2a_exchange_fail(ex, &census->cause);

    const sa2a_net_t *net = ex->coll->net;
    for (unsigned step = 0; step < count_steps(net); step++) {
        check_partner(ex, rank_behind(net, step));
        check_partner(ex, rank_ahead(net, step));
    }
}

SA2A_NOINLINE bool sa2a_discovery_advance(sa2a_exchange_t *ex)
{
    const sa2a_net_t *net = ex->coll->net;
    census_t *census = ex->census;
    while (census->steps_sent == 0 || has_heard(census, census->steps_sent - 1)) {
        if (census->steps_sent == count_steps(net))
            return true;
        /* A rank that was replaced in mid-round has no link yet, and no part in the round. */
        sa2a_record_t record = step_record(ex->op_id, ex->round, census->steps_sent);
        sa2a_link_t *link = sa2a_net_find(net, rank_ahead(net, census->steps_sent++));
        if (link != NULL)
            sa2a_link_post(link, &record, NULL, 0, &ex->replies);
    }
    return false;
}

void sa2a_discovery_end(sa2a_exchange_t *ex)
{
    census_t *census = ex->census;
    ex->census = NULL;
    if (ex->status == SA2A_OK)
        census_free(ex->coll, census);
    else
        give_up(ex->coll, census, ex->error);
}

SA2A_NOINLINE void sa2a_discovery_place(sa2a_source_t *source)
{
    sa2a_coll_t *coll = source->coll;
    census_t *census = look_up(coll, source->link, source->op_id, source->round);
    if (census != NULL && census->ex != NULL) {
        sa2a_source_adopt(census->ex, source);
        return;
    }
    if (census != NULL) {
        sa2a_list_append(&census->early_sources, &source->node);
        return;
    }

    const epochs_t *epochs = epochs_find(coll, source->op_id);
    sa2a_error_t cause;
    if (source->link->deaf)
        cause = source->link->error;
    else if (is_spent(coll, epochs))
        describe_spent(coll, epochs, &cause);
    else
        sa2a_error_set(&cause, SA2A_ERR_CANCELLED, coll->net->rank,
                       "exchange %" PRIu64 " has already failed or been cancelled on rank %d",
                       source->op_id, coll->net->rank);
    sa2a_source_disown(source, &cause);
}

/* Asks each rank whose step is missing for it. They ask in turn, up to one that never opens. */
static SA2A_COLD void ask_for_steps(sa2a_coll_t *coll, census_t *census)
{
    for (unsigned step = 0; step < count_steps(coll->net) && !census->has_asked; step++) {
        sa2a_record_t record = step_record(census->entry.id, census->entry.tag, step);
        sa2a_link_t *link;
        record.flags = SA2A_FLAG_WANT_ACK;
        if (!has_heard(census, step) &&
            sa2a_net_link(coll->net, rank_behind(coll->net, step), &link) == SA2A_OK)
            sa2a_link_post(link, &record, NULL, 0, NULL);
    }
    census->has_asked = true;
}

/* Giving up on one round of a spent op id passes over those before it, so each caller is answered.
 */
static SA2A_COLD void answer_if_never_opened(sa2a_coll_t *coll, int peer,
                                             const sa2a_record_t *record)
{
    const epochs_t *epochs = epochs_for(coll, record->op_id);
    if (epochs == NULL || record->round < epochs->first_unopened || !is_spent(coll, epochs))
        return;
    sa2a_error_t cause;
    describe_spent(coll, epochs, &cause);
    post_failure(coll, peer, step_record(record->op_id, record->round, record->count), &cause);
}

/* A step goes ahead and a question back. A failure goes either way. */
static bool is_from_partner(const sa2a_net_t *net, int peer, const sa2a_record_t *record)
{
    if (record->count >= count_steps(net))
        return false;
    bool from_ahead = rank_ahead(net, record->count) == peer;
    bool from_behind = rank_behind(net, record->count) == peer;
    if (record->flags & SA2A_FLAG_FAILED)
        return from_ahead || from_behind;
    return record->flags & SA2A_FLAG_WANT_ACK ? from_ahead : from_behind;
}

static void note_failure(census_t *census, const sa2a_error_t *cause)
{
    if (census->ex != NULL)
        sa2a_exchange_fail(census->ex, cause);
    else if (census->cause.status == SA2A_OK)
        census->cause = *cause;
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

    census_t *census = look_up(coll, link, record->op_id, record->round);
    if (census == NULL) {
        if (!failed)
            answer_if_never_opened(coll, link->peer, record);
    } else if (failed) {
        note_failure(census, &cause);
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
    for (unsigned step = 0; ex->census != NULL && step < count_steps(net); step++) {
        if (rank_behind(net, step) == link->peer && !has_heard(ex->census, step))
            sa2a_exchange_fail(ex, &link->error);
    }
    if (ex->census != NULL && rank_ahead(net, 0) == link->peer)
        ask_for_steps(ex->coll, ex->census);
}

void sa2a_discovery_forget_link(sa2a_coll_t *coll, const sa2a_link_t *link)
{
    SA2A_LIST_FOREACH (census_t, census, &coll->censuses, node) {
        bool had_part = census->ex != NULL;
        for (unsigned step = 0; step < count_steps(coll->net); step++)
            had_part |= rank_behind(coll->net, step) == link->peer && has_heard(census, step);
        SA2A_LIST_FOREACH (sa2a_source_t, source, &census->early_sources, node) {
            if (source->link == link) {
                sa2a_source_disown(source, &link->error);
                had_part = true;
            }
        }
        if (had_part)
            note_failure(census, &link->error);
    }

    /* The replacement counts from the start, and so would never be in the same round. */
    SA2A_LIST_FOREACH (epochs_t, epochs, &coll->epochs, node) {
        if (epochs->next != sa2a_counter_origin) {
            epochs->replaced_rank = link->peer;
            epochs->first_unopened = sa2a_counter_origin;
        }
    }
    sa2a_discovery_give_up_spent(coll);
}

const sa2a_link_t *sa2a_discovery_partner(const sa2a_exchange_t *ex)
{
    const census_t *census = ex->census;
    if (census == NULL || census->steps_sent == 0 || has_heard(census, census->steps_sent - 1))
        return NULL;
    return sa2a_net_find(ex->coll->net, rank_behind(ex->coll->net, census->steps_sent - 1));
}

void sa2a_discovery_give_up_spent(sa2a_coll_t *coll)
{
    SA2A_LIST_FOREACH (census_t, census, &coll->censuses, node) {
        epochs_t *epochs = epochs_find(coll, census->entry.id);
        if (census->ex == NULL && is_spent(coll, epochs))
            give_up_spent(coll, epochs, census);
    }
}

void sa2a_discovery_close(sa2a_coll_t *coll)
{
    SA2A_LIST_FOREACH (census_t, census, &coll->censuses, node)
        census_free(coll, census);
    SA2A_LIST_FOREACH (epochs_t, epochs, &coll->epochs, node) {
        sa2a_table_remove(&coll->epochs_by_op, &epochs->entry);
        sa2a_list_remove(&epochs->node);
        free(epochs);
    }
}
