/* On a stream, a packet is a prefix, a head and a payload. */
#ifndef SA2A_COMM_TCP_PREFIX_H
#define SA2A_COMM_TCP_PREFIX_H

#include "comm/transport.h"

typedef struct sa2a_stream_prefix {
    uint16_t head_len;
    uint16_t wants_receipt; /* 1 if the reader is to send some packet once it has read this one */
    uint32_t payload_len;
    uint64_t receipt; /* the bytes of the opposite stream that the writer has read */
} sa2a_stream_prefix_t;

static_assert(sizeof(sa2a_stream_prefix_t) == sizeof(((sa2a_packet_t *)NULL)->envelope) &&
                  offsetof(sa2a_packet_t, envelope) + sizeof(sa2a_stream_prefix_t) ==
                      offsetof(sa2a_packet_t, head),
              "a prefix and its head are written as one part");

static inline size_t sa2a_stream_len(const sa2a_packet_t *packet)
{
    return sizeof(sa2a_stream_prefix_t) + packet->head_len + packet->payload_len;
}

#endif
