#include "exchange/trial.h"

#include "job.h"

#include <mpi.h>

void trial_open(trial_t *trial, const method_t *method, const setting_t *setting)
{
    *trial = (trial_t){.method = method, .state = method->ops->open(setting)};
    round_init(&trial->round, setting->work, setting->memory, method->copies);
}

double trial_time(trial_t *trial, uint64_t n_rounds)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (uint64_t i = 0; i < n_rounds; i++) {
        trial->method->ops->run(trial->state, &trial->round);
        round_end(&trial->round);
    }
    return job_max((MPI_Wtime() - start) * 1e6);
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
