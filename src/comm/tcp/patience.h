/* How long the kernel waits for a silent peer. The endpoint's deadline decides when a peer has
 * failed, so the kernel must neither give up sooner nor sleep through the end of an outage. */
#ifndef SA2A_COMM_TCP_PATIENCE_H
#define SA2A_COMM_TCP_PATIENCE_H

#include "util/base.h"

/* Tells the kernel not to give the connection up. */
void sa2a_tcp_keep_trying(int fd);

/* Keeps the kernel's wait before it repeats a packet to a part of the deadline. */
void sa2a_tcp_bound_wait(int fd, uint32_t timeout_ms, bool peer_is_silent);

/* Resets the connection, as the kernel's giving up would. The peer then dials again, whereas it
 * takes an orderly end for this rank's last word. */
void sa2a_tcp_give_up(int fd);

#endif
