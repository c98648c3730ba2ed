/* Binds the progress thread and the slabs, always within what the launcher allowed. Without hwloc,
 * or if the system refuses, they stay where the system puts them. */
#ifndef SA2A_PROGRESS_PLACEMENT_H
#define SA2A_PROGRESS_PLACEMENT_H

#include "util/error.h"
#include "util/text.h"

#include <pthread.h>

/* Gives `thread` the process's CPUs on the caller's NUMA node. It would otherwise inherit the
 * binding of a pinned caller, and compete with it while other CPUs idle. */
void sa2a_place_thread(pthread_t thread, const sa2a_log_t *log);

/* Prefers the process's NUMA node for untouched memory, if it has just one and no policy. */
void sa2a_place_memory(void *base, size_t size);

/* Counts the process's CPUs in the mask that the file at `path` holds, such as a PCI device's
 * `local_cpus`. Returns 0 if that is not known. */
int sa2a_place_nearness(const char *path);

/* Adds one line that describes the current bindings. `thread` is the progress thread, or NULL. */
void sa2a_place_describe(const pthread_t *thread, sa2a_text_t *text);

#endif
