/* Keeps freed objects of one size for reuse, so that a steady workload never calls malloc.
 *
 * A few are kept on a short free list. The rest lie side by side in runs, and a run that has
 * emptied is handed out in address order again. So when more objects are live than the processor's
 * cache holds, visiting them in the order of their creation reads memory sequentially. */
#ifndef SA2A_UTIL_CACHE_H
#define SA2A_UTIL_CACHE_H

#include "util/base.h"

#include <stdlib.h>

/* Reuse would hide stale pointers from AddressSanitizer. */
#if defined(__SANITIZE_ADDRESS__)
#define SA2A_CACHE_BYPASS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SA2A_CACHE_BYPASS
#endif
#endif

enum { SA2A_CACHE_MAX_FREE = 32, SA2A_CACHE_MANY = 512 };

typedef struct sa2a_spare {
    struct sa2a_spare *next;
} sa2a_spare_t;

/* A zeroed cache is empty. */
typedef struct sa2a_cache {
    sa2a_spare_t *free_list;
    uint32_t n_free;
    uint32_t n_slots;      /* in all of its runs */
    uint32_t n_taken;      /* of those, in use or on the free list */
    uint32_t most_taken;   /* since the last fade */
    size_t stride;         /* from one slot to the next */
    struct sa2a_run *runs; /* those that have a free slot */
} sa2a_cache_t;

void *sa2a_cache_take_slot(sa2a_cache_t *cache, size_t size);
void sa2a_cache_return_slot(sa2a_cache_t *cache, void *object);
void sa2a_cache_fetch_ahead(const sa2a_cache_t *cache, const void *object);

/* Returns `size` uninitialised bytes, or NULL. */
static inline void *sa2a_cache_get(sa2a_cache_t *cache, size_t size)
{
#ifdef SA2A_CACHE_BYPASS
    (void)cache;
    return malloc(size);
#else
    assert(cache->stride == 0 || size < cache->stride);
    sa2a_spare_t *spare = cache->free_list;
    if (SA2A_UNLIKELY(spare == NULL))
        return sa2a_cache_take_slot(cache, size);
    cache->free_list = spare->next;
    cache->n_free--;
    return spare;
#endif
}

static inline void sa2a_cache_put(sa2a_cache_t *cache, void *object)
{
#ifdef SA2A_CACHE_BYPASS
    (void)cache;
    free(object);
#else
    if (SA2A_UNLIKELY(cache->n_free == SA2A_CACHE_MAX_FREE)) {
        sa2a_cache_return_slot(cache, object);
        return;
    }
    sa2a_spare_t *spare = object;
    spare->next = cache->free_list;
    cache->free_list = spare;
    cache->n_free++;
#endif
}

/* In a large cache, prefetches the objects made after `object`, which are likely to come next. */
static inline void sa2a_cache_visit(const sa2a_cache_t *cache, const void *object)
{
    if (SA2A_UNLIKELY(cache->n_slots > SA2A_CACHE_MANY))
        sa2a_cache_fetch_ahead(cache, object);
}

/* Frees every run that has no object in use. */
void sa2a_cache_trim(sa2a_cache_t *cache);

/* Trims the cache if it is larger than its use since the previous call would have made it. */
void sa2a_cache_fade(sa2a_cache_t *cache);

#endif
