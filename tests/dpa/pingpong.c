/* Two ranks pass the values 0 to 99 back and forth, through the public interface. Each side has a
 * completion event, a sync event that its DPA sets once it has been shown every one of them. */
#include "api/handles.h"
#include "comm/verbs/dpa/dpa.h"
#include "comm/verbs/verbs.h"
#include "dpa/double/device_api.h"
#include "dpa/double/double.h"
#include "support/world.h"

#include <string.h>

enum { N_VALUES = 100, PING = 0, PONG = 1 };

typedef struct side {
    sa2a_exchange_t *ex;
    int peer;
    sa2a_dpa_backend_t *doca;
    struct doca_sync_event *completion_event;
} side_t;

/* ---- On the DPA ---- */

static uint64_t completion_handle;

static uint64_t note_value(uint64_t value)
{
    static bool received[N_VALUES];
    static unsigned n_missing = N_VALUES;
    if (value < N_VALUES && !received[value]) {
        received[value] = true;
        n_missing--;
    }
    if (n_missing == 0)
        doca_dpa_dev_sync_event_update_set(completion_handle, 1);
    return n_missing;
}

/* ---- On the host ---- */

static side_t open_side(rank_t *self)
{
    CHECK_HAS(sa2a_comm_transport_detail(self->comm), "on the DPA");
    side_t side = {.peer = 1 - self->rank,
                   .doca = sa2a_dpa_backend_of(sa2a_verbs_of(self->comm->net->wide)->backend)};
    struct doca_sync_event *event = NULL;
    CHECK(SA2A_DOCA(doca_sync_event_create, &event) &&
          SA2A_DOCA(doca_sync_event_add_publisher_location_dpa, event, side.doca->dpa) &&
          SA2A_DOCA(doca_sync_event_add_subscriber_location_cpu, event, side.doca->device) &&
          SA2A_DOCA(doca_sync_event_start, event) &&
          SA2A_DOCA(doca_sync_event_get_dpa_handle, event, side.doca->dpa, &completion_handle));
    side.completion_event = event;

    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .dsts = &side.peer,
                                     .n_dsts = 1,
                                     .srcs = &side.peer,
                                     .n_srcs = 1};
    CHECK_OK(sa2a_exchange_create(self->comm, &params, &side.ex));
    return side;
}

static bool is_complete(const side_t *side)
{
    uint64_t value = 0;
    CHECK(SA2A_DOCA(doca_sync_event_get, side->completion_event, &value));
    return value != 0;
}

static void send_value(const side_t *side, uint64_t value)
{
    CHECK_OK(sa2a_insert(side->ex, side->peer, NULL, 0, &value, sizeof(value)));
    CHECK_OK(sa2a_flush(side->ex));
}

static void receive_value(const side_t *side)
{
    sa2a_batch_t *batch = NULL;
    sa2a_chunk_t chunks[2];
    size_t n = 0;
    uint64_t value, n_missing;
    CHECK_OK(sa2a_extract(side->ex, side->peer, PATIENCE, &batch));
    CHECK_OK(sa2a_batch_read(batch, chunks, 2, sizeof(*chunks), &n));
    CHECK(n == 1 && chunks[0].len == sizeof(value));
    memcpy(&value, chunks[0].data, sizeof(value));
    sa2a_batch_release(batch);

    CHECK_THAT(!is_complete(side), "the completion event was set before the last value");
    CHECK(
        SA2A_DOCA(doca_dpa_rpc, side->doca->dpa, (doca_dpa_func_t *)note_value, &n_missing, value));
}

/* Sends the neighbour of `left_out` in its place, if that is one of the values. Returns whether
 * this side's completion event is set at the end. */
static bool play(rank_t *self, uint64_t left_out)
{
    side_t side = open_side(self);
    for (uint64_t value = 0; value < N_VALUES; value++) {
        if (self->rank == PONG)
            receive_value(&side);
        send_value(&side, value == left_out ? value ^ 1 : value);
        if (self->rank == PING)
            receive_value(&side);
    }
    CHECK_OK(sa2a_insert_finished(side.ex));
    CHECK_OK(sa2a_wait(side.ex, PATIENCE));
    CHECK_LE(N_VALUES, the_double.n_transmitted);
    bool complete = is_complete(&side);

    sa2a_exchange_destroy(side.ex);
    CHECK(SA2A_DOCA(doca_sync_event_destroy, side.completion_event));
    rank_barrier(self);
    rank_close(self);
    CHECK_EQ(the_double.n_objects, 0);
    return complete;
}

WORLD_TEST(pingpong, each_side_receives_0_to_99_before_it_sets_its_completion_event, .n_ranks = 2)
{
    CHECK(play(self, N_VALUES));
}

typedef struct omission {
    int rank;
    uint64_t value;
} omission_t;

static void leave_one_out(rank_t *self)
{
    const omission_t *omission = self->arg;
    bool omits = self->rank == omission->rank;
    CHECK_EQ(play(self, omits ? omission->value : N_VALUES), omits);
}

Test(pingpong, a_side_that_misses_a_value_never_sets_its_completion_event)
{
    static const omission_t omissions[] = {{PING, 0}, {PONG, 42}, {PING, 99}};
    for (size_t i = 0; i < COUNT_OF(omissions); i++)
        world_run(&(world_t){.n_ranks = 2, .body = leave_one_out, .arg = &omissions[i]});
}
