/* Users store data by partition, so nothing here may ever change a hash. docs/tables.md defines it.
 *
 * Each value becomes a word, and a row's words are mixed. The word of a number is its exact value
 * modulo a prime, where dividing is multiplying by an inverse. So equal numbers have equal words
 * whatever their width, scale or unit, and whether they are integers, decimals or floats. */
#include "arrow/keys.h"

#include "arrow/kernels.h"

#include <inttypes.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(XXH_VERSION_NUMBER >= 800, "XXH3 gave other hashes before xxHash 0.8");

#define PRIME ((uint64_t)SA2A_HASH_PRIME)
#define WORD_NULL (PRIME + 1)
#define WORD_NAN (PRIME + 2)
#define WORD_INFINITY (PRIME + 3)
#define WORD_MINUS_INFINITY (PRIME + 4)

/* This many words and hashes stay in the first cache. */
enum { STEP = 512, HASHES = 2048, MEMO_SLOTS = 256 };

typedef struct column_key {
    uint32_t column;
    uint64_t unit; /* the residue of a stored 1 */
} column_key_t;

struct sa2a_keys {
    const sa2a_field_t *columns;
    const sa2a_kernels_t *kernels;
    bool are_ids;
    size_t n;
    column_key_t keys[];
};

/* ---- Numbers ---- */

static uint64_t reduce(uint64_t value)
{
    return sa2a_residue((int64_t)((value & PRIME) + (value >> 61)));
}

static uint64_t multiply(uint64_t a, uint64_t b)
{
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return reduce(((uint64_t)product & PRIME) + (uint64_t)(product >> 61));
}

static uint64_t power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent > 0; exponent /= 2, base = multiply(base, base)) {
        if (exponent % 2 == 1)
            result = multiply(result, base);
    }
    return result;
}

static uint64_t unit_of(const sa2a_field_t *field)
{
    if (field->meaning == SA2A_MEANS_DAYS)
        return 24 * 60 * 60;
    /* By Fermat's little theorem, exponents count modulo PRIME - 1. */
    return power(10, (uint64_t)((field->scale > 0 ? SA2A_HASH_PRIME - 1 : 0) - field->scale));
}

static uint64_t float_word(uint64_t bits, size_t width)
{
    unsigned n_fraction = width == 8 ? 52 : width == 4 ? 23 : 10;
    int64_t top = (INT64_C(1) << (8 * width - 1 - n_fraction)) - 1;
    int64_t exponent = (int64_t)(bits >> n_fraction) & top;
    uint64_t significand = bits & ((UINT64_C(1) << n_fraction) - 1);
    bool negative = (bits >> (8 * width - 1)) & 1;
    if (exponent == top)
        return significand != 0 ? WORD_NAN : negative ? WORD_MINUS_INFINITY : WORD_INFINITY;

    if (exponent != 0)
        significand |= UINT64_C(1) << n_fraction;
    /* Powers of two repeat after 61. */
    int64_t shift = ((exponent != 0 ? exponent : 1) - top / 2 - n_fraction) % 61;
    uint64_t word = multiply(significand, UINT64_C(1) << (shift < 0 ? shift + 61 : shift));
    return negative && word != 0 ? PRIME - word : word;
}

/* 2^64 is 8 modulo the prime, and only the highest limb has a sign. */
static uint64_t wide_word(const uint8_t *value, size_t width)
{
    int64_t limb = (int64_t)width / 8 - 1;
    uint64_t word = sa2a_residue(sa2a_load(value, 8, limb));
    while (limb-- > 0)
        word = reduce(reduce(word * 8) + reduce((uint64_t)sa2a_load(value, 8, limb)));
    return word;
}

/* The three kinds hold months; days and milliseconds; or months, days and nanoseconds. */
static uint64_t interval_word(const uint8_t *value, size_t width, uint64_t unit)
{
    int64_t months = width == 8 ? 0 : sa2a_load(value, 4, 0);
    int64_t days = width == 4 ? 0 : sa2a_load(value, 4, width == 16);
    int64_t ticks = width == 4 ? 0 : sa2a_load(value, width / 2, 1);
    uint64_t word = sa2a_mix(sa2a_mix(0, sa2a_residue(months)), sa2a_residue(days));
    return sa2a_mix(word, multiply(sa2a_residue(ticks), unit));
}

/* ---- Values ---- */

static uint64_t bytes_word(const void *buffer, int64_t start, int64_t len)
{
    return XXH3_64bits(len > 0 ? (const char *)buffer + start : "", (size_t)len);
}

static uint64_t fixed_word(const sa2a_field_t *field, uint64_t unit, const void *values, int64_t at)
{
    if (field->meaning == SA2A_MEANS_OTHER)
        return bytes_word(values, at * field->width, field->width);
    const uint8_t *value = (const uint8_t *)values + at * field->width;
    if (field->meaning == SA2A_MEANS_INTERVAL)
        return interval_word(value, field->width, unit);
    if (field->width > 8)
        return multiply(wide_word(value, field->width), unit);

    int64_t bits = sa2a_field_load(field, value, 0);
    if (field->meaning == SA2A_MEANS_FLOAT)
        return float_word((uint64_t)bits, field->width);
    if (field->meaning == SA2A_MEANS_UNSIGNED)
        return reduce((uint64_t)bits);
    return multiply(sa2a_residue(bits), unit);
}

/* One key column of a batch, with the words that its dictionary or its runs gave lately. */
typedef struct hasher {
    const sa2a_field_t *field;
    const struct ArrowArray *array;
    uint64_t unit;
    bool malformed;
    struct {
        int64_t position; /* from 1, so that 0 is a free slot */
        uint64_t word;
    } memo[MEMO_SLOTS];
} hasher_t;

static uint64_t word_at(hasher_t *hasher, const sa2a_field_t *field, const struct ArrowArray *array,
                        int64_t at);

static uint64_t encoded_word(hasher_t *hasher, const sa2a_field_t *field,
                             const struct ArrowArray *array, int64_t index)
{
    uint32_t last = field->n_children - 1;
    const struct ArrowArray *values = sa2a_array_child(array, last);
    if (index < 0 || index >= values->length) {
        hasher->malformed = true;
        return 0;
    }
    if (field != hasher->field)
        return word_at(hasher, &field->children[last], values, values->offset + index);

    size_t slot = (size_t)index % MEMO_SLOTS;
    if (hasher->memo[slot].position != index + 1) {
        hasher->memo[slot].position = index + 1;
        hasher->memo[slot].word =
            word_at(hasher, &field->children[last], values, values->offset + index);
    }
    return hasher->memo[slot].word;
}

/* `at` counts from the start of the buffers, and so includes the array's offset. */
static uint64_t word_at(hasher_t *hasher, const sa2a_field_t *field, const struct ArrowArray *array,
                        int64_t at)
{
    if (field->layout == SA2A_LAYOUT_NULL || !sa2a_is_valid(sa2a_array_validity(field, array), at))
        return WORD_NULL;
    if (field->layout == SA2A_LAYOUT_RUNS)
        return encoded_word(hasher, field, array, sa2a_array_find_run(field, array, at));

    const void *values = array->buffers[1];
    if (field->layout == SA2A_LAYOUT_BYTES) {
        int64_t start = sa2a_load(values, field->width, at);
        int64_t end = sa2a_load(values, field->width, at + 1);
        hasher->malformed |= start < 0 || end < start || (end > start && array->buffers[2] == NULL);
        return hasher->malformed ? 0 : bytes_word(array->buffers[2], start, end - start);
    }
    if (field->layout == SA2A_LAYOUT_VIEW) {
        sa2a_view_t view = sa2a_view_load(values, at);
        hasher->malformed |= !sa2a_view_is_sound(array, view);
        if (hasher->malformed)
            return 0;
        return view.len <= SA2A_VIEW_INLINE
                   ? bytes_word(&view, offsetof(sa2a_view_t, prefix), view.len)
                   : bytes_word(array->buffers[2 + view.buffer], view.offset, view.len);
    }
    if (field->layout == SA2A_LAYOUT_DICTIONARY)
        return encoded_word(hasher, field, array, sa2a_field_load(field, values, at));
    if (field->layout == SA2A_LAYOUT_BITS)
        return sa2a_bit(values, at);
    return fixed_word(field, hasher->unit, values, at);
}

static bool is_signed_word(const sa2a_field_t *field)
{
    return field->layout == SA2A_LAYOUT_FIXED && field->width <= 8 &&
           (field->meaning == SA2A_MEANS_SIGNED || field->meaning == SA2A_MEANS_SCALED ||
            field->meaning == SA2A_MEANS_DAYS);
}

static void fill_words(hasher_t *hasher, const sa2a_kernels_t *kernels, int64_t at, size_t n,
                       uint64_t *words)
{
    const sa2a_field_t *field = hasher->field;
    if (!is_signed_word(field)) {
        for (size_t i = 0; i < n; i++)
            words[i] = word_at(hasher, field, hasher->array, at + (int64_t)i);
        return;
    }
    const uint8_t *values = hasher->array->buffers[1];
    for (size_t i = 0; i < n * field->width; i += SA2A_CACHE_LINE_BYTES)
        __builtin_prefetch(values + at * field->width + i + SA2A_PREFETCH_BYTES, 0, 2);
    kernels->residues(values + at * field->width, field->width, n, words);
    for (size_t i = 0; hasher->unit != 1 && i < n; i++)
        words[i] = multiply(words[i], hasher->unit);
    const uint8_t *validity = sa2a_array_validity(field, hasher->array);
    for (size_t i = 0; validity != NULL && i < n; i++)
        words[i] = sa2a_bit(validity, at + (int64_t)i) ? words[i] : WORD_NULL;
}

/* ---- Rows ---- */

sa2a_status_t sa2a_keys_hash(const sa2a_keys_t *keys, const struct ArrowArray *batch, int64_t first,
                             size_t n, uint64_t *hashes)
{
    assert(!keys->are_ids);
    memset(hashes, 0, n * sizeof(*hashes));
    for (const column_key_t *key = keys->keys; key < keys->keys + keys->n; key++) {
        hasher_t hasher = {&keys->columns[key->column], batch->children[key->column], key->unit};
        int64_t at = hasher.array->offset + batch->offset + first;
        for (size_t done = 0; done < n; done += STEP) {
            uint64_t words[STEP];
            size_t count = n - done < STEP ? n - done : STEP;
            fill_words(&hasher, keys->kernels, at + (int64_t)done, count, words);
            keys->kernels->mix(words, count, hashes + done);
        }
        if (hasher.malformed)
            return SA2A_FAIL_OUT_OF_BOUNDS(hasher.field);
    }
    return SA2A_OK;
}

static sa2a_status_t read_ids(const sa2a_keys_t *keys, const struct ArrowArray *batch,
                              int64_t first, size_t n, uint32_t n_partitions, uint32_t *partitions)
{
    const sa2a_field_t *field = &keys->columns[keys->keys[0].column];
    const struct ArrowArray *array = batch->children[keys->keys[0].column];
    const uint8_t *validity = sa2a_array_validity(field, array);

    for (int64_t row = first; row < first + (int64_t)n; row++) {
        int64_t at = array->offset + batch->offset + row;
        int64_t id = sa2a_field_load(field, array->buffers[1], at);
        if (!sa2a_is_valid(validity, at) || id < 0 || id >= n_partitions)
            return SA2A_FAIL_FIELD(SA2A_ERR_INVALID, -1, field,
                                   "has no partition id from 0 to %" PRIu32 " in row %" PRId64,
                                   n_partitions - 1, row);
        partitions[row - first] = (uint32_t)id;
    }
    return SA2A_OK;
}

sa2a_status_t sa2a_keys_place(const sa2a_keys_t *keys, const struct ArrowArray *batch,
                              int64_t first, size_t n, uint32_t n_partitions, uint32_t *partitions)
{
    if (keys->are_ids)
        return read_ids(keys, batch, first, n, n_partitions, partitions);

    for (size_t done = 0; done < n; done += HASHES) {
        uint64_t hashes[HASHES];
        size_t count = n - done < HASHES ? n - done : HASHES;
        sa2a_status_t status = sa2a_keys_hash(keys, batch, first + (int64_t)done, count, hashes);
        if (status != SA2A_OK)
            return status;
        for (size_t i = 0; i < count; i++)
            partitions[done + i] = sa2a_arrow_partition_of(hashes[i], n_partitions);
    }
    return SA2A_OK;
}

static sa2a_status_t find_key(const sa2a_schema_t *schema, const char *name, bool is_id,
                              column_key_t *key)
{
    sa2a_status_t status = sa2a_schema_find(schema, name, &key->column);
    if (status != SA2A_OK)
        return status;
    const sa2a_field_t *column = &schema->root.children[key->column], *field = column;
    if (is_id && (field->layout != SA2A_LAYOUT_FIXED || field->meaning > SA2A_MEANS_UNSIGNED))
        return SA2A_FAIL_FIELD(SA2A_ERR_INVALID, -1, column,
                               "cannot hold partition ids, since it is not of plain integers");

    while (field->layout == SA2A_LAYOUT_DICTIONARY || field->layout == SA2A_LAYOUT_RUNS)
        field = &field->children[field->n_children - 1];
    if (field->format[0] == '+')
        return SA2A_FAIL_FIELD(SA2A_ERR_UNSUPPORTED, -1, column,
                               "cannot be a key: its nested type '%s' has no hash", field->format);
    key->unit = unit_of(field);
    return SA2A_OK;
}

sa2a_status_t sa2a_keys_create(const sa2a_schema_t *schema, const char *const *names, size_t n,
                               bool are_ids, sa2a_keys_t **keys_p)
{
    if (names == NULL || n == 0 || n > UINT16_MAX)
        return SA2A_FAIL(SA2A_ERR_INVALID, "name from 1 to %d key columns", UINT16_MAX);
    sa2a_keys_t *keys = malloc(sizeof(*keys) + n * sizeof(column_key_t));
    if (keys == NULL)
        return SA2A_FAIL_NO_MEMORY("the keys of a table");
    *keys = (sa2a_keys_t){schema->root.children, sa2a_kernels(0), are_ids, n};

    for (size_t i = 0; i < n; i++) {
        sa2a_status_t status = find_key(schema, names[i], are_ids, &keys->keys[i]);
        if (status != SA2A_OK) {
            free(keys);
            return status;
        }
    }
    *keys_p = keys;
    return SA2A_OK;
}

sa2a_status_t sa2a_arrow_hash(const struct ArrowSchema *schema, const struct ArrowArray *batch,
                              const char *const *keys, size_t n_keys, uint64_t *hashes)
{
    sa2a_schema_t *own = NULL;
    sa2a_keys_t *found = NULL;
    sa2a_status_t status = sa2a_schema_import(schema, &own);
    if (status == SA2A_OK)
        status = sa2a_keys_create(own, keys, n_keys, false, &found);
    if (status == SA2A_OK)
        status = sa2a_schema_check(own, batch);
    if (status == SA2A_OK && batch->length > 0)
        status = hashes != NULL ? sa2a_keys_hash(found, batch, 0, (size_t)batch->length, hashes)
                                : SA2A_FAIL(SA2A_ERR_INVALID, "hashes must not be NULL");
    free(found);
    sa2a_schema_unref(own);
    return status;
}
