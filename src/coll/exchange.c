#include "coll/discovery.h"
#include "coll/outbox.h"
#include "coll/source.h"
#include "util/error.h"

#include <inttypes.h>

static void reply_sent(sa2a_tally_t *tally)
{
    sa2a_exchange_advance(SA2A_CONTAINER_OF(tally, sa2a_exchange_t, replies));
}

static void initialise(sa2a_exchange_t *ex, sa2a_coll_t *coll, const sa2a_exchange_params_t *params)
{
    memset(ex, 0, sizeof(*ex));
    ex->coll = coll;
    ex->op_id = params->op_id;
    ex->alignment = (uint32_t)sa2a_max(params->alignment, SA2A_CHUNK_HEADER);
    ex->into = params->alloc != NULL ? SA2A_INTO_HOST : params->flags & SA2A_INTO_FLAGS;
    ex->wire_flags = (uint16_t)(sa2a_log2(ex->alignment) << SA2A_FLAG_ALIGNMENT_SHIFT |
                                (params->flags & SA2A_STREAMING ? SA2A_FLAG_STREAMING : 0U) |
                                (params->flags & SA2A_DISCOVER ? SA2A_FLAG_DISCOVER : 0U));
    sa2a_list_init(&ex->outboxes);
    sa2a_list_init(&ex->sources);
    sa2a_list_init(&ex->batches);
    sa2a_tally_open(&ex->replies, reply_sent);
}

static sa2a_status_t add_edges(sa2a_exchange_t *ex, const sa2a_exchange_params_t *params)
{
    sa2a_coll_t *coll = ex->coll;
    if (!sa2a_peer_map_reserve(&ex->outbox_map, &coll->peer_tables, params->n_dsts) ||
        !sa2a_peer_map_reserve(&ex->source_map, &coll->peer_tables, params->n_srcs))
        return SA2A_FAIL_NO_MEMORY("an exchange");

    sa2a_status_t status = SA2A_OK;
    for (size_t i = 0; i < params->n_dsts && status == SA2A_OK; i++) {
        int dst = params->dsts[i];
        status = sa2a_exchange_outbox(ex, dst) == NULL
                     ? sa2a_outbox_add(ex, dst)
                     : SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is listed twice as a destination", dst);
    }
    for (size_t i = 0; i < params->n_srcs && status == SA2A_OK; i++) {
        int src = params->srcs[i];
        status = sa2a_exchange_source(ex, src) == NULL
                     ? sa2a_source_reserve(ex, src)
                     : SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is listed twice as a source", src);
    }
    return status;
}

sa2a_status_t sa2a_exchange_prepare(sa2a_coll_t *coll, const sa2a_exchange_params_t *params,
                                    sa2a_exchange_t **ex_p)
{
    if (sa2a_exchange_find_live(coll, params->op_id) != NULL)
        return SA2A_FAIL(SA2A_ERR_STATE, "op id %" PRIu64 " is in use by a live exchange",
                         params->op_id);
    if (sa2a_coll_is_discarded(coll, params->op_id))
        return SA2A_FAIL(SA2A_ERR_STATE, "op id %" PRIu64 " has been discarded", params->op_id);
    sa2a_exchange_t *ex = sa2a_cache_get(&coll->exchange_cache, sizeof(*ex));
    if (ex == NULL)
        return SA2A_FAIL_NO_MEMORY("an exchange");

    initialise(ex, coll, params);
    sa2a_status_t status = add_edges(ex, params);
    if (status == SA2A_OK && sa2a_exchange_discovers(ex))
        status = sa2a_discovery_prepare(ex);
    if (status != SA2A_OK) {
        sa2a_sources_unreserve(ex);
        sa2a_exchange_free(ex);
        return status;
    }
    *ex_p = ex;
    return SA2A_OK;
}

void sa2a_exchange_start(sa2a_exchange_t *ex)
{
    sa2a_coll_t *coll = ex->coll;
    ex->status = SA2A_AGAIN;
    sa2a_list_append(&coll->live, &ex->node);
    sa2a_table_insert(&coll->live_by_op, &ex->entry, ex->op_id, 0);

    /* Every edge is bound before any can fail the exchange, so that a round is used up on each. */
    if (sa2a_exchange_discovers(ex)) {
        sa2a_discovery_start(ex);
    } else {
        ex->round = coll->next_round++;
        sa2a_sources_bind(ex);
    }
    sa2a_sources_review(ex);
    SA2A_LIST_FOREACH (sa2a_outbox_t, outbox, &ex->outboxes, node) {
        if (outbox->link->state == SA2A_LINK_DOWN)
            sa2a_exchange_fail(ex, &outbox->link->error);
    }
}

static void conclude(sa2a_exchange_t *ex, sa2a_status_t status)
{
    ex->status = status;
    sa2a_list_remove(&ex->node);
    sa2a_table_remove(&ex->coll->live_by_op, &ex->entry);
    if (ex->census != NULL)
        sa2a_discovery_end(ex);
    ex->coll->hooks.event(ex, SA2A_DONE);
}

void sa2a_exchange_advance(sa2a_exchange_t *ex)
{
    if (!sa2a_exchange_is_live(ex) || !ex->finished || ex->n_sending > 0)
        return;
    if (ex->census != NULL && !sa2a_discovery_advance(ex))
        return;
    if (ex->n_arriving == 0 && ex->n_copying == 0 && sa2a_tally_is_settled(&ex->replies))
        conclude(ex, SA2A_OK);
}

SA2A_COLD void sa2a_exchange_fail(sa2a_exchange_t *ex, const sa2a_error_t *cause)
{
    if (!sa2a_exchange_is_live(ex))
        return;
    ex->error = sa2a_cause_keep(ex->coll, cause);
    sa2a_log(&ex->coll->net->config.log, SA2A_LOG_DEBUG, "exchange %" PRIu64 " on rank %d: %s",
             ex->op_id, ex->coll->net->rank, cause->text);
    SA2A_LIST_FOREACH (sa2a_outbox_t, outbox, &ex->outboxes, node)
        sa2a_outbox_abort(outbox, ex->error);
    SA2A_LIST_FOREACH (sa2a_source_t, source, &ex->sources, node)
        sa2a_source_refuse(source, ex->error);
    conclude(ex, ex->error->status);
}

SA2A_COLD void sa2a_exchange_fail_for_memory(sa2a_exchange_t *ex)
{
    sa2a_error_t cause;
    sa2a_describe_no_memory(ex->coll, ex->op_id, &cause);
    sa2a_exchange_fail(ex, &cause);
}

sa2a_status_t sa2a_exchange_check(const sa2a_exchange_t *ex)
{
    return ex->status < 0 ? sa2a_error_repeat(ex->error) : SA2A_OK;
}

void sa2a_exchange_free(sa2a_exchange_t *ex)
{
    sa2a_coll_t *coll = ex->coll;
    SA2A_LIST_FOREACH (sa2a_outbox_t, outbox, &ex->outboxes, node)
        sa2a_outbox_free(outbox);
    SA2A_LIST_FOREACH (sa2a_source_t, source, &ex->sources, node)
        sa2a_source_abandon(source);
    sa2a_tally_close(&ex->replies);
    sa2a_cause_free(coll, ex->error);
    sa2a_peer_map_clear(&ex->outbox_map, &coll->peer_tables);
    sa2a_peer_map_clear(&ex->source_map, &coll->peer_tables);
    sa2a_cache_put(&coll->exchange_cache, ex);
}
