#include "job.h"

#include "fail.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CLOSE_TIMEOUT_MS = 30000, STACK_BYTES = 1 << 20 };

typedef struct rank_thread {
    pthread_t id;
    job_rank_fn rank_main;
    sa2a_comm_t *comm;
    const void *arg;
} rank_thread_t;

static void print_log_line(void *arg, sa2a_log_level_t level, const char *line)
{
    (void)arg;
    fprintf(stderr, "%s: %s%s\n", program_invocation_short_name,
            level == SA2A_LOG_WARN ? "warning: " : "", line);
}

job_t job_start(int n_loopback, uint64_t memory_limit)
{
    return job_start_with(n_loopback, (sa2a_comm_params_t){.memory_limit = memory_limit});
}

job_t job_start_with(int n_loopback, sa2a_comm_params_t params)
{
    /* Otherwise the next descriptor to be opened would receive the results. */
    if (fcntl(STDOUT_FILENO, F_GETFD) < 0)
        fail("standard output is closed");

    params.struct_size = sizeof(params);
    params.log = print_log_line;
    job_t job = {.n_local = n_loopback ? n_loopback : 1, .launched = n_loopback == 0};
    job.comms = must_allocate((size_t)job.n_local, sizeof(sa2a_comm_t *));
    if (job.launched) {
        check(sa2a_comm_create(&params, &job.comms[0]));
        fail_watch_begin(job.comms[0]);
    } else {
        check(sa2a_comm_create_loopback(&params, n_loopback, job.comms));
    }
    return job;
}

static void *run_thread(void *arg)
{
    const rank_thread_t *thread = arg;
    thread->rank_main(thread->comm, thread->arg);
    return NULL;
}

static void run_threads(const job_t *job, job_rank_fn rank_main, const void *arg)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);

    rank_thread_t *threads = must_allocate((size_t)job->n_local, sizeof(*threads));
    for (int i = 0; i < job->n_local; i++) {
        threads[i] = (rank_thread_t){.rank_main = rank_main, .comm = job->comms[i], .arg = arg};
        int error = pthread_create(&threads[i].id, &attributes, run_thread, &threads[i]);
        if (error)
            fail("cannot start a thread for rank %d: %s", i, strerror(error));
    }
    for (int i = 0; i < job->n_local; i++)
        pthread_join(threads[i].id, NULL);
    free(threads);
    pthread_attr_destroy(&attributes);
}

void job_run(job_t *job, job_rank_fn rank_main, const void *arg)
{
    if (job->launched) {
        rank_main(job->comms[0], arg);
        fail_watch_end();
    } else {
        run_threads(job, rank_main, arg);
    }
    /* Every exchange is complete, so a goodbye that goes unanswered loses nothing. */
    for (int i = 0; i < job->n_local; i++)
        sa2a_comm_close(job->comms[i], CLOSE_TIMEOUT_MS);
    free(job->comms);
}

double job_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
