/* What every benchmark of sa2a needs around its timed loop. */
#ifndef BENCH_LIBRARY_H
#define BENCH_LIBRARY_H

#include "job.h"

#include <sa2a/sa2a.h>

/* How the bytes of all ranks travelled. */
typedef struct traffic {
    const char *transport; /* NULL: the method is not sa2a's */
    const char *path;      /* the one that carried the most; NULL if none carried any */
    double fraction;       /* of the bytes that took that path */
} traffic_t;

/* Fails the job, in the library's words, unless `status` is SA2A_OK. */
static inline void library_require(sa2a_status_t status)
{
    if (status != SA2A_OK)
        job_fail("%s", status < 0 ? sa2a_last_error()->text : sa2a_status_string(status));
}

/* Collective. Makes a communicator of all ranks, whose log goes to stderr. A `memory_limit` of 0
 * leaves that setting to the environment, like all the others. */
sa2a_comm_t *library_open(uint64_t memory_limit);

/* Collective. */
traffic_t library_traffic(sa2a_comm_t *comm);

/* Collective. */
void library_close(sa2a_comm_t *comm);

#endif
