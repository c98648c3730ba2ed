#include "comm/launcher.h"

#include "util/error.h"

#include <stdlib.h>
#include <string.h>

/* The name of a variable that shows this process to be one of several that were launched. */
static const char *sign_of_launcher(void)
{
    static const char *const sizes[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS",
                                        "MV2_COMM_WORLD_SIZE", "PALS_LOCAL_SIZE"};
    static const char *const channels[] = {"PMIX_NAMESPACE", "PMI_FD", "PMI_PORT"};
    bool size_known = false;
    for (size_t i = 0; i < SA2A_COUNT_OF(sizes); i++) {
        const char *size = getenv(sizes[i]);
        if (size != NULL && strcmp(size, "1") != 0)
            return sizes[i];
        size_known |= size != NULL;
    }
    for (size_t i = 0; i < SA2A_COUNT_OF(channels) && !size_known; i++) {
        if (getenv(channels[i]) != NULL)
            return channels[i];
    }
    return NULL;
}

static sa2a_status_t find_job(sa2a_launcher_t *launcher, sa2a_comm_params_t *params)
{
#ifdef SA2A_HAVE_PMIX
    if (getenv("PMIX_NAMESPACE") != NULL)
        return sa2a_pmix_open(launcher, params);
    const char *remedy = "the launcher offers no PMIx: use Open MPI's mpirun, srun --mpi=pmix";
#else
    (void)launcher;
    const char *remedy = "sa2a was built without PMIx: rebuild it";
#endif
    const char *sign = sign_of_launcher();
    if (sign != NULL)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                         "%s shows a launched job, but %s, or sa2a_comm_create_mpi()", sign,
                         remedy);
    params->n_ranks = 1;
    return SA2A_OK;
}

sa2a_status_t sa2a_launcher_open(sa2a_launcher_t *launcher, sa2a_comm_params_t *params)
{
    sa2a_status_t status = find_job(launcher, params);

    /* torchrun and its like set these, and offer no way to exchange addresses. The size may still
     * be that of the job that was found: scripts under mpirun often set them for PyTorch. */
    const char *size = getenv("RANK") != NULL ? getenv("WORLD_SIZE") : NULL;
    long n_workers = size != NULL ? strtol(size, NULL, 10) : 0;
    if (status == SA2A_OK && n_workers > 1 && n_workers != params->n_ranks)
        return SA2A_FAIL(
            SA2A_ERR_UNSUPPORTED,
            "RANK and WORLD_SIZE show a job of %ld, under a launcher that sa2a cannot "
            "talk to, such as torchrun: call sa2a_comm_create() with rank, n_ranks and "
            "SA2A_BOOTSTRAP_ALLGATHER or SA2A_BOOTSTRAP_MANUAL",
            n_workers);
    return status;
}
