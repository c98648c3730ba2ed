/* The MPI job: starting it, and every way to end it with one message and one exit status. */
#ifndef BENCH_JOB_H
#define BENCH_JOB_H

#include <stdbool.h>
#include <stddef.h>

#define JOB_PRINTF __attribute__((format(printf, 1, 2)))

/* Starts MPI. From here on an MPI error ends the job as job_fail() does, so callers check none. */
void job_start(void);

int job_rank(void);
int job_size(void);

/* This rank's neighbours in a ring of all. */
int job_next_rank(void);
int job_previous_rank(void);

/* Collective. Stops MPI and returns `exit_status`, or a failure if the output was lost. */
int job_finish(int exit_status);

/* Prints one line from this rank to stderr. */
JOB_PRINTF void job_say(const char *format, ...);

/* Collective, also before job_start(). Prints once, to stdout, and exits with 0. */
JOB_PRINTF _Noreturn void job_help(const char *format, ...);

/* Collective, also before job_start(). Prints one line about bad usage and exits with 2. */
JOB_PRINTF _Noreturn void job_refuse(const char *format, ...);

/* Ends all ranks with 1, whatever the others are doing. Of those that fail, one says why. */
JOB_PRINTF _Noreturn void job_fail(const char *format, ...);

/* Collective. Unless every rank's `reason` is NULL, the lowest that has one prints it, and all exit
 * with 1. */
void job_fail_if_any(const char *reason);

/* Collective. The largest of the ranks' values. */
double job_max(double value);

/* Collective. Returns the size of the job if there is no such rank. */
int job_lowest_rank_where(bool condition);

/* Returns zeroed memory for free(), or fails the job. */
void *job_calloc(size_t count, size_t size) __attribute__((returns_nonnull));

#endif
