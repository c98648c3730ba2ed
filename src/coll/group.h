/* A group is a sorted set of ranks that never changes, so none of these functions needs a lock.
 * NULL stands for all the ranks of a job. */
#ifndef SA2A_COLL_GROUP_H
#define SA2A_COLL_GROUP_H

#include "util/base.h"

#include <stdatomic.h>

struct sa2a_group {
    atomic_size_t refs;
    uint32_t hash; /* of the ranks, and never 0 */
    int size;
    int ranks[];
};

/* Adds a reference, which sa2a_group_destroy() drops. */
sa2a_group_t *sa2a_group_ref(const sa2a_group_t *group);

/* Checks that `*group_p` is within a job of `n_ranks` and has `rank`, and replaces a group of the
 * whole job with NULL. */
sa2a_status_t sa2a_group_check(const sa2a_group_t **group_p, int rank, int n_ranks);

static inline uint32_t sa2a_group_hash(const sa2a_group_t *group)
{
    return group != NULL ? group->hash : 0;
}

static inline bool sa2a_group_has(const sa2a_group_t *group, int rank)
{
    return group == NULL || sa2a_group_index(group, rank) >= 0;
}

/* ---- A group as one member sees it in a dissemination barrier: in step s, the member at index i
 * tells the one at i + 2^s, and hears from the one at i - 2^s. ---- */

enum { SA2A_MAX_STEPS = 24 };
static_assert(SA2A_MAX_RANKS <= 1 << SA2A_MAX_STEPS, "no job needs more steps");

typedef struct sa2a_circle {
    const sa2a_group_t *group;
    int index, size;
    unsigned n_steps;
} sa2a_circle_t;

static inline sa2a_circle_t sa2a_circle_of(const sa2a_group_t *group, int rank, int n_ranks)
{
    int size = group != NULL ? group->size : n_ranks;
    return (sa2a_circle_t){group, group != NULL ? sa2a_group_index(group, rank) : rank, size,
                           size > 1 ? sa2a_log2((uint64_t)size - 1) + 1 : 0};
}

/* These return ranks. */
static inline int sa2a_circle_at(const sa2a_circle_t *circle, int distance)
{
    int index = (circle->index + distance) % circle->size;
    return circle->group != NULL ? circle->group->ranks[index] : index;
}

static inline int sa2a_circle_ahead(const sa2a_circle_t *circle, unsigned step)
{
    return sa2a_circle_at(circle, 1 << step);
}

static inline int sa2a_circle_behind(const sa2a_circle_t *circle, unsigned step)
{
    return sa2a_circle_at(circle, circle->size - (1 << step));
}

#endif
