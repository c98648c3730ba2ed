#include "fault/rig/descriptors.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The lowest free number is always taken, and no test opens this many. */
enum { HIGHEST = 512 };

static void name_inheritable(descriptors_t *found, int fd)
{
    char path[32];
    char target[64] = "";
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    size_t used = strlen(found->inheritable);
    snprintf(found->inheritable + used, sizeof(found->inheritable) - used, " %s",
             readlink(path, target, sizeof(target) - 1) > 0 ? target : "?");
}

descriptors_t descriptors_count(void)
{
    descriptors_t found = {0};
    for (int fd = STDERR_FILENO + 1; fd <= HIGHEST; fd++) {
        int flags = fcntl(fd, F_GETFD);
        found.n_open += flags >= 0;
        if (flags >= 0 && (flags & FD_CLOEXEC) == 0) {
            found.n_inheritable++;
            name_inheritable(&found, fd);
        }
    }
    return found;
}
