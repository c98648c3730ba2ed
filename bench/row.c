#include "row.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

typedef enum row_kind { ROW_CSV_HEADER, ROW_CSV, ROW_JSON } row_kind_t;

struct row {
    row_kind_t kind;
    bool has_fields;
};

/* Prints all of a field but its value, and says whether the caller is to print that. */
static bool begin_field(row_t *row, const char *name, bool applies)
{
    if (row->has_fields)
        putchar(',');
    else if (row->kind == ROW_JSON)
        putchar('{');
    row->has_fields = true;

    if (row->kind == ROW_CSV_HEADER)
        fputs(name, stdout);
    if (row->kind == ROW_JSON)
        printf("\"%s\":%s", name, applies ? "" : "null");
    return applies && row->kind != ROW_CSV_HEADER;
}

static void print_json_text(const char *text)
{
    putchar('"');
    for (; *text != '\0'; text++) {
        if (*text == '"' || *text == '\\')
            printf("\\%c", *text);
        else if ((unsigned char)*text < ' ')
            printf("\\u%04x", (unsigned)*text);
        else
            putchar(*text);
    }
    putchar('"');
}

static void print_csv_text(const char *text)
{
    /* A spreadsheet would run a file's name that starts like a formula, but for an apostrophe. */
    const char *guard = strspn(text, "=+-@\t\r") > 0 ? "'" : "";

    if (strpbrk(text, ",\"\r\n") == NULL) {
        printf("%s%s", guard, text);
        return;
    }
    printf("\"%s", guard);
    for (; *text != '\0'; text++) {
        if (*text == '"')
            putchar('"');
        putchar(*text);
    }
    putchar('"');
}

void row_text(row_t *row, const char *name, const char *value)
{
    if (!begin_field(row, name, value != NULL))
        return;
    if (row->kind == ROW_JSON)
        print_json_text(value);
    else
        print_csv_text(value);
}

void row_real(row_t *row, const char *name, double value, int decimals)
{
    if (begin_field(row, name, isfinite(value)))
        printf("%.*f", decimals, value);
}

void row_count(row_t *row, const char *name, uint64_t value)
{
    if (begin_field(row, name, true))
        printf("%" PRIu64, value);
}

void row_flag(row_t *row, const char *name, bool value)
{
    if (begin_field(row, name, true))
        fputs(value ? "true" : "false", stdout);
}

static void print_line(row_kind_t kind, row_fields_fn add_fields, const void *results, size_t index)
{
    row_t row = {.kind = kind};

    add_fields(&row, results, index);
    puts(kind == ROW_JSON ? "}" : "");
}

void row_print(format_t format, row_fields_fn add_fields, const void *results, size_t count)
{
    static bool has_header;

    if (format == FORMAT_CSV && !has_header)
        print_line(ROW_CSV_HEADER, add_fields, results, 0);
    has_header = true;
    for (size_t i = 0; i < count; i++)
        print_line(format == FORMAT_CSV ? ROW_CSV : ROW_JSON, add_fields, results, i);
}

void row_print_ratio(double ratio)
{
    if (isfinite(ratio))
        printf(" %8.2f", ratio);
    else
        printf(" %8s", "-");
}
