#include "memory/cuda/device.h"

#include "util/error.h"
#include "util/system.h"

#include <stdlib.h>

/* Trimming leaves holes in the arena, so it is larger than the memory that can fill it. */
enum { ARENA_FACTOR = 4 };

/* Unless a thread's capture mode is relaxed, even its query of an event spoils a graph that any
 * other thread is capturing. The outermost entry keeps the caller's mode here. */
static SA2A_THREAD_LOCAL unsigned n_entries;
static SA2A_THREAD_LOCAL int callers_capture_mode;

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
    return SA2A_OK;
}

/* Settles how slabs are made, from what the device can do. */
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

static sa2a_status_t retain_context(sa2a_device_t *device)
{
    /* Making a context starts threads of the driver's, which must not take the user's signals. */
    retain_call_t call = {.handle = device->handle};
    sa2a_status_t status = sa2a_spawn_and_join("CUDA context", call_retain, &call);
    if (status == SA2A_OK)
        status = sa2a_cu_status(call.result, "cuDevicePrimaryCtxRetain");
    if (status == SA2A_OK)
        device->context = call.context;
    return status;
}

/* sa2a_device_unref() undoes however much of this was done. */
static sa2a_status_t set_up(sa2a_device_t *device, const sa2a_cuda_params_t *params)
{
    sa2a_status_t status = find_devices(device, params);
    if (status == SA2A_OK)
        status = choose_allocation(device);
    if (status == SA2A_OK)
        status = retain_context(device);
    if (status == SA2A_OK)
        status = sa2a_device_enter(device);
    if (status != SA2A_OK)
        return status;
    status = reserve_arena(device);
    sa2a_device_leave();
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

    status = set_up(device, params);
    if (status == SA2A_OK)
        *device_p = device;
    else
        sa2a_device_unref(device);
    return status;
}

void sa2a_device_unref(sa2a_device_t *device)
{
    if (--device->refs > 0)
        return;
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
