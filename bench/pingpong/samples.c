#include "pingpong/samples.h"

#include <math.h>

/* Each bin is a thousandth wider than the last, so they reach from a nanosecond to two days. */
#define FIRST_BIN_US 1e-3
#define BINS_AN_E_FOLD 1000.0

void samples_add(samples_t *samples, double time_us)
{
    double bin = round(BINS_AN_E_FOLD * log(fmax(time_us / FIRST_BIN_US, 1)));
    double deviation = time_us - samples->mean_us;

    samples->bins[(int)fmin(bin, SAMPLES_BINS - 1)]++;
    samples->min_us = samples->count > 0 ? fmin(samples->min_us, time_us) : time_us;
    samples->max_us = fmax(samples->max_us, time_us);

    /* Welford's update, which does not cancel as a plain sum of squares would. */
    samples->count++;
    samples->mean_us += deviation / (double)samples->count;
    samples->squares += deviation * (time_us - samples->mean_us);
}

double samples_stdev(const samples_t *samples)
{
    return sqrt(samples->squares / (double)samples->count);
}

double samples_quantile(const samples_t *samples, double fraction)
{
    uint64_t wanted = (uint64_t)ceil(fraction * (double)samples->count);
    int bin = 0;

    for (uint64_t seen = samples->bins[0]; seen < wanted; seen += samples->bins[bin])
        bin++;
    return fmin(fmax(FIRST_BIN_US * exp(bin / BINS_AN_E_FOLD), samples->min_us), samples->max_us);
}
