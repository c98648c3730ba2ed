/* Slabs: large mappings that the pool divides, and that other processes can map by descriptor. */
#ifndef SA2A_MEMORY_SLAB_H
#define SA2A_MEMORY_SLAB_H

#include "util/list.h"

typedef struct sa2a_slab {
    uint8_t *base;
    size_t size;
    size_t refs;
    int fd; /* -1 unless other processes can map it */
    sa2a_memory_kind_t memory;
    int device; /* the ordinal, for device memory */
    void (*destroy)(struct sa2a_slab *slab);

    /* The rest belongs to the rank that owns the slab. */
    uint32_t id;        /* never reused; see sa2a_slab_id_memory() */
    void *registration; /* the transport's, or NULL */
    struct sa2a_pool *pool;
    sa2a_list_t node;    /* in the pool */
    sa2a_list_t extents; /* by address */
    size_t n_used;
    bool retired;
} sa2a_slab_t;

/* Maps `size` bytes. Where a `shareable` slab is refused, the result is a private one. */
sa2a_status_t sa2a_slab_create(size_t size, bool shareable, sa2a_slab_t **slab_p);

/* Maps another process's slab, read-only. `fd` stays the caller's. */
sa2a_status_t sa2a_slab_import(int fd, size_t size, sa2a_slab_t **slab_p);

static inline void sa2a_slab_unref(sa2a_slab_t *slab)
{
    if (--slab->refs == 0)
        slab->destroy(slab);
}

/* An id tells a peer which way to map the slab. */
enum { SA2A_SLAB_ID_STRIDE = 4 };

static inline sa2a_memory_kind_t sa2a_slab_id_memory(uint32_t id)
{
    return (sa2a_memory_kind_t)(id % SA2A_SLAB_ID_STRIDE);
}

#endif
