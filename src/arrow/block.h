/* A block is a range of a batch's rows on their way to partitions. Planning it decides which
 * elements of each array go into which piece, and so how large the pieces are. Scattering then
 * copies them, and cannot fail. */
#ifndef SA2A_ARROW_BLOCK_H
#define SA2A_ARROW_BLOCK_H

#include "arrow/kernels.h"
#include "arrow/keys.h"
#include "arrow/piece.h"

/* Elements of one array, in the order of their pieces. Piece p has rows[bounds[p]..bounds[p + 1]),
 * and a row is a position in the array, less `base`. */
typedef struct sa2a_selection {
    int64_t base;
    uint32_t *rows, *bounds;
    uint32_t low, high; /* every row is in [low, high) */
} sa2a_selection_t;

/* The plan for one field. */
typedef struct sa2a_column {
    const sa2a_field_t *field;
    const struct ArrowArray *array;
    const uint8_t *validity;
    sa2a_selection_t selection;
    bool owns_selection;  /* the fields of a struct share their parent's */
    uint32_t *computed;   /* for each row, the dictionary index or run end that replaces its own */
    uint64_t *data_lens;  /* for each piece, the bytes of its strings */
    uint64_t length_bits; /* the bitwise or of their lengths */
    size_t common_len;    /* of all its strings, or 0 if they differ */
} sa2a_column_t;

/* What is the same for all the blocks of a writer. */
typedef struct sa2a_table {
    sa2a_schema_t *schema;
    sa2a_keys_t *keys;
    const sa2a_kernels_t *kernels;
    uint32_t n_partitions;
    bool whole_dictionaries;
    bool aligns_lines; /* every chunk of the shuffle begins a cache line */
} sa2a_table_t;

/* The rows that go to at most `max_pieces` partitions, from `first_partition` on. */
typedef struct sa2a_block {
    int64_t first_row;
    uint32_t n_rows;
    uint32_t first_partition, max_pieces;
} sa2a_block_t;

/* Where one column goes in one piece. */
typedef struct sa2a_target {
    uint8_t *buffers[SA2A_PIECE_BUFFERS + 1]; /* the last is where the next column begins */
    int64_t filled, data_len;                 /* the bytes of its strings: so far, and in all */
} sa2a_target_t;

enum { SA2A_VALIDITY, SA2A_VALUES, SA2A_DATA, SA2A_BUFFERS_END };

/* A row's number shares 32 bits with the number of its piece within a group. */
enum {
    SA2A_ROW_BITS = 20,
    SA2A_MAX_ROWS = 1 << SA2A_ROW_BITS, /* of a block; more would make the pieces no cheaper */
    SA2A_MAX_GROUPED_PIECES = SA2A_MAX_GROUPS << (32 - SA2A_ROW_BITS)
};

/* With many pieces, a long column is first dealt into groups of neighbouring pieces. */
typedef struct sa2a_groups {
    uint32_t count;   /* 0 if the block has none */
    uint32_t shift;   /* from a piece's number to its group's */
    uint8_t *of_rows; /* each row's group */
    uint32_t *slots;  /* where each row is dealt to, in the order of the pieces */
    uint8_t *scratch; /* for one column, by slot */
} sa2a_groups_t;

typedef struct sa2a_block_plan {
    const sa2a_table_t *table;
    uint32_t n_pieces;            /* one for each partition that gets rows */
    uint32_t next_partition;      /* the first that was left for another block, or 0 */
    uint32_t alignment;           /* of the pieces' buffers */
    sa2a_shuffle_chunk_t *chunks; /* of each piece, with its partition and length */
    sa2a_column_t *columns;       /* by the index of their fields */
    uint32_t *pieces;             /* of each row; NULL if some rows are left for another block */
    sa2a_groups_t groups;
    sa2a_target_t *targets;                  /* for each piece, while scattering */
    uint8_t (*tails)[SA2A_CACHE_LINE_BYTES]; /* two for each, if its lines bypass the cache */
} sa2a_block_plan_t;

/* Estimates the bytes of a whole batch. */
double sa2a_block_bytes(const sa2a_table_t *table, const struct ArrowArray *batch);

/* Returns the first block of `batch`, which has rows. It comes to about `bytes`. */
sa2a_block_t sa2a_block_first(const sa2a_table_t *table, const struct ArrowArray *batch,
                              size_t bytes);

/* Free the plan whatever this returns. */
sa2a_status_t sa2a_block_plan(const sa2a_table_t *table, const struct ArrowArray *batch,
                              sa2a_block_t block, sa2a_block_plan_t *plan);

/* Writes every byte of the chunks, whose `data` the caller has set. */
void sa2a_block_scatter(const sa2a_block_plan_t *plan);

void sa2a_block_plan_free(sa2a_block_plan_t *plan);

/* ---- Between block.c, which plans, and the files that copy ---- */

/* Fills the `data_lens`, `length_bits` and `common_len` of a column of strings with offsets. */
void sa2a_sweep_measure(const sa2a_block_plan_t *plan, sa2a_column_t *column);

/* Gives a plan whose columns are planned the `alignment` and the memory that its sweeps need. */
sa2a_status_t sa2a_sweep_prepare(sa2a_block_plan_t *plan);

/* Fills all but the bitmaps of a column that is swept, in the plan's `targets`. */
void sa2a_sweep_column(const sa2a_block_plan_t *plan, const sa2a_column_t *column);

/* Sorts all the block's rows by piece, and gives the plan its groups. The plan's `pieces` begin as
 * partitions, which `piece_of` replaces. `next` starts as the pieces' bounds. */
sa2a_status_t sa2a_groups_sort(sa2a_block_plan_t *plan, const uint32_t *piece_of, uint32_t *next);

/* Returns the `scratch` that a column needs, whose values or offsets have `width` bytes. */
size_t sa2a_groups_scratch_bytes(const sa2a_block_plan_t *plan, size_t width, size_t data_len);

/* These copy a column that has exactly the block's rows to the groups' `scratch`. */
void sa2a_groups_deal_values(const sa2a_block_plan_t *plan, const uint8_t *values, size_t width);
sa2a_strings_t sa2a_groups_deal_strings(const sa2a_block_plan_t *plan, sa2a_strings_t strings);

static inline bool sa2a_column_is_swept(const sa2a_column_t *column)
{
    const sa2a_field_t *field = column->field;
    return (field->layout == SA2A_LAYOUT_FIXED || field->layout == SA2A_LAYOUT_BYTES) &&
           field->width > 0 && column->computed == NULL &&
           column->selection.low < column->selection.high;
}

/* Padding would otherwise show the receiver what the pool held before. This clears the end of a
 * buffer, so it comes before filling it. */
static inline void sa2a_zero_padding(uint8_t *const *buffers, int which, size_t alignment)
{
    for (size_t back = SA2A_PIECE_ALIGNMENT;
         buffers[which + 1] > buffers[which] && back <= alignment; back += SA2A_PIECE_ALIGNMENT)
        memset(buffers[which + 1] - back, 0, SA2A_PIECE_ALIGNMENT);
}

/* The position in the buffers of a column's row 0. */
static inline int64_t sa2a_column_origin(const sa2a_column_t *column)
{
    return column->array->offset + column->selection.base;
}

static inline sa2a_piece_node_t sa2a_column_node(const sa2a_column_t *column, uint32_t piece)
{
    const uint32_t *bounds = column->selection.bounds;
    uint64_t data_len = column->data_lens != NULL ? column->data_lens[piece] : 0;
    return (sa2a_piece_node_t){column->field->fingerprint, bounds[piece + 1] - bounds[piece],
                               2 * data_len + (column->validity != NULL)};
}

/* Returns the length of the list at `at`, and gives its start. A null list counts as empty. */
static inline int64_t sa2a_column_list(const sa2a_column_t *column, int64_t at, int64_t *start_p)
{
    const void **buffers = column->array->buffers;
    size_t width = column->field->width;
    *start_p = sa2a_load(buffers[1], width, at);
    if (!sa2a_is_valid(column->validity, at))
        return 0;
    if (column->field->layout == SA2A_LAYOUT_LIST_VIEW)
        return sa2a_load(buffers[2], width, at);
    return (int64_t)((uint64_t)sa2a_load(buffers[1], width, at + 1) - (uint64_t)*start_p);
}

#endif
