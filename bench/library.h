/* What every benchmark of sa2a needs around its timed loop. */
#ifndef BENCH_LIBRARY_H
#define BENCH_LIBRARY_H

#include "job.h"

#include <sa2a/sa2a.h>

enum { LIBRARY_NOBODY = -1 };

/* Fails the job, in the library's words, unless `status` is SA2A_OK. */
static inline void library_require(sa2a_status_t status)
{
    if (status != SA2A_OK)
        job_fail("%s", status < 0 ? sa2a_last_error()->text : sa2a_status_string(status));
}

/* Collective. Makes a communicator of all ranks for chunks in `memory`, whose log goes to stderr.
 * The settings that `params` leaves zero come from the environment. */
sa2a_comm_t *library_open(sa2a_comm_params_t params, sa2a_memory_kind_t memory);

/* Makes `n_ranks` such communicators inside this process. */
void library_open_loopback(sa2a_memory_kind_t memory, int n_ranks, sa2a_comm_t **comms);

/* Starts an exchange with one destination and one source. Either may be LIBRARY_NOBODY. */
sa2a_exchange_t *library_begin_exchange(sa2a_comm_t *comm, int dst, int src);

/* Receives one chunk, whose view ends when it returns. */
typedef void (*library_read_fn)(void *arg, const sa2a_chunk_t *chunk);

/* Blocks until it has given every remaining chunk of `ex` to `read`. */
void library_drain(sa2a_exchange_t *ex, library_read_fn read, void *arg);

/* Waits for `ex`, and destroys it. */
void library_end_exchange(sa2a_exchange_t *ex);

/* Collective. A barrier that drives `comm`, so that it also works with no progress thread. */
void library_barrier(sa2a_comm_t *comm);

/* Collective. */
void library_close(sa2a_comm_t *comm);

/* A chunk's metadata as a number, or UINT64_MAX if it is not one word long. */
static inline uint64_t library_meta_word(const sa2a_chunk_t *chunk)
{
    return chunk->meta_len == sizeof(uint64_t) ? *(const uint64_t *)chunk->meta : UINT64_MAX;
}

#endif
