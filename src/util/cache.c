#include "util/cache.h"

#include "util/system.h"

/* Under the size at which malloc maps and unmaps each block. */
#define LONGEST_RUN (120 * SA2A_KIB)

/* The slot this far ahead is fetched while the next few are filled in. Objects keep what they
 * seldom use at their end. */
enum { SLOTS_AHEAD = 6, BYTES_FETCHED = 6 * SA2A_CACHE_LINE };

typedef struct sa2a_run run_t;

typedef struct slot {
    run_t *run;
    _Alignas(max_align_t) char object[];
} slot_t;

struct sa2a_run {
    run_t *next;
    sa2a_spare_t *holes; /* among those that have been handed out since it was last empty */
    uint32_t n_handed_out, n_used, n_slots;
    _Alignas(max_align_t) char slots[];
};

/* Each run doubles the cache, so one that is seldom used stays small. */
static run_t *add_run(sa2a_cache_t *cache, size_t stride)
{
    size_t n_slots = sa2a_max(sa2a_min(cache->n_slots, LONGEST_RUN / stride), 1);
    run_t *run = malloc(sizeof(*run) + n_slots * stride);
    if (run == NULL)
        return NULL;
    *run = (run_t){.n_slots = (uint32_t)n_slots};
    cache->n_slots += run->n_slots;
    cache->runs = run;
    return run;
}

static void *next_in_order(run_t *run, size_t stride)
{
    slot_t *slot = (slot_t *)(void *)(run->slots + run->n_handed_out++ * stride);
    for (size_t offset = 0; offset < sa2a_min(stride, BYTES_FETCHED); offset += SA2A_CACHE_LINE)
        sa2a_prefetch_for_write((uintptr_t)slot + SLOTS_AHEAD * stride + offset);
    slot->run = run;
    return slot->object;
}

void *sa2a_cache_take_slot(sa2a_cache_t *cache, size_t size)
{
    size_t stride = sa2a_align_up(sizeof(slot_t) + size, _Alignof(slot_t));
    run_t *run = cache->runs != NULL ? cache->runs : add_run(cache, stride);
    if (run == NULL)
        return NULL;
    if (++run->n_used == run->n_slots)
        cache->runs = run->next;

    sa2a_spare_t *hole = run->holes;
    if (hole == NULL)
        return next_in_order(run, stride);
    run->holes = hole->next;
    return hole;
}

void sa2a_cache_return_slot(sa2a_cache_t *cache, void *object)
{
    run_t *run = SA2A_CONTAINER_OF(object, slot_t, object)->run;
    if (run->n_used-- == run->n_slots) {
        run->next = cache->runs;
        cache->runs = run;
    }

    sa2a_spare_t *hole = object;
    hole->next = run->holes;
    run->holes = run->n_used > 0 ? hole : NULL;
    if (run->n_used == 0)
        run->n_handed_out = 0;
}

void sa2a_cache_trim(sa2a_cache_t *cache)
{
    for (; cache->n_at_hand > 0; cache->n_at_hand--) {
        sa2a_spare_t *spare = cache->at_hand;
        cache->at_hand = spare->next;
        sa2a_cache_return_slot(cache, spare);
    }
    for (run_t **place = &cache->runs; *place != NULL;) {
        run_t *run = *place;
        if (run->n_used > 0) {
            place = &run->next;
        } else {
            *place = run->next;
            cache->n_slots -= run->n_slots;
            free(run);
        }
    }
}
