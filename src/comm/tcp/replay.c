#include "comm/tcp/replay.h"

void sa2a_replay_init(sa2a_replay_t *replay)
{
    *replay = (sa2a_replay_t){.start = 0};
    sa2a_list_init(&replay->packets);
}

static size_t memory_of(const sa2a_packet_t *packet)
{
    return sizeof(*packet) + packet->held_len;
}

void sa2a_replay_add(sa2a_replay_t *replay, sa2a_packet_t *packet)
{
    sa2a_list_append(&replay->packets, &packet->node);
    replay->end += sa2a_stream_len(packet);
    replay->memory += memory_of(packet);
}

void sa2a_replay_skip(sa2a_replay_t *replay, const sa2a_packet_t *packet)
{
    sa2a_replay_forget(replay, replay->end);
    replay->start = replay->end += sa2a_stream_len(packet);
}

void sa2a_replay_forget(sa2a_replay_t *replay, uint64_t offset)
{
    SA2A_LIST_FOREACH (sa2a_packet_t, packet, &replay->packets, node) {
        if (replay->start + sa2a_stream_len(packet) > offset)
            return;
        replay->start += sa2a_stream_len(packet);
        replay->memory -= memory_of(packet);
        sa2a_list_remove(&packet->node);
        sa2a_packet_release(packet);
    }
}

void sa2a_replay_rewind(sa2a_replay_t *replay, sa2a_list_t *queue)
{
    for (sa2a_packet_t *packet; (packet = SA2A_LIST_LAST(&replay->packets, sa2a_packet_t, node));) {
        sa2a_list_remove(&packet->node);
        sa2a_list_insert_after(queue, &packet->node);
    }
    replay->end = replay->start;
    replay->memory = 0;
}
