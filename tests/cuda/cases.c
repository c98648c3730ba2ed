#include "cuda/cases.h"

#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N_RANKS = 2 };

/* How the ranks find each other for a case. Barriers order its uses. */
typedef struct meeting {
    sa2a_comm_t *comms[N_RANKS];
    size_t lens[N_RANKS];
    unsigned char addresses[N_RANKS][2000];
} meeting_t;

_Static_assert(sizeof(meeting_t) <= WORLD_SHARED_BYTES, "it is kept in the shared bytes");

static gpu_case_t *first;
static gpu_case_t **end = &first;

void gpu_case_add(gpu_case_t *entry)
{
    *end = entry;
    end = &entry->next;
}

static void join_thread(rank_t *self, const sa2a_comm_params_t *params)
{
    meeting_t *meeting = self->shared;
    if (self->rank == 0)
        CHECK_OK(sa2a_comm_create_loopback(params, N_RANKS, meeting->comms));
    rank_barrier_idle(self);
    self->comm = meeting->comms[self->rank];
}

static void join_process(rank_t *self, sa2a_comm_params_t *params)
{
    meeting_t *meeting = self->shared;
    const void *address;
    params->bootstrap = SA2A_BOOTSTRAP_MANUAL;
    params->rank = self->rank;
    params->n_ranks = N_RANKS;
    CHECK_OK(sa2a_comm_create(params, &self->comm));
    CHECK_OK(sa2a_comm_address(self->comm, &address, &meeting->lens[self->rank]));
    CHECK_LE(meeting->lens[self->rank], sizeof(meeting->addresses[0]));
    memcpy(meeting->addresses[self->rank], address, meeting->lens[self->rank]);

    rank_barrier_idle(self);
    int peer = 1 - self->rank;
    CHECK_OK(sa2a_comm_set_peer(self->comm, peer, meeting->addresses[peer], meeting->lens[peer]));
}

/* `arg` is a rank whose own `arg` is the case's world. */
static void *run_case(void *arg)
{
    rank_t *self = arg;
    const world_t *world = self->arg;
    sa2a_comm_params_t params = world->params;
    params.struct_size = sizeof(params);
    if (world->configure != NULL)
        world->configure(self->rank, &params);
    if (world->n_ranks == 1)
        CHECK_OK(sa2a_comm_create_loopback(&params, 1, &self->comm));
    else if (self->is_process)
        join_process(self, &params);
    else
        join_thread(self, &params);

    world->body(self);
    gpu_test_end(self);
    rank_barrier_idle(self);
    return NULL;
}

static void run_cases(rank_t *self)
{
    const char *wanted = getenv("TEST_CASE");
    int n_run = 0;
    for (const gpu_case_t *entry = first; entry != NULL; entry = entry->next) {
        if (wanted != NULL && fnmatch(wanted, entry->name, FNM_EXTMATCH) != 0)
            continue;
        bool skipped = entry->world.configure != NULL && !self->is_process;
        if (self->rank == 0)
            fprintf(stderr, "case %s%s\n", entry->name, skipped ? " is skipped on loopback" : "");
        if (skipped)
            continue;

        rank_t player = *self;
        player.arg = &entry->world;
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, run_case, &player), 0);
        pthread_join(thread, NULL);
        n_run++;
    }
    CHECK_THAT(n_run > 0, "no case was run");
}

Test(cases, all_in_turn)
{
    /* Streams that share a hardware queue would all stand behind one that a case holds. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    world_run(&(world_t){.n_ranks = N_RANKS, .body = run_cases, .deadline_s = 180});
}
