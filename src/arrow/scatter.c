/* Copying a planned block into its pieces, one column at a time.
 *
 * A piece's rows are spread over the whole column, so filling one piece after another would fetch
 * each cache line many times. But the rows are in order, so the first tenth of every piece comes
 * from about the first tenth of the column. A sweep therefore cuts the column into stripes that fit
 * the cache, and gives each piece its share of one stripe while it prefetches the next. */
#include "arrow/block.h"

enum {
    STRIPE_BYTES = 128 * 1024,
    MIN_RUN = 64,     /* rows of a piece in a stripe; shorter runs cost more than they save */
    RUN_MULTIPLE = 8, /* so that runs are whole vectors */
    AHEAD_PIECES = 2, /* how far ahead a destination is prefetched, and how much of it */
    AHEAD_BYTES = 4096,
    WHOLE = 65536 /* a part of a column or of a buffer is counted out of this */
};

enum { VALIDITY, VALUES, DATA, END };

/* Padding would otherwise show the receiver what the pool held before. This clears the end of a
 * buffer, so it comes before filling it. */
static void zero_padding(uint8_t *const *buffers, int which)
{
    if (buffers[which + 1] > buffers[which])
        memset(buffers[which + 1] - SA2A_PIECE_ALIGNMENT, 0, SA2A_PIECE_ALIGNMENT);
}

/* ---- Sweeps ---- */

typedef struct sweep sweep_t;

/* Handles `n` rows of a piece, which has had `done` before them. */
typedef void (*run_fn)(sweep_t *sweep, uint32_t piece, const uint32_t *rows, size_t done, size_t n);

struct sweep {
    const sa2a_block_plan_t *plan;
    const sa2a_column_t *column;
    const uint8_t *values; /* those of row 0 */
    sa2a_strings_t strings;
    bool misses_cache; /* there are so many pieces that a stripe is too large */
    struct {
        const uint8_t *start;
        size_t len, fetched;
    } sources[2];
};

static void prefetch_sources(sweep_t *sweep, uint64_t part)
{
    for (size_t i = 0; i < SA2A_COUNT_OF(sweep->sources); i++) {
        size_t at = sweep->sources[i].fetched, len = sweep->sources[i].len;
        for (size_t end = part < WHOLE ? len * part / WHOLE : len; at < end;
             at += SA2A_CACHE_LINE_BYTES)
            __builtin_prefetch(sweep->sources[i].start + at, 0, 2);
        sweep->sources[i].fetched = at;
    }
}

/* A run is too short for the processor to learn where it writes, and is often on a new page. */
static void prefetch_destination(uint8_t *const *buffers, uint64_t from, uint64_t to)
{
    for (int i = VALUES; i <= DATA; i++) {
        size_t len = (size_t)(buffers[i + 1] - buffers[i]), at = len * from / WHOLE;
        size_t end = len * to / WHOLE < at + AHEAD_BYTES ? len * to / WHOLE : at + AHEAD_BYTES;
        for (; at < end; at += SA2A_CACHE_LINE_BYTES)
            __builtin_prefetch(buffers[i] + at, 1, 2);
    }
}

static SA2A_ALWAYS_INLINE void run_sweep(sweep_t *sweep, run_fn run, bool writes)
{
    const sa2a_selection_t *selection = &sweep->column->selection;
    uint32_t n_pieces = sweep->plan->n_pieces, n_rows = selection->bounds[n_pieces];
    assert(n_pieces > 0);
    /* A few values of a long dictionary do not pay for fetching all that lie between them. */
    if ((selection->high - selection->low) / 2 > n_rows)
        sweep->sources[0].len = sweep->sources[1].len = 0;

    uint64_t by_size = (sweep->sources[0].len + sweep->sources[1].len) / STRIPE_BYTES;
    uint64_t by_rows = n_rows / n_pieces / MIN_RUN;
    uint64_t step = WHOLE / ((by_size < by_rows ? by_size : by_rows) + 1) + 1;
    sweep->misses_cache = by_size > 8 * (by_rows + 1);
    uint64_t piece_step = (step << 16) / n_pieces;
    for (uint64_t part = 0; part < WHOLE; part += step) {
        uint64_t end = part + step < WHOLE ? part + step : WHOLE;
        for (uint32_t piece = 0; piece < n_pieces; piece++) {
            prefetch_sources(sweep, end + ((piece + 1) * piece_step >> 16));
            if (writes && piece + AHEAD_PIECES < n_pieces)
                prefetch_destination(sweep->plan->buffers[piece + AHEAD_PIECES], part, end);
            uint64_t n = selection->bounds[piece + 1] - selection->bounds[piece];
            uint64_t from = n * part / WHOLE / RUN_MULTIPLE * RUN_MULTIPLE;
            uint64_t to = end < WHOLE ? n * end / WHOLE / RUN_MULTIPLE * RUN_MULTIPLE : n;
            run(sweep, piece, selection->rows + selection->bounds[piece] + from, from, to - from);
        }
    }
}

/* The column has rows, and its second buffer holds values or offsets of the field's width. */
static sweep_t begin_sweep(const sa2a_block_plan_t *plan, const sa2a_column_t *column)
{
    const sa2a_selection_t *selection = &column->selection;
    size_t width = column->field->width;
    assert(selection->low < selection->high);
    const uint8_t *values = column->array->buffers[1];
    values += (size_t)sa2a_column_origin(column) * width;
    return (sweep_t){
        .plan = plan,
        .column = column,
        .values = values,
        .strings = {.offsets = values, .width = width, .length_bits = column->length_bits},
        .sources = {{values + selection->low * width, (selection->high - selection->low) * width}}};
}

static void measure_run(sweep_t *sweep, uint32_t piece, const uint32_t *rows, size_t done, size_t n)
{
    (void)done;
    sweep->column->data_lens[piece] +=
        sweep->plan->table->kernels->measure(&sweep->strings, rows, n);
}

/* Flags, codes and ids are often strings of one length, whose offsets need no looking up. */
static size_t find_common_len(const sweep_t *sweep)
{
    const sa2a_selection_t *selection = &sweep->column->selection;
    if (selection->low > 0 || selection->high > selection->bounds[sweep->plan->n_pieces])
        return 0;
    size_t width = sweep->strings.width;
    uint64_t end = (uint64_t)sa2a_load(sweep->values, width, 0);
    uint64_t len = (uint64_t)sa2a_load(sweep->values, width, 1) - end;
    for (int64_t i = 1; i <= selection->high; i++) {
        if ((uint64_t)sa2a_load(sweep->values, width, i) != (end += len))
            return 0;
    }
    return len;
}

void sa2a_block_measure(const sa2a_block_plan_t *plan, sa2a_column_t *column)
{
    sweep_t sweep = begin_sweep(plan, column);
    column->length_bits = column->common_len = find_common_len(&sweep);
    if (column->common_len == 0) {
        run_sweep(&sweep, measure_run, false);
        column->length_bits = sweep.strings.length_bits;
        return;
    }
    const uint32_t *bounds = column->selection.bounds;
    for (uint32_t piece = 0; piece < plan->n_pieces; piece++)
        column->data_lens[piece] = (bounds[piece + 1] - bounds[piece]) * column->common_len;
}

static void copy_values(sweep_t *sweep, uint32_t piece, const uint32_t *rows, size_t done, size_t n)
{
    size_t width = sweep->column->field->width;
    if (done == 0)
        zero_padding(sweep->plan->buffers[piece], VALUES);
    sweep->plan->table->kernels->gather(sweep->values, width, rows, n,
                                        sweep->plan->buffers[piece][VALUES] + done * width);
}

static void copy_strings(sweep_t *sweep, uint32_t piece, const uint32_t *rows, size_t done,
                         size_t n)
{
    sa2a_strings_t *strings = &sweep->strings;
    strings->to_offsets = sweep->plan->buffers[piece][VALUES] + done * strings->width;
    strings->to_data = sweep->plan->buffers[piece][DATA];
    strings->to_len = (int64_t)sweep->column->data_lens[piece];
    if (done == 0) {
        zero_padding(sweep->plan->buffers[piece], VALUES);
        zero_padding(sweep->plan->buffers[piece], DATA);
        sa2a_store(strings->to_offsets, strings->width, 0, 0);
    }
    size_t len = sweep->column->common_len, width = strings->width;
    if (len > 0) {
        void *offsets = strings->to_offsets;
        for (size_t i = 1; i <= n; i++)
            sa2a_store(offsets, width, i, (int64_t)((done + i) * len));
        sweep->plan->table->kernels->gather(sweep->sources[1].start, len, rows, n,
                                            strings->to_data + done * len);
        return;
    }
    /* The copy would wait for each offset and then for its string. This has many on their way. */
    for (size_t i = 0; sweep->misses_cache && i < n; i++)
        __builtin_prefetch(strings->data + sa2a_load(strings->offsets, width, rows[i]));
    sweep->plan->table->kernels->gather_strings(strings, rows, n);
}

static bool is_swept(const sa2a_column_t *column)
{
    const sa2a_field_t *field = column->field;
    return (field->layout == SA2A_LAYOUT_FIXED || field->layout == SA2A_LAYOUT_BYTES) &&
           field->width > 0 && column->computed == NULL &&
           column->selection.low < column->selection.high;
}

static void sweep_column(const sa2a_block_plan_t *plan, const sa2a_column_t *column)
{
    sweep_t sweep = begin_sweep(plan, column);
    if (column->field->layout == SA2A_LAYOUT_FIXED) {
        run_sweep(&sweep, copy_values, true);
        return;
    }
    sa2a_strings_t *strings = &sweep.strings;
    int64_t start = sa2a_load(sweep.values, strings->width, column->selection.low);
    strings->data_len = sa2a_load(sweep.values, strings->width, column->selection.high);
    strings->data = column->array->buffers[2];
    if (strings->data == NULL) {
        strings->data = sweep.values;
    } else if (strings->data_len > start) {
        sweep.sources[1].start = strings->data + start;
        sweep.sources[1].len = (size_t)(strings->data_len - start);
    }
    if (column->common_len > 0)
        sweep.sources[0].len = 0;
    run_sweep(&sweep, copy_strings, true);
}

/* ---- Layouts that are copied a piece at a time ---- */

/* One piece's share of a column. */
typedef struct share {
    const sa2a_column_t *column;
    int64_t origin;
    const uint32_t *rows;
    uint32_t n;
    uint8_t *const *to;
} share_t;

static void copy_bits(const share_t *share, const uint8_t *bits, uint8_t *to)
{
    for (uint64_t i = 0; i < share->n; i += 64) {
        uint64_t word = 0;
        for (uint64_t k = 0; k < 64 && i + k < share->n; k++)
            word |= (uint64_t)sa2a_bit(bits, share->origin + share->rows[i + k]) << k;
        memcpy(to + i / 8, &word, sizeof(word));
    }
}

static void copy_views(const share_t *share)
{
    const void **buffers = share->column->array->buffers;
    int32_t end = 0;
    for (uint32_t i = 0; i < share->n; i++) {
        int64_t at = share->origin + share->rows[i];
        sa2a_view_t view = {0};
        if (sa2a_is_valid(share->column->validity, at))
            view = sa2a_view_load(buffers[1], at);
        if (view.len > SA2A_VIEW_INLINE) {
            const uint8_t *data = buffers[2 + view.buffer];
            memcpy(share->to[DATA] + end, data + view.offset, (size_t)view.len);
            view.buffer = 0;
            view.offset = end;
            end += view.len;
        }
        memcpy(share->to[VALUES] + i * sizeof(view), &view, sizeof(view));
    }
}

static void copy_lists(const share_t *share)
{
    const sa2a_field_t *field = share->column->field;
    int64_t end = 0, start;
    for (uint32_t i = 0; i < share->n; i++) {
        int64_t len = sa2a_column_list(share->column, share->origin + share->rows[i], &start);
        sa2a_store(share->to[VALUES], field->width, i, end);
        if (field->layout == SA2A_LAYOUT_LIST_VIEW)
            sa2a_store(share->to[DATA], field->width, i, len);
        end += len;
    }
    if (field->layout == SA2A_LAYOUT_LIST)
        sa2a_store(share->to[VALUES], field->width, share->n, end);
}

static void copy_union(const share_t *share)
{
    const sa2a_field_t *field = share->column->field;
    int64_t counts[SA2A_UNION_TYPES] = {0};
    for (uint32_t i = 0; i < share->n; i++) {
        const uint8_t *types = share->column->array->buffers[0];
        uint8_t type = types[share->origin + share->rows[i]];
        share->to[VALUES][i] = type;
        if (field->layout == SA2A_LAYOUT_DENSE_UNION)
            sa2a_store(share->to[DATA], field->width, i, counts[type]++);
    }
}

static void copy_share(const sa2a_block_plan_t *plan, const sa2a_column_t *column, uint32_t piece)
{
    const sa2a_field_t *field = column->field;
    const uint32_t *bounds = column->selection.bounds + piece;
    share_t share = {column, sa2a_column_origin(column), column->selection.rows + bounds[0],
                     bounds[1] - bounds[0], plan->buffers[piece]};
    zero_padding(share.to, VALIDITY);
    if (column->validity != NULL)
        copy_bits(&share, column->validity, share.to[VALIDITY]);
    if (is_swept(column))
        return;

    zero_padding(share.to, VALUES);
    zero_padding(share.to, DATA);
    for (uint32_t i = 0; column->computed != NULL && i < share.n; i++)
        sa2a_store(share.to[VALUES], field->width, i, column->computed[bounds[0] + i]);
    if (field->layout == SA2A_LAYOUT_BITS)
        copy_bits(&share, column->array->buffers[1], share.to[VALUES]);
    else if (field->layout == SA2A_LAYOUT_VIEW)
        copy_views(&share);
    else if (field->layout == SA2A_LAYOUT_LIST || field->layout == SA2A_LAYOUT_LIST_VIEW)
        copy_lists(&share);
    else if (field->child_of_type != NULL)
        copy_union(&share);
}

/* ---- The whole block ---- */

/* Moves on to a column's buffers in one piece. */
static void place_buffers(const sa2a_column_t *column, uint32_t piece, uint8_t **buffers)
{
    uint64_t sizes[SA2A_PIECE_BUFFERS];
    sa2a_piece_sizes(column->field, sa2a_column_node(column, piece), sizes);
    buffers[0] = buffers[END];
    for (int i = 0; i < SA2A_PIECE_BUFFERS; i++)
        buffers[i + 1] = buffers[i] + sizes[i];
}

void sa2a_block_scatter(const sa2a_block_plan_t *plan)
{
    uint32_t n_fields = plan->table->schema->n_fields;
    sa2a_piece_head_t head = {SA2A_PIECE_MAGIC, n_fields, sa2a_keys_fingerprint(plan->table->keys)};
    for (uint32_t piece = 0; piece < plan->n_pieces; piece++) {
        sa2a_piece_head_t *start = plan->chunks[piece].data;
        sa2a_piece_node_t *nodes = (sa2a_piece_node_t *)(start + 1);
        *start = head;
        for (uint32_t i = 0; i < n_fields; i++)
            nodes[i] = sa2a_column_node(&plan->columns[i], piece);
        plan->buffers[piece][END] = (uint8_t *)(nodes + n_fields);
    }

    for (const sa2a_column_t *column = plan->columns; column < plan->columns + n_fields; column++) {
        for (uint32_t piece = 0; piece < plan->n_pieces; piece++) {
            place_buffers(column, piece, plan->buffers[piece]);
            copy_share(plan, column, piece);
        }
        if (is_swept(column))
            sweep_column(plan, column);
    }
}
