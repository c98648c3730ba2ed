/* What several layers need from the system: time, descriptors, threads, forks and libraries. */
#ifndef SA2A_UTIL_SYSTEM_H
#define SA2A_UTIL_SYSTEM_H

#include "util/base.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

#define SA2A_NS_PER_US UINT64_C(1000)
#define SA2A_NS_PER_MS UINT64_C(1000000)
#define SA2A_NS_PER_S UINT64_C(1000000000)
#define SA2A_NEVER UINT64_MAX

/* Reads CLOCK_MONOTONIC. */
uint64_t sa2a_now_ns(void);

/* Returns what is left of a call's timeout, for its next wait. */
static inline int sa2a_time_left_ms(int timeout_ms, uint64_t start_ns)
{
    if (timeout_ms <= 0)
        return timeout_ms;
    return (int)sa2a_excess((uint64_t)timeout_ms, (sa2a_now_ns() - start_ns) / SA2A_NS_PER_MS);
}

static inline struct timespec sa2a_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / SA2A_NS_PER_S), (long)(ns % SA2A_NS_PER_S)};
}

/* Closes `*fd` unless it is -1, and sets it to -1. */
void sa2a_close(int *fd);

/* Reads the start of a file of /proc or /sys as a string. Returns false if there is none. */
bool sa2a_read_kernel_file(const char *path, char *text, size_t size);

/* A flag is an eventfd, which is readable while it is raised. */
sa2a_status_t sa2a_flag_create(int *fd_p);
void sa2a_flag_raise(int fd);
void sa2a_flag_lower(int fd);

/* Accepts a non-blocking connection, or returns -1 with errno set. `*spare_fd_p` is a descriptor
 * from sa2a_spare_fd(), which is given up when no other can be had. It is -1 if that has happened,
 * and the caller should then tell the peer so and close the connection. */
int sa2a_accept(int listener, int *spare_fd_p);
int sa2a_spare_fd(void);

/* Grows the descriptor table now, as far as `n` more need. Once a process has threads, each growth
 * blocks for 10 ms or so. `fd` is the one that was opened last. */
void sa2a_reserve_fds(int fd, int n);

/* Fills `bytes` with values that no other process can guess. */
sa2a_status_t sa2a_random(void *bytes, size_t len);

/* Checks that `size` bytes can be mapped, for a library that would crash without them. */
sa2a_status_t sa2a_room_check(size_t size, const char *purpose);

/* Starts a thread that never receives the host's signals. `purpose` is for the error message. */
sa2a_status_t sa2a_spawn(const char *purpose, void *(*run)(void *arg), void *arg,
                         pthread_t *thread_p);

/* Runs `run` on such a thread and waits for it. This is for a library's call that starts threads:
 * they inherit the blocked signals, while the caller can still be interrupted. */
sa2a_status_t sa2a_spawn_and_join(const char *purpose, void *(*run)(void *arg), void *arg);

/* This counts the forks between this process and the first that called sa2a_watch_forks(). */
extern unsigned sa2a_fork_depth;
void sa2a_watch_forks(void);

typedef struct sa2a_symbol {
    const char *name;
    size_t offset;       /* of its pointer in the table */
    const char *version; /* NULL for the library's default */
    bool optional;       /* if the library lacks it, its pointer is NULL */
} sa2a_symbol_t;

/* Libraries are opened at run time, so that libsa2a itself needs only libc. */
typedef struct sa2a_library {
    const char *title; /* its name in error messages */
    const char *soname;
    const sa2a_symbol_t *symbols;
    size_t n_symbols;
    void *table; /* a struct of function pointers */
    bool loaded;
} sa2a_library_t;

/* Opens the library and fills its table, unless that has been done. It is never closed. Any thread
 * may call this, also in a forked child, and may try again after SA2A_ERR_UNSUPPORTED. */
sa2a_status_t sa2a_library_load(sa2a_library_t *library);

/* Prefetches a cache line that is about to be written. The address need not be valid. */
static inline void sa2a_prefetch_for_write(uintptr_t address)
{
    const char *line = (const char *)address; /* NOLINT(performance-no-int-to-ptr) */
#if defined(__x86_64__)
    /* The builtin would fetch it for reading unless the whole build assumed this instruction. */
    __asm__("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* Prefetches bytes that will be read soon, though not next. */
static inline void sa2a_prefetch_for_later(const uint8_t *bytes, size_t len)
{
    for (size_t i = 0; i < len; i += SA2A_CACHE_LINE)
        __builtin_prefetch(bytes + i, 0, 2);
}

static inline void sa2a_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
