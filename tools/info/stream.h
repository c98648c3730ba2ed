/* A CUDA stream for the self-test. The program links no CUDA library, so it asks the driver. */
#ifndef INFO_STREAM_H
#define INFO_STREAM_H

#include <sa2a/cuda.h>

/* There is one at a time. The library must have used `gpu` before, which starts the driver. */
sa2a_stream_t stream_create(int gpu);
void stream_destroy(sa2a_stream_t stream);

#endif
