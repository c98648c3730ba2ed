#include "args.h"
#include "buffer.h"
#include "clock.h"
#include "commands.h"
#include "fault.h"
#include "library.h"
#include "machine.h"
#include "shuffle/lineitem.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_ROUNDS = 99, N_WARMUPS = 2, DISK_BLOCK = 4 << 20 };

static const char help[] =
    "Usage: mpirun -n RANKS sa2a-bench shuffle [OPTION...]\n"
    "\n"
    "Shuffles a table like TPC-H's lineitem by l_partkey, from record batches to the record\n"
    "batches of each partition. It also times one plain copy of the table, and when it spills,\n"
    "writing the table to a file and reading it back. The first and last rounds check every row.\n"
    "\n"
    "  --rows N          on each rank (default 1500000, which is 254 MB)\n"
    "  --batches N       that hold those rows (default 4)\n"
    "  --partitions LIST (default 64,4096)\n"
    "  --rounds N        to take the median of, after two that warm up (default 5)\n"
    "  --budget SIZE     of each rank's memory, past which it spills (default: none)\n"
    "  --spill-dir DIR   (default: the current directory)\n";

static const struct option long_options[] = {
    {"rows", required_argument, NULL, 'r'},
    {"batches", required_argument, NULL, 'b'},
    {"partitions", required_argument, NULL, 'p'},
    {"rounds", required_argument, NULL, 'n'},
    {"budget", required_argument, NULL, 'm'},
    {"spill-dir", required_argument, NULL, 'd'},
    ARGS_COMMON_OPTIONS,
};

static const args_syntax_t syntax = {help, "", long_options};
static const char *const key = "l_partkey";

typedef struct result {
    double first_s, shuffle_s, copy_s, disk_s;
} result_t;

typedef struct run {
    uint64_t n_rows, n_batches, n_rounds, budget;
    args_list_t partitions;
    const char *spill_dir;
    format_t format;

    sa2a_comm_t *comm;
    lineitem_schema_t schema;
    lineitem_t *batches;
    uint64_t bytes, checksum;
    buffer_t copy, hashes;

    result_t results[sizeof(args_list_t) / sizeof(uint64_t)];
    fault_t fault;
    bool valid;
    machine_t machine;
} run_t;

static void parse(run_t *run, int argc, char **argv)
{
    for (int option; (option = args_next(&syntax, argc, argv, &run->format)) != -1;) {
        if (option == 'r')
            run->n_rows = args_count("--rows", optarg, 1, UINT32_MAX);
        else if (option == 'b')
            run->n_batches = args_count("--batches", optarg, 1, UINT16_MAX);
        else if (option == 'p')
            run->partitions = args_list(args_count, "--partitions", optarg, 1, SA2A_MAX_PARTITIONS);
        else if (option == 'n')
            run->n_rounds = args_count("--rounds", optarg, 1, MAX_ROUNDS);
        else if (option == 'm')
            run->budget = args_size("--budget", optarg, 1, UINT64_MAX);
        else if (option == 'd')
            run->spill_dir = optarg;
    }
}

static void make_table(run_t *run)
{
    lineitem_describe(&run->schema);
    run->batches = job_calloc(run->n_batches, sizeof(lineitem_t));
    for (uint64_t b = 0; b < run->n_batches; b++) {
        lineitem_t *batch = &run->batches[b];
        lineitem_fill(batch, (run->n_rows + b) / run->n_batches,
                      (uint64_t)job_rank() * run->n_batches + b);
        run->checksum += lineitem_checksum(&batch->root);
        for (int c = 0; c < LINEITEM_COLUMNS; c++)
            run->bytes += batch->lens[c][1] + batch->lens[c][2];
    }
}

/* ---- sa2a ---- */

static uint64_t check_batch(run_t *run, const struct ArrowArray *batch, uint32_t partition,
                            uint32_t n_partitions)
{
    uint64_t *hashes = (void *)buffer_reserve(&run->hashes, (size_t)batch->length * 8);
    library_require(sa2a_arrow_hash(&run->schema.root, batch, &key, 1, hashes));
    for (int64_t i = 0; i < batch->length; i++) {
        if (sa2a_arrow_partition_of(hashes[i], n_partitions) != partition)
            fault_note(&run->fault, "a row is in the wrong partition");
    }
    return lineitem_checksum(batch);
}

/* Returns the checksum of this rank's partitions, or 0 unless it is asked to `check`. */
static uint64_t read_partitions(run_t *run, sa2a_shuffle_t *shuffle, bool check)
{
    uint32_t n_partitions = sa2a_shuffle_n_partitions(shuffle);
    uint64_t checksum = 0;
    for (uint32_t partition = 0; partition < n_partitions; partition++) {
        if (sa2a_shuffle_owner(shuffle, partition) != job_rank())
            continue;
        struct ArrowArrayStream stream;
        library_require(sa2a_arrow_read(shuffle, partition, &run->schema.root, &stream));
        for (struct ArrowArray batch;; batch.release(&batch)) {
            if (stream.get_next(&stream, &batch) != 0)
                job_fail("%s", stream.get_last_error(&stream));
            if (batch.release == NULL)
                break;
            checksum += check ? check_batch(run, &batch, partition, n_partitions) : 0;
        }
        stream.release(&stream);
    }
    return checksum;
}

static double time_shuffle(run_t *run, uint32_t n_partitions, bool check)
{
    sa2a_shuffle_params_t params = {.struct_size = sizeof(params),
                                    .n_partitions = n_partitions,
                                    .host_budget = run->budget,
                                    .spill_dir = run->budget > 0 ? run->spill_dir : NULL};
    sa2a_arrow_params_t table = {
        .struct_size = sizeof(table), .schema = &run->schema.root, .keys = &key, .n_keys = 1};
    sa2a_shuffle_t *shuffle;
    sa2a_arrow_writer_t *writer;

    library_barrier(run->comm);
    double start_us = clock_now_us();
    library_require(sa2a_shuffle_create(run->comm, &params, &shuffle));
    library_require(sa2a_arrow_writer_open(shuffle, &table, &writer));
    for (uint64_t b = 0; b < run->n_batches; b++)
        library_require(sa2a_arrow_insert(writer, &run->batches[b].root, SA2A_FOREVER));
    sa2a_arrow_writer_close(writer);
    library_require(sa2a_shuffle_insert_finished(shuffle));
    library_require(sa2a_shuffle_wait(shuffle, SA2A_FOREVER));
    read_partitions(run, shuffle, false);
    double slowest_us = job_max(clock_now_us() - start_us);

    if (check) {
        uint64_t lost = run->checksum - read_partitions(run, shuffle, true);
        MPI_Allreduce(MPI_IN_PLACE, &lost, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
        if (lost != 0)
            fault_note(&run->fault, "rows are missing or have changed");
    }
    sa2a_shuffle_destroy(shuffle);
    return slowest_us / 1e6;
}

/* ---- The floors ---- */

static double time_copy(run_t *run)
{
    char *to = buffer_reserve(&run->copy, run->bytes);
    library_barrier(run->comm);
    double start_us = clock_now_us();
    for (const lineitem_t *batch = run->batches; batch < run->batches + run->n_batches; batch++) {
        for (int c = 0; c < LINEITEM_COLUMNS; c++) {
            for (int i = 1; i < batch->columns[c].n_buffers; i++)
                to = mempcpy(to, batch->buffers[c][i], batch->lens[c][i]);
        }
    }
    return job_max(clock_now_us() - start_us) / 1e6;
}

/* Like the shuffle, it goes through the page cache and never asks for the data to be durable. */
static double time_disk(run_t *run)
{
    char *block = job_calloc(1, DISK_BLOCK);
    library_barrier(run->comm);
    double start_us = clock_now_us();
    int fd = open(run->spill_dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        job_fail("cannot make a file in %s: %s", run->spill_dir, strerror(errno));
    for (int reading = 0; reading < 2; reading++) {
        for (uint64_t at = 0; at < run->bytes;) {
            size_t len = run->bytes - at < DISK_BLOCK ? run->bytes - at : DISK_BLOCK;
            ssize_t done = reading ? pread(fd, block, len, (off_t)at)
                                   : pwrite(fd, run->copy.data + at, len, (off_t)at);
            if (done <= 0)
                job_fail("cannot use a file in %s: %s", run->spill_dir, strerror(errno));
            at += (uint64_t)done;
        }
    }
    double slowest_us = job_max(clock_now_us() - start_us);
    close(fd);
    free(block);
    return slowest_us / 1e6;
}

/* ---- The command ---- */

static result_t measure(run_t *run, uint32_t n_partitions)
{
    double shuffle_s[N_WARMUPS + MAX_ROUNDS] = {0}, copy_s[N_WARMUPS + MAX_ROUNDS],
                                 disk_s[N_WARMUPS + MAX_ROUNDS];
    uint64_t last = N_WARMUPS + run->n_rounds - 1;
    for (uint64_t round = 0; round <= last; round++) {
        copy_s[round] = time_copy(run);
        disk_s[round] = run->budget > 0 ? time_disk(run) : 0;
        shuffle_s[round] = time_shuffle(run, n_partitions, round == 0 || round == last);
    }
    return (result_t){shuffle_s[0], clock_median(shuffle_s + N_WARMUPS, run->n_rounds),
                      clock_median(copy_s + N_WARMUPS, run->n_rounds),
                      run->budget > 0 ? clock_median(disk_s + N_WARMUPS, run->n_rounds)
                                      : (double)NAN};
}

static void add_fields(row_t *row, const void *results, size_t index)
{
    const run_t *run = results;
    const result_t *result = &run->results[index];

    row_count(row, "partitions", run->partitions.values[index]);
    row_count(row, "rows", run->n_rows);
    row_count(row, "bytes", run->bytes);
    row_real(row, "first_s", result->first_s, 7);
    row_real(row, "shuffle_s", result->shuffle_s, 7);
    row_real(row, "copy_s", result->copy_s, 7);
    row_real(row, "disk_s", result->disk_s, 7);
    row_flag(row, "valid", run->valid);
    machine_add_fields(row, &run->machine);
}

static void print_table(const run_t *run)
{
    machine_print(&run->machine);
    printf("\n%" PRIu64 " rows and %.0f MB on each rank\n", run->n_rows, (double)run->bytes / 1e6);
    puts("partitions   first s  shuffle s    copy s   copies  of disk  data");
    for (size_t i = 0; i < run->partitions.count; i++) {
        const result_t *result = &run->results[i];
        printf("%10" PRIu64 " %9.4f %10.4f %9.4f", run->partitions.values[i], result->first_s,
               result->shuffle_s, result->copy_s);
        row_print_ratio(result->shuffle_s / result->copy_s);
        row_print_ratio(result->disk_s / result->shuffle_s);
        printf(" %5s\n", run->valid ? "ok" : "WRONG");
    }
}

int shuffle_command(int argc, char **argv)
{
    run_t run = {.n_rows = 1500000,
                 .n_batches = 4,
                 .n_rounds = 5,
                 .partitions = {{64, 4096}, 2},
                 .spill_dir = "."};

    parse(&run, argc, argv);
    job_start();
    machine_survey(&run.machine);
    make_table(&run);

    run.comm = library_open((sa2a_comm_params_t){0}, SA2A_MEMORY_HOST);
    for (size_t i = 0; i < run.partitions.count; i++)
        run.results[i] = measure(&run, (uint32_t)run.partitions.values[i]);
    run.valid = fault_none_in_job(&run.fault, "sa2a", true);
    library_close(run.comm);

    if (job_rank() == 0 && run.format == FORMAT_TABLE)
        print_table(&run);
    else if (job_rank() == 0)
        row_print(run.format, add_fields, &run, run.partitions.count);
    for (uint64_t b = 0; b < run.n_batches; b++)
        lineitem_free(&run.batches[b]);
    free(run.batches);
    buffer_free(&run.copy);
    buffer_free(&run.hashes);
    machine_free(&run.machine);
    return job_finish(run.valid ? EXIT_SUCCESS : EXIT_FAILURE);
}
