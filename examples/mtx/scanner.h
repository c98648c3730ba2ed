/* Cuts a text file into lines and fields, and words errors with their line number. */
#ifndef MTX_SCANNER_H
#define MTX_SCANNER_H

#include "mtx.h"

#include <stdio.h>

enum { MTX_MAX_LINE = 4096, MTX_MAX_FIELDS = 8 };

typedef struct mtx_scanner {
    FILE *file;
    const char *path;
    mtx_error_t *error;
    uint64_t line_number;
    size_t n_fields; /* 0 at the end of the file; those past MTX_MAX_FIELDS are dropped */
    char *fields[MTX_MAX_FIELDS];
    char line[MTX_MAX_LINE];
} mtx_scanner_t;

/* Moves to the next line that is not blank. Returns false for an error, not for the end. */
bool mtx_scan_line(mtx_scanner_t *scanner);

/* Likewise, but passes over comments too. */
bool mtx_scan_data(mtx_scanner_t *scanner);

/* Converts a field of the current line. `what` names it in the error. */
bool mtx_scan_real(mtx_scanner_t *scanner, size_t field, const char *what, double *value_p);
bool mtx_scan_whole(mtx_scanner_t *scanner, size_t field, const char *what, uint64_t min,
                    uint64_t max, uint64_t *value_p);

/* Describes a fault of the current line, and returns false. */
__attribute__((format(printf, 2, 3))) bool mtx_reject(mtx_scanner_t *scanner, const char *format,
                                                      ...);

#endif
