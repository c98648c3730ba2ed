/* Many processes of an ordinary user, at the usual limit on descriptors, all send to each other. */
#include "fault/rig/job.h"
#include "fault/rig/sandbox.h"
#include "support/counters.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N_RANKS = 128, LIMIT = 1024, LEN = 4096, ADDRESS_MAX = 1024 };

static struct {
    pthread_barrier_t barrier;
    size_t lens[N_RANKS];
    char addresses[N_RANKS][ADDRESS_MAX];
} * meeting;

static sa2a_comm_t *join(int rank)
{
    sa2a_comm_params_t params = {sizeof(params), .bootstrap = SA2A_BOOTSTRAP_MANUAL, .rank = rank,
                                 .n_ranks = N_RANKS, .spin_us = 1};
    sa2a_comm_t *comm;
    const void *address;
    CHECK_OK(sa2a_comm_create(&params, &comm));
    CHECK_OK(sa2a_comm_address(comm, &address, &meeting->lens[rank]));
    CHECK_LE(meeting->lens[rank], ADDRESS_MAX);
    memcpy(meeting->addresses[rank], address, meeting->lens[rank]);
    pthread_barrier_wait(&meeting->barrier);
    for (int peer = 0; peer < N_RANKS; peer++)
        CHECK_OK(sa2a_comm_set_peer(comm, peer, meeting->addresses[peer], meeting->lens[peer]));
    return comm;
}

static void run_rank(int rank)
{
    sa2a_comm_t *comm = join(rank);
    int peers[N_RANKS - 1];
    for (int i = 0; i < N_RANKS - 1; i++)
        peers[i] = (rank + 1 + i) % N_RANKS;
    sa2a_exchange_params_t params = {sizeof(params), .dsts = peers, .n_dsts = COUNT_OF(peers),
                                     .srcs = peers, .n_srcs = COUNT_OF(peers)};
    sa2a_exchange_t *ex;
    static const char chunk[LEN];
    CHECK_OK(sa2a_exchange_create(comm, &params, &ex));
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        CHECK_OK(sa2a_insert(ex, peers[i], NULL, 0, chunk, LEN));
    CHECK_OK(sa2a_insert_finished(ex));
    CHECK_OK(sa2a_wait(ex, 4 * PATIENCE));

    sa2a_peer_counters_t all = counters_with(comm, SA2A_ANY_PEER);
    CHECK_EQ(all.chunks_received, COUNT_OF(peers));
    CHECK_LE(COUNT_OF(peers) * LEN, all.bytes_shared);
    CHECK_EQ(all.mappings_refused + all.bytes_transport, 0);
    sa2a_exchange_destroy(ex);
    pthread_barrier_wait(&meeting->barrier);
    CHECK_OK(sa2a_comm_close(comm, PATIENCE));
}

static void run_ranks(const void *unused)
{
    (void)unused;
#ifdef TEST_SANITIZED
    skip_test(SKIP_INAPPLICABLE, "so many sanitized processes take too long");
#endif
    if (geteuid() == 0 && !sandbox_become_nobody())
        skip_test(SKIP_NO_ROOT, "cannot change to a user whom the limit binds");
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}), 0);
    meeting =
        mmap(NULL, sizeof(*meeting), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(meeting != MAP_FAILED);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&meeting->barrier, &shared, N_RANKS);

    for (int rank = 0; rank < N_RANKS; rank++) {
        pid_t pid = fork();
        CHECK(pid >= 0);
        if (pid == 0) {
            CHECK_EQ(prctl(PR_SET_PDEATHSIG, SIGKILL), 0);
            run_rank(rank);
            _exit(EXIT_SUCCESS);
        }
    }
    for (int i = 0, status; i < N_RANKS; i++)
        CHECK(wait(&status) > 0 && status == 0);
}

Test(dense, all_128_ranks_of_an_ordinary_user_share_memory_at_1024_descriptors)
{
    job_run_alone(run_ranks, NULL);
}
