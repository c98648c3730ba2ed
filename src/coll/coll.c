/* Hands what the links report to the part that it concerns. */
#include "coll/census.h"
#include "coll/discovery.h"
#include "coll/epochs.h"
#include "coll/outbox.h"
#include "coll/source.h"
#include "util/error.h"

#include <inttypes.h>
#include <stdlib.h>

static SA2A_FLAT const char *receive(void *arg, sa2a_link_t *link, const sa2a_record_t *record,
                                     const sa2a_body_t *body)
{
    sa2a_coll_t *coll = arg;
    switch (record->type) {
    case SA2A_RECORD_FRAME:
    case SA2A_RECORD_ATTACHMENT:
    case SA2A_RECORD_ABORT:
        return sa2a_source_receive(coll, link, record, body);
    case SA2A_RECORD_STEP:
        return sa2a_discovery_receive(coll, link, record, body);
    case SA2A_RECORD_REFUND:
        link->allowance_used = sa2a_excess(link->allowance_used, record->ordinal);
        return NULL;
    default:
        return sa2a_outbox_receive(coll, link, record, body);
    }
}

static bool has_room(void *arg, size_t len)
{
    return sa2a_budget_can_hold(arg, sa2a_charge(len));
}

static void link_down(void *arg, sa2a_link_t *link)
{
    sa2a_coll_t *coll = arg;
    sa2a_sources_lose_link(coll, link);
    SA2A_LIST_FOREACH (sa2a_exchange_t, ex, &coll->live, node) {
        sa2a_outbox_t *outbox = sa2a_exchange_outbox(ex, link->peer);
        sa2a_discovery_lose_link(ex, link);
        if (outbox != NULL)
            sa2a_outbox_lose_link(outbox);
    }
}

static void link_replaced(void *arg, sa2a_link_t *link)
{
    sa2a_sources_forget_link(arg, link);
    sa2a_censuses_forget_link(arg, link);
}

static void blocks_written(void *arg)
{
    sa2a_batches_finish_copies(arg);
}

static void flush(sa2a_task_t *task)
{
    sa2a_postboxes_flush_all(SA2A_CONTAINER_OF(task, sa2a_coll_t, flush));
}

sa2a_sink_t sa2a_coll_init(sa2a_coll_t *coll, sa2a_net_t *net, sa2a_coll_hooks_t hooks)
{
    *coll = (sa2a_coll_t){.net = net, .hooks = hooks, .next_round = sa2a_counter_origin};
    sa2a_list_init(&coll->live);
    sa2a_table_init(&coll->live_by_op);
    sa2a_list_init(&coll->sources);
    sa2a_table_init(&coll->arriving);
    sa2a_table_init(&coll->unmatched);
    sa2a_list_init(&coll->open_postboxes);
    sa2a_task_init(&coll->flush, flush);
    sa2a_list_init(&coll->copying);
    sa2a_table_init(&coll->epochs_by_op);
    sa2a_list_init(&coll->epochs);
    sa2a_table_init(&coll->censuses_by_round);
    sa2a_list_init(&coll->censuses);
    return (sa2a_sink_t){receive, has_room, link_down, link_replaced, blocks_written, coll};
}

SA2A_COLD void sa2a_coll_trim(sa2a_coll_t *coll)
{
    sa2a_cache_t *caches[] = {&coll->exchange_cache, &coll->outbox_cache, &coll->source_cache,
                              &coll->batch_cache,    &coll->census_cache, &coll->small_cells,
                              &coll->large_cells};
    for (size_t i = 0; i < SA2A_COUNT_OF(caches); i++)
        sa2a_cache_trim(caches[i]);
    sa2a_peer_tables_trim(&coll->peer_tables);
}

void sa2a_coll_close(sa2a_coll_t *coll)
{
    int rank = coll->net->rank;
    SA2A_LIST_FOREACH (sa2a_exchange_t, ex, &coll->live, node) {
        sa2a_error_t cause;
        sa2a_error_set(&cause, SA2A_ERR_CANCELLED, rank,
                       "rank %d closed its communicator during exchange %" PRIu64, rank, ex->op_id);
        sa2a_exchange_fail(ex, &cause);
    }
    sa2a_sources_close(coll);
    sa2a_censuses_close(coll);
    sa2a_epochs_close(coll);
    sa2a_task_cancel(&coll->flush);
}

SA2A_COLD void sa2a_coll_cleanup(sa2a_coll_t *coll)
{
    assert(sa2a_list_empty(&coll->sources) && coll->held.now == 0 && coll->holding == 0);
    assert(coll->uncredited == 0 && coll->promised == 0);
    sa2a_coll_trim(coll);
    sa2a_table_cleanup(&coll->live_by_op);
    sa2a_table_cleanup(&coll->arriving);
    sa2a_table_cleanup(&coll->unmatched);
    sa2a_table_cleanup(&coll->epochs_by_op);
    sa2a_table_cleanup(&coll->censuses_by_round);
    free(coll->discarded);
}
