/* The command line: the options that every example has, and the checks on values and output. */
#ifndef EXAMPLES_CLI_H
#define EXAMPLES_CLI_H

#include <getopt.h>
#include <stdint.h>

/* The last rows of a table for getopt_long(), and their lines in the help. */
/* clang-format off */
#define CLI_COMMON_OPTIONS {"ranks", required_argument, 0, 'r'}, {"help", no_argument, 0, 'h'}, {0}
/* clang-format on */
#define CLI_COMMON_HELP                                                                       \
    "  --ranks N        run N ranks as threads of this process, on the loopback transport;\n" \
    "                   without it, the ranks are those of mpirun or srun, or there is one\n" \
    "  -h, --help       print this and exit\n"

typedef struct cli {
    const struct option *options;
    const char *help;
    int n_ranks; /* from --ranks, or 0 */
} cli_t;

/* Like getopt_long(), but deals with the common options and with mistakes itself. */
int cli_next(cli_t *cli, int argc, char **argv);

/* Converts `optarg`, the value of `option`. */
uint64_t cli_number(const char *option, uint64_t min, uint64_t max);

/* Fails unless all that was printed to stdout has been written. */
void cli_flush_output(void);

#endif
