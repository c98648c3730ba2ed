#include "exchange/trial.h"

#include "job.h"

#include <mpi.h>

void trial_open(trial_t *trial, const method_t *method, const setting_t *setting)
{
    *trial = (trial_t){.method = method, .state = method->ops->open(setting)};
    round_init(&trial->round, setting->work, method->copies);
}

double trial_time(trial_t *trial, uint64_t n_rounds)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (uint64_t i = 0; i < n_rounds; i++) {
        trial->method->ops->run(trial->state, &trial->round);
        round_end(&trial->round);
    }
    double elapsed_us = (MPI_Wtime() - start) * 1e6;

    MPI_Allreduce(MPI_IN_PLACE, &elapsed_us, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return elapsed_us;
}

void trial_close(trial_t *trial, bool explain)
{
    const method_ops_t *ops = trial->method->ops;
    int witness = trial->round.fault[0] != '\0' ? job_rank() : job_size();

    MPI_Allreduce(MPI_IN_PLACE, &witness, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    trial->valid = witness == job_size();
    if (explain && witness == job_rank())
        job_say("rank %d: %s: %s", witness, trial->method->name, trial->round.fault);

    if (ops->traffic != NULL)
        trial->traffic = ops->traffic(trial->state);
    ops->close(trial->state);
    round_free(&trial->round);
}
