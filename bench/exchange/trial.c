#include "exchange/trial.h"

#include "clock.h"
#include "job.h"

#include <mpi.h>

/* Long enough for every rank to learn when the round starts. */
#define NOTICE_US 50.0

void trial_open(trial_t *trial, const method_t *method, const setting_t *setting)
{
    *trial = (trial_t){.method = method, .setting = setting, .state = method->ops->open(setting)};
    round_init(&trial->round, setting->work, setting->memory, method->copies);
}

static double run_rounds(trial_t *trial, uint64_t n_rounds)
{
    double start_us = clock_now_us();
    for (uint64_t i = 0; i < n_rounds; i++) {
        trial->method->ops->run(trial->state, &trial->round);
        round_end(&trial->round);
    }
    return job_max(clock_now_us() - start_us);
}

double trial_time(trial_t *trial, uint64_t n_rounds)
{
    MPI_Barrier(MPI_COMM_WORLD);
    return run_rounds(trial, n_rounds);
}

/* Ranks leave a barrier further apart than a small round takes. On one host they share a clock. */
double trial_time_one(trial_t *trial)
{
    if (trial->setting->machine->n_hosts > 1)
        return trial_time(trial, 1);
    clock_spin_until_us(job_max(clock_now_us()) + NOTICE_US);
    return run_rounds(trial, 1);
}

double trial_time_fresh(trial_t *trial)
{
    trial_t fresh;

    trial_open(&fresh, trial->method, trial->setting);
    fresh.round.fault = trial->round.fault;
    double time_us = trial_time_one(&fresh);
    trial->round.fault = fresh.round.fault;
    fresh.method->ops->close(fresh.state);
    round_free(&fresh.round);
    return time_us;
}

void trial_close(trial_t *trial, bool explain)
{
    const method_ops_t *ops = trial->method->ops;

    trial->valid = fault_none_in_job(&trial->round.fault, trial->method->name, explain);
    if (ops->traffic != NULL)
        trial->traffic = ops->traffic(trial->state);
    ops->close(trial->state);
    round_free(&trial->round);
}
