/* The application's side of a round, the same for every method: it writes each chunk that leaves,
 * and checks the source, order, metadata, size and sum of each that arrives, and their number. */
#ifndef BENCH_EXCHANGE_ROUND_H
#define BENCH_EXCHANGE_ROUND_H

#include "buffer.h"
#include "chunk_memory.h"
#include "exchange/workload.h"
#include "fault.h"
#include "payload.h"

#include <string.h>

/* How far one source has been read. */
typedef struct source {
    const edge_t *edge;
    uint64_t n_read;
} source_t;

typedef struct round {
    const workload_t *work;
    uint64_t number;
    const memory_t *memory;
    void *user_memory; /* where a copying method's chunks start; NULL for the others */
    source_t *sources; /* by rank */
    fault_t fault;     /* of any round */
} round_t;

void round_init(round_t *round, const workload_t *work, const memory_t *memory, bool copies);
void round_free(round_t *round);

/* Writes a chunk's payload where the method will send it from, on the host. */
static inline void round_write(const round_t *round, void *data, size_t len, uint64_t stamp)
{
    if (round->user_memory == NULL) {
        payload_fill(data, len, stamp);
    } else {
        payload_fill(round->user_memory, len, stamp);
        memcpy(data, round->user_memory, len);
    }
}

/* Checks the next chunk from `src`, which is any rank of the job. */
void round_read(round_t *round, int src, const void *meta, size_t meta_len, const void *data,
                size_t len);

/* Records that the next chunk from `src` is wrong: it `what`, as in "is missing". */
__attribute__((cold)) void round_fault(round_t *round, int src, const char *what);

/* Checks that every source was read to its end, and moves on to the next round. */
void round_end(round_t *round);

#endif
