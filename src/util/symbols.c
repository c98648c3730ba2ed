#include "util/symbols.h"

#include "util/error.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The thread that holds the lock does not exist in a child, which then repeats its loading. */
static void reset_lock(void)
{
    pthread_mutex_init(&lock, NULL);
}

static void reset_lock_after_forks(void)
{
    pthread_atfork(NULL, NULL, reset_lock);
}

const char *sa2a_symbols_bind(void *handle, const sa2a_symbol_t *symbols, size_t n_symbols,
                              void *table)
{
    for (const sa2a_symbol_t *symbol = symbols; symbol < symbols + n_symbols; symbol++) {
        void *function = symbol->version != NULL ? dlvsym(handle, symbol->name, symbol->version)
                                                 : dlsym(handle, symbol->name);
        if (function == NULL && !symbol->optional)
            return symbol->name;
        memcpy((char *)table + symbol->offset, &function, sizeof(function));
    }
    return NULL;
}

static sa2a_status_t load(const sa2a_library_t *library)
{
    void *handle = dlopen(library->soname, RTLD_NOW | RTLD_LOCAL);
    if (handle == NULL)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                         "there is no %s: %s; install it, or add its folder to LD_LIBRARY_PATH",
                         library->title, dlerror());
    const char *missing =
        sa2a_symbols_bind(handle, library->symbols, library->n_symbols, library->table);
    if (missing != NULL)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "the %s is too old: %s has no %s", library->title,
                         library->soname, missing);
    return SA2A_OK;
}

sa2a_status_t sa2a_library_load(sa2a_library_t *library)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, reset_lock_after_forks);
    pthread_mutex_lock(&lock);
    sa2a_status_t status = library->loaded ? SA2A_OK : load(library);
    library->loaded = status == SA2A_OK;
    pthread_mutex_unlock(&lock);
    return status;
}
