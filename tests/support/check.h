/* Checks that work on any thread of any rank, callbacks included, where Criterion's own do not.
 * A check that fails does not return. */
#ifndef TEST_CHECK_H
#define TEST_CHECK_H

#include <sa2a/sa2a.h>

#define CHECK_AT __FILE__, __LINE__
#define FAIL(...) check_fail(CHECK_AT, __VA_ARGS__)
#define CHECK_THAT(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define CHECK(condition) CHECK_THAT(condition, "%s is false", #condition)

#define CHECK_EQ(a, b) check_equal(CHECK_AT, #a " == " #b, (int64_t)(a), (int64_t)(b))
#define CHECK_LE(a, b) check_at_most(CHECK_AT, #a " <= " #b, (int64_t)(a), (int64_t)(b))
#define CHECK_HAS(text, part) check_has(CHECK_AT, text, part)

/* For an error, these also require that sa2a_last_error() explains it. */
#define CHECK_STATUS(call, expected) check_status(CHECK_AT, #call, call, expected)
#define CHECK_OK(call) check_status(CHECK_AT, #call, call, SA2A_OK)
#define CHECK_INVALID(call) check_status(CHECK_AT, #call, call, SA2A_ERR_INVALID)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Receives "file:line: what went wrong", and must not return. */
typedef void (*check_handler_fn)(const char *text);

/* By default, or with NULL, failures go to Criterion, which only the test's thread may call. */
void check_set_handler(check_handler_fn handler);

_Noreturn void check_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
_Noreturn void check_fail_status(const char *file, int line, const char *call, sa2a_status_t status,
                                 sa2a_status_t expected);
void check_equal(const char *file, int line, const char *claim, int64_t a, int64_t b);
void check_at_most(const char *file, int line, const char *claim, int64_t a, int64_t b);
void check_has(const char *file, int line, const char *text, const char *part);

/* Zeroed memory, or a failed check. Never NULL, even for no bytes. */
void *check_calloc(size_t n, size_t size) __attribute__((returns_nonnull));

/* Inline, so that static analysis sees that nothing runs after a call that went wrong. */
static inline void check_status(const char *file, int line, const char *call, sa2a_status_t status,
                                sa2a_status_t expected)
{
    if (status != expected)
        check_fail_status(file, line, call, status, expected);
    if (status < 0 && (sa2a_last_error()->status != status || sa2a_last_error()->text[0] == '\0'))
        check_fail(file, line, "%s failed as expected, but sa2a_last_error() is not about it",
                   call);
}

#endif
