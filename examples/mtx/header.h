/* What precedes the entries of a Matrix Market file: the banner and the size line. */
#ifndef MTX_HEADER_H
#define MTX_HEADER_H

#include "scanner.h"

typedef struct mtx_field {
    const char *name;
    size_t n_values; /* after an entry's two indexes */
} mtx_field_t;

typedef struct mtx_symmetry {
    const char *name;
    bool mirrored;
    double re_sign, im_sign; /* of a mirror image */
} mtx_symmetry_t;

typedef struct mtx_header {
    const mtx_field_t *field;
    const mtx_symmetry_t *symmetry;
    uint64_t n_rows, n_cols, n_stored;
    uint64_t size_line_number;
} mtx_header_t;

/* Leaves the scanner on the size line. */
bool mtx_read_header(mtx_scanner_t *scanner, mtx_header_t *header);

#endif
