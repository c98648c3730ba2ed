/* Four hosts, one of which loses its network without a word. */
#include "fault/rig/hosts.h"
#include "fault/rig/job.h"

enum { CUT_OFF = 3, N_HOSTS };

#define DEADLINE_MS timing_scale(2000)

/* The library cannot answer for the time that a busy machine keeps it from running. */
#define SCHEDULING_MS timing_scale(500)

static void run_on_hosts(void (*body)(rank_t *self), int deadline_ms)
{
    if (!hosts_wanted())
        skip_test(SKIP_INAPPLICABLE, "needs TEST_HOSTS=1");
    job_run((world_t){
        .n_ranks = N_HOSTS, .body = body, .params.peer_timeout_ms = (uint32_t)deadline_ms});
}

static void cut(rank_t *self)
{
    rank_barrier(self);
    if (self->rank == 0) {
        hosts_cut(CUT_OFF);
        job_mark_fault(self);
    }
    rank_barrier(self);
}

static void lose_an_unknown_host(rank_t *self)
{
    cut(self);

    /* Rank 0 has data stuck on its way there, and the others only listen. */
    load_t stuck = {.n_chunks = 8, .len = MIB};
    int peer = self->rank == CUT_OFF ? 0 : CUT_OFF;
    round_t *round = self->rank == 0 ? job_open_edge(self, 1, 0, peer, stuck)
                                     : job_open_edge(self, 1, peer, self->rank, SOME_CHUNKS);
    round_send(round);
    sa2a_error_t error = job_expect_loss(self, round, peer, DEADLINE_MS + SCHEDULING_MS);
    CHECK_HAS(error.text, "SA2A_PEER_TIMEOUT_MS");

    if (self->rank != CUT_OFF) {
        peers_t rest = PEERS(0, 1, 2);
        round_run(self->comm, (round_spec_t){.dsts = rest, .srcs = rest, .load = SOME_CHUNKS});
    }
}

/* No attempt to connect is answered, or refused. */
Test(cut, a_link_cut_before_connecting_is_a_failure_within_the_deadline)
{
    run_on_hosts(lose_an_unknown_host, DEADLINE_MS);
}

static void lose_a_host(rank_t *self)
{
    round_run(self->comm, round_all_to_all(self->comm, SOME_CHUNKS));
    lose_an_unknown_host(self);
}

Test(cut, a_cut_link_is_a_failure_within_the_deadline)
{
    run_on_hosts(lose_a_host, DEADLINE_MS);
}

static void lose_a_host_briefly(rank_t *self)
{
    round_run(self->comm, round_all_to_all(self->comm, SOME_CHUNKS));
    cut(self);
    round_t *round = round_open(self->comm, round_all_to_all(self->comm, SOME_CHUNKS));
    round_send(round);
    CHECK_STATUS(sa2a_wait(round->ex, 300), SA2A_TIMEOUT);
    rank_barrier(self);
    if (self->rank == 0)
        hosts_mend(CUT_OFF);
    round_complete(round);
}

Test(cut, a_link_mended_in_time_loses_nothing)
{
    run_on_hosts(lose_a_host_briefly, PATIENCE);
}
