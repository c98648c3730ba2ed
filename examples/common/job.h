/* Runs one function as every rank of a job, whether the ranks are processes or threads. */
#ifndef EXAMPLES_JOB_H
#define EXAMPLES_JOB_H

#include <sa2a/sa2a.h>

typedef struct job {
    int n_local;         /* the ranks in this process */
    sa2a_comm_t **comms; /* one for each */
    bool launched;       /* rather than threads on the loopback transport */
} job_t;

typedef void (*job_rank_fn)(sa2a_comm_t *comm, const void *arg);

/* Makes a job of `n_loopback` ranks in this process or, given 0, joins that of the launcher.
 * A `memory_limit` of 0 leaves the library's. */
job_t job_start(int n_loopback, uint64_t memory_limit);

/* The same with any settings. */
job_t job_start_with(int n_loopback, sa2a_comm_params_t params);

/* Calls `rank_main` for each local rank, and then ends the job. */
void job_run(job_t *job, job_rank_fn rank_main, const void *arg);

/* Seconds on a monotonic clock. */
double job_seconds(void);

#endif
