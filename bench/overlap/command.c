#include "args.h"
#include "commands.h"
#include "machine.h"
#include "overlap/trial.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_COMPUTE_RATIO 100.0

static const char help[] =
    "Usage: mpirun -n RANKS --bind-to none sa2a-bench overlap [OPTION...]\n"
    "\n"
    "Each rank starts sending chunks to the next, computes, and then waits for the exchange. With\n"
    "the median times of the exchange alone, the computation alone and both together,\n"
    "\n"
    "    hidden = (exchange + computation - both) / min(exchange, computation)\n"
    "\n"
    "Writing and checking the chunks is not timed. Each rank needs a second core for sa2a's\n"
    "progress thread. On one host, set SA2A_SHARE=0: shared chunks do not move, so there is\n"
    "nothing to hide.\n"
    "\n"
    "  --chunks N      chunks of a rank (default 16)\n"
    "  --bytes B       size of a chunk (default 4M)\n"
    "  --compute X     make a method's computation X times as long as its exchange (default 1)\n"
    "  --rounds R      timed rounds (default 9)\n"
    "\n"
    "Methods, which take turns:\n"
    "  sa2a              no call between sa2a_insert_finished() and sa2a_wait()\n"
    "  ialltoallv        no call between MPI_Ialltoallv and MPI_Wait; the sizes are known\n"
    "  ialltoallv-test   the same, with an MPI_Test every few tens of microseconds\n";

static const struct option long_options[] = {
    {"compute", required_argument, NULL, 'x'},
    {"rounds", required_argument, NULL, 'r'},
    {"chunks", required_argument, NULL, 'c'},
    {"bytes", required_argument, NULL, 'b'},
    ARGS_COMMON_OPTIONS,
};

static const args_syntax_t syntax = {help, "", long_options};

typedef struct run {
    overlap_plan_t plan;
    format_t format;
    machine_t machine;
    overlap_result_t results[OVERLAP_METHODS];
} run_t;

static void parse(run_t *run, int argc, char **argv)
{
    overlap_plan_t *plan = &run->plan;

    for (int option; (option = args_next(&syntax, argc, argv, &run->format)) != -1;) {
        if (option == 'c')
            plan->load.n_chunks = args_count("--chunks", optarg, 1, INT_MAX);
        else if (option == 'b')
            plan->load.len = args_size("--bytes", optarg, 1, INT_MAX);
        else if (option == 'x')
            plan->compute_ratio = args_real("--compute", optarg, MAX_COMPUTE_RATIO);
        else if (option == 'r')
            plan->n_rounds = args_count("--rounds", optarg, 1, OVERLAP_MAX_ROUNDS);
    }
}

static void add_fields(row_t *row, const void *results, size_t index)
{
    const run_t *run = results;
    const overlap_result_t *result = &run->results[index];

    row_text(row, "method", result->method);
    row_real(row, "exchange_us", result->median_us[PHASE_EXCHANGE], 3);
    row_real(row, "compute_us", result->median_us[PHASE_COMPUTE], 3);
    row_real(row, "both_us", result->median_us[PHASE_BOTH], 3);
    row_real(row, "hidden", result->hidden, 4);
    row_flag(row, "valid", result->valid);
    row_count(row, "rounds", run->plan.n_rounds);
    row_count(row, "chunks", run->plan.load.n_chunks);
    row_count(row, "bytes", run->plan.load.len);
    traffic_add_fields(row, &result->traffic);
    machine_add_fields(row, &run->machine);
}

static void print_table(const run_t *run)
{
    printf("Work:     %zu x %zu B from each rank to the next\n", run->plan.load.n_chunks,
           run->plan.load.len);
    machine_print(&run->machine);
    traffic_print(&run->results[0].traffic, run->results[0].method);
    puts("\nmethod          exchange us  compute us     both us  hidden  data");
    for (const overlap_result_t *result = run->results; result < run->results + OVERLAP_METHODS;
         result++)
        printf("%-15s %11.1f %11.1f %11.1f %6.0f%% %5s\n", result->method,
               result->median_us[PHASE_EXCHANGE], result->median_us[PHASE_COMPUTE],
               result->median_us[PHASE_BOTH], 100 * result->hidden, result->valid ? "ok" : "WRONG");
}

int overlap_command(int argc, char **argv)
{
    run_t run = {
        .plan = {.load = {.n_chunks = 16, .len = 4 << 20}, .n_rounds = 9, .compute_ratio = 1}};

    parse(&run, argc, argv);
    job_start();
    if (job_size() < 2)
        job_refuse("overlap needs 2 ranks or more, as with 'mpirun -n 2'");
    machine_survey(&run.machine);

    bool valid = overlap_run(&run.plan, run.results);
    if (job_rank() == 0 && run.format == FORMAT_TABLE)
        print_table(&run);
    else if (job_rank() == 0)
        row_print(run.format, add_fields, &run, OVERLAP_METHODS);
    machine_free(&run.machine);
    return job_finish(valid ? EXIT_SUCCESS : EXIT_FAILURE);
}
