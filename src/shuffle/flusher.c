#include "shuffle/flusher.h"

#include <fcntl.h>

/* The file goes to the disk in windows of this size. At most two are on their way, so that the disk
 * always has work, and neither a reader nor closing the file waits behind much. */
#define WINDOW_BYTES (8 * MIB)

/* Returns false if the flusher is stopped first. */
static bool await_window(sa2a_flusher_t *flusher, uint64_t window)
{
    pthread_mutex_lock(&flusher->lock);
    while (!flusher->stopped && flusher->n_windows <= window)
        pthread_cond_wait(&flusher->changed, &flusher->lock);
    bool stopped = flusher->stopped;
    pthread_mutex_unlock(&flusher->lock);
    return !stopped;
}

static bool sync_window(const sa2a_flusher_t *flusher, uint64_t window, unsigned flags)
{
    return sync_file_range(flusher->fd, (off_t)(window * WINDOW_BYTES), WINDOW_BYTES, flags) == 0;
}

/* An error only ends the thread. If bytes were lost, their checksums will tell the reader. */
static void *run_thread(void *arg)
{
    sa2a_flusher_t *flusher = arg;
    for (uint64_t window = 0; await_window(flusher, window); window++) {
        if (!sync_window(flusher, window, SYNC_FILE_RANGE_WRITE) ||
            (window > 0 && !sync_window(flusher, window - 1, SYNC_FILE_RANGE_WAIT_BEFORE)))
            break;
    }
    return NULL;
}

void sa2a_flusher_advance(sa2a_flusher_t *flusher, int fd, uint64_t len)
{
    /* Only this thread changes the count, so it can look without the lock. */
    if (len / WINDOW_BYTES == flusher->n_windows)
        return;
    pthread_mutex_lock(&flusher->lock);
    flusher->n_windows = len / WINDOW_BYTES;
    pthread_mutex_unlock(&flusher->lock);
    pthread_cond_signal(&flusher->changed);
    if (!flusher->has_thread) {
        flusher->fd = fd;
        flusher->has_thread = pthread_create(&flusher->thread, NULL, run_thread, flusher) == 0;
    }
}

void sa2a_flusher_stop(sa2a_flusher_t *flusher)
{
    pthread_mutex_lock(&flusher->lock);
    flusher->stopped = true;
    pthread_mutex_unlock(&flusher->lock);
    pthread_cond_signal(&flusher->changed);
}

void sa2a_flusher_join(sa2a_flusher_t *flusher)
{
    sa2a_flusher_stop(flusher);
    if (flusher->has_thread)
        pthread_join(flusher->thread, NULL);
    flusher->has_thread = false;
}
