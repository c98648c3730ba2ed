/* One line of CSV or JSON on stdout. A command lists its fields once, and that one list prints the
 * CSV header, the CSV rows and the JSON objects, which therefore cannot disagree. */
#ifndef BENCH_ROW_H
#define BENCH_ROW_H

#include <stdbool.h>
#include <stdint.h>

typedef enum format { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON } format_t;

/* Takes the value of --format, or refuses it. */
format_t format_parse(const char *text);

typedef enum row_kind { ROW_CSV_HEADER, ROW_CSV, ROW_JSON } row_kind_t;

/* Starts as {.kind = ...}. */
typedef struct row {
    row_kind_t kind;
    bool has_fields;
} row_t;

/* A NULL text and a NaN stand for "does not apply": null in JSON, an empty cell in CSV. */
void row_text(row_t *row, const char *name, const char *value);
void row_real(row_t *row, const char *name, double value, int decimals);
void row_count(row_t *row, const char *name, uint64_t value);
void row_flag(row_t *row, const char *name, bool value);

void row_end(const row_t *row);

#endif
