/* One rank of two is kept from sharing memory. The same exchange goes through the transport. */
#include "fault/rig/job.h"
#include "fault/rig/sandbox.h"
#include "support/counters.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FREE, RESTRICTED };

static const load_t LARGE = {.n_chunks = 3, .len = MIB};

/* Returns the counters of what this rank sent. */
static sa2a_peer_counters_t exchange_by_copy(rank_t *self)
{
    if (!self->shares)
        skip_test(SKIP_INAPPLICABLE, "needs SA2A_SHARE=1");
    for (int i = 0; i < 2; i++)
        round_run(self->comm, round_ring(self->comm, LARGE));
    sa2a_peer_counters_t counters = counters_with(self->comm, 1 - self->rank);
    if (self->rank == RESTRICTED)
        CHECK(counters.bytes_shared == 0 && counters.bytes_transport >= 6 * MIB);
    return counters;
}

static void deny_memfd(int rank, sa2a_comm_params_t *params)
{
    (void)params;
    if (rank == RESTRICTED)
        sandbox_deny(SYS_memfd_create, ENOSYS);
}

JOB_TEST(fallback, without_memfd, .n_ranks = 2, .configure = deny_memfd)
{
    sa2a_peer_counters_t counters = exchange_by_copy(self);
    CHECK(self->rank == FREE || counters.mappings_refused > 0);
}

JOB_TEST(fallback, with_files_smaller_than_a_slab, .n_ranks = 2)
{
    if (self->rank == RESTRICTED)
        sandbox_limit(RLIMIT_FSIZE, 128 * KIB);
    sa2a_peer_counters_t counters = exchange_by_copy(self);
    CHECK(self->rank == FREE ? counters.bytes_shared > 0 : counters.mappings_refused > 0);
}

/* A slab's descriptor cannot be received now, and the transport may need one in its turn. */
JOB_TEST(fallback, or_an_error_when_descriptors_run_out_in_mid_job, .n_ranks = 2,
         .params.peer_timeout_ms = 2000)
{
    round_run(self->comm, round_ring(self->comm, (load_t){.n_chunks = 1, .len = 8}));
    if (self->rank == RESTRICTED)
        sandbox_limit(RLIMIT_NOFILE, 0);
    rank_barrier(self);

    round_t *round = job_open_edge(self, 0, FREE, RESTRICTED, LARGE);
    if (self->rank == RESTRICTED || flow_send(round_to(round, RESTRICTED), round->ex) == SA2A_OK)
        sa2a_insert_finished(round->ex);
    round->finished = true;
    sa2a_status_t status = sa2a_wait(round->ex, PATIENCE);
    if (status == SA2A_OK) {
        round_complete(round);
    } else {
        CHECK_THAT(status < SA2A_OK, "%s", sa2a_last_error()->text);
        if (self->rank == RESTRICTED)
            CHECK_HAS(sa2a_last_error()->text, strerror(EMFILE));
        round_destroy(round);
    }
}

static void deny_peer_credentials(int rank, sa2a_comm_params_t *params)
{
    (void)params;
    if (rank == RESTRICTED)
        sandbox_deny(SYS_getsockopt, EPERM);
}

JOB_TEST(fallback, without_a_local_socket, .n_ranks = 2, .configure = deny_peer_credentials)
{
    CHECK_EQ(exchange_by_copy(self).bytes_shared, 0);
}

JOB_TEST(fallback, without_files_in_mid_job, .n_ranks = 2, .params.share = SA2A_OFF)
{
    if (job_uses_ucx(self))
        skip_test(SKIP_INAPPLICABLE, "UCX aborts if it cannot read the routing table");
    if (self->rank == RESTRICTED)
        sandbox_deny(SYS_openat, EPERM);
    round_run(self->comm, round_ring(self->comm, LARGE));
    rank_close(self);
    _exit(EXIT_SUCCESS); /* a sanitizer's exit handlers open files */
}
