/* An exchange in which each rank sends to the next, with kernels to write and to check the chunks.
 * Nothing here waits for the GPU until ring_close(). */
#ifndef TEST_RING_H
#define TEST_RING_H

#include "cuda/gpu.h"
#include "support/counters.h"
#include "support/pattern.h"
#include "support/world.h"

/* Like WORLD_TEST, with a GPU for each rank, and a check for leaks after the close. */
#define GPU_TEST(suite, name, ...)                                   \
    static void suite##_##name##_on_gpu(rank_t *self);               \
    WORLD_TEST(suite, name, .params.cuda = &gpu_params, __VA_ARGS__) \
    {                                                                \
        suite##_##name##_on_gpu(self);                               \
        gpu_test_end(self);                                          \
    }                                                                \
    static void suite##_##name##_on_gpu(rank_t *self)

/* Closes the communicator if it is open, and checks for leaks once every rank has. */
void gpu_test_end(rank_t *self);

/* A chunk's metadata. */
typedef struct label {
    uint64_t index;
    uint64_t len;
    uint64_t seed;
} label_t;

typedef struct ring {
    sa2a_comm_t *comm;
    sa2a_exchange_t *ex;
    int dst, src;
    int device;
    size_t alignment;
    sa2a_stream_t stream;        /* writes and reads the chunks */
    sa2a_memory_kind_t expected; /* of what arrives; the device's at first */
    uint64_t n_sent, n_taken;
} ring_t;

/* `params` needs no size and no edges. */
ring_t ring_open_on(int device, sa2a_comm_t *comm, sa2a_exchange_params_t params);
ring_t ring_open(sa2a_comm_t *comm, sa2a_exchange_params_t params);

/* Allocates a pool buffer, has the stream fill it, and inserts it. */
sa2a_status_t ring_try_send(ring_t *ring, sa2a_memory_kind_t memory, size_t len);
void ring_send(ring_t *ring, sa2a_memory_kind_t memory, size_t len);

/* Has the stream write chunks to the user's `data`, which has room for all, inserts them in one
 * call, and has the stream overwrite them. */
sa2a_status_t ring_send_own(ring_t *ring, void *data, const size_t *lens, size_t n_chunks);

/* Checks that `chunk` is the next: on the host and by the stream, wherever each can read it. */
void ring_verify(ring_t *ring, const sa2a_chunk_t *chunk);

/* Extracts a batch of one chunk, and acquires it. */
sa2a_batch_t *ring_extract_one(ring_t *ring, sa2a_chunk_t *chunk);

/* Extracts, acquires, verifies and releases one batch. Returns the status of extracting. */
sa2a_status_t ring_take(ring_t *ring, int timeout_ms);

/* Takes batches until there is another status, which it returns. */
sa2a_status_t ring_drain(ring_t *ring, int timeout_ms);

/* Sleeps on the descriptor until the exchange has new events, as an event loop does. */
uint32_t ring_await_events(ring_t *ring);

/* Finishes, takes as many chunks as this rank has sent, waits, and closes. */
void ring_complete(ring_t *ring);

/* Destroys the exchange, and the stream once it has found all well. */
void ring_close(ring_t *ring);

#endif
