/* The host's half of the DOCA port: what it has made, and what its parts share. */
#ifndef SA2A_COMM_VERBS_DOCA_HOST_H
#define SA2A_COMM_VERBS_DOCA_HOST_H

#include "comm/verbs/card.h"
#include "comm/verbs/doca/shared.h"
#include "util/system.h"

#include <doca_ctx.h>
#include <doca_dev.h>
#include <doca_dpa.h>
#include <doca_error.h>
#include <doca_mmap.h>
#include <doca_pe.h>
#include <doca_rdma.h>
#include <doca_sync_event.h>

/* dpacc makes these from device.c. */
extern struct doca_dpa_app *sa2a_dpa_app;
doca_dpa_func_t sa2a_dpa_wake, sa2a_dpa_turn;

/* Lets the host sleep until the DPA raises an event. */
typedef struct sa2a_doca_news {
    struct doca_pe *engine;
    struct doca_sync_event *event;
    doca_notification_handle_t fd;
    bool started;
    bool waiting; /* a task is submitted */
} sa2a_doca_news_t;

/* A connection that is exported, and waits for the first use of its peer. */
typedef struct sa2a_doca_spare {
    struct doca_rdma_connection *connection;
    uint32_t id;
} sa2a_doca_spare_t;

/* Whatever is not NULL or 0 has been made, and must be undone. */
typedef struct sa2a_doca {
    sa2a_dpa_window_t window;
    sa2a_card_t card;
    const sa2a_hca_t *hca;
    sa2a_dpa_handles_t handles;

    struct doca_dev *device;
    struct doca_dpa *dpa;
    doca_dpa_dev_uintptr_t state;
    struct doca_dpa_thread *thread;
    struct doca_dpa_notification_completion *waker;
    struct doca_dpa_completion *completions, *bell_completions;
    struct doca_dpa_async_ops *bell_ops;
    struct doca_rdma *rdma;
    struct doca_sync_event *bell;
    sa2a_doca_news_t news;
    sa2a_region_t window_region;
    bool rdma_started, thread_started;
    bool unresponsive;    /* the thread has left a ring unanswered */
    sa2a_error_t failure; /* the first of the bell or the news, which no connection survives */

    uint64_t n_rings;
    uint64_t announced; /* the host's progress at the last ring */
    struct doca_rdma_connection *connections[SA2A_CORE_MAX_CONNS];
    sa2a_doca_spare_t spares[SA2A_MAX_SPARES];
} sa2a_doca_t;

static inline sa2a_doca_t *sa2a_doca_of(sa2a_card_t *card)
{
    return SA2A_CONTAINER_OF(card, sa2a_doca_t, card);
}

/* Calls DOCA, and is true if that went well. If not, the thread's last error names the call. A
 * sequence of calls is joined by &&, and its outcome given to sa2a_doca_status(). */
#define SA2A_DOCA(function, ...) sa2a_doca_succeeded(#function, function(__VA_ARGS__))

bool sa2a_doca_succeeded(const char *function, doca_error_t result);

static inline sa2a_status_t sa2a_doca_status(bool succeeded)
{
    return succeeded ? SA2A_OK : sa2a_last_error()->status;
}

/* Whether a blob of `len` bytes from `function` can travel. If not, the last error says so. */
bool sa2a_doca_blob_fits(const char *function, size_t len);

/* Keeps the last error as the card's failure, for sa2a_doca_check() to report. */
void sa2a_doca_break_down(sa2a_doca_t *doca);

/* Patience is counted in naps, so time for which the process was stopped condemns nothing. */
enum { SA2A_DOCA_MAX_NAPS = 100000 };

static inline void sa2a_doca_nap(void)
{
    struct timespec time = sa2a_timespec(50 * SA2A_NS_PER_US);
    nanosleep(&time, NULL);
}

/* setup.c. After a failure too, tear down. */
bool sa2a_doca_set_up(sa2a_doca_t *doca, uint32_t max_conns);
void sa2a_doca_tear_down(sa2a_doca_t *doca);

/* thread.c */
bool sa2a_doca_wake_thread(sa2a_doca_t *doca);
void sa2a_doca_finish_thread(sa2a_doca_t *doca);
bool sa2a_doca_run(sa2a_card_t *card);
void sa2a_doca_catch_up(sa2a_card_t *card);
sa2a_status_t sa2a_doca_check(sa2a_card_t *card);

/* news.c. After a failure too, close. */
bool sa2a_doca_news_open(sa2a_doca_t *doca);
void sa2a_doca_news_close(sa2a_doca_news_t *news);
bool sa2a_doca_arm(sa2a_card_t *card);

/* maps.c */
sa2a_status_t sa2a_doca_enrol(sa2a_region_t *region, const void *bytes, size_t len,
                              sa2a_access_t access);
sa2a_status_t sa2a_doca_import(sa2a_region_t *region, const void *blob, size_t len);
void sa2a_doca_release(sa2a_region_t *region);

#endif
