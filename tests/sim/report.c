#include "report.h"

#include "world.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A seed takes milliseconds. One that takes this long is looping inside a call. */
enum { WATCHDOG_S = 300 };

bool report_tracing;

static const char *program_name;
static char replay[512];
static size_t replay_len;
static uint64_t counts[N_COUNTS];

/* Null unless a sanitizer is linked in. */
__attribute__((weak)) void __sanitizer_set_death_callback(void (*callback)(void));

static void name_seed(void)
{
    if (write(STDERR_FILENO, replay, replay_len) < 0)
        _exit(1);
}

static void on_signal(int number)
{
    name_seed();
    raise(number);
}

void report_init(const char *program)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
    program_name = program;
    setvbuf(stdout, NULL, _IOLBF, 0);
    sigaction(SIGABRT, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    if (__sanitizer_set_death_callback != NULL)
        __sanitizer_set_death_callback(name_seed);
    else
        sigaction(SIGSEGV, &action, NULL);
}

void report_begin(uint64_t seed)
{
    snprintf(replay, sizeof(replay), "FAILED; replay with: %s --seed %" PRIu64 "\n", program_name,
             seed);
    replay_len = strlen(replay);
    alarm(WATCHDOG_S);
}

SA2A_PRINTF(2, 0) static void print(FILE *to, const char *format, va_list args)
{
    fprintf(to, "%9.3f ms  ", (double)world.now_ns / (double)SA2A_NS_PER_MS);
    if (world.running != NULL)
        fprintf(to, "rank %d%s: ", world.running->rank,
                world.running == world.replacement ? "'" : "");
    vfprintf(to, format, args);
    fputc('\n', to);
}

void report_line(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print(stdout, format, args);
    va_end(args);
}

void report_failure(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print(stderr, format, args);
    va_end(args);
    name_seed();
    _exit(1); /* a leak report of the abandoned run would bury the cause */
}

void report_count(count_t count)
{
    counts[count]++;
}

bool report_counts(void)
{
#define SIM_COUNT_TEXT(name, text) text,
    static const char *const texts[] = {SIM_COUNTS(SIM_COUNT_TEXT)};
    bool all_reached = true;
    for (size_t i = 0; i < N_COUNTS; i++) {
        printf("%12" PRIu64 " %s\n", counts[i], texts[i]);
        all_reached &= counts[i] > 0;
    }
    return all_reached;
}
