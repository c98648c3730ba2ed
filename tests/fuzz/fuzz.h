/* What the fuzz targets share. Each is linked with libFuzzer, or with replay.c in its place. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "util/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Unlike assert(), it stays in a release build. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline _Noreturn void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: %s does not hold; the last error is: %s\n", file, line, condition,
            sa2a_last_error()->text);
    abort();
}

/* The part of an input that is still unread. Past its end, it reads as zeroes. */
typedef struct input {
    const uint8_t *data;
    size_t size;
} input_t;

static inline void input_read(input_t *input, void *to, size_t len)
{
    size_t present = sa2a_min(len, input->size);
    if (present > 0)
        memcpy(to, input->data, present);
    if (present < len)
        memset((uint8_t *)to + present, 0, len - present);
    input->data += present;
    input->size -= present;
}

static inline uint8_t input_u8(input_t *input)
{
    uint8_t value;
    input_read(input, &value, sizeof(value));
    return value;
}

static inline uint16_t input_u16(input_t *input)
{
    uint16_t value;
    input_read(input, &value, sizeof(value));
    return value;
}

/* Gives the next bytes in an allocation of exactly their size, so that any overrun is seen. */
static inline uint8_t *input_isolate(input_t *input, size_t len)
{
    void *bytes = NULL;
    REQUIRE(posix_memalign(&bytes, SA2A_MAX_ALIGNMENT, len) == 0);
    input_read(input, bytes, len);
    return bytes;
}

#endif
