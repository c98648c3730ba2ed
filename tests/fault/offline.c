/* Which transports UCX is given: its shared memory only by request, or for want of a network. */
#include "fault/rig/job.h"
#include "fault/rig/sandbox.h"
#include "support/counters.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#define COPYING_PAIR .n_ranks = 2, .params.share = SA2A_OFF

static bool has_mapped(const char *name)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps != NULL);
    bool found = false;
    for (char line[512]; !found && fgets(line, sizeof(line), maps) != NULL;)
        found = strstr(line, name) != NULL;
    fclose(maps);
    return found;
}

/* Returns whether UCX has shared memory. */
static bool exchange(rank_t *self)
{
    round_run(self->comm, round_ring(self->comm, (load_t){.n_chunks = 3, .len = MIB}));
    CHECK(counters_with(self->comm, 1 - self->rank).bytes_transport >= 3 * MIB);
    return has_mapped("/SYSV") || has_mapped("/ucx_shm_posix");
}

static void choose_nothing(int rank, sa2a_comm_params_t *params)
{
    (void)rank, (void)params;
    CHECK_EQ(unsetenv("UCX_TLS"), 0);
}

JOB_TEST(offline, is_not_assumed_with_only_a_loopback_device, COPYING_PAIR,
         .configure = choose_nothing)
{
    CHECK(!exchange(self));
}

static void choose_all(int rank, sa2a_comm_params_t *params)
{
    (void)rank, (void)params;
    CHECK_EQ(setenv("UCX_TLS", "all", 1), 0);
}

JOB_TEST(offline, is_not_needed_to_choose_shared_memory, COPYING_PAIR, .configure = choose_all)
{
    CHECK(exchange(self));
}

static void choose_in_a_file(int rank, sa2a_comm_params_t *params)
{
    choose_nothing(rank, params);
    CHECK_EQ(setenv("UCX_CONFIG_DIR", TEST_UCX_CONFIG_DIR, 1), 0);
}

JOB_TEST(offline, is_not_needed_to_choose_it_in_a_file, COPYING_PAIR, .configure = choose_in_a_file)
{
    CHECK(exchange(self));
}

static void hide_devices(int rank, sa2a_comm_params_t *params)
{
    choose_nothing(rank, params);
    CHECK_EQ(setenv("UCX_NET_DEVICES", "nonesuch", 1), 0);
}

JOB_TEST(offline, without_a_device_uses_shared_memory, COPYING_PAIR, .configure = hide_devices)
{
    CHECK(exchange(self));
}

static void deny_sockets(int rank, sa2a_comm_params_t *params)
{
    choose_nothing(rank, params);
    sandbox_deny_network();
}

JOB_TEST(offline, without_network_sockets_uses_shared_memory, COPYING_PAIR,
         .configure = deny_sockets)
{
    CHECK(exchange(self));
}

static void limit_files(int rank, sa2a_comm_params_t *params)
{
    hide_devices(rank, params);
    sandbox_limit(RLIMIT_FSIZE, 100 * KIB);
}

JOB_TEST(offline, under_a_file_size_limit_uses_no_file, COPYING_PAIR, .configure = limit_files)
{
    CHECK(exchange(self));
    CHECK(!has_mapped("/ucx_shm_posix"));
}

JOB_TEST(offline, a_choice_of_files_under_such_a_limit_is_an_error, .n_ranks = 1)
{
    sa2a_comm_params_t params = {
        .struct_size = sizeof(params), .bootstrap = SA2A_BOOTSTRAP_MANUAL, .n_ranks = 2};
    sa2a_comm_t *comm = NULL;
    choose_all(self->rank, &params);
    sandbox_limit(RLIMIT_FSIZE, 100 * KIB);
    CHECK_STATUS(sa2a_comm_create(&params, &comm), SA2A_ERR_SYSTEM);
    CHECK_HAS(sa2a_last_error()->text, "file size limit");
}

static void deny_segments(int rank, sa2a_comm_params_t *params)
{
    limit_files(rank, params);
    sandbox_deny(SYS_shmget, EPERM);
}

JOB_TEST(offline, with_no_transport_at_all_still_shares, .n_ranks = 2, .params.share = SA2A_ON,
         .configure = deny_segments)
{
    round_run(self->comm, round_ring(self->comm, (load_t){.n_chunks = 1, .len = 8}));
}
