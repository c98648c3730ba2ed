/* The command line of sa2a-bench pingpong. */
#ifndef BENCH_PINGPONG_OPTIONS_H
#define BENCH_PINGPONG_OPTIONS_H

#include "args.h"
#include "chunk_memory.h"
#include "row.h"

enum { PINGPONG_MAX_METHODS = 5 };

typedef struct pingpong_options {
    args_list_t sizes;
    uint64_t iterations; /* messages of a size */
    double duration_us;  /* instead of that, if above 0 */
    uint64_t tx_depth;
    bool bandwidth;
    bool both_ways;
    bool validate;
    bool gigabits;
    format_t format;
    memory_t memory;
    const char *rdma_device, *rdma_port, *rdma_gid_index; /* NULL unless given */
    const struct carrier *carriers[PINGPONG_MAX_METHODS];
    size_t n_carriers;
} pingpong_options_t;

/* Returns only if there is something to run: --help and bad usage end the job. */
void pingpong_options_parse(pingpong_options_t *options, int argc, char **argv);

#endif
