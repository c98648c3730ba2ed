/* UCX aborts or crashes where it is refused a thread, a pipe, a descriptor or memory. Asking for
 * the same things just before it does turns that into an error, unless another thread takes them
 * between. */
#ifndef SA2A_COMM_UCX_REHEARSAL_H
#define SA2A_COMM_UCX_REHEARSAL_H

#include "util/base.h"

/* Signals are blocked. */
sa2a_status_t sa2a_ucx_rehearse_worker(void);

sa2a_status_t sa2a_ucx_rehearse_endpoint(void);

#endif
