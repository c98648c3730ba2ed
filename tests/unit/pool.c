/* The allocator of blocks, and its use of slabs. */
#include "memory/pool.h"
#include "support/pattern.h"
#include "support/skip.h"

#include <criterion/criterion.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static sa2a_pool_t pool;
static size_t n_slabs;
static sa2a_list_t slow_work = {&slow_work, &slow_work};

static void added(void *arg, sa2a_slab_t *slab)
{
    (void)arg;
    (void)slab;
    n_slabs++;
}

static void dropping(void *arg, sa2a_slab_t *slab)
{
    (void)arg;
    (void)slab;
    n_slabs--;
}

static void deregister(void *arg, sa2a_slab_t *slab)
{
    (void)arg;
    slab->registration = NULL;
}

static void defer(void *arg, sa2a_slow_work_t *work)
{
    (void)arg;
    sa2a_list_append(&slow_work, &work->node);
}

/* Does what the engine would as its lock is left. */
static void leave(void)
{
    for (sa2a_slow_work_t *work;
         (work = SA2A_LIST_POP(&slow_work, sa2a_slow_work_t, node)) != NULL;) {
        work->run(work);
        work->finish(work);
    }
}

static void trim(void)
{
    sa2a_pool_trim(&pool);
    leave();
}

static bool fade(void)
{
    bool slabs_remain = sa2a_pool_fade(&pool);
    leave();
    return slabs_remain;
}

static void release(sa2a_block_t *block)
{
    sa2a_block_unref(block);
    leave();
}

static void open_pool(uint64_t limit)
{
    sa2a_pool_init(&pool, limit, true, (sa2a_pool_hooks_t){added, dropping, deregister, defer});
}

static void close_pool(void)
{
    cr_assert_eq(pool.used.now, 0);
    trim();
    cr_assert_eq(pool.mapped.now, 0);
    cr_assert_eq(n_slabs, 0);
}

static sa2a_block_t *take(size_t size)
{
    sa2a_block_t *block = NULL;
    sa2a_status_t status = sa2a_pool_alloc(&pool, size, &block);
    if (status != SA2A_OK || block->size < size || (uintptr_t)block->data % SA2A_POOL_GRANULE != 0)
        cr_assert_fail("no fit block of %zu bytes", size);
    leave();
    return block;
}

static uint64_t draw(void)
{
    static uint64_t n_drawn;
    return pattern_mix(1, n_drawn++);
}

static bool is_filled_with(const sa2a_block_t *block, uint8_t byte)
{
    return block->data[0] == byte && memcmp(block->data, block->data + 1, block->size - 1) == 0;
}

Test(pool, blocks_never_overlap)
{
    sa2a_block_t *blocks[200] = {0};
    size_t n_damaged = 0;
    open_pool(0);
    for (int step = 0; step < 20000; step++) {
        if (step % 200 == 0)
            fade();
        if (step % 3000 == 0)
            trim();
        size_t i = draw() % SA2A_COUNT_OF(blocks);
        if (blocks[i] == NULL) {
            size_t bound = (size_t)2 << draw() % 18;
            blocks[i] = take(draw() % bound);
            memset(blocks[i]->data, (int)i, blocks[i]->size);
        } else if (draw() % 4 == 0) {
            sa2a_pool_shrink(blocks[i], draw() % blocks[i]->size);
        } else {
            n_damaged += !is_filled_with(blocks[i], (uint8_t)i);
            release(blocks[i]);
            blocks[i] = NULL;
        }
    }
    cr_assert_eq(n_damaged, 0);
    for (size_t i = 0; i < SA2A_COUNT_OF(blocks); i++)
        release(blocks[i]);
    close_pool();
}

Test(pool, freed_neighbours_merge_and_are_reused_from_the_front)
{
    open_pool(0);
    sa2a_block_t *blocks[] = {take(1000), take(50000), take(3000)};
    const uint8_t *front = blocks[0]->data;
    uint64_t mapped = pool.mapped.now;
    release(blocks[0]);
    release(blocks[2]);
    release(blocks[1]);

    sa2a_block_t *whole = take(mapped);
    cr_assert_eq(whole->data, front);
    cr_assert_eq(pool.mapped.now, mapped);
    release(whole);
    close_pool();
}

Test(pool, a_few_small_blocks_are_kept_whole_until_their_room_is_needed)
{
    enum { N_BLOCKS = 3 * SA2A_POOL_SPARES + 9 };
    sa2a_block_t *blocks[N_BLOCKS];
    open_pool(0);
    for (size_t i = 0; i < N_BLOCKS; i++)
        blocks[i] = take(1000);
    const uint8_t *front = blocks[0]->data, *last = blocks[N_BLOCKS - 1]->data;
    uint64_t mapped = pool.mapped.now;
    for (size_t i = 0; i < N_BLOCKS; i++) {
        release(blocks[i]);
        cr_assert_leq(pool.n_spares, SA2A_POOL_SPARES);
    }
    cr_assert_eq(pool.used.now, 0);

    sa2a_block_t *block = take(1000);
    cr_assert_eq(block->data, last);
    release(block);
    block = take(mapped);
    cr_assert_eq(block->data, front);
    release(block);
    close_pool();
}

Test(pool, growing_sizes_do_not_pile_up_past_the_limit)
{
    open_pool(8 * SA2A_MIB);
    for (size_t size = 100 * SA2A_KIB; size < 4 * SA2A_MIB; size += 100 * SA2A_KIB)
        release(take(size));
    cr_assert_leq(pool.mapped.peak, 8 * SA2A_MIB);
    close_pool();
}

static sa2a_block_t *take_filled(size_t size, uint8_t byte)
{
    sa2a_block_t *block = take(size);
    memset(block->data, byte, block->size);
    return block;
}

Test(pool, growing_sizes_do_not_pile_up_with_no_limit)
{
    open_pool(0);
    for (size_t size = 8 * SA2A_MIB; size < 24 * SA2A_MIB; size += size / 6) {
        release(take_filled(size, 1));
        cr_assert_leq(sa2a_pool_resident(&pool), 2 * size + 17 * SA2A_MIB);
    }
    close_pool();
}

Test(pool, what_was_held_past_the_limit_goes_back_as_it_is_released)
{
    open_pool(4 * SA2A_MIB);
    sa2a_block_t *blocks[64];
    for (size_t i = 0; i < SA2A_COUNT_OF(blocks); i++)
        blocks[i] = take_filled(256 * SA2A_KIB, 1);
    for (size_t i = 0; i < SA2A_COUNT_OF(blocks); i++) {
        release(blocks[i * 27 % SA2A_COUNT_OF(blocks)]);
        cr_assert_leq(sa2a_pool_resident(&pool),
                      sa2a_max(pool.limit, pool.used.now + 2 * SA2A_MIB + 256 * SA2A_KIB));
    }
    close_pool();
}

Test(pool, a_steady_loop_stays_warm_while_the_rest_of_its_slab_fades)
{
    open_pool(0);
    release(take_filled(8 * SA2A_MIB, 1));
    for (uint8_t round = 1; round < 8; round++) {
        /* A page that had been given back would read as zeros. */
        sa2a_block_t *blocks[] = {take(300 * SA2A_KIB), take(1000), take(700 * SA2A_KIB)};
        for (size_t i = 0; i < SA2A_COUNT_OF(blocks); i++) {
            cr_assert(is_filled_with(blocks[i], round));
            memset(blocks[i]->data, round + 1, blocks[i]->size);
            release(blocks[i]);
        }
        cr_assert(fade());
        cr_assert_eq(sa2a_pool_resident(&pool) < 2 * SA2A_MIB, round > 1);
    }
    cr_assert_not(fade());
    cr_assert_eq(n_slabs, 0);
    cr_assert_geq(sa2a_pool_used(&pool).peak, 8 * SA2A_MIB);
    close_pool();
}

Test(pool, a_trim_leaves_nothing_of_a_huge_page_but_what_is_in_use)
{
    open_pool(0);
    pool.shareable = false;
    sa2a_block_t *large = take_filled(32 * SA2A_MIB + 64 * SA2A_KIB, 1);
    sa2a_block_t *small = take_filled(sa2a_page_up(1), 1);
    release(large);
    trim();
    cr_assert_eq(sa2a_pool_resident(&pool), small->size);
    release(small);
    close_pool();
}

static void require_shared_huge_pages(void)
{
    enum { COLLAPSE = 25 };
    sa2a_slab_t *slab;
    cr_assert_eq(sa2a_slab_create(4 * SA2A_HUGE_PAGE, true, &slab), SA2A_OK);
    slab->base[0] = 1;
    bool has_them = slab->unsupplied > 0 && madvise(slab->base, SA2A_HUGE_PAGE, COLLAPSE) == 0;
    sa2a_slab_unref(slab);
    if (!has_them)
        skip_test(SKIP_NO_PLATFORM, "the kernel gives shared memory no huge pages");
}

Test(pool, new_shared_memory_comes_in_huge_pages_that_count_as_warm)
{
    require_shared_huge_pages();
    open_pool(0);
    sa2a_block_t *large = take(32 * SA2A_MIB + 64 * SA2A_KIB), *small = take(sa2a_page_up(1));
    cr_assert_eq(small->slab, large->slab);
    cr_assert_geq(sa2a_pool_resident(&pool), large->size + small->size);
    cr_assert_eq(sa2a_pool_resident(&pool), pool.touched);
    release(large);
    trim();
    cr_assert_eq(sa2a_pool_resident(&pool), small->size);
    release(small);
    close_pool();
}

Test(pool, huge_pages_keep_to_the_limit)
{
    open_pool(65 * SA2A_MIB);
    sa2a_block_t *blocks[130];
    for (size_t i = 0; i < SA2A_COUNT_OF(blocks); i++) {
        blocks[i] = take_filled(500 * SA2A_KIB, 1);
        cr_assert_leq(sa2a_pool_resident(&pool), pool.touched);
        cr_assert_leq(pool.touched,
                      sa2a_max(pool.limit, pool.used.now + pool.limit / 4 + SA2A_MIB));
    }
    for (size_t i = 0; i < SA2A_COUNT_OF(blocks); i++)
        release(blocks[i]);
    close_pool();
}

Test(pool, huge_pages_that_come_late_keep_the_bytes)
{
    open_pool(0);
    sa2a_block_t *block;
    cr_assert_eq(sa2a_pool_alloc(&pool, 8 * SA2A_MIB, &block), SA2A_OK);
    memset(block->data, 7, block->size);
    leave();
    cr_assert(is_filled_with(block, 7));
    release(block);
    close_pool();
}

Test(pool, huge_pages_that_come_late_fill_no_hole)
{
    open_pool(0);
    sa2a_block_t *block;
    cr_assert_eq(sa2a_pool_alloc(&pool, 8 * SA2A_MIB, &block), SA2A_OK);
    sa2a_slow_work_t *held_up = SA2A_LIST_POP(&slow_work, sa2a_slow_work_t, node);
    sa2a_pool_shrink(block, sa2a_page_up(1));
    memset(block->data, 7, block->size);
    trim();
    if (held_up != NULL)
        defer(NULL, held_up);
    leave();
    cr_assert_eq(sa2a_pool_resident(&pool), block->size);
    release(block);
    close_pool();
}

/* Returns a small block whose slab has a mebibyte that is free and warm. */
static sa2a_block_t *leave_a_warm_mebibyte(void)
{
    open_pool(0);
    sa2a_block_t *large = take_filled(SA2A_MIB, 1), *small = take_filled(1000, 2);
    cr_assert_eq(small->slab, large->slab);
    release(large);
    return small;
}

Test(pool, a_registered_slab_keeps_its_pages_only_while_transfers_use_it)
{
    sa2a_block_t *small = leave_a_warm_mebibyte();
    sa2a_slab_t *slab = small->slab;
    slab->registration = &pool;
    memset(small->data + small->size, 0, SA2A_MIB / 16); /* as registering touches cold pages */
    for (int i = 0; i < 4; i++, slab->n_transfers_ended++) {
        slab->n_transfers_begun++;
        trim();
        cr_assert(fade() && slab->registration != NULL);
    }
    slab->n_transfers_ended = ++slab->n_transfers_begun;
    cr_assert(fade() && slab->registration != NULL);
    cr_assert_geq(sa2a_pool_resident(&pool), SA2A_MIB);

    cr_assert(fade() && fade() && slab->registration == NULL);
    cr_assert_leq(sa2a_pool_resident(&pool), sa2a_page_up(1));
    cr_assert(is_filled_with(small, 2));
    release(small);
    close_pool();
}

Test(pool, pages_are_punched_out_later_and_are_not_used_meanwhile)
{
    sa2a_block_t *small = leave_a_warm_mebibyte(), *block;
    sa2a_pool_trim(&pool);
    cr_assert_geq(sa2a_pool_resident(&pool), SA2A_MIB);
    cr_assert_eq(sa2a_pool_alloc(&pool, SA2A_MIB / 4, &block), SA2A_OK);
    memset(block->data, 3, block->size);
    leave();
    cr_assert(is_filled_with(block, 3));
    cr_assert_leq(sa2a_pool_resident(&pool), SA2A_MIB / 2);
    release(block);

    /* The slab is dropped before its punches are done. */
    release(take_filled(SA2A_MIB, 4));
    sa2a_pool_trim(&pool);
    sa2a_block_unref(small);
    close_pool();
}

Test(pool, pages_that_are_punched_out_under_a_new_registration_wait_for_its_end)
{
    sa2a_block_t *small = leave_a_warm_mebibyte();
    sa2a_slab_t *slab = small->slab;
    sa2a_pool_trim(&pool);
    slab->registration = &pool;
    leave();
    sa2a_block_t *block = take(SA2A_MIB / 2);
    cr_assert_neq(block->slab, slab);
    release(block);
    trim();
    block = take(SA2A_MIB / 2);
    cr_assert(block->slab == slab && slab->registration == NULL);
    release(block);
    release(small);
    close_pool();
}

Test(pool, cuts_in_any_order_free_their_ranges_and_nothing_else)
{
    enum { N_GRANULES = 512 };
    open_pool(0);
    for (int trial = 0; trial < 50; trial++) {
        sa2a_block_t *block = take_filled((size_t)N_GRANULES * SA2A_POOL_GRANULE, 1);
        uint8_t *data = block->data;
        bool cut[N_GRANULES] = {false};
        size_t size = block->size;
        for (int n = 0; n < 12; n++) {
            size_t from = n == trial ? 0 : draw() % size, len = draw() % (size - from) / 3;
            sa2a_pool_cut(block, data + from, len);
            for (size_t i = 0; i < N_GRANULES; i++)
                cut[i] |=
                    i * SA2A_POOL_GRANULE >= from && (i + 1) * SA2A_POOL_GRANULE <= from + len;
        }
        trim();
        size_t left = 0, n_damaged = 0;
        for (size_t i = 0; i < N_GRANULES; i++) {
            left += cut[i] ? 0 : SA2A_POOL_GRANULE;
            n_damaged += !cut[i] && data[i * SA2A_POOL_GRANULE] != 1;
        }
        cr_assert(n_damaged == 0 && block->size == left && pool.used.now == left);
        release(block);
    }
    close_pool();
}

/* That is what is left of a block when only an empty chunk of it is retained. */
Test(pool, a_block_that_is_cut_to_nothing_keeps_its_slab)
{
    open_pool(0);
    sa2a_block_t *block = take_filled(100 * SA2A_KIB, 1);
    sa2a_pool_cut(block, block->data, block->size);
    trim();
    cr_assert(n_slabs == 1 && sa2a_pool_resident(&pool) == 0);
    release(block);
    trim();
    cr_assert_eq(n_slabs, 0);
    close_pool();
}

static void withhold_until_unmapped(bool after_another)
{
    enum { READER_THAT_HAS_GONE = 6, READER = 7 };
    open_pool(0);
    sa2a_block_t *lent = take_filled(100 * SA2A_KIB, 1), *other = take(1000);
    const sa2a_block_t seen = *lent;
    sa2a_slab_t *import;
    int fd;
    cr_assert_eq(sa2a_slab_export(lent->slab, READER, &fd), SA2A_OK);
    cr_assert_eq(sa2a_slab_import(fd, lent->slab->size, &import), SA2A_OK);
    close(fd);

    if (after_another)
        sa2a_pool_withhold(lent, READER_THAT_HAS_GONE);
    sa2a_pool_withhold(lent, READER);
    sa2a_pool_cut(lent, lent->data, lent->size / 2);
    release(lent);
    cr_assert_eq(pool.used.now, other->size);
    release(take_filled(seen.size, 2));
    trim();
    cr_assert(is_filled_with(&seen, 1));

    sa2a_slab_unref(import);
    trim();
    cr_assert_leq(sa2a_pool_resident(&pool), sa2a_page_up(1));
    release(other);
    close_pool();
}

Test(pool, a_withheld_block_is_left_alone_until_its_reader_unmaps_it)
{
    withhold_until_unmapped(false);
}

Test(pool, a_block_that_was_lent_to_two_lost_peers_in_turn_is_freed)
{
    withhold_until_unmapped(true);
}
