/* Two ranks pass the values 0 to 99 back and forth. This is also what runs with a fence removed. */
#include "api/handles.h"
#include "comm/verbs/channel.h"
#include "dpa/double/double.h"
#include "support/world.h"

#include <string.h>

enum { N_VALUES = 100 };

typedef struct side {
    atomic_uint n_received;
    atomic_bool completion_event;
} side_t;

static const sa2a_core_rings_t *rings;

/* Looks at the rings as the fastest of hosts would: between any two lines of a write-back. */
static void watch_events(void)
{
    static uint32_t shown;
    static sa2a_core_event_t newest;
    uint32_t mark = sa2a_mark_get(&rings->core.events);
    const sa2a_core_event_t *event = &rings->events[(mark - 1) % SA2A_CORE_RING_ENTRIES];
    CHECK_THAT(mark == 0 || mark != shown || memcmp(event, &newest, sizeof(newest)) == 0,
               "an event changed after its mark had shown it");
    shown = mark;
    newest = *event;
}

static void set_completion_event(sa2a_exchange_t *ex, sa2a_status_t status, void *user)
{
    (void)ex;
    side_t *side = user;
    CHECK_OK(status);
    CHECK_EQ(side->n_received, N_VALUES);
    side->completion_event = true;
}

static void receive_value(sa2a_exchange_t *ex, int peer, side_t *side)
{
    sa2a_batch_t *batch = NULL;
    sa2a_chunk_t chunks[2];
    size_t n = 0;
    uint64_t value;
    CHECK_OK(sa2a_extract(ex, peer, PATIENCE, &batch));
    CHECK_OK(sa2a_batch_read(batch, chunks, 2, sizeof(*chunks), &n));
    CHECK(n == 1 && chunks[0].len == sizeof(value));
    memcpy(&value, chunks[0].data, sizeof(value));
    sa2a_batch_release(batch);
    CHECK(!side->completion_event);
    CHECK_EQ(value, side->n_received++);
}

WORLD_TEST(pingpong, each_side_receives_0_to_99_before_it_completes, .n_ranks = 2)
{
    CHECK_HAS(sa2a_comm_transport_detail(self->comm), "on the DPA");
    rings = sa2a_verbs_of(self->comm->net.wide)->card->rings;
    the_double.on_line_written = watch_events;

    int peer = 1 - self->rank;
    side_t *side = (side_t *)self->shared + self->rank;
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .dsts = &peer,
                                     .n_dsts = 1,
                                     .srcs = &peer,
                                     .n_srcs = 1,
                                     .done = set_completion_event,
                                     .user = side};
    sa2a_exchange_t *ex = NULL;
    CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
    for (uint64_t value = 0; value < N_VALUES; value++) {
        if (self->rank == 1)
            receive_value(ex, peer, side);
        CHECK_OK(sa2a_insert(ex, peer, NULL, 0, &value, sizeof(value)));
        CHECK_OK(sa2a_flush(ex));
        if (self->rank == 0)
            receive_value(ex, peer, side);
    }
    CHECK_OK(sa2a_insert_finished(ex));
    AWAIT(side->completion_event);
    CHECK_LE(N_VALUES, the_double.n_transmitted);
    sa2a_exchange_destroy(ex);

    rank_barrier(self);
    rank_close(self);
    CHECK_EQ(the_double.n_objects, 0);
}
