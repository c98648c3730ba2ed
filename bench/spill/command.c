#include "args.h"
#include "clock.h"
#include "commands.h"
#include "fault.h"
#include "library.h"
#include "machine.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <sa2a/shuffle.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

enum { MOST_ROUNDS = 99, WINDOW = 8 << 20 };

static const char help[] =
    "Usage: mpirun -n RANKS sa2a-bench spill [OPTION...]\n"
    "\n"
    "Times a shuffle of many times its budget, from writing the chunks to reading them all back.\n"
    "Beside it, each rank writes as many bytes as it received to a file, 1 MiB at a time, and "
    "reads\n"
    "them. Both go through the page cache, so without --cold the disk counts only once that is "
    "full.\n"
    "\n"
    "  --dir PATH       where the files are made (default /tmp)\n"
    "  --cold           between writing and reading, both flush their file and drop it from the "
    "cache\n"
    "  --write-behind   both send their file to the disk as it grows (SA2A_WRITE_BEHIND)\n"
    "  --budget SIZE    each rank's host_budget (default 64M)\n"
    "  --times N        each rank sends N times the budget (default 16)\n"
    "  --partitions N   (default 64)\n"
    "  --chunk SIZE     (default 64K)\n"
    "  --skew           nine tenths of the chunks go to partition 0\n"
    "  --rounds N       a time is the median of N (default 3)\n";

static const struct option long_options[] = {
    {"dir", required_argument, NULL, 'd'},    {"budget", required_argument, NULL, 'b'},
    {"times", required_argument, NULL, 't'},  {"partitions", required_argument, NULL, 'p'},
    {"chunk", required_argument, NULL, 'c'},  {"skew", no_argument, NULL, 's'},
    {"rounds", required_argument, NULL, 'r'}, {"cold", no_argument, NULL, 'o'},
    {"write-behind", no_argument, NULL, 'w'}, ARGS_COMMON_OPTIONS,
};

static const args_syntax_t syntax = {help, "", long_options};

typedef struct run {
    sa2a_shuffle_params_t params;
    uint64_t times, chunk, n_rounds;
    bool skew, cold;
    format_t format;

    sa2a_comm_t *comm;
    sa2a_shuffle_counters_t counters; /* of the last round */
    double shuffle_us, disk_us;
    double spilled, shared; /* fractions of all ranks' bytes */
    uint64_t resident_growth;
    fault_t fault;
    bool valid;
    machine_t machine;
} run_t;

static void parse(run_t *run, int argc, char **argv)
{
    for (int option; (option = args_next(&syntax, argc, argv, &run->format)) != -1;) {
        if (option == 'd')
            run->params.spill_dir = optarg;
        else if (option == 'b')
            run->params.host_budget = args_size("--budget", optarg, MIB, MIB * MIB);
        else if (option == 't')
            run->times = args_count("--times", optarg, 1, 10000);
        else if (option == 'p')
            run->params.n_partitions =
                (uint32_t)args_count("--partitions", optarg, 1, SA2A_MAX_PARTITIONS);
        else if (option == 'c')
            run->chunk = args_size("--chunk", optarg, 16, MIB);
        else if (option == 's')
            run->skew = true;
        else if (option == 'o')
            run->cold = true;
        else if (option == 'w')
            run->params.flags |= SA2A_WRITE_BEHIND;
        else if (option == 'r')
            run->n_rounds = args_count("--rounds", optarg, 1, MOST_ROUNDS);
    }
}

static uint64_t chunks_per_rank(const run_t *run)
{
    return run->times * run->params.host_budget / run->chunk;
}

static uint32_t partition_of(const run_t *run, uint64_t number)
{
    if (run->skew && number % 10 != 0)
        return 0;
    return (uint32_t)((run->skew ? number / 10 : number) % run->params.n_partitions);
}

/* A chunk is filled, and has its number at both ends. The spill file's checksums cover the rest. */
static void insert_all(const run_t *run, sa2a_shuffle_t *shuffle)
{
    size_t most = sa2a_shuffle_reserve_hint(shuffle) / run->chunk;
    sa2a_shuffle_chunk_t *chunks = job_calloc(most, sizeof(*chunks));

    for (uint64_t number = 0, total = chunks_per_rank(run); number < total;) {
        size_t n = total - number < most ? total - number : most;
        sa2a_reservation_t *reservation;

        for (size_t i = 0; i < n; i++)
            chunks[i] = (sa2a_shuffle_chunk_t){partition_of(run, number + i), run->chunk};
        library_require(sa2a_shuffle_reserve(shuffle, SA2A_MEMORY_HOST, chunks, n, &reservation));
        for (size_t i = 0; i < n; i++, number++) {
            char *bytes = memset(chunks[i].data, 1, run->chunk);

            memcpy(bytes, &number, sizeof(number));
            memcpy(bytes + run->chunk - sizeof(number), &number, sizeof(number));
        }
        library_require(sa2a_reservation_commit(reservation, SA2A_FOREVER));
    }
    free(chunks);
}

/* Returns the number of pieces. */
static uint64_t read_partition(run_t *run, sa2a_shuffle_t *shuffle, uint32_t partition)
{
    sa2a_partition_t *reader;
    sa2a_piece_t piece;
    sa2a_status_t status;
    uint64_t count = 0, next_place = 0;

    library_require(sa2a_partition_open(shuffle, partition, &reader));
    for (; (status = sa2a_partition_next(reader, &piece)) == SA2A_OK; count++) {
        const char *bytes = piece.chunk.data;
        uint64_t number = *(const uint64_t *)piece.chunk.data;
        uint64_t place = (uint64_t)piece.source * chunks_per_rank(run) + number;

        if (piece.chunk.len != run->chunk || partition_of(run, number) != partition ||
            place < next_place || memcmp(bytes, bytes + run->chunk - 8, 8) != 0)
            fault_note(&run->fault, "a chunk is wrong or out of order");
        next_place = place + 1;
        sa2a_piece_release(&piece);
    }
    if (status != SA2A_END)
        library_require(status);
    sa2a_partition_close(reader);
    return count;
}

/* Sends this rank's one spill file to the disk, and out of the page cache. The file has no name, so
 * it is found among the open descriptors. */
static void evict_file(const run_t *run)
{
    struct stat directory, file;
    glob_t links;
    int n_found = 0;

    if (stat(run->params.spill_dir, &directory) != 0 ||
        glob("/proc/self/fd/*", 0, NULL, &links) != 0)
        job_fail("cannot look for the file in %s: %s", run->params.spill_dir, strerror(errno));
    for (size_t i = 0; i < links.gl_pathc; i++) {
        int fd = (int)strtol(strrchr(links.gl_pathv[i], '/') + 1, NULL, 10);

        if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || file.st_nlink > 0 ||
            file.st_dev != directory.st_dev)
            continue;
        if (fdatasync(fd) != 0 || (errno = posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED)) != 0)
            job_fail("cannot flush a file in %s: %s", run->params.spill_dir, strerror(errno));
        n_found++;
    }
    globfree(&links);
    if (n_found == 0)
        job_fail("--cold finds no open file in %s", run->params.spill_dir);
}

static double job_sum(uint64_t value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    return (double)value;
}

static double time_shuffle(run_t *run)
{
    sa2a_shuffle_t *shuffle;
    uint64_t count = 0;

    library_barrier(run->comm);
    double start_us = clock_now_us();
    library_require(sa2a_shuffle_create(run->comm, &run->params, &shuffle));
    insert_all(run, shuffle);
    library_require(sa2a_shuffle_insert_finished(shuffle));
    library_require(sa2a_shuffle_wait(shuffle, SA2A_FOREVER));
    if (run->cold)
        evict_file(run);
    for (uint32_t partition = 0; partition < run->params.n_partitions; partition++) {
        if (sa2a_shuffle_owner(shuffle, partition) == job_rank())
            count += read_partition(run, shuffle, partition);
    }
    double elapsed_us = clock_now_us() - start_us;

    library_require(sa2a_shuffle_counters(shuffle, &run->counters));
    sa2a_shuffle_destroy(shuffle);
    library_barrier(run->comm);
    if (job_sum(count) != job_sum(chunks_per_rank(run)))
        fault_note(&run->fault, "chunks are missing");
    return job_max(elapsed_us);
}

static double time_disk(const run_t *run)
{
    char *path;
    char *block = memset(job_calloc(MIB, 1), 1, MIB);
    off_t size = (off_t)run->counters.bytes_received;

    if (asprintf(&path, "%s/sa2a-bench-XXXXXX", run->params.spill_dir) < 0)
        job_fail("out of memory");
    int fd = mkstemp(path);
    if (fd < 0 || unlink(path) != 0)
        job_fail("cannot make %s: %s", path, strerror(errno));

    library_barrier(run->comm);
    double start_us = clock_now_us();
    for (int pass = 0; pass < 2; pass++) {
        if (pass == 1 && run->cold)
            evict_file(run);
        for (off_t at = 0, n; at < size; at += n) {
            n = pass == 0 ? pwrite(fd, block, MIB, at) : pread(fd, block, MIB, at);
            if (n <= 0)
                job_fail("cannot use %s: %s", path, strerror(errno));
            if (pass == 0 && (run->params.flags & SA2A_WRITE_BEHIND) && (at + n) % WINDOW == 0)
                sync_file_range(fd, at + n - WINDOW, WINDOW, SYNC_FILE_RANGE_WRITE);
        }
    }
    double elapsed_us = clock_now_us() - start_us;

    close(fd);
    free(block);
    free(path);
    return job_max(elapsed_us);
}

static void measure(run_t *run)
{
    double shuffle_us[MOST_ROUNDS], disk_us[MOST_ROUNDS];
    uint64_t resident = machine_peak_resident_bytes();
    sa2a_peer_counters_t sent = {.struct_size = sizeof(sent)};

    for (uint64_t round = 0; round < run->n_rounds; round++) {
        shuffle_us[round] = time_shuffle(run);
        disk_us[round] = time_disk(run);
    }
    run->resident_growth = machine_peak_resident_bytes() - resident;
    run->shuffle_us = clock_median(shuffle_us, run->n_rounds);
    run->disk_us = clock_median(disk_us, run->n_rounds);
    library_require(sa2a_comm_peer_counters(run->comm, SA2A_ANY_PEER, &sent));
    run->shared = job_sum(sent.bytes_shared) / job_sum(sent.bytes_sent);
    run->spilled = job_sum(run->counters.bytes_to_file) / job_sum(run->counters.bytes_received);
}

static void add_fields(row_t *row, const void *results, size_t index)
{
    const run_t *run = (const run_t *)results + index;

    row_count(row, "budget", run->params.host_budget);
    row_count(row, "times", run->times);
    row_count(row, "partitions", run->params.n_partitions);
    row_count(row, "chunk", run->chunk);
    row_flag(row, "skew", run->skew);
    row_flag(row, "cold", run->cold);
    row_flag(row, "write_behind", run->params.flags & SA2A_WRITE_BEHIND);
    row_real(row, "shuffle_us", run->shuffle_us, 3);
    row_real(row, "disk_us", run->disk_us, 3);
    row_real(row, "of_disk_rate", run->disk_us / run->shuffle_us, 4);
    row_real(row, "spilled", run->spilled, 4);
    row_real(row, "shared", run->shared, 4);
    row_count(row, "resident_growth", run->resident_growth);
    row_flag(row, "valid", run->valid);
    machine_add_fields(row, &run->machine);
}

static void print_table(const run_t *run)
{
    machine_print(&run->machine);
    puts("\nshuffle ms   disk ms  of its rate  spilled  no copy  budget MiB  resident +MiB  data");
    printf("%10.1f %9.1f %12.2f %8.2f %8.2f %11" PRIu64 " %14.1f %5s\n", run->shuffle_us / 1000,
           run->disk_us / 1000, run->disk_us / run->shuffle_us, run->spilled, run->shared,
           run->params.host_budget / MIB, (double)run->resident_growth / MIB,
           run->valid ? "ok" : "WRONG");
}

int spill_command(int argc, char **argv)
{
    run_t run = {.params = {.struct_size = sizeof(run.params),
                            .n_partitions = 64,
                            .host_budget = 64 * MIB,
                            .spill_dir = "/tmp"},
                 .times = 16,
                 .chunk = MIB / 16,
                 .n_rounds = 3,
                 .counters.struct_size = sizeof(run.counters)};

    parse(&run, argc, argv);
    job_start();
    machine_survey(&run.machine);

    run.comm = library_open((sa2a_comm_params_t){0}, SA2A_MEMORY_HOST);
    measure(&run);
    run.valid = fault_none_in_job(&run.fault, "sa2a", true);
    library_close(run.comm);

    if (job_rank() == 0 && run.format == FORMAT_TABLE)
        print_table(&run);
    else if (job_rank() == 0)
        row_print(run.format, add_fields, &run, 1);
    machine_free(&run.machine);
    return job_finish(run.valid ? EXIT_SUCCESS : EXIT_FAILURE);
}
