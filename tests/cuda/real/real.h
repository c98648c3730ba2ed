/* What only a real GPU has, beyond cuda/gpu.h. */
#ifndef TEST_REAL_H
#define TEST_REAL_H

#include "cuda/gpu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns NULL, or why there is no GPU to test. */
const char *gpu_absence(void);

/* Between these two the thread captures a graph, which many calls on any thread would spoil. */
void gpu_capture_begin(sa2a_stream_t stream);
void gpu_capture_end(sa2a_stream_t stream);

#ifdef __cplusplus
}
#endif

#endif
