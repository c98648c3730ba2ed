#include "support/check.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Atomic(check_handler_fn) current_handler;

void check_set_handler(check_handler_fn handler)
{
    current_handler = handler;
}

void check_fail(const char *file, int line, const char *format, ...)
{
    char cause[640];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof(cause), format, args);
    va_end(args);

    char text[960];
    snprintf(text, sizeof(text), "%s:%d: %s", file, line, cause);
    check_handler_fn handler = current_handler;
    if (handler != NULL)
        handler(text);
    cr_assert_fail("%s", text);
    abort();
}

void check_fail_status(const char *file, int line, const char *call, sa2a_status_t status,
                       sa2a_status_t expected)
{
    bool explained = status < 0 || status == SA2A_TIMEOUT;
    check_fail(file, line, "%s gave \"%s\", not \"%s\"%s%s", call, sa2a_status_string(status),
               sa2a_status_string(expected), explained ? ": " : "",
               explained ? sa2a_last_error()->text : "");
}

void check_equal(const char *file, int line, const char *claim, int64_t a, int64_t b)
{
    if (a != b)
        check_fail(file, line, "%s is false: %" PRId64 " and %" PRId64, claim, a, b);
}

void check_at_most(const char *file, int line, const char *claim, int64_t a, int64_t b)
{
    if (a > b)
        check_fail(file, line, "%s is false: %" PRId64 " and %" PRId64, claim, a, b);
}

void check_has(const char *file, int line, const char *text, const char *part)
{
    if (strstr(text, part) == NULL)
        check_fail(file, line, "\"%s\" does not mention \"%s\"", text, part);
}

void *check_calloc(size_t n, size_t size)
{
    void *memory = calloc(n > 0 ? n : 1, size);
    CHECK_THAT(memory != NULL, "no memory for %zu items of %zu bytes", n, size);
    return memory;
}
