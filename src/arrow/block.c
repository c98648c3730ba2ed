/* Planning a block. The rows are sorted by partition once, and each nested array then passes a
 * selection of their elements down to its children. */
#include "arrow/block.h"

#include <stdlib.h>

enum { PLAN_BYTES_PER_ROW = 8 };

/* Groups pay for themselves only from this many pieces and rows on. */
enum { GROUPED_PIECES = 1024, GROUPED_ROWS = 1 << 16 };

/* A sort writes to more places than the processor follows, so it prefetches each one's next line.
 */
enum { AHEAD_ROWS = SA2A_CACHE_LINE_BYTES / sizeof(uint32_t) };

/* ---- The size of a block ---- */

/* Estimates the bytes of `n` elements from position `at` of the buffers on. */
static double estimate(const sa2a_field_t *field, const struct ArrowArray *array, int64_t at,
                       int64_t n)
{
    if (n <= 0 || at < array->offset || n > array->offset + array->length - at)
        return 0;
    double share = (double)n / (double)array->length;
    double bytes = field->layout == SA2A_LAYOUT_FIXED_LIST ? 0 : (double)n * field->width;
    if (field->layout == SA2A_LAYOUT_BYTES || field->layout == SA2A_LAYOUT_LIST) {
        int64_t end = sa2a_load(array->buffers[1], field->width, at + n);
        at = sa2a_load(array->buffers[1], field->width, at);
        n = at >= 0 && end > at ? end - at : 0;
        bytes += (double)n * (field->layout == SA2A_LAYOUT_BYTES ? 1 : PLAN_BYTES_PER_ROW);
    }
    for (int64_t i = 0; field->layout == SA2A_LAYOUT_VIEW && i < n; i++)
        bytes += sa2a_view_data_len(sa2a_array_validity(field, array), array->buffers[1], at + i);

    for (uint32_t i = 0; i < field->n_children; i++) {
        const sa2a_field_t *inner = &field->children[i];
        const struct ArrowArray *child = sa2a_array_child(array, i);
        if (field->layout == SA2A_LAYOUT_STRUCT || field->layout == SA2A_LAYOUT_LIST)
            bytes += at < child->length ? estimate(inner, child, child->offset + at, n) : 0;
        else if (child->length > 0) {
            /* Dictionaries and runs repeat their values, so each element counts as one of them. */
            bool repeats =
                field->layout == SA2A_LAYOUT_DICTIONARY || field->layout == SA2A_LAYOUT_RUNS;
            bytes += estimate(inner, child, child->offset, child->length) *
                     (repeats ? (double)n / (double)child->length : share);
        }
    }
    return bytes;
}

static bool stays_whole(const sa2a_table_t *table, const sa2a_field_t *field)
{
    return field->layout == SA2A_LAYOUT_DICTIONARY &&
           (table->whole_dictionaries || (field->flags & ARROW_FLAG_DICTIONARY_ORDERED) != 0);
}

/* Estimates the bytes of the dictionaries that every piece gets a copy of. */
static double estimate_whole(const sa2a_table_t *table, const sa2a_field_t *field,
                             const struct ArrowArray *array)
{
    double bytes = 0;
    for (uint32_t i = 0; i < field->n_children; i++) {
        const struct ArrowArray *child = sa2a_array_child(array, i);
        bytes += estimate_whole(table, &field->children[i], child);
        if (stays_whole(table, field))
            bytes += estimate(&field->children[i], child, child->offset, child->length) +
                     (double)child->length * PLAN_BYTES_PER_ROW;
    }
    return bytes;
}

double sa2a_block_bytes(const sa2a_table_t *table, const struct ArrowArray *batch)
{
    return estimate(&table->schema->root, batch, batch->offset, batch->length);
}

sa2a_block_t sa2a_block_first(const sa2a_table_t *table, const struct ArrowArray *batch,
                              size_t bytes)
{
    double row = PLAN_BYTES_PER_ROW + sa2a_block_bytes(table, batch) / (double)batch->length;
    /* A piece has a node and some padding for each field. There is one for each row at most. */
    double piece = 2.0 * SA2A_PIECE_ALIGNMENT * table->schema->n_fields;
    double few = (double)bytes / (row + piece);
    double many = ((double)bytes - piece * table->n_partitions) / row;
    /* Every block makes its own pieces, so a batch that is a little too large stays whole. */
    double rows = (many > few ? many : few) * 1.25;
    int64_t limit = rows < 1 ? 1 : rows < SA2A_MAX_ROWS ? (int64_t)rows : SA2A_MAX_ROWS;

    /* Blocks of one size leave no short one at the end. */
    int64_t n_blocks = (batch->length - 1) / limit + 1;
    double pieces = (double)bytes / (estimate_whole(table, &table->schema->root, batch) + 1);
    return (sa2a_block_t){.n_rows = (uint32_t)((batch->length - 1) / n_blocks + 1),
                          .max_pieces =
                              pieces < SA2A_MAX_ROWS ? (uint32_t)pieces + 1 : SA2A_MAX_ROWS};
}

/* ---- Selecting the elements of a child ---- */

/* Builds the selection of one column. After the first error, it does nothing. */
typedef struct selector {
    sa2a_column_t *column;
    size_t capacity;
    uint32_t count;
    sa2a_status_t status;
} selector_t;

static sa2a_status_t allocated(const void *memory)
{
    return memory != NULL ? SA2A_OK : SA2A_FAIL_NO_MEMORY("partitioning a batch");
}

static sa2a_column_t *child_of(const sa2a_block_plan_t *plan, const sa2a_column_t *parent,
                               uint32_t i)
{
    sa2a_column_t *child = &plan->columns[parent->field->children[i].index];
    child->field = &parent->field->children[i];
    child->array = sa2a_array_child(parent->array, i);
    return child;
}

static selector_t begin_selection(const sa2a_block_plan_t *plan, sa2a_column_t *column,
                                  int64_t base)
{
    enum { CAPACITY = 64 };
    sa2a_selection_t *selection = &column->selection;
    *selection = (sa2a_selection_t){.base = base,
                                    .rows = malloc(CAPACITY * sizeof(uint32_t)),
                                    .bounds = calloc(plan->n_pieces + 1, sizeof(uint32_t)),
                                    .low = UINT32_MAX};
    column->owns_selection = true;
    return (selector_t){column, CAPACITY, 0,
                        allocated(selection->rows != NULL ? selection->bounds : NULL)};
}

static sa2a_status_t make_room(selector_t *selector, int64_t start, int64_t n)
{
    sa2a_column_t *column = selector->column;
    if (start < 0 || start < column->selection.base || n < 0 || n > column->array->length - start)
        return SA2A_FAIL_OUT_OF_BOUNDS(column->field->parent);
    if (start + n - column->selection.base > UINT32_MAX || n > UINT32_MAX - selector->count)
        return SA2A_FAIL_TOO_MUCH(column->field->parent);
    if (selector->count + (size_t)n <= selector->capacity)
        return SA2A_OK;

    selector->capacity = 2 * (selector->count + (size_t)n);
    uint32_t *rows = realloc(column->selection.rows, selector->capacity * sizeof(*rows));
    if (rows != NULL)
        column->selection.rows = rows;
    return allocated(rows);
}

static void select_range(selector_t *selector, int64_t start, int64_t n)
{
    if (n == 0 || selector->status != SA2A_OK ||
        (selector->status = make_room(selector, start, n)) != SA2A_OK)
        return;
    sa2a_selection_t *selection = &selector->column->selection;
    uint32_t first = (uint32_t)(start - selection->base), end = first + (uint32_t)n;
    uint32_t *to = selection->rows + selector->count;
    for (uint32_t row = first; row < end; row++)
        *to++ = row;
    selector->count += (uint32_t)n;
    selection->low = first < selection->low ? first : selection->low;
    selection->high = end > selection->high ? end : selection->high;
}

/* Ends a piece, whose offsets of `width` bytes must be able to count its elements. */
static void end_piece(selector_t *selector, uint32_t piece, size_t width)
{
    if (selector->status != SA2A_OK)
        return;
    uint32_t *bounds = selector->column->selection.bounds;
    bounds[piece + 1] = selector->count;
    if (width == 4 && bounds[piece + 1] - bounds[piece] > INT32_MAX)
        selector->status = SA2A_FAIL_TOO_MUCH(selector->column->field->parent);
}

/* ---- Each layout ---- */

static sa2a_status_t plan_strings(const sa2a_block_plan_t *plan, sa2a_column_t *column)
{
    const sa2a_selection_t *selection = &column->selection;
    const struct ArrowArray *array = column->array;
    assert(plan->n_pieces > 0);
    if ((column->data_lens = calloc(plan->n_pieces, sizeof(uint64_t))) == NULL)
        return allocated(NULL);
    if (selection->low >= selection->high)
        return SA2A_OK;

    int64_t origin = sa2a_column_origin(column);
    if (column->field->layout == SA2A_LAYOUT_BYTES) {
        sa2a_sweep_measure(plan, column);
        if (sa2a_load(array->buffers[1], column->field->width, origin + selection->low) < 0 ||
            column->length_bits >> SA2A_MAX_CHUNK_BITS != 0 ||
            (column->length_bits != 0 && array->buffers[2] == NULL))
            return SA2A_FAIL_OUT_OF_BOUNDS(column->field);
    }
    for (uint32_t piece = 0; piece < plan->n_pieces; piece++) {
        for (uint32_t i = selection->bounds[piece];
             column->field->layout == SA2A_LAYOUT_VIEW && i < selection->bounds[piece + 1]; i++) {
            int64_t at = origin + selection->rows[i];
            if (sa2a_is_valid(column->validity, at) &&
                !sa2a_view_is_sound(array, sa2a_view_load(array->buffers[1], at)))
                return SA2A_FAIL_OUT_OF_BOUNDS(column->field);
            column->data_lens[piece] += sa2a_view_data_len(column->validity, array->buffers[1], at);
        }
        if (column->field->width != 8 && column->data_lens[piece] > INT32_MAX)
            return SA2A_FAIL_TOO_MUCH(column->field);
    }
    return SA2A_OK;
}

static sa2a_status_t plan_lists(const sa2a_block_plan_t *plan, sa2a_column_t *column)
{
    const sa2a_selection_t *selection = &column->selection;
    const sa2a_field_t *field = column->field;
    bool fixed = field->layout == SA2A_LAYOUT_FIXED_LIST;
    int64_t origin = sa2a_column_origin(column), base = 0;
    if (selection->low < selection->high && field->layout != SA2A_LAYOUT_LIST_VIEW)
        base = fixed ? (origin + selection->low) * field->width
                     : sa2a_load(column->array->buffers[1], field->width, origin + selection->low);
    if (base < 0 || base > column->array->children[0]->length)
        return SA2A_FAIL_OUT_OF_BOUNDS(field);

    selector_t items = begin_selection(plan, child_of(plan, column, 0), base);
    for (uint32_t piece = 0; piece < plan->n_pieces; piece++) {
        for (uint32_t i = selection->bounds[piece]; i < selection->bounds[piece + 1]; i++) {
            int64_t at = origin + selection->rows[i], start = fixed ? at * field->width : 0;
            int64_t n = fixed ? field->width : sa2a_column_list(column, at, &start);
            select_range(&items, start, n);
        }
        end_piece(&items, piece, fixed ? 8 : field->width);
    }
    return items.status;
}

static sa2a_status_t plan_dense_union(const sa2a_block_plan_t *plan, sa2a_column_t *column)
{
    const sa2a_selection_t *selection = &column->selection;
    const sa2a_field_t *field = column->field;
    const void **buffers = column->array->buffers;
    selector_t members[SA2A_UNION_TYPES];
    for (uint32_t k = 0; k < field->n_children; k++)
        members[k] = begin_selection(plan, child_of(plan, column, k), 0);

    for (uint32_t piece = 0; piece < plan->n_pieces; piece++) {
        for (uint32_t i = selection->bounds[piece]; i < selection->bounds[piece + 1]; i++) {
            int64_t at = sa2a_column_origin(column) + selection->rows[i];
            uint8_t k = field->child_of_type[((const uint8_t *)buffers[0])[at]];
            if (k >= field->n_children)
                return SA2A_FAIL_OUT_OF_BOUNDS(field);
            select_range(&members[k], sa2a_load(buffers[1], field->width, at), 1);
        }
        for (uint32_t k = 0; k < field->n_children; k++) {
            end_piece(&members[k], piece, field->width);
            if (members[k].status != SA2A_OK)
                return members[k].status;
        }
    }
    return SA2A_OK;
}

/* The children of a struct or a sparse union have an element for each of their parent's. */
static sa2a_status_t plan_aligned(const sa2a_block_plan_t *plan, sa2a_column_t *column)
{
    const sa2a_field_t *field = column->field;
    const sa2a_selection_t *selection = &column->selection;
    int64_t origin = sa2a_column_origin(column);
    for (uint32_t i = 0; field->child_of_type != NULL && i < selection->bounds[plan->n_pieces];
         i++) {
        const uint8_t *types = column->array->buffers[0];
        if (field->child_of_type[types[origin + selection->rows[i]]] == UINT8_MAX)
            return SA2A_FAIL_OUT_OF_BOUNDS(field);
    }
    for (uint32_t k = 0; k < field->n_children; k++) {
        sa2a_column_t *child = child_of(plan, column, k);
        child->selection = *selection;
        child->selection.base = origin;
    }
    return SA2A_OK;
}

/* Neighbours in a piece that come from one run stay one run. */
static sa2a_status_t plan_runs(const sa2a_block_plan_t *plan, sa2a_column_t *column)
{
    const sa2a_selection_t *selection = &column->selection;
    sa2a_column_t *ends = child_of(plan, column, 0);
    ends->computed = malloc(((size_t)selection->bounds[plan->n_pieces] + 1) * sizeof(uint32_t));
    if (ends->computed == NULL)
        return allocated(NULL);

    selector_t values = begin_selection(plan, child_of(plan, column, 1), 0);
    for (uint32_t piece = 0; piece < plan->n_pieces; piece++) {
        const uint32_t *rows = selection->rows + selection->bounds[piece];
        uint32_t n = selection->bounds[piece + 1] - selection->bounds[piece];
        if ((uint64_t)n >> (8 * ends->field->width - 1) != 0)
            return SA2A_FAIL_TOO_MUCH(column->field);
        for (int64_t i = 0, previous = -1; i < n; i++) {
            int64_t run = sa2a_array_find_run(column->field, column->array,
                                              sa2a_column_origin(column) + rows[i]);
            if (run == ends->array->length)
                return SA2A_FAIL_OUT_OF_BOUNDS(column->field);
            select_range(&values, run, run != previous);
            if (values.status != SA2A_OK)
                return values.status;
            ends->computed[values.count - 1] = (uint32_t)i + 1;
            previous = run;
        }
        end_piece(&values, piece, 8);
    }
    ends->selection = values.column->selection;
    return values.status;
}

static int compare_rows(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

/* Selects the values that the rows [from, to) use, in their order, and renumbers the rows. */
static void select_used(selector_t *values, const sa2a_column_t *column, uint32_t from, uint32_t to)
{
    int64_t origin = sa2a_column_origin(column);
    uint32_t first = values->count, n_used = 0;
    for (uint32_t i = from; i < to; i++) {
        if (sa2a_is_valid(column->validity, origin + column->selection.rows[i]))
            select_range(values, column->computed[i], 1);
    }
    if (values->status != SA2A_OK)
        return;

    uint32_t *used = values->column->selection.rows + first;
    qsort(used, values->count - first, sizeof(*used), compare_rows);
    for (uint32_t i = 0; i < values->count - first; i++) {
        if (n_used == 0 || used[i] != used[n_used - 1])
            used[n_used++] = used[i];
    }
    values->count = first + n_used;
    /* A null has the index 0, which is either first among those used or not found. */
    for (uint32_t i = from; i < to; i++) {
        uint32_t *found = bsearch(&column->computed[i], used, n_used, sizeof(*used), compare_rows);
        column->computed[i] = found != NULL ? (uint32_t)(found - used) : 0;
    }
}

static sa2a_status_t plan_dictionary(const sa2a_block_plan_t *plan, sa2a_column_t *column)
{
    const sa2a_selection_t *selection = &column->selection;
    int64_t n_values = column->array->dictionary->length;
    uint32_t n = selection->bounds[plan->n_pieces];
    if (n_values > UINT32_MAX)
        return SA2A_FAIL_TOO_MUCH(column->field);
    if ((column->computed = calloc((size_t)n + 1, sizeof(uint32_t))) == NULL)
        return allocated(NULL);
    for (uint32_t i = 0; i < n; i++) {
        int64_t at = sa2a_column_origin(column) + selection->rows[i];
        if (!sa2a_is_valid(column->validity, at))
            continue;
        int64_t index = sa2a_field_load(column->field, column->array->buffers[1], at);
        if (index < 0 || index >= n_values)
            return SA2A_FAIL_OUT_OF_BOUNDS(column->field);
        column->computed[i] = (uint32_t)index;
    }

    bool whole = stays_whole(plan->table, column->field);
    selector_t values = begin_selection(plan, child_of(plan, column, 0), 0);
    for (uint32_t piece = 0; piece < plan->n_pieces; piece++) {
        uint32_t from = selection->bounds[piece], to = selection->bounds[piece + 1];
        if (whole || n_values <= to - from)
            select_range(&values, 0, n_values);
        else
            select_used(&values, column, from, to);
        end_piece(&values, piece, 8);
    }
    return values.status;
}

static sa2a_status_t plan_column(const sa2a_block_plan_t *plan, sa2a_column_t *column)
{
    /* Run ends are made afresh, and have no nulls. */
    if (column->computed != NULL)
        return SA2A_OK;
    column->validity = sa2a_array_validity(column->field, column->array);
    switch (column->field->layout) {
    case SA2A_LAYOUT_BYTES:
    case SA2A_LAYOUT_VIEW:
        return plan_strings(plan, column);
    case SA2A_LAYOUT_LIST:
    case SA2A_LAYOUT_LIST_VIEW:
    case SA2A_LAYOUT_FIXED_LIST:
        return plan_lists(plan, column);
    case SA2A_LAYOUT_STRUCT:
    case SA2A_LAYOUT_SPARSE_UNION:
        return plan_aligned(plan, column);
    case SA2A_LAYOUT_DENSE_UNION:
        return plan_dense_union(plan, column);
    case SA2A_LAYOUT_RUNS:
        return plan_runs(plan, column);
    case SA2A_LAYOUT_DICTIONARY:
        return plan_dictionary(plan, column);
    default:
        return SA2A_OK;
    }
}

/* ---- The whole block ---- */

/* Makes a piece for each of the block's partitions that has rows. `piece_of` starts zeroed, and
 * ends with the piece of each of them. */
static void count_rows(sa2a_block_plan_t *plan, sa2a_block_t block, uint32_t *restrict piece_of)
{
    const uint32_t *partitions = plan->pieces;
    for (uint32_t row = 0; row < block.n_rows; row++)
        piece_of[partitions[row]]++;

    uint32_t *bounds = plan->columns[0].selection.bounds;
    for (uint32_t partition = 0, seen = 0; seen < block.n_rows; partition++) {
        uint32_t count = piece_of[partition], piece = plan->n_pieces;
        if (count == 0)
            continue;
        seen += count;
        piece_of[partition] = UINT32_MAX;
        if (piece == block.max_pieces) {
            plan->next_partition = plan->chunks[piece - 1].partition + 1;
        } else if (partition >= block.first_partition) {
            piece_of[partition] = plan->n_pieces++;
            plan->chunks[piece].partition = partition;
            bounds[piece + 1] = bounds[piece] + count;
        }
    }
}

/* A counting sort, which keeps the order of a piece's rows. `next` starts as the pieces' bounds. */
static void sort_rows(sa2a_block_plan_t *plan, uint32_t n, const uint32_t *restrict piece_of,
                      uint32_t *restrict next)
{
    uint32_t *restrict pieces = plan->pieces, *restrict rows = plan->columns[0].selection.rows;
    for (uint32_t row = 0; row < n; row++) {
        uint32_t piece = pieces[row] = piece_of[pieces[row]];
        if (piece == UINT32_MAX)
            continue;
        __builtin_prefetch(rows + next[piece] + AHEAD_ROWS, 1);
        rows[next[piece]++] = row;
    }
}

static sa2a_status_t sort_block(sa2a_block_plan_t *plan, sa2a_block_t block, uint32_t *scratch)
{
    const uint32_t *bounds = plan->columns[0].selection.bounds;
    uint32_t *next = scratch + plan->table->n_partitions;
    count_rows(plan, block, scratch);
    memcpy(next, bounds, plan->n_pieces * sizeof(*next));
    bool has_all = bounds[plan->n_pieces] == block.n_rows;
    if (has_all && plan->n_pieces >= GROUPED_PIECES && plan->n_pieces <= SA2A_MAX_GROUPED_PIECES &&
        block.n_rows >= GROUPED_ROWS)
        return sa2a_groups_sort(plan, scratch, next);
    sort_rows(plan, block.n_rows, scratch, next);
    if (!has_all) {
        free(plan->pieces);
        plan->pieces = NULL;
    }
    return SA2A_OK;
}

static sa2a_status_t plan_rows(sa2a_block_plan_t *plan, const struct ArrowArray *batch,
                               sa2a_block_t block)
{
    const sa2a_table_t *table = plan->table;
    uint32_t n = block.n_rows;
    size_t max_pieces = n < table->n_partitions ? n : table->n_partitions;
    sa2a_column_t *root = plan->columns;
    *root = (sa2a_column_t){.field = &table->schema->root,
                            .array = batch,
                            .selection = {.base = block.first_row,
                                          .rows = malloc(n * sizeof(uint32_t)),
                                          .bounds = calloc(max_pieces + 1, sizeof(uint32_t)),
                                          .high = n},
                            .owns_selection = true};
    plan->chunks = calloc(max_pieces, sizeof(*plan->chunks));
    plan->targets = malloc(max_pieces * sizeof(*plan->targets));
    plan->pieces = malloc(n * sizeof(*plan->pieces));
    uint32_t *scratch = calloc(table->n_partitions + max_pieces, sizeof(*scratch));

    sa2a_status_t status = root->selection.rows && root->selection.bounds && plan->chunks &&
                                   plan->targets && plan->pieces && scratch
                               ? sa2a_keys_place(table->keys, batch, block.first_row, n,
                                                 table->n_partitions, plan->pieces)
                               : allocated(NULL);
    if (status == SA2A_OK)
        status = sort_block(plan, block, scratch);
    free(scratch);
    return status;
}

sa2a_status_t sa2a_block_plan(const sa2a_table_t *table, const struct ArrowArray *batch,
                              sa2a_block_t block, sa2a_block_plan_t *plan)
{
    uint32_t n_fields = table->schema->n_fields;
    assert(block.n_rows > 0 && block.n_rows <= SA2A_MAX_ROWS && block.max_pieces > 0);
    assert(block.first_row + block.n_rows <= batch->length);
    *plan = (sa2a_block_plan_t){.table = table, .columns = calloc(n_fields, sizeof(sa2a_column_t))};
    sa2a_status_t status = plan->columns ? plan_rows(plan, batch, block) : allocated(NULL);

    /* A parent comes before its children, and gives them their selections. */
    for (uint32_t i = 0; i < n_fields && status == SA2A_OK; i++)
        status = plan_column(plan, &plan->columns[i]);
    if (status == SA2A_OK)
        status = sa2a_sweep_prepare(plan);

    for (uint32_t piece = 0; piece < plan->n_pieces && status == SA2A_OK; piece++) {
        uint64_t len = sa2a_piece_prefix(n_fields, plan->alignment), sizes[SA2A_PIECE_BUFFERS];
        for (const sa2a_column_t *column = plan->columns; column < plan->columns + n_fields;
             column++)
            len += sa2a_piece_sizes(column->field, sa2a_column_node(column, piece), plan->alignment,
                                    sizes);
        plan->chunks[piece].len = len;
    }
    return status;
}

void sa2a_block_plan_free(sa2a_block_plan_t *plan)
{
    for (uint32_t i = 0; plan->columns != NULL && i < plan->table->schema->n_fields; i++) {
        sa2a_column_t *column = &plan->columns[i];
        if (column->owns_selection) {
            free(column->selection.rows);
            free(column->selection.bounds);
        }
        free(column->computed);
        free(column->data_lens);
    }
    free(plan->columns);
    free(plan->chunks);
    free(plan->pieces);
    free(plan->groups.slots);
    free(plan->groups.scratch);
    free(plan->targets);
    free(plan->tails);
}
