/* The results of pingpong at one size: perftest's columns for people, or rows for programs. */
#ifndef BENCH_PINGPONG_REPORT_H
#define BENCH_PINGPONG_REPORT_H

#include "machine.h"
#include "pingpong/trial.h"

typedef struct pingpong_report {
    const pingpong_options_t *options;
    const machine_t *machine;
    const pingpong_trial_t *trials; /* one for each method */
    bool is_first;                  /* a table has its heading above the first size only */
} pingpong_report_t;

/* Prints to stdout. For rank 0 only. */
void pingpong_report_print(const pingpong_report_t *report);

#endif
