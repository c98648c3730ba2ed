/* The part of the CUDA driver API that sa2a calls, loaded at run time. These declarations follow
 * the driver's ABI, so building needs no toolkit. A device address is a pointer here, as it is
 * under unified addressing. */
#ifndef SA2A_MEMORY_CUDA_DRIVER_H
#define SA2A_MEMORY_CUDA_DRIVER_H

#include "util/base.h"

#include <sa2a/cuda.h>

typedef struct CUctx_st *sa2a_cu_context_t;
typedef struct CUevent_st *sa2a_cu_event_t;
typedef uint64_t sa2a_cu_handle_t;

enum {
    SA2A_CU_SUCCESS = 0,
    SA2A_CU_OUT_OF_MEMORY = 2,
    SA2A_CU_NOT_READY = 600,

    SA2A_CU_ATTRIBUTE_VMM = 102,
    SA2A_CU_ATTRIBUTE_POSIX_FD = 103,
    SA2A_CU_ATTRIBUTE_VMM_RDMA = 110,

    SA2A_CU_STREAM_NON_BLOCKING = 1,
    SA2A_CU_STREAM_LEGACY = 1,     /* its work waits for that of every per-thread stream */
    SA2A_CU_STREAM_PER_THREAD = 2, /* this handle names a different stream on each thread */
    SA2A_CU_CAPTURE_RELAXED = 2,
    SA2A_CU_EVENT_DISABLE_TIMING = 2,
    SA2A_CU_REGISTER_PORTABLE = 1,
    SA2A_CU_ALLOCATION_PINNED = 1,
    SA2A_CU_HANDLE_POSIX_FD = 1,
    SA2A_CU_LOCATION_DEVICE = 1,
    SA2A_CU_GRANULARITY_RECOMMENDED = 1,
    SA2A_CU_ACCESS_READ = 1,
    SA2A_CU_ACCESS_READ_WRITE = 3,
    SA2A_CU_SOURCE_IN_STREAM_ORDER = 1
};

typedef struct sa2a_cu_uuid {
    uint64_t words[2];
} sa2a_cu_uuid_t;

typedef struct sa2a_cu_location {
    int type;
    int id;
} sa2a_cu_location_t;

typedef struct sa2a_cu_allocation {
    int type;
    int handle_types;
    sa2a_cu_location_t location;
    void *win32_metadata;
    uint8_t compression;
    uint8_t rdma_capable;
    uint16_t usage;
    uint8_t reserved[4];
} sa2a_cu_allocation_t;

typedef struct sa2a_cu_access {
    sa2a_cu_location_t location;
    int flags;
} sa2a_cu_access_t;

typedef struct sa2a_cu_copy_attributes {
    int source_order;
    sa2a_cu_location_t source_hint;
    sa2a_cu_location_t target_hint;
    unsigned flags;
} sa2a_cu_copy_attributes_t;

/* This lists the required functions as X(name, parameters). Each returns a result code. */
/* clang-format off */
#define SA2A_CU_FUNCTIONS(X) \
    X(cuInit, (unsigned flags)) \
    X(cuGetErrorString, (int result, const char **text_p)) \
    X(cuDeviceGet, (int *device_p, int ordinal)) \
    X(cuDeviceGetAttribute, (int *value_p, int attribute, int device)) \
    X(cuDeviceGetUuid_v2, (sa2a_cu_uuid_t *uuid_p, int device)) \
    X(cuDeviceTotalMem_v2, (size_t *bytes_p, int device)) \
    X(cuDevicePrimaryCtxRetain, (sa2a_cu_context_t *context_p, int device)) \
    X(cuDevicePrimaryCtxRelease_v2, (int device)) \
    X(cuCtxPushCurrent_v2, (sa2a_cu_context_t context)) \
    X(cuCtxPopCurrent_v2, (sa2a_cu_context_t *context_p)) \
    X(cuThreadExchangeStreamCaptureMode, (int *mode_p)) \
    X(cuStreamCreate, (sa2a_stream_t *stream_p, unsigned flags)) \
    X(cuStreamDestroy_v2, (sa2a_stream_t stream)) \
    X(cuStreamQuery, (sa2a_stream_t stream)) \
    X(cuStreamSynchronize, (sa2a_stream_t stream)) \
    X(cuEventCreate, (sa2a_cu_event_t *event_p, unsigned flags)) \
    X(cuEventDestroy_v2, (sa2a_cu_event_t event)) \
    X(cuEventRecord, (sa2a_cu_event_t event, sa2a_stream_t stream)) \
    X(cuEventQuery, (sa2a_cu_event_t event)) \
    X(cuEventSynchronize, (sa2a_cu_event_t event)) \
    X(cuMemcpyAsync, (void *to, const void *from, size_t len, sa2a_stream_t stream)) \
    X(cuMemGetAddressRange_v2, (void **base_p, size_t *size_p, const void *address)) \
    X(cuMemHostRegister_v2, (void *base, size_t size, unsigned flags)) \
    X(cuMemHostUnregister, (void *base)) \
    X(cuMemGetAllocationGranularity, (size_t *size_p, const sa2a_cu_allocation_t *kind, int which)) \
    X(cuMemAddressReserve, (void **base_p, size_t size, size_t alignment, void *hint, uint64_t flags)) \
    X(cuMemAddressFree, (void *base, size_t size)) \
    X(cuMemCreate, (sa2a_cu_handle_t *handle_p, size_t size, const sa2a_cu_allocation_t *kind, \
                    uint64_t flags)) \
    X(cuMemRelease, (sa2a_cu_handle_t handle)) \
    X(cuMemMap, (void *base, size_t size, size_t offset, sa2a_cu_handle_t handle, uint64_t flags)) \
    X(cuMemUnmap, (void *base, size_t size)) \
    X(cuMemSetAccess, (void *base, size_t size, const sa2a_cu_access_t *list, size_t count)) \
    X(cuMemGetAccess, (uint64_t *flags_p, const sa2a_cu_location_t *location, void *address)) \
    X(cuMemExportToShareableHandle, (void *fd_p, sa2a_cu_handle_t handle, int type, uint64_t flags)) \
    X(cuMemImportFromShareableHandle, (sa2a_cu_handle_t *handle_p, intptr_t fd, int type))

/* Drivers before CUDA 13 lack this one. */
#define SA2A_CU_OPTIONAL_FUNCTIONS(X) \
    X(cuMemcpyBatchAsync_v2, (void **to, const void **from, size_t *lens, size_t count, \
                              sa2a_cu_copy_attributes_t *attributes, size_t *attribute_starts, \
                              size_t n_attributes, sa2a_stream_t stream))
/* clang-format on */

typedef struct sa2a_cu_driver {
#define SA2A_CU_POINTER(name, parameters) int(*name) parameters; /* NOLINT: a declaration */
    SA2A_CU_FUNCTIONS(SA2A_CU_POINTER)
    SA2A_CU_OPTIONAL_FUNCTIONS(SA2A_CU_POINTER)
#undef SA2A_CU_POINTER
} sa2a_cu_driver_t;

/* The table is valid once sa2a_cu_load() has succeeded. */
extern sa2a_cu_driver_t sa2a_cu;

/* Loads and initialises the driver, which makes no context. */
sa2a_status_t sa2a_cu_load(void);

/* Calls a driver function, and turns a failure into a status and the thread's last error. */
#define SA2A_CU(name, ...) sa2a_cu_status(sa2a_cu.name(__VA_ARGS__), #name)

sa2a_status_t sa2a_cu_status(int result, const char *call);

#endif
