/* What this process really holds, shared mappings included, as the kernel counts it. */
#ifndef TEST_RESIDENT_H
#define TEST_RESIDENT_H

#include <stdbool.h>
#include <stddef.h>

/* Sanitizers keep shadow memory and freed blocks, which drown the library's share. */
#ifdef TEST_SANITIZED
#define RESIDENT_IS_MEANINGFUL false
#else
#define RESIDENT_IS_MEANINGFUL true
#endif

size_t resident_bytes(void);
size_t resident_bytes_peak(void);
size_t resident_anonymous_bytes(void);

#endif
