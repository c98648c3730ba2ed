#include "util/symbols.h"

#include <dlfcn.h>
#include <string.h>

const char *sa2a_symbols_bind(void *library, const sa2a_symbol_t *symbols, size_t n_symbols,
                              void *pointers)
{
    for (size_t i = 0; i < n_symbols; i++) {
        void *function = dlsym(library, symbols[i].name);
        if (function == NULL)
            return symbols[i].name;
        memcpy((char *)pointers + symbols[i].offset, &function, sizeof(function));
    }
    return NULL;
}
