/* How long the kernel waits for a silent peer. The endpoint's deadline decides when a peer has
 * failed, so the kernel must neither give up sooner nor sleep through the end of an outage. */
#ifndef SA2A_COMM_TCP_PATIENCE_H
#define SA2A_COMM_TCP_PATIENCE_H

#include "util/base.h"

/* Tells the kernel not to give the connection up. */
void sa2a_tcp_keep_trying(int fd);

/* Keeps the kernel's wait before it repeats a packet to a part of the deadline. */
void sa2a_tcp_bound_wait(int fd, uint32_t timeout_ms, bool peer_is_silent);

/* Says whether this host's kernel may still give a connection up within that deadline. */
bool sa2a_tcp_kernel_may_give_up(uint32_t timeout_ms);

#endif
