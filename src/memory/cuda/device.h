/* A device is one GPU, with its primary context, streams, events and slabs. It lasts as long as a
 * communicator or a slab refers to it. */
#ifndef SA2A_MEMORY_CUDA_DEVICE_H
#define SA2A_MEMORY_CUDA_DEVICE_H

#include "memory/cuda/driver.h"
#include "memory/slab.h"

/* Each direction of copying has a stream, so that the two overlap. */
typedef enum sa2a_lane { SA2A_LANE_IN, SA2A_LANE_OUT, SA2A_LANES } sa2a_lane_t;

typedef struct sa2a_device {
    size_t refs;
    int ordinal;         /* the user's number for this GPU */
    int handle;          /* the driver's */
    sa2a_cu_uuid_t uuid; /* the only name for it that another process shares */
    sa2a_cu_context_t context;

    sa2a_cu_allocation_t allocation; /* how slabs are made */
    size_t granularity;
    uint8_t *arena; /* the address range of its slabs, reserved once */
    size_t arena_size;
    sa2a_list_t slabs;     /* those in the arena, by address */
    sa2a_list_t unmapping; /* imported slabs that a thread is unmapping, or has unmapped */

    sa2a_stream_t streams[SA2A_LANES];
    sa2a_cu_event_t spare_events[64];
    size_t n_spare_events;

    size_t n_access;
    sa2a_cu_access_t access[]; /* the GPUs that may use the slabs, this one first */
} sa2a_device_t;

sa2a_status_t sa2a_device_open(const sa2a_cuda_params_t *params, sa2a_device_t **device_p);
void sa2a_device_unref(sa2a_device_t *device);

/* Pushes the device's context. After SA2A_OK, sa2a_device_leave() pops it. */
sa2a_status_t sa2a_device_enter(const sa2a_device_t *device);
void sa2a_device_leave(void);

sa2a_status_t sa2a_device_stream(sa2a_device_t *device, sa2a_lane_t lane, sa2a_stream_t *stream_p);
sa2a_status_t sa2a_device_get_event(sa2a_device_t *device, sa2a_cu_event_t *event_p);
void sa2a_device_put_event(sa2a_device_t *device, sa2a_cu_event_t event);

/* Makes a slab of device memory, or of pinned host memory for asynchronous copies. A slab that
 * cannot be exported has no descriptor. */
sa2a_status_t sa2a_device_create_slab(sa2a_device_t *device, sa2a_memory_kind_t memory, size_t size,
                                      bool shareable, sa2a_slab_t **slab_p);

/* Maps another process's device slab, for `device` to read. The caller still owns `fd`. The
 * slab's `device` says nothing of which GPU has it. */
sa2a_status_t sa2a_vmm_import(sa2a_device_t *device, int fd, size_t size, sa2a_slab_t **slab_p);

#endif
