/* How the host and the DPA wake each other: a sync event each way, the bell and the news. */
#include "comm/verbs/doca/host.h"

#include "util/error.h"
#include "util/system.h"

/* Patience is counted in naps, so time for which the process was stopped condemns nothing. */
#define NAP_NS (50 * SA2A_NS_PER_US)
enum { MAX_NAPS = 100000 };

static void nap(void)
{
    struct timespec time = sa2a_timespec(NAP_NS);
    nanosleep(&time, NULL);
}

/* ---- The bell ---- */

static bool open_bell(sa2a_doca_t *doca)
{
    return SA2A_DOCA(doca_sync_event_create, &doca->bell) &&
           SA2A_DOCA(doca_sync_event_add_publisher_location_cpu, doca->bell, doca->device) &&
           SA2A_DOCA(doca_sync_event_add_subscriber_location_dpa, doca->bell, doca->dpa) &&
           SA2A_DOCA(doca_sync_event_start, doca->bell) &&
           SA2A_DOCA(doca_sync_event_get_dpa_handle, doca->bell, doca->dpa, &doca->handles.bell);
}

static void ring(sa2a_doca_t *doca)
{
    if (doca_sync_event_update_set(doca->bell, ++doca->n_rings) != DOCA_SUCCESS)
        doca->unresponsive = true;
}

bool sa2a_doca_run(sa2a_card_t *card)
{
    sa2a_doca_t *doca = sa2a_doca_of(card);
    uint64_t progress = sa2a_dpa_progress(&card->rings->host);
    if (progress != doca->announced)
        ring(doca);
    doca->announced = progress;
    return false;
}

static bool is_alive(const sa2a_doca_t *doca)
{
    return !doca->unresponsive && doca_dpa_peek_at_last_error(doca->dpa) == DOCA_SUCCESS;
}

void sa2a_doca_catch_up(sa2a_card_t *card)
{
    sa2a_doca_t *doca = sa2a_doca_of(card);
    uint32_t call = sa2a_mark_get(&doca->window.call) + 1;
    sa2a_mark_set(&doca->window.call, call);
    ring(doca);
    for (int n_naps = 0; sa2a_mark_get(&doca->window.answer) != call && is_alive(doca); n_naps++) {
        doca->unresponsive = n_naps == MAX_NAPS;
        nap();
    }
}

void sa2a_doca_finish_thread(sa2a_doca_t *doca)
{
    sa2a_mark_set(&doca->window.last_call, sa2a_mark_get(&doca->window.call) + 1);
    sa2a_doca_catch_up(&doca->card);
}

sa2a_status_t sa2a_doca_check(sa2a_card_t *card)
{
    if (is_alive(sa2a_doca_of(card)))
        return SA2A_OK;
    return SA2A_FAIL(SA2A_ERR_SYSTEM, "its thread on the DPA has crashed or does not answer");
}

/* ---- The news ---- */

static void wait_ended(struct doca_sync_event_task_wait_neq *task, union doca_data task_data,
                       union doca_data context_data)
{
    (void)context_data;
    sa2a_doca_news_t *news = task_data.ptr;
    news->waiting = false;
    doca_task_free(doca_sync_event_task_wait_neq_as_doca_task(task));
}

/* Only as a context of a progress engine can an event raise a descriptor. */
static bool open_news(sa2a_doca_t *doca)
{
    sa2a_doca_news_t *news = &doca->news;
    news->started =
        SA2A_DOCA(doca_pe_create, &news->engine) &&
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

static void await_other_than(sa2a_doca_news_t *news, uint64_t value)
{
    struct doca_sync_event_task_wait_neq *wait;
    if (doca_sync_event_task_wait_neq_alloc_init(
            news->event, value, UINT64_MAX, (union doca_data){.ptr = news}, &wait) != DOCA_SUCCESS)
        return;
    struct doca_task *task = doca_sync_event_task_wait_neq_as_doca_task(wait);
    news->waiting = doca_task_submit(task) == DOCA_SUCCESS;
    if (!news->waiting)
        doca_task_free(task);
}

bool sa2a_doca_arm(sa2a_card_t *card)
{
    /* The event follows the core's marks. A wait left from older marks can only end too soon. */
    sa2a_doca_news_t *news = &sa2a_doca_of(card)->news;
    doca_pe_clear_notification(news->engine, news->fd);
    doca_pe_progress(news->engine);
    if (!news->waiting)
        await_other_than(news, sa2a_dpa_progress(&card->rings->core));
    if (doca_pe_request_notification(news->engine) != DOCA_SUCCESS)
        return false;
    doca_pe_progress(news->engine);
    return news->waiting;
}

static void close_news(sa2a_doca_news_t *news)
{
    /* Stopping cancels the wait, which the engine then has to report. */
    if (news->started)
        doca_ctx_stop(doca_sync_event_as_ctx(news->event));
    for (int n_naps = 0; news->waiting && n_naps < MAX_NAPS; n_naps++) {
        if (!doca_pe_progress(news->engine))
            nap();
    }
    if (news->event != NULL)
        doca_sync_event_destroy(news->event);
    if (news->engine != NULL)
        doca_pe_destroy(news->engine);
}

bool sa2a_doca_signals_open(sa2a_doca_t *doca)
{
    return open_bell(doca) && open_news(doca);
}

void sa2a_doca_signals_close(sa2a_doca_t *doca)
{
    close_news(&doca->news);
    if (doca->bell != NULL)
        doca_sync_event_destroy(doca->bell);
}
