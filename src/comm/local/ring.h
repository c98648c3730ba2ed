/* A ring of heads in shared memory, with one writer and one reader in different processes. Neither
 * trusts what the other stores. Slots are of one size, so an old body cannot pass for a stamp. */
#ifndef SA2A_COMM_LOCAL_RING_H
#define SA2A_COMM_LOCAL_RING_H

#include "comm/transport.h"

#include <stdatomic.h>
#include <string.h>

enum { SA2A_RING_SLOTS = 128, SA2A_RING_REPORT_EVERY = SA2A_RING_SLOTS / 4 };

typedef enum sa2a_ring_side { SA2A_RING_READER, SA2A_RING_WRITER } sa2a_ring_side_t;

typedef struct sa2a_ring_slot {
    _Atomic uint64_t stamp; /* a set bit, 47 bits of its position and 16 of length */
    uint8_t head[SA2A_HEAD_MAX];
} sa2a_ring_slot_t;

/* Processors fetch cache lines in pairs. */
typedef struct sa2a_ring_word {
    _Alignas(2 * SA2A_CACHE_LINE) _Atomic uint64_t value;
} sa2a_ring_word_t;

typedef struct sa2a_ring_memory {
    sa2a_ring_word_t naps[2]; /* by side: odd while it sleeps, and new for each sleep */
    sa2a_ring_word_t consumed;
    sa2a_ring_slot_t slots[SA2A_RING_SLOTS];
} sa2a_ring_memory_t;

/* One side's view. */
typedef struct sa2a_ring {
    sa2a_ring_memory_t *memory; /* NULL if there is no ring */
    sa2a_ring_side_t side;
    uint64_t position;
    uint64_t consumed; /* as last reported or seen */
    uint64_t own_nap;
    uint64_t nap_ended; /* the other side's, that this one has already rung for */
} sa2a_ring_t;

/* The reader makes the ring, and the writer maps it by descriptor. */
sa2a_status_t sa2a_ring_create(sa2a_ring_t *ring, int *fd_p);
sa2a_status_t sa2a_ring_map(sa2a_ring_t *ring, int fd);
void sa2a_ring_unmap(sa2a_ring_t *ring);

static inline uint64_t sa2a_ring_stamp(const sa2a_ring_t *ring)
{
    return UINT64_C(1) << 63 | ring->position << 16;
}

static inline bool sa2a_ring_has_room(sa2a_ring_t *ring)
{
    if (ring->position - ring->consumed < SA2A_RING_SLOTS)
        return true;
    /* Acquire: the reader has finished with the slots that this frees. */
    ring->consumed = atomic_load_explicit(&ring->memory->consumed.value, memory_order_acquire);
    return ring->position - ring->consumed < SA2A_RING_SLOTS;
}

/* There is room. */
static inline void sa2a_ring_write(sa2a_ring_t *ring, const sa2a_record_t *record,
                                   const uint8_t *rest, size_t rest_len)
{
    /* The reader polls the first line, so that one is written last and all at once. */
    const size_t in_first = SA2A_CACHE_LINE - offsetof(sa2a_ring_slot_t, head) - sizeof(*record);
    sa2a_ring_slot_t *slot = &ring->memory->slots[ring->position % SA2A_RING_SLOTS];
    uint8_t *place = slot->head + sizeof(*record);
    if (rest_len > in_first) {
        memcpy(place + in_first, rest + in_first, rest_len - in_first);
        memcpy(place, rest, in_first);
    } else if (rest_len > 0) {
        memcpy(place, rest, rest_len);
    }
    memcpy(slot->head, record, sizeof(*record));

    /* Release: the head, and the slab bytes that it names, are written before the stamp. */
    size_t len = sizeof(*record) + rest_len;
    atomic_store_explicit(&slot->stamp, sa2a_ring_stamp(ring) | len, memory_order_release);
    ring->position++;
}

/* The next head, whose length is unchecked, or NULL. */
static inline const uint8_t *sa2a_ring_peek(const sa2a_ring_t *ring, size_t *len_p)
{
    /* Most records spill into a second line. It is written first, and can be on its way already. */
    sa2a_ring_slot_t *slot = &ring->memory->slots[ring->position % SA2A_RING_SLOTS];
    __builtin_prefetch((const char *)slot + SA2A_CACHE_LINE);
    uint64_t stamp = atomic_load_explicit(&slot->stamp, memory_order_acquire);
    *len_p = stamp & UINT16_MAX;
    return (stamp & ~(uint64_t)UINT16_MAX) == sa2a_ring_stamp(ring) ? slot->head : NULL;
}

/* Starts fetching what a small record in the next slot would take up. */
static inline void sa2a_ring_prefetch(const sa2a_ring_t *ring)
{
    const char *slot = (const char *)&ring->memory->slots[ring->position % SA2A_RING_SLOTS];
    __builtin_prefetch(slot);
    __builtin_prefetch(slot + SA2A_CACHE_LINE);
}

/* Records often come in pairs, and the second can be on its way while the first is handled. */
static inline void sa2a_ring_prefetch_following(const sa2a_ring_t *ring)
{
    __builtin_prefetch(&ring->memory->slots[(ring->position + 1) % SA2A_RING_SLOTS]);
}

/* Frees the next slot. True if room was reported, which a sleeping writer needs to hear of. */
static inline bool sa2a_ring_advance(sa2a_ring_t *ring)
{
    if (++ring->position - ring->consumed < SA2A_RING_REPORT_EVERY)
        return false;
    ring->consumed = ring->position;
    atomic_store_explicit(&ring->memory->consumed.value, ring->position, memory_order_release);
    return true;
}

/* One side stores its nap and then looks for work; the other stores work and then looks for a
 * nap. With this between the two steps on both sides, at least one sees the other's store. */
static inline void sa2a_ring_fence(void)
{
#ifdef __SANITIZE_THREAD__
    static atomic_int line; /* GCC's ThreadSanitizer refuses fences; on x86 this is one */
    atomic_fetch_add(&line, 1);
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

static inline void sa2a_ring_set_asleep(sa2a_ring_t *ring, bool asleep)
{
    if ((ring->own_nap & 1) != asleep)
        atomic_store_explicit(&ring->memory->naps[ring->side].value, ++ring->own_nap,
                              memory_order_relaxed);
}

/* True once for each sleep of the other side. */
static inline bool sa2a_ring_needs_bell(sa2a_ring_t *ring)
{
    uint64_t nap =
        atomic_load_explicit(&ring->memory->naps[!ring->side].value, memory_order_relaxed);
    if ((nap & 1) == 0 || nap == ring->nap_ended)
        return false;
    ring->nap_ended = nap;
    return true;
}

#endif
