#include "tape.h"

#include "draw.h"

#include <string.h>

/* Chunks start close together, so that the tape stays in the cache. */
#define STARTS (64 * SA2A_KIB)

enum { META_MAX = 700 };

static uint64_t tape[(STARTS + TAPE_CHUNK_MAX) / sizeof(uint64_t)];

void tape_init(void)
{
    uint64_t state = 0;
    for (size_t i = 0; i < SA2A_COUNT_OF(tape); i++)
        tape[i] = draw_next(&state);
}

chunk_t tape_draw(size_t max_len)
{
    chunk_t chunk;
    chunk.meta = (const uint8_t *)tape + draw(STARTS);
    chunk.meta_len = one_in(4) ? draw_scale(META_MAX) : sizeof(uint64_t) * draw(2);
    chunk.data = (const uint8_t *)tape + draw(STARTS);
    chunk.len = one_in(2) ? draw_scale(max_len) : draw(max_len + 1);
    return chunk;
}

bool tape_matches(const chunk_t *chunk, const sa2a_chunk_t *view)
{
    return view->meta_len == chunk->meta_len && view->len == chunk->len &&
           memcmp(view->meta, chunk->meta, chunk->meta_len) == 0 &&
           memcmp(view->data, chunk->data, chunk->len) == 0;
}
