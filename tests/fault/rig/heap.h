/* Counts and refuses allocations and mappings. The linker's --wrap sends here those of the program
 * and of the library's objects, and not those of UCX or hwloc. */
#ifndef TEST_FAULT_HEAP_H
#define TEST_FAULT_HEAP_H

#include <stdint.h>

typedef struct heap {
    int64_t n_requests; /* refused ones too */
    int64_t n_blocks;
    int64_t mapped_bytes;
} heap_t;

heap_t heap_now(void);

/* Lets `n_granted` more requests through, and refuses the next `n_refused`. */
void heap_refuse(int64_t n_granted, int64_t n_refused);

#endif
