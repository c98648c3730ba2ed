/* The rings that a rank reads, of which a pass polls only those that are in use.
 *
 * A ring that has long been quiet is parked. Its writer is told that the reader sleeps, and so
 * rings the doorbell for its next record. A release rings no doorbell, so the parked rings are
 * also patrolled, a few at a time. */
#ifndef SA2A_COMM_SHM_READERS_H
#define SA2A_COMM_SHM_READERS_H

#include "comm/shm/ring.h"

/* It starts zeroed, and its owner adds it to `polled` and removes it. */
typedef struct sa2a_reader {
    sa2a_list_t node;
    sa2a_ring_t ring;
    bool parked;
    uint64_t position_at_sweep;
} sa2a_reader_t;

typedef struct sa2a_readers {
    sa2a_list_t polled, parked;
    sa2a_engine_t *engine;
    unsigned passes_to_patrol, n_patrols;
} sa2a_readers_t;

static inline bool sa2a_reader_has_record(const sa2a_reader_t *reader)
{
    return sa2a_ring_peek(&reader->ring, &(size_t){0}) != NULL;
}

void sa2a_readers_init(sa2a_readers_t *readers, sa2a_engine_t *engine);

/* The first has a ring polled again, if it is parked. The second does so for all that have
 * records. */
void sa2a_readers_unpark(sa2a_readers_t *readers, sa2a_reader_t *reader);
void sa2a_readers_catch_up(sa2a_readers_t *readers);

void sa2a_readers_patrol(sa2a_readers_t *readers);

static inline void sa2a_readers_count_pass(sa2a_readers_t *readers)
{
    if (SA2A_UNLIKELY(--readers->passes_to_patrol == 0))
        sa2a_readers_patrol(readers);
}

#endif
