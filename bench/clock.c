#include "clock.h"

#include <stdlib.h>
#include <time.h>

double clock_now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}

void clock_spin_until_us(double end_us)
{
    while (clock_now_us() < end_us)
        continue;
}

static int compare_times(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;

    return (a > b) - (a < b);
}

double clock_median(double *times, size_t count)
{
    qsort(times, count, sizeof(*times), compare_times);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}
