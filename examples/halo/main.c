/* A halo exchange inside an MPI program. Start it with any MPI's launcher: mpirun -n 3 ./halo
 *
 * Each rank has a strip of a periodic grid. In a step it trades its first and last rows with its
 * neighbours, and then replaces each cell by the sum of those above and below. MPI keeps the rest
 * of its work, which here is to check each halo and to count the faults. */
#include <sa2a/mpi.h>
#include <sa2a/plan.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 8, COLUMNS = 2048, STEPS = 20, TIMEOUT_MS = 60000 };
enum { UP, DOWN, SIDES };

typedef uint64_t row_t[COLUMNS];

/* Rows 1 to ROWS are this rank's. The two beyond are the halo. */
static row_t grid[ROWS + 2];
static const int edge_row[SIDES] = {1, ROWS};
static const int halo_row[SIDES] = {0, ROWS + 1};

static void fail(const char *why)
{
    fprintf(stderr, "halo: %s\n", why);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static void check(sa2a_status_t status)
{
    if (status != SA2A_OK)
        fail(sa2a_last_error()->text);
}

/* With one rank or two, both sides have the same neighbour, and its message holds both rows. */
static size_t rows_per_message(const int neighbours[SIDES])
{
    return neighbours[UP] == neighbours[DOWN] ? SIDES : 1;
}

static sa2a_plan_t *create_plan(sa2a_comm_t *comm, const int neighbours[SIDES])
{
    size_t n_rows = rows_per_message(neighbours);
    const size_t lens[SIDES] = {n_rows * sizeof(row_t), n_rows * sizeof(row_t)};
    sa2a_plan_params_t params = {.struct_size = sizeof(params),
                                 .dsts = neighbours,
                                 .lens = lens,
                                 .n_dsts = SIDES / n_rows,
                                 .srcs = neighbours,
                                 .n_srcs = SIDES / n_rows};
    sa2a_plan_t *plan;
    check(sa2a_plan_create(comm, &params, &plan));
    check(sa2a_plan_wait(plan, TIMEOUT_MS));
    return plan;
}

static void exchange_halo(sa2a_plan_t *plan, const int neighbours[SIDES])
{
    size_t n_rows = rows_per_message(neighbours);
    for (size_t side = UP; side < SIDES; side++) {
        void *rows;
        check(sa2a_plan_reserve(plan, neighbours[side], n_rows * sizeof(row_t), &rows));
        memcpy((row_t *)rows + side % n_rows, grid[edge_row[side]], sizeof(row_t));
    }
    check(sa2a_plan_start(plan));

    /* The row for one side is the one that the neighbour there has sent towards the other. */
    for (size_t side = UP; side < SIDES; side++) {
        sa2a_plan_message_t message;
        check(sa2a_plan_read(plan, neighbours[side], TIMEOUT_MS, &message));
        if (message.len != n_rows * sizeof(row_t))
            fail("a message has the wrong length");
        size_t offset = (side == UP ? DOWN : UP) % n_rows * sizeof(row_t);
        memcpy(grid[halo_row[side]], (const char *)message.data + offset, sizeof(row_t));
    }
    check(sa2a_plan_wait(plan, TIMEOUT_MS));
}

/* Fetches the same rows with MPI, and returns how many of them differ. */
static int count_wrong_rows(const int neighbours[SIDES])
{
    int n_wrong = 0;
    for (int side = UP; side < SIDES; side++) {
        int other = side == UP ? DOWN : UP;
        row_t expected;
        MPI_Sendrecv(grid[edge_row[other]], COLUMNS, MPI_UINT64_T, neighbours[other], side,
                     expected, COLUMNS, MPI_UINT64_T, neighbours[side], side, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        n_wrong += memcmp(expected, grid[halo_row[side]], sizeof(expected)) != 0;
    }
    return n_wrong;
}

static void advance(void)
{
    static row_t next[ROWS];
    for (int row = 1; row <= ROWS; row++) {
        for (int column = 0; column < COLUMNS; column++)
            next[row - 1][column] = grid[row - 1][column] + grid[row + 1][column];
    }
    memcpy(grid + 1, next, sizeof(next));
}

int main(int argc, char **argv)
{
    int provided; /* sa2a has a thread, which never calls MPI */
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    sa2a_comm_t *comm;
    check(sa2a_comm_create_mpi(MPI_COMM_WORLD, NULL, &comm));
    int rank = sa2a_comm_rank(comm);
    int size = sa2a_comm_size(comm);
    const int neighbours[SIDES] = {(rank + size - 1) % size, (rank + 1) % size};

    uint64_t next_value = (uint64_t)rank * ROWS * COLUMNS;
    for (int row = 1; row <= ROWS; row++) {
        for (int column = 0; column < COLUMNS; column++)
            grid[row][column] = ++next_value;
    }
    sa2a_plan_t *plan = create_plan(comm, neighbours);
    int n_wrong = 0;
    for (int step = 0; step < STEPS; step++) {
        exchange_halo(plan, neighbours);
        n_wrong += count_wrong_rows(neighbours);
        advance();
    }
    sa2a_plan_destroy(plan);
    check(sa2a_comm_close(comm, TIMEOUT_MS));

    MPI_Allreduce(MPI_IN_PLACE, &n_wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0 && n_wrong > 0)
        fail("some halos differ from MPI's");
    if (rank == 0)
        printf("halo: %d steps on %d ranks match MPI's\n", STEPS, size);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
