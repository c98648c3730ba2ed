/* Random schemas and batches of every layout, with nulls and offsets at every level, and a reader
 * of their values that shares no code with the library. Each buffer is an allocation of exactly its
 * size, so that a sanitizer sees any overrun. */
#ifndef TEST_ARROW_SAMPLE_H
#define TEST_ARROW_SAMPLE_H

#include <sa2a/arrow.h>

/* It draws from `choices` while they last, and then from `seed`. It owns all that it makes. */
typedef struct sample {
    uint64_t seed;
    const uint8_t *choices;
    size_t n_choices;
    void **allocations;
    size_t n_allocations;
} sample_t;

uint64_t sample_draw(sample_t *sample, uint64_t bound);

/* The first column is "key", of integers. The others are "c1" and so on, of any type. */
struct ArrowSchema *sample_schema(sample_t *sample, int n_columns);
struct ArrowArray *sample_batch(sample_t *sample, const struct ArrowSchema *schema, int64_t n_rows);

/* A table with one column, "key", which has that format and those values and no nulls. */
struct ArrowSchema *sample_key_schema(sample_t *sample, const char *format);
struct ArrowArray *sample_key_batch(sample_t *sample, const void *values, int64_t n_rows);

/* Reads all of element `i`, and returns a number that only equal values share. */
uint64_t sample_digest(const struct ArrowSchema *schema, const struct ArrowArray *array, int64_t i);

void sample_free(sample_t *sample);

#endif
