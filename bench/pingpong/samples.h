/* Statistics of any number of times, in fixed memory. */
#ifndef BENCH_PINGPONG_SAMPLES_H
#define BENCH_PINGPONG_SAMPLES_H

#include <stdint.h>

enum { SAMPLES_BINS = 1 << 15 };

/* Zeroed, it is empty. */
typedef struct samples {
    uint64_t count;
    double min_us, max_us, mean_us;
    double squares; /* the sum of the squared deviations from the mean */
    uint64_t bins[SAMPLES_BINS];
} samples_t;

void samples_add(samples_t *samples, double time_us);

double samples_stdev(const samples_t *samples);

/* The time that `fraction` of the samples do not exceed, to a part in a thousand. */
double samples_quantile(const samples_t *samples, double fraction);

#endif
