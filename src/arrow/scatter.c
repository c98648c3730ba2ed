/* Copying a planned block into its pieces, one column at a time. Values of a fixed width and
 * strings go through sweep.c, and the other layouts are copied here, a piece at a time. */
#include "arrow/block.h"

enum { AHEAD_PIECES = 8 };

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
            memcpy(share->to[SA2A_DATA] + end, data + view.offset, (size_t)view.len);
            view.buffer = 0;
            view.offset = end;
            end += view.len;
        }
        memcpy(share->to[SA2A_VALUES] + i * sizeof(view), &view, sizeof(view));
    }
}

static void copy_lists(const share_t *share)
{
    const sa2a_field_t *field = share->column->field;
    int64_t end = 0, start;
    for (uint32_t i = 0; i < share->n; i++) {
        int64_t len = sa2a_column_list(share->column, share->origin + share->rows[i], &start);
        sa2a_store(share->to[SA2A_VALUES], field->width, i, end);
        if (field->layout == SA2A_LAYOUT_LIST_VIEW)
            sa2a_store(share->to[SA2A_DATA], field->width, i, len);
        end += len;
    }
    if (field->layout == SA2A_LAYOUT_LIST)
        sa2a_store(share->to[SA2A_VALUES], field->width, share->n, end);
}

static void copy_union(const share_t *share)
{
    const sa2a_field_t *field = share->column->field;
    int64_t counts[SA2A_UNION_TYPES] = {0};
    for (uint32_t i = 0; i < share->n; i++) {
        const uint8_t *types = share->column->array->buffers[0];
        uint8_t type = types[share->origin + share->rows[i]];
        share->to[SA2A_VALUES][i] = type;
        if (field->layout == SA2A_LAYOUT_DENSE_UNION)
            sa2a_store(share->to[SA2A_DATA], field->width, i, counts[type]++);
    }
}

static void copy_share(const sa2a_block_plan_t *plan, const sa2a_column_t *column, uint32_t piece)
{
    const sa2a_field_t *field = column->field;
    const uint32_t *bounds = column->selection.bounds + piece;
    share_t share = {column, sa2a_column_origin(column), column->selection.rows + bounds[0],
                     bounds[1] - bounds[0], plan->targets[piece].buffers};
    sa2a_zero_padding(share.to, SA2A_VALIDITY, plan->alignment);
    if (column->validity != NULL)
        copy_bits(&share, column->validity, share.to[SA2A_VALIDITY]);
    if (sa2a_column_is_swept(column))
        return;

    sa2a_zero_padding(share.to, SA2A_VALUES, plan->alignment);
    sa2a_zero_padding(share.to, SA2A_DATA, plan->alignment);
    for (uint32_t i = 0; column->computed != NULL && i < share.n; i++)
        sa2a_store(share.to[SA2A_VALUES], field->width, i, column->computed[bounds[0] + i]);
    if (field->layout == SA2A_LAYOUT_BITS)
        copy_bits(&share, column->array->buffers[1], share.to[SA2A_VALUES]);
    else if (field->layout == SA2A_LAYOUT_VIEW)
        copy_views(&share);
    else if (field->layout == SA2A_LAYOUT_LIST || field->layout == SA2A_LAYOUT_LIST_VIEW)
        copy_lists(&share);
    else if (field->child_of_type != NULL)
        copy_union(&share);
}

/* Moves on to a column's buffers in one piece. */
static void place_buffers(const sa2a_block_plan_t *plan, const sa2a_column_t *column,
                          uint32_t piece)
{
    sa2a_target_t *target = &plan->targets[piece];
    sa2a_piece_node_t node = sa2a_column_node(column, piece);
    uint64_t sizes[SA2A_PIECE_BUFFERS];
    sa2a_piece_sizes(column->field, node, plan->alignment, sizes);
    target->buffers[0] = target->buffers[SA2A_BUFFERS_END];
    for (int i = 0; i < SA2A_PIECE_BUFFERS; i++)
        target->buffers[i + 1] = target->buffers[i] + sizes[i];
    target->filled = 0;
    target->data_len = (int64_t)(node.data / 2);
}

static void write_heads(const sa2a_block_plan_t *plan)
{
    uint32_t n_fields = plan->table->schema->n_fields;
    uint64_t prefix = sa2a_piece_prefix(n_fields, plan->alignment);
    sa2a_piece_head_t head = {SA2A_PIECE_MAGIC, n_fields, plan->alignment};
    for (uint32_t piece = 0; piece < plan->n_pieces; piece++) {
        for (size_t at = 0; piece + AHEAD_PIECES < plan->n_pieces && at < prefix;
             at += SA2A_CACHE_LINE_BYTES)
            __builtin_prefetch((uint8_t *)plan->chunks[piece + AHEAD_PIECES].data + at, 1);
        sa2a_piece_head_t *start = plan->chunks[piece].data;
        sa2a_piece_node_t *nodes = (sa2a_piece_node_t *)(start + 1);
        uint8_t *end = plan->targets[piece].buffers[SA2A_BUFFERS_END] = (uint8_t *)start + prefix;
        sa2a_zero_padding((uint8_t *[]){(uint8_t *)start, end}, 0, plan->alignment);
        *start = head;
        for (uint32_t i = 0; i < n_fields; i++)
            nodes[i] = sa2a_column_node(&plan->columns[i], piece);
    }
}

void sa2a_block_scatter(const sa2a_block_plan_t *plan)
{
    write_heads(plan);
    for (uint32_t i = 0; i < plan->table->schema->n_fields; i++) {
        const sa2a_column_t *column = &plan->columns[i];
        for (uint32_t piece = 0; piece < plan->n_pieces; piece++) {
            place_buffers(plan, column, piece);
            copy_share(plan, column, piece);
        }
        if (sa2a_column_is_swept(column))
            sa2a_sweep_column(plan, column);
    }
    sa2a_stream_fence();
}
