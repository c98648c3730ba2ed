#include "arrow/sample.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 3, N_PLAIN = 14, VIEW = 16, INLINE = 12, NULL_DIGEST = 99 };

/* "S" stands for a dictionary with such indices. */
static const struct type {
    const char *format;
    size_t width;
    int n_buffers, n_children;
} types[] = {
    {"l", 8, 2, 0},       {"i", 4, 2, 0},   {"s", 2, 2, 0},       {"c", 1, 2, 0},
    {"d:38,2", 16, 2, 0}, {"w:3", 3, 2, 0}, {"w:0", 0, 2, 0},     {"d:76,2,256", 32, 2, 0},
    {"n", 0, 0, 0},       {"b", 0, 2, 0},   {"z", 4, 3, 0},       {"Z", 8, 3, 0},
    {"vz", VIEW, 5, 0},   {"g", 8, 2, 0},   {"+l", 4, 2, 1},      {"+L", 8, 2, 1},
    {"+vl", 4, 3, 1},     {"+vL", 8, 3, 1}, {"+w:2", 0, 1, 1},    {"+s", 0, 1, 2},
    {"+r", 0, 0, 2},      {"S", 2, 2, 0},   {"+us:3,7", 0, 1, 2}, {"+ud:3,7", 4, 2, 2},
};

static const struct type *type_of(const struct ArrowSchema *schema)
{
    const struct type *type = types;
    while (strcmp(type->format, schema->format) != 0)
        type++;
    return type;
}

static bool is(const struct ArrowSchema *schema, const char *prefix)
{
    return strncmp(schema->format, prefix, strlen(prefix)) == 0;
}

static bool has_validity(const struct ArrowSchema *schema)
{
    return !is(schema, "n") && !is(schema, "+r") && !is(schema, "+u");
}

static uint64_t stir(uint64_t a, uint64_t b)
{
    uint64_t bits = (a ^ (a >> 29)) * UINT64_C(0x2545f4914f6cdd1d) + b + 1;
    return (bits ^ (bits >> 32)) * UINT64_C(0xd6e8feb86659fd93);
}

uint64_t sample_draw(sample_t *sample, uint64_t bound)
{
    if (sample->n_choices == 0)
        return (stir(stir(++sample->seed, 0), 0) >> 16) % bound;
    sample->n_choices--;
    return *sample->choices++ % bound;
}

static int64_t draw(sample_t *sample, int64_t bound)
{
    return (int64_t)sample_draw(sample, (uint64_t)bound);
}

static void *allocate(sample_t *sample, size_t len)
{
    size_t n = sample->n_allocations++;
    if (n % 1024 == 0) {
        void **grown = realloc(sample->allocations, (n + 1024) * sizeof(void *));
        if (grown == NULL)
            abort();
        sample->allocations = grown;
    }
    if ((sample->allocations[n] = calloc(len > 0 ? len : 1, 1)) == NULL)
        abort();
    return sample->allocations[n];
}

void sample_free(sample_t *sample)
{
    for (size_t i = 0; i < sample->n_allocations; i++)
        free(sample->allocations[i]);
    free(sample->allocations);
}

/* ---- Schemas ---- */

static void keep_schema(struct ArrowSchema *schema)
{
    (void)schema;
    abort();
}

static struct ArrowSchema *new_field(sample_t *sample, const char *format, int place,
                                     int n_children)
{
    struct ArrowSchema *field = allocate(sample, sizeof(*field));
    /* Some names are too long to lie within a field of the library's schema. */
    char *name = allocate(sample, 64);
    snprintf(name, 64, "c%0*d", place == 3 ? 45 : 1, place);
    *field = (struct ArrowSchema){.format = format,
                                  .name = place == 0 ? "key" : name,
                                  .flags = ARROW_FLAG_NULLABLE,
                                  .n_children = n_children,
                                  .children = allocate(sample, (size_t)n_children * sizeof(void *)),
                                  .release = keep_schema};
    return field;
}

static struct ArrowSchema *any_field(sample_t *sample, int place, int depth)
{
    int64_t n_types = depth < MAX_DEPTH ? sizeof(types) / sizeof(types[0]) : N_PLAIN;
    const struct type *type = &types[draw(sample, n_types)];
    struct ArrowSchema *field = new_field(sample, type->format, place, type->n_children);
    for (int i = 0; i < type->n_children; i++)
        field->children[i] = is(field, "+r") && i == 0
                                 ? new_field(sample, types[draw(sample, 3)].format, 1, 0)
                                 : any_field(sample, i + 1, depth + 1);
    if (is(field, "S")) {
        field->flags |= draw(sample, 2) * ARROW_FLAG_DICTIONARY_ORDERED;
        field->dictionary = any_field(sample, 1, depth + 1);
    }
    return field;
}

struct ArrowSchema *sample_schema(sample_t *sample, int n_columns)
{
    struct ArrowSchema *schema = new_field(sample, "+s", 0, n_columns);
    for (int i = 0; i < n_columns; i++)
        schema->children[i] = i == 0 ? new_field(sample, "l", 0, 0) : any_field(sample, i, 0);
    return schema;
}

struct ArrowSchema *sample_key_schema(sample_t *sample, const char *format)
{
    struct ArrowSchema *schema = sample_schema(sample, 1);
    schema->children[0]->format = format;
    return schema;
}

/* ---- Arrays ---- */

static void keep_array(struct ArrowArray *array)
{
    (void)array;
    abort();
}

static struct ArrowArray *new_array(sample_t *sample, int64_t n, int n_buffers, int64_t n_children)
{
    struct ArrowArray *array = allocate(sample, sizeof(*array));
    *array = (struct ArrowArray){.length = n,
                                 .n_buffers = n_buffers,
                                 .n_children = n_children,
                                 .buffers = allocate(sample, (size_t)n_buffers * sizeof(void *)),
                                 .children = allocate(sample, (size_t)n_children * sizeof(void *)),
                                 .release = keep_array};
    return array;
}

struct ArrowArray *sample_key_batch(sample_t *sample, const void *values, int64_t n_rows)
{
    struct ArrowArray *batch = new_array(sample, n_rows, 1, 1);
    batch->children[0] = new_array(sample, n_rows, 2, 0);
    batch->children[0]->buffers[1] = values;
    return batch;
}

static uint8_t *random_bytes(sample_t *sample, size_t len)
{
    uint8_t *bytes = allocate(sample, len);
    for (size_t i = 0; i < len; i++)
        bytes[i] = (uint8_t)draw(sample, 256);
    return bytes;
}

static void put(void *values, size_t width, int64_t i, int64_t value)
{
    memcpy((char *)values + (size_t)i * width, &value, width);
}

/* The tests' offsets and indices are never negative. */
static int64_t get(const void *values, size_t width, int64_t i)
{
    int64_t value = 0;
    memcpy(&value, (const char *)values + (size_t)i * width, width);
    return value;
}

/* Returns `n` numbers below `bound`. With `sum_p`, they are a running sum that grows by 1 or more
 * if it is `strict`. */
static void *numbers(sample_t *sample, size_t width, int64_t n, int64_t bound, int64_t *sum_p,
                     bool strict)
{
    void *values = allocate(sample, (size_t)n * width);
    for (int64_t i = 0; i < n; i++) {
        int64_t value = draw(sample, bound) + strict;
        put(values, width, i, sum_p != NULL ? *sum_p += value : value);
    }
    return values;
}

static void fill_views(sample_t *sample, struct ArrowArray *array, int64_t n)
{
    enum { LEN = 100 };
    static const int64_t lens[] = {LEN, LEN};
    uint8_t *views = allocate(sample, (size_t)n * VIEW);
    array->buffers[1] = views;
    array->buffers[2] = random_bytes(sample, LEN);
    array->buffers[3] = random_bytes(sample, LEN);
    array->buffers[4] = lens;
    for (uint8_t *view = views; view < views + n * VIEW; view += VIEW) {
        int64_t len = draw(sample, 30), buffer = draw(sample, 2), at = draw(sample, LEN - len + 1);
        put(view, 4, 0, len);
        memcpy(view + 4, (const char *)array->buffers[2 + buffer] + at,
               len > INLINE ? 4 : (size_t)len);
        if (len > INLINE)
            put(view, 8, 1, buffer | at << 32);
    }
}

/* Fills the buffers after the bitmap with `n` elements, and returns the length of the children. */
static int64_t fill_values(sample_t *sample, const struct ArrowSchema *schema,
                           struct ArrowArray *array, int64_t n)
{
    static const int64_t longest[] = {1, 2, 17, 33, 90};
    size_t width = type_of(schema)->width;
    int64_t sum = 0;
    if (is(schema, "z") || is(schema, "Z")) {
        int64_t bound = longest[draw(sample, 5)];
        array->buffers[1] = numbers(sample, width, n + 1, bound, &sum, bound == 1);
        array->buffers[2] = random_bytes(sample, (size_t)sum);
    } else if (is(schema, "vz")) {
        fill_views(sample, array, n);
    } else if (is(schema, "+l") || is(schema, "+L")) {
        array->buffers[1] = numbers(sample, width, n + 1, 4, &sum, false);
    } else if (is(schema, "+v")) {
        array->buffers[1] = numbers(sample, width, n, n + 1, NULL, false);
        array->buffers[2] = numbers(sample, width, n, 4, NULL, false);
        sum = n + 3;
    } else if (is(schema, "+u")) {
        uint8_t *ids = allocate(sample, (size_t)n);
        for (int64_t i = 0; i < n; i++)
            ids[i] = draw(sample, 2) ? 3 : 7;
        array->buffers[0] = ids;
        if (width > 0)
            array->buffers[1] = numbers(sample, width, n, 2, &sum, false);
        sum = width > 0 ? sum + 1 : n;
    } else if (is(schema, "S")) {
        sum = 1 + draw(sample, 40);
        array->buffers[1] = numbers(sample, width, n, sum, NULL, false);
    } else if (is(schema, "+")) {
        sum = is(schema, "+w") ? 2 * n : n;
    } else if (!is(schema, "n")) {
        array->buffers[1] =
            random_bytes(sample, is(schema, "b") ? (size_t)(n + 7) / 8 : (size_t)n * width);
    }
    return sum;
}

static struct ArrowArray *any_array(sample_t *sample, const struct ArrowSchema *schema,
                                    int64_t length, bool may_be_null)
{
    struct ArrowArray *array =
        new_array(sample, length, type_of(schema)->n_buffers, schema->n_children);
    array->offset = draw(sample, 2) * draw(sample, 12);
    int64_t n = array->offset + length, sum = 0;
    if (may_be_null && has_validity(schema) && draw(sample, 2)) {
        array->buffers[0] = random_bytes(sample, (size_t)(n + 7) / 8);
        array->null_count = -1;
    }
    int64_t inner = fill_values(sample, schema, array, n);
    for (int64_t i = 0; i < schema->n_children; i++) {
        if (is(schema, "+r") && i == 0) {
            array->children[0] = new_array(sample, n, 2, 0);
            array->children[0]->buffers[1] =
                numbers(sample, type_of(schema->children[0])->width, n, 4, &sum, true);
        } else {
            array->children[i] = any_array(sample, schema->children[i], inner, true);
        }
    }
    if (schema->dictionary != NULL)
        array->dictionary = any_array(sample, schema->dictionary, inner, true);
    return array;
}

struct ArrowArray *sample_batch(sample_t *sample, const struct ArrowSchema *schema, int64_t n_rows)
{
    return any_array(sample, schema, n_rows, false);
}

/* ---- Reading values ---- */

static uint64_t digest_bytes(const void *buffer, int64_t start, int64_t len)
{
    uint64_t digest = 0;
    for (int64_t i = start; i < start + len; i++)
        digest = stir(digest, ((const uint8_t *)buffer)[i]);
    return digest;
}

static uint64_t digest_range(const struct ArrowSchema *schema, const struct ArrowArray *array,
                             int64_t child, int64_t start, int64_t len)
{
    uint64_t digest = (uint64_t)child;
    for (int64_t i = start; i < start + len; i++)
        digest = stir(digest, sample_digest(schema->children[child], array->children[child], i));
    return digest;
}

static bool bit(const void *bits, int64_t i)
{
    return (((const uint8_t *)bits)[i / 8] >> (i % 8)) & 1;
}

static uint64_t digest_nested(const struct ArrowSchema *schema, const struct ArrowArray *array,
                              int64_t at)
{
    size_t width = type_of(schema)->width;
    int64_t start = width > 0 ? get(array->buffers[1], width, at) : at;
    if (is(schema, "+l") || is(schema, "+L"))
        return digest_range(schema, array, 0, start, get(array->buffers[1], width, at + 1) - start);
    if (is(schema, "+v"))
        return digest_range(schema, array, 0, start, get(array->buffers[2], width, at));
    if (is(schema, "+w"))
        return digest_range(schema, array, 0, 2 * at, 2);
    if (is(schema, "+u")) {
        int64_t id = get(array->buffers[0], 1, at);
        if (id != 3 && id != 7)
            abort();
        return digest_range(schema, array, id == 7, start, 1);
    }
    if (is(schema, "+r")) {
        int64_t run = 0;
        width = type_of(schema->children[0])->width;
        while (run < array->children[0]->length &&
               get(array->children[0]->buffers[1], width, run) <= at)
            run++;
        return digest_range(schema, array, 1, run, 1);
    }
    uint64_t digest = 0;
    for (int64_t i = 0; i < schema->n_children; i++)
        digest = stir(digest, digest_range(schema, array, i, at, 1));
    return digest;
}

uint64_t sample_digest(const struct ArrowSchema *schema, const struct ArrowArray *array, int64_t i)
{
    if (i < 0 || i >= array->length)
        abort();
    int64_t at = array->offset + i;
    const void **buffers = array->buffers;
    size_t width = type_of(schema)->width;
    if (is(schema, "n") || (has_validity(schema) && array->null_count != 0 && !bit(buffers[0], at)))
        return NULL_DIGEST;
    if (is(schema, "+"))
        return digest_nested(schema, array, at);
    if (is(schema, "b"))
        return bit(buffers[1], at);
    if (is(schema, "S"))
        return sample_digest(schema->dictionary, array->dictionary, get(buffers[1], width, at));
    if (is(schema, "z") || is(schema, "Z")) {
        int64_t start = get(buffers[1], width, at), end = get(buffers[1], width, at + 1);
        if (end < start)
            abort();
        return digest_bytes(buffers[2], start, end - start);
    }
    if (!is(schema, "vz"))
        return digest_bytes(buffers[1], at * (int64_t)width, (int64_t)width);
    int64_t len = get(buffers[1], 4, 4 * at);
    return len <= INLINE ? digest_bytes(buffers[1], at * VIEW + 4, len)
                         : digest_bytes(buffers[2 + get(buffers[1], 4, 4 * at + 2)],
                                        get(buffers[1], 4, 4 * at + 3), len);
}
