/* Where each rank of a job is, and the way that chunks take between each pair. */
#ifndef INFO_PATHS_H
#define INFO_PATHS_H

#include <sa2a/sa2a.h>

/* Every rank calls this, and rank 0 prints. */
void paths_report(sa2a_comm_t *comm);

#endif
