/* A shuffle on the GPU. Each rank hash-partitions its rows straight into pool buffers, exchanges
 * them, and checks what it gets with a kernel. The host never sees a row. */
#include "cli.h"
#include "collective.h"
#include "fail.h"
#include "job.h"
#include "kernels.h"
#include "launcher.h"

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { OP_ROWS, OP_TALLIES };

typedef struct options {
    size_t n_rows; /* of each rank */
    int n_ranks;
    int device;
} options_t;

static const char help[] =
    "Usage: sa2a-partition [--ranks N] [--rows N]\n"
    "\n"
    "Hash-partitions rows on the GPU, exchanges them and checks them there.\n"
    "\n"
    "  --rows N         rows that each rank makes (1000000)\n" CLI_COMMON_HELP;

static const struct option table[] = {{"rows", required_argument, 0, 'n'}, CLI_COMMON_OPTIONS};

static void check_cuda(cudaError_t result)
{
    if (result != cudaSuccess)
        fail("CUDA: %s", cudaGetErrorString(result));
}

static void *device_zeroes(size_t size, cudaStream_t stream)
{
    void *data;
    check_cuda(cudaMallocAsync(&data, size, stream));
    check_cuda(cudaMemsetAsync(data, 0, size, stream));
    return data;
}

static void fetch(void *to, const void *from, size_t size, cudaStream_t stream)
{
    check_cuda(cudaGetLastError());
    check_cuda(cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToHost, stream));
    check_cuda(cudaStreamSynchronize(stream));
}

/* Sends each rank one chunk, with the tally of its rows as the metadata. */
static void send_rows(sa2a_comm_t *comm, sa2a_exchange_t *ex, const row_t *rows, size_t n_rows,
                      cudaStream_t stream)
{
    int n_parts = sa2a_comm_size(comm);
    size_t size = (size_t)n_parts * sizeof(part_t);
    part_t *parts = must_allocate(1, size);
    part_t *device_parts = device_zeroes(size, stream);
    rows_count(rows, n_rows, device_parts, n_parts, stream);
    fetch(parts, device_parts, size, stream);

    sa2a_buffer_t **buffers = must_allocate((size_t)n_parts, sizeof(sa2a_buffer_t *));
    for (int dst = 0; dst < n_parts; dst++) {
        size_t len = parts[dst].tally.n_rows * sizeof(row_t);
        check(sa2a_cuda_buffer_alloc(comm, SA2A_MEMORY_DEVICE, len, &buffers[dst]));
        parts[dst].rows = sa2a_buffer_data(buffers[dst]);
    }
    check_cuda(cudaMemcpyAsync(device_parts, parts, size, cudaMemcpyHostToDevice, stream));
    rows_scatter(rows, n_rows, device_parts, n_parts, stream);
    check_cuda(cudaFreeAsync(device_parts, stream));

    /* The kernel may not even have begun. The chunks leave when it is done. */
    for (int dst = 0; dst < n_parts; dst++)
        check(sa2a_cuda_insert_buffer(ex, dst, &parts[dst].tally, sizeof(tally_t), buffers[dst],
                                      sa2a_buffer_len(buffers[dst]), stream));
    check(sa2a_insert_finished(ex));
    free(buffers);
    free(parts);
}

/* Fails unless the rows that arrive add up to what their senders counted. */
static tally_t receive_rows(sa2a_comm_t *comm, sa2a_exchange_t *ex, cudaStream_t stream)
{
    tally_t promised = {0};
    tally_t *device_tally = device_zeroes(sizeof(tally_t), stream);
    sa2a_batch_t *batch;
    while (check(sa2a_extract(ex, SA2A_ANY_SOURCE, SA2A_FOREVER, &batch)) == SA2A_OK) {
        check(sa2a_cuda_batch_acquire(batch, stream));
        sa2a_chunk_t chunk;
        while (check(sa2a_batch_next(batch, &chunk)) == SA2A_OK) {
            const tally_t *tally = chunk.meta;
            promised = (tally_t){promised.n_rows + tally->n_rows, promised.sum + tally->sum};
            rows_check(chunk.data, chunk.len / sizeof(row_t), sa2a_comm_rank(comm),
                       sa2a_comm_size(comm), device_tally, stream);
        }
        sa2a_batch_release(batch); /* takes effect after the kernel */
    }

    tally_t found;
    fetch(&found, device_tally, sizeof(found), stream);
    check_cuda(cudaFreeAsync(device_tally, stream));
    if (found.n_rows != promised.n_rows || found.sum != promised.sum)
        fail("rank %d did not get the %llu rows that were sent to it", sa2a_comm_rank(comm),
             promised.n_rows);
    return found;
}

static void report(sa2a_comm_t *comm, tally_t found)
{
    size_t n_ranks = (size_t)sa2a_comm_size(comm);
    tally_t *tallies = gather(comm, OP_TALLIES, &found, sizeof(found), n_ranks * sizeof(found));
    if (tallies == NULL)
        return;
    unsigned long long n_rows = 0;
    for (size_t rank = 0; rank < n_ranks; rank++)
        n_rows += tallies[rank].n_rows;
    printf("%llu rows reached their ranks intact\n", n_rows);
    cli_flush_output();
    free(tallies);
}

static void run_rank(sa2a_comm_t *comm, const void *arg)
{
    const options_t *options = arg;
    cudaStream_t stream;
    check_cuda(cudaSetDevice(options->device));
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    row_t *rows = device_zeroes(options->n_rows * sizeof(row_t), stream);
    rows_generate(rows, options->n_rows, (size_t)sa2a_comm_rank(comm) * options->n_rows, stream);

    int n_ranks = sa2a_comm_size(comm);
    sa2a_exchange_t *ex = open_with_first(comm, OP_ROWS, n_ranks, n_ranks, 0);
    send_rows(comm, ex, rows, options->n_rows, stream);
    check_cuda(cudaFreeAsync(rows, stream));
    tally_t found = receive_rows(comm, ex, stream);
    complete_and_destroy(ex);

    report(comm, found);
    check_cuda(cudaStreamDestroy(stream));
}

static options_t parse_options(int argc, char **argv)
{
    cli_t cli = {.options = table, .help = help};
    options_t options = {.n_rows = 1000000};
    while (cli_next(&cli, argc, argv) != -1)
        options.n_rows = cli_number("--rows", 1, UINT32_MAX);
    if (optind < argc)
        fail_usage("unexpected argument '%s'", argv[optind]);
    options.n_ranks = cli.n_ranks;
    return options;
}

int main(int argc, char **argv)
{
    options_t options = parse_options(argc, argv);
    int n_devices = 0;
    cudaError_t result = cudaGetDeviceCount(&n_devices);
    if (result != cudaSuccess)
        fail("there is no GPU: %s", cudaGetErrorString(result));
    options.device = (int)(launcher_rank() % n_devices);

    sa2a_cuda_params_t cuda = {.struct_size = sizeof(cuda), .device = options.device};
    job_t job = job_start_with(options.n_ranks, (sa2a_comm_params_t){.cuda = &cuda});
    job_run(&job, run_rank, &options);
    return EXIT_SUCCESS;
}
