/* Linked into sa2a-info, this makes the faults that it must notice. */
#include "paths.h"
#include "sample.h"

#include <stdlib.h>
#include <unistd.h>

/* With STALLS set, the rank joins the job and then does nothing. */
__typeof__(paths_report) __real_paths_report, __wrap_paths_report;

const char **__wrap_paths_report(sa2a_comm_t *comm)
{
    while (getenv("STALLS") != NULL)
        pause();
    return __real_paths_report(comm);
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
