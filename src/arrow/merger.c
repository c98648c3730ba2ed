#include "arrow/merger.h"

#include <stdlib.h>

enum { VALIDITY, VALUES, DATA, N_BUFFERS };

typedef struct sa2a_merged_array {
    struct ArrowArray array;
    const void *buffers[N_BUFFERS + 1]; /* a view array's last points to `data_len` */
    uint8_t *bytes[N_BUFFERS];
    size_t lens[N_BUFFERS], capacities[N_BUFFERS];
    int64_t data_len;
} merged_t;

/* The elements of one array that are being appended. `at` counts from the start of its buffers. */
typedef struct range {
    const sa2a_field_t *field;
    const struct ArrowArray *array;
    int64_t at, n;
} range_t;

bool sa2a_merger_accepts(const sa2a_field_t *field)
{
    for (uint32_t i = 0; i < field->n_children; i++) {
        if (!sa2a_merger_accepts(&field->children[i]))
            return false;
    }
    return field->layout != SA2A_LAYOUT_DICTIONARY && field->layout != SA2A_LAYOUT_RUNS &&
           field->layout != SA2A_LAYOUT_LIST_VIEW && field->child_of_type == NULL;
}

/* ---- Buffers ---- */

/* Makes a buffer `len` bytes long, which is no less than it was. Returns it, or NULL. */
static uint8_t *extend(sa2a_merger_t *merger, merged_t *to, int which, size_t len)
{
    if (len >= to->capacities[which]) {
        uint8_t *grown = realloc(to->bytes[which], 2 * len + 1);
        if (grown == NULL)
            return NULL;
        to->buffers[which] = to->bytes[which] = grown;
        to->capacities[which] = 2 * len + 1;
    }
    merger->bytes += len - to->lens[which];
    to->lens[which] = len;
    return to->bytes[which];
}

static bool append_bytes(sa2a_merger_t *merger, merged_t *to, int which, const void *from,
                         size_t start, size_t len)
{
    size_t end = to->lens[which];
    uint8_t *bytes = extend(merger, to, which, end + len);
    if (bytes != NULL && len > 0)
        memcpy(bytes + end, (const uint8_t *)from + start, len);
    return bytes != NULL;
}

/* New bytes start with all their bits set, which is also what NULL for `from` means. */
static bool append_bits(sa2a_merger_t *merger, merged_t *to, int which, const uint8_t *from,
                        range_t range)
{
    size_t old = to->lens[which], len = (size_t)(to->array.length + range.n + 7) / 8;
    uint8_t *bits = extend(merger, to, which, len);
    if (bits == NULL)
        return false;
    memset(bits + old, UINT8_MAX, len - old);
    for (int64_t i = 0, at = to->array.length; from != NULL && i < range.n; i++, at++)
        bits[at / 8] ^= (uint8_t)(!sa2a_bit(from, range.at + i) << at % 8);
    return true;
}

/* ---- Each layout ---- */

static sa2a_status_t appended(bool had_memory)
{
    return had_memory ? SA2A_OK : SA2A_FAIL_NO_MEMORY("merging batches");
}

/* Appends offsets that go on from `base`, and gives the span of the originals. */
static sa2a_status_t append_offsets(sa2a_merger_t *merger, merged_t *to, range_t range,
                                    int64_t base, int64_t *start_p, int64_t *len_p)
{
    size_t width = range.field->width, first = (size_t)to->array.length;
    uint8_t *offsets = extend(merger, to, VALUES, (first + (size_t)range.n + 1) * width);
    if (offsets == NULL)
        return appended(false);
    int64_t start = sa2a_load(range.array->buffers[VALUES], width, range.at), end = start;
    for (int64_t i = 0; i <= range.n; i++) {
        int64_t next = sa2a_load(range.array->buffers[VALUES], width, range.at + i);
        if (next < end || start < 0)
            return SA2A_FAIL_OUT_OF_BOUNDS(range.field);
        if (next - start > INT32_MAX - base)
            return SA2A_FAIL_TOO_MUCH(range.field);
        end = next;
        sa2a_store(offsets, width, first + (size_t)i, base + (end - start));
    }
    *start_p = start;
    *len_p = end - start;
    return SA2A_OK;
}

static sa2a_status_t append_strings(sa2a_merger_t *merger, merged_t *to, range_t range)
{
    int64_t start = 0, len = 0;
    sa2a_status_t status = append_offsets(merger, to, range, (int64_t)to->lens[DATA], &start, &len);
    if (status != SA2A_OK)
        return status;
    const void *data = range.array->buffers[DATA];
    if (len > 0 && data == NULL)
        return SA2A_FAIL_OUT_OF_BOUNDS(range.field);
    return appended(append_bytes(merger, to, DATA, data, (size_t)start, (size_t)len));
}

static sa2a_status_t append_views(sa2a_merger_t *merger, merged_t *to, range_t range)
{
    const void **buffers = range.array->buffers;
    for (int64_t at = range.at; at < range.at + range.n; at++) {
        sa2a_view_t view = {0};
        if (sa2a_is_valid(sa2a_array_validity(range.field, range.array), at))
            view = sa2a_view_load(buffers[VALUES], at);
        if (!sa2a_view_is_sound(range.array, view))
            return SA2A_FAIL_OUT_OF_BOUNDS(range.field);
        if (view.len > INT32_MAX - to->data_len)
            return SA2A_FAIL_TOO_MUCH(range.field);
        if (view.len > SA2A_VIEW_INLINE) {
            if (!append_bytes(merger, to, DATA, buffers[DATA + view.buffer], (size_t)view.offset,
                              (size_t)view.len))
                return appended(false);
            view.buffer = 0;
            view.offset = (int32_t)to->data_len;
            to->data_len += view.len;
        }
        if (!append_bytes(merger, to, VALUES, &view, 0, sizeof(view)))
            return appended(false);
    }
    return SA2A_OK;
}

static sa2a_status_t append(sa2a_merger_t *merger, range_t range);

static sa2a_status_t append_children(sa2a_merger_t *merger, merged_t *to, range_t range)
{
    const sa2a_field_t *field = range.field;
    int64_t items = field->layout == SA2A_LAYOUT_FIXED_LIST ? field->width : 1;
    int64_t start = range.at * items, n = range.n * items;
    sa2a_status_t status = SA2A_OK;
    if (field->layout == SA2A_LAYOUT_LIST)
        status = append_offsets(merger, to, range, to->array.children[0]->length, &start, &n);
    for (uint32_t i = 0; i < field->n_children && status == SA2A_OK; i++) {
        const struct ArrowArray *child = range.array->children[i];
        status =
            n > child->length - start
                ? SA2A_FAIL_OUT_OF_BOUNDS(field)
                : append(merger, (range_t){&field->children[i], child, child->offset + start, n});
    }
    return status;
}

static sa2a_status_t append_values(sa2a_merger_t *merger, merged_t *to, range_t range)
{
    size_t width = range.field->width;
    switch (range.field->layout) {
    case SA2A_LAYOUT_BITS:
        return appended(append_bits(merger, to, VALUES, range.array->buffers[VALUES], range));
    case SA2A_LAYOUT_FIXED:
        return appended(append_bytes(merger, to, VALUES, range.array->buffers[VALUES],
                                     (size_t)range.at * width, (size_t)range.n * width));
    case SA2A_LAYOUT_BYTES:
        return append_strings(merger, to, range);
    case SA2A_LAYOUT_VIEW:
        return append_views(merger, to, range);
    default:
        return append_children(merger, to, range);
    }
}

static sa2a_status_t append(sa2a_merger_t *merger, range_t range)
{
    merged_t *to = &merger->arrays[range.field->index];
    const uint8_t *validity = sa2a_array_validity(range.field, range.array);
    if (range.n == 0)
        return SA2A_OK;
    if (validity != NULL || to->array.null_count != 0) {
        to->array.null_count = range.field->parent != NULL ? -1 : 0;
        if (!append_bits(merger, to, VALIDITY, validity, range))
            return appended(false);
    }
    sa2a_status_t status = append_values(merger, to, range);
    to->array.length += range.n;
    return status;
}

/* ---- The merger ---- */

/* The merger frees its arrays itself. A batch with no callback would count as released. */
static void release_nothing(struct ArrowArray *array)
{
    (void)array;
}

/* Makes empty arrays for a field and those within it. Returns the pointers that it has not used. */
static struct ArrowArray **link_arrays(merged_t *arrays, const sa2a_field_t *field,
                                       struct ArrowArray **pointers)
{
    merged_t *merged = &arrays[field->index];
    merged->buffers[N_BUFFERS] = &merged->data_len;
    merged->array = (struct ArrowArray){.n_buffers = sa2a_field_n_buffers(field) +
                                                     (field->layout == SA2A_LAYOUT_VIEW),
                                        .n_children = field->n_children,
                                        .buffers = merged->buffers,
                                        .children = pointers,
                                        .release = release_nothing};
    pointers += field->n_children;
    for (uint32_t i = 0; i < field->n_children; i++) {
        merged->array.children[i] = &arrays[field->children[i].index].array;
        pointers = link_arrays(arrays, &field->children[i], pointers);
    }
    return pointers;
}

sa2a_status_t sa2a_merger_append(sa2a_merger_t *merger, const sa2a_schema_t *schema,
                                 const struct ArrowArray *batch)
{
    if (merger->arrays == NULL) {
        if ((merger->arrays = calloc(schema->n_fields, sizeof(merged_t) + sizeof(void *))) == NULL)
            return appended(false);
        merger->n_arrays = schema->n_fields;
        link_arrays(merger->arrays, &schema->root,
                    (struct ArrowArray **)(merger->arrays + schema->n_fields));
    }
    return append(merger, (range_t){&schema->root, batch, batch->offset, batch->length});
}

const struct ArrowArray *sa2a_merger_batch(const sa2a_merger_t *merger)
{
    return merger->arrays != NULL ? &merger->arrays[0].array : NULL;
}

void sa2a_merger_clear(sa2a_merger_t *merger)
{
    for (uint32_t i = 0; i < merger->n_arrays; i++) {
        for (int which = 0; which < N_BUFFERS; which++)
            free(merger->arrays[i].bytes[which]);
    }
    free(merger->arrays);
    *merger = (sa2a_merger_t){NULL};
}
