#include "exchange/methods/collective.h"

#include "exchange/packed.h"

#include <stdlib.h>

static void side_init(side_t *side, size_t n_slots)
{
    side->n_slots = n_slots;
    side->counts = job_calloc(n_slots, sizeof(*side->counts));
    side->offsets = job_calloc(n_slots, sizeof(*side->offsets));
}

void collective_lay_out(side_t *side)
{
    int n_words = 0;

    for (size_t slot = 0; slot < side->n_slots; slot++) {
        side->offsets[slot] = n_words;
        n_words += side->counts[slot];
    }
    buffer_reserve(&side->buffer, packed_bytes(n_words));
}

static char *side_message(const side_t *side, size_t slot)
{
    return side->buffer.data + packed_bytes(side->offsets[slot]);
}

static void side_free(side_t *side)
{
    buffer_free(&side->buffer);
    free(side->counts);
    free(side->offsets);
}

static size_t send_slot(const collective_t *state, const edge_list_t *out, size_t edge)
{
    return state->on_graph ? edge : (size_t)out->peers[edge];
}

void collective_init(collective_t *state, const workload_t *work)
{
    const edge_list_t *out = &work->out;
    bool on_graph = state->on_graph;

    side_init(&state->send, on_graph ? out->count : (size_t)work->n_ranks);
    side_init(&state->receive, on_graph ? work->in.count : (size_t)work->n_ranks);
    for (size_t i = 0; i < out->count; i++)
        state->send.counts[send_slot(state, out, i)] = packed_words(out->edges[i].packed_bytes);
    collective_lay_out(&state->send);
}

void collective_run(void *opaque, round_t *round)
{
    collective_t *state = opaque;
    const workload_t *work = round->work;
    const side_t *receive = &state->receive;

    for (size_t i = 0; i < work->out.count; i++)
        packed_write(round, &work->out.edges[i],
                     side_message(&state->send, send_slot(state, &work->out, i)));
    state->exchange(state);
    for (size_t slot = 0; slot < receive->n_slots; slot++) {
        if (receive->counts[slot] > 0)
            packed_read(round, state->on_graph ? work->in.peers[slot] : (int)slot,
                        side_message(receive, slot), packed_bytes(receive->counts[slot]));
    }
}

void collective_close(void *opaque)
{
    collective_t *state = opaque;

    MPI_Comm_free(&state->comm);
    side_free(&state->send);
    side_free(&state->receive);
    free(state);
}
