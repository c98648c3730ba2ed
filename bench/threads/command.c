#include "args.h"
#include "clock.h"
#include "commands.h"
#include "machine.h"
#include "threads/crew.h"
#include "traffic.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { N_WARMUPS = 2, MAX_ROUNDS = 10000 };

static const char help[] =
    "Usage: mpirun -n 2 --bind-to none sa2a-bench threads [OPTION...]\n"
    "\n"
    "Threads of rank 0, each with a writer of its own, share the writing of chunks for the other\n"
    "rank, or for rank 0 if it is alone. Only the writing is timed; every chunk is checked\n"
    "after it. The thread counts take turns, and a figure is the median of the rounds. Give\n"
    "rank 0 a core for each thread: a launcher may bind it to one.\n"
    "\n"
    "  --threads LIST  the thread counts to hold against one thread (default 2,4,8)\n"
    "  --chunks N      chunks of all the threads together (default 1000000)\n"
    "  --bytes B       size of a chunk (default 64)\n"
    "  --rounds R      timed rounds of each count (default 9)\n";

static const struct option long_options[] = {
    {"threads", required_argument, NULL, 't'},
    {"chunks", required_argument, NULL, 'c'},
    {"bytes", required_argument, NULL, 'b'},
    {"rounds", required_argument, NULL, 'r'},
    ARGS_COMMON_OPTIONS,
};

static const args_syntax_t syntax = {help, "", long_options};

typedef struct result {
    size_t n_threads;
    double *round_us;
    double median_us;
} result_t;

typedef struct run {
    args_list_t threads;
    size_t n_rounds;
    format_t format;
    crew_t crew;
    machine_t machine;
    traffic_t traffic;
    result_t *results; /* the first is for one thread */
    size_t n_results;
    bool valid;
} run_t;

static void parse(run_t *run, int argc, char **argv)
{
    for (int option; (option = args_next(&syntax, argc, argv, &run->format)) != -1;) {
        if (option == 't')
            run->threads = args_list(args_count, "--threads", optarg, 1, CREW_MAX_THREADS);
        else if (option == 'c')
            run->crew.n_chunks = args_count("--chunks", optarg, 1, UINT32_MAX);
        else if (option == 'b')
            run->crew.len = args_size("--bytes", optarg, 0, UINT32_MAX);
        else if (option == 'r')
            run->n_rounds = args_count("--rounds", optarg, 1, MAX_ROUNDS);
    }
}

static void add_result(run_t *run, size_t n_threads)
{
    run->results[run->n_results++] =
        (result_t){n_threads, job_calloc(run->n_rounds, sizeof(double))};
}

static void measure(run_t *run)
{
    run->results = job_calloc(run->threads.count + 1, sizeof(*run->results));
    add_result(run, 1);
    for (size_t i = 0; i < run->threads.count; i++) {
        if (run->threads.values[i] > 1)
            add_result(run, run->threads.values[i]);
    }

    result_t *end = run->results + run->n_results;
    for (size_t round = 0; round < N_WARMUPS + run->n_rounds; round++) {
        for (result_t *result = run->results; result < end; result++) {
            double elapsed_us = crew_time(&run->crew, result->n_threads);
            if (round >= N_WARMUPS)
                result->round_us[round - N_WARMUPS] = elapsed_us;
        }
    }
    for (result_t *result = run->results; result < end; result++) {
        result->median_us = clock_median(result->round_us, run->n_rounds);
        free(result->round_us);
    }
}

static double millions_a_second(const run_t *run, const result_t *result)
{
    return (double)run->crew.n_chunks / result->median_us;
}

static double speedup(const run_t *run, const result_t *result)
{
    return run->results[0].median_us / result->median_us;
}

static void add_fields(row_t *row, const void *results, size_t index)
{
    const run_t *run = results;
    const result_t *result = &run->results[index];

    row_count(row, "threads", result->n_threads);
    row_real(row, "median_us", result->median_us, 3);
    row_real(row, "million_chunks_s", millions_a_second(run, result), 4);
    row_real(row, "speedup", speedup(run, result), 4);
    row_flag(row, "valid", run->valid);
    row_count(row, "rounds", run->n_rounds);
    row_count(row, "chunks", run->crew.n_chunks);
    row_count(row, "bytes", run->crew.len);
    traffic_add_fields(row, &run->traffic);
    machine_add_fields(row, &run->machine);
}

static void print_table(const run_t *run)
{
    printf("Work:     %" PRIu64 " x %zu B, shared among the threads\n", run->crew.n_chunks,
           run->crew.len);
    machine_print(&run->machine);
    traffic_print(&run->traffic, "sa2a");
    puts("\nthreads   median us  million chunks/s  speedup  data");
    for (const result_t *result = run->results; result < run->results + run->n_results; result++)
        printf("%7zu %11.1f %17.2f %8.2f %5s\n", result->n_threads, result->median_us,
               millions_a_second(run, result), speedup(run, result), run->valid ? "ok" : "WRONG");
}

int threads_command(int argc, char **argv)
{
    run_t run = {
        .threads = {{2, 4, 8}, 3}, .n_rounds = 9, .crew = {.n_chunks = 1000000, .len = 64}};

    parse(&run, argc, argv);
    job_start();
    if (job_size() > 2)
        job_refuse("threads needs 1 or 2 ranks, and this job has %d", job_size());
    machine_survey(&run.machine);

    run.crew.comm = library_open((sa2a_comm_params_t){0}, SA2A_MEMORY_HOST);
    measure(&run);
    run.valid = fault_none_in_job(&run.crew.fault, "sa2a", true);
    run.traffic = traffic_survey(run.crew.comm);
    library_close(run.crew.comm);

    if (job_rank() == 0 && run.format == FORMAT_TABLE)
        print_table(&run);
    else if (job_rank() == 0)
        row_print(run.format, add_fields, &run, run.n_results);
    free(run.results);
    machine_free(&run.machine);
    return job_finish(run.valid ? EXIT_SUCCESS : EXIT_FAILURE);
}
