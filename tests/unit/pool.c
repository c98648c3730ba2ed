/* The allocator of blocks, and its use of slabs. */
#include "memory/pool.h"
#include "support/pattern.h"

#include <criterion/criterion.h>
#include <string.h>

static sa2a_pool_t pool;
static size_t n_slabs;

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

static void open_pool(uint64_t limit)
{
    sa2a_pool_init(&pool, limit, true, (sa2a_pool_hooks_t){added, dropping, NULL});
}

static void close_pool(void)
{
    cr_assert_eq(pool.used.now, 0);
    sa2a_pool_trim(&pool);
    cr_assert_eq(pool.mapped.now, 0);
    cr_assert_eq(n_slabs, 0);
}

static sa2a_block_t *take(size_t size)
{
    sa2a_block_t *block = NULL;
    sa2a_status_t status = sa2a_pool_alloc(&pool, size, &block);
    if (status != SA2A_OK || block->size < size || (uintptr_t)block->data % SA2A_POOL_GRANULE != 0)
        cr_assert_fail("no fit block of %zu bytes", size);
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
        size_t i = draw() % SA2A_COUNT_OF(blocks);
        if (blocks[i] == NULL) {
            size_t bound = (size_t)2 << draw() % 18;
            blocks[i] = take(draw() % bound);
            memset(blocks[i]->data, (int)i, blocks[i]->size);
        } else if (draw() % 4 == 0) {
            sa2a_pool_shrink(blocks[i], draw() % blocks[i]->size);
        } else {
            n_damaged += !is_filled_with(blocks[i], (uint8_t)i);
            sa2a_block_unref(blocks[i]);
            blocks[i] = NULL;
        }
    }
    cr_assert_eq(n_damaged, 0);
    for (size_t i = 0; i < SA2A_COUNT_OF(blocks); i++)
        sa2a_block_unref(blocks[i]);
    close_pool();
}

Test(pool, freed_neighbours_merge_and_are_reused_from_the_front)
{
    open_pool(0);
    sa2a_block_t *blocks[] = {take(1000), take(50000), take(3000)};
    const uint8_t *front = blocks[0]->data;
    uint64_t mapped = pool.mapped.now;
    sa2a_block_unref(blocks[0]);
    sa2a_block_unref(blocks[2]);
    sa2a_block_unref(blocks[1]);

    sa2a_block_t *whole = take(mapped);
    cr_assert_eq(whole->data, front);
    cr_assert_eq(pool.mapped.now, mapped);
    sa2a_block_unref(whole);
    close_pool();
}

Test(pool, growing_sizes_do_not_pile_up_past_the_limit)
{
    open_pool(8 * SA2A_MIB);
    for (size_t size = 100 * SA2A_KIB; size < 4 * SA2A_MIB; size += 100 * SA2A_KIB)
        sa2a_block_unref(take(size));
    cr_assert_leq(pool.mapped.peak, 8 * SA2A_MIB);
    close_pool();
}

Test(pool, a_retired_slab_is_never_reused_and_goes_with_its_last_block)
{
    open_pool(0);
    sa2a_block_t *first = take(1000);
    sa2a_block_t *second = take(1000);
    sa2a_pool_retire(first->slab);
    sa2a_block_unref(first);

    sa2a_block_t *later = take(1000);
    cr_assert_neq(later->slab, second->slab);
    cr_assert_eq(n_slabs, 2);
    sa2a_block_unref(second);
    cr_assert_eq(n_slabs, 1);
    sa2a_block_unref(later);
    close_pool();
}
