/* The counted memory that pieces point into: a batch that has arrived, its copy on the host, or a
 * block that was read from the spill file. */
#ifndef SA2A_SHUFFLE_PIECE_H
#define SA2A_SHUFFLE_PIECE_H

#include "shuffle/base.h"

typedef struct sa2a_piece_memory sa2a_piece_memory_t;

/* One chunk that is in memory. */
typedef struct sa2a_held_chunk {
    struct sa2a_held_chunk *next; /* in its partition */
    sa2a_piece_memory_t *memory;
    const uint8_t *meta, *data;
    size_t len;
    uint32_t meta_len, partition;
} sa2a_held_chunk_t;

struct sa2a_piece_memory {
    atomic_size_t refs;
    sa2a_batch_t *batch; /* it has either a batch or `bytes` */
    uint8_t *bytes;      /* in one of the next two */
    void *allocation;
    sa2a_buffer_t *pinned;
    bool evict; /* the batch's pages should leave the resident size when it goes */
    sa2a_memory_kind_t kind;
    int device;

    /* A block of the file does not use these. */
    uint64_t order;
    size_t size; /* of its payloads, metadata and bookkeeping */
    sa2a_held_chunk_t *chunks;
    size_t n_chunks;
};

/* A partition's pieces are given by ascending order, which is the source's rank followed by the
 * number of the batch. A batch is in one place as a whole, and there its chunks are in sequence. */
enum { SA2A_ORDER_SOURCE_SHIFT = 39 };

static inline int sa2a_order_source(uint64_t order)
{
    return (int)(order >> SA2A_ORDER_SOURCE_SHIFT);
}

/* Makes host memory with one reference, and `len` aligned bytes unless that is 0. Returns NULL if
 * there is no memory. */
sa2a_piece_memory_t *sa2a_piece_memory_create(size_t len);

static inline sa2a_piece_memory_t *sa2a_piece_memory_ref(sa2a_piece_memory_t *memory)
{
    atomic_fetch_add_explicit(&memory->refs, 1, memory_order_relaxed);
    return memory;
}

/* Keeps sa2a_last_error(). NULL is ignored. */
void sa2a_piece_memory_unref(sa2a_piece_memory_t *memory);

/* Replaces a batch on the device with a copy on the host, which is pinned if `may_pin` and the
 * driver allows. No piece may have been given yet. After an error the memory can only be released.
 */
sa2a_status_t sa2a_piece_memory_to_host(sa2a_piece_memory_t *memory, sa2a_comm_t *comm,
                                        bool may_pin);

#endif
