#include "memory/cuda/device.h"

#include "util/error.h"
#include "util/system.h"

#include <fcntl.h>
#include <stdlib.h>

/* Trimming leaves holes in the arena, so it is larger than the memory that can fill it. */
enum { ARENA_FACTOR = 4 };

/* Unless a thread's capture mode is relaxed, even querying an event invalidates a graph that any
 * other thread is capturing. The outermost sa2a_device_enter() saves the caller's mode here. */
static _Thread_local unsigned n_entries;
static _Thread_local int callers_capture_mode;

sa2a_status_t sa2a_device_enter(const sa2a_device_t *device)
{
    sa2a_status_t status = SA2A_CU(cuCtxPushCurrent_v2, device->context);
    if (status == SA2A_OK && n_entries++ == 0) {
        callers_capture_mode = SA2A_CU_CAPTURE_RELAXED;
        sa2a_cu.cuThreadExchangeStreamCaptureMode(&callers_capture_mode);
    }
    return status;
}

void sa2a_device_leave(void)
{
    assert(n_entries > 0);
    sa2a_cu_context_t ours;
    if (--n_entries == 0)
        sa2a_cu.cuThreadExchangeStreamCaptureMode(&callers_capture_mode);
    sa2a_cu.cuCtxPopCurrent_v2(&ours);
}

/* Finds the device and its peers, and lists them all as readers and writers of its slabs. */
static sa2a_status_t find_devices(sa2a_device_t *device, const sa2a_cuda_params_t *params)
{
    for (size_t i = 0; i < device->n_access; i++) {
        int ordinal = i == 0 ? params->device : params->peer_devices[i - 1];
        int handle;
        if (SA2A_CU(cuDeviceGet, &handle, ordinal) != SA2A_OK)
            return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "there is no GPU %d: %s", ordinal,
                             sa2a_last_error()->text);
        if (i == 0)
            device->handle = handle;
        device->access[i] =
            (sa2a_cu_access_t){{SA2A_CU_LOCATION_DEVICE, ordinal}, SA2A_CU_ACCESS_READ_WRITE};
    }
    return SA2A_CU(cuDeviceGetUuid_v2, &device->uuid, device->handle);
}

/* Chooses how slabs are allocated, from the device's capabilities. */
static sa2a_status_t choose_allocation(sa2a_device_t *device)
{
    enum { VMM, SHAREABLE, RDMA, FEATURES };
    static const int attributes[FEATURES] = {SA2A_CU_ATTRIBUTE_VMM, SA2A_CU_ATTRIBUTE_POSIX_FD,
                                             SA2A_CU_ATTRIBUTE_VMM_RDMA};
    int has[FEATURES] = {0};
    sa2a_status_t status = SA2A_OK;
    for (int i = 0; i < FEATURES && status == SA2A_OK; i++)
        status = SA2A_CU(cuDeviceGetAttribute, &has[i], attributes[i], device->handle);
    if (status != SA2A_OK)
        return status;
    if (!has[VMM])
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "GPU %d has no virtual memory management",
                         device->ordinal);

    device->allocation =
        (sa2a_cu_allocation_t){.type = SA2A_CU_ALLOCATION_PINNED,
                               .handle_types = has[SHAREABLE] ? SA2A_CU_HANDLE_POSIX_FD : 0,
                               .location = device->access[0].location,
                               .rdma_capable = has[RDMA] != 0};
    return SA2A_OK;
}

static sa2a_status_t reserve_arena(sa2a_device_t *device)
{
    size_t total;
    void *arena;
    sa2a_status_t status = SA2A_CU(cuDeviceTotalMem_v2, &total, device->handle);
    if (status == SA2A_OK)
        status = SA2A_CU(cuMemGetAllocationGranularity, &device->granularity, &device->allocation,
                         SA2A_CU_GRANULARITY_RECOMMENDED);
    if (status != SA2A_OK)
        return status;
    device->arena_size = sa2a_align_up(ARENA_FACTOR * total, device->granularity);
    status = SA2A_CU(cuMemAddressReserve, &arena, device->arena_size, device->granularity, NULL, 0);
    if (status == SA2A_OK)
        device->arena = arena;
    return status;
}

typedef struct retain_call {
    int handle;
    sa2a_cu_context_t context;
    int result;
} retain_call_t;

static void *call_retain(void *arg)
{
    retain_call_t *call = arg;
    call->result = sa2a_cu.cuDevicePrimaryCtxRetain(&call->context, call->handle);
    return NULL;
}

/* After a failure, sa2a_device_unref() undoes the steps that succeeded. */
static sa2a_status_t set_up(sa2a_device_t *device, const sa2a_cuda_params_t *params)
{
    sa2a_status_t status = find_devices(device, params);
    if (status != SA2A_OK || (status = choose_allocation(device)) != SA2A_OK)
        return status;

    /* Making a context starts threads in the driver, which must not take the host's signals. */
    retain_call_t call = {.handle = device->handle};
    if ((status = sa2a_spawn_and_join("CUDA context", call_retain, &call)) != SA2A_OK ||
        (status = sa2a_cu_status(call.result, "cuDevicePrimaryCtxRetain")) != SA2A_OK)
        return status;
    device->context = call.context;

    if ((status = sa2a_device_enter(device)) == SA2A_OK) {
        status = reserve_arena(device);
        sa2a_device_leave();
    }
    return status;
}

sa2a_status_t sa2a_device_open(const sa2a_cuda_params_t *params, sa2a_device_t **device_p)
{
    sa2a_status_t status = sa2a_cu_load();
    if (status != SA2A_OK)
        return status;
    size_t n_access = 1 + (size_t)params->n_peer_devices;
    sa2a_device_t *device = calloc(1, sizeof(*device) + n_access * sizeof(device->access[0]));
    if (device == NULL)
        return SA2A_FAIL_NO_MEMORY("a device");
    device->refs = 1;
    device->ordinal = params->device;
    device->n_access = n_access;
    sa2a_list_init(&device->slabs);
    sa2a_list_init(&device->unmapping);

    status = set_up(device, params);
    if (status == SA2A_OK)
        *device_p = device;
    else
        sa2a_device_unref(device);
    return status;
}

static void join_unmappers(sa2a_device_t *device, bool wait);

/* Cleaning up continues if the context cannot be entered, since few of these calls need it. */
void sa2a_device_unref(sa2a_device_t *device)
{
    if (--device->refs > 0)
        return;
    join_unmappers(device, true);
    if (device->arena != NULL) {
        bool entered = sa2a_device_enter(device) == SA2A_OK;
        while (device->n_spare_events > 0)
            sa2a_cu.cuEventDestroy_v2(device->spare_events[--device->n_spare_events]);
        for (int lane = 0; lane < SA2A_LANES; lane++) {
            if (device->streams[lane] != NULL)
                sa2a_cu.cuStreamDestroy_v2(device->streams[lane]);
        }
        sa2a_cu.cuMemAddressFree(device->arena, device->arena_size);
        if (entered)
            sa2a_device_leave();
    }
    if (device->context != NULL)
        sa2a_cu.cuDevicePrimaryCtxRelease_v2(device->handle);
    free(device);
}

sa2a_status_t sa2a_device_stream(sa2a_device_t *device, sa2a_lane_t lane, sa2a_stream_t *stream_p)
{
    assert(n_entries > 0);
    if (device->streams[lane] == NULL) {
        sa2a_stream_t stream;
        sa2a_status_t status = SA2A_CU(cuStreamCreate, &stream, SA2A_CU_STREAM_NON_BLOCKING);
        if (status != SA2A_OK)
            return status;
        device->streams[lane] = stream;
    }
    *stream_p = device->streams[lane];
    return SA2A_OK;
}

sa2a_status_t sa2a_device_get_event(sa2a_device_t *device, sa2a_cu_event_t *event_p)
{
    assert(n_entries > 0);
    if (device->n_spare_events == 0)
        return SA2A_CU(cuEventCreate, event_p, SA2A_CU_EVENT_DISABLE_TIMING);
    *event_p = device->spare_events[--device->n_spare_events];
    return SA2A_OK;
}

void sa2a_device_put_event(sa2a_device_t *device, sa2a_cu_event_t event)
{
    if (device->n_spare_events < SA2A_COUNT_OF(device->spare_events))
        device->spare_events[device->n_spare_events++] = event;
    else
        sa2a_cu.cuEventDestroy_v2(event);
}

/* ---- Slabs ---- */

/* A slab passes through these in order, and is destroyed from whichever it has reached. */
typedef enum slab_state { SLAB_EMPTY, SLAB_ALLOCATED, SLAB_MAPPED } slab_state_t;

typedef struct gpu_slab {
    sa2a_slab_t slab;
    sa2a_device_t *device;
    slab_state_t state;
    sa2a_slab_t *host;       /* pinned memory: the owner of the pages and the descriptor */
    sa2a_cu_handle_t handle; /* device memory: the physical allocation */
    sa2a_list_t arena_node;  /* in no list if the slab has an address range of its own */
    bool imported;
    pthread_t unmapper;
    sa2a_list_t unmapping_node;
} gpu_slab_t;

static void free_device_memory(gpu_slab_t *own)
{
    sa2a_slab_t *slab = &own->slab;
    if (own->state >= SLAB_MAPPED)
        sa2a_cu.cuMemUnmap(slab->base, slab->size);
    if (own->state >= SLAB_ALLOCATED)
        sa2a_cu.cuMemRelease(own->handle);
    if (slab->base != NULL && sa2a_list_empty(&own->arena_node))
        sa2a_cu.cuMemAddressFree(slab->base, slab->size);
    sa2a_list_remove(&own->arena_node);
    sa2a_close(&slab->fd);
}

/* The driver may wait for all the work on the device before it unmaps or unpins. */
static void *unmap(void *arg)
{
    gpu_slab_t *own = arg;
    bool entered = sa2a_device_enter(own->device) == SA2A_OK;
    if (own->slab.memory == SA2A_MEMORY_DEVICE)
        free_device_memory(own);
    else if (own->state == SLAB_MAPPED)
        sa2a_cu.cuMemHostUnregister(own->slab.base);
    if (entered)
        sa2a_device_leave();
    if (own->host != NULL)
        sa2a_slab_unref(own->host);
    return NULL;
}

static void join_unmappers(sa2a_device_t *device, bool wait)
{
    SA2A_LIST_FOREACH (gpu_slab_t, own, &device->unmapping, unmapping_node) {
        if ((wait ? pthread_join : pthread_tryjoin_np)(own->unmapper, NULL) == 0) {
            sa2a_list_remove(&own->unmapping_node);
            free(own);
        }
    }
}

/* A peer decides when its slab goes, so that is unmapped on a thread of its own, while this rank
 * goes on. This preserves the last error, which may say why the slab could not be made. */
static void destroy_slab(sa2a_slab_t *slab)
{
    gpu_slab_t *own = SA2A_CONTAINER_OF(slab, gpu_slab_t, slab);
    sa2a_device_t *device = own->device;
    sa2a_error_t error = *sa2a_last_error();
    join_unmappers(device, false);
    if (own->imported && sa2a_spawn("unmapping", unmap, own, &own->unmapper) == SA2A_OK) {
        sa2a_list_append(&device->unmapping, &own->unmapping_node);
    } else {
        unmap(own);
        free(own);
    }
    sa2a_device_unref(device);
    sa2a_error_repeat(&error);
}

static sa2a_status_t pin(gpu_slab_t *own, bool shareable)
{
    sa2a_slab_t *slab = &own->slab;
    sa2a_status_t status = sa2a_slab_create(slab->size, shareable, &own->host);
    if (status != SA2A_OK)
        return status;
    slab->base = own->host->base;
    slab->fd = own->host->fd;
    status = SA2A_CU(cuMemHostRegister_v2, slab->base, slab->size, SA2A_CU_REGISTER_PORTABLE);
    own->state = status == SA2A_OK ? SLAB_MAPPED : SLAB_ALLOCATED;
    return status;
}

/* Takes the first gap in the arena that is wide enough. */
static sa2a_status_t find_place(gpu_slab_t *own)
{
    sa2a_device_t *device = own->device;
    sa2a_list_t *after = &device->slabs;
    uint8_t *base = device->arena;
    SA2A_LIST_FOREACH (gpu_slab_t, other, &device->slabs, arena_node) {
        if ((size_t)(other->slab.base - base) >= own->slab.size)
            break;
        base = other->slab.base + other->slab.size;
        after = &other->arena_node;
    }
    if (own->slab.size > device->arena_size - (size_t)(base - device->arena))
        return SA2A_FAIL(SA2A_ERR_NO_MEMORY, "GPU %d has no room for %zu bytes", device->ordinal,
                         own->slab.size);
    own->slab.base = base;
    sa2a_list_insert_after(after, &own->arena_node);
    return SA2A_OK;
}

static sa2a_status_t map(gpu_slab_t *own, const sa2a_cu_access_t *access, size_t n_access)
{
    const sa2a_slab_t *slab = &own->slab;
    sa2a_status_t status = SA2A_CU(cuMemMap, slab->base, slab->size, 0, own->handle, 0);
    own->state = status == SA2A_OK ? SLAB_MAPPED : SLAB_ALLOCATED;
    return status == SA2A_OK ? SA2A_CU(cuMemSetAccess, slab->base, slab->size, access, n_access)
                             : status;
}

static sa2a_status_t allocate(gpu_slab_t *own, bool shareable)
{
    const sa2a_device_t *device = own->device;
    sa2a_status_t status = find_place(own);
    if (status == SA2A_OK)
        status = SA2A_CU(cuMemCreate, &own->handle, own->slab.size, &device->allocation, 0);
    if (status != SA2A_OK || (status = map(own, device->access, device->n_access)) != SA2A_OK)
        return status;

    /* A slab that the driver will not export can still be used, and peers then get copies. */
    int fd;
    if (shareable && device->allocation.handle_types != 0 &&
        sa2a_cu.cuMemExportToShareableHandle(&fd, own->handle, SA2A_CU_HANDLE_POSIX_FD, 0) ==
            SA2A_CU_SUCCESS) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        own->slab.fd = fd;
    }
    return SA2A_OK;
}

static sa2a_status_t import(gpu_slab_t *own, int fd)
{
    const sa2a_device_t *device = own->device;
    void *base;
    sa2a_status_t status =
        SA2A_CU(cuMemImportFromShareableHandle, &own->handle, fd, SA2A_CU_HANDLE_POSIX_FD);
    own->state = status == SA2A_OK ? SLAB_ALLOCATED : SLAB_EMPTY;
    if (status == SA2A_OK)
        status = SA2A_CU(cuMemAddressReserve, &base, own->slab.size, device->granularity, NULL, 0);
    if (status != SA2A_OK)
        return status;

    own->slab.base = base;
    return map(own, &(sa2a_cu_access_t){device->access[0].location, SA2A_CU_ACCESS_READ}, 1);
}

/* Imports `fd`, or allocates if it is -1. */
static sa2a_status_t create_slab(sa2a_device_t *device, sa2a_memory_kind_t memory, size_t size,
                                 int fd, bool shareable, sa2a_slab_t **slab_p)
{
    gpu_slab_t *own = malloc(sizeof(*own));
    if (own == NULL)
        return SA2A_FAIL_NO_MEMORY("a slab");
    bool on_device = memory == SA2A_MEMORY_DEVICE;
    *own = (gpu_slab_t){.slab = {.size = size,
                                 .refs = 1,
                                 .fd = -1,
                                 .memory = memory,
                                 .device = on_device ? device->ordinal : 0,
                                 .destroy = destroy_slab},
                        .device = device,
                        .imported = fd >= 0};
    sa2a_list_init(&own->arena_node);
    device->refs++;

    sa2a_status_t status = sa2a_device_enter(device);
    if (status == SA2A_OK) {
        if (on_device)
            status = own->imported ? import(own, fd) : allocate(own, shareable);
        else
            status = pin(own, shareable);
        sa2a_device_leave();
    }
    if (status == SA2A_OK)
        *slab_p = &own->slab;
    else
        destroy_slab(&own->slab);
    return status;
}

sa2a_status_t sa2a_device_create_slab(sa2a_device_t *device, sa2a_memory_kind_t memory, size_t size,
                                      bool shareable, sa2a_slab_t **slab_p)
{
    assert(memory == SA2A_MEMORY_PINNED || size % device->granularity == 0);
    return create_slab(device, memory, size, -1, shareable, slab_p);
}

sa2a_status_t sa2a_vmm_import(sa2a_device_t *device, int fd, size_t size, sa2a_slab_t **slab_p)
{
    return create_slab(device, SA2A_MEMORY_DEVICE, size, fd, false, slab_p);
}
