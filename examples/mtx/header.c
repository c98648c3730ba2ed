#include "header.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A caller allocates vectors by the dimensions, so a few bytes of file must not be able to claim
 * gigabytes. Past a modest size, they have to be in proportion to the entries. */
enum { MODEST_DIMENSION = 1 << 24, MAX_ROWS_PER_ENTRY = 64 };
static const uint64_t max_stored = UINT64_C(1) << 40;

static const mtx_field_t fields[] = {
    {"real", 1},    {"double", 1},           {"float", 1},   {"integer", 1},
    {"complex", 2}, {"unsigned-integer", 1}, {"pattern", 0},
};

static const mtx_symmetry_t symmetries[] = {
    {"general", false, 0, 0},  {"unsymmetric", false, 0, 0},     {"asymmetric", false, 0, 0},
    {"symmetric", true, 1, 1}, {"skew-symmetric", true, -1, -1}, {"skew_symmetric", true, -1, -1},
    {"skew", true, -1, -1},    {"hermitian", true, 1, -1},
};

static bool is(const char *word, const char *name)
{
    return strcasecmp(word, name) == 0;
}

/* Banners in the wild vary in letter case, in their percent signs and in the order of their words,
 * so each word is taken for itself. One that is unknown might change the meaning: it is refused. */
static bool read_banner_word(mtx_scanner_t *scanner, const char *word, mtx_header_t *header)
{
    word += strspn(word, "%");
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (is(word, fields[i].name)) {
            header->field = &fields[i];
            return true;
        }
    }
    for (size_t i = 0; i < COUNT_OF(symmetries); i++) {
        if (is(word, symmetries[i].name)) {
            /* The first stands, for the sake of "skew symmetric". */
            header->symmetry = header->symmetry ? header->symmetry : &symmetries[i];
            return true;
        }
    }
    if (is(word, "array"))
        return mtx_reject(scanner, "this is a dense 'array' file; only 'coordinate' is read");
    if (!*word || is(word, "MatrixMarket") || is(word, "matrix") || is(word, "market") ||
        is(word, "coordinate"))
        return true;
    return mtx_reject(scanner, "unknown word '%.40s' in the banner", word);
}

static bool is_banner(const mtx_scanner_t *scanner)
{
    char start[32] = "";
    snprintf(start, sizeof(start), "%.14s%.14s", scanner->fields[0],
             scanner->n_fields > 1 ? scanner->fields[1] : "");
    return strncasecmp(start + strspn(start, "%"), "MatrixMarket", strlen("MatrixMarket")) == 0;
}

/* Passes over comments that were put above the banner. */
static bool find_banner(mtx_scanner_t *scanner)
{
    while (mtx_scan_line(scanner)) {
        if (scanner->line_number == 0)
            return mtx_reject(scanner, "the file is empty");
        if (scanner->n_fields > 0 && is_banner(scanner))
            return true;
        if (scanner->n_fields == 0 || !strchr("%#", scanner->fields[0][0]))
            return mtx_reject(scanner, "expected a banner such as "
                                       "'%%%%MatrixMarket matrix coordinate real general'");
    }
    return false;
}

static bool read_banner(mtx_scanner_t *scanner, mtx_header_t *header)
{
    if (!find_banner(scanner))
        return false;
    /* A comment may follow the words. */
    for (size_t i = 0; i < scanner->n_fields; i++) {
        if (header->field && scanner->fields[i][0] == '%')
            break;
        if (!read_banner_word(scanner, scanner->fields[i], header))
            return false;
    }
    if (!header->symmetry)
        header->symmetry = &symmetries[0];
    return header->field ||
           mtx_reject(scanner, "the banner names no field: real, integer, complex or pattern");
}

static bool check_size(mtx_scanner_t *scanner, const mtx_header_t *header)
{
    uint64_t longer = header->n_rows > header->n_cols ? header->n_rows : header->n_cols;
    if (header->symmetry->mirrored && header->n_rows != header->n_cols)
        return mtx_reject(scanner, "a %s matrix must be square, not %" PRIu64 " x %" PRIu64,
                          header->symmetry->name, header->n_rows, header->n_cols);
    if (longer > MODEST_DIMENSION && longer / MAX_ROWS_PER_ENTRY > header->n_stored)
        return mtx_reject(scanner,
                          "the size %" PRIu64 " x %" PRIu64 " is too large for %" PRIu64 " entries",
                          header->n_rows, header->n_cols, header->n_stored);
    if (header->n_stored > 0 && (header->n_rows == 0 || header->n_cols == 0))
        return mtx_reject(scanner, "a matrix with no rows or no columns cannot have entries");
    return true;
}

bool mtx_read_header(mtx_scanner_t *scanner, mtx_header_t *header)
{
    *header = (mtx_header_t){0};
    if (!read_banner(scanner, header) || !mtx_scan_data(scanner))
        return false;
    if (scanner->n_fields == 0)
        return mtx_reject(scanner, "the file is truncated: it ends before the size line");
    if (scanner->n_fields != 3)
        return mtx_reject(scanner, "expected the size line: rows, columns and entries, "
                                   "separated by blanks");
    header->size_line_number = scanner->line_number;
    return mtx_scan_whole(scanner, 0, "number of rows", 0, INT32_MAX, &header->n_rows) &&
           mtx_scan_whole(scanner, 1, "number of columns", 0, INT32_MAX, &header->n_cols) &&
           mtx_scan_whole(scanner, 2, "number of entries", 0, max_stored, &header->n_stored) &&
           check_size(scanner, header);
}
