#include "exchange/round.h"

#include "job.h"

#include <inttypes.h>
#include <stdlib.h>

void round_init(round_t *round, const workload_t *work, const memory_t *memory, bool copies)
{
    static const edge_t no_edge = {.n_chunks = 0};

    *round = (round_t){.work = work, .memory = memory};
    if (copies)
        round->user_memory = memory_alloc_own(memory, work->out.longest_chunk);

    round->sources = job_calloc((size_t)work->n_ranks, sizeof(*round->sources));
    for (int rank = 0; rank < work->n_ranks; rank++)
        round->sources[rank].edge = &no_edge;
    for (size_t i = 0; i < work->in.count; i++)
        round->sources[work->in.edges[i].peer].edge = &work->in.edges[i];
}

void round_free(round_t *round)
{
    memory_free_own(round->memory, round->user_memory);
    free(round->sources);
}

void round_fault(round_t *round, int src, const char *what)
{
    fault_note(&round->fault, "in round %" PRIu64 ", chunk %" PRIu64 " from rank %d %s",
               round->number, round->sources[src].n_read, src, what);
}

void round_read(round_t *round, int src, const void *meta, size_t meta_len, const void *data,
                size_t len)
{
    source_t *source = &round->sources[src];
    const edge_t *edge = source->edge;
    uint64_t stamp = edge_chunk_stamp(edge, round->number, source->n_read);

    if (source->n_read >= edge->n_chunks)
        round_fault(round, src, "was never sent");
    else if (meta_len != sizeof(stamp) || memcmp(meta, &stamp, sizeof(stamp)) != 0)
        round_fault(round, src, "has the wrong metadata");
    else if (len != edge_chunk_len(edge, source->n_read))
        round_fault(round, src, "has the wrong size");
    else if (round->memory->gpu != NULL)
        round->memory->gpu->check(data, len, stamp);
    else if (!payload_sum_is_right(data, len, stamp))
        round_fault(round, src, "has the wrong bytes");
    source->n_read++;
}

void round_end(round_t *round)
{
    const edge_list_t *in = &round->work->in;

    for (size_t i = 0; i < in->count; i++) {
        source_t *source = &round->sources[in->peers[i]];
        if (source->n_read < source->edge->n_chunks)
            round_fault(round, in->peers[i], "is missing");
        source->n_read = 0;
    }
    if (!memory_await_checks(round->memory))
        fault_note(&round->fault, "in round %" PRIu64 ", a chunk on the GPU has the wrong bytes",
                   round->number);
    round->number++;
}
