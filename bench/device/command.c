/* sa2a-bench device: exchanges and shuffles of device chunks, beside rapidsmpf. */
#include "args.h"
#include "clock.h"
#include "commands.h"
#include "device/method.h"
#include "job.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: mpirun -n RANKS sa2a-bench device [OPTION...]\n"
    "\n"
    "Times exchanges and shuffles of device chunks, beside rapidsmpf if it was built in.\n"
    "\n"
    "  --work LIST        each is KIND:CHUNKSxBYTES, with the chunks for each other rank or for\n"
    "                     each partition. KIND is exchange, shuffle, or spill: a shuffle of\n"
    "                     which a quarter may stay on the device (default: ten of them)\n"
    "  --methods LIST     of rapidsmpf, sa2a, sa2a-runs, sa2a-sync, sa2a-copy and floor\n"
    "                     (default: all)\n"
    "  --partitions N     of a shuffle, for each rank (default: 16)\n"
    "  --batches N        how often each method is timed (default: 9)\n"
    "  --seconds S        the least time for a batch of rounds (default: 0.05)\n";

static const device_method_t *const all_methods[] = {
#ifdef BENCH_HAVE_RAPIDSMPF
    &device_rapidsmpf,
#endif
    &device_sa2a,      &device_sa2a_runs, &device_sa2a_sync, &device_sa2a_copy, &device_floor};

enum { MAX_METHODS = 6, MAX_BATCHES = 99, WARM_UP_ROUNDS = 2, MAX_CHUNKS = 1 << 20 };

typedef struct entrant {
    const device_method_t *method;
    int rank;
    unsigned n_rounds; /* in a batch */
    double times_us[MAX_BATCHES];
    double median_us;
    bool valid;
} entrant_t;

typedef struct run {
    format_t format;
    const char *works;
    uint64_t partitions_each, n_batches;
    double batch_seconds;
    entrant_t entrants[MAX_METHODS];
    size_t n_entrants;

    /* The work that is being timed, and those who can do it. */
    char name[ARGS_ITEM_BYTES];
    device_work_t work;
    entrant_t *field[MAX_METHODS];
    size_t n_in_field;
} run_t;

uint8_t *device_place(const device_work_t *work, const void *meta, size_t meta_len, size_t len)
{
    uint64_t slot = UINT64_MAX;
    if (meta_len == sizeof(slot))
        memcpy(&slot, meta, sizeof(slot));
    if (slot >= device_n_slots(work) || len != work->len)
        job_fail("a chunk has arrived that was not sent");
    return work->sink + slot * len;
}

/* ---- Options ---- */

static void choose_methods(run_t *run, const char *list)
{
    const size_t n_methods = sizeof(all_methods) / sizeof(const device_method_t *);
    bool chosen[MAX_METHODS] = {false};
    const bool all = list == NULL;
    for (char name[ARGS_ITEM_BYTES]; !all && args_next_item("--methods", &list, name);) {
        size_t i = 0;
        while (i < n_methods && strcmp(all_methods[i]->name, name) != 0)
            i++;
        if (i == n_methods)
            job_refuse("--methods: this build has no method '%s'", name);
        chosen[i] = true;
    }
    for (size_t i = 0; i < n_methods; i++) {
        if (all || chosen[i])
            run->entrants[run->n_entrants++].method = all_methods[i];
    }
}

/* Sets the run's work from its name. */
static void parse_work(run_t *run)
{
    char kind[ARGS_ITEM_BYTES], chunks[ARGS_ITEM_BYTES], len[ARGS_ITEM_BYTES];
    if (sscanf(run->name, "%63[^:]:%63[^x]x%63s", kind, chunks, len) != 3)
        job_refuse("--work: '%s' is not KIND:CHUNKSxBYTES", run->name);
    bool spills = strcmp(kind, "spill") == 0, shuffles = spills || strcmp(kind, "shuffle") == 0;
    if (!shuffles && strcmp(kind, "exchange") != 0)
        job_refuse("--work: '%s' is not exchange, shuffle or spill", kind);

    device_work_t *work = &run->work;
    work->n_chunks = args_count("--work", chunks, 1, MAX_CHUNKS);
    work->len = args_size("--work", len, 1, 1 << 30);
    work->n_partitions = shuffles ? (uint32_t)run->partitions_each * (uint32_t)work->n_ranks : 0;
    work->device_budget = spills ? (device_n_slots(work) * work->len + 3) / 4 : 0;
}

static void parse(run_t *run, int argc, char **argv)
{
    static const struct option options[] = {
        {"work", required_argument, NULL, 'w'},       {"methods", required_argument, NULL, 'm'},
        {"partitions", required_argument, NULL, 'p'}, {"batches", required_argument, NULL, 'b'},
        {"seconds", required_argument, NULL, 's'},    ARGS_COMMON_OPTIONS};
    const args_syntax_t syntax = {help, "", options};
    const char *methods = NULL;
    for (int option; (option = args_next(&syntax, argc, argv, &run->format)) != -1;) {
        if (option == 'w')
            run->works = optarg;
        else if (option == 'm')
            methods = optarg;
        else if (option == 'p')
            run->partitions_each = args_count("--partitions", optarg, 1, 4096);
        else if (option == 'b')
            run->n_batches = args_count("--batches", optarg, 1, MAX_BATCHES);
        else
            run->batch_seconds = args_seconds("--seconds", optarg);
    }
    choose_methods(run, methods);
    for (const char *list = run->works; args_next_item("--work", &list, run->name);)
        parse_work(run);
}

/* ---- Timing ---- */

/* Returns the slowest rank's time for a round. */
static double time_rounds(device_work_t *work, const device_method_t *method, unsigned n_rounds)
{
    job_max(0); /* the ranks start together */
    double start_us = clock_now_us();
    for (unsigned i = 0; i < n_rounds; i++) {
        work->round++;
        (work->n_partitions > 0 ? method->shuffle : method->exchange)(work);
    }
    return job_max(clock_now_us() - start_us) / n_rounds;
}

/* Says whether every rank's sink has each byte of the last round. */
static bool sinks_are_right(const device_work_t *work, int rank)
{
    uint8_t *bytes = job_calloc(device_n_slots(work), work->len);
    work->gpu->copy(bytes, work->sink, device_n_slots(work) * work->len);
    work->gpu->wait();
    bool wrong = false;
    for (size_t slot = 0; slot < device_n_slots(work); slot++) {
        const uint8_t *chunk = bytes + slot * work->len;
        wrong |= chunk[0] != device_byte(work, rank, slot) ||
                 memcmp(chunk, chunk + 1, work->len - 1) != 0;
    }
    free(bytes);
    return job_max(wrong) == 0;
}

/* The methods take turns, so that a slow spell of the machine falls on all. */
static void measure(run_t *run)
{
    device_work_t *work = &run->work;
    size_t sink_len = device_n_slots(work) * work->len;
    work->sink = work->gpu->alloc(sink_len);
    for (size_t i = 0; i < run->n_in_field; i++) {
        entrant_t *entrant = run->field[i];
        entrant->method->begin(work);
        time_rounds(work, entrant->method, WARM_UP_ROUNDS);
        work->gpu->set(work->sink, 0, sink_len);
        work->gpu->wait();
        double round_us = time_rounds(work, entrant->method, 1);
        entrant->valid = sinks_are_right(work, entrant->rank);
        entrant->n_rounds = (unsigned)ceil(run->batch_seconds * 1e6 / round_us);
    }
    for (size_t batch = 0; batch < run->n_batches; batch++) {
        for (size_t i = 0; i < run->n_in_field; i++) {
            entrant_t *entrant = run->field[i];
            entrant->times_us[batch] = time_rounds(work, entrant->method, entrant->n_rounds);
        }
    }
    for (size_t i = 0; i < run->n_in_field; i++) {
        run->field[i]->median_us = clock_median(run->field[i]->times_us, run->n_batches);
        run->field[i]->method->end(work);
    }
    work->gpu->free(work->sink);
}

/* ---- Reporting ---- */

static double over_peer(const run_t *run, const entrant_t *entrant)
{
    const entrant_t *first = run->field[0];
    return strcmp(first->method->name, "rapidsmpf") == 0 ? entrant->median_us / first->median_us
                                                         : (double)NAN;
}

static void add_fields(row_t *row, const void *results, size_t index)
{
    const run_t *run = results;
    const entrant_t *entrant = run->field[index];
    row_text(row, "work", run->name);
    row_count(row, "ranks", (uint64_t)run->work.n_ranks);
    row_count(row, "partitions", run->work.n_partitions);
    row_text(row, "method", entrant->method->name);
    row_real(row, "median_us", entrant->median_us, 1);
    row_real(row, "over_rapidsmpf", over_peer(run, entrant), 3);
    row_flag(row, "valid", entrant->valid);
    row_text(row, "gpu", run->work.gpu->name);
}

static void print(const run_t *run)
{
    if (run->format != FORMAT_TABLE) {
        row_print(run->format, add_fields, run, run->n_in_field);
        return;
    }
    for (size_t i = 0; i < run->n_in_field; i++) {
        const entrant_t *entrant = run->field[i];
        printf("%-20s %-10s %11.1f ", run->name, entrant->method->name, entrant->median_us);
        row_print_ratio(over_peer(run, entrant));
        printf("  %s\n", entrant->valid ? "ok" : "WRONG");
    }
    fflush(stdout);
}

int device_command(int argc, char **argv)
{
    run_t run = {.works = "exchange:1x64,exchange:1000x64,exchange:64x16K,exchange:4x4M,"
                          "exchange:2x64M,shuffle:8x16K,shuffle:8x512K,spill:8x16K,spill:8x128K,"
                          "spill:8x512K",
                 .partitions_each = 16,
                 .n_batches = 9,
                 .batch_seconds = 0.05};
    parse(&run, argc, argv);
    job_start();
    if ((run.work.n_ranks = job_size()) < 2)
        job_refuse("device needs at least 2 ranks");
    run.work.gpu = gpu_open();
    for (size_t i = 0; i < run.n_entrants; i++)
        run.entrants[i].rank = run.entrants[i].method->open();
    if (job_rank() == 0 && run.format == FORMAT_TABLE)
        printf("%d ranks on %s\n\n%-20s %-10s %11s  over rapidsmpf, data\n", job_size(),
               run.work.gpu->name, "work", "method", "median us");

    bool valid = true;
    for (const char *list = run.works; args_next_item("--work", &list, run.name);) {
        parse_work(&run);
        run.n_in_field = 0;
        for (size_t i = 0; i < run.n_entrants; i++) {
            if (run.work.n_partitions == 0 || run.entrants[i].method->shuffle != NULL)
                run.field[run.n_in_field++] = &run.entrants[i];
        }
        measure(&run);
        for (size_t i = 0; i < run.n_in_field; i++)
            valid &= run.field[i]->valid;
        if (job_rank() == 0)
            print(&run);
    }
    for (size_t i = 0; i < run.n_entrants; i++)
        run.entrants[i].method->close();
    return job_finish(valid ? EXIT_SUCCESS : EXIT_FAILURE);
}
