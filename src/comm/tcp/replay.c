#include "comm/tcp/replay.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Asking the socket what it has delivered takes a system call, so a shorter copy is left alone. */
#define TRIM_BYTES (16 * SA2A_KIB)

typedef struct segment {
    sa2a_list_t node;
    size_t len;
    uint8_t bytes[];
} segment_t;

void sa2a_replay_init(sa2a_replay_t *replay)
{
    *replay = (sa2a_replay_t){.start = 0};
    sa2a_list_init(&replay->segments);
}

/* Frees the segments that end by `offset`. */
static void forget(sa2a_replay_t *replay, uint64_t offset)
{
    SA2A_LIST_FOREACH (segment_t, segment, &replay->segments, node) {
        if (replay->start + segment->len > offset)
            return;
        replay->start += segment->len;
        sa2a_list_remove(&segment->node);
        free(segment);
    }
}

void sa2a_replay_clear(sa2a_replay_t *replay)
{
    forget(replay, replay->end);
    replay->start = replay->next = replay->end;
}

void sa2a_replay_keep(sa2a_replay_t *replay, int fd, const struct iovec *parts, size_t len)
{
    assert(sa2a_replay_backlog(replay) == 0);
    replay->end += len;
    replay->next = replay->end;
    int in_socket;
    if (replay->end - replay->start >= TRIM_BYTES && ioctl(fd, SIOCOUTQ, &in_socket) == 0)
        forget(replay, sa2a_excess(replay->end, (size_t)in_socket));

    segment_t *segment = malloc(sizeof(*segment) + len);
    if (segment == NULL) {
        sa2a_replay_clear(replay);
        return;
    }
    for (segment->len = 0; segment->len < len; parts++) {
        size_t part_len = sa2a_min(parts->iov_len, len - segment->len);
        memcpy(segment->bytes + segment->len, parts->iov_base, part_len);
        segment->len += part_len;
    }
    sa2a_list_append(&replay->segments, &segment->node);
}

bool sa2a_replay_rewind(sa2a_replay_t *replay, uint64_t offset)
{
    if (offset < replay->start || offset > replay->end)
        return false;
    forget(replay, offset);
    replay->next = offset;
    return true;
}

ssize_t sa2a_replay_send(sa2a_replay_t *replay, int fd)
{
    uint64_t skipped = replay->next - replay->start;
    SA2A_LIST_FOREACH (segment_t, segment, &replay->segments, node) {
        if (skipped < segment->len) {
            ssize_t sent = send(fd, segment->bytes + skipped, segment->len - skipped, MSG_NOSIGNAL);
            replay->next += sent > 0 ? (size_t)sent : 0;
            return sent;
        }
        skipped -= segment->len;
    }
    return 0;
}
