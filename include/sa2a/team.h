/* Teams: a barrier, an allgather and an allreduce over all ranks or a group.
 *
 * Every member makes the same calls in the same order. Each call is one exchange on the team's op
 * id, and blocks until this rank has its result. The conventions of sa2a.h apply, and a call can
 * return
 *   - SA2A_TIMEOUT, which names the rank that it waits for. The call stays in progress: repeat it
 *     to go on, or destroy the team. The input was copied the first time, and is not read again;
 *   - SA2A_ERR_STATE, if a different call is in progress;
 *   - SA2A_ERR_MISMATCH, if members made different calls or gave different groups. With different
 *     groups, some may time out instead;
 *   - SA2A_ERR_PEER or SA2A_ERR_CANCELLED, if a member died or gave up. Members that had all that
 *     they needed may still succeed.
 * After SA2A_ERR_MISMATCH the team can make its next call. After the last two, and after
 * SA2A_ERR_NO_MEMORY, a member is missing or out of step, so make a new team on another op id. */
#ifndef SA2A_TEAM_H
#define SA2A_TEAM_H

#include <sa2a/sa2a.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sa2a_team sa2a_team_t; /* used by one thread at a time */

typedef enum sa2a_datatype SA2A_MAY_GROW {
    SA2A_TYPE_INT32 = 1,
    SA2A_TYPE_UINT32,
    SA2A_TYPE_INT64,
    SA2A_TYPE_UINT64,
    SA2A_TYPE_FLOAT,
    SA2A_TYPE_DOUBLE
} sa2a_datatype_t;

typedef enum sa2a_reduction SA2A_MAY_GROW {
    SA2A_REDUCE_SUM = 1, /* integers wrap around */
    SA2A_REDUCE_MIN,     /* this and the next give a NaN if any member has one */
    SA2A_REDUCE_MAX,
    SA2A_REDUCE_AND, /* this and the next are bitwise, and for integers only */
    SA2A_REDUCE_OR
} sa2a_reduction_t;

/* Makes a team, and waits for nobody. `group` must contain this rank, or be NULL for all ranks.
 * Members give the same `op_id`, and use it for nothing else while they have the team. */
SA2A_API sa2a_status_t sa2a_team_create(sa2a_comm_t *comm, const sa2a_group_t *group,
                                        uint64_t op_id, sa2a_team_t **team_p);

/* Cancels a call in progress and frees the team, also after the communicator has closed. NULL is
 * ignored. */
SA2A_API void sa2a_team_destroy(sa2a_team_t *team);

/* Returns once every member has called it. It says nothing about the data of other exchanges. */
SA2A_API sa2a_status_t sa2a_barrier(sa2a_team_t *team, int timeout_ms);

/* Gives every member's bytes, whose lengths may differ and may be 0. `*segments_p` is an array
 * with a segment for each member, by its index in the group, or by rank if there is no group. The
 * bytes are aligned to 8 and in the same allocation as the array, which the caller passes to
 * free(). */
SA2A_API sa2a_status_t sa2a_allgather(sa2a_team_t *team, const void *data, size_t len,
                                      int timeout_ms, sa2a_segment_t **segments_p);

/* Combines the members' arrays of `count` values, element by element, into `result`, which may be
 * `values`. Every member gets the same bits, in every run with the same members and count.
 * SA2A_ERR_UNSUPPORTED: this version does not know the type or the reduction. */
SA2A_API sa2a_status_t sa2a_allreduce(sa2a_team_t *team, const void *values, size_t count,
                                      sa2a_datatype_t type, sa2a_reduction_t reduction,
                                      int timeout_ms, void *result);

#ifdef __cplusplus
}
#endif

#endif
