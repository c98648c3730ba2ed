#include "util/error.h"

#include <stdio.h>
#include <string.h>

static _Thread_local sa2a_error_t last_error = {.peer = -1};

const char *sa2a_status_string(sa2a_status_t status)
{
    static const char *const outcomes[] = {[SA2A_OK] = "success",
                                           [SA2A_END] = "end of data",
                                           [SA2A_AGAIN] = "try again",
                                           [SA2A_TIMEOUT] = "timed out"};
    static const char *const errors[] = {
        [-SA2A_ERR_INVALID] = "invalid argument",  [-SA2A_ERR_STATE] = "call out of order",
        [-SA2A_ERR_NO_MEMORY] = "out of memory",   [-SA2A_ERR_LIMIT] = "memory limit passed",
        [-SA2A_ERR_CANCELLED] = "cancelled",       [-SA2A_ERR_PEER] = "peer failed",
        [-SA2A_ERR_MISMATCH] = "ranks disagree",   [-SA2A_ERR_PROTOCOL] = "malformed message",
        [-SA2A_ERR_UNSUPPORTED] = "not supported", [-SA2A_ERR_SYSTEM] = "system error"};
    if (status >= 0 && (size_t)status < SA2A_COUNT_OF(outcomes))
        return outcomes[status];
    return status < 0 && status > -(int)SA2A_COUNT_OF(errors) ? errors[-status] : "unknown status";
}

const sa2a_error_t *sa2a_last_error(void)
{
    return &last_error;
}

SA2A_PRINTF(2, 0) static void append(sa2a_error_t *error, const char *format, va_list args)
{
    size_t used = strlen(error->text);
    size_t room = sizeof(error->text) - used;
    if ((size_t)vsnprintf(error->text + used, room, format, args) >= room)
        memcpy(error->text + sizeof(error->text) - sizeof("..."), "...", sizeof("..."));

    /* An error is one line, whatever control characters a user or a peer has supplied. */
    for (char *c = error->text + used; *c != '\0'; c++) {
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    }
}

void sa2a_error_vset(sa2a_error_t *error, sa2a_status_t status, int peer, const char *format,
                     va_list args)
{
    /* The text is built in a copy, since an argument may point into the old text. */
    sa2a_error_t fresh = {.status = status, .peer = peer};
    append(&fresh, format, args);
    *error = fresh;
}

void sa2a_error_set(sa2a_error_t *error, sa2a_status_t status, int peer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    sa2a_error_vset(error, status, peer, format, args);
    va_end(args);
}

void sa2a_error_append(sa2a_error_t *error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append(error, format, args);
    va_end(args);
}

sa2a_status_t sa2a_set_last_error(sa2a_status_t status, int peer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    sa2a_error_vset(&last_error, status, peer, format, args);
    va_end(args);
    return status;
}

void sa2a_error_raise(sa2a_status_t status, int peer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    sa2a_error_vset(&last_error, status, peer, format, args);
    va_end(args);
}

void sa2a_error_raise_errno(sa2a_status_t status, int number, const char *format, ...)
{
    char buffer[64];
    va_list args;
    va_start(args, format);
    sa2a_error_vset(&last_error, status, -1, format, args);
    va_end(args);
    sa2a_error_append(&last_error, ": %s", strerror_r(number, buffer, sizeof(buffer)));
}

SA2A_COLD sa2a_status_t sa2a_error_repeat(const sa2a_error_t *error)
{
    if (error != &last_error)
        last_error = *error;
    return error->status;
}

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
