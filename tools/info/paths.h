/* Where each rank of a job is, and the way that chunks take between each pair. */
#ifndef INFO_PATHS_H
#define INFO_PATHS_H

#include <sa2a/sa2a.h>

/* Every rank calls this, and rank 0 prints. It returns this rank's path to each rank, in an array
 * to free. */
const char **paths_report(sa2a_comm_t *comm);

#endif
