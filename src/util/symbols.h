/* Libraries that are opened at run time, so that libsa2a itself needs only libc. */
#ifndef SA2A_UTIL_SYMBOLS_H
#define SA2A_UTIL_SYMBOLS_H

#include "util/base.h"

typedef struct sa2a_symbol {
    const char *name;
    size_t offset;       /* of its pointer in the table */
    const char *version; /* NULL for the library's default */
    bool optional;       /* if the library lacks it, its pointer is NULL */
} sa2a_symbol_t;

typedef struct sa2a_library {
    const char *title; /* its name in error messages */
    const char *soname;
    const sa2a_symbol_t *symbols;
    size_t n_symbols;
    void *table; /* a struct of function pointers */
    bool loaded;
} sa2a_library_t;

/* Opens the library and fills its table, unless that has been done. It is never closed. Any thread
 * may call this, also in a forked child, and may try again after SA2A_ERR_UNSUPPORTED. */
sa2a_status_t sa2a_library_load(sa2a_library_t *library);

/* Fills `table` from an open library. Returns NULL, or the first required name that is missing. */
const char *sa2a_symbols_bind(void *handle, const sa2a_symbol_t *symbols, size_t n_symbols,
                              void *table);

#endif
