/* A block is a counted reference to bytes in the pool, in a peer's slab or in the user's memory.
 * The engine's lock guards the count. */
#ifndef SA2A_MEMORY_BLOCK_H
#define SA2A_MEMORY_BLOCK_H

#include "memory/slab.h"

typedef struct sa2a_block {
    uint8_t *data;
    size_t size;
    sa2a_slab_t *slab; /* set only for bytes in this rank's pool, which can be lent */
    size_t refs;
    void (*release)(struct sa2a_block *block);
    sa2a_memory_kind_t memory;
    int device;
    size_t unwritten; /* bytes at its end that a stream has yet to fill, or SA2A_SPOILED */
} sa2a_block_t;

#define SA2A_SPOILED SIZE_MAX

static inline sa2a_block_t *sa2a_block_ref(sa2a_block_t *block)
{
    if (block != NULL)
        block->refs++;
    return block;
}

static inline void sa2a_block_unref(sa2a_block_t *block)
{
    if (block != NULL && --block->refs == 0)
        block->release(block);
}

#endif
