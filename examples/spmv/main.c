/* A distributed sparse matrix-vector product. Each rank has a block of the rows and a block of x,
 * and gets the other elements that it needs by a halo exchange, which is in halo.c. */
#include "collective.h"
#include "fail.h"
#include "halo.h"
#include "job.h"
#include "report.h"
#include "serial.h"

#include <stdlib.h>

enum { OP_REQUESTS, OP_HALO, OP_TALLIES, OP_Y };

typedef struct problem {
    options_t options;
    mtx_t matrix;
} problem_t;

static tally_t multiply(sa2a_comm_t *comm, const problem_t *problem, block_t *block)
{
    double start = job_seconds();
    halo_t halo = halo_discover(comm, OP_REQUESTS, block, problem->matrix.n_cols);
    halo_plan(&halo, comm, OP_HALO);
    double discovered = job_seconds();

    uint64_t iterations = problem->options.iterations;
    for (uint64_t iteration = 0; iteration < iterations; iteration++) {
        for (uint32_t i = 0; i < block->n_cols; i++)
            block->x[i] = x_element(block->first_col + i, iteration);
        halo_exchange(&halo, block);
        block_multiply(block);
    }

    tally_t tally = {.pairs = halo.n_dsts,
                     .elements = halo.n_requested,
                     .discovery_s = discovered - start,
                     .iteration_s = (job_seconds() - discovered) / (double)iterations};
    halo_free(&halo);
    return tally;
}

static void run_rank(sa2a_comm_t *comm, const void *arg)
{
    const problem_t *problem = arg;
    int rank = sa2a_comm_rank(comm);
    int n_ranks = sa2a_comm_size(comm);
    block_t block = block_of(&problem->matrix, rank, n_ranks);
    tally_t tally = multiply(comm, problem, &block);

    tally_t *tallies =
        gather(comm, OP_TALLIES, &tally, sizeof(tally), sizeof(tally) * (size_t)n_ranks);
    number_t *y =
        gather(comm, OP_Y, block.y, sizeof(*y) * block.n_rows, sizeof(*y) * problem->matrix.n_rows);
    if (rank == 0)
        report(comm, &problem->options, &problem->matrix, tallies, y);
    free(y);
    free(tallies);
    block_free(&block);
}

int main(int argc, char **argv)
{
    problem_t problem = {.options = options_parse(argc, argv)};
    job_t job = job_start(problem.options.n_ranks, 0);

    /* Each process reads the whole file, once for all of its ranks. */
    mtx_error_t error;
    if (!mtx_read(problem.options.path, &problem.matrix, &error))
        fail("%s", error.text);
    job_run(&job, run_rank, &problem);
    mtx_free(&problem.matrix);
    return EXIT_SUCCESS;
}
