/* The parts of a block that outlive the rest of it, as retained chunks outlive their frame.
 *
 * A part is a block of its own, so whatever holds or lends it is charged for it alone. Once the set
 * is closed, the gaps between the parts are cut out of the whole block, and more as parts go. */
#ifndef SA2A_MEMORY_PARTS_H
#define SA2A_MEMORY_PARTS_H

#include "memory/slab.h"
#include "util/cache.h"

/* A gap is not worth cutting out until that frees this much. */
#define SA2A_SMALLEST_CUT (4 * SA2A_KIB)

typedef void (*sa2a_cut_fn)(sa2a_block_t *block, const uint8_t *data, size_t len);

/* These start zeroed. */
typedef struct sa2a_part_caches {
    sa2a_cache_t sets, parts;
} sa2a_part_caches_t;

typedef struct sa2a_parts sa2a_parts_t;

/* Makes an open, empty set, which takes a reference to `whole`. Returns NULL if there is no memory.
 * Unless `noted_p` is NULL, it points to the set for as long as that lasts. */
sa2a_parts_t *sa2a_parts_create(sa2a_part_caches_t *caches, sa2a_block_t *whole, sa2a_cut_fn cut,
                                sa2a_parts_t **noted_p);

/* Returns a reference to a block that keeps a range of the whole. It is the whole itself if there
 * is no memory for a part. */
sa2a_block_t *sa2a_parts_add(sa2a_parts_t *parts, uint8_t *data, size_t len);

/* Says that no more will be added. The set is freed with its last part. */
void sa2a_parts_close(sa2a_parts_t *parts);

/* Says whether the parts are all that is still needed of the whole. */
bool sa2a_parts_are_all(const sa2a_parts_t *parts);

/* Iterates from NULL to NULL over the parts. */
const sa2a_block_t *sa2a_parts_next(const sa2a_parts_t *parts, const sa2a_block_t *previous);

/* Returns the block that `block` is a part of, or else `block` itself. */
sa2a_block_t *sa2a_block_whole(sa2a_block_t *block);

#endif
