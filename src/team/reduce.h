/* The arithmetic of an allreduce. */
#ifndef SA2A_TEAM_REDUCE_H
#define SA2A_TEAM_REDUCE_H

#include <sa2a/team.h>

typedef struct sa2a_reducer {
    size_t value_size;
    void (*combine)(void *into, const void *from, size_t count); /* the arrays do not overlap */
} sa2a_reducer_t;

sa2a_status_t sa2a_reducer_find(sa2a_datatype_t type, sa2a_reduction_t reduction,
                                sa2a_reducer_t *reducer_p);

#endif
