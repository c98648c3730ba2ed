#include "cli.h"

#include "fail.h"
#include "launcher.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 1024 };

static _Noreturn void print_help(const cli_t *cli)
{
    if (launcher_rank() == 0)
        fputs(cli->help, stdout);
    cli_flush_output();
    exit(EXIT_SUCCESS);
}

static int parse_ranks(void)
{
    if (launcher_size() > 1)
        fail_usage("--ranks would repeat the whole job in each of the launcher's %ld processes; "
                   "leave out one or the other",
                   launcher_size());
    return (int)cli_number("--ranks", 1, MAX_THREADS);
}

int cli_next(cli_t *cli, int argc, char **argv)
{
    for (;;) {
        int option = getopt_long(argc, argv, ":h", cli->options, NULL);
        switch (option) {
        case 'r':
            cli->n_ranks = parse_ranks();
            break;
        case 'h':
            print_help(cli);
        case ':':
            fail_usage("%s needs a value", argv[optind - 1]);
        case '?':
            if (optopt && strncmp(argv[optind - 1], "--", 2) != 0)
                fail_usage("unknown option '-%c'", optopt);
            fail_usage("unknown option '%s'", argv[optind - 1]);
        default:
            return option;
        }
    }
}

uint64_t cli_number(const char *option, uint64_t min, uint64_t max)
{
    char *end = NULL;
    uint64_t value = strtoull(optarg, &end, 10);
    if (!isdigit((unsigned char)optarg[0]) || *end || value < min || value > max)
        fail_usage("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option, min,
                   max, optarg);
    return value;
}

void cli_flush_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write to standard output: %s", strerror(errno));
}
