/* The host and the verbs core share only a ring of commands and a ring of events.
 *
 * The two may run on different processors, with different views of memory. So entries hold no
 * pointers, and every word has one writer and is never read, modified and written back. */
#ifndef SA2A_COMM_VERBS_CORE_RINGS_H
#define SA2A_COMM_VERBS_CORE_RINGS_H

#include <stdatomic.h>
#include <stdint.h>

enum {
    SA2A_CORE_MAX_CONNS = 1024,
    SA2A_CORE_WINDOW = 32,      /* receive slots that each connection brings */
    SA2A_CORE_SLOT_BYTES = 512, /* the longest message */
    SA2A_CORE_BACKLOG = 32,     /* unfinished transfers that the host may have on a connection */
    SA2A_CORE_RING_ENTRIES = 256,
    SA2A_CORE_LINE_BYTES = 64
};

/* This names a place in registered memory, which only the network card accesses. */
typedef struct sa2a_ref {
    uint64_t address;
    uint32_t key;
    uint32_t unused;
} sa2a_ref_t;

typedef enum sa2a_core_op {
    /* These four are transfers. Those of one connection start and finish in order. */
    SA2A_CORE_SEND,      /* a message of 1 to SA2A_CORE_SLOT_BYTES bytes, from `local` */
    SA2A_CORE_WRITE,     /* `len` bytes from `local` to `remote` */
    SA2A_CORE_READ,      /* `len` bytes from `remote` to `local` */
    SA2A_CORE_FETCH_ADD, /* adds `operand` to the 8 bytes at `remote`; `local` gets the old */

    /* `local` is room for a window of slots, numbered from conn * SA2A_CORE_WINDOW. A posted slot
     * cannot be taken back, so that room stays in use, and serves whoever has the number next. */
    SA2A_CORE_OPEN,
    SA2A_CORE_RELEASE, /* the host has read the slot `operand`, which this connection filled */
    SA2A_CORE_CLOSE    /* the host has stopped the connection's queues */
} sa2a_core_op_t;

typedef struct sa2a_core_command {
    uint16_t op;
    uint16_t conn;
    uint32_t len;
    uint64_t operand;
    sa2a_ref_t local;
    sa2a_ref_t remote;
} sa2a_core_command_t;

typedef enum sa2a_core_event_type {
    SA2A_CORE_OPENED,   /* the peer may be told to send */
    SA2A_CORE_RECEIVED, /* `value` is a slot, which holds `extra` bytes until it is released */
    SA2A_CORE_DONE,     /* the oldest `value` transfers have finished */
    SA2A_CORE_FAILED, /* `value` is a fault, `extra` the platform's code; only CLOSED can follow */
    SA2A_CORE_CLOSED  /* the number is free; unfinished transfers are forgotten */
} sa2a_core_event_type_t;

typedef enum sa2a_core_fault {
    SA2A_CORE_FAULT_COMPLETION, /* the card reported an error */
    SA2A_CORE_FAULT_POST,       /* the platform refused a request */
    SA2A_CORE_FAULT_PEER,       /* a message was out of sequence, too long, or beyond its credit */
    SA2A_CORE_FAULT_HOST        /* a command broke the rules above */
} sa2a_core_fault_t;

typedef struct sa2a_core_event {
    uint32_t type;
    uint32_t conn;
    uint32_t value;
    uint32_t extra;
} sa2a_core_event_t;

/* These are one side's positions in the two rings. They run freely, and wrap. */
typedef struct sa2a_core_indexes {
    _Alignas(SA2A_CORE_LINE_BYTES) _Atomic uint32_t commands;
    _Atomic uint32_t events;
} sa2a_core_indexes_t;

/* Zeroed rings are empty. */
typedef struct sa2a_core_rings {
    sa2a_core_indexes_t host;
    sa2a_core_indexes_t core;
    sa2a_core_command_t commands[SA2A_CORE_RING_ENTRIES];
    sa2a_core_event_t events[SA2A_CORE_RING_ENTRIES];
} sa2a_core_rings_t;

/* Orders the entries that the other side wrote, or finished reading, before their use here. */
static inline uint32_t sa2a_load_acquire(const _Atomic uint32_t *index)
{
    return atomic_load_explicit(index, memory_order_acquire);
}

/* Orders this side's use of entries before the index that hands them over. */
static inline void sa2a_store_release(_Atomic uint32_t *index, uint32_t count)
{
    atomic_store_explicit(index, count, memory_order_release);
}

/* ---- The host's side ---- */

/* Freestanding code has no <assert.h>. */
#ifdef NDEBUG
#define SA2A_RINGS_ASSERT(condition) ((void)0)
#else
#define SA2A_RINGS_ASSERT(condition) ((condition) ? (void)0 : __builtin_trap())
#endif

/* Returns how many more commands fit. */
static inline uint32_t sa2a_rings_room(const sa2a_core_rings_t *rings)
{
    return SA2A_CORE_RING_ENTRIES -
           (sa2a_load_acquire(&rings->host.commands) - sa2a_load_acquire(&rings->core.commands));
}

static inline void sa2a_rings_submit(sa2a_core_rings_t *rings, const sa2a_core_command_t *command)
{
    SA2A_RINGS_ASSERT(sa2a_rings_room(rings) > 0);
    uint32_t count = sa2a_load_acquire(&rings->host.commands);
    rings->commands[count % SA2A_CORE_RING_ENTRIES] = *command;
    sa2a_store_release(&rings->host.commands, count + 1);
}

/* Returns how many events are waiting. */
static inline uint32_t sa2a_rings_events(const sa2a_core_rings_t *rings)
{
    return sa2a_load_acquire(&rings->core.events) - sa2a_load_acquire(&rings->host.events);
}

static inline sa2a_core_event_t sa2a_rings_take(sa2a_core_rings_t *rings)
{
    SA2A_RINGS_ASSERT(sa2a_rings_events(rings) > 0);
    uint32_t count = sa2a_load_acquire(&rings->host.events);
    sa2a_core_event_t event = rings->events[count % SA2A_CORE_RING_ENTRIES];
    sa2a_store_release(&rings->host.events, count + 1);
    return event;
}

#endif
