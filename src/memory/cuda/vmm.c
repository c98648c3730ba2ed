/* Device slabs: physical allocations, mapped into reserved addresses and shared by descriptor. */
#include "memory/cuda/device.h"
#include "util/error.h"
#include "util/system.h"

#include <fcntl.h>
#include <stdlib.h>

typedef struct vmm_slab {
    sa2a_slab_t slab;
    sa2a_device_t *device;
    sa2a_list_t arena_node; /* in no list if the slab has a reservation of its own */
    sa2a_cu_handle_t handle;
    bool has_handle;
    bool mapped;
} vmm_slab_t;

/* Undoes however much was done, and keeps the error that led here. */
static void destroy(sa2a_slab_t *slab)
{
    vmm_slab_t *vmm = SA2A_CONTAINER_OF(slab, vmm_slab_t, slab);
    sa2a_error_t error = *sa2a_last_error();
    bool entered = sa2a_device_enter(vmm->device) == SA2A_OK;
    if (vmm->mapped)
        sa2a_cu.cuMemUnmap(slab->base, slab->size);
    if (vmm->has_handle)
        sa2a_cu.cuMemRelease(vmm->handle);
    if (slab->base != NULL && sa2a_list_empty(&vmm->arena_node))
        sa2a_cu.cuMemAddressFree(slab->base, slab->size);
    if (entered)
        sa2a_device_leave();
    sa2a_list_remove(&vmm->arena_node);
    sa2a_close(&slab->fd);
    sa2a_device_unref(vmm->device);
    sa2a_error_repeat(&error);
    free(vmm);
}

/* Takes the first gap in the arena that is wide enough. */
static sa2a_status_t find_place(vmm_slab_t *vmm)
{
    sa2a_device_t *device = vmm->device;
    sa2a_list_t *after = &device->slabs;
    uint8_t *base = device->arena;
    SA2A_LIST_FOREACH (vmm_slab_t, other, &device->slabs, arena_node) {
        if ((size_t)(other->slab.base - base) >= vmm->slab.size)
            break;
        base = other->slab.base + other->slab.size;
        after = &other->arena_node;
    }
    if (vmm->slab.size > device->arena_size - (size_t)(base - device->arena))
        return SA2A_FAIL(SA2A_ERR_NO_MEMORY, "GPU %d has no room for %zu bytes", device->ordinal,
                         vmm->slab.size);
    vmm->slab.base = base;
    sa2a_list_insert_after(after, &vmm->arena_node);
    return SA2A_OK;
}

static sa2a_status_t map(vmm_slab_t *vmm, const sa2a_cu_access_t *access, size_t n_access)
{
    const sa2a_slab_t *slab = &vmm->slab;
    sa2a_status_t status = SA2A_CU(cuMemMap, slab->base, slab->size, 0, vmm->handle, 0);
    vmm->mapped = status == SA2A_OK;
    return vmm->mapped ? SA2A_CU(cuMemSetAccess, slab->base, slab->size, access, n_access) : status;
}

static sa2a_status_t allocate(vmm_slab_t *vmm, bool shareable)
{
    const sa2a_device_t *device = vmm->device;
    sa2a_status_t status = find_place(vmm);
    if (status == SA2A_OK)
        status = SA2A_CU(cuMemCreate, &vmm->handle, vmm->slab.size, &device->allocation, 0);
    vmm->has_handle = status == SA2A_OK;
    if (status == SA2A_OK)
        status = map(vmm, device->access, device->n_access);
    if (status != SA2A_OK)
        return status;

    /* A slab that the driver will not export is still of use: its bytes are then copied. */
    int fd;
    if (shareable && device->allocation.handle_types != 0 &&
        sa2a_cu.cuMemExportToShareableHandle(&fd, vmm->handle, SA2A_CU_HANDLE_POSIX_FD, 0) ==
            SA2A_CU_SUCCESS) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        vmm->slab.fd = fd;
    }
    return SA2A_OK;
}

static sa2a_status_t import(vmm_slab_t *vmm, int fd)
{
    const sa2a_device_t *device = vmm->device;
    sa2a_cu_allocation_t allocation;
    void *base;
    sa2a_status_t status =
        SA2A_CU(cuMemImportFromShareableHandle, &vmm->handle, fd, SA2A_CU_HANDLE_POSIX_FD);
    vmm->has_handle = status == SA2A_OK;
    if (status == SA2A_OK)
        status = SA2A_CU(cuMemGetAllocationPropertiesFromHandle, &allocation, vmm->handle);
    if (status == SA2A_OK)
        status = SA2A_CU(cuMemAddressReserve, &base, vmm->slab.size, device->granularity, NULL, 0);
    if (status != SA2A_OK)
        return status;

    vmm->slab.base = base;
    vmm->slab.device = allocation.location.id;
    return map(vmm, &(sa2a_cu_access_t){device->access[0].location, SA2A_CU_ACCESS_READ}, 1);
}

/* Imports `fd`, or with -1 allocates. */
static sa2a_status_t create(sa2a_device_t *device, size_t size, int fd, bool shareable,
                            sa2a_slab_t **slab_p)
{
    vmm_slab_t *vmm = malloc(sizeof(*vmm));
    if (vmm == NULL)
        return SA2A_FAIL_NO_MEMORY("a slab");
    *vmm = (vmm_slab_t){.slab = {.size = size,
                                 .refs = 1,
                                 .fd = -1,
                                 .memory = SA2A_MEMORY_DEVICE,
                                 .device = device->ordinal,
                                 .destroy = destroy},
                        .device = device};
    sa2a_list_init(&vmm->arena_node);
    device->refs++;

    sa2a_status_t status = sa2a_device_enter(device);
    if (status == SA2A_OK) {
        status = fd >= 0 ? import(vmm, fd) : allocate(vmm, shareable);
        sa2a_device_leave();
    }
    if (status == SA2A_OK)
        *slab_p = &vmm->slab;
    else
        destroy(&vmm->slab);
    return status;
}

sa2a_status_t sa2a_vmm_create(sa2a_device_t *device, size_t size, bool shareable,
                              sa2a_slab_t **slab_p)
{
    return create(device, size, -1, shareable, slab_p);
}

sa2a_status_t sa2a_vmm_import(sa2a_device_t *device, int fd, size_t size, sa2a_slab_t **slab_p)
{
    return create(device, size, fd, false, slab_p);
}
