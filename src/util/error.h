/* Errors and log lines. The function that detects a fault describes it, once, in the thread's last
 * error. Its callers pass the status up, or copy the description into what has failed. */
#ifndef SA2A_UTIL_ERROR_H
#define SA2A_UTIL_ERROR_H

#include "util/base.h"

#include <errno.h>
#include <stdarg.h>

/* Each of these sets the thread's last error and has `status` as its value. They are macros so
 * that static analysis sees that value. SA2A_FAIL_ERRNO adds the text of errno. */
#define SA2A_FAIL(status, ...) SA2A_FAIL_PEER(status, -1, __VA_ARGS__)
#define SA2A_FAIL_PEER(status, peer, ...) (sa2a_error_raise(status, peer, __VA_ARGS__), (status))
#define SA2A_FAIL_ERRNO(status, ...) (sa2a_error_raise_errno(status, errno, __VA_ARGS__), (status))
#define SA2A_FAIL_NO_MEMORY(what) SA2A_FAIL(SA2A_ERR_NO_MEMORY, "out of memory for %s", what)

SA2A_PRINTF(3, 4) void sa2a_error_raise(sa2a_status_t status, int peer, const char *format, ...);
SA2A_PRINTF(3, 4)
void sa2a_error_raise_errno(sa2a_status_t status, int number, const char *format, ...);

/* Makes `error` the thread's last error, and returns its status. */
sa2a_status_t sa2a_error_repeat(const sa2a_error_t *error);

SA2A_PRINTF(4, 5)
void sa2a_error_set(sa2a_error_t *error, sa2a_status_t status, int peer, const char *format, ...);
SA2A_PRINTF(4, 0)
void sa2a_error_vset(sa2a_error_t *error, sa2a_status_t status, int peer, const char *format,
                     va_list args);

/* Adds to the text, which ends in "..." once it is full. */
SA2A_PRINTF(2, 3) void sa2a_error_append(sa2a_error_t *error, const char *format, ...);

typedef struct sa2a_log {
    sa2a_log_fn write; /* NULL for silence */
    void *arg;
    sa2a_log_level_t level;
} sa2a_log_t;

/* This is the callback of an application that asks for a log level and gives none of its own. */
void sa2a_log_to_stderr(void *arg, sa2a_log_level_t level, const char *line);

SA2A_PRINTF(3, 4)
void sa2a_log(const sa2a_log_t *log, sa2a_log_level_t level, const char *format, ...);

/* Raises SA2A_ERR_SYSTEM for errno. It evaluates to that, or to SA2A_AGAIN if the system is only
 * short of something, such as descriptors, that may soon be free. */
#define SA2A_FAIL_OR_AGAIN(...)                                                                  \
    (sa2a_is_shortage(errno) ? ((void)SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, __VA_ARGS__), SA2A_AGAIN) \
                             : SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, __VA_ARGS__))

static inline bool sa2a_is_shortage(int failure)
{
    return failure == EAGAIN || failure == ETOOMANYREFS || failure == ENOBUFS ||
           failure == ENOMEM || failure == EMFILE || failure == ENFILE || failure == ENOLCK;
}

#endif
