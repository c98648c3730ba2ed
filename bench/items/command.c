#include "args.h"
#include "clock.h"
#include "commands.h"
#include "fault.h"
#include "items/work.h"
#include "library.h"
#include "machine.h"
#include "random.h"
#include "traffic.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ROUNDS = 1000, WARM_UP_ROUNDS = 2, SMALL_BLOCKS_IN_A_BLOCK = 8 };

/* sa2a's index-gather has two blocks of requests and of replies at once, which fit a cache at this
 * size. */
enum { GATHERED_FROM_A_RANK = 8192 };

static const char help[] =
    "Usage: mpirun -n RANKS sa2a-bench items [OPTION...]\n"
    "\n"
    "Each rank has a table of words, and 8-byte items that name random words of random ranks.\n"
    "A histogram adds one to each word named. An index-gather fetches each, in the items' order.\n"
    "A time is the slowest rank's, and the result of every round is checked.\n"
    "\n"
    "  --kernel K      histogram (the default) or gather\n"
    "  --items N       items of a rank (default 1000000)\n"
    "  --words N       words in a rank's table (default 4096)\n"
    "  --block N       items between two sends, where a method has blocks (default 65536)\n"
    "  --rounds R      timed rounds (default 15)\n"
    "\n"
    "Methods, which take turns:\n"
    "  sa2a               sa2a_push() with discovery; after each block it reads what has come,\n"
    "                     and an index-gather flushes, at least every 8192 items for each rank\n"
    "  sa2a-whole         the same with no blocks\n"
    "  alltoallv          all the items sorted into buckets, and MPI_Alltoallv\n"
    "  alltoallv-blocks   the same for each block, whose buckets stay in the cache\n"
    "  isend              MPI_Isend of each block's buckets, with no exchange of sizes\n"
    "  isend-prefetch     the same, with the prefetch that sa2a_push() has\n"
    "  isend-ahead        isend, and a block travels while the next is sorted\n"
    "  isend-small        isend-ahead with blocks of an eighth of the size\n";

static const struct option long_options[] = {
    {"kernel", required_argument, NULL, 'k'}, {"items", required_argument, NULL, 'i'},
    {"words", required_argument, NULL, 'w'},  {"block", required_argument, NULL, 'b'},
    {"rounds", required_argument, NULL, 'r'}, ARGS_COMMON_OPTIONS,
};

static const args_syntax_t syntax = {help, "", long_options};

static const struct {
    const char *name;
    size_t divisor; /* of --block, or 0 for no blocks */
    bool is_mpi;
    items_transfer_t transfer;
} methods[] = {{"sa2a", 1},
               {"sa2a-whole", 0},
               {"alltoallv", 0, true, ITEMS_ALLTOALLV},
               {"alltoallv-blocks", 1, true, ITEMS_ALLTOALLV},
               {"isend", 1, true, ITEMS_ISEND},
               {"isend-prefetch", 1, true, ITEMS_ISEND_PREFETCH},
               {"isend-ahead", 1, true, ITEMS_ISEND_AHEAD},
               {"isend-small", SMALL_BLOCKS_IN_A_BLOCK, true, ITEMS_ISEND_AHEAD}};

enum { N_METHODS = sizeof(methods) / sizeof(methods[0]) };

typedef struct trial {
    size_t block;
    items_mpi_t *mpi;
    fault_t fault;
    bool valid;
    double times_us[MAX_ROUNDS], median_us;
} trial_t;

typedef struct run {
    items_work_t work;
    uint64_t *counts; /* what a histogram leaves in this rank's table */
    size_t block, n_rounds;
    format_t format;
    sa2a_comm_t *comm;
    machine_t machine;
    traffic_t traffic;
    trial_t trials[N_METHODS];
} run_t;

static void parse(run_t *run, int argc, char **argv)
{
    for (int option; (option = args_next(&syntax, argc, argv, &run->format)) != -1;) {
        if (option == 'i')
            run->work.n_items = args_count("--items", optarg, 1, INT_MAX);
        else if (option == 'w')
            run->work.n_words = args_count("--words", optarg, 1, INT_MAX);
        else if (option == 'b')
            run->block = args_count("--block", optarg, 1, INT_MAX);
        else if (option == 'r')
            run->n_rounds = args_count("--rounds", optarg, 1, MAX_ROUNDS);
        else if (strcmp(optarg, "histogram") == 0 || strcmp(optarg, "gather") == 0)
            run->work.gathers = strcmp(optarg, "gather") == 0;
        else
            job_refuse("--kernel takes histogram or gather, not '%s'", optarg);
    }
}

static void draw_items(run_t *run)
{
    items_work_t *work = &run->work;
    size_t n_ranks = (size_t)job_size();
    uint64_t state = (uint64_t)job_rank();
    uint64_t *counts = job_calloc(n_ranks * work->n_words, sizeof(*counts));
    work->items = job_calloc(work->n_items, sizeof(*work->items));
    work->fetched = job_calloc(work->n_items, sizeof(*work->fetched));
    work->table = job_calloc(work->n_words, sizeof(*work->table));
    run->counts = job_calloc(work->n_words, sizeof(*run->counts));
    for (size_t i = 0; i < work->n_items; i++) {
        uint64_t rank = random_next(&state) % n_ranks, word = random_next(&state) % work->n_words;
        work->items[i] = word << 32 | rank;
        counts[rank * work->n_words + word]++;
    }
    MPI_Reduce_scatter_block(counts, run->counts, (int)work->n_words, MPI_UINT64_T, MPI_SUM,
                             MPI_COMM_WORLD);
    free(counts);
}

/* Each turn has other words, so nothing that an earlier one fetched can pass. */
static uint64_t word_in_turn(uint64_t item, uint64_t turn)
{
    return random_next(&item) + turn;
}

static double take_turn(run_t *run, trial_t *trial, uint64_t turn)
{
    const items_work_t *work = &run->work;
    uint64_t rank = (uint64_t)job_rank();
    for (size_t i = 0; i < work->n_words; i++)
        work->table[i] = work->gathers ? word_in_turn(i << 32 | rank, turn) : 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double start_us = clock_now_us();
    if (trial->mpi != NULL)
        items_run_mpi(trial->mpi, work);
    else
        items_run_sa2a(run->comm, work, trial->block);
    double time_us = clock_now_us() - start_us;
    library_barrier(run->comm);

    if (!work->gathers && memcmp(work->table, run->counts, work->n_words * sizeof(uint64_t)) != 0)
        fault_note(&trial->fault, "the histogram has the wrong counts");
    for (size_t i = 0; i < work->n_items && work->gathers; i++) {
        if (work->fetched[i] != word_in_turn(work->items[i], turn))
            fault_note(&trial->fault, "item %zu fetched the wrong word", i);
    }
    return job_max(time_us);
}

/* Returns whether every method's results were right. */
static bool measure(run_t *run)
{
    for (size_t m = 0; m < N_METHODS; m++) {
        size_t divisor = methods[m].divisor, n_items = run->work.n_items;
        size_t block = divisor > 0 ? (run->block + divisor - 1) / divisor : n_items;
        size_t cached = GATHERED_FROM_A_RANK * (size_t)job_size();
        if (run->work.gathers && !methods[m].is_mpi && divisor > 0 && block > cached)
            block = cached;
        run->trials[m].block = block < n_items ? block : n_items;
        if (methods[m].is_mpi)
            run->trials[m].mpi = items_mpi_create(methods[m].transfer, run->trials[m].block);
    }
    for (size_t round = 0; round < WARM_UP_ROUNDS + run->n_rounds; round++) {
        for (size_t m = 0; m < N_METHODS; m++) {
            double time_us = take_turn(run, &run->trials[m], round * N_METHODS + m);
            if (round >= WARM_UP_ROUNDS)
                run->trials[m].times_us[round - WARM_UP_ROUNDS] = time_us;
        }
    }
    bool valid = true;
    for (size_t m = 0; m < N_METHODS; m++) {
        trial_t *trial = &run->trials[m];
        trial->median_us = clock_median(trial->times_us, run->n_rounds);
        trial->valid = fault_none_in_job(&trial->fault, methods[m].name, valid);
        valid = valid && trial->valid;
        if (trial->mpi != NULL)
            items_mpi_destroy(trial->mpi);
    }
    return valid;
}

/* Returns the fastest MPI method whose results were right, or N_METHODS. */
static size_t best_mpi(const run_t *run)
{
    size_t best = N_METHODS;
    for (size_t m = 0; m < N_METHODS; m++) {
        if (methods[m].is_mpi && run->trials[m].valid &&
            (best == N_METHODS || run->trials[m].median_us < run->trials[best].median_us))
            best = m;
    }
    return best;
}

static double ratio(const run_t *run, size_t method)
{
    size_t best = best_mpi(run);
    return best < N_METHODS ? run->trials[method].median_us / run->trials[best].median_us
                            : (double)NAN;
}

static const char *kernel_name(const run_t *run)
{
    return run->work.gathers ? "gather" : "histogram";
}

static void add_fields(row_t *row, const void *results, size_t index)
{
    const run_t *run = results;
    row_text(row, "method", methods[index].name);
    row_real(row, "median_us", run->trials[index].median_us, 3);
    row_flag(row, "valid", run->trials[index].valid);
    row_count(row, "rounds", run->n_rounds);
    row_text(row, "best_mpi", best_mpi(run) < N_METHODS ? methods[best_mpi(run)].name : NULL);
    row_real(row, "ratio_to_best_mpi", ratio(run, index), 4);
    row_text(row, "kernel", kernel_name(run));
    row_count(row, "items", run->work.n_items);
    row_count(row, "words", run->work.n_words);
    row_count(row, "block", run->trials[index].block);
    traffic_add_fields(row, methods[index].is_mpi ? &(traffic_t){0} : &run->traffic);
    machine_add_fields(row, &run->machine);
}

static void print_table(const run_t *run)
{
    printf("Work:     %s of %zu items a rank, on tables of %zu words\n", kernel_name(run),
           run->work.n_items, run->work.n_words);
    machine_print(&run->machine);
    traffic_print(&run->traffic, methods[0].name);
    puts("\nmethod             median us  ns an item   vs MPI  data");
    for (size_t m = 0; m < N_METHODS; m++) {
        const trial_t *trial = &run->trials[m];
        printf("%-16s %11.1f %11.2f", methods[m].name, trial->median_us,
               1000 * trial->median_us / (double)run->work.n_items);
        row_print_ratio(ratio(run, m));
        printf(" %5s\n", trial->valid ? "ok" : "WRONG");
    }
}

int items_command(int argc, char **argv)
{
    run_t run = {.work = {.n_items = 1000000, .n_words = 4096}, .block = 65536, .n_rounds = 15};
    parse(&run, argc, argv);
    job_start();
    machine_survey(&run.machine);
    draw_items(&run);
    run.comm = library_open((sa2a_comm_params_t){0}, SA2A_MEMORY_HOST);

    bool valid = measure(&run);
    run.traffic = traffic_survey(run.comm);
    library_close(run.comm);
    if (job_rank() == 0 && run.format == FORMAT_TABLE)
        print_table(&run);
    else if (job_rank() == 0)
        row_print(run.format, add_fields, &run, N_METHODS);
    machine_free(&run.machine);
    free(run.counts);
    free(run.work.items);
    free(run.work.fetched);
    free(run.work.table);
    return job_finish(valid ? EXIT_SUCCESS : EXIT_FAILURE);
}
