/* A table with the columns of TPC-H's lineitem, and values of the same ranges and lengths. Decimals
 * are doubles, dates are timestamps and strings have 64-bit offsets, as they come from pandas. */
#ifndef BENCH_SHUFFLE_LINEITEM_H
#define BENCH_SHUFFLE_LINEITEM_H

#include <sa2a/arrow.h>

enum { LINEITEM_COLUMNS = 16, LINEITEM_BUFFERS = 3 };

typedef struct lineitem_schema {
    struct ArrowSchema root, columns[LINEITEM_COLUMNS], *children[LINEITEM_COLUMNS];
} lineitem_schema_t;

typedef struct lineitem {
    struct ArrowArray root, columns[LINEITEM_COLUMNS], *children[LINEITEM_COLUMNS];
    const void *pointers[LINEITEM_COLUMNS][LINEITEM_BUFFERS];
    char *buffers[LINEITEM_COLUMNS][LINEITEM_BUFFERS];
    size_t lens[LINEITEM_COLUMNS][LINEITEM_BUFFERS];
} lineitem_t;

/* Neither struct may move once it is filled. */
void lineitem_describe(lineitem_schema_t *schema);
void lineitem_fill(lineitem_t *batch, size_t n_rows, uint64_t seed);
void lineitem_free(lineitem_t *batch);

/* Returns a sum over the rows of any batch of this schema, to which every byte of a row adds. */
uint64_t lineitem_checksum(const struct ArrowArray *batch);

#endif
