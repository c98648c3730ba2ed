#include "exchange/options.h"

#include "exchange/workload.h"
#include "job.h"

#include <sa2a/sa2a.h>

#define UNSET UINT64_MAX
#define MAX_COUNT UINT64_C(1000000000000)
#define MAX_SKEW 4.0

static const char help[] =
    "Usage: mpirun -n RANKS sa2a-bench exchange [OPTION...]\n"
    "\n"
    "In a round, each rank writes chunks with 8 bytes of metadata for each of its destinations,\n"
    "then reads and checks those of its sources, whose sizes it does not know. The methods take\n"
    "turns. A figure is the slowest rank's time for a round, the median of up to 9 batches.\n"
    "\n"
    "The work:\n"
    "  --degree D      destinations of a rank; less than RANKS (default 1)\n"
    "  --chunks N      chunks for each destination (default 64; 1 for a matrix)\n"
    "  --bytes B       size of a chunk, such as 64, 16K or 4MiB (default 16K; 8 for a matrix)\n"
    "                  N and B may be lists, as in 8,64,1K; every pair is then run in turn\n"
    "  --paired        instead, run the first N with the first B, the second with the second ...\n"
    "  --buffers KIND  where sa2a's chunks are: host (the default), pinned, or cuda, where\n"
    "                  kernels write and check them. The other methods use host memory, and\n"
    "                  with cuda none of them runs\n"
    "  --skew S        draw the sizes from a log-normal law of mean B and sigma S (default 0)\n"
    "  --pattern P     who sends to whom:\n"
    "      ring          rank r to ranks r+1 ... r+D (the default)\n"
    "      stencil       to the up to 6 neighbours on a periodic 3-D grid\n"
    "      random        to D ranks, drawn once and the same in every run\n"
    "      incast        everyone to ranks 0 ... D-1\n"
    "      FILE.mtx      the halo of a matrix-vector product, split by rows; a chunk has B bytes\n"
    "                    for each vector element that the destination needs\n"
    "\n"
    "The run:\n"
    "  --method LIST   methods and groups, separated by commas (default: default)\n"
    "  --seconds S     about how long to time each method (default 0.3)\n"
    "  --rounds R      instead of that, the timed rounds of a method, in all\n"
    "  --warmup W      untimed rounds after the first, which is timed alone (default: a few ms)\n"
    "  --pause S       compute for S seconds before each timed round, and time that round alone\n"
    "  --memory SIZE   memory limit of sa2a-stream (default 16M)\n"
    "\n"
    "Methods:\n"
    "  sa2a            chunks are written in place; a round creates and destroys the exchange\n"
    "  sa2a-copy       each chunk is written in the user's memory, then inserted by copy\n"
    "  sa2a-stream     in place, inserting and extracting in one loop within --memory\n"
    "  sa2a-discover   in place, with the sources unknown\n"
    "  sa2a-plan       one plan for all rounds, with an edge's chunks packed in its message\n"
    "  alltoallv       MPI_Alltoall of the sizes, then MPI_Alltoallv\n"
    "  neighbor        the same two steps on a graph communicator\n"
    "  probe           one MPI_Isend an edge; MPI_Mprobe and MPI_Mrecv\n"
    "  nbx             MPI_Issend, MPI_Improbe and MPI_Ibarrier, with the sources unknown\n"
    "  perchunk        a metadata and a payload message for each chunk, 32 chunks at a time\n"
    "  persistent      MPI_Send_init and MPI_Recv_init, with the sizes known to both ends\n"
    "  floor           the reader reads the shared memory that the writer wrote; one host only\n"
    "  ucc             UCC's alltoall and alltoallv, if built with UCC; in no group\n"
    "The MPI methods write in place. With -copy after its name, each of the first five starts "
    "from\n"
    "the user's memory as sa2a-copy does, and the best of those that ran is sa2a-copy's "
    "yardstick.\n"
    "\n"
    "Groups:\n"
    "  default         the first twelve methods above\n"
    "  mpi             the six MPI methods\n"
    "  mpi-copy        the five -copy forms\n"
    "  all             those seventeen\n";

static const struct option long_options[] = {
    {"degree", required_argument, NULL, 'd'},  {"chunks", required_argument, NULL, 'c'},
    {"bytes", required_argument, NULL, 'b'},   {"skew", required_argument, NULL, 's'},
    {"pattern", required_argument, NULL, 'p'}, {"method", required_argument, NULL, 'm'},
    {"rounds", required_argument, NULL, 'r'},  {"warmup", required_argument, NULL, 'w'},
    {"memory", required_argument, NULL, 'M'},  {"buffers", required_argument, NULL, 'B'},
    {"seconds", required_argument, NULL, 'S'}, {"pause", required_argument, NULL, 'u'},
    {"paired", no_argument, NULL, 'P'},        ARGS_COMMON_OPTIONS,
};

static const args_syntax_t syntax = {help, "", long_options};

static void take_option(options_t *options, int option, const char *value)
{
    switch (option) {
    case 'd':
        options->shape.degree = args_count("--degree", value, 0, SA2A_MAX_RANKS - 1);
        break;
    case 'c':
        options->chunks = args_list(args_count, "--chunks", value, 0, MAX_COUNT);
        break;
    case 'b':
        options->bytes = args_list(args_size, "--bytes", value, 0, WORKLOAD_MAX_CHUNK_BYTES);
        break;
    case 'P':
        options->paired = true;
        break;
    case 's':
        options->shape.skew = args_real("--skew", value, MAX_SKEW);
        break;
    case 'p':
        options->shape.name = value;
        break;
    case 'm':
        method_list_add(&options->methods, value);
        break;
    case 'r':
        options->schedule.rounds = args_count("--rounds", value, 1, MAX_COUNT);
        break;
    case 'w':
        options->schedule.warmup = args_count("--warmup", value, 0, MAX_COUNT);
        break;
    case 'M':
        options->stream_memory = args_size("--memory", value, 1, INT64_MAX);
        break;
    case 'B':
        options->memory = memory_parse(value);
        break;
    case 'S':
        options->schedule.budget_us = 1e6 * args_seconds("--seconds", value);
        break;
    case 'u':
        options->schedule.pause_us = 1e6 * args_seconds("--pause", value);
        break;
    default:
        break;
    }
}

/* The defaults of the work depend on the pattern, which may come last on the line. */
static void complete_work(options_t *options)
{
    shape_t *shape = &options->shape;

    shape->pattern = pattern_find(shape->name);
    if (shape->degree != UNSET && !shape->pattern->has_degree)
        job_refuse("--degree does not apply to the pattern %s", shape->name);

    if (shape->degree == UNSET)
        shape->degree = shape->pattern->has_degree ? 1 : 0;
    if (options->chunks.count == 0)
        options->chunks = (args_list_t){{shape->pattern->default_chunks}, 1};
    if (options->bytes.count == 0)
        options->bytes = (args_list_t){{shape->pattern->default_bytes}, 1};
    if (options->paired && options->chunks.count != options->bytes.count)
        job_refuse("--paired needs as many values of --chunks as of --bytes");
}

void options_parse(options_t *options, int argc, char **argv)
{
    *options = (options_t){
        .shape = {.name = "ring", .degree = UNSET},
        .schedule = {.rounds = SCHEDULE_AUTO, .warmup = SCHEDULE_AUTO, .budget_us = 300e3},
        .memory = memory_parse("host"),
        .stream_memory = 16 << 20,
        .format = FORMAT_TABLE,
    };

    for (int option; (option = args_next(&syntax, argc, argv, &options->format)) != -1;)
        take_option(options, option, optarg);
    complete_work(options);
    if (options->methods.count == 0)
        method_list_add(&options->methods, "default");
}
