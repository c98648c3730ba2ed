/* Unix sockets with abstract names, which leave no file behind, and the notes that cross them.
 * None of these calls blocks or raises SIGPIPE, and no descriptor survives exec. */
#ifndef SA2A_COMM_LOCAL_SOCKET_H
#define SA2A_COMM_LOCAL_SOCKET_H

#include "comm/address.h"

enum {
    SA2A_NOTE_KNOCK = 1, /* number: the caller's rank; secret: the listener's */
    SA2A_NOTE_WELCOME,   /* secret: the caller's; with a ring, if both share */
    SA2A_NOTE_DECLINE,   /* the listener lives, but cannot take the connection */
    SA2A_NOTE_CLOSED,    /* the listener is closing its communicator */
    SA2A_NOTE_SLAB,      /* number: its id; with its descriptor */
    SA2A_NOTE_BELL       /* look at the ring */
};

typedef struct sa2a_note {
    uint16_t kind;
    uint16_t shares;
    uint32_t number;
    uint64_t incarnation;
    sa2a_secret_t secret;
} sa2a_note_t;

/* Identifies the kernel and the network namespace, inside which such names are seen. */
sa2a_status_t sa2a_socket_host(uint64_t *host_p);

/* Fails unless every call below is allowed here. */
sa2a_status_t sa2a_socket_listen(uint64_t door, int *fd_p);

/* SA2A_ERR_PEER: nobody listens there. */
sa2a_status_t sa2a_socket_connect(uint64_t door, int *fd_p);

/* Returns a connection, or -1 and sets errno. */
int sa2a_socket_accept(int listener);

bool sa2a_socket_same_user(int fd);

/* Gives a descriptor that becomes readable when the process at the other end of `fd` has ended.
 * SA2A_ERR_PEER: it already has. SA2A_ERR_UNSUPPORTED: the kernel cannot say. */
sa2a_status_t sa2a_socket_process(int fd, int *process_fd_p);

/* Ends a connection, or listening, even where a forked child holds a copy of the descriptor. What
 * was sent can still be read. */
void sa2a_socket_end(int fd);

/* `passed_fd` may be -1. */
sa2a_status_t sa2a_socket_send(int fd, const sa2a_note_t *note, int passed_fd);

/* SA2A_AGAIN: nothing has come. SA2A_END: the other end has gone, or is not speaking notes.
 * `*passed_fd_p` is the caller's to close, or -1. */
sa2a_status_t sa2a_socket_receive(int fd, sa2a_note_t *note, int *passed_fd_p);

#endif
