/* Stands in for gpu.c where there is no CUDA compiler. */
#include "gpu/gpu.h"
#include "job.h"

const gpu_t *gpu_open(void)
{
    job_refuse("device or --buffers cuda needs kernels, and sa2a-bench was built without nvcc");
}
