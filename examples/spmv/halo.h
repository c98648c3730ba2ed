/* The halo exchange: brings each rank the elements of x that its rows need from others. */
#ifndef SPMV_HALO_H
#define SPMV_HALO_H

#include "block.h"

#include <sa2a/plan.h>

typedef struct halo {
    size_t n_srcs;
    int *srcs;
    uint32_t *ghost_counts; /* how many ghosts each source owns; those follow one another */

    size_t n_dsts;
    int *dsts;
    sa2a_buffer_t **requests; /* the columns that each destination asked for, as uint32_t */
    uint64_t n_requested;     /* in all */

    sa2a_plan_t *plan;
} halo_t;

/* Asks the owners for the block's ghosts, and learns who asks this rank. Every rank calls it. */
halo_t halo_discover(sa2a_comm_t *comm, uint64_t op_id, const block_t *block, uint32_t n_all_cols);

/* Sets up the plan for all iterations. Every rank calls it. */
void halo_plan(halo_t *halo, sa2a_comm_t *comm, uint64_t op_id);

/* Sends the elements that were asked for, and fills in the ghosts. */
void halo_exchange(const halo_t *halo, block_t *block);

void halo_free(halo_t *halo);

#endif
