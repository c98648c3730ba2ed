/* A connection breaks at each step of being made. The ranks take turns, with no progress thread, so
 * that a step is the same in every run. The survivor has a peer for each step. */
#include "fault/rig/job.h"

/* Of two connections made at once, UCX keeps the one to the higher address. */
enum { N_STEPS = 12, SURVIVOR = N_STEPS, PASSES_IN_A_TURN = 2 };

typedef struct scene {
    bool both_send; /* or else only the peers do */
    bool peers_die; /* or else they stall, and the survivor closes without waiting */
} scene_t;

static round_t *begin_round(const rank_t *self, int peer)
{
    const scene_t *scene = self->arg;
    load_t load = {.n_chunks = 1, .len = 64 * KIB};
    int other = self->rank == SURVIVOR ? peer : SURVIVOR;
    round_t *round = scene->both_send ? job_open_with(self, (uint64_t)peer, other, load)
                                      : job_open_edge(self, (uint64_t)peer, peer, SURVIVOR, load);
    round_send_unfinished(round);
    return round;
}

/* A peer takes no part after the step that has its number. */
static void take_turns(rank_t *self)
{
    const scene_t *scene = self->arg;
    for (int step = 0; step < N_STEPS; step++) {
        bool own_turn = step <= self->rank && (step % 2 == 0) == (self->rank == SURVIVOR);
        rank_barrier_idle(self);
        for (int i = 0; own_turn && i < PASSES_IN_A_TURN; i++) {
            CHECK_OK(sa2a_comm_progress(self->comm));
            timing_pause(); /* UCX accepts connections on a thread of its own */
        }
        rank_barrier_idle(self);
        if (step == self->rank && scene->peers_die)
            job_kill(self, self->rank);
    }
    rank_barrier_idle(self);
}

static void play_peer(rank_t *self)
{
    rank_barrier_idle(self);
    round_t *round = begin_round(self, self->rank);
    take_turns(self);
    rank_barrier_idle(self);
    sa2a_status_t status = sa2a_wait(round->ex, PATIENCE);
    CHECK_THAT(status == SA2A_ERR_PEER || status == SA2A_ERR_CANCELLED, "%s",
               sa2a_last_error()->text);
    round_destroy(round);
}

static void play_survivor(rank_t *self)
{
    const scene_t *scene = self->arg;
    round_t *rounds[N_STEPS];
    for (int peer = 0; peer < N_STEPS; peer++)
        rounds[peer] = begin_round(self, peer);
    rank_barrier_idle(self);
    take_turns(self);

    for (int peer = 0; peer < N_STEPS; peer++) {
        if (scene->peers_die)
            job_expect_loss(self, rounds[peer], peer, NOTICE_MS);
        else
            round_destroy(rounds[peer]);
    }
    sa2a_status_t closed = sa2a_comm_close(self->comm, 0);
    CHECK(closed == SA2A_OK || closed == SA2A_TIMEOUT);
    self->comm = NULL;
}

static void play_part(rank_t *self)
{
    job_skip_if_wireup_can_abort(self);
    if (self->rank == SURVIVOR)
        play_survivor(self);
    else
        play_peer(self);
}

static void play(scene_t scene)
{
    job_run((world_t){.n_ranks = N_STEPS + 1,
                      .body = play_part,
                      .arg = &scene,
                      .params.progress = SA2A_PROGRESS_CALLER});
}

Test(handshake, broken_by_the_death_of_the_side_that_began_it)
{
    play((scene_t){.peers_die = true});
}

Test(handshake, broken_by_a_death_when_both_sides_began_it)
{
    play((scene_t){.both_send = true, .peers_die = true});
}

Test(handshake, broken_by_a_close)
{
    play((scene_t){0});
}
