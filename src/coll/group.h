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

#endif
