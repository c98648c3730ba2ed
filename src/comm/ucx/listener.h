/* When UCX is refused a connection, as for want of a descriptor, it closes the listening socket but
 * keeps the socket's handler. An event that was already queued then aborts the process, and the
 * handler outlives its worker. So the socket is only shut down, which refuses peers just the same,
 * and UCX closes it with the worker. */
#ifndef SA2A_COMM_UCX_LISTENER_H
#define SA2A_COMM_UCX_LISTENER_H

/* Follows loading UCX. It also gives accepted sockets close-on-exec. */
void sa2a_ucx_keep_listeners(void);

#endif
