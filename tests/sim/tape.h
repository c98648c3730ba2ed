/* The contents of chunks. Each is a stretch of one long tape of noise, so four numbers say all that
 * its receiver must find, and a chunk that is lost, repeated or overwritten does not match. */
#ifndef SIM_TAPE_H
#define SIM_TAPE_H

#include "util/base.h"

#define TAPE_CHUNK_MAX (3 * SA2A_MIB)

typedef struct chunk {
    const uint8_t *meta;
    size_t meta_len;
    const uint8_t *data;
    size_t len;
} chunk_t;

void tape_init(void);

/* `max_len` is at most TAPE_CHUNK_MAX. */
chunk_t tape_draw(size_t max_len);

bool tape_matches(const chunk_t *chunk, const sa2a_chunk_t *view);

#endif
