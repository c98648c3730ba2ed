#include "arrow/schema.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { MAX_DEPTH = 64, MAX_FIELDS = 1 << 24, ANY_NUMBER = -1 };

/* ---- Errors ---- */

enum { PATH_BYTES = 100 };

static void append_path(char path[PATH_BYTES], const sa2a_field_t *field)
{
    if (field->parent->parent != NULL)
        append_path(path, field->parent);
    size_t len = strlen(path);
    if (field->name != NULL && field->name[0] != '\0')
        snprintf(path + len, PATH_BYTES - len, "%s%s", len > 0 ? "." : "", field->name);
}

void sa2a_field_raise(sa2a_status_t status, int peer, const sa2a_field_t *field, const char *format,
                      ...)
{
    char path[PATH_BYTES] = "", rest[sizeof(sa2a_error_t)];
    va_list args;
    va_start(args, format);
    vsnprintf(rest, sizeof(rest), format, args);
    va_end(args);

    if (field->parent == NULL) {
        sa2a_set_last_error(status, peer, "the table %s", rest);
        return;
    }
    append_path(path, field);
    sa2a_set_last_error(status, peer, "column '%s' %s", path, rest);
}

#define FAIL_INVALID(field, ...) SA2A_FAIL_FIELD(SA2A_ERR_INVALID, -1, field, __VA_ARGS__)

/* ---- Format strings ---- */

#define FIXED(meaning, width, scale) SA2A_LAYOUT_FIXED, SA2A_MEANS_##meaning, width, scale, 0
#define OTHER(layout, width, n_children) \
    SA2A_LAYOUT_##layout, SA2A_MEANS_OTHER, width, 0, n_children

/* A format that ends in a colon has parameters after it. */
static const struct format {
    const char *text;
    sa2a_layout_t layout;
    sa2a_meaning_t meaning;
    uint32_t width;
    int32_t scale;
    int n_children;
} formats[] = {
    {"n", OTHER(NULL, 0, 0)},
    {"b", OTHER(BITS, 0, 0)},
    {"c", FIXED(SIGNED, 1, 0)},
    {"s", FIXED(SIGNED, 2, 0)},
    {"i", FIXED(SIGNED, 4, 0)},
    {"l", FIXED(SIGNED, 8, 0)},
    {"C", FIXED(UNSIGNED, 1, 0)},
    {"S", FIXED(UNSIGNED, 2, 0)},
    {"I", FIXED(UNSIGNED, 4, 0)},
    {"L", FIXED(UNSIGNED, 8, 0)},
    {"e", FIXED(FLOAT, 2, 0)},
    {"f", FIXED(FLOAT, 4, 0)},
    {"g", FIXED(FLOAT, 8, 0)},
    {"d:", FIXED(SCALED, 16, 0)},
    {"w:", FIXED(OTHER, 0, 0)},
    {"z", OTHER(BYTES, 4, 0)},
    {"u", OTHER(BYTES, 4, 0)},
    {"Z", OTHER(BYTES, 8, 0)},
    {"U", OTHER(BYTES, 8, 0)},
    {"vz", OTHER(VIEW, 16, 0)},
    {"vu", OTHER(VIEW, 16, 0)},
    {"tdD", FIXED(DAYS, 4, 0)},
    {"tdm", FIXED(SCALED, 8, 3)},
    {"tts", FIXED(SCALED, 4, 0)},
    {"ttm", FIXED(SCALED, 4, 3)},
    {"ttu", FIXED(SCALED, 8, 6)},
    {"ttn", FIXED(SCALED, 8, 9)},
    {"tss:", FIXED(SCALED, 8, 0)},
    {"tsm:", FIXED(SCALED, 8, 3)},
    {"tsu:", FIXED(SCALED, 8, 6)},
    {"tsn:", FIXED(SCALED, 8, 9)},
    {"tDs", FIXED(SCALED, 8, 0)},
    {"tDm", FIXED(SCALED, 8, 3)},
    {"tDu", FIXED(SCALED, 8, 6)},
    {"tDn", FIXED(SCALED, 8, 9)},
    {"tiM", FIXED(INTERVAL, 4, 0)},
    {"tiD", FIXED(INTERVAL, 8, 3)},
    {"tin", FIXED(INTERVAL, 16, 9)},
    {"+l", OTHER(LIST, 4, 1)},
    {"+L", OTHER(LIST, 8, 1)},
    {"+m", OTHER(LIST, 4, 1)},
    {"+vl", OTHER(LIST_VIEW, 4, 1)},
    {"+vL", OTHER(LIST_VIEW, 8, 1)},
    {"+w:", OTHER(FIXED_LIST, 0, 1)},
    {"+s", OTHER(STRUCT, 0, ANY_NUMBER)},
    {"+us:", OTHER(SPARSE_UNION, 0, ANY_NUMBER)},
    {"+ud:", OTHER(DENSE_UNION, 4, ANY_NUMBER)},
    {"+r", OTHER(RUNS, 0, 2)},
};

static const struct format *find_format(const char *text)
{
    for (size_t i = 0; i < SA2A_COUNT_OF(formats); i++) {
        if (text[0] != formats[i].text[0])
            continue;
        size_t len = strlen(formats[i].text);
        if (strncmp(text, formats[i].text, len) == 0 && (text[len - 1] == ':' || text[len] == '\0'))
            return &formats[i];
    }
    return NULL;
}

/* Reads integers that commas separate. Returns how many, or -1 if the text is anything else. */
static int parse_numbers(const char *text, int32_t numbers[SA2A_UNION_TYPES])
{
    int n = 0;
    for (char *end; *text != '\0'; text = end + (*end == ',' && end[1] != '\0')) {
        long long number = strtoll(text, &end, 10);
        if (end == text || n == SA2A_UNION_TYPES || number < INT32_MIN || number > INT32_MAX)
            return -1;
        numbers[n++] = (int32_t)number;
    }
    return n;
}

static bool is_union(const sa2a_field_t *field)
{
    return field->layout == SA2A_LAYOUT_SPARSE_UNION || field->layout == SA2A_LAYOUT_DENSE_UNION;
}

/* Parses what follows the colon, and adds it to the fingerprint. The fingerprint takes the numbers
 * and not their text, since "d:9,2" and "d:9,2,128" are one type. */
static bool parse_parameters(sa2a_field_t *field, const char *text, int64_t n_children)
{
    if (field->format[0] == 't') {
        field->fingerprint = XXH32(text, strlen(text), field->fingerprint);
        return true;
    }
    int32_t numbers[SA2A_UNION_TYPES] = {0, 0, 128};
    int n = parse_numbers(text, numbers);
    field->fingerprint = XXH32(numbers, sizeof(numbers), field->fingerprint);

    if (is_union(field)) {
        memset(field->child_of_type, UINT8_MAX, UINT8_MAX + 1);
        for (int i = 0; i < n; i++) {
            int32_t type = numbers[i];
            if (type < 0 || type >= SA2A_UNION_TYPES || field->child_of_type[type] != UINT8_MAX)
                return false;
            field->child_of_type[type] = (uint8_t)i;
        }
        return n == n_children;
    }
    if (field->format[0] == 'd') {
        int32_t bits = numbers[2];
        field->scale = numbers[1];
        field->width = (uint32_t)bits / 8;
        return (n == 2 || n == 3) && (bits == 32 || bits == 64 || bits == 128 || bits == 256);
    }
    field->width = (uint32_t)numbers[0];
    return n == 1 && numbers[0] >= 0;
}

static sa2a_status_t parse_format(sa2a_field_t *field, int64_t n_children)
{
    const struct format *format = find_format(field->format);
    if (format == NULL)
        return SA2A_FAIL_FIELD(SA2A_ERR_UNSUPPORTED, -1, field, "has the unknown format '%s'",
                               field->format);
    field->layout = format->layout;
    field->meaning = format->meaning;
    field->width = format->width;
    field->scale = format->scale;
    if (is_union(field) && (field->child_of_type = malloc(UINT8_MAX + 1)) == NULL)
        return SA2A_FAIL_NO_MEMORY("a schema");

    size_t len = strlen(format->text);
    field->fingerprint = XXH32(format->text, len, field->fingerprint);
    if (format->text[len - 1] == ':' && !parse_parameters(field, field->format + len, n_children))
        return FAIL_INVALID(field, "has the malformed format '%s'", field->format);
    if (n_children < 0 || (format->n_children != ANY_NUMBER && n_children != format->n_children))
        return FAIL_INVALID(field, "has the wrong number of children for '%s'", field->format);
    return SA2A_OK;
}

/* ---- Importing ---- */

/* Metadata is a count, and then keys and values in turn, each after its length. Of these, only the
 * name of an extension type enters the fingerprint: the rest is free-form text. */
static sa2a_status_t copy_metadata(sa2a_field_t *field, const char *metadata)
{
    static const char extension[] = "ARROW:extension:name";
    const char *at = metadata + sizeof(int32_t);
    bool names_extension = false;

    for (int64_t i = 0; i < 2 * sa2a_load(metadata, sizeof(int32_t), 0); i++) {
        int64_t len = sa2a_load(at, sizeof(int32_t), 0);
        if (len < 0)
            return FAIL_INVALID(field, "has malformed metadata");
        at += sizeof(int32_t);
        if (names_extension)
            field->fingerprint = XXH32(at, (size_t)len, field->fingerprint);
        names_extension =
            i % 2 == 0 && len == sizeof(extension) - 1 && memcmp(at, extension, (size_t)len) == 0;
        at += len;
    }
    size_t len = (size_t)(at - metadata);
    if ((field->metadata = malloc(len)) == NULL)
        return SA2A_FAIL_NO_MEMORY("a schema");
    memcpy(field->metadata, metadata, len);
    return SA2A_OK;
}

/* A schema is imported for each partition that is read, so this seldom allocates. */
static bool copy_texts(sa2a_field_t *field, const char *format, const char *name)
{
    size_t format_size = strlen(format) + 1, name_size = strlen(name) + 1;
    bool fits = format_size + name_size <= sizeof(field->short_texts);
    if ((field->format = fits ? field->short_texts : malloc(format_size + name_size)) == NULL)
        return false;
    memcpy(field->format, format, format_size);
    field->name = field->format + format_size;
    memcpy(field->name, name, name_size);
    return true;
}

static sa2a_status_t import_type(sa2a_field_t *field, const struct ArrowSchema *from)
{
    const char *name = from->name != NULL ? from->name : "";
    if (!copy_texts(field, from->format, name))
        return SA2A_FAIL_NO_MEMORY("a schema");
    field->flags = from->flags;

    /* Libraries differ in what they call a list's items, and in the name and flags of a batch. */
    const sa2a_field_t *parent = field->parent;
    if (parent != NULL && (parent->layout == SA2A_LAYOUT_STRUCT || is_union(parent)))
        field->fingerprint = XXH32(name, strlen(name), 0);
    uint64_t shape[] = {parent != NULL ? (uint64_t)from->flags : 0, (uint64_t)from->n_children,
                        from->dictionary != NULL};
    field->fingerprint = XXH32(shape, sizeof(shape), field->fingerprint);

    sa2a_status_t status = parse_format(field, from->n_children);
    if (status != SA2A_OK)
        return status;
    if (from->dictionary != NULL && field->meaning > SA2A_MEANS_UNSIGNED)
        return FAIL_INVALID(field, "has a dictionary, but '%s' is no integer", field->format);
    if (from->dictionary != NULL)
        field->layout = SA2A_LAYOUT_DICTIONARY;
    return from->metadata != NULL ? copy_metadata(field, from->metadata) : SA2A_OK;
}

static sa2a_status_t import_field(sa2a_schema_t *schema, sa2a_field_t *field,
                                  const struct ArrowSchema *from, int depth)
{
    if (from == NULL || from->format == NULL || (from->n_children > 0 && from->children == NULL))
        return FAIL_INVALID(field->parent != NULL ? field->parent : field,
                            "has a NULL in its type");
    sa2a_status_t status = import_type(field, from);
    if (status != SA2A_OK)
        return status;
    if (depth > MAX_DEPTH || from->n_children > (int64_t)MAX_FIELDS - schema->n_fields)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "a schema has at most %d levels and %d fields",
                         MAX_DEPTH, MAX_FIELDS);
    field->index = schema->n_fields++;

    uint32_t n = from->dictionary != NULL ? 1 : (uint32_t)from->n_children;
    if (n > 0 && (field->children = calloc(n, sizeof(*field))) == NULL)
        return SA2A_FAIL_NO_MEMORY("a schema");
    field->n_children = n;
    for (uint32_t i = 0; i < n; i++) {
        field->children[i].parent = field;
        status = import_field(schema, &field->children[i],
                              from->dictionary != NULL ? from->dictionary : from->children[i],
                              depth + 1);
        if (status != SA2A_OK)
            return status;
    }
    if (field->layout == SA2A_LAYOUT_RUNS && n > 0 &&
        (field->children[0].layout != SA2A_LAYOUT_FIXED ||
         field->children[0].meaning != SA2A_MEANS_SIGNED))
        return FAIL_INVALID(field, "has run ends that are not signed integers");
    return SA2A_OK;
}

sa2a_status_t sa2a_schema_import(const struct ArrowSchema *from, sa2a_schema_t **schema_p)
{
    if (from == NULL || from->release == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the schema is NULL or has been released");
    sa2a_schema_t *schema = calloc(1, sizeof(*schema));
    if (schema == NULL)
        return SA2A_FAIL_NO_MEMORY("a schema");
    atomic_init(&schema->refs, 1);

    sa2a_status_t status = import_field(schema, &schema->root, from, 0);
    if (status == SA2A_OK && schema->root.layout != SA2A_LAYOUT_STRUCT)
        status = FAIL_INVALID(&schema->root, "must be a struct of columns, not '%s'", from->format);
    if (status != SA2A_OK) {
        sa2a_schema_unref(schema);
        return status;
    }
    *schema_p = schema;
    return SA2A_OK;
}

static void free_field(sa2a_field_t *field)
{
    for (uint32_t i = 0; i < field->n_children; i++)
        free_field(&field->children[i]);
    free(field->children);
    free(field->child_of_type);
    if (field->format != field->short_texts)
        free(field->format);
    free(field->metadata);
}

sa2a_schema_t *sa2a_schema_ref(sa2a_schema_t *schema)
{
    atomic_fetch_add(&schema->refs, 1);
    return schema;
}

void sa2a_schema_unref(sa2a_schema_t *schema)
{
    if (schema == NULL || atomic_fetch_sub(&schema->refs, 1) > 1)
        return;
    free_field(&schema->root);
    free(schema);
}

/* ---- Exporting ----
 * A consumer may move a child out and release its parent, so each level holds its own reference to
 * the schema, whose strings it points at. */

typedef struct exported {
    sa2a_schema_t *schema;
    uint32_t n_children;
    struct ArrowSchema children[]; /* and then a pointer to each */
} exported_t;

static void release_exported(struct ArrowSchema *schema)
{
    exported_t *exported = schema->private_data;
    for (uint32_t i = 0; i < exported->n_children; i++) {
        if (exported->children[i].release != NULL)
            exported->children[i].release(&exported->children[i]);
    }
    sa2a_schema_unref(exported->schema);
    free(exported);
    schema->release = NULL;
}

static sa2a_status_t export_field(sa2a_schema_t *schema, const sa2a_field_t *field,
                                  struct ArrowSchema *to)
{
    uint32_t n = field->n_children;
    exported_t *exported = calloc(1, sizeof(*exported) + n * (sizeof(*to) + sizeof(void *)));
    if (exported == NULL)
        return SA2A_FAIL_NO_MEMORY("a schema");
    exported->schema = sa2a_schema_ref(schema);
    exported->n_children = n;

    bool encoded = field->layout == SA2A_LAYOUT_DICTIONARY;
    *to = (struct ArrowSchema){.format = field->format,
                               .name = field->name,
                               .metadata = field->metadata,
                               .flags = field->flags,
                               .n_children = encoded ? 0 : n,
                               .children = (struct ArrowSchema **)(exported->children + n),
                               .dictionary = encoded ? exported->children : NULL,
                               .release = release_exported,
                               .private_data = exported};
    for (uint32_t i = 0; i < n; i++) {
        to->children[i] = &exported->children[i];
        sa2a_status_t status = export_field(schema, &field->children[i], to->children[i]);
        if (status != SA2A_OK) {
            release_exported(to);
            return status;
        }
    }
    return SA2A_OK;
}

sa2a_status_t sa2a_schema_export(sa2a_schema_t *schema, struct ArrowSchema *to)
{
    return export_field(schema, &schema->root, to);
}

/* ---- Finding and comparing columns ---- */

sa2a_status_t sa2a_schema_find(const sa2a_schema_t *schema, const char *name, uint32_t *column_p)
{
    if (name == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the name of a column is NULL");
    uint32_t n_found = 0;
    for (uint32_t i = 0; i < schema->root.n_children; i++) {
        if (strcmp(schema->root.children[i].name, name) == 0 && n_found++ == 0)
            *column_p = i;
    }
    if (n_found != 1)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the table has %s column '%s'",
                         n_found == 0 ? "no" : "more than one", name);
    return SA2A_OK;
}

static sa2a_status_t compare_fields(const sa2a_field_t *own, const sa2a_field_t *other)
{
    for (uint32_t i = 0; i < own->n_children && i < other->n_children; i++) {
        sa2a_status_t status = compare_fields(&own->children[i], &other->children[i]);
        if (status != SA2A_OK)
            return status;
    }
    if (own->n_children > other->n_children)
        return SA2A_FAIL_FIELD(SA2A_ERR_MISMATCH, -1, &own->children[other->n_children],
                               "is missing from the stream");
    if (own->n_children < other->n_children)
        return SA2A_FAIL_FIELD(SA2A_ERR_MISMATCH, -1, &other->children[own->n_children],
                               "of the stream is not in the table");
    if (own->fingerprint != other->fingerprint)
        return SA2A_FAIL_FIELD(SA2A_ERR_MISMATCH, -1, own,
                               "has format '%s' and flags %d, but the stream has '%s' with format "
                               "'%s' and flags %d, or another extension type",
                               own->format, (int)own->flags, other->name, other->format,
                               (int)other->flags);
    return SA2A_OK;
}

sa2a_status_t sa2a_schema_compare(const sa2a_schema_t *own, const sa2a_schema_t *other)
{
    return compare_fields(&own->root, &other->root);
}

uint32_t sa2a_field_fingerprint(const sa2a_field_t *field)
{
    uint32_t hash = field->fingerprint;
    for (uint32_t i = 0; i < field->n_children; i++)
        hash = XXH32(&hash, sizeof(hash), sa2a_field_fingerprint(&field->children[i]));
    return hash;
}

/* ---- Arrays ---- */

int64_t sa2a_field_n_buffers(const sa2a_field_t *field)
{
    static const uint8_t counts[] = {
        [SA2A_LAYOUT_SPARSE_UNION] = 1, [SA2A_LAYOUT_DENSE_UNION] = 2, [SA2A_LAYOUT_BITS] = 2,
        [SA2A_LAYOUT_FIXED] = 2,        [SA2A_LAYOUT_BYTES] = 3,       [SA2A_LAYOUT_VIEW] = 3,
        [SA2A_LAYOUT_LIST] = 2,         [SA2A_LAYOUT_LIST_VIEW] = 3,   [SA2A_LAYOUT_FIXED_LIST] = 1,
        [SA2A_LAYOUT_STRUCT] = 1,       [SA2A_LAYOUT_DICTIONARY] = 2};
    return counts[field->layout];
}

static bool has_buffers(const sa2a_field_t *field, const struct ArrowArray *array)
{
    int64_t n = sa2a_field_n_buffers(field);
    /* Polars gives an array of the null type one buffer, which is never read. */
    bool may_have_more = field->layout == SA2A_LAYOUT_VIEW || field->layout == SA2A_LAYOUT_NULL;
    if (array->n_buffers < n || (array->n_buffers > n && !may_have_more))
        return false;
    if (n > 0 && array->buffers == NULL)
        return false;

    /* A buffer of no bytes may be NULL, and so may the bitmap of an array with no nulls. */
    bool has_validity = field->layout >= SA2A_LAYOUT_BITS;
    if (has_validity && array->null_count > 0 && array->buffers[0] == NULL)
        return false;
    if (array->length == 0 || (field->layout == SA2A_LAYOUT_FIXED && field->width == 0))
        return true;
    for (int64_t i = has_validity; i < n; i++) {
        if (array->buffers[i] == NULL && (i < 2 || field->layout == SA2A_LAYOUT_LIST_VIEW))
            return false;
    }
    return true;
}

static sa2a_status_t check_array(const sa2a_field_t *field, const struct ArrowArray *array,
                                 int64_t min_length)
{
    int64_t end;
    if (array == NULL)
        return FAIL_INVALID(field, "has no array");
    if (array->length < min_length || array->offset < 0 ||
        __builtin_add_overflow(array->offset, array->length, &end))
        return FAIL_INVALID(field, "is too short, or has a bad offset");
    bool encoded = field->layout == SA2A_LAYOUT_DICTIONARY;
    if (!has_buffers(field, array) || (array->dictionary != NULL) != encoded ||
        array->n_children != (encoded ? 0 : field->n_children) ||
        (array->n_children > 0 && array->children == NULL))
        return FAIL_INVALID(field, "does not have the buffers and children of '%s'", field->format);

    int64_t needed = 0;
    if (field->layout == SA2A_LAYOUT_STRUCT || field->layout == SA2A_LAYOUT_SPARSE_UNION)
        needed = end;
    if (field->layout == SA2A_LAYOUT_FIXED_LIST &&
        __builtin_mul_overflow(end, (int64_t)field->width, &needed))
        return FAIL_INVALID(field, "is too long");
    for (uint32_t i = 0; i < field->n_children; i++) {
        sa2a_status_t status = check_array(&field->children[i], sa2a_array_child(array, i), needed);
        if (status != SA2A_OK)
            return status;
    }
    return SA2A_OK;
}

sa2a_status_t sa2a_schema_check(const sa2a_schema_t *schema, const struct ArrowArray *batch)
{
    if (batch == NULL || batch->release == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the batch is NULL or has been released");
    sa2a_status_t status = check_array(&schema->root, batch, 0);
    if (status != SA2A_OK)
        return status;

    const uint8_t *validity = sa2a_array_validity(&schema->root, batch);
    for (int64_t i = 0; validity != NULL && i < batch->length; i++) {
        if (!sa2a_bit(validity, batch->offset + i))
            return SA2A_FAIL(SA2A_ERR_INVALID, "a whole row of a record batch cannot be null");
    }
    return SA2A_OK;
}

int64_t sa2a_array_find_run(const sa2a_field_t *field, const struct ArrowArray *array, int64_t at)
{
    const struct ArrowArray *ends = array->children[0];
    int64_t low = 0, high = ends->length;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (sa2a_load(ends->buffers[1], field->children[0].width, ends->offset + middle) > at)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}
