#ifndef TEST_VERBS_MEMLOCK_H
#define TEST_VERBS_MEMLOCK_H

#include <stddef.h>

/* Lowers the locked-memory limit, and makes it bind root too. Call it before any thread is started
 * or device opened: a device refuses a process whose capabilities have changed. */
void memlock_limit(size_t bytes);

#endif
