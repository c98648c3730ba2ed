#include "mtx.h"

#include "header.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool scan_entry(mtx_scanner_t *scanner, const mtx_header_t *header, mtx_entry_t *entry)
{
    size_t n_values = header->field->n_values;
    /* Graphs often keep their weights under a banner that says "pattern". */
    if (scanner->n_fields < 2 + n_values || (n_values > 0 && scanner->n_fields > 2 + n_values))
        return mtx_reject(scanner, "expected %zu numbers in each %s entry, but found %zu",
                          2 + n_values, header->field->name, scanner->n_fields);

    uint64_t row = 0;
    uint64_t col = 0;
    if (!mtx_scan_whole(scanner, 0, "row index", 1, header->n_rows, &row) ||
        !mtx_scan_whole(scanner, 1, "column index", 1, header->n_cols, &col))
        return false;
    *entry = (mtx_entry_t){.row = (uint32_t)(row - 1), .col = (uint32_t)(col - 1), .re = 1};
    return (n_values < 1 || mtx_scan_real(scanner, 2, "value", &entry->re)) &&
           (n_values < 2 || mtx_scan_real(scanner, 3, "imaginary part", &entry->im));
}

/* The array grows with what the file holds, not with what its size line claims. */
static bool append(mtx_t *matrix, size_t *capacity_p, const mtx_symmetry_t *symmetry,
                   mtx_entry_t entry)
{
    if (!matrix->entries || matrix->n_entries + 2 > *capacity_p) {
        *capacity_p = *capacity_p * 2 + 1024;
        mtx_entry_t *entries = reallocarray(matrix->entries, *capacity_p, sizeof(*entries));
        if (!entries)
            return false;
        matrix->entries = entries;
    }
    matrix->entries[matrix->n_entries++] = entry;
    if (symmetry->mirrored && entry.row != entry.col)
        matrix->entries[matrix->n_entries++] = (mtx_entry_t){
            entry.col, entry.row, symmetry->re_sign * entry.re, symmetry->im_sign * entry.im};
    return true;
}

static bool read_entries(mtx_scanner_t *scanner, const mtx_header_t *header, mtx_t *matrix)
{
    size_t capacity = 0;
    for (uint64_t n_read = 0; mtx_scan_data(scanner); n_read++) {
        if (scanner->n_fields == 0)
            return n_read == header->n_stored ||
                   mtx_reject(scanner,
                              "the file is truncated: it ends after %" PRIu64 " of the %" PRIu64
                              " entries that line %" PRIu64 " announces",
                              n_read, header->n_stored, header->size_line_number);
        if (n_read == header->n_stored)
            return mtx_reject(scanner,
                              "more than the %" PRIu64 " entries that line %" PRIu64 " announces",
                              header->n_stored, header->size_line_number);
        mtx_entry_t entry = {0};
        if (!scan_entry(scanner, header, &entry))
            return false;
        if (!append(matrix, &capacity, header->symmetry, entry))
            return mtx_reject(scanner, "out of memory");
    }
    return false;
}

bool mtx_read(const char *path, mtx_t *matrix, mtx_error_t *error)
{
    mtx_scanner_t scanner = {.file = fopen(path, "rbe"), .path = path, .error = error};
    if (!scanner.file)
        return mtx_reject(&scanner, "%s", strerror(errno));

    mtx_header_t header;
    mtx_t result = {0};
    bool ok = mtx_read_header(&scanner, &header) && read_entries(&scanner, &header, &result);
    fclose(scanner.file);
    if (!ok) {
        mtx_free(&result);
        return false;
    }
    result.n_rows = (uint32_t)header.n_rows;
    result.n_cols = (uint32_t)header.n_cols;
    *matrix = result;
    return true;
}

void mtx_free(mtx_t *matrix)
{
    free(matrix->entries);
    *matrix = (mtx_t){0};
}
