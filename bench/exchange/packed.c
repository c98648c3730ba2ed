#include "exchange/packed.h"

void packed_write(const round_t *round, const edge_t *edge, char *message)
{
    for (uint64_t i = 0; i < edge->n_chunks; i++) {
        packed_header_t header = {edge_chunk_len(edge, i),
                                  edge_chunk_stamp(edge, round->number, i)};

        memcpy(message, &header, sizeof(header));
        round_write(round, message + sizeof(header), header.len, header.meta);
        message += packed_chunk_bytes(header.len);
    }
}

void packed_read(round_t *round, int src, const char *message, size_t len)
{
    packed_header_t header;

    while (len >= sizeof(header)) {
        memcpy(&header, message, sizeof(header));
        if (header.len > len || packed_chunk_bytes(header.len) > len)
            break;
        round_read(round, src, message + offsetof(packed_header_t, meta), sizeof(header.meta),
                   message + sizeof(header), header.len);
        message += packed_chunk_bytes(header.len);
        len -= packed_chunk_bytes(header.len);
    }
    if (len > 0)
        round_fault(round, src, "is cut short");
}
