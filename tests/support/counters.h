/* The library's counters, by value. */
#ifndef TEST_COUNTERS_H
#define TEST_COUNTERS_H

#include <sa2a/sa2a.h>

sa2a_comm_counters_t counters_of(sa2a_comm_t *comm);
sa2a_peer_counters_t counters_with(sa2a_comm_t *comm, int peer);

/* Makes a progress pass first, so that AWAIT() can watch these in either progress mode. */
sa2a_comm_counters_t counters_after_progress(sa2a_comm_t *comm);

#endif
