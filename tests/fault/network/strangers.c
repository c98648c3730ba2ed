/* Programs that are not ranks, at a rank's port and at a rank's address. The third host runs them,
 * and its communicator takes no part. */
#include "fault/network/site.h"
#include "fault/rig/sandbox.h"
#include "support/pattern.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TARGET, PEER, STRANGER, N_HOSTS };

/* The figures of docs/networks.md and docs/wire.md. */
enum { MAX_WAITING = 64 + N_HOSTS, WAIT_MS = 10000, GREETING_BYTES = 32, HELLO_BYTES = 48 };

static void await_input(int fd)
{
    CHECK_EQ(poll(&(struct pollfd){fd, POLLIN, 0}, 1, WAIT_MS + PATIENCE), 1);
}

/* Returns a connection to the target, whose greeting has been read. */
static int call(void)
{
    char greeting[GREETING_BYTES];
    int fd = site_connect("192.0.2.1", SITE_PORT);
    CHECK(fd >= 0);
    await_input(fd);
    CHECK_EQ(recv(fd, greeting, sizeof(greeting), MSG_WAITALL), sizeof(greeting));
    return fd;
}

static void expect_nothing_but_the_end(int fd)
{
    await_input(fd);
    ssize_t got = recv(fd, &(char){0}, 1, 0);
    CHECK(got == 0 || (got < 0 && errno == ECONNRESET));
    close(fd);
}

/* The ranks first meet after `stranger` has run, while what it has left open is still there. */
static void exchange_after(rank_t *self, void (*stranger)(void))
{
    rank_barrier(self);
    if (self->rank == STRANGER)
        stranger();
    rank_barrier(self);

    /* The target dials first, and so needs a descriptor of its own. */
    round_t *round = NULL;
    if (self->rank == TARGET) {
        round = job_open_with(self, 0, PEER, SOME_CHUNKS);
        CHECK_STATUS(sa2a_wait(round->ex, 100), SA2A_TIMEOUT);
    }
    rank_barrier(self);
    if (self->rank == PEER)
        round = job_open_with(self, 0, TARGET, SOME_CHUNKS);
    if (round != NULL)
        round_complete(round);
}

static void run_visited(void (*body)(rank_t *self))
{
    site_run((site_t){.n_hosts = N_HOSTS, .hosts = IPV4, .body = body});
}

static void babble(void)
{
    static const char wrong_secret[HELLO_BYTES] = "sa2t\1";
    char noise[4096];
    pattern_fill(noise, sizeof(noise), 1);
    int fds[] = {call(), call()};
    CHECK(send(fds[0], noise, sizeof(noise), MSG_NOSIGNAL) > 0);
    CHECK(send(fds[1], wrong_secret, sizeof(wrong_secret), MSG_NOSIGNAL) > 0);
    expect_nothing_but_the_end(fds[0]);
    expect_nothing_but_the_end(fds[1]);
}

static void hear_babble(rank_t *self)
{
    exchange_after(self, babble);
}

Test(strangers, that_babble_are_dropped)
{
    run_visited(hear_babble);
}

static void flood(void)
{
    int fds[3 * MAX_WAITING];
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fds[i] = call();
    for (size_t i = 0; i < COUNT_OF(fds) - MAX_WAITING; i++) {
        CHECK_EQ(poll(&(struct pollfd){fds[i], POLLIN, 0}, 1, WAIT_MS / 2), 1);
        expect_nothing_but_the_end(fds[i]);
    }
}

static void be_flooded(rank_t *self)
{
    exchange_after(self, flood);
}

Test(strangers, in_a_flood_are_dropped_beyond_the_stated_count)
{
    run_visited(be_flooded);
}

static void be_flooded_at_the_limit(rank_t *self)
{
    if (self->rank == TARGET)
        sandbox_limit(RLIMIT_NOFILE, 20);
    exchange_after(self, flood);
}

Test(strangers, do_not_take_the_last_descriptors)
{
    run_visited(be_flooded_at_the_limit);
}

static void wait_in_silence(rank_t *self)
{
    if (self->rank != STRANGER) {
        timing_sleep_ms(WAIT_MS);
        return;
    }
    int64_t start_ms = timing_now_ms();
    int silent = call(), hesitant = call();
    CHECK_EQ(send(hesitant, "sa2t", 4, MSG_NOSIGNAL), 4);
    expect_nothing_but_the_end(silent);
    expect_nothing_but_the_end(hesitant);
    CHECK_LE(WAIT_MS - 100, timing_now_ms() - start_ms);
    CHECK_LE(timing_now_ms() - start_ms, WAIT_MS + NOTICE_MS);
}

Test(patience, silent_strangers_are_dropped_after_the_stated_time)
{
    run_visited(wait_in_silence);
}

/* ---- Another program at a peer's address ---- */

static void pose_as_the_peer(rank_t *self)
{
    static const char wrong_token[GREETING_BYTES] = "sa2t\1";
    int listener = site_listen(SITE_PORT);
    rank_barrier(self);
    for (int i = 0; i < 3; i++) {
        await_input(listener);
        int fd = accept(listener, NULL, NULL);
        CHECK(fd >= 0);
        send(fd, wrong_token, sizeof(wrong_token), MSG_NOSIGNAL);
        expect_nothing_but_the_end(fd);
    }
    hosts_script_at_switch(ROUTER_ON);
    close(listener);
}

static void meet_another_program(rank_t *self)
{
    if (self->rank == STRANGER) {
        pose_as_the_peer(self);
        return;
    }
    rank_barrier(self);
    round_complete(job_open_with(self, 0, 1 - self->rank, SOME_CHUNKS));
}

/* The peer's private address is the stranger's too, on the target's own subnet. The route to the
 * true peer opens only after the stranger has been dialled. */
Test(strangers, at_a_peers_address_are_told_nothing)
{
    site_run((site_t){.n_hosts = N_HOSTS,
                      .host = {ROUTED "ip address add 192.0.2.1/24 dev wire",
                               ROUTED DEAD_END "ip address add 192.0.2.2/24 dev dead;"
                                               "echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore",
                               "ip address add 192.0.2.2/24 dev wire"},
                      .at_switch = ROUTER ROUTER_OFF,
                      .variables[STRANGER] = "SA2A_TCP_PORTS=auto",
                      .body = meet_another_program});
}
