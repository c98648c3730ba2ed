/* A deterministic simulator. It runs the library's real protocol for a whole job on one thread, on
 * a virtual clock and a hostile network, and checks the contract at every step. */
#include "heap.h"
#include "member.h"
#include "report.h"
#include "world.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* This many seeds reach everything that is tallied, several times over. */
enum { SEEDS_FOR_COVERAGE = 1000 };

typedef struct options {
    uint64_t first;
    uint64_t count;
    uint64_t hosts;
} options_t;

static bool parse_number(const char *text, uint64_t *value_p)
{
    char *end;
    errno = 0;
    *value_p = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && *end == '\0' && errno == 0;
}

static bool parse_option(const char *name, uint64_t value, options_t *options)
{
    if (strcmp(name, "--first") == 0) {
        options->first = value;
    } else if (strcmp(name, "--count") == 0) {
        options->count = value;
    } else if (strcmp(name, "--hosts") == 0 && value <= INT32_MAX) {
        options->hosts = value;
    } else if (strcmp(name, "--seed") == 0) {
        *options = (options_t){value, 1};
        report_tracing = true;
    } else {
        return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    options_t options = {.first = 1, .count = SEEDS_FOR_COVERAGE};
    for (int i = 1; i < argc; i += 2) {
        uint64_t value;
        if (i + 1 == argc || !parse_number(argv[i + 1], &value) ||
            !parse_option(argv[i], value, &options)) {
            fprintf(stderr,
                    "usage: %s [--first SEED] [--count N]   runs N seeds\n"
                    "       %s --seed SEED                  runs one, and shows every step\n"
                    "       %s --hosts N                    counts what a large plan uses\n",
                    argv[0], argv[0], argv[0]);
            return 2;
        }
    }

    report_init(argv[0]);
    heap_init();
    tape_init();
    if (options.hosts > 0) {
        members_run_at_scale((int)options.hosts);
        return 0;
    }
    for (uint64_t i = 0; i < options.count; i++)
        world_run(options.first + i);

    printf("%12" PRIu64 " seeds passed\n", options.count);
    if (options.count >= SEEDS_FOR_COVERAGE && !report_counts()) {
        fprintf(stderr, "FAILED: the simulator no longer reaches all that it should\n");
        return 1;
    }
    return 0;
}
