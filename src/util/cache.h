/* Keeps freed objects of one size for reuse, so that a steady workload never calls malloc.
 *
 * A few are kept at hand. The rest lie side by side in runs, and a run that has emptied is handed
 * out in order again. So when thousands are live, more than the processor's cache holds, whoever
 * visits them in the order they were made reads memory in a stream. */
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

enum { SA2A_CACHE_AT_HAND = 32, SA2A_CACHE_MANY = 512 };

typedef struct sa2a_spare {
    struct sa2a_spare *next;
} sa2a_spare_t;

/* Empty when zeroed. */
typedef struct sa2a_cache {
    sa2a_spare_t *at_hand;
    uint32_t n_at_hand;
    uint32_t n_slots;      /* in all of its runs */
    size_t stride;         /* from one slot to the next */
    struct sa2a_run *runs; /* those with room */
} sa2a_cache_t;

void *sa2a_cache_take_slot(sa2a_cache_t *cache, size_t size);
void sa2a_cache_return_slot(sa2a_cache_t *cache, void *object);
void sa2a_cache_fetch_ahead(const sa2a_cache_t *cache, const void *object);

/* Returns `size` uninitialised bytes, or NULL. A cache is always asked for the same size. */
static inline void *sa2a_cache_get(sa2a_cache_t *cache, size_t size)
{
#ifdef SA2A_CACHE_BYPASS
    (void)cache;
    return malloc(size);
#else
    sa2a_spare_t *spare = cache->at_hand;
    if (SA2A_UNLIKELY(spare == NULL))
        return sa2a_cache_take_slot(cache, size);
    cache->at_hand = spare->next;
    cache->n_at_hand--;
    return spare;
#endif
}

/* `object` came from this cache. */
static inline void sa2a_cache_put(sa2a_cache_t *cache, void *object)
{
#ifdef SA2A_CACHE_BYPASS
    (void)cache;
    free(object);
#else
    if (SA2A_UNLIKELY(cache->n_at_hand == SA2A_CACHE_AT_HAND)) {
        sa2a_cache_return_slot(cache, object);
        return;
    }
    sa2a_spare_t *spare = object;
    spare->next = cache->at_hand;
    cache->at_hand = spare;
    cache->n_at_hand++;
#endif
}

/* Says that `object` is being visited. If there are many, those made after it are likely next. */
static inline void sa2a_cache_visit(const sa2a_cache_t *cache, const void *object)
{
    if (SA2A_UNLIKELY(cache->n_slots > SA2A_CACHE_MANY))
        sa2a_cache_fetch_ahead(cache, object);
}

/* Frees every run that has no object in use. */
void sa2a_cache_trim(sa2a_cache_t *cache);

#endif
