/* What a container or a batch system does to a process. None of it can be undone, so it is for
 * ranks only. Each call skips the test where the kernel does not offer what it needs. */
#ifndef TEST_FAULT_SANDBOX_H
#define TEST_FAULT_SANDBOX_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

/* Makes a system call fail with `error`, on every thread. */
void sandbox_deny(int call, int error);

/* Refuses every socket but a local one. */
void sandbox_deny_network(void);

/* Lowers a soft limit. For RLIMIT_AS and RLIMIT_NOFILE, `room` is on top of what is in use. */
void sandbox_limit(int resource, uint64_t room);

/* Leaves no address space, and nothing that this thread could allocate. */
void sandbox_exhaust_memory(void);

/* Stops being root, whom some limits do not bind. False if the user could not be changed. */
bool sandbox_become_nobody(void);

/* Runs `work` on a new thread, and returns how many system calls that thread made in it. */
uint64_t sandbox_count_calls(void (*work)(void *arg), void *arg);

#endif
