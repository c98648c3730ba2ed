#include "meeting.h"

#include "fail.h"
#include "job.h"
#include "launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PATIENCE_S = 300, POLL_US = 10000 };

meeting_t meeting_at(const char *folder)
{
    /* These two come first: torchrun is often started by srun, and any script can set them. */
    const char *rank_text = getenv("RANK"), *size_text = getenv("WORLD_SIZE");
    bool given = rank_text != NULL && size_text != NULL;
    long rank = given ? strtol(rank_text, NULL, 10) : launcher_rank();
    long size = given ? strtol(size_text, NULL, 10) : launcher_size();
    if (rank < 0 || rank >= size || size > SA2A_MAX_RANKS)
        fail("the environment gives rank %ld of %ld; set RANK and WORLD_SIZE", rank, size);
    return (meeting_t){folder, (int)rank, (int)size};
}

static void name_file(const meeting_t *meeting, int gather, int rank, char path[PATH_MAX])
{
    if (snprintf(path, PATH_MAX, "%s/sa2a-%d-%d", meeting->folder, gather, rank) >= PATH_MAX)
        fail("the name of the folder is too long");
}

/* Only this user may read the file, since an address admits a process to the job. */
static sa2a_status_t publish(const char *path, const void *bytes, size_t len)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool written = fd >= 0 && write(fd, bytes, len) == (ssize_t)len;
    if (fd >= 0 && close(fd) == 0 && written)
        return SA2A_OK;
    return sa2a_set_last_error(SA2A_ERR_SYSTEM, -1,
                               "cannot write %s: %s; --meet needs an empty folder", path,
                               strerror(errno));
}

static bool read_whole(const char *path, void *bytes, size_t len)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool whole = fd >= 0 && read(fd, bytes, len) == (ssize_t)len;
    if (fd >= 0)
        close(fd);
    return whole;
}

int meeting_allgather(void *arg, const void *mine, void *all, size_t len)
{
    meeting_t *meeting = arg;
    int gather = meeting->n_gathers++;
    char path[PATH_MAX];
    name_file(meeting, gather, meeting->rank, path);
    if (publish(path, mine, len) != SA2A_OK)
        return SA2A_ERR_SYSTEM;

    double deadline = job_seconds() + PATIENCE_S;
    for (int rank = 0; rank < meeting->n_ranks; rank++) {
        name_file(meeting, gather, rank, path);
        while (!read_whole(path, (char *)all + (size_t)rank * len, len)) {
            if (job_seconds() > deadline)
                return sa2a_set_last_error(SA2A_ERR_PEER, rank, "rank %d did not write %s in %d s",
                                           rank, path, PATIENCE_S);
            usleep(POLL_US);
        }
    }
    return 0;
}

void meeting_end(const meeting_t *meeting)
{
    char path[PATH_MAX];
    for (int gather = 0; gather < meeting->n_gathers; gather++) {
        name_file(meeting, gather, meeting->rank, path);
        unlink(path);
    }
}
