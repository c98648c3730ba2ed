/* sa2a-bench: picks the subcommand. */
#include "commands.h"
#include "job.h"

#include <string.h>

static const char help[] = "Usage: mpirun -n RANKS sa2a-bench COMMAND [OPTION...]\n"
                           "\n"
                           "Times sa2a beside hand-written MPI, and checks every chunk.\n"
                           "\n"
                           "  exchange    a sparse all-to-all\n"
                           "  items       a histogram or an index-gather of 8-byte items\n"
                           "  pingpong    latency and bandwidth between two ranks\n"
                           "  threads     the insert rate of many threads against one\n"
                           "  overlap     how much of an exchange hides behind computation\n"
                           "  scale       how time grows with the chunks and the live exchanges\n"
                           "  spill       a shuffle past its budget, beside the disk's own rate\n"
                           "  shuffle     an Arrow table to partitions, beside a plain copy\n"
                           "  device      exchanges and shuffles on the GPU, beside rapidsmpf\n"
                           "\n"
                           "'sa2a-bench COMMAND --help' lists the options of a command.\n";

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"exchange", exchange_command}, {"pingpong", pingpong_command}, {"threads", threads_command},
    {"overlap", overlap_command},   {"scale", scale_command},       {"items", items_command},
    {"spill", spill_command},       {"shuffle", shuffle_command},   {"device", device_command},
};

int main(int argc, char **argv)
{
    if (argc < 2)
        job_refuse("no command; try 'sa2a-bench --help'");
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        job_help("%s", help);

    for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    }
    job_refuse("unknown command '%s'; try 'sa2a-bench --help'", argv[1]);
}
