/* sa2a-loopback: rank 0 holds both ends of the exchange, and plays them in turn on one thread.
 * Rank 1 opens a pair too, for the collective steps, and leaves it idle. */
#include "pingpong/carrier.h"
#include "pingpong/end.h"

#include <stdlib.h>

typedef struct state {
    pingpong_end_t own, partner;
    tally_t partner_tally;
    size_t sent_len; /* of the messages that the partner has yet to read */
} state_t;

static void *open_pair(tally_t *tally, size_t len, size_t window)
{
    state_t *state = job_calloc(1, sizeof(*state));
    sa2a_comm_t *comms[2];

    (void)len;
    (void)window;
    library_open_loopback(tally->options->memory.kind, 2, comms);
    state->partner_tally = (tally_t){.options = tally->options, .peer = job_rank()};
    end_open_in_place(&state->own, tally, comms[job_rank()]);
    end_open_in_place(&state->partner, &state->partner_tally, comms[tally->peer]);
    return state;
}

static void send_to_partner(void *opaque, size_t count, size_t len)
{
    state_t *state = opaque;

    state->sent_len = len;
    if (job_rank() == 0)
        end_send(&state->own, count, len);
}

static void await_partner(void *opaque, size_t count, size_t len)
{
    state_t *state = opaque;

    if (job_rank() != 0)
        return;
    end_receive(&state->partner, state->own.tally->n_sent - state->partner_tally.n_received,
                state->sent_len);
    end_send(&state->partner, count, len);
    end_receive(&state->own, count, len);
}

/* A step leaves nothing in flight. */
static void pause_pair(void *state)
{
    (void)state;
}

static traffic_t close_pair(void *opaque)
{
    state_t *state = opaque;

    end_finish(&state->own);
    end_finish(&state->partner);
    end_drain(&state->own);
    end_drain(&state->partner);
    if (state->partner_tally.fault.text[0] != '\0')
        state->own.tally->fault = state->partner_tally.fault;

    traffic_t traffic = traffic_survey(state->own.comm);
    end_close(&state->own);
    end_close(&state->partner);
    free(state);
    return traffic;
}

const carrier_t carrier_sa2a_loopback = {.name = "sa2a-loopback",
                                         .open = open_pair,
                                         .send = send_to_partner,
                                         .receive = await_partner,
                                         .pause = pause_pair,
                                         .close = close_pair};
