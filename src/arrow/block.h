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
} sa2a_table_t;

typedef struct sa2a_block_plan {
    const sa2a_table_t *table;
    uint32_t n_pieces;                           /* one for each partition that gets rows */
    sa2a_shuffle_chunk_t *chunks;                /* of each, with its partition and length */
    sa2a_column_t *columns;                      /* by the index of their fields */
    uint8_t *(*buffers)[SA2A_PIECE_BUFFERS + 1]; /* for scattering: where each piece's lie */
} sa2a_block_plan_t;

/* Returns how many rows of `batch`, which has some, make a block of about `bytes`. */
uint32_t sa2a_block_rows(const sa2a_table_t *table, const struct ArrowArray *batch, size_t bytes);

/* Plans `n` rows from `first` on. Free the plan whatever this returns. */
sa2a_status_t sa2a_block_plan(const sa2a_table_t *table, const struct ArrowArray *batch,
                              int64_t first, uint32_t n, sa2a_block_plan_t *plan);

/* Writes every byte of the chunks, whose `data` the caller has set. */
void sa2a_block_scatter(const sa2a_block_plan_t *plan);

void sa2a_block_plan_free(sa2a_block_plan_t *plan);

/* ---- Between block.c, which plans, and scatter.c, which has the loops over long columns ---- */

/* Fills the `data_lens`, `length_bits` and `common_len` of a column of strings with offsets. */
void sa2a_block_measure(const sa2a_block_plan_t *plan, sa2a_column_t *column);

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
