/* Anonymous files that are safe to map from another process: sealed, so that it cannot be made to
 * fault by truncation. They have no name, so nothing outlives a crash. */
#ifndef SA2A_MEMORY_MEMFD_H
#define SA2A_MEMORY_MEMFD_H

#include "util/base.h"

typedef enum sa2a_access { SA2A_OTHERS_READ, SA2A_OTHERS_WRITE } sa2a_access_t;

/* Makes a zeroed file and maps it for writing. */
sa2a_status_t sa2a_memfd_create(const char *name, size_t size, sa2a_access_t access, int *fd_p,
                                void **base_p);

/* Checks the seals and the size of another process's file, and maps it. */
sa2a_status_t sa2a_memfd_map(int fd, size_t size, sa2a_access_t access, void **base_p);

#endif
