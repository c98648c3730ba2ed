#include "comm/ucx/listener.h"

#include "comm/ucx/imports.h"
#include "comm/ucx/library.h"

#include <errno.h>
#include <sys/socket.h>

/* The listener that has just refused this thread, or -1. */
static _Thread_local int refusing = -1;

static int own_accept(int listener, struct sockaddr *address, socklen_t *len_p)
{
    int fd = accept4(listener, address, len_p, SOCK_CLOEXEC);
    refusing = fd < 0 && errno != EAGAIN && errno != EINTR ? listener : -1;
    return fd;
}

/* A socket that is shut down reports a hang-up for ever, and anew at each shutdown. */
static bool silence(int listener)
{
    int listening = 0;
    socklen_t len = sizeof(listening);
    if (getsockopt(listener, SOL_SOCKET, SO_ACCEPTCONN, &listening, &len) != 0)
        return false;
    return !listening ||
           (shutdown(listener, SHUT_RDWR) == 0 &&
            sa2a_ucx.ucs_async_modify_handler(listener, UCS_EVENT_SET_EDGE_TRIGGERED) == UCS_OK);
}

static void own_close(int *fd_p)
{
    bool giving_up = *fd_p >= 0 && *fd_p == refusing;
    refusing = -1;
    if (!giving_up || !silence(*fd_p))
        sa2a_ucx.ucs_close_fd(fd_p);
}

void sa2a_ucx_keep_listeners(void)
{
    SA2A_UCX_REDIRECT(ucs_close_fd, own_close);
    SA2A_UCX_REDIRECT(accept, own_accept);
}
