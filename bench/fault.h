/* The first thing that was wrong with what a method delivered. A run goes on after it, so that the
 * ranks stay in step, and they compare notes at the end. */
#ifndef BENCH_FAULT_H
#define BENCH_FAULT_H

#include <stdbool.h>

/* Zeroed, it says that nothing was wrong. */
typedef struct fault {
    char text[160];
} fault_t;

/* Does nothing if there is a fault already. */
__attribute__((cold, format(printf, 2, 3))) void fault_note(fault_t *fault, const char *format,
                                                            ...);

/* Collective. Returns whether no rank has noted one. If some have, and with `explain`, the lowest
 * of them prints its own as that of `method`. */
bool fault_none_in_job(const fault_t *fault, const char *method, bool explain);

#endif
