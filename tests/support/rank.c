/* What runs inside a rank: joining the job, meeting the others, and faults. */
#include "support/board.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static bool all_have_entered(unsigned barrier)
{
    for (int i = 0; i < board->world->n_ranks; i++) {
        if (board->seats[i].barriers < barrier && !board->seats[i].gone)
            return false;
    }
    return true;
}

static void idle(sa2a_comm_t *to_drive)
{
    if (to_drive != NULL)
        CHECK_OK(sa2a_comm_progress(to_drive));
    timing_pause();
}

/* The world's deadline bounds this wait, and says which ranks never came. */
static void barrier(int rank, sa2a_comm_t *to_drive)
{
    unsigned number = ++board->seats[rank].barriers;
    while (!all_have_entered(number))
        idle(to_drive);
}

void rank_barrier(rank_t *self)
{
    barrier(self->rank, self->comm);
}

void rank_barrier_idle(rank_t *self)
{
    barrier(self->rank, NULL);
}

void rank_await_exit(rank_t *self, int peer)
{
    while (!board->seats[peer].gone)
        idle(self->comm);
}

void rank_close(rank_t *self)
{
    CHECK_OK(sa2a_comm_close(self->comm, PATIENCE));
    self->comm = NULL;
}

/* Returns when every rank's note can be read. */
static void publish_note(rank_t *self, const void *note, size_t len)
{
    board_seat_t *seat = &board->seats[self->rank];
    CHECK_LE(len, sizeof(seat->note));
    memcpy(seat->note, note, len);
    seat->note_len = len;
    rank_barrier_idle(self);
}

int rank_allgather(void *arg, const void *mine, void *all, size_t len)
{
    rank_t *self = arg;
    publish_note(self, mine, len);
    for (int i = 0; i < self->n_ranks; i++) {
        CHECK_EQ(board->seats[i].note_len, len);
        memcpy((char *)all + (size_t)i * len, board->seats[i].note, len);
    }
    rank_barrier_idle(self);
    return 0;
}

const void *rank_address(int peer, size_t *len_p)
{
    *len_p = board->seats[peer].note_len;
    return board->seats[peer].note;
}

void rank_meet(rank_t *self, int peer)
{
    size_t len = 0;
    const void *address = rank_address(peer, &len);
    CHECK_OK(sa2a_comm_set_peer(self->comm, peer, address, len));
}

static void join(rank_t *self, sa2a_comm_params_t *params)
{
    const world_t *world = board->world;
    params->struct_size = sizeof(*params);
    params->bootstrap = world->manual ? SA2A_BOOTSTRAP_MANUAL : SA2A_BOOTSTRAP_ALLGATHER;
    params->rank = self->rank;
    params->n_ranks = self->n_ranks;
    params->allgather = world->manual ? NULL : rank_allgather;
    params->allgather_arg = self;
    if (world->configure != NULL)
        world->configure(self->rank, params);

    CHECK_OK(sa2a_comm_create(params, &self->comm));
    if (world->manual) {
        const void *address = NULL;
        size_t len = 0;
        CHECK_OK(sa2a_comm_address(self->comm, &address, &len));
        publish_note(self, address, len);
    }
}

static bool variable_is(const char *name, const char *value)
{
    const char *text = getenv(name);
    return text != NULL && strcasecmp(text, value) == 0;
}

void rank_live(int rank, sa2a_comm_t *comm)
{
    const world_t *world = board->world;
    sa2a_comm_params_t params = world->params;
    rank_t self = {.rank = rank,
                   .n_ranks = world->n_ranks,
                   .comm = comm,
                   .arg = world->arg,
                   .shared = board->shared,
                   .is_process = comm == NULL};
    /* The DPA comes with the thread, so it will do for a test that asks for that. */
    if (params.progress == SA2A_PROGRESS_THREAD && variable_is("SA2A_PROGRESS", "dpa"))
        params.progress = SA2A_PROGRESS_DPA;
    if (self.is_process)
        join(&self, &params);
    self.shares = params.share != 0
                      ? params.share == SA2A_ON
                      : !variable_is("SA2A_SHARE", "0") && !variable_is("SA2A_SHARE", "off");
    self.has_thread = params.progress != 0 ? params.progress != SA2A_PROGRESS_CALLER
                                           : !variable_is("SA2A_PROGRESS", "caller");

    world->body(&self);
    if (self.comm != NULL) {
        rank_barrier(&self);
        rank_close(&self);
    }
}

static void send_signal(int victim, int number)
{
    board_seat_t *seat = &board->seats[victim];
    CHECK_THAT(seat->pid > 0 && !seat->gone, "rank %d is not a live process", victim);
    CHECK_EQ(kill(seat->pid, number), 0);
}

void rank_kill(int victim)
{
    board->seats[victim].doomed = true;
    send_signal(victim, SIGKILL);
    AWAIT(board->seats[victim].gone);
}

void rank_stop(int victim)
{
    bool is_self = board->seats[victim].pid == getpid();
    send_signal(victim, SIGSTOP);
    AWAIT(is_self || board->seats[victim].stopped);
}

void rank_resume(int victim)
{
    AWAIT(board->seats[victim].stopped);
    board->seats[victim].stopped = false;
    send_signal(victim, SIGCONT);
}
