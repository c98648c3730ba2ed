/* Ranks that only send, and then close and exit at once, while their receiver dawdles. */
#include "fault/rig/job.h"

#include <stdlib.h>
#include <unistd.h>

enum { RECEIVER, N_SENDERS = 10 };

static int draw(uint64_t seed, int salt, int bound)
{
    return (int)(pattern_mix(seed, (uint64_t)salt) % (uint64_t)bound);
}

/* From nothing at all, through what rides in one record, to more than a socket holds. */
static void vary(load_t *load, int src, int dst)
{
    uint64_t seed = pattern_seed(src, dst, load->round);
    load->n_chunks = (size_t)draw(seed, 0, 6);
    load->len = (size_t)8 << 3 * draw(seed, 1, 7);
}

static void send_and_leave(rank_t *self, round_spec_t spec)
{
    timing_sleep_ms(draw(spec.load.round, self->rank, 8));
    round_run(self->comm, spec);
    rank_close(self);
    _exit(EXIT_SUCCESS);
}

static void receive_slowly(rank_t *self, round_spec_t spec)
{
    uint64_t seed = spec.load.round;
    timing_sleep_ms(draw(seed, RECEIVER, 20));

    /* Every other time, the exchange is opened only when all of its senders are gone. */
    for (int sender = 1; sender <= N_SENDERS && seed % 2 == 0; sender++)
        rank_await_exit(self, sender);
    round_t *round = round_open(self->comm, spec);
    for (int turn = 0; !round_step(round); turn++)
        timing_sleep_ms(draw(seed, turn, 6));
    round_complete(round);

    for (int sender = 1; sender <= N_SENDERS; sender++)
        rank_await_exit(self, sender);

    /* Time enough to mistake the end of a connection for a death. */
    sa2a_exchange_t *ready = NULL;
    CHECK_STATUS(sa2a_comm_next_ready(self->comm, 5, &ready, &(uint32_t){0}), SA2A_TIMEOUT);
    for (int sender = 1; sender <= N_SENDERS; sender++)
        CHECK_OK(sa2a_comm_peer_status(self->comm, sender, NULL));
}

static void fan_in(rank_t *self)
{
    load_t load = {.round = *(const uint64_t *)self->arg, .way = WAY_MIXED};
    round_spec_t spec = round_fan_in(self->comm, RECEIVER, load);
    spec.tailor = vary;
    if (self->rank == RECEIVER)
        receive_slowly(self, spec);
    else
        send_and_leave(self, spec);
}

static void see_off(uint64_t n_departures)
{
    for (uint64_t seed = 0; seed < n_departures / N_SENDERS; seed++)
        job_run((world_t){.n_ranks = 1 + N_SENDERS, .body = fan_in, .arg = &seed});
}

Test(departure, forty_senders_that_exit_at_once_lose_nothing)
{
    see_off(40);
}

Test(slow, five_hundred_senders_that_exit_at_once_lose_nothing)
{
    see_off(500);
}

JOB_TEST(departure, a_rank_that_has_left_fails_those_that_still_need_it, .n_ranks = 2)
{
    round_run(self->comm, round_ring(self->comm, SOME_CHUNKS));
    rank_barrier(self);
    if (self->rank != RECEIVER) {
        job_mark_fault(self);
        rank_close(self);
        return;
    }
    round_t *round = job_open_edge(self, 0, 1, RECEIVER, SOME_CHUNKS);
    sa2a_error_t error = job_expect_loss(self, round, 1, NOTICE_MS);
    CHECK_HAS(error.text, "closed");
    CHECK_OK(sa2a_comm_peer_status(self->comm, 1, NULL));
}
