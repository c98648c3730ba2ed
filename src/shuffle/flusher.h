/* A flusher sends a growing file to the disk behind its writer. The kernel would wait until much
 * of the memory is dirty, and the disk would be idle until then.
 *
 * It waits for the disk on a thread of its own, so a slow disk holds the writer back only when the
 * page cache is full. It promises nothing: if it cannot work, the kernel writes in its own time. */
#ifndef SA2A_SHUFFLE_FLUSHER_H
#define SA2A_SHUFFLE_FLUSHER_H

#include "shuffle/base.h"

typedef struct sa2a_flusher {
    int fd;
    bool has_thread;
    pthread_t thread;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    uint64_t n_windows; /* that the writer has filled */
    bool stopped;
} sa2a_flusher_t;

#define SA2A_FLUSHER_INITIALIZER                                               \
    {                                                                          \
        .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER \
    }

/* Says that the first `len` bytes of the file are written. The first call that gives it work starts
 * the thread, which takes the caller's mask of signals. */
void sa2a_flusher_advance(sa2a_flusher_t *flusher, int fd, uint64_t len);

/* Leaves the rest of the file to the kernel. It does not wait. */
void sa2a_flusher_stop(sa2a_flusher_t *flusher);

/* Stops, and waits for the thread. The descriptor may then be closed. This can be repeated. */
void sa2a_flusher_join(sa2a_flusher_t *flusher);

#endif
