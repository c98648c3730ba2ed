/* Unix sockets with abstract names, which leave no file behind, and the messages that cross them.
 * None of these calls blocks or raises SIGPIPE, and no descriptor survives exec. */
#ifndef SA2A_COMM_SHM_SOCKET_H
#define SA2A_COMM_SHM_SOCKET_H

#include "comm/transport.h"

#include <sys/socket.h>

typedef enum sa2a_shm_kind {
    SA2A_SHM_CONNECT = 1, /* a connect request; number: its rank; secret: the listener's */
    SA2A_SHM_ACCEPT,   /* secret: the requester's; shares: whether both do, and then with a ring */
    SA2A_SHM_DECLINE,  /* the listener is alive, but cannot take the connection */
    SA2A_SHM_CLOSED,   /* the listener is closing its communicator */
    SA2A_SHM_SLAB,     /* number: the slab's id; with its descriptor */
    SA2A_SHM_DOORBELL, /* asks the peer to look at the ring */
    SA2A_SHM_BUSY      /* the listener has no descriptor for the connection now */
} sa2a_shm_kind_t;

typedef struct sa2a_shm_message {
    uint16_t kind;
    uint16_t shares;
    uint32_t number;
    uint64_t incarnation;
    sa2a_secret_t secret;
} sa2a_shm_message_t;

/* Identifies the kernel and the network namespace, inside which such names are seen. */
sa2a_status_t sa2a_socket_host(uint64_t *host_p);

/* Fails unless every call below is allowed here. */
sa2a_status_t sa2a_socket_listen(uint64_t socket_name, int *fd_p);

/* SA2A_ERR_PEER: nobody listens there. SA2A_AGAIN: the system refuses for now, and the last error
 * says why. */
sa2a_status_t sa2a_socket_connect(uint64_t socket_name, int *fd_p);

bool sa2a_socket_same_user(int fd);

/* Gives a descriptor that becomes readable when the process at the other end of `fd` has ended.
 * SA2A_ERR_PEER: it already has. SA2A_ERR_UNSUPPORTED: the kernel cannot say. */
sa2a_status_t sa2a_socket_process(int fd, int *process_fd_p);

/* `passed_fd` may be -1. SA2A_AGAIN means the same as for connecting. */
sa2a_status_t sa2a_socket_send(int fd, const sa2a_shm_message_t *message, int passed_fd);

/* SA2A_AGAIN: nothing has come. SA2A_END: the other end has gone, or is not speaking messages.
 * `*passed_fd_p` is the caller's to close, or -1. */
sa2a_status_t sa2a_socket_receive(int fd, sa2a_shm_message_t *message, int *passed_fd_p);

#endif
