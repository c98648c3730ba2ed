/* Command-line values. Each function refuses a bad one through job_refuse(). */
#ifndef BENCH_ARGS_H
#define BENCH_ARGS_H

#include <getopt.h>
#include <stdint.h>

/* getopt_long(), with "-h" as the only short option. Returns -1 after the last argument. */
int args_next(int argc, char **argv, const struct option *options);

uint64_t args_count(const char *option, const char *text, uint64_t min, uint64_t max);

/* Takes the units of sa2a_parse_size(). */
uint64_t args_size(const char *option, const char *text, uint64_t min, uint64_t max);

/* Takes a number from 0 to `max`. */
double args_real(const char *option, const char *text, double max);

#endif
