#include "coll/discovery.h"

#include <string.h>

/* The sender of a step, or of a request for one, and the hash of its group. */
typedef struct origin {
    int peer;
    uint32_t hash;
} origin_t;

struct sa2a_discovery {
    sa2a_entry_t entry; /* the key is the op id and the epoch */
    sa2a_list_t node;
    sa2a_discoveries_t *all;
    sa2a_round_t *round;  /* NULL until the exchange is created */
    sa2a_list_t early;    /* the edges of the receivers that began before that */
    sa2a_circle_t circle; /* it has no steps until then */
    uint32_t steps_heard; /* a bit each */
    uint32_t steps_asked; /* likewise, the requests that came before the exchange */
    unsigned steps_sent;
    bool has_asked;
    bool seen;            /* by a discard, which has indexed it if it had no exchange */
    sa2a_error_t failure; /* one that came before the exchange, unless its status is SA2A_OK */
    origin_t heard_from[SA2A_MAX_STEPS],
        asked_by[SA2A_MAX_STEPS]; /* valid where their bits are set */
};

/* The latest failure on an op id. Those from `first_epoch` on had its status and its culprit. */
typedef struct past_failure {
    uint64_t first_epoch;
    sa2a_error_t cause;
} past_failure_t;

/* All that is kept of an op id between its rounds. */
typedef struct history {
    sa2a_entry_t entry;
    sa2a_list_t node;
    uint64_t next_epoch;
    uint64_t first_unopened; /* less than `next_epoch` only once the op id is spent */
    sa2a_group_t *group;     /* valid if `was_opened` */
    bool was_opened;
    int replaced_rank; /* a rank whose replacement has not counted these rounds, or -1 */
    past_failure_t *failure;
} history_t;

/* ---- The barrier ---- */

static sa2a_circle_t circle_of(const sa2a_rank_t *rank, const sa2a_group_t *group)
{
    return sa2a_circle_of(group, rank->id, sa2a_context_size(rank->ctx));
}

bool sa2a_discovery_steps_to(const sa2a_rank_t *rank, const sa2a_group_t *group, int peer)
{
    sa2a_circle_t circle = circle_of(rank, group);
    int distance = sa2a_group_index(group, peer) - circle.index;
    distance += distance < 0 ? circle.size : 0;
    return distance > 0 && (distance & (distance - 1)) == 0;
}

const sa2a_error_t *sa2a_discovery_mismatch(sa2a_rank_t *rank, uint64_t op_id, int peer)
{
    return sa2a_cause(rank, SA2A_ERR_MISMATCH, peer,
                      "ranks %d and %d gave different groups for exchange %" PRIu64, rank->id, peer,
                      op_id);
}

static bool has_heard(const sa2a_discovery_t *discovery, unsigned step)
{
    return discovery->steps_heard >> step & 1;
}

static sa2a_record_t make_step(const sa2a_discovery_t *discovery, unsigned step)
{
    return (sa2a_record_t){.type = SA2A_RECORD_STEP,
                           .count = step,
                           .op_id = discovery->entry.id,
                           .round = discovery->entry.tag,
                           .ordinal = sa2a_group_hash(discovery->circle.group)};
}

static void post_failure(const sa2a_rank_t *rank, int peer, sa2a_record_t record,
                         const sa2a_error_t *cause)
{
    sa2a_endpoint_t *ep;
    record.flags = SA2A_FLAG_FAILED;
    if (sa2a_context_endpoint(rank->ctx, peer, &ep) == SA2A_OK)
        sa2a_cause_post(ep, record, cause);
}

/* Asks for each missing step. The ranks asked do the same, up to one that will never take part. */
static SA2A_COLD void ask_for_steps(sa2a_discovery_t *discovery)
{
    const sa2a_rank_t *rank = discovery->all->rank;
    for (unsigned step = 0; step < discovery->circle.n_steps && !discovery->has_asked; step++) {
        sa2a_record_t record = make_step(discovery, step);
        sa2a_endpoint_t *ep;
        record.flags = SA2A_FLAG_WANT_ACK;
        if (!has_heard(discovery, step) &&
            sa2a_context_endpoint(rank->ctx, sa2a_circle_behind(&discovery->circle, step), &ep) ==
                SA2A_OK)
            sa2a_endpoint_post(ep, &record, NULL, 0, NULL);
    }
    discovery->has_asked = true;
}

SA2A_NOINLINE bool sa2a_discovery_advance(sa2a_discovery_t *discovery)
{
    const sa2a_rank_t *rank = discovery->all->rank;
    assert(discovery->round->n_sending == 0);
    while (discovery->steps_sent == 0 || has_heard(discovery, discovery->steps_sent - 1)) {
        if (discovery->steps_sent == discovery->circle.n_steps)
            return true;
        /* A rank that was replaced in mid-round has no endpoint yet, and no part in the round. */
        unsigned step = discovery->steps_sent++;
        sa2a_record_t record = make_step(discovery, step);
        sa2a_endpoint_t *ep =
            sa2a_context_find(rank->ctx, sa2a_circle_ahead(&discovery->circle, step));
        if (ep != NULL)
            sa2a_endpoint_post(ep, &record, NULL, 0, &discovery->round->replies);
    }
    return false;
}

const sa2a_endpoint_t *sa2a_discovery_awaited(const sa2a_discovery_t *discovery)
{
    if (discovery->steps_sent == 0 || has_heard(discovery, discovery->steps_sent - 1))
        return NULL;
    return sa2a_context_find(discovery->all->rank->ctx,
                             sa2a_circle_behind(&discovery->circle, discovery->steps_sent - 1));
}

sa2a_verdict_t sa2a_discovery_lose_endpoint(sa2a_discovery_t *discovery, const sa2a_endpoint_t *ep)
{
    const sa2a_circle_t *circle = &discovery->circle;
    for (unsigned step = 0; step < circle->n_steps; step++) {
        if (sa2a_circle_behind(circle, step) == sa2a_endpoint_peer(ep) &&
            !has_heard(discovery, step))
            return (sa2a_verdict_t){sa2a_endpoint_error(ep)};
    }
    if (sa2a_circle_ahead(circle, 0) == sa2a_endpoint_peer(ep))
        ask_for_steps(discovery);
    return SA2A_NO_VERDICT;
}

/* ---- The history of an op id ---- */

static history_t *find_history(const sa2a_discoveries_t *all, uint64_t op_id)
{
    return SA2A_TABLE_FIND(&all->histories_by_op, op_id, 0, history_t, entry);
}

/* Finds or makes the history. Returns NULL if there is no memory. */
static history_t *get_history(sa2a_discoveries_t *all, uint64_t op_id)
{
    history_t *history = find_history(all, op_id);
    if (history == NULL && (history = malloc(sizeof(*history))) != NULL) {
        history->next_epoch = history->first_unopened = sa2a_counter_origin;
        history->replaced_rank = -1;
        history->group = NULL;
        history->was_opened = false;
        history->failure = NULL;
        sa2a_table_insert(&all->histories_by_op, &history->entry, op_id, 0);
        sa2a_list_append(&all->histories, &history->node);
    }
    return history;
}

/* Returns the reason why this rank will never open another round on the op id, or NULL. */
static const sa2a_error_t *why_spent(sa2a_discoveries_t *all, const history_t *history)
{
    uint64_t op_id = history->entry.id;
    if (history->replaced_rank >= 0)
        return sa2a_cause(all->rank, SA2A_ERR_STATE, history->replaced_rank,
                          "op id %" PRIu64
                          " had a discovery before rank %d was replaced; use another",
                          op_id, history->replaced_rank);
    return sa2a_match_is_discarded(all->match, op_id) ? sa2a_cause_discarded(all->rank, op_id)
                                                      : NULL;
}

/* Keeps the cause for edges that are still on their way, if there is memory for it. */
static SA2A_COLD void keep_failure(history_t *history, uint64_t epoch, const sa2a_error_t *cause)
{
    past_failure_t *kept = history->failure;
    if (kept != NULL && kept->cause.status == cause->status && kept->cause.peer == cause->peer)
        epoch = kept->first_epoch;
    if (kept != NULL || (kept = history->failure = malloc(sizeof(*kept))) != NULL)
        *kept = (past_failure_t){epoch, *cause};
}

/* Returns the reason why a round that is over here takes no more edges. */
static SA2A_COLD const sa2a_error_t *why_over(sa2a_discoveries_t *all, const sa2a_record_t *record)
{
    const history_t *history = find_history(all, record->op_id);
    const sa2a_error_t *cause = why_spent(all, history);
    if (cause != NULL)
        return cause;
    if (history->failure != NULL && record->round >= history->failure->first_epoch)
        return &history->failure->cause;
    return sa2a_cause(all->rank, SA2A_ERR_CANCELLED, all->rank->id,
                      "exchange %" PRIu64 " has already failed or been cancelled on rank %d",
                      record->op_id, all->rank->id);
}

/* ---- A discovery round's life ---- */

static sa2a_discovery_t *find(const sa2a_discoveries_t *all, uint64_t op_id, uint64_t epoch)
{
    return SA2A_TABLE_FIND(&all->rounds_by_epoch, op_id, epoch, sa2a_discovery_t, entry);
}

static sa2a_discovery_t *create(sa2a_discoveries_t *all, uint64_t op_id, uint64_t epoch)
{
    sa2a_discovery_t *discovery = sa2a_cache_get(&all->cache, sizeof(*discovery));
    if (discovery == NULL)
        return NULL;
    memset(discovery, 0, offsetof(sa2a_discovery_t, failure.text));
    discovery->all = all;
    sa2a_list_init(&discovery->early);
    sa2a_table_insert(&all->rounds_by_epoch, &discovery->entry, op_id, epoch);
    sa2a_list_append(&all->rounds, &discovery->node);
    return discovery;
}

/* Ranks that have had a good step from this one get the failure too, and so hear of it sooner. */
static SA2A_COLD void spread_failure(sa2a_discovery_t *discovery, const sa2a_error_t *cause)
{
    const sa2a_rank_t *rank = discovery->all->rank;
    const sa2a_circle_t *circle = &discovery->circle;
    if (discovery->round != NULL)
        keep_failure(find_history(discovery->all, discovery->entry.id), discovery->entry.tag,
                     cause);
    for (unsigned step = 0; step < circle->n_steps; step++)
        post_failure(rank, sa2a_circle_ahead(circle, step), make_step(discovery, step), cause);
    if (circle->n_steps > 0)
        post_failure(rank, sa2a_circle_behind(circle, 0), make_step(discovery, 0), cause);

    /* A rank that has been in touch may be no partner: this one may have no group, or another. */
    for (unsigned step = 0; step < SA2A_MAX_STEPS; step++) {
        const origin_t *origins[] = {
            has_heard(discovery, step) ? &discovery->heard_from[step] : NULL,
            discovery->steps_asked >> step & 1 ? &discovery->asked_by[step] : NULL};
        for (size_t i = 0; i < SA2A_COUNT_OF(origins); i++) {
            if (origins[i] != NULL &&
                (discovery->round == NULL || origins[i]->hash != sa2a_group_hash(circle->group)))
                post_failure(rank, origins[i]->peer, make_step(discovery, step), cause);
        }
    }
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &discovery->early, node)
        sa2a_receiver_disown(sa2a_receiver_of(edge), cause);
}

void sa2a_discovery_end(sa2a_discovery_t *discovery, const sa2a_error_t *failure)
{
    if (failure != NULL)
        spread_failure(discovery, failure);
    assert(sa2a_list_empty(&discovery->early));
    if (SA2A_UNLIKELY(discovery->seen))
        sa2a_op_index_remove(&discovery->all->index, &discovery->entry.id);
    sa2a_table_remove(&discovery->all->rounds_by_epoch, &discovery->entry);
    sa2a_list_remove(&discovery->node);
    sa2a_cache_put(&discovery->all->cache, discovery);
}

/* Fails a round, in place of its exchange, if its op id is spent. Returns whether it did. */
static bool fail_if_spent(sa2a_discovery_t *discovery, history_t *history)
{
    const sa2a_error_t *cause = why_spent(discovery->all, history);
    if (cause != NULL) {
        history->next_epoch = sa2a_max(history->next_epoch, discovery->entry.tag + 1);
        sa2a_discovery_end(discovery, cause);
    }
    return cause != NULL;
}

SA2A_NOINLINE sa2a_status_t sa2a_discovery_open(sa2a_discoveries_t *all, sa2a_round_t *round,
                                                sa2a_discovery_t **discovery_p)
{
    const sa2a_rank_t *rank = all->rank;
    sa2a_circle_t circle = circle_of(rank, round->topology->group);
    for (unsigned step = 0; step < circle.n_steps; step++) {
        sa2a_endpoint_t *ep;
        sa2a_status_t status =
            sa2a_context_endpoint(rank->ctx, sa2a_circle_ahead(&circle, step), &ep);
        if (status != SA2A_OK ||
            (status = sa2a_context_endpoint(rank->ctx, sa2a_circle_behind(&circle, step), &ep)) !=
                SA2A_OK)
            return status;
    }

    uint64_t op_id = round->topology->op_id;
    history_t *history = get_history(all, op_id);
    if (history == NULL)
        return SA2A_FAIL_NO_MEMORY("a discovery");
    if (history->replaced_rank >= 0)
        return sa2a_error_repeat(why_spent(all, history));
    if (history->was_opened && sa2a_group_hash(history->group) != sa2a_group_hash(circle.group))
        return SA2A_FAIL(SA2A_ERR_STATE,
                         "op id %" PRIu64 " had a discovery in another group; use another", op_id);
    sa2a_discovery_t *discovery = find(all, op_id, history->next_epoch);
    if (discovery == NULL && (discovery = create(all, op_id, history->next_epoch)) == NULL)
        return SA2A_FAIL_NO_MEMORY("a discovery");
    if (!history->was_opened)
        history->group = sa2a_group_ref(circle.group);
    history->was_opened = true;
    discovery->circle = circle;
    discovery->round = round;
    round->number = history->next_epoch++;
    history->first_unopened = history->next_epoch;
    *discovery_p = discovery;
    return SA2A_OK;
}

sa2a_receiver_t *sa2a_discovery_take_early(sa2a_discovery_t *discovery)
{
    return sa2a_receiver_of(SA2A_LIST_POP(&discovery->early, sa2a_edge_t, node));
}

sa2a_verdict_t sa2a_discovery_review(sa2a_discovery_t *discovery)
{
    sa2a_rank_t *rank = discovery->all->rank;
    const sa2a_circle_t *circle = &discovery->circle;
    sa2a_verdict_t verdict = {discovery->failure.status != SA2A_OK ? &discovery->failure : NULL};
    for (unsigned step = 0; discovery->steps_heard >> step != 0 && verdict.failure == NULL;
         step++) {
        const origin_t *origin = &discovery->heard_from[step];
        if (has_heard(discovery, step) &&
            (origin->hash != sa2a_group_hash(circle->group) || step >= circle->n_steps ||
             origin->peer != sa2a_circle_behind(circle, step)))
            verdict.failure = sa2a_discovery_mismatch(rank, discovery->entry.id, origin->peer);
    }
    for (unsigned step = 0; step < circle->n_steps; step++) {
        int partners[] = {sa2a_circle_behind(circle, step), sa2a_circle_ahead(circle, step)};
        for (size_t i = 0; i < SA2A_COUNT_OF(partners) && verdict.failure == NULL; i++) {
            const sa2a_endpoint_t *ep = sa2a_context_find(rank->ctx, partners[i]);
            if (sa2a_endpoint_is_down(ep))
                verdict = sa2a_discovery_lose_endpoint(discovery, ep);
        }
    }
    if (discovery->steps_asked != 0 && verdict.failure == NULL)
        ask_for_steps(discovery);
    return verdict;
}

static void note_failure(sa2a_discovery_t *discovery, const sa2a_error_t *cause)
{
    if (discovery->failure.status == SA2A_OK)
        discovery->failure = *cause;
}

/* ---- Records ---- */

/* Returns the round that a record names, or NULL if that round is over here. If there is no memory
 * to remember the record, the endpoint must fail, or the round could later seem whole. */
static sa2a_discovery_t *look_up(sa2a_discoveries_t *all, sa2a_endpoint_t *ep,
                                 const sa2a_record_t *record)
{
    sa2a_discovery_t *discovery = find(all, record->op_id, record->round);
    if (discovery != NULL)
        return discovery;
    history_t *history = get_history(all, record->op_id);
    if (history != NULL && record->round < history->next_epoch)
        return NULL;
    if (history != NULL && (discovery = create(all, record->op_id, record->round)) != NULL)
        return fail_if_spent(discovery, history) ? NULL : discovery;
    sa2a_endpoint_fail_now(ep, SA2A_ERR_NO_MEMORY,
                           "rank %d has no memory for a discovery by rank %d", all->rank->id,
                           sa2a_endpoint_peer(ep));
    return NULL;
}

SA2A_NOINLINE sa2a_round_t *sa2a_discoveries_place(sa2a_discoveries_t *all,
                                                   sa2a_receiver_t *receiver,
                                                   const sa2a_record_t *record)
{
    sa2a_edge_t *edge = sa2a_receiver_edge(receiver);
    sa2a_discovery_t *discovery = look_up(all, edge->ep, record);
    if (discovery != NULL && discovery->round == NULL)
        sa2a_list_append(&discovery->early, &edge->node);
    if (discovery != NULL)
        return discovery->round;

    sa2a_receiver_disown(receiver, sa2a_endpoint_is_receiving(edge->ep)
                                       ? why_over(all, record)
                                       : sa2a_endpoint_error(edge->ep));
    return NULL;
}

/* Answers a step of a round that is over here, if its sender would otherwise wait for ever. */
static SA2A_COLD void answer_late_step(sa2a_discoveries_t *all, int peer, const sa2a_record_t *step)
{
    const history_t *history = get_history(all, step->op_id);
    if (history == NULL)
        return;
    const sa2a_error_t *cause =
        step->round >= history->first_unopened ? why_spent(all, history) : NULL;
    if (cause == NULL && history->was_opened && step->ordinal != sa2a_group_hash(history->group))
        cause = sa2a_discovery_mismatch(all->rank, step->op_id, peer);
    if (cause != NULL)
        post_failure(all->rank, peer, *step, cause);
}

/* A step goes to the rank ahead, and a request for one to the rank behind. */
static bool is_from_partner(const sa2a_circle_t *circle, int peer, const sa2a_record_t *record)
{
    return record->count < circle->n_steps &&
           peer == (record->flags & SA2A_FLAG_WANT_ACK ? sa2a_circle_ahead(circle, record->count)
                                                       : sa2a_circle_behind(circle, record->count));
}

/* Notes a step or a request. Returns the round's failure if its sender gave another group. */
static const sa2a_error_t *note_step(sa2a_discovery_t *discovery, int peer,
                                     const sa2a_record_t *record)
{
    bool asks = record->flags & SA2A_FLAG_WANT_ACK;
    uint32_t *steps = asks ? &discovery->steps_asked : &discovery->steps_heard;
    origin_t *origin = &(asks ? discovery->asked_by : discovery->heard_from)[record->count];
    if (discovery->round != NULL
            ? record->ordinal != sa2a_group_hash(discovery->circle.group)
            : (*steps >> record->count & 1) && origin->hash != record->ordinal) {
        const sa2a_error_t *cause =
            sa2a_discovery_mismatch(discovery->all->rank, record->op_id, peer);
        post_failure(discovery->all->rank, peer, *record, cause);
        return cause;
    }
    *steps |= UINT32_C(1) << record->count;
    *origin = (origin_t){peer, (uint32_t)record->ordinal};
    if (asks && discovery->round != NULL)
        ask_for_steps(discovery);
    return NULL;
}

const char *sa2a_discoveries_handle(sa2a_discoveries_t *all, sa2a_endpoint_t *ep,
                                    const sa2a_record_t *record, const sa2a_body_t *body,
                                    sa2a_round_t **round_p, sa2a_verdict_t *verdict_p)
{
    static const char NOT_ITS_STEP[] = "a step that is not its to take";
    int peer = sa2a_endpoint_peer(ep);
    const sa2a_error_t *cause = NULL;
    sa2a_circle_t job = circle_of(all->rank, NULL);
    if (record->count >= job.n_steps)
        return NOT_ITS_STEP;
    if ((record->flags & SA2A_FLAG_FAILED) && (cause = sa2a_cause_decode(all->rank, body)) == NULL)
        return "a failed step with no cause";
    if (cause == NULL && record->ordinal == 0 && !is_from_partner(&job, peer, record))
        return NOT_ITS_STEP;

    sa2a_discovery_t *discovery = look_up(all, ep, record);
    if (discovery == NULL) {
        if (cause == NULL)
            answer_late_step(all, peer, record);
        return NULL;
    }
    const sa2a_circle_t *circle = &discovery->circle;
    if (cause == NULL && circle->group != NULL && record->ordinal == circle->group->hash &&
        !is_from_partner(circle, peer, record))
        return NOT_ITS_STEP;
    if (cause != NULL || (cause = note_step(discovery, peer, record)) != NULL)
        note_failure(discovery, cause);
    *round_p = discovery->round;
    *verdict_p = (sa2a_verdict_t){cause, SA2A_PROGRESSED};
    return NULL;
}

/* ---- All the discoveries of a rank ---- */

void sa2a_discoveries_init(sa2a_discoveries_t *all, sa2a_rank_t *rank, const sa2a_match_t *match)
{
    *all = (sa2a_discoveries_t){rank, match};
    sa2a_list_init(&all->rounds);
    sa2a_list_init(&all->histories);
    sa2a_table_init(&all->rounds_by_epoch);
    sa2a_table_init(&all->histories_by_op);
}

void sa2a_discoveries_close(sa2a_discoveries_t *all)
{
    SA2A_LIST_FOREACH (sa2a_discovery_t, discovery, &all->rounds, node)
        sa2a_discovery_end(discovery, NULL);
    SA2A_LIST_FOREACH (history_t, history, &all->histories, node) {
        sa2a_group_destroy(history->group);
        free(history->failure);
        free(history);
    }
    sa2a_table_cleanup(&all->rounds_by_epoch);
    sa2a_table_cleanup(&all->histories_by_op);
    sa2a_cache_trim(&all->cache);
    sa2a_discoveries_init(all, all->rank, all->match);
}

void sa2a_discoveries_forget_endpoint(sa2a_discoveries_t *all, const sa2a_endpoint_t *ep)
{
    SA2A_LIST_FOREACH (sa2a_discovery_t, discovery, &all->rounds, node) {
        for (unsigned step = 0; step < SA2A_MAX_STEPS; step++) {
            if (has_heard(discovery, step) &&
                discovery->heard_from[step].peer == sa2a_endpoint_peer(ep))
                note_failure(discovery, sa2a_endpoint_error(ep));
        }
        SA2A_LIST_FOREACH (sa2a_edge_t, edge, &discovery->early, node) {
            if (edge->ep == ep) {
                sa2a_receiver_disown(sa2a_receiver_of(edge), sa2a_endpoint_error(ep));
                note_failure(discovery, sa2a_endpoint_error(ep));
            }
        }
    }

    /* The replacement counts epochs from the start, so it could never join these op ids' rounds. */
    SA2A_LIST_FOREACH (history_t, history, &all->histories, node) {
        if (history->was_opened && sa2a_group_has(history->group, sa2a_endpoint_peer(ep))) {
            history->replaced_rank = sa2a_endpoint_peer(ep);
            history->first_unopened = sa2a_counter_origin;
        }
    }
    SA2A_LIST_FOREACH (sa2a_discovery_t, discovery, &all->rounds, node) {
        if (discovery->round == NULL)
            fail_if_spent(discovery, find_history(all, discovery->entry.id));
    }
}

sa2a_status_t sa2a_discoveries_discard(sa2a_discoveries_t *all, uint64_t first, uint64_t last)
{
    sa2a_list_t *node = all->rounds.prev;
    while (node != &all->rounds && !SA2A_CONTAINER_OF(node, sa2a_discovery_t, node)->seen)
        node = node->prev;
    sa2a_status_t status = SA2A_OK;
    while (status == SA2A_OK && (node = node->next) != &all->rounds) {
        sa2a_discovery_t *discovery = SA2A_CONTAINER_OF(node, sa2a_discovery_t, node);
        if (discovery->round == NULL)
            status = sa2a_op_index_add(&all->index, &discovery->entry.id);
        discovery->seen = status == SA2A_OK;
    }
    for (uint64_t *op_id; (op_id = sa2a_op_index_take(&all->index, first, last)) != NULL;) {
        sa2a_discovery_t *discovery = SA2A_CONTAINER_OF(op_id, sa2a_discovery_t, entry.id);
        if (discovery->round == NULL)
            fail_if_spent(discovery, find_history(all, *op_id));
    }
    return status;
}
