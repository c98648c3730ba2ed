/* The races in replacing a connection, each forced by breaking a socket or by playing one end. */
#include "comm/bootstrap/address.h"
#include "comm/tcp/handshake.h"
#include "fault/network/site.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

static void run(void (*body)(rank_t *self))
{
    site_run((site_t){.hosts = ROOMY IPV4, .manual = true, .body = body});
}

/* Resets this rank's one connection, as a kernel does that has given up. */
static void break_the_connection(void)
{
    struct tcp_info info = {0};
    int fd = -1;
    while (info.tcpi_state != TCP_ESTABLISHED) {
        CHECK(++fd < 256);
        getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
    }
    CHECK_EQ(connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)), 0);
}

/* Rank 1 hears the new hello while its old socket still has many turns' worth to read. Rank 0 no
 * longer holds those bytes. */
static void resume_behind_unread_bytes(rank_t *self)
{
    rank_meet(self, 1 - self->rank);
    site_exchange(self);
    round_t *round = job_open_edge(self, 0, 0, 1, (load_t){.n_chunks = 1, .len = 14 * MIB});
    rank_barrier(self);
    if (self->rank == 0) {
        rank_stop(1);
        round_send(round);
        CHECK_STATUS(sa2a_wait(round->ex, timing_scale(100)), SA2A_TIMEOUT);
        break_the_connection();
        CHECK_STATUS(sa2a_wait(round->ex, 20), SA2A_TIMEOUT);
        rank_resume(1);
    }
    round_complete(round);
    site_exchange(self);
}

Test(resuming, what_the_old_socket_holds_is_read_first)
{
    run(resume_behind_unread_bytes);
}

/* ---- Rank 0 speaks the handshake by hand ---- */

static const sa2a_address_t *address_of(int rank)
{
    return rank_address(rank, &(size_t){0});
}

static void receive(int fd, void *message, size_t len)
{
    CHECK_EQ(poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE), 1);
    CHECK_EQ(recv(fd, message, len, MSG_WAITALL), len);
}

/* Says a first hello to rank 1, and returns the verdict. The connection stays open. */
static uint32_t say_hello(void)
{
    sa2a_tcp_hello_t hello = {SA2A_TCP_MAGIC, 0, address_of(0)->incarnation, address_of(1)->secret};
    sa2a_tcp_reply_t reply;
    int fd = site_connect("192.0.2.2", SITE_PORT);
    CHECK(fd >= 0);
    receive(fd, &reply, sizeof(reply));
    CHECK_EQ(send(fd, &hello, sizeof(hello), 0), sizeof(hello));
    receive(fd, &reply, sizeof(reply));
    return reply.verdict;
}

static void deliver_an_old_hello(rank_t *self)
{
    rank_meet(self, 1 - self->rank);
    site_exchange(self);
    if (self->rank == 0)
        CHECK_EQ(say_hello(), SA2A_TCP_CROSSED);
    site_exchange(self);
}

Test(resuming, a_hello_that_comes_late_replaces_nothing)
{
    run(deliver_an_old_hello);
}

/* Rank 1 has said hello when the lower rank's comes, and gives way. A listener may have accepted
 * the first by then, and would take a plain end of it for a death. */
static void cross_hellos(rank_t *self)
{
    int listener = -1;
    if (self->rank == 0) {
        rank_close(self);
        listener = site_listen(SITE_PORT);
    }
    rank_barrier_idle(self);
    if (self->rank == 1) {
        rank_meet(self, 0);
        CHECK_STATUS(sa2a_wait(job_open_with(self, 0, 0, SOME_CHUNKS)->ex, PATIENCE), SA2A_TIMEOUT);
        return;
    }

    sa2a_tcp_address_t own;
    memcpy(&own, sa2a_address_tcp(address_of(0)), sizeof(own));
    sa2a_tcp_reply_t greeting = {SA2A_TCP_MAGIC, SA2A_TCP_ACCEPTED, own.token};
    int fd = accept(listener, NULL, NULL);
    CHECK_EQ(send(fd, &greeting, sizeof(greeting), 0), sizeof(greeting));
    receive(fd, &(sa2a_tcp_hello_t){0}, sizeof(sa2a_tcp_hello_t));

    CHECK_EQ(say_hello(), SA2A_TCP_ACCEPTED);
    CHECK_EQ(recv(fd, &(char){0}, 1, 0), -1);
    CHECK_EQ(errno, ECONNRESET);
    rank_kill(1);
}

Test(resuming, a_hello_that_is_abandoned_ends_in_a_reset)
{
    run(cross_hellos);
}
