/* The command line. Each function refuses what is wrong with it through job_refuse(). */
#ifndef BENCH_ARGS_H
#define BENCH_ARGS_H

#include "row.h"

#include <getopt.h>

/* The last rows of every command's table for getopt_long(). */
/* clang-format off */
#define ARGS_COMMON_OPTIONS {"format", required_argument, NULL, 'f'}, {"help", no_argument, NULL, 'h'}, {0}
/* clang-format on */

typedef struct args_syntax {
    const char *help;    /* but for the common options */
    const char *letters; /* the command's own short options, as for getopt() */
    const struct option *options;
} args_syntax_t;

/* Like getopt_long(), but deals with the common options itself. Returns -1 after the last. */
int args_next(const args_syntax_t *syntax, int argc, char **argv, format_t *format_p);

uint64_t args_count(const char *option, const char *text, uint64_t min, uint64_t max);

/* Takes the units of sa2a_parse_size(). */
uint64_t args_size(const char *option, const char *text, uint64_t min, uint64_t max);

/* Takes a number from 0 to `max`. */
double args_real(const char *option, const char *text, double max);

/* Takes a time in seconds, above 0. */
double args_seconds(const char *option, const char *text);

enum { ARGS_ITEM_BYTES = 64 };

/* Copies the next of the items that commas separate in `*list_p`, and moves on. Returns false once
 * the last was taken. */
bool args_next_item(const char *option, const char **list_p, char item[ARGS_ITEM_BYTES]);

typedef struct args_list {
    uint64_t values[64];
    size_t count;
} args_list_t;

typedef uint64_t (*args_parse_fn)(const char *option, const char *text, uint64_t min, uint64_t max);

/* Takes values separated by commas, each as `parse` does. */
args_list_t args_list(args_parse_fn parse, const char *option, const char *text, uint64_t min,
                      uint64_t max);

#endif
