/* Makes Criterion 2.4 and the sanitizers get along. Every suite of a sanitized build has it. */
#include <stdlib.h>

const char *__asan_default_options(void);
const char *__tsan_default_options(void);
const char *__ubsan_default_options(void);

/* Criterion ignores the exit status of a test that has already passed, which is how leaks and races
 * are reported by default. It does notice a signal. AddressSanitizer also misjudges the extent of
 * the thread-local data of a library that is loaded late, such as UCX, and its leak check
 * crashes. */
const char *__asan_default_options(void)
{
    return "abort_on_error=1:intercept_tls_get_addr=0";
}

/* By default, each process would also sleep for a second as it exits. */
const char *__tsan_default_options(void)
{
    return "halt_on_error=1:abort_on_error=1:atexit_sleep_ms=0";
}

const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1";
}

#if defined(TEST_THREAD_SANITIZED) && defined(__x86_64__)
/* Criterion's sandbox maps its arenas at 0x200000000000 + rand_r() * 16 MiB, and ThreadSanitizer
 * forbids nearly all of that range. These values land just above 0x550000000000, which is in
 * the part that it allows. */
int rand_r(unsigned *seed)
{
    return (int)(0x350000 + ++*seed % 0x1000);
}
#endif
