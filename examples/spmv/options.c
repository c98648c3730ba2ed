#include "options.h"

#include "cli.h"
#include "fail.h"

#include <string.h>

enum { MAX_ITERATIONS = 1000000000 };

static const char help[] =
    "Usage: sa2a-spmv [--ranks N] [--iterations K] [--format text|json] FILE.mtx\n"
    "\n"
    "Multiplies a Matrix Market coordinate matrix by vectors, with the rows and the elements\n"
    "divided among the ranks. Finds who needs which elements by discovery, repeats the halo\n"
    "exchange with those peers, and checks the result against a serial product.\n"
    "Iteration k, from 0, adds A x to y, where x[j] = j + k for the columns j, from 1.\n"
    "\n"
    "  --iterations K   the number of products (10)\n"
    "  --format FORMAT  text (the default), or json for one object on one line\n" CLI_COMMON_HELP;

static const struct option table[] = {{"iterations", required_argument, 0, 'i'},
                                      {"format", required_argument, 0, 'f'},
                                      CLI_COMMON_OPTIONS};

options_t options_parse(int argc, char **argv)
{
    cli_t cli = {.options = table, .help = help};
    options_t options = {.iterations = 10};
    for (int option = 0; (option = cli_next(&cli, argc, argv)) != -1;) {
        if (option == 'i')
            options.iterations = cli_number("--iterations", 1, MAX_ITERATIONS);
        else if (strcmp(optarg, "text") == 0 || strcmp(optarg, "json") == 0)
            options.json = strcmp(optarg, "json") == 0;
        else
            fail_usage("--format takes text or json, not '%s'", optarg);
    }
    if (argc - optind != 1)
        fail_usage("expected one matrix file, but got %d", argc - optind);
    options.n_ranks = cli.n_ranks;
    options.path = argv[optind];
    return options;
}
