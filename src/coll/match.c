/* Pairs edges with exchanges, and decides how long a source lives. For each op id and peer there
 * is at most one line: of sources that wait for their edges, or of edges that wait for a claim. */
#include "coll/census.h"
#include "coll/source.h"
#include "util/error.h"

static sa2a_source_t *source_create(sa2a_coll_t *coll, sa2a_link_t *link, uint64_t op_id)
{
    sa2a_source_t *source = sa2a_cache_get(&coll->source_cache, sizeof(*source));
    if (source == NULL)
        return NULL;
    memset(source, 0, sizeof(*source));
    source->peer = link->peer;
    source->coll = coll;
    source->link = link;
    source->op_id = op_id;
    source->next_ordinal = source->extracted = source->reported = sa2a_counter_origin;
    sa2a_list_init(&source->node);
    sa2a_list_init(&source->line);
    sa2a_list_init(&source->batches);
    sa2a_list_append(&coll->sources, &source->coll_node);
    return source;
}

static void source_free(sa2a_source_t *source)
{
    sa2a_source_discharge(source);
    sa2a_list_remove(&source->coll_node);
    sa2a_cause_free(source->coll, source->cause);
    sa2a_cache_put(&source->coll->source_cache, source);
}

static sa2a_source_t *first_in_line(const sa2a_coll_t *coll, uint64_t op_id, int peer)
{
    return SA2A_TABLE_FIND(&coll->unmatched, op_id, (uint64_t)peer, sa2a_source_t, line_entry);
}

static void join_line(sa2a_source_t *source)
{
    sa2a_coll_t *coll = source->coll;
    sa2a_source_t *first = first_in_line(coll, source->op_id, source->peer);
    if (first != NULL)
        sa2a_list_append(&first->line, &source->line);
    else
        sa2a_table_insert(&coll->unmatched, &source->line_entry, source->op_id,
                          (uint64_t)source->peer);
    source->in_line = true;
}

static void leave_line(sa2a_source_t *source)
{
    sa2a_coll_t *coll = source->coll;
    if (!source->in_line)
        return;
    if (sa2a_entry_is_listed(&source->line_entry)) {
        sa2a_table_remove(&coll->unmatched, &source->line_entry);
        sa2a_source_t *next = SA2A_CONTAINER_OF(source->line.next, sa2a_source_t, line);
        if (next != source)
            sa2a_table_insert(&coll->unmatched, &next->line_entry, next->op_id,
                              (uint64_t)next->peer);
    }
    sa2a_list_remove(&source->line);
    source->in_line = false;
}

sa2a_status_t sa2a_source_reserve(sa2a_exchange_t *ex, int peer)
{
    sa2a_source_t *source = first_in_line(ex->coll, ex->op_id, peer);
    if (source == NULL || source->claimed) {
        sa2a_link_t *link;
        sa2a_status_t status = sa2a_net_link(ex->coll->net, peer, &link);
        if (status != SA2A_OK)
            return status;
        source = source_create(ex->coll, link, ex->op_id);
        if (source == NULL)
            return SA2A_FAIL_NO_MEMORY("a source");
    }
    sa2a_list_append(&ex->sources, &source->node);
    sa2a_peer_map_add(&ex->source_map, &source->peer);
    return SA2A_OK;
}

SA2A_COLD void sa2a_sources_unreserve(sa2a_exchange_t *ex)
{
    SA2A_LIST_FOREACH (sa2a_source_t, source, &ex->sources, node) {
        sa2a_list_remove(&source->node);
        if (source->state == SA2A_SOURCE_EXPECTED)
            source_free(source);
    }
}

static void bind(sa2a_exchange_t *ex, sa2a_source_t *source)
{
    sa2a_source_discharge(source);
    source->ex = ex;
    source->claimed = true;
    ex->n_arriving += !sa2a_source_is_whole(source);
    source->streaming = sa2a_exchange_streams(ex) && source->state != SA2A_SOURCE_ENDED;
    ex->coll->n_streaming_in += source->streaming;
    SA2A_LIST_FOREACH (sa2a_batch_t, batch, &source->batches, source_node)
        sa2a_list_append(&ex->batches, &batch->exchange_node);
}

void sa2a_sources_bind(sa2a_exchange_t *ex)
{
    SA2A_LIST_FOREACH (sa2a_source_t, source, &ex->sources, node) {
        if (source->state != SA2A_SOURCE_EXPECTED) {
            leave_line(source);
        } else if (source->link->state != SA2A_LINK_DOWN) {
            join_line(source);
        } else {
            sa2a_source_refuse(source, &source->link->error);
            source->state = SA2A_SOURCE_ENDED;
        }
        bind(ex, source);
    }
}

void sa2a_source_adopt(sa2a_exchange_t *ex, sa2a_source_t *source)
{
    sa2a_list_remove(&source->node);
    if (sa2a_exchange_source(ex, source->peer) != NULL) {
        sa2a_link_reject(source->link, "two edges in one round");
        sa2a_exchange_fail(ex, &source->link->error);
    } else if (!sa2a_peer_map_reserve(&ex->source_map, &ex->coll->peer_tables, 1)) {
        sa2a_exchange_fail_for_memory(ex);
    }
    if (!sa2a_exchange_is_live(ex)) {
        sa2a_source_disown(source, ex->error);
        return;
    }
    sa2a_list_append(&ex->sources, &source->node);
    sa2a_peer_map_add(&ex->source_map, &source->peer);
    bind(ex, source);
}

static void disown_discarded(sa2a_source_t *source)
{
    sa2a_error_t cause;
    sa2a_coll_describe_discard(source->coll, source->op_id, &cause);
    sa2a_source_disown(source, &cause);
}

static void place_unclaimed(sa2a_source_t *source)
{
    sa2a_coll_t *coll = source->coll;
    if (source->flags & SA2A_FLAG_DISCOVER) {
        sa2a_census_place(source);
    } else if (sa2a_coll_is_discarded(coll, source->op_id)) {
        disown_discarded(source);
    } else {
        join_line(source);
    }
}

sa2a_source_t *sa2a_source_begin(sa2a_coll_t *coll, sa2a_link_t *link, const sa2a_record_t *record)
{
    sa2a_source_t *source =
        record->flags & SA2A_FLAG_DISCOVER ? NULL : first_in_line(coll, record->op_id, link->peer);
    if (source != NULL && source->state == SA2A_SOURCE_EXPECTED)
        leave_line(source);
    else if ((source = source_create(coll, link, record->op_id)) == NULL)
        return NULL;

    source->state = SA2A_SOURCE_RECEIVING;
    source->round = record->round;
    source->flags = record->flags;
    /* Most small edges end with their first record, and nothing will look for them again. */
    if ((record->flags & SA2A_FLAG_END) == 0)
        sa2a_table_insert(&coll->arriving, &source->arriving_entry, source->op_id,
                          (uint64_t)source->peer);

    if (!source->claimed) {
        place_unclaimed(source);
    } else if (source->refused) {
        sa2a_record_t refusal = sa2a_source_reply(source, SA2A_RECORD_REFUSE);
        sa2a_cause_post(link, &refusal, source->cause);
    }
    return source;
}

static void leave_budget(sa2a_source_t *source)
{
    if (!source->streaming && source->promised == 0)
        return;
    source->coll->n_streaming_in -= source->streaming;
    source->streaming = false;
    sa2a_source_grant(source, false);
}

void sa2a_source_end(sa2a_source_t *source)
{
    if (source->state == SA2A_SOURCE_EXPECTED)
        leave_line(source);
    if (sa2a_entry_is_listed(&source->arriving_entry))
        sa2a_table_remove(&source->coll->arriving, &source->arriving_entry);
    source->state = SA2A_SOURCE_ENDED;
    leave_budget(source);
    if (source->claimed && source->ex == NULL)
        source_free(source);
}

void sa2a_source_abandon(sa2a_source_t *source)
{
    sa2a_source_drop_batches(source);
    leave_budget(source);
    sa2a_list_remove(&source->node);
    source->ex = NULL;
    source->claimed = true;
    if (source->state == SA2A_SOURCE_ENDED)
        source_free(source);
}

SA2A_COLD void sa2a_source_disown(sa2a_source_t *source, const sa2a_error_t *cause)
{
    leave_line(source);
    sa2a_source_refuse(source, cause);
    sa2a_source_abandon(source);
}

void sa2a_sources_lose_link(sa2a_coll_t *coll, const sa2a_link_t *link)
{
    /* Failing an exchange can free other sources, so these are set aside and taken one by one. */
    sa2a_list_t cut;
    sa2a_list_init(&cut);
    SA2A_LIST_FOREACH (sa2a_source_t, source, &coll->sources, coll_node) {
        if (source->link == link && source->state != SA2A_SOURCE_ENDED) {
            sa2a_list_remove(&source->coll_node);
            sa2a_list_append(&cut, &source->coll_node);
        }
    }
    for (sa2a_source_t *source; (source = SA2A_LIST_POP(&cut, sa2a_source_t, coll_node)) != NULL;) {
        sa2a_list_append(&coll->sources, &source->coll_node);
        sa2a_source_fail(source, &link->error);
        sa2a_source_end(source);
    }
}

void sa2a_sources_forget_link(sa2a_coll_t *coll, const sa2a_link_t *link)
{
    /* A replacement counts its rounds from the start, so its predecessor's must go. */
    SA2A_LIST_FOREACH (sa2a_source_t, source, &coll->sources, coll_node) {
        if (source->link == link && source->in_line)
            sa2a_source_disown(source, &link->error);
    }
}

void sa2a_sources_apply_discards(sa2a_coll_t *coll)
{
    SA2A_LIST_FOREACH (sa2a_source_t, source, &coll->sources, coll_node) {
        if (!source->in_line || !sa2a_coll_is_discarded(coll, source->op_id))
            continue;
        if (!source->claimed) {
            disown_discarded(source);
        } else if (sa2a_exchange_find_live(coll, source->op_id) == NULL) {
            /* It only waited to refuse an edge, which the discard will now do. */
            sa2a_source_end(source);
        }
    }
}

void sa2a_sources_close(sa2a_coll_t *coll)
{
    SA2A_LIST_FOREACH (sa2a_source_t, source, &coll->sources, coll_node) {
        if (!source->claimed) {
            leave_line(source);
            sa2a_source_drop_batches(source);
            sa2a_list_remove(&source->node);
            source->claimed = true;
        }
        sa2a_source_end(source);
    }
}
