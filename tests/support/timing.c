#include "support/timing.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

int timing_scale(int ms)
{
    const char *text = getenv("TEST_TIME_SCALE");
    if (text == NULL)
        return ms;
    char *end = NULL;
    double scale = strtod(text, &end);
    CHECK_THAT(*end == '\0' && scale > 0 && scale <= 1000,
               "TEST_TIME_SCALE is \"%s\", not a number above 0 and up to 1000", text);
    return (int)(scale * ms);
}

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t timing_now_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

int64_t timing_now_ms(void)
{
    return timing_now_us() / 1000;
}

int64_t timing_processor_ms(void)
{
    return timing_processor_us() / 1000;
}

int64_t timing_processor_us(void)
{
    return read_us(CLOCK_PROCESS_CPUTIME_ID);
}

static void sleep_us(long us)
{
    struct timespec left = {.tv_sec = us / 1000000, .tv_nsec = us % 1000000 * 1000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

void timing_pause(void)
{
    sleep_us(100);
}

void timing_sleep_ms(int ms)
{
    sleep_us(ms * 1000L);
}
