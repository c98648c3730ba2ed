/* One line of CSV or JSON on stdout. A command lists its fields once, and that one list prints the
 * CSV header, the CSV rows and the JSON objects, which therefore cannot disagree. */
#ifndef BENCH_ROW_H
#define BENCH_ROW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum format { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON } format_t;

typedef struct row row_t;

/* Adds the fields of the result at `index`. */
typedef void (*row_fields_fn)(row_t *row, const void *results, size_t index);

/* Prints a line for each of `count` results, in CSV or JSON. The first CSV line gets a header. */
void row_print(format_t format, row_fields_fn add_fields, const void *results, size_t count);

/* A NULL text and a NaN stand for "does not apply": null in JSON, an empty cell in CSV. */
void row_text(row_t *row, const char *name, const char *value);
void row_real(row_t *row, const char *name, double value, int decimals);
void row_count(row_t *row, const char *name, uint64_t value);
void row_flag(row_t *row, const char *name, bool value);

/* Prints a column of a table, with a dash for a NaN. */
void row_print_ratio(double ratio);

#endif
