#include "comm/shm/socket.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

/* Headers before those of Linux 5.3 lack it. It is the same on x86-64, Arm, POWER and RISC-V. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

typedef union descriptor_space {
    size_t alignment;
    char bytes[CMSG_SPACE(sizeof(int))];
} descriptor_space_t;

sa2a_status_t sa2a_socket_host(uint64_t *host_p)
{
    char boot_id[64];
    struct stat network;
    if (!sa2a_read_kernel_file("/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id)) ||
        stat("/proc/thread-self/ns/net", &network) != 0)
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "/proc does not identify the host");

    uint64_t hash = network.st_ino;
    for (size_t i = 0; boot_id[i] != '\0'; i++)
        hash = (hash ^ (uint8_t)boot_id[i]) * UINT64_C(0x100000001b3);
    *host_p = hash != 0 ? hash : 1;
    return SA2A_OK;
}

static socklen_t name_of(uint64_t socket_name, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    int len =
        snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "sa2a-%016" PRIx64, socket_name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)len);
}

static int open_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

sa2a_status_t sa2a_socket_connect(uint64_t socket_name, int *fd_p)
{
    struct sockaddr_un name;
    socklen_t name_len = name_of(socket_name, &name);
    int fd = open_socket();
    if (fd >= 0 && connect(fd, (struct sockaddr *)&name, name_len) == 0) {
        *fd_p = fd;
        return SA2A_OK;
    }
    int failure = errno;
    sa2a_status_t status = failure == ECONNREFUSED ? SA2A_ERR_PEER : SA2A_ERR_SYSTEM;
    sa2a_error_raise_errno(status, failure, "connecting a local socket");
    sa2a_close(&fd);
    return sa2a_is_shortage(failure) ? SA2A_AGAIN : status;
}

static bool identify(int fd, struct ucred *peer)
{
    socklen_t len = sizeof(*peer);
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &len) == 0;
}

bool sa2a_socket_same_user(int fd)
{
    struct ucred peer;
    return identify(fd, &peer) && peer.uid == geteuid();
}

sa2a_status_t sa2a_socket_process(int fd, int *process_fd_p)
{
    /* A process in another PID namespace shows as 0. */
    struct ucred peer;
    if (!identify(fd, &peer) || peer.pid == 0)
        return SA2A_ERR_UNSUPPORTED;
    *process_fd_p = (int)syscall(SYS_pidfd_open, peer.pid, 0);
    if (*process_fd_p >= 0)
        return SA2A_OK;
    return errno == ESRCH ? SA2A_ERR_PEER : SA2A_ERR_UNSUPPORTED;
}

/* Tries each call once. If a sandbox denied one of them later, this rank would look dead. */
static sa2a_status_t try_out(int listener, uint64_t socket_name)
{
    int caller;
    sa2a_status_t status = sa2a_socket_connect(socket_name, &caller);
    if (status != SA2A_OK)
        return sa2a_last_error()->status;

    sa2a_shm_message_t message = {.kind = SA2A_SHM_DOORBELL};
    int passed = -1;
    int callee = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (callee < 0 || !sa2a_socket_same_user(callee) ||
        sa2a_socket_send(caller, &message, -1) != SA2A_OK ||
        sa2a_socket_receive(callee, &message, &passed) != SA2A_OK)
        status = SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "trying out a local socket");
    sa2a_close(&passed);
    sa2a_close(&callee);
    sa2a_close(&caller);
    return status;
}

sa2a_status_t sa2a_socket_listen(uint64_t socket_name, int *fd_p)
{
    struct sockaddr_un name;
    socklen_t name_len = name_of(socket_name, &name);
    int fd = open_socket();
    sa2a_status_t status;
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, name_len) != 0 || listen(fd, SOMAXCONN) != 0)
        status = SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "listening on a local socket");
    else
        status = try_out(fd, socket_name);

    if (status == SA2A_OK)
        *fd_p = fd;
    else
        sa2a_close(&fd);
    return status;
}

SA2A_NOINLINE sa2a_status_t sa2a_socket_send(int fd, const sa2a_shm_message_t *message,
                                             int passed_fd)
{
    sa2a_shm_message_t copy = *message;
    descriptor_space_t space = {.bytes = {0}};
    struct iovec part = {&copy, sizeof(copy)};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
    if (passed_fd >= 0) {
        header.msg_control = space.bytes;
        header.msg_controllen = sizeof(space.bytes);
        struct cmsghdr *control = CMSG_FIRSTHDR(&header);
        control->cmsg_level = SOL_SOCKET;
        control->cmsg_type = SCM_RIGHTS;
        control->cmsg_len = CMSG_LEN(sizeof(int));
        memcpy(CMSG_DATA(control), &passed_fd, sizeof(int));
    }
    if (sendmsg(fd, &header, MSG_NOSIGNAL) >= 0)
        return SA2A_OK;
    return SA2A_FAIL_OR_AGAIN("sending on a local socket");
}

sa2a_status_t sa2a_socket_receive(int fd, sa2a_shm_message_t *message, int *passed_fd_p)
{
    descriptor_space_t space;
    struct iovec part = {message, sizeof(*message)};
    struct msghdr header;
    ssize_t len;
    /* A reset is reported once, ahead of the messages that were sent before it. */
    do {
        header = (struct msghdr){.msg_iov = &part,
                                 .msg_iovlen = 1,
                                 .msg_control = space.bytes,
                                 .msg_controllen = CMSG_LEN(sizeof(int))};
        len = recvmsg(fd, &header, MSG_CMSG_CLOEXEC);
    } while (len < 0 && (errno == EINTR || errno == ECONNRESET));

    *passed_fd_p = -1;
    if (len < 0)
        return errno == EAGAIN || errno == ENOMEM ? SA2A_AGAIN : SA2A_END;
    const struct cmsghdr *control = CMSG_FIRSTHDR(&header);
    if (control != NULL && control->cmsg_type == SCM_RIGHTS &&
        control->cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(passed_fd_p, CMSG_DATA(control), sizeof(int));
    if ((size_t)len == sizeof(*message))
        return SA2A_OK;
    sa2a_close(passed_fd_p);
    return SA2A_END;
}
