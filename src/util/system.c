#include "util/system.h"

#include "util/error.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

uint64_t sa2a_counter_origin;
unsigned sa2a_fork_depth;

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

const char *sa2a_version(void)
{
    return SA2A_VERSION_TEXT;
}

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

bool sa2a_read_kernel_file(const char *path, char *text, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd >= 0 ? read(fd, text, size - 1) : -1;
    sa2a_close(&fd);
    text[len > 0 ? len : 0] = '\0';
    return len > 0;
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

int sa2a_spare_fd(void)
{
    return eventfd(0, EFD_CLOEXEC);
}

void sa2a_reserve_fds(int fd, int n)
{
    long most = sysconf(_SC_OPEN_MAX) - 1;
    int highest = fcntl(fd, F_DUPFD_CLOEXEC, fd + n < most ? fd + n : (int)most);
    sa2a_close(&highest);
}

int sa2a_accept(int listener, int *spare_fd_p)
{
    if (*spare_fd_p < 0)
        *spare_fd_p = sa2a_spare_fd();
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0 || (errno != EMFILE && errno != ENFILE))
        return fd;
    sa2a_close(spare_fd_p);
    fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    int failure = errno;
    if (fd < 0)
        *spare_fd_p = sa2a_spare_fd();
    errno = failure;
    return fd;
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

sa2a_status_t sa2a_room_check(size_t size, const char *purpose)
{
    /* It is writable so that RLIMIT_DATA and strict overcommit count it too. */
    void *room = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return SA2A_FAIL(SA2A_ERR_NO_MEMORY, "out of memory: %s needs %zu MiB of address space",
                         purpose, size / SA2A_MIB);
    munmap(room, size);
    return SA2A_OK;
}

sa2a_status_t sa2a_spawn(const char *purpose, void *(*run)(void *arg), void *arg,
                         pthread_t *thread_p)
{
    /* A fault must still reach the host's handler, in whichever thread it happens. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS, SIGTRAP};
    sigset_t blocked, saved;
    sigfillset(&blocked);
    for (size_t i = 0; i < SA2A_COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &saved);
    int failure = pthread_create(thread_p, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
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

/* A thread that was loading a library does not exist in the child, which loads it again. */
static void enter_child(void)
{
    sa2a_fork_depth++;
    pthread_mutex_init(&library_lock, NULL);
}

static void add_fork_handler(void)
{
    pthread_atfork(NULL, NULL, enter_child);
}

void sa2a_watch_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_fork_handler);
}

static sa2a_status_t load(const sa2a_library_t *library)
{
    void *handle = dlopen(library->soname, RTLD_NOW | RTLD_LOCAL);
    if (handle == NULL)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                         "cannot load the %s: %s; if it is missing, install it or add its folder "
                         "to LD_LIBRARY_PATH",
                         library->title, dlerror());
    for (size_t i = 0; i < library->n_symbols; i++) {
        const sa2a_symbol_t *symbol = &library->symbols[i];
        void *function = symbol->version != NULL ? dlvsym(handle, symbol->name, symbol->version)
                                                 : dlsym(handle, symbol->name);
        if (function == NULL && !symbol->optional)
            return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "the %s is too old: %s has no %s",
                             library->title, library->soname, symbol->name);
        memcpy((char *)library->table + symbol->offset, &function, sizeof(function));
    }
    return SA2A_OK;
}

sa2a_status_t sa2a_library_load(sa2a_library_t *library)
{
    sa2a_watch_forks();
    pthread_mutex_lock(&library_lock);
    sa2a_status_t status = library->loaded ? SA2A_OK : load(library);
    library->loaded = status == SA2A_OK;
    pthread_mutex_unlock(&library_lock);
    return status;
}
