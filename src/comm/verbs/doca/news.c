/* How the DPA wakes the host: a sync event that follows the core's marks. */
#include "comm/verbs/doca/host.h"

static void wait_ended(struct doca_sync_event_task_wait_neq *wait, union doca_data task_data,
                       union doca_data context_data)
{
    (void)context_data;
    sa2a_doca_t *doca = task_data.ptr;
    struct doca_task *task = doca_sync_event_task_wait_neq_as_doca_task(wait);

    /* Closing cancels the wait, and must leave the last error alone. */
    if (doca->news.started &&
        !sa2a_doca_succeeded("a wait for the news", doca_task_get_status(task)))
        sa2a_doca_break_down(doca);
    doca->news.waiting = false;
    doca_task_free(task);
}

/* Only as a context of a progress engine can an event raise a descriptor. In its default mode, an
 * engine that is armed would hold back both the last look before a sleep and the end of a stop. */
bool sa2a_doca_news_open(sa2a_doca_t *doca)
{
    sa2a_doca_news_t *news = &doca->news;
    news->started =
        SA2A_DOCA(doca_pe_create, &news->engine) &&
        SA2A_DOCA(doca_pe_set_event_mode, news->engine, DOCA_PE_EVENT_MODE_PROGRESS_ALL) &&
        SA2A_DOCA(doca_pe_get_notification_handle, news->engine, &news->fd) &&
        SA2A_DOCA(doca_sync_event_create, &news->event) &&
        SA2A_DOCA(doca_sync_event_add_publisher_location_dpa, news->event, doca->dpa) &&
        SA2A_DOCA(doca_sync_event_add_subscriber_location_cpu, news->event, doca->device) &&
        SA2A_DOCA(doca_sync_event_task_wait_neq_set_conf, news->event, wait_ended, wait_ended, 1) &&
        SA2A_DOCA(doca_pe_connect_ctx, news->engine, doca_sync_event_as_ctx(news->event)) &&
        SA2A_DOCA(doca_ctx_start, doca_sync_event_as_ctx(news->event));
    return news->started &&
           SA2A_DOCA(doca_sync_event_get_dpa_handle, news->event, doca->dpa, &doca->handles.news);
}

static void run_engine(sa2a_doca_news_t *news)
{
    while (doca_pe_progress(news->engine))
        continue;
}

static bool await_other_than(sa2a_doca_t *doca, uint64_t value)
{
    sa2a_doca_news_t *news = &doca->news;
    struct doca_sync_event_task_wait_neq *wait;
    if (!SA2A_DOCA(doca_sync_event_task_wait_neq_alloc_init, news->event, value, UINT64_MAX,
                   (union doca_data){.ptr = doca}, &wait))
        return false;
    struct doca_task *task = doca_sync_event_task_wait_neq_as_doca_task(wait);
    news->waiting = SA2A_DOCA(doca_task_submit, task);
    if (!news->waiting)
        doca_task_free(task);
    return news->waiting;
}

bool sa2a_doca_arm(sa2a_card_t *card)
{
    sa2a_doca_t *doca = sa2a_doca_of(card);
    sa2a_doca_news_t *news = &doca->news;
    run_engine(news);

    /* A wait left from older marks can only end too soon. A card that has failed lets the host
     * sleep, since the next check-up ends every connection. */
    if (!news->waiting && doca->failure.status == SA2A_OK &&
        !await_other_than(doca, sa2a_dpa_progress(&card->rings->core)))
        sa2a_doca_break_down(doca);
    if (!SA2A_DOCA(doca_pe_request_notification, news->engine))
        sa2a_doca_break_down(doca);
    run_engine(news);
    return news->waiting || doca->failure.status != SA2A_OK;
}

/* Stopping takes the engine some passes: it cancels the wait, and then becomes idle. */
static void stop(sa2a_doca_news_t *news)
{
    struct doca_ctx *context = doca_sync_event_as_ctx(news->event);
    enum doca_ctx_states state;
    news->started = false;
    doca_ctx_stop(context);
    for (int n_naps = 0; n_naps < SA2A_DOCA_MAX_NAPS; n_naps++) {
        run_engine(news);
        if (doca_ctx_get_state(context, &state) != DOCA_SUCCESS || state == DOCA_CTX_STATE_IDLE)
            return;
        sa2a_doca_nap();
    }
}

void sa2a_doca_news_close(sa2a_doca_news_t *news)
{
    if (news->started)
        stop(news);
    if (news->event != NULL)
        doca_sync_event_destroy(news->event);
    if (news->engine != NULL)
        doca_pe_destroy(news->engine);
}
