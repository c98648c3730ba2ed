/* Pinned slabs: host slabs that are registered with the driver. */
#include "memory/cuda/device.h"
#include "util/error.h"

#include <stdlib.h>

typedef struct pinned_slab {
    sa2a_slab_t slab;  /* a copy of `host`, but for its kind and how it ends */
    sa2a_slab_t *host; /* owns the pages and the descriptor */
    sa2a_device_t *device;
} pinned_slab_t;

static void destroy(sa2a_slab_t *slab)
{
    pinned_slab_t *pinned = SA2A_CONTAINER_OF(slab, pinned_slab_t, slab);
    bool entered = sa2a_device_enter(pinned->device) == SA2A_OK;
    sa2a_cu.cuMemHostUnregister(slab->base);
    if (entered)
        sa2a_device_leave();
    sa2a_slab_unref(pinned->host);
    sa2a_device_unref(pinned->device);
    free(pinned);
}

sa2a_status_t sa2a_pinned_create(sa2a_device_t *device, size_t size, bool shareable,
                                 sa2a_slab_t **slab_p)
{
    sa2a_slab_t *host;
    sa2a_status_t status = sa2a_slab_create(size, shareable, &host);
    if (status != SA2A_OK)
        return status;
    pinned_slab_t *pinned = malloc(sizeof(*pinned));
    status = pinned != NULL ? sa2a_device_enter(device) : SA2A_FAIL_NO_MEMORY("a slab");
    if (status == SA2A_OK) {
        status = SA2A_CU(cuMemHostRegister_v2, host->base, size, SA2A_CU_REGISTER_PORTABLE);
        sa2a_device_leave();
    }
    if (status != SA2A_OK) {
        sa2a_slab_unref(host);
        free(pinned);
        return status;
    }

    *pinned = (pinned_slab_t){.slab = *host, .host = host, .device = device};
    pinned->slab.memory = SA2A_MEMORY_PINNED;
    pinned->slab.destroy = destroy;
    device->refs++;
    *slab_p = &pinned->slab;
    return SA2A_OK;
}
