/* The command line of sa2a-spmv. */
#ifndef SPMV_OPTIONS_H
#define SPMV_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct options {
    int n_ranks; /* 0: the launcher's */
    uint64_t iterations;
    bool json;
    const char *path;
} options_t;

/* Exits for --help and for bad usage. */
options_t options_parse(int argc, char **argv);

#endif
