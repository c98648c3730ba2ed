/* Creation with no launcher, with one that the library cannot talk to, and by an allgather. */
#include "api/environment.h"

#include <string.h>

TestSuite(launchers, .init = environment_clear);

static void expect_job_of_one_rank(void)
{
    sa2a_comm_t *comm = NULL;
    sa2a_status_t created = sa2a_comm_create(NULL, &comm);
    CHECK_OK(created);
    CHECK_EQ(sa2a_comm_rank(comm), 0);
    CHECK_EQ(sa2a_comm_size(comm), 1);
    round_run(comm, round_ring(comm, (load_t){.n_chunks = 3, .len = 100 * KIB}));
    CHECK_OK(sa2a_comm_close(comm, PATIENCE));
}

static void expect_launcher_refused(void)
{
    sa2a_comm_t *comm = NULL;
    CHECK_STATUS(sa2a_comm_create(NULL, &comm), SA2A_ERR_UNSUPPORTED);
    CHECK_HAS(sa2a_last_error()->text, "PMIx");
    CHECK(comm == NULL);
    CHECK_OK(environment_try(NULL)); /* loopback has no use for a launcher */
}

Test(launchers, with_none_the_job_has_one_rank)
{
    expect_job_of_one_rank();
}

Test(launchers, a_slurm_step_of_one_task_is_a_job_of_one_rank)
{
    environment_set("SLURM_NTASKS", "8");
    environment_set("SLURM_STEP_NUM_TASKS", "1");
    expect_job_of_one_rank();
}

Test(launchers, hydra_is_an_error_and_not_many_jobs_of_one_rank)
{
    environment_set("PMI_FD", "999");
    environment_set("PMI_RANK", "0");
    environment_set("PMI_SIZE", "2");
    expect_launcher_refused();
}

Test(launchers, srun_without_pmix_is_an_error)
{
    environment_set("SLURM_STEP_NUM_TASKS", "2");
    expect_launcher_refused();
}

Test(launchers, torchrun_is_an_error_that_says_what_to_call)
{
    environment_set("RANK", "1");
    environment_set("WORLD_SIZE", "4");
    environment_set("SLURM_STEP_NUM_TASKS", "1"); /* as when srun starts torchrun */
    sa2a_comm_t *comm = NULL;
    CHECK_STATUS(sa2a_comm_create(NULL, &comm), SA2A_ERR_UNSUPPORTED);
    CHECK_HAS(sa2a_last_error()->text, "RANK and WORLD_SIZE show a job of 4");
    CHECK_HAS(sa2a_last_error()->text, "SA2A_BOOTSTRAP_ALLGATHER or SA2A_BOOTSTRAP_MANUAL");
    CHECK(comm == NULL);
    CHECK_OK(environment_try(NULL));
}

Test(launchers, one_worker_of_torchrun_is_a_job_of_one_rank)
{
    environment_set("RANK", "0");
    environment_set("WORLD_SIZE", "1");
    expect_job_of_one_rank();
}

Test(launchers, a_world_size_without_a_rank_shows_no_launcher)
{
    environment_set("WORLD_SIZE", "4");
    expect_job_of_one_rank();
}

static int fail_to_gather(void *arg, const void *mine, void *all, size_t len)
{
    (void)arg, (void)mine, (void)all, (void)len;
    return 1;
}

Test(launchers, a_failed_allgather_fails_the_creation)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params),
                                 .bootstrap = SA2A_BOOTSTRAP_ALLGATHER,
                                 .n_ranks = 2,
                                 .allgather = fail_to_gather};
    sa2a_comm_t *comm = NULL;
    sa2a_status_t created = sa2a_comm_create(&params, &comm);
    CHECK_STATUS(created, SA2A_ERR_SYSTEM);
    CHECK_HAS(sa2a_last_error()->text, "allgather");
    CHECK(comm == NULL);
}
