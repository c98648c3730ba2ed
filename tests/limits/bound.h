/* Checks that a rank has stayed within its memory budget, by its counters and by the kernel's. */
#ifndef TEST_BOUND_H
#define TEST_BOUND_H

#include "support/round.h"

/* What a process may grow by beyond its budgets: the transport's buffers, stacks and code. */
#define BOUND_OVERHEAD (12 * MIB)

#define BOUND_FRAME (64 * KIB)

typedef struct bound {
    rank_t *self;
    size_t budget;
    size_t resident_before;
} bound_t;

/* Every rank calls this before its first exchange. */
bound_t bound_start(rank_t *self, size_t budget);

/* `extra` is the one chunk or frame that each of this rank's edges may add to the budget. */
void bound_check_counters(const bound_t *bound, size_t extra);

/* Loopback ranks share one process, which therefore gets all their allowances. */
void bound_check_resident(const bound_t *bound, size_t extra);

#endif
