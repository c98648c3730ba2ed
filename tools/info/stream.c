#include "stream.h"

#include "fail.h"

#include <dlfcn.h>
#include <string.h>

enum { STREAM_NON_BLOCKING = 1 };

static struct {
    int (*cuDeviceGet)(int *device_p, int ordinal);
    int (*cuDevicePrimaryCtxRetain)(void **context_p, int device);
    int (*cuDevicePrimaryCtxRelease_v2)(int device);
    int (*cuCtxPushCurrent_v2)(void *context);
    int (*cuCtxPopCurrent_v2)(void **context_p);
    int (*cuStreamCreate)(sa2a_stream_t *stream_p, unsigned flags);
    int (*cuStreamDestroy_v2)(sa2a_stream_t stream);
} driver;

static int device;
static void *context;

static void *find(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    void *function = library != NULL ? dlsym(library, name) : NULL;
    if (function == NULL)
        fail("the CUDA driver has no %s", name);
    return function;
}

static void require(int result, const char *name)
{
    if (result != 0)
        fail("%s failed with CUDA error %d", name, result);
}

#define CALL(name, ...)                                            \
    (memcpy(&driver.name, &(void *){find(#name)}, sizeof(void *)), \
     require(driver.name(__VA_ARGS__), #name))

sa2a_stream_t stream_create(int gpu)
{
    sa2a_stream_t stream;
    CALL(cuDeviceGet, &device, gpu);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxPushCurrent_v2, context);
    CALL(cuStreamCreate, &stream, STREAM_NON_BLOCKING);
    CALL(cuCtxPopCurrent_v2, &context);
    return stream;
}

void stream_destroy(sa2a_stream_t stream)
{
    CALL(cuCtxPushCurrent_v2, context);
    CALL(cuStreamDestroy_v2, stream);
    CALL(cuCtxPopCurrent_v2, &context);
    CALL(cuDevicePrimaryCtxRelease_v2, device);
}
