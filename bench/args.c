#include "args.h"

#include "job.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <sa2a/sa2a.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char common_help[] =
    "Every command takes:\n"
    "  --format F      table (the default), csv, or json with one object a line\n"
    "  -h, --help      print this text\n"
    "\n"
    "Exit status: 0 if all data was right, 1 on a failure, 2 on bad usage.\n";

static format_t parse_format(const char *text)
{
    if (strcmp(text, "table") == 0)
        return FORMAT_TABLE;
    if (strcmp(text, "csv") == 0)
        return FORMAT_CSV;
    if (strcmp(text, "json") == 0)
        return FORMAT_JSON;
    job_refuse("--format takes table, csv or json, not '%s'", text);
}

static int next_option(const args_syntax_t *syntax, int argc, char **argv)
{
    char letters[64];

    /* "+" keeps the arguments in order, so this is the one that getopt is about to read. */
    const char *argument = argv[optind];
    snprintf(letters, sizeof(letters), "+:h%s", syntax->letters);
    int option = getopt_long(argc, argv, letters, syntax->options, NULL);

    if (option == ':')
        job_refuse("%s needs a value", argument);
    if (option == '?')
        job_refuse("unknown option '%s'; try 'sa2a-bench %s --help'", argument, argv[0]);
    if (option == -1 && optind < argc)
        job_refuse("unexpected argument '%s'; try 'sa2a-bench %s --help'", argv[optind], argv[0]);
    return option;
}

int args_next(const args_syntax_t *syntax, int argc, char **argv, format_t *format_p)
{
    int option;

    while ((option = next_option(syntax, argc, argv)) == 'f')
        *format_p = parse_format(optarg);
    if (option == 'h')
        job_help("%s\n%s", syntax->help, common_help);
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

double args_seconds(const char *option, const char *text)
{
    double seconds = args_real(option, text, 24 * 60 * 60);

    if (seconds == 0)
        job_refuse("%s takes a time above 0, not '%s'", option, text);
    return seconds;
}

bool args_next_item(const char *option, const char **list_p, char item[ARGS_ITEM_BYTES])
{
    const char *list = *list_p;

    if (list == NULL)
        return false;
    size_t len = strcspn(list, ",");
    if (len >= ARGS_ITEM_BYTES)
        job_refuse("%s takes no value as long as '%.*s'", option, (int)len, list);
    memcpy(item, list, len);
    item[len] = '\0';
    *list_p = list[len] == ',' ? list + len + 1 : NULL;
    return true;
}

args_list_t args_list(args_parse_fn parse, const char *option, const char *text, uint64_t min,
                      uint64_t max)
{
    args_list_t list = {.count = 0};
    const size_t room = sizeof(list.values) / sizeof(list.values[0]);

    for (char item[ARGS_ITEM_BYTES]; args_next_item(option, &text, item);) {
        if (list.count == room)
            job_refuse("%s takes at most %zu values", option, room);
        list.values[list.count++] = parse(option, item, min, max);
    }
    return list;
}
