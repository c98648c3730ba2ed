/* One method's part in a run: its state while it is open, and its results afterwards. */
#ifndef BENCH_EXCHANGE_TRIAL_H
#define BENCH_EXCHANGE_TRIAL_H

#include "exchange/method.h"

typedef struct trial {
    const method_t *method;
    const setting_t *setting;
    void *state;
    round_t round;

    /* Set by timing_run(). Times are for one round. */
    uint64_t n_rounds;
    double first_round_us;
    double lone_round_us;             /* a later round, timed as the first is */
    double replanned_round_us;        /* the first of a later plan on the same communicator */
    double min_us, median_us, max_us; /* over the batches */

    /* Set by trial_close(). */
    traffic_t traffic;
    bool valid;
} trial_t;

/* All of these are collective. */

void trial_open(trial_t *trial, const method_t *method, const setting_t *setting);

/* Runs rounds back to back, and returns the slowest rank's microseconds for all of them. */
double trial_time(trial_t *trial, uint64_t n_rounds);

/* Runs one round, which the ranks of a single host start at the same moment, and returns the
 * slowest rank's microseconds. */
double trial_time_one(trial_t *trial);

/* Times the first round of a new instance of the trial's method in that way. */
double trial_time_fresh(trial_t *trial);

/* With `explain`, the lowest rank that saw a wrong chunk says what was wrong. */
void trial_close(trial_t *trial, bool explain);

#endif
