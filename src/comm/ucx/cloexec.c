#include "comm/ucx/cloexec.h"

#include "comm/ucx/imports.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

static int own_socket(int domain, int type, int protocol)
{
    return socket(domain, type | SOCK_CLOEXEC, protocol);
}

static int own_pipe(int *fds)
{
    return pipe2(fds, O_CLOEXEC);
}

static int own_epoll_create(int size)
{
    (void)size;
    return epoll_create1(EPOLL_CLOEXEC);
}

static int own_eventfd(unsigned count, int flags)
{
    return eventfd(count, flags | EFD_CLOEXEC);
}

static int own_timerfd_create(int clock, int flags)
{
    return timerfd_create(clock, flags | TFD_CLOEXEC);
}

void sa2a_ucx_close_on_exec(void)
{
    SA2A_UCX_REDIRECT(socket, own_socket);
    SA2A_UCX_REDIRECT(pipe, own_pipe);
    SA2A_UCX_REDIRECT(epoll_create, own_epoll_create);
    SA2A_UCX_REDIRECT(eventfd, own_eventfd);
    SA2A_UCX_REDIRECT(timerfd_create, own_timerfd_create);
}
