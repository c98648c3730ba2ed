#include "util/error.h"

#include <stdio.h>
#include <string.h>

static SA2A_THREAD_LOCAL sa2a_error_t last_error = {.peer = -1};

const char *sa2a_status_string(sa2a_status_t status)
{
    switch (status) {
    case SA2A_OK:
        return "success";
    case SA2A_END:
        return "end of data";
    case SA2A_AGAIN:
        return "try again";
    case SA2A_TIMEOUT:
        return "timed out";
    case SA2A_ERR_INVALID:
        return "invalid argument";
    case SA2A_ERR_STATE:
        return "call out of order";
    case SA2A_ERR_NO_MEMORY:
        return "out of memory";
    case SA2A_ERR_LIMIT:
        return "memory limit passed";
    case SA2A_ERR_CANCELLED:
        return "cancelled";
    case SA2A_ERR_PEER:
        return "peer failed";
    case SA2A_ERR_MISMATCH:
        return "ranks disagree";
    case SA2A_ERR_PROTOCOL:
        return "malformed message";
    case SA2A_ERR_UNSUPPORTED:
        return "not supported";
    case SA2A_ERR_SYSTEM:
        return "system error";
    }
    return "unknown status";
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

    /* Text from users and peers must not break the promise of one line. */
    for (char *c = error->text + used; *c != '\0'; c++) {
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    }
}

void sa2a_error_vset(sa2a_error_t *error, sa2a_status_t status, int peer, const char *format,
                     va_list args)
{
    /* Built aside, since an argument may be the old text. */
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
