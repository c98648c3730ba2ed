/* The application's side of the GPU: the first that CUDA_VISIBLE_DEVICES leaves, and one stream.
 * It is a table so that a build without CUDA needs to replace one function only. */
#ifndef BENCH_GPU_GPU_H
#define BENCH_GPU_GPU_H

#include <sa2a/cuda.h>

/* Each call fails the job if CUDA refuses. */
typedef struct gpu {
    sa2a_stream_t stream;
    char name[256];

    void *(*alloc)(size_t len);
    void (*free)(void *data);

    /* These queue work on the stream. The payloads are those of payload.h, aligned to 8. */
    void (*fill)(void *data, size_t len, uint64_t seed);
    void (*check)(const void *data, size_t len, uint64_t seed);
    void (*set)(void *data, int byte, size_t len);
    void (*copy)(void *to, const void *from, size_t len); /* between any kinds of memory */

    /* Waits for the stream. Returns whether every check since the last wait has passed. */
    bool (*wait)(void);
} gpu_t;

/* Collective. Ends the job with one line if there is no GPU to use. The result lasts until exit. */
const gpu_t *gpu_open(void);

#endif
