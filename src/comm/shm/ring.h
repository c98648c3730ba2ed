/* A ring of heads in shared memory, with one writer and one reader in different processes. Neither
 * trusts what the other stores. A head starts in a slot, after a stamp that says it is there. A
 * long one runs on over the next slots, stamps included. */
#ifndef SA2A_COMM_SHM_RING_H
#define SA2A_COMM_SHM_RING_H

#include "comm/transport.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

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
    sa2a_ring_word_t sleeping[2]; /* for each side, a count that is odd while it sleeps */
    sa2a_ring_word_t consumed;
    sa2a_ring_slot_t slots[SA2A_RING_SLOTS];
    uint8_t overrun[SA2A_RING_INLINE_MAX]; /* for a long head that starts in the last slots */
} sa2a_ring_memory_t;

/* This is one side's view of the ring. */
typedef struct sa2a_ring {
    sa2a_ring_memory_t *memory; /* NULL if there is no ring */
    sa2a_ring_side_t side;
    uint64_t position;
    uint64_t consumed; /* as last reported or seen */
    uint64_t own_sleep;
    uint64_t sleep_ended; /* the other side's sleep for which the doorbell was rung */
} sa2a_ring_t;

static inline void sa2a_ring_start(sa2a_ring_t *ring, void *memory, sa2a_ring_side_t side)
{
    *ring = (sa2a_ring_t){memory, side, sa2a_counter_origin, sa2a_counter_origin};
}

/* The reader makes the ring, and the writer maps it by descriptor. */
static inline sa2a_status_t sa2a_ring_create(sa2a_ring_t *ring, int *fd_p)
{
    void *memory;
    sa2a_status_t status = sa2a_memfd_create("sa2a-ring", sizeof(sa2a_ring_memory_t),
                                             SA2A_OTHERS_WRITE, fd_p, &memory);
    if (status == SA2A_OK) {
        sa2a_ring_start(ring, memory, SA2A_RING_READER);
        atomic_init(&ring->memory->consumed.value, ring->consumed);
    }
    return status;
}

static inline sa2a_status_t sa2a_ring_map(sa2a_ring_t *ring, int fd)
{
    void *memory;
    sa2a_status_t status =
        sa2a_memfd_map(fd, sizeof(sa2a_ring_memory_t), SA2A_OTHERS_WRITE, &memory);
    if (status == SA2A_OK)
        sa2a_ring_start(ring, memory, SA2A_RING_WRITER);
    return status;
}

static inline void sa2a_ring_unmap(sa2a_ring_t *ring)
{
    if (ring->memory != NULL)
        munmap(ring->memory, sizeof(*ring->memory));
    ring->memory = NULL;
}

static inline uint64_t sa2a_ring_stamp(uint64_t position)
{
    return UINT64_C(1) << 63 | position << 16;
}

static inline bool sa2a_ring_is_stamp(uint64_t word, uint64_t position)
{
    return (word & ~(uint64_t)UINT16_MAX) == sa2a_ring_stamp(position);
}

/* Returns how many slots the next head takes. It never wraps round, so each lap writes every
 * stamp. */
static inline size_t sa2a_ring_slots_for(const sa2a_ring_t *ring, size_t len)
{
    if (SA2A_LIKELY(len <= SA2A_HEAD_MAX))
        return 1;
    return sa2a_min((sizeof(uint64_t) + len - 1) / sizeof(sa2a_ring_slot_t) + 1,
                    SA2A_RING_SLOTS - ring->position % SA2A_RING_SLOTS);
}

static inline bool sa2a_ring_is_below(sa2a_ring_t *ring, uint64_t n_slots)
{
    if (ring->position - ring->consumed < n_slots)
        return true;
    /* Acquire: the reader has finished with the slots that this frees. */
    ring->consumed = atomic_load_explicit(&ring->memory->consumed.value, memory_order_acquire);
    return ring->position - ring->consumed < n_slots;
}

static inline bool sa2a_ring_has_room(sa2a_ring_t *ring)
{
    return sa2a_ring_is_below(ring, SA2A_RING_SLOTS);
}

/* Long heads leave part of the ring to short ones, which have no other way to go. Nor may a body
 * leave a word that the reader would take for a stamp of the next lap. */
static inline bool sa2a_ring_takes_long(sa2a_ring_t *ring, const uint8_t *rest, size_t rest_len)
{
    const size_t before = offsetof(sa2a_ring_slot_t, head) + sizeof(sa2a_record_t);
    assert(rest_len <= SA2A_RING_INLINE_MAX && rest_len % sizeof(uint64_t) == 0);
    for (size_t i = 1; i * sizeof(sa2a_ring_slot_t) < before + rest_len; i++) {
        uint64_t word;
        memcpy(&word, rest + i * sizeof(sa2a_ring_slot_t) - before, sizeof(word));
        if (sa2a_ring_is_stamp(word, ring->position + i + SA2A_RING_SLOTS))
            return false;
    }
    return sa2a_ring_is_below(ring, SA2A_RING_SLOTS / 2);
}

static inline void sa2a_ring_write(sa2a_ring_t *ring, const sa2a_record_t *record,
                                   const uint8_t *rest, size_t rest_len)
{
    assert(ring->position - ring->consumed < SA2A_RING_SLOTS);

    /* The reader polls the first line, so that one is written last and all at once. */
    const size_t in_first = SA2A_CACHE_LINE - offsetof(sa2a_ring_slot_t, head) - sizeof(*record);
    sa2a_ring_slot_t *slot = &ring->memory->slots[ring->position % SA2A_RING_SLOTS];
    uint8_t *place = (uint8_t *)slot + offsetof(sa2a_ring_slot_t, head) + sizeof(*record);
    if (rest_len > in_first) {
        memcpy(place + in_first, rest + in_first, rest_len - in_first);
        memcpy(place, rest, in_first);
    } else if (rest_len > 0) {
        memcpy(place, rest, rest_len);
    }
    sa2a_record_copy(slot->head, record);

    /* Release: the head, and the slab bytes that it names, are written before the stamp. */
    size_t len = sizeof(*record) + rest_len;
    atomic_store_explicit(&slot->stamp, sa2a_ring_stamp(ring->position) | len,
                          memory_order_release);
    ring->position += sa2a_ring_slots_for(ring, len);
}

/* Starts taking back the lines that the next head will fill, if its body has `rest_len` bytes. The
 * first two are left, since the reader polls them. */
static inline void sa2a_ring_prepare(const sa2a_ring_t *ring, size_t rest_len)
{
    uintptr_t slot = (uintptr_t)&ring->memory->slots[ring->position % SA2A_RING_SLOTS];
    size_t len = offsetof(sa2a_ring_slot_t, head) + sizeof(sa2a_record_t) + rest_len;
    for (size_t offset = (size_t)2 * SA2A_CACHE_LINE; offset < len; offset += SA2A_CACHE_LINE)
        sa2a_prefetch_for_write(slot + offset);
}

/* Starts taking back those two. The reader has them again within about 100 ns, so this comes just
 * before a write. Otherwise the writes to several rings would each wait for their lines in turn. */
static inline void sa2a_ring_claim(const sa2a_ring_t *ring)
{
    uintptr_t slot = (uintptr_t)&ring->memory->slots[ring->position % SA2A_RING_SLOTS];
    sa2a_prefetch_for_write(slot + SA2A_CACHE_LINE);
    sa2a_prefetch_for_write(slot);
}

/* Returns the next head, whose length is unchecked, or NULL. */
static inline const uint8_t *sa2a_ring_peek(const sa2a_ring_t *ring, size_t *len_p)
{
    /* Most records spill into a second line. It is written first, and can be on its way already. */
    sa2a_ring_slot_t *slot = &ring->memory->slots[ring->position % SA2A_RING_SLOTS];
    __builtin_prefetch((const char *)slot + SA2A_CACHE_LINE);
    uint64_t stamp = atomic_load_explicit(&slot->stamp, memory_order_acquire);
    *len_p = stamp & UINT16_MAX;
    return sa2a_ring_is_stamp(stamp, ring->position)
               ? (uint8_t *)slot + offsetof(sa2a_ring_slot_t, head)
               : NULL;
}

/* Starts fetching what a small record in the next slot would take up. */
static inline void sa2a_ring_prefetch(const sa2a_ring_t *ring)
{
    const char *slot = (const char *)&ring->memory->slots[ring->position % SA2A_RING_SLOTS];
    __builtin_prefetch(slot);
    __builtin_prefetch(slot + SA2A_CACHE_LINE);
}

/* Records often come in pairs, and the second can be on its way while the first is handled. */
static inline void sa2a_ring_prefetch_following(const sa2a_ring_t *ring, size_t len)
{
    uint64_t following = ring->position + sa2a_ring_slots_for(ring, len);
    __builtin_prefetch(&ring->memory->slots[following % SA2A_RING_SLOTS]);
}

/* Frees the next head. True if room was reported, which a sleeping writer needs to hear of. */
static inline bool sa2a_ring_advance(sa2a_ring_t *ring, size_t len)
{
    ring->position += sa2a_ring_slots_for(ring, len);
    if (ring->position - ring->consumed < SA2A_RING_REPORT_EVERY)
        return false;
    ring->consumed = ring->position;
    atomic_store_explicit(&ring->memory->consumed.value, ring->position, memory_order_release);
    return true;
}

/* One side sets its sleeping flag and then looks for work; the other stores work and then looks at
 * that flag. With this fence between the two steps, at least one sees the other's store. */
static inline void sa2a_ring_fence(void)
{
    sa2a_fence();
}

static inline void sa2a_ring_set_sleeping(sa2a_ring_t *ring, bool sleeping)
{
    if ((ring->own_sleep & 1) != sleeping)
        atomic_store_explicit(&ring->memory->sleeping[ring->side].value, ++ring->own_sleep,
                              memory_order_relaxed);
}

/* Returns true once for each sleep of the other side. */
static inline bool sa2a_ring_needs_doorbell(sa2a_ring_t *ring)
{
    uint64_t sleep =
        atomic_load_explicit(&ring->memory->sleeping[!ring->side].value, memory_order_relaxed);
    if ((sleep & 1) == 0 || sleep == ring->sleep_ended)
        return false;
    ring->sleep_ended = sleep;
    return true;
}

#endif
