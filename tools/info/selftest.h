/* The self-test: each kind of memory over each path of the job, checked, forwarded and timed. */
#ifndef INFO_SELFTEST_H
#define INFO_SELFTEST_H

#include <sa2a/sa2a.h>

/* Collective; rank 0 prints the table, and fails the job unless every row has passed. `paths` names
 * this rank's path to each rank. `no_gpu` is NULL if its communicator has a GPU, or else says why.
 */
void selftest_run(sa2a_comm_t *comm, const char *const *paths, const char *no_gpu);

#endif
