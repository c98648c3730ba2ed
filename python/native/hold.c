#include "hold.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

/* A child inherits a mapping of a locked file. The kernel drops the lock when the child and its own
 * children have all lost that mapping, whichever descriptors they close before then. */
typedef struct child {
    uint64_t fork;
    int fd; /* the same file, opened again in order to wait for the lock */
    void *mapping;
    struct child *next;
} child_t;

unsigned hold_fork_depth;

static atomic_size_t n_holds;
static _Atomic uint64_t n_forks;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static child_t *children;      /* the latest first */
static child_t *being_forked;  /* between the handlers of one fork */
static uint64_t n_held_always; /* the forks up to the last whose child could not be watched */
static hold_t *postponed;

void hold_init(hold_t *hold, size_t refs, void (*release)(hold_t *hold))
{
    *hold = (hold_t){refs, release, hold_fork_depth, n_forks, NULL};
    n_holds++;
}

static void release_or_postpone(hold_t *hold)
{
    pthread_mutex_lock(&lock);
    bool inherited = hold->first_fork < n_held_always ||
                     (children != NULL && hold->first_fork <= children->fork);
    if (inherited) {
        hold->next = postponed;
        postponed = hold;
    }
    pthread_mutex_unlock(&lock);
    if (!inherited) {
        hold->release(hold);
        free(hold);
    }
}

void hold_unref(hold_t *hold)
{
    if (--hold->refs > 0 || hold->fork_depth != hold_fork_depth)
        return;
    n_holds--;
    release_or_postpone(hold);
}

/* ---- Children ---- */

static void *await_child(void *arg)
{
    child_t *child = arg;
    while (flock(child->fd, LOCK_EX) != 0) {
        if (errno != EINTR)
            return NULL;
    }

    pthread_mutex_lock(&lock);
    child_t **link = &children;
    while (*link != child)
        link = &(*link)->next;
    *link = child->next;
    hold_t *due = postponed;
    postponed = NULL;
    pthread_mutex_unlock(&lock);

    close(child->fd);
    free(child);
    for (hold_t *next; due != NULL; due = next) {
        next = due->next;
        release_or_postpone(due);
    }
    return NULL;
}

static child_t *create_child(uint64_t fork)
{
    char path[48];
    int locked = memfd_create("sa2a-fork", MFD_CLOEXEC);
    if (locked < 0)
        return NULL;
    snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", locked);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    child_t *child = malloc(sizeof(*child));
    void *mapping = fd >= 0 && child != NULL && flock(locked, LOCK_EX) == 0
                        ? mmap(NULL, 1, PROT_NONE, MAP_SHARED, locked, 0)
                        : MAP_FAILED;
    close(locked);
    if (mapping != MAP_FAILED) {
        *child = (child_t){fork, fd, mapping, children};
        return child;
    }
    if (fd >= 0)
        close(fd);
    free(child);
    return NULL;
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
    uint64_t fork = n_forks++;
    being_forked = NULL;
    if (n_holds == 0)
        return;
    if ((being_forked = create_child(fork)) != NULL)
        children = being_forked;
    else
        n_held_always = n_forks;
}

/* If the thread cannot start, the child stays in the list and its holds are never released. */
static void after_fork_in_parent(void)
{
    pthread_t thread;
    if (being_forked != NULL) {
        munmap(being_forked->mapping, 1);
        if (pthread_create(&thread, NULL, await_child, being_forked) == 0)
            pthread_detach(thread);
    }
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    for (const child_t *child = children; child != NULL; child = child->next)
        close(child->fd);
    children = NULL;
    postponed = NULL;
    n_holds = 0;
    hold_fork_depth++;
    pthread_mutex_unlock(&lock);
}

int hold_watch_forks(void)
{
    return pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
