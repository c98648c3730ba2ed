#include "options.h"

#include "cli.h"
#include "fail.h"

enum { MIN_MEMORY = 64 * 1024 }; /* the least that the library accepts */

static const char help[] =
    "Usage: sa2a-wordcount [--ranks N] [--top K | --all] [--memory SIZE] FILE...\n"
    "\n"
    "Counts words with a hash shuffle. Prints count<TAB>word, by falling count and then by\n"
    "bytes, and a summary on stderr. A word is a run of bytes between ASCII white space.\n"
    "The ranks share the reading of regular files; rank 0 reads pipes, and stdin for '-'.\n"
    "\n"
    "  --top K          print the K most frequent words (10)\n"
    "  --all            print every word\n"
    "  --memory SIZE    stream the shuffle through SIZE bytes a rank, such as 16M, 16MiB or 1g;\n"
    "                   the table of distinct words comes on top of that\n" CLI_COMMON_HELP;

static const struct option table[] = {{"top", required_argument, 0, 't'},
                                      {"all", no_argument, 0, 'a'},
                                      {"memory", required_argument, 0, 'm'},
                                      CLI_COMMON_OPTIONS};

static uint64_t parse_memory(void)
{
    uint64_t bytes = 0;
    if (sa2a_parse_size(optarg, &bytes) != SA2A_OK || bytes < MIN_MEMORY)
        fail_usage("--memory takes a size from 64K, such as 16M, 16MiB or 1g, not '%s'", optarg);
    return bytes;
}

options_t options_parse(int argc, char **argv)
{
    cli_t cli = {.options = table, .help = help};
    options_t options = {.top = 10};
    int selection = 0;
    for (int option = 0; (option = cli_next(&cli, argc, argv)) != -1;) {
        if (option == 'm') {
            options.memory_limit = parse_memory();
            continue;
        }
        if (selection && selection != option)
            fail_usage("give either --top or --all");
        selection = option;
        options.top = option == 'a' ? SIZE_MAX : (size_t)cli_number("--top", 0, PTRDIFF_MAX);
    }
    if (optind == argc)
        fail_usage("no file to count");
    options.n_ranks = cli.n_ranks;
    options.paths = argv + optind;
    options.n_paths = (size_t)(argc - optind);
    return options;
}
