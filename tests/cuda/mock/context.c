/* The mock driver's devices and contexts. */
#include "state.h"

struct CUctx_st {
    size_t refs;
};

static struct CUctx_st primary[MOCK_GPUS];
static struct CUctx_st users_own;
static size_t n_pushed; /* by all threads */
static size_t n_relaxed;

static _Thread_local sa2a_cu_context_t stack[8];
static _Thread_local size_t depth;
static _Thread_local bool push_refused;
static _Thread_local int capture_mode;

const void *mock_current_context(void)
{
    return stack[depth];
}

void mock_use_own_context(void)
{
    stack[0] = &users_own;
}

int mock_current_gpu(void)
{
    return depth > 0 ? (int)(stack[depth] - primary) : -1;
}

bool mock_context_was_refused(void)
{
    return push_refused;
}

const char *mock_context_leak(void)
{
    for (int gpu = 0; gpu < MOCK_GPUS; gpu++) {
        if (primary[gpu].refs > 0)
            return "a retained context";
    }
    return n_pushed > 0 ? "a pushed context" : n_relaxed > 0 ? "a changed capture mode" : NULL;
}

int cuInit(unsigned flags)
{
    MOCK_CALL(MOCK_REFUSABLE);
    MOCK_REQUIRE(flags == 0, "unknown flags");
    return SA2A_CU_SUCCESS;
}

int cuDeviceGet(int *device_p, int ordinal)
{
    MOCK_CALL(MOCK_REFUSABLE);
    *device_p = ordinal;
    return ordinal >= 0 && ordinal < MOCK_GPUS ? SA2A_CU_SUCCESS : MOCK_INVALID_DEVICE;
}

int cuDeviceGetAttribute(int *value_p, int attribute, int device)
{
    MOCK_CALL(MOCK_REFUSABLE);
    MOCK_REQUIRE(device >= 0 && device < MOCK_GPUS, "no such device");
    *value_p = attribute == SA2A_CU_ATTRIBUTE_POSIX_FD ||
               (attribute == SA2A_CU_ATTRIBUTE_VMM && !mock_settings.no_vmm);
    return SA2A_CU_SUCCESS;
}

int cuDeviceGetUuid_v2(sa2a_cu_uuid_t *uuid_p, int device)
{
    MOCK_CALL(MOCK_REFUSABLE);
    MOCK_REQUIRE(device >= 0 && device < MOCK_GPUS, "no such device");
    *uuid_p = (sa2a_cu_uuid_t){{1, (uint64_t)((device + mock_settings.first_visible) % MOCK_GPUS)}};
    return SA2A_CU_SUCCESS;
}

int cuDeviceTotalMem_v2(size_t *bytes_p, int device)
{
    MOCK_CALL(MOCK_REFUSABLE);
    MOCK_REQUIRE(device >= 0 && device < MOCK_GPUS, "no such device");
    *bytes_p = mock_settings.capacity;
    return SA2A_CU_SUCCESS;
}

int cuDevicePrimaryCtxRetain(sa2a_cu_context_t *context_p, int device)
{
    MOCK_CALL(MOCK_REFUSABLE | MOCK_CRASHABLE);
    MOCK_REQUIRE(device > 0 && device < MOCK_GPUS, "a context on a GPU that nobody asked for");
    primary[device].refs++;
    *context_p = &primary[device];
    return SA2A_CU_SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    MOCK_CALL(0);
    MOCK_REQUIRE(primary[device].refs > 0, "the context is not retained");
    primary[device].refs--;
    return SA2A_CU_SUCCESS;
}

int cuCtxPushCurrent_v2(sa2a_cu_context_t context)
{
    push_refused = true;
    MOCK_CALL(MOCK_REFUSABLE);
    push_refused = false;
    MOCK_REQUIRE(context != NULL && context->refs > 0, "the context is not retained");
    MOCK_REQUIRE(depth + 1 < SA2A_COUNT_OF(stack), "contexts are pushed and not popped");
    stack[++depth] = context;
    n_pushed++;
    return SA2A_CU_SUCCESS;
}

int cuCtxPopCurrent_v2(sa2a_cu_context_t *context_p)
{
    MOCK_CALL(0);
    MOCK_REQUIRE(depth > 0, "the caller's context is popped");
    *context_p = stack[depth--];
    n_pushed--;
    return SA2A_CU_SUCCESS;
}

int cuThreadExchangeStreamCaptureMode(int *mode_p)
{
    MOCK_CALL(0);
    int before = capture_mode;
    capture_mode = *mode_p;
    *mode_p = before;
    n_relaxed += capture_mode == SA2A_CU_CAPTURE_RELAXED;
    n_relaxed -= before == SA2A_CU_CAPTURE_RELAXED;
    return SA2A_CU_SUCCESS;
}
