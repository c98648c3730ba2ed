/* What the simulator says: the seed of a failure, the trace of a replay, and what was reached. */
#ifndef SIM_REPORT_H
#define SIM_REPORT_H

#include "util/base.h"

#define CHECK(condition, ...) ((condition) ? (void)0 : report_failure(__VA_ARGS__))
#define TRACE(...) (report_tracing ? report_line(__VA_ARGS__) : (void)0)

/* A change that stops the simulator from reaching one of these fails its test. */
#define SIM_COUNTS(X)                                           \
    X(COMPLETED, "exchanges completed")                         \
    X(DISCOVERED, "of them by discovery")                       \
    X(REPLACEMENT_COMPLETED, "of them on a replacement")        \
    X(FAILED, "exchanges failed")                               \
    X(OVER_LIMIT, "of them at a memory limit")                  \
    X(MISMATCHED, "of them for differing modes")                \
    X(PLAN_ROUNDS, "rounds of plans completed")                 \
    X(PLANS_ROUTED, "plans that routed, and finished")          \
    X(PLANS_FAILED, "plans failed")                             \
    X(CHUNKS, "chunks delivered")                               \
    X(FORWARDED, "retained chunks forwarded")                   \
    X(STALLS, "inserts refused for want of credit")             \
    X(FRAGMENTS, "fragments of large bodies")                   \
    X(LATE_PAYLOADS, "payloads that arrived after their heads") \
    X(MAPPED, "slabs mapped")                                   \
    X(NOT_MAPPED, "mappings refused")                           \
    X(FULL_RINGS, "waits for room in a ring")                   \
    X(CANCELS, "cancels and early destroys")                    \
    X(DISCARDS, "discards")                                     \
    X(DEATHS, "deaths")                                         \
    X(CUTS, "links cut")                                        \
    X(ALLOCATIONS_FAILED, "allocations failed")                 \
    X(CLOSES, "closes")

#define SIM_COUNT_NAME(name, text) COUNT_##name,
typedef enum count { SIM_COUNTS(SIM_COUNT_NAME) N_COUNTS } count_t;

extern bool report_tracing;

/* Has a crash, a sanitizer or an endless loop name the seed too. */
void report_init(const char *program);

void report_begin(uint64_t seed);
SA2A_PRINTF(1, 2) void report_line(const char *format, ...);
SA2A_PRINTF(1, 2) _Noreturn void report_failure(const char *format, ...);

void report_count(count_t count);

/* Prints the counts, and returns whether all were reached. */
bool report_counts(void);

#endif
