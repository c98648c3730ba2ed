/* The results, for people or for programs. */
#ifndef BENCH_EXCHANGE_REPORT_H
#define BENCH_EXCHANGE_REPORT_H

#include "exchange/trial.h"
#include "row.h"

typedef struct report {
    const shape_t *shape;
    const setting_t *setting;
    const trial_t *trials; /* closed */
    size_t n_trials;
    uint64_t peak_resident_bytes; /* of a process, which holds all the trials at once */
} report_t;

/* Prints to stdout. For rank 0 only. */
void report_print(const report_t *report, format_t format);

#endif
