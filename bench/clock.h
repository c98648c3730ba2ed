/* Reading the time, on any thread, and choosing among several readings. */
#ifndef BENCH_CLOCK_H
#define BENCH_CLOCK_H

#include <stddef.h>

/* Microseconds since some moment in the past. */
double clock_now_us(void);

/* Keeps the CPU busy until then. */
void clock_spin_until_us(double end_us);

/* Sorts `times`, of which there is at least one, and returns their median. */
double clock_median(double *times, size_t count);

#endif
