#include "scanner.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

bool mtx_reject(mtx_scanner_t *scanner, const char *format, ...)
{
    char cause[256];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof(cause), format, args);
    va_end(args);

    char place[32] = "";
    if (scanner->line_number > 0)
        snprintf(place, sizeof(place), " line %" PRIu64 ":", scanner->line_number);
    snprintf(scanner->error->text, sizeof(scanner->error->text), "%.700s:%s %s", scanner->path,
             place, cause);
    return false;
}

/* Gives '\n' for each of LF, CRLF and a lone CR. */
static int next_char(FILE *file)
{
    int c = getc_unlocked(file);
    if (c != '\r')
        return c;
    c = getc_unlocked(file);
    if (c != '\n')
        ungetc(c, file);
    return '\n';
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Explains a NUL byte, given the line up to it. */
static bool reject_binary(mtx_scanner_t *scanner)
{
    if (starts_with(scanner->line, "\x1f\x8b"))
        return mtx_reject(scanner, "the file is compressed with gzip; unpack it first");
    if (starts_with(scanner->line, "\xff\xfe") || starts_with(scanner->line, "\xfe\xff"))
        return mtx_reject(scanner, "the file is UTF-16 or UTF-32; save it as ASCII or UTF-8");
    return mtx_reject(scanner, "a NUL byte: the file is binary or UTF-16, not plain text");
}

/* Reads the line that starts with `c`. Only a comment may be too long to keep whole. */
static bool read_line(mtx_scanner_t *scanner, int c)
{
    size_t len = 0;
    for (; c != '\n' && c != EOF && c != '\0'; c = next_char(scanner->file)) {
        if (len + 1 < sizeof(scanner->line))
            scanner->line[len++] = (char)c;
        else if (scanner->line[0] != '%')
            return mtx_reject(scanner, "the line is longer than %zu bytes", len);
    }
    scanner->line[len] = '\0';
    return c != '\0' || reject_binary(scanner);
}

static void split_line(mtx_scanner_t *scanner)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    static const char no_break_space[] = "\xc2\xa0"; /* in text copied from a web page */
    char *rest = scanner->line;
    for (char *at = rest; (at = strstr(at, no_break_space)) != NULL;)
        memset(at, ' ', strlen(no_break_space));
    if (starts_with(rest, byte_order_mark))
        rest += strlen(byte_order_mark);
    while (rest && scanner->n_fields < MTX_MAX_FIELDS) {
        char *field = strsep(&rest, " \t\v\f");
        if (*field)
            scanner->fields[scanner->n_fields++] = field;
    }
}

bool mtx_scan_line(mtx_scanner_t *scanner)
{
    int c = 0;
    scanner->n_fields = 0;
    while (scanner->n_fields == 0 && (c = next_char(scanner->file)) != EOF) {
        scanner->line_number++;
        if (!read_line(scanner, c))
            return false;
        split_line(scanner);
    }
    return !ferror(scanner->file) || mtx_reject(scanner, "%s", strerror(errno));
}

bool mtx_scan_data(mtx_scanner_t *scanner)
{
    do {
        if (!mtx_scan_line(scanner))
            return false;
    } while (scanner->n_fields > 0 && strchr("%#", scanner->fields[0][0]));
    return true;
}

bool mtx_scan_real(mtx_scanner_t *scanner, size_t field, const char *what, double *value_p)
{
    char *text = scanner->fields[field];
    char *end = NULL;
    *value_p = strtod(text, &end);

    /* Fortran writes the exponent of a double with a D. */
    char letter = *end;
    if (letter == 'D' || letter == 'd') {
        char *exponent = end;
        *exponent = 'e';
        *value_p = strtod(text, &end);
        *exponent = letter;
    }
    return *end == '\0' || mtx_reject(scanner, "the %s '%.40s' is not a number%s", what, text,
                                      *end == ',' ? "; write it with no comma" : "");
}

/* By way of a double, because R and NumPy write whole numbers such as 1e+05 and 3.000. */
bool mtx_scan_whole(mtx_scanner_t *scanner, size_t field, const char *what, uint64_t min,
                    uint64_t max, uint64_t *value_p)
{
    const char *text = scanner->fields[field];
    double value = 0;
    if (!mtx_scan_real(scanner, field, what, &value))
        return false;
    if (!(value >= (double)min && value <= (double)max))
        return mtx_reject(scanner, "the %s %.40s is out of range: %" PRIu64 " to %" PRIu64, what,
                          text, min, max);
    *value_p = (uint64_t)value;
    return (double)*value_p == value ||
           mtx_reject(scanner, "the %s %.40s is not a whole number", what, text);
}
