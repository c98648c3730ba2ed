/* Wrapping a piece that has arrived. Whatever a consumer of the batch will follow is checked first:
 * lengths, offsets, views, indices, type ids and run ends. */
#include "arrow/piece.h"

#include "arrow/kernels.h"

#include <stdlib.h>

enum { PREFETCH_BYTES = 1024 };

typedef struct slot {
    struct ArrowArray array;
    const void *buffers[SA2A_PIECE_BUFFERS + 1];
    int64_t data_len; /* a view array's last buffer points here */
} slot_t;

/* All the arrays of a batch are one allocation. A consumer may move a child out and release its
 * parent, so each array counts as a reference. */
typedef struct wrapping {
    atomic_size_t refs;
    sa2a_piece_t piece;
    slot_t slots[]; /* and then a pointer to each child */
} wrapping_t;

typedef struct parser {
    wrapping_t *wrapping;
    const sa2a_kernels_t *kernels;
    const uint8_t *nodes, *next;
    uint32_t n_nodes, alignment;
    uint64_t left; /* bytes from `next` on */
    struct ArrowArray **next_child;
    int source;
} parser_t;

static void release_array(struct ArrowArray *array);

/* Marks an array and the children that it still has as released, and returns how many those are. */
static size_t mark_released(struct ArrowArray *array)
{
    size_t count = 1;
    for (int64_t i = 0; i < array->n_children + (array->dictionary != NULL); i++) {
        struct ArrowArray *child = sa2a_array_child(array, (uint32_t)i);
        /* A consumer may have wrapped a child's callback in its own. */
        if (child->release == release_array && child->private_data == array->private_data)
            count += mark_released(child);
        else if (child->release != NULL)
            child->release(child);
    }
    array->release = NULL;
    return count;
}

static void release_array(struct ArrowArray *array)
{
    wrapping_t *wrapping = array->private_data;
    size_t count = mark_released(array);
    if (atomic_fetch_sub(&wrapping->refs, count) == count) {
        sa2a_piece_release(&wrapping->piece);
        free(wrapping);
    }
}

/* ---- The contents of buffers ---- */

static bool offsets_fit(const parser_t *parser, const sa2a_field_t *field,
                        const struct ArrowArray *array, int64_t end)
{
    const void *offsets = array->buffers[1];
    return sa2a_load(offsets, field->width, 0) == 0 &&
           parser->kernels->ascending(offsets, field->width, (size_t)array->length) &&
           sa2a_load(offsets, field->width, array->length) == end;
}

static bool runs_fit(const sa2a_field_t *field, const struct ArrowArray *array)
{
    const struct ArrowArray *ends = array->children[0];
    size_t width = field->children[0].width;
    int64_t previous = 0;
    for (int64_t i = 0; i < ends->length; i++) {
        int64_t end = sa2a_load(ends->buffers[1], width, i);
        if (end <= previous)
            return false;
        previous = end;
    }
    return previous == array->length && ends->null_count == 0 &&
           array->children[1]->length == ends->length;
}

static bool element_fits(const sa2a_field_t *field, const struct ArrowArray *array, int64_t i)
{
    if (field->layout == SA2A_LAYOUT_VIEW)
        return sa2a_view_is_sound(array, sa2a_view_load(array->buffers[1], i));
    if (field->layout == SA2A_LAYOUT_DICTIONARY) {
        /* A null has the index 0, also in an empty dictionary. */
        int64_t index = sa2a_field_load(field, array->buffers[1], i);
        return sa2a_is_valid(array->buffers[0], i) ? index >= 0 && index < array->dictionary->length
                                                   : index == 0;
    }
    if (field->layout == SA2A_LAYOUT_LIST_VIEW) {
        int64_t start = sa2a_load(array->buffers[1], field->width, i);
        int64_t len = sa2a_load(array->buffers[2], field->width, i);
        return start >= 0 && len >= 0 && len <= array->children[0]->length - start;
    }
    uint8_t child = field->child_of_type[((const uint8_t *)array->buffers[0])[i]];
    bool dense = field->layout == SA2A_LAYOUT_DENSE_UNION;
    int64_t at = dense ? sa2a_load(array->buffers[1], field->width, i) : i;
    return child != UINT8_MAX && at >= 0 && at < array->children[child]->length;
}

static bool children_have(const struct ArrowArray *array, int64_t length)
{
    for (int64_t i = 0; i < array->n_children; i++) {
        if (array->children[i]->length != length)
            return false;
    }
    return true;
}

static bool contents_fit(const parser_t *parser, const sa2a_field_t *field, const slot_t *slot)
{
    const struct ArrowArray *array = &slot->array;
    switch (field->layout) {
    case SA2A_LAYOUT_NULL:
    case SA2A_LAYOUT_BITS:
    case SA2A_LAYOUT_FIXED:
        return true;
    case SA2A_LAYOUT_BYTES:
        return offsets_fit(parser, field, array, slot->data_len);
    case SA2A_LAYOUT_LIST:
        return offsets_fit(parser, field, array, array->children[0]->length);
    case SA2A_LAYOUT_FIXED_LIST:
        return children_have(array, array->length * field->width);
    case SA2A_LAYOUT_STRUCT:
        return children_have(array, array->length);
    case SA2A_LAYOUT_RUNS:
        return runs_fit(field, array);
    default:
        for (int64_t i = 0; i < array->length; i++) {
            if (!element_fits(field, array, i))
                return false;
        }
        return field->layout != SA2A_LAYOUT_SPARSE_UNION || children_have(array, array->length);
    }
}

/* Consumers size their output by this count, so it is not taken from the sender. */
static int64_t count_nulls(const uint8_t *validity, int64_t length)
{
    int64_t n_valid = 0;
    for (int64_t i = 0; i < length; i += 64) {
        uint64_t bits = (uint64_t)sa2a_load(validity, 8, i / 64);
        n_valid += __builtin_popcountll(length - i < 64 ? bits << (64 - (length - i)) : bits);
    }
    return length - n_valid;
}

/* ---- Nodes ---- */

static sa2a_status_t malformed(const parser_t *parser, const sa2a_field_t *field)
{
    return SA2A_FAIL_FIELD(SA2A_ERR_PROTOCOL, parser->source, field,
                           "from rank %d has a length, an offset or an index out of bounds",
                           parser->source);
}

static sa2a_piece_node_t read_node(const parser_t *parser, const sa2a_field_t *field)
{
    sa2a_piece_node_t node = {.fingerprint = ~field->fingerprint};
    if (field->index < parser->n_nodes)
        memcpy(&node, parser->nodes + field->index * sizeof(node), sizeof(node));
    return node;
}

/* Returns the first field that the sender has otherwise, or NULL. The root comes last, since a
 * column says more than their count does. */
static const sa2a_field_t *find_difference(const parser_t *parser, const sa2a_field_t *field)
{
    bool same = read_node(parser, field).fingerprint == field->fingerprint;
    for (uint32_t i = 0; i < field->n_children && (same || field->parent == NULL); i++) {
        const sa2a_field_t *found = find_difference(parser, &field->children[i]);
        if (found != NULL)
            return found;
    }
    return same ? NULL : field;
}

static sa2a_status_t check_types(const parser_t *parser, const sa2a_field_t *root)
{
    const sa2a_field_t *field = find_difference(parser, root);
    int source = parser->source;
    if (field == NULL)
        return SA2A_OK;
    if (field == root && root->n_children > 0)
        return SA2A_FAIL_FIELD(SA2A_ERR_MISMATCH, source, &root->children[root->n_children - 1],
                               "is the last here, but rank %d has more columns", source);
    if (field->index >= parser->n_nodes)
        return SA2A_FAIL_FIELD(SA2A_ERR_MISMATCH, source, field, "is missing at rank %d", source);
    return SA2A_FAIL_FIELD(SA2A_ERR_MISMATCH, source, field,
                           "has another name, type or nullability at rank %d; here it is '%s'",
                           source, field->format);
}

static bool place_buffers(parser_t *parser, const sa2a_field_t *field, slot_t *slot)
{
    sa2a_piece_node_t node = read_node(parser, field);
    bool has_validity = node.data % 2 == 1;
    bool may_have_validity = field->layout >= SA2A_LAYOUT_BITS;
    if (node.data / 2 > parser->left || (has_validity && !may_have_validity))
        return false;
    uint64_t sizes[SA2A_PIECE_BUFFERS],
        total = sa2a_piece_sizes(field, node, parser->alignment, sizes);
    if (total > parser->left)
        return false;

    const void **buffer = slot->buffers;
    if (may_have_validity)
        *buffer++ = has_validity ? parser->next : NULL;
    *buffer++ = parser->next + sizes[0];
    *buffer++ = parser->next + sizes[0] + sizes[1];
    *buffer = &slot->data_len;
    slot->data_len = (int64_t)(node.data / 2);
    slot->array = (struct ArrowArray){
        .length = node.length,
        .null_count = field->layout == SA2A_LAYOUT_NULL ? node.length
                      : has_validity                    ? count_nulls(parser->next, node.length)
                                                        : 0,
        .n_buffers = sa2a_field_n_buffers(field) + (field->layout == SA2A_LAYOUT_VIEW),
        .buffers = slot->buffers,
        .release = release_array,
        .private_data = parser->wrapping};
    parser->next += total;
    parser->left -= total;
    return true;
}

static sa2a_status_t wrap_field(parser_t *parser, const sa2a_field_t *field)
{
    slot_t *slot = &parser->wrapping->slots[field->index];
    if (!place_buffers(parser, field, slot))
        return malformed(parser, field);

    struct ArrowArray **children = parser->next_child;
    parser->next_child += field->n_children;
    for (uint32_t i = 0; i < field->n_children; i++) {
        sa2a_status_t status = wrap_field(parser, &field->children[i]);
        if (status != SA2A_OK)
            return status;
        children[i] = &parser->wrapping->slots[field->children[i].index].array;
    }
    if (field->layout == SA2A_LAYOUT_DICTIONARY) {
        slot->array.dictionary = children[0];
    } else {
        slot->array.n_children = field->n_children;
        slot->array.children = children;
    }

    /* The offsets of all the columns are then on their way while the first are checked. */
    bool has_offsets = field->layout == SA2A_LAYOUT_BYTES || field->layout == SA2A_LAYOUT_LIST;
    int64_t len = has_offsets ? (slot->array.length + 1) * field->width : 0;
    for (int64_t at = 0; at < len && at < PREFETCH_BYTES; at += SA2A_CACHE_LINE_BYTES)
        __builtin_prefetch((const uint8_t *)slot->buffers[1] + at);
    return SA2A_OK;
}

static sa2a_status_t check_contents(const parser_t *parser, const sa2a_field_t *field)
{
    for (uint32_t i = 0; i < field->n_children; i++) {
        sa2a_status_t status = check_contents(parser, &field->children[i]);
        if (status != SA2A_OK)
            return status;
    }
    const slot_t *slot = &parser->wrapping->slots[field->index];
    return contents_fit(parser, field, slot) ? SA2A_OK : malformed(parser, field);
}

static sa2a_status_t parse(const sa2a_schema_t *schema, wrapping_t *wrapping)
{
    const sa2a_chunk_t *chunk = &wrapping->piece.chunk;
    int source = wrapping->piece.source;
    sa2a_piece_head_t head = {0};
    if (chunk->memory != SA2A_MEMORY_DEVICE && chunk->len >= sizeof(head))
        memcpy(&head, chunk->data, sizeof(head));
    uint64_t prefix = sa2a_piece_prefix(head.n_nodes, head.alignment);
    if (head.magic != SA2A_PIECE_MAGIC || prefix > chunk->len ||
        (head.alignment != SA2A_PIECE_ALIGNMENT && head.alignment != SA2A_CACHE_LINE_BYTES))
        return SA2A_FAIL_PEER(SA2A_ERR_PROTOCOL, source,
                              "rank %d sent a chunk that is no record batch on the host", source);

    parser_t parser = {.wrapping = wrapping,
                       .kernels = sa2a_kernels(0),
                       .nodes = (const uint8_t *)chunk->data + sizeof(head),
                       .n_nodes = head.n_nodes,
                       .alignment = head.alignment,
                       .next = (const uint8_t *)chunk->data + prefix,
                       .left = chunk->len - prefix,
                       .next_child = (struct ArrowArray **)(wrapping->slots + schema->n_fields),
                       .source = source};
    sa2a_status_t status = check_types(&parser, &schema->root);
    if (status == SA2A_OK)
        status = wrap_field(&parser, &schema->root);
    return status == SA2A_OK ? check_contents(&parser, &schema->root) : status;
}

sa2a_status_t sa2a_piece_wrap(const sa2a_schema_t *schema, sa2a_piece_t piece,
                              struct ArrowArray *batch)
{
    wrapping_t *wrapping =
        malloc(sizeof(*wrapping) + schema->n_fields * (sizeof(slot_t) + sizeof(void *)));
    if (wrapping == NULL) {
        sa2a_piece_release(&piece);
        return SA2A_FAIL_NO_MEMORY("a record batch");
    }
    atomic_init(&wrapping->refs, schema->n_fields);
    wrapping->piece = piece;

    sa2a_status_t status = parse(schema, wrapping);
    if (status != SA2A_OK) {
        sa2a_piece_release(&piece);
        free(wrapping);
        return status;
    }
    *batch = wrapping->slots[0].array;
    return SA2A_OK;
}
