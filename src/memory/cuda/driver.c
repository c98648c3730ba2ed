#include "memory/cuda/driver.h"

#include "util/error.h"
#include "util/symbols.h"
#include "util/system.h"

#include <dlfcn.h>
#include <pthread.h>

sa2a_cu_driver_t sa2a_cu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool loaded;

void sa2a_cu_describe(sa2a_status_t status, int result, const char *call)
{
    const char *text = NULL;
    sa2a_cu.cuGetErrorString(result, &text);
    sa2a_error_raise(status, -1, "%s: %s (CUDA error %d)", call, text != NULL ? text : "unknown",
                     result);
}

static sa2a_status_t load(void)
{
#define SYMBOL(name, parameters) {#name, offsetof(sa2a_cu_driver_t, name)},
    static const sa2a_symbol_t required[] = {SA2A_CU_FUNCTIONS(SYMBOL)};
    static const sa2a_symbol_t optional[] = {SA2A_CU_OPTIONAL_FUNCTIONS(SYMBOL)};
#undef SYMBOL

    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == NULL)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "there is no CUDA driver: %s", dlerror());
    const char *missing = sa2a_symbols_bind(library, required, SA2A_COUNT_OF(required), &sa2a_cu);
    if (missing != NULL)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "the CUDA driver is too old: it has no %s", missing);
    sa2a_symbols_bind(library, optional, SA2A_COUNT_OF(optional), &sa2a_cu);

    sigset_t signals;
    sa2a_signals_block(&signals);
    sa2a_status_t status = SA2A_CU(cuInit, 0);
    sa2a_signals_restore(&signals);
    if (status != SA2A_OK)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "there is no usable GPU: %s",
                         sa2a_last_error()->text);
    return SA2A_OK;
}

sa2a_status_t sa2a_cu_load(void)
{
    pthread_mutex_lock(&lock);
    sa2a_status_t status = loaded ? SA2A_OK : load();
    loaded = status == SA2A_OK;
    pthread_mutex_unlock(&lock);
    return status;
}
