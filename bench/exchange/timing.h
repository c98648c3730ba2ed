/* Which rounds run when, and the figures made of their times. */
#ifndef BENCH_EXCHANGE_TIMING_H
#define BENCH_EXCHANGE_TIMING_H

#include "exchange/trial.h"

/* Chooses a number for each method, from how long its rounds take. */
#define SCHEDULE_AUTO UINT64_MAX

typedef struct schedule {
    uint64_t rounds;  /* timed, in all batches together */
    uint64_t warmup;  /* between the first round and the timed ones */
    double budget_us; /* what automatic rounds of a method should take in all */
    double pause_us;  /* of untimed computing before each timed round, which then runs alone */
} schedule_t;

/* Collective. Times each trial's first round and warms it up. Then the trials take turns within
 * each batch, so that a slow spell of the machine falls on all of them alike. */
void timing_run(trial_t *trials, size_t n_trials, const schedule_t *schedule);

#endif
