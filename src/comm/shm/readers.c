#include "comm/shm/readers.h"

/* A ring is parked once it has been quiet from one sweep to the next, by when polling it has cost
 * more than a doorbell will. A few rings cost too little to park. */
enum { PASSES_PER_PATROL = 32, RINGS_PER_PATROL = 4, PATROLS_PER_SWEEP = 512, FEW_RINGS = 4 };

void sa2a_readers_init(sa2a_readers_t *readers, sa2a_engine_t *engine)
{
    *readers = (sa2a_readers_t){.engine = engine, .passes_to_patrol = PASSES_PER_PATROL};
    sa2a_list_init(&readers->polled);
    sa2a_list_init(&readers->parked);
}

static void set_parked(sa2a_readers_t *readers, sa2a_reader_t *reader, bool parked)
{
    reader->parked = parked;
    sa2a_ring_set_sleeping(&reader->ring, parked);
    sa2a_list_remove(&reader->node);
    sa2a_list_append(parked ? &readers->parked : &readers->polled, &reader->node);
}

SA2A_NOINLINE void sa2a_readers_unpark(sa2a_readers_t *readers, sa2a_reader_t *reader)
{
    if (!reader->parked)
        return;
    set_parked(readers, reader, false);
    reader->position_at_sweep--; /* so that the next sweep spares it */
    sa2a_engine_wake(readers->engine);
}

void sa2a_readers_catch_up(sa2a_readers_t *readers)
{
    SA2A_LIST_FOREACH (sa2a_reader_t, reader, &readers->parked, node) {
        if (sa2a_reader_has_record(reader))
            sa2a_readers_unpark(readers, reader);
    }
}

static void sweep(sa2a_readers_t *readers)
{
    int n_rings = 0;
    SA2A_LIST_FOREACH (sa2a_reader_t, reader, &readers->polled, node)
        n_rings++;
    SA2A_LIST_FOREACH (sa2a_reader_t, reader, &readers->polled, node) {
        if (n_rings > FEW_RINGS && reader->position_at_sweep == reader->ring.position) {
            set_parked(readers, reader, true);
            sa2a_ring_fence();
            if (sa2a_reader_has_record(reader))
                sa2a_readers_unpark(readers, reader);
        } else {
            reader->position_at_sweep = reader->ring.position;
        }
    }
}

SA2A_NOINLINE void sa2a_readers_patrol(sa2a_readers_t *readers)
{
    readers->passes_to_patrol = PASSES_PER_PATROL;
    for (int i = 0; i < RINGS_PER_PATROL && !sa2a_list_empty(&readers->parked); i++) {
        sa2a_reader_t *reader = SA2A_LIST_POP(&readers->parked, sa2a_reader_t, node);
        sa2a_list_append(&readers->parked, &reader->node);
        if (sa2a_reader_has_record(reader))
            sa2a_readers_unpark(readers, reader);
    }
    if (++readers->n_patrols % PATROLS_PER_SWEEP == 0)
        sweep(readers);
}
