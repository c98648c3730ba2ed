/* The host and the DPA share these types. Two compilers lay them out, so all widths are fixed. */
#ifndef SA2A_COMM_VERBS_DPA_SHARED_H
#define SA2A_COMM_VERBS_DPA_SHARED_H

#include "comm/verbs/core/core.h"

enum {
    SA2A_DPA_NO_ID = SA2A_CORE_MAX_CONNS, /* DOCA's ids for connections must be below this */
    SA2A_DPA_MAX_RECEIVES = SA2A_CORE_MAX_CONNS * SA2A_CORE_WINDOW
};

/* A failed completion tells no more than this. */
enum { SA2A_DPA_SEND_FAILED = 1, SA2A_DPA_RECEIVE_FAILED };

/* This is host memory, which the DPA sees through a window. The DPA writes back whole cache lines,
 * so no line has two writers. */
typedef struct sa2a_dpa_window {
    _Alignas(SA2A_CORE_LINE_BYTES) _Atomic uint32_t stop; /* the host sets it to end the thread */

    /* The thread writes these. `answer` is the doorbell's value when its last turn began. */
    _Alignas(SA2A_CORE_LINE_BYTES) _Atomic uint32_t answer;
    _Atomic uint32_t finished;

    sa2a_core_rings_t rings;

    /* The host writes these: DOCA's id for each of the core's connections, and the reverse. */
    _Atomic uint32_t id_of[SA2A_CORE_MAX_CONNS];   /* SA2A_DPA_NO_ID once it is stopped */
    _Atomic uint32_t conn_of[SA2A_CORE_MAX_CONNS]; /* SA2A_DPA_NO_ID once it is removed */
} sa2a_dpa_window_t;

/* These are the DPA's handles for the objects that the host has made. */
typedef struct sa2a_dpa_handles {
    uint64_t context; /* the extended DPA context, or 0 if there is none */
    uint64_t rdma, completions;
    uint64_t doorbell; /* the event that the host raises */
    uint64_t doorbell_ops,
        doorbell_completions; /* where the thread waits for it, and hears of it */
    uint64_t host_event;      /* the event that the DPA raises */
    uint64_t waker;           /* gives the thread a turn without a completion */
    uint64_t window_address;
    uint32_t window_mmap;
    uint32_t receive_depth; /* a power of two */
} sa2a_dpa_handles_t;

/* This is on the DPA's heap, since the thread starts afresh at each turn. It starts zeroed, except
 * for the handles and the core's `max_message`. */
typedef struct sa2a_dpa_state {
    sa2a_dpa_handles_t handles;
    uint64_t announced;  /* the value last given to the host event */
    uint32_t n_receives; /* ever posted */
    bool awaits_doorbell;
    uint16_t slot_at[SA2A_DPA_MAX_RECEIVES]; /* by position in the receive queue */
    sa2a_core_t core;
} sa2a_dpa_state_t;

_Static_assert(SA2A_DPA_MAX_RECEIVES <= UINT16_MAX + 1, "a slot's number fits its entry");

/* Packs one side's two indexes into a value for a sync event. */
static inline uint64_t sa2a_dpa_progress(const sa2a_core_indexes_t *indexes)
{
    return (uint64_t)sa2a_load_acquire(&indexes->commands) << 32 |
           sa2a_load_acquire(&indexes->events);
}

#endif
