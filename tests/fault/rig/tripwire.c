#include "fault/rig/tripwire.h"

#include "support/check.h"
#include "support/pattern.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LEN = 192 * KIB };

static char *last_page;
static void (*tripped)(void);

static void trip(int number)
{
    (void)number;
    tripped();
    CHECK_EQ(mprotect(last_page, 1, PROT_READ), 0);
}

/* Stands in for libc's. Where it is the kernel that reads the page, no signal is raised. */
__attribute__((visibility("default"))) ssize_t sendmsg(int fd, const struct msghdr *message,
                                                       int flags)
{
    ssize_t sent = syscall(SYS_sendmsg, fd, message, flags);
    if (sent >= 0 || errno != EFAULT || last_page == NULL)
        return sent;
    trip(SIGSEGV);
    return syscall(SYS_sendmsg, fd, message, flags);
}

static void unmap(void *arg, void *data, size_t len)
{
    (void)arg;
    CHECK_EQ(munmap(data, len), 0);
}

void tripwire_insert(sa2a_exchange_t *ex, int dst, void (*on_trip)(void))
{
    char *data = mmap(NULL, LEN, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(data != MAP_FAILED);
    last_page = data + LEN - getpagesize();
    tripped = on_trip;
    struct sigaction once = {.sa_handler = trip, .sa_flags = (int)SA_RESETHAND};
    CHECK(mprotect(last_page, 1, PROT_NONE) == 0 && sigaction(SIGSEGV, &once, NULL) == 0);
    CHECK_OK(sa2a_insert_wrapped(ex, dst, NULL, 0, data, LEN, unmap, NULL));
}
