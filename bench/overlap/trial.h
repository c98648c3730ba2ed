/* Timing an exchange alone, a computation alone, and the two together. */
#ifndef BENCH_OVERLAP_TRIAL_H
#define BENCH_OVERLAP_TRIAL_H

#include "overlap/mover.h"

enum { OVERLAP_METHODS = 3, OVERLAP_MAX_ROUNDS = 1000 };

typedef enum phase { PHASE_EXCHANGE, PHASE_COMPUTE, PHASE_BOTH, N_PHASES } phase_t;

typedef struct overlap_plan {
    load_t load;
    size_t n_rounds;
    double compute_ratio; /* the length of a method's computation over that of its exchange */
} overlap_plan_t;

typedef struct overlap_result {
    const char *method;
    double median_us[N_PHASES]; /* of the slowest rank */
    double hidden;              /* the share of the exchange's time that overlapping saves */
    traffic_t traffic;
    bool valid;
} overlap_result_t;

/* Collective. Returns whether every chunk was right; if not, one rank has said so. */
bool overlap_run(const overlap_plan_t *plan, overlap_result_t results[OVERLAP_METHODS]);

#endif
