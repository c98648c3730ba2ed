#include "util/cache.h"

#include "util/system.h"

#include <sys/mman.h>

/* A run stays under the size at which malloc maps and unmaps each block. */
#define LONGEST_RUN (120 * SA2A_KIB)

/* A cache of this size grows by huge pages, so that a sweep over it walks no page tables. */
#define LARGE_CACHE (512 * SA2A_KIB)

/* The slot this far ahead is prefetched. Only its start is, since objects keep their seldom used
 * fields at the end. */
enum { SLOTS_AHEAD = 4, BYTES_FETCHED = 6 * SA2A_CACHE_LINE };

typedef struct sa2a_run run_t;

typedef struct slot {
    run_t *run;
    _Alignas(max_align_t) char object[];
} slot_t;

struct sa2a_run {
    run_t *next;
    void *mapping;       /* two huge pages long, so as to hold a whole one; NULL if from malloc */
    sa2a_spare_t *holes; /* slots that were freed since the run was last empty */
    uint32_t n_handed_out, n_used, n_slots;
    _Alignas(max_align_t) char slots[];
};

static run_t *map_run(size_t stride)
{
    char *mapping =
        mmap(NULL, 2 * SA2A_HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    run_t *run = (run_t *)(void *)(mapping + -(uintptr_t)mapping % SA2A_HUGE_PAGE);
    madvise(run, SA2A_HUGE_PAGE, MADV_HUGEPAGE);
    *run = (run_t){.mapping = mapping,
                   .n_slots = (uint32_t)((SA2A_HUGE_PAGE - sizeof(*run)) / stride)};
    return run;
}

/* Each run doubles the cache, so one that is seldom used stays small. */
static run_t *allocate_run(const sa2a_cache_t *cache)
{
    size_t n_slots = sa2a_max(sa2a_min(cache->n_slots, LONGEST_RUN / cache->stride), 1);
    run_t *run = malloc(sizeof(*run) + n_slots * cache->stride);
    if (run != NULL)
        *run = (run_t){.n_slots = (uint32_t)n_slots};
    return run;
}

static run_t *add_run(sa2a_cache_t *cache, size_t size)
{
    cache->stride = sa2a_align_up(sizeof(slot_t) + size, _Alignof(slot_t));
    bool large = cache->n_slots * cache->stride >= LARGE_CACHE && cache->stride <= LONGEST_RUN;
    run_t *run = large ? map_run(cache->stride) : NULL;
    if (run == NULL && (run = allocate_run(cache)) == NULL)
        return NULL;
    cache->n_slots += run->n_slots;
    cache->runs = run;
    return run;
}

SA2A_NOINLINE void sa2a_cache_fetch_ahead(const sa2a_cache_t *cache, const void *object)
{
    uintptr_t ahead = (uintptr_t)object - sizeof(slot_t) + SLOTS_AHEAD * cache->stride;
    for (size_t offset = 0; offset < sa2a_min(cache->stride, BYTES_FETCHED);
         offset += SA2A_CACHE_LINE)
        sa2a_prefetch_for_write(ahead + offset);
}

static void *next_in_order(const sa2a_cache_t *cache, run_t *run)
{
    slot_t *slot = (slot_t *)(void *)(run->slots + run->n_handed_out++ * cache->stride);
    sa2a_cache_fetch_ahead(cache, slot->object);
    slot->run = run;
    return slot->object;
}

SA2A_NOINLINE void *sa2a_cache_take_slot(sa2a_cache_t *cache, size_t size)
{
    run_t *run = cache->runs != NULL ? cache->runs : add_run(cache, size);
    if (run == NULL)
        return NULL;
    if (++run->n_used == run->n_slots)
        cache->runs = run->next;
    if (++cache->n_taken > cache->most_taken)
        cache->most_taken = cache->n_taken;

    sa2a_spare_t *hole = run->holes;
    if (hole == NULL)
        return next_in_order(cache, run);
    run->holes = hole->next;
    return hole;
}

SA2A_NOINLINE void sa2a_cache_return_slot(sa2a_cache_t *cache, void *object)
{
    run_t *run = SA2A_CONTAINER_OF(object, slot_t, object)->run;
    cache->n_taken--;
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
    for (; cache->n_free > 0; cache->n_free--) {
        sa2a_spare_t *spare = cache->free_list;
        cache->free_list = spare->next;
        sa2a_cache_return_slot(cache, spare);
    }
    for (run_t **place = &cache->runs; *place != NULL;) {
        run_t *run = *place;
        if (run->n_used > 0) {
            place = &run->next;
        } else {
            *place = run->next;
            cache->n_slots -= run->n_slots;
            if (run->mapping != NULL)
                munmap(run->mapping, 2 * SA2A_HUGE_PAGE);
            else
                free(run);
        }
    }
}

void sa2a_cache_fade(sa2a_cache_t *cache)
{
    size_t needed = cache->most_taken * cache->stride;
    if (cache->n_slots * cache->stride > 2 * needed + (needed >= LARGE_CACHE ? SA2A_HUGE_PAGE : 0))
        sa2a_cache_trim(cache);
    cache->most_taken = cache->n_taken;
}
