/* The host's hold on the DPA's thread: giving it a turn, waiting for one, and knowing it lives. */
#include "comm/verbs/doca/host.h"

#include "util/error.h"

static bool is_running(const sa2a_doca_t *doca)
{
    return !doca->unresponsive && !sa2a_mark_get(&doca->window.finished) &&
           doca_dpa_peek_at_last_error(doca->dpa) == DOCA_SUCCESS;
}

static void await_mark(sa2a_doca_t *doca, const _Atomic uint32_t *mark, uint32_t value)
{
    for (int n_naps = 0; sa2a_mark_get(mark) != value && is_running(doca); n_naps++) {
        doca->unresponsive = n_naps == SA2A_DOCA_MAX_NAPS;
        sa2a_doca_nap();
    }
}

static bool ring_bell(sa2a_doca_t *doca)
{
    bool rang = SA2A_DOCA(doca_sync_event_update_set, doca->bell, ++doca->n_rings);
    if (!rang)
        sa2a_doca_break_down(doca);
    return rang;
}

bool sa2a_doca_wake_thread(sa2a_doca_t *doca)
{
    uint64_t unused;
    return SA2A_DOCA(doca_dpa_rpc, doca->dpa, sa2a_dpa_wake, &unused, doca->state);
}

void sa2a_doca_finish_thread(sa2a_doca_t *doca)
{
    sa2a_mark_set(&doca->window.stop, true);
    if (is_running(doca) && (sa2a_doca_wake_thread(doca) || ring_bell(doca)))
        await_mark(doca, &doca->window.finished, true);
}

bool sa2a_doca_run(sa2a_card_t *card)
{
    sa2a_doca_t *doca = sa2a_doca_of(card);
    uint64_t progress = sa2a_dpa_progress(&card->rings->host);
    if (progress != doca->announced)
        ring_bell(doca);
    doca->announced = progress;
    return false;
}

void sa2a_doca_catch_up(sa2a_card_t *card)
{
    sa2a_doca_t *doca = sa2a_doca_of(card);
    if (ring_bell(doca))
        await_mark(doca, &doca->window.answer, (uint32_t)doca->n_rings);
}

sa2a_status_t sa2a_doca_check(sa2a_card_t *card)
{
    const sa2a_doca_t *doca = sa2a_doca_of(card);
    if (doca->failure.status != SA2A_OK)
        return sa2a_error_repeat(&doca->failure);
    if (sa2a_mark_get(&doca->window.finished))
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "its thread on the DPA cannot wait for the host");
    if (!is_running(doca))
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "its thread on the DPA has crashed or does not answer");
    return SA2A_OK;
}
