/* What the host and the DPA both know. Two compilers lay it out, so all widths are fixed. */
#ifndef SA2A_COMM_VERBS_DOCA_SHARED_H
#define SA2A_COMM_VERBS_DOCA_SHARED_H

#include "comm/verbs/core/core.h"

enum {
    SA2A_DPA_NO_ID = SA2A_CORE_MAX_CONNS, /* DOCA's ids for connections must be below this */
    SA2A_DPA_MAX_RECEIVES = SA2A_CORE_MAX_CONNS * SA2A_CORE_WINDOW
};

/* Why a connection failed. A completion tells no more than this. */
enum { SA2A_DPA_SEND_FAILED = 1, SA2A_DPA_RECEIVE_FAILED };

/* Host memory, which the DPA sees through a window. It writes back whole lines, so no line has two
 * writers. */
typedef struct sa2a_dpa_window {
    _Alignas(SA2A_CORE_LINE_BYTES) _Atomic uint32_t stop; /* the host's: the thread is to finish */

    /* The thread's. */
    _Alignas(SA2A_CORE_LINE_BYTES) _Atomic uint32_t answer; /* the bell, as its last turn began */
    _Atomic uint32_t finished;

    sa2a_core_rings_t rings;

    /* The host's: DOCA's id for each of the core's connections, and the reverse. */
    _Atomic uint32_t id_of[SA2A_CORE_MAX_CONNS];   /* SA2A_DPA_NO_ID once it is stopped */
    _Atomic uint32_t conn_of[SA2A_CORE_MAX_CONNS]; /* SA2A_DPA_NO_ID once it is removed */
} sa2a_dpa_window_t;

/* The device's names for what the host has made. */
typedef struct sa2a_dpa_handles {
    uint64_t rdma, completions;
    uint64_t bell;                       /* the event that the host raises */
    uint64_t bell_ops, bell_completions; /* where the thread waits for it, and hears of it */
    uint64_t news;                       /* the event that the DPA raises */
    uint64_t waker;                      /* gives the thread a turn without a completion */
    uint64_t window_address;
    uint32_t window_mmap;
    uint32_t receive_depth; /* a power of two */
} sa2a_dpa_handles_t;

/* On the DPA's heap, since the thread starts afresh at each turn. Ready when zeroed, once the
 * handles and the core's limit are set. */
typedef struct sa2a_dpa_state {
    sa2a_dpa_handles_t handles;
    uint64_t news;       /* the value last given to that event */
    uint32_t n_unacked;  /* completions */
    uint32_t n_receives; /* ever posted */
    bool awaits_bell;
    uint16_t slot_at[SA2A_DPA_MAX_RECEIVES]; /* by position in the receive queue */
    sa2a_core_t core;
} sa2a_dpa_state_t;

_Static_assert(SA2A_DPA_MAX_RECEIVES <= UINT16_MAX + 1, "a slot's number fits its entry");

/* One value for a side's place in both rings. */
static inline uint64_t sa2a_dpa_progress(const sa2a_core_marks_t *marks)
{
    return (uint64_t)sa2a_mark_get(&marks->commands) << 32 | sa2a_mark_get(&marks->events);
}

#endif
