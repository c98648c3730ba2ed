/* A schema is the library's own copy of an ArrowSchema, parsed into a tree of fields. */
#ifndef SA2A_ARROW_SCHEMA_H
#define SA2A_ARROW_SCHEMA_H

#include <assert.h>
#include <sa2a/arrow.h>
#include <stdatomic.h>
#include <string.h>

#define SA2A_ALWAYS_INLINE inline __attribute__((always_inline))
#define SA2A_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* These have `status` as their value, in a way that static analysis sees. */
#define SA2A_FAIL_PEER(status, peer, ...) (sa2a_set_last_error(status, peer, __VA_ARGS__), (status))
#define SA2A_FAIL(status, ...) SA2A_FAIL_PEER(status, -1, __VA_ARGS__)
#define SA2A_FAIL_NO_MEMORY(what) SA2A_FAIL(SA2A_ERR_NO_MEMORY, "no memory for %s", what)

/* Arrow's physical layouts. Those from SA2A_LAYOUT_BITS on begin with a validity bitmap. */
typedef enum sa2a_layout {
    SA2A_LAYOUT_NULL,
    SA2A_LAYOUT_RUNS,
    SA2A_LAYOUT_SPARSE_UNION,
    SA2A_LAYOUT_DENSE_UNION,
    SA2A_LAYOUT_BITS,
    SA2A_LAYOUT_FIXED,
    SA2A_LAYOUT_BYTES,
    SA2A_LAYOUT_VIEW,
    SA2A_LAYOUT_LIST,
    SA2A_LAYOUT_LIST_VIEW,
    SA2A_LAYOUT_FIXED_LIST,
    SA2A_LAYOUT_STRUCT,
    SA2A_LAYOUT_DICTIONARY
} sa2a_layout_t;

/* What a value of fixed width means. Only the first two can be indices or partition ids. */
typedef enum sa2a_meaning {
    SA2A_MEANS_SIGNED,
    SA2A_MEANS_UNSIGNED,
    SA2A_MEANS_SCALED, /* a signed integer times 10^-scale: a decimal, or a time in seconds */
    SA2A_MEANS_DAYS,
    SA2A_MEANS_FLOAT,
    SA2A_MEANS_INTERVAL,
    SA2A_MEANS_OTHER
} sa2a_meaning_t;

enum { SA2A_UNION_TYPES = 128, SA2A_VIEW_INLINE = 12 };

typedef struct sa2a_field {
    sa2a_layout_t layout;
    sa2a_meaning_t meaning;
    uint32_t width; /* the bytes of a value, an offset or an index, or the items of a fixed list */
    int32_t scale;
    uint32_t index;       /* its place in a depth-first walk of the schema */
    uint32_t fingerprint; /* of what must be the same on every rank, its children aside */
    struct sa2a_field *parent;
    struct sa2a_field *children; /* a dictionary's values count as its one child */
    uint32_t n_children;
    uint8_t *child_of_type; /* for each byte as a union's type id; UINT8_MAX where it is none */
    char *format, *name, *metadata;
    int64_t flags;
    char short_texts[48]; /* holds the format and the name, if they fit */
} sa2a_field_t;

typedef struct sa2a_schema {
    atomic_size_t refs;
    uint32_t n_fields; /* at all depths, with the root */
    sa2a_field_t root;
} sa2a_schema_t;

/* An element of a string view or binary view array. Up to 12 bytes lie in the view itself. */
typedef struct sa2a_view {
    int32_t len;
    uint8_t prefix[4];
    int32_t buffer, offset;
} sa2a_view_t;

sa2a_status_t sa2a_schema_import(const struct ArrowSchema *from, sa2a_schema_t **schema_p);
sa2a_status_t sa2a_schema_export(sa2a_schema_t *schema, struct ArrowSchema *to);
sa2a_schema_t *sa2a_schema_ref(sa2a_schema_t *schema);
void sa2a_schema_unref(sa2a_schema_t *schema);

/* Finds the one column that has this name. */
sa2a_status_t sa2a_schema_find(const sa2a_schema_t *schema, const char *name, uint32_t *column_p);

/* SA2A_ERR_MISMATCH names the first column in which the two differ. */
sa2a_status_t sa2a_schema_compare(const sa2a_schema_t *own, const sa2a_schema_t *other);

/* Returns a fingerprint of a field and of all those within it. */
uint32_t sa2a_field_fingerprint(const sa2a_field_t *field);

/* Checks that a record batch has the buffers, the children and the lengths that `schema` needs. */
sa2a_status_t sa2a_schema_check(const sa2a_schema_t *schema, const struct ArrowArray *batch);

/* Like SA2A_FAIL_PEER, with the field's name before the text: "column 'a.b' ...". */
#define SA2A_FAIL_FIELD(status, peer, field, ...) \
    (sa2a_field_raise(status, peer, field, __VA_ARGS__), (status))
__attribute__((cold, format(printf, 4, 5))) void sa2a_field_raise(sa2a_status_t status, int peer,
                                                                  const sa2a_field_t *field,
                                                                  const char *format, ...);

#define SA2A_FAIL_OUT_OF_BOUNDS(field) \
    SA2A_FAIL_FIELD(SA2A_ERR_INVALID, -1, field, "has an offset or an index that is out of bounds")
#define SA2A_FAIL_TOO_MUCH(field)              \
    SA2A_FAIL_FIELD(SA2A_ERR_LIMIT, -1, field, \
                    "has too many elements or bytes for one batch; insert fewer rows")

/* The number of buffers that its arrays have. A view's have one more for each block of data. */
int64_t sa2a_field_n_buffers(const sa2a_field_t *field);

static inline struct ArrowArray *sa2a_array_child(const struct ArrowArray *array, uint32_t i)
{
    return array->dictionary != NULL ? array->dictionary : array->children[i];
}

/* Returns the validity bitmap, or NULL if the array has no nulls of its own. */
static inline const uint8_t *sa2a_array_validity(const sa2a_field_t *field,
                                                 const struct ArrowArray *array)
{
    return field->layout >= SA2A_LAYOUT_BITS && array->null_count != 0 ? array->buffers[0] : NULL;
}

static inline bool sa2a_bit(const uint8_t *bits, int64_t i)
{
    return (bits[i >> 3] >> (i & 7)) & 1;
}

static inline bool sa2a_is_valid(const uint8_t *validity, int64_t i)
{
    return validity == NULL || sa2a_bit(validity, i);
}

/* Reads element `i` of signed integers of `width` bytes. Arrow does not promise alignment. */
static SA2A_ALWAYS_INLINE int64_t sa2a_load(const void *values, size_t width, int64_t i)
{
    typedef int16_t __attribute__((aligned(1), may_alias)) any_int16_t;
    typedef int32_t __attribute__((aligned(1), may_alias)) any_int32_t;
    typedef int64_t __attribute__((aligned(1), may_alias)) any_int64_t;
    return width == 8   ? ((const any_int64_t *)values)[i]
           : width == 4 ? ((const any_int32_t *)values)[i]
           : width == 2 ? ((const any_int16_t *)values)[i]
                        : ((const int8_t *)values)[i];
}

static SA2A_ALWAYS_INLINE void sa2a_store(void *values, size_t width, size_t i, int64_t value)
{
    if (width == 8)
        ((int64_t *)values)[i] = value;
    else if (width == 4)
        ((int32_t *)values)[i] = (int32_t)value;
    else if (width == 2)
        ((int16_t *)values)[i] = (int16_t)value;
    else
        ((int8_t *)values)[i] = (int8_t)value;
}

/* Reads an integer of the field's width and sign. One of 2^63 or more comes out negative. */
static inline int64_t sa2a_field_load(const sa2a_field_t *field, const void *values, int64_t i)
{
    int64_t value = sa2a_load(values, field->width, i);
    bool narrow_unsigned = field->meaning == SA2A_MEANS_UNSIGNED && field->width < 8;
    return narrow_unsigned ? value & ((INT64_C(1) << (8 * field->width)) - 1) : value;
}

static inline sa2a_view_t sa2a_view_load(const void *views, int64_t i)
{
    sa2a_view_t view;
    memcpy(&view, (const uint8_t *)views + (size_t)i * sizeof(view), sizeof(view));
    return view;
}

/* Returns the bytes that the string at `i` has outside its view. */
static inline uint32_t sa2a_view_data_len(const uint8_t *validity, const void *views, int64_t i)
{
    int32_t len = sa2a_view_load(views, i).len;
    return len > SA2A_VIEW_INLINE && sa2a_is_valid(validity, i) ? (uint32_t)len : 0;
}

/* Says whether a view lies within its array's data, whose lengths are in the last buffer. */
static inline bool sa2a_view_is_sound(const struct ArrowArray *array, sa2a_view_t view)
{
    if (view.len <= SA2A_VIEW_INLINE)
        return view.len >= 0;
    return view.buffer >= 0 && view.buffer < array->n_buffers - 3 && view.offset >= 0 &&
           (int64_t)view.offset + view.len <=
               sa2a_load(array->buffers[array->n_buffers - 1], sizeof(int64_t), view.buffer);
}

/* Returns the run that holds position `at` of a run-end encoded array, or the number of runs. */
int64_t sa2a_array_find_run(const sa2a_field_t *field, const struct ArrowArray *array, int64_t at);

#endif
