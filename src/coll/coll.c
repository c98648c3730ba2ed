#include "coll/coll.h"

/* ---- News from the context ---- */

static const char *receive_data(sa2a_coll_t *coll, sa2a_endpoint_t *ep, const sa2a_record_t *record,
                                const sa2a_body_t *body)
{
    sa2a_receiver_t *receiver = sa2a_receivers_find(&coll->receivers, ep, record);
    bool first = receiver == NULL;
    sa2a_round_t *round;
    if (SA2A_UNLIKELY(coll->has_had_late) && first &&
        (round = sa2a_match_find_round(&coll->match, record->op_id)) != NULL)
        sa2a_exchange_admit(sa2a_exchange_of_round(round), ep, record);
    if (first && (receiver = sa2a_receiver_begin(&coll->receivers, ep, record)) == NULL) {
        sa2a_endpoint_fail_now(ep, SA2A_ERR_NO_MEMORY,
                               "rank %d has no memory for an edge from rank %d", coll->rank.id,
                               sa2a_endpoint_peer(ep));
        return NULL;
    }
    if (first && (record->flags & SA2A_FLAG_DISCOVER) &&
        (round = sa2a_discoveries_place(&coll->discoveries, receiver, record)) != NULL)
        sa2a_exchange_adopt(sa2a_exchange_of_round(round), receiver);

    sa2a_verdict_t verdict = SA2A_NO_VERDICT;
    round = sa2a_receiver_edge(receiver)->round;
    const char *fault = sa2a_receiver_handle(receiver, record, body, first, &verdict);
    if (round != NULL) {
        sa2a_cache_visit(&coll->cache, sa2a_exchange_of_round(round));
        sa2a_exchange_apply(sa2a_exchange_of_round(round), verdict);
    }
    return fault;
}

static SA2A_NOINLINE const char *receive_control(sa2a_coll_t *coll, sa2a_endpoint_t *ep,
                                                 const sa2a_record_t *record,
                                                 const sa2a_body_t *body)
{
    sa2a_verdict_t verdict = SA2A_NO_VERDICT;
    sa2a_round_t *round = NULL;
    const char *fault = NULL;
    if (record->type == SA2A_RECORD_EAGER_CREDIT) {
        sa2a_eager_regain(ep, record->ordinal);
    } else if (record->type == SA2A_RECORD_PIPE) {
        fault = sa2a_pipes_handle(&coll->pipes, ep, record, body);
    } else if (record->type == SA2A_RECORD_STEP) {
        fault = sa2a_discoveries_handle(&coll->discoveries, ep, record, body, &round, &verdict);
    } else if ((round = sa2a_match_find_round(&coll->match, record->op_id)) != NULL) {
        sa2a_sender_t *sender = sa2a_edges_find(&round->topology->senders, sa2a_endpoint_peer(ep));
        fault = sender != NULL ? sa2a_sender_handle(sender, record, body, &verdict) : NULL;
    }
    if (round != NULL)
        sa2a_exchange_apply(sa2a_exchange_of_round(round), verdict);
    return fault;
}

static const char *on_record(void *coll, sa2a_endpoint_t *ep, const sa2a_record_t *record,
                             const sa2a_body_t *body)
{
    if (record->type == SA2A_RECORD_FRAME || record->type == SA2A_RECORD_ATTACHMENT ||
        record->type == SA2A_RECORD_ABORT)
        return receive_data(coll, ep, record, body);
    return receive_control(coll, ep, record, body);
}

static bool has_room(void *arg, size_t len)
{
    const sa2a_rank_t *rank = &((sa2a_coll_t *)arg)->rank;
    return sa2a_budget_can_hold(&rank->budget, rank->ctx, sa2a_charge(len));
}

static void on_endpoint_down(void *arg, sa2a_endpoint_t *ep)
{
    sa2a_coll_t *coll = arg;
    SA2A_LIST_FOREACH (sa2a_round_t, round, &coll->match.live, node)
        sa2a_exchange_lose_endpoint(sa2a_exchange_of_round(round), ep);
    sa2a_receivers_lose_endpoint(&coll->receivers, ep);
    sa2a_engine_wake(coll->engine); /* Plans learn of it by polling. */
}

static void on_endpoint_replaced(void *arg, sa2a_endpoint_t *ep)
{
    sa2a_coll_t *coll = arg;
    sa2a_receivers_forget_endpoint(&coll->receivers, ep);
    SA2A_LIST_FOREACH (sa2a_round_t, round, &coll->match.live, node)
        sa2a_exchange_forget_endpoint(sa2a_exchange_of_round(round), ep);
    sa2a_discoveries_forget_endpoint(&coll->discoveries, ep);
    sa2a_engine_wake(coll->engine); /* One of those may be a plan's set-up. */
}

static void on_blocks_written(void *arg)
{
    sa2a_coll_t *coll = arg;
    sa2a_batches_t *batches = &coll->receivers.batches;
    for (sa2a_batch_t *batch = sa2a_batches_next_copying(batches, NULL), *next; batch != NULL;
         batch = next) {
        next = sa2a_batches_next_copying(batches, batch);
        sa2a_exchange_t *ex = sa2a_exchange_of(sa2a_batch_info(batch)->edge);
        sa2a_exchange_place(ex, batch);
        sa2a_engine_notify(coll->engine, ex);
    }
}

static void shrink_caches(sa2a_coll_t *coll, void (*shrink)(sa2a_cache_t *cache))
{
    sa2a_batches_t *batches = &coll->receivers.batches;
    sa2a_cache_t *caches[] = {&coll->cache,
                              &coll->senders.cache,
                              &batches->small_cells,
                              &coll->receivers.cache,
                              &batches->cache,
                              &batches->large_cells,
                              &coll->discoveries.cache,
                              &coll->senders.writer_cache};
    for (size_t i = 0; i < SA2A_COUNT_OF(caches); i++)
        shrink(caches[i]);
    for (size_t order = 0; order < SA2A_COUNT_OF(coll->rank.edge_tables); order++)
        shrink(&coll->rank.edge_tables[order]);
}

static void on_idle(void *arg)
{
    sa2a_coll_t *coll = arg;
    shrink_caches(coll, sa2a_cache_fade);
    if (coll->on_idle != NULL)
        coll->on_idle(coll);
}

/* ---- From start to end ---- */

static void flush_all(sa2a_task_t *task)
{
    sa2a_coll_t *coll = SA2A_CONTAINER_OF(task, sa2a_coll_t, flush);
    for (sa2a_sender_t *sender; (sender = sa2a_senders_first_buffered(&coll->senders)) != NULL;)
        sa2a_exchange_apply(sa2a_exchange_of(sa2a_sender_edge(sender)), sa2a_sender_flush(sender));
}

sa2a_context_t *sa2a_coll_init(sa2a_coll_t *coll, sa2a_engine_t *engine,
                               const sa2a_config_t *config, bool in_process, size_t handle_size)
{
    sa2a_sink_t sink = {
        on_record,         has_room, on_endpoint_down,          on_endpoint_replaced,
        on_blocks_written, coll,     sizeof(sa2a_peer_state_t), on_idle};
    *coll = (sa2a_coll_t){.engine = engine,
                          .rank = {.id = config->params.rank,
                                   .ctx = sa2a_context_create(engine, config, in_process, sink),
                                   .budget.limit = config->params.memory_limit},
                          .next_round = sa2a_counter_origin,
                          .handle_size = handle_size};
    sa2a_match_init(&coll->match);
    sa2a_table_init(&coll->pipes.by_id);
    sa2a_list_init(&coll->senders.buffered);
    sa2a_postboxes_init(&coll->senders.postboxes);
    sa2a_receivers_init(&coll->receivers, &coll->rank, &coll->match);
    sa2a_discoveries_init(&coll->discoveries, &coll->rank, &coll->match);
    sa2a_task_init(&coll->flush, flush_all);
    sa2a_list_init(&coll->ready);
    return coll->rank.ctx;
}

sa2a_status_t sa2a_coll_discard(sa2a_coll_t *coll, uint64_t first, uint64_t last)
{
    sa2a_status_t status = sa2a_match_discard(&coll->match, first, last);
    if (status == SA2A_OK)
        status = sa2a_discoveries_discard(&coll->discoveries, first, last);
    return status == SA2A_OK ? sa2a_receivers_discard(&coll->receivers, first, last) : status;
}

SA2A_COLD void sa2a_coll_trim(sa2a_coll_t *coll)
{
    shrink_caches(coll, sa2a_cache_trim);
}

void sa2a_coll_close(sa2a_coll_t *coll)
{
    sa2a_rank_t *rank = &coll->rank;
    SA2A_LIST_FOREACH (sa2a_round_t, round, &coll->match.live, node) {
        const sa2a_error_t *cause =
            sa2a_cause(rank, SA2A_ERR_CANCELLED, rank->id,
                       "rank %d closed its communicator during exchange %" PRIu64, rank->id,
                       round->topology->op_id);
        sa2a_exchange_apply(sa2a_exchange_of_round(round), (sa2a_verdict_t){cause});
    }
    sa2a_receivers_close(&coll->receivers);
    sa2a_discoveries_close(&coll->discoveries);
    sa2a_task_cancel(&coll->flush);
}

SA2A_COLD void sa2a_coll_cleanup(sa2a_coll_t *coll)
{
    assert(sa2a_list_empty(&coll->receivers.all) && coll->rank.budget.held.now == 0);
    assert(coll->rank.budget.holding + coll->rank.budget.uncredited == 0);
    assert(coll->rank.budget.promised == 0);
    sa2a_coll_trim(coll);
    sa2a_match_cleanup(&coll->match);
    sa2a_table_cleanup(&coll->pipes.by_id);
    sa2a_context_destroy(coll->rank.ctx);
}
