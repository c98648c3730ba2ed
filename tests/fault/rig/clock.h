/* A clock finer than the harness's, in microseconds. */
#ifndef TEST_FAULT_CLOCK_H
#define TEST_FAULT_CLOCK_H

#include <stdint.h>

/* The same in every process of the machine. */
int64_t clock_now_us(void);

/* Spins, since no sleep is this exact. */
void clock_spin_us(int64_t us);

#endif
