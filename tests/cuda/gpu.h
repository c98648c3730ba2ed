/* What a test does on the GPU as sa2a's user. It is written twice, in mock/gpu.c and real/gpu.cu,
 * so that one set of tests runs on both. */
#ifndef TEST_GPU_H
#define TEST_GPU_H

#include <sa2a/cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gpu_allocator {
    GPU_MALLOC,
    GPU_POOL,
    GPU_MANAGED,
    GPU_VMM,
    GPU_PINNED
} gpu_allocator_t;

typedef struct gpu_gate gpu_gate_t;

/* For the GPU that tests use unless they say otherwise. */
extern const sa2a_cuda_params_t gpu_params;

/* Unlike the calls for streams and memory, this one does not make a context current. */
const void *gpu_current_context(void);

/* Says that sa2a may block this thread on the GPU's work from now on, as a close does. */
void gpu_allow_waits(void);

/* Fails if a thing that sa2a made is left, as far as can be told. */
void gpu_check_leaks(void);

sa2a_stream_t gpu_stream_create(int device);
sa2a_stream_t gpu_stream_per_thread(void);

/* Waits for the stream, and fails if gpu_verify() has found a wrong byte. */
void gpu_stream_wait(sa2a_stream_t stream);
void gpu_stream_destroy(sa2a_stream_t stream);

/* Queues a kernel that runs until its gate is opened, so what follows it is surely unfinished. */
gpu_gate_t *gpu_hold(sa2a_stream_t stream);
void gpu_open(gpu_gate_t *gate);

/* These queue a slow kernel that writes, or expects, the bytes of pattern_fill(). */
void gpu_fill(sa2a_stream_t stream, void *data, size_t len, uint64_t seed);
void gpu_verify(sa2a_stream_t stream, const void *data, size_t len, uint64_t seed);

/* Whether a kernel's write faults. After that the process has lost its GPU. */
bool gpu_write_faults(sa2a_stream_t stream, const void *data);

/* Memory for use on `stream`. Freeing it can wait for the whole device. */
void *gpu_alloc(gpu_allocator_t allocator, size_t len, sa2a_stream_t stream);
void gpu_free(gpu_allocator_t allocator, void *data, size_t len, sa2a_stream_t stream);

#ifdef __cplusplus
}
#endif

#endif
