/* Ranks that start processes of their own. */
#include "fault/rig/descriptors.h"
#include "fault/rig/hosts.h"
#include "fault/rig/job.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SURVIVOR, PARENT };

static void fork_and_reap(void)
{
    pid_t pid = fork();
    CHECK(pid >= 0);
#ifdef TEST_SANITIZED
    if (pid == 0)
        _exit(
            EXIT_SUCCESS); /* what only the parent's other threads point to would count as leaked */
#endif
    if (pid == 0)
        exit(EXIT_SUCCESS); /* runs the destructors of every library */
    int status = -1;
    CHECK(waitpid(pid, &status, 0) == pid && status == 0);
}

JOB_TEST(forks, fork_and_system_in_mid_exchange_leave_the_parent_intact, .n_ranks = 2)
{
    load_t load = {.n_chunks = 4, .len = 2 * MIB, .way = WAY_MIXED};
    round_t *round = round_open(self->comm, round_ring(self->comm, load));
    for (size_t i = 0; i < load.n_chunks; i++) {
        CHECK_OK(flow_send_one(round_to(round, 1 - self->rank), round->ex));
        CHECK_OK(sa2a_comm_progress(self->comm));
        fork_and_reap();
        CHECK_EQ(system("true"), 0); /* NOLINT(cert-env33-c): that call is what is tested */
    }
    round_complete(round);
    round_run(self->comm, round_ring(self->comm, SOME_CHUNKS));
}

static int n_inheritable_at_first;

static void count_inheritable(int rank, sa2a_comm_params_t *params)
{
    (void)rank, (void)params;
    n_inheritable_at_first = descriptors_count().n_inheritable;
}

JOB_TEST(forks, no_descriptor_survives_exec, .n_ranks = 2, .configure = count_inheritable)
{
    if (job_uses_ucx(self))
        skip_test(SKIP_INAPPLICABLE, "UCX opens its descriptors without close-on-exec");
    CHECK_OK(sa2a_comm_fd(self->comm, &(int){0}));
    round_run(self->comm, round_ring(self->comm, SOME_CHUNKS));
    descriptors_t now = descriptors_count();
    CHECK_THAT(now.n_inheritable == n_inheritable_at_first, "%d would survive, not %d:%s",
               now.n_inheritable, n_inheritable_at_first, now.inheritable);
}

/* ---- A child that does not exec holds its parent's sockets open ---- */

static void leave_a_child(const rank_t *self)
{
    const atomic_bool *dismissed = self->shared;
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid > 0)
        return;
    for (int64_t end_ms = timing_now_ms() + PATIENCE / 2; !*dismissed && timing_now_ms() < end_ms;)
        timing_sleep_ms(5);
    _exit(EXIT_SUCCESS);
}

typedef struct ending {
    bool connects_first;
    bool closes; /* in place of dying */
} ending_t;

/* Between hosts, a socket that stays open leaves it to the heartbeats. */
#define HEARTBEAT_MS timing_scale(1500)

static void be_outlived(rank_t *self)
{
    const ending_t *ending = self->arg;
    if (ending->connects_first)
        round_run(self->comm, round_ring(self->comm, SOME_CHUNKS));
    rank_barrier(self);
    if (self->rank == PARENT) {
        leave_a_child(self);
        if (!ending->closes)
            job_kill(self, PARENT);
        job_mark_fault(self);
        rank_close(self);
    }
    rank_barrier(self);

    if (self->rank == SURVIVOR) {
        round_t *round = job_open_with(self, 0, PARENT, SOME_CHUNKS);
        job_expect_loss(self, round, PARENT, NOTICE_MS + (hosts_wanted() ? HEARTBEAT_MS : 0));
        rank_close(self);
        *(atomic_bool *)self->shared = true;
    }
    rank_barrier(self);
}

static void run_outlived(ending_t ending)
{
    job_run((world_t){.n_ranks = 2,
                      .body = be_outlived,
                      .arg = &ending,
                      .params.peer_timeout_ms = hosts_wanted() ? (uint32_t)HEARTBEAT_MS : 0});
}

Test(forks, a_child_does_not_hide_its_parents_death)
{
    run_outlived((ending_t){.connects_first = true});
}

Test(forks, a_child_does_not_hide_a_death_before_connecting)
{
    run_outlived((ending_t){0});
}

Test(forks, a_child_does_not_hide_a_close_before_connecting)
{
    run_outlived((ending_t){.closes = true});
}
