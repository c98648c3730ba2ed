/* Command-line values. Each function refuses a bad one through job_refuse(). */
#ifndef BENCH_ARGS_H
#define BENCH_ARGS_H

#include <getopt.h>
#include <stddef.h>
#include <stdint.h>

/* getopt_long(). `letters` are the short options, as for getopt(). Returns -1 after the last. */
int args_next(int argc, char **argv, const char *letters, const struct option *options);

uint64_t args_count(const char *option, const char *text, uint64_t min, uint64_t max);

/* Takes the units of sa2a_parse_size(). */
uint64_t args_size(const char *option, const char *text, uint64_t min, uint64_t max);

/* Takes a number from 0 to `max`. */
double args_real(const char *option, const char *text, double max);

/* Takes a time in seconds, above 0. */
double args_seconds(const char *option, const char *text);

typedef struct args_list {
    uint64_t values[64];
    size_t count;
} args_list_t;

typedef uint64_t (*args_parse_fn)(const char *option, const char *text, uint64_t min, uint64_t max);

/* Takes values separated by commas, each as `parse` does. */
args_list_t args_list(args_parse_fn parse, const char *option, const char *text, uint64_t min,
                      uint64_t max);

#endif
