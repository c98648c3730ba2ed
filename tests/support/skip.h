/* The one way to skip a test from C. skip.bash is the same for scripts.
 *
 * If the variable TEST_MAY_LACK is set, it lists what the machine is known to lack, such as
 * "gpu data". A test that lacks anything else then fails. */
#ifndef TEST_SKIP_H
#define TEST_SKIP_H

typedef enum skip_cause {
    SKIP_INAPPLICABLE, /* the test has no meaning in this build or run; always allowed */
    SKIP_NO_GPU,
    SKIP_NO_RDMA,
    SKIP_NO_ROOT,
    SKIP_NO_PLATFORM, /* memory, or a feature of the processor or the kernel */
    SKIP_NO_SOFTWARE,
} skip_cause_t;

/* Ends the test as skipped, or as failed if that is not allowed. The test's own thread or any
 * thread of a rank may call it. */
_Noreturn void skip_test(skip_cause_t cause, const char *why);

/* For a program that cannot start its tests: says why, and returns its exit status. */
int skip_program(skip_cause_t cause, const char *why);

#endif
