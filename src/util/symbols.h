/* Fills a struct of function pointers from a library that was opened at run time. */
#ifndef SA2A_UTIL_SYMBOLS_H
#define SA2A_UTIL_SYMBOLS_H

#include "util/base.h"

typedef struct sa2a_symbol {
    const char *name;
    size_t offset; /* of its pointer in the struct */
} sa2a_symbol_t;

/* Returns NULL, or the name at which it stopped because the library lacks it. */
const char *sa2a_symbols_bind(void *library, const sa2a_symbol_t *symbols, size_t n_symbols,
                              void *pointers);

#endif
