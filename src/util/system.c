#include "util/system.h"

#include "util/error.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

uint64_t sa2a_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SA2A_NS_PER_S + (uint64_t)now.tv_nsec;
}

void sa2a_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

sa2a_status_t sa2a_flag_create(int *fd_p)
{
    *fd_p = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return *fd_p >= 0 ? SA2A_OK : SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "eventfd");
}

SA2A_NOINLINE void sa2a_flag_raise(int fd)
{
    eventfd_write(fd, 1);
}

void sa2a_flag_lower(int fd)
{
    eventfd_t ignored;
    eventfd_read(fd, &ignored);
}

sa2a_status_t sa2a_random(void *bytes, size_t len)
{
    if (getrandom(bytes, len, GRND_NONBLOCK) == (ssize_t)len)
        return SA2A_OK;

    int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    sa2a_status_t status = SA2A_OK;
    if (fd < 0 || read(fd, bytes, len) != (ssize_t)len)
        status = SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "neither getrandom nor /dev/urandom works");
    sa2a_close(&fd);
    return status;
}

void *sa2a_room_take(size_t size)
{
    /* Writable, so that RLIMIT_DATA and strict overcommit count it too. */
    void *room = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return room != MAP_FAILED ? room : NULL;
}

sa2a_status_t sa2a_room_check(size_t size, const char *purpose)
{
    void *room = sa2a_room_take(size);
    if (room == NULL)
        return SA2A_FAIL(SA2A_ERR_NO_MEMORY, "out of memory: %s needs %zu MiB of address space",
                         purpose, size / SA2A_MIB);
    munmap(room, size);
    return SA2A_OK;
}

void sa2a_signals_block(sigset_t *saved)
{
    /* A fault must still reach the host's handler, in whichever thread it happens. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS, SIGTRAP};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < SA2A_COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, saved);
}

void sa2a_signals_restore(const sigset_t *saved)
{
    pthread_sigmask(SIG_SETMASK, saved, NULL);
}

sa2a_status_t sa2a_spawn(const char *purpose, void *(*run)(void *arg), void *arg,
                         pthread_t *thread_p)
{
    sigset_t signals;
    sa2a_signals_block(&signals);
    int failure = pthread_create(thread_p, NULL, run, arg);
    sa2a_signals_restore(&signals);
    if (failure == 0)
        return SA2A_OK;
    errno = failure;
    return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "cannot start the %s thread", purpose);
}

sa2a_status_t sa2a_spawn_and_join(const char *purpose, void *(*run)(void *arg), void *arg)
{
    pthread_t thread;
    sa2a_status_t status = sa2a_spawn(purpose, run, arg, &thread);
    if (status == SA2A_OK)
        pthread_join(thread, NULL);
    return status;
}
