#include "args.h"
#include "clock.h"
#include "commands.h"
#include "fault.h"
#include "library.h"
#include "machine.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { FACTOR = 10, N_WARMUPS = 2, N_ROUNDS = 9 };

static const char help[] =
    "Usage: mpirun -n RANKS sa2a-bench scale [OPTION...]\n"
    "\n"
    "Times a ring of 8-byte chunks, and then ten times as many: first in one exchange, and then\n"
    "with an exchange for each chunk, all live at once. A figure is the median of 9 rounds.\n"
    "\n"
    "  --chunks N      the smaller number of chunks (default 100000)\n"
    "  --exchanges N   the smaller number of exchanges (default 1000)\n";

static const struct option long_options[] = {
    {"chunks", required_argument, NULL, 'c'},
    {"exchanges", required_argument, NULL, 'e'},
    ARGS_COMMON_OPTIONS,
};

static const args_syntax_t syntax = {help, "", long_options};

/* What a case has ten times as many of. */
typedef enum growth { CHUNKS, EXCHANGES, N_CASES } growth_t;

typedef struct run {
    sa2a_comm_t *comm;
    uint64_t counts[N_CASES];
    format_t format;
    double few_us[N_CASES], many_us[N_CASES];
    uint64_t n_read;
    fault_t fault;
    bool valid;
    machine_t machine;
} run_t;

static const char *const case_names[N_CASES] = {"chunks", "exchanges"};

static void parse(run_t *run, int argc, char **argv)
{
    for (int option; (option = args_next(&syntax, argc, argv, &run->format)) != -1;) {
        if (option == 'c')
            run->counts[CHUNKS] = args_count("--chunks", optarg, 1, UINT32_MAX);
        else if (option == 'e')
            run->counts[EXCHANGES] = args_count("--exchanges", optarg, 1, UINT32_MAX);
    }
}

static void read_chunk(void *arg, const sa2a_chunk_t *chunk)
{
    run_t *run = arg;

    if (chunk->len != sizeof(uint64_t) || *(const uint64_t *)chunk->data != run->n_read++)
        fault_note(&run->fault, "a chunk is wrong or out of order");
}

/* Takes all the exchanges through each step in turn, so that they are live together. */
static void exchange(run_t *run, sa2a_exchange_t **all, uint64_t n_exchanges, uint64_t n_each)
{
    int next = job_next_rank();
    int previous = job_previous_rank();

    for (uint64_t i = 0, value = 0; i < n_exchanges; i++) {
        sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                         .op_id = i,
                                         .dsts = &next,
                                         .n_dsts = 1,
                                         .srcs = &previous,
                                         .n_srcs = 1};

        library_require(sa2a_exchange_create(run->comm, &params, &all[i]));
        for (uint64_t k = 0; k < n_each; k++, value++)
            library_require(sa2a_insert(all[i], next, NULL, 0, &value, sizeof(value)));
    }
    for (uint64_t i = 0; i < n_exchanges; i++)
        library_require(sa2a_flush(all[i]));
    for (uint64_t i = 0; i < n_exchanges; i++)
        library_require(sa2a_insert_finished(all[i]));
    for (uint64_t i = 0; i < n_exchanges; i++) {
        library_drain(all[i], read_chunk, run);
        library_end_exchange(all[i]);
    }
}

static double time_round(run_t *run, growth_t which, uint64_t count)
{
    uint64_t n_exchanges = which == EXCHANGES ? count : 1;
    sa2a_exchange_t **all = job_calloc(n_exchanges, sizeof(sa2a_exchange_t *));

    run->n_read = 0;
    library_barrier(run->comm);
    double start_us = clock_now_us();
    exchange(run, all, n_exchanges, count / n_exchanges);
    double elapsed_us = clock_now_us() - start_us;

    if (run->n_read != count)
        fault_note(&run->fault, "chunks are missing");
    free(all);
    return job_max(elapsed_us);
}

static void measure(run_t *run, growth_t which)
{
    double few_us[N_WARMUPS + N_ROUNDS], many_us[N_WARMUPS + N_ROUNDS];

    for (int round = 0; round < N_WARMUPS + N_ROUNDS; round++) {
        few_us[round] = time_round(run, which, run->counts[which]);
        many_us[round] = time_round(run, which, FACTOR * run->counts[which]);
    }
    run->few_us[which] = clock_median(few_us + N_WARMUPS, N_ROUNDS);
    run->many_us[which] = clock_median(many_us + N_WARMUPS, N_ROUNDS);
}

static void add_fields(row_t *row, const void *results, size_t index)
{
    const run_t *run = results;

    row_text(row, "grows", case_names[index]);
    row_count(row, "count", run->counts[index]);
    row_real(row, "median_us", run->few_us[index], 3);
    row_real(row, "tenfold_us", run->many_us[index], 3);
    row_real(row, "ratio", run->many_us[index] / run->few_us[index], 4);
    row_flag(row, "valid", run->valid);
    machine_add_fields(row, &run->machine);
}

static void print_table(const run_t *run)
{
    machine_print(&run->machine);
    puts("\ngrows          count   median us  tenfold us    ratio  data");
    for (int i = 0; i < N_CASES; i++)
        printf("%-9s %10" PRIu64 " %11.1f %11.1f %8.2f %5s\n", case_names[i], run->counts[i],
               run->few_us[i], run->many_us[i], run->many_us[i] / run->few_us[i],
               run->valid ? "ok" : "WRONG");
}

int scale_command(int argc, char **argv)
{
    run_t run = {.counts = {100000, 1000}};

    parse(&run, argc, argv);
    job_start();
    machine_survey(&run.machine);

    run.comm = library_open((sa2a_comm_params_t){0}, SA2A_MEMORY_HOST);
    for (growth_t which = 0; which < N_CASES; which++)
        measure(&run, which);
    run.valid = fault_none_in_job(&run.fault, "sa2a", true);
    library_close(run.comm);

    if (job_rank() == 0 && run.format == FORMAT_TABLE)
        print_table(&run);
    else if (job_rank() == 0)
        row_print(run.format, add_fields, &run, N_CASES);
    machine_free(&run.machine);
    return job_finish(run.valid ? EXIT_SUCCESS : EXIT_FAILURE);
}
