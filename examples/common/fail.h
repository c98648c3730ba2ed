/* Ends the whole job with one line on stderr, however many of its ranks find something wrong. */
#ifndef EXAMPLES_FAIL_H
#define EXAMPLES_FAIL_H

#include <sa2a/sa2a.h>

/* Exits with status 1. Any thread. */
__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);

/* Exits with status 2. For use before the job is joined. */
__attribute__((format(printf, 1, 2))) _Noreturn void fail_usage(const char *format, ...);

/* Fails with the library's explanation if `status` is an error, and otherwise returns it. */
static inline sa2a_status_t check(sa2a_status_t status)
{
    if (status < 0)
        fail("%s", sa2a_last_error()->text);
    return status;
}

/* How long this folder's code waits for another rank before it fails the job; at first,
 * SA2A_FOREVER. Set it before the job starts. */
extern int fail_timeout_ms;

/* Like check(), but SA2A_TIMEOUT is a failure too. */
static inline sa2a_status_t in_time(sa2a_status_t status)
{
    if (status == SA2A_TIMEOUT)
        fail("%s", sa2a_last_error()->text);
    return check(status);
}

/* Like calloc() and reallocarray(), but they never return NULL. */
void *must_allocate(size_t count, size_t size);
void *must_resize(void *memory, size_t count, size_t size);

/* Where the ranks are processes, each brackets its work with these two. In between, rank 0 speaks
 * for whichever fails first. The second returns on rank 0 once all have succeeded. */
void fail_watch_begin(sa2a_comm_t *comm);
void fail_watch_end(void);

#endif
