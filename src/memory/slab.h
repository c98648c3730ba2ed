/* A slab is a large mapping that the pool divides into blocks. Other processes can map it. */
#ifndef SA2A_MEMORY_SLAB_H
#define SA2A_MEMORY_SLAB_H

#include "util/container.h"

typedef struct sa2a_slab {
    uint8_t *base;
    size_t size;
    size_t refs;
    int fd; /* -1 unless other processes can map it */
    sa2a_memory_kind_t memory;
    int device; /* the ordinal, for device memory */
    void (*destroy)(struct sa2a_slab *slab);

    /* Only the rank that owns the slab uses the remaining fields. */
    uint32_t id;        /* never reused; see sa2a_slab_id_memory() */
    void *registration; /* the transport's, or NULL */
    struct sa2a_pool *pool;
    sa2a_list_t node;    /* in the pool */
    sa2a_list_t extents; /* by address */
    size_t n_used;
    bool retired;
} sa2a_slab_t;

/* Maps `size` bytes. If the system refuses a `shareable` slab, the result is a private one. */
sa2a_status_t sa2a_slab_create(size_t size, bool shareable, sa2a_slab_t **slab_p);

/* Maps another process's slab, read-only. The caller still owns `fd`. */
sa2a_status_t sa2a_slab_import(int fd, size_t size, sa2a_slab_t **slab_p);

static inline void sa2a_slab_unref(sa2a_slab_t *slab)
{
    if (--slab->refs == 0)
        slab->destroy(slab);
}

/* An id encodes the kind of memory, which tells a peer how to map the slab. */
enum { SA2A_SLAB_ID_STRIDE = 4 };

static inline sa2a_memory_kind_t sa2a_slab_id_memory(uint32_t id)
{
    return (sa2a_memory_kind_t)(id % SA2A_SLAB_ID_STRIDE);
}

/* A block is a counted reference to bytes in the pool, in a peer's slab or in user memory. */
typedef struct sa2a_block {
    uint8_t *data;
    size_t size;
    sa2a_slab_t *slab; /* set only for bytes in this rank's pool, which can be lent */
    size_t refs;       /* guarded by the engine's lock */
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

typedef enum sa2a_access { SA2A_OTHERS_READ, SA2A_OTHERS_WRITE } sa2a_access_t;

/* Makes a zeroed anonymous file and maps it for writing. It has no name, so nothing outlives a
 * crash, and it is sealed, so that truncating it cannot make another process fault. */
sa2a_status_t sa2a_memfd_create(const char *name, size_t size, sa2a_access_t access, int *fd_p,
                                void **base_p);

/* Checks the seals and the size of another process's file, and maps it. */
sa2a_status_t sa2a_memfd_map(int fd, size_t size, sa2a_access_t access, void **base_p);

#endif
