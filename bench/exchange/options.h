/* The command line of sa2a-bench exchange. */
#ifndef BENCH_EXCHANGE_OPTIONS_H
#define BENCH_EXCHANGE_OPTIONS_H

#include "args.h"
#include "exchange/method.h"
#include "exchange/pattern.h"
#include "exchange/timing.h"
#include "row.h"

typedef struct options {
    shape_t shape; /* but for its chunks and bytes, which are each pair of these in turn */
    args_list_t chunks;
    args_list_t bytes;
    bool paired; /* the two lists run side by side, and not each with each */
    schedule_t schedule;
    method_list_t methods;
    memory_t memory;
    uint64_t stream_memory;
    format_t format;
} options_t;

/* Returns only if there is something to run: --help and bad usage end the job. */
void options_parse(options_t *options, int argc, char **argv);

#endif
