#include "util/log.h"

#include <stdarg.h>
#include <stdio.h>

void sa2a_log_to_stderr(void *arg, sa2a_log_level_t level, const char *line)
{
    static const char *const names[] = {"", "error", "warning", "info", "debug"};
    (void)arg;
    fprintf(stderr, "sa2a: %s: %s\n", names[level], line);
}

void sa2a_log(const sa2a_log_t *log, sa2a_log_level_t level, const char *format, ...)
{
    if (log->write == NULL || level > log->level)
        return;

    char line[384];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    log->write(log->arg, level, line);
}
