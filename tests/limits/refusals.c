/* The kernel refuses something that sharing memory needs, for a moment or for good. */
#include "api/handles.h"
#include "comm/shm/socket.h"
#include "fault/rig/job.h"
#include "fault/rig/sandbox.h"
#include "limits/neighbours.h"
#include "support/counters.h"

#include <stdio.h>
#include <unistd.h>

enum { LIMIT = 128 };

typedef enum refused { CONNECTION, RING, SLAB } refused_t;

static sa2a_comm_t *comms[2];
static int hoard[2];
static char warning[256];

static void note_warning(void *arg, sa2a_log_level_t level, const char *text)
{
    (void)arg;
    if (level == SA2A_LOG_WARN)
        snprintf(warning, sizeof(warning), "%s", text);
}

static void set_limit(rlim_t n_descriptors)
{
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = n_descriptors != 0 ? n_descriptors : limit.rlim_max;
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

/* Leaves more descriptors in flight than the limit then allows this user. */
static void hoard_descriptors(void)
{
    CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, hoard), 0);
    for (int i = 0; i <= LIMIT; i++)
        CHECK_OK(sa2a_socket_send(hoard[0], &(sa2a_shm_message_t){0}, STDERR_FILENO));
    set_limit(LIMIT);
}

static void fill_backlog(sa2a_comm_t *comm)
{
    sa2a_status_t status;
    for (int fd; (status = sa2a_socket_connect(sa2a_context_identity(comm->ctx)->socket_name,
                                               &fd)) == SA2A_OK;)
        close(fd);
    CHECK_EQ(status, SA2A_AGAIN);
}

static void begin_refused(refused_t refused, uint32_t peer_timeout_ms, round_t *rounds[2])
{
    if (geteuid() == 0 && !sandbox_become_nobody())
        skip_test(SKIP_NO_ROOT, "cannot change to a user whom the limit binds");
    set_limit(0);
    neighbours_open((sa2a_comm_params_t){.peer_timeout_ms = peer_timeout_ms, .log = note_warning},
                    2, comms);
    if (refused == SLAB)
        neighbours_exchange(comms, 1, 8);
    if (refused == CONNECTION)
        fill_backlog(comms[1]);
    else
        hoard_descriptors();
    neighbours_begin(comms, 1, MIB, rounds);
}

static void finish_with_all_shared(round_t *rounds[2])
{
    neighbours_finish(rounds);
    for (int rank = 0; rank < 2; rank++) {
        sa2a_peer_counters_t counters = counters_with(comms[rank], !rank);
        CHECK(counters.bytes_shared >= MIB && counters.mappings_refused == 0);
    }
    CHECK_THAT(warning[0] == '\0', "%s", warning);
    neighbours_close(2, comms);
}

static void refuse_for_a_moment(const void *arg)
{
    refused_t refused = *(const refused_t *)arg;
    round_t *rounds[2];
    begin_refused(refused, 0, rounds);
    for (int i = 0; i < 20; i++, timing_sleep_ms(1))
        CHECK(!neighbours_step(rounds[0]) &&
              (refused == CONNECTION || !neighbours_step(rounds[1])));
    set_limit(0);
    finish_with_all_shared(rounds);
}

static void refuse_for_good(const void *arg)
{
    refused_t refused = *(const refused_t *)arg;
    round_t *rounds[2];
    begin_refused(refused, 1000, rounds);
    if (refused == CONNECTION)
        AWAIT(!neighbours_step(rounds[0]) && counters_with(comms[0], 1).mappings_refused > 0);
    else
        neighbours_finish(rounds);
    sa2a_peer_counters_t counters = counters_with(comms[0], 1);
    CHECK(counters.bytes_shared == 0 && counters.mappings_refused > 0);
    CHECK_HAS(warning, "shared with rank");
    for (int i = 0; i < 2 && refused == CONNECTION; i++)
        round_destroy(rounds[i]);
    neighbours_close(2, comms);
}

/* Runs one rank for a while in a process that can open only `room` more descriptors. */
static void step_short_of_descriptors(round_t *round, unsigned room)
{
    int fillers[LIMIT] = {0};
    unsigned n = 0;
    set_limit(LIMIT);
    while ((fillers[n] = dup(STDERR_FILENO)) >= 0)
        n++;
    CHECK_LE(room, n);
    while (room-- > 0 && n > 0)
        close(fillers[--n]);
    for (int i = 0; i < 3; i++, timing_sleep_ms(1))
        neighbours_step(round);
    while (n > 0)
        close(fillers[--n]);
}

/* The ranks take turns, so that each step of connecting and of passing a slab meets the shortage.
 */
static void run_short_of_descriptors(const void *arg)
{
    unsigned variant = *(const unsigned *)arg, short_rank = variant % 2, room = variant / 4;
    bool connected = variant / 2 % 2;
    neighbours_open((sa2a_comm_params_t){.log = note_warning}, 2, comms);
    for (int rank = 0; rank < 2; rank++) {
        sa2a_buffer_t *slab_maker;
        CHECK_OK(sa2a_buffer_alloc(comms[rank], 8 * MIB, &slab_maker));
        sa2a_buffer_release(slab_maker);
    }
    if (connected)
        neighbours_exchange(comms, 1, 8);
    round_t *rounds[2];
    neighbours_begin(comms, 1, MIB, rounds);
    for (int turn = 0; turn < 6; turn++) {
        step_short_of_descriptors(rounds[short_rank], room);
        for (int i = 0; i < 2; i++, timing_sleep_ms(1))
            neighbours_step(rounds[!short_rank]);
    }
    finish_with_all_shared(rounds);
}

Test(refusals, a_process_that_is_short_of_descriptors_for_a_while_still_shares)
{
    for (unsigned variant = 0; variant < 8; variant++)
        job_run_alone(run_short_of_descriptors, &variant);
}

Test(refusals, a_passing_one_is_retried)
{
    for (refused_t refused = CONNECTION; refused <= SLAB; refused++)
        job_run_alone(refuse_for_a_moment, &refused);
}

Test(refusals, a_lasting_one_is_logged_and_counted)
{
    for (refused_t refused = CONNECTION; refused <= SLAB; refused++)
        job_run_alone(refuse_for_good, &refused);
}
