/* The copy of a resumable TCP stream, on a socket pair. There, what the other end has not read
 * counts as undelivered. */
#include "comm/tcp/replay.h"
#include "support/pattern.h"

#include <criterion/criterion.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LEN = 3000, N_WRITES = 20, TOTAL = LEN * N_WRITES };

static sa2a_replay_t replay;
static int fds[2];
static uint8_t sent[TOTAL], got[TOTAL];

static void set_up(void)
{
    sa2a_replay_init(&replay);
    pattern_fill(sent, sizeof(sent), 1);
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
}

static void tear_down(void)
{
    sa2a_replay_clear(&replay);
    close(fds[0]);
    close(fds[1]);
}

TestSuite(replay, .init = set_up, .fini = tear_down);

/* The socket takes only a part of what was gathered. */
static void write_one(size_t index)
{
    uint8_t *bytes = sent + index * LEN;
    struct iovec parts[] = {{bytes, 7}, {bytes + 7, LEN}};
    cr_assert_eq(write(fds[0], bytes, LEN), LEN);
    sa2a_replay_keep(&replay, fds[0], parts, LEN);
}

Test(replay, sends_again_from_any_undelivered_byte)
{
    for (size_t i = 0; i < N_WRITES; i++)
        write_one(i);
    cr_assert_eq(read(fds[1], got, TOTAL), TOTAL);
    for (size_t offset = 0; offset < TOTAL; offset += LEN / 2) {
        cr_assert(sa2a_replay_rewind(&replay, offset));
        cr_assert_eq(sa2a_replay_backlog(&replay), TOTAL - offset);
        while (sa2a_replay_backlog(&replay) > 0)
            cr_assert_gt(sa2a_replay_send(&replay, fds[0]), 0);
        cr_assert_eq((size_t)read(fds[1], got, TOTAL), TOTAL - offset);
        cr_assert_arr_eq(got, sent + offset, TOTAL - offset);
    }
}

Test(replay, forgets_what_was_delivered)
{
    for (size_t i = 0; i < N_WRITES; i++) {
        write_one(i);
        cr_assert_eq(read(fds[1], got, LEN), LEN);
        cr_assert_leq(replay.end - replay.start, 16 * SA2A_KIB + LEN);
    }
    cr_assert_not(sa2a_replay_rewind(&replay, 0));
    cr_assert_not(sa2a_replay_rewind(&replay, TOTAL + 1));
    cr_assert(sa2a_replay_rewind(&replay, TOTAL - LEN));
}
