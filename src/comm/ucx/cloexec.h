/* UCX opens its descriptors without close-on-exec, some of them on its own thread at any time, and
 * has no setting for that. Marking them afterwards would race with the host's forks, and could not
 * tell them from the host's own. So UCX's imports of the few functions that open them are pointed
 * at ones that add the flag. The one for accept() is in listener.c. */
#ifndef SA2A_COMM_UCX_CLOEXEC_H
#define SA2A_COMM_UCX_CLOEXEC_H

/* Follows loading UCX. Where the system refuses, its descriptors stay as they were. */
void sa2a_ucx_close_on_exec(void);

#endif
