/* Address space that is set aside for UCX.
 *
 * Refused memory, UCX aborts, crashes or retries for ever, and glibc ends the process if UCX's
 * thread-local data cannot be allocated. So UCX's imports of the allocators are pointed at ones
 * that give up a part of this reserve and try again. The transport stops using UCX, with an error,
 * while there is still enough left for what is under way. The reserve is never touched, so it takes
 * no physical memory. There is one for the process, and any thread may call. */
#ifndef SA2A_COMM_UCX_RESERVE_H
#define SA2A_COMM_UCX_RESERVE_H

#include "util/base.h"

/* Follows loading UCX. */
void sa2a_ucx_reserve_connect(void);

/* Sets aside what is missing. */
sa2a_status_t sa2a_ucx_reserve_fill(void);

/* Whether UCX may be given more work. This is one load, unless the reserve needs filling. */
sa2a_status_t sa2a_ucx_reserve_check(void);

#endif
