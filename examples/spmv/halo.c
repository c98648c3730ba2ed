/* A rank knows whose elements it needs, but not who needs its own. One exchange with SA2A_DISCOVER
 * finds that out. From then on both ends know their peers, and declare them. */
#include "halo.h"

#include "collective.h"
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

/* Picks the elements straight into the library's memory, where a rank of this host reads them. */
static void send_elements(sa2a_exchange_t *ex, int dst, const sa2a_buffer_t *request,
                          const block_t *block)
{
    const uint32_t *cols = sa2a_buffer_data(request);
    size_t n_cols = sa2a_buffer_len(request) / sizeof(*cols);

    sa2a_writer_t *writer = NULL;
    void *room = NULL;
    check(sa2a_writer_open(ex, dst, &writer));
    check(sa2a_writer_reserve(writer, NULL, 0, n_cols * sizeof(double), &room));
    double *elements = room;
    for (size_t i = 0; i < n_cols; i++)
        elements[i] = block->x[cols[i] - block->first_col];
    check(sa2a_writer_commit(writer, n_cols * sizeof(double)));
    check(sa2a_writer_close(writer));
}

/* Every round has the same op id and no barrier: the library keeps the rounds of an edge apart. */
void halo_exchange(sa2a_comm_t *comm, uint64_t op_id, const halo_t *halo, block_t *block)
{
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .op_id = op_id,
                                     .dsts = halo->dsts,
                                     .n_dsts = halo->n_dsts,
                                     .srcs = halo->srcs,
                                     .n_srcs = halo->n_srcs};
    sa2a_exchange_t *ex = NULL;
    check(sa2a_exchange_create(comm, &params, &ex));

    for (size_t i = 0; i < halo->n_dsts; i++)
        send_elements(ex, halo->dsts[i], halo->requests[i], block);
    check(sa2a_insert_finished(ex));

    double *ghosts = block->x + block->n_cols;
    for (size_t i = 0; i < halo->n_srcs; i++) {
        receive_from(ex, halo->srcs[i], ghosts, halo->ghost_counts[i] * sizeof(double));
        ghosts += halo->ghost_counts[i];
    }
    complete_and_destroy(ex);
}

void halo_free(halo_t *halo)
{
    for (size_t i = 0; i < halo->n_dsts; i++)
        sa2a_buffer_release(halo->requests[i]);
    free(halo->requests);
    free(halo->dsts);
    free(halo->ghost_counts);
    free(halo->srcs);
}
