#include "comm/ucx/library.h"

#include "comm/ucx/cloexec.h"
#include "comm/ucx/listener.h"
#include "comm/ucx/reserve.h"
#include "util/error.h"
#include "util/system.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

sa2a_ucx_library_t sa2a_ucx;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool loaded;

/* UCX reads these as it loads: no signal handlers, no patching of munmap, no printing. */
static char manners[][32] = {"UCX_HANDLE_ERRORS=none", "UCX_DEBUG_SIGNO=0", "UCX_MEM_EVENTS=n",
                             "UCX_LOG_LEVEL=fatal"};

/* Never freed, since another thread's getenv() may still be reading it. */
static char **loading_environment;

static bool is_set(const char *assignment)
{
    size_t len = strcspn(assignment, "=") + 1;
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++) {
        if (strncmp(*entry, assignment, len) == 0)
            return true;
    }
    return false;
}

/* setenv() could free the array under another thread, and children would inherit its work. So a
 * longer copy stands in for the environment while the library loads. The user's values win. */
static void *open_politely(void)
{
    size_t n = 0;
    while (environ != NULL && environ[n] != NULL)
        n++;
    char **copy = calloc(n + SA2A_COUNT_OF(manners) + 1, sizeof(*copy));
    if (copy == NULL)
        return NULL;
    if (n > 0)
        memcpy(copy, environ, n * sizeof(*copy));
    for (size_t i = 0; i < SA2A_COUNT_OF(manners); i++) {
        if (!is_set(manners[i]))
            copy[n++] = manners[i];
    }

    char **original = environ;
    environ = loading_environment = copy;
    void *handle = dlopen("libucp.so.0", RTLD_NOW | RTLD_LOCAL);
    if (environ == loading_environment)
        environ = original;
    return handle;
}

static sa2a_status_t load(void)
{
    static const sa2a_symbol_t symbols[] = {
#define SYMBOL(name) {#name, offsetof(sa2a_ucx_library_t, name)},
        SA2A_UCX_FUNCTIONS(SYMBOL)
#undef SYMBOL
    };

    void *handle = open_politely();
    if (handle == NULL) {
        const char *reason = dlerror();
        return reason != NULL ? SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "cannot load UCX: %s", reason)
                              : SA2A_FAIL_NO_MEMORY("loading UCX");
    }
    const char *missing = sa2a_symbols_bind(handle, symbols, SA2A_COUNT_OF(symbols), &sa2a_ucx);
    if (missing != NULL)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "this UCX has no %s; sa2a needs 1.13 or later",
                         missing);
    sa2a_ucx_close_on_exec();
    sa2a_ucx_keep_listeners();
    sa2a_ucx_reserve_connect();
    return SA2A_OK;
}

sa2a_status_t sa2a_ucx_load(void)
{
    pthread_mutex_lock(&lock);
    sa2a_status_t status = loaded ? SA2A_OK : load();
    loaded = status == SA2A_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

bool sa2a_ucx_is_before(const char *version)
{
    return strverscmp(sa2a_ucx.ucp_get_version_string(), version) < 0;
}
