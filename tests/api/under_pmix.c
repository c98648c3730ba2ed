/* A program with no MPI in it learns its job from the launcher. */
#include "api/launched.h"

#include <stdio.h>
#include <stdlib.h>

static int launcher_says(const char *name)
{
    const char *text = getenv(name);
    CHECK_THAT(text != NULL, "%s is not set: start this program with Open MPI's mpirun", name);
    return (int)strtol(text, NULL, 10);
}

int main(void)
{
    launched_init();
    int rank = launcher_says("OMPI_COMM_WORLD_RANK");
    int n_ranks = launcher_says("OMPI_COMM_WORLD_SIZE");

    /* The second joins while the first is open, and the third after both have closed. */
    sa2a_comm_t *comms[3];
    CHECK_OK(sa2a_comm_create(NULL, &comms[0]));
    CHECK_OK(sa2a_comm_create(NULL, &comms[1]));
    launched_exercise(comms[0], rank, n_ranks);
    launched_exercise(comms[1], rank, n_ranks);

    /* PyTorch's variables do no harm, unless they show several workers for each rank. */
    CHECK(setenv("RANK", "0", 1) == 0 && setenv("WORLD_SIZE", "1000", 1) == 0);
    CHECK_EQ(setenv("LOCAL_WORLD_SIZE", "2", 1), 0);
    CHECK_STATUS(sa2a_comm_create(NULL, &comms[2]), SA2A_ERR_UNSUPPORTED);
    CHECK_HAS(sa2a_last_error()->text, "show a job of 1000");
    CHECK_EQ(unsetenv("LOCAL_WORLD_SIZE"), 0);
    CHECK_OK(sa2a_comm_create(NULL, &comms[2]));
    launched_exercise(comms[2], rank, n_ranks);
    return EXIT_SUCCESS;
}
