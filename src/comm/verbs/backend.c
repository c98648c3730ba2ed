#include "comm/verbs/backend.h"

#include <stdlib.h>

/* Moves a region that a back end has filled to the heap, or else releases it. */
static sa2a_status_t keep(sa2a_region_t *filled, sa2a_region_t **region_p)
{
    if ((*region_p = malloc(sizeof(*filled))) == NULL) {
        filled->backend->ops->release_region(filled);
        return SA2A_FAIL_NO_MEMORY("a memory registration");
    }
    **region_p = *filled;
    return SA2A_OK;
}

sa2a_status_t sa2a_region_register(sa2a_backend_t *backend, const void *bytes, size_t len,
                                   sa2a_region_access_t access, sa2a_region_t **region_p)
{
    sa2a_region_t region = {.backend = backend};
    sa2a_status_t status = backend->ops->register_region(&region, sa2a_unconst(bytes), len, access);
    return status == SA2A_OK ? keep(&region, region_p) : status;
}

sa2a_status_t sa2a_region_import(sa2a_backend_t *backend, const void *blob, size_t len,
                                 sa2a_region_t **region_p)
{
    sa2a_region_t region = {.backend = backend};
    sa2a_status_t status = backend->ops->import_region(&region, blob, len);
    return status == SA2A_OK ? keep(&region, region_p) : status;
}

void sa2a_region_release(sa2a_region_t *region)
{
    if (region != NULL)
        region->backend->ops->release_region(region);
    free(region);
}

const sa2a_region_t *sa2a_region_expose(sa2a_backend_t *backend, sa2a_slab_t *slab,
                                        const void *bytes, size_t len, sa2a_region_access_t access,
                                        sa2a_region_t **temporary_p)
{
    sa2a_region_t *region;
    if (slab->registration == NULL &&
        sa2a_region_register(backend, slab->base, slab->size, SA2A_REGION_REMOTE_WRITE, &region) ==
            SA2A_OK)
        slab->registration = region;
    if (slab->registration != NULL)
        return slab->registration;

    /* The slab is too large for the locked-memory limit. */
    return sa2a_region_register(backend, bytes, len, access, temporary_p) == SA2A_OK ? *temporary_p
                                                                                     : NULL;
}
