/* device-copy: the rate that no copying method can pass. Rank 0 queues a window of copies within
 * the GPU, and waits for them where another method waits for its acknowledgement. */
#include "pingpong/carrier.h"

#include <stdlib.h>

typedef struct state {
    const gpu_t *gpu;
    void *from; /* NULL at rank 1, which leaves the GPU alone */
    void *to;
} state_t;

static void *open_copy(tally_t *tally, size_t len, size_t window)
{
    state_t *state = job_calloc(1, sizeof(*state));

    (void)window;
    state->gpu = tally->options->memory.gpu;
    if (job_rank() == 0) {
        state->from = state->gpu->alloc(len);
        state->to = state->gpu->alloc(len);
        state->gpu->fill(state->from, len, 0);
    }
    return state;
}

static void queue_copies(void *opaque, size_t count, size_t len)
{
    const state_t *state = opaque;

    for (size_t i = 0; state->from != NULL && i < count; i++)
        state->gpu->copy(state->to, state->from, len);
}

static void await_copies(void *opaque)
{
    const state_t *state = opaque;

    state->gpu->wait();
}

static void await_window(void *state, size_t count, size_t len)
{
    (void)count;
    (void)len;
    await_copies(state);
}

static traffic_t close_copy(void *opaque)
{
    state_t *state = opaque;

    state->gpu->free(state->from);
    state->gpu->free(state->to);
    free(state);
    return (traffic_t){0};
}

const carrier_t carrier_device_copy = {.name = "device-copy",
                                       .is_yardstick = true,
                                       .open = open_copy,
                                       .send = queue_copies,
                                       .receive = await_window,
                                       .pause = await_copies,
                                       .close = close_copy};
