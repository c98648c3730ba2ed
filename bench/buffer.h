/* Memory for messages, reused from round to round. */
#ifndef BENCH_BUFFER_H
#define BENCH_BUFFER_H

#include <stddef.h>

/* Zeroed, it is empty. */
typedef struct buffer {
    char *data;
    size_t capacity;
} buffer_t;

/* Returns room for `len` bytes, aligned to a page, or fails the job. Growing drops the contents.
 * New pages are left untouched, so that a first round pays for them as it does for sa2a's. */
char *buffer_reserve(buffer_t *buffer, size_t len) __attribute__((returns_nonnull));

void buffer_free(buffer_t *buffer);

#endif
