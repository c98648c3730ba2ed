/* The lifetime of registered memory, whichever kind of card it is registered with. */
#include "comm/verbs/card.h"

#include "util/error.h"

#include <stdlib.h>

/* Gives a region that a card has filled a home, or else undoes it. */
static sa2a_status_t keep(sa2a_region_t *filled, sa2a_region_t **region_p)
{
    sa2a_region_t *region = malloc(sizeof(*region));
    if (region == NULL) {
        filled->card->ops->release(filled);
        return SA2A_FAIL_NO_MEMORY("a memory registration");
    }
    *region = *filled;
    *region_p = region;
    return SA2A_OK;
}

sa2a_status_t sa2a_region_enrol(sa2a_card_t *card, const void *bytes, size_t len,
                                sa2a_access_t access, sa2a_region_t **region_p)
{
    sa2a_region_t region = {.card = card};
    sa2a_status_t status = card->ops->enrol(&region, bytes, len, access);
    return status == SA2A_OK ? keep(&region, region_p) : status;
}

sa2a_status_t sa2a_region_import(sa2a_card_t *card, const void *blob, size_t len,
                                 sa2a_region_t **region_p)
{
    sa2a_region_t region = {.card = card};
    sa2a_status_t status = card->ops->import(&region, blob, len);
    return status == SA2A_OK ? keep(&region, region_p) : status;
}

void sa2a_region_release(sa2a_region_t **region_p)
{
    if (*region_p != NULL)
        (*region_p)->card->ops->release(*region_p);
    free(*region_p);
    *region_p = NULL;
}

sa2a_status_t sa2a_region_expose(sa2a_card_t *card, sa2a_slab_t *slab, const void *bytes,
                                 size_t len, bool incoming, const sa2a_region_t **region_p,
                                 sa2a_region_t **temporary_p)
{
    sa2a_region_t *region = slab != NULL ? slab->registration : NULL;
    if (region == NULL && slab != NULL &&
        sa2a_region_enrol(card, slab->base, slab->size, SA2A_ACCESS_REMOTE_WRITE, &region) ==
            SA2A_OK)
        slab->registration = region;

    /* This also serves a slab that is too large for the locked-memory limit. */
    if (region == NULL) {
        sa2a_access_t access = incoming ? SA2A_ACCESS_REMOTE_WRITE : SA2A_ACCESS_SEND;
        sa2a_status_t status = sa2a_region_enrol(card, bytes, len, access, &region);
        if (status != SA2A_OK)
            return status;
        *temporary_p = region;
    }
    *region_p = region;
    return SA2A_OK;
}

void sa2a_region_forget_slab(sa2a_slab_t *slab)
{
    sa2a_region_t *region = slab->registration;
    sa2a_region_release(&region);
    slab->registration = NULL;
}
