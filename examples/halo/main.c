/* A halo exchange inside an MPI program. Start it with any MPI's launcher: mpirun -n 3 ./halo
 *
 * Each rank has a strip of a periodic grid. In a step it trades its first and last rows with its
 * neighbours, and then replaces each cell by the sum of those above and below. MPI keeps the rest
 * of its work, which here is to check each halo and to count the faults. */
#include <sa2a/mpi.h>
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

static sa2a_status_t check(sa2a_status_t status)
{
    if (status != SA2A_OK && status != SA2A_END)
        fail(sa2a_last_error()->text);
    return status;
}

static void exchange_halo(sa2a_comm_t *comm, const int neighbours[SIDES])
{
    /* With one rank or two, both sides have the same neighbour, which is listed once. So each row's
     * metadata says on which side of its receiver it belongs. */
    size_t n_peers = neighbours[UP] == neighbours[DOWN] ? 1 : 2;
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .dsts = neighbours,
                                     .n_dsts = n_peers,
                                     .srcs = neighbours,
                                     .n_srcs = n_peers};
    sa2a_exchange_t *ex;
    check(sa2a_exchange_create(comm, &params, &ex));
    for (int side = UP; side < SIDES; side++) {
        bool below = side == UP;
        check(sa2a_insert(ex, neighbours[side], &below, sizeof(below), grid[edge_row[side]],
                          sizeof(row_t)));
    }
    check(sa2a_insert_finished(ex));

    sa2a_batch_t *batch;
    while (check(sa2a_extract(ex, SA2A_ANY_SOURCE, TIMEOUT_MS, &batch)) == SA2A_OK) {
        for (sa2a_chunk_t chunk; check(sa2a_batch_next(batch, &chunk)) == SA2A_OK;) {
            if (chunk.meta_len != sizeof(bool) || chunk.len != sizeof(row_t))
                fail("a chunk is not a row");
            memcpy(grid[halo_row[*(const bool *)chunk.meta ? DOWN : UP]], chunk.data, chunk.len);
        }
        sa2a_batch_release(batch);
    }
    check(sa2a_wait(ex, TIMEOUT_MS));
    sa2a_exchange_destroy(ex);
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
    int n_wrong = 0;
    for (int step = 0; step < STEPS; step++) {
        exchange_halo(comm, neighbours);
        n_wrong += count_wrong_rows(neighbours);
        advance();
    }
    check(sa2a_comm_close(comm, TIMEOUT_MS));

    MPI_Allreduce(MPI_IN_PLACE, &n_wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0 && n_wrong > 0)
        fail("some halos differ from MPI's");
    if (rank == 0)
        printf("halo: %d steps on %d ranks match MPI's\n", STEPS, size);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
