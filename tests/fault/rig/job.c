#include "fault/rig/job.h"

#include "fault/rig/clock.h"
#include "fault/rig/hosts.h"
#include "support/crew.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The ranks are forked, and so find these as the test left them. */
static void (*own_configure)(int rank, sa2a_comm_params_t *params);
static void (*alone_body)(const void *arg);
static const void *alone_arg;

/* Runs before any test, so that a suite started by hand needs no variable. */
__attribute__((constructor)) static void prefer_processes(void)
{
    setenv("TEST_WORLD", "processes", 0);
}

static void configure_host(int rank, sa2a_comm_params_t *params)
{
    hosts_move_in(rank);
    if (own_configure != NULL)
        own_configure(rank, params);
}

void job_run(world_t world)
{
    world.needs_processes = true;
    if (hosts_wanted()) {
        hosts_make(world.n_ranks);
        own_configure = world.configure;
        world.configure = configure_host;
    }
    world_run(&world);
}

bool job_uses_tcp(void)
{
    const char *transports = getenv("UCX_TLS");
    return hosts_wanted() || transports == NULL || strcmp(transports, "all") != 0;
}

bool job_uses_ucx(const rank_t *self)
{
    return strcmp(sa2a_comm_transport(self->comm), "ucx") == 0;
}

void job_skip_if_wireup_can_abort(const rank_t *self)
{
    if (job_uses_ucx(self) && strstr(sa2a_comm_transport_detail(self->comm), "UCX 1.13.") != NULL)
        skip_test(SKIP_INAPPLICABLE,
                  "UCX 1.13 can abort when a connection breaks during its wireup");
}

static void run_instead_of_joining(int rank, sa2a_comm_params_t *params)
{
    (void)rank, (void)params;
    alone_body(alone_arg);
    _exit(EXIT_SUCCESS); /* a sanitizer's exit handlers need what the body may have given up */
}

void job_run_alone(void (*body)(const void *arg), const void *arg)
{
    alone_body = body;
    alone_arg = arg;
    world_run(&(world_t){.n_ranks = 1, .configure = run_instead_of_joining});
}

round_t *job_open_edge(const rank_t *self, uint64_t op_id, int src, int dst, load_t load)
{
    round_spec_t spec = {.params.op_id = op_id, .load = load};
    if (self->rank == src)
        spec.dsts = PEERS(dst);
    else
        spec.srcs = PEERS(src);
    return round_open(self->comm, spec);
}

round_t *job_open_with(const rank_t *self, uint64_t op_id, int peer, load_t load)
{
    return round_open(self->comm, (round_spec_t){.params.op_id = op_id,
                                                 .dsts = PEERS(peer),
                                                 .srcs = PEERS(peer),
                                                 .load = load});
}

static _Atomic int64_t *fault_us(const rank_t *self)
{
    return (_Atomic int64_t *)self->shared + WORLD_SHARED_BYTES / sizeof(int64_t) - 1;
}

void job_mark_fault(const rank_t *self)
{
    *fault_us(self) = clock_now_us();
}

void job_kill(const rank_t *self, int victim)
{
    job_mark_fault(self);
    rank_kill(victim);
}

static int64_t fuse_us;

static void burn_fuse(void *self, int index)
{
    (void)index;
    usleep((useconds_t)fuse_us);
    job_kill(self, ((const rank_t *)self)->rank);
}

void job_die_after(rank_t *self, int64_t delay_us)
{
    fuse_us = delay_us;
    crew_start(self, 1, burn_fuse, self);
}

void job_check_blame(const sa2a_error_t *error, int peer)
{
    char name[24];
    snprintf(name, sizeof(name), "rank %d", peer);
    CHECK_THAT(error->peer == peer, "rank %d is blamed, not %s: %s", error->peer, name,
               error->text);
    CHECK_HAS(error->text, name);
}

sa2a_error_t job_expect_loss(const rank_t *self, round_t *round, int peer, int limit_ms)
{
    CHECK_STATUS(sa2a_wait(round->ex, PATIENCE), SA2A_ERR_PEER);
    int64_t took_us = clock_now_us() - *fault_us(self);
    sa2a_error_t error = round_expect_failure(round, SA2A_ERR_PEER, peer);
    job_check_blame(&error, peer);
    CHECK_THAT(took_us <= 1000L * limit_ms, "it took %d ms, not %d at most, to learn that %s",
               (int)(took_us / 1000), limit_ms, error.text);
    dprintf(STDOUT_FILENO, "%s/%s: rank %d knew after %.1f ms: %s\n", criterion_current_suite->name,
            criterion_current_test->name, self->rank, (double)took_us / 1000, error.text);
    round_destroy(round);
    return error;
}
