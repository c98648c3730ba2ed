/* Tests that take turns in one world of two ranks, each with communicators and threads of its own.
 * A real driver takes seconds to start in a new process, and a case takes milliseconds.
 *
 * The variable TEST_CASE, if it is set, is a shell pattern for the cases to run. Those of
 * the suite `held` hold a stream, so they cannot run under compute-sanitizer, which makes a wait
 * for one stream a wait for all. */
#ifndef TEST_CASES_H
#define TEST_CASES_H

#include "cuda/ring.h"

typedef struct gpu_case {
    const char *name;
    world_t world;
    struct gpu_case *next;
} gpu_case_t;

/* Like GPU_TEST, for one rank or two. With one, each rank of the world is a job by itself. */
#define GPU_CASE(suite, name, ...)                                                                \
    static void suite##_##name(rank_t *self);                                                     \
    __attribute__((constructor)) static void suite##_##name##_add(void)                           \
    {                                                                                             \
        static gpu_case_t entry = {                                                               \
            #suite "/" #name, {.body = suite##_##name, .params.cuda = &gpu_params, __VA_ARGS__}}; \
        gpu_case_add(&entry);                                                                     \
    }                                                                                             \
    static void suite##_##name(rank_t *self)

void gpu_case_add(gpu_case_t *entry);

#endif
