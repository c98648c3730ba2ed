/* Forms a job through a shared folder, for the launchers that offer no PMIx. */
#ifndef INFO_MEETING_H
#define INFO_MEETING_H

#include <sa2a/sa2a.h>

typedef struct meeting {
    const char *folder;
    int rank, n_ranks;
    int n_gathers;
} meeting_t;

/* Takes the rank and the job's size from the launcher's variables. */
meeting_t meeting_at(const char *folder);

/* An sa2a_allgather_fn whose argument is a meeting. */
int meeting_allgather(void *arg, const void *mine, void *all, size_t len);

/* Removes this rank's files. Every rank must have created its communicator. */
void meeting_end(const meeting_t *meeting);

#endif
