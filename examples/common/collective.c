#include "collective.h"

#include "fail.h"

#include <stdlib.h>
#include <string.h>

sa2a_exchange_t *open_with_first(sa2a_comm_t *comm, uint64_t op_id, int n_dsts, int n_srcs,
                                 uint32_t flags)
{
    int *ranks = must_allocate((size_t)sa2a_comm_size(comm), sizeof(*ranks));
    for (int rank = 0; rank < sa2a_comm_size(comm); rank++)
        ranks[rank] = rank;
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .op_id = op_id,
                                     .dsts = ranks,
                                     .n_dsts = (size_t)n_dsts,
                                     .srcs = ranks,
                                     .n_srcs = (size_t)n_srcs,
                                     .flags = flags};
    sa2a_exchange_t *ex = NULL;
    check(sa2a_exchange_create(comm, &params, &ex));
    free(ranks);
    return ex;
}

sa2a_exchange_t *send_to_first(sa2a_comm_t *comm, uint64_t op_id, int n_dsts, int n_srcs,
                               const void *data, size_t len)
{
    sa2a_exchange_t *ex = open_with_first(comm, op_id, n_dsts, n_srcs, 0);
    for (int dst = 0; dst < n_dsts; dst++)
        check(sa2a_insert(ex, dst, NULL, 0, data, len));
    check(sa2a_insert_finished(ex));
    return ex;
}

size_t receive_from(sa2a_exchange_t *ex, int src, void *into, size_t max_len)
{
    size_t len = 0;
    sa2a_batch_t *batch = NULL;
    while (in_time(sa2a_extract(ex, src, fail_timeout_ms, &batch)) == SA2A_OK) {
        for (sa2a_chunk_t chunk; check(sa2a_batch_next(batch, &chunk)) == SA2A_OK;) {
            if (chunk.len > max_len - len)
                fail("rank %d sent more than the %zu bytes expected", src, max_len);
            memcpy((char *)into + len, chunk.data, chunk.len);
            len += chunk.len;
        }
        sa2a_batch_release(batch);
    }
    return len;
}

void complete_and_destroy(sa2a_exchange_t *ex)
{
    in_time(sa2a_wait(ex, fail_timeout_ms));
    sa2a_exchange_destroy(ex);
}

void broadcast(sa2a_comm_t *comm, uint64_t op_id, void *data, size_t len)
{
    int n_dsts = sa2a_comm_rank(comm) == 0 ? sa2a_comm_size(comm) : 0;
    sa2a_exchange_t *ex = send_to_first(comm, op_id, n_dsts, 1, data, len);
    if (receive_from(ex, 0, data, len) != len)
        fail("rank 0 sent less than the %zu bytes expected", len);
    complete_and_destroy(ex);
}

void *gather(sa2a_comm_t *comm, uint64_t op_id, const void *mine, size_t len, size_t total_len)
{
    int n_srcs = sa2a_comm_rank(comm) == 0 ? sa2a_comm_size(comm) : 0;
    sa2a_exchange_t *ex = send_to_first(comm, op_id, 1, n_srcs, mine, len);
    char *all = n_srcs > 0 ? must_allocate(total_len, 1) : NULL;
    size_t filled = 0;
    for (int src = 0; src < n_srcs; src++)
        filled += receive_from(ex, src, all + filled, total_len - filled);
    if (all && filled != total_len)
        fail("the ranks sent %zu bytes where %zu were expected", filled, total_len);
    complete_and_destroy(ex);
    return all;
}
