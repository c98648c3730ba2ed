#include "memory/parts.h"

typedef struct part {
    sa2a_block_t block;
    sa2a_list_t node;
    sa2a_parts_t *set;
    size_t cut; /* how much of the gap before it has been cut out */
} part_t;

struct sa2a_parts {
    sa2a_part_caches_t *caches;
    sa2a_block_t *whole;
    sa2a_cut_fn cut;
    sa2a_parts_t **noted_p;
    const uint8_t *start;
    bool closed;
    part_t end; /* is empty, at the end of the whole, and heads the parts, which are by address */
};

static part_t *part_at(const sa2a_list_t *node)
{
    return SA2A_CONTAINER_OF(sa2a_unconst(node), part_t, node);
}

static const uint8_t *end_of(const part_t *part)
{
    return part->block.data + part->block.size;
}

sa2a_parts_t *sa2a_parts_create(sa2a_part_caches_t *caches, sa2a_block_t *whole, sa2a_cut_fn cut,
                                sa2a_parts_t **noted_p)
{
    sa2a_parts_t *set = sa2a_cache_get(&caches->sets, sizeof(*set));
    if (set == NULL)
        return NULL;
    *set =
        (sa2a_parts_t){caches,  sa2a_block_ref(whole), cut,
                       noted_p, whole->data,           .end.block.data = whole->data + whole->size};
    sa2a_list_init(&set->end.node);
    if (noted_p != NULL)
        *noted_p = set;
    return set;
}

bool sa2a_parts_are_all(const sa2a_parts_t *parts)
{
    return parts->closed && parts->whole->refs == 1;
}

static void cut_gap_before(sa2a_parts_t *set, part_t *part)
{
    const part_t *previous = part_at(part->node.prev);
    const uint8_t *from = previous != &set->end ? end_of(previous) : set->start;
    size_t len = (size_t)(part->block.data - from);
    if (len >= part->cut + SA2A_SMALLEST_CUT && sa2a_parts_are_all(set)) {
        part->cut = len;
        set->cut(set->whole, from, len);
    }
}

/* Frees the set if it has come to its end, and returns whether it has. */
static bool free_if_done(sa2a_parts_t *set)
{
    if (!set->closed || !sa2a_list_empty(&set->end.node))
        return false;
    sa2a_block_t *whole = set->whole;
    if (set->noted_p != NULL)
        *set->noted_p = NULL;
    sa2a_cache_put(&set->caches->sets, set);
    sa2a_block_unref(whole);
    return true;
}

static void release_part(sa2a_block_t *block)
{
    part_t *part = SA2A_CONTAINER_OF(block, part_t, block), *next = part_at(part->node.next);
    sa2a_parts_t *set = part->set;
    next->cut += part->cut;
    sa2a_list_remove(&part->node);
    sa2a_cache_put(&set->caches->parts, part);
    if (!free_if_done(set))
        cut_gap_before(set, next);
}

sa2a_block_t *sa2a_parts_add(sa2a_parts_t *parts, uint8_t *data, size_t len)
{
    assert(!parts->closed && parts->start <= data && data + len <= parts->end.block.data);
    part_t *before = part_at(parts->end.node.prev);
    while (before != &parts->end && before->block.data > data)
        before = part_at(before->node.prev);

    /* A chunk that is retained twice has one part. Other overlaps are not worth keeping track
     * of. */
    const uint8_t *gap = before != &parts->end ? end_of(before) : parts->start;
    if (gap > data && gap >= data + len)
        return sa2a_block_ref(&before->block);
    bool fits = gap <= data && data + len <= part_at(before->node.next)->block.data;
    part_t *part = fits ? sa2a_cache_get(&parts->caches->parts, sizeof(*part)) : NULL;
    if (part == NULL)
        return sa2a_block_ref(parts->whole);

    const sa2a_block_t *whole = parts->whole;
    *part = (part_t){{data, len, whole->slab, 1, release_part, whole->memory, whole->device},
                     .set = parts};
    sa2a_list_insert_after(&before->node, &part->node);
    return &part->block;
}

void sa2a_parts_close(sa2a_parts_t *parts)
{
    parts->closed = true;
    if (free_if_done(parts))
        return;
    SA2A_LIST_FOREACH (part_t, part, &parts->end.node, node)
        cut_gap_before(parts, part);
    cut_gap_before(parts, &parts->end);
}

const sa2a_block_t *sa2a_parts_next(const sa2a_parts_t *parts, const sa2a_block_t *previous)
{
    const part_t *part =
        previous != NULL ? SA2A_CONTAINER_OF(sa2a_unconst(previous), part_t, block) : &parts->end;
    return part->node.next != &parts->end.node ? &part_at(part->node.next)->block : NULL;
}

sa2a_block_t *sa2a_block_whole(sa2a_block_t *block)
{
    return block->release == release_part ? SA2A_CONTAINER_OF(block, part_t, block)->set->whole
                                          : block;
}
