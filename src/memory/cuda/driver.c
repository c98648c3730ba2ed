#include "memory/cuda/driver.h"

#include "util/error.h"
#include "util/system.h"

#include <stdatomic.h>
#include <unistd.h>

sa2a_cu_driver_t sa2a_cu;

sa2a_status_t sa2a_cu_status(int result, const char *call)
{
    if (result == SA2A_CU_SUCCESS)
        return SA2A_OK;
    const char *text = NULL;
    sa2a_cu.cuGetErrorString(result, &text);
    return SA2A_FAIL(result == SA2A_CU_OUT_OF_MEMORY ? SA2A_ERR_NO_MEMORY : SA2A_ERR_SYSTEM,
                     "%s: %s (CUDA error %d)", call, text != NULL ? text : "unknown", result);
}

static void *initialise(void *result_p)
{
    *(int *)result_p = sa2a_cu.cuInit(0);
    return NULL;
}

sa2a_status_t sa2a_cu_load(void)
{
#define REQUIRED(name, parameters) {#name, offsetof(sa2a_cu_driver_t, name)},
#define OPTIONAL(name, parameters) {#name, offsetof(sa2a_cu_driver_t, name), .optional = true},
    static const sa2a_symbol_t symbols[] = {SA2A_CU_FUNCTIONS(REQUIRED)
                                                SA2A_CU_OPTIONAL_FUNCTIONS(OPTIONAL)};
    static sa2a_library_t library = {"CUDA driver", "libcuda.so.1", symbols, SA2A_COUNT_OF(symbols),
                                     &sa2a_cu};
    static _Atomic pid_t initialised_by;
    if (initialised_by == getpid())
        return SA2A_OK;

    /* Threads may race to this point, since cuInit() can be called any number of times. */
    int result;
    sa2a_status_t status = sa2a_library_load(&library);
    if (status != SA2A_OK ||
        (status = sa2a_spawn_and_join("cuInit", initialise, &result)) != SA2A_OK)
        return status;
    if (sa2a_cu_status(result, "cuInit") != SA2A_OK)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "there is no usable GPU%s: %s",
                         initialised_by != 0 ? " in a forked child of a process that used CUDA"
                                             : "",
                         sa2a_last_error()->text);
    initialised_by = getpid();
    return SA2A_OK;
}
