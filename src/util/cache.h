/* Keeps freed objects of one size for reuse, so that a steady workload never calls malloc. */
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

/* Empty when zeroed. */
typedef struct sa2a_cache {
    struct sa2a_cache *next;
} sa2a_cache_t;

/* Returns `size` uninitialised bytes, or NULL. A cache is always asked for the same size. */
static inline void *sa2a_cache_get(sa2a_cache_t *cache, size_t size)
{
    sa2a_cache_t *object = cache->next;
    if (SA2A_UNLIKELY(object == NULL))
        return malloc(size);
    cache->next = object->next;
    return object;
}

static inline void sa2a_cache_put(sa2a_cache_t *cache, void *object)
{
#ifdef SA2A_CACHE_BYPASS
    (void)cache;
    free(object);
#else
    ((sa2a_cache_t *)object)->next = cache->next;
    cache->next = object;
#endif
}

static inline void sa2a_cache_trim(sa2a_cache_t *cache)
{
    while (cache->next != NULL) {
        sa2a_cache_t *object = cache->next;
        cache->next = object->next;
        free(object);
    }
}

#endif
