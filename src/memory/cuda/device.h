/* One GPU: its primary context, the address range of its slabs, and its streams and events. It
 * lasts as long as a communicator or a slab refers to it. */
#ifndef SA2A_MEMORY_CUDA_DEVICE_H
#define SA2A_MEMORY_CUDA_DEVICE_H

#include "memory/cuda/driver.h"
#include "memory/slab.h"

/* Copies each way have a stream, so that they overlap. */
typedef enum sa2a_lane { SA2A_LANE_IN, SA2A_LANE_OUT, SA2A_LANES } sa2a_lane_t;

typedef struct sa2a_device {
    size_t refs;
    int ordinal; /* as the user counts GPUs */
    int handle;  /* as the driver names this one */
    sa2a_cu_context_t context;

    sa2a_cu_allocation_t allocation; /* how slabs are made */
    size_t granularity;
    uint8_t *arena; /* reserved once, so the pool grows in place */
    size_t arena_size;
    sa2a_list_t slabs; /* those in the arena, by address */

    sa2a_stream_t streams[SA2A_LANES];
    sa2a_cu_event_t spare_events[64];
    size_t n_spare_events;

    size_t n_access;
    sa2a_cu_access_t access[]; /* to the slabs: this device first */
} sa2a_device_t;

/* device.c */

sa2a_status_t sa2a_device_open(const sa2a_cuda_params_t *params, sa2a_device_t **device_p);
void sa2a_device_unref(sa2a_device_t *device);

/* Makes the device's context current. After SA2A_OK, sa2a_device_leave() puts the last one back.
 * Cleaning up goes on without it where it is refused: few of those calls need one. */
sa2a_status_t sa2a_device_enter(const sa2a_device_t *device);
void sa2a_device_leave(void);

/* These are called between those two. */
sa2a_status_t sa2a_device_stream(sa2a_device_t *device, sa2a_lane_t lane, sa2a_stream_t *stream_p);
sa2a_status_t sa2a_device_get_event(sa2a_device_t *device, sa2a_cu_event_t *event_p);
void sa2a_device_put_event(sa2a_device_t *device, sa2a_cu_event_t event);

/* vmm.c */

/* `size` is a multiple of the granularity. A slab that cannot be exported has no descriptor. */
sa2a_status_t sa2a_vmm_create(sa2a_device_t *device, size_t size, bool shareable,
                              sa2a_slab_t **slab_p);

/* Maps another process's device slab, for `device` to read. `fd` stays the caller's. */
sa2a_status_t sa2a_vmm_import(sa2a_device_t *device, int fd, size_t size, sa2a_slab_t **slab_p);

/* pinned.c */

/* A host slab that the device can copy to and from asynchronously. */
sa2a_status_t sa2a_pinned_create(sa2a_device_t *device, size_t size, bool shareable,
                                 sa2a_slab_t **slab_p);

#endif
