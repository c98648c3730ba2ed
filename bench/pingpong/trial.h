/* Timing the methods of pingpong at one size.
 *
 * The unit of time is a step: a round trip, or with --bw a window and its acknowledgement. */
#ifndef BENCH_PINGPONG_TRIAL_H
#define BENCH_PINGPONG_TRIAL_H

#include "pingpong/carrier.h"
#include "pingpong/samples.h"

typedef struct pingpong_trial {
    const carrier_t *carrier;
    size_t len;
    size_t window; /* messages a step */

    /* While it runs. */
    void *state;
    tally_t tally;
    uint64_t steps_a_turn;
    uint64_t n_steps;
    double spent_us;

    /* The results. */
    samples_t samples; /* at rank 0: for each step, the time of one message */
    traffic_t traffic;
    bool valid;
} pingpong_trial_t;

/* Collective. Fills one zeroed trial for each method of `options`. They take short turns, so that
 * a slow spell of the machine falls on all alike. Returns whether all are valid; if not, one rank
 * has said why. */
bool pingpong_run(pingpong_trial_t *trials, const pingpong_options_t *options, size_t len);

#endif
