/* With thousands of pieces, a stripe that fits the cache has only a few rows for each. So, as in a
 * radix sort, a long column is first dealt into groups of neighbouring pieces, and a sweep then
 * takes each group to its pieces.
 *
 * Dealing reads the column in its own order, and the ends of so few groups stay in the first-level
 * cache. A group has one slot more than it has rows, for the offset after its last string. */
#include "arrow/block.h"

#include <stdlib.h>

enum {
    LINE = SA2A_CACHE_LINE_BYTES,
    AHEAD_BYTES = 2 * LINE, /* of a group's end */
    STEP_ROWS = 16
};

/* ---- Planning ---- */

static void begin_groups(const sa2a_block_plan_t *plan, uint32_t slots[SA2A_MAX_GROUPS])
{
    const sa2a_groups_t *groups = &plan->groups;
    for (uint32_t group = 0; group < groups->count; group++)
        slots[group] = plan->columns[0].selection.bounds[group << groups->shift] + group;
}

/* Gives each slot its row, with the low bits of the row's piece above that. */
static void deal_rows(const sa2a_block_plan_t *plan, const uint32_t *restrict piece_of,
                      uint32_t *restrict dealt)
{
    uint32_t slots[SA2A_MAX_GROUPS], *restrict pieces = plan->pieces, shift = plan->groups.shift;
    uint8_t *restrict of_rows = plan->groups.of_rows;
    begin_groups(plan, slots);
    for (uint32_t row = 0, n = plan->columns[0].selection.high; row < n; row++) {
        uint32_t piece = pieces[row] = piece_of[pieces[row]], group = piece >> shift;
        uint32_t *slot = dealt + slots[group]++;
        __builtin_prefetch((uint8_t *)slot + AHEAD_BYTES, 1);
        *slot = piece << SA2A_ROW_BITS | row;
        of_rows[row] = (uint8_t)group;
    }
}

/* A counting sort of one group, which keeps the order of a piece's rows. */
static void sort_group(const sa2a_block_plan_t *plan, uint32_t group, const uint32_t *dealt,
                       uint32_t *next)
{
    const sa2a_selection_t *selection = &plan->columns[0].selection;
    uint32_t size = 1U << plan->groups.shift, first = group * size;
    uint32_t end = first + size < plan->n_pieces ? first + size : plan->n_pieces;
    uint32_t from = selection->bounds[first], to = selection->bounds[end];
    uint32_t *restrict slots = plan->groups.slots, *restrict rows = selection->rows;
    for (uint32_t i = from; i < to; i++) {
        if (i % STEP_ROWS == 0) {
            __builtin_prefetch(slots + i + (to - from), 1);
            __builtin_prefetch(rows + i + (to - from), 1);
        }
        uint32_t entry = dealt[i + group],
                 at = next[first + (entry >> SA2A_ROW_BITS & (size - 1))]++;
        slots[at] = i + group;
        rows[at] = entry % SA2A_MAX_ROWS;
    }
}

sa2a_status_t sa2a_groups_sort(sa2a_block_plan_t *plan, const uint32_t *piece_of, uint32_t *next)
{
    sa2a_groups_t *groups = &plan->groups;
    size_t n = plan->columns[0].selection.high;
    assert(plan->n_pieces <= SA2A_MAX_GROUPED_PIECES);
    while ((plan->n_pieces - 1) >> groups->shift >= SA2A_MAX_GROUPS)
        groups->shift++;
    groups->count = ((plan->n_pieces - 1) >> groups->shift) + 1;

    groups->slots = malloc(n * (sizeof(*groups->slots) + sizeof(*groups->of_rows)));
    uint32_t *dealt = malloc((n + groups->count) * sizeof(*dealt));
    if (groups->slots == NULL || dealt == NULL) {
        free(dealt);
        return SA2A_FAIL_NO_MEMORY("partitioning a batch");
    }
    groups->of_rows = (uint8_t *)(groups->slots + n);
    deal_rows(plan, piece_of, dealt);
    for (uint32_t group = 0; group < groups->count; group++)
        sort_group(plan, group, dealt, next);
    free(dealt);
    return SA2A_OK;
}

/* ---- Dealing a column ---- */

size_t sa2a_groups_scratch_bytes(const sa2a_block_plan_t *plan, size_t width, size_t data_len)
{
    size_t count = plan->groups.count;
    return (plan->columns[0].selection.high + count) * width + data_len + count * LINE;
}

static SA2A_ALWAYS_INLINE void deal_values(const sa2a_block_plan_t *plan, const uint8_t *values,
                                           size_t width)
{
    const uint8_t *groups = plan->groups.of_rows;
    uint8_t *to = plan->groups.scratch;
    uint32_t slots[SA2A_MAX_GROUPS];
    begin_groups(plan, slots);

    size_t row = 0, n = plan->columns[0].selection.high;
    for (; row + STEP_ROWS <= n; row += STEP_ROWS) {
        __builtin_prefetch(groups + row + SA2A_PREFETCH_BYTES / 4, 0, 2);
        for (size_t at = 0; at < STEP_ROWS * width; at += LINE)
            __builtin_prefetch(values + row * width + at + SA2A_PREFETCH_BYTES, 0, 2);
#pragma GCC unroll 16
        for (size_t i = 0; i < STEP_ROWS; i++) {
            uint8_t *slot = to + slots[groups[row + i]]++ * width;
            __builtin_prefetch(slot + AHEAD_BYTES, 1);
            memcpy(slot, values + (row + i) * width, width);
        }
    }
    for (; row < n; row++)
        memcpy(to + slots[groups[row]]++ * width, values + row * width, width);
}

void sa2a_groups_deal_values(const sa2a_block_plan_t *plan, const uint8_t *values, size_t width)
{
    if (width == 8)
        deal_values(plan, values, 8);
    else if (width == 4)
        deal_values(plan, values, 4);
    else if (width == 16)
        deal_values(plan, values, 16);
    else if (width == 2)
        deal_values(plan, values, 2);
    else if (width == 1)
        deal_values(plan, values, 1);
    else
        deal_values(plan, values, width);
}

sa2a_strings_t sa2a_groups_deal_strings(const sa2a_block_plan_t *plan, sa2a_strings_t strings)
{
    const sa2a_groups_t *groups = &plan->groups;
    uint32_t n = plan->columns[0].selection.high, filled = 0;
    sa2a_string_groups_t to = {.offsets = (uint32_t *)groups->scratch};
    to.data = (uint8_t *)(to.offsets + n + groups->count);
    begin_groups(plan, to.slots);
    for (uint32_t group = 0, piece = 0; group < groups->count; group++, filled += LINE) {
        to.offsets[to.slots[group]] = to.ends[group] = filled;
        for (; piece < plan->n_pieces && piece >> groups->shift == group; piece++)
            filled += (uint32_t)plan->targets[piece].data_len;
    }
    plan->table->kernels->deal_strings(&strings, groups->of_rows, n, &to);
    return (sa2a_strings_t){to.offsets, sizeof(*to.offsets), to.data, filled, strings.length_bits};
}
