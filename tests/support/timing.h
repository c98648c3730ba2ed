/* Deadlines. All of them grow with the variable TEST_TIME_SCALE, for slow or emulated machines. */
#ifndef TEST_TIMING_H
#define TEST_TIMING_H

#include "support/check.h"

/* A timeout that only a hang reaches. */
#define PATIENCE timing_scale(20000)

/* Polls `condition`, which must come true within PATIENCE. */
#define AWAIT(condition)                                                               \
    for (int64_t await_end = timing_now_ms() + PATIENCE; !(condition); timing_pause()) \
    CHECK_THAT(timing_now_ms() < await_end, "%s never came true", #condition)

int timing_scale(int ms);
int64_t timing_now_ms(void);
int64_t timing_now_us(void);

/* What all threads of this process have used. Other load on the machine does not add to it. */
int64_t timing_processor_ms(void);
int64_t timing_processor_us(void);

/* Gives the core away for a moment, between two looks at a condition. */
void timing_pause(void);

/* For scenarios that are about being late or slow; never a way to wait for another rank. */
void timing_sleep_ms(int ms);

#endif
