/* The command line of sa2a-wordcount. */
#ifndef WORDCOUNT_OPTIONS_H
#define WORDCOUNT_OPTIONS_H

#include <stddef.h>
#include <stdint.h>

typedef struct options {
    int n_ranks;           /* 0: the launcher's */
    size_t top;            /* SIZE_MAX: all */
    uint64_t memory_limit; /* 0: hold, rather than stream */
    char *const *paths;
    size_t n_paths;
} options_t;

/* Exits for --help and for bad usage. */
options_t options_parse(int argc, char **argv);

#endif
