/* A piece is one record batch of one partition, as it lies in a chunk of the shuffle: a head, a
 * node for each field in depth-first order, and then each field's buffers in Arrow's own layout. It
 * holds no positions, since the size of every buffer follows from its node. */
#ifndef SA2A_ARROW_PIECE_H
#define SA2A_ARROW_PIECE_H

#include "arrow/schema.h"

enum { SA2A_PIECE_MAGIC = 0x32544153, SA2A_PIECE_ALIGNMENT = 16, SA2A_PIECE_BUFFERS = 3 };

typedef struct sa2a_piece_head {
    uint32_t magic; /* changes with this format */
    uint32_t n_nodes;
    uint32_t alignment; /* of its buffers: SA2A_PIECE_ALIGNMENT, or a cache line */
    uint32_t unused;
} sa2a_piece_head_t;

typedef struct sa2a_piece_node {
    uint32_t fingerprint;
    uint32_t length;
    uint64_t data; /* twice the bytes of its strings, plus 1 if it has a validity bitmap */
} sa2a_piece_node_t;

static inline uint64_t sa2a_piece_pad(uint64_t len, uint64_t alignment)
{
    return (len + alignment - 1) & -alignment;
}

/* Returns where the first buffer begins. */
static inline uint64_t sa2a_piece_prefix(uint64_t n_nodes, uint64_t alignment)
{
    return sa2a_piece_pad(sizeof(sa2a_piece_head_t) + n_nodes * sizeof(sa2a_piece_node_t),
                          alignment);
}

/* Gives the padded sizes of a node's bitmap and two further buffers, and returns their sum. */
static inline uint64_t sa2a_piece_sizes(const sa2a_field_t *field, sa2a_piece_node_t node,
                                        uint64_t alignment, uint64_t sizes[SA2A_PIECE_BUFFERS])
{
    uint64_t n = node.length, bitmap = (n + 7) / 8, values = n * field->width, sum = 0;
    sizes[0] = node.data % 2 == 1 ? bitmap : 0;
    sizes[1] = sizes[2] = 0;
    switch (field->layout) {
    case SA2A_LAYOUT_BITS:
        sizes[1] = bitmap;
        break;
    case SA2A_LAYOUT_FIXED:
    case SA2A_LAYOUT_DICTIONARY:
        sizes[1] = values;
        break;
    case SA2A_LAYOUT_BYTES:
    case SA2A_LAYOUT_LIST:
    case SA2A_LAYOUT_VIEW:
        sizes[1] = field->layout == SA2A_LAYOUT_VIEW ? values : values + field->width;
        sizes[2] = node.data / 2;
        break;
    case SA2A_LAYOUT_LIST_VIEW:
        sizes[1] = sizes[2] = values;
        break;
    case SA2A_LAYOUT_SPARSE_UNION:
    case SA2A_LAYOUT_DENSE_UNION:
        sizes[1] = n;
        sizes[2] = values;
        break;
    default:
        break;
    }
    for (int i = 0; i < SA2A_PIECE_BUFFERS; i++) {
        sizes[i] = sa2a_piece_pad(sizes[i], alignment);
        sum += sizes[i];
    }
    return sum;
}

/* Checks a piece against `schema`, and wraps it as a batch that releases it. If it refuses, it
 * releases the piece at once. */
sa2a_status_t sa2a_piece_wrap(const sa2a_schema_t *schema, sa2a_piece_t piece,
                              struct ArrowArray *batch);

#endif
