/* A rank knows whose elements it needs, but not who needs its own. One exchange with SA2A_DISCOVER
 * finds that out. From then on both ends know their peers, and make a plan. */
#include "halo.h"

#include "fail.h"

#include <stdlib.h>

/* Sends each owner one chunk, with the columns wanted from it. */
static void send_requests(halo_t *halo, sa2a_exchange_t *ex, const block_t *block,
                          uint32_t n_all_cols, int n_ranks)
{
    halo->srcs = must_allocate(block->n_ghosts, sizeof(*halo->srcs));
    halo->ghost_counts = must_allocate(block->n_ghosts, sizeof(*halo->ghost_counts));
    for (uint32_t first = 0, end = 0; first < block->n_ghosts; first = end) {
        int owner = mtx_owner(block->ghosts[first], n_all_cols, n_ranks);
        while (end < block->n_ghosts && mtx_owner(block->ghosts[end], n_all_cols, n_ranks) == owner)
            end++;
        check(sa2a_insert(ex, owner, NULL, 0, &block->ghosts[first],
                          (end - first) * sizeof(uint32_t)));
        halo->srcs[halo->n_srcs] = owner;
        halo->ghost_counts[halo->n_srcs++] = end - first;
    }
    check(sa2a_insert_finished(ex));
}

/* Keeps each request where it arrived: a retained chunk outlives its batch and its exchange. */
static void keep_requests(halo_t *halo, sa2a_exchange_t *ex, const block_t *block)
{
    size_t max_dsts = sa2a_exchange_sources(ex, NULL, 0);
    halo->dsts = must_allocate(max_dsts, sizeof(*halo->dsts));
    halo->requests = must_allocate(max_dsts, sizeof(sa2a_buffer_t *));

    sa2a_batch_t *batch = NULL;
    while (check(sa2a_extract(ex, SA2A_ANY_SOURCE, SA2A_FOREVER, &batch)) == SA2A_OK) {
        sa2a_chunk_t chunk;
        if (check(sa2a_batch_next(batch, &chunk)) == SA2A_OK) {
            const uint32_t *cols = chunk.data;
            size_t n_cols = chunk.len / sizeof(*cols);
            if (cols[0] < block->first_col || cols[n_cols - 1] >= block->first_col + block->n_cols)
                fail("rank %d has read another matrix", sa2a_batch_source(batch));
            check(sa2a_batch_retain(batch, &chunk, &halo->requests[halo->n_dsts]));
            halo->dsts[halo->n_dsts++] = sa2a_batch_source(batch);
            halo->n_requested += n_cols;
        }
        sa2a_batch_release(batch);
    }
}

halo_t halo_discover(sa2a_comm_t *comm, uint64_t op_id, const block_t *block, uint32_t n_all_cols)
{
    sa2a_exchange_params_t params = {
        .struct_size = sizeof(params), .op_id = op_id, .flags = SA2A_DISCOVER};
    sa2a_exchange_t *ex = NULL;
    check(sa2a_exchange_create(comm, &params, &ex));

    halo_t halo = {0};
    send_requests(&halo, ex, block, n_all_cols, sa2a_comm_size(comm));
    check(sa2a_wait(ex, SA2A_FOREVER));
    keep_requests(&halo, ex, block);
    sa2a_exchange_destroy(ex);
    return halo;
}

void halo_plan(halo_t *halo, sa2a_comm_t *comm, uint64_t op_id)
{
    size_t *lens = must_allocate(halo->n_dsts, sizeof(*lens));
    for (size_t i = 0; i < halo->n_dsts; i++)
        lens[i] = sa2a_buffer_len(halo->requests[i]) / sizeof(uint32_t) * sizeof(double);
    sa2a_plan_params_t params = {.struct_size = sizeof(params),
                                 .op_id = op_id,
                                 .dsts = halo->dsts,
                                 .lens = lens,
                                 .n_dsts = halo->n_dsts,
                                 .srcs = halo->srcs,
                                 .n_srcs = halo->n_srcs};
    check(sa2a_plan_create(comm, &params, &halo->plan));
    check(sa2a_plan_wait(halo->plan, SA2A_FOREVER));
    free(lens);
}

/* Picks the elements straight into the library's memory, where a rank of this host reads them. */
static void write_elements(sa2a_plan_t *plan, int dst, const sa2a_buffer_t *request,
                           const block_t *block)
{
    const uint32_t *cols = sa2a_buffer_data(request);
    size_t n_cols = sa2a_buffer_len(request) / sizeof(*cols);

    void *room = NULL;
    check(sa2a_plan_reserve(plan, dst, n_cols * sizeof(double), &room));
    double *elements = room;
    for (size_t i = 0; i < n_cols; i++)
        elements[i] = block->x[cols[i] - block->first_col];
}

void halo_exchange(const halo_t *halo, block_t *block)
{
    for (size_t i = 0; i < halo->n_dsts; i++)
        write_elements(halo->plan, halo->dsts[i], halo->requests[i], block);
    check(sa2a_plan_start(halo->plan));

    double *ghosts = block->x + block->n_cols;
    for (size_t i = 0; i < halo->n_srcs; i++) {
        check(sa2a_plan_read_into(halo->plan, halo->srcs[i], SA2A_FOREVER, ghosts,
                                  halo->ghost_counts[i] * sizeof(double), NULL));
        ghosts += halo->ghost_counts[i];
    }
    check(sa2a_plan_wait(halo->plan, SA2A_FOREVER));
}

void halo_free(halo_t *halo)
{
    sa2a_plan_destroy(halo->plan);
    for (size_t i = 0; i < halo->n_dsts; i++)
        sa2a_buffer_release(halo->requests[i]);
    free(halo->requests);
    free(halo->dsts);
    free(halo->ghost_counts);
    free(halo->srcs);
}
