/* Runs the verbs core's tests with no C library: each in a process of its own, as Criterion
 * does. */
#include "support/timing.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum { SYS_WRITE = 64, SYS_EXIT = 93, SYS_CLONE = 220, SYS_WAIT4 = 260, CHILD_SIGNAL = 17 };

long bare_syscall(long a, long b, long c, long number);
_Noreturn void bare_main(void);

/* The linker makes these for the section. */
extern const bare_test_t __start_bare_tests[], __stop_bare_tests[];

static _Noreturn void quit(long status)
{
    for (;;)
        bare_syscall(status, 0, 0, SYS_EXIT);
}

static size_t length_of(const char *text)
{
    size_t len = 0;
    while (text[len] != '\0')
        len++;
    return len;
}

static void print(const char *text)
{
    bare_syscall(1, (long)text, (long)length_of(text), SYS_WRITE);
}

static void print_number(int number)
{
    if (number >= 10)
        print_number(number / 10);
    print((char[]){(char)('0' + number % 10), '\0'});
}

/* ---- What the tests need of a C library ---- */

void *memcpy(void *to, const void *from, size_t len)
{
    for (size_t i = 0; i < len; i++)
        ((uint8_t *)to)[i] = ((const uint8_t *)from)[i];
    return to;
}

void *memset(void *to, int byte, size_t len)
{
    for (size_t i = 0; i < len; i++)
        ((uint8_t *)to)[i] = (uint8_t)byte;
    return to;
}

int memcmp(const void *a, const void *b, size_t len)
{
    int difference = 0;
    for (size_t i = 0; i < len && difference == 0; i++)
        difference = ((const uint8_t *)a)[i] - ((const uint8_t *)b)[i];
    return difference;
}

void free(void *memory)
{
    (void)memory; /* the test's process is about to end */
}

/* ---- And of the harness ---- */

void *check_calloc(size_t n, size_t size)
{
    static uint64_t arena[4 << 20];
    static size_t n_used;
    uint64_t *memory = &arena[n_used];
    n_used += n * size / sizeof(*arena) + 1;
    CHECK_LE(n_used, COUNT_OF(arena));
    return memory;
}

void check_fail(const char *file, int line, const char *format, ...)
{
    print(file);
    print(":");
    print_number(line);
    print(": ");
    print(format);
    print("\n");
    quit(1);
}

void check_equal(const char *file, int line, const char *claim, int64_t a, int64_t b)
{
    (void)claim;
    if (a != b)
        check_fail(file, line, "the two differ");
}

void check_at_most(const char *file, int line, const char *claim, int64_t a, int64_t b)
{
    (void)claim;
    if (a > b)
        check_fail(file, line, "the first is greater");
}

bool bare_same_text(const char *text, const char *expected)
{
    return text != NULL && memcmp(text, expected, length_of(expected) + 1) == 0;
}

int timing_scale(int ms)
{
    return ms;
}

/* The simulated card has no clock, so patience is a number of looks. */
int64_t timing_now_ms(void)
{
    static int64_t n_looks;
    return n_looks++;
}

static bool passes(const bare_test_t *test)
{
    int status = -1;
    long child = bare_syscall(CHILD_SIGNAL, 0, 0, SYS_CLONE);
    if (child == 0) {
        test->body();
        quit(0);
    }
    return child > 0 && bare_syscall(child, (long)&status, 0, SYS_WAIT4) == child && status == 0;
}

void bare_main(void)
{
    int n_passed = 0, n_tests = 0;
    for (const bare_test_t *test = __start_bare_tests; test != __stop_bare_tests; test++) {
        bool passed = passes(test);
        print(passed ? "passed " : "FAILED ");
        print(test->name);
        print("\n");
        n_passed += passed;
        n_tests++;
    }
    quit(n_tests == 0 || n_passed < n_tests);
}
