/* Interrupts a sender in the middle of copying a chunk into UCX's shared memory or a socket. */
#ifndef TEST_FAULT_TRIPWIRE_H
#define TEST_FAULT_TRIPWIRE_H

#include <sa2a/sa2a.h>

/* For the world: the chunk must be copied, and by a thread that does not block signals. */
#define TRIPWIRE_PARAMS .params.share = SA2A_OFF, .params.progress = SA2A_PROGRESS_CALLER

/* Inserts a chunk of several messages. `on_trip` runs when its last page is first read. */
void tripwire_insert(sa2a_exchange_t *ex, int dst, void (*on_trip)(void));

#endif
