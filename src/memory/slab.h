/* A slab is a large mapping that the pool divides into blocks. Other processes can map it. */
#ifndef SA2A_MEMORY_SLAB_H
#define SA2A_MEMORY_SLAB_H

#include "util/container.h"

#include <pthread.h>

typedef struct sa2a_slab {
    uint8_t *base;
    size_t size;
    size_t refs;
    int fd; /* -1 unless other processes can map it */
    sa2a_memory_kind_t memory;
    int device; /* the ordinal, for device memory */
    void (*destroy)(struct sa2a_slab *slab);
    enum { SA2A_SLAB_LOCAL, SA2A_SLAB_IMPORTED, SA2A_SLAB_COPIED } origin; /* of a host slab */

    /* Only the rank that owns the slab uses the remaining fields. */
    uint32_t id;            /* never reused; see sa2a_slab_id_memory() */
    void *registration;     /* the transport's, or NULL */
    struct sa2a_pool *pool; /* NULL once that has dropped it */
    sa2a_list_t node;       /* in the pool */
    sa2a_list_t extents;    /* by address */
    struct sa2a_extent *withheld;
    size_t n_used;
    bool punched;
    size_t unsupplied; /* the bytes at its end for which sa2a_slab_supply() may yet be called */
    uint64_t n_transfers_begun, n_transfers_ended; /* by a network transport, to or from it */
    uint64_t n_transfers_at_fade;
    pthread_mutex_t pages_lock; /* keeps a huge page from filling a hole that is being punched */
    bool has_holes;             /* guarded by that lock */
} sa2a_slab_t;

/* Maps `size` bytes. If the system refuses a `shareable` slab, the result is a private one. */
sa2a_status_t sa2a_slab_create(size_t size, bool shareable, sa2a_slab_t **slab_p);

/* Maps another process's slab, read-only. The caller still owns `fd`. */
sa2a_status_t sa2a_slab_import(int fd, size_t size, sa2a_slab_t **slab_p);

/* A reader is a number by which the owner of a slab knows one of its peers. It is never 0. */
#define SA2A_READER_IN_PROCESS (UINT64_MAX - 1)
#define SA2A_READER_UNKNOWN UINT64_MAX

/* Gives a read-only descriptor of a shareable slab, which the caller passes to `reader` and
 * closes. SA2A_AGAIN: the system has none to give for now. */
sa2a_status_t sa2a_slab_export(const sa2a_slab_t *slab, uint64_t reader, int *fd_p);

/* Returns false only if it is certain that `reader` no longer has the slab. */
bool sa2a_slab_is_mapped_by(const sa2a_slab_t *slab, uint64_t reader);

/* Brings a range of an own shared slab into memory as huge pages, which Linux does not give shared
 * memory by default. That is several times as fast as faults are, and keeps the bytes. It needs no
 * lock. Before Linux 6.1, or once the slab has been punched, the pages come by faults as usual. */
void sa2a_slab_supply(sa2a_slab_t *slab, uint8_t *data, size_t len);

/* Gives the whole pages in a range of an own slab back to the system, in every process. It needs no
 * lock. */
void sa2a_slab_punch(sa2a_slab_t *slab, uint8_t *data, size_t len);

/* Takes an imported slab out of this process's resident size. Reading it brings pages back. */
void sa2a_slab_evict(const sa2a_slab_t *slab);

/* Returns how much of a slab is in memory, whichever process touched it; 0 for device memory. */
size_t sa2a_slab_resident(const sa2a_slab_t *slab);

/* An evacuation replaces another process's slab by a private copy of the ranges that are still in
 * use, at the same addresses and unnoticed by threads that are reading them. The rest is unmapped.
 * Between the two calls, sa2a_slab_keep() names each range. */
typedef struct sa2a_evacuation {
    sa2a_slab_t *slab;
    uint8_t *copy;
    size_t from, to; /* the offsets that enclose the ranges */
} sa2a_evacuation_t;

bool sa2a_slab_begin_evacuation(sa2a_slab_t *slab, sa2a_evacuation_t *evacuation);
void sa2a_slab_keep(sa2a_evacuation_t *evacuation, const uint8_t *data, size_t len);
void sa2a_slab_end_evacuation(const sa2a_evacuation_t *evacuation);

/* These round to a multiple of the page size. */
uintptr_t sa2a_page_up(uintptr_t value);
uintptr_t sa2a_page_down(uintptr_t value);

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

/* Memory that others write, such as a ring, is faulted in as it is mapped, so that no round is
 * slowed by touching a page of it for the first time. */
typedef enum sa2a_access { SA2A_OTHERS_READ, SA2A_OTHERS_WRITE } sa2a_access_t;

/* Makes a zeroed anonymous file and maps it for writing. It has no name, so nothing outlives a
 * crash, and it is sealed, so that truncating it cannot make another process fault. SA2A_AGAIN: the
 * system has no descriptor to give for now. */
sa2a_status_t sa2a_memfd_create(const char *name, size_t size, sa2a_access_t access, int *fd_p,
                                void **base_p);

/* Checks the seals and the size of another process's file, and maps it. */
sa2a_status_t sa2a_memfd_map(int fd, size_t size, sa2a_access_t access, void **base_p);

#endif
