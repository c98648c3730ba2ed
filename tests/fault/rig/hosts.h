/* Makes each rank a host: a network namespace, with a veth pair that leads to a bridge. The bridge
 * is in a namespace of the test's own, so nothing can leave, and all of it ends with the test. */
#ifndef TEST_FAULT_HOSTS_H
#define TEST_FAULT_HOSTS_H

#include <stdbool.h>

/* Whether the variable TEST_HOSTS asks for this. */
bool hosts_wanted(void);

/* In the test, before it starts the ranks. Skips it where namespaces are not permitted. */
void hosts_make(int n_hosts);

/* In a rank, before it has a communicator. */
void hosts_move_in(int rank);

/* Drops all of a host's packets from now on, and tells neither end. Any rank can call it. */
void hosts_cut(int rank);

/* Undoes that. */
void hosts_mend(int rank);

/* Each runs a shell script, on this rank's host or in the bridge's namespace, and requires it to
 * succeed. On the host, $1 is the rank plus one and the interface is `wire`. The bridge is
 * `switch`, with `port0` leading to rank 0. Exiting with 77 skips the test, for a kernel that lacks
 * something. */
void hosts_script(const char *script);
void hosts_script_at_switch(const char *script);

/* Gives this thread mounts that no other process sees. False where that is not permitted. */
bool hosts_own_mounts(void);

#endif
