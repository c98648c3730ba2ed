#include "fault/rig/clock.h"

#include <time.h>

int64_t clock_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void clock_spin_us(int64_t us)
{
    for (int64_t end_us = clock_now_us() + us; clock_now_us() < end_us;)
        continue;
}
