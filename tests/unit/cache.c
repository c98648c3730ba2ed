/* The runs behind an object cache, called directly since AddressSanitizer's builds bypass them. */
#include "util/cache.h"

#include <criterion/criterion.h>
#include <string.h>

enum { SIZE = 200, N_OBJECTS = 50000 };

static sa2a_cache_t cache;
static char *objects[N_OBJECTS];

static void take(size_t i)
{
    objects[i] = sa2a_cache_take_slot(&cache, SIZE);
    cr_assert_not_null(objects[i]);
    cr_assert_eq((uintptr_t)objects[i] % _Alignof(max_align_t), 0);
    memset(objects[i], (char)i, SIZE);
}

static void give_back(size_t i)
{
    cr_assert(objects[i][0] == (char)i && objects[i][SIZE - 1] == (char)i, "%zu was overwritten",
              i);
    sa2a_cache_return_slot(&cache, objects[i]);
}

/* Visits every index once, since the factor is prime to their number. */
static size_t scrambled(size_t i)
{
    return i * 2797 % N_OBJECTS;
}

Test(cache, objects_freed_in_any_order_come_back_side_by_side)
{
    for (size_t i = 0; i < N_OBJECTS; i++)
        take(i);
    uint32_t n_slots = cache.n_slots;
    for (size_t i = 0; i < N_OBJECTS; i++)
        give_back(scrambled(i));

    size_t n_adjacent = 0;
    for (size_t i = 0; i < N_OBJECTS; i++) {
        take(i);
        n_adjacent += i > 0 && (uintptr_t)objects[i] - (uintptr_t)objects[i - 1] < 2 * (size_t)SIZE;
    }
    cr_assert_geq(n_adjacent, N_OBJECTS - N_OBJECTS / 100);
    cr_assert_eq(cache.n_slots, n_slots);

    for (size_t i = 0; i < N_OBJECTS; i++)
        give_back(i);
    sa2a_cache_trim(&cache);
    cr_assert_eq(cache.n_slots, 0);
}

Test(cache, holes_are_filled_before_it_grows_and_trimming_spares_what_is_in_use)
{
    for (size_t i = 0; i < N_OBJECTS; i++)
        take(i);
    uint32_t n_slots = cache.n_slots;
    for (size_t i = 0; i < N_OBJECTS / 2; i++)
        give_back(scrambled(i));
    for (size_t i = 0; i < N_OBJECTS / 2; i++)
        take(scrambled(i));
    cr_assert_eq(cache.n_slots, n_slots);

    for (size_t i = 0; i < N_OBJECTS - 1; i++)
        give_back(i);
    sa2a_cache_trim(&cache);
    cr_assert(cache.n_slots > 0 && cache.n_slots < n_slots / 4);
    give_back(N_OBJECTS - 1);
    sa2a_cache_trim(&cache);
    cr_assert_eq(cache.n_slots, 0);
}

Test(cache, fading_spares_a_steady_load_and_frees_what_a_smaller_one_leaves)
{
    for (size_t n = 1; n <= N_OBJECTS; n += 1 + n / 8) {
        for (size_t i = 0; i < n; i++)
            take(i);
        uint32_t n_slots = cache.n_slots;
        for (size_t i = 0; i < n; i++)
            give_back(i);
        sa2a_cache_fade(&cache);
        cr_assert_eq(cache.n_slots, n_slots, "a load of %zu lost its runs", n);
    }
    take(0);
    give_back(0);
    sa2a_cache_fade(&cache);
    cr_assert_eq(cache.n_slots, 0);
}
