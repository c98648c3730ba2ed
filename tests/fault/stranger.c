/* A process that is not a rank calls at the local socket of one, in mid-exchange. The socket's name
 * is public on the host, so only the secret in the address and the user id keep it out. */
#include "comm/shm/socket.h"
#include "fault/rig/job.h"
#include "fault/rig/sandbox.h"
#include "support/counters.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* The third rank lends its process to the caller, and its communicator takes no part. */
enum { HOST, PEER, CALLER, N_RANKS };

static sa2a_address_t address_of(int rank)
{
    size_t len = 0;
    sa2a_address_t address;
    memcpy(&address, rank_address(rank, &len), sizeof(address));
    return address;
}

/* A connect request that is right in every way, for a rank that has not connected. */
static sa2a_shm_message_t true_request(void)
{
    return (sa2a_shm_message_t){.kind = SA2A_SHM_CONNECT,
                                .shares = true,
                                .number = CALLER,
                                .incarnation = address_of(CALLER).incarnation,
                                .secret = address_of(HOST).secret};
}

static int call(const void *bytes, size_t len)
{
    int fd = -1;
    CHECK_OK(sa2a_socket_connect(address_of(HOST).socket_name, &fd));
    if (len > 0)
        send(fd, bytes, len, MSG_NOSIGNAL); /* the host may have hung up already */
    return fd;
}

/* Reads until the host hangs up, and returns whether it gave a welcome or a descriptor first. */
static bool is_given_anything(int fd)
{
    sa2a_status_t status = SA2A_AGAIN;
    bool given = false;
    while (status != SA2A_END && !given) {
        CHECK_EQ(poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE), 1);
        sa2a_shm_message_t note;
        int passed = -1;
        status = sa2a_socket_receive(fd, &note, &passed);
        given = passed >= 0 || (status == SA2A_OK && note.kind == SA2A_SHM_ACCEPT);
        if (passed >= 0)
            close(passed);
    }
    close(fd);
    return given;
}

static void visit(rank_t *self, void (*caller)(void))
{
    if (self->rank == CALLER) {
        rank_barrier(self);
        caller();
        rank_barrier_idle(self);
        return;
    }

    rank_meet(self, 1 - self->rank);
    rank_meet(self, CALLER);
    round_t *round = job_open_with(self, 0, 1 - self->rank, SOME_CHUNKS);
    round_send_unfinished(round);
    round_take_chunks(round, 1 - self->rank);
    rank_barrier(self);
    rank_barrier(self);
    round_complete(round);
    CHECK(counters_with(self->comm, 1 - self->rank).bytes_shared > 0);
}

static void call_without_the_secret(void)
{
    int silent = call(NULL, 0);
    sa2a_shm_message_t notes[] = {true_request(), true_request(), true_request()};
    notes[0].secret = (sa2a_secret_t){0};
    notes[1].secret.words[1] ^= 1;
    notes[2].kind = SA2A_SHM_SLAB;
    for (size_t i = 0; i < COUNT_OF(notes); i++)
        CHECK(!is_given_anything(call(&notes[i], sizeof(notes[i]))));
    CHECK(!is_given_anything(call("hello", 5)));

    CHECK_EQ(shutdown(silent, SHUT_WR), 0);
    CHECK(!is_given_anything(silent));
}

JOB_TEST(stranger, without_the_secret_gets_nothing, .n_ranks = N_RANKS, .manual = true)
{
    visit(self, call_without_the_secret);
}

static void call_as_another_user(void)
{
    if (!sandbox_become_nobody())
        skip_test(SKIP_NO_ROOT, "cannot change to another user");
    sa2a_shm_message_t request = true_request();
    CHECK(!is_given_anything(call(&request, sizeof(request))));
}

JOB_TEST(stranger, of_another_user_gets_nothing_even_with_it, .n_ranks = N_RANKS, .manual = true)
{
    visit(self, call_as_another_user);
}

static void call_with_the_secret(void)
{
    sa2a_shm_message_t request = true_request();
    CHECK(is_given_anything(call(&request, sizeof(request))));
}

/* Shows that the calls above are turned away for the one thing that is wrong with each. */
JOB_TEST(stranger, with_the_secret_is_a_rank, .n_ranks = N_RANKS, .manual = true)
{
    visit(self, call_with_the_secret);
}
