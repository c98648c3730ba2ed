/* One back end on the double, with nothing above it. Each test has a process, and so its own
 * bench. */
#ifndef TEST_DPA_BENCH_H
#define TEST_DPA_BENCH_H

#include "comm/verbs/dpa/dpa.h"
#include "dpa/double/state.h"
#include "support/timing.h"

#include <criterion/criterion.h>

extern sa2a_dpa_backend_t *bench;

/* Opens the double's one device. */
void bench_open_device(sa2a_hca_t *device);

/* Makes a back end for four connections, on a double that keeps its complaints. */
void bench_open(void);

/* Stops and removes every queue pair, and checks that nothing is left and that nothing was
 * amiss. */
void bench_close(void);

/* Joins the back end's connections 0 and 1 to each other. */
void bench_join(void);

/* Gives the core a command whose only effect is an event for `conn`. The doorbell is not rung. */
void bench_prompt(unsigned conn);

/* Rings the doorbell if the host has moved, and returns once the card has nothing left to do. */
void bench_settle(void);

/* Raises a completion of the network's. */
void bench_complete(completion_t completion);

/* Runs `code` on the DPA, with an argument of 0. */
uint64_t bench_run(uint64_t (*code)(uint64_t));

#endif
