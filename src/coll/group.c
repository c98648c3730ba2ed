#include "coll/group.h"

#include "util/error.h"

#include <stdlib.h>
#include <string.h>

static int compare_ranks(const void *left, const void *right)
{
    int a = *(const int *)left, b = *(const int *)right;
    return (a > b) - (a < b);
}

static sa2a_status_t check_and_hash(sa2a_group_t *group)
{
    uint64_t hash = 0;
    for (int i = 0; i < group->size; i++) {
        int rank = group->ranks[i];
        if (rank < 0 || rank >= SA2A_MAX_RANKS)
            return SA2A_FAIL(SA2A_ERR_INVALID, "a group cannot have rank %d", rank);
        if (i > 0 && rank == group->ranks[i - 1])
            return SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is listed twice in a group", rank);
        hash = ((hash ^ hash >> 32) + (uint64_t)rank + 1) * UINT64_C(0x9e3779b97f4a7c15);
    }
    group->hash = (uint32_t)(hash >> 32) | 1;
    return SA2A_OK;
}

sa2a_status_t sa2a_group_create(const int *ranks, size_t n_ranks, sa2a_group_t **group_p)
{
    if (ranks == NULL || group_p == NULL || n_ranks == 0 || n_ranks > SA2A_MAX_RANKS)
        return SA2A_FAIL(SA2A_ERR_INVALID, "a group needs an output and a list of 1 to %d ranks",
                         SA2A_MAX_RANKS);
    sa2a_group_t *group = malloc(sizeof(*group) + n_ranks * sizeof(*ranks));
    if (group == NULL)
        return SA2A_FAIL_NO_MEMORY("a group");
    atomic_init(&group->refs, 1);
    group->size = (int)n_ranks;
    memcpy(group->ranks, ranks, n_ranks * sizeof(*ranks));
    qsort(group->ranks, n_ranks, sizeof(*ranks), compare_ranks);
    sa2a_status_t status = check_and_hash(group);
    if (status == SA2A_OK)
        *group_p = group;
    else
        free(group);
    return status;
}

sa2a_group_t *sa2a_group_ref(const sa2a_group_t *group)
{
    sa2a_group_t *shared = sa2a_unconst(group);
    if (shared != NULL)
        atomic_fetch_add(&shared->refs, 1);
    return shared;
}

void sa2a_group_destroy(sa2a_group_t *group)
{
    if (group != NULL && atomic_fetch_sub(&group->refs, 1) == 1)
        free(group);
}

int sa2a_group_size(const sa2a_group_t *group)
{
    return group != NULL ? group->size : -1;
}

int sa2a_group_rank(const sa2a_group_t *group, int index)
{
    if (index < 0 || group == NULL)
        return index < 0 ? -1 : index;
    return index < group->size ? group->ranks[index] : -1;
}

int sa2a_group_index(const sa2a_group_t *group, int rank)
{
    if (group == NULL)
        return rank < 0 ? -1 : rank;
    const int *found =
        bsearch(&rank, group->ranks, (size_t)group->size, sizeof(rank), compare_ranks);
    return found != NULL ? (int)(found - group->ranks) : -1;
}

sa2a_status_t sa2a_group_check(const sa2a_group_t **group_p, int rank, int n_ranks)
{
    const sa2a_group_t *group = *group_p;
    if (group == NULL)
        return SA2A_OK;
    if (group->ranks[group->size - 1] >= n_ranks)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the group has rank %d, but the job has %d ranks",
                         group->ranks[group->size - 1], n_ranks);
    if (!sa2a_group_has(group, rank))
        return SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is not in the group that it gave", rank);
    if (group->size == n_ranks)
        *group_p = NULL;
    return SA2A_OK;
}
