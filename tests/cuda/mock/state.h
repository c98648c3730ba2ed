/* What the parts of the mock driver share. One lock guards it all. */
#ifndef TEST_MOCK_STATE_H
#define TEST_MOCK_STATE_H

#include "memory/cuda/driver.h"
#include "mock.h"
#include "util/container.h"

#define MOCK_DECLARE(name, parameters) int name parameters;
SA2A_CU_FUNCTIONS(MOCK_DECLARE)
SA2A_CU_OPTIONAL_FUNCTIONS(MOCK_DECLARE)

enum {
    MOCK_INVALID_DEVICE = 101,
    MOCK_NOT_FOUND = 500,
    MOCK_ILLEGAL_ADDRESS = 700,
    MOCK_NOT_SUPPORTED = 801
};

typedef enum mock_rules {
    MOCK_IN_CONTEXT = 1 << 0, /* a primary context must be current */
    MOCK_REFUSABLE = 1 << 1,
    MOCK_CRASHABLE = 1 << 2,
    MOCK_WORK = MOCK_IN_CONTEXT | MOCK_REFUSABLE | MOCK_CRASHABLE
} mock_rules_t;

/* Holds the lock until the end of the block. */
#define MOCK_LOCKED __attribute__((cleanup(mock_unlock), unused)) int locked = mock_lock()

/* Begins a driver function, and returns from it if a fault says so. */
#define MOCK_CALL(rules)                       \
    MOCK_LOCKED;                               \
    int failure = mock_admit(__func__, rules); \
    if (failure != SA2A_CU_SUCCESS)            \
    return failure

#define MOCK_REQUIRE(condition, offence) ((condition) ? (void)0 : mock_abort(__func__, offence))

extern mock_counts_t mock_tally;
extern bool mock_crashed;

/* calls.c */

int mock_lock(void);
void mock_unlock(const int *locked);

/* Lets other threads in for about `us` microseconds. */
void mock_pause(unsigned us);

/* Checks the `rules`, which are of mock_rules_t, and returns the result that a fault forces. */
int mock_admit(const char *call, unsigned rules);
bool mock_may_wait(void);
_Noreturn void mock_abort(const char *call, const char *offence);
void *mock_new(size_t size) __attribute__((returns_nonnull));

/* context.c */

/* The GPU of the thread's primary context, or -1. */
int mock_current_gpu(void);

/* Whether the thread has asked for a context and was refused. */
bool mock_context_was_refused(void);

const char *mock_context_leak(void);

/* memory.c */

/* Where the host finds bytes that `gpu` is about to use. */
void *mock_resolve(int gpu, const void *data, size_t len, bool writes);

/* Whether the bytes are neither a GPU's nor pinned. */
bool mock_is_pageable(const void *data, size_t len);

const char *mock_memory_leak(void);

/* stream.c */

void mock_lose_queued_work(void);

/* Waits for the work that is now on any stream of this process, as the driver may. */
void mock_wait_for_device(void);

const char *mock_stream_leak(void);

#endif
