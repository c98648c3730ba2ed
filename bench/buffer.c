#include "buffer.h"

#include "job.h"

#include <stdlib.h>

enum { PAGE_BYTES = 4096 };

char *buffer_reserve(buffer_t *buffer, size_t len)
{
    if (buffer->data != NULL && len <= buffer->capacity)
        return buffer->data;

    free(buffer->data);
    buffer->capacity = (len / PAGE_BYTES + 1) * PAGE_BYTES;
    buffer->data = aligned_alloc(PAGE_BYTES, buffer->capacity);
    if (buffer->data == NULL)
        job_fail("cannot allocate a buffer of %zu bytes", len);
    return buffer->data;
}

void buffer_free(buffer_t *buffer)
{
    free(buffer->data);
    *buffer = (buffer_t){0};
}
