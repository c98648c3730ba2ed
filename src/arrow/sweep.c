/* Copying a column of fixed-width values or of strings to its pieces, at the speed of memory.
 *
 * A piece's rows are spread over the whole column, so filling one piece after another would fetch
 * each cache line many times. But the rows are in order, so the first tenth of every piece comes
 * from about the first tenth of the column. A sweep therefore cuts the column into stripes that fit
 * the cache, and gives each piece its run of one stripe while it prefetches the next.
 *
 * With thousands of pieces, those runs would be a few rows each, so groups.c goes first.
 *
 * A large block would only pass through the cache. Its rows are gathered in a small buffer, and
 * leave that as whole cache lines, which memory takes without reading them first. Numbers of 4 and
 * 8 bytes are gathered in registers instead. */
#include "arrow/block.h"

#include <stdlib.h>

enum {
    LINE = SA2A_CACHE_LINE_BYTES,
    STRIPE_BYTES = 128 << 10,
    MAX_STRIPE_BYTES = 512 << 10, /* a column that needs larger stripes goes by groups */
    MAX_SCRATCH_BYTES = 16 << 20,
    MIN_RUN = 64,   /* rows of a piece in a stripe; shorter runs cost more than they save */
    STEP_ROWS = 64, /* prefetching, gathering and streaming take turns this often, and so overlap */
    AHEAD_TARGETS = 2,
    MIN_STREAMED_BYTES = 2 << 20, /* of a block */
    MIN_STREAMED_ROWS = 32,       /* of a piece, on average, to be worth padding to whole lines */
    MAX_STREAMED_LEN = 255,       /* of a value or a string */
    WHOLE = 1 << 16               /* a fraction is counted out of this */
};

/* The part of a buffer that is read. */
typedef struct source {
    const uint8_t *start;
    size_t len, fetched;
    uint64_t row_len; /* on average, as a fraction */
} source_t;

typedef struct sweep {
    const sa2a_kernels_t *kernels;
    const uint32_t *rows, *bounds;
    sa2a_target_t *targets;
    uint32_t n_targets;
    size_t padding;         /* the alignment that the targets' buffers are padded to, or 0 */
    uint8_t (*tails)[LINE]; /* NULL unless it streams */

    const uint8_t *values; /* or the offsets, from row 0 on */
    size_t width;
    int buffer;             /* of the targets, that those go to */
    sa2a_strings_t strings; /* its `data` is NULL for values of a fixed width */
    source_t sources[2];
    uint64_t horizon; /* the rows that are done, and as many more as should be prefetched */
} sweep_t;

/* ---- Streaming ---- */

/* Collects the next bytes of a buffer until they make whole lines. */
typedef struct combiner {
    _Alignas(LINE) uint8_t bytes[STEP_ROWS * MAX_STREAMED_LEN + 2 * LINE];
    uint8_t *line; /* where `bytes` belong */
    size_t len;
} combiner_t;

/* Goes on at `to`. `tail` has what comes before that in its line. */
static void resume(combiner_t *combiner, uint8_t *to, const uint8_t *tail)
{
    combiner->len = (uintptr_t)to % LINE;
    combiner->line = to - combiner->len;
    if (combiner->len > 0)
        memcpy(combiner->bytes, tail, LINE);
}

/* Takes `len` bytes that were written after those that it had. */
static void advance(combiner_t *combiner, const sa2a_kernels_t *kernels, size_t len)
{
    size_t n_lines = (combiner->len + len) / LINE;
    combiner->len = (combiner->len + len) % LINE;
    if (n_lines == 0)
        return;
    kernels->stream(combiner->line, combiner->bytes, n_lines);
    combiner->line += n_lines * LINE;
    if (combiner->len > 0)
        memcpy(combiner->bytes, combiner->bytes + n_lines * LINE, LINE);
}

/* Leaves an unfinished line in `tail`. */
static void suspend(const combiner_t *combiner, uint8_t *tail)
{
    if (combiner->len > 0)
        memcpy(tail, combiner->bytes, LINE);
}

/* Ends the buffer, padding an unfinished line with zeros. */
static void finish(combiner_t *combiner, const sa2a_kernels_t *kernels)
{
    if (combiner->len == 0)
        return;
    memset(combiner->bytes + combiner->len, 0, LINE);
    kernels->stream(combiner->line, combiner->bytes, 1);
}

/* ---- Runs ---- */

/* The rows of one target in one stripe. The target has had `done` before them. */
typedef struct run {
    uint32_t target;
    size_t done, n;
} run_t;

/* A prefetch never faults, so this may pass the end of a buffer. */
static SA2A_ALWAYS_INLINE void prefetch(const void *base, size_t offset, size_t len)
{
    for (size_t at = offset; at < offset + len; at += LINE)
        __builtin_prefetch((const char *)base + at, 0, 2);
}

/* Prefetches as much as `n` rows use: of the next stripe, and of a later target's rows. */
static SA2A_ALWAYS_INLINE void look_ahead(sweep_t *sweep, uint32_t target, size_t done, size_t n)
{
    sweep->horizon += n;
    for (source_t *source = sweep->sources; source < sweep->sources + 2; source++) {
        size_t at = source->fetched, end = sweep->horizon * source->row_len / WHOLE;
        for (end = end < source->len ? end : source->len; at < end; at += LINE)
            __builtin_prefetch(source->start + at, 0, 2);
        source->fetched = at;
    }
    if (target + AHEAD_TARGETS < sweep->n_targets)
        prefetch(sweep->rows + sweep->bounds[target + AHEAD_TARGETS], done * sizeof(uint32_t),
                 n * sizeof(uint32_t));
}

static size_t step_from(run_t run, size_t i)
{
    return run.n - i < STEP_ROWS ? run.n - i : STEP_ROWS;
}

/* Writes straight to the target. A run is too short for the processor to learn where it writes, so
 * it prefetches for a later target. */
static void copy_run(sweep_t *sweep, run_t run)
{
    sa2a_target_t *target = &sweep->targets[run.target];
    const sa2a_target_t *later = &sweep->targets[(run.target + AHEAD_TARGETS) % sweep->n_targets];
    const uint32_t *rows = sweep->rows + sweep->bounds[run.target];
    uint8_t *values = target->buffers[sweep->buffer];
    size_t width = sweep->width, later_filled = (size_t)later->filled;
    if (run.done == 0)
        sa2a_zero_padding(target->buffers, sweep->buffer, sweep->padding);
    if (run.done == 0 && sweep->strings.data != NULL) {
        sa2a_zero_padding(target->buffers, SA2A_DATA, sweep->padding);
        sa2a_store(values, width, 0, target->filled);
    }

    for (size_t i = 0, n; (n = step_from(run, i)) > 0; i += n) {
        size_t done = run.done + i;
        look_ahead(sweep, run.target, done, n);
        prefetch(later->buffers[sweep->buffer], done * width, width <= LINE ? n * width : 0);
        if (sweep->strings.data == NULL) {
            sweep->kernels->gather(sweep->values, width, rows + done, n, values + done * width);
            continue;
        }
        sa2a_string_sink_t sink = {values + (done + 1) * width, width,
                                   target->buffers[SA2A_DATA] + target->filled, target->filled,
                                   target->data_len - target->filled};
        size_t len = (size_t)sweep->kernels->gather_strings(&sweep->strings, rows + done, n, &sink);
        target->filled += (int64_t)len;
        prefetch(later->buffers[SA2A_DATA], later_filled, len <= n * LINE ? len : 0);
        later_filled += len;
    }
}

/* Whole lines of values need not pass through the combiner. */
static void stream_values(const sweep_t *sweep, combiner_t *combiner, const uint32_t *rows,
                          size_t n)
{
    size_t width = sweep->width;
    size_t done =
        combiner->len == 0 ? sa2a_stream_gather(sweep->values, width, rows, n, combiner->line) : 0;
    combiner->line += done * width;
    if (done == n)
        return;
    sweep->kernels->gather(sweep->values, width, rows + done, n - done,
                           combiner->bytes + combiner->len);
    advance(combiner, sweep->kernels, (n - done) * width);
}

static void stream_run(sweep_t *sweep, run_t run)
{
    const sa2a_kernels_t *kernels = sweep->kernels;
    sa2a_target_t *target = &sweep->targets[run.target];
    const uint32_t *rows = sweep->rows + sweep->bounds[run.target];
    uint8_t(*tails)[LINE] = sweep->tails + 2 * (size_t)run.target;
    bool has_strings = sweep->strings.data != NULL;
    size_t width = sweep->width;

    /* Offsets begin with a zero. */
    if (run.done == 0 && has_strings)
        memset(tails[0], 0, LINE);
    combiner_t values, data;
    resume(&values, target->buffers[sweep->buffer] + (run.done + has_strings) * width, tails[0]);
    resume(&data, target->buffers[SA2A_DATA] + target->filled, tails[1]);
    for (size_t i = 0, n; (n = step_from(run, i)) > 0; i += n) {
        size_t done = run.done + i;
        look_ahead(sweep, run.target, done, n);
        if (has_strings) {
            sa2a_string_sink_t sink = {values.bytes + values.len, width, data.bytes + data.len,
                                       target->filled, (int64_t)(sizeof(data.bytes) - data.len)};
            int64_t len = kernels->gather_strings(&sweep->strings, rows + done, n, &sink);
            target->filled += len;
            advance(&data, kernels, (size_t)len);
            advance(&values, kernels, n * width);
        } else {
            stream_values(sweep, &values, rows + done, n);
        }
    }
    if (sweep->bounds[run.target] + run.done + run.n == sweep->bounds[run.target + 1]) {
        finish(&values, kernels);
        finish(&data, kernels);
    } else {
        suspend(&values, tails[0]);
        suspend(&data, tails[1]);
    }
}

/* ---- Sweeps ---- */

static size_t source_bytes(const sweep_t *sweep)
{
    return sweep->sources[0].len + sweep->sources[1].len;
}

static uint64_t count_stripes(const sweep_t *sweep)
{
    uint64_t by_size = source_bytes(sweep) / STRIPE_BYTES + 1;
    uint64_t by_rows = sweep->bounds[sweep->n_targets] / sweep->n_targets / MIN_RUN;
    return by_size < by_rows ? by_size : by_rows > 0 ? by_rows : 1;
}

/* It prefetches one of `n_parts` of the column ahead. */
static void run_sweep(sweep_t sweep, uint64_t n_stripes, uint64_t n_parts)
{
    uint64_t n_rows = sweep.bounds[sweep.n_targets];
    assert(n_rows > 0 && n_stripes > 0 && n_parts > 0);
    for (source_t *source = sweep.sources; source < sweep.sources + 2; source++)
        source->row_len = source->len * WHOLE / n_rows + 1;
    sweep.horizon = n_rows / n_parts;

    for (uint64_t stripe = 0; stripe < n_stripes; stripe++) {
        uint64_t from = stripe * WHOLE / n_stripes, to = (stripe + 1) * WHOLE / n_stripes;
        for (uint32_t target = 0; target < sweep.n_targets; target++) {
            /* All runs but the last are whole vectors. */
            uint64_t n = sweep.bounds[target + 1] - sweep.bounds[target];
            size_t done = n * from / WHOLE / 16 * 16;
            run_t run = {target, done, (to < WHOLE ? n * to / WHOLE / 16 * 16 : n) - done};
            if (sweep.tails != NULL)
                stream_run(&sweep, run);
            else
                copy_run(&sweep, run);
        }
    }
}

/* Says whether the column's elements are the block's rows, and all of them. */
static bool has_all_rows(const sa2a_block_plan_t *plan, const sa2a_column_t *column)
{
    return plan->pieces != NULL && column->selection.rows == plan->columns[0].selection.rows;
}

static const uint8_t *values_of(const sa2a_column_t *column)
{
    const uint8_t *values = column->array->buffers[1];
    return values + (size_t)sa2a_column_origin(column) * column->field->width;
}

/* Describes a sweep straight to the pieces. Strings of one length count as values of that width. */
static sweep_t describe_sweep(const sa2a_block_plan_t *plan, const sa2a_column_t *column)
{
    const sa2a_selection_t *selection = &column->selection;
    sweep_t sweep = {.kernels = plan->table->kernels,
                     .rows = selection->rows,
                     .bounds = selection->bounds,
                     .targets = plan->targets,
                     .n_targets = plan->n_pieces,
                     .padding = plan->alignment,
                     .values = values_of(column),
                     .width = column->field->width,
                     .buffer = SA2A_VALUES};
    if (column->field->layout == SA2A_LAYOUT_BYTES) {
        const uint8_t *data = column->length_bits > 0 ? column->array->buffers[2] : sweep.values;
        int64_t start = sa2a_load(sweep.values, sweep.width, selection->low);
        int64_t end = sa2a_load(sweep.values, sweep.width, selection->high);
        if (column->common_len > 0) {
            sweep.values = data + start;
            sweep.width = column->common_len;
            sweep.buffer = SA2A_DATA;
        } else if (column->length_bits == 0) {
            sweep.strings = (sa2a_strings_t){sweep.values, sweep.width, data};
        } else {
            sweep.strings =
                (sa2a_strings_t){sweep.values, sweep.width, data, end, column->length_bits};
            sweep.sources[1] = (source_t){data + start, end > start ? (size_t)(end - start) : 0};
        }
    }
    size_t span = selection->high - selection->low;
    sweep.sources[0] = (source_t){sweep.values + selection->low * sweep.width, span * sweep.width};
    /* A few values of a long dictionary do not pay for fetching all that lie between them. */
    if (span / 2 > selection->bounds[plan->n_pieces])
        sweep.sources[0].len = sweep.sources[1].len = 0;
    if (sweep.width <= MAX_STREAMED_LEN && column->length_bits <= MAX_STREAMED_LEN)
        sweep.tails = plan->tails;
    return sweep;
}

/* Returns the memory that the column needs to go by groups, or 0 if it should not. */
static size_t scratch_bytes(const sa2a_block_plan_t *plan, const sa2a_column_t *column,
                            const sweep_t *sweep)
{
    size_t bytes = source_bytes(sweep);
    bool by_groups = plan->groups.count > 0 && has_all_rows(plan, column) &&
                     bytes / count_stripes(sweep) > MAX_STRIPE_BYTES && bytes <= MAX_SCRATCH_BYTES;
    return by_groups ? sa2a_groups_scratch_bytes(plan, sweep->width, sweep->sources[1].len) : 0;
}

/* Copies the column to the scratch memory in the order of the groups, and makes that its source. */
static void sort_by_group(const sa2a_block_plan_t *plan, sweep_t *sweep)
{
    const sa2a_groups_t *groups = &plan->groups;
    sweep->rows = groups->slots;
    sweep->sources[0].start = groups->scratch;
    if (sweep->strings.data == NULL) {
        sa2a_groups_deal_values(plan, sweep->values, sweep->width);
        sweep->values = groups->scratch;
        return;
    }
    sweep->strings = sa2a_groups_deal_strings(plan, sweep->strings);
    sweep->sources[0].len = sweep->sources[0].len / sweep->width * sweep->strings.width;
    sweep->sources[1] = (source_t){sweep->strings.data, (size_t)sweep->strings.data_len};
}

/* Writes the offsets of strings that have one length. */
static void count_offsets(const sa2a_block_plan_t *plan, const sa2a_column_t *column,
                          uint32_t piece)
{
    uint8_t *const *buffers = plan->targets[piece].buffers;
    size_t width = column->field->width, len = column->common_len;
    run_t run = {piece, 0, sa2a_column_node(column, piece).length + 1};
    combiner_t offsets;
    offsets.line = buffers[SA2A_VALUES];
    offsets.len = 0;
    if (plan->tails == NULL)
        sa2a_zero_padding(buffers, SA2A_VALUES, plan->alignment);
    for (size_t i = 0, n; (n = step_from(run, i)) > 0; i += n) {
        void *to = plan->tails != NULL ? offsets.bytes : buffers[SA2A_VALUES] + i * width;
        plan->table->kernels->count(i * len, len, width, n, to);
        if (plan->tails != NULL)
            advance(&offsets, plan->table->kernels, n * width);
    }
    finish(&offsets, plan->table->kernels);
}

void sa2a_sweep_column(const sa2a_block_plan_t *plan, const sa2a_column_t *column)
{
    for (uint32_t piece = 0; column->common_len > 0 && piece < plan->n_pieces; piece++)
        count_offsets(plan, column, piece);
    sweep_t sweep = describe_sweep(plan, column);
    if (scratch_bytes(plan, column, &sweep) == 0) {
        run_sweep(sweep, count_stripes(&sweep), count_stripes(&sweep));
        return;
    }
    sort_by_group(plan, &sweep);
    run_sweep(sweep, 1, plan->groups.count);
}

/* ---- Planning ---- */

sa2a_status_t sa2a_sweep_prepare(sa2a_block_plan_t *plan)
{
    size_t bytes = 0, scratch = 0;
    for (uint32_t i = 0; i < plan->table->schema->n_fields; i++) {
        const sa2a_column_t *column = &plan->columns[i];
        if (!sa2a_column_is_swept(column))
            continue;
        sweep_t sweep = describe_sweep(plan, column);
        size_t needed = scratch_bytes(plan, column, &sweep);
        scratch = needed > scratch ? needed : scratch;
        bytes += source_bytes(&sweep);
    }
    uint32_t n_rows = plan->columns[0].selection.bounds[plan->n_pieces];
    bool streams = plan->table->aligns_lines && bytes >= MIN_STREAMED_BYTES &&
                   n_rows >= (uint64_t)MIN_STREAMED_ROWS * plan->n_pieces;
    plan->alignment = streams ? LINE : SA2A_PIECE_ALIGNMENT;
    if ((streams && (plan->tails = malloc(2 * sizeof(*plan->tails) * plan->n_pieces)) == NULL) ||
        (scratch > 0 && (plan->groups.scratch = malloc(scratch)) == NULL))
        return SA2A_FAIL_NO_MEMORY("partitioning a batch");
    return SA2A_OK;
}

static SA2A_ALWAYS_INLINE uint64_t length_at(const void *offsets, size_t width, int64_t row)
{
    return (uint64_t)sa2a_load(offsets, width, row + 1) - (uint64_t)sa2a_load(offsets, width, row);
}

/* Flags, codes and ids are often strings of one length, whose offsets need no looking up. */
static size_t find_common_len(const sa2a_block_plan_t *plan, const sa2a_column_t *column)
{
    const sa2a_selection_t *selection = &column->selection;
    if (selection->low > 0 || selection->high > selection->bounds[plan->n_pieces])
        return 0;
    const uint8_t *offsets = values_of(column);
    size_t width = column->field->width;
    uint64_t len = length_at(offsets, width, 0);
    return plan->table->kernels->evenly_spaced(offsets, width, selection->high, len) ? len : 0;
}

/* Reads the offsets in their own order, and returns the bitwise or of the lengths. */
static SA2A_ALWAYS_INLINE uint64_t measure_rows(const uint8_t *offsets, size_t width, uint32_t n,
                                                const uint32_t *pieces, uint64_t *data_lens)
{
    uint64_t bits = 0;
    for (uint32_t row = 0; row < n; row++) {
        if (row % 8 == 0)
            prefetch(offsets, row * width + SA2A_PREFETCH_BYTES, 1);
        uint64_t len = length_at(offsets, width, row);
        data_lens[pieces[row]] += len;
        bits |= len;
    }
    return bits;
}

void sa2a_sweep_measure(const sa2a_block_plan_t *plan, sa2a_column_t *column)
{
    const sa2a_selection_t *selection = &column->selection;
    const uint8_t *offsets = values_of(column);
    size_t width = column->field->width;
    uint64_t *data_lens = column->data_lens;
    column->length_bits = column->common_len = find_common_len(plan, column);
    if (column->common_len == 0 && has_all_rows(plan, column)) {
        column->length_bits =
            width == 8 ? measure_rows(offsets, 8, selection->high, plan->pieces, data_lens)
                       : measure_rows(offsets, 4, selection->high, plan->pieces, data_lens);
        return;
    }
    for (uint32_t piece = 0; piece < plan->n_pieces; piece++) {
        uint32_t from = selection->bounds[piece], to = selection->bounds[piece + 1];
        data_lens[piece] = (to - from) * column->common_len;
        for (uint32_t i = from; column->common_len == 0 && i < to; i++) {
            uint64_t len = length_at(offsets, width, selection->rows[i]);
            data_lens[piece] += len;
            column->length_bits |= len;
        }
    }
}
