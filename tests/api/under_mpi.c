/* The adapter takes its ranks from any MPI_Comm, and needs MPI only while it creates. */
#include "api/launched.h"
#include "support/timing.h"

#include <sa2a/mpi.h>
#include <sa2a/team.h>
#include <stdlib.h>

/* Neither of these is one group of ranks, and a gather on the second would overrun its buffer. */
static void expect_odd_communicators_refused(MPI_Comm half, int world_rank)
{
    MPI_Comm inter;
    sa2a_comm_t *comm = NULL;
    int other_leader = world_rank % 2 == 0 ? 1 : 2;
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, other_leader, 0, &inter);
    CHECK_INVALID(sa2a_comm_create_mpi(inter, NULL, &comm));
    CHECK_INVALID(sa2a_comm_create_mpi(MPI_COMM_NULL, NULL, &comm));
    CHECK_HAS(sa2a_last_error()->text, "MPI_COMM_NULL");
    MPI_Comm_free(&inter);
}

/* Rank 0 alone has no output, and then alone sets a field of a later version. */
static void expect_one_refusal_to_reach_all(int rank, int n_ranks)
{
    sa2a_comm_t *comm = NULL;
    CHECK_STATUS(sa2a_comm_create_mpi(MPI_COMM_WORLD, NULL, rank == 0 ? NULL : &comm),
                 rank == 0 ? SA2A_ERR_INVALID : SA2A_ERR_PEER);

    MPI_Comm world = MPI_COMM_WORLD;
    struct {
        sa2a_comm_params_t known;
        uint64_t newer;
    } params = {{sizeof(params), SA2A_BOOTSTRAP_ALLGATHER, rank, n_ranks,
                 .allgather = sa2a_mpi_allgather, .allgather_arg = &world},
                rank == 0};
    CHECK_STATUS(sa2a_comm_create(&params.known, &comm),
                 rank == 0 ? SA2A_ERR_UNSUPPORTED : SA2A_ERR_PEER);
    CHECK_HAS(sa2a_last_error()->text, rank == 0 ? "does not know" : "rank 0");
}

/* Splits off the even and the odd ranks, in reverse, with params that say something else. */
static void exercise_halves(int world_rank)
{
    MPI_Comm half;
    int rank = 0;
    int n_ranks = 0;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, -world_rank, &half);
    MPI_Comm_rank(half, &rank);
    MPI_Comm_size(half, &n_ranks);

    sa2a_comm_params_t params = {.bootstrap = SA2A_BOOTSTRAP_MANUAL,
                                 .rank = 77,
                                 .n_ranks = 99,
                                 .progress = SA2A_PROGRESS_CALLER};
    sa2a_comm_t *comm = NULL;
    CHECK_INVALID(sa2a_comm_create_mpi(half, &params, &comm));
    params.struct_size = sizeof(params) + sizeof(size_t);
    CHECK_INVALID(sa2a_comm_create_mpi(half, &params, &comm));
    expect_odd_communicators_refused(half, world_rank);

    /* An older program's params end before this, so it is not read. */
    params.memory_limit = 1;
    params.struct_size = offsetof(sa2a_comm_params_t, memory_limit);
    CHECK_OK(sa2a_comm_create_mpi(half, &params, &comm));
    MPI_Comm_free(&half);
    launched_exercise(comm, rank, n_ranks);
}

static MPI_Comm silent;

static bool drive_mpi(void *arg)
{
    int found;
    (void)arg;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, silent, &found, MPI_STATUS_IGNORE);
    return false;
}

/* Rank 1 enters the barrier only once it has rank 0's message. That is large and has gaps, so the
 * sender has to pack it piece by piece, inside MPI's calls. It has an unreceived message too. */
static void expect_a_send_to_advance_in_a_wait(int rank)
{
    enum { N_BYTES = 1 << 18 };
    static char bytes[2 * N_BYTES];
    sa2a_comm_params_t params = {.struct_size = sizeof(params), .idle = drive_mpi};
    sa2a_comm_t *comm;
    sa2a_team_t *team;
    CHECK_OK(sa2a_comm_create_mpi(MPI_COMM_WORLD, &params, &comm));
    CHECK_OK(sa2a_team_create(comm, NULL, 0, &team));
    MPI_Datatype gapped;
    MPI_Type_vector(N_BYTES, 1, 2, MPI_CHAR, &gapped);
    MPI_Type_commit(&gapped);

    MPI_Comm_dup(MPI_COMM_SELF, &silent);
    MPI_Request request, unreceived;
    MPI_Isend(NULL, 0, MPI_CHAR, rank, 1, MPI_COMM_WORLD, &unreceived);
    MPI_Isend(bytes, 1, gapped, rank == 0 ? 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
    if (rank == 1)
        MPI_Recv(bytes, N_BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_OK(sa2a_barrier(team, PATIENCE));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Recv(NULL, 0, MPI_CHAR, rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&unreceived, MPI_STATUS_IGNORE);
    MPI_Type_free(&gapped);
    sa2a_team_destroy(team);
    CHECK_OK(sa2a_comm_close(comm, PATIENCE));
    MPI_Comm_free(&silent);
}

int main(int argc, char **argv)
{
    launched_init();
    int rank = 0;
    int n_ranks = 0;
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &n_ranks);
    exercise_halves(rank);
    expect_one_refusal_to_reach_all(rank, n_ranks);
    expect_a_send_to_advance_in_a_wait(rank);

    sa2a_comm_t *comm = NULL;
    CHECK_OK(sa2a_comm_create_mpi(MPI_COMM_WORLD, NULL, &comm));
    MPI_Finalize();
    launched_exercise(comm, rank, n_ranks);
    return EXIT_SUCCESS;
}
