/* The loops of payload.h as kernels. Each call queues one launch, and leaves its error to CUDA. */
#ifndef BENCH_GPU_KERNELS_H
#define BENCH_GPU_KERNELS_H

#include <sa2a/cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

void kernels_fill(void *data, size_t len, uint64_t seed, sa2a_stream_t stream);

/* Sets `*mismatch` to 1 if any byte is wrong. */
void kernels_check(const void *data, size_t len, uint64_t seed, int *mismatch,
                   sa2a_stream_t stream);

#ifdef __cplusplus
}
#endif

#endif
