#include "pingpong/options.h"

#include "pingpong/carrier.h"

#include <string.h>

#define MAX_BYTES (UINT64_C(1) << 30)
#define MAX_ITERATIONS UINT64_C(1000000000000)

enum { MAX_TX_DEPTH = 4096 };

static const char help[] =
    "Usage: mpirun -n 2 sa2a-bench pingpong [OPTION...]\n"
    "\n"
    "Two ranks send each other the values 0, 1, 2 ... through one exchange, each with a payload\n"
    "that depends on the value and the position, and check that all arrive once, in order and\n"
    "intact. The methods take turns. A latency is half a round trip.\n"
    "\n"
    "As in perftest:\n"
    "  -s, --size LIST       payload sizes, such as 8 or 4K,1M (default 8; 64K with --bw)\n"
    "  -a, --all             the powers of two from 2 B to 8 MiB; on a GPU, 4 KiB to 256 MiB\n"
    "  -n, --iters N         timed messages of a size (default 1000; 5000 with --bw)\n"
    "  -D, --duration S      instead of that, seconds for each size and method\n"
    "  -b, --bidirectional   both ranks send at once: a latency is the time for one message each\n"
    "                        way, and a bandwidth is the sum of both ways\n"
    "  -t, --tx-depth N      with --bw, the messages between acknowledgements (default 128, and\n"
    "                        no more than make 8 MiB; on a GPU, 2 GiB)\n"
    "  -d, --ib-dev NAME     the RDMA device, for SA2A_TRANSPORT=verbs\n"
    "  -i, --ib-port N       its port\n"
    "  -x, --gid-index N     the port's GID\n"
    "  --report_gbits        Gb/s rather than MiB/s in the table\n"
    "\n"
    "Others:\n"
    "  --bw            measure bandwidth from rank 0 to rank 1, rather than latency\n"
    "  --no-validate   neither write nor read the payloads; the values are still checked\n"
    "  --buffers KIND  where sa2a's payloads are: host (the default), pinned or cuda\n"
    "  --method LIST   methods, separated by commas (default: sa2a and mpi; on a GPU, sa2a,\n"
    "                  sa2a-copy and, where it can run, device-copy)\n"
    "\n"
    "Methods:\n"
    "  sa2a          payloads are written in place; on one host, only small ones are copied\n"
    "  sa2a-copy     payloads are inserted by copy from the user's memory, cudaMalloc's on a GPU\n"
    "  sa2a-loopback as sa2a, but one thread of rank 0 plays both ends on the loopback transport\n"
    "  mpi           MPI's sends and receives, from host memory; not with --buffers cuda\n"
    "  device-copy   rank 0 copies within the GPU and sends nothing; for --buffers cuda --bw\n"
    "The ratio is a method's typical time over that of mpi or device-copy: below 1 is faster.\n"
    "\n"
    "On a GPU, kernels write and check the payloads, and the switch between the two processes'\n"
    "kernels dominates. --no-validate launches none, and times the transfer alone.\n";

static const struct option long_options[] = {
    {"size", required_argument, NULL, 's'},
    {"all", no_argument, NULL, 'a'},
    {"iters", required_argument, NULL, 'n'},
    {"duration", required_argument, NULL, 'D'},
    {"bidirectional", no_argument, NULL, 'b'},
    {"tx-depth", required_argument, NULL, 't'},
    {"ib-dev", required_argument, NULL, 'd'},
    {"ib-port", required_argument, NULL, 'i'},
    {"gid-index", required_argument, NULL, 'x'},
    {"report_gbits", no_argument, NULL, 'G'},
    {"bw", no_argument, NULL, 'W'},
    {"no-validate", no_argument, NULL, 'V'},
    {"buffers", required_argument, NULL, 'B'},
    {"method", required_argument, NULL, 'm'},
    ARGS_COMMON_OPTIONS,
};

static const args_syntax_t syntax = {help, "s:an:D:bt:d:i:x:", long_options};

static const carrier_t *const carriers[PINGPONG_MAX_METHODS] = {
    &carrier_sa2a, &carrier_sa2a_copy, &carrier_sa2a_loopback, &carrier_mpi, &carrier_device_copy};

/* What can be settled only once the whole line is read. */
typedef struct pending {
    bool all_sizes;
    const char *methods;
} pending_t;

static void take_perftest_option(pingpong_options_t *options, pending_t *pending, int option,
                                 const char *value)
{
    switch (option) {
    case 's':
        options->sizes = args_list(args_size, "-s", value, 0, MAX_BYTES);
        break;
    case 'a':
        pending->all_sizes = true;
        break;
    case 'n':
        options->iterations = args_count("-n", value, 1, MAX_ITERATIONS);
        break;
    case 'D':
        options->duration_us = 1e6 * args_seconds("-D", value);
        break;
    case 'b':
        options->both_ways = true;
        break;
    case 't':
        options->tx_depth = args_count("-t", value, 1, MAX_TX_DEPTH);
        break;
    case 'd':
        options->rdma_device = value;
        break;
    case 'i':
        args_count("-i", value, 1, UINT8_MAX);
        options->rdma_port = value;
        break;
    case 'x':
        args_count("-x", value, 0, UINT8_MAX);
        options->rdma_gid_index = value;
        break;
    case 'G':
        options->gigabits = true;
        break;
    default:
        break;
    }
}

static void take_option(pingpong_options_t *options, pending_t *pending, int option,
                        const char *value)
{
    if (option == 'W')
        options->bandwidth = true;
    else if (option == 'V')
        options->validate = false;
    else if (option == 'B')
        options->memory = memory_parse(value);
    else if (option == 'm')
        pending->methods = value;
    else
        take_perftest_option(options, pending, option, value);
}

static void choose_sizes(pingpong_options_t *options, bool all, bool on_gpu)
{
    args_list_t *sizes = &options->sizes;

    if (all && sizes->count > 0)
        job_refuse("-a and -s exclude each other");
    for (int bits = on_gpu ? 12 : 1; all && bits <= (on_gpu ? 28 : 23); bits++)
        sizes->values[sizes->count++] = UINT64_C(1) << bits;
    if (sizes->count == 0)
        *sizes = (args_list_t){{options->bandwidth ? 64 << 10 : 8}, 1};
}

/* Takes the method, unless it is already there. */
static void choose_method(pingpong_options_t *options, const char *name, bool on_gpu)
{
    const carrier_t *carrier = NULL;

    for (size_t i = 0; i < PINGPONG_MAX_METHODS; i++) {
        if (strcmp(carriers[i]->name, name) == 0)
            carrier = carriers[i];
    }
    if (carrier == NULL)
        job_refuse("unknown method '%s'; 'sa2a-bench pingpong --help' lists them", name);
    if (carrier == &carrier_mpi && on_gpu)
        job_refuse("mpi cannot run: it does not take --buffers cuda");
    if (carrier == &carrier_device_copy && !(on_gpu && options->bandwidth && !options->both_ways))
        job_refuse("device-copy cannot run: it needs --buffers cuda and --bw, without -b");

    for (size_t i = 0; i < options->n_carriers; i++) {
        if (options->carriers[i] == carrier)
            return;
    }
    options->carriers[options->n_carriers++] = carrier;
}

static void choose_methods(pingpong_options_t *options, const char *names, bool on_gpu)
{
    if (names == NULL && !on_gpu)
        names = "sa2a,mpi";
    if (names == NULL)
        names = options->bandwidth && !options->both_ways ? "sa2a,sa2a-copy,device-copy"
                                                          : "sa2a,sa2a-copy";
    for (char name[ARGS_ITEM_BYTES]; args_next_item("--method", &names, name);)
        choose_method(options, name, on_gpu);
}

void pingpong_options_parse(pingpong_options_t *options, int argc, char **argv)
{
    pending_t pending = {.methods = NULL};

    *options = (pingpong_options_t){.validate = true, .memory = memory_parse("host")};
    for (int option; (option = args_next(&syntax, argc, argv, &options->format)) != -1;)
        take_option(options, &pending, option, optarg);

    if (options->iterations > 0 && options->duration_us > 0)
        job_refuse("-n and -D exclude each other");
    if (options->tx_depth > 0 && !options->bandwidth)
        job_refuse("-t applies only with --bw");
    if (options->iterations == 0)
        options->iterations = options->bandwidth ? 5000 : 1000;

    bool on_gpu = options->memory.kind == SA2A_MEMORY_DEVICE;
    choose_sizes(options, pending.all_sizes, on_gpu);
    choose_methods(options, pending.methods, on_gpu);
}
