/* The Unix sockets that stand in for the network. */
#include "dpa/double/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

uint64_t double_socket_name(void)
{
    uint64_t name = 0;
    CHECK_EQ(getrandom(&name, sizeof(name), 0), sizeof(name));
    return name;
}

/* In the abstract namespace, so that a killed process leaves nothing behind. */
static struct sockaddr_un address_of(uint64_t name)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "sa2a-double-%" PRIx64, name);
    return address;
}

int double_socket_open(int type)
{
    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0);
    return fd;
}

void double_socket_bind(int fd, uint64_t name)
{
    struct sockaddr_un address = address_of(name);
    CHECK_EQ(bind(fd, (void *)&address, sizeof(address)), 0);
}

bool double_socket_connect(int fd, uint64_t name)
{
    struct sockaddr_un address = address_of(name);
    return connect(fd, (void *)&address, sizeof(address)) == 0;
}
