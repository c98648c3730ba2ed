#include "fault/rig/sandbox.h"

#include "support/pattern.h"
#include "support/world.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP(test, value, if_so, if_not) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, if_so, if_not)
#define ANSWER(action) BPF_STMT(BPF_RET | BPF_K, action)

enum { NOBODY = 65534 };

static void install(struct sock_filter *steps, size_t n_steps, unsigned flags)
{
    struct sock_fprog program = {(unsigned short)n_steps, steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) != 0)
        skip_test(SKIP_NO_PLATFORM, "cannot install a seccomp filter");
}

void sandbox_deny(int call, int error)
{
#ifdef TEST_SANITIZED
    if (call == SYS_sched_getaffinity)
        skip_test(SKIP_INAPPLICABLE,
                  "a sanitizer aborts when it starts a thread without this call");
#endif
    struct sock_filter steps[] = {LOAD(nr), SKIP(BPF_JEQ, (unsigned)call, 0, 1),
                                  ANSWER(SECCOMP_RET_ERRNO | (unsigned)error),
                                  ANSWER(SECCOMP_RET_ALLOW)};
    install(steps, COUNT_OF(steps), SECCOMP_FILTER_FLAG_TSYNC);
}

void sandbox_deny_network(void)
{
    struct sock_filter steps[] = {LOAD(nr),
                                  SKIP(BPF_JEQ, SYS_socket, 0, 3),
                                  LOAD(args),
                                  SKIP(BPF_JEQ, AF_UNIX, 1, 0),
                                  ANSWER(SECCOMP_RET_ERRNO | EAFNOSUPPORT),
                                  ANSWER(SECCOMP_RET_ALLOW)};
    install(steps, COUNT_OF(steps), SECCOMP_FILTER_FLAG_TSYNC);
}

static uint64_t mapped_bytes(void)
{
    char text[32] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    CHECK(file != NULL && fgets(text, sizeof(text), file) != NULL);
    fclose(file);
    return strtoull(text, NULL, 10) * (unsigned)getpagesize();
}

/* The limit is on a descriptor's number, so the gaps between those in use count. */
static uint64_t limit_that_leaves(uint64_t n_free)
{
    int fd = 0;
    while (fcntl(fd, F_GETFD) >= 0 || n_free-- > 0)
        fd++;
    return (uint64_t)fd;
}

void sandbox_limit(int resource, uint64_t room)
{
#ifdef TEST_SANITIZED
    if (resource == RLIMIT_AS)
        skip_test(SKIP_INAPPLICABLE, "a sanitizer aborts when it gets no address space");
#endif
    if ((resource == RLIMIT_NPROC || resource == RLIMIT_MEMLOCK) && geteuid() == 0 &&
        !sandbox_become_nobody())
        skip_test(SKIP_NO_ROOT, "this limit does not bind root");
    if (resource == RLIMIT_AS)
        room += mapped_bytes();
    if (resource == RLIMIT_NOFILE)
        room = limit_that_leaves(room);

    struct rlimit limit;
    CHECK_EQ(getrlimit((__rlimit_resource_t)resource, &limit), 0);
    limit.rlim_cur = room;
    CHECK_EQ(setrlimit((__rlimit_resource_t)resource, &limit), 0);
}

void sandbox_exhaust_memory(void)
{
    static void *hoard;
    sandbox_limit(RLIMIT_AS, 0);

    /* The allocator keeps free blocks of each small size apart. */
    for (size_t size = MIB; size >= sizeof(void *); size = size > KIB ? size / 2 : size - 8) {
        for (void **block; (block = malloc(size)) != NULL; hoard = block)
            *block = hoard;
    }
}

bool sandbox_become_nobody(void)
{
    /* A change of user withdraws the harness's request to die with the test. */
    return geteuid() != NOBODY && setuid(NOBODY) == 0 && prctl(PR_SET_DUMPABLE, 1L) == 0 &&
           prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

/* ---- Counting ----
 * Each call traps, and the handler counts it and makes it through syscall(), which the filter knows
 * by its address. A tracer would be simpler, but waiting for one on a busy machine takes so long
 * that the library's periodic work falls due on every pass. */

typedef struct counted {
    void (*work)(void *arg);
    void *arg;
    uint64_t n_calls;
} counted_t;

static _Atomic uint64_t n_trapped;

static void count_and_call(int number, siginfo_t *info, void *context)
{
    (void)number;
    int saved = errno;
    n_trapped++;
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
#if defined(__x86_64__)
    greg_t *r = machine->gregs;
    long result = syscall(info->si_syscall, r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10],
                          r[REG_R8], r[REG_R9]);
    r[REG_RAX] = result == -1 ? -errno : result;
#elif defined(__aarch64__)
    unsigned long long *r = machine->regs;
    long result = syscall(info->si_syscall, r[0], r[1], r[2], r[3], r[4], r[5]);
    r[0] = (unsigned long long)(result == -1 ? -errno : result);
#else
    (void)info, (void)machine;
    skip_test(SKIP_NO_PLATFORM, "cannot count system calls on this processor");
#endif
    errno = saved;
}

static void *run_counted(void *arg)
{
    enum { SYSCALL_BYTES = 64 };
    counted_t *counted = arg;
    uint32_t gate = (uint32_t)(uintptr_t)syscall;

    /* Reading the clock is no system call, except under some hypervisors. */
    struct sock_filter steps[] = {LOAD(nr),
                                  SKIP(BPF_JEQ, SYS_rt_sigreturn, 5, 0),
                                  SKIP(BPF_JEQ, SYS_clock_gettime, 4, 0),
                                  LOAD(instruction_pointer),
                                  BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, gate),
                                  SKIP(BPF_JGT, SYSCALL_BYTES, 0, 1),
                                  ANSWER(SECCOMP_RET_TRAP),
                                  ANSWER(SECCOMP_RET_ALLOW)};
    install(steps, COUNT_OF(steps), 0);

    n_trapped = 0;
    CHECK(getppid() > 0 && n_trapped == 1);
    counted->work(counted->arg);
    counted->n_calls = n_trapped - 1;
    return NULL;
}

uint64_t sandbox_count_calls(void (*work)(void *arg), void *arg)
{
    counted_t counted = {work, arg};
    struct sigaction action = {.sa_sigaction = count_and_call, .sa_flags = SA_SIGINFO};
    pthread_t thread;
    CHECK_EQ(sigaction(SIGSYS, &action, NULL), 0);
    CHECK_EQ(pthread_create(&thread, NULL, run_counted, &counted), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    return counted.n_calls;
}
