/* Linked into sa2a-info, this makes the faults that it must notice. */
#include "fail.h"
#include "paths.h"
#include "sample.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* STALLS=first stops the rank once it has joined the job, and STALLS=last before it leaves. */
static void stall_if_asked(const char *moment)
{
    const char *asked = getenv("STALLS");
    while (asked != NULL && strcmp(asked, moment) == 0)
        pause();
}

__typeof__(paths_report) __real_paths_report, __wrap_paths_report;

const char **__wrap_paths_report(sa2a_comm_t *comm)
{
    stall_if_asked("first");
    return __real_paths_report(comm);
}

__typeof__(fail_watch_end) __real_fail_watch_end, __wrap_fail_watch_end;

void __wrap_fail_watch_end(void)
{
    stall_if_asked("last");
    __real_fail_watch_end();
}

/* Changes the seed of some chunks that are forwarded to rank 1, so that the payload is no longer
 * the one that the metadata describes. The linker diverts only the calls from other files, which
 * are those that forward. */
__typeof__(sample_insert_buffer) __real_sample_insert_buffer, __wrap_sample_insert_buffer;

sa2a_status_t __wrap_sample_insert_buffer(sa2a_exchange_t *ex, int dst, const sample_t *sample,
                                          sa2a_buffer_t *buffer)
{
    sample_t changed = *sample;
    bool is_chosen = sample->memory == MEMORY_WRAPPED || sample->memory == MEMORY_DEVICE;
    changed.seed += dst == 1 && is_chosen && sample->len == 5000;
    return __real_sample_insert_buffer(ex, dst, &changed, buffer);
}
