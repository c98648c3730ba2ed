/* Runs one test body on every rank of a job.
 *
 *     WORLD_TEST(suite, name, .n_ranks = 2)
 *     {
 *         CHECK_EQ(sa2a_comm_rank(self->comm), self->rank);
 *     }
 *
 * The variable TEST_WORLD chooses what a rank is: "loopback" (the default), a thread of the test,
 * or "processes", a forked child. The library takes its settings from the environment, as always.
 *
 * The world keeps its own deadline and leaves no child behind. Do not give a test Criterion's
 * `.timeout`: version 2.4 loses timeouts when they differ between tests. */
#ifndef TEST_WORLD_H
#define TEST_WORLD_H

#include "support/check.h"
#include "support/skip.h"
#include "support/timing.h"

#include <criterion/criterion.h>

enum { WORLD_MAX_RANKS = 16, WORLD_SHARED_BYTES = 4096 };

typedef struct rank {
    int rank;
    int n_ranks;
    sa2a_comm_t *comm;
    const void *arg; /* the world's */
    void *shared;    /* WORLD_SHARED_BYTES, zero at first, that every rank sees */

    /* What the ranks are, and the settings in effect. */
    bool is_process;
    bool shares;
    bool has_thread;
} rank_t;

typedef struct world {
    int n_ranks;
    void (*body)(rank_t *self);
    const void *arg;
    sa2a_comm_params_t params; /* settings only; the rest is filled in */
    int deadline_s;            /* before scaling; 60 by default */

    /* Each of these skips the test on loopback. */
    bool needs_processes;
    bool manual; /* nobody has an address until the body calls rank_meet() */
    void (*configure)(int rank, sa2a_comm_params_t *params); /* runs in the rank, before it joins */
} world_t;

#define WORLD_TEST(suite, name, ...)                                       \
    static void suite##_##name##_body(rank_t *self);                       \
    Test(suite, name)                                                      \
    {                                                                      \
        world_run(&(world_t){.body = suite##_##name##_body, __VA_ARGS__}); \
    }                                                                      \
    static void suite##_##name##_body(rank_t *self)

/* Creates the communicators, runs the body on each rank, holds a barrier and closes them. Fails the
 * test at the first failed check, unplanned death or missed deadline. */
void world_run(const world_t *world);

/* Waits for every rank that is still alive, making progress meanwhile. */
void rank_barrier(rank_t *self);

/* The same with no call to the library. Without a progress thread, this holds peers up. */
void rank_barrier_idle(rank_t *self);

/* The allgather by which processes join. Its argument is the rank. */
int rank_allgather(void *arg, const void *mine, void *all, size_t len);

/* Closes the communicator before the body ends, and checks that it went well. */
void rank_close(rank_t *self);

/* In a manual world: gives the address of `peer`, or sets it on this rank's communicator. */
const void *rank_address(int peer, size_t *len_p);
void rank_meet(rank_t *self, int peer);

/* Faults, for ranks that are processes. A rank may kill or stop itself. Killing another returns
 * once it is dead, and stopping one once it has stopped. */
void rank_kill(int victim);
void rank_stop(int victim);
void rank_resume(int victim);

/* Waits, making progress, until the process of `peer` has ended and has been reaped. */
void rank_await_exit(rank_t *self, int peer);

#endif
