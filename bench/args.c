#include "args.h"

#include "job.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <sa2a/sa2a.h>
#include <stdlib.h>

int args_next(int argc, char **argv, const struct option *options)
{
    /* "+" keeps the arguments in order, so this is the one that getopt is about to read. */
    const char *argument = argv[optind];
    int option = getopt_long(argc, argv, "+:h", options, NULL);

    if (option == ':')
        job_refuse("%s needs a value", argument);
    if (option == '?')
        job_refuse("unknown option '%s'; try 'sa2a-bench %s --help'", argument, argv[0]);
    if (option == -1 && optind < argc)
        job_refuse("unexpected argument '%s'; try 'sa2a-bench %s --help'", argv[optind], argv[0]);
    return option;
}

uint64_t args_count(const char *option, const char *text, uint64_t min, uint64_t max)
{
    char *end;

    errno = 0;
    uint64_t count = strtoull(text, &end, 10);
    /* strtoull() alone would take "-1" for a huge number. */
    if (!isdigit((unsigned char)text[0]) || *end != '\0' || errno != 0 || count < min ||
        count > max)
        job_refuse("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option, min,
                   max, text);
    return count;
}

uint64_t args_size(const char *option, const char *text, uint64_t min, uint64_t max)
{
    uint64_t bytes;

    if (sa2a_parse_size(text, &bytes) != SA2A_OK)
        job_refuse("%s takes a size such as 4096, 16M or 1GiB, not '%s'", option, text);
    if (bytes < min || bytes > max)
        job_refuse("%s takes from %" PRIu64 " to %" PRIu64 " bytes, not '%s'", option, min, max,
                   text);
    return bytes;
}

double args_real(const char *option, const char *text, double max)
{
    char *end;
    double value = strtod(text, &end);

    if (end == text || *end != '\0' || !(value >= 0 && value <= max))
        job_refuse("%s takes a number from 0 to %g, not '%s'", option, max, text);
    return value;
}
